//! `rampion doctor PROGRAM`: has the dynamic loader link the program as it would under `mpiexec`, without running it.

use crate::loading::{holds_libraries, needs_mpi};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    /// The MPIs that the program and its libraries were built for.
    pub built_for: BTreeSet<&'static str>,
    /// The files of Rampion's that it loads.
    pub loads: Vec<String>,
    pub faults: Vec<String>,
}

pub fn diagnose(prefix: &Path, program: &Path) -> io::Result<Diagnosis> {
    let (program, mut env) = (program.canonicalize()?, std::env::vars_os().collect());
    crate::environment(prefix, &program, &mut env);
    let listing = Command::new("ldd").arg("-r").arg(&program).envs(env).env("LC_ALL", "C").output();
    let listing = listing.map_err(|error| io::Error::other(format!("cannot run ldd: {error}")))?;
    let text = String::from_utf8_lossy(&[listing.stdout, listing.stderr].concat()).into_owned();
    if text.contains("not a dynamic executable") {
        return Err(io::Error::other(
            "it is a script or is linked statically; name the binary or library that calls MPI",
        ));
    }
    Ok(read_listing(&prefix.join("lib"), &text))
}

/// An MPI library that `program` needs and that, with `env` as it is, would not come from an install of Rampion. Under
/// Rampion's launcher, another MPI would make each rank a job of its own.
pub fn unserved_library(program: &Path, env: &BTreeMap<OsString, OsString>) -> Option<&'static str> {
    let listing = needs_mpi(program).then(|| Command::new("ldd").arg(program).envs(env).output())?.ok()?;
    String::from_utf8_lossy(&listing.stdout).lines().find_map(|line| {
        let (name, place) = line.trim().split_once(" => ")?;
        let is_ours = Path::new(place).parent().is_some_and(|folder| folder.is_absolute() && holds_libraries(folder));
        rampion_audit::replacement(name.as_bytes(), None).filter(|_| !is_ours)
    })
}

fn read_listing(lib: &Path, listing: &str) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let Diagnosis { built_for, loads, faults } = &mut diagnosis;
    for line in listing.lines().map(str::trim) {
        if let Some((name, file)) = line.strip_prefix("undefined symbol: ").and_then(|rest| rest.split_once("\t(")) {
            // A plug-in also imports from the program that opens it.
            if belongs_to_mpi(name) {
                faults.push(format!("{} imports {name}, which nothing provides", file.trim_end_matches(')')));
            }
        } else if let Some(name) = line.strip_suffix(" => not found") {
            faults.push(format!("{name} is not found"));
        } else if let Some((entry, _)) = line.rsplit_once(" (0x") {
            let path = Path::new(entry.split_once(" => ").map_or(entry, |(_, path)| path));
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.parent() == Some(lib) {
                built_for.extend(abi_of(&name));
                loads.push(name.into_owned());
            } else if ["libmpi.", "libmpi_", "libmpich", "libmpifort"].iter().any(|start| name.starts_with(start)) {
                faults.push(format!("it loads {}, which belongs to another MPI", path.display()));
            }
        }
    }
    if built_for.len() > 1 {
        faults.push("its parts were built for different MPIs, whose handles do not mix".to_owned());
    }
    diagnosis
}

/// In C, in Fortran or in C++'s namespace `MPI`.
fn belongs_to_mpi(symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_').to_lowercase();
    let starts = ["mpi_", "mpix_", "mpir_", "ompi_", "opal_", "zn3mpi", "znk3mpi", "ztvn3mpi", "ztin3mpi"];
    starts.iter().any(|start| name.trim_start_matches('p').starts_with(start))
}

fn abi_of(file: &str) -> Option<&'static str> {
    match file {
        "libmpi_abi.so.1" => Some("the standard ABI of MPI 5.0"),
        "libmpi.so.12" => Some("MPICH, MVAPICH or Intel MPI"),
        "libmpi.so.40" => Some("Open MPI"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_found() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\tlibmpi.so.40 => /p/lib/libmpi.so.40 (0x2)\n\t/p/lib/libmpi.so.12 (0x3)\n\
                       \tlibmpi_java.so.40 => /usr/lib/libmpi_java.so.40 (0x4)\n\tlibx.so => not found\n\
                       undefined symbol: MPIX_Own\t(/a b)\nundefined symbol: PyList_New\t(/a b)\n";
        let diagnosis = read_listing("/p/lib".as_ref(), listing);
        assert_eq!(diagnosis.loads, ["libmpi.so.40", "libmpi.so.12"]);
        let faults = [
            "it loads /usr/lib/libmpi_java.so.40, which belongs to another MPI",
            "libx.so is not found",
            "/a b imports MPIX_Own, which nothing provides",
            "its parts were built for different MPIs, whose handles do not mix",
        ];
        assert_eq!(diagnosis.faults, faults);
    }
}
