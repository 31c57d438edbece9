//! The agents below this one: starting them, relaying for them, and noticing their loss.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStderr, Command, Stdio};

use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rustix::process::WaitStatus;

use crate::link::{Link, Wait, frame};
use crate::message::{Down, Failure, GREETING, Method, Part, Plan, Reach, Setup, Up};
use crate::process;

const ERRORS_KEPT: usize = 2048;
/// How long a child may take to exit once its link has closed.
const EXIT_TICKS: u32 = 2;
const QUIT_TICKS: u32 = 5;
/// These would reshape an agent's step, label or divert its bytes, or clash with `--quiet`.
const SRUN_SPOILERS: [&str; 12] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_LABELIO",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
    "SLURM_DEBUG",
    "SRUN_DEBUG",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
];

pub struct Children {
    reach: Reach,
    terminal_group: i32,
    by_pid: BTreeMap<u32, Child>,
    quitting: bool,
}

struct Child {
    name: String,
    program: String,
    nodes: Range<u32>,
    is_part: bool,
    link: Link,
    stage: Stage,
    closed: bool,
    errors: Option<ChildStderr>,
    /// The end of what ssh or the agent wrote to standard error, kept to explain a failure.
    last_errors: Vec<u8>,
    silence: u32,
}

#[derive(PartialEq)]
enum Stage {
    Starting,
    Greeted,
    Running,
}

impl Children {
    pub fn new(reach: Reach, terminal_group: i32) -> Self {
        Self { reach, terminal_group, by_pid: BTreeMap::new(), quitting: false }
    }

    pub fn len(&self) -> usize {
        self.by_pid.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_pid.is_empty()
    }

    /// Cuts the hosts below this one into even ranges, and has the first of each start the rest.
    pub fn start_hosts(&mut self, own: &Setup) -> Result {
        let below = &own.names[1..];
        let count = if self.reach.fanout == 0 { below.len() } else { below.len().min(self.reach.fanout as usize) };
        for index in 0..count {
            let range = index * below.len() / count..(index + 1) * below.len() / count;
            let (node, names) = (own.node + 1 + range.start as u32, below[range].to_vec());
            let command = self.command_for(&names[0])?;
            self.start(
                command,
                Setup { node, names, reach: self.reach.clone(), report_shape: own.report_shape, part: None },
            )?;
        }
        Ok(())
    }

    pub fn start_host(&mut self, node: u32, name: String) -> Result {
        let (command, reach) = (self.command_for(&name)?, self.reach.clone());
        self.start(command, Setup { node, names: vec![name], reach, report_shape: false, part: None }).map(drop)
    }

    pub fn start_part(&mut self, own: &Setup, part: Part, plan: &Plan) -> Result {
        let (names, reach) = (own.names[..1].to_vec(), self.reach.clone());
        let setup = Setup { node: own.node, names, reach, report_shape: false, part: Some(part) };
        self.start(self.local_command(), setup)?.link.send(&Down::Start(Box::new(plan.clone())));
        Ok(())
    }

    fn local_command(&self) -> Command {
        let mut command = Command::new(&self.reach.executable);
        command.arg(crate::AGENT_FLAG).process_group(0);
        command
    }

    fn command_for(&self, host: &str) -> Result<Command> {
        let mut command;
        match &self.reach.method {
            Method::Fork => command = self.local_command(),
            Method::Ssh(words) => {
                command = Command::new(&words[0]);
                command.args(&words[1..]).process_group(self.terminal_group);
                // The user's options come first, and ssh keeps the first value it meets.
                if Path::new(&words[0]).ends_with("ssh") {
                    command.args(["-x", "-T", "-o", "ConnectTimeout=20"]);
                }
                let program = shlex::bytes::try_quote(self.reach.executable.as_bytes());
                let program = program.or_fail(ErrorClass::Spawn, "cannot quote Rampion's path")?;
                command.arg(host).arg(OsString::from_vec(program.into_owned())).arg(crate::AGENT_FLAG);
            }
            Method::Srun(arguments) => {
                command = Command::new("srun");
                command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--whole", "--overlap", "--mpi=none"]);
                command.args(["--cpu-bind=none", "--unbuffered", "--export=ALL", "--input=all", "--quiet"]);
                for variable in SRUN_SPOILERS {
                    command.env_remove(variable);
                }
                command.arg(format!("--nodelist={host}")).args(arguments);
                command.arg(&self.reach.executable).arg(crate::AGENT_FLAG).process_group(0);
            }
        }
        Ok(command)
    }

    fn start(&mut self, mut command: Command, setup: Setup) -> Result<&mut Child> {
        let (name, program) = (setup.names[0].clone(), command.get_program().to_string_lossy().into_owned());
        process::end_with_parent(&mut command);
        let mut spawn = || -> io::Result<_> {
            let (near, far) = UnixStream::pair()?;
            let far = OwnedFd::from(far);
            let mut process = command.stdin(far.try_clone()?).stdout(far).stderr(Stdio::piped()).spawn()?;
            let errors = process.stderr.take();
            errors.as_ref().map(|errors| rustix::io::ioctl_fionbio(errors, true)).transpose()?;
            Ok((process.id(), Link::new(near.into(), None)?, errors))
        };
        let (pid, mut link, errors) =
            spawn().or_fail(ErrorClass::Spawn, format_args!("cannot run {program} to reach {name}"))?;
        let (nodes, is_part) = (setup.node..setup.node + setup.names.len() as u32, setup.part.is_some());
        link.send(&Down::Setup(setup));
        let (stage, last_errors) = (Stage::Starting, Vec::new());
        let child =
            Child { name, program, nodes, is_part, link, stage, closed: false, errors, last_errors, silence: 0 };
        Ok(self.by_pid.entry(pid).or_insert(child))
    }

