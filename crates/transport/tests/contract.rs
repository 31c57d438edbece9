//! One suite for every transport: frames arrive whole, once and in order, however full the queues get.
#![cfg(not(loom))]

use rampion_base::settings::Transport;
use rampion_datatype::{Buffer, Datatype, Predefined};
use rampion_transport::sim::Simulation;
use rampion_transport::{Appetite, Cursor, Header, News, Peer, SHORT, Sent, Sink, Transports};
use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A job whose ranks all live in this thread, and a way to let time pass for it.
type Job = (Vec<Transports>, Box<dyn Fn()>);

fn simulated(hosts: Vec<usize>) -> Job {
    let (simulation, ranks) = Simulation::new(&hosts, Some(7));
    (ranks, Box::new(move || simulation.next_round()))
}

fn fabric(kind: Transport, drivers: &str, ranks: usize) -> Job {
    (Transports::over_fabric(kind, drivers, ranks as u32).unwrap(), Box::new(|| {}))
}

/// Moves this thread to a network of its own, with a switch and a link to it for each rank.
fn switched(ranks: usize, open: fn(&[String]) -> rampion_base::Result<Vec<Transports>>) -> Job {
    // SAFETY: only this thread's network changes, which no memory depends on.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }.unwrap();
    let ip = |words: &str| assert!(Command::new("ip").args(words.split(' ')).status().unwrap().success());
    let names: Vec<_> = (0..ranks).map(|rank| format!("eth{rank}")).collect();
    ip("link set lo up");
    ip("link add name switch up type bridge");
    for name in &names {
        ip(&format!("link add name {name} up type veth peer name to-{name}"));
        ip(&format!("link set to-{name} master switch up"));
    }
    // A link takes a moment to come up.
    let attempts = (0..300).map(|_| open(&names).inspect_err(|_| sleep(Duration::from_millis(50))));
    (attempts.flatten().next().expect("the links come up"), Box::new(|| {}))
}

macro_rules! suite {
    ($(#[$attribute:meta] $transport:ident: $job:expr,)*) => {$(
        mod $transport {
            use super::*;
            suite!(@tests $attribute; $job;
                a_two_way_stream_of_every_short_size_survives_full_queues
                long_and_strided_frames_arrive_whole
                short_frames_and_long_ones_keep_their_order
                talk_that_changes_direction_arrives_whole
                everyone_can_talk_to_everyone
                a_receiver_that_is_away_holds_up_nobody_else
                an_eager_frame_needs_no_receiver
                a_peer_may_leave_and_come_back_in_the_middle_of_a_frame);
        }
    )*};
    (@tests $attribute:meta; $job:expr; $($test:ident)*) => {$(
        #[test]
        #[$attribute]
        fn $test() {
            super::$test($job);
        }
    )*};
}

suite! {
    #[cfg(test)] shm: |ranks| simulated(vec![0; ranks]),
    #[cfg(test)] tcp: |ranks| (Transports::over_loopback(ranks as u32).unwrap(), Box::new(|| {})),
    #[cfg(test)] sim: |ranks| simulated((0..ranks).collect()),
    // tests/scripts/fabric-contract runs these, with each build of the libraries.
    #[ignore = "needs libfabric"] ofi_tcp: |ranks| fabric(Transport::Ofi, "tcp", ranks),
    #[ignore = "needs libfabric"] ofi_sockets: |ranks| fabric(Transport::Ofi, "sockets", ranks),
    #[ignore = "needs libfabric"] ofi_udp: |ranks| fabric(Transport::Ofi, "udp;ofi_rxd", ranks),
    #[ignore = "needs UCX"] ucx_tcp: |ranks| fabric(Transport::Ucx, "tcp", ranks),
    #[ignore = "needs UCX"] ucx_shm: |ranks| fabric(Transport::Ucx, "posix,sysv,cma", ranks),
    // tests/scripts/ethernet-contract runs these.
    #[ignore = "needs root"] ethernet: |ranks| switched(ranks, Transports::over_ethernet),
    #[ignore = "needs root"] ethernet_and_tcp: |ranks| switched(ranks, Transports::over_ethernet_and_loopback),
}

