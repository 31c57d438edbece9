//! A stream of frames to and from one peer, cut into numbered packets. Nothing here does I/O.
//!
//! ```text
//! | job's stamp: 8 | sender: 4 | number: 4 | the next bytes of the stream |
//! ```

use super::device::Remote;
use crate::burst::Burst;
use crate::by_peer::ByPeer;
use crate::contract::{Peer, Sink};
use crate::tcp::wire::{Decoder, HEAD, Malformed, Mark};
use bytemuck::{Pod, Zeroable};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    pub stamp: u64,
    pub sender: u32,
    pub number: u32,
}

impl Label {
    pub fn split(packet: &[u8]) -> Option<(Self, &[u8])> {
        packet.split_at_checked(size_of::<Self>()).map(|(label, rest)| (bytemuck::pod_read_unaligned(label), rest))
    }
}

/// A packet that the device has not taken yet. Later frames join it while it has room.
pub struct Packet {
    pub slot: u32,
    pub len: usize,
    pub confirm: bool,
}

#[derive(Default)]
pub struct Link {
    pub remote: Option<Remote>,
    pub packets_made: u32,
    pub waiting: VecDeque<Packet>,
    pub in_flight: usize,
    /// Whether the peer is in `Fabric::backlogged`.
    pub listed: bool,
    pub burst: Burst,
    /// Present while a frame is partly taken: the marks that must wait for its end.
    pub marks_due: Option<Vec<Mark>>,

    packets_taken: u32,
    /// Packets that have overtaken others, by number.
    early: BTreeMap<u32, Vec<u8>>,
    pub decoder: Decoder,

    /// The peer has finalized.
    pub departed: bool,
    /// No frame has been sent since it did.
    pub settled: bool,
    /// The peer has been told that this rank is leaving.
    pub told: bool,
    pub farewells_awaited: u32,
    /// The peer has been given up, and frames for it are dropped.
    pub ended: bool,
    /// How many audits in a row have found that the peer owes an answer and has given none.
    pub stalls: u32,
}

impl Link {
    pub fn awaits_peer(&self) -> bool {
        !self.ended && (!self.waiting.is_empty() || self.in_flight > 0 || self.farewells_awaited > 0)
    }

    /// Whether the last waiting packet can take more.
    #[inline]
    pub fn has_room(&self, packet_bytes: usize) -> bool {
        self.waiting.back().is_some_and(|packet| packet.len + HEAD <= packet_bytes)
    }

    pub fn receive(&mut self, label: Label, bytes: &[u8], sink: &mut impl Sink) -> Result<(), Malformed> {
        self.stalls = 0;
        if label.number != self.packets_taken {
            self.early.insert(label.number, bytes.to_vec());
            return Ok(());
        }
        self.decoder.feed(Peer(label.sender), bytes, sink)?;
        loop {
            self.packets_taken = self.packets_taken.wrapping_add(1);
            let Some(bytes) = self.early.remove(&self.packets_taken) else { return Ok(()) };
            self.decoder.feed(Peer(label.sender), &bytes, sink)?;
        }
    }
}

/// The links that have been used.
#[derive(Default)]
pub struct Links {
    by_peer: ByPeer<Link>,
    pub used: Vec<Peer>,
}

impl Links {
    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        self.by_peer.get_or_make(peer, || {
            self.used.push(peer);
            Link::default()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Link> {
        self.used.iter().filter_map(|&peer| self.by_peer.get(peer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::{Appetite, Header};
    use crate::tcp::wire::encode;

    impl Sink for Vec<u8> {
        fn begin(&mut self, from: Peer, _: Header, _: usize, piece: &[u8]) -> Appetite {
            self.resume(from, piece)
        }

        fn resume(&mut self, _: Peer, piece: &[u8]) -> Appetite {
            self.extend(piece);
            Appetite::More
        }
    }

    #[test]
    fn packets_in_any_order_give_the_stream_even_as_their_numbers_wrap() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let payload: Vec<_> = (0..2000).map(|_| random.u8(..)).collect();
            let frame = |piece: &[u8]| [&encode(&Header::default(), piece.len()), piece].concat();
            let stream: Vec<_> = payload.chunks(random.usize(1..300)).flat_map(frame).collect();
            let first = u32::MAX - 3;
            let mut packets: Vec<_> = stream.chunks(random.usize(1..200)).zip(0..).collect();
            random.shuffle(&mut packets);
            let (mut link, mut received) = (Link { packets_taken: first, ..Link::default() }, Vec::new());
            for (bytes, index) in packets {
                let label = Label { stamp: 0, sender: 0, number: first.wrapping_add(index) };
                link.receive(label, bytes, &mut received).unwrap();
            }
            assert!(received == payload && link.early.is_empty(), "seed {seed}");
        }
    }
}
