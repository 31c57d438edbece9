//! Collectives. Each is written once, for its blocking and its nonblocking function.

use super::ffi::*;
use super::{Buffer, Comm, Datatype, Reducer, Request, rank_of};
use crate::Result;
use rampion_base::ensure;
use rampion_mpi::Rank;
use std::ffi::c_void;
use std::ptr::null_mut;

pub trait Form {
    type Output;

    fn run(self, now: impl FnOnce() -> Result, later: impl FnOnce() -> Result<MPI_Request>) -> Result<Self::Output>;
}

pub struct Blocking;
pub struct Nonblocking;

impl Form for Blocking {
    type Output = ();

    #[inline]
    fn run(self, now: impl FnOnce() -> Result, _: impl FnOnce() -> Result<MPI_Request>) -> Result {
        now()
    }
}

impl Form for Nonblocking {
    type Output = Request;

    fn run(self, _: impl FnOnce() -> Result, later: impl FnOnce() -> Result<MPI_Request>) -> Result<Request> {
        later().map(Request::new)
    }
}

macro_rules! run {
    ($form:ident, $now:ident, $later:ident, $arguments:tt) => {
        $form.run(|| call!($now $arguments), || fetch!(MPI_REQUEST_NULL, $later $arguments))
    };
}

pub trait Block {
    fn is_in_place(&self) -> bool;

    fn buffer(&self) -> Result<Buffer>;
}

pub trait BlockList {
    const IS_EVEN: bool;

    #[expect(dead_code, reason = "the core's trait has it")]
    fn is_in_place(&self) -> bool;

    fn blocks(&self, count: usize) -> Result<Blocks>;
}

/// Blocks that follow one another. Unless they are listed, all have `count` elements.
pub struct Blocks {
    start: *mut c_void,
    datatype: MPI_Datatype,
    count: i64,
    counts: Vec<i64>,
    offsets: Vec<i64>,
    /// Bytes of an element in a message.
    unit: usize,
}

impl Blocks {
    const NONE: Self =
        Self { start: null_mut(), datatype: MPI_BYTE, count: 0, counts: Vec::new(), offsets: Vec::new(), unit: 0 };

    /// # Safety
    /// As for [`Buffer::new`], for all the blocks.
    pub unsafe fn even(start: *mut u8, count: usize, datatype: &'static Datatype, _blocks: usize) -> Result<Self> {
        // SAFETY: as the caller vouches.
        let first = unsafe { Buffer::new(start, count, datatype) }?;
        Ok(Self { start: first.start, datatype: first.datatype, count: first.count, unit: datatype.size, ..Self::NONE })
    }

    /// The buffers have one type, and each starts where the one before it ends.
    pub fn listed(buffers: impl Iterator<Item = Result<Buffer>>) -> Result<Self> {
        let (mut blocks, mut next) = (Self::NONE, 0);
        for buffer in buffers {
            let buffer = buffer?;
            if next == 0 && buffer.count > 0 {
                (blocks.start, blocks.datatype) = (buffer.start, buffer.datatype);
                blocks.unit = buffer.len() / buffer.count as usize;
            }
            blocks.counts.push(buffer.count);
            blocks.offsets.push(next);
            next += buffer.count;
        }
        Ok(blocks)
    }

    fn bytes_of(&self, rank: usize) -> usize {
        *self.counts.get(rank).unwrap_or(&self.count) as usize * self.unit
    }

    /// The arguments of a `v` form, after the address.
    fn listing(&self) -> (*const i64, *const i64) {
        (self.counts.as_ptr(), self.offsets.as_ptr())
    }
}

/// C's `sendbuf`, `recvbuf` and `count`.
#[inline]
fn operands(data: &impl Block, room: Buffer, reducer: &Reducer) -> Result<(*mut c_void, *mut c_void, i64)> {
    if data.is_in_place() {
        return Ok((MPI_IN_PLACE, room.start, reducer.count(room.len())));
    }
    let data = data.buffer()?;
    ensure!(data.len() == room.len(), Count, "the data has {} bytes, but its room has {}", data.len(), room.len());
    Ok((data.start, room.start, reducer.count(data.len())))
}

