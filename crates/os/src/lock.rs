//! The one lock over all of a process's MPI state.
//!
//! It is biased to the first thread that takes it, which enters and leaves with plain loads and stores. Any other
//! thread takes a mutex, raises `shared`, and forces a barrier on the owner's core, so that either it sees the owner
//! inside or the owner sees `shared`. An owner that has had the mutex to itself for a while gets its bias back.
//!
//! While there is an [`Observer`], nobody has the bias. So it hears of every call, and the biased path never asks for it.

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

/// About as many uncontended mutex operations as one forced barrier costs.
const ENTRIES_TO_REGAIN_BIAS: u32 = 500;

#[repr(align(128))]
struct Lock {
    owner: AtomicUsize,
    owner_inside: AtomicBool,
    shared: AtomicBool,
    /// The thread that is inside by way of the mutex, or 0.
    holder: AtomicUsize,
    waiting: AtomicU32,
    owner_streak: AtomicU32,
    mutex: RawMutex,
}

static LOCK: Lock = Lock {
    owner: AtomicUsize::new(0),
    owner_inside: AtomicBool::new(false),
    shared: AtomicBool::new(true),
    holder: AtomicUsize::new(0),
    waiting: AtomicU32::new(0),
    owner_streak: AtomicU32::new(ENTRIES_TO_REGAIN_BIAS),
    mutex: RawMutex::INIT,
};

/// Hears a thread `enter` before it asks for the lock, and `leave` before it lets go. The two also bracket [`unlocked`],
/// so a call that steps out has entered more often than it has left until it is over.
pub struct Observer {
    pub enter: fn(),
    pub leave: fn(),
}

static OBSERVER: OnceLock<Observer> = OnceLock::new();

/// Sets the process's one observer. It lets go of the lock for a moment, and what the observer hears meanwhile is noise.
pub fn observe(observer: Observer) {
    unlocked(|| {
        take_mutex(this_thread());
        let _held = Held(PhantomData);
        OBSERVER.get_or_init(|| observer);
        LOCK.shared.store(true, Relaxed);
    });
}

/// Proof that this thread holds the lock, until it is dropped.
pub struct Held(PhantomData<*mut ()>);

// SAFETY: only copies of a `&'static str` leave the lock.
static CALL: Locked<Cell<&'static str>> = unsafe { Locked::new(Cell::new("")) };

impl Held {
    /// Names the MPI call that this thread is making, in case it never returns.
    #[inline(always)]
    pub fn name_call(&self, name: &'static str) {
        CALL.get(self).set(name);
    }
}

/// The name that this thread gave to its call. It is empty unless the thread holds the lock.
pub fn current_call() -> &'static str {
    if is_held_here() { CALL.0.get() } else { "" }
}

/// Runs `inside` if this thread holds the lock.
pub fn if_held<R>(inside: impl FnOnce(&Held) -> R) -> Option<R> {
    is_held_here().then(|| inside(&std::mem::ManuallyDrop::new(Held(PhantomData))))
}

fn is_held_here() -> bool {
    let me = this_thread();
    LOCK.holder.load(Relaxed) == me || (LOCK.owner.load(Relaxed) == me && LOCK.owner_inside.load(Relaxed))
}

/// Takes the lock. It is not reentrant: call out through [`unlocked`].
#[inline(always)]
pub fn hold() -> Held {
    hold_for(|| "")
}

/// As [`hold`], for a call whose name only an observer needs. The name costs the biased path nothing.
#[inline(always)]
pub fn hold_for(name: fn() -> &'static str) -> Held {
    match hold_if_biased() {
        Some(held) => held,
        None => hold_unbiased(name),
    }
}

/// Takes the lock if that costs this thread only plain loads and stores.
#[inline(always)]
pub fn hold_if_biased() -> Option<Held> {
    if LOCK.owner.load(Relaxed) == this_thread() {
        LOCK.owner_inside.store(true, Relaxed);
        compiler_fence(std::sync::atomic::Ordering::SeqCst);
        if !LOCK.shared.load(Acquire) {
            return Some(Held(PhantomData));
        }
        LOCK.owner_inside.store(false, Release);
    }
    std::hint::cold_path();
    None
}

#[cold]
#[inline(never)]
fn hold_unbiased(name: fn() -> &'static str) -> Held {
    OBSERVER.get().inspect(|observer| (observer.enter)());
    take_mutex(this_thread());
    let held = Held(PhantomData);
    OBSERVER.get().inspect(|_| held.name_call(name()));
    held
}

