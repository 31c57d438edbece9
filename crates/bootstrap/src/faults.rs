//! What the ranks of a job that tolerates faults ask of their launcher, and the news that it gives them.
//!
//! The launcher alone declares a rank dead and decides an agreement. All ranks hear its news in one order.

use std::ops::Range;

use rampion_base::{Result, error};
use serde::{Deserialize, Serialize};

use crate::protocol::{Reply, Request};
use crate::{Connection, Job};

/// A set of ranks, as stretches of consecutive ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(Vec<Range<u32>>);

impl Ranks {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.get(self.0.partition_point(|stretch| stretch.end <= rank)).is_some_and(|it| it.contains(&rank))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        Self(ranks.chunk_by(|rank, next| rank + 1 == *next).map(|it| it[0]..it[it.len() - 1] + 1).collect())
    }
}

/// One rank's part in an agreement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// Names the agreement.
    pub key: u64,
    pub voters: Ranks,
    /// Which of an intercommunicator's groups this rank is in.
    pub side: bool,
    pub flag: i32,
    /// How many of the voters' deaths this rank has acknowledged, oldest first.
    pub acknowledged: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    /// With a communicator's context.
    Revoke(u64),
    Vote(Vote),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub key: u64,
    /// For each side, the bits that all its votes had.
    pub flags: [i32; 2],
    /// A rank that died without voting, and whose death some voter had not acknowledged.
    pub surprise: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum News {
    Death(u32),
    Revoked(u64),
    /// For these voters alone.
    Verdict(Verdict, Ranks),
}

impl Job {
    /// Whether the job goes on when a rank dies.
    pub fn is_tolerant(&self) -> bool {
        self.identity.is_tolerant
    }

    /// Makes this rank's death one that the job survives. The news starts with all that has happened so far, waits for
    /// more, and ends when the agent has gone.
    pub fn listen(&self) -> Result<impl Iterator<Item = News> + Send + use<>> {
        let ticket = self.agent().ok_or_else(|| error!(Intern, "only an agent has news"))?.ticket();
        let connection = Connection::open(ticket.address)
            .map_err(|cause| error!(Other, "cannot connect to mpiexec for news of failures: {cause}"))?;
        connection.ask(&Request::Listen(ticket.clone()))?;
        Ok(std::iter::from_fn(move || match connection.next_reply() {
            Ok((Reply::News(news), _)) => Some(news),
            _ => None,
        }))
    }

    pub fn propose(&self, motion: Motion) {
        self.tell(&Request::Motion(motion));
    }

    /// Says that a rank cannot be reached. The launcher ends the job unless that rank turns out to have gone.
    pub fn suspect(&self, rank: u32, reason: String) {
        self.tell(&Request::LostPeer { rank, reason });
    }
}
