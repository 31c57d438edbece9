//! The agent: starts the agents below it and its own host's ranks, and relays between them and its parent.

mod backtrace;
mod children;
mod connections;
mod job;
mod program;
mod streams;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_bootstrap::protocol::Reply;
use rustix::process::{Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};

use crate::binding::Shape;
use crate::link::{BACKLOG_LIMIT, Link, Wait, frame};
use crate::message::{Down, Failure, GREETING, Part, Plan, Setup, Up};
use crate::process::{self, Signals};
use children::Children;
use connections::Connections;
use job::Job;
use program::Prepared;
use streams::Streams;

/// Silence is counted in ticks that the agent was awake for, so a job that is suspended loses no host.
const TICK: Duration = Duration::from_secs(1);

/// A rank's output, its errors and its connection; or a child agent's link, errors and connection.
const DESCRIPTORS_EACH: u64 = 3;
const DESCRIPTORS_KEPT: u64 = 32;

/// Runs an agent that speaks to its parent on standard input and output. The process must have one thread.
pub fn serve_parent() -> Result<ExitCode> {
    ensure!(!rustix::termios::isatty(io::stdin()), Arg, "an agent is started by mpiexec, not by hand");
    let signals = Signals::take_over()?;
    if let Some(agent) = process::fork_agent()? {
        // This process only cleans up after an agent that is killed.
        let ended = waitpid(Some(agent), WaitOptions::empty());
        process::kill_descendants();
        return match ended {
            Ok(Some((_, status))) if status.signaled() => Err(error!(Other, "the agent {}", process::describe(status))),
            _ => Ok(ExitCode::SUCCESS),
        };
    }
    let open =
        || Link::new(io::stdin().as_fd().try_clone_to_owned()?, Some(io::stdout().as_fd().try_clone_to_owned()?));
    let mut parent = open().or_fail(ErrorClass::Other, "cannot use standard input and output")?;
    parent.send_frame(GREETING.into());
    parent.send(&crate::VERSION);
    loop {
        parent.flush();
        match parent.receive()? {
            Some(Down::Setup(setup)) => return serve(parent, signals, setup, 0),
            Some(other) => return Err(error!(Intern, "an agent's first message was {other:?}")),
            None => {}
        }
        let mut wait = Wait::new();
        wait.readable(parent.input(), ());
        wait.until(None)?;
        ensure!(parent.fill().is_some(), Other, "an agent lost its parent before it began");
    }
}

/// Serves until told to quit, or until the parent is gone. `terminal_group` is where ssh may ask for a password.
pub fn serve(parent: Link, signals: Signals, setup: Setup, terminal_group: i32) -> Result<ExitCode> {
    let file_limit = getrlimit(Resource::Nofile);
    // Where this is refused, the ranks are split among more agents.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: file_limit.maximum, ..file_limit });
    let mut agent = Agent {
        parent,
        signals,
        children: Children::new(setup.reach.clone(), terminal_group),
        connections: Connections::new()?,
        streams: Streams::new()?,
        jobs: BTreeMap::new(),
        setup,
        file_limit,
        parent_silence: 0,
        quit_in: None,
    };
    let outcome = agent.run();
    agent.jobs.values().for_each(|job| job.signal(libc::SIGKILL));
    process::kill_descendants();
    outcome?;
    agent.streams.drain_all(&mut agent.parent);
    agent.connections.hand_in_records(&mut agent.parent);
    agent.finish_writing().map(|()| ExitCode::SUCCESS)
}

struct Agent {
    setup: Setup,
    parent: Link,
    signals: Signals,
    children: Children,
    connections: Connections,
    streams: Streams,
    jobs: BTreeMap<u32, Job>,
    /// As the agent found it, and as the ranks get it.
    file_limit: Rlimit,
    parent_silence: u32,
    /// Once told to quit, the ticks left for open outputs to end.
    quit_in: Option<u32>,
}

enum Event {
    Parent,
    Signal,
    Caller,
    Request,
    Output,
    Input,
    Child(u32),
}

