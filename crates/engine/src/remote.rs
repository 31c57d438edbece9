//! Long messages across a fabric, which the receiver reads from the sender's memory.
//!
//! What a sender has exposed is read exactly once. A receiver that cannot take it in one piece, or whose sender has
//! recalled it, reads nothing of it, and answers only when that is over.

use crate::envelope::Mode;
use crate::exchange::Exchange;
use crate::frame::{Kind, Offer};
use crate::link::Outgoing;
use crate::operation::{Id, Stage};
use crate::send::Offered;
use crate::{Engine, Ticket, direct::Copy};
use rampion_transport::{Peer, Transports};
use std::ptr::slice_from_raw_parts_mut;

impl Exchange {
    /// With nothing awaiting the data, it has been recalled.
    pub fn read(&mut self, transports: &mut Transports, from: Peer, token: u32, offer: Offer) {
        let (mut target, mut answer) = (&raw mut *<&mut [u8]>::default(), Kind::Recalled);
        if let Some(awaited) = self.awaited.get(&(from, token)) {
            let (operation, len) = (&mut self.operations[awaited.id], offer.length as usize);
            answer = Kind::Stream;
            if let Some(start) = operation.buffer.contiguous().filter(|_| operation.buffer.len() >= len) {
                (target, answer) = (slice_from_raw_parts_mut(start, len), Kind::Received);
                operation.stage = Stage::Assisted;
            }
        }
        self.reading.insert((from, token), answer);
        // SAFETY: a receive's buffer is writable while it is assisted, which lasts until the read ends.
        unsafe { transports.read(from, token, offer.handle, target) };
    }

    pub fn on_read_ended(&mut self, from: Peer, token: u32, succeeded: bool) {
        let mut answer = self.reading.remove(&(from, token)).expect("a read ends once");
        if answer == Kind::Received {
            let id = self.awaited[&(from, token)].id;
            if succeeded {
                self.awaited.remove(&(from, token));
                self.complete(id);
            } else {
                (self.operations[id].stage, answer) = (Stage::Filling, Kind::Stream);
            }
        }
        self.answer(from, answer, token);
    }

    /// Forgets a send that has had its answer.
    pub fn take_offered(&mut self, token: u32) -> Option<Offered> {
        let offered = self.offered.remove(&token)?;
        if offered.exposed {
            self.copies.push_front(Copy::Conceal { to: offered.to, token });
        }
        Some(offered)
    }

    /// Ends the exposures of sends that are complete, which must precede the program's freeing their memory.
    pub fn conceal(&mut self, transports: &mut Transports) {
        while let Some(copy) = self.copies.pop_front_if(|copy| matches!(copy, Copy::Conceal { .. })) {
            self.copy(transports, copy);
        }
    }

    fn exposure_of(&self, id: Id) -> Option<Offered> {
        let Stage::Offered(token) = self.operations[id].stage else { return None };
        Some(self.offered[&token]).filter(|offered| offered.exposed)
    }
}

impl Engine {
    /// Waits until no peer may read a send's buffer. If that takes a recall, returns how to queue the send again.
    #[cold]
    pub(crate) fn end_exposure(&self, ticket: &Ticket) -> Option<(Peer, Outgoing)> {
        let exposure = || self.state.borrow().exchange.exposure_of(ticket.0);
        let Offered { id, to, envelope, .. } = exposure()?;
        self.cancel(ticket);
        self.wait_until(|| exposure().is_none());
        let recalled = self.state.borrow().exchange.operations[id].status.cancelled;
        recalled.then_some((to, Outgoing::Undecided { id, envelope, mode: Mode::Standard }))
    }
}
