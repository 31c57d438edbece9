//! What an agent knows of its ranks' long waits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use rampion_bootstrap::protocol::Reply;
use rampion_bootstrap::stall::{BlockedCall, Stall};
use rampion_os::idleness::{is_stopped, is_working};

use super::Job;
use crate::agent::backtrace::Modules;
use crate::agent::connections::Connections;
use crate::diagnosis::{Activity, Finding, Inquiry, Tally, Waiting};
use crate::link::{Link, frame};
use crate::message::Up;

#[derive(Default)]
pub struct Stalls {
    /// By the index of the rank, with the time when each came.
    reports: BTreeMap<usize, (Stall, Instant)>,
    /// Whether the supervisor has been told that all are stalled.
    is_announced: bool,
    /// The question that stands, and the ranks that have confirmed it.
    question: Option<(u32, BTreeSet<usize>)>,
}

impl Job {
    pub(super) fn note_stall(&mut self, index: usize, stall: Option<Stall>, parent: &mut Link) {
        match stall {
            Some(stall) => self.stalls.reports.insert(index, (stall, Instant::now())),
            None => self.stalls.reports.remove(&index),
        };
        self.stalls.question = None;
        if std::mem::take(&mut self.stalls.is_announced) {
            self.announce(None, parent);
        }
    }

    fn announce(&self, tally: Option<Tally>, parent: &mut Link) {
        parent.send(&Up::Found(Finding::Stalled(self.id(self.ranks[0].number), tally)));
    }

    /// Done only once a tick, so that ranks which take turns to wait make little traffic.
    pub(super) fn review_stalls(&mut self, parent: &mut Link) {
        let reports = &self.stalls.reports;
        if self.stalls.is_announced || reports.len() != self.running() {
            return;
        }
        let Some(round) = reports.keys().next().map(|index| self.ranks[*index].rounds) else { return };
        let is_sure =
            reports.iter().all(|(index, (stall, _))| stall.doubt.is_none() && self.ranks[*index].rounds == round);
        let balance = reports.values().fold(0u64, |sum, (stall, _)| sum.wrapping_add(stall.balance));
        self.announce(Some(Tally { ranks: reports.len() as u32, balance, round: is_sure.then_some(round) }), parent);
        self.stalls.is_announced = true;
    }

    pub(super) fn note_confirmation(&mut self, index: usize, number: u32, parent: &mut Link) {
        let Some((_, confirmed)) = self.stalls.question.as_mut().filter(|(asked, _)| *asked == number) else { return };
        if confirmed.insert(index) && confirmed.len() == self.stalls.reports.len() {
            parent.send(&Up::Found(Finding::Confirmed(number)));
        }
    }

    pub fn inquire(&mut self, inquiry: Inquiry, connections: &mut Connections, parent: &mut Link) {
        match inquiry {
            Inquiry::Question(number) if self.stalls.is_announced => {
                self.stalls.question = Some((number, BTreeSet::new()));
                let question = frame(&Reply::Question(number));
                let members = self.stalls.reports.keys().filter_map(|index| self.ranks[*index].member);
                members.for_each(|(connection, _)| connections.send(connection, question.clone()));
            }
            Inquiry::Question(_) => {}
            Inquiry::Survey(survey) => {
                let mut modules = Modules::default();
                let running: BTreeSet<_> =
                    self.by_pid.values().copied().chain(self.started..self.ranks.len()).collect();
                let activity = |index| match running.contains(&index) {
                    true => self.activity(index, &mut modules),
                    false => Activity::Exited,
                };
                let ranks = self.ranks.iter().map(|rank| rank.number).zip((0..).map(activity)).collect();
                parent.send(&Up::Found(Finding::Surveyed { survey, job: self.plan.job, ranks }));
            }
        }
    }

    fn activity(&self, index: usize, modules: &mut Modules) -> Activity {
        let rank = &self.ranks[index];
        let Some((_, pid)) = rank.member.filter(|_| rank.in_mpi) else {
            return if rank.rounds == 0 { Activity::Unstarted } else { Activity::Finalized };
        };
        let (stall, came) = match self.stalls.reports.get(&index) {
            _ if is_stopped(pid) => return Activity::Stopped,
            Some(report) => report,
            None if is_working(pid) => return Activity::Running,
            None => return Activity::Sleeping,
        };
        let name = |call: &BlockedCall| {
            let place = modules.caller_of_mpi(pid, &call.frames).map(|place| format!(" {place}")).unwrap_or_default();
            format!("{}{place}", if call.name.is_empty() { "MPI" } else { &call.name })
        };
        let mut calls: Vec<_> = stall.calls.iter().map(name).collect();
        calls.sort();
        calls.dedup();
        let waited_ms = stall.calls.iter().map(|call| call.waited_ms).max().unwrap_or(0);
        Activity::Waiting(Box::new(Waiting {
            calls,
            seconds: (waited_ms + came.elapsed().as_millis() as u64 + 500) / 1000,
            picture: stall.picture.clone(),
            doubt: stall.doubt.clone(),
            is_working: stall.doubt.is_some() && is_working(pid),
        }))
    }
}
