//! What the command line needs to know about the installed libraries: how a binary comes to load them, and how to
//! compile against them. A `prefix` is the absolute path of the folder that holds `bin`, `include` and `lib`.

mod compile;
mod doctor;
mod loading;
mod modules;

pub use compile::{Language, QUESTIONS, compile};
pub use doctor::{Diagnosis, diagnose, unserved_library};
pub use loading::{environment, holds_libraries, shell_commands};
