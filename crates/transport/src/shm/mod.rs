//! Shared memory, between the ranks of a host and from a rank to itself.

mod distance;
mod heap;
mod inbox;
mod neighbours;
mod outbox;
mod ring;
mod segment;
mod shuttles;
mod slot;

pub use distance::Distance;
pub use heap::Block;
pub use neighbours::{Neighbour, Neighbours, Place, Term};

use crate::contract::{Cursor, Header, Peer, Sent, Sink};
use inbox::Inbox;
use outbox::Outbox;
use rampion_base::{ErrorClass, OrFail, Result};
use rampion_datatype::Buffer;
use segment::Segment;
use std::os::fd::OwnedFd;
use std::rc::Rc;

pub struct Shm {
    neighbours: Rc<Neighbours>,
    outbox: Outbox,
    inbox: Inbox,
}

impl Shm {
    /// Joins `peers`, which are in order and all open the same `file`, as the one at index `me`.
    pub fn open(file: OwnedFd, peers: Vec<Peer>, me: usize, crowded: bool) -> Result<Self> {
        let neighbours = Rc::new(Neighbours::new(Segment::map(file, peers.len())?, me, peers, crowded));
        let outbox = Outbox::new(&neighbours.segment, me, crowded);
        let peers = neighbours.all().map(|(peer, _)| peer).zip(outbox.shuttles());
        Ok(Self { inbox: Inbox::new(&neighbours.segment, me, peers, crowded), outbox, neighbours })
    }

    /// For a rank that shares memory with nobody, but still has a doorbell and sends to itself.
    pub fn alone(me: Peer, crowded: bool) -> Result<Self> {
        let file = rampion_os::memory::anonymous_file().or_fail(ErrorClass::NoMem, "cannot create shared memory")?;
        Self::open(file, vec![me], 0, crowded)
    }

    #[inline(always)]
    pub fn neighbours(&self) -> &Rc<Neighbours> {
        &self.neighbours
    }

    #[inline(always)]
    pub(crate) fn send(&mut self, to: Neighbour, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        self.outbox.send(to.0, header, payload, cursor)
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.inbox.poll(&mut self.outbox, sink)
    }

    pub(crate) fn drain(&mut self, from: Neighbour, sink: &mut impl Sink) {
        self.inbox.drain(from.0, sink);
    }

    pub(crate) fn has_room(&mut self, to: Neighbour, len: usize) -> bool {
        self.outbox.has_room(to.0, len)
    }

    pub(crate) fn poll_before_sleep(&mut self, sink: &mut impl Sink) -> bool {
        self.inbox.review(sink)
    }
}