fn take_mutex(me: usize) {
    if !LOCK.mutex.try_lock() {
        LOCK.waiting.fetch_add(1, Relaxed);
        LOCK.mutex.lock();
        LOCK.waiting.fetch_sub(1, Relaxed);
    }
    if LOCK.owner.load(Relaxed) == 0 {
        LOCK.owner.store(me, Relaxed);
    }
    if LOCK.owner.load(Relaxed) == me {
        let streak = LOCK.owner_streak.load(Relaxed).wrapping_add(1);
        LOCK.owner_streak.store(streak, Relaxed);
        if streak == ENTRIES_TO_REGAIN_BIAS + 1 && OBSERVER.get().is_none() && can_force_barrier() {
            LOCK.shared.store(false, Relaxed);
        }
    } else {
        LOCK.owner_streak.store(0, Relaxed);
        if !LOCK.shared.swap(true, Relaxed) {
            force_barrier();
            LOCK.waiting.fetch_add(1, Relaxed);
            while LOCK.owner_inside.load(Acquire) {
                std::thread::yield_now();
            }
            LOCK.waiting.fetch_sub(1, Relaxed);
        }
    }
    LOCK.holder.store(me, Relaxed);
}

fn can_force_barrier() -> bool {
    membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
}

fn force_barrier() {
    // Registering again is free, and this way only a process with a second thread ever does it.
    membarrier(MembarrierCommand::RegisterPrivateExpedited)
        .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited))
        .expect("the kernel refused the membarrier call that it had offered");
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        if LOCK.holder.load(Relaxed) == 0 {
            LOCK.owner_inside.store(false, Release);
        } else {
            release_mutex();
        }
    }
}

#[cold]
fn release_mutex() {
    OBSERVER.get().inspect(|observer| (observer.leave)());
    LOCK.holder.store(0, Relaxed);
    // SAFETY: `holder` is set only by the thread that has the mutex and is inside, and a `Held` stays on its thread.
    unsafe { LOCK.mutex.unlock() };
}

/// Runs `outside` with the lock let go, if this thread holds it. No borrow of guarded state may be live.
pub fn unlocked<R>(outside: impl FnOnce() -> R) -> R {
    struct Retake(&'static str);
    impl Drop for Retake {
        fn drop(&mut self) {
            let held = hold();
            held.name_call(self.0);
            OBSERVER.get().inspect(|observer| (observer.leave)());
            std::mem::forget(held);
        }
    }
    let _retake = is_held_here().then(|| {
        OBSERVER.get().inspect(|observer| (observer.enter)());
        let held = Held(PhantomData);
        Retake(CALL.get(&held).get())
    });
    outside()
}

/// Whether another thread is waiting to enter. A thread that spins inside should then step out.
#[inline]
pub fn wanted() -> bool {
    LOCK.waiting.load(Relaxed) > 0
}

/// Whether some thread seemed to be inside just now.
pub fn busy() -> bool {
    LOCK.owner_inside.load(Relaxed) || LOCK.holder.load(Relaxed) != 0
}

/// The thread pointer: in a shared library, a thread-local variable would cost a call.
#[inline(always)]
fn this_thread() -> usize {
    let pointer: usize;
    // SAFETY: each form reads the thread pointer where the platform's ABI keeps it, and changes nothing.
    unsafe {
        std::cfg_select! {
            target_arch = "x86_64" => {
                std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags));
            }
            target_arch = "aarch64" => {
                std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
            }
            _ => { pointer = libc::pthread_self() as usize; }
        }
    }
    pointer
}

/// A static that only the lock's holder can reach, and which may therefore hold `Rc` and `Cell`.
pub struct Locked<T>(T);

// SAFETY: the value is reached only with a `Held`, and `new`'s caller promises that nothing from it escapes the lock.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    /// # Safety
    /// Whatever is cloned or borrowed out of the value may be used and dropped only while the lock is held.
    pub const unsafe fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a Held) -> &'a T {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    #[test]
    fn no_update_is_lost_while_the_bias_comes_and_goes() {
        // SAFETY: only copies of the number leave the lock.
        static COUNT: Locked<Cell<u64>> = unsafe { Locked::new(Cell::new(0)) };
        let add = || {
            let held = hold();
            let count = COUNT.get(&held);
            count.set(black_box(count.get()) + 1);
        };
        add();
        let mut by_owner = 1;
        std::thread::scope(|scope| {
            let visit = || {
                for _ in 0..300 {
                    add();
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            };
            let visitors = [scope.spawn(visit), scope.spawn(visit)];
            while !visitors.iter().all(|visitor| visitor.is_finished()) {
                add();
                by_owner += 1;
            }
        });
        let held = hold();
        unlocked(|| std::thread::scope(|scope| drop(scope.spawn(add))));
        assert_eq!(COUNT.get(&held).get(), by_owner + 601);
    }
}
