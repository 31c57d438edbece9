//! What is attached to a dynamic window. The sorted table is in shared memory, so that neighbours check their own
//! accesses against it.

use crate::control::Control;
use rampion_base::{Result, ensure, error};
use rampion_datatype::Buffer;
use rampion_engine::{Block, Neighbour, Neighbours, Place};
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
#[repr(C)]
struct Region {
    start: usize,
    end: usize,
}

const FIRST_CAPACITY: usize = 256;

/// The owner's side of the table.
#[derive(Default)]
pub struct Regions {
    block: Option<Block>,
    capacity: usize,
    len: usize,
}

impl Regions {
    fn start(&self) -> *mut Region {
        self.block.as_ref().map_or(std::ptr::dangling_mut(), |block| block.start().cast())
    }

    fn all(&self) -> &[Region] {
        // SAFETY: the block holds `len` regions, and only this process writes to it.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }

    fn publish(&self, control: &Control) {
        control.table[0].store(self.block.as_ref().map_or(0, |block| block.place().0), Relaxed);
        control.table[1].store(self.len as u64, Relaxed);
    }

    pub fn attach(&mut self, neighbours: &Neighbours, control: &Control, start: usize, size: usize) -> Result {
        let end =
            start.checked_add(size).ok_or_else(|| error!(Size, "size is {size}, which passes the last address"))?;
        let index = self.all().partition_point(|other| (other.start, other.end) < (start, end));
        let mut nearest = self.all()[index.saturating_sub(1)..].iter().take(2);
        if let Some(Region { start: from, end: to }) = nearest.find(|other| other.start < end && start < other.end) {
            return Err(error!(
                RmaAttach,
                "{start:#x}..{end:#x} overlaps {from:#x}..{to:#x}, which is attached already"
            ));
        }
        let capacity = if self.len < self.capacity { self.capacity } else { (2 * self.len).max(FIRST_CAPACITY) };
        let larger =
            (capacity > self.capacity).then(|| neighbours.allocate(capacity * size_of::<Region>())).transpose()?;
        let _guard = control.guard();
        // SAFETY: the block in use has room for one region more, and nobody reads it without the guard.
        unsafe {
            if let Some(larger) = larger {
                self.start().copy_to(larger.start().cast(), self.len);
                (self.block, self.capacity) = (Some(larger), capacity);
            }
            let slot = self.start().add(index);
            slot.copy_to(slot.add(1), self.len - index);
            slot.write(Region { start, end });
        }
        self.len += 1;
        self.publish(control);
        Ok(())
    }

    pub fn detach(&mut self, control: &Control, start: usize) -> Result {
        let index = self.all().binary_search_by_key(&start, |region| region.start);
        let index = index.map_err(|_| error!(Base, "base is {start:#x}, but nothing has been attached there"))?;
        let _guard = control.guard();
        self.len -= 1;
        // SAFETY: both ranges are among the regions, and nobody reads them without the guard.
        unsafe { self.start().add(index + 1).copy_to(self.start().add(index), self.len - index) };
        self.publish(control);
        Ok(())
    }
}

/// Checks that all of `data`, which lies within `span`, is attached at `owner`. That is the window's `rank`.
pub fn check(
    neighbours: &Neighbours,
    (rank, owner): (usize, Neighbour),
    control: &Control,
    data: &Buffer,
    span: std::ops::Range<usize>,
) -> Result {
    let _guard = control.guard();
    let (place, len) = (Place(control.table[0].load(Relaxed)), control.table[1].load(Relaxed) as usize);
    let regions: &[Region] = match len {
        0 => &[],
        // SAFETY: the owner has published this table, and changes it only under the guard.
        _ => unsafe {
            std::slice::from_raw_parts(neighbours.map(owner, place, len * size_of::<Region>())?.cast(), len)
        },
    };
    let first_gap = |start: usize, end: usize| {
        let onward = regions[regions.partition_point(|region| region.end <= start)..].iter();
        let mut reached = start;
        for region in onward {
            if region.start > reached || reached >= end {
                break;
            }
            reached = region.end;
        }
        (reached < end).then_some(reached)
    };
    if first_gap(span.start, span.end).is_some() {
        let gap = data.runs(0, data.len()).find_map(|(start, len)| first_gap(start.addr(), start.addr() + len));
        ensure!(
            gap.is_none(),
            RmaRange,
            "address {:#x} is not attached to rank {rank}'s window; that rank must call MPI_Win_attach first",
            gap.unwrap_or(0)
        );
    }
    Ok(())
}
