//! The seam between the safe layer and MPI.
//!
//! `embedded` is the core's own types, so it costs nothing. `shared` has types with the same names and methods, each of
//! which makes a C call. Neither has any of MPI's logic. Plain values, such as ranks, statuses and the arithmetic of
//! grids, are the core's with both.
//!
//! In both, every call is made under this process's `rampion_os::lock`, and one that waits or makes progress may let go
//! of it meanwhile.

#[cfg(not(feature = "shared"))]
mod embedded;
#[cfg(feature = "shared")]
mod shared;

#[cfg(not(feature = "shared"))]
pub use embedded::*;
#[cfg(feature = "shared")]
pub use shared::*;

/// Takes a state, and so many values on the left and on the right. The results replace those on the right.
pub type Combine = unsafe extern "C" fn(*const (), *const u8, *mut u8, usize);
