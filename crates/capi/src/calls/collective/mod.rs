//! Collectives. A body that takes a `form` serves the blocking, the nonblocking and the persistent function.

mod arguments;
pub mod movement;
pub mod reduction;
