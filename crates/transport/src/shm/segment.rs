//! The layout of the file that a host's ranks share.
//!
//! ```text
//! | a Desk per rank | a Lane per ordered pair | a pool per rank | ... | a heap per rank |
//! ```
//! The file is sparse and all zeroes is a valid state, so nobody initialises it, nobody waits for anybody, and only
//! what is used takes memory. It holds offsets, never pointers.

use super::ring::Ring;
use crate::bell::Bell;
use crate::sync::{Apart, AtomicU32, AtomicU64};
use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_os::memory::{self, Mapping};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub const MAX_RANKS: usize = 4096;
pub const POOL_BYTES: usize = 4 << 20;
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
        let len = pools + ranks * POOL_BYTES;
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
    pub fn desk(&self, rank: usize) -> &Desk {
        assert!(rank < self.ranks);
        // SAFETY: in bounds and aligned by the layout above; a `Desk` is only atomics, for which any bytes are valid.
        unsafe { &*self.mapping.start().cast::<Desk>().add(rank) }
    }

    #[inline(always)]
    pub fn lane(&self, from: usize, to: usize) -> &Lane {
        assert!(from < self.ranks && to < self.ranks);
        // SAFETY: as in `desk`.
        unsafe { &*self.mapping.start().add(self.lanes).cast::<Lane>().add(to * self.ranks + from) }
    }

    /// The address of `len` bytes at `offset` in a rank's pool.
    #[inline(always)]
    pub fn pool(&self, rank: usize, offset: usize, len: usize) -> *mut u8 {
        assert!(rank < self.ranks && offset <= POOL_BYTES && len <= POOL_BYTES - offset);
        self.mapping.start().wrapping_add(self.pools + rank * POOL_BYTES + offset)
    }

    pub fn heap_bytes(&self) -> u64 {
        self.heap_bytes
    }

    /// The file, and where in it a rank's heap starts.
    pub fn heap(&self, rank: usize) -> (BorrowedFd<'_>, u64) {
        (self.file.as_fd(), self.mapping.size() as u64 + rank as u64 * self.heap_bytes)
    }
}
