//! Starts a rank's part in `mpiexec --profile`.

use crate::{Context, Process};
use rampion_base::settings;
use rampion_os::lock;
use rampion_profile::Record;

impl Process {
    /// The call that is starting MPI began at `origin`. This lets go of the lock for a moment.
    pub(crate) fn start_profile(&self, origin: u64) {
        if settings::get().profile.is_none() {
            return;
        }
        match self.job().profile_record().map(Record::open) {
            Some(Ok(record)) => {
                self.engine().time_waits();
                rampion_profile::start(record, self.job().size(), origin, label_of);
            }
            Some(Err(cause)) => self.job().notice(&format!("a rank cannot map its profile (see `ulimit -v`): {cause}")),
            None => {}
        }
    }
}

fn label_of(context: u64) -> Option<String> {
    lock::if_held(|held| {
        let comm = Process::get(held).ok()?.contexts.borrow().get(&Context(context))?.upgrade()?;
        Some(comm.label())
    })?
}
