//! Buffers for packets.

use super::device::{Descriptor, Device};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use std::ptr::{null_mut, slice_from_raw_parts_mut};

const SLOTS_PER_CHUNK: usize = 32;
/// No slot of whole kilobytes starts a page, since behind a library's header the kernel would copy it to
/// [just past](rampion_datatype::is_just_past) that place.
const FIRST_SLOT: usize = 512;

/// Equal buffers in a mapping of their own, so that pinning it pins none of the program's memory.
pub struct Chunk {
    memory: *mut [u8],
    stride: usize,
}

impl Chunk {
    pub fn new(slots: usize, slot_bytes: usize) -> Result<Self, String> {
        let stride = slot_bytes.next_multiple_of(64);
        let len = FIRST_SLOT + slots * stride;
        // SAFETY: a new mapping, wherever the kernel likes.
        let start = unsafe { mmap_anonymous(null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE) };
        let start = start.map_err(|cause| format!("cannot allocate packet buffers: {cause}"))?;
        Ok(Self { memory: slice_from_raw_parts_mut(start.cast(), len), stride })
    }

    pub fn memory(&self) -> *mut [u8] {
        self.memory
    }

    pub fn slot(&self, index: usize) -> *mut u8 {
        self.memory.cast::<u8>().wrapping_add(FIRST_SLOT + index * self.stride)
    }

    pub fn index_of(&self, slot: *const u8) -> Option<usize> {
        slot.addr().checked_sub(self.slot(0).addr()).map(|offset| offset / self.stride)
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: the mapping is this chunk's own, and its owner closes the device first.
        let _ = unsafe { munmap(self.memory.cast(), self.memory.len()) };
    }
}

/// The buffers of outgoing packets. It grows on demand, and must outlive its device.
#[derive(Default)]
pub struct Pool {
    chunks: Vec<(Chunk, Descriptor)>,
    /// The last to be freed is the next to be taken, as it is still in the cache.
    free: Vec<u32>,
}

impl Pool {
    pub fn take(&mut self, device: &mut dyn Device) -> Result<u32, String> {
        if self.free.is_empty() {
            let chunk = Chunk::new(SLOTS_PER_CHUNK, device.facts().packet_bytes)?;
            // SAFETY: the pool keeps the chunk, and outlives the device.
            let descriptor = unsafe { device.register(chunk.memory()) }?;
            let first = (self.chunks.len() * SLOTS_PER_CHUNK) as u32;
            self.free.extend((first..first + SLOTS_PER_CHUNK as u32).rev());
            self.chunks.push((chunk, descriptor));
        }
        Ok(self.free.pop().expect("there is a free slot"))
    }

    pub fn give_back(&mut self, slot: u32) {
        self.free.push(slot);
    }

    pub fn locate(&self, slot: u32) -> (*mut u8, Descriptor) {
        let (chunk, descriptor) = &self.chunks[slot as usize / SLOTS_PER_CHUNK];
        (chunk.slot(slot as usize % SLOTS_PER_CHUNK), *descriptor)
    }
}
