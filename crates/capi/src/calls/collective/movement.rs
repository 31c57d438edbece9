//! The collectives that only move data.

#![expect(clippy::too_many_arguments, reason = "the standard sets the parameters")]

use super::arguments::{Counts, LazyHandle, Mixed, Offsets, Types, Varied};
use crate::prelude::*;
use rampion_mpi::collective::Form;

#[inline(always)]
pub fn barrier<F: Form>(form: F, comm: &Rc<Comm>) -> Result<F::Output> {
    comm.barrier(form)
}

#[inline(always)]
pub fn bcast<F: Form>(form: F, buffer: LazyData, root: Rank, comm: &Rc<Comm>) -> Result<F::Output> {
    comm.bcast(form, &buffer, root)
}

#[inline(always)]
pub fn gather<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: LazyData,
    root: Rank,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.gather(form, &sendbuf, &recvbuf, root)
}

pub fn gatherv<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: Address,
    recvcounts: Counts,
    displs: Offsets,
    recvtype: LazyHandle,
    root: Rank,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.gather(form, &sendbuf, &Varied(recvbuf, recvcounts, displs, recvtype), root)
}

#[inline(always)]
pub fn scatter<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: LazyData,
    root: Rank,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.scatter(form, &sendbuf, &recvbuf, root)
}

pub fn scatterv<F: Form>(
    form: F,
    sendbuf: Address,
    sendcounts: Counts,
    displs: Offsets,
    sendtype: LazyHandle,
    recvbuf: LazyData,
    root: Rank,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.scatter(form, &Varied(sendbuf, sendcounts, displs, sendtype), &recvbuf, root)
}

#[inline(always)]
pub fn allgather<F: Form>(form: F, sendbuf: LazyData, recvbuf: LazyData, comm: &Rc<Comm>) -> Result<F::Output> {
    comm.allgather(form, &sendbuf, &recvbuf)
}

pub fn allgatherv<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: Address,
    recvcounts: Counts,
    displs: Offsets,
    recvtype: LazyHandle,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.allgather(form, &sendbuf, &Varied(recvbuf, recvcounts, displs, recvtype))
}

#[inline(always)]
pub fn alltoall<F: Form>(form: F, sendbuf: LazyData, recvbuf: LazyData, comm: &Rc<Comm>) -> Result<F::Output> {
    comm.alltoall(form, &sendbuf, &recvbuf)
}

pub fn alltoallv<F: Form>(
    form: F,
    sendbuf: Address,
    sendcounts: Counts,
    sdispls: Offsets,
    sendtype: LazyHandle,
    recvbuf: Address,
    recvcounts: Counts,
    rdispls: Offsets,
    recvtype: LazyHandle,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.alltoall(
        form,
        &Varied(sendbuf, sendcounts, sdispls, sendtype),
        &Varied(recvbuf, recvcounts, rdispls, recvtype),
    )
}

pub fn alltoallw<F: Form>(
    form: F,
    sendbuf: Address,
    sendcounts: Counts,
    sdispls: Offsets,
    sendtypes: Types,
    recvbuf: Address,
    recvcounts: Counts,
    rdispls: Offsets,
    recvtypes: Types,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.alltoall(
        form,
        &Mixed(sendbuf, sendcounts, sdispls, sendtypes),
        &Mixed(recvbuf, recvcounts, rdispls, recvtypes),
    )
}

pub fn neighbor_allgather<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: LazyData,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.neighbor_allgather(form, &sendbuf, &recvbuf)
}

pub fn neighbor_allgatherv<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: Address,
    recvcounts: Counts,
    displs: Offsets,
    recvtype: LazyHandle,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.neighbor_allgather(form, &sendbuf, &Varied(recvbuf, recvcounts, displs, recvtype))
}

pub fn neighbor_alltoall<F: Form>(form: F, sendbuf: LazyData, recvbuf: LazyData, comm: &Rc<Comm>) -> Result<F::Output> {
    comm.neighbor_alltoall(form, &sendbuf, &recvbuf)
}

pub fn neighbor_alltoallv<F: Form>(
    form: F,
    sendbuf: Address,
    sendcounts: Counts,
    sdispls: Offsets,
    sendtype: LazyHandle,
    recvbuf: Address,
    recvcounts: Counts,
    rdispls: Offsets,
    recvtype: LazyHandle,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.neighbor_alltoall(
        form,
        &Varied(sendbuf, sendcounts, sdispls, sendtype),
        &Varied(recvbuf, recvcounts, rdispls, recvtype),
    )
}

pub fn neighbor_alltoallw<F: Form>(
    form: F,
    sendbuf: Address,
    sendcounts: Counts,
    sdispls: Offsets,
    sendtypes: Types,
    recvbuf: Address,
    recvcounts: Counts,
    rdispls: Offsets,
    recvtypes: Types,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.neighbor_alltoall(
        form,
        &Mixed(sendbuf, sendcounts, sdispls, sendtypes),
        &Mixed(recvbuf, recvcounts, rdispls, recvtypes),
    )
}
