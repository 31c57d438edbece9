//! What a rank that has waited for a long time tells its launcher. Ranks are numbered as in `MPI_COMM_WORLD`.

use std::collections::BTreeMap;

use rampion_os::affinity::ranges;
use serde::{Deserialize, Serialize};

use crate::Job;
use crate::protocol::Request;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stall {
    /// The frames and bytes that the rank has sent, less those that it has received. It wraps.
    pub balance: u64,
    /// What else than another rank could wake this one.
    pub doubt: Option<String>,
    /// One for each thread that waits.
    pub calls: Vec<BlockedCall>,
    pub picture: Picture,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockedCall {
    pub name: String,
    pub waited_ms: u64,
    /// Addresses of calls on the stack, from the innermost.
    pub frames: Vec<u64>,
}

/// What a rank has under way, in the program's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// The newest few.
    pub wants: Vec<Want>,
    pub more_wants: usize,
    /// A message that has come and would be received but for one detail. It follows "rank 3 has ".
    pub near_miss: Option<String>,
    /// Of the communicators on which a collective is under way.
    pub histories: Vec<History>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    pub action: Action,
    /// `None` is any.
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub communicator: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    Receive,
    Probe,
    Send,
    /// With a description, unless it is a step of some other call.
    Collective(Option<String>),
}

/// A rank's latest collectives on one communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub context: u64,
    pub communicator: String,
    /// Each one's number, and a description that all members must share.
    pub calls: Vec<(u64, String)>,
}

/// Names the sides of the first collective on which ranks differ. The histories come in the order of their ranks.
pub fn disagreement<'a>(histories: impl IntoIterator<Item = (u32, &'a History)>) -> Option<String> {
    let mut by_call = BTreeMap::<_, (&str, BTreeMap<&str, Vec<usize>>)>::new();
    for (rank, History { context, communicator, calls }) in histories {
        for (number, call) in calls {
            let (_, sides) = by_call.entry((number, context)).or_insert_with(|| (communicator, BTreeMap::new()));
            sides.entry(call).or_default().push(rank as usize);
        }
    }
    let ((number, _), (communicator, sides)) = by_call.into_iter().find(|(_, (_, sides))| sides.len() > 1)?;
    let mut sides: Vec<_> = sides.into_iter().collect();
    sides.sort_by_key(|(_, ranks)| ranks[0]);
    let sides: Vec<_> =
        sides.iter().take(3).map(|(call, ranks)| format!("{} called {call}", name_ranks(ranks))).collect();
    Some(format!("ranks differ in collective {number} on {communicator}: {}", sides.join(", but ")))
}

/// "rank 3" or "ranks 0-2,5", from rising numbers. A long list is cut short.
pub fn name_ranks(ranks: &[usize]) -> String {
    let list = ranges(ranks.iter().copied());
    match (ranks.len(), list.match_indices(',').nth(5)) {
        (1, _) => format!("rank {list}"),
        (count, Some((end, _))) => format!("{count} ranks ({},...)", &list[..end]),
        (_, None) => format!("ranks {list}"),
    }
}

impl Job {
    /// Whether there is a launcher that takes reports of stalls.
    pub fn is_watched(&self) -> bool {
        self.agent().is_some()
    }

    /// `None` withdraws the last report.
    pub fn report_stall(&self, stall: Option<Stall>) {
        self.tell(&Request::Stall(stall.map(Box::new)));
    }

    /// The number of the launcher's latest request to look once more, if one has come. It never waits.
    pub fn take_question(&self) -> Option<u32> {
        self.agent()?.connection().take_question()
    }

    /// Says that a look made after the question found this rank just as it was in its last report.
    pub fn confirm_stall(&self, question: u32) {
        self.tell(&Request::Confirm(question));
    }
}
