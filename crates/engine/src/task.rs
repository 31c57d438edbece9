//! Running `async fn`s, which is how collectives and every other multi-step operation are written.
//!
//! There are no wakers: progress polls every task. So a future may wait for anything, such as a word of shared memory,
//! provided that whoever changes it rings this rank's bell.

use crate::Engine;
use crate::envelope::{Envelope, Mode, Status, Words};
use crate::operation::{Id, Stage, Ticket};
use rampion_base::Result;
use rampion_datatype::Buffer;
use rampion_transport::Peer;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

pub struct Task {
    id: Id,
    /// Whether the helper thread may run it.
    pub is_service: bool,
    future: Steps,
}

type Steps = Pin<Box<dyn Future<Output = Result<Status>>>>;

#[inline(always)]
fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

impl Engine {
    /// Runs a future to its end, on this stack.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_for(|| match poll(future.as_mut()) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        })
    }

    /// Starts a future now, and leaves the rest of it to progress.
    #[inline(always)]
    pub fn spawn(&self, future: impl Future<Output = Result<Status>> + 'static) -> Ticket {
        self.start(Box::pin(future), false)
    }

    /// As `spawn`, but the future also advances while the program computes. So it must not call the program, or wait
    /// other than by awaiting.
    pub fn spawn_service(&self, future: impl Future<Output = Result<Status>> + 'static) -> Result<Ticket> {
        let ticket = self.start(Box::pin(future), true);
        self.review_helper().map(|()| ticket)
    }

    fn start(&self, future: Steps, is_service: bool) -> Ticket {
        let id = self.state.borrow_mut().exchange.operations.add(Stage::Task, Buffer::EMPTY);
        self.advance(Task { id, is_service, future });
        Ticket(id)
    }

    /// A task is off the list while it runs, since it may call the program, and the program may call MPI.
    #[inline(never)]
    pub(crate) fn advance_tasks(&self, services_only: bool) -> bool {
        let (count, mut finished) = (self.tasks.borrow().len(), false);
        for _ in 0..count {
            let Some(task) = self.tasks.borrow_mut().pop_front() else { break };
            if task.is_service || !services_only {
                finished |= self.advance(task);
            } else {
                self.tasks.borrow_mut().push_back(task);
            }
        }
        finished
    }

    #[inline(always)]
    fn advance(&self, mut task: Task) -> bool {
        let Poll::Ready(result) = poll(task.future.as_mut()) else {
            self.tasks.borrow_mut().push_back(task);
            return false;
        };
        let Task { id, future, .. } = task;
        drop(future);
        let exchange = &mut self.state.borrow_mut().exchange;
        match result {
            Ok(status) => exchange.operations[id].status = Status { ..status },
            Err(error) => exchange.operations[id].error = Some(error),
        }
        exchange.complete(id);
        true
    }

    /// Starts a standard send now, to be awaited.
    #[inline]
    pub fn sending(&self, to: Peer, envelope: Envelope, data: &Buffer) -> Transfer<'_> {
        self.sending_stamped(to, envelope, data, 0)
    }

    /// As `sending`, with a number that [`Transfer::arrival`] may show to the receiver.
    #[inline(always)]
    pub fn sending_stamped(&self, to: Peer, envelope: Envelope, data: &Buffer, stamp: u32) -> Transfer<'_> {
        Transfer { engine: self, ticket: self.send_for_task(to, envelope.words(), data, stamp) }
    }

    /// An `async fn` is compiled in every crate that awaits it, so the whole path of a message is kept out of them.
    #[inline(never)]
    fn send_for_task(&self, to: Peer, envelope: Words, data: &Buffer, stamp: u32) -> Option<Ticket> {
        self.send_stamped(to, envelope.into(), data, Mode::Standard, stamp)
    }

    #[inline(never)]
    fn receive_for_task(&self, pattern: Words, buffer: &Buffer) -> Ticket {
        self.receive(pattern.into(), buffer.clone())
    }

    /// Posts a receive now, to be awaited.
    #[inline]
    pub fn receiving(&self, pattern: Envelope, buffer: Buffer) -> Transfer<'_> {
        self.transfer(self.receive_for_task(pattern.words(), &buffer))
    }

    #[inline]
    pub fn transfer(&self, ticket: Ticket) -> Transfer<'_> {
        Transfer { engine: self, ticket: Some(ticket) }
    }
}

/// A send or receive that is under way. Once it is dropped, done or not, the engine leaves its buffer alone.
#[must_use]
pub struct Transfer<'a> {
    engine: &'a Engine,
    ticket: Option<Ticket>,
}

impl Transfer<'_> {
    /// Whether awaiting it would return at once.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.ticket.as_ref().is_none_or(|ticket| self.engine.is_done(ticket))
    }

    /// For a receive that is done: how many bytes were sent, even if its buffer is shorter, and their stamp or zero.
    #[inline(always)]
    pub fn arrival(&self) -> Option<(usize, u32)> {
        let operation = &self.engine.state.borrow().exchange.operations[self.ticket.as_ref()?.0];
        (operation.stage == Stage::Done).then_some((operation.status.bytes, operation.stamp))
    }
}

impl Future for Transfer<'_> {
    type Output = Result<Status>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(ticket) = self.ticket.take() else { return Poll::Ready(Ok(Status::EMPTY)) };
        match self.engine.finish_if_sound(ticket, |status| Status { ..*status }) {
            Ok(status) => Poll::Ready(Ok(status)),
            Err(ticket) if self.engine.is_done(&ticket) => {
                std::hint::cold_path();
                Poll::Ready(self.engine.finish(ticket).into_result())
            }
            Err(ticket) => {
                self.ticket = Some(ticket);
                Poll::Pending
            }
        }
    }
}

impl Drop for Transfer<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.engine.abandon(ticket);
        }
    }
}

/// Awaits a condition, which is checked at every progress.
pub async fn until(mut holds: impl FnMut() -> bool) {
    std::future::poll_fn(|_| if holds() { Poll::Ready(()) } else { Poll::Pending }).await;
}
