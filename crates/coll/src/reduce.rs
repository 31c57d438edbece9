//! The root gets the reduction of all ranks' data.

use crate::call::{Call, Root, leg};
use crate::combine::{Give, Merge, Operands};
use crate::cube::Cube;
use crate::memory::{Scratch, Span, Staged, even_cuts};
use crate::select::{Algorithm, REDUCE};
use crate::tree::distances;
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};

impl Call {
    /// `receive` is written only at the root.
    pub async fn reduce(mut self, send: Option<&Buffer>, receive: &Buffer, reducer: &Reducer, root: Root) -> Result {
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_reduce(*phases, send, receive, reducer, root)).await,
            _ if send.unwrap_or(receive).is_empty() => Ok(()),
            Some(phases) if self.reduces_by_host(reducer) => {
                Box::pin(self.tiered_reduce(*phases, send, receive, reducer, root.rank()?)).await
            }
            _ if self.size() == 1 => send.map_or(Ok(()), |send| self.copy(send, receive)),
            _ if self.rank() == root.rank()? => {
                let operands = Operands::new(send, receive)?;
                self.reduce_packed(operands.input(), operands.output.span(), reducer, self.rank()).await?;
                operands.output.write_back();
                Ok(())
            }
            _ => {
                let input = Staged::filled(send.unwrap_or(receive))?;
                self.reduce_packed(input.span(), Span::EMPTY, reducer, root.rank()?).await
            }
        }
    }

    async fn reduce_packed(&self, input: Span<'_>, output: Span<'_>, reducer: &Reducer, root: usize) -> Result {
        if let Some(board) = self.board_to_reduce(reducer).await? {
            return board.reduce(input, output, reducer, Some(root)).await;
        }
        let cube = Cube::new(self, reducer, root);
        let (algorithm, place) = (self.select(REDUCE, input.len(), |_| true), cube.seat() ^ cube.seat_of(root));
        let is_leaf = algorithm == Algorithm::Binomial && place % 2 == 1 && cube.mate().is_none();
        let work = Scratch::new(if self.rank() == root || is_leaf || !cube.is_seated() { 0 } else { input.len() })?;
        Box::pin(cube.reduce(algorithm, place, input, if self.rank() == root { output } else { work.span() })).await
    }
}

/// `place` has the bits in which this rank's seat differs from the root's.
impl Cube<'_> {
    async fn reduce(&self, algorithm: Algorithm, place: usize, input: Span<'_>, work: Span<'_>) -> Result {
        match algorithm {
            Algorithm::Binomial => self.reduce_binomial(place, input, work).await,
            _ => self.reduce_halving(place, input, work).await,
        }
    }

    /// Of two seats that meet, the one on the root's side merges and the other is done. So rank order holds for any
    /// root, with no extra hop.
    ///
    /// Cost: `log p` rounds, `n` bytes; the root receives `n log p`.
    async fn reduce_binomial(&self, place: usize, input: Span<'_>, work: Span<'_>) -> Result {
        let mut partial = self.pair_up(input, work).await?;
        if !self.is_seated() {
            return Ok(());
        }
        for distance in distances(self.seats) {
            let partner = self.holder(self.seat() ^ distance);
            if place & distance != 0 {
                return self.call.trade(self.reducer, Give(partner, partial), Merge::NOTHING).await;
            }
            self.call.trade(self.reducer, Give::NOTHING, Merge { from: partner, mine: partial, into: work }).await?;
            partial = work;
        }
        Ok(())
    }

    /// Rabenseifner's: recursive halving leaves each seat one finished cell, and the same meetings in reverse bring
    /// the cells to the root.
    ///
    /// Cost: `2 log p` rounds, `1.5n` bytes; the root receives `2n`, and `n` more if it shares its seat.
    async fn reduce_halving(&self, place: usize, input: Span<'_>, work: Span<'_>) -> Result {
        let cut = even_cuts(input.len(), self.reducer.unit(), self.seats);
        self.halve(input, work, cut).await?;
        if !self.is_seated() {
            return Ok(());
        }
        for distance in distances(self.seats).rev() {
            let (partner, halves) = self.meeting(distance, cut);
            let [ours, theirs] = halves.map(|half| leg(partner, work.part(half).buffer()));
            if place & distance != 0 {
                return self.call.exchange(ours, None).await;
            }
            self.call.exchange(None, theirs).await?;
        }
        Ok(())
    }
}
