//! A probe as a request, which MPI lacks and a future needs.

use crate::request::{Activity, Completion, State};
use crate::{Comm, FROM_NOBODY, Outcome, Process, Rank, Request, Status, Tag};
use rampion_base::Result;
use rampion_engine::{Envelope, Errand};
use std::cell::Cell;
use std::rc::Rc;

impl Comm {
    /// A request that is done once it has seen a message waiting.
    pub fn probe_later(&self, source: Rank, tag: Tag) -> Result<Request> {
        let (process, pattern) = (self.process(), self.pattern(source, tag)?);
        Ok(Request::shared(Rc::new(Probe { process, pattern, seen: Cell::new(None) })))
    }
}

struct Probe {
    process: &'static Process,
    pattern: Option<Envelope>,
    /// Kept, because another thread may receive the message before the request is finished.
    seen: Cell<Option<Status>>,
}

impl Probe {
    fn doom(&self) -> Option<rampion_base::Error> {
        self.process.doom(&self.pattern?, Errand::Receive).filter(|_| self.seen.get().is_none())
    }
}

impl Activity for Probe {
    fn state(&self) -> State {
        let look = || self.pattern.map_or(Some(FROM_NOBODY), |pattern| self.process.engine().probe(pattern));
        self.seen.set(self.seen.get().or_else(look));
        if self.seen.get().is_some() || self.doom().is_some() { State::Done } else { State::Pending }
    }

    fn peek(&self) -> Completion {
        Completion::new(Outcome { status: self.seen.get().unwrap_or(Status::EMPTY), error: self.doom() }, &None)
    }

    fn finish(&self) -> Completion {
        self.peek()
    }

    fn cancel(&self) -> Result {
        self.seen.set(Some(Status { cancelled: true, ..Status::EMPTY }));
        self.process.engine().stir();
        Ok(())
    }
}
