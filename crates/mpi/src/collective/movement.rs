//! The collectives that only move data.

use super::{Block, BlockList, Blocks, Form};
use crate::{Comm, Rank};
use rampion_base::{Result, ensure};
use rampion_coll::{Collective, Root};
use rampion_datatype::Buffer;
use std::convert::identity;
use std::rc::Rc;

impl Comm {
    #[inline(always)]
    pub fn barrier<F: Form>(self: &Rc<Self>, form: F) -> Result<F::Output> {
        let stamp = self.record(Collective::Barrier, identity);
        if let Some(result) = F::briefly(
            self,
            #[inline(always)]
            |team| team.brief_barrier(stamp),
        ) {
            return result;
        }
        form.run(self, stamp, async |call| call.barrier().await)
    }

    #[inline(always)]
    pub fn bcast<F: Form>(self: &Rc<Self>, form: F, data: &impl Block, root: Rank) -> Result<F::Output> {
        let root = self.root(root)?;
        let data = if root == Root::Beside { Buffer::EMPTY } else { data.buffer()? };
        let stamp = self.record(Collective::Bcast, |entry| entry.root(root).bytes(data.len()));
        if let Root::Rank(root) = root
            && let Some(result) = F::briefly(
                self,
                #[inline(always)]
                |team| team.brief_bcast(stamp, &data, root),
            )
        {
            return result;
        }
        form.run(self, stamp, async move |call| call.bcast(&data, root).await)
    }

    #[inline(always)]
    fn blocks_at(&self, root: Root, all: &impl BlockList) -> Result<Blocks> {
        if self.is_root(root) { all.blocks(self.addressees().len()) } else { Ok(Blocks::NONE) }
    }

    #[inline(always)]
    pub fn gather<F: Form, All: BlockList>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &All,
        root: Rank,
    ) -> Result<F::Output> {
        let root = self.root(root)?;
        let (send, receive) = (self.own_block(send, root)?, self.blocks_at(root, receive)?);
        let stamp =
            self.record(if All::IS_EVEN { Collective::Gather } else { Collective::Gatherv }, |entry| entry.root(root));
        if All::IS_EVEN
            && let Some(result) = F::briefly(
                self,
                #[inline(always)]
                |team| team.brief_gather(stamp, send.as_ref(), &receive, root),
            )
        {
            return result;
        }
        form.run(self, stamp, async move |call| match All::IS_EVEN {
            true => call.gather(send.as_ref(), &receive, root).await,
            false => call.gatherv(send.as_ref(), &receive, root).await,
        })
    }

    #[inline(always)]
    pub fn scatter<F: Form, All: BlockList>(
        self: &Rc<Self>,
        form: F,
        send: &All,
        receive: &impl Block,
        root: Rank,
    ) -> Result<F::Output> {
        let root = self.root(root)?;
        let (send, receive) = (self.blocks_at(root, send)?, self.own_block(receive, root)?);
        let stamp = self
            .record(if All::IS_EVEN { Collective::Scatter } else { Collective::Scatterv }, |entry| entry.root(root));
        if All::IS_EVEN
            && let Some(result) = F::briefly(
                self,
                #[inline(always)]
                |team| team.brief_scatter(stamp, &send, receive.as_ref(), root),
            )
        {
            return result;
        }
        form.run(self, stamp, async move |call| match All::IS_EVEN {
            true => call.scatter(&send, receive.as_ref(), root).await,
            false => call.scatterv(&send, receive.as_ref(), root).await,
        })
    }

    #[inline(always)]
    pub fn allgather<F: Form, All: BlockList>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &All,
    ) -> Result<F::Output> {
        let (send, receive) = (self.unless_in_place(send)?, receive.blocks(self.addressees().len())?);
        let stamp = self.record(if All::IS_EVEN { Collective::Allgather } else { Collective::Allgatherv }, identity);
        if let Some(result) = F::briefly(
            self,
            #[inline(always)]
            |team| team.brief_allgather(stamp, send.as_ref(), &receive),
        ) {
            return result;
        }
        form.run(self, stamp, async move |call| call.allgather(send.as_ref(), &receive).await)
    }

    #[inline(always)]
    pub fn alltoall<F: Form, All: BlockList>(self: &Rc<Self>, form: F, send: &All, receive: &All) -> Result<F::Output> {
        let ranks = self.addressees().len();
        let send = if send.is_in_place() && !self.is_inter() { None } else { Some(send.blocks(ranks)?) };
        let receive = receive.blocks(ranks)?;
        let is_aliased = ranks > 1 && send.as_ref().is_some_and(|send| coincide(&send.block(0), &receive.block(0)));
        ensure!(
            !(All::IS_EVEN && is_aliased),
            Buffer,
            "sendbuf and recvbuf are the same: pass MPI_IN_PLACE as sendbuf"
        );
        let stamp = self.record(if All::IS_EVEN { Collective::Alltoall } else { Collective::Alltoallv }, identity);
        if let Some(send) = &send
            && let Some(result) = F::briefly(
                self,
                #[inline(always)]
                |team| team.brief_alltoall(stamp, send, &receive),
            )
        {
            return result;
        }
        form.run(self, stamp, async move |call| call.alltoall(send.as_ref(), &receive).await)
    }

    pub fn neighbor_allgather<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &impl BlockList,
    ) -> Result<F::Output> {
        let repeated = |count| Ok(Blocks::repeated(if count == 0 { Buffer::EMPTY } else { send.buffer()? }, count));
        self.with_neighbours(form, repeated, receive)
    }

    pub fn neighbor_alltoall<F: Form, All: BlockList>(
        self: &Rc<Self>,
        form: F,
        send: &All,
        receive: &All,
    ) -> Result<F::Output> {
        self.with_neighbours(form, |count| send.blocks(count), receive)
    }

    fn with_neighbours<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: impl FnOnce(usize) -> Result<Blocks>,
        receive: &impl BlockList,
    ) -> Result<F::Output> {
        let topology = self.topology()?.clone();
        let send = send(topology.neighbours.destinations.len())?;
        let receive = receive.blocks(topology.neighbours.sources.len())?;
        let stamp = self.record(Collective::Neighbourhood, identity);
        form.run(self, stamp, async move |call| call.neighbour_alltoall(&topology.neighbours, &send, &receive).await)
    }
}

/// Whether two buffers plainly start at the same byte.
#[inline]
pub(super) fn coincide(one: &Buffer, other: &Buffer) -> bool {
    !one.is_empty() && !other.is_empty() && one.contiguous().is_some_and(|start| other.contiguous() == Some(start))
}