/// Frame `number` from a rank has a header and bytes that depend on both.
fn header(from: usize, number: usize) -> Header {
    let context = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Header { context, label: !(number as u64) << 32 | from as u64, token: !(number as u32), kind: number as u8 }
}

fn payload(from: usize, number: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed((from << 32 | number) as u64).fill(&mut bytes);
    bytes
}

#[derive(Default)]
struct Checker {
    /// For each sender, the lengths of the frames still to come, and how many have.
    expected: BTreeMap<Peer, (VecDeque<usize>, usize)>,
    /// For each sender, the frame that is arriving and how much of it has.
    partial: BTreeMap<Peer, (Vec<u8>, usize)>,
}

impl Sink for Checker {
    fn begin(&mut self, from: Peer, got: Header, length: usize, piece: &[u8]) -> Appetite {
        let (lengths, number) = &self.expected[&from];
        assert_eq!((got, Some(&length)), (header(from.0 as usize, *number), lengths.front()));
        assert!(length > SHORT || piece.len() == length, "a short payload came in pieces");
        assert!(self.partial.insert(from, (vec![0; length], 0)).is_none(), "a frame began inside another");
        self.resume(from, piece)
    }

    fn resume(&mut self, from: Peer, piece: &[u8]) -> Appetite {
        let (bytes, filled) = self.partial.get_mut(&from).unwrap();
        bytes[*filled..][..piece.len()].copy_from_slice(piece);
        self.landed(from, piece.len())
    }

    fn landing(&mut self, from: Peer) -> Option<(*mut u8, usize)> {
        let (bytes, filled) = self.partial.get_mut(&from).unwrap();
        (bytes.len() % 2 == 0).then(|| (bytes[*filled..].as_mut_ptr(), bytes.len() - *filled))
    }

    fn landed(&mut self, from: Peer, count: usize) -> Appetite {
        let (bytes, filled) = self.partial.get_mut(&from).unwrap();
        *filled += count;
        let (lengths, number) = self.expected.get_mut(&from).unwrap();
        if *filled == bytes.len() {
            assert!(*bytes == payload(from.0 as usize, *number, bytes.len()), "frame {number} from {from:?} is wrong");
            lengths.pop_front();
            *number += 1;
            self.partial.remove(&from);
        }
        if *number % 50 == 0 { Appetite::Enough } else { Appetite::More }
    }
}

struct Frame {
    header: Header,
    buffer: Buffer,
    cursor: Cursor,
    _memory: Vec<u8>,
}

struct Traffic {
    ranks: Vec<Transports>,
    pass_time: Box<dyn Fn()>,
    checkers: Vec<Checker>,
    unsent: BTreeMap<(usize, usize), VecDeque<Frame>>,
}

impl Traffic {
    fn new((ranks, pass_time): Job) -> Self {
        let checkers = ranks.iter().map(|_| Checker::default()).collect();
        Self { ranks, pass_time, checkers, unsent: BTreeMap::new() }
    }

    /// Queues a frame whose bytes lie `stride` apart.
    fn queue(&mut self, from: usize, to: usize, len: usize, stride: usize) {
        let (lengths, arrived) = self.checkers[to].expected.entry(Peer(from as u32)).or_default();
        let number = *arrived + lengths.len();
        lengths.push_back(len);
        let mut memory = payload(from, number, len);
        if stride > 1 {
            memory = memory.iter().flat_map(|&byte| std::iter::repeat_n(byte, stride)).collect();
        }
        let spaced = Datatype::resized(Datatype::predefined(Predefined::Byte), 0, stride as isize).unwrap();
        // SAFETY: the frame keeps the memory.
        let buffer = unsafe { Buffer::new(memory.as_mut_ptr(), len, &spaced) }.unwrap();
        let frame = Frame { header: header(from, number), buffer, cursor: Cursor::default(), _memory: memory };
        self.unsent.entry((from, to)).or_default().push_back(frame);
    }

