//! Put, get and the atomic operations.
#![expect(clippy::too_many_arguments, reason = "the standard's parameters")]

use crate::prelude::*;
use rampion_datatype::Operator;

#[inline(always)]
pub fn put(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    win: &Win,
) -> Result {
    let Some(site) = win.site(target_rank, target_disp, target_count, target_datatype)? else { return Ok(()) };
    win.put(&origin_addr, site)
}

#[inline(always)]
pub fn get(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    win: &Win,
) -> Result {
    let Some(site) = win.site(target_rank, target_disp, target_count, target_datatype)? else { return Ok(()) };
    win.get(&origin_addr, site)
}

#[inline(always)]
pub fn accumulate(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    op: &Op,
    win: &Win,
) -> Result {
    let operator = op.one_sided(false)?;
    let Some(site) = win.site(target_rank, target_disp, target_count, target_datatype)? else { return Ok(()) };
    win.accumulate(&origin_addr, None, site, operator)
}

pub fn get_accumulate(
    origin_addr: LazyData,
    result_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    op: &Op,
    win: &Win,
) -> Result {
    let operator = op.one_sided(true)?;
    let origin = if operator == Operator::NoOp { Buffer::EMPTY } else { origin_addr.buffer()? };
    let Some(site) = win.site(target_rank, target_disp, target_count, target_datatype)? else { return Ok(()) };
    win.accumulate(&origin, Some(&result_addr), site, operator)
}

#[inline(always)]
fn element(address: Address, datatype: &Type) -> Result<Buffer> {
    // SAFETY: the standard makes the caller keep this memory valid until the operation on it is complete.
    unsafe { datatype.buffer(address.get()?, 1) }
}

#[inline(always)]
pub fn fetch_and_op(
    origin_addr: Address,
    result_addr: Address,
    datatype: &Type,
    target_rank: Rank,
    target_disp: isize,
    op: &Op,
    win: &Win,
) -> Result {
    let operator = op.one_sided(true)?;
    let Some(site) = win.site(target_rank, target_disp, 1, datatype)? else { return Ok(()) };
    let origin = if operator == Operator::NoOp { Buffer::EMPTY } else { element(origin_addr, datatype)? };
    win.accumulate(&origin, Some(&element(result_addr, datatype)?), site, operator)
}

#[inline(always)]
pub fn compare_and_swap(
    origin_addr: Address,
    compare_addr: Address,
    result_addr: Address,
    datatype: &Type,
    target_rank: Rank,
    target_disp: isize,
    win: &Win,
) -> Result {
    let Some(site) = win.site(target_rank, target_disp, 1, datatype)? else { return Ok(()) };
    let (new, expected) = (element(origin_addr, datatype)?, element(compare_addr, datatype)?);
    win.compare_and_swap(&new, &expected, &element(result_addr, datatype)?, site)
}

pub fn rput(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    win: &Rc<Win>,
) -> Result<Request> {
    put(origin_addr, target_rank, target_disp, target_count, target_datatype, win).map(|()| win.request(target_rank))
}

pub fn rget(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    win: &Rc<Win>,
) -> Result<Request> {
    get(origin_addr, target_rank, target_disp, target_count, target_datatype, win).map(|()| win.request(target_rank))
}

pub fn raccumulate(
    origin_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    op: &Op,
    win: &Rc<Win>,
) -> Result<Request> {
    accumulate(origin_addr, target_rank, target_disp, target_count, target_datatype, op, win)?;
    Ok(win.request(target_rank))
}

pub fn rget_accumulate(
    origin_addr: LazyData,
    result_addr: Buffer,
    target_rank: Rank,
    target_disp: isize,
    target_count: usize,
    target_datatype: &Type,
    op: &Op,
    win: &Rc<Win>,
) -> Result<Request> {
    get_accumulate(origin_addr, result_addr, target_rank, target_disp, target_count, target_datatype, op, win)?;
    Ok(win.request(target_rank))
}
