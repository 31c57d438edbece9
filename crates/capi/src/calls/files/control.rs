//! Opening files, their views, pointers and error handlers, and data representations.

use crate::calls::errhandlers::{create, suited};
use crate::prelude::*;
use crate::{Kind, call_handler};
use rampion_datatype::Datatype;
use rampion_mpi::file::{Conversion, Datarep, File, Mode, UserDatarep, Whence};
use rampion_os::lock::{hold, unlocked};
use std::path::PathBuf;

/// The bits of an `amode`, each with whether this mode has it.
fn bits_of(mode: Mode) -> [(Constant, bool); 9] {
    [
        (Constant::MODE_RDONLY, mode.read && !mode.write),
        (Constant::MODE_WRONLY, mode.write && !mode.read),
        (Constant::MODE_RDWR, mode.read && mode.write),
        (Constant::MODE_CREATE, mode.create),
        (Constant::MODE_EXCL, mode.exclusive),
        (Constant::MODE_DELETE_ON_CLOSE, mode.delete_on_close),
        (Constant::MODE_UNIQUE_OPEN, mode.unique_open),
        (Constant::MODE_SEQUENTIAL, mode.sequential),
        (Constant::MODE_APPEND, mode.append),
    ]
}

fn mode_of(amode: Named) -> Result<Mode> {
    amode.only(ErrorClass::Amode, &bits_of(Mode::default()).map(|(bit, _)| bit))?;
    let (read, write) =
        match [Constant::MODE_RDONLY, Constant::MODE_WRONLY, Constant::MODE_RDWR].map(|it| amode.has(it)) {
            [true, false, false] => (true, false),
            [false, true, false] => (false, true),
            [false, false, true] => (true, true),
            _ => {
                let choices = "MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
                return Err(error!(Amode, "amode is {}, but it must have exactly one of {choices}", amode.value));
            }
        };
    Ok(Mode {
        read,
        write,
        create: amode.has(Constant::MODE_CREATE),
        exclusive: amode.has(Constant::MODE_EXCL),
        delete_on_close: amode.has(Constant::MODE_DELETE_ON_CLOSE),
        unique_open: amode.has(Constant::MODE_UNIQUE_OPEN),
        sequential: amode.has(Constant::MODE_SEQUENTIAL),
        append: amode.has(Constant::MODE_APPEND),
    })
}

pub fn file_open(
    held: &Held,
    comm: &Comm,
    filename: PathBuf,
    amode: Named,
    info: Option<&Info>,
    fh: Handle<Rc<File>>,
) -> Result {
    fh.set(None)?;
    fh.set(Some(File::open(held, comm, &filename, mode_of(amode)?, info)?))
}

/// The file is closed even if the call fails.
pub fn file_close(held: &Held, fh: Handle<Rc<File>>) -> Result {
    let file = fh.get()?;
    let closed = file.close();
    fh.take()?;
    closed.map_err(|error| blame(held, error, &file))
}

pub fn file_delete(_held: &Held, filename: PathBuf, _info: Option<&Info>) -> Result {
    File::delete(&filename)
}

pub fn file_get_amode(abi: &Abi, fh: &File) -> i64 {
    abi.bits(bits_of(fh.mode()).into_iter().filter(|(_, is_set)| *is_set).map(|(bit, _)| bit))
}

pub fn file_get_group(fh: &File) -> Rc<Group> {
    Rc::new(fh.group())
}

pub fn file_get_info(fh: &File) -> Rc<Info> {
    Rc::new(fh.info())
}

pub fn file_set_info(fh: &File, info: Option<&Info>) -> Result {
    fh.set_info(info)
}

pub fn file_get_size(fh: &File) -> Result<usize> {
    fh.size()
}

fn size_of_file(size: i64) -> Result<usize> {
    usize::try_from(size).map_err(|_| error!(Arg, "size is {size}, but it must not be negative"))
}

pub fn file_set_size(fh: &File, size: i64) -> Result {
    fh.set_size(size_of_file(size)?)
}

pub fn file_preallocate(fh: &File, size: i64) -> Result {
    fh.preallocate(size_of_file(size)?)
}

