//! Every rank gets the reduction of all ranks' data.

use crate::allgather::Circle;
use crate::call::{Call, Exchange, leg};
use crate::combine::{Give, Merge, Operands};
use crate::cube::Cube;
use crate::memory::{Span, even_cuts};
use crate::select::{ALLREDUCE, Algorithm};
use crate::tree::distances;
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};

impl Call {
    pub async fn allreduce(mut self, send: Option<&Buffer>, receive: &Buffer, reducer: &Reducer) -> Result {
        if receive.is_empty() {
            return Ok(());
        }
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_allreduce(*phases, send, receive, reducer)).await,
            Some(phases) if self.reduces_by_host(reducer) => {
                Box::pin(self.tiered_allreduce(*phases, send, receive, reducer)).await
            }
            _ if self.size() == 1 => send.map_or(Ok(()), |send| self.copy(send, receive)),
            _ => {
                let operands = Operands::new(send, receive)?;
                let (input, output) = (operands.input(), operands.output.span());
                match self.board_to_reduce(reducer).await? {
                    Some(board) => board.reduce(input, output, reducer, None).await?,
                    None => self.allreduce_by_messages(input, output, reducer).await?,
                }
                operands.output.write_back();
                Ok(())
            }
        }
    }

    async fn allreduce_by_messages(&self, input: Span<'_>, output: Span<'_>, reducer: &Reducer) -> Result {
        let cube = Cube::new(self, reducer, 0);
        // Where no seat is shared, halving moves as few bytes as the ring, in fewer rounds.
        let suits = |choice| choice != Algorithm::Ring || (self.may_reorder(reducer) && cube.seats < self.size());
        match self.select(ALLREDUCE, output.len(), suits) {
            Algorithm::Doubling => cube.allreduce_doubling(input, output).await,
            Algorithm::Ring => Box::pin(self.allreduce_ring(input, output, reducer)).await,
            _ => Box::pin(cube.allreduce_halving(input, output)).await,
        }
    }

    /// Each of `p` pieces goes once round the ring collecting every rank's part, and once more to be copied. The
    /// operation must commute.
    ///
    /// Cost: `2(p - 1)` rounds, `2n` bytes.
    async fn allreduce_ring(&self, input: Span<'_>, output: Span<'_>, reducer: &Reducer) -> Result {
        let cut = even_cuts(output.len(), reducer.unit(), self.size());
        let piece = |index| cut(index)..cut(index + 1);
        let mut passing = input.part(piece(self.behind(1)));
        for step in 2..=self.size() {
            let arriving = piece(self.behind(step));
            let merge = Merge { from: self.behind(1), mine: input.part(arriving.clone()), into: output.part(arriving) };
            self.trade(reducer, Give(self.ahead(1), passing), merge).await?;
            passing = merge.into;
        }
        Circle::of(self).allgather(Algorithm::Ring, output, cut).await
    }
}

impl Cube<'_> {
    /// Recursive doubling: seats that differ in one bit swap their partial results, and both merge them.
    ///
    /// Cost: `log p` rounds, and one more if seats are shared; `n log p` bytes.
    async fn allreduce_doubling(&self, input: Span<'_>, output: Span<'_>) -> Result {
        let mut partial = self.pair_up(input, output).await?;
        if self.is_seated() {
            for distance in distances(self.seats) {
                let partner = self.holder(self.seat() ^ distance);
                let merge = Merge { from: partner, mine: partial, into: output };
                self.call.trade(self.reducer, Give(partner, partial), merge).await?;
                partial = output;
            }
        }
        self.share_with_mate(output).await
    }

    /// Rabenseifner's: recursive halving leaves each seat one finished cell, and the same meetings in reverse spread
    /// the cells.
    ///
    /// Cost: `2 log p` rounds; `2n` bytes, and `n` more if seats are shared.
    async fn allreduce_halving(&self, input: Span<'_>, output: Span<'_>) -> Result {
        let cut = even_cuts(output.len(), self.reducer.unit(), self.seats);
        self.halve(input, output, cut).await?;
        if self.is_seated() {
            for distance in distances(self.seats).rev() {
                let (partner, halves) = self.meeting(distance, cut);
                let [ours, theirs] = halves.map(|half| leg(partner, output.part(half).buffer()));
                self.call.exchange(ours, theirs).await?;
            }
        }
        self.share_with_mate(output).await
    }

    #[inline(always)]
    fn share_with_mate(&self, result: Span<'_>) -> Exchange<'_> {
        let result = self.mate().map(|mate| (mate, result.buffer()));
        if self.is_seated() { self.call.exchange(result, None) } else { self.call.exchange(None, result) }
    }
}
