//! Progress, and the one way to wait: spin, then offer the core to others, then sleep on the doorbell.

use crate::pace::POLLS_BEFORE_YIELDING;
use crate::stall::Stalled;
use crate::{Engine, State};
use rampion_os::lock;
use rampion_os::memory::Lines;
use rampion_profile::note_idle;
use rampion_transport::News;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

/// Under a microsecond.
const LOOKS_BEFORE_POLLING: u32 = 1024;
/// As long as a few context switches.
const LOOKS_BEFORE_YIELDING: u32 = 16384;
/// About what reading the clock for a profile costs.
const POLLS_PER_TIMING: u32 = 8;
/// A wake-up can be lost only just as a sleep starts, so the first is short and each later one longer.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// How long a wait has seen nothing move.
#[derive(Default)]
struct Lull<'a> {
    polls: u32,
    yielding_since: Option<Instant>,
    last_sleep: Duration,
    stalled: Option<Stalled<'a>>,
}

impl Engine {
    /// Advances everything that can advance, and returns whether anything did.
    #[inline(never)]
    pub fn progress(&self) -> bool {
        let mut moved = self.advance_messages();
        if !self.tasks.borrow().is_empty() {
            moved |= self.advance_tasks(false);
        }
        moved |= self.stirred.take();
        if moved {
            self.rouse();
        }
        moved
    }

    #[inline(always)]
    pub(crate) fn advance_messages(&self) -> bool {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        transports.poll(exchange) | exchange.catch_up(transports)
    }

    /// Tells waits that something moved which the engine cannot see, such as a step of a shared-memory collective.
    #[inline]
    pub fn stir(&self) {
        self.stirred.set(true);
        self.rouse();
    }

    /// Wakes this process's sleeping threads, to look at their conditions again.
    #[inline(always)]
    pub(crate) fn rouse(&self) {
        if self.sleepers.get() > 0 {
            self.neighbours.bell().ring(News::Arrival);
        }
    }

