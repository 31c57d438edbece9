//! What a rank and its agent say over a Unix stream socket, and the framing that every launcher link shares.
//!
//! A frame is a 32-bit little-endian length and a message in postcard's encoding.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use rampion_base::{Error, ErrorClass, OrFail, Result, ensure, error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::HostMap;
use crate::faults::{Motion, News};
use crate::stall::Stall;
use crate::table::Entry;

/// Changes whenever a message does.
pub const VERSION: u32 = 3;
/// The only argument of a launcher that serves the spawns of a process that `mpiexec` did not start.
pub const SPAWNER_FLAG: &str = "--rampion-spawner";
pub const HEADER: usize = 4;
const LONGEST: usize = 1 << 30;

/// The value of `RAMPION_JOB`: where a rank's agent listens, and the proof that the rank belongs to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// Names the agent's socket, so other users can see it.
    pub address: u64,
    pub secret: u128,
    pub job: u32,
    pub rank: u32,
}

impl Ticket {
    /// The name is in the abstract namespace, which needs no writable directory and leaves nothing behind.
    pub fn socket_name(address: u64) -> String {
        format!("rampion-{address:x}")
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{VERSION:x}.{:x}.{:x}.{:x}.{:x}", self.address, self.secret, self.job, self.rank)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let fields: Option<Vec<_>> = text.split('.').map(|field| u128::from_str_radix(field, 16).ok()).collect();
        match fields.as_deref() {
            Some(&[version, address, secret, job, rank]) if version == VERSION.into() => {
                Ok(Self { address: address as u64, secret, job: job as u32, rank: rank as u32 })
            }
            _ => Err(error!(Other, "RAMPION_JOB was not set by this version of Rampion; use this library's mpiexec")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub rank: u32,
    pub app_number: u32,
    pub universe_size: u32,
    pub key: [u8; 32],
    pub crowded: bool,
    pub is_tolerant: bool,
    pub hosts: HostMap,
    /// How to reach the parent, in a job that was spawned.
    pub invitation: Option<ByteBuf>,
}

/// A job to spawn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub programs: Vec<OrderedProgram>,
    /// The parent's working directory, from which relative paths start.
    pub directory: OsString,
    pub universe_size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderedProgram {
    /// The command comes first.
    pub arguments: Vec<OsString>,
    pub count: u32,
    /// As for `--host`.
    pub hosts: Option<String>,
    pub hostfile: Option<OsString>,
    pub directory: Option<OsString>,
    pub path: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placed {
    pub job: u32,
    /// Whether any of it is on another host than its parent.
    pub afar: bool,
}

/// From a rank to its agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "the crash handler cannot allocate")]
pub enum Request {
    Join(Ticket),
    Exchange(Entry),
    Notice(String),
    Abort {
        status: u8,
        message: String,
    },
    LostPeer {
        rank: u32,
        reason: String,
    },
    /// The innermost frame comes first, and zeroes follow the last. The rank lives until it gets a reply.
    Crash {
        signal: i32,
        address: Option<u64>,
        frames: [u64; 32],
    },
    /// `None` withdraws the last one.
    Stall(Option<Box<Stall>>),
    /// The answer to a `Question`.
    Confirm(u32),
    Finalize,
    Resume,
    Place(Order),
    /// With no invitation, the job is called off.
    Launch {
        job: u32,
        invitation: Option<ByteBuf>,
    },
    /// From an agent that serves part of a host, to the one that holds the host's memory.
    Memory {
        secret: u128,
        job: u32,
        round: u32,
    },
    /// Asks for the memory of a profile, which comes with `Done` unless the job was spawned.
    Record {
        ranks: u32,
        has_timeline: bool,
    },
    /// Asks where the program made the call that these frames are in.
    Locate(Vec<u64>),
    /// Opens a rank's second connection, on which `Done` and then only `News` comes.
    Listen(Ticket),
    Motion(Motion),
}

/// From an agent to its rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The host's memory comes with it. `host_agent` is a process id.
    Welcome {
        identity: Identity,
        host_agent: u32,
    },
    /// Another process is this rank.
    Taken,
    /// A file comes with it, which holds so many bytes.
    Table(usize),
    /// It comes unasked, to a rank that has reported a stall.
    Question(u32),
    Placed(Result<Placed, String>),
    Done,
    /// As in "at solver.c:19".
    Located(Option<String>),
    News(News),
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER]).expect("messages have known lengths");
    let length = (frame.len() - HEADER) as u32;
    frame[..HEADER].copy_from_slice(&length.to_le_bytes());
    frame
}

/// The first message and the length of its frame, once all of it has arrived.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<(T, usize)>> {
    let Some((header, rest)) = bytes.split_first_chunk::<HEADER>() else { return Ok(None) };
    let length = u32::from_le_bytes(*header) as usize;
    ensure!(length <= LONGEST, Intern, "a launcher message claims {length} bytes, and the limit is {LONGEST}");
    let Some(body) = rest.get(..length) else { return Ok(None) };
    let message = postcard::from_bytes(body).or_fail(ErrorClass::Intern, "a launcher message is garbled")?;
    Ok(Some((message, HEADER + length)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_damaged_welcome_is_refused_or_consistent(damage in prop::collection::vec((0..80usize, 0..8u8), 0..4)) {
            let hosts = HostMap::from_ranks(vec!["a".into(), "b".into()], &[0, 1, 1, 0, 1]).unwrap();
            let identity = Identity { rank: 1, app_number: 0, universe_size: 5, key: [7; 32], crowded: false, is_tolerant: false, hosts, invitation: None };
            let mut frame = encode(&Reply::Welcome { identity, host_agent: 9 });
            prop_assert!(decode::<Reply>(&frame[..frame.len() - 1]).unwrap().is_none());
            for (at, byte) in damage {
                let at = at % frame.len();
                frame[at] = byte;
            }
            if let Ok(Some((Reply::Welcome { identity: Identity { hosts, .. }, .. }, _))) = decode(&frame) {
                for rank in 0..hosts.size() {
                    prop_assert_eq!(hosts.rank_at(hosts.host_of(rank), hosts.local_index(rank)), rank);
                }
            }
        }
    }
}
