//! Reads the tables in `spec/` and writes what follows from them. Build scripts call it; nothing it writes is committed.
//!
//! | Writes | For |
//! |---|---|
//! | [`header`] | `mpi.h` |
//! | [`constants`], [`shims`] | `rampion-capi`: the names of the constants, and one shim a function, for all ABIs |
//! | [`library`] | each of `libs/*`: its ABI's values and its exported symbols |
//! | [`bindings`] | the `rampion` crate, when it calls one of those libraries |
//! | [`fortran`] | `mpif.h`, the modules, the Fortran libraries and `rampion-capi`'s shims for them |
//!
//! A fault in a table or a body's signature is a build error, so this crate panics with a message that names it.

mod bindings;
mod bodies;
mod constants;
pub mod fortran;
mod header;
mod library;
mod shims;
pub mod spec;

pub use bindings::bindings;
pub use bodies::Bodies;
pub use constants::constants;
pub use header::{header, prototype};
pub use library::library;
pub use shims::shims;

/// Writes a file into the build script's output folder.
pub fn write(name: &str, text: &str) {
    let folder = std::env::var_os("OUT_DIR").expect("only build scripts write generated files");
    std::fs::write(std::path::Path::new(&folder).join(name), text).expect("the output folder is writable");
}

/// Appends a formatted line to a `String`.
macro_rules! emit {
    ($text:expr, $($line:tt)*) => {{
        $text.push_str(&format!($($line)*));
        $text.push('\n');
    }};
}
use emit;

fn comma_separated(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}
