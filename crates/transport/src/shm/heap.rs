//! Memory that one rank allocates and the host's other ranks can map.
//!
//! A heap is mapped by prefixes that double, and no prefix is ever unmapped, so every pointer handed out stays valid.

use super::segment::Segment;
use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_os::memory::{self, Mapping};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

const FIRST_PREFIX: u64 = 16 << 20;

pub struct Heaps {
    segment: Rc<Segment>,
    me: usize,
    /// For each rank, the prefixes of its heap that are mapped here, shortest first.
    prefixes: RefCell<Vec<Vec<Mapping>>>,
    /// The lengths of the free ranges of our own heap, by their offsets.
    free: RefCell<BTreeMap<u64, u64>>,
}

/// Zeroed, page-aligned memory that peers can map by its offset. Dropping it gives the pages back to the system.
pub struct Block {
    heaps: Rc<Heaps>,
    start: *mut u8,
    offset: u64,
    len: u64,
}

impl Block {
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (file, heap) = self.heaps.segment.heap(self.heaps.me);
        if memory::discard(file, heap + self.offset, self.len).is_err() {
            // SAFETY: the block is still ours. Its next owner expects zeroes.
            unsafe { self.start.write_bytes(0, self.len as usize) };
        }
        let mut free = self.heaps.free.borrow_mut();
        let len = self.len + free.remove(&(self.offset + self.len)).unwrap_or(0);
        match free.range_mut(..self.offset).next_back() {
            Some((before, length)) if before + *length == self.offset => *length += len,
            _ => drop(free.insert(self.offset, len)),
        }
    }
}

impl Heaps {
    pub fn new(segment: Rc<Segment>, me: usize) -> Rc<Self> {
        let prefixes = RefCell::new(std::iter::repeat_with(Vec::new).take(segment.ranks()).collect());
        let free = RefCell::new([(0, segment.heap_bytes())].into());
        Rc::new(Self { segment, me, prefixes, free })
    }

    pub fn allocate(self: &Rc<Self>, bytes: usize) -> Result<Block> {
        let len = bytes.max(1).checked_next_multiple_of(memory::page_size()).map_or(u64::MAX, |len| len as u64);
        let mut free = self.free.borrow_mut();
        let fit = free.iter().map(|(&offset, &room)| (offset, room)).find(|&(_, room)| room >= len);
        let (offset, room) = fit.ok_or_else(|| error!(NoMem, "no room for {bytes} bytes of shared memory"))?;
        let start = self.map(self.me, offset, bytes)?;
        free.remove(&offset);
        if room > len {
            free.insert(offset + len, room - len);
        }
        Ok(Block { heaps: self.clone(), start, offset, len })
    }

    /// Where `len` bytes at `offset` in a rank's heap are in this process.
    pub fn map(&self, rank: usize, offset: u64, len: usize) -> Result<*mut u8> {
        let (end, limit) = (offset.saturating_add(len as u64), self.segment.heap_bytes());
        ensure!(end <= limit, NoMem, "{len} bytes at {offset} are outside the shared heap");
        let prefixes = &mut self.prefixes.borrow_mut()[rank];
        // The shortest prefix that serves, so that a block keeps one address and one set of page tables.
        let index = prefixes.partition_point(|prefix| (prefix.size() as u64) < end);
        if index == prefixes.len() {
            let (file, heap) = self.segment.heap(rank);
            let size = end.next_power_of_two().max(FIRST_PREFIX).min(limit);
            let attempt = format_args!("cannot map {size} bytes of shared memory");
            prefixes.push(Mapping::new(file, heap, size as usize).or_fail(ErrorClass::NoMem, attempt)?);
        }
        Ok(prefixes[index].start().wrapping_add(offset as usize))
    }

    /// The offset in our own heap of `len` bytes at `start`, if that is where they are.
    pub fn offset_of(&self, start: *const u8, len: usize) -> Option<u64> {
        self.prefixes.borrow()[self.me].iter().find_map(|prefix| {
            let offset = start.addr().checked_sub(prefix.start().addr())?;
            (offset.checked_add(len)? <= prefix.size()).then_some(offset as u64)
        })
    }
}
