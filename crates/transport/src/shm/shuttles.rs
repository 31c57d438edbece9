//! Buffers that change hands with the frames that they carry.
//!
//! Reading a line takes it from its writer, so a buffer that one rank always writes crosses between the cores twice for
//! each use. Its reader can write it for nothing. So each pair of ranks has a few *shuttles*, and a rank answers in the
//! one that it has just emptied. Nobody gives them back: traffic that goes one way soon has none, and uses the pool.

use super::segment::{DOCK_BYTES, Segment};
use rampion_os::memory::SKEW;
use std::cell::{Cell, RefCell};
use std::ops::Range;

const LONGEST: usize = 128 << 10;

/// Those that this rank holds of one pair's.
pub struct Shuttles {
    /// Their offsets, with the one that was emptied last at the end.
    held: RefCell<Vec<usize>>,
    unused: RefCell<Range<usize>>,
    /// How many unused ones may be taken. Each costs page faults, so each is earned by one that has come.
    allowance: Cell<usize>,
    bytes: usize,
}

impl Shuttles {
    /// A rank starts with the peer's share of its dock. Ranks that take turns on a core would gain nothing.
    pub fn new(segment: &Segment, me: usize, peer: usize, crowded: bool) -> Self {
        let share = DOCK_BYTES / segment.ranks().next_power_of_two();
        let (first, bytes) = (segment.dock(me) + peer * share, share.min(LONGEST));
        Self {
            held: RefCell::default(),
            unused: RefCell::new(first..first + share),
            allowance: Cell::new((!crowded).into()),
            bytes,
        }
    }

    #[inline(always)]
    pub fn take(&self) -> Option<Range<usize>> {
        self.held.borrow_mut().pop().or_else(|| self.take_unused()).map(|start| start..start + self.bytes)
    }

    #[inline]
    fn take_unused(&self) -> Option<usize> {
        self.allowance.set(self.allowance.get().checked_sub(1)?);
        let unused = &mut *self.unused.borrow_mut();
        (unused.start < unused.end).then(|| unused.start += self.bytes).map(|()| unused.start - self.bytes)
    }

    /// Keeps the one that an offset lies in.
    #[inline(always)]
    pub fn keep(&self, offset: usize) {
        self.held.borrow_mut().push(((offset - SKEW) & !(self.bytes - 1)) + SKEW);
        self.allowance.set(self.allowance.get().saturating_add(1));
    }
}

#[test]
fn no_two_overlap_and_the_one_emptied_last_is_filled_first() {
    for ranks in [1, 2, 3, 33, 128] {
        let segment = Segment::map(rampion_os::memory::anonymous_file().unwrap(), ranks).unwrap();
        let mut all: Vec<_> = (0..ranks).map(|rank| Segment::pool(rank)..Segment::pool(rank + 1)).collect();
        for (me, peer) in (0..ranks * ranks).map(|pair| (pair / ranks, pair % ranks)) {
            let (mine, theirs) = (Shuttles::new(&segment, me, peer, false), Shuttles::new(&segment, peer, me, false));
            let sent = mine.take().unwrap();
            assert_eq!(mine.take(), None, "a second is taken with no answer");
            theirs.keep(sent.end - 1);
            assert_eq!(theirs.take().as_ref(), Some(&sent));
            mine.allowance.set(usize::MAX);
            all.extend(std::iter::successors(Some(sent), |_| mine.take()));
        }
        all.sort_by_key(|range| range.start);
        assert!(all.is_sorted_by(|one, next| one.end <= next.start) && all[all.len() - 1].end <= segment.dock(ranks));
    }
}
