//! Builds Rampion and lays out a relocatable tree.

use crate::{cargo, root, run, target};
use anyhow::{Context, Result};
use rampion_codegen::{fortran, spec::Abi};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The names that the one binary answers to.
const COMMANDS: &[&str] = &["mpiexec", "mpirun", "mpicc", "mpicxx", "mpic++", "mpiCC", "mpifort", "mpif90", "mpif77"];

/// Where a companion library's code comes from.
enum Source {
    Empty,
    File(&'static str),
    Fortran,
}

/// The other SONAMEs of an ABI. Each file needs the ABI's real library, and the files named after its source.
const COMPANIONS: &[(Abi, &str, Source, &[&str])] = &[
    (Abi::Standard, FORTRAN_SONAME, Source::Fortran, &[]),
    (Abi::Mpich, "libmpich.so.12", Source::Empty, &[]),
    (Abi::Mpich, "libmpi.so.0", Source::Empty, &[]),
    (Abi::Mpich, "libmpicxx.so.12", Source::Empty, &[]),
    (Abi::Mpich, "libmpichcxx.so.12", Source::Empty, &[]),
    (Abi::Mpich, "libmpifort.so.12", Source::Fortran, &[]),
    (Abi::Mpich, "libmpichfort.so.12", Source::Empty, &["libmpifort.so.12"]),
    (Abi::OpenMpi, "libmpi_cxx.so.40", Source::File("libs/openmpi/cxx.c"), &[]),
    (Abi::OpenMpi, "libmpi_mpifh.so.40", Source::Fortran, &[]),
    (Abi::OpenMpi, "libmpi_usempi_ignore_tkr.so.40", Source::Empty, &["libmpi_mpifh.so.40"]),
    (Abi::OpenMpi, "libmpi_usempif08.so.40", Source::Empty, &["libmpi_mpifh.so.40"]),
];

const FORTRAN_SONAME: &str = "librampion_fortran.so.1";

pub struct Build {
    pub dev: bool,
    pub abis: Vec<Abi>,
}

impl Build {
    pub fn install(&self, prefix: &Path) -> Result<()> {
        let (bin, lib) = (prefix.join("bin"), prefix.join("lib"));
        let packages = self.abis.iter().map(|abi| format!("--package=rampion-{}", abi.name()));
        let profile = if self.dev { "dev" } else { "release" };
        run(cargo().args(["build", "--profile", profile, "--package=rampion-cli"]).args(packages))?;
        run(cargo()
            .args(["rustc", "--quiet", "--profile=audit", "--package=rampion-audit", "--features=auditor"])
            .args(["--crate-type=cdylib", "--", "-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,-z,defs"]))?;
        let built = target().join(if self.dev { "debug" } else { "release" });

        copy(&built.join("rampion"), &bin.join("rampion"))?;
        for command in COMMANDS {
            symlink("rampion", vacant(&bin.join(command))?)?;
        }
        write(&prefix.join("include/mpi.h"), &rampion_codegen::header())?;
        write(&prefix.join("include/mpi-ext.h"), include_str!("mpi-ext.h"))?;
        copy(&target().join("audit").join(rampion_audit::FILE_NAME), &lib.join(rampion_audit::FILE_NAME))?;
        for &abi in &self.abis {
            copy(&built.join(format!("librampion_{}.so", abi.name())), &lib.join(abi.soname()))?;
            for (_, soname, source, needed) in COMPANIONS.iter().filter(|companion| companion.0 == abi) {
                run(Command::new("cc")
                    .args(["-shared", "-nostartfiles"])
                    .arg(source.compile(abi)?)
                    .arg(format!("-Wl,-soname,{soname},-rpath,$ORIGIN,-z,nodelete,--no-as-needed,--strip-all"))
                    .args(needed.iter().chain([&abi.soname()]).map(|name| lib.join(name)))
                    .arg("-o")
                    .arg(vacant(&lib.join(soname))?))?;
            }
        }
        write(&prefix.join("include/mpif.h"), &fortran::include_file())?;
        write(&prefix.join("share/rampion/modules.f90"), &fortran::modules())?;
        symlink(FORTRAN_SONAME, vacant(&lib.join("librampion_fortran.so"))?)?;
        symlink(Abi::Standard.soname(), vacant(&lib.join("libmpi_abi.so"))?)?;
        // A linker script, so that `-lmpi` matches mpi.h, while mpi4py fails to open it and goes on to libmpi.so.12.
        write(&lib.join("libmpi.so"), &format!("INPUT({})\n", Abi::Standard.soname()))?;
        for name in ["rampion", "mpi", "mpi-c", "mpi-cxx", "mpi-fort"] {
            let text = include_str!("mpi.pc.in").replace("@VERSION@", env!("CARGO_PKG_VERSION"));
            let text = text.replace("@FORTRAN@", if name == "mpi-fort" { "-lrampion_fortran " } else { "" });
            write(&lib.join(format!("pkgconfig/{name}.pc")), &text)?;
        }
        Ok(())
    }
}

impl Source {
    /// The object file. It is kept under the hash of its source, because Fortran's takes seconds to compile.
    fn compile(&self, abi: Abi) -> Result<PathBuf> {
        let text = match self {
            Self::Empty => String::new(),
            Self::File(path) => fs::read_to_string(root().join(path))?,
            Self::Fortran => fortran::companion(abi),
        };
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&text);
        let [source, partial, object] =
            ["c", "partial", "o"].map(|end| target().join(format!("companions/{hash:x}.{end}")));
        if !object.exists() {
            write(&source, &text)?;
            run(Command::new("cc").args(["-c", "-fPIC", "-O1", "-w"]).arg(source).arg("-o").arg(&partial))?;
            fs::rename(partial, &object)?;
        }
        Ok(object)
    }
}

/// Clears the way for a new file. Writing into the old one would crash the jobs that have it mapped.
fn vacant(path: &Path) -> Result<PathBuf> {
    let folder = path.parent().expect("an installed file is in a folder");
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    Ok(path.to_owned())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, vacant(to)?).map(drop).with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(vacant(path)?, text).with_context(|| format!("cannot write {}", path.display()))
}
