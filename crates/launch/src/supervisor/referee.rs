//! The launcher's part in fault tolerance: it puts deaths, revocations and agreements in one order.
//!
//! An agreement is decided once each voter has voted or died. A rank's votes reach the supervisor before its death
//! does, and the launcher's own death ends the job, so nothing here can be left half told.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rampion_bootstrap::faults::{Motion, News, Ranks, Verdict, Vote};

use super::Supervisor;
use crate::message::{Down, Failure, Round};

#[derive(Default)]
pub struct Referee {
    /// Oldest first.
    dead: Vec<u32>,
    revoked: HashSet<u64>,
    polls: BTreeMap<u64, Poll>,
}

struct Poll {
    voters: Ranks,
    /// Those that have not voted, and how many of them are alive.
    silent: BTreeSet<u32>,
    awaited: usize,
    flags: [i32; 2],
    /// The fewest deaths that any vote has acknowledged.
    acknowledged: usize,
}

impl Referee {
    fn hear(&mut self, rank: u32, motion: Motion) -> Option<News> {
        match motion {
            Motion::Revoke(context) => self.revoked.insert(context).then_some(News::Revoked(context)),
            Motion::Vote(_) if self.dead.contains(&rank) => None,
            Motion::Vote(Vote { key, voters, side, flag, acknowledged }) => {
                let poll = self.polls.entry(key).or_insert_with(|| {
                    let silent: BTreeSet<_> = voters.iter().collect();
                    let awaited = silent.len() - self.dead.iter().filter(|dead| silent.contains(dead)).count();
                    Poll { voters, silent, awaited, flags: [!0; 2], acknowledged }
                });
                poll.awaited -= usize::from(poll.silent.remove(&rank));
                poll.flags[usize::from(side)] &= flag;
                poll.acknowledged = poll.acknowledged.min(acknowledged);
                self.decide(key)
            }
        }
    }

    fn mourn(&mut self, rank: u32) -> Vec<News> {
        self.dead.push(rank);
        self.polls.values_mut().for_each(|poll| poll.awaited -= usize::from(poll.silent.contains(&rank)));
        let keys: Vec<_> = self.polls.keys().copied().collect();
        std::iter::once(News::Death(rank)).chain(keys.into_iter().filter_map(|key| self.decide(key))).collect()
    }

    fn decide(&mut self, key: u64) -> Option<News> {
        let (_, poll) = self.polls.extract_if(key..=key, |_, poll| poll.awaited == 0).next()?;
        let dead = self.dead.iter().copied().filter(|&rank| poll.voters.contains(rank));
        let surprise = dead.skip(poll.acknowledged).find(|rank| poll.silent.contains(rank));
        Some(News::Verdict(Verdict { key, flags: poll.flags, surprise }, poll.voters))
    }
}

impl Supervisor {
    pub(super) fn hear_motion(&mut self, round: Round, rank: u32, motion: Motion) {
        if let Some(news) = self.referees.entry(round).or_default().hear(rank, motion) {
            self.link.send(&Down::News { round, news });
        }
    }

    /// The last rank's death is the job's failure. An earlier one is only news.
    pub(super) fn hear_death(&mut self, round: Round, rank: u32, cause: Failure) -> Option<Failure> {
        let (referee, job) = (self.referees.entry(round).or_default(), &mut self.jobs[round.job as usize]);
        job.excuse(rank);
        if self.is_ending || referee.dead.len() + 1 == job.plan.hosts.size() as usize {
            return Some(cause);
        }
        referee.mourn(rank).into_iter().for_each(|news| self.link.send(&Down::News { round, news }));
        self.output.say(&format!("{}\n  Fault tolerance is on, so the other ranks go on.", cause.message));
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Step {
        Votes(u32),
        Dies(u32),
    }

    /// Every order of three votes and any of three deaths, against the rule as ULFM states it.
    #[test]
    fn one_verdict_comes_as_soon_as_each_voter_has_voted_or_died() {
        let all = [0, 1, 2].map(|rank| [Step::Votes(rank), Step::Dies(rank)]).concat();
        for (order, acknowledged) in (0..720).flat_map(|order| (0..3).map(move |count| (order, count))) {
            let (mut left, mut digits, mut referee) = (all.clone(), order, Referee::default());
            let (mut voted, mut dead, mut verdicts) = (Vec::new(), Vec::new(), 0);
            referee.mourn(7);
            while !left.is_empty() {
                let step = left.remove(digits % left.len());
                digits /= left.len() + 1;
                let news = match step {
                    Step::Votes(rank) => {
                        voted.extend(Some(rank).filter(|rank| !dead.contains(rank)));
                        let vote =
                            Vote { key: 9, voters: (0..3).collect(), side: false, flag: !(1 << rank), acknowledged };
                        Vec::from_iter(referee.hear(rank, Motion::Vote(vote)))
                    }
                    Step::Dies(rank) => {
                        dead.push(rank);
                        referee.mourn(rank).split_off(1)
                    }
                };
                let is_due = !voted.is_empty() && (0..3).all(|rank| voted.contains(&rank) || dead.contains(&rank));
                let flags = [voted.iter().fold(!0, |flag, rank| flag & !(1 << rank)), !0];
                let surprise = dead.iter().copied().skip(acknowledged).find(|rank| !voted.contains(rank));
                let verdict = News::Verdict(Verdict { key: 9, flags, surprise }, (0..3).collect());
                assert_eq!(news, Vec::from_iter((is_due && verdicts == 0).then_some(verdict)), "order {order}");
                verdicts += news.len();
            }
            assert!(referee.polls.is_empty());
        }
    }
}
