//! The types whose values travel as they lie in memory.

use crate::backend::Datatype;
use crate::{Buf, BufMut, Result};
use rampion_base::ensure;
use rampion_datatype::Predefined;
use std::alloc;
use std::any::{TypeId, type_name};
use std::mem::offset_of;
use std::sync::OnceLock;

/// A type that travels as it lies in memory: a number, or an array, tuple or struct of such types.
///
/// Fields travel in the order of their declaration, and padding stays behind. So a struct matches a C rank's
/// `MPI_Type_create_struct` of the same fields, with or without `repr(C)`.
///
/// ```
/// #[derive(Clone, Copy, Debug, Default, PartialEq, rampion::Data)]
/// struct Particle {
///     kind: u8,
///     position: [f64; 3],
/// }
///
/// rampion::launch(2, |world| {
///     let mine = Particle { kind: world.rank() as u8, position: [0.5; 3] };
///     assert_eq!(world.allgather_value(mine)?[1], Particle { kind: 1, ..mine });
///     Ok(())
/// });
/// ```
///
/// A peer may send any bytes, so `bool`, `char`, enums and references are not `Data`. They travel through serde, with
/// [`Comm::send_object`](crate::Comm::send_object), which checks them.
///
/// ```compile_fail,E0277
/// fn receive(world: &rampion::Comm, flags: &mut [bool]) {
///     world.recv(flags, 0, 0);
/// }
/// ```
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, rampion::Data)]
/// struct Cell { is_alive: bool }
/// ```
/// ```compile_fail
/// #[derive(Clone, Copy, rampion::Data)]
/// enum Colour { Red, Black }
/// ```
///
/// # Safety
/// Derive this trait where you can. [`LAYOUT`](Self::LAYOUT) must cover all of the type but its padding, and any bytes
/// there must be a valid value.
#[diagnostic::on_unimplemented(
    note = "use #[derive(rampion::Data)] on a struct of numbers; send other types with `send_object`"
)]
pub unsafe trait Data: Copy + Send + Sync + 'static {
    /// Where the type's numbers lie.
    const LAYOUT: Layout;
}

/// A type that can be added and compared: a number, or an array of them, place by place.
pub trait Number: Data + Sealed {}

/// A type that has bitwise operations: an integer, or an array of them.
pub trait Integer: Number {}

pub trait Sealed {
    const NAMED: Predefined;
}

/// Where the numbers of a [`Data`] type lie.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    shape: Shape,
    /// Bytes in memory.
    extent: usize,
    /// Bytes in a message.
    pub(crate) size: usize,
    /// Whether those are the same bytes, in the same order.
    pub(crate) is_dense: bool,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Named(Predefined),
    Array(usize, &'static Layout),
    Fields(&'static [(usize, Layout)]),
}

impl Layout {
    /// The layout of a struct `T`, from each field's offset and layout.
    pub const fn of_fields<T>(fields: &'static [(usize, Layout)]) -> Self {
        let (mut index, mut size, mut is_dense) = (0, 0, true);
        while index < fields.len() {
            let (offset, field) = &fields[index];
            is_dense &= field.is_dense && *offset == size;
            size += field.size;
            index += 1;
        }
        let extent = size_of::<T>();
        Self { shape: Shape::Fields(fields), extent, size, is_dense: is_dense && size == extent }
    }

    fn datatype(&self) -> Result<Datatype> {
        match self.shape {
            Shape::Named(named) => Ok(Datatype::named(named)),
            Shape::Array(count, item) => Datatype::contiguous(count as i64, &item.datatype()?),
            Shape::Fields(fields) => {
                let offsets: Vec<_> = fields.iter().map(|&(offset, _)| offset as isize).collect();
                let types: Vec<_> = fields.iter().map(|(_, field)| field.datatype()).collect::<Result<_>>()?;
                Datatype::resized(
                    &Datatype::structure(&vec![1; fields.len()], &offsets, &types)?,
                    0,
                    self.extent as isize,
                )
            }
        }
    }
}

/// The core's description of `T`, which is made once.
#[inline]
pub(crate) fn datatype_of<T: Data>() -> Result<&'static Datatype> {
    /// A program has few types, and a list that only grows is read without a lock.
    struct Known(TypeId, Datatype, OnceLock<&'static Known>);

    #[inline(never)]
    fn derived(id: TypeId, layout: &Layout) -> Result<&'static Datatype> {
        static FIRST: OnceLock<&Known> = OnceLock::new();
        let mut place = &FIRST;
        loop {
            match place.get() {
                Some(Known(known, datatype, _)) if *known == id => return Ok(datatype),
                Some(Known(.., next)) => place = next,
                None => {
                    let made = layout.datatype()?;
                    place.get_or_init(|| Box::leak(Box::new(Known(id, made, OnceLock::new()))));
                }
            }
        }
    }
    match T::LAYOUT.shape {
        Shape::Named(named) => Ok(Datatype::predefined(named)),
        _ => derived(TypeId::of::<T>(), &T::LAYOUT),
    }
}

