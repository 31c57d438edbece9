//! A file that a communicator's ranks read and write together.

use crate::backend::{self, Datatype, Elements};
use crate::buffer::Span;
use crate::data::datatype_of;
use crate::guarded::{Guarded, enter, enter_for};
use crate::{Buf, BufMut, Comm, Data, Request, Result};
use rampion_datatype::{Order, Predefined};
use rampion_mpi::file::Company::{Alone, Together};
use rampion_mpi::file::Direction::{Read, Write};
use rampion_mpi::file::{Mode, Operation, Pointer};
use std::path::Path;
use std::rc::Rc;

/// How to open a [`File`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileMode {
    /// To read. The file must exist.
    Read,
    /// To read and write. The file must exist.
    Update,
    /// To read and write. The file is made, or emptied.
    Create,
    /// To read and write. The file must not exist.
    CreateNew,
}

/// A file that a communicator's ranks have open together.
///
/// Values are stored as they travel: field by field, without padding, in this machine's byte order. Offsets count
/// bytes, or after [`view`](Self::view), items. Every rank makes the calls whose names end in `_all`, which merge the
/// ranks' accesses into few large ones. A read gives the number of whole items that it got before the file's end.
///
/// ```
/// use rampion::{File, FileMode};
///
/// rampion::launch(2, |world| {
///     let path = std::env::temp_dir().join(format!("columns-{}", world.allgather_value(std::process::id())?[0]));
///     let mut file = File::open(world, &path, FileMode::Create)?;
///     // Each rank has one column of a 3 by 2 matrix.
///     file.view::<u8, 2>(0, [3, 2], [3, 1], [0, world.rank()])?;
///     file.write_at_all(0, &[world.rank() as u8; 3])?;
///     file.close()?;
///     assert_eq!(std::fs::read(&path)?, [0, 1, 0, 1, 0, 1]);
///     # world.barrier()?;
///     # if world.rank() == 0 { std::fs::remove_file(path)?; }
///     Ok(())
/// });
/// ```
pub struct File {
    pub(crate) core: Guarded<Rc<backend::File>>,
    comm: Comm,
}

impl File {
    /// Opens the file at `path`. Every rank calls it.
    pub fn open(comm: &Comm, path: impl AsRef<Path>, mode: FileMode) -> Result<Self> {
        let (path, exclusive) = (path.as_ref(), mode == FileMode::CreateNew);
        let (write, create) = (mode != FileMode::Read, exclusive || mode == FileMode::Create);
        let core = {
            let (held, flags) = (enter()?, Mode { read: true, write, create, exclusive, ..Mode::default() });
            Guarded::new(backend::open_file(&held, comm.core.get(&held), path, flags)?)
        };
        let file = Self { core, comm: comm.clone() };
        if mode == FileMode::Create {
            file.set_len(0)?;
        }
        Ok(file)
    }

    fn with<R>(&self, call: impl FnOnce(&backend::File) -> Result<R>) -> Result<R> {
        call(self.core.get(&enter_for(|| "File")?))
    }

    /// Waits for all ranks to close the file, and reports what went wrong. Dropping a file closes it and does neither.
    pub fn close(self) -> Result {
        self.with(backend::File::close)
    }

    /// The file's length in bytes.
    pub fn size(&self) -> Result<usize> {
        self.with(backend::File::size)
    }

    /// Cuts or extends the file to so many bytes. Every rank calls it.
    pub fn set_len(&self, bytes: usize) -> Result {
        self.with(|file| file.set_size(bytes))
    }

    /// Writes this rank's changes to the device.
    pub fn sync(&self) -> Result {
        self.with(backend::File::sync)
    }

