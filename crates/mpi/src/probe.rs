//! A probe as a request, which MPI lacks and a future needs.

use crate::request::{Activity, Completion, State};
use crate::{Comm, FROM_NOBODY, Rank, Request, Status, Tag};
use rampion_base::Result;
use rampion_engine::{Engine, Envelope};
use std::cell::Cell;
use std::rc::Rc;

impl Comm {
    /// A request that is done once it has seen a message waiting.
    pub fn probe_later(&self, source: Rank, tag: Tag) -> Result<Request> {
        let (engine, pattern) = (self.engine(), self.pattern(source, tag)?);
        Ok(Request::shared(Rc::new(Probe { engine, pattern, seen: Cell::new(None) })))
    }
}

struct Probe {
    engine: &'static Engine,
    pattern: Option<Envelope>,
    /// Kept, because another thread may receive the message before the request is finished.
    seen: Cell<Option<Status>>,
}

impl Activity for Probe {
    fn state(&self) -> State {
        let look = || self.pattern.map_or(Some(FROM_NOBODY), |pattern| self.engine.probe(pattern));
        self.seen.set(self.seen.get().or_else(look));
        self.seen.get().map_or(State::Pending, |_| State::Done)
    }

    fn peek(&self) -> Completion {
        Completion::of(self.seen.get().expect("the probe is done"))
    }

    fn finish(&self) -> Completion {
        self.peek()
    }

    fn cancel(&self) -> Result {
        self.seen.set(Some(Status { cancelled: true, ..Status::EMPTY }));
        self.engine.stir();
        Ok(())
    }
}
