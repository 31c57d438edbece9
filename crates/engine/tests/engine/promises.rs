//! When sends complete, what receivers buffer, and what can be taken back.

use crate::job::{Job, Memory};
use rampion_engine::{EAGER_LIMIT, Envelope, Mode, Peer, Ticket};

const ENVELOPE: Envelope = Envelope { context: 1, source: 0, tag: 5 };
const LAYOUTS: [&[usize]; 2] = [&[0, 0], &[0, 1]];

fn filled(job: &Job, len: usize, mapped: bool) -> Memory {
    let mut memory = Memory::new(&job.ranks[0], len, mapped, 1);
    memory.scramble(1);
    memory
}

fn send(job: &Job, memory: &Memory, mode: Mode) -> Option<Ticket> {
    job.ranks[0].send(Peer(1), ENVELOPE, &memory.buffer, mode)
}

fn receive(job: &Job, len: usize) -> Vec<u8> {
    let memory = Memory::new(&job.ranks[1], len, false, 1);
    let ticket = job.ranks[1].receive(ENVELOPE, memory.buffer.clone());
    job.settle();
    job.ranks[1].finish(ticket).into_result().unwrap();
    memory.bytes()
}

#[test]
fn an_eager_send_completes_while_its_receiver_is_away() {
    for mapped in [false, true] {
        let job = Job::new(&[0, 0], 0);
        let mut memory = filled(&job, EAGER_LIMIT, mapped);
        let original = memory.bytes();
        send(&job, &memory, Mode::Standard).map(|ticket| job.ranks[0].wait(ticket));
        memory.scramble(2);
        assert!(receive(&job, EAGER_LIMIT) == original);
    }
}

#[test]
fn an_eager_send_finds_the_credit_that_its_receiver_returned_before_going_away() {
    let job = Job::new(&[0, 0], 0);
    let (private, mapped) = (filled(&job, 4096, false), filled(&job, EAGER_LIMIT, true));
    let received = Memory::new(&job.ranks[1], 4096, false, 1);
    // These leave less than the last message needs, and none of them makes the sender poll.
    for _ in 0..490 {
        assert!(send(&job, &private, Mode::Standard).is_none());
        job.ranks[1].wait(job.ranks[1].receive(ENVELOPE, received.buffer.clone()));
    }
    send(&job, &mapped, Mode::Standard).map(|ticket| job.ranks[0].wait(ticket));
    assert!(receive(&job, EAGER_LIMIT) == mapped.bytes());
}

#[test]
fn a_long_message_arrives_while_its_sender_is_away() {
    let job = Job::new(&[0, 0], 0);
    let (sent, received) = (filled(&job, 1 << 20, true), Memory::new(&job.ranks[1], 1 << 20, false, 1));
    let _sending = send(&job, &sent, Mode::Standard);
    job.ranks[1].wait(job.ranks[1].receive(ENVELOPE, received.buffer.clone()));
    assert!(received.bytes() == sent.bytes());
}

#[test]
fn a_flood_is_buffered_up_to_a_bound_and_then_waits() {
    const MESSAGES: usize = 1200;
    for hosts in LAYOUTS {
        let job = Job::new(hosts, 0);
        let memory = filled(&job, EAGER_LIMIT, false);
        let tickets: Vec<_> = (0..MESSAGES).filter_map(|_| send(&job, &memory, Mode::Standard)).collect();
        let waiting = || tickets.iter().filter(|ticket| !job.ranks[0].is_done(ticket)).count();
        job.settle();
        let buffered_mib = (MESSAGES - waiting()) * EAGER_LIMIT / (1 << 20);
        assert!((60..=66).contains(&buffered_mib), "{buffered_mib} MiB were buffered");
        let original = memory.bytes();
        assert!((0..MESSAGES).all(|_| receive(&job, EAGER_LIMIT) == original));
        assert_eq!(waiting(), 0);
    }
}

#[test]
fn a_synchronous_send_waits_for_its_match_and_can_be_cancelled_until_then() {
    for (hosts, len) in LAYOUTS.into_iter().flat_map(|hosts| [0, 8, 5000, 200_000].map(|len| (hosts, len))) {
        let job = Job::new(hosts, 0);
        let memory = filled(&job, len, false);
        let [first, second] = [(); 2].map(|()| send(&job, &memory, Mode::Synchronous).unwrap());
        job.settle();
        assert!(!job.ranks[0].is_done(&first));
        assert!(receive(&job, len) == memory.bytes());
        for (ticket, cancelled) in [(first, false), (second, true)] {
            job.ranks[0].cancel(&ticket);
            job.settle();
            assert_eq!(job.ranks[0].finish(ticket).status.cancelled, cancelled);
        }
        assert_eq!(job.ranks[1].probe(ENVELOPE), None);
    }
}

#[test]
fn an_abandoned_send_no_longer_reads_its_buffer() {
    let job = Job::new(&[0, 1], 0);
    let mut memory = filled(&job, 1 << 20, false);
    let original = memory.bytes();
    job.ranks[0].abandon(send(&job, &memory, Mode::Standard).unwrap());
    memory.scramble(2);
    assert!(receive(&job, 1 << 20) == original);
}