/// The same, on a rank that gets no result.
fn contribution(data: &impl Block, reducer: &Reducer) -> Result<(*mut c_void, *mut c_void, i64)> {
    data.buffer().map(|data| (data.start, null_mut(), reducer.count(data.len())))
}

impl Comm {
    fn is_root(&self, root: Rank) -> bool {
        root.below(self.size()) == Some(self.rank())
    }

    fn blocks_at(&self, root: Rank, all: &impl BlockList) -> Result<Blocks> {
        if self.is_root(root) { all.blocks(self.size()) } else { Ok(Blocks::NONE) }
    }

    pub fn barrier<F: Form>(&self, form: F) -> Result<F::Output> {
        run!(form, MPI_Barrier, MPI_Ibarrier, (self.handle))
    }

    pub fn bcast<F: Form>(&self, form: F, data: &impl Block, root: Rank) -> Result<F::Output> {
        let Buffer { start, count, datatype, .. } = data.buffer()?;
        run!(form, MPI_Bcast_c, MPI_Ibcast_c, (start, count, datatype, rank_of(root), self.handle))
    }

    pub fn gather<F: Form, All: BlockList>(
        &self,
        form: F,
        data: &impl Block,
        room: &All,
        root: Rank,
    ) -> Result<F::Output> {
        let (Buffer { start, count, datatype, .. }, all) = (data.buffer()?, self.blocks_at(root, room)?);
        let ((counts, offsets), root, comm) = (all.listing(), rank_of(root), self.handle);
        match All::IS_EVEN {
            true => run!(
                form,
                MPI_Gather_c,
                MPI_Igather_c,
                (start, count, datatype, all.start, all.count, all.datatype, root, comm)
            ),
            false => run!(
                form,
                MPI_Gatherv_c,
                MPI_Igatherv_c,
                (start, count, datatype, all.start, counts, offsets, all.datatype, root, comm)
            ),
        }
    }

    pub fn scatter<F: Form, All: BlockList>(
        &self,
        form: F,
        data: &All,
        room: &impl Block,
        root: Rank,
    ) -> Result<F::Output> {
        let (all, Buffer { start, count, datatype, .. }) = (self.blocks_at(root, data)?, room.buffer()?);
        let ((counts, offsets), root, comm) = (all.listing(), rank_of(root), self.handle);
        match All::IS_EVEN {
            true => run!(
                form,
                MPI_Scatter_c,
                MPI_Iscatter_c,
                (all.start, all.count, all.datatype, start, count, datatype, root, comm)
            ),
            false => run!(
                form,
                MPI_Scatterv_c,
                MPI_Iscatterv_c,
                (all.start, counts, offsets, all.datatype, start, count, datatype, root, comm)
            ),
        }
    }

    pub fn reduce<F: Form>(
        &self,
        form: F,
        data: &impl Block,
        room: &impl Block,
        reducer: impl FnOnce() -> Result<Reducer>,
        root: Rank,
    ) -> Result<F::Output> {
        let how = reducer()?;
        let (data, room, count) =
            if self.is_root(root) { operands(data, room.buffer()?, &how) } else { contribution(data, &how) }?;
        run!(
            form,
            MPI_Reduce_c,
            MPI_Ireduce_c,
            (data, room, count, how.datatype.handle, how.op, rank_of(root), self.handle)
        )
    }

    #[inline]
    pub fn allreduce<F: Form>(&self, form: F, data: &impl Block, room: &impl Block, how: Reducer) -> Result<F::Output> {
        let (data, room, count) = operands(data, room.buffer()?, &how)?;
        run!(form, MPI_Allreduce_c, MPI_Iallreduce_c, (data, room, count, how.datatype.handle, how.op, self.handle))
    }

    pub fn scan<F: Form>(&self, form: F, data: &impl Block, room: &impl Block, how: Reducer) -> Result<F::Output> {
        let (data, room, count) = operands(data, room.buffer()?, &how)?;
        run!(form, MPI_Scan_c, MPI_Iscan_c, (data, room, count, how.datatype.handle, how.op, self.handle))
    }

