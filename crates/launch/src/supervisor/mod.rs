//! The `mpiexec` process itself: the user's streams and signals on one side, the head agent on the other.

mod client;
mod lines;
mod output;
mod plan;
mod progress;
mod referee;
mod spawn;
mod watch;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rampion_base::{ErrorClass, OrFail, Result};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::binding::Shape;
use crate::diagnosis::ps::Desk;
use crate::link::{BACKLOG_LIMIT, Link, Wait};
use crate::message::{Down, Failure, Input, Plan, Round, Up};
use crate::options::{Options, Section};
use crate::placement::Draft;
use crate::process::{self, Signals, signal_name};
use crate::profile::Profile;
use client::Client;
use output::Output;
use progress::Progress;
use referee::Referee;
use spawn::Spawns;
use watch::{DESK_DELAY, Occasion, Watch};

/// After a failure, how long the other ranks have to say their piece, such as a usage message.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// And then, how long they have between SIGTERM and SIGKILL.
const FAILURE_GRACE: Duration = Duration::from_secs(1);
/// How long the real cause has to arrive, after a rank reports a lost peer.
const CAUSE_DELAY: Duration = Duration::from_secs(3);
/// How long a job that the user has ended may wait for its output to be read.
const READER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a filter that a rank started, such as `> >(gzip)`, has to finish after the ranks.
const LINGER_SECONDS: u32 = 3;
const INPUT_RETRY: Duration = Duration::from_millis(200);
const TIMEOUT_STATUS: u8 = 124;

pub fn run(options: Options) -> Result<ExitCode> {
    run_for(options, None)
}

/// Runs no job of its own. The client stands where the first rank would.
pub fn serve_client() -> Result<ExitCode> {
    let sections = vec![Section { count: Some(1), ..Section::default() }];
    let settings = rampion_base::settings::load()?.clone();
    run_for(Options { sections, settings, ..Options::default() }, Some(Client::on_standard_input()?))
}

fn run_for(options: Options, client: Option<Client>) -> Result<ExitCode> {
    let draft = Draft::new(&options, &rampion_bootstrap::host_name(), plan::variable)?;
    let setup = plan::setup(&draft, &options.settings)?;
    let planned = (!setup.report_shape && client.is_none()).then(|| plan::plan(&options, &draft, &[])).transpose()?;
    let profile = if client.is_none() { Profile::open(&options.settings)? } else { None };
    let signals = Signals::take_over()?;
    let link_up = || UnixStream::pair().and_then(|(a, b)| Ok((Link::new(a.into(), None)?, Link::new(b.into(), None)?)));
    let (link, agents_end) = link_up().or_fail(ErrorClass::Spawn, "cannot start an agent")?;
    let terminal_group = process::own_group();
    let Some(agent) = process::fork_agent()? else {
        drop((link, client));
        return crate::agent::serve(agents_end, signals, setup, terminal_group);
    };
    drop(agents_end);

    let mut supervisor = Supervisor {
        output: Output::new(options.output.clone()),
        shapes: BTreeMap::new(),
        options,
        draft,
        signals,
        link,
        agent: Some(agent),
        jobs: Vec::new(),
        spawns: Spawns::default(),
        referees: HashMap::new(),
        has_begun: client.is_some(),
        client,
        watch: Watch::new(),
        profile,
        timers: BTreeMap::new(),
        notices: HashSet::new(),
        wants_input: false,
        is_ending: false,
        has_quit: false,
        status: None,
        verdict: None,
        signal: None,
    };
    if let Some(plan) = planned {
        supervisor.start(plan);
    }
    let outcome = supervisor.supervise();
    supervisor.client.iter().filter(|_| supervisor.signal.is_none()).for_each(Client::terminate);
    outcome?;
    if supervisor.signal == Some(libc::SIGINT) {
        process::die_of(libc::SIGINT);
    }
    Ok(supervisor.status.unwrap_or(0).into())
}

