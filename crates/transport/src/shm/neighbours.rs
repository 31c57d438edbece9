//! What ranks on one host can do to each other besides sending: share memory, copy directly, and wake.

use super::distance::time_per_line;
use super::heap::{Block, Contents, Heaps};
use super::segment::Segment;
use crate::bell::{Bell, News};
use crate::contract::Peer;
use crate::sync::fence;
use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_datatype::Buffer;
use rampion_os::cross_memory::{self, Direction};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

/// A rank's number among those that share this one's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbour(pub(super) usize);

/// The start of some contiguous memory, in a form that its owner's neighbours can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Place(pub u64);

impl Place {
    const IN_HEAP: u64 = 1 << 63;

    /// For memory of this process that neighbours are not to map.
    pub fn private(start: *const u8) -> Self {
        Self(start.expose_provenance() as u64)
    }

    /// Whether neighbours reach it with plain loads and stores.
    pub fn is_mapped(self) -> bool {
        self.0 & Self::IN_HEAP != 0
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

impl Block {
    pub fn place(&self) -> Place {
        Place(self.offset() | Place::IN_HEAP)
    }
}

pub struct Neighbours {
    pub(super) segment: Rc<Segment>,
    me: usize,
    crowded: bool,
    /// Sorted.
    peers: Vec<Peer>,
    /// How the peers start: with so many consecutive ones.
    first: Peer,
    consecutive: u32,
    heaps: Rc<Heaps>,
    /// Whether the kernel copies to and from each rank, once that has been tried.
    reachable: Vec<Cell<Option<bool>>>,
    /// Private memory whose value only a copy from this very process can show.
    _cookie: Box<u64>,
    invitations: Cell<u64>,
    wakes: Cell<u64>,
}

impl Neighbours {
    pub(super) fn new(segment: Segment, me: usize, peers: Vec<Peer>, crowded: bool) -> Self {
        let cookie = Box::new(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), me));
        let identity = &segment.desks()[me].identity.0;
        identity.cookie.store(*cookie, Relaxed);
        identity.cookie_address.store(std::ptr::from_ref(&*cookie).expose_provenance() as u64, Relaxed);
        identity.pid.store(std::process::id(), Release);
        let segment = Rc::new(segment);
        let (heaps, reachable) = (Heaps::new(segment.clone(), me), vec![Cell::new(None); peers.len()]);
        Self {
            segment,
            me,
            crowded,
            first: peers[0],
            consecutive: (peers[0].0..).zip(&peers).take_while(|(next, peer)| peer.0 == *next).count() as u32,
            peers,
            heaps,
            reachable,
            _cookie: cookie,
            invitations: Cell::new(0),
            wakes: Cell::new(0),
        }
    }

    #[inline(always)]
    pub fn find(&self, peer: Peer) -> Option<Neighbour> {
        // Most hosts hold consecutive ranks.
        let offset = peer.0.wrapping_sub(self.first.0);
        if offset < self.consecutive {
            return Some(Neighbour(offset as usize));
        }
        self.search(peer)
    }

    #[inline(never)]
    fn search(&self, peer: Peer) -> Option<Neighbour> {
        self.peers.binary_search(&peer).ok().map(Neighbour)
    }

    pub fn peer(&self, neighbour: Neighbour) -> Peer {
        self.peers[neighbour.0]
    }

    pub fn count(&self) -> usize {
        self.peers.len()
    }

    pub fn all(&self) -> impl Iterator<Item = (Peer, Neighbour)> {
        self.peers.iter().copied().zip((0..).map(Neighbour))
    }

    pub fn me(&self) -> Neighbour {
        Neighbour(self.me)
    }

    /// Whether ranks must take turns on the cores.
    #[inline]
    pub fn crowded(&self) -> bool {
        self.crowded
    }

    /// This rank's own doorbell.
    #[inline]
    pub fn bell(&self) -> &Bell {
        &self.segment.desks()[self.me].bell.0
    }

    /// Wakes those of `ranks` that sleep. Call it after a store to shared memory that they may be waiting for.
    #[inline]
    pub fn wake(&self, ranks: impl IntoIterator<Item = Neighbour>) {
        self.wakes.set(self.wakes.get() + 1);
        if self.crowded {
            fence(SeqCst);
        }
        ranks.into_iter().for_each(|rank| self.segment.desks()[rank.0].bell.0.ring(News::Arrival));
    }

    /// How often [`wake`](Self::wake) has been called, which shows whether this rank is doing anything to others.
    pub fn wakes(&self) -> u64 {
        self.wakes.get()
    }

    /// The block holds zeroes.
    pub fn allocate(&self, bytes: usize) -> Result<Block> {
        self.heaps.allocate(bytes, Contents::Zeroes)
    }

    /// The block may hold what its last owner left.
    pub fn allocate_dirty(&self, bytes: usize) -> Result<Block> {
        self.heaps.allocate(bytes, Contents::Anything)
    }

    /// Names `len` bytes of this process's memory.
    pub fn place(&self, start: *const u8, len: usize) -> Place {
        self.heaps.offset_of(start, len).map_or(Place::private(start), |at| Place(at | Place::IN_HEAP))
    }

    /// Where `len` bytes at a mapped place of `owner`'s are in this process. The address never stops being valid.
    pub fn map(&self, owner: Neighbour, place: Place, len: usize) -> Result<*mut u8> {
        ensure!(place.is_mapped(), Intern, "a rank's private memory cannot be mapped");
        self.heaps.map(owner.0, place.0 & !Place::IN_HEAP, len)
    }

