//! Contiguous copies of array sections, and the requests that use them.

use super::Call;
use super::sections::Section;
use crate::shims::shared as shims;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) struct Staged {
    section: Section,
    is_written: bool,
    /// Aligned for every datatype.
    copy: Vec<u128>,
}

// SAFETY: the program leaves the section alone until the request is complete, whichever thread completes it.
unsafe impl Send for Staged {}

impl Staged {
    pub fn new(section: Section, is_written: bool) -> Self {
        let mut staged = Self { copy: vec![0; (section.piece * section.pieces()).div_ceil(16)], section, is_written };
        staged.read();
        staged
    }

    pub fn address(&mut self) -> *mut c_void {
        self.copy.as_mut_ptr().cast()
    }

    fn read(&mut self) {
        let (copy, Section { base, piece, .. }) = (self.address().cast::<u8>(), &self.section);
        for (index, offset) in self.section.offsets().enumerate() {
            // SAFETY: the descriptor gave these pieces, and the copy has room for them all.
            unsafe { copy.add(index * piece).copy_from_nonoverlapping(base.offset(offset), *piece) };
        }
    }

    pub fn write_back(&self) {
        let (copy, Section { base, piece, .. }) = (self.copy.as_ptr().cast::<u8>(), &self.section);
        for (index, offset) in self.section.offsets().enumerate().take_while(|_| self.is_written) {
            // SAFETY: as in `read`, and the argument is an output.
            unsafe { copy.add(index * piece).copy_to_nonoverlapping(base.offset(offset), *piece) };
        }
    }
}

struct Kept {
    copies: Vec<Staged>,
    is_active: bool,
}

/// Spares most programs the look at [`kept`].
static EVER_KEPT: AtomicBool = AtomicBool::new(false);

/// By request.
fn kept() -> MutexGuard<'static, BTreeMap<i64, Kept>> {
    static KEPT: Mutex<BTreeMap<i64, Kept>> = Mutex::new(BTreeMap::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn keep(request: i64, copies: Vec<Staged>, is_active: bool) {
    EVER_KEPT.store(true, Relaxed);
    kept().insert(request, Kept { copies, is_active });
}

/// What a call does with the requests that it gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Start,
    Complete,
    Free,
}

/// Those of a call's requests that have copies, each with its index.
pub(super) struct Watch {
    at: usize,
    action: Action,
    requests: Vec<(usize, i64, Kept)>,
}

impl Watch {
    #[inline]
    pub fn new(call: &Call, at: usize, count: i64, action: Action) -> Self {
        Self {
            at,
            action,
            requests: if EVER_KEPT.load(Relaxed) { Self::take(call, at, count, action) } else { Vec::new() },
        }
    }

    #[cold]
    fn take(call: &Call, at: usize, count: i64, action: Action) -> Vec<(usize, i64, Kept)> {
        let mut all = kept();
        let requests = call.elements(at, count).map(|request| request.read()).enumerate();
        let mut requests: Vec<_> =
            requests.filter_map(|(index, request)| Some((index, request, all.remove(&request)?))).collect();
        for (.., kept) in requests.iter_mut().filter(|(.., kept)| action == Action::Start && !kept.is_active) {
            kept.copies.iter_mut().for_each(Staged::read);
            kept.is_active = true;
        }
        requests
    }

    /// Writes back what the call has completed.
    #[inline]
    pub fn settle(self, call: &Call) {
        if self.requests.capacity() > 0 {
            self.settle_each(call);
        }
    }

    #[cold]
    fn settle_each(self, call: &Call) {
        for (index, request, mut it) in self.requests {
            let is_gone = call.elements(self.at, i64::MAX).nth(index).is_some_and(|now| now.read() != request);
            if is_gone && it.is_active && self.action == Action::Free {
                // Nothing will say when the operation has finished with the copies.
                std::mem::forget(it);
                continue;
            }
            if it.is_active && self.action == Action::Complete && (is_gone || is_complete(call, request)) {
                it.copies.iter().for_each(Staged::write_back);
                it.is_active = false;
            }
            if !is_gone {
                kept().insert(request, it);
            }
        }
    }
}

fn is_complete(call: &Call, request: i64) -> bool {
    let mut flag = 0_i32;
    // SAFETY: the flag is an `int`, and a null status is ignored.
    unsafe { shims::Request_get_status(call.abi, false, request, (&raw mut flag).cast(), std::ptr::null_mut()) };
    flag != 0
}
