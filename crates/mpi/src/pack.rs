//! `MPI_Pack` and its kin. Packed data is the bytes of a message, with no header.

use crate::Type;
use rampion_base::{Result, ensure, error};
use rampion_datatype::Buffer;

/// The position after `len` more bytes, if they fit in the `size` that the argument `name` gave.
pub fn advance(position: usize, len: usize, size: usize, name: &str) -> Result<usize> {
    ensure!(position <= size, Arg, "position is {position}, but {name} is {size}");
    ensure!(len <= size - position, Truncate, "{name} is {size}, too small for {len} bytes at position {position}");
    Ok(position + len)
}

pub fn size(count: usize, datatype: &Type) -> Result<usize> {
    times(count, datatype.committed()?.size())
}

pub fn external_size(datarep: &str, count: usize, datatype: &Type) -> Result<usize> {
    ensure!(datarep == "external32", UnsupportedDatarep, "datarep is {datarep:?}, but it must be \"external32\"");
    times(count, datatype.external32_size())
}

fn times(count: usize, size: usize) -> Result<usize> {
    let bytes = count.checked_mul(size).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| error!(Count, "{count} elements of {size} bytes exceed {} bytes", isize::MAX))
}

/// A private copy of some data, as packed bytes.
pub(crate) struct Snapshot(Vec<u8>);

impl Snapshot {
    pub fn of(data: &Buffer) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(data.len()).map_err(|_| error!(NoMem, "no memory to copy {} bytes", data.len()))?;
        // SAFETY: there is room for all the data, which initialises as many bytes.
        unsafe {
            data.pack(0, bytes.as_mut_ptr(), data.len());
            bytes.set_len(data.len());
        }
        Ok(Self(bytes))
    }

    /// # Safety
    /// The buffer is only read, and only while the snapshot lives.
    pub unsafe fn buffer(&self) -> Buffer {
        // SAFETY: as the caller vouches. The bytes don't move with the snapshot.
        unsafe { Buffer::from_bytes(self.0.as_ptr().cast_mut(), self.0.len()) }
    }
}
