//! An agent's share of one job: its ranks, and what became of each.

mod news;
mod stalls;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_bootstrap::protocol::{Identity, Reply, Request, Ticket};
use rampion_bootstrap::{Connection, new_host_memory};
use rampion_os::affinity::Cpus;
use rampion_os::topology::Topology;
use rustix::process::{Rlimit, WaitStatus};

use super::backtrace;
use super::connections::Connections;
use super::program::{Prepared, rank_variables};
use super::streams::Streams;
use crate::link::{Frame, Link};
use crate::message::{Failure, Input, Part, Plan, RankId, Round, Stream, Up};
use crate::process::{self, Spawn, signal_name};
use news::Hearing;

/// How long a wrapper has to pass on the status of an MPI process that died under it.
const WRAPPER_TICKS: u32 = 2;

pub struct Job {
    plan: Plan,
    host: u32,
    first_local: u32,
    ranks: Vec<Rank>,
    started: usize,
    by_pid: HashMap<i32, usize>,
    /// By program, for those that run here.
    prepared: HashMap<usize, Prepared>,
    crowded: bool,
    rounds: u32,
    /// By round, with the number of times that each was handed out.
    memories: HashMap<u32, (Rc<OwnedFd>, u32)>,
    /// Only the first crash is reported, and looking up its names is slow.
    has_crashed: bool,
    /// Kept, since all the ranks may make the same mistake.
    modules: backtrace::Modules,
    no_input: File,
    stalls: stalls::Stalls,
    /// The deaths and revocations so far, for ranks that start late.
    past_news: Vec<(Round, Frame)>,
}

#[derive(Default)]
struct Rank {
    number: u32,
    cpus: Option<Cpus>,
    /// The connection and the id of the process that has joined as this rank, which may be behind a wrapper.
    member: Option<(u64, i32)>,
    rounds: u32,
    in_mpi: bool,
    hearing: Hearing,
    crash: Option<Failure>,
    /// Ticks since its MPI process went away without finalizing.
    missing_for: Option<u32>,
}

impl Job {
    pub fn new(
        plan: Plan,
        host: u32,
        locals: Range<u32>,
        at_home: bool,
        streams: &mut Streams,
    ) -> Result<Self, Failure> {
        let name = plan.hosts.name(host);
        let refuse = |cause: &dyn std::fmt::Display| Failure::new(1, format_args!("on {name}: {cause}"));
        let all: Vec<_> = (0..plan.hosts.ranks_on(host)).map(|local| plan.hosts.rank_at(host, local)).collect();
        let topology = Topology::allowed().map_err(|cause| refuse(&cause))?;
        let bindings = plan.binding.assign(&topology, &all).map_err(|cause| refuse(&cause))?;
        let in_use: Cpus = bindings.iter().flat_map(|cpus| cpus.as_ref().unwrap_or(topology.cpus()).iter()).collect();
        let within_quota = || std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        let crowded = all.len() > in_use.len() || all.len() > 1 && all.len() > within_quota();

        let ranks = all.into_iter().zip(bindings).skip(locals.start as usize).take(locals.len());
        let ranks: Vec<_> = ranks.map(|(number, cpus)| Rank { number, cpus, ..Rank::default() }).collect();
        let mut prepared = HashMap::new();
        for rank in &ranks {
            let index = plan.program_of(rank.number);
            if let Entry::Vacant(entry) = prepared.entry(index) {
                entry.insert(Prepared::new(&plan, &plan.programs[index], name, at_home)?);
            }
            if plan.input == Input::ForwardedTo(rank.number) {
                streams.expect_input().map_err(|cause| refuse(&cause))?;
            }
        }
        Ok(Self {
            no_input: File::open("/dev/null").map_err(|cause| refuse(&format_args!("/dev/null: {cause}")))?,
            plan,
            host,
            first_local: locals.start,
            ranks,
            started: 0,
            by_pid: HashMap::new(),
            prepared,
            crowded,
            rounds: 0,
            memories: HashMap::new(),
            has_crashed: false,
            modules: Default::default(),
            stalls: Default::default(),
            past_news: Vec::new(),
        })
    }

    fn id(&self, rank: u32) -> RankId {
        RankId { job: self.plan.job, rank }
    }

    fn index_of(&self, rank: u32) -> Option<usize> {
        let hosts = &self.plan.hosts;
        let local = (rank < hosts.size() && hosts.host_of(rank) == self.host).then(|| hosts.local_index(rank))?;
        Some(local.checked_sub(self.first_local)? as usize).filter(|index| *index < self.ranks.len())
    }

    pub fn running(&self) -> usize {
        self.by_pid.len() + self.ranks.len() - self.started
    }

    pub fn is_starting(&self) -> bool {
        self.started < self.ranks.len()
    }

    pub fn stop_starting(&mut self, parent: &mut Link) {
        for rank in &self.ranks[self.started..] {
            parent.send(&Up::Exited { rank: self.id(rank.number), rounds: 0 });
        }
        self.started = self.ranks.len();
    }

