//! Start-up, communicator creation and the common collectives on many hosts, with the real engine on a simulated
//! network. It counts what each step costs a rank, and holds that to the number of hosts.
//!
//! `cargo test -p rampion-coll --test scale -- --ignored --nocapture` prints the counts of `docs/limits.md`.

use rampion_bootstrap::HostMap;
use rampion_coll::{Members, Root, Team};
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use rampion_engine::{Engine, Envelope, Peer};
use rampion_transport::sim::{Simulation, StartUp};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Waker};

/// Bytes of the heap. Shared memory is not counted.
#[derive(Clone, Copy, Default)]
struct Heap {
    held: isize,
    peak: isize,
}

thread_local! {
    static HEAP: Cell<Heap> = const { Cell::new(Heap { held: 0, peak: 0 }) };
}

fn count(bytes: isize) {
    let Heap { held, peak } = HEAP.get();
    HEAP.set(Heap { held: held + bytes, peak: peak.max(held + bytes) });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: it has this function's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: it has this function's contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

impl Heap {
    /// Charges to this account what `work` allocates and frees.
    fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let outer = HEAP.replace(*self);
        let result = work();
        *self = HEAP.replace(outer);
        result
    }
}

/// The most that a step cost any rank. Frames and bytes are those sent on the network.
struct Cost {
    frames: usize,
    bytes: usize,
    peak: usize,
}

struct Job {
    simulation: Simulation,
    worlds: Vec<Rc<Team>>,
    heaps: Vec<Heap>,
}

impl Job {
    fn new(size: usize, per_host: usize) -> Self {
        // Every simulated rank holds a descriptor.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        let (mut all, hosts) = (Heap::default(), Vec::from_iter((0..size).map(|rank| rank / per_host)));
        let (simulation, transports) = all.during(|| Simulation::new(&hosts, None));
        let mut heaps = vec![Heap { held: all.held / size as isize, peak: 0 }; size];
        let world = |(rank, transports)| {
            let team = || Team::new(Rc::new(Engine::new(transports)), 0, rank, Members::range(Peer(0), size), None);
            heaps[rank].during(team)
        };
        let worlds = transports.into_iter().enumerate().map(world).collect();
        Self { simulation, worlds, heaps }
    }

    fn step(&mut self, name: &str, program: impl AsyncFn(&Rc<Team>)) -> Cost {
        self.heaps.iter_mut().for_each(|heap| heap.peak = heap.held);
        let (before, mut rounds) = (self.simulation.costs(), 0);
        let mut running: Vec<_> = self.worlds.iter().map(|world| (world, Box::pin(program(world)))).collect();
        while !running.is_empty() {
            // A rank that has ended its part goes on serving the others, as it would in its next call.
            self.worlds
                .iter()
                .zip(&mut self.heaps)
                .for_each(|(world, heap)| _ = heap.during(|| world.engine().progress()));
            running.retain_mut(|(world, program)| {
                let context = &mut Context::from_waker(Waker::noop());
                self.heaps[world.rank()].during(|| program.as_mut().poll(context).is_pending())
            });
            self.simulation.next_round();
            rounds += 1;
            assert!(rounds < 1000, "{name} hangs");
        }
        let sent = || self.simulation.costs().into_iter().zip(&before);
        let frames = sent().map(|(after, before)| after.frames - before.frames).max().unwrap() as usize;
        let bytes = sent().map(|(after, before)| after.bytes - before.bytes).max().unwrap() as usize;
        let [held, peak] =
            [|heap: &Heap| heap.held, |heap: &Heap| heap.peak].map(|part| self.heaps.iter().map(part).max().unwrap());
        println!("{name}: {rounds} rounds, {frames} frames, {bytes} bytes; heap {held} after, {peak} at most");
        Cost { frames, bytes, peak: peak as usize }
    }
}

/// # Safety
/// The word outlives each use of the buffer.
unsafe fn lend(word: &mut u64) -> Buffer {
    // SAFETY: the caller vouches for the lifetime.
    unsafe { Buffer::from_bytes(std::ptr::from_mut(word).cast(), size_of::<u64>()) }
}

