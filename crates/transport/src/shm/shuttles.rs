//! Buffers that change hands with the frames that they carry.
//!
//! Reading a line takes it from its writer, so a buffer that one rank always writes crosses between the cores twice for
//! each use. Its reader can write it for nothing. So each pair of ranks has a few *shuttles*, and a rank answers in the
//! one that it has just emptied. Nobody gives them back: traffic that goes one way soon has none, and uses the pool.

use super::segment::{DOCK_BYTES, DOCK_SKEW, Segment};
use std::cell::RefCell;
use std::ops::Range;

const LONGEST: usize = 128 << 10;

/// Those that this rank holds of one pair's.
pub struct Shuttles {
    /// Their offsets, with the one that was emptied last at the end.
    held: RefCell<Vec<usize>>,
    bytes: usize,
}

impl Shuttles {
    /// A rank starts with the peer's share of its dock.
    pub fn new(segment: &Segment, me: usize, peer: usize) -> Self {
        let share = DOCK_BYTES / segment.ranks().next_power_of_two();
        let (first, bytes) = (segment.dock(me) + peer * share, share.min(LONGEST));
        Self { held: RefCell::new((first..first + share).step_by(bytes).rev().collect()), bytes }
    }

    #[inline(always)]
    pub fn take(&self) -> Option<Range<usize>> {
        self.held.borrow_mut().pop().map(|start| start..start + self.bytes)
    }

    /// Keeps the one that an offset lies in.
    #[inline(always)]
    pub fn keep(&self, offset: usize) {
        self.held.borrow_mut().push(((offset - DOCK_SKEW) & !(self.bytes - 1)) + DOCK_SKEW);
    }
}

#[test]
fn no_two_overlap_and_the_one_emptied_last_is_filled_first() {
    for ranks in [1, 2, 3, 33, 128] {
        let segment = Segment::map(rampion_os::memory::anonymous_file().unwrap(), ranks).unwrap();
        let mut all: Vec<_> = (0..ranks).map(|rank| Segment::pool(rank)..Segment::pool(rank + 1)).collect();
        for (me, peer) in (0..ranks * ranks).map(|pair| (pair / ranks, pair % ranks)) {
            let (mine, theirs) = (Shuttles::new(&segment, me, peer), Shuttles::new(&segment, peer, me));
            let sent = mine.take().unwrap();
            theirs.keep(sent.end - 1);
            assert_eq!(theirs.take().as_ref(), Some(&sent));
            all.extend(std::iter::successors(Some(sent), |_| mine.take()));
        }
        all.sort_by_key(|range| range.start);
        assert!(all.is_sorted_by(|one, next| one.end <= next.start) && all[all.len() - 1].end <= segment.dock(ranks));
    }
}
