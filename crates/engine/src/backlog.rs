//! Handing frames to the transports in order, and keeping those for which there is no room yet.

use crate::exchange::Exchange;
use crate::frame::{Kind, charge};
use crate::link::{Link, Outgoing, Payload};
use crate::operation::{Id, Stage};
use rampion_datatype::Buffer;
use rampion_transport::{Cursor, Header, Peer, Sent, Transports};

impl Exchange {
    #[inline(always)]
    pub fn enqueue(&mut self, to: Peer, outgoing: Outgoing) {
        let backlog = &mut self.links.to(to).backlog;
        if backlog.is_empty() {
            self.behind.push(to);
        }
        backlog.push_back(outgoing);
    }

    pub fn enqueue_frame(&mut self, to: Peer, header: Header, payload: Payload) {
        self.enqueue(to, Outgoing::Frame { header, payload, cursor: Cursor::default() });
    }

    /// Queues a frame that is only a kind and a token.
    pub fn answer(&mut self, to: Peer, kind: Kind, token: u32) {
        self.enqueue_frame(to, kind.about(token), Payload::NONE);
    }

    /// Sends a frame at once, unless it must queue.
    pub fn post(&mut self, transports: &mut Transports, to: Peer, header: Header, payload: Payload) {
        let mut cursor = Cursor::default();
        if !(self.links.to(to).backlog.is_empty() && self.transmit(transports, to, &header, &payload, &mut cursor)) {
            std::hint::cold_path();
            self.enqueue(to, Outgoing::Frame { header, payload, cursor });
        }
    }

    /// Returns whether the whole frame has gone.
    #[inline(always)]
    fn transmit(
        &mut self,
        transports: &mut Transports,
        to: Peer,
        header: &Header,
        payload: &Payload,
        cursor: &mut Cursor,
    ) -> bool {
        let data = match payload {
            &Payload::Data(id) => &self.operations[id].buffer,
            // SAFETY: `words` holds `len` bytes, which a send only reads, and only until it returns.
            Payload::Control { words, len } => &unsafe { Buffer::from_bytes(words.as_ptr().cast_mut().cast(), *len) },
        };
        if transports.send(to, header, data, cursor) == Sent::Retry {
            return false;
        }
        self.sent += 1 + data.len() as u64;
        if let &Payload::Data(id) = payload
            && matches!(self.operations[id].stage, Stage::Leaving | Stage::Queued(_))
        {
            self.complete(id);
        }
        true
    }

    /// Sends what there is room for, and returns whether there was any.
    #[inline(always)]
    pub fn flush(&mut self, transports: &mut Transports) -> bool {
        (0..self.behind.len()).rev().fold(false, |moved, index| moved | self.flush_to(transports, self.behind[index]))
    }

    #[inline(never)]
    pub fn flush_to(&mut self, transports: &mut Transports, to: Peer) -> bool {
        let mut moved = false;
        while let Some(&next) = self.links.to(to).backlog.front() {
            let ((header, payload), before) = match next {
                Outgoing::Frame { header, payload, cursor } => ((header, payload), cursor),
                Outgoing::Undecided { id, envelope, mode } => {
                    (self.decide(transports, to, id, envelope, mode), Cursor::default())
                }
            };
            let mut cursor = before;
            if !self.transmit(transports, to, &header, &payload, &mut cursor) {
                self.links.to(to).backlog[0] = Outgoing::Frame { header, payload, cursor };
                return moved || cursor != before;
            }
            self.links.to(to).backlog.pop_front();
            moved = true;
        }
        self.caught_up_with(to);
        moved
    }

    fn caught_up_with(&mut self, peer: Peer) {
        if let Some(index) = self.behind.iter().rposition(|&behind| behind == peer) {
            self.behind.swap_remove(index);
        }
    }

    /// Cancels a queued send, unless the transport has been offered it.
    pub fn unqueue(&mut self, to: Peer, id: Id) {
        let Link { backlog, credit, .. } = self.links.to(to);
        let index = backlog.iter().position(|outgoing| outgoing.operation() == Some(id)).expect("the send is queued");
        if let Outgoing::Frame { .. } = backlog[index] {
            if index == 0 {
                return;
            }
            *credit += charge(self.operations[id].buffer.len());
        }
        backlog.remove(index);
        if backlog.is_empty() {
            self.caught_up_with(to);
        }
        self.complete_cancelled(id);
    }
}
