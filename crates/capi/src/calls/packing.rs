//! `MPI_Pack` and its kin.

use crate::prelude::*;
use rampion_mpi::pack;

/// The part of the caller's packed bytes that the call uses, which `position` then moves past.
#[inline(always)]
fn claim(packed: Address, (size, name): (usize, &str), position: &Ints<usize>, len: usize) -> Result<*mut u8> {
    let (start, at) = (packed.get()?, position.get()?);
    let end = pack::advance(at, len, size, name)?;
    ensure!(len == 0 || !start.is_null(), Buffer, "the packed buffer is a null pointer, but {len} bytes are needed");
    position.set(end);
    Ok(if len == 0 { std::ptr::dangling_mut() } else { start.wrapping_add(at) })
}

#[inline(always)]
pub fn pack(inbuf: Buffer, outbuf: Address, outsize: usize, position: Ints<usize>, _comm: &Comm) -> Result {
    let packed = claim(outbuf, (outsize, "outsize"), &position, inbuf.len())?;
    // SAFETY: the range lies in the `outsize` bytes that the standard makes the caller pass.
    unsafe { inbuf.pack(0, packed, inbuf.len()) };
    Ok(())
}

#[inline(always)]
pub fn unpack(inbuf: Address, insize: usize, position: Ints<usize>, outbuf: Buffer, _comm: &Comm) -> Result {
    let packed = claim(inbuf, (insize, "insize"), &position, outbuf.len())?;
    // SAFETY: the range lies in the `insize` bytes that the standard makes the caller pass.
    unsafe { outbuf.unpack(0, packed, outbuf.len()) };
    Ok(())
}

pub fn pack_size(incount: usize, datatype: &Type, _comm: &Comm) -> Result<usize> {
    pack::size(incount, datatype)
}

pub fn pack_external(datarep: &str, inbuf: Data, outbuf: Address, outsize: usize, position: Ints<usize>) -> Result {
    let len = inbuf.buffer().and_then(|_| pack::external_size(datarep, inbuf.count, &inbuf.datatype))?;
    let packed = claim(outbuf, (outsize, "outsize"), &position, len)?;
    // SAFETY: as in `pack`, and the elements have been checked as any buffer is.
    unsafe { inbuf.datatype.pack_external32(inbuf.address, inbuf.count, std::slice::from_raw_parts_mut(packed, len)) }
        .map(drop)
}

pub fn unpack_external(datarep: &str, inbuf: Address, insize: usize, position: Ints<usize>, outbuf: Data) -> Result {
    let len = outbuf.buffer().and_then(|_| pack::external_size(datarep, outbuf.count, &outbuf.datatype))?;
    let packed = claim(inbuf, (insize, "insize"), &position, len)?;
    // SAFETY: as in `unpack`, and the elements have been checked as any buffer is.
    unsafe { outbuf.datatype.unpack_external32(std::slice::from_raw_parts(packed, len), outbuf.address, outbuf.count) }
        .map(drop)
}

pub fn pack_external_size(datarep: &str, incount: usize, datatype: &Type) -> Result<usize> {
    pack::external_size(datarep, incount, datatype)
}
