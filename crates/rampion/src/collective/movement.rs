//! The collectives that only move data.

use crate::address::rank;
use crate::backend::{Blocking, Nonblocking};
use crate::buffer::{Span, Spans};
use crate::data::zeroed_vec;
use crate::{Blocks, BlocksMut, Buf, BufMut, Comm, Data, Request, Result, Scope, Uneven};

/// Collectives that move data. Pass an [`Uneven`] where blocks differ in length.
///
/// ```
/// rampion::launch(2, |world| {
///     let mut half = [0; 2];
///     world.scatter(&[1, 2, 3, 4], &mut half, 0)?;
///     assert_eq!(world.allgather_value(half[0] + half[1])?, [3, 7]);
///     Ok(())
/// });
/// ```
impl Comm {
    /// Waits until every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result {
        self.with(|comm| comm.barrier(Blocking))
    }

    /// Copies `root`'s `data` to every other rank's, which must be as long.
    #[inline]
    pub fn bcast<B: BufMut + ?Sized>(&self, data: &mut B, root: usize) -> Result {
        let data = Span::of_mut(data);
        self.with(|comm| comm.bcast(Blocking, &data, rank(root)))
    }

    /// Gives `root` every rank's `data`, in rank order. The others' `room` is not used, and may be empty.
    pub fn gather<S, R>(&self, data: &S, room: &mut R, root: usize) -> Result
    where
        S: Buf + ?Sized,
        R: BlocksMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Spans::of_mut(room));
        self.with(|comm| comm.gather(Blocking, &data, &room, rank(root)))
    }

    /// Gives each rank its block of `root`'s `data`. The others' `data` is not used, and may be empty.
    pub fn scatter<S, R>(&self, data: &S, room: &mut R, root: usize) -> Result
    where
        S: Blocks + ?Sized,
        R: BufMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Spans::of(data), Span::of_mut(room));
        self.with(|comm| comm.scatter(Blocking, &data, &room, rank(root)))
    }

    /// Gives every rank every rank's `data`, in rank order.
    #[inline]
    pub fn allgather<S, R>(&self, data: &S, room: &mut R) -> Result
    where
        S: Buf + ?Sized,
        R: BlocksMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Spans::of_mut(room));
        self.with(|comm| comm.allgather(Blocking, &data, &room))
    }

    /// Sends each rank its block of `data`, and fills each block of `room` with what that rank sent.
    #[inline]
    pub fn alltoall<S, R>(&self, data: &S, room: &mut R) -> Result
    where
        S: Blocks + ?Sized,
        R: BlocksMut<Item = S::Item, Cut = S::Cut> + ?Sized,
    {
        let (data, room) = (Spans::of(data), Spans::of_mut(room));
        self.with(|comm| comm.alltoall(Blocking, &data, &room))
    }

    /// Sends `data` to each neighbour in a [grid](Self::grid) or [graph](Self::graph), and gets a block from each.
    pub fn neighbour_allgather<S, R>(&self, data: &S, room: &mut R) -> Result
    where
        S: Buf + ?Sized,
        R: BlocksMut<Item = S::Item> + ?Sized,
    {
        let (data, room) = (Span::of(data), Spans::of_mut(room));
        self.with(|comm| comm.neighbor_allgather(Blocking, &data, &room))
    }

    /// Sends each neighbour its block of `data`, and gets a block from each.
    pub fn neighbour_alltoall<S, R>(&self, data: &S, room: &mut R) -> Result
    where
        S: Blocks + ?Sized,
        R: BlocksMut<Item = S::Item, Cut = S::Cut> + ?Sized,
    {
        let (data, room) = (Spans::of(data), Spans::of_mut(room));
        self.with(|comm| comm.neighbor_alltoall(Blocking, &data, &room))
    }

    /// Gives `root` every rank's value, and the others nothing.
    pub fn gather_value<T: Data>(&self, value: T, root: usize) -> Result<Vec<T>> {
        let mut all = zeroed_vec(if self.rank() == root { self.size() } else { 0 })?;
        self.gather(&[value], &mut all, root).map(|()| all)
    }

    /// Gives every rank every rank's value.
    pub fn allgather_value<T: Data>(&self, value: T) -> Result<Vec<T>> {
        let mut all = zeroed_vec(self.size())?;
        self.allgather(&[value], &mut all).map(|()| all)
    }

    /// [`alltoall`](Self::alltoall) for ranks that do not know how much they will get.
    pub fn alltoall_vec<B: Buf>(&self, data: &Uneven<B>) -> Result<Uneven<Vec<B::Item>>> {
        let mut counts = vec![0; self.size()];
        self.alltoall(&data.counts, &mut counts)?;
        let mut room = Uneven::zeroed(counts)?;
        self.alltoall(data, &mut room).map(|()| room)
    }
}

