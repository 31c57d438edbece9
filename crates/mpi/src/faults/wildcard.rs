//! A nonblocking receive from any source. A failure interrupts the wait for it, and leaves it posted.

use crate::request::{Activity, Completion, Owner, State};
use crate::{Comm, Outcome, Rank, Request, Status, Tag};
use rampion_base::{Error, ErrorClass, Result};
use rampion_datatype::Buffer;
use rampion_engine::Ticket;
use std::rc::Rc;

impl Comm {
    /// The caller must keep the request, and the buffer, after a completion with `MPIX_ERR_PROC_FAILED_PENDING`.
    #[cold]
    #[inline(never)]
    pub fn irecv_from_survivors(self: &Rc<Self>, buffer: Buffer, tag: Tag) -> Result<Request> {
        let Ok(Some(pattern)) = self.pattern(Rank::Any, tag) else { return self.irecv(buffer, Rank::Any, tag) };
        let ticket = self.engine().receive(pattern, buffer);
        self.engine().spare(&ticket);
        Ok(Request::shared(Rc::new(Wildcard { comm: self.clone(), ticket: Some(ticket) })))
    }
}

struct Wildcard {
    comm: Rc<Comm>,
    /// Present until it is dropped.
    ticket: Option<Ticket>,
}

impl Wildcard {
    fn ticket(&self) -> &Ticket {
        self.ticket.as_ref().expect("the request is live")
    }

    fn interruption(&self) -> Option<Error> {
        let comm = &self.comm;
        let may_be = comm.team().is_spoilt() && !comm.is_revoked_here() && comm.engine().is_unmatched(self.ticket());
        may_be.then(|| comm.interruption(ErrorClass::ProcFailedPending))?
    }
}

impl Activity for Wildcard {
    fn state(&self) -> State {
        let is_over = self.comm.engine().is_done(self.ticket()) || self.interruption().is_some();
        if is_over { State::Done } else { State::Pending }
    }

    fn peek(&self) -> Completion {
        let outcome = match self.interruption() {
            None => self.comm.engine().outcome(self.ticket()),
            error => {
                // A program that only tries again would otherwise never see its message.
                self.comm.engine().progress();
                Outcome { status: Status::EMPTY, error }
            }
        };
        Completion::new(outcome, &self.owner())
    }

    fn finish(&self) -> Completion {
        self.peek()
    }

    /// An interrupted request outlives its completion, as a persistent one does.
    fn is_persistent(&self) -> bool {
        self.interruption().is_some()
    }

    fn cancel(&self) -> Result {
        self.comm.engine().cancel(self.ticket());
        Ok(())
    }

    fn owner(&self) -> Option<Owner> {
        Some(self.comm.clone())
    }
}

impl Drop for Wildcard {
    fn drop(&mut self) {
        self.ticket.take().into_iter().for_each(|ticket| self.comm.engine().detach(ticket));
    }
}