    pub fn pass_on(&mut self, message: &Down) {
        if let Down::Quit { .. } = message {
            self.quitting = true;
            let unheard = self.by_pid.extract_if(.., |_, child| child.stage == Stage::Starting);
            unheard.for_each(|(pid, _)| process::kill(pid as i32, libc::SIGKILL));
        }
        let mut encoded = None;
        for child in self.by_pid.values_mut() {
            let wanted = match message {
                Down::Input { node, .. } | Down::Placed { node, .. } => child.nodes.contains(node),
                Down::Start(_) | Down::Check(_) => !child.is_part,
                Down::Grow { .. } => false,
                _ => true,
            };
            if wanted {
                child.link.send_frame(encoded.get_or_insert_with(|| frame(message)).clone());
            }
        }
    }

    pub fn flush(&mut self) {
        self.by_pid.values_mut().for_each(|child| child.link.flush());
    }

    pub fn watch<'a, Label>(&'a self, wait: &mut Wait<'a, Label>, reading: bool, label: fn(u32) -> Label) {
        for (pid, child) in &self.by_pid {
            wait.flushable(&child.link);
            let sources = child.errors.iter().map(AsFd::as_fd).chain((!child.closed).then(|| child.link.input()));
            sources.filter(|_| reading).for_each(|source| wait.readable(source, label(*pid)));
        }
    }

    pub fn relay(&mut self, pid: u32, parent: &mut Link) {
        if let Some(Err(error)) = self.by_pid.get_mut(&pid).map(|child| child.relay(parent)) {
            self.abandon(pid, &error.to_string(), parent);
        }
    }

    pub fn ended(&mut self, pid: u32, status: WaitStatus, parent: &mut Link) {
        let Some(mut child) = self.by_pid.remove(&pid) else { return };
        while child.relay(parent).is_ok_and(|count| count > 0) {}
        if !self.quitting {
            parent.send(&child.loss(&format!("{} {}", child.program, process::describe(status))));
        }
    }

    pub fn tick(&mut self, own_name: &str, parent: &mut Link) {
        let mut overdue = Vec::new();
        for (pid, child) in &mut self.by_pid {
            child.silence += 1;
            let limit = match child.stage {
                _ if child.closed => EXIT_TICKS,
                _ if self.quitting => QUIT_TICKS,
                _ if child.is_part => 0,
                Stage::Starting => self.reach.start_seconds,
                _ => self.reach.silence_seconds,
            };
            if limit != 0 && child.silence > limit {
                let setting =
                    if child.stage == Stage::Starting { "RAMPION_START_TIMEOUT" } else { "RAMPION_HOST_TIMEOUT" };
                let why = if child.closed {
                    "the link closed".to_owned()
                } else {
                    format!("no answer for {limit} s (see {setting})")
                };
                overdue.push((*pid, why));
            }
        }
        // Hosts seldom fail all at once.
        let hosts: Vec<_> = self.by_pid.values().filter(|child| !child.is_part).collect();
        let is_silent =
            |child: &&Child| child.stage == Stage::Running && child.silence > self.reach.silence_seconds / 2;
        if !overdue.is_empty() && hosts.len() > 1 && hosts.iter().all(is_silent) {
            let message =
                format!("host {own_name} is cut off: none of the {} hosts that it started answers", hosts.len());
            parent.send(&Up::Failed(Failure::new(1, message)));
        }
        overdue.into_iter().for_each(|(pid, why)| self.abandon(pid, &why, parent));
    }

    fn abandon(&mut self, pid: u32, why: &str, parent: &mut Link) {
        process::kill(pid as i32, libc::SIGKILL);
        if let Some(child) = self.by_pid.remove(&pid) {
            parent.send(&child.loss(why));
        }
    }
}

impl Child {
    /// Reads once from each source, and returns how many bytes came.
    fn relay(&mut self, parent: &mut Link) -> Result<usize> {
        let mut text = [0; ERRORS_KEPT];
        let errors = self.errors.as_mut().and_then(|errors| errors.read(&mut text).ok());
        self.errors.take_if(|_| errors == Some(0));
        let errors = errors.unwrap_or(0);
        self.last_errors.extend(&text[..errors]);
        self.last_errors.drain(..self.last_errors.len().saturating_sub(ERRORS_KEPT));

        let count = self.link.fill();
        if count.is_some_and(|count| count > 0) && self.stage != Stage::Starting || count.is_none() && !self.closed {
            self.silence = 0;
        }
        self.closed = count.is_none();
        if self.stage == Stage::Starting && self.link.skip_past(GREETING) {
            (self.stage, self.silence) = (Stage::Greeted, 0);
        }
        if self.stage == Stage::Greeted
            && let Some(version) = self.link.receive::<String>()?
        {
            ensure!(
                version == crate::VERSION,
                Other,
                "it has Rampion {version}, not {}; install one version on all hosts",
                crate::VERSION
            );
            self.stage = Stage::Running;
        }
        while self.stage == Stage::Running
            && let Some(message) = self.link.receive()?
        {
            if !matches!(message, Up::Beat) {
                parent.send(&message);
            }
        }
        Ok(errors + count.unwrap_or(0))
    }

    fn loss(&self, why: &str) -> Up {
        let what = if self.stage == Stage::Running { "lost host" } else { "cannot start on host" };
        let mut message = format!("{what} {}: {why}", self.name);
        for line in String::from_utf8_lossy(&self.last_errors).lines().filter(|line| !line.trim().is_empty()) {
            message += &format!("\n    {}", line.trim_end());
        }
        Up::Failed(Failure::new(1, message))
    }
}
