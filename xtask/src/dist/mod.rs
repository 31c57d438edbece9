//! `cargo xtask dist`: one build for glibc 2.28, packed as a wheel, a tarball and a `.deb`.

mod deb;
mod glibc;
mod licences;
mod wheel;

use crate::install::{Build, write};
use crate::test::empty_folder;
use crate::{cargo, root, run, target};
use anyhow::{Result, ensure};
use rampion_codegen::spec::Abi;
use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SUMMARY: &str = "MPI 5.0 library and launcher that also runs programs built for Open MPI or MPICH";
const DESCRIPTION: &str = "\
Rampion is an implementation of MPI 5.0 in Rust. This package has mpiexec,
the compiler wrappers for C, C++ and Fortran, mpi.h, and libraries with the
standard ABI, MPICH's and Open MPI's.
";

/// Returns the folder of packages. Unoptimized ones are kept out of `dist`, lest they be shipped.
pub fn dist(build: &Build, sysroot: Option<PathBuf>) -> Result<PathBuf> {
    let sysroot = sysroot.map_or_else(glibc::fetch, Ok)?;
    let build = Build { portable_path: Some(glibc::path_with_compiler(&sysroot)?), ..build.clone() };
    // Cargo does not know which glibc it linked against. So this build and a native one share all their work, and only
    // a binary that is too new is made again.
    for binary in build.compile()?.iter().filter(|binary| glibc::check(&binary.path).is_err()) {
        run(cargo().args(["clean", "--quiet", "--profile", binary.profile, &binary.package]))?;
    }
    let (work, name) = (target().join("dist"), format!("rampion-{VERSION}-linux-{ARCH}"));
    let packages = if build.dev { work.join("dev") } else { root().join("dist") };
    let (tree, unpacked) = (work.join(&name), work.join("wheel"));
    empty_folder(&work)?;
    install(&build, &tree)?;
    // Whatever the umask is, every user may use what is installed.
    run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&tree))?;
    copy_tree(&tree, &wheel::prefix(&unpacked))?;
    wheel::finish(&build, &unpacked, &format!("manylinux_2_{}_{ARCH}", glibc::MINOR))?;
    binaries(&wheel::prefix(&unpacked))?.iter().try_for_each(|binary| glibc::check(binary))?;

    fs::create_dir_all(&packages)?;
    run(Command::new("python3").arg(root().join("packages/backend.py")).args([&unpacked, &packages]))?;
    run(Command::new("tar")
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"])
        .arg(packages.join(format!("{name}.tar.gz")))
        .arg(name)
        .current_dir(&work))?;
    deb::pack(&tree, &work.join("deb"), &packages)?;
    println!("The packages are in {}", packages.display());
    Ok(packages)
}

/// Lays out a wheel for this machine alone.
pub fn unpacked_wheel(build: &Build, folder: &Path) -> Result<()> {
    install(build, &wheel::prefix(folder))?;
    wheel::finish(build, folder, &format!("linux_{ARCH}"))
}

fn install(build: &Build, prefix: &Path) -> Result<()> {
    ensure!(build.abis == Abi::ALL, "a package has every ABI, so leave out --abi");
    build.install(prefix)?;
    if build.dev {
        // Compressing it would take longer than all the rest.
        run(Command::new("strip").arg("--strip-debug").args(binaries(prefix)?))?;
    }
    write(&prefix.join("share/doc/rampion/THIRD-PARTY"), &licences::of_dependencies()?)
}

fn binaries(prefix: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(prefix.join("bin"))?.chain(fs::read_dir(prefix.join("lib"))?) {
        let entry = entry?;
        if entry.file_type()?.is_file() && fs::read(entry.path())?.starts_with(b"\x7fELF") {
            found.push(entry.path());
        }
    }
    Ok(found)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    run(Command::new("cp").arg("-aT").args([from, to]))
}