impl Agent {
    fn run(&mut self) -> Result {
        let outcome = self.begin();
        self.report(outcome);
        let mut tick = Instant::now() + TICK;
        while !self.is_done() {
            while let Some(message) = self.parent.receive()? {
                let outcome = self.obey(message);
                self.report(outcome);
            }
            if self.is_done() {
                break;
            }
            // One rank a turn, so that those already running are answered meanwhile.
            self.start_next_rank();
            let starting = self.jobs.values().any(Job::is_starting);
            for event in self.wait(if starting { Instant::now() } else { tick })? {
                let outcome = match event {
                    Event::Parent if self.parent.fill().is_none() => return Ok(()),
                    other => self.handle(other),
                };
                self.report(outcome);
            }
            if Instant::now() >= tick {
                tick = Instant::now() + TICK;
                self.tick()?;
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.children.is_empty() && self.quit_in.is_some_and(|ticks| ticks == 0 || self.streams.is_empty())
    }

    fn is_congested(&self) -> bool {
        self.parent.backlog() > BACKLOG_LIMIT
    }

    fn report(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.parent.send(&Up::Failed(Failure::new(1, format_args!("on {}: {error}", self.setup.names[0]))));
        }
    }

    fn begin(&mut self) -> Result {
        self.children.start_hosts(&self.setup)?;
        if self.setup.report_shape {
            self.parent.send(&Up::Shape { node: self.setup.node, shape: Shape::here()? });
        }
        Ok(())
    }

    fn wait(&mut self, deadline: Instant) -> Result<Vec<Event>> {
        self.parent.flush();
        self.children.flush();
        let mut wait = Wait::new();
        wait.readable(self.parent.input(), Event::Parent);
        wait.flushable(&self.parent);
        if let Some(listener) = self.connections.listener() {
            wait.readable(listener, Event::Caller);
        }
        wait.readable(self.connections.as_fd(), Event::Request);
        if !self.is_congested() {
            wait.readable(self.streams.as_fd(), Event::Output);
        }
        if let Some(input) = self.streams.blocked_input() {
            wait.writable(input, Event::Input);
        }
        self.children.watch(&mut wait, !self.is_congested(), Event::Child);
        wait.readable(self.signals.as_fd(), Event::Signal);
        wait.until(Some(deadline))
    }

    fn handle(&mut self, event: Event) -> Result {
        match event {
            Event::Parent => self.parent_silence = 0,
            Event::Signal => self.take_signals(),
            Event::Caller => self.accept()?,
            Event::Request => self.connections.ready().into_iter().try_for_each(|id| self.serve_connection(id))?,
            Event::Output => self.streams.relay(&mut self.parent),
            Event::Input => self.streams.deliver_input(&mut self.parent),
            Event::Child(pid) => self.children.relay(pid, &mut self.parent),
        }
        Ok(())
    }

    fn obey(&mut self, message: Down) -> Result {
        self.children.pass_on(&message);
        match message {
            Down::Start(plan) => self.start_job(*plan)?,
            Down::Grow { node, name } => self.children.start_host(node, name)?,
            Down::Check(plan) => self.check_job(&plan),
            Down::Placed { rank, placed, .. } => {
                if let Some(id) = self.jobs.get(&rank.job).and_then(|job| job.connection_of(rank.rank)) {
                    self.connections.send(id, frame(&Reply::Placed(placed)));
                }
            }
            Down::Forget(job) => drop(self.jobs.remove(&job)),
            Down::Input { node, bytes } if node == self.setup.node => {
                self.streams.add_input(bytes.into_vec(), &mut self.parent);
            }
            Down::Table { round, table } => {
                let file = rampion_bootstrap::table::file_of(&table)?;
                for id in self.jobs.get(&round.job).into_iter().flat_map(|job| job.connections_in(round.number)) {
                    self.connections.send_with(id, &Reply::Table(table.len()), file.as_fd())?;
                }
            }
            Down::News { round, news } => {
                self.jobs.entry(round.job).and_modify(|job| job.spread(round, news, &mut self.connections));
            }
            Down::Signal(signal) => self.jobs.values_mut().for_each(|job| {
                if Signals::asks_to_end(signal) {
                    job.stop_starting(&mut self.parent);
                }
                job.signal(signal);
            }),
            Down::Inquire(inquiry) => {
                self.jobs.values_mut().for_each(|job| job.inquire(inquiry, &mut self.connections, &mut self.parent));
            }
            Down::Quit { linger } => {
                self.quit_in = Some(linger);
                for job in self.jobs.values_mut() {
                    job.stop_starting(&mut self.parent);
                    job.signal(libc::SIGKILL);
                }
            }
            Down::Setup(_) | Down::Input { .. } | Down::Beat => {}
        }
        Ok(())
    }

    fn check_job(&mut self, plan: &Plan) {
        let Some(host) = plan.host_at(self.setup.node) else { return };
        let ranks = (0..plan.hosts.ranks_on(host)).map(|local| plan.hosts.rank_at(host, local));
        let programs: BTreeSet<_> = ranks.map(|rank| plan.program_of(rank)).collect();
        let prepare = |index| Prepared::new(plan, &plan.programs[index], plan.hosts.name(host), self.setup.node == 0);
        let fault = programs.into_iter().map(prepare).find_map(Result::err).map(|failure| failure.message);
        self.parent.send(&Up::Checked { job: plan.job, fault });
    }

    fn start_job(&mut self, plan: Plan) -> Result {
        let Some(host) = plan.host_at(self.setup.node) else { return Ok(()) };
        let locals = match &self.setup.part {
            Some(part) => part.locals.clone(),
            None => 0..self.share_out(&plan, plan.hosts.ranks_on(host))?,
        };
        let id = plan.job;
        match Job::new(plan, host, locals, self.setup.node == 0, &mut self.streams) {
            Ok(job) => drop(self.jobs.insert(id, job)),
            Err(failure) => self.parent.send(&Up::Failed(failure)),
        }
        Ok(())
    }

    /// Hands the ranks that this agent has no descriptors for to new agents, and returns how many it keeps.
    fn share_out(&mut self, plan: &Plan, ranks: u32) -> Result<u32> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        // News of faults has a connection of its own.
        let each = DESCRIPTORS_EACH + u64::from(plan.is_tolerant);
        let room = u32::try_from(limit.saturating_sub(DESCRIPTORS_KEPT) / each).unwrap_or(u32::MAX).max(1);
        let in_use = self.children.len() + self.jobs.values().map(Job::running).sum::<usize>();
        let free = room.saturating_sub(in_use as u32);
        // Each new agent takes the place of one rank here.
        let parts = ranks.saturating_sub(free).div_ceil((room - 1).max(1));
        ensure!(parts < free, Spawn, "{ranks} ranks need more open files than the limit of {limit}; raise `ulimit -n`");
        let kept = ranks.min(free - parts);
        for first in (kept..ranks).step_by(room as usize) {
            let (address, secret) = self.connections.credentials();
            let part = Part { locals: first..ranks.min(first + room), host_agent: std::process::id(), address, secret };
            self.children.start_part(&self.setup, part, plan)?;
        }
        Ok(kept)
    }

