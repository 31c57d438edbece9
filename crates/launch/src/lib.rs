//! `mpiexec`: turns a command line into a plan, starts a tree of agents to carry it out, and supervises the job.
//!
//! ```text
//! supervisor ── head agent ── ssh or srun ── agent ── ssh or srun ── agent
//!                   │                          │                       │
//!                 ranks                      ranks                   ranks
//! ```
//!
//! Invariants:
//! - Only the supervisor prints, and it reports the first failure alone. Agents never block on the user's terminal.
//! - Nothing listens on a network. Secrets travel on the agents' standard input, never in a command line.
//! - Every process has one thread and sleeps in `poll`. A slow reader of the output slows the ranks, not memory.
//! - An agent that loses its parent kills all below it, and each agent has a parent process that does so if it dies.
//! - The tree is set up apart from any job, and messages name their job, so one tree can run several.

mod agent;
mod binding;
mod diagnosis;
mod hosts;
mod link;
mod message;
mod options;
mod placement;
mod process;
mod profile;
mod supervisor;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub use agent::serve_parent as agent;
pub use diagnosis::ps::ps;
use options::Request;
pub use options::flags;
use rampion_base::{ErrorClass, OrFail, Result, ensure};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The only argument of an agent. It must work under any of the program's names, since they may be copies.
pub const AGENT_FLAG: &str = "--rampion-agent";

/// Runs `mpiexec` with these arguments. The process must have one thread.
pub fn mpiexec(arguments: Vec<OsString>) -> Result<ExitCode> {
    match options::parse(arguments)? {
        Request::Print(text) => {
            std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes())
                .or_fail(ErrorClass::Io, "cannot print")?;
            Ok(ExitCode::SUCCESS)
        }
        Request::Run(options) => supervisor::run(*options),
    }
}

/// Serves the spawns of the process that started this one, until it and all its descendants have ended.
pub fn spawner() -> Result<ExitCode> {
    supervisor::serve_client()
}

/// The hosts of a list as `-H` takes it, each once.
pub fn host_names(list: &str) -> Result<Vec<String>> {
    let mut seen = std::collections::HashSet::new();
    Ok(hosts::parse_list(list)?.into_iter().map(|host| host.name).filter(|name| seen.insert(name.clone())).collect())
}

fn executable() -> Result<PathBuf> {
    std::env::current_exe().or_fail(ErrorClass::Other, "cannot find Rampion's own program")
}

/// The directory that holds Rampion's `bin`, `lib` and `include`.
pub fn prefix() -> Result<PathBuf> {
    Ok(executable()?.ancestors().nth(2).unwrap_or("/".as_ref()).to_owned())
}

/// The [`prefix`], for a command that needs the C libraries. `cargo install` gives the launcher without them.
pub fn prefix_with_libraries() -> Result<PathBuf> {
    let prefix = prefix()?;
    let lib = prefix.join("lib");
    ensure!(
        rampion_foreign::holds_libraries(&lib),
        Other,
        "{} lacks Rampion's C libraries; {GET_LIBRARIES}",
        lib.display()
    );
    Ok(prefix)
}

const GET_LIBRARIES: &str = "`cargo install` gives only the launcher, for Rust programs. For the rest, install \
    Rampion's wheel, tarball or .deb, or run `cargo xtask install --prefix DIR` in its source";
