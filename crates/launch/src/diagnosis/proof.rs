//! When a deadlock counts as proven.
//!
//! Every rank must have reported a stall with no doubt, and the job must have received all that it sent. Then a question
//! goes out, and every rank must confirm its report after looking once more. Any change cancels the question. So there
//! is a moment, that of the question, at which all were blocked and nothing was on its way. No timeout is involved: a
//! rank that is slow, stopped or cut off just never confirms.

use std::collections::HashMap;

use super::Tally;
use crate::message::RankId;

#[derive(Default)]
pub struct Proof {
    shares: HashMap<RankId, Tally>,
    stalled: u32,
    questions: u32,
    /// How many shares have yet to confirm the latest question, while it stands.
    awaited: Option<usize>,
}

impl Proof {
    /// How many ranks are in shares that are wholly stalled.
    pub fn stalled(&self) -> u32 {
        self.stalled
    }

    pub fn note(&mut self, share: RankId, tally: Option<Tally>) {
        self.awaited = None;
        self.stalled -= self.shares.remove(&share).map_or(0, |old| old.ranks);
        self.stalled += tally.map_or(0, |new| new.ranks);
        self.shares.extend(tally.map(|tally| (share, tally)));
    }

    /// The question to ask, if the answers could prove a deadlock among this many ranks.
    pub fn question(&mut self, ranks: u32) -> Option<u32> {
        let round = self.shares.values().next().filter(|_| self.stalled == ranks)?.round?;
        let balance = self.shares.values().fold(0u64, |sum, tally| sum.wrapping_add(tally.balance));
        (balance == 0 && self.shares.values().all(|tally| tally.round == Some(round))).then(|| {
            (self.questions, self.awaited) = (self.questions + 1, Some(self.shares.len()));
            self.questions
        })
    }

    /// Counts one share's answer, and returns whether it completes the proof.
    pub fn confirm(&mut self, question: u32) -> bool {
        let Some(awaited) = self.awaited.as_mut().filter(|_| question == self.questions) else { return false };
        *awaited -= 1;
        self.awaited.take_if(|awaited| *awaited == 0).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUIET: Tally = Tally { ranks: 2, balance: 0, round: Some(0) };

    fn with(tallies: [Tally; 2]) -> Proof {
        let mut proof = Proof::default();
        (0..).zip(tallies).for_each(|(rank, tally)| proof.note(RankId { job: 0, rank }, Some(tally)));
        proof
    }

    #[test]
    fn a_doubt_a_message_on_its_way_or_a_missing_rank_asks_nothing() {
        for other in [Tally { round: None, ..QUIET }, Tally { round: Some(1), ..QUIET }, Tally { balance: 9, ..QUIET }]
        {
            assert_eq!(with([QUIET, other]).question(4), None);
        }
        assert_eq!(with([QUIET, QUIET]).question(5), None);
        assert!(
            with([Tally { balance: 9, ..QUIET }, Tally { balance: 9u64.wrapping_neg(), ..QUIET }])
                .question(4)
                .is_some()
        );
    }

    #[test]
    fn any_change_cancels_the_question() {
        let mut proof = with([QUIET, QUIET]);
        let first = proof.question(4).unwrap();
        assert!(!proof.confirm(first));
        proof.note(RankId { job: 0, rank: 0 }, Some(QUIET));
        assert!(!proof.confirm(first));
        let second = proof.question(4).unwrap();
        assert_eq!([first, second, second].map(|question| proof.confirm(question)), [false, false, true]);
    }
}