pub fn file_sync(fh: &File) -> Result {
    fh.sync()
}

pub fn file_get_atomicity(fh: &File) -> bool {
    fh.is_atomic()
}

pub fn file_set_atomicity(fh: &File, flag: bool) -> Result {
    fh.set_atomic(flag)
}

pub fn file_set_view(
    held: &Held,
    fh: &File,
    disp: Named,
    etype: &Rc<Type>,
    filetype: &Rc<Type>,
    datarep: &str,
    info: Option<&Info>,
) -> Result {
    let displacement = usize::try_from(disp.value).ok();
    let is_valid = displacement.is_some() || disp.is(Constant::DISPLACEMENT_CURRENT);
    ensure!(is_valid, Arg, "disp is {}, but it must not be negative", disp.value);
    fh.set_view(displacement, etype, filetype, Datarep::find(held, datarep)?, info)
}

pub fn file_get_view(held: &Held, fh: &File, datarep: TextOut) -> Result<(usize, Rc<Type>, Rc<Type>)> {
    let (view, copy) = (fh.view(), |original: &Datatype| Type::of_contents(held, original.clone()));
    datarep.set(view.datarep.name())?;
    Ok((view.displacement, copy(&view.etype), copy(&view.filetype)))
}

pub fn file_get_byte_offset(fh: &File, offset: usize) -> Result<usize> {
    fh.view().byte_offset(offset)
}

pub fn file_get_type_extent(fh: &File, datatype: &Type) -> Result<isize> {
    Ok(fh.view().datarep.in_file(datatype)?.extent())
}

fn origin(whence: Named) -> Result<Whence> {
    use {Constant as C, Whence::*};
    whence.one_of(ErrorClass::Arg, &[(C::SEEK_SET, Start), (C::SEEK_CUR, Current), (C::SEEK_END, End)])
}

pub fn file_seek(fh: &File, offset: i64, whence: Named) -> Result {
    fh.seek(offset, origin(whence)?)
}

pub fn file_seek_shared(fh: &File, offset: i64, whence: Named) -> Result {
    fh.seek_shared(offset, origin(whence)?)
}

pub fn file_get_position(fh: &File) -> Result<usize> {
    fh.position()
}

pub fn file_get_position_shared(fh: &File) -> Result<usize> {
    fh.shared_position()
}

pub fn register_datarep(
    held: &Held,
    datarep: String,
    read_conversion_fn: ConversionFn,
    write_conversion_fn: ConversionFn,
    dtype_file_extent_fn: ExtentFn,
    extra_state: usize,
) -> Result {
    let [read, write] = [read_conversion_fn, write_conversion_fn].map(|function| {
        // SAFETY: a `Conversion` is given the program's buffer, and bytes of the size that the extents add up to.
        let convert = move |memory, datatype: &_, count, stored| unsafe {
            function.call::<Rc<Type>>(memory, datatype, count, stored, extra_state)
        };
        (!function.is_null()).then(|| Box::new(convert) as Conversion)
    });
    let extent = Box::new(move |datatype: &Datatype| {
        let object = unlocked(|| Type::of_contents(&hold(), datatype.clone()));
        dtype_file_extent_fn.call(&object, extra_state)
    });
    Datarep::register(held, UserDatarep { name: datarep, read, write, extent })
}

pub fn file_create_errhandler(file_errhandler_fn: ErrorFn) -> Rc<Errhandler> {
    create(Kind::File, file_errhandler_fn)
}

pub fn file_set_errhandler(held: &Held, file: Option<&File>, errhandler: Rc<Errhandler>) -> Result {
    suited(Kind::File, errhandler).map(|errhandler| match file {
        Some(file) => file.set_errhandler(errhandler),
        None => File::set_default_errhandler(held, errhandler),
    })
}

pub fn file_get_errhandler(held: &Held, file: Option<&File>) -> Rc<Errhandler> {
    file.map_or_else(|| File::default_errhandler(held), File::errhandler)
}

pub fn file_call_errhandler(abi: &Abi, held: &Held, _fh: Option<&File>, errorcode: i32) -> Result {
    call_handler(abi, held, errorcode)
}
