//! A rank's side: turns what the lock, the engine and windows report into entries in its record.
//!
//! A call lasts from when a thread asks for the lock until it lets go for good, and has the name that it gave the lock.
//! One without a name is the library's own, and one made from a callback is part of the call that it is inside.

use crate::record::{Cost, Flow, Kind, Name, Record, SIZE_CLASSES, THREADS, bin_width};
use crate::timeline::{self, Span};
use hashbrown::HashMap;
use rampion_os::lock::{self, Observer};
use rustix::time::{ClockId, clock_gettime};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

/// Gives the name of the program's communicator that has a context, if any does.
type Namer = fn(u64) -> Option<String>;

struct Recorder {
    record: Record,
    ranks: u32,
    namer: Namer,
    calls: HashMap<&'static str, u16>,
    communicators: HashMap<String, u8>,
    threads_seen: usize,
    grain: u64,
}

static IS_ON: AtomicBool = AtomicBool::new(false);
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

thread_local! {
    /// How many entries of the lock this thread is inside.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// Its place among the record's threads, and whether it has a call open there.
    static SEAT: Cell<Option<(u8, bool)>> = const { Cell::new(None) };
}

pub fn clock() -> u64 {
    read(ClockId::Monotonic)
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

fn with_recorder(step: impl FnOnce(&mut Recorder)) {
    RECORDER.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(step);
}

/// Records from now on, and the call that this thread has been in since the [`clock`] read `origin`. It lets go of the
/// lock for a moment.
pub fn start(mut record: Record, ranks: u32, origin: u64, namer: Namer) {
    lock::observe(Observer { enter, leave });
    // The Rust API names its calls only once they are observed.
    lock::if_held(|held| lock::current_call().is_empty().then(|| held.name_call("init")));
    let (tables, _) = record.parts();
    (tables.origin, tables.began) = (origin, read(ClockId::Realtime).saturating_sub(clock() - origin));
    (tables.is_running, tables.call_count, tables.communicator_count) = (1, 1, 1);
    let (calls, communicators) = Default::default();
    let mut recorder = Recorder { record, ranks, namer, calls, communicators, threads_seen: 0, grain: 0 };
    recorder.open(0);
    // Starting moves no data. If it took long, that was in waiting for other hosts.
    let now = recorder.now();
    recorder.open_call().into_iter().for_each(|span| (span.cost.waited, span.end) = (now, now));
    DEPTH.set(1);
    *RECORDER.lock().unwrap_or_else(PoisonError::into_inner) = Some(recorder);
    IS_ON.store(true, Relaxed);
}

/// Calls that begin while MPI is not running are left out.
pub fn set_running(is_running: bool) {
    with_recorder(|recorder| recorder.record.parts().0.is_running = is_running.into());
}

fn enter() {
    let is_outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
    with_recorder(|recorder| {
        let now = recorder.now();
        if is_outermost { recorder.open(now) } else { recorder.name_open_call() }
    });
}

fn leave() {
    if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
        with_recorder(Recorder::close);
    }
}

/// Says that this thread has nothing to do. If it `was_idle`, that has been so since it last said it, or began its call.
#[inline]
pub fn note_idle(was_idle: bool) {
    if is_on() {
        time_idleness(was_idle);
    }
}

#[cold]
fn time_idleness(was_idle: bool) {
    with_recorder(|recorder| {
        recorder.name_open_call();
        let now = recorder.now();
        if let Some(span) = recorder.open_call() {
            span.cost.waited += if was_idle { now.saturating_sub(span.end) } else { 0 };
            span.end = now;
        }
    });
}

/// Counts a message of the program's, or of the library's own.
#[cold]
pub fn note_message(to: u32, context: u64, bytes: usize) {
    with_recorder(|recorder| {
        let Some(name) = (recorder.namer)(context) else { return recorder.count(Kind::Internal, to, bytes) };
        let communicator = recorder.communicator(name);
        recorder.record.parts().0.communicators[usize::from(communicator)].add(one(bytes));
        recorder.open_call().into_iter().for_each(|span| span.communicator = communicator);
        recorder.count(Kind::PointToPoint, to, bytes);
    });
}

