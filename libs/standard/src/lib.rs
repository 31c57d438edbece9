//! Rampion with the standard ABI of MPI 5.0. The source is generated from `spec/`.
#![allow(non_upper_case_globals, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/library.rs"));
