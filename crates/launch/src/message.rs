//! What travels up and down the tree of agents.

use std::ffi::OsString;
use std::ops::Range;

use rampion_bootstrap::HostMap;
use rampion_bootstrap::faults::{Motion, News};
use rampion_bootstrap::protocol::{Order, Placed};
use rampion_bootstrap::table::Entry;
use rampion_profile::Account;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::binding::{Binding, Shape};
use crate::diagnosis::{Finding, Inquiry};

/// An agent's first bytes. Whatever precedes them came from the user's shell start-up files.
pub const GREETING: &[u8] = b"\0rampion agent ";

/// Towards the ranks. An agent passes each one on to all its children, unless it names a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Down {
    /// The first message on a link, and the only one that is made anew for each child.
    Setup(Setup),
    Start(Box<Plan>),
    /// Has the head agent start an agent on one more host.
    Grow {
        node: u32,
        name: String,
    },
    /// Asks each of a job's hosts whether it could start its programs.
    Check(Box<Plan>),
    /// The answer to a rank's `Place`.
    Placed {
        node: u32,
        rank: RankId,
        placed: Result<Placed, String>,
    },
    /// A spawned job is over.
    Forget(u32),
    /// Standard input. No bytes means its end.
    Input {
        node: u32,
        bytes: ByteBuf,
    },
    Table {
        round: Round,
        table: ByteBuf,
    },
    News {
        round: Round,
        news: News,
    },
    Signal(i32),
    Inquire(Inquiry),
    /// Kills what is left, once nothing holds a rank's output or these seconds have passed.
    Quit {
        linger: u32,
    },
    Beat,
}

/// Towards the supervisor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Up {
    Shape {
        node: u32,
        shape: Shape,
    },
    /// No bytes means the end of the stream.
    Output {
        rank: RankId,
        stream: Stream,
        bytes: ByteBuf,
    },
    /// The rank that reads standard input has started, or has been given the last piece.
    InputWanted,
    /// The first of an agent's ranks has started MPI.
    Joined(Round),
    Contribution {
        round: Round,
        rank: u32,
        entry: Entry,
    },
    Notice(String),
    Place {
        parent: RankId,
        order: Order,
    },
    Checked {
        job: u32,
        fault: Option<String>,
    },
    Launch {
        job: u32,
        invitation: Option<ByteBuf>,
    },
    /// A rank is over, after starting MPI this many times.
    Exited {
        rank: RankId,
        rounds: u32,
    },
    Failed(Failure),
    /// A failure that the other ranks can survive.
    Died {
        round: Round,
        rank: u32,
        cause: Failure,
    },
    Motion {
        round: Round,
        rank: u32,
        motion: Motion,
    },
    Found(Finding),
    /// What a process of the first job recorded, once it has gone.
    Profiled {
        rank: u32,
        account: Box<Account>,
    },
    LostPeer {
        reporter: RankId,
        peer: u32,
        reason: String,
    },
    /// An agent was asked to end, as by a batch system.
    Signalled(i32),
    Beat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RankId {
    pub job: u32,
    pub rank: u32,
}

/// A script may run several MPI programs in turn. The ranks' first ones form round 0, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Round {
    pub job: u32,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    pub message: String,
    /// False for a rank that had finished with MPI, so that no other waits for it.
    pub ends_job: bool,
}

impl Failure {
    pub fn new(status: u8, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), ends_job: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// This agent's node. Node 0 is where `mpiexec` runs.
    pub node: u32,
    /// The names of this node and of the consecutive ones that it must start.
    pub names: Vec<String>,
    pub reach: Reach,
    pub report_shape: bool,
    pub part: Option<Part>,
}

/// How agents start and watch one another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub method: Method,
    pub executable: OsString,
    pub fanout: u32,
    pub start_seconds: u32,
    pub silence_seconds: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    /// The program and its first arguments.
    Ssh(Vec<String>),
    /// More arguments.
    Srun(Vec<String>),
    Fork,
}

/// Marks an agent that serves some of a host's ranks, for a parent with too few descriptors to serve them all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub locals: Range<u32>,
    pub host_agent: u32,
    pub address: u64,
    pub secret: u128,
}

/// All that an agent needs to start its share of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub job: u32,
    pub key: [u8; 32],
    pub universe_size: u32,
    pub hosts: HostMap,
    /// The node of each of `hosts`.
    pub nodes: Vec<u32>,
    pub programs: Vec<Program>,
    pub directory: OsString,
    pub environment: Vec<(OsString, OsString)>,
    pub binding: Binding,
    pub report_bindings: bool,
    pub input: Input,
    pub is_spawned: bool,
    /// Whether the job goes on when a rank dies.
    pub is_tolerant: bool,
    pub invitation: Option<ByteBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub ranks: Range<u32>,
    pub arguments: Vec<OsString>,
    pub directory: Option<OsString>,
    /// Searched before `PATH`.
    pub path: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    None,
    /// Rank 0 gets the very descriptor, so it can seek, and what it does not read is left for the next command.
    Inherited,
    ForwardedTo(u32),
}

impl Plan {
    pub fn host_name(&self, rank: u32) -> &str {
        self.hosts.name(self.hosts.host_of(rank))
    }

    /// How messages name a rank.
    pub fn describe(&self, rank: u32) -> String {
        let program = self.programs[self.program_of(rank)].arguments[0].display();
        let job = if self.is_spawned { format!(" of the spawned {program}") } else { String::new() };
        format!("rank {rank}{job} on {}", self.host_name(rank))
    }

    pub fn node_of(&self, rank: u32) -> u32 {
        self.nodes[self.hosts.host_of(rank) as usize]
    }

    /// Which of the job's hosts a node is.
    pub fn host_at(&self, node: u32) -> Option<u32> {
        self.nodes.iter().position(|known| *known == node).map(|host| host as u32)
    }

    pub fn program_of(&self, rank: u32) -> usize {
        self.programs.partition_point(|program| program.ranks.end <= rank)
    }
}
