//! Tells a lone frame, which leaves at once, from one of a burst, which shares a system call with the others.

use crate::contract::Peer;
use std::time::{Duration, Instant};

/// A frame that follows a write this closely, with no poll between, is part of a burst.
const BURST_GAP: Duration = Duration::from_micros(20);
const MAX_LEADING: u32 = 16;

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

impl Burst {
    #[inline]
    pub fn note_write(&mut self) {
        (self.writes, self.last_write) = (self.writes.saturating_add(1), Some(Instant::now()));
    }
}

pub struct Bursts {
    /// Every flush ends all bursts.
    number: u64,
    /// How many frames of a burst are written one by one. It grows if the program leaves its bursts lying.
    leading: u32,
    /// The peers with something that the next flush will write.
    pub withheld: Vec<Peer>,
}

impl Bursts {
    pub fn new() -> Self {
        Self { number: 1, leading: 1, withheld: Vec::new() }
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
            self.leading = if late { 4 * self.leading } else { self.leading - 1 }.clamp(1, MAX_LEADING);
        }
    }
}
