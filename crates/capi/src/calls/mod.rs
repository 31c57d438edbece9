//! The body of each MPI function. The crate's header says how to write one.

pub mod codes;

pub mod collective;

pub mod library;

pub mod status;

pub mod tools;

pub mod attributes;

pub mod communicators;

pub mod datatypes;

pub mod environment;

pub mod errhandlers;

pub mod faults;

pub mod files;

pub mod groups;

pub mod info;

pub mod one_sided;

pub mod packing;

pub mod point_to_point;

pub mod requests;

pub mod rust;

pub mod topologies;

pub mod sessions;

pub mod dynamic;
pub mod windows;
