//! What advances while no thread is in the engine. Two ranks share this process and its lock, each with its helper.

use rampion_bootstrap::Job;
use rampion_datatype::Buffer;
use rampion_engine::{Engine, Envelope, Mode, Peer, Status, Transports, until};
use rampion_os::lock;
use rampion_transport::sim::Simulation;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

fn live(transports: Vec<Transports>, _: &lock::Held) -> Vec<&'static Engine> {
    let job = &*Box::leak(Box::new(Job::alone().unwrap()));
    let engines: Vec<&Engine> = transports.into_iter().map(|it| &*Box::leak(Box::new(Engine::new(it)))).collect();
    // SAFETY: each test holds the lock whenever it touches an engine.
    engines.iter().for_each(|engine| unsafe { engine.go_live(job) }.unwrap());
    engines
}

fn memory(len: usize, value: u8) -> Buffer {
    // SAFETY: the memory is never freed.
    unsafe { Buffer::from_bytes(vec![value; len].leak().as_mut_ptr(), len) }
}

/// Stays out of the engine, but for a look at `done`, which makes no progress.
fn compute_until(done: impl Fn() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(120), "the helper is stuck");
        lock::unlocked(|| std::thread::sleep(Duration::from_millis(2)));
    }
}

#[test]
fn connections_bursts_and_long_transfers_advance() {
    let held = lock::hold();
    let ranks = live(Transports::over_loopback(2).unwrap(), &held);
    for (count, len) in [(1, 8), (200, 8), (3, 20 << 20), (200, 4096)] {
        let (data, rooms) = (memory(len, 7), (0..count).map(|_| memory(len, 0)).collect::<Vec<_>>());
        let receives: Vec<_> = rooms.iter().map(|room| ranks[1].receive(Envelope::default(), room.clone())).collect();
        let send = |_| ranks[0].send(Peer(1), Envelope::default(), &data, Mode::Standard);
        let sends: Vec<_> = (0..count).filter_map(send).collect();
        compute_until(|| receives.iter().all(|it| ranks[1].is_done(it)) && sends.iter().all(|it| ranks[0].is_done(it)));
        // SAFETY: the last byte of each room.
        assert!(rooms.iter().all(|room| unsafe { room.contiguous().unwrap().add(len - 1).read() } == 7));
    }
}

#[test]
fn a_sleeping_rank_is_woken_and_can_leave_while_its_peer_computes() {
    let held = lock::hold();
    let ranks = live(Transports::over_loopback(2).unwrap(), &held);
    let ticket = ranks[1].receive(Envelope::default(), memory(8, 0));
    assert!(ranks[0].send(Peer(1), Envelope::default(), &memory(8, 7), Mode::Standard).is_none());
    assert_eq!(ranks[1].wait(ticket).status.bytes, 8);
    ranks[1].leave();
}

#[test]
fn services_run_on_shared_memory_and_other_tasks_do_not() {
    let held = lock::hold();
    let ranks = live(Simulation::new(&[0, 0], None).1, &held);
    let (engine, open) = (ranks[1], Arc::new(AtomicBool::new(false)));
    let gate = open.clone();
    let task = engine.spawn(async move {
        until(|| gate.load(SeqCst)).await;
        Ok(Status::EMPTY)
    });
    let service = engine.spawn_service(engine.receiving(Envelope::default(), memory(8, 0))).unwrap();
    open.store(true, SeqCst);
    assert!(ranks[0].send(Peer(1), Envelope::default(), &memory(8, 7), Mode::Standard).is_none());
    compute_until(|| engine.is_done(&service));
    assert!(!engine.is_done(&task));
    assert_eq!(engine.wait(task).error, None);
}
