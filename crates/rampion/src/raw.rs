//! C's handles, for sharing MPI with a C library.
//!
//! The library must be built for the ABI that the crate's feature names: `shared` for Rampion's `mpicc`, `shared-mpich`
//! for MPICH's, and `shared-openmpi` for Open MPI's.
//!
//! ```
//! use rampion::{Comm, raw};
//!
//! unsafe extern "C" {
//!     fn MPI_Comm_dup(comm: raw::MPI_Comm, copy: *mut raw::MPI_Comm) -> i32;
//! }
//!
//! rampion::launch(2, |world| {
//!     let mut handle = raw::MPI_COMM_NULL;
//!     // SAFETY: `world` is live, and nothing else has the copy.
//!     let copy = unsafe {
//!         MPI_Comm_dup(world.as_raw(), &mut handle);
//!         Comm::from_raw(handle)?
//!     };
//!     assert_eq!(copy.allgather_value(copy.rank())?, [0, 1]);
//!     Ok(())
//! });
//! ```
//!
//! A call from Rust gives a `Result` whatever the error handler is, and a call from C goes to the handler as usual.

use crate::backend::{self, ffi::Ownership};
use crate::guarded::{Guarded, enter};
use crate::{Comm, Data, File, Group, Result, Window};
use rampion_os::lock;

pub use crate::backend::ffi::{MPI_COMM_NULL, MPI_COMM_SELF, MPI_COMM_WORLD, MPI_INFO_NULL};
pub use crate::backend::ffi::{MPI_Comm, MPI_File, MPI_Group, MPI_Info, MPI_Win};

/// Conversion to and from C's handles.
impl Comm {
    /// The handle, which lives as long as this communicator or a clone of it. C must not free it.
    pub fn as_raw(&self) -> MPI_Comm {
        self.core.get(&lock::hold()).handle
    }

    /// Takes over a handle, and frees it with the last clone. An intercommunicator is refused, and is not freed.
    ///
    /// # Safety
    /// Nothing else frees the handle, and C does not finalize MPI while the communicator, or anything made from it, is
    /// in use.
    pub unsafe fn from_raw(handle: MPI_Comm) -> Result<Self> {
        let is_predefined = [MPI_COMM_WORLD, MPI_COMM_SELF].contains(&handle);
        Self::wrap(handle, if is_predefined { Ownership::Borrowed } else { Ownership::Owned })
    }

    /// Uses a handle that C keeps. Rust code that a C program calls starts from this, in place of [`init`](crate::init).
    ///
    /// ```
    /// # unsafe extern "C" {
    /// #     fn MPI_Init(argc: *mut i32, argv: *mut ()) -> i32;
    /// #     fn MPI_Finalize() -> i32;
    /// # }
    /// use rampion::{Comm, op::Sum, raw::MPI_Comm};
    ///
    /// #[unsafe(no_mangle)]
    /// unsafe extern "C" fn total_energy(handle: MPI_Comm, mine: f64) -> f64 {
    ///     // SAFETY: the caller keeps the communicator, and MPI, until this returns.
    ///     let total = unsafe { Comm::borrow_raw(handle) }.and_then(|comm| comm.allreduce_value(mine, Sum));
    ///     total.unwrap_or_else(|error| rampion::abort(1, &error.to_string()))
    /// }
    /// # unsafe {
    /// #     MPI_Init(std::ptr::null_mut(), std::ptr::null_mut());
    /// #     assert_eq!(total_energy(rampion::raw::MPI_COMM_WORLD, 2.5), 2.5);
    /// #     assert_eq!(MPI_Finalize(), 0);
    /// # }
    /// ```
    ///
    /// # Safety
    /// C does not free the handle while the communicator or a clone is in use, nor finalize MPI while anything made
    /// from it is.
    pub unsafe fn borrow_raw(handle: MPI_Comm) -> Result<Self> {
        Self::wrap(handle, Ownership::Borrowed)
    }

    fn wrap(handle: MPI_Comm, ownership: Ownership) -> Result<Self> {
        let _held = enter()?;
        backend::Comm::new(handle, ownership).map(Self::new)
    }
}

/// Conversion to and from C's handles.
impl Group {
    /// The handle, which lives as long as this group. C must not free it.
    pub fn as_raw(&self) -> MPI_Group {
        self.0.get(&lock::hold()).handle
    }

    /// A group with the same members. C keeps its handle, and one that is not live is an error.
    pub fn copy_raw(handle: MPI_Group) -> Result<Self> {
        backend::Group::copy_of(handle).map(Guarded::new).map(Self)
    }
}

impl<T: Data> Window<T> {
    /// The handle, which lives as long as this window. C must not free it, nor open an epoch during one of Rust's.
    pub fn as_raw(&self) -> MPI_Win {
        self.win.get(&lock::hold()).handle
    }
}

impl File {
    /// The handle, which lives as long as this file. C must not close it.
    pub fn as_raw(&self) -> MPI_File {
        self.core.get(&lock::hold()).handle
    }
}
