//! The supervisor's part in diagnosis: proving deadlocks, and surveying the ranks for whoever wants to know.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Supervisor, TIMEOUT_STATUS, Timer};
use crate::diagnosis::proof::Proof;
use crate::diagnosis::ps::Desk;
use crate::diagnosis::report::{describe, duration, printable};
use crate::diagnosis::{Activity, Finding, Inquiry};
use crate::message::{Down, Failure};

/// A job shorter than this never opens the socket for `rampion ps`.
pub const DESK_DELAY: Duration = Duration::from_millis(250);
/// How long the agents have to answer a survey. They may have to read a large program's debugging information.
const SURVEY_PATIENCE: Duration = Duration::from_secs(10);

pub struct Watch {
    pub desk: Option<Desk>,
    started: Instant,
    proof: Proof,
    surveys: u32,
    survey: Option<Survey>,
    has_warned: bool,
}

struct Survey {
    occasions: BTreeSet<Occasion>,
    /// By job and rank. A job that is over has no ranks here.
    jobs: Vec<Vec<Activity>>,
    missing: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    Asked,
    Deadlock,
    /// After so many seconds.
    Timeout(u32),
    Stall,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            desk: None,
            started: Instant::now(),
            proof: Proof::default(),
            surveys: 0,
            survey: None,
            has_warned: false,
        }
    }
}

impl Supervisor {
    pub(super) fn weigh(&mut self, finding: Finding) {
        match finding {
            Finding::Stalled(share, tally) => {
                self.watch.proof.note(share, tally);
                self.timers.remove(&Timer::Stall);
                self.review_stall();
            }
            Finding::Confirmed(question) if self.watch.proof.confirm(question) => self.survey(Occasion::Deadlock),
            Finding::Confirmed(_) => {}
            Finding::Surveyed { survey, job, ranks } => {
                let Some(open) = self.watch.survey.as_mut().filter(|_| survey == self.watch.surveys) else { return };
                for (rank, activity) in ranks {
                    if let Some(place) = open.jobs.get_mut(job as usize).and_then(|job| job.get_mut(rank as usize)) {
                        (*place, open.missing) = (activity, open.missing.saturating_sub(1));
                    }
                }
                if open.missing == 0 {
                    self.close_survey();
                }
            }
        }
    }

    fn is_wholly_stalled(&self) -> bool {
        let running: u32 = self.jobs.iter().map(|job| job.running).sum();
        running > 0 && self.watch.proof.stalled() == running && self.client.is_none() && !self.is_ending
    }

    pub(super) fn review_stall(&mut self) {
        if !self.is_wholly_stalled() {
            return;
        }
        // What a rank that has exited sent and received is not known.
        if let Some(question) = self.watch.proof.question(self.jobs.iter().map(|job| job.plan.hosts.size()).sum()) {
            self.link.send(&Down::Inquire(Inquiry::Question(question)));
        }
        self.time_stall();
    }

    fn time_stall(&mut self) {
        if self.options.settings.stall_notice > 0 && !self.watch.has_warned && self.is_wholly_stalled() {
            self.set(Timer::Stall, Duration::from_secs(self.options.settings.stall_notice.into()));
        }
    }

    pub(super) fn attend_desk(&mut self) {
        let summary = self.summary();
        match self.watch.desk.as_mut().map(|desk| desk.attend(&summary)) {
            Some(Ok(true)) => self.survey(Occasion::Asked),
            // Callers that cannot be accepted would keep it ready for ever.
            Some(Err(_)) => self.watch.desk = None,
            _ => {}
        }
    }

    fn summary(&self) -> String {
        let age = duration(self.watch.started.elapsed().as_secs());
        let Some(plan) = self.jobs.first().map(|job| &job.plan) else { return format!("starting for {age}") };
        let counted = |count: u32, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let ranks = counted(self.jobs.iter().map(|job| job.running).sum(), "rank");
        let words: Vec<_> = plan.programs[0].arguments.iter().map(|word| word.to_string_lossy()).collect();
        let command: String = printable(&words.join(" ")).chars().take(200).collect();
        format!("{ranks} on {}, for {age}: {command}", counted(plan.hosts.count(), "host"))
    }

    pub(super) fn survey(&mut self, occasion: Occasion) {
        if self.watch.survey.is_none() {
            let sizes = self.jobs.iter().map(|job| if job.running > 0 { job.plan.hosts.size() as usize } else { 0 });
            let jobs: Vec<_> = sizes.map(|size| vec![Activity::Unknown; size]).collect();
            let missing = jobs.iter().map(Vec::len).sum();
            self.watch.survey = Some(Survey { occasions: BTreeSet::new(), jobs, missing });
            self.watch.surveys += 1;
            self.link.send(&Down::Inquire(Inquiry::Survey(self.watch.surveys)));
            self.set(Timer::Survey, if missing == 0 { Duration::ZERO } else { SURVEY_PATIENCE });
        }
        self.watch.survey.iter_mut().for_each(|survey| survey.occasions.extend([occasion]));
    }

    pub(super) fn close_survey(&mut self) {
        self.timers.remove(&Timer::Survey);
        let Some(Survey { occasions, jobs, .. }) = self.watch.survey.take() else { return };
        let (report, activities) = (self.report(&jobs), || jobs.iter().flatten());
        for occasion in occasions {
            match occasion {
                Occasion::Asked => {
                    self.watch.desk.iter_mut().for_each(|desk| desk.answer(&report[report.len().min(1)..]))
                }
                Occasion::Deadlock => {
                    let message = format!("deadlock: every rank is waiting, and nothing is on its way{report}");
                    if self.options.settings.end_deadlock {
                        self.fail(Failure::new(1, message));
                    } else {
                        self.warn(&message);
                    }
                }
                Occasion::Timeout(seconds) => {
                    let is_mpi = activities().any(|activity| *activity != Activity::Unstarted);
                    let message = format!("the job timed out after {seconds} s{}", if is_mpi { &report } else { "" });
                    self.interrupt(libc::SIGTERM, TIMEOUT_STATUS, message);
                }
                Occasion::Stall if !self.is_wholly_stalled() => {}
                Occasion::Stall if activities().filter_map(Activity::waiting).any(|it| it.is_working) => {
                    self.time_stall()
                }
                Occasion::Stall => {
                    let time = duration(self.options.settings.stall_notice.into());
                    self.warn(&format!(
                        "no rank has moved for {time}, but deadlock is not proven, so the job goes on{report}"
                    ));
                }
            }
        }
    }

    fn warn(&mut self, text: &str) {
        if !std::mem::replace(&mut self.watch.has_warned, true) {
            self.output.say(text);
        }
    }

    fn report(&self, jobs: &[Vec<Activity>]) -> String {
        let mut report = String::new();
        for (job, ranks) in self.jobs.iter().zip(jobs).filter(|(_, ranks)| !ranks.is_empty()) {
            let plan = &job.plan;
            if plan.is_spawned {
                report += &format!("\n  The spawned {}:", printable(&plan.programs[0].arguments[0].to_string_lossy()));
            }
            report += &describe(ranks, |rank| (plan.hosts.count() > 1).then(|| plan.host_name(rank as u32)));
        }
        report
    }
}
