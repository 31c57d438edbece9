//! Files: the standard's rules for modes, views and pointers. `rampion-io` moves the bytes.

mod access;
mod datarep;

pub use access::{Company, Operation, Pointer};
pub use datarep::{Conversion, Datarep, Elements, UserDatarep};
pub use rampion_io::{Direction, Mode};

use crate::{Comm, Errhandler, Group, Info, Status, Type, processor_name};
use rampion_base::{Result, ensure, error};
use rampion_datatype::Predefined;
use rampion_io::SharedFile;
use rampion_os::lock::{Held, Locked};
use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub struct File {
    comm: Rc<Comm>,
    shared: Rc<SharedFile>,
    name: PathBuf,
    view: RefCell<Rc<View>>,
    /// The individual pointer. Like the shared one, it counts the view's bytes.
    position: Cell<usize>,
    /// The split collective that has begun, and how it went.
    split: Cell<Option<(Operation, Status)>>,
    errhandler: RefCell<Rc<Errhandler>>,
}

pub struct View {
    pub displacement: usize,
    pub etype: Rc<Type>,
    pub filetype: Rc<Type>,
    pub datarep: Datarep,
    /// The bytes of an etype in the file, which is what offsets count.
    unit: usize,
    layout: rampion_io::View,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

// SAFETY: an error handler, like all objects, is used only under the lock.
static DEFAULT_ERRHANDLER: Locked<RefCell<Option<Rc<Errhandler>>>> = unsafe { Locked::new(RefCell::new(None)) };

/// Drops a prefix that chooses one of ROMIO's drivers.
fn path_of(name: &Path) -> &Path {
    const DRIVERS: [&str; 8] = ["ufs", "nfs", "lustre", "gpfs", "panfs", "xfs", "beegfs", "quobyte"];
    let bytes = name.as_os_str().as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':');
    let prefix = colon.filter(|&colon| DRIVERS.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(&bytes[..colon])));
    prefix.map_or(name, |colon| OsStr::from_bytes(&bytes[colon + 1..]).as_ref())
}

fn hints_in(info: Option<&Info>) -> impl Fn(&str) -> Option<String> {
    move |key| info?.get(key)
}

impl View {
    fn new(displacement: usize, etype: &Rc<Type>, filetype: &Rc<Type>, datarep: Datarep) -> Result<Self> {
        let (unit, tile) = (datarep.in_file(etype.committed()?)?.size(), datarep.in_file(filetype.committed()?)?);
        let size = tile.size();
        ensure!(unit > 0 || size == 0, Type, "etype holds no data, but it must have a size above 0");
        ensure!(size.is_multiple_of(unit), Type, "filetype's {size} bytes are not a whole number of etypes of {unit}");
        let layout = rampion_io::View::new(displacement, tile)?;
        Ok(Self { displacement, etype: etype.clone(), filetype: filetype.clone(), datarep, unit: unit.max(1), layout })
    }

    fn position_of(&self, offset: usize) -> Result<usize> {
        let position = offset.checked_mul(self.unit).filter(|&position| position <= isize::MAX as usize);
        position.ok_or_else(|| error!(Arg, "offset is {offset}, which lies beyond any possible file"))
    }

    /// `MPI_File_get_byte_offset`.
    pub fn byte_offset(&self, offset: usize) -> Result<usize> {
        self.layout.offset_of(self.position_of(offset)?)
    }
}

impl File {
    pub fn open(held: &Held, comm: &Comm, name: &Path, mode: Mode, info: Option<&Info>) -> Result<Rc<Self>> {
        comm.require_intra()?;
        let creates = mode.create || mode.exclusive;
        ensure!(mode.write || !creates, Amode, "amode has MPI_MODE_RDONLY, which rules out MPI_MODE_CREATE and _EXCL");
        let is_both = mode.read && mode.write;
        ensure!(!(is_both && mode.sequential), Amode, "amode has MPI_MODE_RDWR, which rules out MPI_MODE_SEQUENTIAL");
        let (host, byte) = (processor_name(held), Type::predefined(held, Predefined::Byte));
        let hints = hints_in(info);
        let (comm, shared) = comm.with_private_dup(|own| {
            own.engine().block_on(SharedFile::open(own.team().clone(), &host, path_of(name), mode, &hints))
        })?;
        let file = Self {
            comm,
            shared,
            name: name.to_owned(),
            view: RefCell::new(Rc::new(View::new(0, byte, byte, Datarep::Native)?)),
            position: Cell::new(0),
            split: Cell::new(None),
            errhandler: RefCell::new(Self::default_errhandler(held)),
        };
        if mode.append {
            file.position.set(file.move_shared(0, Whence::End)?);
        }
        Ok(Rc::new(file))
    }

    pub fn close(&self) -> Result {
        self.run(self.shared.close())
    }

    pub fn delete(name: &Path) -> Result {
        rampion_io::delete(path_of(name))
    }

