//! Whether another rank's core shares a cache with this one.
//!
//! The quickest way to move data depends on it. It is measured, and measured again, because a virtual machine's
//! topology is a fiction and its cores move.

use std::cell::Cell;
use std::time::Instant;

/// A line comes from a core behind the same cache in half of this, and from another die or socket in more.
const FAR_NANOSECONDS: u32 = 90;
const USES_PER_SAMPLE: u8 = 4;

#[derive(Default)]
pub struct Distance {
    nanoseconds: Cell<u32>,
    uses: Cell<u8>,
    last_seen: Cell<u64>,
}

impl Distance {
    #[inline]
    pub fn is_far(&self) -> bool {
        self.nanoseconds.get() > FAR_NANOSECONDS
    }

    /// Now and then times `load`, which reads a counter that the other rank keeps. A new value has crossed over.
    #[inline]
    pub fn sample(&self, load: impl FnOnce() -> u64) {
        self.uses.set(self.uses.get().wrapping_add(1));
        if !self.uses.get().is_multiple_of(USES_PER_SAMPLE) {
            return;
        }
        let (early, before) = (Instant::now(), Instant::now());
        let (value, after) = (load(), Instant::now());
        if self.last_seen.replace(value) != value {
            // Bounded, so that one interrupt cannot tip the balance.
            let taken = (after - before).saturating_sub(before - early).as_nanos().min(2 * FAR_NANOSECONDS as u128);
            self.nanoseconds.set((7 * self.nanoseconds.get() + taken as u32) / 8);
        }
    }
}