/// Counts data that is no message.
#[cold]
pub fn note_data(kind: Kind, peer: u32, bytes: usize) {
    with_recorder(|recorder| recorder.count(kind, peer, bytes));
}

fn one(bytes: usize) -> Flow {
    Flow { messages: 1, bytes: bytes as u64 }
}

impl Recorder {
    fn now(&mut self) -> u64 {
        clock().saturating_sub(self.record.parts().0.origin)
    }

    fn open_call(&mut self) -> Option<&mut Span> {
        let (seat, _) = SEAT.get().filter(|(_, is_open)| *is_open)?;
        Some(&mut self.record.parts().0.threads[usize::from(seat)].open)
    }

    /// A thread keeps its seat. Once there have been more threads than seats, it takes any that is free.
    fn open(&mut self, now: u64) {
        let (tables, _) = self.record.parts();
        let own = SEAT.get().map_or(self.threads_seen, |(seat, _)| seat.into());
        let is_free = |seat: &usize| tables.threads.get(*seat).is_some_and(|thread| thread.open.cost.calls == 0);
        let Some(seat) = std::iter::once(own).chain(0..THREADS).find(is_free).filter(|_| tables.is_running != 0) else {
            return;
        };
        self.threads_seen = self.threads_seen.max(seat + 1);
        let cost = Cost { calls: 1, ..Cost::default() };
        tables.threads[seat].open = Span { start: now, end: now, cost, thread: seat as u8, ..Span::default() };
        SEAT.set(Some((seat as u8, true)));
    }

    /// A call gets its name once it has the lock, so this waits until the call pauses or ends.
    fn name_open_call(&mut self) {
        let name = lock::current_call();
        if name.is_empty() || self.open_call().is_none_or(|span| span.call != 0) {
            return;
        }
        let (tables, _) = self.record.parts();
        // There are fewer names of calls than entries.
        let next = self.calls.len() + 1;
        let call = *self.calls.entry(name).or_insert_with(|| {
            (tables.call_names[next], tables.call_count) = (Name::new(name), next as u64 + 1);
            next as u16
        });
        self.open_call().into_iter().for_each(|span| span.call = call);
    }

    fn close(&mut self) {
        let now = self.now();
        self.name_open_call();
        let Some(mut span) = self.open_call().map(std::mem::take) else { return };
        SEAT.set(Some((span.thread, false)));
        if span.call == 0 {
            return;
        }
        (span.end, span.cost.time) = (now, now.saturating_sub(span.start));
        let (tables, spans) = self.record.parts();
        tables.latest = now;
        tables.calls[usize::from(span.call)].add(span.cost);
        tables.threads[usize::from(span.thread)].total.add(span.cost);
        if !spans.is_empty() {
            tables.span_count = timeline::push(spans, tables.span_count as usize, &mut self.grain, span) as u64;
        }
    }

    /// Those that come after the list is full count as none.
    fn communicator(&mut self, name: String) -> u8 {
        if let Some(&known) = self.communicators.get(&name) {
            return known;
        }
        let (tables, next) = (self.record.parts().0, self.communicators.len() + 1);
        let Some(place) = tables.communicator_names.get_mut(next) else { return 0 };
        (*place, tables.communicator_count) = (Name::new(&name), next as u64 + 1);
        self.communicators.insert(name, next as u8);
        next as u8
    }

    fn count(&mut self, kind: Kind, peer: u32, bytes: usize) {
        let (tables, _) = self.record.parts();
        let class = (usize::BITS - bytes.leading_zeros()) as usize;
        tables.sizes[kind as usize][class.min(SIZE_CLASSES - 1)].add(one(bytes));
        // Higher numbers are processes of other jobs.
        let peer = Some(peer).filter(|peer| *peer < self.ranks);
        if let Some(peer) = peer {
            tables.peers[kind as usize][(peer / bin_width(self.ranks)) as usize].add(one(bytes));
        }
        if let Some(span) = self.open_call().filter(|_| kind != Kind::Internal) {
            let peer = peer.map_or(0, |peer| peer + 1);
            span.peer = if span.bytes == 0 || span.peer == peer { peer } else { 0 };
            span.bytes += bytes as u64;
        }
    }
}
