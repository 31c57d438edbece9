//! Calls that need no MPI state: versions, facts about the ABI, and address arithmetic.

use crate::Flavor;
use crate::prelude::*;
use rampion_datatype::Predefined;

/// Open MPI's header has the constants of MPI 4.0. A program told of a later version would use ones that it lacks.
pub fn get_version(abi: &Abi) -> (i32, i32) {
    if abi.flavor == Flavor::OpenMpi { (4, 0) } else { (5, 0) }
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

pub fn abi_get_info() -> Result<Rc<Info>> {
    Ok(sizes(&[("aint", Predefined::Aint), ("count", Predefined::Count), ("offset", Predefined::Offset)]))
}

/// Fortran's types are fixed at the sizes and values that gfortran gives them by default.
pub fn abi_get_fortran_info(abi: &Abi) -> Result<Rc<Info>> {
    use Predefined::{DoublePrecision, Integer, Logical, Real};
    let info =
        sizes(&[("logical", Logical), ("integer", Integer), ("real", Real), ("double_precision", DoublePrecision)]);
    let optional = Constant::between(Constant::LOGICAL1, Constant::COMPLEX32).chain([Constant::DOUBLE_COMPLEX]);
    for datatype in optional {
        info.set(&format!("{}_supported", datatype.name().to_lowercase()), &abi.has(datatype).to_string());
    }
    Ok(info)
}

fn sizes(types: &[(&str, Predefined)]) -> Rc<Info> {
    let info = Info::default();
    types.iter().for_each(|(name, named)| info.set(&format!("mpi_{name}_size"), &named.size().to_string()));
    Rc::new(info)
}

pub fn abi_get_fortran_booleans(logical_size: usize, logical_true: Address, logical_false: Address) -> Result<bool> {
    ensure!(matches!(logical_size, 1 | 2 | 4 | 8 | 16), Arg, "logical_size is {logical_size}, not 1, 2, 4, 8 or 16");
    let lowest = if cfg!(target_endian = "little") { 0 } else { logical_size - 1 };
    for (place, value) in [(logical_true.get()?, 1), (logical_false.get()?, 0)] {
        ensure!(!place.is_null(), Arg, "logical_true or logical_false is a null pointer");
        // SAFETY: the standard makes the caller pass `logical_size` writable bytes.
        unsafe {
            place.write_bytes(0, logical_size);
            place.add(lowest).write(value);
        }
    }
    Ok(true)
}

pub fn abi_set_fortran_info() -> Result {
    Err(error!(Abi, "the sizes of Fortran's types are already set; MPI_Abi_get_fortran_info gives them"))
}

pub fn abi_set_fortran_booleans() -> Result {
    Err(error!(Abi, "Fortran's logical values are already set; MPI_Abi_get_fortran_booleans gives them"))
}

/// Buffers in a GPU's memory are not supported.
pub fn gpu_query_support() -> bool {
    false
}

pub fn query_cuda_support() -> i64 {
    gpu_query_support().into()
}

pub fn query_hip_support() -> i64 {
    gpu_query_support().into()
}

pub fn query_rocm_support() -> i64 {
    gpu_query_support().into()
}

pub fn query_ze_support() -> i64 {
    gpu_query_support().into()
}