struct Supervisor {
    options: Options,
    draft: Draft,
    /// By node, as they arrive.
    shapes: BTreeMap<u32, Shape>,
    signals: Signals,
    link: Link,
    /// The head agent, until it has ended.
    agent: Option<Pid>,
    output: Output,
    jobs: Vec<Progress>,
    spawns: Spawns,
    referees: HashMap<Round, Referee>,
    /// Until it has ended.
    client: Option<Client>,
    /// Whether the first job has been planned.
    has_begun: bool,
    watch: Watch,
    profile: Option<Profile>,
    timers: BTreeMap<Timer, Instant>,
    notices: HashSet<String>,
    wants_input: bool,
    is_ending: bool,
    has_quit: bool,
    status: Option<u8>,
    /// Why the job ended. It is printed last, where the user will look.
    verdict: Option<String>,
    signal: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Timeout,
    Blame,
    Terminate,
    Kill,
    RetryInput,
    GiveUp,
    OpenDesk,
    Stall,
    Survey,
}

enum Event {
    Signal,
    Agent,
    Client,
    Caller,
    Input,
    Output,
}

impl Supervisor {
    fn supervise(&mut self) -> Result {
        let timeout = self.options.timeout.unwrap_or(self.options.settings.timeout);
        if timeout > 0 {
            self.set(Timer::Timeout, Duration::from_secs(timeout.into()));
        }
        self.set(Timer::OpenDesk, DESK_DELAY);
        while self.agent.is_some() || self.output.backlog() > 0 {
            self.link.flush();
            let mut wait = Wait::new();
            wait.readable(self.signals.as_fd(), Event::Signal);
            wait.flushable(&self.link);
            let reading = self.agent.is_some() && self.output.backlog() < BACKLOG_LIMIT;
            if reading {
                wait.readable(self.link.input(), Event::Agent);
            }
            if let Some(client) = &self.client {
                wait.readable(client.input(), Event::Client);
            }
            self.watch.desk.iter().flat_map(Desk::inputs).for_each(|input| wait.readable(input, Event::Caller));
            if self.wants_input {
                wait.readable(rustix::stdio::stdin(), Event::Input);
            }
            if let Some(descriptor) = self.output.wanted() {
                wait.writable(descriptor, Event::Output);
            }
            let deadline = self.timers.values().copied().chain(self.output.deadline().filter(|_| reading)).min();
            for event in wait.until(deadline)? {
                match event {
                    Event::Signal => self.take_signals(),
                    Event::Agent => self.hear_agent()?,
                    Event::Client => self.hear_client()?,
                    Event::Caller => self.attend_desk(),
                    Event::Input => self.forward_input(),
                    Event::Output => self.write_output(),
                }
            }
            let now = Instant::now();
            if reading {
                self.output.expire(now);
            } else {
                self.output.postpone(now);
            }
            for (timer, _) in self.timers.extract_if(.., |_, due| *due <= now).collect::<Vec<_>>() {
                match timer {
                    Timer::Timeout => self.survey(Occasion::Timeout(timeout)),
                    Timer::OpenDesk => self.watch.desk = Desk::open(),
                    Timer::Stall => self.survey(Occasion::Stall),
                    Timer::Survey => self.close_survey(),
                    Timer::Blame => {
                        self.jobs.iter().find_map(Progress::blame).into_iter().for_each(|why| self.fail(why))
                    }
                    Timer::Terminate => self.signal_ranks(libc::SIGTERM, FAILURE_GRACE),
                    Timer::Kill => self.quit(0),
                    Timer::RetryInput => self.wants_input = true,
                    Timer::GiveUp => return Ok(()),
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, timer: Timer, delay: Duration) {
        self.timers.entry(timer).or_insert(Instant::now() + delay);
    }

    fn start(&mut self, plan: Plan) {
        if self.options.settings.explain {
            self.output.say(&plan::explain(&self.options, &plan));
        }

        self.link.send(&Down::Start(Box::new(plan.clone())));
        self.spawns.arrive(&plan);
        self.has_begun = true;
        self.jobs.push(Progress::new(plan));
    }

    fn hear_agent(&mut self) -> Result {
        let is_open = self.link.fill().is_some();
        while let Some(message) = self.link.receive()? {
            if let Some(failure) = self.take(message) {
                self.fail(failure);
            }
            self.quit_if_over();
        }
        if !is_open {
            self.conclude();
        }
        Ok(())
    }

    fn quit_if_over(&mut self) {
        let expects_more = !self.is_ending && (!self.has_begun || self.client.is_some());
        if !expects_more && !self.has_quit && self.jobs.iter().all(|job| job.running == 0) {
            // SIGTERM ends a wrapper at once, but the program behind it has until the timer that kills.
            self.quit(if self.is_ending { u32::MAX } else { LINGER_SECONDS });
        }
    }

    fn take(&mut self, message: Up) -> Option<Failure> {
        match message {
            Up::Shape { node, shape } => {
                self.shapes.insert(node, shape);
                if self.shapes.len() == self.draft.nodes.len() && !self.is_ending && !self.has_begun {
                    match plan::plan(&self.options, &self.draft, &self.shapes.values().copied().collect::<Vec<_>>()) {
                        Ok(plan) => self.start(plan),
                        Err(error) => return Some(Failure::new(1, error)),
                    }
                }
            }
            Up::Output { rank, stream, bytes } => {
                let added = self.output.add(&self.jobs[rank.job as usize].plan, rank, stream, &bytes);
                return added.err().map(|error| Failure::new(1, error));
            }
            Up::InputWanted => self.wants_input = true,
            Up::Joined(round) => return self.jobs[round.job as usize].joined(round.number),
            Up::Contribution { round, rank, entry } => {
                let table = self.jobs[round.job as usize].contribute(round.number, rank, entry)?;
                self.link.send(&Down::Table { round, table });
            }
            Up::Notice(text) if !self.notices.contains(&text) => {
                self.output.say(&text);
                self.notices.insert(text);
            }
            Up::Place { parent, order } => self.place(Some(parent), order),
            Up::Checked { job, fault } => self.checked(job, fault),
            Up::Launch { job, invitation } => self.launch(job, invitation),
            Up::Exited { rank, rounds } => {
                let job = &mut self.jobs[rank.job as usize];
                self.spawns.depart(&job.plan, rank.rank);
                let failure = job.exited(rank.rank, rounds);
                if job.running == 0 && job.plan.is_spawned {
                    self.link.send(&Down::Forget(rank.job));
                }
                self.review_stall();
                return failure;
            }
            Up::Found(finding) => self.weigh(finding),
            Up::Profiled { rank, account } => self.profile.as_mut()?.add(&self.jobs[0].plan, rank, &account),
            Up::Failed(failure) => return Some(failure),
            Up::Died { round, rank, cause } => return self.hear_death(round, rank, cause),
            Up::Motion { round, rank, motion } => self.hear_motion(round, rank, motion),
            Up::LostPeer { reporter, peer, reason } => {
                let job = &mut self.jobs[reporter.job as usize];
                job.suspect(reporter.rank, peer, reason);
                // Where deaths are survived, each loss must have its own time to be explained by one.
                if job.plan.is_tolerant {
                    self.timers.remove(&Timer::Blame);
                }
                self.set(Timer::Blame, CAUSE_DELAY);
            }
            Up::Signalled(signal) => {
                self.interrupt(signal, 128 + signal as u8, format!("an agent was sent {}", signal_name(signal)));
            }
            Up::Notice(_) | Up::Beat => {}
        }
        None
    }

    /// Only the first failure is reported, since the rest follow from it.
    fn fail(&mut self, Failure { status, message, ends_job }: Failure) {
        if self.is_ending {
            return;
        }
        if ends_job {
            self.is_ending = true;
            self.verdict = Some(message).filter(|message| !message.is_empty());
            self.set(Timer::Terminate, LAST_WORDS);
        } else if self.status.is_none() {
            self.output.say(&message);
        }
        self.status.get_or_insert(status);
    }

    /// Ends the job at the user's wish, with time for the ranks to save their work.
    fn interrupt(&mut self, signal: i32, status: u8, why: String) {
        let grace = Duration::from_secs(self.options.settings.grace.into());
        self.set(Timer::GiveUp, grace + READER_PATIENCE);
        if !self.is_ending {
            (self.is_ending, self.verdict) = (true, Some(why));
            self.status.get_or_insert(status);
            self.signal_ranks(signal, grace);
        }
    }

    fn signal_ranks(&mut self, signal: i32, grace: Duration) {
        self.link.send(&Down::Signal(signal));
        self.link.send(&Down::Signal(libc::SIGCONT));
        self.set(Timer::Kill, grace);
    }

    fn quit(&mut self, linger: u32) {
        self.has_quit = true;
        self.link.send(&Down::Quit { linger });
        self.timers.remove(&Timer::Timeout);
    }

    fn conclude(&mut self) {
        let ended = waitpid(self.agent.take(), WaitOptions::empty()).ok().flatten();
        if let Some((_, status)) = ended.filter(|(_, status)| !self.has_quit || status.signaled()) {
            let message = format!("the agent on {} {}", self.draft.nodes[0], process::describe(status));
            self.fail(Failure::new(1, message));
            process::kill_descendants();
        }
        self.wants_input = false;
        self.output.finish();
        if let Some(profile) = self.profile.take() {
            let (summary, written) = profile.finish(self.jobs.first().map(|job| &job.plan), self.verdict.as_deref());
            self.output.say(&summary);
            if let Err(error) = written {
                self.output.say(&error.to_string());
                self.status.get_or_insert(1);
            }
        }
        if let Some(verdict) = self.verdict.take() {
            self.output.say(&verdict);
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            match signal {
                // A second Ctrl-C cuts the grace short.
                libc::SIGINT if self.is_ending => {
                    self.quit(0);
                    self.timers.insert(Timer::GiveUp, Instant::now() + FAILURE_GRACE);
                }
                _ if Signals::asks_to_end(signal) => {
                    self.signal = Some(signal);
                    self.interrupt(signal, 128 + signal as u8, format!("the job was ended by {}", signal_name(signal)));
                }
                libc::SIGCHLD | libc::SIGTTIN => {}
                _ => {
                    self.link.send(&Down::Signal(signal));
                    if signal == libc::SIGTSTP {
                        self.link.flush();
                        process::kill(std::process::id() as i32, libc::SIGSTOP);
                    }
                }
            }
        }
    }

    fn forward_input(&mut self) {
        self.wants_input = false;
        let plan = &self.jobs[0].plan;
        let Input::ForwardedTo(rank) = plan.input else { return };
        let (node, mut bytes) = (plan.node_of(rank), Vec::with_capacity(1 << 16));
        match rustix::io::read(rustix::stdio::stdin(), spare_capacity(&mut bytes)) {
            // A terminal refuses a job in the background, which may be brought forward later.
            Err(Errno::IO | Errno::AGAIN) => self.set(Timer::RetryInput, INPUT_RETRY),
            _ => self.link.send(&Down::Input { node, bytes: bytes.into() }),
        }
    }

    fn write_output(&mut self) {
        let failure = match self.output.write() {
            Ok(()) => return,
            // The reader has all that it wants, as with `| head`.
            Err(Errno::PIPE) => Failure::new(128 + libc::SIGPIPE as u8, ""),
            Err(cause) => Failure::new(1, format_args!("cannot write the job's output: {cause}")),
        };
        self.fail(failure);
        if let Some(verdict) = self.verdict.take_if(|_| self.agent.is_none()) {
            self.output.say(&verdict);
        }
    }
}
