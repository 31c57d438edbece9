//! What a rank keeps for each peer that it has talked to.

use crate::envelope::{Envelope, Mode};
use crate::frame::CREDIT;
use crate::freshness::Freshness;
use crate::operation::Id;
use rampion_transport::{Cursor, Header, Peer};
use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub enum Payload {
    /// The first `len` bytes of `words`.
    Control { words: [u64; 5], len: usize },
    /// An operation's buffer.
    Data(Id),
}

impl Payload {
    pub const NONE: Self = Self::Control { words: [0; 5], len: 0 };

    pub fn control(value: impl bytemuck::Pod) -> Self {
        let (mut words, bytes) = ([0; 5], bytemuck::bytes_of(&value));
        bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self::Control { words, len: bytes.len() }
    }
}

#[derive(Clone, Copy)]
pub enum Outgoing {
    /// A message whose protocol is chosen when its turn comes, with the credit that there is then.
    Undecided {
        id: Id,
        envelope: Envelope,
        mode: Mode,
    },
    Frame {
        header: Header,
        payload: Payload,
        cursor: Cursor,
    },
}

impl Outgoing {
    pub fn operation(&self) -> Option<Id> {
        match *self {
            Self::Undecided { id, .. } | Self::Frame { payload: Payload::Data(id), .. } => Some(id),
            Self::Frame { .. } => None,
        }
    }
}

/// The frame of which more pieces are to come.
#[derive(Clone, Copy, Default)]
pub struct Incoming {
    /// With none, the bytes are dropped.
    pub target: Option<Id>,
    pub offset: usize,
    pub length: usize,
}

/// Set in a link's credit while there is a profile. The credit then looks negative, so every send leaves the fast path.
pub const METERED: usize = 1 << (usize::BITS - 1);

#[derive(Default)]
pub struct Link {
    /// Bytes that may still be sent unasked, and perhaps [`METERED`].
    pub credit: usize,
    /// Credit to give back, which goes in batches.
    pub owed: usize,
    /// What the transport has had no room for, in order.
    pub backlog: VecDeque<Outgoing>,
    pub incoming: Incoming,
    /// Of what the peer lends.
    pub freshness: Freshness,
    /// How many more messages in mapped memory are to be sent as if it were private.
    pub spell: u32,
}

#[derive(Default)]
pub struct Links(Vec<Option<Box<Link>>>);

impl Links {
    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        let index = peer.0 as usize;
        if !matches!(self.0.get(index), Some(Some(_))) {
            return self.open(index);
        }
        self.0[index].as_mut().expect("the link is open")
    }

    #[cold]
    #[inline(never)]
    fn open(&mut self, index: usize) -> &mut Link {
        self.0.resize_with(self.0.len().max(index + 1), || None);
        let credit = if rampion_profile::is_on() { CREDIT | METERED } else { CREDIT };
        self.0[index].insert(Box::new(Link { credit, ..Link::default() }))
    }
}
