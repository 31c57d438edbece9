//! `MPI_Alloc_mem`. Large allocations come from memory that the host's other ranks map, so they are copied only once.

use crate::{Info, Process};
use hashbrown::HashMap;
use rampion_base::{Result, error};
use rampion_engine::Block;
use std::cell::RefCell;

const SMALLEST_SHARED: usize = 4 << 10;
/// A cache line, which also suits every vector instruction.
const DEFAULT_ALIGNMENT: usize = 64;
/// No machine has smaller pages.
const BLOCK_ALIGNMENT: usize = 4 << 10;

#[expect(dead_code, reason = "kept for their destructors")]
enum Allocation {
    Shared(Block),
    Private(Vec<u8>),
}

/// By the address that the program was given.
#[derive(Default)]
pub(crate) struct Allocations(RefCell<HashMap<usize, Allocation>>);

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
        let slack = alignment.saturating_sub(BLOCK_ALIGNMENT);
        let block = (size >= SMALLEST_SHARED).then(|| self.engine().neighbours().allocate(size.saturating_add(slack)));
        let (start, allocation) = match block {
            Some(Ok(block)) => (block.start(), Allocation::Shared(block)),
            _ => {
                let mut bytes = Vec::new();
                let reserved = bytes.try_reserve_exact(size.saturating_add(alignment));
                reserved.map_err(|_| error!(NoMem, "size is {size}, but so many bytes are not available"))?;
                (bytes.as_mut_ptr(), Allocation::Private(bytes))
            }
        };
        let base = start.map_addr(|address| address.next_multiple_of(alignment));
        self.allocations.0.borrow_mut().insert(base.addr(), allocation);
        Ok(base)
    }

    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn free_mem(&self, base: *mut u8) -> Result {
        let is_known = base.is_null() || self.allocations.0.borrow_mut().remove(&base.addr()).is_some();
        is_known.then_some(()).ok_or_else(|| error!(Base, "base is {base:p}, which is not a live MPI_Alloc_mem result"))
    }
}
