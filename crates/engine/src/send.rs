//! The sending side of the protocol.

use crate::direct;
use crate::envelope::{Envelope, Mode};
use crate::exchange::Exchange;
use crate::frame::{EAGER_LIMIT, Kind, NETWORK_EAGER_LIMIT, Offer, charge};
use crate::link::{Outgoing, Payload};
use crate::operation::{Id, Stage};
use rampion_datatype::Buffer;
use rampion_transport::{Cursor, Handle, Header, Peer, Place, Sent, Term, Transports};

const SENDS_PER_RETRY: usize = 32;

/// A send that waits for its receiver.
#[derive(Clone, Copy)]
pub struct Offered {
    pub id: Id,
    pub to: Peer,
    pub envelope: Envelope,
    pub kind: Kind,
    /// Whether the receiver has a handle on the data.
    pub exposed: bool,
    /// Whether the transport would send the data without copying it.
    pub lendable: bool,
}

impl Exchange {
    /// Returns nothing if the send is already complete.
    #[inline(always)]
    pub fn send(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        mode: Mode,
        stamp: u32,
    ) -> Option<Id> {
        let (link, len) = (self.links.to(to), data.len());
        if mode != Mode::Standard || len >= direct::SHORTEST || !link.backlog.is_empty() || link.credit < charge(len) {
            return self.send_in_turn(transports, to, envelope, data.clone(), mode);
        }
        link.credit -= charge(len);
        let (header, mut cursor) = (Kind::Message.header(envelope, stamp), Cursor::default());
        match transports.send(to, &header, data, &mut cursor) {
            Sent::Done => {
                self.sent += 1 + len as u64;
                None
            }
            Sent::Retry => Some(self.send_rest_later(to, header, data.clone(), cursor)),
        }
    }

    #[cold]
    fn send_rest_later(&mut self, to: Peer, header: Header, data: Buffer, cursor: Cursor) -> Id {
        let id = self.operations.add(Stage::Leaving, data);
        self.enqueue(to, Outgoing::Frame { header, payload: Payload::Data(id), cursor });
        id
    }

