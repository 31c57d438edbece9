//! How frames travel between ranks.
//!
//! A frame is a [`Header`] and a payload of any length. Between two ranks, frames arrive whole, once and in order, by
//! one transport. Once they are open, nothing here blocks, calls back into a registry or knows what a frame means.
//!
//! - A job that shared memory serves whole opens no socket and waits for no other rank.
//! - No byte from a network is trusted before its sender has proved the key, or on a fabric shown a stamp made from it.
//! - A fabric's library is loaded only if the hardware or the user calls for it, and is never unloaded.
//! - Once a [`Lookout`] is posted, a quiet network adds no system call to a poll.

mod bell;
mod braid;
mod burst;
mod by_peer;
mod contract;
mod ethernet;
mod explain;
mod fabric;
mod guests;
mod lookout;
mod negotiate;
mod network;
mod offer;
mod ofi;
mod probe;
mod select;
mod shm;
#[cfg(feature = "sim")]
pub mod sim;
mod sync;
mod tcp;
mod ucx;

pub use bell::{Armed, Bell, News};
pub use contract::{Appetite, Cursor, DirectBytes, Fault, Handle, Header, OnFault, Peer, SHORT, Sent, Sink};
pub use fabric::device::Start;
pub use fabric::export::Access;
pub use lookout::{Lookout, Sighting};
pub use probe::survey;
pub use rampion_os::cross_memory::Direction;
pub use shm::{Block, Distance, Neighbour, Neighbours, Place, Term};
pub use tcp::network_stack;

use network::{Network, Networks};
use rampion_base::Result;
use rampion_base::settings::Transport;
use rampion_bootstrap::HostMap;
use rampion_datatype::Buffer;
use shm::Shm;
use std::ptr::slice_from_raw_parts;
use std::rc::Rc;
use std::sync::Arc;

/// The transports that a rank has opened.
pub struct Transports {
    me: Peer,
    shm: Shm,
    shared_bytes: u64,
    networks: Networks,
    /// Absent if shared memory joins no two ranks.
    hosts: Option<HostMap>,
    ranks_here: u32,
}

