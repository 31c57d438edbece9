//! `rampion doctor PROGRAM`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_foreign::Diagnosis;

/// Fails if the program would not run.
pub fn program(arguments: Vec<OsString>) -> Result<ExitCode> {
    let [name] = &arguments[..] else {
        return Err(error!(Arg, "doctor takes one program or shared library, or -H and hosts"));
    };
    let path = locate(name.as_ref());
    let Diagnosis { built_for, loads, faults } =
        rampion_foreign::diagnose(&rampion_launch::prefix_with_libraries()?, &path)
            .or_fail(ErrorClass::Arg, format!("cannot examine {}", path.display()))?;
    let mut text = if loads.is_empty() {
        format!("{} links to no MPI library that Rampion replaces. It may open one as it runs.\n", path.display())
    } else {
        let built_for = Vec::from_iter(built_for).join(" and for ");
        format!(
            "{} was built for {built_for}.\nUnder mpiexec it loads Rampion's {}.\n",
            path.display(),
            loads.join(", ")
        )
    };
    text.extend(faults.iter().map(|fault| format!("Fault: {fault}.\n")));
    if faults.is_empty() && !loads.is_empty() {
        text += "Every MPI symbol that it and its libraries import is provided.\n";
    }
    crate::print(&text).map(|printed| if faults.is_empty() { printed } else { ExitCode::FAILURE })
}

/// A bare name is a file here, or else a command.
fn locate(name: &Path) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !name.exists() && name.components().count() == 1);
    let found = folders.and_then(|all| std::env::split_paths(&all).map(|it| it.join(name)).find(|it| it.is_file()));
    found.unwrap_or_else(|| name.to_owned())
}