    /// Fills every queue, then lets the `present` ranks poll.
    fn step(&mut self, present: impl Fn(usize) -> bool) {
        for (&(from, to), frames) in &mut self.unsent {
            let mut send =
                |it: &mut Frame| self.ranks[from].send(Peer(to as u32), &it.header, &it.buffer, &mut it.cursor);
            while frames.pop_front_if(|frame| send(frame) == Sent::Done).is_some() {}
        }
        (self.pass_time)();
        for rank in (0..self.ranks.len()).filter(|&rank| present(rank)) {
            self.ranks[rank].poll(&mut self.checkers[rank]);
        }
    }

    fn run(&mut self, present: impl Fn(usize) -> bool, done: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !done(self) {
            assert!(started.elapsed() < Duration::from_secs(120), "the transport is stuck");
            self.step(&present);
        }
    }

    fn has_everything(&self, rank: usize) -> bool {
        self.checkers[rank].expected.values().all(|(lengths, _)| lengths.is_empty())
    }

    fn finish(&mut self) {
        self.run(|_| true, |traffic| (0..traffic.ranks.len()).all(|rank| traffic.has_everything(rank)));
    }
}

fn a_two_way_stream_of_every_short_size_survives_full_queues(job: fn(usize) -> Job) {
    let mut traffic = Traffic::new(job(2));
    for len in (0..=4096).chain([128; 2000]) {
        traffic.queue(0, 1, len, 1);
        traffic.queue(1, 0, len, 1);
    }
    traffic.finish();
}

fn long_and_strided_frames_arrive_whole(job: fn(usize) -> Job) {
    let mut traffic = Traffic::new(job(2));
    for len in [5, 4097, 32767, 32768, 32769, 65536, 262_145, 0, 3_000_000] {
        traffic.queue(0, 1, len, 1);
        traffic.queue(1, 0, len.min(300_000), 3);
    }
    traffic.finish();
}

/// Buffers change hands with such traffic, even while a frame the other way is half sent.
fn talk_that_changes_direction_arrives_whole(job: fn(usize) -> Job) {
    let (mut traffic, mut random) = (Traffic::new(job(2)), fastrand::Rng::with_seed(6));
    for _ in 0..200 {
        let (from, listener) = (random.usize(..2), random.usize(..3));
        for _ in 0..random.choice([1, 1, 1, 40]).unwrap() {
            let longest = random.choice([600, 600, 600, 600, 5000, 5000, 5000, 200_000]).unwrap();
            traffic.queue(from, 1 - from, random.usize(..longest), 1);
        }
        traffic.step(|rank| rank == listener);
    }
    traffic.finish();
}

/// Small bursts, with no wait for the last to arrive, so that they overtake each other if they can.
fn short_frames_and_long_ones_keep_their_order(job: fn(usize) -> Job) {
    let (mut traffic, mut random) = (Traffic::new(job(2)), fastrand::Rng::with_seed(5));
    for round in 0..300 {
        for _ in 0..random.usize(1..4) {
            let longest = random.choice([40, 40, 40, 1000, 20_000]).unwrap();
            traffic.queue(0, 1, random.usize(..longest), 1);
        }
        let is_listening = round % 16 >= 12;
        traffic.step(|rank| rank == 0 || is_listening);
    }
    traffic.finish();
}

/// More senders than a receiver watches, and more receivers than a sender has buffers for.
fn everyone_can_talk_to_everyone(job: fn(usize) -> Job) {
    const RANKS: usize = 20;
    let mut traffic = Traffic::new(job(RANKS));
    for round in 0..3 {
        for (from, to) in (0..RANKS * RANKS).map(|pair| (pair / RANKS, pair % RANKS)) {
            traffic.queue(from, to, if from == round { 300_000 } else { from * to }, 1);
        }
        traffic.finish();
        for (rank, checker) in traffic.ranks.iter_mut().zip(&mut traffic.checkers) {
            assert!((0..3).all(|_| !rank.poll_before_sleep(checker)));
        }
    }
}

fn a_receiver_that_is_away_holds_up_nobody_else(job: fn(usize) -> Job) {
    const RANKS: usize = 20;
    let mut traffic = Traffic::new(job(RANKS));
    (1..RANKS).for_each(|to| traffic.queue(0, to, 400_000, 1));
    traffic.run(|rank| rank == 0 || rank == RANKS - 1, |traffic| traffic.has_everything(RANKS - 1));
    traffic.finish();
}

