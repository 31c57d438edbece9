//! What every layer shares: errors and settings.

mod error;
pub mod settings;
mod unspilled;

pub use error::{Error, ErrorClass, OrFail, Result};
pub use unspilled::Unspilled;
