//! Operations that have been started.

use crate::flight::Tether;
use crate::guarded::{IS_FINALIZED, enter, enter_for};
use crate::{Result, backend, progress};
use rampion_base::{ensure, error};
use rampion_mpi as mpi;
use rampion_os::lock::{self, Held};
use std::fmt;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

/// An operation that is under way. It has the buffers `T`, and gives them back when it is done.
///
/// [`wait`](Self::wait) for it, or `.await` it under any executor if it owns its buffers. While futures are pending,
/// one thread of the library makes progress for all of them, and sleeps when nothing moves.
///
/// ```
/// rampion::launch(2, |world| {
///     let other = 1 - world.rank();
///     tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
///         let receiving = world.irecv(vec![0usize; 1000], other, 0)?;
///         world.isend(vec![world.rank(); 1000], other, 0)?.await?;
///         let (theirs, status) = receiving.await?;
///         assert_eq!((theirs[999], status.count), (other, 1000));
///         Ok(())
///     })
/// });
/// ```
///
/// Dropping a request never blocks or panics. A scope waits for the operation at its end. Outside a scope, a send or
/// collective goes on in the background, and a receive is cancelled, so that it loses a message only if it has already
/// matched one. To lose none, await `&mut request` under a timeout and then [`cancel`](Self::cancel) it.
///
/// A request that could outlive its buffer does not compile:
///
/// ```compile_fail,E0597
/// fn leak(world: &rampion::Comm) {
///     let mut room = [0; 8];
///     std::mem::forget(world.irecv(&mut room, 0, 0));
/// }
/// ```
pub struct Request<T> {
    /// Gone once the buffers have been given back. It is not really `'static` unless `T` is.
    flight: Option<Tether<'static>>,
    /// Points into the flight's cargo.
    buffers: *mut Option<T>,
    /// Records the status among the buffers.
    pub(crate) conclude: fn(&mut T, mpi::Status) -> Result,
    is_scoped: bool,
    pub(crate) is_receive: bool,
}

// SAFETY: a request owns its buffers.
unsafe impl<T: Send> Send for Request<T> {}
// SAFETY: a shared reference gives no way to reach them.
unsafe impl<T: Send> Sync for Request<T> {}

impl<T> Request<T> {
    /// # Safety
    /// `buffers` points into the flight's cargo, the rest of which is `'static`. Either a scope that they outlive has
    /// the flight until it lands, and `is_scoped` says so, or they are `'static` too.
    #[inline]
    pub(crate) unsafe fn new(flight: Tether<'_>, buffers: *mut Option<T>, is_scoped: bool) -> Self {
        // SAFETY: the request, which cannot outlive `T`, passes the flight on only if `T` is `'static`.
        let flight = unsafe { std::mem::transmute::<Tether<'_>, Tether<'static>>(flight) };
        Self { flight: Some(flight), buffers, conclude: |_, _| Ok(()), is_scoped, is_receive: false }
    }

    fn flight(&self) -> Result<&Tether<'static>> {
        self.flight.as_ref().ok_or_else(|| error!(Request, "the request has already given its result"))
    }

    /// Blocks until the operation is done.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        let held = enter_for(|| "wait")?;
        self.flight()?.wait(&held);
        self.collect(held)
    }

    /// Makes some progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        let (Ok(flight), Ok(held)) = (self.flight(), enter_for(|| "is_done")) else { return true };
        flight.pending_on(&held).is_none_or(|engine| {
            engine.flush();
            engine.test_for(|| flight.has_landed(&held).then_some(())).is_some()
        })
    }

    /// Stops a send or receive that nothing has matched, and gives `None`. Otherwise it waits for the result.
    pub fn cancel(mut self) -> Result<Option<T>> {
        let (flight, held) = (self.flight()?, enter()?);
        flight.cancel(&held);
        flight.wait(&held);
        let is_cancelled = flight.log(&held).outcome.as_ref().is_ok_and(|status| status.cancelled);
        if is_cancelled { Ok(None) } else { self.collect(held).map(Some) }
    }

    /// Blocks until one of `requests` is done, and removes it. Gives the index that it had, and its result.
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<(usize, T)> {
        ensure!(!requests.is_empty(), Request, "there are no requests to wait for");
        let held = enter_for(|| "wait_any")?;
        let engine = backend::engine(&held);
        let is_done = |request: &Self| request.flight.as_ref().is_none_or(|flight| flight.has_landed(&held));
        engine.flush();
        let index = engine.wait_for(|| requests.iter().position(is_done));
        drop(held);
        Ok((index, requests.remove(index).wait()?))
    }

    /// Takes the buffers of a flight that has landed.
    #[inline]
    fn collect(&mut self, held: Held) -> Result<T> {
        let flight = self.flight.take().expect("a request is collected once");
        let outcome = {
            let mut log = flight.log(&held);
            log.is_collected = true;
            log.outcome.clone()
        };
        drop(held);
        // SAFETY: the operation is over, and no other reference to the flight looks at its cargo.
        let mut buffers = unsafe { (*self.buffers).take() }.expect("a request is collected once");
        let status = outcome?;
        ensure!(!status.cancelled, Request, "the operation was cancelled, because its scope failed");
        (self.conclude)(&mut buffers, status).map(|()| buffers)
    }
}

impl<T: Send + 'static> Future for Request<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        // Declared before the lock, so that the old waker is dropped after it.
        let mut waker = Some(context.waker().clone());
        let (flight, held) = (self.flight()?, enter()?);
        if let Some(engine) = flight.pending_on(&held) {
            engine.flush();
            engine.progress();
            if !flight.has_landed(&held) {
                std::mem::swap(&mut flight.log(&held).waker, &mut waker);
                progress::watch(&held, flight);
                return Poll::Pending;
            }
        }
        Poll::Ready(self.collect(held))
    }
}

impl<T> Drop for Request<T> {
    #[inline]
    fn drop(&mut self) {
        let Some(flight) = self.flight.take().filter(|_| !self.is_scoped) else { return };
        let held = lock::hold();
        if self.is_receive && !IS_FINALIZED.load(Relaxed) {
            flight.cancel(&held);
        }
        if !flight.has_landed(&held) {
            progress::watch(&held, &flight);
        }
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Request").finish_non_exhaustive()
    }
}
