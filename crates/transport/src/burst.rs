//! Tells a lone frame, which leaves at once, from one of a burst, which shares a system call or a packet with the others.

use crate::contract::Peer;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// A frame that follows a write this closely, with no poll between, is part of a burst.
const BURST_GAP: Duration = Duration::from_micros(20);
/// How many frames of a burst leave one by one, where each costs a system call.
pub const LEADING_BY_KERNEL: RangeInclusive<u32> = 1..=16;
/// A card takes a frame so quickly that only a long burst gains, and one that is left lying loses far more.
pub const LEADING_BY_CARD: RangeInclusive<u32> = 4..=4096;

/// The latest writes to one peer.
#[derive(Default)]
pub struct Burst {
    /// The value of `Bursts::number` then.
    number: u64,
    writes: u32,
    pub last_write: Option<Instant>,
    /// Whether the peer is in `Bursts::withheld`.
    pub listed: bool,
}

pub struct Bursts {
    /// Every flush ends all bursts.
    number: u64,
    /// How many frames of a burst are written one by one. It grows if the program leaves its bursts lying.
    leading: u32,
    bounds: RangeInclusive<u32>,
    /// The peers with something that the next flush will write.
    pub withheld: Vec<Peer>,
}

impl Bursts {
    pub fn new(leading: RangeInclusive<u32>) -> Self {
        Self { number: 1, leading: *leading.start(), bounds: leading, withheld: Vec::new() }
    }

    #[inline]
    pub fn note_write(&self, burst: &mut Burst) {
        burst.writes = burst.writes.saturating_add(1);
        if burst.writes >= self.leading {
            burst.last_write = Some(Instant::now());
        }
    }

    /// Whether a frame has gone to this peer since the last flush. If none has, its burst starts afresh.
    #[inline]
    pub fn continues(&self, burst: &mut Burst) -> bool {
        let continues = burst.number == self.number;
        if !continues {
            *burst = Burst { number: self.number, ..Burst::default() };
        }
        continues
    }

    #[inline]
    pub fn is_rapid(&self, burst: &Burst) -> bool {
        burst.writes >= self.leading && burst.last_write.is_some_and(|at| at.elapsed() < BURST_GAP)
    }

    /// Whether the next frame for this peer belongs to a burst.
    #[inline]
    pub fn includes_next(&self, burst: &mut Burst) -> bool {
        self.continues(burst) && (burst.listed || self.is_rapid(burst))
    }

    #[inline]
    pub fn withhold(&mut self, peer: Peer, burst: &mut Burst) {
        if !std::mem::replace(&mut burst.listed, true) {
            self.withheld.push(peer);
        }
    }

    /// Starts a flush. It is `late` if the program left its bursts for the helper thread to notice.
    #[inline]
    pub fn end(&mut self, late: bool) {
        self.number += 1;
        if !self.withheld.is_empty() {
            let leading = if late { 4 * self.leading } else { self.leading - 1 };
            self.leading = leading.clamp(*self.bounds.start(), *self.bounds.end());
        }
    }
}

#[test]
fn on_a_card_bursts_that_are_left_lying_soon_leave_whole() {
    let (mut bursts, mut burst) = (Bursts::new(LEADING_BY_CARD), Burst::default());
    let mut sent_at_once = |late| {
        let leaves = |_: &u32| {
            // However slowly this runs, each frame follows the last at once.
            burst.last_write = burst.last_write.map(|at| at + Duration::from_secs(3600));
            let joins = bursts.includes_next(&mut burst);
            if joins {
                bursts.withhold(Peer(1), &mut burst)
            } else {
                bursts.note_write(&mut burst)
            };
            !joins
        };
        let count = (0..100).filter(leaves).count();
        bursts.end(late);
        bursts.withheld.clear();
        count
    };
    assert_eq!([false, true, false, true, true, true].map(&mut sent_at_once), [4, 4, 16, 15, 60, 100]);
}