async fn check_sum_of_ranks(team: &Rc<Team>) {
    let sum = Reducer::predefined(Operator::Sum, Datatype::predefined(Predefined::Uint64)).unwrap();
    let mut word = team.rank() as u64;
    // SAFETY: the word outlives the call.
    team.call().allreduce(None, &unsafe { lend(&mut word) }, &sum).await.unwrap();
    assert_eq!(word as usize, team.size() * (team.size() - 1) / 2);
}

/// A host's ranks all do the same, so the first, the last and one between stand for all.
fn start_up(size: usize, per_host: usize) {
    let count = size.div_ceil(per_host);
    let runs = Vec::from_iter((0..count as u32).map(|host| (host, per_host as u32)));
    let names = (0..count).map(|host| format!("node{host:04}")).collect();
    let hosts = HostMap::from_runs(names, &runs, size as u32).unwrap();
    let start_up = StartUp::new(hosts.clone()).unwrap();
    let StartUp { offer_bytes, table_bytes, .. } = start_up;
    assert!(table_bytes <= 16 * size + 320 * count);
    for rank in [0, size / 2, size - 1].map(|rank| rank as u32) {
        let mut heap = Heap::default();
        let (neighbours, locate) = heap.during(|| start_up.join(Peer(rank)).unwrap());
        let Heap { held, peak } = heap;
        println!("start-up: {offer_bytes} bytes up, {table_bytes} down a host; heap {held} after, {peak} at most");
        assert!(neighbours.iter().all(|other| hosts.host_of(other.0) == hosts.host_of(rank)));
        assert_eq!(neighbours.len(), hosts.ranks_on(hosts.host_of(rank)) as usize);
        assert!((0..size as u32).step_by(97).all(|other| locate(Peer(other)) == Some(StartUp::address(&hosts, other))));
        assert!(peak as usize <= 1500 * count + 16 * per_host);
    }
}

fn simulate(size: usize, per_host: usize) {
    start_up(size, per_host);
    let (mut job, hosts) = (Job::new(size, per_host), size.div_ceil(per_host));
    let log = hosts.next_power_of_two().ilog2() as usize;
    // The engine's table of links has a pointer for each rank up to the highest that has been heard from.
    let room = (64 << 10) + 512 * (hosts + per_host) + 24 * size;
    let check = |cost: Cost, frames, bytes, room| {
        assert!(cost.frames <= frames && cost.bytes <= bytes && cost.peak <= room, "over {frames}, {bytes} or {room}");
    };
    check(job.step("barrier", async |world| world.call().barrier().await.unwrap()), log, 0, room);
    let bcast = job.step("broadcast", async |world| {
        let mut words = [world.rank()];
        world.call().bcast_values(&mut words, Root::Rank(size / 2)).await.unwrap();
        assert_eq!(words, [size / 2]);
    });
    check(bcast, log, 8 * log, room);
    check(job.step("allreduce", check_sum_of_ranks), log, 8 * log, room);
    check(job.step("duplicate", async |world| drop(world.duplicate(1).call())), 0, 0, room);
    let ring = job.step("ring", async |world| {
        let (engine, me, mut got) = (world.engine(), world.rank(), 0);
        let (mut mine, envelope) = (me as u64, Envelope { context: 2, source: 0, tag: 0 });
        // SAFETY: both words outlive their transfers.
        let [given, taken] = unsafe { [lend(&mut mine), lend(&mut got)] };
        let receiving = engine.receiving(envelope, taken);
        engine.sending(Peer(((me + 1) % size) as u32), envelope, &given).await.unwrap();
        receiving.await.unwrap();
        assert_eq!((got as usize + 1) % size, me);
    });
    check(ring, 1, 8, room);
    let split = job.step("split, then allreduce", async |world| {
        let (engine, colour) = (world.engine(), world.rank() % 10);
        let members = world.call().like_minded(colour as u64, 0).await.unwrap();
        assert_eq!((members.len(), members.peer(0)), (size / 10, Peer(colour as u32)));
        check_sum_of_ranks(&Team::new(engine.clone(), 10 + colour as u64, world.rank() / 10, members, None)).await;
    });
    check(split, 7 * log, 17 * size, room + 64 * size);
}

#[test]
fn a_thousand_ranks() {
    simulate(1000, 16);
}

#[test]
#[ignore = "takes 3 GB of memory and 11,000 descriptors"]
fn ten_thousand_ranks() {
    simulate(10_000, 128);
    start_up(100_000, 128);
}
