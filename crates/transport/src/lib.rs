//! How frames travel between ranks.
//!
//! A frame is a [`Header`] and a payload of any length. Between two ranks, frames arrive whole, once and in order, by
//! one transport. Nothing here blocks, calls back into a registry or knows what a frame means.

mod bell;
mod contract;
mod network;
mod select;
mod shm;
#[cfg(feature = "sim")]
pub mod sim;
mod sync;

pub use bell::{Armed, Bell, News};
pub use contract::{Appetite, Cursor, Header, Peer, SHORT, Sent, Sink};
pub use rampion_os::cross_memory::Direction;
pub use shm::{Block, Neighbour, Neighbours, Place};

use network::Network;
use rampion_bootstrap::HostMap;
use rampion_datatype::Buffer;
use shm::Shm;
use std::rc::Rc;

/// The transports that a rank has opened.
pub struct Transports {
    me: Peer,
    shm: Shm,
    networks: Vec<Network>,
    /// Absent if shared memory joins no two ranks.
    hosts: Option<HostMap>,
}

impl Transports {
    fn new(me: Peer, shm: Shm, networks: Vec<Network>) -> Self {
        Self { me, shm, networks, hosts: None }
    }

    /// Records that shared memory joins the ranks of each of these hosts.
    fn sharing(self, hosts: HostMap) -> Self {
        Self { hosts: Some(hosts), ..self }
    }

    /// Ranks with the same host share memory, and all of a job's ranks get the same answers. There is none for a
    /// process of another job, or if shared memory is not in use.
    pub fn host_of(&self, peer: Peer) -> Option<u32> {
        self.hosts.as_ref().filter(|hosts| peer.0 < hosts.size()).map(|hosts| hosts.host_of(peer.0))
    }

    pub fn me(&self) -> Peer {
        self.me
    }

    /// The ranks that shared memory serves, this one among them.
    #[inline(always)]
    pub fn neighbours(&self) -> &Rc<Neighbours> {
        self.shm.neighbours()
    }

    /// Takes as much of a frame as there is room for.
    #[inline(always)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        match self.neighbours().find(to) {
            Some(neighbour) => self.shm.send(neighbour, header, payload, cursor),
            None => self.send_by_network(to, header, payload, cursor),
        }
    }

    #[inline(never)]
    fn send_by_network(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        self.networks[0].send(to, header, payload, cursor)
    }

    /// Delivers some of what has arrived, and returns whether there was any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.shm.poll(sink) | (!self.networks.is_empty() && self.poll_networks(sink))
    }

    #[inline(never)]
    fn poll_networks(&mut self, sink: &mut impl Sink) -> bool {
        self.networks.iter_mut().fold(false, |delivered, network| delivered | network.poll(sink))
    }

    /// A thorough poll. If it finds nothing, whatever arrives next rings the armed bell.
    pub fn poll_before_sleep(&mut self, sink: &mut impl Sink) -> bool {
        self.shm.poll_before_sleep(sink) | self.poll(sink)
    }
}
