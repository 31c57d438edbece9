//! The oldest glibc that the packages run on: that of RHEL 8, and of `manylinux_2_28`.

use crate::install::write;
use crate::{output, run, target};
use anyhow::{Context, Result, ensure};
use std::env::{self, consts::ARCH};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const MINOR: u32 = 28;

/// The newest symbol versions that `manylinux_2_28` allows.
const NEWEST: [(&str, &[u32]); 2] = [("GLIBC", &[2, MINOR]), ("GCC", &[7, 0, 0])];
/// How the names of the system's libraries begin.
const SYSTEM: [&str; 8] = ["ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "librt.", "libutil."];

/// Returns the root of conda-forge's copy.
pub fn fetch() -> Result<PathBuf> {
    let home = target().join(format!("glibc-2.{MINOR}"));
    let sysroot = home.join(format!("{ARCH}-conda-linux-gnu/sysroot"));
    if !sysroot.exists() {
        let package = format!("sysroot_linux-{}=2.{MINOR}", ARCH.trim_start_matches("x86_"));
        run(Command::new("micromamba").args(["create", "-qy", "-c", "conda-forge", &package, "-p"]).arg(home))
            .with_context(|| format!("cannot fetch glibc 2.{MINOR}; on a system that has it, give --sysroot /"))?;
    }
    Ok(sysroot)
}

/// A `PATH` that starts with a `cc` for this glibc. Flags would make Cargo compile every crate again.
pub fn path_with_compiler(sysroot: &Path) -> Result<OsString> {
    let compiler = output(Command::new("sh").args(["-c", "command -v cc"])).context("cannot find cc in PATH")?;
    let sysroot = sysroot.display();
    // `--sysroot` alone would leave a native compiler's own libraries first in its search. Its libgcc_s needs a newer
    // glibc, but only its names are taken.
    let flags = [&format!("--sysroot={sysroot}"), &format!("-B{sysroot}/usr/lib64"), "-Wl,--allow-shlib-undefined"];
    let command = shlex::try_join([compiler.trim_end()].into_iter().chain(flags))?;
    let folder = target().join("portable");
    write(&folder.join("cc"), &format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
    fs::set_permissions(folder.join("cc"), fs::Permissions::from_mode(0o755))?;
    Ok(env::join_paths([folder].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?)
}

/// Fails if a binary needs a symbol version that such a system may lack, or a library that is neither its nor beside it.
pub fn check(binary: &Path) -> Result<()> {
    for line in output(Command::new("objdump").arg("-p").arg(binary).env("LC_ALL", "C"))?.lines() {
        let (is_allowed, needed) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["NEEDED", name] => {
                (SYSTEM.iter().any(|start| name.starts_with(start)) || binary.with_file_name(name).exists(), name)
            }
            [hash, _, _, version] if hash.starts_with("0x") => (is_old_enough(version), version),
            _ => continue,
        };
        ensure!(is_allowed, "{} needs {needed}, which manylinux_2_{MINOR} does not have", binary.display());
    }
    Ok(())
}

fn is_old_enough(version: &str) -> bool {
    let (library, numbers) = version.split_once('_').unwrap_or_default();
    let numbers: Result<Vec<u32>, _> = numbers.split('.').map(str::parse).collect();
    numbers.is_ok_and(|numbers| NEWEST.iter().any(|(name, newest)| *name == library && numbers[..] <= **newest))
}
