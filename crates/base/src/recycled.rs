//! Working space that is used again. The allocator would give long blocks back to the system, and fault them in anew.

use crate::{Result, error};
use bytemuck::{Pod, Zeroable};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// A thread keeps its largest few allocations.
const KEPT_ALLOCATIONS: usize = 8;
const KEPT_BYTES: usize = 128 << 20;
/// A short need does not tie up an allocation that is so much longer.
const MOST_WASTE: usize = 4 << 20;

thread_local! {
    /// Smallest first.
    static KEPT: RefCell<Vec<Box<[Line]>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes that start a cache line, and hold whatever their last user left.
#[derive(Default)]
pub struct Recycled {
    lines: Box<[Line]>,
    len: usize,
}

impl Recycled {
    #[inline(never)]
    pub fn new(len: usize) -> Result<Self> {
        let fits = |lines: &[Line]| (len..=len.saturating_mul(2).max(MOST_WASTE)).contains(&size_of_val(lines));
        let kept = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            kept.iter().position(|lines| fits(lines)).map(|fit| kept.remove(fit))
        });
        let fresh = || bytemuck::try_zeroed_slice_box(len.div_ceil(size_of::<Line>())).ok();
        let lines = kept.ok().flatten().or_else(fresh);
        Ok(Self { lines: lines.ok_or_else(|| error!(NoMem, "no memory for {len} bytes of working space"))?, len })
    }
}

impl Deref for Recycled {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Recycled {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

impl Drop for Recycled {
    #[inline(never)]
    fn drop(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        if !(1..=KEPT_BYTES).contains(&size_of_val(&*lines)) {
            return;
        }
        // An exit handler may call MPI after the thread's list has gone.
        _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            let place = kept.partition_point(|other| other.len() < lines.len());
            kept.insert(place, lines);
            while kept.len() > KEPT_ALLOCATIONS || kept.iter().map(|it| size_of_val(&**it)).sum::<usize>() > KEPT_BYTES
            {
                kept.remove(0);
            }
        });
    }
}

#[test]
fn memory_comes_back_for_a_need_of_about_its_size() {
    let mut long = Recycled::new(3 * MOST_WASTE).unwrap();
    long[0] = 7;
    drop(long);
    assert_eq!(*Recycled::new(1).unwrap(), [0]);
    let again = Recycled::new(2 * MOST_WASTE).unwrap();
    assert_eq!((again[0], again.len()), (7, 2 * MOST_WASTE));
    assert!(Recycled::new(usize::MAX).is_err());
}