    /// From now on this rank sees only its own block of a row-major array of `T`, which starts `header` bytes into the
    /// file and has this `shape`. The block has the shape `block`, and its first item is at `corner`.
    ///
    /// Every rank calls it. Offsets past the block lead to the same block of further arrays.
    pub fn view<T: Data, const N: usize>(
        &mut self,
        header: usize,
        shape: [usize; N],
        block: [usize; N],
        corner: [usize; N],
    ) -> Result {
        let [shape, block, corner] =
            [shape, block, corner].map(|sizes| sizes.map(|size| size.try_into().unwrap_or(i64::MAX)));
        let item = Datatype::contiguous(T::LAYOUT.size as i64, Datatype::predefined(Predefined::Byte))?;
        let tile = Datatype::subarray(&shape, &block, &corner, Order::C, &item)?;
        self.with(|file| backend::set_view(file, header, item, tile))
    }

    fn access<T: Data>(&self, operation: Operation, span: Span<T>) -> Result<usize> {
        self.with(|file| Ok(whole_items::<T>(file.access(operation, elements(&span)?)?.bytes)))
    }

    /// Fills `room` from `offset` on.
    pub fn read_at<B: BufMut + ?Sized>(&self, offset: usize, room: &mut B) -> Result<usize> {
        self.access(Operation(Read, Pointer::At(offset), Alone), Span::of_mut(room))
    }

    /// [`read_at`](Self::read_at), by all ranks together.
    pub fn read_at_all<B: BufMut + ?Sized>(&self, offset: usize, room: &mut B) -> Result<usize> {
        self.access(Operation(Read, Pointer::At(offset), Together), Span::of_mut(room))
    }

    /// Writes all of `data` from `offset` on.
    pub fn write_at<B: Buf + ?Sized>(&self, offset: usize, data: &B) -> Result {
        self.access(Operation(Write, Pointer::At(offset), Alone), Span::of(data)).map(drop)
    }

    /// [`write_at`](Self::write_at), by all ranks together.
    pub fn write_at_all<B: Buf + ?Sized>(&self, offset: usize, data: &B) -> Result {
        self.access(Operation(Write, Pointer::At(offset), Together), Span::of(data)).map(drop)
    }

    /// Reads the next stretch of the file, each rank its part in rank order. The ranks share one position.
    pub fn read_ordered_all<B: BufMut + ?Sized>(&self, room: &mut B) -> Result<usize> {
        self.access(Operation(Read, Pointer::Shared, Together), Span::of_mut(room))
    }

    /// Writes the next stretch of the file, each rank its part in rank order. The ranks share one position.
    pub fn write_ordered_all<B: Buf + ?Sized>(&self, data: &B) -> Result {
        self.access(Operation(Write, Pointer::Shared, Together), Span::of(data)).map(drop)
    }

    /// Starts [`read_at_all`](Self::read_at_all).
    pub fn iread_at_all<B: BufMut + Send + 'static>(&self, offset: usize, room: B) -> Result<Request<(B, usize)>> {
        let mut request = self.comm.start((room, 0), |(room, _), runway| {
            let (operation, room) = (Operation(Read, Pointer::At(offset), Together), Span::of_mut(room));
            runway.under_lock(|held| self.core.get(held).access_later(operation, elements(&room)?))
        })?;
        request.conclude = |(_, count), status| {
            *count = whole_items::<B::Item>(status.bytes);
            Ok(())
        };
        Ok(request)
    }

    /// Starts [`write_at_all`](Self::write_at_all).
    pub fn iwrite_at_all<B: Buf + Send + 'static>(&self, offset: usize, data: B) -> Result<Request<B>> {
        self.comm.start(data, |data, runway| {
            let (operation, data) = (Operation(Write, Pointer::At(offset), Together), Span::of(data));
            runway.under_lock(|held| self.core.get(held).access_later(operation, elements(&data)?))
        })
    }
}

fn whole_items<T: Data>(bytes: usize) -> usize {
    bytes.checked_div(T::LAYOUT.size).unwrap_or(0)
}

fn elements<T: Data>(span: &Span<T>) -> Result<Elements> {
    // SAFETY: these are the span's items, and each caller ends the access within its borrow.
    unsafe { backend::elements(span.start.cast(), span.len, datatype_of::<T>()?) }
}
