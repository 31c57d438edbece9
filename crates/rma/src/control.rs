//! The words of shared memory by which origins take turns at one rank's part of a window. All start as zero.

use serde::{Deserialize, Serialize};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// Keeps its content off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

#[derive(Default)]
#[repr(C)]
pub struct Control {
    guarded: Apart<AtomicBool>,
    lock: Apart<Lock>,
    /// How many fences the owner has finished.
    pub fences: AtomicU64,
    /// How many wait for the lock or for `fences`, and must be woken.
    waiters: AtomicU32,
    /// The place and the length of a dynamic window's table of regions. They change only under the guard.
    pub table: [AtomicU64; 2],
    /// The window's context.
    pub window: AtomicU64,
    /// The place of the owner's hatch, if it has one.
    pub hatch: AtomicU64,
}

/// The lock of `MPI_Win_lock`. Writers who find it taken queue by ticket, and readers get in between any two writers.
#[derive(Default)]
struct Lock {
    /// `WRITER`, plus the readers who hold the lock or will as soon as the writer leaves.
    holders: AtomicU32,
    next_ticket: AtomicU32,
    serving: AtomicU32,
    /// Set once the first in the queue has run out of patience.
    is_reserved: AtomicBool,
}

const WRITER: u32 = 1 << 31;

/// How long a reader stands back for a queued writer. It must not do so for ever, as the readers that the writer is
/// waiting for may be waiting for this one.
const COURTESY: Duration = Duration::from_millis(10);

/// How long the first writer in the queue lets newcomers go before it. Strict turns would leave the lock idle whenever
/// the next writer is off its core.
const PATIENCE: Duration = Duration::from_millis(1);

const SPINS_BEFORE_YIELDING: u32 = 256;

static DOOM_TEST: OnceLock<fn(u64) -> bool> = OnceLock::new();

/// Says how to learn, with no progress, that the window with some context has lost a member and been spoilt.
pub fn set_doom_test(test: fn(u64) -> bool) {
    DOOM_TEST.get_or_init(|| test);
}

/// The right to accumulate. Its holder waits for nothing, so others may spin.
pub struct Guard<'a>(&'a AtomicBool);

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

/// Counts one waiter while it lives.
pub struct Waiter<'a>(&'a AtomicU32);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Control {
    #[inline(always)]
    pub fn guard(&self) -> Guard<'_> {
        if self.guarded.0.swap(true, Acquire) {
            self.contend();
        }
        Guard(&self.guarded.0)
    }

    #[cold]
    fn contend(&self) {
        let mut spins = 0;
        while self.guarded.0.load(Relaxed) || self.guarded.0.swap(true, Acquire) {
            if spins < SPINS_BEFORE_YIELDING {
                spins += 1;
                std::hint::spin_loop();
            } else if DOOM_TEST.get().is_some_and(|is_doomed| is_doomed(self.window.load(Relaxed))) {
                // The holder may be dead. The window's data is lost in any case, as the end of the epoch will say.
                return;
            } else {
                std::thread::yield_now();
            }
        }
    }

    pub fn waiter(&self) -> Waiter<'_> {
        self.waiters.fetch_add(1, SeqCst);
        Waiter(&self.waiters)
    }

    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    /// The claim must be polled until it is granted.
    pub fn claim(&self, kind: LockKind) -> Claim<'_> {
        let stage = match kind {
            LockKind::Shared => Stage::Deferring(None),
            LockKind::Exclusive => Stage::Arriving,
        };
        Claim { control: self, stage, waiter: None }
    }

    pub fn release(&self, kind: LockKind) {
        self.lock.0.holders.fetch_sub(if kind == LockKind::Exclusive { WRITER } else { 1 }, SeqCst);
    }
}

pub struct Claim<'a> {
    control: &'a Control,
    stage: Stage,
    waiter: Option<Waiter<'a>>,
}

