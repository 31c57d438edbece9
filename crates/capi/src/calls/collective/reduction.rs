//! The collectives that combine data, and their operations.

use super::arguments::{Counts, LazyHandle, Operand, elements, even_blocks, scaled};
use crate::prelude::*;
use rampion_mpi::collective::{self, Blocks, Form};

#[inline(always)]
pub fn reduce<F: Form>(
    form: F,
    sendbuf: LazyData,
    recvbuf: LazyData,
    datatype: LazyHandle,
    op: LazyHandle,
    root: Rank,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let reducer = || op.get::<Rc<Op>>()?.reducer(&*datatype.get::<Rc<Type>>()?);
    comm.reduce(form, &sendbuf, &recvbuf, reducer, root)
}

#[inline(always)]
pub fn allreduce<F: Form>(
    form: F,
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Type,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.allreduce(form, &Operand(sendbuf, count, datatype), &Operand(recvbuf, count, datatype), op.reducer(datatype)?)
}

pub fn scan<F: Form>(
    form: F,
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Type,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.scan(form, &Operand(sendbuf, count, datatype), &Operand(recvbuf, count, datatype), op.reducer(datatype)?)
}

pub fn exscan<F: Form>(
    form: F,
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Type,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    comm.exscan(form, &Operand(sendbuf, count, datatype), &Operand(recvbuf, count, datatype), op.reducer(datatype)?)
}

/// Where a reduce-scatter's input is, and whether that is its receive buffer.
fn input_of(sendbuf: Address, recvbuf: Address) -> Result<(Address, bool)> {
    let input = if sendbuf.in_place() { recvbuf } else { sendbuf };
    Ok((input, input.get()? == recvbuf.get()? && (sendbuf.in_place() || !input.get()?.is_null())))
}

pub fn reduce_scatter_block<F: Form>(
    form: F,
    sendbuf: Address,
    recvbuf: Address,
    recvcount: usize,
    datatype: &Type,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let (input, in_place) = input_of(sendbuf, recvbuf)?;
    let send = even_blocks(input.get()?, recvcount, datatype, comm.size())?;
    comm.reduce_scatter(form, send, in_place, elements(recvbuf, 0, recvcount, datatype)?, op.reducer(datatype)?)
}

pub fn reduce_scatter<F: Form>(
    form: F,
    sendbuf: Address,
    recvbuf: Address,
    recvcounts: Counts,
    datatype: &Type,
    op: &Op,
    comm: &Rc<Comm>,
) -> Result<F::Output> {
    let ((input, in_place), mut before, mut own) = (input_of(sendbuf, recvbuf)?, 0isize, 0);
    let send = Blocks::listed(recvcounts.each(comm.size())?.enumerate().map(|(rank, count)| {
        let (count, offset) = (count?, scaled(before, datatype)?);
        before = before.saturating_add_unsigned(count);
        if rank == comm.rank() {
            own = count;
        }
        elements(input, offset, count, datatype)
    }))?;
    comm.reduce_scatter(form, send, in_place, elements(recvbuf, 0, own, datatype)?, op.reducer(datatype)?)
}

#[inline(always)]
pub fn reduce_local(inbuf: Buffer, inoutbuf: Buffer, datatype: &Type, op: &Op) -> Result {
    collective::reduce_local(&inbuf, &inoutbuf, &op.reducer(datatype)?)
}

pub fn op_create(user_fn: ReduceFn, commute: bool) -> Result<Rc<Op>> {
    Ok(Rc::new(Op::user(commute, move |input, inout, count, datatype| {
        // SAFETY: a reducer passes `count` elements of the type at each address.
        let called = unsafe { user_fn.call(input, inout, count, datatype.extent(), datatype) };
        called.expect("a datatype can be lent to a user-defined operation");
    })))
}

pub fn op_free(op: Handle<Rc<Op>>) -> Result {
    op.take().map(drop)
}

pub fn op_commutative(op: &Op) -> Result<bool> {
    Ok(op.is_commutative())
}
