//! Each rank gets one block of the reduction of all ranks' data.

use crate::blocks::Blocks;
use crate::call::{Call, leg};
use crate::combine::{Give, Merge};
use crate::cube::Cube;
use crate::memory::{Pooled, Span, Staged};
use crate::select::{Algorithm, REDUCE_SCATTER};
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};

impl Call {
    /// `send` has a block for each rank of this side. In place, it is the receive buffer's memory.
    pub async fn reduce_scatter(
        mut self,
        send: &Blocks,
        in_place: bool,
        receive: &Buffer,
        reducer: &Reducer,
    ) -> Result {
        if send.total() == 0 {
            return Ok(());
        }
        let copy;
        let input = match send.contiguous() {
            Some(input) => input,
            None => {
                copy = Pooled::new(send.total())?;
                (0..self.size()).for_each(|rank| send.within(copy.span(), rank).pack(&send.block(rank)));
                copy.span()
            }
        };
        let reduction = Reduction { blocks: send, input, in_place, receive, reducer };
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_reduce_scatter(*phases, &reduction)).await,
            _ if self.size() == 1 => self.copy(&input.buffer(), receive),
            _ => {
                let even = (0..self.size()).all(|rank| send.offset(rank + 1) == (rank + 1) * receive.len());
                if even && let Some(board) = self.board_to_reduce(reducer).await? {
                    return board.reduce_scatter(&reduction).await;
                }
                let suits = |choice| choice != Algorithm::Pairwise || self.size() == 2 || self.may_reorder(reducer);
                match self.select(REDUCE_SCATTER, input.len(), suits) {
                    Algorithm::Pairwise => self.reduce_scatter_pairwise(&reduction).await,
                    _ => self.reduce_scatter_halving(&reduction).await,
                }
            }
        }
    }

    /// Each rank sends every block straight to its owner, which merges them as they come. Beyond two ranks the
    /// operation must commute.
    ///
    /// Cost: `p - 1` rounds, `n` bytes.
    async fn reduce_scatter_pairwise(&self, reduction: &Reduction<'_>) -> Result {
        let output = Staged::blank(reduction.receive)?;
        let mut partial = reduction.blocks.within(reduction.input, self.rank());
        // In place, the output still holds other ranks' blocks, and programs expect the rest of the input to survive.
        let aside = Pooled::new(if reduction.in_place { partial.len() } else { 0 })?;
        let into = if reduction.in_place { aside.span() } else { output.span() };
        for distance in 1..self.size() {
            let give = Give(self.ahead(distance), reduction.blocks.within(reduction.input, self.ahead(distance)));
            self.trade(reduction.reducer, give, Merge { from: self.behind(distance), mine: partial, into }).await?;
            partial = into;
        }
        output.span().copy_from(partial);
        output.write_back();
        Ok(())
    }

    /// Recursive halving, with one seat's blocks to a cell. Keeping rank order leaves the cells at the wrong seats, so
    /// a last round takes them home.
    ///
    /// Cost: `log p + 1` rounds, `n + 2n / p` bytes.
    async fn reduce_scatter_halving(&self, reduction: &Reduction<'_>) -> Result {
        let Reduction { blocks, input, receive, reducer, .. } = *reduction;
        let cube = Cube::new(self, reducer, 0);
        let work = Pooled::new(if cube.is_seated() { input.len() } else { 0 })?;
        cube.halve(input, work.span(), |cell| blocks.offset(cube.first_rank(cell))).await?;
        let mirror = cube.last_cell(cube.seat());
        let owners = if cube.is_seated() { cube.first_rank(mirror)..cube.first_rank(mirror + 1) } else { 0..0 };
        let step = |index| {
            let owner = owners.clone().nth(index);
            let give = owner.and_then(|owner| leg(owner, blocks.within(work.span(), owner).buffer()));
            (give, leg(cube.holder(mirror), receive.clone()).filter(|_| index == 0))
        };
        self.exchange_all(2, usize::MAX, step).await
    }
}

#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    pub blocks: &'a Blocks,
    /// The packed bytes of the blocks.
    pub input: Span<'a>,
    pub in_place: bool,
    pub receive: &'a Buffer,
    pub reducer: &'a Reducer,
}
