//! Collectives on an intercommunicator, where each side gets the other's data. Each side works through its leader,
//! rank 0, except that gathers, scatters and all-to-alls send their blocks directly.

use crate::blocks::Blocks;
use crate::call::{Call, Phases, Root, WINDOW, leg};
use crate::memory::{Pooled, Scratch};
use crate::reduce_scatter::Reduction;
use crate::tiered::LEADER;
use rampion_base::{Result, error};
use rampion_datatype::{Buffer, Reducer};

fn not_in_place<T>(send: Option<T>) -> Result<T> {
    send.ok_or_else(|| {
        error!(Buffer, "MPI_IN_PLACE is not allowed on an intercommunicator; pass a buffer for each direction")
    })
}

impl Call {
    async fn swap_between_leaders(&self, ours: &Buffer, theirs: &Buffer) -> Result {
        if self.rank() == 0 { self.exchange(Some((0, ours.clone())), Some((0, theirs.clone()))).await } else { Ok(()) }
    }

    fn scratch_at_leader(&self, len: usize) -> Result<Scratch> {
        Scratch::new(if self.rank() == 0 { len } else { 0 })
    }

    pub(crate) async fn inter_barrier(&self, phases: Phases) -> Result {
        phases.inward.barrier().await?;
        self.swap_between_leaders(&Buffer::EMPTY, &Buffer::EMPTY).await?;
        phases.outward.barrier().await
    }

    pub(crate) async fn inter_bcast(&self, phases: Phases, data: &Buffer, root: Root) -> Result {
        match root {
            Root::Beside => Ok(()),
            Root::Here => self.send(0, data).await.map(drop),
            Root::Rank(root) => {
                self.exchange(None, (self.rank() == 0).then(|| (root, data.clone()))).await?;
                phases.outward.bcast(data, LEADER).await
            }
        }
    }

    pub(crate) async fn inter_reduce(
        &self,
        phases: Phases,
        send: Option<&Buffer>,
        receive: &Buffer,
        reducer: &Reducer,
        root: Root,
    ) -> Result {
        match root {
            Root::Beside => Ok(()),
            Root::Here => self.exchange(None, leg(0, receive.clone())).await,
            Root::Rank(root) => {
                let ours = self.scratch_at_leader(not_in_place(send)?.len())?;
                phases.inward.reduce(send, &ours.span().buffer(), reducer, LEADER).await?;
                self.exchange(leg(root, ours.span().buffer()), None).await
            }
        }
    }

    pub(crate) async fn inter_allreduce(
        &self,
        phases: Phases,
        send: Option<&Buffer>,
        receive: &Buffer,
        reducer: &Reducer,
    ) -> Result {
        let ours = self.scratch_at_leader(not_in_place(send)?.len())?;
        phases.inward.reduce(send, &ours.span().buffer(), reducer, LEADER).await?;
        self.swap_between_leaders(&ours.span().buffer(), receive).await?;
        phases.outward.bcast(receive, LEADER).await
    }

    pub(crate) async fn inter_reduce_scatter(&self, phases: Phases, reduction: &Reduction<'_>) -> Result {
        let Reduction { blocks, input, in_place, receive, reducer } = *reduction;
        let send = not_in_place((!in_place).then(|| input.buffer()))?;
        let (ours, theirs) = (self.scratch_at_leader(send.len())?, self.scratch_at_leader(send.len())?);
        phases.inward.reduce(Some(&send), &ours.span().buffer(), reducer, LEADER).await?;
        self.swap_between_leaders(&ours.span().buffer(), &theirs.span().buffer()).await?;
        let ranks = if self.rank() == 0 { 0..self.size() } else { 0..0 };
        let results = Blocks::listed(ranks.map(|rank| Ok(blocks.within(theirs.span(), rank).buffer())))?;
        phases.outward.scatterv(&results, Some(receive), LEADER).await
    }

    /// Every rank sends its block to the other side's leader, which broadcasts them all.
    pub(crate) async fn inter_allgather(&self, phases: Phases, send: Option<&Buffer>, receive: &Blocks) -> Result {
        let direct = receive.contiguous();
        let scratch = Pooled::new(if direct.is_some() { 0 } else { receive.total() })?;
        let all = direct.unwrap_or(scratch.span());
        let sending = self.send(0, not_in_place(send)?);
        if self.rank() == 0 {
            let from = |rank| (None, Some((rank, receive.within(all, rank).buffer())));
            self.exchange_all(receive.count(), WINDOW, from).await?;
        }
        phases.outward.bcast(&all.buffer(), LEADER).await?;
        if direct.is_none() {
            (0..receive.count()).for_each(|rank| receive.within(all, rank).unpack(&receive.block(rank)));
        }
        sending.await.map(drop)
    }

    /// Pairwise, as if the smaller side were padded with idle ranks.
    pub(crate) async fn inter_alltoall(&self, send: Option<&Blocks>, receive: &Blocks) -> Result {
        let (send, remote) = (not_in_place(send)?, self.team.targets().len());
        let steps = remote.max(self.size());
        let with = |rank: usize, blocks: &Blocks| if rank < remote { leg(rank, blocks.block(rank)) } else { None };
        let step = |i| (with((self.rank() + i) % steps, send), with((self.rank() + steps - i) % steps, receive));
        self.exchange_all(steps, WINDOW, step).await
    }
}
