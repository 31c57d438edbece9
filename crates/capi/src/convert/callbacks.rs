//! The program's functions. Each call lets go of the lock, so no borrow of guarded state may be live.

use super::{At, FromC, Statuses};
use crate::fortran::attributes;
use crate::raw::{RawCallback, require};
use crate::{Abi, Constant, Flavor, Kind, Object, codes};
use rampion_base::{Result, ensure};
use rampion_os::lock::{hold, unlocked};
use std::ffi::c_void;

/// Any function, or null.
#[derive(Clone, Copy)]
pub struct CFunction {
    pub address: *mut c_void,
    pub abi: &'static Abi,
    /// Whether its counts are `MPI_Count`, or in Fortran, whether its attributes are as wide as an address.
    pub large: bool,
    name: &'static str,
}

impl FromC<'_, RawCallback> for CFunction {
    fn from_c(RawCallback { address, large }: RawCallback, at: At) -> Result<Self> {
        Ok(Self { address, large, abi: at.abi, name: at.name })
    }
}

/// Calls a [`CFunction`]. The arguments' types must be those of its C declaration.
macro_rules! call {
    ($function:expr, ($($argument:expr => $c_type:ty),*) -> $result:ty) => {
        // SAFETY: the standard makes the program pass a function of this type.
        unsafe {
            std::mem::transmute::<*mut c_void, unsafe extern "C-unwind" fn($($c_type),*) -> $result>($function.address)(
                $($argument),*
            )
        }
    };
}

/// The same, for a function whose first argument is a handle by value.
macro_rules! call_with_handle {
    ($function:expr, $kind:expr, $handle:expr, $($rest:tt)*) => {
        if $function.abi.is_wide($kind) {
            call!($function, ($handle => i64, $($rest)*) -> i32)
        } else {
            call!($function, ($handle as i32 => i32, $($rest)*) -> i32)
        }
    };
}

/// Calls a Fortran subroutine with the addresses of variables, and gives its `ierror`.
macro_rules! call_fortran {
    ($function:expr, $($variable:expr),*) => {{
        let mut ierror = 0_i32;
        call!($function, ($($variable => *mut _,)* &raw mut ierror => *mut i32) -> ());
        ierror
    }};
}

impl CFunction {
    /// A stored attribute, as this function's language reads it.
    fn attribute(self, stored: usize) -> i64 {
        if self.abi.is_fortran { attributes::in_fortran(stored) } else { attributes::in_c(stored) as i64 }
    }

    /// Runs `call` outside the lock, with a handle to `object` that is valid even if the program has freed its own.
    pub fn lending<T: Object + Clone, R>(self, object: &T, call: impl FnOnce(i64) -> R) -> Result<R> {
        unlocked(|| {
            let id = {
                let held = hold();
                T::table(&held).hand_out(&held, object.clone())?
            };
            let result = call(self.abi.handle(T::KIND, id));
            let held = hold();
            drop(T::table(&held).take_back(id));
            Ok(result)
        })
    }

    fn lending_two<T: Object + Clone, K: Object + Clone, R>(
        self,
        object: &T,
        key: &K,
        call: impl FnOnce(i64, i32) -> R,
    ) -> Result<R> {
        self.lending(key, |key| self.lending(object, |handle| call(handle, key as i32)))?
    }

    /// Turns the code that the function returned into an error.
    pub fn check(self, code: i32) -> Result {
        if code == 0 { Ok(()) } else { Err(codes::from_callback(self.abi, code, self.name)) }
    }
}

/// An integer of 64 bits or of 32, to be passed by address.
fn in_memory(wide: bool, value: i64) -> i64 {
    let mut memory = 0_i64;
    crate::raw::Slot { place: (&raw mut memory).cast(), wide }.write(value);
    memory
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident, may_be_null: $may_be_null:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name(CFunction);

        impl FromC<'_, RawCallback> for $name {
            fn from_c(raw: RawCallback, at: At) -> Result<Self> {
                if !$may_be_null {
                    require(raw.address, at.name)?;
                }
                CFunction::from_c(raw, at).map(Self)
            }
        }
    )*};
}

