//! Requests. The common kinds are plain values; the others are an [`Activity`] behind an `Rc`.

mod completion;
mod generalized;
mod persistent;

pub use completion::{Collect, Patience, Requests, all, any, one, some};
pub use generalized::Callbacks;
pub(crate) use persistent::Persistent;

use crate::{Comm, FROM_NOBODY};
use rampion_base::{Error, Result, Unspilled, ensure, error};
use rampion_engine::{Engine, Outcome, Status, Ticket};
use std::any::Any;
use std::rc::Rc;

/// The communicator, window or file that a request keeps alive, and whose error handler hears of its failure.
pub type Owner = Rc<dyn Any>;

/// Dropping a request lets its operation run on.
pub struct Request(Unspilled<Kind>);

/// A request with no kind is done, and has nothing to report.
enum Kind {
    FromNobody,
    Running(Running),
    Shared(Rc<dyn Activity>),
}

struct Running {
    engine: &'static Engine,
    /// Gone only while the request is being consumed.
    ticket: Option<Ticket>,
    owner: Option<Owner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Persistent, and not started.
    Inactive,
    Pending,
    Done,
}

/// How a request ended.
pub struct Completion {
    pub status: Status,
    pub failure: Option<Box<Failure>>,
}

pub struct Failure {
    pub error: Error,
    pub owner: Option<Owner>,
}

impl Completion {
    #[inline(always)]
    pub fn of(status: Status) -> Self {
        Self { status, failure: None }
    }

    #[inline(always)]
    pub fn new(Outcome { status, error }: Outcome, owner: &Option<Owner>) -> Self {
        #[cold]
        fn fail(error: Error, owner: &Option<Owner>) -> Box<Failure> {
            Box::new(Failure { error, owner: owner.clone() })
        }
        Self { status, failure: error.map(|error| fail(error, owner)) }
    }

    pub fn into_result(self) -> Result<Status> {
        self.failure.map_or(Ok(self.status), |failure| Err(failure.error))
    }
}

/// A request that is more than one ticket. Any method but `state`, `is_persistent` and `owner` may call the program.
pub trait Activity: Any {
    fn state(&self) -> State;

    /// How it ended, once it is done, leaving it as it is.
    fn peek(&self) -> Completion;

    /// How it ended, once it is done. A persistent one becomes inactive.
    fn finish(&self) -> Completion;

    fn is_persistent(&self) -> bool {
        false
    }

    /// Called only while it is inactive.
    fn start(&self) -> Result {
        Ok(())
    }

    fn cancel(&self) -> Result {
        Ok(())
    }

    fn free(&self) -> Result {
        Ok(())
    }

    fn owner(&self) -> Option<Owner> {
        None
    }
}

impl Running {
    #[inline(always)]
    fn ticket(&self) -> &Ticket {
        self.ticket.as_ref().expect("a request has its ticket until it is consumed")
    }

    #[inline(always)]
    fn finish(mut self) -> Completion {
        let ticket = self.ticket.take().expect("a request is consumed once");
        Completion::new(self.engine.finish(ticket), &self.owner)
    }
}

impl Drop for Running {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.engine.detach(ticket);
        }
    }
}

impl Comm {
    /// A request for an operation on this communicator, such as a spawned collective.
    #[inline(always)]
    pub fn request(self: &Rc<Self>, ticket: Ticket) -> Request {
        Request::new(self.engine(), ticket, Some(self.clone()))
    }
}

impl Request {
    /// If this is a plain request that has succeeded, gives its status and leaves nothing in it but to be dropped.
    #[inline(always)]
    pub fn retire(&mut self) -> Option<Status> {
        match &mut *self.0 {
            None => Some(Status::EMPTY),
            Some(Kind::Running(running)) => {
                let status = running.engine.finish_if_sound(&mut running.ticket)?;
                *self.0 = None;
                Some(status)
            }
            Some(_) => None,
        }
    }

    #[inline(always)]
    pub fn new(engine: &'static Engine, ticket: Ticket, owner: Option<Owner>) -> Self {
        Self(Unspilled::new(Some(Kind::Running(Running { engine, ticket: Some(ticket), owner }))))
    }

