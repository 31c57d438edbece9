//! What every layer shares: errors, settings and working space.

mod error;
mod pieces;
mod recycled;
pub mod settings;
mod unspilled;

pub use error::{Error, ErrorClass, OrFail, Result};
pub use pieces::pieces;
pub use recycled::Recycled;
pub use unspilled::Unspilled;
