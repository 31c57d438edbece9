//! Whether another rank's core shares a cache with this one.
//!
//! The quickest way to move data depends on it. It is measured, and measured again, because a virtual machine's
//! topology is a fiction and its cores move.

use rampion_datatype::copy_claims_lines;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

/// A sample costs two cache misses and three readings of the clock.
const BYTES_PER_SAMPLE: usize = 256 << 10;

/// Much can delay a load and nothing can hasten one, so a quick sample outweighs several slow ones.
const QUICK_WEIGHT: u8 = 4;
const FAR_SCORE: u8 = 10;
const TOP_SCORE: u8 = 16;

#[derive(Default)]
pub struct Distance {
    score: Cell<u8>,
    /// Since the last sample.
    bytes: Cell<usize>,
}

/// How long `work` takes, less the reading of the clock.
#[inline(always)]
fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let (early, before) = (Instant::now(), Instant::now());
    let (result, after) = (work(), Instant::now());
    (result, (after - before).saturating_sub(before - early))
}

/// How long it takes to load a line out of some bytes, which tells whose cache they are in.
///
/// # Safety
/// They are readable.
pub unsafe fn time_per_line(start: *const u8, len: usize) -> Duration {
    const LINES: u32 = 8;
    let stride = len / (LINES as usize + 1);
    if stride < size_of::<usize>() {
        return Duration::ZERO;
    }
    // Each address depends on the load before, so that they cannot overlap.
    let zero = std::hint::black_box(0);
    let next = |at: usize, _| {
        let word: usize;
        // SAFETY: the word is within the range. It may be uninitialised, and the empty assembly gives it some value.
        unsafe {
            let loaded = start.add(at).cast::<MaybeUninit<usize>>().read_unaligned();
            std::arch::asm!("/* {} */", inout(reg) loaded => word, options(nomem, nostack, preserves_flags));
        }
        at + stride + (word & zero)
    };
    timed(|| std::hint::black_box((0..LINES).fold(stride, next))).1 / LINES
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

    /// Counts traffic, and now and then times `load`, which reads a counter that the other rank keeps, and says whether
    /// it had changed.
    #[inline(always)]
    pub fn sample(&self, bytes: usize, load: impl FnOnce() -> bool) {
        self.bytes.set(self.bytes.get() + bytes);
        if self.bytes.get() < BYTES_PER_SAMPLE || copy_claims_lines() {
            return;
        }
        std::hint::cold_path();
        self.bytes.set(0);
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
