//! Puts and gets by a fabric's remote write and read, in which the target's processor has no part.
//!
//! The first reply of an epoch shows that the lock is held, and that the target has passed the origin's fences. Only
//! after that does the origin ask for the window's key. So an epoch that ends with its first flush is one round trip of
//! messages, and a window that sees only such epochs is never pinned.

use super::{Link, Role};
use crate::order::{LONGEST_KEY, Order, SHORT};
use rampion_datatype::Buffer;
use rampion_engine::{Direction, Import};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A longer burst of short operations is quicker in a batch.
const MOST_SHORT_ACCESSES: usize = 16;

#[derive(Default)]
enum Key {
    #[default]
    Unasked,
    /// Not yet, or not ever.
    Lacking,
    Held(Import),
}

/// A mark is a number of transfers, as in a [`Receipt`](super::Receipt).
#[derive(Default)]
pub(super) struct Reach {
    key: RefCell<Key>,
    /// The mark of the epoch's first reply.
    first_reply: Cell<Option<u64>>,
    last_access: Cell<u64>,
}

impl Link {
    /// Starts a copy to or from contiguous bytes of the window, if that is allowed and quickest, and says if it has.
    ///
    /// # Safety
    /// The bytes at `offset` are within the window, which is not dynamic.
    pub unsafe fn try_access(&self, fences: u64, offset: usize, direction: Direction, local: &Buffer) -> bool {
        let engine = self.team.engine();
        let Some(first_reply) = self.reach.first_reply.get() else { return false };
        if !engine.favours_access(self.peer(), local.len()) {
            return false;
        }
        self.retire();
        // If the flush needs the target anyway, a short operation may as well go with it.
        let is_batched = self.unconfirmed.get() > 0 || self.pending.borrow().len() >= MOST_SHORT_ACCESSES;
        if self.retired.get() < first_reply || (local.len() <= SHORT && is_batched) {
            return false;
        }
        if matches!(*self.reach.key.borrow(), Key::Unasked) {
            self.ask_for_key(fences);
        }
        let Key::Held(import) = &*self.reach.key.borrow() else { return false };
        // SAFETY: the caller's promise, and a window stays exported until all ranks have ended their epochs.
        let Some(ticket) = (unsafe { engine.access(import, offset, direction, local) }) else { return false };
        self.track(ticket, Role::Access);
        self.reach.last_access.set(self.mark());
        true
    }

    fn ask_for_key(&self, fences: u64) {
        self.reach.key.replace(Key::Lacking);
        let mut room = vec![0; LONGEST_KEY];
        // SAFETY: the receive takes the vector with it.
        self.receive(unsafe { Buffer::lend(&mut room) }, Role::Key(room));
        self.push(fences, &Order::Export);
    }

    /// An empty key is the target's refusal.
    pub(super) fn take_key(&self, key: &[u8]) {
        let import = (!key.is_empty()).then(|| self.team.engine().import(self.peer(), key)).flatten();
        self.reach.key.replace(import.map_or(Key::Lacking, Key::Held));
    }

    /// The last transfer is a reply.
    pub(super) fn note_reply(&self) {
        self.reach.first_reply.update(|first| first.or(Some(self.mark())));
    }

    pub fn end_epoch(&self) {
        self.reach.first_reply.set(None);
    }

    /// Waits for the accesses, which an order to unlock could otherwise overtake.
    pub fn await_accesses(self: &Rc<Self>) {
        if self.retired.get() < self.reach.last_access.get() {
            self.receipt().await_done();
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Key::Held(import) = self.reach.key.take()
            && self.retired.get() >= self.reach.last_access.get()
        {
            // SAFETY: all its accesses are over.
            unsafe { self.team.engine().release(import) };
        }
    }
}