    pub fn start_next(
        &mut self,
        connections: &Connections,
        streams: &mut Streams,
        file_limit: Rlimit,
        parent: &mut Link,
    ) -> Result<(), Failure> {
        let Rank { number, ref cpus, .. } = self.ranks[self.started];
        let program = &self.prepared[&self.plan.program_of(number)];
        if self.plan.report_bindings {
            let cpus = cpus.as_ref().map_or("is not bound".to_owned(), |cpus| format!("is bound to CPUs {cpus}"));
            parent.send(&Up::Notice(format!("{} {cpus}", self.plan.describe(number))));
        }
        let (address, secret) = connections.credentials();
        let variables = rank_variables(&self.plan, &Ticket { address, secret, job: self.plan.job, rank: number });
        let forwarded = (self.plan.input == Input::ForwardedTo(number)).then(|| streams.input_for_rank()).flatten();
        let inherits = self.plan.input == Input::Inherited && number == 0;
        let mut start = || {
            Spawn {
                program: &program.path,
                arguments: &program.arguments,
                environment: [&program.environment, &variables],
                directory: program.directory.as_deref(),
                input: (!inherits).then(|| forwarded.as_ref().map_or(self.no_input.as_fd(), AsFd::as_fd)),
                output: streams.open_output(self.id(number), Stream::Out)?.as_fd(),
                errors: streams.open_output(self.id(number), Stream::Err)?.as_fd(),
                cpus: cpus.as_ref(),
                file_limit,
            }
            .start()
        };
        let pid = start().map_err(|cause| {
            let (name, host) = (program.arguments[0].to_string_lossy(), self.plan.host_name(number));
            // The file was there a moment ago.
            let is_missing = cause.kind() == std::io::ErrorKind::NotFound;
            let why = if is_missing {
                "its interpreter or loader is missing; check its #! line, or which system it was built for".to_owned()
            } else {
                cause.to_string()
            };
            Failure::new(126, format_args!("cannot run {name} on {host}: {why}"))
        })?;
        // Until now the terminal was left to ssh, which may have asked for a password.
        if forwarded.is_some() {
            parent.send(&Up::InputWanted);
        }
        self.by_pid.insert(pid.as_raw_pid(), self.started);
        self.started += 1;
        Ok(())
    }

    pub fn signal(&self, signal: i32) {
        for (pid, index) in &self.by_pid {
            match (signal, self.ranks[*index].member) {
                // These are meant for the program, and would kill a wrapper or a helper.
                (libc::SIGUSR1 | libc::SIGUSR2 | libc::SIGALRM, member) => {
                    process::kill(member.map_or(*pid, |(_, pid)| pid), signal);
                }
                _ => process::kill(-pid, signal),
            }
        }
    }

    /// The rank that was started as this process, and its connection.
    pub fn rank_with(&self, pid: i32) -> Option<(RankId, Option<u64>)> {
        let number = self.ranks[*self.by_pid.get(&pid)?].number;
        Some((self.id(number), self.connection_of(number)))
    }

    pub fn connection_of(&self, rank: u32) -> Option<u64> {
        self.ranks[self.index_of(rank)?].member.map(|(connection, _)| connection)
    }

    pub fn connections_in(&self, round: u32) -> impl Iterator<Item = u64> {
        self.ranks.iter().filter(move |rank| rank.rounds == round + 1).filter_map(|rank| Some(rank.member?.0))
    }

    /// Makes a process the rank, unless another is, and returns its round.
    pub fn admit(&mut self, number: u32, connection: u64, pid: i32, parent: &mut Link) -> Option<(Identity, u32)> {
        let index = self.index_of(number).filter(|index| self.ranks[*index].member.is_none())?;
        if self.ranks[index].missing_for.is_some() {
            self.report_missing(index, parent);
        }
        let (rank, plan) = (&mut self.ranks[index], &self.plan);
        let round = rank.rounds;
        (rank.member, rank.in_mpi, rank.rounds) = (Some((connection, pid)), true, round + 1);
        rank.hearing = Hearing::Deaf;
        if round == self.rounds {
            self.rounds += 1;
            parent.send(&Up::Joined(Round { job: plan.job, number: round }));
        }
        // A late message from one round must not be taken for the next one's.
        let mut key = plan.key;
        key.iter_mut().zip(round.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
        let (app_number, hosts) = (plan.program_of(number) as u32, plan.hosts.clone());
        let (universe_size, crowded, is_tolerant) = (plan.universe_size, self.crowded, plan.is_tolerant);
        let invitation = plan.invitation.clone().filter(|_| round == 0);
        Some((
            Identity { rank: number, app_number, universe_size, key, crowded, is_tolerant, hosts, invitation },
            round,
        ))
    }

    /// The host's memory for a round. An agent that serves `part` of the host gets it from its parent.
    pub fn memory(&mut self, round: u32, part: Option<&Part>) -> Result<Rc<OwnedFd>> {
        if let Some(part) = part {
            let connection = Connection::open(part.address).or_fail(ErrorClass::Other, "lost the host's agent")?;
            let (_, memory) = connection.ask(&Request::Memory { secret: part.secret, job: self.plan.job, round })?;
            return memory
                .map(Rc::new)
                .ok_or_else(|| error!(Other, "cannot receive the host's shared memory; is `ulimit -n` too low?"));
        }
        // An earlier round's memory is let go once every rank of the host has it.
        let takers = self.plan.hosts.ranks_on(self.host);
        self.memories.retain(|earlier, (_, taken)| *earlier >= round || *taken < takers);
        let (memory, taken) = match self.memories.entry(round) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert((Rc::new(new_host_memory()?), 0)),
        };
        *taken += 1;
        Ok(memory.clone())
    }

