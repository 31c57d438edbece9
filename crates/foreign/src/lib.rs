//! What the command line needs to know about the installed libraries: how a binary comes to load them, how to compile
//! against them, and what they lack. A `prefix` is the absolute path of the folder that holds `bin`, `include` and `lib`.

mod compile;
mod loading;

pub use compile::{Language, compile};
pub use loading::environment;

/// The C functions that are exported but not built yet.
pub fn missing() -> &'static [&'static str] {
    include!(concat!(env!("OUT_DIR"), "/missing.rs"))
}
