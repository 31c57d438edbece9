//! The sending side of the protocol.

use crate::direct::SHORTEST_LENT;
use crate::envelope::{Envelope, Mode, Words};
use crate::exchange::Exchange;
use crate::frame::{EAGER_LIMIT, Kind, Offer, charge, unasked_limit};
use crate::link::{METERED, Outgoing, Payload};
use crate::operation::{Id, Stage};
use rampion_datatype::Buffer;
use rampion_transport::{Cursor, Handle, Header, Peer, Place, SHORT, Sent, Term, Transports};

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
        // Compiled twice: for a short message in line, with all that cannot apply to it left out.
        if data.len() <= SHORT && mode == Mode::Standard {
            self.start_send(transports, to, envelope, data, mode, stamp)
        } else {
            self.send_longer(transports, to, envelope.words(), data.clone(), mode, stamp)
        }
    }

    #[inline(never)]
    fn send_longer(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        envelope: Words,
        data: Buffer,
        mode: Mode,
        stamp: u32,
    ) -> Option<Id> {
        self.start_send(transports, to, envelope.into(), &data, mode, stamp)
    }

    #[inline(always)]
    fn start_send(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        mode: Mode,
        stamp: u32,
    ) -> Option<Id> {
        let len = data.len();
        let is_lent = (SHORTEST_LENT..=EAGER_LIMIT).contains(&len) && self.lend(transports, to, data).is_some();
        let link = self.links.to(to);
        let lacks_credit = link.credit.cast_signed() < charge(len).cast_signed();
        if mode != Mode::Standard || len > EAGER_LIMIT || lacks_credit || is_lent {
            std::hint::cold_path();
            return self.send_in_turn(transports, to, envelope.words(), data.clone(), mode, stamp);
        }
        link.credit -= charge(len);
        let (header, mut cursor) = (Kind::Message.header(envelope, stamp), Cursor::default());
        if link.backlog.is_empty() && transports.send(to, &header, data, &mut cursor) == Sent::Done {
            self.sent += 1 + len as u64;
            return None;
        }
        self.send_later(transports, to, envelope.words(), stamp, data.clone(), cursor)
    }

    #[cold]
    #[inline(never)]
    fn send_later(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        envelope: Words,
        stamp: u32,
        data: Buffer,
        cursor: Cursor,
    ) -> Option<Id> {
        let (id, header) = (self.operations.add(Stage::Queued(to), data), Kind::Message.header(envelope.into(), stamp));
        self.enqueue(to, Outgoing::Frame { header, payload: Payload::Data(id), cursor });
        self.try_backlog(transports, to, id)
    }

    #[inline(never)]
    fn send_in_turn(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        words: Words,
        data: Buffer,
        mode: Mode,
        stamp: u32,
    ) -> Option<Id> {
        let envelope = Envelope::from(words);
        if self.links.to(to).credit & METERED != 0 {
            // Once it has been counted, it goes just as it would have.
            rampion_profile::note_message(to.0, envelope.context, data.len());
            self.links.to(to).credit &= !METERED;
            let id = self.send_longer(transports, to, words, data, mode, stamp);
            self.links.to(to).credit |= METERED;
            return id;
        }
        if data.len() <= EAGER_LIMIT && self.links.to(to).credit < charge(data.len()) {
            // A rank that only sends has not seen the credit that came back. It leaves its copies for its next wait,
            // since the peer may be idle for want of this very message.
            transports.poll(self);
            self.conceal(transports);
            self.flush(transports);
        }
        let id = self.operations.add(Stage::Queued(to), data);
        if !self.links.to(to).backlog.is_empty() {
            self.enqueue(to, Outgoing::Undecided { id, envelope, mode });
            return self.try_backlog(transports, to, id);
        }
        let (header, payload) = self.decide(transports, to, id, envelope, mode);
        self.post(transports, to, header, payload);
        self.unless_done(id)
    }

    /// Asking a full queue for room at every send would slow down the receiver that is emptying it. So it is asked once
    /// in a while. Returns nothing if the send `id` is then complete.
    #[inline(always)]
    fn try_backlog(&mut self, transports: &mut Transports, to: Peer, id: Id) -> Option<Id> {
        if self.links.to(to).backlog.len().is_multiple_of(SENDS_PER_RETRY) {
            self.flush_to(transports, to);
        }
        self.unless_done(id)
    }

    #[inline(always)]
    fn unless_done(&mut self, id: Id) -> Option<Id> {
        if self.operations[id].stage != Stage::Done {
            return Some(id);
        }
        self.operations.remove(id);
        None
    }

    /// Chooses a message's protocol, and returns its first frame.
    pub fn decide(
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
        let data = self.operations[id].buffer.clone();
        let (length, place) = (data.len(), self.lend(transports, to, &data));
        let may_go_unasked = length > EAGER_LIMIT
            && length <= unasked_limit(transports.network_ranks(to))
            && !place.is_some_and(Place::is_mapped);
        let credit = &mut self.links.to(to).credit;
        let kind = match (mode, *credit & !METERED >= charge(length), place) {
            _ if exposure.is_some() => Kind::Offer,
            (Mode::Standard, true, Some(_)) if may_go_unasked && to == transports.me() => Kind::Loan,
            (Mode::Standard, true, _) if may_go_unasked && transports.sends_unattended(to, length) => Kind::Message,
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
        let header = kind.header(envelope, self.offer(Offered { id, to, envelope, kind, exposed: exposure.is_some() }));
        if kind == Kind::SynchronousMessage {
            return (header, Payload::Data(id));
        }
        self.lending |= kind == Kind::Loan;
        let epoch = transports.neighbours().epoch();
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
        if let Some(Offered { id, to, .. }) = self.take_offered(token) {
            self.operations[id].stage = Stage::Leaving;
            self.enqueue_frame(to, Kind::Data.about(token), Payload::Data(id));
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

    /// Asks the receiver to forget a message, if it has not been matched.
    pub fn recall(&mut self, token: u32) {
        let Offered { to, envelope, .. } = self.offered[&token];
        self.enqueue_frame(to, Kind::Recall.header(envelope, token), Payload::NONE);
    }
}
