//! `MPI_Alloc_mem`. It gives memory that the host's other ranks map, so that they reach it with loads and stores.

use crate::{Info, Process};
use hashbrown::HashMap;
use rampion_base::{Result, ensure, error};
use rampion_engine::{Block, Neighbours};
use std::cell::RefCell;

/// Allocations of less than a page are cut from blocks of this size.
const SLAB_BYTES: usize = 64 << 10;
/// A cache line, which also suits every vector instruction.
const DEFAULT_ALIGNMENT: usize = 64;
/// No machine has smaller pages.
const BLOCK_ALIGNMENT: usize = 4 << 10;

enum Allocation {
    /// Part of a slab, and its size.
    Piece(usize),
    Pages(#[expect(dead_code, reason = "kept for its destructor")] Block),
    /// Where shared memory has run out.
    Private(#[expect(dead_code, reason = "kept for its destructor")] Vec<u8>),
}

#[derive(Default)]
pub(crate) struct Allocations {
    /// By the address that the program was given.
    live: RefCell<HashMap<usize, Allocation>>,
    /// By size, the pieces that are not in use.
    spare: RefCell<HashMap<usize, Vec<*mut u8>>>,
    slabs: RefCell<Vec<Block>>,
}

impl Allocations {
    fn shared(&self, neighbours: &Neighbours, size: usize, alignment: usize) -> Option<(*mut u8, Allocation)> {
        if size.max(alignment) >= BLOCK_ALIGNMENT {
            let block = neighbours
                .allocate_dirty(size.max(1).saturating_add(alignment.saturating_sub(BLOCK_ALIGNMENT)))
                .ok()?;
            return Some((block.start(), Allocation::Pages(block)));
        }
        let (size, mut spare) = (size.max(alignment).next_power_of_two(), self.spare.borrow_mut());
        let pieces = spare.entry(size).or_default();
        if pieces.is_empty() {
            let slab = neighbours.allocate(SLAB_BYTES).ok()?;
            pieces.extend((0..SLAB_BYTES).step_by(size).rev().map(|offset| slab.start().wrapping_add(offset)));
            self.slabs.borrow_mut().push(slab);
        }
        pieces.pop().map(|start| (start, Allocation::Piece(size)))
    }
}

impl Info {
    /// The alignment that `mpi_minimum_memory_alignment` asks for, and at least a cache line.
    pub fn memory_alignment(info: Option<&Self>) -> Result<usize> {
        const KEY: &str = "mpi_minimum_memory_alignment";
        let Some(text) = info.and_then(|info| info.get(KEY)) else { return Ok(DEFAULT_ALIGNMENT) };
        let alignment = text.trim().parse().ok().filter(|&bytes: &usize| bytes == 0 || bytes.is_power_of_two());
        let alignment = alignment.ok_or_else(|| error!(InfoValue, "{KEY} is {text:?}, but must be a power of two"))?;
        Ok(alignment.max(DEFAULT_ALIGNMENT))
    }
}

impl Process {
    pub fn alloc_mem(&self, size: usize, info: Option<&Info>) -> Result<*mut u8> {
        let alignment = Info::memory_alignment(info)?;
        let (start, allocation) = match self.allocations.shared(self.engine().neighbours(), size, alignment) {
            Some(shared) => shared,
            None => {
                let mut bytes = Vec::new();
                let reserved = bytes.try_reserve_exact(size.saturating_add(alignment));
                reserved.map_err(|_| error!(NoMem, "size is {size}, but so many bytes are not available"))?;
                (bytes.as_mut_ptr(), Allocation::Private(bytes))
            }
        };
        let base = start.map_addr(|address| address.next_multiple_of(alignment));
        self.allocations.live.borrow_mut().insert(base.addr(), allocation);
        Ok(base)
    }

    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn free_mem(&self, base: *mut u8) -> Result {
        let freed = self.allocations.live.borrow_mut().remove(&base.addr());
        ensure!(freed.is_some() || base.is_null(), Base, "base is {base:p}, which is not a live MPI_Alloc_mem result");
        if let Some(Allocation::Piece(size)) = freed {
            self.allocations.spare.borrow_mut().entry(size).or_default().push(base);
        }
        Ok(())
    }
}