enum Stage {
    /// A reader that lets a writer go first, and since when.
    Deferring(Option<Instant>),
    /// A reader among the holders.
    Counted,
    /// A writer that has not tried yet.
    Arriving,
    /// A writer, its ticket, and since when it has been first.
    Queued(u32, Option<Instant>),
}

impl Claim<'_> {
    /// Returns true once, when the lock has been taken.
    pub fn poll(&mut self) -> bool {
        let is_granted = self.advance();
        if !is_granted {
            self.waiter.get_or_insert_with(|| self.control.waiter());
        }
        is_granted
    }

    fn advance(&mut self) -> bool {
        let Lock { holders, next_ticket, serving, is_reserved } = &self.control.lock.0;
        let seize = || holders.load(Relaxed) == 0 && holders.compare_exchange(0, WRITER, SeqCst, Relaxed).is_ok();
        match &mut self.stage {
            Stage::Arriving if !is_reserved.load(Relaxed) && seize() => true,
            Stage::Arriving => {
                self.stage = Stage::Queued(next_ticket.fetch_add(1, Relaxed), None);
                self.advance()
            }
            Stage::Queued(ticket, _) if serving.load(Acquire) != *ticket => false,
            Stage::Queued(ticket, _) if seize() => {
                is_reserved.store(false, Relaxed);
                serving.store(ticket.wrapping_add(1), Release);
                true
            }
            Stage::Queued(_, since) => {
                if !is_reserved.load(Relaxed) && since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                    is_reserved.store(true, Relaxed);
                }
                false
            }
            Stage::Counted => holders.load(Acquire) & WRITER == 0,
            Stage::Deferring(since) => {
                let writer_waits = next_ticket.load(Relaxed) != serving.load(Relaxed) && holders.load(Relaxed) < WRITER;
                if writer_waits && since.get_or_insert_with(Instant::now).elapsed() < COURTESY {
                    return false;
                }
                self.stage = Stage::Counted;
                holders.fetch_add(1, SeqCst) & WRITER == 0
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::{Exclusive, Shared};
    use super::*;

    #[test]
    fn a_writer_is_alone_and_every_claim_is_granted() {
        let (control, mut random) = (Control::default(), fastrand::Rng::with_seed(1));
        let (mut claims, mut held) = (Vec::new(), Vec::new());
        let mut to_come = 2000;
        while to_come + claims.len() + held.len() > 0 {
            match random.u8(..6) {
                0 if to_come > 0 && claims.len() < 6 => {
                    let kind = if random.bool() { Shared } else { Exclusive };
                    claims.push((kind, control.claim(kind)));
                    to_come -= 1;
                }
                1 if !held.is_empty() => control.release(held.swap_remove(random.usize(..held.len()))),
                _ if !claims.is_empty() => {
                    let index = random.usize(..claims.len());
                    if claims[index].1.poll() {
                        held.push(claims.remove(index).0);
                    }
                }
                _ => {}
            }
            assert!(held.len() == 1 || !held.contains(&Exclusive));
        }
        assert!(!control.has_waiters());
    }

    #[test]
    fn a_queued_writer_cannot_keep_a_reader_from_other_readers() {
        let control = Control::default();
        assert!(control.claim(Shared).poll());
        let (mut writer, mut reader) = (control.claim(Exclusive), control.claim(Shared));
        assert!(!writer.poll());
        let at_once = reader.poll();
        std::thread::sleep(COURTESY);
        assert!(!writer.poll() && (at_once || reader.poll()));
    }

    #[test]
    fn newcomers_cannot_starve_a_writer() {
        let control = Control::default();
        assert!(control.claim(Exclusive).poll());
        let mut writer = control.claim(Exclusive);
        assert!(!writer.poll());
        std::thread::sleep(PATIENCE);
        assert!(!writer.poll());
        control.release(Exclusive);
        assert!(!control.claim(Exclusive).poll() && writer.poll());
    }
}
