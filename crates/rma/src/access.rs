//! Put, get and the atomic operations. Contiguous data in an open, mapped target is dealt with here; all else is routed.
//!
//! The makers of the buffers vouch for them until the operation is complete at the origin.

use crate::control::Control;
use crate::link::Receipt;
use crate::route::Action;
use crate::spot::{self, Spot, WIDEST};
use crate::window::Window;
use rampion_base::{Result, ensure};
use rampion_datatype::{Buffer, Datatype, Operator, Reducer};
use rampion_engine::Direction;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

/// The target's side of an operation. `rank` is one of the window's.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub rank: usize,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

/// Whether a store to some window may still be in this core's store buffer.
///
/// Only a later load can tell, by overtaking it. So a flush does not drain the buffer, and the next read does.
static UNDRAINED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn note_store() {
    UNDRAINED.store(true, Relaxed);
}

#[inline(always)]
pub(crate) fn before_load() {
    if UNDRAINED.load(Relaxed) {
        UNDRAINED.store(false, Relaxed);
        fence(SeqCst);
    }
}

impl Window {
    /// The address of a site that is `len` contiguous bytes, in range and open to loads and stores.
    #[inline(always)]
    fn direct(&self, site: Site, len: usize) -> Option<(*mut u8, &Control)> {
        let target = &self.targets[site.rank];
        let (base, control) = target.direct.get()?;
        let offset = (site.displacement as usize).checked_mul(target.facts.unit)?;
        let is_plain = site.datatype.dense_length(site.count)? == len;
        // SAFETY: the offset is within the target's memory, and its control words live as long as the window.
        (is_plain && len <= target.facts.size.checked_sub(offset)?)
            .then(|| unsafe { (base.as_ptr().add(offset), control.as_ref()) })
    }

    #[inline(always)]
    pub fn put(&self, origin: &Buffer, site: Site) -> Result {
        let Some((target, _)) = self.direct(site, origin.len()) else {
            return self.route_copy(Direction::Write, origin.clone(), Site { ..site });
        };
        // SAFETY: the target has the origin's length.
        unsafe { origin.pack(0, target, origin.len()) };
        note_store();
        Ok(())
    }

    #[inline(always)]
    pub fn get(&self, origin: &Buffer, site: Site) -> Result {
        let Some((target, _)) = self.direct(site, origin.len()) else {
            return self.route_copy(Direction::Read, origin.clone(), Site { ..site });
        };
        before_load();
        // SAFETY: the target has the origin's length.
        unsafe { origin.unpack(0, target, origin.len()) };
        Ok(())
    }

    /// This and the next take copies, so that their callers' values can stay in registers.
    #[cold]
    #[inline(never)]
    fn route_copy(&self, direction: Direction, origin: Buffer, site: Site) -> Result {
        self.route(if direction == Direction::Write { Action::Put(&origin) } else { Action::Get(&origin) }, site)
    }

    #[cold]
    #[inline(never)]
    fn route_accumulate(&self, origin: Buffer, result: Option<Buffer>, site: Site, operator: Operator) -> Result {
        let reducer = &spot::reducer(operator, site.datatype)?;
        self.route(Action::Accumulate { origin: &origin, result: result.as_ref(), operator, reducer }, site)
    }

    /// `result` gets the target's data as it was. With `NoOp`, `origin` is empty.
    #[inline(always)]
    pub fn accumulate(&self, origin: &Buffer, result: Option<&Buffer>, site: Site, operator: Operator) -> Result {
        let len = result.map_or(origin.len(), Buffer::len);
        let from = origin.contiguous().filter(|_| origin.len() == len || operator == Operator::NoOp);
        let kernel = Reducer::kernel(operator, site.datatype);
        let (Some((target, control)), Some(from), Some(kernel)) = (self.direct(site, len), from, kernel) else {
            return self.route_accumulate(origin.clone(), result.cloned(), Site { ..site }, operator);
        };
        let from = if origin.is_empty() { target } else { from };
        // On x86, taking the guard drains the store buffer.
        if !cfg!(target_arch = "x86_64") {
            before_load();
        }
        // SAFETY: all three have `len` bytes, which are whole elements of the target's type.
        unsafe { spot::combine(control, target, len, result, || kernel(from, target, target, len)) };
        note_store();
        Ok(())
    }

    /// Each buffer is one element of the site's type.
    #[inline(always)]
    pub fn compare_and_swap(&self, new: &Buffer, expected: &Buffer, result: &Buffer, site: Site) -> Result {
        let (datatype, len) = (site.datatype, site.datatype.size());
        let is_integral = datatype.as_predefined().is_some() && Reducer::kernel(Operator::Lor, datatype).is_some();
        ensure!(is_integral, Type, "datatype is {datatype}, but must be a predefined integer, logical or byte type");
        assert!([new, expected, result].iter().all(|buffer| buffer.len() == len) && len <= WIDEST);
        let mut values = [[0; WIDEST]; 2];
        for (buffer, value) in [new, expected].into_iter().zip(&mut values) {
            // SAFETY: the lengths have just been checked.
            unsafe { buffer.pack(0, value.as_mut_ptr(), len) };
        }
        let swap = Action::Swap { new: &values[0][..len], expected: &values[1][..len], result };
        let Some((target, control)) = self.direct(site, len) else { return self.route(swap, site) };
        // SAFETY: the target has `len` bytes.
        swap.apply(&Spot { data: unsafe { Buffer::from_bytes(target, len) }, control, afar: None }, len)
    }

    /// For a request: what to wait for until the operations so far on `rank` are complete at the origin.
    #[inline]
    pub fn receipt(&self, rank: usize) -> Option<Receipt> {
        let receipt = self.targets[rank].link.get()?.receipt();
        (!receipt.is_done() || receipt.outcome().is_err()).then_some(receipt)
    }
}
