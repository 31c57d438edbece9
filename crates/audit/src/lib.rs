//! The names under which programs ask for an MPI library, and the `LD_AUDIT` library that answers with Rampion's.
//!
//! An auditor beats `DT_RPATH` and `dlopen` by absolute path, which `LD_LIBRARY_PATH` does not. It is loaded into every
//! child process of a rank, so it uses neither `std` nor libc.
#![no_std]
#![cfg_attr(feature = "auditor", no_builtins)]

#[cfg(feature = "auditor")]
mod auditor;

/// The auditor's file, which lies beside the libraries.
pub const FILE_NAME: &str = "librampion_audit.so";

/// Each name that Rampion answers to, and the installed file that serves it.
const LIBRARIES: &[(&str, &str)] = &[
    ("libmpi_abi.so.1", "libmpi_abi.so.1"),
    ("libmpi_abi.so", "libmpi_abi.so.1"),
    ("libmpi.so.12", "libmpi.so.12"),
    ("libmpich.so.12", "libmpich.so.12"),
    ("libmpich.so", "libmpi.so.12"),
    ("libmpi.so.0", "libmpi.so.0"),
    ("libmpi.so.40", "libmpi.so.40"),
    ("libmpi_cxx.so.40", "libmpi_cxx.so.40"),
    ("libmpi_mpifh.so.40", "libmpi_mpifh.so.40"),
    ("libmpi_usempif08.so.40", "libmpi_usempif08.so.40"),
    ("libmpi_usempi_ignore_tkr.so.40", "libmpi_usempi_ignore_tkr.so.40"),
    ("libmpifort.so.12", "libmpifort.so.12"),
    ("libmpichfort.so.12", "libmpichfort.so.12"),
    ("libmpicxx.so.12", "libmpicxx.so.12"),
    ("libmpichcxx.so.12", "libmpichcxx.so.12"),
    ("librampion_fortran.so.1", "librampion_fortran.so.1"),
];

/// The name that says nothing about the ABI. It means the library that the process already has. A process that has none
/// is probing for the ABI, and all such programs know MPICH's.
const ANY_ABI: &str = "libmpi.so";

/// The installed file that replaces the library at `path`, in a process that has been given `earlier`.
pub fn replacement(path: &[u8], earlier: Option<&'static str>) -> Option<&'static str> {
    let name = path.rsplit(|byte| *byte == b'/').next()?;
    // `libmpi.so.40.30.4` is the file behind `libmpi.so.40`.
    let is_named = |known: &str| match after(name, known.as_bytes()) {
        Some([]) => true,
        Some([b'.', ..]) => !matches!(known.as_bytes(), [.., b's', b'o']),
        _ => false,
    };
    if is_named(ANY_ABI) {
        return earlier.or(Some("libmpi.so.12"));
    }
    LIBRARIES.iter().find(|(known, _)| is_named(known)).map(|(_, file)| *file)
}

/// `strip_prefix`, without its call to libc's `memcmp`.
fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    text.get(prefix.len()..).filter(|_| text.iter().zip(prefix).all(|(a, b)| a == b))
}

#[cfg(test)]
mod tests {
    use super::replacement;

    #[test]
    fn only_mpi_libraries_are_replaced() {
        assert_eq!(replacement(b"libmpi.so.40", None), Some("libmpi.so.40"));
        assert_eq!(replacement(b"/opt/ompi/lib/libmpi.so.40.30.4", None), Some("libmpi.so.40"));
        assert_eq!(replacement(b"/env/lib/libmpi.so", None), Some("libmpi.so.12"));
        assert_eq!(replacement(b"libmpi.so", Some("libmpi.so.40")), Some("libmpi.so.40"));
        for other in ["", "libmpi.so.20", "libmpi.so.400", "libmpiP.so", "xlibmpi.so.12", "libmpi.so.12/libc.so.6"] {
            assert_eq!(replacement(other.as_bytes(), None), None, "{other}");
        }
    }
}
