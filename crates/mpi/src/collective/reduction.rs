//! The collectives that combine data.
//!
//! Programs pass one buffer twice where they mean `MPI_IN_PLACE`, and some libraries let them, so that works here.

use super::movement::coincide;
use super::{Block, Blocks, Form};
use crate::{Comm, Rank};
use rampion_base::{Result, ensure};
use rampion_coll::{Collective, Root};
use rampion_datatype::{Buffer, Reducer};
use std::convert::identity;
use std::rc::Rc;

impl Comm {
    #[inline(always)]
    fn apart_from(&self, send: Option<Buffer>, receive: &Buffer) -> Option<Buffer> {
        send.filter(|send| !coincide(send, receive) || self.is_inter())
    }

    #[inline(always)]
    fn operands(&self, send: &impl Block, receive: &impl Block) -> Result<(Option<Buffer>, Buffer)> {
        let (send, receive) = (self.unless_in_place(send)?, receive.buffer()?);
        Ok((self.apart_from(send, &receive), receive))
    }

    #[inline(always)]
    pub fn reduce<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &impl Block,
        reducer: impl FnOnce() -> Result<Reducer>,
        root: Rank,
    ) -> Result<F::Output> {
        let root = self.root(root)?;
        if root == Root::Beside {
            let stamp = self.record(Collective::Reduce, identity);
            return form.run(self, stamp, async |_| Ok(()));
        }
        let receive = if self.is_root(root) { receive.buffer()? } else { Buffer::EMPTY };
        let (send, reducer) = (self.apart_from(self.own_block(send, root)?, &receive), reducer()?);
        let stamp = self.record(Collective::Reduce, |entry| {
            entry.operation(&reducer).root(root).bytes(send.as_ref().unwrap_or(&receive).len())
        });
        if let Root::Rank(root) = root
            && let Some(result) = F::briefly(
                self,
                #[inline(always)]
                |team| team.brief_reduce(stamp, send.as_ref(), &receive, &reducer, Some(root)),
            )
        {
            return result;
        }
        form.run(self, stamp, async move |call| call.reduce(send.as_ref(), &receive, &reducer, root).await)
    }

    #[inline(always)]
    pub fn allreduce<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &impl Block,
        reducer: Reducer,
    ) -> Result<F::Output> {
        let (send, receive) = self.operands(send, receive)?;
        let stamp = self.record(Collective::Allreduce, |entry| entry.operation(&reducer).bytes(receive.len()));
        if let Some(result) = F::briefly(
            self,
            #[inline(always)]
            |team| team.brief_reduce(stamp, send.as_ref(), &receive, &reducer, None),
        ) {
            return result;
        }
        form.run(self, stamp, async move |call| call.allreduce(send.as_ref(), &receive, &reducer).await)
    }

    /// `send` has a block for each rank of the local group. In place, it starts where `receive` does.
    pub fn reduce_scatter<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: Blocks,
        in_place: bool,
        receive: Buffer,
        reducer: Reducer,
    ) -> Result<F::Output> {
        ensure!(
            !(in_place && self.is_inter()),
            Buffer,
            "sendbuf is MPI_IN_PLACE or recvbuf, but {self} is an intercommunicator, which needs two buffers"
        );
        let stamp = self.record(Collective::ReduceScatter, |entry| entry.operation(&reducer));
        form.run(self, stamp, async move |call| call.reduce_scatter(&send, in_place, &receive, &reducer).await)
    }

    pub fn scan<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &impl Block,
        reducer: Reducer,
    ) -> Result<F::Output> {
        self.require_intra()?;
        let (send, receive) = self.operands(send, receive)?;
        let stamp = self.record(Collective::Scan, |entry| entry.operation(&reducer).bytes(receive.len()));
        form.run(self, stamp, async move |call| call.scan(send.as_ref(), &receive, &reducer).await)
    }

    pub fn exscan<F: Form>(
        self: &Rc<Self>,
        form: F,
        send: &impl Block,
        receive: &impl Block,
        reducer: Reducer,
    ) -> Result<F::Output> {
        self.require_intra()?;
        let (send, receive) = match self.rank() == 0 && !send.is_in_place() {
            true => (Some(send.buffer()?), Buffer::EMPTY),
            false => self.operands(send, receive)?,
        };
        let stamp = self.record(Collective::Exscan, |entry| entry.operation(&reducer));
        form.run(self, stamp, async move |call| call.exscan(send.as_ref(), &receive, &reducer).await)
    }
}
