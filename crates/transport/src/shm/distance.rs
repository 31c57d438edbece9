//! Whether another rank's core shares a cache with this one.
//!
//! The quickest way to move data depends on it. It is measured, and measured again, because a virtual machine's
//! topology is a fiction and its cores move.

use rampion_datatype::copy_claims_lines;
use std::cell::Cell;
use std::time::{Duration, Instant};

const USES_PER_SAMPLE: u8 = 4;

/// Much can delay a load and nothing can hasten one, so a quick sample outweighs several slow ones.
const QUICK_WEIGHT: u8 = 4;
const FAR_SCORE: u8 = 10;
const TOP_SCORE: u8 = 16;

#[derive(Default)]
pub struct Distance {
    score: Cell<u8>,
    uses: Cell<u8>,
}

/// How long `work` takes, less the reading of the clock.
#[inline(always)]
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let (early, before) = (Instant::now(), Instant::now());
    let (result, after) = (work(), Instant::now());
    (result, (after - before).saturating_sub(before - early))
}

impl Distance {
    /// A line comes from a core behind the same cache in half of this, and from another die or socket in more.
    pub const FAR: Duration = Duration::from_nanos(75);

    /// Where copies claim their lines, what suits distant cores suits near ones too. Then all are far.
    #[inline]
    pub fn is_far(&self) -> bool {
        copy_claims_lines() || self.seems_far()
    }

    #[inline]
    fn seems_far(&self) -> bool {
        self.score.get() >= FAR_SCORE
    }

    /// Now and then times `load`, which reads a counter that the other rank keeps, and says whether it had changed.
    #[inline]
    pub fn sample(&self, load: impl FnOnce() -> bool) {
        self.uses.set(self.uses.get().wrapping_add(1));
        if !self.uses.get().is_multiple_of(USES_PER_SAMPLE) || copy_claims_lines() {
            return;
        }
        if let (true, taken) = timed(load) {
            self.note(taken);
        }
    }

    fn note(&self, taken: Duration) {
        let score = self.score.get();
        self.score.set(if taken > Self::FAR { TOP_SCORE.min(score + 1) } else { score.saturating_sub(QUICK_WEIGHT) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_cores_stay_near_through_delays_and_a_move_is_noticed() {
        let distance = Distance::default();
        let after = |nanoseconds: &[u64]| {
            nanoseconds.iter().for_each(|&taken| distance.note(Duration::from_nanos(taken)));
            distance.seems_far()
        };
        assert!((0..100).all(|_| !after(&[30, 900, 200, 5000])));
        assert!(after(&[120; 20]) && after(&[30]));
        assert!(!after(&[30, 30]));
    }
}
