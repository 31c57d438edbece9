//! Shared mappings of a file, and hints to the cache.

use rustix::fs::{FallocateFlags, fallocate, fstat, ftruncate};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Where in a page a shared buffer starts. Programs' long buffers start near a page's edge, and a copy to just past the
/// same place in a page is a third slower.
pub const SKEW: usize = 2048;

/// A range of a file, mapped shared for reading and writing.
pub struct Mapping {
    start: *mut u8,
    len: usize,
}

impl Mapping {
    pub fn new(file: impl AsFd, offset: u64, len: usize) -> io::Result<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: the kernel picks the address, so no memory in use is replaced.
        let start = unsafe { mmap(std::ptr::null_mut(), len, access, flags, file, offset) }?;
        Ok(Self { start: start.cast(), len })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// A core dump would otherwise fault in every page of a sparse mapping.
    pub fn omit_from_core_dumps(&self) {
        // SAFETY: the range is this mapping, and the advice leaves its contents alone.
        let _ = unsafe { madvise(self.start.cast(), self.len, Advice::LinuxDontDump) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, which hands out raw pointers only.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// An empty file in memory, which has no name and goes when its last user does.
pub fn anonymous_file() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create("rampion", rustix::fs::MemfdFlags::CLOEXEC)?)
}

/// The largest file that this process may make. Going past it is a fatal signal, not an error.
pub fn file_size_limit() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// Makes a sparse file at least `len` long. Callers that race must ask for the same length.
pub fn grow(file: impl AsFd, len: u64) -> io::Result<()> {
    if (fstat(&file)?.st_size as u64) < len {
        ftruncate(&file, len)?;
    }
    Ok(())
}

/// Gives a range's pages back to the system. It reads as zeroes afterwards.
pub fn discard(file: impl AsFd, offset: u64, len: u64) -> io::Result<()> {
    Ok(fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len)?)
}

pub fn page_size() -> usize {
    rustix::param::page_size()
}

/// Until a process frees a long block, glibc returns all but 128 KiB of free heap to the system at once. A program that
/// allocates a buffer for each message, as mpi4py does, would fault each one in anew. The user's `MALLOC_` settings win.
pub fn keep_message_buffers_warm() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 20)));
}

macro_rules! prefetch_with {
    ($address:ident, $x86:literal, $arm:literal) => {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults and changes no memory.
        unsafe { std::arch::asm!(concat!($x86, " [{}]"), in(reg) $address, options(nostack, readonly, preserves_flags)) };
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the same.
        unsafe {
            std::arch::asm!(concat!("prfm ", $arm, ", [{}]"), in(reg) $address, options(nostack, readonly, preserves_flags))
        };
        let _ = $address;
    };
}

/// Starts to fetch a cache line. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    prefetch_with!(address, "prefetcht0", "pldl1keep");
}

/// Starts to take a cache line over from the other cores. Any address will do.
#[inline(always)]
pub fn prefetch_for_write(address: *const u8) {
    prefetch_with!(address, "prefetchw", "pstl1keep");
}

/// The cache lines of some bytes that start a line. They are only ever hinted at, so any address will do.
#[derive(Clone, Copy, Default)]
pub struct Lines {
    start: *const u8,
    count: usize,
}

impl Lines {
    #[inline(always)]
    pub fn of(start: *const u8, bytes: usize) -> Self {
        Self { start, count: bytes.div_ceil(64) }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn prefetch(self) {
        (0..self.count).for_each(|line| prefetch(self.start.wrapping_add(64 * line)));
    }

    #[inline(always)]
    pub fn prefetch_for_write(self) {
        (0..self.count).for_each(|line| prefetch_for_write(self.start.wrapping_add(64 * line)));
    }
}