impl Transports {
    fn new(me: Peer, shm: Shm, networks: Vec<Network>) -> Self {
        let ranks_here = shm.neighbours().count() as u32;
        Self { me, shm, shared_bytes: 0, networks: Networks::new(networks, Vec::new()), hosts: None, ranks_here }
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

    /// A peer's host, and some consecutive peers that are all on it, this one among them.
    pub fn run_around(&self, peer: Peer) -> Option<(u32, std::ops::Range<u32>)> {
        self.hosts.as_ref().filter(|hosts| peer.0 < hosts.size()).map(|hosts| hosts.run_around(peer.0))
    }

    pub fn me(&self) -> Peer {
        self.me
    }

    /// How many of the job's ranks are on this host, whether or not they share memory.
    pub fn ranks_here(&self) -> u32 {
        self.ranks_here
    }

    /// The ranks that shared memory serves, this one among them.
    #[inline(always)]
    pub fn neighbours(&self) -> &Rc<Neighbours> {
        self.shm.neighbours()
    }

    /// Whether a payload of `len` bytes would leave even if this rank's program went off to compute.
    pub fn sends_unattended(&mut self, to: Peer, len: usize) -> bool {
        self.neighbours().find(to).is_none_or(|neighbour| self.shm.has_room(neighbour, len))
    }

    /// How many ranks the network to a peer may serve, if a network is the way there.
    pub fn network_ranks(&self, to: Peer) -> usize {
        if self.neighbours().find(to).is_some() { 0 } else { self.networks.ranks() }
    }

    /// Takes as much of a frame as there is room for. A network may hold it back until the next poll or flush.
    #[inline(always)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        let Some(neighbour) = self.neighbours().find(to) else {
            // Copies, so that the caller's values can stay in registers for the other case.
            let mut at = *cursor;
            let sent = self.networks.send(to, header, &payload.clone(), &mut at);
            *cursor = at;
            return sent;
        };
        let sent = self.shm.send(neighbour, header, payload, cursor);
        if sent == Sent::Done {
            self.shared_bytes += payload.len() as u64;
        }
        sent
    }

    /// Lets a peer read `data` without a frame, if its transport can. `token` differs from those of other exposures.
    ///
    /// # Safety
    /// The peer must `read` the handle exactly once, and the data must stay readable until that has ended.
    pub unsafe fn expose(&mut self, to: Peer, token: u32, data: &Buffer) -> Option<Handle> {
        let start = data.contiguous().filter(|_| self.neighbours().find(to).is_none())?;
        // SAFETY: the caller's promise.
        let handle = unsafe { self.networks.fabric_to(to)?.expose(to, token, slice_from_raw_parts(start, data.len())) };
        handle.inspect(|_| self.networks.count(to, data.len()))
    }

    /// Ends an exposure whose read has ended.
    pub fn conceal(&mut self, to: Peer, token: u32) {
        self.networks.fabric_to(to).expect("only a fabric exposes").conceal(token);
    }

    /// Reads all that a peer has exposed, or with an empty target declines it. A poll tells the sink when it has ended.
    ///
    /// # Safety
    /// The target is writable until then.
    pub unsafe fn read(&mut self, from: Peer, token: u32, handle: Handle, target: *mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.networks.fabric_to(from).expect("only a fabric exposes").read(from, token, handle, target) };
    }

    /// Whether a fabric serves a peer, and an `access` of `len` bytes would be quicker there than frames.
    pub fn favours_access(&self, to: Peer, len: usize) -> bool {
        self.neighbours().find(to).is_none() && self.networks.favours_access(to, len)
    }

    /// Opens memory to the fabric that serves a peer, if there is one and it can. Gives the key that the peer imports.
    ///
    /// # Safety
    /// The memory stays mapped until it is retracted, and until then the name stands for no other.
    pub unsafe fn export(&mut self, to: Peer, name: u64, memory: *mut [u8]) -> Option<&[u8]> {
        // SAFETY: the caller's promise.
        unsafe { self.networks.fabric_to(to)?.export(name, memory) }
    }

    /// Ends all exports of this name, if there are any.
    pub fn retract(&mut self, name: u64) {
        self.networks.fabrics().for_each(|fabric| fabric.retract(name));
    }

    pub fn import(&mut self, owner: Peer, key: &[u8]) -> Option<Handle> {
        self.networks.fabric_to(owner)?.import(owner, key)
    }

    /// # Safety
    /// The handle was imported from this peer, and is not in use, now or later.
    pub unsafe fn release(&mut self, owner: Peer, import: Handle) {
        // SAFETY: the caller's promise.
        unsafe { self.networks.fabric_to(owner).expect("only a fabric imports").release(import) };
    }

    /// If it is posted, a poll tells the sink when its data has landed.
    ///
    /// # Safety
    /// It lies within its import, and the memory at both ends stays valid until then.
    pub unsafe fn access(&mut self, access: Access, token: u32) -> Start {
        // SAFETY: the caller's promise.
        unsafe { self.networks.fabric_to(access.owner).expect("only a fabric imports").access(access, token) }
    }

    /// Sends the frames that are being held back.
    #[inline(always)]
    pub fn flush(&mut self) {
        if self.networks.withholds() {
            self.networks.flush();
        }
    }

    /// Delivers some of what has arrived, and returns whether anything moved.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.shm.poll(sink) | (self.has_network() && self.networks.poll(sink))
    }

    /// A thorough poll. If it finds nothing, whatever arrives next rings the armed bell or wakes the lookout.
    pub fn poll_before_sleep(&mut self, sink: &mut impl Sink) -> bool {
        let moved = self.shm.poll_before_sleep(sink) | self.shm.poll(sink) | self.networks.poll_thoroughly(sink);
        if !moved {
            self.networks.hand_over();
        }
        moved
    }

    #[inline(always)]
    pub fn has_network(&self) -> bool {
        !self.networks.is_empty()
    }

    /// About how many polls of shared memory a poll costs at present.
    #[inline(always)]
    pub fn poll_cost(&self) -> u32 {
        if self.networks.asks_at_every_poll() { 16 } else { 1 }
    }

    /// From now on polls leave a quiet network alone, and rely on a thread that runs [`Lookout::watch`].
    pub fn post_lookout(&mut self) -> Result<Arc<Lookout>> {
        self.networks.post_lookout(self.neighbours().count() > 1, self.neighbours().crowded())
    }

    /// Until this is called, a fault panics.
    pub fn set_on_fault(&mut self, on_fault: OnFault) {
        self.networks.set_on_fault(on_fault);
    }

    /// Delivers what a dead peer left in shared memory. Nothing of its is delivered later, even the rest of a frame.
    pub fn forget(&mut self, peer: Peer, sink: &mut impl Sink) {
        match self.neighbours().find(peer) {
            Some(neighbour) => self.shm.drain(neighbour, sink),
            None => self.networks.forget(peer),
        }
    }

    /// Tells the peers that this rank may exit, or that it no longer may.
    pub fn set_leaving(&mut self, leaving: bool) {
        self.networks.set_leaving(leaving);
    }

    /// Whether all that was sent before leaving would survive an exit. Polls bring that about.
    pub fn has_left(&self) -> bool {
        self.networks.has_left()
    }

    pub fn direct_bytes(&mut self) -> DirectBytes {
        self.networks.fabrics().map(|fabric| fabric.direct_bytes()).fold(DirectBytes::default(), |sum, more| {
            DirectBytes { read: sum.read + more.read, written: sum.written + more.written }
        })
    }

    /// The bytes of payload that this rank has sent in frames or exposed, by each open transport.
    pub fn traffic(&self) -> impl Iterator<Item = (Transport, u64)> {
        std::iter::once((Transport::Shm, self.shared_bytes)).chain(self.networks.traffic())
    }
}