    fn run<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.comm.engine().block_on(self.comm.team().clone().while_whole(future))
    }

    /// `MPI_FILE_NULL`'s handler, which new files inherit.
    pub fn default_errhandler(held: &Held) -> Rc<Errhandler> {
        DEFAULT_ERRHANDLER.get(held).borrow().clone().unwrap_or_else(|| Rc::new(Errhandler::Return))
    }

    pub fn set_default_errhandler(held: &Held, errhandler: Rc<Errhandler>) {
        DEFAULT_ERRHANDLER.get(held).replace(Some(errhandler));
    }

    pub fn errhandler(&self) -> Rc<Errhandler> {
        self.errhandler.borrow().clone()
    }

    pub fn set_errhandler(&self, errhandler: Rc<Errhandler>) {
        self.errhandler.replace(errhandler);
    }

    pub fn group(&self) -> Group {
        self.comm.group()
    }

    pub fn mode(&self) -> Mode {
        self.shared.mode()
    }

    fn require(&self, direction: Direction) -> Result {
        let (mode, name) = (self.mode(), &self.name);
        match direction {
            Direction::Read => {
                ensure!(mode.read, Access, "{name:?} was opened with MPI_MODE_WRONLY, so it cannot be read")
            }
            Direction::Write => {
                ensure!(mode.write, ReadOnly, "{name:?} was opened with MPI_MODE_RDONLY, so it cannot be changed")
            }
        }
        Ok(())
    }

    fn require_random_access(&self) -> Result {
        let (is_random, name) = (!self.mode().sequential, &self.name);
        ensure!(is_random, UnsupportedOperation, "{name:?} has MPI_MODE_SEQUENTIAL: use the shared file pointer");
        Ok(())
    }

    pub fn info(&self) -> Info {
        let info: Info = self.shared.hints().entries().into_iter().collect();
        info.set("filename", &self.name.to_string_lossy());
        info.set("mpi_memory_alloc_kinds", Info::MEMORY_KINDS);
        info
    }

    pub fn set_info(&self, info: Option<&Info>) -> Result {
        self.run(self.shared.set_hints(&hints_in(info)))
    }

    pub fn size(&self) -> Result<usize> {
        self.shared.size()
    }

    pub fn set_size(&self, size: usize) -> Result {
        self.require_random_access().and_then(|()| self.require(Direction::Write))?;
        self.run(self.shared.set_size(size))
    }

    pub fn preallocate(&self, size: usize) -> Result {
        self.require_random_access().and_then(|()| self.require(Direction::Write))?;
        self.run(self.shared.preallocate(size))
    }

    pub fn sync(&self) -> Result {
        self.shared.sync()
    }

    pub fn is_atomic(&self) -> bool {
        self.shared.is_atomic()
    }

    pub fn set_atomic(&self, is_atomic: bool) -> Result {
        self.run(self.shared.set_atomic(is_atomic))
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    /// A `displacement` of `None` is `MPI_DISPLACEMENT_CURRENT`.
    pub fn set_view(
        &self,
        displacement: Option<usize>,
        etype: &Rc<Type>,
        filetype: &Rc<Type>,
        datarep: Datarep,
        info: Option<&Info>,
    ) -> Result {
        let is_allowed = displacement.is_some() || self.mode().sequential;
        ensure!(is_allowed, Arg, "disp is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL");
        // A rank that finds fault with its types does so after the collective steps, so that none waits for it.
        let [before, _] = self.run(self.shared.change_shared(|_| Some(0)))?.unwrap_or_default();
        self.set_info(info)?;
        let displacement = displacement.map_or_else(|| self.view().layout.offset_of(before), Ok)?;
        self.view.replace(Rc::new(View::new(displacement, etype, filetype, datarep)?));
        self.position.set(0);
        Ok(())
    }

    /// Where a seek leads, from a pointer at `current`.
    fn target(&self, current: usize, offset: i64, whence: Whence) -> Result<usize> {
        let view = self.view();
        let from = match whence {
            Whence::Start => 0,
            Whence::Current => current / view.unit,
            Whence::End => view.layout.len_within(self.size()?).div_ceil(view.unit),
        };
        let before =
            || error!(Arg, "offset is {offset}, which from position {from} leads before the start of the view");
        view.position_of(from.checked_add_signed(offset as isize).ok_or_else(before)?)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result {
        self.require_random_access()?;
        self.target(self.position.get(), offset, whence).map(|position| self.position.set(position))
    }

    pub fn position(&self) -> Result<usize> {
        self.require_random_access().map(|()| self.position.get() / self.view().unit)
    }

    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result {
        self.require_random_access()?;
        self.run(self.shared.require_same("offset", offset))?;
        self.move_shared(offset, whence).map(drop)
    }

    fn move_shared(&self, offset: i64, whence: Whence) -> Result<usize> {
        if whence == Whence::End {
            self.run(self.shared.settle())?;
        }
        let mut failure = None;
        let change = |current| self.target(current, offset, whence).map_err(|error| failure = Some(error)).ok();
        let moved = self.run(self.shared.change_shared(change))?.map(|[_, position]| position);
        moved.ok_or_else(|| failure.unwrap_or_else(|| error!(Arg, "offset is {offset}, which leads outside the view")))
    }

    pub fn shared_position(&self) -> Result<usize> {
        Ok(self.run(self.shared.advance_shared(0))? / self.view().unit)
    }
}