    /// For an operation that was complete at once.
    #[inline(always)]
    pub fn done() -> Self {
        Self(Unspilled::NONE)
    }

    #[inline(always)]
    pub(crate) fn from_nobody() -> Self {
        Self(Unspilled::new(Some(Kind::FromNobody)))
    }

    /// Each `MPI_Start` calls `start`.
    pub fn persistent(owner: Owner, start: impl Fn() -> Result<Self> + 'static) -> Self {
        Self::shared(Rc::new(Persistent::new(owner, start)))
    }

    pub fn shared(activity: Rc<dyn Activity>) -> Self {
        Self(Unspilled::new(Some(Kind::Shared(activity))))
    }

    /// Another reference to a request that is an activity, through which it may call the program.
    #[inline(always)]
    pub fn share(&self) -> Option<Self> {
        match &*self.0 {
            Some(Kind::Shared(activity)) => Some(Self::shared(activity.clone())),
            _ => None,
        }
    }

    pub fn activity<T: Activity>(&self) -> Option<&T> {
        match &*self.0 {
            Some(Kind::Shared(activity)) => (&**activity as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    pub fn owner(&self) -> Option<Owner> {
        match &*self.0 {
            None | Some(Kind::FromNobody) => None,
            Some(Kind::Running(running)) => running.owner.clone(),
            Some(Kind::Shared(activity)) => activity.owner(),
        }
    }

    /// Makes no progress.
    #[inline(always)]
    pub fn state(&self) -> State {
        match &*self.0 {
            Some(Kind::Running(running)) if !running.engine.is_done(running.ticket()) => State::Pending,
            Some(Kind::Shared(activity)) => activity.state(),
            _ => State::Done,
        }
    }

    #[inline(always)]
    pub fn is_persistent(&self) -> bool {
        matches!(&*self.0, Some(Kind::Shared(activity)) if activity.is_persistent())
    }

    /// How a request that is done ended.
    pub fn peek(&self) -> Completion {
        match &*self.0 {
            None => Completion::of(Status::EMPTY),
            Some(Kind::FromNobody) => Completion::of(FROM_NOBODY),
            Some(Kind::Running(running)) => Completion::new(running.engine.outcome(running.ticket()), &running.owner),
            Some(Kind::Shared(activity)) => activity.peek(),
        }
    }

    /// Collects a request that is done. A persistent one lives on, inactive, in its other references.
    #[inline(always)]
    pub fn finish(mut self) -> Completion {
        match self.0.take() {
            None => Completion::of(Status::EMPTY),
            Some(Kind::FromNobody) => Completion::of(FROM_NOBODY),
            Some(Kind::Running(running)) => running.finish(),
            Some(Kind::Shared(activity)) => activity.finish(),
        }
    }

    pub fn wait(self, engine: &Engine) -> Completion {
        engine.wait_until(|| self.state() != State::Pending);
        self.finish()
    }

    pub fn start(&self) -> Result {
        match &*self.0 {
            Some(Kind::Shared(activity)) if activity.is_persistent() => {
                ensure!(activity.state() == State::Inactive, Request, "the request is active: wait for it first");
                activity.start()
            }
            _ => Err(error!(Request, "the request is not persistent, so it cannot be started")),
        }
    }

    /// The status will say whether it worked. Only a send or receive that nothing has matched can be cancelled.
    pub fn cancel(&self) -> Result {
        match &*self.0 {
            None | Some(Kind::FromNobody) => {}
            Some(Kind::Running(running)) => {
                running.engine.cancel(running.ticket());
                // A send to oneself is settled here: programs test it once, and receive it if it was not cancelled.
                while !running.engine.is_done(running.ticket()) && running.engine.progress() {}
            }
            Some(Kind::Shared(activity)) => activity.cancel()?,
        }
        Ok(())
    }

    /// `MPI_Request_free`.
    pub fn free(mut self) -> Result {
        match self.0.take() {
            Some(Kind::Shared(activity)) => activity.free(),
            _ => Ok(()),
        }
    }
}
