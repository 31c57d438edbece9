//! Starting another job. The launcher first places it and finds its programs, so that a mistake starts nothing.

use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rampion_base::settings::JOB_VARIABLE;
use rampion_base::{ErrorClass, OrFail, Result, error};

use crate::protocol::{Order, Placed, Reply, Request, SPAWNER_FLAG};
use crate::{Connection, Job};

impl Job {
    /// What the process that spawned this job gave to [`launch`](Self::launch).
    pub fn invitation(&self) -> Option<&[u8]> {
        self.identity.invitation.as_ref().map(|bytes| &bytes[..])
    }

    /// A job that is placed waits for [`launch`](Self::launch).
    pub fn place(&self, order: Order) -> Result<Placed> {
        match self.spawner()?.ask(&Request::Place(order))?.0 {
            Reply::Placed(placed) => placed.map_err(|why| error!(Spawn, "{why}")),
            other => Err(error!(Intern, "mpiexec answered a spawn with {other:?}")),
        }
    }

    /// With no invitation, the job is called off.
    pub fn launch(&self, placed: Placed, invitation: Option<Vec<u8>>) -> Result {
        self.spawner()?.send(&Request::Launch { job: placed.job, invitation: invitation.map(Into::into) })
    }

    fn spawner(&self) -> Result<&Connection> {
        if let Some(connection) = self.agent().map(|agent| agent.connection()).or(self.spawner.get()) {
            return Ok(connection);
        }
        let program = launcher_program();
        let start = || {
            let (near, far) = UnixStream::pair()?;
            // It lasts as long as this process, so there is nothing to reap.
            Command::new(&program).arg(SPAWNER_FLAG).env_remove(JOB_VARIABLE).stdin(OwnedFd::from(far)).spawn()?;
            Ok::<_, std::io::Error>(Connection::over(near))
        };
        let connection = start().or_fail(ErrorClass::Spawn, format_args!("cannot run {}", program.display()))?;
        Ok(self.spawner.get_or_init(|| connection))
    }
}

/// The launcher that was installed with this library. A program that has Rampion linked into it relies on `PATH`.
fn launcher_program() -> PathBuf {
    // SAFETY: zeroes are a valid `Dl_info`, and on success its name is a C string that lives as long as this library.
    let library = unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        let known = libc::dladdr(launcher_program as *const _, &mut found) != 0 && !found.dli_fname.is_null();
        known.then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes())))
    };
    let beside = library.and_then(|library| library.canonicalize().ok()?.parent()?.parent().map(Path::to_owned));
    beside.map(|prefix| prefix.join("bin/rampion")).filter(|path| path.exists()).unwrap_or_else(|| "rampion".into())
}