    fn start_next_rank(&mut self) {
        let Some(job) = self.jobs.values_mut().find(|job| job.is_starting()) else { return };
        if let Err(failure) = job.start_next(&self.connections, &mut self.streams, self.file_limit, &mut self.parent) {
            self.parent.send(&Up::Failed(failure));
            job.stop_starting(&mut self.parent);
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            if Signals::asks_to_end(signal) {
                self.parent.send(&Up::Signalled(signal));
            }
        }
        while let Some((pid, status)) = process::reap() {
            let pid = pid.as_raw_pid();
            let Some((rank, connection)) = self.jobs.values().find_map(|job| job.rank_with(pid)) else {
                self.children.ended(pid as u32, status, &mut self.parent);
                continue;
            };
            // Its last words and its last output come before the news of its end.
            let served = connection.map_or(Ok(()), |id| self.serve_connection(id));
            self.streams.drain(rank, &mut self.parent);
            self.jobs.entry(rank.job).and_modify(|job| job.ended(pid, status, &mut self.parent));
            self.report(served);
        }
    }

    fn tick(&mut self) -> Result {
        if !self.is_congested() {
            self.children.tick(&self.setup.names[0], &mut self.parent);
            self.quit_in = self.quit_in.map(|ticks| ticks.saturating_sub(1));
        }
        self.children.pass_on(&Down::Beat);
        self.jobs.values_mut().for_each(|job| job.tick(&mut self.parent));
        self.parent.send(&Up::Beat);
        self.count_silence()
    }

    fn count_silence(&mut self) -> Result {
        self.parent_silence += 1;
        let limit = self.setup.reach.silence_seconds;
        // A parent on the same host needs no watching, and the supervisor may be stopped for any time.
        let is_watched = limit != 0 && self.setup.node != 0 && self.setup.part.is_none();
        ensure!(
            !is_watched || self.parent_silence <= limit,
            Other,
            "nothing has come from mpiexec for {limit} s; RAMPION_HOST_TIMEOUT sets that limit"
        );
        Ok(())
    }

    fn finish_writing(&mut self) -> Result {
        loop {
            self.parent.flush();
            if self.parent.backlog() == 0 {
                return Ok(());
            }
            let mut wait = Wait::new();
            wait.writable(self.parent.output(), ());
            wait.readable(self.parent.input(), ());
            if wait.until(Some(Instant::now() + TICK))?.is_empty() {
                self.count_silence()?;
            } else {
                self.parent_silence = 0;
                if self.parent.fill().is_none() {
                    return Ok(());
                }
            }
        }
    }
}
