//! MPI's C interface, for every ABI at once: an [`Abi`] is a table of values, and each of `libs/*` holds one.
//!
//! # Adding a function
//! Write a `pub fn` in a file under `src/calls`, named as in `spec/functions.txt` but in lower case. The build finds
//! it and makes it serve `MPI_X`, `PMPI_X`, the `_c` forms, the deprecated synonyms and Fortran.
//!
//! ```text
//! #[inline(always)]                                // only for hot calls: gets a copy for the usual arguments
//! pub fn send(buf: Buffer, dest: Rank, tag: Tag, comm: &Comm) -> Result { .. }
//! pub fn comm_test_inter(comm: &Comm) -> Result<bool> { .. }
//! pub fn comm_get_name(comm: &Comm, comm_name: TextOut) -> Result<usize> { comm_name.set(&comm.name()) }
//! ```
//!
//! - **Parameters** are matched to the table's by name. Leave out those you don't need, or
//!   prefix `_` to have one checked. Three more are on offer:
//!   `held: &Held`, `abi: &Abi`, and `large: bool`, which is true in the `_c` form.
//! - A collective that takes `form: F` serves `MPI_Ix` and `MPI_X_init` too, and returns `F::Output`.
//! - **Results**: each single `out` parameter that you don't take is returned, several as a tuple in the table's order.
//! - The body runs under the lock, unless it returns no `Result`, takes no `held` and the function has no handle.
//! - A failure goes to the handler of the first communicator, window, file or session; [`blame`] names another.
//!
//! | In the table | Take it as | Return it as |
//! |---|---|---|
//! | integer | `usize` (not negative), `i32`, `i64`, `isize`, `bool`, `Option<usize>` (`MPI_UNDEFINED`), `Named` (an enumeration or a set of bits), `Rank`, `Tag` | the same, or a [`Constant`] |
//! | `out` or `inout` integer | `Ints<T>`: `get`, `set` | |
//! | integer array | `&[T]` or `Vec<T>` where the table has its length; else `Ints<T>`: `read(n)`, `write(items)` | |
//! | handle | `&Comm`, `Rc<Comm>`, `&Rc<Comm>`; in an `Option` if it may be null | `Rc<Comm>`, `Request`, or an `Option` |
//! | `inout` handle, or a request | `Handle<Rc<Comm>>`, `Handle<Request>`: `get`, `with`, `take`, `set` | |
//! | handle array | `&[Rc<Type>]` or `Vec<_>`; else `Handles<T>`: `at(i)`, `read(n)`, `write(items)` | |
//! | buffer | `Buffer` or `Data`, which have the next count and datatype too; `LazyData` if it may be ignored; `Address` | |
//! | pointer, attribute, state | `usize`, `Address` | `usize`; `Option<usize>` writes nothing for `None` |
//! | status | `Statuses`, for one or an array | `Status`; `Option<Status>` writes nothing for `None` |
//! | string | `&str`, `String`, `PathBuf`; `TextOut` for an output; `Vec<OsString>` for an `argv` | |
//! | callback | `ReduceFn`, `CopyFn`, `DeleteFn`, `ErrorFn`, `RequestFn`, `CFunction` | |
//! | anything that may be garbage | `Later<RawText>`, `Later<RawHandle>` and so on: `get()` converts it | |
//!
//! Any other type works once it implements `FromC` or `ToC`; `objects.rs` has those for `rampion-mpi`'s types, and is
//! where a kind of handle is added.
//!
//! # Invariants
//! - Only shims make the types in `raw`. Their pointers are as valid as the standard requires of the caller, and the
//!   safe methods of the types converted from them rely on that.
//! - A handle is never dereferenced: it is looked up.
//! - No callback runs under the lock, and no error handler inside `catch_unwind`.

mod abi;
mod calls;
mod codes;
pub mod convert;
mod entry;
pub mod fortran;
mod handles;
pub mod objects;
pub mod raw;
mod recent;

pub use abi::{Abi, Constant, Flavor, Kind, Storage, Word};
pub use codes::last_used_code;
pub use entry::{Reaction, blame, call_handler, with_code};
pub use handles::{Object, Table, forget_predefined};

/// What the files under `calls` import.
pub mod prelude {
    pub use crate::convert::*;
    pub use crate::objects::*;
    pub use crate::raw::*;
    pub use crate::{Abi, Constant, blame};
    pub use rampion_base::{Error, ErrorClass, Result, ensure, error};
    pub use rampion_os::lock::Held;
    pub use std::rc::Rc;
}

/// What the libraries' entry points call. Each is unsafe as its C function is.
#[doc(hidden)]
#[allow(non_snake_case, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod shims {
    use crate::entry::{Subject, attempt, enter, enter_if_usual, enter_unlocked};
    use crate::{Kind, prelude::*};
    use std::ffi::c_void;

    /// Which library calls, and whether from a large-count form.
    pub trait EntryPoint {
        const ABI: &'static Abi;
        const LARGE: bool;
    }

    include!(concat!(env!("OUT_DIR"), "/shims.rs"));
}
