//! Whether a sender rewrites the mapped memory that it lends.
//!
//! A direct copy leaves the sender's lines in the receiver's cache. That is ideal for data that is sent again unchanged.
//! But a program that rewrites the data must win each line back, which takes up to three times as long as the two copies
//! of a stream. So the receiver watches one buffer, and if its lines are gone each time, asks for streams for a while.

use crate::frame::EAGER_LIMIT;
use rampion_transport::{Distance, Place};
use std::time::Duration;

/// A longer message does not stay in its receiver's cache.
pub const LONGEST_CACHED: usize = 8 << 20;
/// A line from any other core takes at least this much longer than one from this core's caches.
const OTHER_CORE: Duration = Duration::from_nanos(14);

/// A watched buffer is given up if it is not among so many loans.
const PATIENCE: u8 = 128;
/// Much can delay a load, so it takes several slow probes in a row.
const STRIKES: u8 = 3;
/// How many loans of a buffer that was found unchanged go without a probe.
const REST: u8 = 31;
/// How many messages the sender is asked to stream. It grows as long as each trial fails.
const SHORTEST_SPELL: u32 = 64;
const LONGEST_SPELL: u32 = 1024;

#[derive(Default)]
pub struct Freshness {
    watched: Option<Place>,
    absences: u8,
    strikes: u8,
    rest: u8,
    spell: u32,
}

impl Freshness {
    /// Notes a loan, before it is read. `probe` gives the extra time that a load from it takes. May return how many
    /// messages had better be streamed.
    pub fn note(&mut self, place: Place, len: usize, probe: impl FnOnce() -> Option<Duration>) -> Option<u32> {
        // Between cores that share a cache, only short streams gain.
        let limit = match len {
            ..=EAGER_LIMIT => OTHER_CORE,
            _ if len <= LONGEST_CACHED => Distance::FAR,
            _ => return None,
        };
        if self.watched != Some(place) {
            self.absences += 1;
            if self.watched.is_none() || self.absences == PATIENCE {
                *self = Self { watched: Some(place), spell: self.spell, ..Self::default() };
            }
            return None;
        }
        self.absences = 0;
        if self.rest > 0 {
            self.rest -= 1;
        } else if probe().is_none_or(|time| time <= limit) {
            (self.strikes, self.rest, self.spell) = (0, REST, 0);
        } else {
            self.strikes += 1;
        }
        (self.strikes == STRIKES).then(|| {
            *self = Self { spell: (4 * self.spell).clamp(SHORTEST_SPELL, LONGEST_SPELL), ..Self::default() };
            self.spell
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spells(loans: impl Iterator<Item = (u64, bool)>) -> Vec<u32> {
        let mut freshness = Freshness::default();
        let time = |is_cached| Some(Duration::from_nanos(if is_cached { 3 } else { 25 }));
        loans.filter_map(|(place, is_cached)| freshness.note(Place(place), 8192, || time(is_cached))).collect()
    }

    #[test]
    fn rewritten_buffers_get_ever_longer_spells() {
        for buffers in [1, 2, 64] {
            let loans = (0..).map(|index| (index % buffers, false)).take(4 * (3 * buffers as usize + 1));
            assert_eq!(spells(loans), [64, 256, 1024, 1024], "{buffers} buffers in turn");
        }
        let after_a_stray = (0..200).map(|index| (u64::from(index == 0), false));
        assert_eq!(spells(after_a_stray)[0], 64);
    }

    #[test]
    fn long_messages_are_streamed_only_between_distant_cores_and_huge_ones_never() {
        let is_streamed = |(len, nanoseconds)| {
            let (mut freshness, probe) = (Freshness::default(), || Some(Duration::from_nanos(nanoseconds)));
            (0..10).any(|_| freshness.note(Place(1), len, probe).is_some())
        };
        assert_eq!([(1 << 20, 25), (1 << 20, 110), (16 << 20, 110)].map(is_streamed), [false, true, false]);
    }

    #[test]
    fn buffers_that_are_unchanged_or_lent_only_once_get_none() {
        assert_eq!(spells((0..10_000).map(|index| (index, false))), []);
        assert_eq!(spells((0..10_000).map(|index| (1, index % 3 == 0))), []);
    }
}
