//! What every layer shares: errors and settings.

mod error;

pub use error::{Error, ErrorClass, OrFail, Result};
