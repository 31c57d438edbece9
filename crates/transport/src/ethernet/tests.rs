//! The protocol on a seeded wire, in simulated time.

use super::link::{LINGER, Link, TICK};
use super::outbound::Pool;
use super::packet::{FIRST, HEAD, Head, Keys, Purpose, WINDOW};
use fastrand::Rng;
use std::time::Duration;

const STEPS_PER_TICK: u64 = 20;

struct End {
    link: Link,
    pool: Pool,
    unwritten: Vec<u8>,
    received: Vec<u8>,
    grant: u8,
    exited: bool,
}

impl End {
    fn new(rank: u32) -> Self {
        let (link, pool) = (Link::new(&Keys::new(&[7; 32], rank), 1 - rank), Pool::new(HEAD + 16));
        Self { link, pool, unwritten: Vec::new(), received: Vec::new(), grant: WINDOW as u8, exited: false }
    }

    fn write(&mut self) {
        while !self.unwritten.is_empty()
            && let Some((packet, room)) = self.link.outbound.tail(&mut self.pool)
        {
            packet.extend(self.unwritten.drain(..room.min(self.unwritten.len())));
        }
    }

    fn receive(&mut self, packet: &[u8]) {
        if let Some((head, piece)) = Head::parse(packet) {
            self.link.receive(&head, piece, &mut self.pool, |bytes| self.received.extend(bytes));
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Weather {
    loss_percent: u8,
    duplication_percent: u8,
    /// The most steps by which a packet is late.
    jitter: u64,
    /// A switch that forwards one packet a step each way, and holds this many.
    bottleneck: Option<u64>,
}

struct Wire {
    ends: [End; 2],
    weather: Weather,
    random: Rng,
    step: u64,
    /// When, for which end, and what.
    travelling: Vec<(u64, usize, Vec<u8>)>,
    busy_until: [u64; 2],
    packets_from: [usize; 2],
}

impl Wire {
    fn new(seed: u64, weather: Weather) -> Self {
        let (ends, random) = ([0, 1].map(End::new), Rng::with_seed(seed));
        Self { ends, weather, random, step: 0, travelling: Vec::new(), busy_until: [0; 2], packets_from: [0; 2] }
    }

    fn queue(&mut self, from: usize, length: usize) -> Vec<u8> {
        let bytes: Vec<_> = (0..length).map(|_| self.random.u8(..)).collect();
        self.ends[from].unwritten.extend(&bytes);
        bytes
    }

    fn advance(&mut self) {
        self.step += 1;
        for (_, to, packet) in self.travelling.extract_if(.., |(when, ..)| *when <= self.step) {
            self.ends[to].receive(&packet);
        }
        for (from, end) in self.ends.iter_mut().enumerate().filter(|(_, end)| !end.exited) {
            end.write();
            if self.step.is_multiple_of(STEPS_PER_TICK) {
                end.link.tick(TICK);
            }
            for packet in end.link.output(end.grant) {
                self.packets_from[from] += 1;
                let mut when = self.step;
                if let Some(depth) = self.weather.bottleneck {
                    when = when.max(self.busy_until[from]) + 1;
                    if when > self.step + depth {
                        continue;
                    }
                    self.busy_until[from] = when;
                }
                for _ in 0..=u8::from(self.random.u8(..100) < self.weather.duplication_percent) {
                    if self.random.u8(..100) >= self.weather.loss_percent {
                        let when = when + self.random.u64(..=self.weather.jitter);
                        self.travelling.push((when, 1 - from, packet.to_vec()));
                    }
                }
            }
        }
    }

    /// Returns how long it took.
    fn run(&mut self, mut done: impl FnMut(&mut [End; 2]) -> bool) -> Duration {
        let start = self.step;
        while !done(&mut self.ends) {
            assert!(self.step - start < 20_000 * STEPS_PER_TICK, "the link is stuck");
            self.advance();
        }
        TICK * ((self.step - start) / STEPS_PER_TICK) as u32
    }

    fn settle(&mut self) -> Duration {
        self.run(|ends| ends.iter().all(|end| end.unwritten.is_empty() && end.link.is_settled()))
    }
}

fn stormy(seed: u64) -> Wire {
    let mut random = Rng::with_seed(!seed);
    let (loss_percent, duplication_percent, jitter) = (random.u8(..30), random.u8(..20), random.u64(..50));
    Wire::new(seed, Weather { loss_percent, duplication_percent, jitter, bottleneck: None })
}

#[test]
fn both_streams_survive_loss_duplication_and_reordering() {
    for seed in 0..40 {
        let mut wire = stormy(seed);
        let mut sent = [Vec::new(), Vec::new()];
        for _ in 0..30 {
            let (from, scale) = (wire.random.usize(..2), wire.random.usize(..13));
            sent[from].extend(wire.queue(from, 1 << scale));
            (0..wire.random.u8(..)).for_each(|_| wire.advance());
        }
        wire.settle();
        assert!(wire.ends[1].received == sent[0] && wire.ends[0].received == sent[1], "seed {seed}");
    }
}

#[test]
fn an_exit_loses_nothing_and_strands_nobody() {
    for seed in 0..200 {
        let mut wire = stormy(seed);
        let (sent, replied) = (wire.queue(0, 700), wire.queue(1, 40));
        let needs = [replied.len(), sent.len()];
        wire.run(|ends| {
            for (end, need) in ends.iter_mut().zip(needs) {
                if end.unwritten.is_empty() && end.received.len() == need {
                    end.link.set_leaving(true);
                    end.exited |= end.link.has_left();
                }
            }
            ends.iter().all(|end| end.exited)
        });
        assert!(wire.ends[1].received == sent && wire.ends[0].received == replied, "seed {seed}");
    }
}

#[test]
fn nobody_lingers_on_a_good_wire() {
    let mut wire = Wire::new(0, Weather::default());
    wire.queue(0, 100);
    wire.advance();
    for rank in 0..2 {
        wire.ends[rank].link.set_leaving(true);
        assert_eq!(wire.run(|ends| ends[rank].link.has_left()), Duration::ZERO);
        wire.ends[rank].exited = true;
        wire.advance();
    }
}

#[test]
fn a_rank_that_comes_back_is_waited_for_again() {
    let mut wire = stormy(1);
    for leaving in [true, false] {
        wire.ends[0].link.set_leaving(leaving);
        wire.settle();
        assert_eq!(wire.ends[1].link.peer_is_leaving(), leaving);
    }
}

#[test]
fn a_dead_peer_is_noticed_and_not_flooded() {
    let mut wire = Wire::new(0, Weather { loss_percent: 100, ..Weather::default() });
    wire.queue(0, 1);
    wire.ends[0].link.set_leaving(true);
    wire.run(|ends| ends[0].link.stalled() > 2 * LINGER);
    assert!(!wire.ends[0].link.has_left() && wire.packets_from[0] < 50);
}

#[test]
fn a_reply_carries_the_acknowledgement() {
    let mut wire = Wire::new(0, Weather::default());
    for turn in 0..STEPS_PER_TICK as usize / 2 - 1 {
        wire.queue(turn % 2, 8);
        (0..2).for_each(|_| wire.advance());
    }
    assert_eq!(wire.packets_from, [5, 4]);
}

#[test]
fn a_shallow_switch_is_kept_busy_with_few_drops() {
    const PACKETS: usize = 4000;
    let mut wire = Wire::new(0, Weather { bottleneck: Some(24), ..Weather::default() });
    let sent = wire.queue(0, 16 * PACKETS);
    wire.settle();
    assert_eq!(wire.ends[1].received, sent);
    assert!(wire.packets_from[0] < PACKETS * 105 / 100 && wire.step < PACKETS as u64 * 120 / 100);
}

#[test]
fn a_sender_keeps_to_its_grant() {
    let mut wire = Wire::new(0, Weather::default());
    wire.ends[1].grant = 5;
    wire.queue(0, 1);
    wire.settle();
    wire.queue(0, 1000);
    wire.advance();
    assert_eq!(wire.travelling.len(), 5);
}

#[test]
fn each_job_pair_and_purpose_has_its_own_proof() {
    let (ours, theirs) = (Keys::new(&[1; 32], 0), Keys::new(&[2; 32], 0));
    let stream = |keys: &Keys, from, to| keys.proof(Purpose::Stream, from, to);
    let others = [stream(&theirs, 0, 1), stream(&ours, 1, 0), stream(&ours, 0, 2), ours.proof(Purpose::RollCall, 0, 1)];
    assert!(ours.job != theirs.job && !others.contains(&stream(&ours, 0, 1)));
}

#[test]
fn no_packet_causes_a_panic_or_unbounded_output() {
    for seed in 0..100 {
        let (mut random, mut end) = (Rng::with_seed(seed), End::new(0));
        for round in 0..300 {
            let mut packet: Vec<_> = (0..random.usize(..2 * HEAD)).map(|_| random.u8(..)).collect();
            // Wholly random numbers would nearly always be out of range.
            if packet.len() >= HEAD && random.u8(..4) > 0 {
                let [sequence, stamp, expected, echo] = [(); 4].map(|()| FIRST.wrapping_add(random.u32(..round + 9)));
                let (ahead, length) = (random.u128(..) & random.u128(..), random.u16(..20));
                let (grant, flags) = (random.u8(..), random.u8(..));
                Head { sequence, stamp, expected, echo, ahead, length, grant, flags, ..Head::default() }
                    .write(&mut packet);
            }
            end.receive(&packet);
            end.unwritten.resize(64, 0);
            end.write();
            end.link.tick(TICK);
            assert!(end.link.output(1).count() <= WINDOW + 1);
        }
    }
}
