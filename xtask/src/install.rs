//! Builds Rampion and lays out a relocatable tree.

use crate::{cargo, output, root, run, target};
use anyhow::{Context, Result};
use rampion_codegen::{fortran, spec::Abi};
use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The names that the one binary answers to.
pub const LAUNCHERS: &[&str] = &["mpirun", "mpiexec"];
pub const WRAPPERS: &[&str] = &["mpicc", "mpicxx", "mpic++", "mpiCC", "mpifort", "mpif90", "mpif77"];

/// Where each shell looks for a command's completions, under `share`.
pub const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/{}"),
    ("zsh", "zsh/site-functions/_{}"),
    ("fish", "fish/vendor_completions.d/{}.fish"),
];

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

#[derive(Clone)]
pub struct Build {
    pub dev: bool,
    pub abis: Vec<Abi>,
    /// A `PATH` whose `cc` links against an older glibc.
    pub portable_path: Option<OsString>,
}

/// What Cargo has linked.
pub struct Binary {
    pub package: String,
    pub profile: &'static str,
    pub path: PathBuf,
    /// Where it goes in an install.
    place: PathBuf,
}

impl Build {
    pub fn cc(&self) -> Command {
        let mut command = Command::new("cc");
        command.envs(self.portable_path.iter().map(|path| ("PATH", path)));
        command
    }

    fn cargo(&self) -> Command {
        let mut command = cargo();
        if let Some(path) = &self.portable_path {
            // The user's own flags, such as `target-cpu=native`, would not be portable.
            command.env("PATH", path).env("CARGO_ENCODED_RUSTFLAGS", "");
        }
        command
    }

    pub fn compile(&self) -> Result<Vec<Binary>> {
        let binary = |name: &str, profile: &'static str, file: &str, place: PathBuf| Binary {
            package: format!("--package=rampion-{name}"),
            profile,
            path: target().join(if profile == "dev" { "debug" } else { profile }).join(file),
            place,
        };
        let (profile, lib) = (if self.dev { "dev" } else { "release" }, Path::new("lib"));
        let mut binaries = vec![binary("cli", profile, "rampion", "bin/rampion".into())];
        for abi in &self.abis {
            binaries.push(binary(
                abi.name(),
                profile,
                &format!("librampion_{}.so", abi.name()),
                lib.join(abi.soname()),
            ));
        }
        run(self.cargo().args(["build", "--profile", profile]).args(binaries.iter().map(|binary| &binary.package)))?;
        run(self
            .cargo()
            .args(["rustc", "--quiet", "--profile=audit", "--package=rampion-audit", "--features=auditor"])
            .args(["--crate-type=cdylib", "--", "-Clink-arg=-nostartfiles", "-Clink-arg=-Wl,-z,defs"]))?;
        binaries.push(binary("audit", "audit", rampion_audit::FILE_NAME, lib.join(rampion_audit::FILE_NAME)));
        Ok(binaries)
    }

    pub fn install(&self, prefix: &Path) -> Result<()> {
        let (bin, lib) = (prefix.join("bin"), prefix.join("lib"));
        self.compile()?.iter().try_for_each(|binary| copy(&binary.path, &prefix.join(&binary.place)))?;
        for command in LAUNCHERS.iter().chain(WRAPPERS) {
            symlink("rampion", vacant(&bin.join(command))?)?;
        }
        write(&prefix.join("include/mpi.h"), &rampion_codegen::header())?;
        write(&prefix.join("include/mpi-ext.h"), include_str!("mpi-ext.h"))?;
        for &abi in &self.abis {
            for (_, soname, source, needed) in COMPANIONS.iter().filter(|companion| companion.0 == abi) {
                run(self
                    .cc()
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
        document(&bin.join("rampion"), &prefix.join("share"))
    }
}

/// Installs the licence, and the manual pages and completions that the program prints.
fn document(program: &Path, share: &Path) -> Result<()> {
    let manual = |name: &str| share.join(format!("man/man1/{name}.1"));
    for (page, commands) in [("rampion", &[][..]), ("mpiexec", LAUNCHERS), ("mpicc", WRAPPERS)] {
        write(&manual(page), &output(Command::new(program).args(["manual", page]))?)?;
        for command in commands.iter().filter(|command| **command != page) {
            symlink(format!("{page}.1"), vacant(&manual(command))?)?;
        }
    }
    for (shell, place) in COMPLETIONS {
        let script = output(Command::new(program).args(["completions", shell]))?;
        for command in LAUNCHERS.iter().chain(&["rampion"]) {
            write(&share.join(place.replace("{}", command)), &script)?;
        }
    }
    copy(&root().join("LICENSE"), &share.join("doc/rampion/LICENSE"))
}

/// Writes the C code of the companion libraries into a folder.
pub fn write_companions(folder: &Path) -> Result<()> {
    let mut sources = COMPANIONS.iter().filter(|companion| !matches!(companion.2, Source::Empty));
    sources.try_for_each(|(abi, soname, source, _)| write(&folder.join(format!("{soname}.c")), &source.text(*abi)?))
}

impl Source {
    fn text(&self, abi: Abi) -> Result<String> {
        Ok(match self {
            Self::Empty => String::new(),
            Self::File(path) => fs::read_to_string(root().join(path))?,
            Self::Fortran => fortran::companion(abi),
        })
    }

    /// The object file. It is kept under the hash of its source, because Fortran's takes seconds to compile.
    fn compile(&self, abi: Abi) -> Result<PathBuf> {
        let text = self.text(abi)?;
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
pub fn vacant(path: &Path) -> Result<PathBuf> {
    let folder = path.parent().expect("an installed file is in a folder");
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path).with_context(|| format!("cannot replace {}", path.display()))?;
    }
    Ok(path.to_owned())
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, vacant(to)?).map(drop).with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(vacant(path)?, text).with_context(|| format!("cannot write {}", path.display()))
}
