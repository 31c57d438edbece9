//! The layout of the file that a host's ranks share.
//!
//! ```text
//! | a Desk per rank | a Lane per ordered pair | a pool per rank | a dock per rank | ... | a heap per rank |
//! ```
//! The file is sparse and all zeroes is a valid state, so nobody initialises it, nobody waits for anybody, and only
//! what is used takes memory. It holds offsets, never pointers.

use super::ring::Ring;
use crate::bell::Bell;
use crate::sync::{Apart, AtomicU32, AtomicU64};
use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_os::memory::{self, Mapping, SKEW};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

pub const MAX_RANKS: usize = 4096;
pub const POOL_BYTES: usize = 4 << 20;
pub const DOCK_BYTES: usize = 4 << 20;
const MAX_HEAP_BYTES: u64 = 1 << 44;
/// A multiple of every page size.
const REGION_ALIGNMENT: usize = 2 << 20;

/// What a rank shows to the others.
#[repr(C)]
pub struct Desk {
    pub bell: Apart<Bell>,
    pub identity: Apart<Identity>,
    /// Counts the times that this rank has withdrawn loans.
    pub epoch: Apart<AtomicU64>,
    /// The number of the copy with which this rank invites help, until either side takes the work.
    pub invitation: Apart<AtomicU64>,
    /// Set while this rank is in a wait, with offers open.
    pub attentive: Apart<AtomicU32>,
    /// A bit for each sender that has written to a lane that this rank does not watch.
    pub knocks: Apart<[AtomicU64; MAX_RANKS / 64]>,
}

/// Lets a peer prove that `pid` means this rank to it too, which fails between containers.
#[repr(C)]
pub struct Identity {
    pub pid: AtomicU32,
    pub cookie: AtomicU64,
    pub cookie_address: AtomicU64,
}

#[repr(C)]
pub struct Lane {
    /// Set while the receiver polls this lane, so that the sender need not knock.
    pub watched: Apart<AtomicU32>,
    pub ring: Ring,
}

/// A part of the segment, which it keeps mapped.
pub struct Mapped<T> {
    place: *const T,
    _segment: Rc<Segment>,
}

impl<T> std::ops::Deref for Mapped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: in bounds and aligned by the layout above. Each part is only atomics and cells of any bytes.
        unsafe { &*self.place }
    }
}

pub struct Segment {
    file: OwnedFd,
    mapping: Mapping,
    ranks: usize,
    lanes: usize,
    pools: usize,
    heap_bytes: u64,
}

impl Segment {
    pub fn map(file: OwnedFd, ranks: usize) -> Result<Self> {
        ensure!(ranks <= MAX_RANKS, Other, "{ranks} ranks on one host is more than the limit of {MAX_RANKS}");
        let lanes = ranks * size_of::<Desk>();
        let pools = (lanes + ranks * ranks * size_of::<Lane>()).next_multiple_of(REGION_ALIGNMENT);
        let len = (pools + ranks * (POOL_BYTES + DOCK_BYTES) + SKEW).next_multiple_of(REGION_ALIGNMENT);
        let (limit, mib) = (memory::file_size_limit(), len >> 20);
        ensure!(len as u64 <= limit, NoMem, "shared memory needs a sparse file of {mib} MiB; raise `ulimit -f`");
        let heap_bytes = ((limit - len as u64) / ranks as u64).min(MAX_HEAP_BYTES) & !(REGION_ALIGNMENT as u64 - 1);
        let mapping = memory::grow(&file, len as u64 + ranks as u64 * heap_bytes)
            .and_then(|()| Mapping::new(&file, 0, len))
            .or_fail(ErrorClass::NoMem, format_args!("cannot map {mib} MiB of shared memory (see `ulimit -v`)"))?;
        mapping.omit_from_core_dumps();
        Ok(Self { file, mapping, ranks, lanes, pools, heap_bytes })
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    #[inline(always)]
    pub fn desks(&self) -> &[Desk] {
        // SAFETY: in bounds and aligned by the layout above; a `Desk` is only atomics, for which any bytes are valid.
        unsafe { std::slice::from_raw_parts(self.mapping.start().cast(), self.ranks) }
    }

    pub fn desk(self: &Rc<Self>, rank: usize) -> Mapped<Desk> {
        self.part(0, rank, self.ranks)
    }

    pub fn lane(self: &Rc<Self>, from: usize, to: usize) -> Mapped<Lane> {
        self.part(self.lanes, to * self.ranks + from, self.ranks * self.ranks)
    }

    /// The offset of the memory where a rank puts the pieces that it sends.
    pub fn pool(rank: usize) -> usize {
        rank * POOL_BYTES
    }

    /// The offset of the [shuttles](super::shuttles) that a rank starts with.
    pub fn dock(&self, rank: usize) -> usize {
        Self::pool(self.ranks) + rank * DOCK_BYTES + SKEW
    }

    /// The address of `len` bytes at such an offset.
    #[inline(always)]
    pub fn piece(&self, offset: usize, len: usize) -> *mut u8 {
        let all = self.mapping.size() - self.pools;
        assert!(offset <= all && len <= all - offset);
        self.mapping.start().wrapping_add(self.pools + offset)
    }

    fn part<T>(self: &Rc<Self>, offset: usize, index: usize, count: usize) -> Mapped<T> {
        assert!(index < count);
        Mapped {
            place: self.mapping.start().wrapping_add(offset).cast::<T>().wrapping_add(index),
            _segment: self.clone(),
        }
    }

    pub fn heap_bytes(&self) -> u64 {
        self.heap_bytes
    }

    /// The file, and where in it a rank's heap starts.
    pub fn heap(&self, rank: usize) -> (BorrowedFd<'_>, u64) {
        (self.file.as_fd(), self.mapping.size() as u64 + rank as u64 * self.heap_bytes)
    }
}
