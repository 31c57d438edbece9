//! The files of a wheel. `packages/backend.py` packs them.

use super::{DESCRIPTION, SUMMARY, VERSION};
use crate::install::{Build, LAUNCHERS, WRAPPERS, vacant, write};
use crate::{root, run};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// pip puts what is here under the environment's prefix, where mpi4py looks for a library.
pub fn prefix(unpacked: &Path) -> PathBuf {
    unpacked.join(format!("rampion-{VERSION}.data/data"))
}

/// Makes a wheel of the install at [`prefix`].
pub fn finish(build: &Build, unpacked: &Path, platform: &str) -> Result<()> {
    // Packing makes each link a copy, and these would be nine copies of the program.
    for command in LAUNCHERS.iter().chain(WRAPPERS) {
        let link = vacant(&prefix(unpacked).join("bin").join(command))?;
        run(build.cc().args(["-Os", "-s"]).arg(root().join("packages/link.c")).arg("-o").arg(link))?;
    }
    let info = unpacked.join(format!("rampion-{VERSION}.dist-info"));
    let fields =
        format!("Name: rampion\nVersion: {VERSION}\nSummary: {SUMMARY}\nLicense: {}", env!("CARGO_PKG_LICENSE"));
    write(&info.join("METADATA"), &format!("Metadata-Version: 2.1\n{fields}\n\n{DESCRIPTION}"))?;
    let fields = format!("Generator: xtask\nRoot-Is-Purelib: false\nTag: py3-none-{platform}");
    write(&info.join("WHEEL"), &format!("Wheel-Version: 1.0\n{fields}\n"))
}
