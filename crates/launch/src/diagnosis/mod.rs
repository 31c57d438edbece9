//! Finding out what a job's ranks are waiting for, and whether they ever can stop.
//!
//! A rank tells its agent of a long wait. An agent speaks up only when all its ranks are in one, so nothing here wakes
//! the supervisor of a job that is getting on. See [`proof`] for what it takes to end a job.

pub mod proof;
pub mod ps;
pub mod report;

use rampion_bootstrap::stall::Picture;
use serde::{Deserialize, Serialize};

use crate::message::RankId;

/// From the supervisor to every agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inquiry {
    /// Has every rank look once more.
    Question(u32),
    /// Asks what is known of each rank, without troubling any.
    Survey(u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Finding {
    /// All of an agent's ranks of one job are stalled, or with `None`, no longer are. The first of them names the share.
    Stalled(RankId, Option<Tally>),
    Confirmed(u32),
    Surveyed {
        survey: u32,
        job: u32,
        ranks: Vec<(u32, Activity)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub ranks: u32,
    /// What was sent, less what was received. It wraps.
    pub balance: u64,
    /// Which of a script's MPI programs they are all in. There is none if anything could wake one from outside.
    pub round: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Waiting(Box<Waiting>),
    Running,
    Sleeping,
    Stopped,
    Unstarted,
    Finalized,
    Exited,
    /// Its agent did not answer in time.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// For each thread that waits, the call and where it was made.
    pub calls: Vec<String>,
    pub seconds: u64,
    pub picture: Picture,
    pub doubt: Option<String>,
    /// Whether another of its threads is at work.
    pub is_working: bool,
}
