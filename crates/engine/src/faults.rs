//! Ending the operations that a death or a revocation has made hopeless.
//!
//! Nothing is checked when an operation starts. Once something has gone wrong, the engine's owner sweeps at every
//! progress, and so a job in which nothing has pays nothing.

use crate::envelope::{Envelope, Status};
use crate::exchange::Exchange;
use crate::frame::Kind;
use crate::link::METERED;
use crate::operation::{Fate, Id, Stage};
use crate::{Engine, Peer, State, Ticket};
use hashbrown::HashMap;
use rampion_base::Error;
use rampion_datatype::Buffer;

/// How often the transports are asked for what a dead peer had sent. Others may never stop sending.
const LAST_POLLS: usize = 16;

#[derive(Default)]
pub struct Casualties {
    /// Each with the error for whatever needs it.
    dead: HashMap<Peer, Error>,
    /// The count of receives and the last token, as of the latest sweep.
    swept: (u64, u32),
}

/// What an operation is waiting to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    Send,
    Receive,
    /// A receive that has been [spared](Engine::spare).
    SparedReceive,
}

impl Engine {
    /// Whether a peer may die and the job go on. Mechanisms that could not survive that are then left unused.
    #[inline]
    pub fn is_tolerant(&self) -> bool {
        self.is_tolerant.get()
    }

    /// Takes what a dead peer had sent, and hears no more from it. The next sweep must be thorough.
    pub fn bury(&self, peer: Peer, error: Error) {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        (0..LAST_POLLS).all(|_| transports.poll_before_sleep(exchange));
        transports.forget(peer, exchange);
        let link = exchange.links.to(peer);
        // With no credit, every later send needs an answer, and so is there for a sweep to find.
        link.credit &= METERED;
        if let Some(half_filled) = link.incoming.target.take() {
            exchange.fail(half_filled, &error);
        }
        self.casualties.borrow_mut().dead.insert(peer, error);
    }

    /// The error for whatever needs a peer, if it has been buried.
    pub fn death_of(&self, peer: Peer) -> Option<Error> {
        self.casualties.borrow().dead.get(&peer).cloned()
    }

    /// Marks a receive for sweeps to tell from the others.
    pub fn spare(&self, ticket: &Ticket) {
        self.state.borrow_mut().exchange.operations[ticket.0].fate = Fate::Spared;
    }

    pub fn is_unmatched(&self, ticket: &Ticket) -> bool {
        matches!(self.state.borrow().exchange.operations[ticket.0].stage, Stage::Posted(_))
    }

    /// Fails what needs a buried peer, and each unmatched operation for which `doom` gives an error. Unless it is
    /// `thorough`, it may pass over those that it has seen before. `doom` must not call the engine.
    pub fn sweep(&self, thorough: bool, doom: impl Fn(&Envelope, Errand) -> Option<Error>) {
        let Casualties { dead, swept } = &mut *self.casualties.borrow_mut();
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        let before = std::mem::replace(swept, (exchange.receives, exchange.last_token));
        let mut moved = exchange.drop_backlogs(dead);
        if thorough || before != *swept {
            moved |= exchange.fail_transfers(dead);
            moved |= exchange.fail_receives(if thorough { 0 } else { before.0 }, &doom);
            moved |= exchange.recall_sends(&doom);
        }
        if moved {
            exchange.catch_up(transports);
            self.stir();
        }
    }

    /// Drops the whole messages that have come on some contexts, which gives their senders' credit back.
    pub fn discard(&self, is_unwanted: impl Fn(u64) -> bool) {
        self.change(|exchange| {
            let all = exchange.unexpected.iter();
            let unwanted = all.filter(|(_, it, early)| early.kind == Kind::Message && is_unwanted(it.context));
            for position in unwanted.map(|(position, ..)| position).collect::<Vec<_>>() {
                let (early, id) =
                    (exchange.unexpected.remove(position), exchange.operations.add(Stage::Filling, Buffer::EMPTY));
                exchange.receive_early(id, early);
                exchange.destine(id, Fate::Dropped);
            }
        });
    }
}

/// Each of the steps of a sweep returns whether it did anything.
impl Exchange {
    fn fail(&mut self, id: Id, error: &Error) {
        self.operations[id].error = Some(error.clone());
        self.complete(id);
    }

    fn drop_backlogs(&mut self, dead: &HashMap<Peer, Error>) -> bool {
        let peers: Vec<_> = self.behind.extract_if(.., |peer| dead.contains_key(peer)).collect();
        for peer in &peers {
            for id in std::mem::take(&mut self.links.to(*peer).backlog).iter().filter_map(|it| it.operation()) {
                // Any other is among those offered.
                if matches!(self.operations[id].stage, Stage::Queued(_) | Stage::Leaving) {
                    self.fail(id, &dead[peer]);
                }
            }
        }
        !peers.is_empty()
    }

    fn fail_transfers(&mut self, dead: &HashMap<Peer, Error>) -> bool {
        let sends = self.offered.extract_if(|_, it| dead.contains_key(&it.to)).map(|(_, it)| (it.to, it.id));
        let receives = self.awaited.extract_if(|(from, _), _| dead.contains_key(from));
        let doomed: Vec<_> = sends.chain(receives.map(|((from, _), it)| (from, it.id))).collect();
        doomed.iter().for_each(|(peer, id)| self.fail(*id, &dead[peer]));
        !doomed.is_empty()
    }

    fn fail_receives(&mut self, first: u64, doom: impl Fn(&Envelope, Errand) -> Option<Error>) -> bool {
        let recent = self.posted.iter().rev().take_while(|(.., posted)| posted.number >= first);
        let doomed = recent.filter_map(|(position, pattern, posted)| {
            let is_spared = self.operations[posted.id].fate == Fate::Spared;
            Some((position, *pattern, doom(pattern, if is_spared { Errand::SparedReceive } else { Errand::Receive })?))
        });
        let doomed: Vec<_> = doomed.collect();
        for (position, pattern, error) in &doomed {
            let id = self.posted.remove(*position).id;
            (self.operations[id].status, self.operations[id].stamp) = (Status::of(pattern, 0), 0);
            self.fail(id, error);
        }
        !doomed.is_empty()
    }

    /// A live receiver may be about to take the data, so such a send ends only when that receiver has answered.
    fn recall_sends(&mut self, doom: impl Fn(&Envelope, Errand) -> Option<Error>) -> bool {
        let sound = self.offered.iter().filter(|(_, it)| self.operations[it.id].error.is_none());
        let doomed: Vec<_> =
            sound.filter_map(|(&token, it)| Some((token, it.id, doom(&it.envelope, Errand::Send)?))).collect();
        for (token, id, error) in &doomed {
            self.operations[*id].error = Some(error.clone());
            self.recall(*token);
        }
        !doomed.is_empty()
    }
}