functions! {
    /// `MPI_User_function`.
    ReduceFn, may_be_null: false;
    /// An attribute's copy function, which may be predefined.
    CopyFn, may_be_null: true;
    /// An attribute's delete function, which may be predefined.
    DeleteFn, may_be_null: true;
    /// A data representation's conversion function. Null is `MPI_CONVERSION_FN_NULL`.
    ConversionFn, may_be_null: true;
    /// A data representation's extent function.
    ExtentFn, may_be_null: false;
    /// An error handler.
    ErrorFn, may_be_null: false;
    /// The query, free or cancel function of a generalized request. A null one does nothing.
    RequestFn, may_be_null: true;
}

impl ReduceFn {
    /// Combines `count` elements, `extent` bytes apart, in several calls if the function counts in `int`.
    ///
    /// # Safety
    /// Both addresses hold that many elements of `datatype`.
    pub unsafe fn call<T: Object + Clone>(
        self,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        extent: isize,
        datatype: &T,
    ) -> Result {
        let Self(function) = self;
        let most = if function.large { usize::MAX } else { i32::MAX as usize };
        function.lending(datatype, |handle| {
            for done in (0..count).step_by(most) {
                let offset = (done as isize).wrapping_mul(extent);
                let (mut length, mut handle) = (0_i64, in_memory(function.abi.is_wide(T::KIND), handle));
                let slot = crate::raw::Slot { place: (&raw mut length).cast(), wide: function.large };
                slot.write((count - done).min(most) as i64);
                let (input, inout) = (input.wrapping_offset(offset), inout.wrapping_offset(offset));
                call!(function, (input => *const u8, inout => *mut u8, slot.place => *mut c_void, &raw mut handle => *mut i64) -> ());
            }
        })
    }
}

impl CopyFn {
    /// The value that the copy of `object` gets, if any.
    pub fn call<T, K>(self, object: &T, key: &K, state: usize, value: usize) -> Result<Option<usize>>
    where
        T: Object + Clone,
        K: Object + Clone,
    {
        let Self(function) = self;
        if function.address.is_null() {
            return Ok(None);
        }
        if function.abi.flavor == Flavor::Standard
            && function.address.addr() as i64 == function.abi.value(Constant::DUP_FN)
        {
            return Ok(Some(attributes::duplicate(value)));
        }
        let (seen, mut copy, mut flag) = (function.attribute(value), 0_i64, 0_i32);
        let code = function.lending_two(object, key, |handle, key| {
            if function.abi.is_fortran {
                return call_fortran!(
                    function,
                    &mut (handle as i32),
                    &mut { key },
                    &mut { state },
                    &mut { seen },
                    &mut copy,
                    &mut flag
                );
            }
            call_with_handle!(function, T::KIND, handle, key => i32, state => usize, seen => i64,
                    &raw mut copy => *mut i64, &raw mut flag => *mut i32)
        })?;
        function.check(code)?;
        Ok((flag != 0).then(|| match function.abi.is_fortran {
            _ if copy == seen => attributes::duplicate(value),
            true => attributes::store(if function.large { copy } else { (copy as i32).into() }),
            false => copy as usize,
        }))
    }
}

impl DeleteFn {
    pub fn call<T: Object + Clone, K: Object + Clone>(self, object: &T, key: &K, state: usize, value: usize) -> Result {
        let Self(function) = self;
        if !function.address.is_null() {
            let seen = function.attribute(value);
            function.check(function.lending_two(object, key, |handle, key| {
                if function.abi.is_fortran {
                    return call_fortran!(function, &mut (handle as i32), &mut { key }, &mut { seen }, &mut { state });
                }
                call_with_handle!(function, T::KIND, handle, key => i32, seen => i64, state => usize)
            })?)?;
        }
        attributes::release(value);
        Ok(())
    }
}

impl ConversionFn {
    pub fn is_null(self) -> bool {
        let Self(CFunction { address, abi, large, .. }) = self;
        address.is_null() || (large && address.addr() as i64 == abi.value(Constant::CONVERSION_FN_NULL_C))
    }

