//! What differs between the ABIs: the values of constants, the width of a handle and the layout of a status.

use std::cell::UnsafeCell;

include!(concat!(env!("OUT_DIR"), "/constants.rs"));

const _: () = assert!(size_of::<usize>() == 8, "the tables in spec/ describe 64-bit machines");

impl Constant {
    /// The name in C.
    pub fn name(self) -> &'static str {
        NAMES.split(' ').nth(self as usize).expect("every constant has a name")
    }

    /// The constants from `first` to `last`, in the order of `spec/constants.txt`.
    pub fn between(first: Self, last: Self) -> impl Iterator<Item = Self> {
        ALL[first as usize..=last as usize].iter().copied()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let name = SYNONYMS.iter().find(|(other, _)| *other == name).map_or(name, |(_, meaning)| meaning);
        NAMES.split(' ').position(|known| known == name).map(|position| ALL[position])
    }
}

impl Kind {
    /// This kind's constants. The first is its null handle, and a position here is that handle's id.
    #[inline(always)]
    pub(crate) fn predefined(self) -> &'static [Constant] {
        &ALL[PREDEFINED[self as usize].clone()]
    }

    /// The top five bits of a live handle. The sign bit keeps it apart from every address and predefined handle; the
    /// first two patterns are skipped because MPICH's pair types use one.
    #[inline(always)]
    pub(crate) const fn prefix(self) -> u32 {
        const { assert!(PREDEFINED.len() <= 13, "all ones is Open MPI's MPI_KEYVAL_INVALID") };
        (0b10010 + self as u32) << PREFIX_SHIFT
    }
}

pub(crate) const PREFIX_SHIFT: u32 = 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Standard,
    Mpich,
    OpenMpi,
}

/// A constant's value. It is kept as a pointer so that the loader can fill in an address.
#[derive(Clone, Copy)]
pub struct Word(*const ());

// SAFETY: the pointer is only ever read as a number.
unsafe impl Sync for Word {}

impl Word {
    pub const ABSENT: Self = Self::number(i64::MIN);

    pub const fn number(number: i64) -> Self {
        Self(std::ptr::without_provenance(number as usize))
    }

    pub const fn address(address: *const ()) -> Self {
        Self(address)
    }
}

/// Exported bytes that Rampion never reads. Programs know them by their address.
#[repr(C)]
pub struct Storage<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: Rust code never reaches the bytes.
unsafe impl<const BYTES: usize> Sync for Storage<BYTES> {}

impl<const BYTES: usize> Storage<BYTES> {
    pub const fn zeroed() -> Self {
        Self(UnsafeCell::new([0; BYTES]))
    }
}

pub struct Abi {
    pub flavor: Flavor,
    /// Whether handles are Fortran's, and callbacks take their arguments as Fortran does.
    pub is_fortran: bool,
    values: [Word; CONSTANTS],
    /// The predefined handles as integers.
    fortran: &'static [i32; CONSTANTS],
}

impl Abi {
    pub const fn new(flavor: Flavor, values: [Word; CONSTANTS], fortran: &'static [i32; CONSTANTS]) -> Self {
        Self { flavor, is_fortran: false, values, fortran }
    }

    pub const fn in_fortran(&self, values: [Word; CONSTANTS]) -> Self {
        Self { is_fortran: true, values, ..*self }
    }

    #[inline(always)]
    pub fn value(&self, constant: Constant) -> i64 {
        self.values[constant as usize].0.addr() as i64
    }

    pub(crate) fn has(&self, constant: Constant) -> bool {
        self.values[constant as usize].0 != Word::ABSENT.0
    }

    #[inline(always)]
    pub(crate) fn null(&self, kind: Kind) -> i64 {
        self.value(kind.predefined()[0])
    }

    /// Whether this kind of handle has 64 bits.
    #[inline(always)]
    pub(crate) fn is_wide(&self, kind: Kind) -> bool {
        match kind {
            _ if self.is_fortran => false,
            Kind::Keyval => false,
            Kind::File => true,
            _ => self.flavor != Flavor::Mpich,
        }
    }

    /// The id of a handle, which is the same in all ABIs, unless it cannot be one of this kind.
    #[inline(always)]
    pub(crate) fn id(&self, kind: Kind, handle: i64) -> Option<u32> {
        if is_live(kind, handle) {
            return Some(handle as u32);
        }
        let values = &self.values[PREDEFINED[kind as usize].clone()];
        values.iter().position(|value| value.0.addr() as i64 == handle).map(|id| id as u32)
    }

    #[inline(always)]
    pub(crate) fn handle(&self, kind: Kind, id: u32) -> i64 {
        kind.predefined().get(id as usize).map_or(i64::from(id as i32), |constant| self.value(*constant))
    }

    /// `MPI_Comm_c2f` and its kin. A live handle is its own integer.
    pub(crate) fn handle_to_int(&self, kind: Kind, handle: i64) -> i64 {
        let Some(id) = self.id(kind, handle) else { return -1 };
        kind.predefined().get(id as usize).map_or(handle, |constant| self.fortran[*constant as usize].into())
    }

    /// `MPI_Comm_f2c` and its kin. Garbage stays garbage, to be reported where it is used.
    pub(crate) fn handle_from_int(&self, kind: Kind, integer: i64) -> i64 {
        let named = kind.predefined().iter().find(|constant| i64::from(self.fortran[**constant as usize]) == integer);
        named.map_or(integer, |constant| self.value(*constant))
    }
}

#[inline(always)]
pub(crate) fn is_live(kind: Kind, handle: i64) -> bool {
    handle >> PREFIX_SHIFT == i64::from(kind.prefix() as i32) >> PREFIX_SHIFT
}
