//! A rank's doorbell: the one thing that it sleeps on.
//!
//! A waker publishes its news and then looks at the bell; a sleeper arms the bell and then looks for news. Unless both
//! fence between their two steps, each can miss the other. Wakers skip the fence when every rank has a core, because
//! it would stall each send on a cache miss. A sleeper therefore never sleeps without a timeout, and its first one is
//! short.

use crate::sync::{AtomicU32, fence};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// What a sleeper wants to be woken for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// Anything that may complete an operation.
    Arrival = 1,
    /// Room in a full queue.
    Space = 2,
}

const ARMED: u32 = News::Arrival as u32 | News::Space as u32;

/// The `News` bits, under a count of rings that keeps one thread's arming from hiding a ring from another.
#[derive(Default)]
#[repr(transparent)]
pub struct Bell(AtomicU32);

/// The state in which a bell was armed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Armed(u32);

impl Bell {
    /// Announces a sleep. Look for news once more before taking it.
    pub fn arm(&self, wants_space: bool) -> Armed {
        let wanted = if wants_space { ARMED } else { News::Arrival as u32 };
        let before = self.0.fetch_or(wanted, Relaxed);
        fence(SeqCst);
        Armed(before | wanted)
    }

    /// Returns whether the bell was armed.
    pub fn disarm(&self) -> bool {
        let next = |word: u32| (word & ARMED != 0).then_some((word | ARMED).wrapping_add(1));
        self.0.fetch_update(SeqCst, Relaxed, next).is_ok()
    }

    #[inline(always)]
    pub fn awaits(&self, news: News) -> bool {
        self.0.load(Relaxed) & news as u32 != 0
    }

    #[inline(always)]
    pub fn ring(&self, news: News) {
        if self.awaits(news) {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        if self.disarm() {
            #[cfg(not(loom))]
            let _ = rustix::thread::futex::wake(&self.0, rustix::thread::futex::Flags::empty(), i32::MAX as u32);
        }
    }

    /// Returns when the bell has rung since it was armed, at the timeout, or on a signal.
    #[cfg(not(loom))]
    pub fn sleep(&self, armed: Armed, timeout: std::time::Duration) {
        let timeout = timeout.try_into().ok();
        let _ = rustix::thread::futex::wait(&self.0, rustix::thread::futex::Flags::empty(), armed.0, timeout.as_ref());
    }

    #[cfg(loom)]
    pub fn sleep(&self, armed: Armed, _: std::time::Duration) {
        while self.0.load(Relaxed) == armed.0 {
            loom::thread::yield_now();
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::sync::Arc;

    /// Fails if a sleeper that found no news would be left asleep.
    fn sleepers_against_a_waker(sleepers: usize, waker_fences: bool) {
        loom::model(move || {
            let shared = Arc::new((Bell::default(), AtomicU32::new(0)));
            let sleep = |shared: Arc<(Bell, AtomicU32)>| {
                let armed = shared.0.arm(false);
                (shared.1.load(Relaxed) == 0).then_some(armed)
            };
            let threads: Vec<_> = vec![shared.clone(); sleepers]
                .into_iter()
                .map(|shared| loom::thread::spawn(move || sleep(shared)))
                .collect();
            shared.1.store(1, Relaxed);
            if waker_fences {
                fence(SeqCst);
            }
            shared.0.ring(News::Arrival);
            let asleep: Vec<_> = threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect();
            assert!(!asleep.contains(&Armed(shared.0.0.load(Relaxed))), "lost wake-up");
        });
    }

    #[test]
    fn a_fenced_waker_loses_no_wake_up() {
        sleepers_against_a_waker(1, true);
        sleepers_against_a_waker(2, true);
    }

    #[test]
    #[should_panic(expected = "lost wake-up")]
    fn an_unfenced_waker_is_why_sleeps_time_out() {
        sleepers_against_a_waker(1, false);
    }
}