    pub fn serve(&mut self, number: u32, request: Request, parent: &mut Link) -> Option<Reply> {
        let (index, who) = (self.index_of(number)?, || self.plan.describe(number));
        let reporter = self.id(number);
        let rank = &mut self.ranks[index];
        match request {
            Request::Finalize => rank.in_mpi = false,
            Request::Stall(stall) => self.note_stall(index, stall.map(|stall| *stall), parent),
            Request::Confirm(question) => self.note_confirmation(index, question, parent),
            Request::Resume => rank.in_mpi = true,
            Request::Notice(text) => parent.send(&Up::Notice(text)),
            Request::Place(order) => parent.send(&Up::Place { parent: reporter, order }),
            Request::Launch { job, invitation } => parent.send(&Up::Launch { job, invitation }),
            Request::Exchange(entry) => {
                parent.send(&Up::Contribution { round: self.round_of(index), rank: number, entry });
            }
            Request::Motion(motion) => parent.send(&Up::Motion { round: self.round_of(index), rank: number, motion }),
            Request::Abort { status, message } => {
                parent.send(&Up::Failed(Failure::new(status, format_args!("{}: {message}", who()))));
            }
            Request::LostPeer { rank: peer, reason } => parent.send(&Up::LostPeer { reporter, peer, reason }),
            // It is reported when the process has gone, so that its core dump is not cut short.
            Request::Crash { signal, address, frames } => {
                let mut message = format!("{} was killed by {}", who(), signal_name(signal));
                message.extend(address.map(|address| format!(" at address {address:#x}")));
                if !std::mem::replace(&mut self.has_crashed, true) {
                    message += &backtrace::describe(rank.member?.1, &frames);
                }
                rank.crash = Some(Failure::new(128 + signal as u8 % 128, message));
                return Some(Reply::Done);
            }
            Request::Locate(frames) => {
                let place = self.modules.caller_of_mpi(rank.member?.1, &frames);
                return Some(Reply::Located(place.filter(|place| place.starts_with("at "))));
            }
            Request::Join(_) | Request::Listen(_) | Request::Memory { .. } | Request::Record { .. } => {}
        }
        None
    }

    pub fn disconnected(&mut self, number: u32, parent: &mut Link) {
        if let Some(index) = self.index_of(number) {
            self.note_stall(index, None, parent);
            let rank = &mut self.ranks[index];
            rank.member = None;
            rank.missing_for = rank.in_mpi.then_some(0);
        }
    }

    pub fn tick(&mut self, parent: &mut Link) {
        self.review_stalls(parent);
        for index in self.by_pid.values().copied().collect::<Vec<_>>() {
            let missing_for = &mut self.ranks[index].missing_for;
            *missing_for = missing_for.map(|ticks| ticks + 1);
            if *missing_for == Some(WRAPPER_TICKS) {
                self.report_missing(index, parent);
            }
        }
    }

    fn report_missing(&mut self, index: usize, parent: &mut Link) {
        let rank = &mut self.ranks[index];
        rank.missing_for = None;
        let message =
            format!("the MPI process of {} ended without calling MPI_Finalize", self.plan.describe(rank.number));
        let failure = rank.crash.take().unwrap_or_else(|| Failure::new(1, message));
        self.report(index, failure, parent);
    }

    pub fn ended(&mut self, pid: i32, status: WaitStatus, parent: &mut Link) {
        let Some(index) = self.by_pid.remove(&pid) else { return };
        let (rank, code) = (&mut self.ranks[index], process::shell_status(status));
        if code != 0 || rank.in_mpi {
            let failure = rank.crash.take().unwrap_or_else(|| {
                let remark = match status.terminating_signal() {
                    Some(libc::SIGKILL) => "; if nobody sent it, the host or the job ran out of memory",
                    None if rank.in_mpi => " without calling MPI_Finalize",
                    _ => "",
                };
                let who = self.plan.describe(rank.number);
                Failure::new(code.max(1), format_args!("{who} {}{remark}", process::describe(status)))
            });
            let ends_job = rank.in_mpi || rank.rounds == 0 || status.signaled();
            self.report(index, Failure { ends_job, ..failure }, parent);
        }
        let Rank { number, rounds, .. } = self.ranks[index];
        parent.send(&Up::Exited { rank: self.id(number), rounds });
    }
}