/// How many values a message of so many bytes holds.
#[inline(always)]
pub(crate) fn count_of<T: Data>(bytes: usize) -> Result<usize> {
    let size = const {
        assert!(T::LAYOUT.size > 0, "a type of no bytes cannot be counted");
        T::LAYOUT.size
    };
    ensure!(bytes.is_multiple_of(size), Type, "{bytes} bytes are not a whole number of {}", type_name::<T>());
    Ok(bytes / size)
}

#[inline(always)]
pub(crate) fn zeroed<T: Data>() -> T {
    // SAFETY: any bytes are a valid `Data` value.
    unsafe { std::mem::zeroed() }
}

/// Fresh pages are zero already, so a long vector is not written twice.
pub(crate) fn zeroed_vec<T: Data>(len: usize) -> Result<Vec<T>> {
    let refuse = || rampion_base::error!(NoMem, "there is no memory for {len} values of {}", type_name::<T>());
    let layout = alloc::Layout::array::<T>(len).map_err(|_| refuse())?;
    if layout.size() == 0 {
        return Ok(vec![zeroed(); len]);
    }
    // SAFETY: the size is not zero.
    let start = std::ptr::NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refuse)?;
    // SAFETY: the global allocator gave this memory for `len` values, and zeroes are valid ones.
    Ok(unsafe { Vec::from_raw_parts(start.as_ptr().cast(), len, len) })
}

/// Makes a lone value a buffer of one item.
macro_rules! lone {
    ([$($parameter:ident),*] $type:ty) => {
        impl<$($parameter: Data),*> Buf for $type {
            type Item = Self;

            #[inline(always)]
            fn items(&self) -> &[Self] {
                std::slice::from_ref(self)
            }
        }

        impl<$($parameter: Data),*> BufMut for $type {
            #[inline(always)]
            fn items_mut(&mut self) -> &mut [Self] {
                std::slice::from_mut(self)
            }
        }
    };
}

macro_rules! numbers {
    ($($type:ty: $named:ident $($integer:ident)?,)*) => {$(
        // SAFETY: a number has no padding and no invalid values.
        unsafe impl Data for $type {
            const LAYOUT: Layout = {
                assert!(Self::NAMED.size() == size_of::<Self>());
                Layout { shape: Shape::Named(Self::NAMED), extent: size_of::<Self>(), size: size_of::<Self>(), is_dense: true }
            };
        }
        impl Sealed for $type {
            const NAMED: Predefined = Predefined::$named;
        }
        impl Number for $type {}
        $(impl $integer for $type {})?
        lone!([] $type);
    )*};
}

numbers! {
    i8: Int8 Integer,
    i16: Int16 Integer,
    i32: Int32 Integer,
    i64: Int64 Integer,
    i128: Integer16 Integer,
    isize: Long Integer,
    u8: Uint8 Integer,
    u16: Uint16 Integer,
    u32: Uint32 Integer,
    u64: Uint64 Integer,
    usize: UnsignedLong Integer,
    f32: Float,
    f64: Double,
}

// SAFETY: an array is its items, one after another.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    const LAYOUT: Layout = Layout {
        shape: Shape::Array(N, &T::LAYOUT),
        extent: size_of::<Self>(),
        size: N * T::LAYOUT.size,
        is_dense: T::LAYOUT.is_dense,
    };
}

impl<T: Number, const N: usize> Sealed for [T; N] {
    const NAMED: Predefined = T::NAMED;
}
impl<T: Number, const N: usize> Number for [T; N] {}
impl<T: Integer, const N: usize> Integer for [T; N] {}

macro_rules! tuple {
    ($($index:tt $field:ident),*) => {
        // SAFETY: the layout lists every field, and each is `Data`.
        unsafe impl<$($field: Data),*> Data for ($($field,)*) {
            const LAYOUT: Layout = Layout::of_fields::<Self>(&[$((offset_of!(Self, $index), $field::LAYOUT)),*]);
        }
        lone!([$($field),*] ($($field,)*));
    };
}

tuple!(0 A, 1 B);
tuple!(0 A, 1 B, 2 C);
tuple!(0 A, 1 B, 2 C, 3 D);