    pub fn exscan<F: Form>(&self, form: F, data: &impl Block, room: &impl Block, how: Reducer) -> Result<F::Output> {
        let (data, room, count) =
            if self.rank() > 0 { operands(data, room.buffer()?, &how) } else { contribution(data, &how) }?;
        run!(form, MPI_Exscan_c, MPI_Iexscan_c, (data, room, count, how.datatype.handle, how.op, self.handle))
    }
}

/// The calls without a root, among all ranks and among neighbours.
macro_rules! exchanges {
    (
        |$comm:ident| $degrees:expr;
        $allgather:ident: $gather:ident $igather:ident $gatherv:ident $igatherv:ident;
        $alltoall:ident: $swap:ident $iswap:ident $swapv:ident $iswapv:ident;
    ) => {
        impl Comm {
            pub fn $allgather<F: Form, All: BlockList>(
                &self,
                form: F,
                data: &impl Block,
                room: &All,
            ) -> Result<F::Output> {
                let ($comm, comm) = (self, self.handle);
                let (Buffer { start, count, datatype, .. }, all) = (data.buffer()?, room.blocks($degrees[0])?);
                let (counts, offsets) = all.listing();
                match All::IS_EVEN {
                    true => run!(
                        form,
                        $gather,
                        $igather,
                        (start, count, datatype, all.start, all.count, all.datatype, comm)
                    ),
                    false => run!(
                        form,
                        $gatherv,
                        $igatherv,
                        (start, count, datatype, all.start, counts, offsets, all.datatype, comm)
                    ),
                }
            }

            pub fn $alltoall<F: Form, All: BlockList>(&self, form: F, data: &All, room: &All) -> Result<F::Output> {
                let ($comm, comm) = (self, self.handle);
                let [sources, dests] = $degrees;
                let (data, room) = (data.blocks(dests)?, room.blocks(sources)?);
                let (sent, due) = (data.listing(), room.listing());
                match All::IS_EVEN {
                    true => run!(
                        form,
                        $swap,
                        $iswap,
                        (data.start, data.count, data.datatype, room.start, room.count, room.datatype, comm)
                    ),
                    false => run!(
                        form,
                        $swapv,
                        $iswapv,
                        (data.start, sent.0, sent.1, data.datatype, room.start, due.0, due.1, room.datatype, comm)
                    ),
                }
            }
        }
    };
}

exchanges! {
    |comm| [comm.size(); 2];
    allgather: MPI_Allgather_c MPI_Iallgather_c MPI_Allgatherv_c MPI_Iallgatherv_c;
    alltoall: MPI_Alltoall_c MPI_Ialltoall_c MPI_Alltoallv_c MPI_Ialltoallv_c;
}

exchanges! {
    |comm| comm.degrees()?;
    neighbor_allgather:
        MPI_Neighbor_allgather_c MPI_Ineighbor_allgather_c MPI_Neighbor_allgatherv_c MPI_Ineighbor_allgatherv_c;
    neighbor_alltoall:
        MPI_Neighbor_alltoall_c MPI_Ineighbor_alltoall_c MPI_Neighbor_alltoallv_c MPI_Ineighbor_alltoallv_c;
}

pub fn block_len(blocks: &Blocks, rank: usize) -> usize {
    blocks.bytes_of(rank)
}

/// `room` is as long as this rank's block.
pub fn reduce_scatter<F: Form>(comm: &Comm, form: F, data: Blocks, room: Buffer, how: Reducer) -> Result<F::Output> {
    let counts: Vec<_> = (0..comm.size()).map(|rank| how.count(data.bytes_of(rank))).collect();
    let (datatype, comm) = (how.datatype.handle, comm.handle);
    run!(
        form,
        MPI_Reduce_scatter_c,
        MPI_Ireduce_scatter_c,
        (data.start, room.start, counts.as_ptr(), datatype, how.op, comm)
    )
}
