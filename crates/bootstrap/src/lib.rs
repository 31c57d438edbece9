//! How a rank finds its job, and tells the launcher what became of it.
//!
//! Invariants:
//! - Under Rampion's own launcher, joining waits for no other rank, opens no network socket and resolves no name.
//! - A rank inherits nothing but a variable, so wrapper scripts may close descriptors. The agent gives each rank to
//!   one process at a time; any other that inherited the variable runs alone.
//! - A failure is reported by the launcher, once. A rank prints only when it has no launcher to tell.

mod agent;
mod crash;
pub mod faults;
mod hosts;
mod pmi;
pub mod protocol;
mod spawn;
pub mod stall;
pub mod table;

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::Duration;

use rampion_base::{ErrorClass, OrFail, Result, settings};
use rampion_os::memory::anonymous_file;

use agent::Agent;
pub use agent::Connection;
pub use hosts::HostMap;
use pmi::Pmi;
use protocol::{Identity, Reply, Request};
use table::{Draft, Entry, Group, Table};

/// How long a spawner has to report why a child was lost, and to end this process.
const SPAWNER_DELAY: Duration = Duration::from_secs(3);

/// This process's place in its job. A process joins once and keeps it for life.
#[derive(Debug)]
pub struct Job {
    identity: Identity,
    launcher: Launcher,
    /// The launcher that this process started in order to spawn, having no agent.
    spawner: OnceLock<Connection>,
}

#[derive(Debug)]
enum Launcher {
    /// A singleton.
    None,
    Agent(Agent),
    /// Slurm, Hydra or another MPI's `mpirun`.
    Pmi(Pmi),
}

impl Job {
    fn new(identity: Identity, launcher: Launcher) -> Self {
        Self { identity, launcher, spawner: OnceLock::new() }
    }

    /// Checks the settings, finds the job, and installs the crash handler.
    pub fn join() -> Result<Self> {
        let settings = settings::load()?;
        let job = match std::env::var(settings::JOB_VARIABLE) {
            Ok(ticket) => match Agent::join(&ticket)? {
                Some((agent, identity)) => Self::new(identity, Launcher::Agent(agent)),
                None => Self::alone()?,
            },
            Err(_) => match Pmi::join()? {
                Some((pmi, identity)) => Self::new(identity, Launcher::Pmi(pmi)),
                None => Self::alone()?,
            },
        };
        if settings.fault_tolerance.0 && job.pmi().is_some() {
            job.notice("fault tolerance is off, because it needs Rampion's mpiexec");
        }
        if settings.backtrace {
            crash::install(job.agent().map(Agent::socket));
        }
        Ok(job)
    }

    /// Whether a launcher seems to have started this process as a rank. It joins nothing.
    pub fn is_launched() -> bool {
        std::env::var_os(settings::JOB_VARIABLE).is_some() || Pmi::is_offered()
    }

    /// A job of this process alone, whatever started it.
    pub fn alone() -> Result<Self> {
        let hosts = HostMap::from_runs(vec![host_name()], &[(0, 1)], 1)?;
        let identity = Identity {
            rank: 0,
            app_number: 0,
            universe_size: 1,
            key: random()?,
            crowded: false,
            is_tolerant: false,
            hosts,
            invitation: None,
        };
        Ok(Self::new(identity, Launcher::None))
    }

    fn agent(&self) -> Option<&Agent> {
        match &self.launcher {
            Launcher::Agent(agent) => Some(agent),
            _ => None,
        }
    }

    fn pmi(&self) -> Option<&Pmi> {
        match &self.launcher {
            Launcher::Pmi(pmi) => Some(pmi),
            _ => None,
        }
    }

    pub fn rank(&self) -> u32 {
        self.identity.rank
    }

    pub fn size(&self) -> u32 {
        self.identity.hosts.size()
    }

    /// A secret that only this job's ranks know.
    pub fn key(&self) -> &[u8; 32] {
        &self.identity.key
    }

    /// Which of the command line's programs this rank runs.
    pub fn app_number(&self) -> u32 {
        self.identity.app_number
    }

    /// How many ranks the job's hosts have slots for; at least [`size`](Self::size).
    pub fn universe_size(&self) -> u32 {
        self.identity.universe_size
    }

    pub fn hosts(&self) -> &HostMap {
        &self.identity.hosts
    }

    /// Whether this host's ranks outnumber the CPUs that affinity and cgroup quota allow the job.
    pub fn crowded(&self) -> bool {
        self.identity.crowded
    }

    /// A memfd, empty at first, that this host's ranks share.
    pub fn host_memory(&self) -> Result<OwnedFd> {
        match &self.launcher {
            Launcher::Agent(agent) => agent.memory(),
            Launcher::Pmi(pmi) => pmi.memory(),
            Launcher::None => new_host_memory(),
        }
    }

    /// An ancestor of all this host's ranks, to name in `PR_SET_PTRACER`.
    pub fn agent_pid(&self) -> Option<u32> {
        self.agent().map(Agent::pid).or_else(|| self.pmi()?.ancestor())
    }

