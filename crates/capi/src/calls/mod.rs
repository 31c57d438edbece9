//! The body of each MPI function. The crate's header says how to write one.

pub mod codes;

pub mod collective;

pub mod library;

pub mod status;

pub mod tools;
