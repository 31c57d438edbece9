//! Generalized requests, which the program completes itself.

use super::{Activity, Completion, Request, State};
use rampion_base::{Result, ensure, error};
use rampion_engine::{Engine, Expectation, Outcome, Outside, Status};
use std::cell::Cell;
use std::rc::Rc;

/// The program's side of a generalized request.
pub trait Callbacks: 'static {
    fn query(&self) -> Result<Status>;
    fn free(&self) -> Result;
    fn cancel(&self, is_complete: bool) -> Result;
}

struct Generalized {
    callbacks: Box<dyn Callbacks>,
    is_complete: Cell<bool>,
    is_given_up: Cell<bool>,
    _completion: Expectation,
}

impl Request {
    pub fn generalized(callbacks: impl Callbacks) -> Self {
        let (is_complete, is_given_up) = Default::default();
        let _completion = Outside::GeneralizedRequest.expect();
        Self::shared(Rc::new(Generalized { callbacks: Box::new(callbacks), is_complete, is_given_up, _completion }))
    }

    /// Call it before `free`. If it gives true, the request must be kept until `declare_complete`.
    pub fn postpone_free(&self) -> bool {
        let incomplete = self.activity::<Generalized>().filter(|request| !request.is_complete.get());
        incomplete.inspect(|request| request.is_given_up.set(true)).is_some()
    }

    /// `MPI_Grequest_complete`. Gives true if a postponed `free` is now due.
    pub fn declare_complete(&self, engine: &Engine) -> Result<bool> {
        let request = self
            .activity::<Generalized>()
            .ok_or_else(|| error!(Request, "request is not generalized; it must come from MPI_Grequest_start"))?;
        ensure!(!request.is_complete.replace(true), Request, "the generalized request is already complete");
        engine.stir();
        Ok(request.is_given_up.get())
    }
}

fn completion(result: Result<Status>) -> Completion {
    let status = *result.as_ref().unwrap_or(&Status::EMPTY);
    Completion::new(Outcome { status, error: result.err() }, &None)
}

impl Activity for Generalized {
    fn state(&self) -> State {
        if self.is_complete.get() { State::Done } else { State::Pending }
    }

    fn peek(&self) -> Completion {
        completion(self.callbacks.query())
    }

    fn finish(&self) -> Completion {
        let queried = self.callbacks.query();
        completion(self.callbacks.free().and(queried))
    }

    fn cancel(&self) -> Result {
        self.callbacks.cancel(self.is_complete.get())
    }

    fn free(&self) -> Result {
        self.callbacks.free()
    }
}