    /// Gives every rank what each one passed. It waits for all of them.
    pub fn exchange(&mut self, mine: Entry) -> Result<(Table, Vec<Group>)> {
        let Identity { rank, hosts, .. } = &self.identity;
        match &mut self.launcher {
            Launcher::Pmi(pmi) => pmi.exchange(hosts.host_of(*rank), mine),
            Launcher::Agent(agent) => agent.exchange(mine, hosts.size()),
            Launcher::None => {
                let mut draft = Draft::default();
                draft.add(0, 0, mine);
                Table::of(draft)
            }
        }
    }

    /// A rank on the next host, if this one must keep a connection to it; one on the previous host then connects here.
    /// A launcher that ignores deaths leaves it to the ranks to notice one, and a host may lose all of its at once.
    pub fn sentry(&self) -> Option<u32> {
        let (hosts, pmi) = (self.hosts(), self.pmi()?);
        (pmi.ignores_deaths() && hosts.count() > 1 && hosts.local_index(self.rank()) == 0)
            .then(|| hosts.rank_at((hosts.host_of(self.rank()) + 1) % hosts.count(), 0))
    }

    /// The memory in which this rank is to record a profile, if it can have any.
    pub fn profile_record(&self) -> Option<OwnedFd> {
        // A process that a rank started inherits the setting, and is no part of the profile.
        if std::env::var_os(settings::JOB_VARIABLE).is_none() {
            self.notice("RAMPION_PROFILE is ignored: a profile needs Rampion's mpiexec");
        }
        let request = Request::Record { ranks: self.size(), has_timeline: settings::get().trace };
        self.agent()?.connection().ask(&request).ok()?.1
    }

    /// The source line of the MPI call that this thread is in, as in "at solver.c:19", if the agent can find it.
    pub fn locate_call(&self) -> Option<String> {
        match self.agent()?.connection().ask(&Request::Locate(rampion_os::stack::callers())).ok()?.0 {
            Reply::Located(place) => place,
            _ => None,
        }
    }

    /// Sends a request if there is an agent to take it.
    fn tell(&self, request: &Request) -> bool {
        self.agent().is_some_and(|agent| agent.send(request).is_ok())
    }

    /// A warning, which the launcher prints once however many ranks send it.
    pub fn notice(&self, text: &str) {
        if let Some(pmi) = self.pmi() {
            pmi.notice(text);
        } else if !self.tell(&Request::Notice(text.to_owned())) {
            print(text);
        }
    }

    /// Ends the job. The message follows "rank 3 on node7: ".
    pub fn abort(&self, status: i32, message: &str) -> ! {
        // Only the low byte reaches the shell, and a failure must not look like success.
        let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
        if !self.tell(&Request::Abort { status, message: message.to_owned() }) {
            let host = self.hosts().name(self.hosts().host_of(self.rank()));
            let message = format!("rank {} on {host}: {message}", self.rank());
            match self.pmi() {
                Some(pmi) => pmi.abort(status, &message),
                None => print(&message),
            }
        }
        exit(status)
    }

    /// Ends the job because `rank` cannot be reached. The launcher reports the real cause instead, if it learns one.
    /// A number past the last rank is a process of another job.
    pub fn lost_peer(&self, rank: u32, reason: &str) -> ! {
        if let Some(agent) = self.agent()
            && agent.send(&Request::LostPeer { rank, reason: reason.to_owned() }).is_ok()
        {
            // Exiting would make this rank's own peers report it in turn.
            agent.await_end();
        }
        self.pmi().inspect(|pmi| pmi.await_end());
        if rank < self.size() {
            self.abort(1, &format!("lost rank {rank}: {reason}"))
        }
        self.spawner.get().inspect(|_| std::thread::sleep(SPAWNER_DELAY));
        self.abort(1, &format!("lost a process of another job: {reason}"))
    }

    /// From now on this process may exit without failing the job.
    pub fn finalize(&self) {
        self.set_active(false);
    }

    /// Undoes [`finalize`](Self::finalize), when a new session starts.
    pub fn resume(&self) {
        self.set_active(true);
    }

    fn set_active(&self, active: bool) {
        let request = if active { Request::Resume } else { Request::Finalize };
        self.tell(&request);
        self.pmi().inspect(|pmi| pmi.set_active(active));
        // One that has gone has no children left to tell.
        let _ = self.spawner.get().map(|spawner| spawner.send(&request));
    }
}

/// The program's exit handlers must not run, because they may call MPI.
fn exit(status: u8) -> ! {
    flush_c_streams();
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

fn flush_c_streams() {
    // SAFETY: a null stream flushes every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

fn print(text: &str) {
    // One write keeps the line whole. There is nowhere to report its failure.
    let _ = rustix::io::write(std::io::stderr(), format!("rampion: {text}\n").as_bytes());
}

/// This host's name, as the kernel has it.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Bytes fit for a secret.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    const { assert!(N <= 256, "the kernel fills only so many at once") };
    let mut bytes = [0; N];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .or_fail(ErrorClass::Other, "cannot get random bytes")?;
    Ok(bytes)
}

/// Makes the memory that a host's ranks will share.
pub fn new_host_memory() -> Result<OwnedFd> {
    anonymous_file().or_fail(ErrorClass::NoMem, "cannot make shared memory")
}
