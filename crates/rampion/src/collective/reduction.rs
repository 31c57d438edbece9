//! The collectives that combine data.

use crate::address::rank;
use crate::backend::{self, Block, BlockList, Blocking, Form, Nonblocking, Reducer};
use crate::buffer::{InPlace, Span, Spans};
use crate::data::zeroed;
use crate::op::sealed::Token;
use crate::op::{Max, Min, Op};
use crate::{Blocks, Buf, BufMut, Comm, Data, Request, Result, Scope};
use rampion_base::ensure;
use std::rc::Rc;

const TOKEN: Token = Token(());

/// Collectives that combine data, by an operation from [`op`](crate::op) or a closure.
///
/// ```
/// use rampion::op::Sum;
///
/// rampion::launch(3, |world| {
///     let mut offset = 0usize;
///     world.exscan(&10usize, &mut offset, Sum)?;
///     assert_eq!(offset, 10 * world.rank());
///     assert!(world.any(offset == 20)?);
///     Ok(())
/// });
/// ```
impl Comm {
    /// Combines the ranks' `data`, place by place, into `root`'s `room`. The others' is not used, and may be empty.
    #[inline]
    pub fn reduce<S, R>(&self, data: &S, room: &mut R, op: impl Op<S::Item>, root: usize) -> Result
    where
        S: Buf + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Span::of_mut(room));
        self.with(|comm| comm.reduce(Blocking, &data, &room, || op.reducer(TOKEN), rank(root)))
    }

    /// Combines the ranks' `data`, place by place, into every rank's `room`. All get the same bits.
    #[inline]
    pub fn allreduce<S, R>(&self, data: &S, room: &mut R, op: impl Op<S::Item>) -> Result
    where
        S: Buf + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Span::of_mut(room));
        self.with(|comm| comm.allreduce(Blocking, &data, &room, op.reducer(TOKEN)?))
    }

    /// Combines the ranks' `data`, place by place, and gives each rank its block of the result.
    pub fn reduce_scatter<S, R>(&self, data: &S, room: &mut R, op: impl Op<S::Item>) -> Result
    where
        S: Blocks + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Spans::of(data), Span::of_mut(room));
        self.with(|comm| reduce_scatter(comm, Blocking, &data, &room, op.reducer(TOKEN)?))
    }

    /// Combines the `data` of the ranks up to and including this one.
    pub fn scan<S, R>(&self, data: &S, room: &mut R, op: impl Op<S::Item>) -> Result
    where
        S: Buf + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Span::of_mut(room));
        self.with(|comm| comm.scan(Blocking, &data, &room, op.reducer(TOKEN)?))
    }

    /// Combines the `data` of the ranks before this one. Rank 0's `room` is left as it is.
    pub fn exscan<S, R>(&self, data: &S, room: &mut R, op: impl Op<S::Item>) -> Result
    where
        S: Buf + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Span::of_mut(room));
        self.with(|comm| comm.exscan(Blocking, &data, &room, op.reducer(TOKEN)?))
    }

    /// [`allreduce`](Self::allreduce), with the result in place of `data`.
    #[inline]
    pub fn allreduce_in_place<B: BufMut + ?Sized>(&self, data: &mut B, op: impl Op<B::Item>) -> Result {
        let data = Span::of_mut(data);
        self.with(|comm| comm.allreduce(Blocking, &InPlace, &data, op.reducer(TOKEN)?))
    }

    /// [`allreduce`](Self::allreduce) of one value.
    #[inline]
    pub fn allreduce_value<T: Data>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut room = [zeroed()];
        self.allreduce(&[value], &mut room, op).map(|()| room[0])
    }

    /// Whether every rank passes `true`.
    pub fn all(&self, flag: bool) -> Result<bool> {
        Ok(self.allreduce_value(u8::from(flag), Min)? != 0)
    }

    /// Whether some rank passes `true`.
    pub fn any(&self, flag: bool) -> Result<bool> {
        Ok(self.allreduce_value(u8::from(flag), Max)? != 0)
    }
}

/// Collectives that combine data. A closure may be called on any thread that is in the library.
impl<'env> Scope<'env> {
    /// Starts [`Comm::reduce`].
    pub fn ireduce<S, R>(
        &self,
        data: S,
        room: R,
        op: impl Op<S::Item> + 'static,
        root: usize,
    ) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start_with((data, room), op, |(data, room), op, runway| {
            let (data, room) = (Span::of(data), Span::of_mut(room));
            runway.with(|comm| comm.reduce(Nonblocking, &data, &room, || op.reducer(TOKEN), rank(root)))
        })
    }

    /// Starts [`Comm::allreduce`].
    pub fn iallreduce<S, R>(&self, data: S, room: R, op: impl Op<S::Item> + 'static) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start_with((data, room), op, |(data, room), op, runway| {
            let (data, room) = (Span::of(data), Span::of_mut(room));
            runway.with(|comm| comm.allreduce(Nonblocking, &data, &room, op.reducer(TOKEN)?))
        })
    }

    /// Starts [`Comm::reduce_scatter`].
    pub fn ireduce_scatter<S, R>(&self, data: S, room: R, op: impl Op<S::Item> + 'static) -> Result<Request<(S, R)>>
    where
        S: Blocks + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start_with((data, room), op, |(data, room), op, runway| {
            let (data, room) = (Spans::of(data), Span::of_mut(room));
            runway.with(|comm| reduce_scatter(comm, Nonblocking, &data, &room, op.reducer(TOKEN)?))
        })
    }

    /// Starts [`Comm::scan`].
    pub fn iscan<S, R>(&self, data: S, room: R, op: impl Op<S::Item> + 'static) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start_with((data, room), op, |(data, room), op, runway| {
            let (data, room) = (Span::of(data), Span::of_mut(room));
            runway.with(|comm| comm.scan(Nonblocking, &data, &room, op.reducer(TOKEN)?))
        })
    }

    /// Starts [`Comm::exscan`].
    pub fn iexscan<S, R>(&self, data: S, room: R, op: impl Op<S::Item> + 'static) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start_with((data, room), op, |(data, room), op, runway| {
            let (data, room) = (Span::of(data), Span::of_mut(room));
            runway.with(|comm| comm.exscan(Nonblocking, &data, &room, op.reducer(TOKEN)?))
        })
    }

    /// Starts [`Comm::allreduce_in_place`].
    pub fn iallreduce_in_place<B>(&self, data: B, op: impl Op<B::Item> + 'static) -> Result<Request<B>>
    where
        B: BufMut + Send + 'env,
    {
        self.start_with(data, op, |data, op, runway| {
            let data = Span::of_mut(data);
            runway.with(|comm| comm.allreduce(Nonblocking, &InPlace, &data, op.reducer(TOKEN)?))
        })
    }
}

fn reduce_scatter<F: Form>(
    comm: &Rc<backend::Comm>,
    form: F,
    data: &impl BlockList,
    room: &impl Block,
    reducer: Reducer,
) -> Result<F::Output> {
    let (data, room) = (data.blocks(comm.size())?, room.buffer()?);
    let (due, len) = (backend::block_len(&data, comm.rank()), room.len());
    ensure!(due == len, Count, "this rank's block has {due} bytes, but its room has {len}");
    backend::reduce_scatter(comm, form, data, room, reducer)
}
