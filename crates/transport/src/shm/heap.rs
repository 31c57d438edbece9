//! Memory that one rank allocates and the host's other ranks can map.
//!
//! A heap is mapped by prefixes that double, and no prefix is ever unmapped, so every pointer handed out stays valid.

use super::segment::Segment;
use rampion_base::{Error, ErrorClass, OrFail, Result, ensure, error};
use rampion_os::memory::{self, Mapping};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

const FIRST_PREFIX: u64 = 16 << 20;
/// Faulting a page in costs fifty times as much as filling it, so the latest freed blocks keep theirs.
const KEPT_BLOCKS: usize = 64;
const KEPT_BYTES: u64 = 64 << 20;
/// Much of a longer block may never be touched, and zeroing it would take memory.
const LONGEST_REZEROED: u64 = 64 << 10;

/// What a new block must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    Zeroes,
    Anything,
}

pub struct Heaps {
    segment: Rc<Segment>,
    me: usize,
    /// For each rank, the prefixes of its heap that are mapped here, shortest first.
    prefixes: RefCell<Vec<Vec<Mapping>>>,
    /// The lengths of the free ranges of our own heap, by their offsets.
    free: RefCell<BTreeMap<u64, u64>>,
    /// The offsets and lengths of freed blocks that still have their pages, oldest first.
    kept: RefCell<VecDeque<(u64, u64)>>,
}

/// Page-aligned memory that peers can map by its offset.
pub struct Block {
    heaps: Rc<Heaps>,
    start: *mut u8,
    offset: u64,
    len: u64,
    is_reusable: bool,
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
        if !self.is_reusable {
            return self.heaps.discard(self.offset, self.len);
        }
        self.heaps.kept.borrow_mut().push_back((self.offset, self.len));
        self.heaps.keep_at_most(KEPT_BLOCKS);
    }
}

impl Heaps {
    pub fn new(segment: Rc<Segment>, me: usize) -> Rc<Self> {
        let prefixes = RefCell::new(std::iter::repeat_with(Vec::new).take(segment.ranks()).collect());
        let free = RefCell::new([(0, segment.heap_bytes())].into());
        Rc::new(Self { segment, me, prefixes, free, kept: RefCell::default() })
    }

    pub fn allocate(self: &Rc<Self>, bytes: usize, contents: Contents) -> Result<Block> {
        let len = bytes.max(1).checked_next_multiple_of(memory::page_size()).map_or(u64::MAX, |len| len as u64);
        let is_reusable = len <= if contents == Contents::Zeroes { LONGEST_REZEROED } else { KEPT_BYTES / 2 };
        let block = |(start, offset, len)| Block { heaps: self.clone(), start, offset, len, is_reusable };
        if let Some((offset, len)) = is_reusable.then(|| self.take_kept(len)).flatten() {
            let start = self.own(offset, len);
            if contents == Contents::Zeroes {
                // SAFETY: the range is mapped, and has no other owner.
                unsafe { start.write_bytes(0, len as usize) };
            }
            return Ok(block((start, offset, len)));
        }
        let fresh = || {
            let offset =
                self.take_free(len).ok_or_else(|| error!(NoMem, "no room for {bytes} bytes of shared memory"))?;
            let start = self.map(self.me, offset, len as usize).inspect_err(|_| self.set_free(offset, len))?;
            Ok(block((start, offset, len)))
        };
        fresh().or_else(|_: Error| {
            self.keep_at_most(0);
            fresh()
        })
    }

    /// Where a range that has been a block is.
    fn own(&self, offset: u64, len: u64) -> *mut u8 {
        self.map(self.me, offset, len as usize).expect("no prefix is unmapped")
    }

    /// The latest that is long enough, and not twice as long.
    fn take_kept(&self, len: u64) -> Option<(u64, u64)> {
        let mut kept = self.kept.borrow_mut();
        kept.iter().rposition(|(_, room)| (len..2 * len).contains(room)).and_then(|index| kept.remove(index))
    }

    fn take_free(&self, len: u64) -> Option<u64> {
        let mut free = self.free.borrow_mut();
        let (offset, room) = free.iter().map(|(&offset, &room)| (offset, room)).find(|&(_, room)| room >= len)?;
        free.remove(&offset);
        if room > len {
            free.insert(offset + len, room - len);
        }
        Some(offset)
    }

    fn keep_at_most(&self, blocks: usize) {
        let mut kept = self.kept.borrow_mut();
        while kept.len() > blocks || kept.iter().map(|(_, len)| len).sum::<u64>() > KEPT_BYTES {
            let (offset, len) = kept.pop_front().expect("there is a block too many");
            self.discard(offset, len);
        }
    }

    /// Gives a range's pages back to the system.
    fn discard(&self, offset: u64, len: u64) {
        let (file, heap) = self.segment.heap(self.me);
        if memory::discard(file, heap + offset, len).is_err() {
            // SAFETY: the range has no owner now. Its next one may expect zeroes.
            unsafe { self.own(offset, len).write_bytes(0, len as usize) };
        }
        self.set_free(offset, len);
    }

    fn set_free(&self, offset: u64, len: u64) {
        let mut free = self.free.borrow_mut();
        let len = len + free.remove(&(offset + len)).unwrap_or(0);
        match free.range_mut(..offset).next_back() {
            Some((before, length)) if before + *length == offset => *length += len,
            _ => drop(free.insert(offset, len)),
        }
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
