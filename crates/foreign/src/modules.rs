//! Fortran's module files fit one compiler alone, so each compiler builds its own, once, into the user's cache.

use crate::compile::Additions;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

/// Fails if the compiler cannot run. Without modules, `mpif.h` still works, so their failure is only a warning.
pub(crate) fn additions(prefix: &Path, compiler: &str) -> io::Result<Additions> {
    let version = command(compiler)?.arg("--version").output()?.stdout;
    let is_gfortran = version.starts_with(b"GNU Fortran");
    let built = if is_gfortran {
        folder(prefix, compiler, &version)
    } else {
        Err(io::Error::other(format!("they need gfortran, and {compiler} is another compiler")))
    };
    let warn =
        |error: &io::Error| eprintln!("mpifort: mpif.h works, but `use mpi` and `use mpi_f08` will not: {error}");
    Ok(Additions {
        folder: built.inspect_err(warn).ok(),
        // Without it, a file that uses mpif.h may not pass buffers of two types to one subroutine.
        flag: (is_gfortran && major_version(&version) >= Some(10)).then_some("-fallow-argument-mismatch"),
        library: Some("rampion_fortran"),
    })
}

fn command(compiler: &str) -> io::Result<Command> {
    let mut words = compiler.split_whitespace();
    let program = words.next().unwrap_or_default();
    // The modules are built in another folder.
    let mut command = Command::new(if program.contains('/') { std::path::absolute(program)? } else { program.into() });
    command.args(words).stdin(Stdio::null());
    Ok(command)
}

/// From `GNU Fortran (vendor) 12.2.0`.
fn major_version(version: &[u8]) -> Option<u32> {
    String::from_utf8_lossy(version).split_once(") ")?.1.split('.').next()?.parse().ok()
}

fn folder(prefix: &Path, compiler: &str, version: &[u8]) -> io::Result<PathBuf> {
    let source = prefix.join("share/rampion/modules.f90");
    let explain = |what: String| move |error: io::Error| io::Error::other(format!("{what}: {error}"));
    let text = fs::read(&source).map_err(explain(format!("cannot read {}", source.display())))?;
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((compiler, version, text));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache")).join("rampion/modules");
    let folder = cache.join(format!("{hash:016x}"));
    if folder.join("mpi_f08.mod").exists() {
        return Ok(folder);
    }
    let unwritable = explain(format!("cannot write in {} (XDG_CACHE_HOME chooses another cache)", cache.display()));
    // A parallel build starts many wrappers at once. Each builds apart, and the first to finish wins.
    let scratch = folder.with_extension(RandomState::new().hash_one(()).to_string());
    fs::create_dir_all(&scratch).map_err(unwritable)?;
    let output = command(compiler)?.arg("-fsyntax-only").arg(&source).current_dir(&scratch).output()?;
    if !output.status.success() || fs::rename(&scratch, &folder).is_err() {
        fs::remove_dir_all(&scratch)?;
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let failure =
        || io::Error::other(format!("{compiler} did not build {} into {}\n{said}", source.display(), folder.display()));
    if folder.join("mpi_f08.mod").exists() { Ok(folder) } else { Err(failure()) }
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn the_version_follows_the_vendor() {
        assert_eq!(major_version(b"GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0\nCopyright (C) 2022"), Some(12));
        assert_eq!(major_version(b"GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-4)"), Some(8));
        assert_eq!(major_version(b"\xff"), None);
    }
}
