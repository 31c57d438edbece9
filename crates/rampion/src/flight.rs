//! An operation that is under way, together with the buffers that it uses.
//!
//! The buffers are freed with the last reference to their flight. So whoever gives up a reference to one that is still
//! running must know that its request, its scope or the progress thread has another. Leaking one is harmless.

use crate::Result;
use rampion_engine::Engine;
use rampion_mpi::request::State;
use rampion_mpi::{self as mpi, Status};
use rampion_os::lock::Held;
use std::cell::{RefCell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::task::Waker;

/// A flight's buffers, when their type does not matter.
pub trait Cargo: Send {}

impl<T: Send> Cargo for T {}

pub type AnyFlight<'env> = Flight<dyn Cargo + 'env>;

/// Dropping one runs the program's code, so it must not happen under the lock.
pub struct Flight<C: ?Sized> {
    log: RefCell<Log>,
    /// Nobody touches it from the start of the operation until it has landed.
    pub cargo: UnsafeCell<C>,
}

pub struct Log {
    /// Taken under the lock once it is done, and never dropped otherwise.
    running: ManuallyDrop<Option<(mpi::Request, &'static Engine)>>,
    pub outcome: Result<Status>,
    pub waker: Option<Waker>,
    /// Whether the progress thread has the flight.
    pub is_watched: bool,
    /// Whether the program has seen the outcome.
    pub is_collected: bool,
}

// SAFETY: the log is reached only with a `Held`. The cargo is reached only by the one `Request`, and by the last drop.
unsafe impl<C: Send + ?Sized> Send for Flight<C> {}
// SAFETY: as for `Send`.
unsafe impl<C: Send + ?Sized> Sync for Flight<C> {}

impl<C> Flight<C> {
    #[inline]
    pub fn new(cargo: C) -> Self {
        let (running, outcome) = (ManuallyDrop::new(None), Ok(Status::EMPTY));
        let log = Log { running, outcome, waker: None, is_watched: false, is_collected: false };
        Self { log: RefCell::new(log), cargo: UnsafeCell::new(cargo) }
    }
}

impl<C: ?Sized> Flight<C> {
    #[inline]
    pub fn log<'a>(&'a self, _: &'a Held) -> std::cell::RefMut<'a, Log> {
        self.log.borrow_mut()
    }

    #[inline]
    pub fn take_off(&self, held: &Held, request: mpi::Request, engine: &'static Engine) {
        *self.log(held).running = Some((request, engine));
    }

    /// Whether the operation is over. Makes no progress.
    #[inline]
    pub fn has_landed(&self, held: &Held) -> bool {
        let log = &mut *self.log(held);
        if let Some((request, _)) = log.running.take_if(|(request, _)| request.state() != State::Pending) {
            log.outcome = request.finish().into_result();
        }
        log.running.is_none()
    }

    /// The engine, while the operation is not over.
    #[inline]
    pub fn pending_on(&self, held: &Held) -> Option<&'static Engine> {
        if self.has_landed(held) { None } else { self.log(held).running.as_ref().map(|&(_, engine)| engine) }
    }

    #[inline]
    pub fn wait(&self, held: &Held) {
        if let Some(engine) = self.pending_on(held) {
            engine.flush();
            engine.wait_until(|| self.has_landed(held));
        }
    }

    /// Asks a send or receive that nothing has matched to end.
    pub fn cancel(&self, held: &Held) {
        if let Some((request, _)) = &*self.log(held).running {
            // An operation that cannot be cancelled runs to its end.
            let _ = request.cancel();
        }
    }
}
