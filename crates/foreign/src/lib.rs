//! What the command line needs to know about the installed libraries: how a binary comes to load them, how to compile
//! against them, and what they lack. A `prefix` is the absolute path of the folder that holds `bin`, `include` and `lib`.

mod compile;
mod doctor;
mod loading;
mod modules;

pub use compile::{Language, compile};
pub use doctor::{Diagnosis, diagnose};
pub use loading::{environment, shell_commands};

/// The C functions that are exported but not built yet.
pub fn missing() -> &'static [&'static str] {
    include!(concat!(env!("OUT_DIR"), "/missing.rs"))
}
