//! Files.

pub mod access;
pub mod control;