/// Collectives that move data. One that is started here matches only the same call, started, on the other ranks.
impl<'env> Scope<'env> {
    /// Starts [`Comm::barrier`].
    pub fn ibarrier(&self) -> Result<Request<()>> {
        self.start((), |(), runway| runway.with(|comm| comm.barrier(Nonblocking)))
    }

    /// Starts [`Comm::bcast`].
    pub fn ibcast<B: BufMut + Send + 'env>(&self, data: B, root: usize) -> Result<Request<B>> {
        self.start(data, |data, runway| {
            let data = Span::of_mut(data);
            runway.with(|comm| comm.bcast(Nonblocking, &data, rank(root)))
        })
    }

    /// Starts [`Comm::gather`].
    pub fn igather<S, R>(&self, data: S, room: R, root: usize) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BlocksMut<Item = S::Item> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Span::of(data), Spans::of_mut(room));
            runway.with(|comm| comm.gather(Nonblocking, &data, &room, rank(root)))
        })
    }

    /// Starts [`Comm::scatter`].
    pub fn iscatter<S, R>(&self, data: S, room: R, root: usize) -> Result<Request<(S, R)>>
    where
        S: Blocks + Send + 'env,
        R: BufMut<Item = S::Item> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Spans::of(data), Span::of_mut(room));
            runway.with(|comm| comm.scatter(Nonblocking, &data, &room, rank(root)))
        })
    }

    /// Starts [`Comm::allgather`].
    pub fn iallgather<S, R>(&self, data: S, room: R) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BlocksMut<Item = S::Item> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Span::of(data), Spans::of_mut(room));
            runway.with(|comm| comm.allgather(Nonblocking, &data, &room))
        })
    }

    /// Starts [`Comm::alltoall`].
    pub fn ialltoall<S, R>(&self, data: S, room: R) -> Result<Request<(S, R)>>
    where
        S: Blocks + Send + 'env,
        R: BlocksMut<Item = S::Item, Cut = S::Cut> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Spans::of(data), Spans::of_mut(room));
            runway.with(|comm| comm.alltoall(Nonblocking, &data, &room))
        })
    }

    /// Starts [`Comm::neighbour_allgather`].
    pub fn ineighbour_allgather<S, R>(&self, data: S, room: R) -> Result<Request<(S, R)>>
    where
        S: Buf + Send + 'env,
        R: BlocksMut<Item = S::Item> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Span::of(data), Spans::of_mut(room));
            runway.with(|comm| comm.neighbor_allgather(Nonblocking, &data, &room))
        })
    }

    /// Starts [`Comm::neighbour_alltoall`].
    pub fn ineighbour_alltoall<S, R>(&self, data: S, room: R) -> Result<Request<(S, R)>>
    where
        S: Blocks + Send + 'env,
        R: BlocksMut<Item = S::Item, Cut = S::Cut> + Send + 'env,
    {
        self.start((data, room), |(data, room), runway| {
            let (data, room) = (Spans::of(data), Spans::of_mut(room));
            runway.with(|comm| comm.neighbor_alltoall(Nonblocking, &data, &room))
        })
    }
}
