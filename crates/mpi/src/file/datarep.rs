//! How values are represented in a file.

use super::Direction;
use crate::Type;
use rampion_base::{Result, ensure, error};
use rampion_datatype::{Buffer, Datatype};
use rampion_os::lock::{Held, Locked};
use std::cell::RefCell;
use std::rc::Rc;

/// The program's data in a read or a write.
pub struct Elements {
    address: *mut u8,
    count: usize,
    datatype: Rc<Type>,
    buffer: Buffer,
}

impl Elements {
    /// # Safety
    /// As for [`Buffer::new`], until the access is complete.
    pub unsafe fn new(address: *mut u8, count: usize, datatype: Rc<Type>) -> Result<Self> {
        // SAFETY: the caller vouches for the memory.
        Ok(Self { buffer: unsafe { datatype.buffer(address, count) }?, address, count, datatype })
    }
}

/// Converts so many basic elements of a type at the first address to or from the bytes at the second.
pub type Conversion = Box<dyn Fn(*mut u8, &Rc<Type>, usize, *mut u8) -> Result>;
type Measure = Box<dyn Fn(&Datatype) -> Result<usize>>;

/// What `MPI_Register_datarep` is given. Without a conversion, the bytes are moved as they are.
pub struct UserDatarep {
    pub name: String,
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    /// The bytes of a predefined type in the file.
    pub extent: Measure,
}

#[derive(Clone)]
pub enum Datarep {
    Native,
    /// The same as `Native`.
    Internal,
    External32,
    User(Rc<UserDatarep>),
}

// SAFETY: representations, like all objects, are used only under the lock.
static REGISTERED: Locked<RefCell<Vec<Datarep>>> = unsafe { Locked::new(RefCell::new(Vec::new())) };

/// `MPI_MAX_DATAREP_STRING`, less the terminator.
const LONGEST_NAME: usize = 127;

/// The data of an access as the file has it.
pub(super) struct Staged {
    pub stored: Buffer,
    /// If `stored` is not the program's buffer: that buffer, and the memory of `stored`.
    converted: Option<(Elements, Vec<u8>)>,
}

fn zeroes(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| error!(NoMem, "no memory to convert {len} bytes: use shorter calls"))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

impl Datarep {
    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::User(user) => &user.name,
        }
    }

    pub fn find(held: &Held, name: &str) -> Result<Self> {
        let builtin = [Self::Native, Self::Internal, Self::External32];
        let builtin = builtin.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        let found = builtin.or_else(|| REGISTERED.get(held).borrow().iter().find(|it| it.name() == name).cloned());
        found.ok_or_else(|| {
            error!(UnsupportedDatarep, "datarep is {name:?}, but it must be native, internal, external32 or registered")
        })
    }

    pub fn register(held: &Held, user: UserDatarep) -> Result {
        let (name, len) = (&user.name, user.name.len());
        ensure!((1..=LONGEST_NAME).contains(&len), Arg, "datarep has {len} bytes, but must have 1 to {LONGEST_NAME}");
        ensure!(Self::find(held, name).is_err(), DupDatarep, "datarep is {name:?}, which is defined already");
        REGISTERED.get(held).borrow_mut().push(Self::User(Rc::new(user)));
        Ok(())
    }

    /// A type as it lies in a file.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => datatype.rebuilt(&mut |basic| Ok(basic.external32_size())),
            Self::User(user) => datatype.rebuilt(&mut |basic| (user.extent)(basic)),
        }
    }

    fn conversion(&self, direction: Direction) -> Option<&Conversion> {
        let Self::User(user) = self else { return None };
        if direction == Direction::Read { user.read.as_ref() } else { user.write.as_ref() }
    }

    /// The bytes of one element's data in a file.
    fn size_of(&self, datatype: &Datatype) -> Result<usize> {
        if let Self::External32 = self { Ok(datatype.external32_size()) } else { Ok(self.in_file(datatype)?.size()) }
    }

    /// Converts the data of a write, or makes room for that of a read.
    pub(super) fn stage(&self, direction: Direction, data: Elements) -> Result<Staged> {
        let conversion = self.conversion(direction);
        if data.buffer.is_empty() || (conversion.is_none() && !matches!(self, Self::External32)) {
            return Ok(Staged { stored: data.buffer, converted: None });
        }
        let Elements { address, count, ref datatype, .. } = data;
        let mut bytes = zeroes(count.saturating_mul(self.size_of(datatype)?))?;
        match (direction, conversion) {
            (Direction::Read, _) => {}
            (_, Some(convert)) => convert(address, datatype, count * datatype.basic_elements(), bytes.as_mut_ptr())?,
            // SAFETY: whoever made the elements vouched for them.
            (_, None) => _ = unsafe { datatype.pack_external32(address, count, &mut bytes) }?,
        }
        // SAFETY: the bytes stay where they are for as long as the staged data lives.
        let stored = unsafe { Buffer::lend(&mut bytes) };
        Ok(Staged { stored, converted: Some((data, bytes)) })
    }

    /// Converts what a read found, and returns how many bytes in memory the `moved` bytes of the file stand for.
    pub(super) fn finish(&self, direction: Direction, staged: Staged, moved: usize) -> Result<usize> {
        let Some((Elements { address, datatype, buffer, .. }, mut bytes)) = staged.converted else { return Ok(moved) };
        if direction == Direction::Write {
            return Ok(buffer.len());
        }
        // A read that meets the end of the file delivers whole values of one type, or whole records of several.
        let basic = datatype.basic().filter(|_| moved < bytes.len()).map(Datatype::named);
        let unit = basic.as_ref().unwrap_or(&datatype);
        let count = moved / self.size_of(unit)?;
        let len = count * unit.size();
        // SAFETY: whoever made the elements vouched for them, and `count` units are no more than they hold.
        unsafe {
            match (self.conversion(direction), &basic) {
                (Some(convert), _) => convert(address, &datatype, count * unit.basic_elements(), bytes.as_mut_ptr())?,
                (None, None) => _ = datatype.unpack_external32(&bytes, address, count)?,
                (None, Some(basic)) => {
                    let mut values = zeroes(count * basic.extent() as usize)?;
                    basic.unpack_external32(&bytes, values.as_mut_ptr(), count)?;
                    buffer.copy_from(&Buffer::new(values.as_mut_ptr(), count, basic)?);
                }
            }
        }
        Ok(len)
    }
}
