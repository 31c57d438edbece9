//! What every layer shares: errors and settings.

mod error;
pub mod settings;

pub use error::{Error, ErrorClass, OrFail, Result};
