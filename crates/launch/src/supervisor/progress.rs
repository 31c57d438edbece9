//! What the supervisor knows of one job, and the failures that only a view of the whole job reveals.

use std::collections::{BTreeMap, HashMap, HashSet};

use rampion_bootstrap::table::{Draft, Entry};
use serde_bytes::ByteBuf;

use crate::message::{Failure, Plan};

pub struct Progress {
    pub plan: Plan,
    pub running: u32,
    /// The most times that any rank has started MPI.
    rounds: u32,
    /// Of the ranks that have exited, the one that started MPI the fewest times, after that number.
    earliest_leaver: Option<(u32, u32)>,
    contributions: HashMap<u32, Draft>,
    /// By rank: how many say that they lost it, the first that did, and its reason.
    losses: BTreeMap<u32, (u32, u32, String)>,
    excused: HashSet<u32>,
}

impl Progress {
    pub fn new(plan: Plan) -> Self {
        let (contributions, losses, excused) = Default::default();
        Self { running: plan.hosts.size(), plan, rounds: 0, earliest_leaver: None, contributions, losses, excused }
    }

    /// A spawned job, which has yet to start. Its parent waits for it to start MPI.
    pub fn awaited(plan: Plan) -> Self {
        Self { running: 0, rounds: 1, ..Self::new(plan) }
    }

    pub fn joined(&mut self, round: u32) -> Option<Failure> {
        self.rounds = self.rounds.max(round + 1);
        self.deserter()
    }

    pub fn exited(&mut self, rank: u32, rounds: u32) -> Option<Failure> {
        self.running -= 1;
        self.excuse(rank);
        self.earliest_leaver = self.earliest_leaver.into_iter().chain([(rounds, rank)]).min();
        self.deserter()
    }

    fn deserter(&self) -> Option<Failure> {
        let (rounds, rank) = self.earliest_leaver.filter(|(rounds, _)| *rounds < self.rounds)?;
        let (who, again) = (self.plan.describe(rank), if rounds > 0 { " again" } else { "" });
        let why = if self.plan.is_spawned && rounds == 0 { "its parent waits for" } else { "other ranks did call" };
        Some(Failure::new(1, format_args!("{who} exited without calling MPI_Init{again}, which {why}")))
    }

    /// Returns the table, once every rank has given its part.
    pub fn contribute(&mut self, round: u32, rank: u32, entry: Entry) -> Option<ByteBuf> {
        let (draft, hosts) = (self.contributions.entry(round).or_default(), &self.plan.hosts);
        draft.add(hosts.host_of(rank), rank, entry);
        (draft.ranks() == hosts.size()).then(|| std::mem::take(draft).finish().into())
    }

    pub fn suspect(&mut self, reporter: u32, peer: u32, reason: String) {
        self.losses.entry(peer).or_insert((0, reporter, reason)).0 += 1;
    }

    /// Notes that a rank has gone. A job that tolerates faults blames nobody for losing it.
    pub fn excuse(&mut self, rank: u32) {
        self.excused.extend(self.plan.is_tolerant.then_some(rank));
    }

    /// Blames the host that most ranks have lost.
    pub fn blame(&self) -> Option<Failure> {
        let (plan, mut by_host) = (&self.plan, BTreeMap::new());
        for (&peer, (votes, reporter, reason)) in self.losses.iter().filter(|(peer, _)| !self.excused.contains(peer)) {
            if peer >= plan.hosts.size() {
                let account = || format!("{} lost a process of another job: {reason}", plan.describe(*reporter));
                by_host.entry(u32::MAX).or_insert_with(|| (0, account()));
            } else {
                let account = || format!("{} cannot be reached from rank {reporter}: {reason}", plan.describe(peer));
                by_host.entry(plan.hosts.host_of(peer)).or_insert_with(|| (0, account())).0 += votes;
            }
        }
        by_host.into_values().max_by_key(|(votes, _)| *votes).map(|(_, account)| Failure::new(1, account))
    }
}
