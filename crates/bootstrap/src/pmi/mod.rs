//! Joining a job that another launcher started: Slurm's `srun`, Hydra, Flux or Open MPI's `mpirun`.
//!
//! All that these offer is a [`Store`] of keys and values, and a fence. The rest is built on that:
//! 1. Rank 0 publishes the job's key.
//! 2. Ranks [`meet`] those that they can share memory with. Each such group is a host, whatever the launcher says.
//! 3. A host's ranks pool what they have to say on a [`board`], and the lowest of them alone uses the store. So a
//!    host reads one record from each other host, however many ranks they have.

mod board;
mod detect;
mod exit;
mod meet;
mod pmix;
mod survey;
mod watch;
mod wire;

#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rampion_base::{ErrorClass, OrFail, Result, ensure};

use crate::flush_c_streams;
use crate::protocol::Identity;
use crate::table::{Draft, Entry, Group, Table};
use board::Board;
use detect::{Route, Variables};

/// How long a rank that is not the first to fail leaves the launcher to end it, and to report the first.
const PATIENCE: Duration = Duration::from_secs(3);

/// What a launcher tells a rank about itself.
#[derive(Clone, Copy, Debug)]
struct Place {
    rank: u32,
    size: u32,
    app_number: u32,
    universe_size: u32,
}

/// A launcher's service to its ranks.
trait Store: Debug + Send + Sync {
    /// Publishes a value under a key that this rank has not used before.
    fn put(&self, key: &str, value: &[u8]) -> Result;
    /// Waits for every rank, and makes what they put visible.
    fn fence(&self) -> Result;
    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>>;
    /// Asks the launcher to end the job.
    fn abort(&self, status: u8);
    /// Says whether this rank is using MPI, and so whether its exit is a failure.
    fn set_active(&self, active: bool);
}

/// A rank's membership of a job that another launcher started.
#[derive(Debug)]
pub struct Pmi {
    store: Arc<dyn Store>,
    board: Board,
    memory: OwnedFd,
    local_index: u32,
    ancestor: Option<u32>,
    ignores_deaths: bool,
}

impl Pmi {
    /// A launcher that cannot be reached counts too, so that joining says what is wrong.
    pub fn is_offered() -> bool {
        !matches!(Variables::of_process().route(), Ok(None))
    }

    /// Waits for all the job's ranks. Returns `None` if no launcher started this process as a rank.
    pub fn join() -> Result<Option<(Self, Identity)>> {
        let variables = Variables::of_process();
        let Some(route) = variables.route()? else { return Ok(None) };
        route.hide_from_children();
        let (store, place) = match &route {
            Route::Descriptor(descriptor) => wire::inherit(*descriptor, &variables)?,
            Route::Port { address, id } => wire::dial(address, id)?,
            Route::Pmix { .. } => pmix::connect(&variables)?,
        };
        let name = variables.host_name(&route);
        let joined = Self::join_through(store.clone(), place, name.clone());
        // The others are waiting in a fence, and not every launcher would end them.
        let (mut pmi, identity) = joined.unwrap_or_else(|cause| {
            crate::print(&format!("rank {} on {name}: cannot join the job: {cause}", place.rank));
            end_job(&*store, 1);
            crate::exit(1)
        });
        // PMIx's servers end the job themselves. Hydra may hang after an exit, and Slurm's pmi2 ignores even a death.
        if place.size > 1 && !matches!(route, Route::Pmix { .. }) {
            watch::own_exit(&pmi, &identity);
        }
        if variables.is_slurm_pmi2(&route) {
            pmi.ignores_deaths = true;
            watch::neighbours(&pmi, &identity);
        }
        Ok(Some((pmi, identity)))
    }

    fn join_through(store: Arc<dyn Store>, place: Place, name: String) -> Result<(Self, Identity)> {
        let Place { rank, size, app_number, universe_size } = place;
        ensure!(
            rank < size,
            Other,
            "the launcher calls this process rank {rank} of {size}; look for PMI_* variables left by another job"
        );
        if rank == 0 {
            store.put("key", &crate::random::<32>()?)?;
        }
        store.fence()?;
        let key = store.get(0, "key")?[..].try_into().or_fail(ErrorClass::Other, "the job's key is garbled")?;

        let survey = survey::take(&*store, place, &key, name)?;
        let (hosts, crowded, ancestor) = (survey.host_map(size)?, survey.crowded(), survey.ancestor());
        let local_index = hosts.local_index(rank);
        let pmi =
            Self { store, board: survey.board, memory: survey.memory, local_index, ancestor, ignores_deaths: false };
        Ok((
            pmi,
            Identity {
                is_tolerant: false,
                rank,
                app_number,
                universe_size: universe_size.max(size),
                key,
                crowded,
                hosts,
                invitation: None,
            },
        ))
    }

    pub fn memory(&self) -> Result<OwnedFd> {
        self.memory.try_clone().or_fail(ErrorClass::Other, "cannot open the host's shared memory")
    }

    /// The nearest process from which all this host's ranks descend.
    pub fn ancestor(&self) -> Option<u32> {
        self.ancestor
    }

    /// Whether the launcher lets a job run on when a signal has killed a rank.
    pub fn ignores_deaths(&self) -> bool {
        self.ignores_deaths
    }

    pub fn exchange(&mut self, host: u32, mine: Entry) -> Result<(Table, Vec<Group>)> {
        self.board.post(&mine)?;
        // This also keeps a fence from starting while a neighbour reconnects, which would confuse a PMIx server.
        self.board.await_members();
        let (entries, mut local) = (self.board.read_posts()?, Draft::default());
        self.board.members().iter().zip(entries).for_each(|(rank, entry)| local.add(host, *rank, entry));
        let hosts = self.board.gather(&*self.store, local)?;
        let whole = hosts.map(|hosts| hosts.into_iter().map(|(_, draft)| draft).fold(Draft::default(), Draft::merge));
        self.board.publish(whole)
    }

    pub fn notice(&self, text: &str) {
        if self.board.bulletin().is_first_to_say(text) {
            crate::print(text);
        }
    }

    /// Prints the message, unless a neighbour is already ending the job, and has the launcher end every rank.
    pub fn abort(&self, status: u8, message: &str) {
        flush_c_streams();
        if !self.board.bulletin().is_first_to_fail() {
            std::thread::sleep(PATIENCE);
        }
        crate::print(message);
        end_job(&*self.store, status);
    }

    /// Gives the launcher time to learn why a peer was lost.
    pub fn await_end(&self) {
        std::thread::sleep(PATIENCE);
    }

    pub fn set_active(&self, active: bool) {
        self.board.bulletin().set_finalized(self.local_index, !active);
        self.store.set_active(active);
    }
}

fn end_job(store: &dyn Store, status: u8) {
    flush_c_streams();
    // Launchers drop the output that they have not yet read when an abort arrives.
    for _ in 0..100 {
        let unread = |descriptor| {
            let is_pipe = rustix::fs::fstat(descriptor).is_ok_and(|stat| stat.st_mode & libc::S_IFMT == libc::S_IFIFO);
            is_pipe && rustix::io::ioctl_fionread(descriptor).is_ok_and(|bytes| bytes > 0)
        };
        std::thread::sleep(Duration::from_millis(10));
        if !unread(rustix::stdio::stdout()) && !unread(rustix::stdio::stderr()) {
            break;
        }
    }
    store.abort(status);
}
