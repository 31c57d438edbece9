//! The binomial tree, over positions counted from its root.
//!
//! ```text
//! 0 ─┬─ 4 ─┬─ 6 ── 7        A subtree holds consecutive positions.
//!    │     └─ 5
//!    ├─ 2 ── 3
//!    └─ 1
//! ```

use crate::call::{Call, leg};
use crate::memory::Span;
use rampion_base::Result;
use std::ops::Range;

/// 1, 2, 4 and so on, below `limit`.
#[inline(always)]
pub fn distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
    (0..limit.next_power_of_two().trailing_zeros()).map(|level| 1 << level)
}

/// One rank's view of the tree.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    call: &'a Call,
    root: usize,
    position: usize,
}

impl<'a> Tree<'a> {
    #[inline(always)]
    pub fn new(call: &'a Call, root: usize) -> Self {
        Self { call, root, position: call.behind(root) }
    }

    #[inline(always)]
    pub fn rank_at(self, position: usize) -> usize {
        self.call.wrap(self.root + position)
    }

    #[inline(always)]
    pub fn parent(self) -> Option<usize> {
        (self.position > 0).then(|| self.rank_at(self.position & (self.position - 1)))
    }

    /// This rank's position and those below it.
    #[inline(always)]
    pub fn subtree(self) -> Range<usize> {
        let width = if self.position == 0 { self.call.size() } else { 1 << self.position.trailing_zeros() };
        self.position..self.call.size().min(self.position + width)
    }

    #[inline(always)]
    pub fn children(self) -> usize {
        distances(self.subtree().len()).len()
    }

    /// A child's rank and subtree. Child 0 is the furthest, which has the most to do.
    #[inline(always)]
    pub fn child(self, index: usize) -> (usize, Range<usize>) {
        let distance = 1 << (self.children() - 1 - index);
        let position = self.position + distance;
        (self.rank_at(position), position..self.call.size().min(position + distance))
    }

    /// Hands each rank its subtree's part of the root's data.
    pub async fn scatter<'b>(self, part: impl Fn(Range<usize>) -> Span<'b>) -> Result {
        let from_parent = self.parent().and_then(|parent| leg(parent, part(self.subtree()).buffer()));
        self.call.exchange(None, from_parent).await?;
        let to_child = |index| {
            let (child, subtree) = self.child(index);
            (leg(child, part(subtree).buffer()), None)
        };
        self.call.exchange_all(self.children(), usize::MAX, to_child).await
    }

    /// The reverse of `scatter`.
    pub async fn gather<'b>(self, part: impl Fn(Range<usize>) -> Span<'b>) -> Result {
        let from_child = |index| {
            let (child, subtree) = self.child(index);
            (None, leg(child, part(subtree).buffer()))
        };
        self.call.exchange_all(self.children(), usize::MAX, from_child).await?;
        let to_parent = self.parent().and_then(|parent| leg(parent, part(self.subtree()).buffer()));
        self.call.exchange(to_parent, None).await
    }
}
