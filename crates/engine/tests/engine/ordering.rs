//! Holds the engine's matching against a naive matcher, over seeded programs that mix every protocol.
//!
//! MPI leaves open the order of messages from different senders, so the programs let one sender's messages settle
//! before another's start, and before any receive that could tell the difference.

use crate::job::{Job, Memory};
use fastrand::Rng;
use rampion_engine::{ANY, Envelope, Mode, Peer, Ticket};

const RECEIVER: usize = 0;

struct Posting {
    envelope: Envelope,
    ticket: Option<Ticket>,
    memory: Memory,
    partner: Option<usize>,
}

fn accepts(pattern: &Envelope, message: &Envelope) -> bool {
    pattern.context == message.context
        && [ANY, message.source].contains(&pattern.source)
        && [ANY, message.tag].contains(&pattern.tag)
}

struct Program {
    job: Job,
    random: Rng,
    sends: Vec<Posting>,
    receives: Vec<Posting>,
}

impl Program {
    fn length(&mut self) -> usize {
        let longest = [40, 40, 40, 300, 300, 9000, 9000, 70_000, 300_000];
        let longest = longest[self.random.usize(..longest.len())];
        self.random.usize(..=longest)
    }

    fn envelope(&mut self, source: usize) -> Envelope {
        Envelope { context: self.random.u64(..2), source: source as i32, tag: self.random.i32(0..6) }
    }

    fn send(&mut self, envelope: Envelope) {
        let (len, from) = (self.length(), &self.job.ranks[envelope.source as usize]);
        let mut memory = Memory::new(from, len, self.random.bool(), 1 + usize::from(self.random.u8(..5) == 0));
        memory.scramble(self.sends.len() as u64);
        let mode = if self.random.u8(..4) == 0 { Mode::Synchronous } else { Mode::Standard };
        let ticket = from.send(Peer(RECEIVER as u32), envelope, &memory.buffer, mode);
        let partner = self.receives.iter().position(|it| it.partner.is_none() && accepts(&it.envelope, &envelope));
        partner.inspect(|&receive| self.receives[receive].partner = Some(self.sends.len()));
        self.sends.push(Posting { envelope, ticket, memory, partner });
    }

    fn receive(&mut self, envelope: Envelope) {
        let partner = self.sends.iter().position(|it| it.partner.is_none() && accepts(&envelope, &it.envelope));
        partner.inspect(|&send| self.sends[send].partner = Some(self.receives.len()));
        let len = if self.random.u8(..8) == 0 { self.length() } else { 300_000 };
        let engine = &self.job.ranks[RECEIVER];
        let memory = Memory::new(engine, len, self.random.bool(), 1 + usize::from(self.random.u8(..5) == 0));
        let claimed = if self.random.bool() { engine.claim(envelope) } else { None };
        let ticket = match claimed {
            Some(arrival) => engine.receive_claimed(arrival, memory.buffer.clone()),
            None => engine.receive(envelope, memory.buffer.clone()),
        };
        self.receives.push(Posting { envelope, ticket: Some(ticket), memory, partner });
    }

    fn cancel_an_unmatched_receive(&mut self) {
        let Some(receive) = self.receives.iter_mut().find(|it| it.partner.is_none()) else { return };
        let (engine, ticket) = (&self.job.ranks[RECEIVER], receive.ticket.take().unwrap());
        engine.cancel(&ticket);
        assert!(engine.finish(ticket).status.cancelled);
        receive.partner = Some(usize::MAX);
    }

    fn run(&mut self) {
        for _ in 0..8 {
            let (sender, sends_in_ten) = (self.random.usize(..3), self.random.u8(..=10));
            for _ in 0..self.random.usize(..40) {
                let mut envelope = self.envelope(sender);
                if self.random.u8(..10) < sends_in_ten {
                    self.send(envelope);
                } else {
                    envelope.source = self.random.i32(ANY..3);
                    envelope.tag = if self.random.u8(..4) == 0 { ANY } else { envelope.tag };
                    self.receive(envelope);
                }
                (0..self.random.u8(..3)).for_each(|_| self.job.step(self.random.usize(..3)));
            }
            self.job.settle();
            self.cancel_an_unmatched_receive();
        }
        while let Some(send) = self.sends.iter().find(|it| it.partner.is_none()) {
            self.receive(send.envelope);
        }
        self.job.settle();
    }

    fn check(&mut self) {
        for send in &mut self.sends {
            let receive = &mut self.receives[send.partner.unwrap()];
            let outcome = self.job.ranks[RECEIVER].finish(receive.ticket.take().unwrap());
            let (sent, got) = (send.memory.bytes(), receive.memory.bytes());
            let len = sent.len().min(got.len());
            let (status, envelope) = (outcome.status, send.envelope);
            assert_eq!((status.source, status.tag, status.bytes), (envelope.source, envelope.tag, len));
            assert_eq!(outcome.error.is_some(), sent.len() > got.len());
            assert!(got[..len] == sent[..len] && got[len..] == vec![0; got.len() - len], "wrong data");
            let sender = &self.job.ranks[envelope.source as usize];
            assert!(send.ticket.take().is_none_or(|ticket| sender.finish(ticket).error.is_none()));
        }
        let unmatched = self.receives.iter().filter_map(|receive| receive.ticket.as_ref());
        assert!(unmatched.into_iter().all(|ticket| !self.job.ranks[RECEIVER].is_done(ticket)));
    }
}

#[test]
fn matching_agrees_with_a_naive_matcher() {
    for seed in 0..30 {
        println!("seed {seed}");
        let job = Job::new([&[0, 0, 0], &[0, 1, 2], &[0, 0, 1]][seed as usize % 3], seed);
        let mut program = Program { job, random: Rng::with_seed(seed), sends: Vec::new(), receives: Vec::new() };
        program.run();
        program.check();
    }
}
