//! Every rank gets every rank's block.

use crate::blocks::Blocks;
use crate::call::{Call, Exchange, leg};
use crate::memory::{Pooled, Span};
use crate::select::{ALLGATHER, Algorithm};
use crate::tree::distances;
use rampion_base::Result;
use rampion_datatype::Buffer;
use std::ops::Range;

impl Call {
    pub async fn allgather(mut self, send: Option<&Buffer>, receive: &Blocks) -> Result {
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_allgather(*phases, send, receive)).await,
            Some(phases) => Box::pin(self.tiered_allgather(*phases, send, receive)).await,
            None => match self.board(true).await? {
                Some(board) => {
                    let own = receive.block(self.rank()).len();
                    self.check_own(send.map_or(own, Buffer::len), own)?;
                    board.allgather(send, receive).await
                }
                None => self.allgather_by_messages(send, receive).await,
            },
        }
    }

    async fn allgather_by_messages(&self, send: Option<&Buffer>, receive: &Blocks) -> Result {
        if let Some(send) = send {
            self.copy(send, &receive.block(self.rank()))?;
        }
        let circle = Circle::of(self);
        match (circle.select(receive.total()), receive.contiguous()) {
            (algorithm, Some(all)) => circle.allgather(algorithm, all, |rank| receive.offset(rank)).await,
            (Algorithm::Ring, None) => circle.ring(|rank| receive.block(rank)).await,
            (algorithm, None) => Box::pin(self.allgather_staged(algorithm, receive)).await,
        }
    }

    async fn allgather_staged(&self, algorithm: Algorithm, blocks: &Blocks) -> Result {
        let packed = Pooled::new(blocks.total())?;
        blocks.within(packed.span(), self.rank()).pack(&blocks.block(self.rank()));
        Circle::of(self).allgather(algorithm, packed.span(), |rank| blocks.offset(rank)).await?;
        (0..self.size()).for_each(|rank| blocks.within(packed.span(), rank).unpack(&blocks.block(rank)));
        Ok(())
    }
}

/// The ranks in a circle, where each has the block that its position numbers and wants all the others.
#[derive(Clone, Copy)]
pub struct Circle<'a> {
    call: &'a Call,
    position: usize,
    /// A rank that has every block already. It is at position 0, and is sent nothing.
    source: Option<usize>,
}

impl<'a> Circle<'a> {
    #[inline(always)]
    pub fn of(call: &'a Call) -> Self {
        Self { call, position: call.rank(), source: None }
    }

    pub fn around(call: &'a Call, source: usize) -> Self {
        Self { call, position: call.behind(source), source: Some(source) }
    }

    #[inline(always)]
    pub fn select(self, bytes: usize) -> Algorithm {
        self.call.select(ALLGATHER, bytes, |choice| choice != Algorithm::Doubling || self.call.size().is_power_of_two())
    }

    /// Block `i` is the bytes of `all` from `cut(i)` to `cut(i + 1)`.
    pub async fn allgather(self, algorithm: Algorithm, all: Span<'_>, cut: impl Fn(usize) -> usize) -> Result {
        let part = |blocks: Range<usize>| all.part(cut(blocks.start)..cut(blocks.end)).buffer();
        match algorithm {
            Algorithm::Doubling => self.doubling(&part).await,
            Algorithm::Bruck => self.bruck(&part).await,
            _ => self.ring(|block| part(block..block + 1)).await,
        }
    }

    #[inline(always)]
    fn pass(self, to: usize, give: Buffer, from: usize, take: Buffer) -> Exchange<'a> {
        let rank_at = |position| self.call.wrap(position + self.source.unwrap_or(0));
        let lacks = |position| position != 0 || self.source.is_none();
        let give = leg(rank_at(to), give).filter(|_| lacks(to));
        self.call.exchange(give, leg(rank_at(from), take).filter(|_| lacks(self.position)))
    }

    /// Recursive doubling: ranks whose positions differ in one bit swap all that they have. `p` is a power of two.
    ///
    /// Cost: `log p` rounds, `n` bytes.
    async fn doubling(self, part: &impl Fn(Range<usize>) -> Buffer) -> Result {
        for distance in distances(self.call.size()) {
            let held_by = |position: usize| part(position & !(distance - 1)..(position | (distance - 1)) + 1);
            let partner = self.position ^ distance;
            self.pass(partner, held_by(self.position), partner, held_by(partner)).await?;
        }
        Ok(())
    }

    /// Bruck's: a rank holds a run of blocks from its own onwards, and doubles it with the run of the rank just past
    /// it. A run that wraps around travels as two messages, which saves rotating the result.
    ///
    /// Cost: `log p` rounds, `n` bytes.
    async fn bruck(self, part: &impl Fn(Range<usize>) -> Buffer) -> Result {
        let (size, me) = (self.call.size(), self.position);
        for distance in distances(size) {
            let (to, from) = (self.call.wrap(me + size - distance), self.call.wrap(me + distance));
            let count = distance.min(size - distance);
            let head = |first: usize| part(first..size.min(first + count));
            let tail = |first: usize| part(0..(first + count).saturating_sub(size));
            let (heads, tails) = (self.pass(to, head(me), from, head(from)), self.pass(to, tail(me), from, tail(from)));
            heads.await?;
            tails.await?;
        }
        Ok(())
    }

    /// Each rank passes the block that it got last to the next rank, so no link carries two messages at once.
    ///
    /// Cost: `p - 1` rounds, `n` bytes.
    pub async fn ring(self, block: impl Fn(usize) -> Buffer) -> Result {
        let size = self.call.size();
        let back = |steps| self.call.wrap(self.position + size - steps);
        for step in 1..size {
            self.pass(back(size - 1), block(back(step - 1)), back(1), block(back(step))).await?;
        }
        Ok(())
    }
}
