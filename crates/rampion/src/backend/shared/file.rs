//! Files.

use super::ffi::*;
use super::{Buffer, Comm, Datatype, Request, status_of};
use crate::Result;
use rampion_base::error;
use rampion_mpi::Status;
use rampion_mpi::file::Company::{Alone, Together};
use rampion_mpi::file::Direction::{Read, Write};
use rampion_mpi::file::Pointer::{At, Shared};
use rampion_mpi::file::{Mode, Operation};
use rampion_os::lock::Held;
use std::cell::Cell;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

pub type Elements = Buffer;

/// # Safety
/// As for [`Buffer::new`].
pub unsafe fn elements(start: *mut u8, count: usize, datatype: &'static Datatype) -> Result<Elements> {
    // SAFETY: as the caller vouches.
    unsafe { Buffer::new(start, count, datatype) }
}

pub struct File {
    pub handle: MPI_File,
    is_closed: Cell<bool>,
}

pub fn open_file(_: &Held, comm: &Comm, path: &Path, mode: Mode) -> Result<Rc<File>> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|_| error!(BadFile, "{path:?} has a NUL in it"))?;
    let bits = [
        (!mode.write, MPI_MODE_RDONLY),
        (mode.write, MPI_MODE_RDWR),
        (mode.create, MPI_MODE_CREATE),
        (mode.exclusive, MPI_MODE_EXCL),
    ];
    let mode = bits.into_iter().filter_map(|(is_set, bit)| is_set.then_some(bit)).sum();
    let handle = fetch!(MPI_FILE_NULL, MPI_File_open(comm.handle, name.as_ptr(), mode, MPI_INFO_NULL))?;
    Ok(Rc::new(File { handle, is_closed: Cell::new(false) }))
}

pub fn set_view(file: &File, header: usize, item: Datatype, tile: Datatype) -> Result {
    call!(MPI_File_set_view(file.handle, wide(header), item.handle, tile.handle, c"native".as_ptr(), MPI_INFO_NULL))
}

impl File {
    pub fn close(&self) -> Result {
        self.is_closed.set(true);
        call!(MPI_File_close(&mut { self.handle }))
    }

    pub fn size(&self) -> Result<usize> {
        fetch!(0, MPI_File_get_size(self.handle)).map(|bytes| bytes as usize)
    }

    pub fn set_size(&self, bytes: usize) -> Result {
        call!(MPI_File_set_size(self.handle, wide(bytes)))
    }

    pub fn sync(&self) -> Result {
        call!(MPI_File_sync(self.handle))
    }

    pub fn access(&self, operation: Operation, data: Elements) -> Result<Status> {
        let (Buffer { start, count, datatype, .. }, file, blank) = (data, self.handle, MPI_Status::default());
        status_of(match operation {
            Operation(direction, At(offset), company) => {
                let access = match (direction, company) {
                    (Read, Alone) => MPI_File_read_at_c,
                    (Read, Together) => MPI_File_read_at_all_c,
                    (Write, Alone) => MPI_File_write_at_c,
                    (Write, Together) => MPI_File_write_at_all_c,
                };
                fetch!(blank, access(file, wide(offset), start, count, datatype))?
            }
            Operation(Read, Shared, Together) => fetch!(blank, MPI_File_read_ordered_c(file, start, count, datatype))?,
            Operation(Write, Shared, Together) => {
                fetch!(blank, MPI_File_write_ordered_c(file, start, count, datatype))?
            }
            _ => unreachable!("the crate has no {operation:?}"),
        })
    }

    pub fn access_later(&self, operation: Operation, data: Elements) -> Result<Request> {
        let Operation(direction, At(offset), Together) = operation else {
            unreachable!("the crate has no {operation:?}")
        };
        let access = if direction == Read { MPI_File_iread_at_all_c } else { MPI_File_iwrite_at_all_c };
        fetch!(MPI_REQUEST_NULL, access(self.handle, wide(offset), data.start, data.count, data.datatype))
            .map(Request::new)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if !self.is_closed.get() {
            let _ = call!(MPIX_Rust_file_abandon(&mut self.handle));
        }
    }
}
