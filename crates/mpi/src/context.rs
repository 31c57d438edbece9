//! The numbers that keep one communicator's messages from another's.
//!
//! Every member hashes a new context from what all of them know, so agreeing on one sends nothing. Two live
//! communicators all but never get the same; if they do, making the second is an error.

use hashbrown::HashMap;
use rampion_coll::derive_context;
use std::cell::RefCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub(crate) u64);

/// Part of each derivation, so that no two kinds of call can meet.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    World,
    Alone,
    Collective,
    Group,
    Bridge,
    Edges,
    Partitioned,
    Tagged,
    Side,
    Line,
    Knock,
    Sentry,
    Agreement,
    Farewell,
}

impl Context {
    /// The parent of contexts that have no communicator for one.
    pub const ROOT: Self = Self(0);

    #[inline(always)]
    pub fn id(self) -> u64 {
        self.0
    }

    /// The context that follows from this one and the words, in their order.
    pub fn derive(self, words: impl IntoIterator<Item = u64>) -> Self {
        Self(derive_context(self.0, words))
    }

    pub(crate) fn derive_for(self, purpose: Purpose, words: impl IntoIterator<Item = u64>) -> Self {
        self.derive(std::iter::once(purpose as u64).chain(words))
    }
}

/// Tells apart the calls that only some of a set of processes make, by what identifies those.
#[derive(Default)]
pub(crate) struct Uses(RefCell<HashMap<Context, u64>>);

impl Uses {
    /// How often this has been called with `key` before.
    pub fn count(&self, key: Context) -> u64 {
        let mut uses = self.0.borrow_mut();
        let count = uses.entry(key).or_default();
        std::mem::replace(count, *count + 1)
    }
}