    #[inline(never)]
    fn send_in_turn(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Option<Id> {
        if data.len() <= EAGER_LIMIT && self.links.to(to).credit < charge(data.len()) {
            // A rank that only sends has not seen the credit that came back.
            transports.poll(self);
            self.catch_up(transports);
        }
        let id = self.operations.add(Stage::Queued(to), data);
        self.enqueue(to, Outgoing::Undecided { id, envelope, mode });
        // Asking a full queue for room at every send would slow down the receiver that is emptying it.
        if self.links.to(to).backlog.len() % SENDS_PER_RETRY == 1 {
            self.flush_to(transports, to);
        }
        if self.operations[id].stage != Stage::Done {
            return Some(id);
        }
        self.operations.remove(id);
        None
    }

    /// Sends what there is room for, and returns whether there was any.
    pub fn flush(&mut self, transports: &mut Transports) -> bool {
        (0..self.behind.len()).rev().fold(false, |moved, index| moved | self.flush_to(transports, self.behind[index]))
    }

    fn flush_to(&mut self, transports: &mut Transports, to: Peer) -> bool {
        let mut moved = false;
        while let Some(next) = self.links.to(to).backlog.front_mut() {
            let (header, payload, cursor) = match next {
                Outgoing::Frame { header, payload, cursor } => (header, payload, cursor),
                &mut Outgoing::Undecided { id, envelope, mode } => {
                    let (link, data) = (self.links.to(to), &self.operations[id].buffer);
                    if mode == Mode::Standard && data.len() < direct::SHORTEST && link.credit >= charge(data.len()) {
                        link.credit -= charge(data.len());
                        let (header, mut cursor) = (Kind::Message.header(envelope, 0), Cursor::default());
                        if transports.send(to, &header, data, &mut cursor) == Sent::Retry {
                            link.backlog[0] = Outgoing::Frame { header, payload: Payload::Data(id), cursor };
                            self.operations[id].stage = Stage::Leaving;
                            return moved || cursor != Cursor::default();
                        }
                        link.backlog.pop_front();
                        (self.sent, moved) = (self.sent + 1 + data.len() as u64, true);
                        self.complete(id);
                        continue;
                    }
                    let (header, payload) = self.decide(transports, to, id, envelope, mode);
                    self.links.to(to).backlog[0] = Outgoing::Frame { header, payload, cursor: Cursor::default() };
                    continue;
                }
            };
            let before = *cursor;
            let (sent, carried) = match *payload {
                Payload::Data(id) => (transports.send(to, header, &self.operations[id].buffer, cursor), Some(id)),
                Payload::Control { mut words, len } => {
                    // SAFETY: `words` holds `len` bytes, and outlives the call.
                    let bytes = unsafe { Buffer::from_bytes(words.as_mut_ptr().cast(), len) };
                    (transports.send(to, header, &bytes, cursor), None)
                }
            };
            if sent == Sent::Retry {
                return moved || *cursor != before;
            }
            moved = true;
            self.sent += 1 + match *payload {
                Payload::Data(id) => self.operations[id].buffer.len(),
                Payload::Control { len, .. } => len,
            } as u64;
            self.links.to(to).backlog.pop_front();
            if let Some(id) = carried.filter(|&id| self.operations[id].stage == Stage::Leaving) {
                self.complete(id);
            }
        }
        self.caught_up_with(to);
        moved
    }

    fn caught_up_with(&mut self, peer: Peer) {
        if let Some(index) = self.behind.iter().rposition(|&behind| behind == peer) {
            self.behind.swap_remove(index);
        }
    }

    /// Chooses a message's protocol, and returns its first frame.
    fn decide(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        id: Id,
        envelope: Envelope,
        mode: Mode,
    ) -> (Header, Payload) {
        let mut exposure = None;
        if self.operations[id].buffer.len() > EAGER_LIMIT {
            // SAFETY: the offer below hands the handle over, and the send lasts until its receiver has read or declined.
            exposure = unsafe { transports.expose(to, self.free_token(), &self.operations[id].buffer) };
        }
        let data = &self.operations[id].buffer;
        let lendable = data.len() > NETWORK_EAGER_LIMIT && data.contiguous().is_some() && transports.borrows(to);
        let (neighbours, data) = (transports.neighbours(), &self.operations[id].buffer);
        let (length, place) = (data.len(), direct::lend(neighbours, to, data));
        let credit = &mut self.links.to(to).credit;
        let kind = match (mode, *credit >= charge(length), place) {
            _ if exposure.is_some() => Kind::Offer,
            (Mode::Standard, true, _) if length <= NETWORK_EAGER_LIMIT && neighbours.find(to).is_none() => {
                Kind::Message
            }
            _ if length > EAGER_LIMIT => Kind::Offer,
            (Mode::Standard, true, None) => Kind::Message,
            (Mode::Standard, true, Some(_)) => Kind::Loan,
            (Mode::Standard, false, _) => Kind::Plea,
            (Mode::Synchronous, true, None) => Kind::SynchronousMessage,
            (Mode::Synchronous, ..) => Kind::Offer,
        };
        if !matches!(kind, Kind::Offer | Kind::Plea) {
            *credit -= charge(length);
        }
        if kind == Kind::Message {
            self.operations[id].stage = Stage::Leaving;
            return (kind.header(envelope, 0), Payload::Data(id));
        }
        let header = kind
            .header(envelope, self.offer(Offered { id, to, envelope, kind, exposed: exposure.is_some(), lendable }));
        if kind == Kind::SynchronousMessage {
            return (header, Payload::Data(id));
        }
        self.lending |= kind == Kind::Loan;
        let epoch = neighbours.epoch();
        let (place, handle) = (place.unwrap_or(Place(0)), exposure.unwrap_or(Handle::NONE));
        (header, Payload::control(Offer { length: length as u64, place, epoch, handle }))
    }

    /// The token that the next offer will get.
    fn free_token(&self) -> u32 {
        let mut tokens = (1..).map(|step| self.last_token.wrapping_add(step));
        tokens.find(|token| !self.offered.contains_key(token)).expect("there are fewer sends than tokens")
    }

    fn offer(&mut self, offered: Offered) -> u32 {
        self.last_token = self.free_token();
        self.offered.insert(self.last_token, offered);
        self.operations[offered.id].stage = Stage::Offered(self.last_token);
        self.last_token
    }

    /// Sends an offer's data through the transport, unless that is under way.
    pub fn stream(&mut self, token: u32) {
        if let Some(&Offered { id, to, lendable: true, .. }) = self.offered.get(&token) {
            self.operations[id].stage = Stage::Assisted;
            let header = Kind::LentData.header(Envelope::default(), token);
            self.enqueue(to, Outgoing::Frame { header, payload: Payload::Data(id), cursor: Cursor::LENDING });
        } else if let Some(Offered { id, to, .. }) = self.take_offered(token) {
            self.operations[id].stage = Stage::Leaving;
            self.enqueue_frame(to, Kind::Data.header(Envelope::default(), token), Payload::Data(id));
        }
    }

    /// Keeps the promise of the eager limit where a receiver has not come for its loan.
    #[cold]
    pub fn withdraw_loans(&mut self, transports: &Transports) {
        if std::mem::take(&mut self.lending) {
            let loans = self.offered.iter().filter(|(_, offered)| offered.kind == Kind::Loan);
            let tokens: Vec<u32> = loans.map(|(&token, _)| token).collect();
            if !tokens.is_empty() {
                transports.neighbours().take_back(Term::Short);
            }
            tokens.into_iter().for_each(|token| self.stream(token));
        }
    }

    /// Cancels a send of which nothing has left.
    pub fn unqueue(&mut self, to: Peer, id: Id) {
        let backlog = &mut self.links.to(to).backlog;
        backlog.retain(|outgoing| !matches!(*outgoing, Outgoing::Undecided { id: queued, .. } if queued == id));
        if backlog.is_empty() {
            self.caught_up_with(to);
        }
        self.complete_cancelled(id);
    }

    /// Asks the receiver to forget a message, if it has not been matched.
    pub fn recall(&mut self, token: u32) {
        let Offered { to, envelope, .. } = self.offered[&token];
        self.enqueue_frame(to, Kind::Recall.header(envelope, token), Payload::NONE);
    }
}
