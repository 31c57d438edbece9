//! What is kept for each peer on the segment, from the first packet to or from it.

use super::interface::Interface;
use super::link::Link;
use super::packet::{Head, Keys, Purpose};
use super::socket::{Destination, Mac};
use crate::burst::Burst;
use crate::by_peer::ByPeer;
use crate::contract::Peer;
use crate::tcp::wire::Decoder;

/// Where the job's ranks are.
pub struct Segment {
    pub interface: Interface,
    /// By rank.
    pub macs: Vec<Mac>,
    pub packet_bytes: usize,
}

/// All that concerns one peer.
pub struct Channel {
    pub link: Link,
    pub destination: Destination,
    pub decoder: Decoder,
    /// A frame is waiting for room.
    pub blocked: bool,
    /// The peer has been given up.
    pub ended: bool,
    /// Whether it is in `Ethernet::unsettled`.
    pub is_unsettled: bool,
    pub burst: Burst,
}

pub struct Channels {
    pub keys: Keys,
    pub segment: Segment,
    pub by_peer: ByPeer<Channel>,
    pub leaving: bool,
}

impl Channels {
    #[inline]
    pub fn to(&mut self, peer: Peer) -> &mut Channel {
        self.by_peer.get_or_make(peer, || {
            let mut link = Link::new(&self.keys, peer.0);
            link.set_leaving(self.leaving);
            Channel {
                link,
                destination: Destination::new(self.segment.interface.index, self.segment.macs[peer.0 as usize]),
                decoder: Decoder::default(),
                blocked: false,
                ended: false,
                is_unsettled: false,
                burst: Burst::default(),
            }
        })
    }

    /// The channel that a packet belongs to, if it has the proof.
    #[inline]
    pub fn admit(&mut self, head: &Head) -> Option<&mut Channel> {
        let proof = match self.by_peer.get(Peer(head.from)) {
            Some(channel) => channel.link.proof,
            None if head.from as usize >= self.segment.macs.len() => return None,
            None => self.keys.proof(Purpose::Stream, head.from, self.keys.me),
        };
        ({ head.proof } == proof).then(|| self.to(Peer(head.from))).filter(|channel| !channel.ended)
    }
}
