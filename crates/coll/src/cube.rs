//! The hypercube that reductions run on.
//!
//! It has a power of two of seats, and surplus ranks share the first seats in pairs. Near seats meet first, so every
//! partial result covers consecutive ranks, and every algorithm on the cube brackets the operands alike:
//!
//! ```text
//! ranks   0 1   2 3   4   5
//! seats    0     1    2   3        ((0 1) (2 3)) (4 5)
//! ```

use crate::call::Call;
use crate::combine::{Give, Merge};
use crate::memory::Span;
use crate::tree::distances;
use rampion_base::Result;
use rampion_datatype::Reducer;
use std::ops::Range;

/// The one bracketing of `size` operands: the result for two or more `ranks` is that of those below the returned rank,
/// combined with that of the rest.
pub fn split(size: usize, ranks: Range<usize>) -> usize {
    let pairs = size - (1 << size.ilog2());
    match (seat_of(pairs, ranks.start), seat_of(pairs, ranks.end)) {
        (first, end) if end - first == 1 => ranks.start + 1,
        (first, end) => first_rank(pairs, first.midpoint(end)),
    }
}

#[inline(always)]
fn seat_of(pairs: usize, rank: usize) -> usize {
    rank - pairs.min(rank.div_ceil(2))
}

#[inline(always)]
fn first_rank(pairs: usize, seat: usize) -> usize {
    seat + pairs.min(seat)
}

impl Call {
    /// Whether a reduction may leave the cube's bracketing. On one host it may not, so that messages and shared memory
    /// give the same bits.
    #[inline]
    pub(crate) fn may_reorder(&self, reducer: &Reducer) -> bool {
        reducer.commutative() && !self.team.is_on_one_host()
    }
}

/// One rank's view of the cube. There are at least two ranks.
#[derive(Clone, Copy)]
pub struct Cube<'a> {
    pub call: &'a Call,
    pub reducer: &'a Reducer,
    pub seats: usize,
    /// A rank that holds its seat even if it is the second of a pair.
    root: usize,
}

impl<'a> Cube<'a> {
    #[inline(always)]
    pub fn new(call: &'a Call, reducer: &'a Reducer, root: usize) -> Self {
        Self { call, reducer, seats: 1 << call.size().ilog2(), root }
    }

    #[inline(always)]
    fn pairs(&self) -> usize {
        self.call.size() - self.seats
    }

    #[inline(always)]
    pub fn seat_of(&self, rank: usize) -> usize {
        seat_of(self.pairs(), rank)
    }

    #[inline(always)]
    pub fn seat(&self) -> usize {
        self.seat_of(self.call.rank())
    }

    /// For the seat after the last, this is the number of ranks.
    #[inline(always)]
    pub fn first_rank(&self, seat: usize) -> usize {
        first_rank(self.pairs(), seat)
    }

    /// The rank that works for a seat.
    #[inline(always)]
    pub fn holder(&self, seat: usize) -> usize {
        if seat == self.seat_of(self.root) { self.root } else { self.first_rank(seat) }
    }

    #[inline(always)]
    pub fn is_seated(&self) -> bool {
        self.holder(self.seat()) == self.call.rank()
    }

    /// The rank that shares this one's seat.
    #[inline(always)]
    pub fn mate(&self) -> Option<usize> {
        (self.seat() < self.pairs()).then_some(self.call.rank() ^ 1)
    }

    /// Merges a pair's inputs in its holder's `work`, and returns where a holder's partial result is.
    pub async fn pair_up<'b>(&self, input: Span<'b>, work: Span<'b>) -> Result<Span<'b>> {
        let Some(mate) = self.mate() else { return Ok(input) };
        let (give, merge) = match self.is_seated() {
            true => (Give::NOTHING, Merge { from: mate, mine: input, into: work }),
            false => (Give(mate, input), Merge::NOTHING),
        };
        self.call.trade(self.reducer, give, merge).await?;
        Ok(work)
    }

    /// The data is cut in as many cells as there are seats. These are the cells that a seat keeps when it meets the
    /// seat `distance` away.
    pub fn kept(&self, seat: usize, distance: usize) -> Range<usize> {
        let first = self.last_cell(seat & (2 * distance - 1));
        first..first + self.seats / (2 * distance)
    }

    /// The cell that a seat ends with, and equally the seat that a cell ends at.
    pub fn last_cell(&self, seat: usize) -> usize {
        seat.reverse_bits() >> (usize::BITS - self.seats.ilog2())
    }

    /// Recursive halving: two seats that meet split their cells, and each reduces one half. A holder ends with the
    /// result for its last cell, in `work`. Cell `i` is the bytes from `cut(i)` to `cut(i + 1)`.
    ///
    /// Cost: `log p` rounds, `n` bytes.
    pub async fn halve(&self, input: Span<'_>, work: Span<'_>, cut: impl Fn(usize) -> usize) -> Result {
        let mut partial = self.pair_up(input, work).await?;
        if !self.is_seated() {
            return Ok(());
        }
        for distance in distances(self.seats) {
            let (partner, [ours, theirs]) = self.meeting(distance, &cut);
            let merge = Merge { from: partner, mine: partial.part(ours.clone()), into: work.part(ours) };
            self.call.trade(self.reducer, Give(partner, partial.part(theirs)), merge).await?;
            partial = work;
        }
        Ok(())
    }

    /// The rank that this one meets at a distance, and the bytes that this one and that one keep.
    pub fn meeting(&self, distance: usize, cut: impl Fn(usize) -> usize) -> (usize, [Range<usize>; 2]) {
        let seats = [self.seat(), self.seat() ^ distance];
        let bytes = seats.map(|seat| self.kept(seat, distance)).map(|cells| cut(cells.start)..cut(cells.end));
        (self.holder(seats[1]), bytes)
    }
}
