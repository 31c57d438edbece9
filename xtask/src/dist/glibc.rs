//! The oldest glibc that the packages run on: that of RHEL 8, and of `manylinux_2_28`.

use crate::{output, run, target};
use anyhow::{Context, Result, ensure};
use std::env::consts::ARCH;
use std::fs;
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

/// Fails if a binary of the install needs a library or a symbol version that such a system may lack.
pub fn check(prefix: &Path) -> Result<()> {
    for entry in fs::read_dir(prefix.join("bin"))?.chain(fs::read_dir(prefix.join("lib"))?) {
        let path = entry?.path();
        if !path.is_file() || !fs::read(&path)?.starts_with(b"\x7fELF") {
            continue;
        }
        for line in output(Command::new("objdump").arg("-p").arg(&path).env("LC_ALL", "C"))?.lines() {
            let (is_allowed, needed) = match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["NEEDED", name] => {
                    (SYSTEM.iter().any(|start| name.starts_with(start)) || prefix.join("lib").join(name).exists(), name)
                }
                [hash, _, _, version] if hash.starts_with("0x") => (is_old_enough(version), version),
                _ => continue,
            };
            ensure!(is_allowed, "{} needs {needed}, which manylinux_2_{MINOR} does not have", path.display());
        }
    }
    Ok(())
}

fn is_old_enough(version: &str) -> bool {
    let (library, numbers) = version.split_once('_').unwrap_or_default();
    let numbers: Result<Vec<u32>, _> = numbers.split('.').map(str::parse).collect();
    numbers.is_ok_and(|numbers| NEWEST.iter().any(|(name, newest)| *name == library && numbers[..] <= **newest))
}
