//! Takes frames from the transports, and hands each to the side of the protocol that it is for.

use crate::direct::Copy;
use crate::exchange::Exchange;
use crate::frame::Kind;
use crate::link::Incoming;
use bytemuck::{Contiguous, pod_read_unaligned};
use rampion_transport::{Appetite, Header, Peer, Sink};

impl Sink for Exchange {
    #[inline(always)]
    fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> Appetite {
        self.received += 1 + piece.len() as u64;
        // With no receive left, the program is about to post its next, which would spare a message a second copy.
        let mut expecting = !self.posted.is_empty();
        if header.kind == Kind::Message as u8 {
            self.on_message(from, Kind::Message, &header, length, piece);
        } else {
            std::hint::cold_path();
            // The same holds if this frame ends the last long message.
            expecting |=
                self.on_other(from, header, length, piece) && self.offered.is_empty() && self.awaited.is_empty();
        }
        if expecting && self.posted.is_empty() { Appetite::Enough } else { Appetite::More }
    }

    #[inline(never)]
    fn resume(&mut self, from: Peer, piece: &[u8]) -> Appetite {
        self.received += piece.len() as u64;
        let incoming = self.links.to(from).incoming;
        self.fill(from, incoming, piece);
        self.after_piece(from, incoming, piece.len())
    }

    fn landing(&mut self, from: Peer) -> Option<(*mut u8, usize)> {
        let Incoming { target, offset, length } = self.links.to(from).incoming;
        let buffer = &self.operations[target?].buffer;
        let room = buffer.len().min(length).checked_sub(offset).filter(|&room| room > 0)?;
        Some((buffer.contiguous()?.wrapping_add(offset), room))
    }

    fn landed(&mut self, from: Peer, bytes: usize) -> Appetite {
        self.received += bytes as u64;
        let incoming = self.links.to(from).incoming;
        self.filled(from, incoming, bytes);
        self.after_piece(from, incoming, bytes)
    }

    fn read_ended(&mut self, from: Peer, token: u32, succeeded: bool) {
        self.on_read_ended(from, token, succeeded);
    }

    fn access_ended(&mut self, token: u32, succeeded: bool) {
        self.on_access_ended(token, succeeded);
    }
}

impl Exchange {
    fn after_piece(&mut self, from: Peer, incoming: Incoming, bytes: usize) -> Appetite {
        if incoming.offset + bytes != incoming.length {
            return Appetite::More;
        }
        // If the peer dies, a target that is still here has been left half filled.
        self.links.to(from).incoming.target = None;
        if self.posted.is_empty() { Appetite::Enough } else { Appetite::More }
    }

    /// Returns whether it has ended a message that was offered.
    #[inline(never)]
    fn on_other(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> bool {
        let (kind, token) =
            (Kind::from_integer(header.kind).expect("a peer sent a frame of no known kind"), header.token);
        match kind {
            Kind::Message | Kind::SynchronousMessage => self.on_message(from, kind, &header, length, piece),
            Kind::Offer | Kind::Loan | Kind::Plea => self.on_offer(from, kind, &header, pod_read_unaligned(piece)),
            Kind::Stream => self.stream(token),
            Kind::Data => {
                // Nothing awaits the data of a loan that was copied just before it was withdrawn.
                let target = self.awaited.remove(&(from, token)).map(|awaited| awaited.id);
                self.fill(from, Incoming { target, offset: 0, length }, piece);
            }
            Kind::Invite => self.copies.push_back(Copy::Assist { token, invitation: pod_read_unaligned(piece) }),
            Kind::Helped => {
                if let Some(&awaited) = self.awaited.get(&(from, token)).filter(|awaited| awaited.assisted) {
                    self.awaited.remove(&(from, token));
                    self.complete(awaited.id);
                    return true;
                }
            }
            Kind::Received | Kind::Recalled => {
                if let Some(offered) = self.take_offered(token) {
                    self.operations[offered.id].status.cancelled = kind == Kind::Recalled;
                    self.complete(offered.id);
                    return true;
                }
            }
            Kind::Credit => self.links.to(from).credit += token as usize,
            Kind::Spell => self.links.to(from).spell = token,
            Kind::Recall => self.on_recall(from, token),
        }
        false
    }
}