    /// How much longer a load takes from `len` bytes at a mapped place than from the buffer that they are to be copied
    /// to. If they were copied there before, both have aged alike, so more time means that another core has written them.
    pub fn extra_time_per_line(&self, owner: Neighbour, place: Place, target: &Buffer, len: usize) -> Option<Duration> {
        assert!(len <= target.len());
        // SAFETY: the mapping and the target both hold `len` bytes.
        let [source, target] = [Some(self.map(owner, place, len).ok()?), target.contiguous()]
            .map(|start| start.map_or(Duration::ZERO, |start| unsafe { time_per_line(start, len) }));
        Some(source.saturating_sub(target))
    }

    /// Whether the kernel will copy to and from `owner`'s private memory. False until it has started.
    pub fn reaches(&self, owner: Neighbour) -> bool {
        if let Some(known) = self.reachable[owner.0].get() {
            return known;
        }
        let identity = &self.segment.desks()[owner.0].identity.0;
        let (pid, mut cookie) = (identity.pid.load(Acquire), 0u64);
        let (here, there) = ((&raw mut cookie).cast(), identity.cookie_address.load(Relaxed));
        // SAFETY: a read into `cookie`, of its own size.
        let read = unsafe { cross_memory::copy(Direction::Read, pid, here, there, size_of::<u64>()) };
        let proven = read.is_ok() && cookie == identity.cookie.load(Relaxed);
        self.reachable[owner.0].set(Some(proven).filter(|_| pid != 0));
        proven
    }

    /// Whether a rank that the kernel used to reach has no memory any more.
    #[cold]
    pub fn has_vanished(&self, owner: Neighbour) -> bool {
        self.reachable[owner.0].take() == Some(true) && !self.reaches(owner)
    }

    /// Copies `len` bytes between `local`, from its packed `offset`, and `owner`'s memory at `place`. Fails if the
    /// place is private and either the kernel refuses or `local` is not contiguous.
    ///
    /// # Safety
    /// For a write, or if it is this rank, `owner` must have lent the range and not taken it back.
    pub unsafe fn copy(
        &self,
        direction: Direction,
        owner: Neighbour,
        place: Place,
        local: &Buffer,
        offset: usize,
        len: usize,
    ) -> Result {
        assert!(offset + len <= local.len());
        // A rank's own two buffers may overlap, which only a contiguous copy bears.
        if place.is_mapped() || (owner == self.me() && local.contiguous().is_some()) {
            let own = std::ptr::with_exposed_provenance_mut(place.0 as usize);
            let remote = if place.is_mapped() { self.map(owner, place, len)? } else { own };
            // SAFETY: both ranges have just been checked, or the caller vouches for them.
            unsafe {
                match direction {
                    Direction::Read => local.unpack(offset, remote, len),
                    Direction::Write => local.pack(offset, remote, len),
                }
            }
            return Ok(());
        }
        let start = local.contiguous().filter(|_| self.reaches(owner));
        let start = start.ok_or_else(|| rampion_base::error!(Other, "cross-memory copy is not available"))?;
        let pid = self.segment.desks()[owner.0].identity.0.pid.load(Relaxed);
        // SAFETY: the local range is inside the buffer, and the caller vouches for a write.
        unsafe { cross_memory::copy(direction, pid, start.add(offset), place.0, len) }
            .or_fail(ErrorClass::Other, "cross-memory copy failed")
    }

    /// Has the kernel copy between `runs` of `owner`'s private memory and as many bytes at `local`.
    ///
    /// # Safety
    /// `local` must be valid for that, and for a write `owner` must have lent the runs.
    pub unsafe fn copy_runs(
        &self,
        direction: Direction,
        owner: Neighbour,
        local: *mut u8,
        runs: impl Iterator<Item = (*mut u8, usize)>,
    ) -> Result {
        let pid = self.segment.desks()[owner.0].identity.0.pid.load(Relaxed);
        // SAFETY: as the caller vouches.
        unsafe { cross_memory::copy_runs(direction, pid, local, runs) }
            .or_fail(ErrorClass::Other, "cross-memory copy failed")
    }

    /// Says whether this rank will answer about its offers at once.
    pub fn set_attentive(&self, attentive: bool) {
        self.segment.desks()[self.me].attentive.0.store(attentive.into(), Relaxed);
    }

    pub fn is_attentive(&self, rank: Neighbour) -> bool {
        self.segment.desks()[rank.0].attentive.0.load(Relaxed) != 0
    }

    /// Opens a piece of work to whoever takes it first, this rank included, and returns its number.
    pub fn invite(&self) -> u64 {
        self.invitations.set(self.invitations.get() + 1);
        self.segment.desks()[self.me].invitation.0.store(self.invitations.get(), Release);
        self.invitations.get()
    }

    /// Returns true to one caller only.
    pub fn take_invitation(&self, host: Neighbour, number: u64) -> bool {
        self.segment.desks()[host.0].invitation.0.compare_exchange(number, 0, Relaxed, Relaxed).is_ok()
    }

    /// What to tell a reader along with a place, so that it can ask whether the place was `still_lent`.
    pub fn epoch(&self) -> u64 {
        self.segment.desks()[self.me].epoch.0.load(Relaxed)
    }

    /// Whether a read of `owner`'s memory that has just ended was in time.
    pub fn still_lent(&self, owner: Neighbour, epoch: u64, term: Term) -> bool {
        fence(Acquire);
        (self.segment.desks()[owner.0].epoch.0.load(Relaxed) ^ epoch) & term as u64 == 0
    }

    /// Takes back all memory lent so far for this term, and perhaps more.
    pub fn take_back(&self, term: Term) {
        self.segment.desks()[self.me].epoch.0.fetch_add(1 << (term as u64).trailing_zeros(), Relaxed);
        fence(SeqCst);
    }
}

/// How long memory is lent for. Each term has the bits of the epoch that count its ends.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Term {
    Short = u64::MAX,
    Long = u64::MAX << 32,
}