fn an_eager_frame_needs_no_receiver(job: fn(usize) -> Job) {
    let mut traffic = Traffic::new(job(2));
    traffic.queue(0, 1, 64 << 10, 1);
    traffic.run(|rank| rank == 0, |traffic| traffic.unsent[&(0, 1)].is_empty());
    traffic.finish();
}

/// As when one rank starts its next session before another has ended its last.
fn a_peer_may_leave_and_come_back_in_the_middle_of_a_frame(job: fn(usize) -> Job) {
    let mut traffic = Traffic::new(job(2));
    traffic.queue(0, 1, 8, 1);
    traffic.finish();
    traffic.queue(0, 1, 6_000_000, 1);
    traffic.step(|_| false);
    traffic.ranks[1].set_leaving(true);
    traffic.run(|_| true, |traffic| traffic.ranks[1].has_left());
    traffic.ranks[1].set_leaving(false);
    traffic.finish();
}

/// What overtakes an Ethernet packet is held by the receiver, so there must be a bound on it.
#[test]
#[ignore = "needs root"]
fn bulk_data_waits_for_what_ethernet_has_not_delivered() {
    let mut traffic = Traffic::new(switched(2, Transports::over_ethernet_and_loopback));
    let carried = |traffic: &Traffic| Vec::from_iter(traffic.ranks[0].traffic().skip(1).map(|(_, bytes)| bytes));
    traffic.queue(0, 1, 8, 1);
    traffic.queue(0, 1, 5_000_000, 1);
    (0..10).for_each(|_| traffic.step(|rank| rank == 0));
    assert_eq!(traffic.unsent[&(0, 1)][0].cursor, Cursor::default());
    traffic.finish();
    assert_eq!(carried(&traffic), [8, 5_000_000]);
}

#[test]
fn shared_memory_rings_for_frames_and_for_space() {
    let mut traffic = Traffic::new(simulated(vec![0, 0]));
    let bell = |traffic: &Traffic, rank: usize| traffic.ranks[rank].neighbours().bell().awaits(News::Arrival);
    traffic.ranks[0].neighbours().bell().arm(true);
    traffic.ranks[1].neighbours().bell().arm(false);
    traffic.queue(0, 1, 8, 1);
    traffic.run(|_| false, |traffic| traffic.unsent[&(0, 1)].is_empty());
    assert_eq!((bell(&traffic, 0), bell(&traffic, 1)), (true, false));
    traffic.finish();
    assert!(!bell(&traffic, 0));
}

#[test]
fn a_block_is_shared_and_comes_back_zeroed() {
    let (ranks, _) = simulated(vec![0, 0]);
    let (owner, other) = (ranks[0].neighbours(), ranks[1].neighbours());
    for len in [1, 5000, 40 << 20, 5000] {
        let block = owner.allocate(len).unwrap();
        assert_eq!(owner.place(block.start(), len), block.place());
        let mapped = other.map(owner.me(), block.place(), len).unwrap();
        // SAFETY: both are the block's last byte.
        unsafe {
            assert_eq!(mapped.add(len - 1).read_volatile(), 0);
            block.start().add(len - 1).write_volatile(9);
            assert_eq!(mapped.add(len - 1).read_volatile(), 9);
        }
    }
    assert!(owner.allocate(usize::MAX).is_err());
}

#[test]
fn the_latest_freed_blocks_keep_their_pages_up_to_a_bound() {
    let (ranks, _) = simulated(vec![0]);
    let allocate = |len| ranks[0].neighbours().allocate_dirty(len).unwrap();
    // SAFETY: each block has a first byte.
    let swap = |block: &rampion_transport::Block, byte: u8| unsafe { block.start().replace(byte) };
    for (len, count, kept) in [(4096, 100, 64), (10 << 20, 10, 6), (40 << 20, 1, 0)] {
        let blocks: Vec<_> = (0..count).map(|_| allocate(len)).collect();
        blocks.into_iter().for_each(|block| _ = swap(&block, 7));
        let again: Vec<_> = (0..count).map(|_| allocate(len - 1)).collect();
        assert_eq!(again.iter().filter(|block| swap(block, 0) == 7).count(), kept, "{len} bytes");
    }
}
