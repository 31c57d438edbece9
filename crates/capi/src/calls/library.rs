//! Calls that need no MPI state: versions and address arithmetic.

use crate::Flavor;
use crate::prelude::*;

pub fn get_version() -> (i32, i32) {
    (5, 0)
}

pub fn get_library_version(abi: &Abi, version: TextOut) -> Result<usize> {
    // Programs look for the peers' names here, and would work around faults that Rampion doesn't have.
    let soname = match abi.flavor {
        Flavor::Standard => "libmpi_abi.so.1",
        Flavor::Mpich => "libmpi.so.12",
        Flavor::OpenMpi => "libmpi.so.40",
    };
    version.set(&format!("Rampion {} (MPI 5.0, {soname})", env!("CARGO_PKG_VERSION")))
}

/// -1 in the peers' ABIs.
pub fn abi_get_version() -> (Constant, Constant) {
    (Constant::ABI_VERSION, Constant::ABI_SUBVERSION)
}

pub fn get_address(location: usize) -> usize {
    location
}

pub fn aint_add(base: i64, disp: i64) -> i64 {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: i64, addr2: i64) -> i64 {
    addr1.wrapping_sub(addr2)
}

/// It is there for profilers to replace.
pub fn pcontrol() {}