    /// One step of a program's own polling loop.
    #[inline]
    pub fn test_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready().or_else(|| {
            let moved = self.progress();
            if !moved {
                self.tested_in_vain();
            }
            // On a crowded host, other threads have had a turn.
            (moved || self.neighbours.crowded()).then(ready).flatten()
        })
    }

    fn tested_in_vain(&self) {
        self.vain_tests.set(self.vain_tests.get().wrapping_add(1));
        if self.vain_tests.get().is_multiple_of(POLLS_BEFORE_YIELDING) {
            self.withdraw_loans();
        }
        if self.neighbours.crowded() {
            lock::unlocked(std::thread::yield_now);
        }
        note_idle(true);
    }

    #[inline(always)]
    pub fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        self.wait_for(|| holds().then_some(()));
    }

    /// Waits for a neighbour to store `value` in shared memory. If that is about to happen, nothing comes between.
    /// The `data` that the word announces is fetched alongside it. If this rank `is_last` on its core, all the others
    /// there are waiting too.
    #[inline(always)]
    pub fn wait_for_word(&self, word: &AtomicU64, value: u64, data: Lines, is_last: bool) {
        let looks = match self.neighbours.crowded() {
            false => LOOKS_BEFORE_POLLING,
            true if is_last => LOOKS_BEFORE_YIELDING,
            true => 1,
        };
        if !(0..looks).step_by(1 + data.count()).inspect(|_| data.prefetch()).any(|_| word.load(Acquire) == value) {
            self.poll_for_word(word, value);
        }
    }

    #[inline(never)]
    fn poll_for_word(&self, word: &AtomicU64, value: u64) {
        // After a context switch every page that is touched misses the TLB, and polling touches many.
        for _ in 0..if self.neighbours.crowded() { self.pace.blind_yields() } else { 0 } {
            lock::unlocked(std::thread::yield_now);
            if word.load(Acquire) == value {
                return;
            }
        }
        self.wait_until(|| word.load(Acquire) == value);
    }

    /// Makes progress until `ready` gives a value. Other threads may use MPI meanwhile.
    #[inline(always)]
    pub fn wait_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut lull = Lull::default();
        let (mut armed, mut attentive) = (None, false);
        loop {
            if let Some(value) = ready() {
                if attentive {
                    self.neighbours.set_attentive(false);
                }
                if armed.is_some() {
                    self.disarm();
                }
                return value;
            }
            if !attentive && !self.state.borrow().exchange.offered.is_empty() {
                attentive = true;
                self.neighbours.set_attentive(true);
            }
            if let Some(armed) = armed.take() {
                self.sleep(armed, &mut lull);
            } else if self.progress() {
                lull = Lull::default();
            } else if lull.polls < self.pace.polls.get() && !lock::wanted() && self.yielders.get() == 0 {
                lull.polls += self.state.borrow().transports.poll_cost();
            } else {
                armed = self.rest(&mut lull);
            }
        }
    }

    /// Has every poll that finds nothing come to `rest`, where a profile times it.
    pub fn time_waits(&self) {
        self.pace.polls.set(0);
    }

    /// Notes a poll that found nothing, and returns whether a wait that was not being timed would poll again.
    #[cold]
    fn time_poll(&self, lull: &mut Lull) -> bool {
        note_idle(lull.polls > 0);
        lull.polls = lull.polls.saturating_add(POLLS_PER_TIMING + self.state.borrow().transports.poll_cost());
        lull.polls < POLLS_BEFORE_YIELDING && !self.neighbours.crowded() && !lock::wanted()
    }

    /// Yields, or if the lull has been long, arms the bell for a sleep.
    #[inline(never)]
    fn rest(&self, lull: &mut Lull) -> Option<Arming> {
        if rampion_profile::is_on() && self.time_poll(lull) {
            return None;
        }
        let now = Instant::now();
        if self.pace.should_yield(*lull.yielding_since.get_or_insert(now), now) {
            self.yielders.set(self.yielders.get() + 1);
            lock::unlocked(std::thread::yield_now);
            self.yielders.set(self.yielders.get() - 1);
            self.pace.note_yield(now, now.elapsed());
            note_idle(true);
            return None;
        }
        self.withdraw_loans();
        let wants_space = self.wants_space();
        let armed = self.neighbours.bell().arm(wants_space);
        let delivered = {
            let State { transports, exchange } = &mut *self.state.borrow_mut();
            transports.poll_before_sleep(exchange)
        };
        self.stirred.set(self.stirred.get() || delivered);
        if self.progress() {
            *lull = Lull::default();
            self.disarm();
            return None;
        }
        self.last_probe.set(None);
        Some(Arming { armed, wants_space })
    }

    #[cold]
    fn sleep<'a>(&'a self, arming: Arming, lull: &mut Lull<'a>) {
        // The last look at the condition may itself have done something.
        let is_idle = !self.stirred.get() && arming.wants_space == self.wants_space();
        if is_idle && !lull.yielding_since.is_some_and(|since| self.review_stall(since, &mut lull.stalled)) {
            lull.last_sleep = (lull.last_sleep * 8).clamp(FIRST_SLEEP, LONGEST_SLEEP);
            let bell = self.neighbours.bell();
            self.sleepers.set(self.sleepers.get() + 1);
            lock::unlocked(|| bell.sleep(arming.armed, lull.last_sleep));
            self.sleepers.set(self.sleepers.get() - 1);
            note_idle(true);
        }
        self.disarm();
    }

    fn disarm(&self) {
        if self.sleepers.get() == 0 {
            self.neighbours.bell().disarm();
        }
    }

    fn wants_space(&self) -> bool {
        !self.state.borrow().exchange.behind.is_empty()
    }

    fn withdraw_loans(&self) {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        exchange.withdraw_loans(transports);
    }
}

#[derive(Clone, Copy)]
struct Arming {
    armed: rampion_transport::Armed,
    wants_space: bool,
}