    /// Converts the first `count` basic elements of `datatype` at `memory`, which lie side by side at `stored`.
    ///
    /// # Safety
    /// The function is not null, and both addresses hold that many elements.
    pub unsafe fn call<T: Object + Clone>(
        self,
        memory: *mut u8,
        datatype: &T,
        count: usize,
        stored: *mut u8,
        state: usize,
    ) -> Result {
        let Self(function) = self;
        let fits = function.large || i32::try_from(count).is_ok();
        ensure!(fits, Conversion, "{count} values are too many for an int: use MPI_Register_datarep_c");
        macro_rules! call_with {
            ($handle:expr => $handle_type:ty, $count_type:ty) => {
                call!(function, (memory => *mut u8, $handle => $handle_type, count as $count_type => $count_type,
                    stored => *mut u8, 0 => i64, state => usize) -> i32)
            };
        }
        let code = function.lending(datatype, |handle| match (function.abi.is_wide(T::KIND), function.large) {
            _ if function.abi.is_fortran => {
                let (mut count, mut position) = (in_memory(function.large, count as i64), 0_i64);
                call_fortran!(function, memory, &mut (handle as i32), &mut count, stored, &mut position, &mut { state })
            }
            (true, true) => call_with!(handle => i64, i64),
            (true, false) => call_with!(handle => i64, i32),
            (false, true) => call_with!(handle as i32 => i32, i64),
            (false, false) => call_with!(handle as i32 => i32, i32),
        })?;
        ensure!(code == 0, Conversion, "{} returned {code}", function.name);
        Ok(())
    }
}

impl ExtentFn {
    /// The bytes that a predefined type takes in a file.
    pub fn call<T: Object + Clone>(self, datatype: &T, state: usize) -> Result<usize> {
        let (Self(function), mut extent) = (self, 0_isize);
        let code = function.lending(datatype, |handle| match function.abi.is_fortran {
            true => call_fortran!(function, &mut (handle as i32), &mut extent, &mut { state }),
            false => call_with_handle!(function, T::KIND, handle, &raw mut extent => *mut isize, state => usize),
        })?;
        ensure!(code == 0, Conversion, "{} returned {code}", function.name);
        ensure!(extent > 0, Conversion, "{} gave an extent of {extent}, but it must be positive", function.name);
        Ok(extent as usize)
    }
}

impl ErrorFn {
    /// The caller has let go of the lock. A C++ handler may throw through this. Returns the code as the handler left it.
    pub(crate) fn call(self, kind: Kind, id: u32, mut code: i32) -> i32 {
        let Self(function) = self;
        let mut handle = in_memory(function.abi.is_wide(kind), function.abi.handle(kind, id));
        // SAFETY: the standard makes the program pass a function of this type.
        unsafe {
            let handler: unsafe extern "C-unwind" fn(*mut i64, *mut i32, ...) = std::mem::transmute(function.address);
            handler(&raw mut handle, &raw mut code, std::ptr::null::<u8>());
        }
        code
    }
}

impl RequestFn {
    fn run(self, call: impl FnOnce(CFunction) -> i32) -> Result {
        if self.0.address.is_null() { Ok(()) } else { self.0.check(unlocked(|| call(self.0))) }
    }

    pub fn free(self, state: usize) -> Result {
        self.run(|function| match function.abi.is_fortran {
            true => call_fortran!(function, state as *mut i64),
            false => call!(function, (state => usize) -> i32),
        })
    }

    pub fn cancel(self, state: usize, complete: bool) -> Result {
        self.run(|function| match function.abi.is_fortran {
            true => call_fortran!(function, state as *mut i64, &mut i32::from(complete)),
            false => call!(function, (state => usize, i32::from(complete) => i32) -> i32),
        })
    }

    /// Has the function fill in an empty status, and lends that to `read`.
    pub fn query<R>(self, state: usize, read: impl FnOnce(Statuses) -> R) -> Result<R> {
        let mut memory = [0_u64; 4];
        let (abi, place) = (self.0.abi, memory.as_mut_ptr().cast::<c_void>());
        let status = Statuses::new(place, abi, "status");
        status.set_field(Constant::F_SOURCE, abi.value(Constant::ANY_SOURCE));
        status.set_field(Constant::F_TAG, abi.value(Constant::ANY_TAG));
        self.run(|function| match function.abi.is_fortran {
            true => call_fortran!(function, state as *mut i64, place),
            false => call!(function, (state => usize, place => *mut c_void) -> i32),
        })?;
        Ok(read(status))
    }
}
