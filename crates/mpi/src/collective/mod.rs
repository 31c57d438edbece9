//! Collective calls: which arguments matter on which rank. The algorithms are `rampion-coll`'s.
//!
//! Each collective is written once, and takes the [`Form`] in which it is to run.

mod form;
mod ledger;
mod movement;
mod reduction;

pub use form::{Blocking, Form, Nonblocking, Persistent};
pub(crate) use ledger::{Audit, Ledger};
pub use rampion_coll::{Blocks, reduce_local};

use crate::{Comm, Rank, Type};
use rampion_base::{Error, Result, error};
use rampion_coll::Root;
use rampion_datatype::Buffer;

/// A buffer argument. It may be garbage where it is not significant, so it is checked only when it is asked for.
pub trait Block {
    fn is_in_place(&self) -> bool;

    /// Fails for `MPI_IN_PLACE`.
    fn buffer(&self) -> Result<Buffer>;
}

/// The same for a buffer that has a block for each of several ranks.
pub trait BlockList {
    /// Whether the call's form gives all blocks one length.
    const IS_EVEN: bool;

    fn is_in_place(&self) -> bool;

    /// Fails for `MPI_IN_PLACE`.
    fn blocks(&self, count: usize) -> Result<Blocks>;
}

impl Type {
    /// `blocks` consecutive blocks of `count` elements.
    ///
    /// # Safety
    /// As for [`Blocks::even`].
    #[inline(always)]
    pub unsafe fn blocks(&self, base: *mut u8, count: usize, blocks: usize) -> Result<Blocks> {
        // SAFETY: the caller vouches for the memory. The first buffer is made only for its checks.
        unsafe {
            self.buffer(base, if blocks == 0 { 0 } else { count })?;
            Blocks::even(base, count, self, blocks)
        }
    }
}

impl Comm {
    #[inline(always)]
    fn root(&self, root: Rank) -> Result<Root> {
        match (root.below(self.addressees().len()), root) {
            (Some(rank), _) => Ok(Root::Rank(rank)),
            (_, Rank::Root) if self.is_inter() => Ok(Root::Here),
            (_, Rank::Null) if self.is_inter() => Ok(Root::Beside),
            _ => Err(self.bad_root(root)),
        }
    }

    #[cold]
    fn bad_root(&self, root: Rank) -> Error {
        let others = if self.is_inter() { "MPI_ROOT, MPI_PROC_NULL or a remote" } else { "a" };
        error!(
            Root,
            "root is {root}, but it must be {others} rank of {self}, from 0 to {}",
            self.addressees().len() - 1
        )
    }

    #[inline(always)]
    fn is_root(&self, root: Root) -> bool {
        root == if self.is_inter() { Root::Here } else { Root::Rank(self.rank()) }
    }

    /// This rank's own data in a call without a root, unless it is in place.
    #[inline(always)]
    fn unless_in_place(&self, data: &impl Block) -> Result<Option<Buffer>> {
        if data.is_in_place() && !self.is_inter() { Ok(None) } else { data.buffer().map(Some) }
    }

    /// The same in a call with a root. On an intercommunicator, the root's side has none.
    #[inline(always)]
    fn own_block(&self, data: &impl Block, root: Root) -> Result<Option<Buffer>> {
        match root {
            Root::Here | Root::Beside => Ok(None),
            _ if self.is_root(root) => self.unless_in_place(data),
            _ => data.buffer().map(Some),
        }
    }
}
