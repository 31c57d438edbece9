//! Files that a team of processes reads and writes together.
//!
//! A [`View`] turns a stretch of a rank's data into its *places*: a [`Buffer`](rampion_datatype::Buffer) whose
//! addresses are offsets in the file. A [`SharedFile`] moves the packed bytes of a buffer in memory to or from such
//! places, alone or in a collective call. This crate knows no elementary types, data representations or requests.
//!
//! Invariants:
//! - A write changes its places and no other byte. Nothing is read in order to be written back.
//! - An access needs a bounded amount of memory, beside the description of its layout.
//! - The caches of two hosts know nothing of each other. Whenever one rank moves bytes for another, or the standard
//!   promises that one sees another's, the writer flushes and the reader drops what it had cached.
//! - A failure of the file system never ends a protocol early, so it leaves no rank waiting.
//! - System calls on the file run outside the lock.

mod collective;
mod coverage;
mod file;
mod hints;
mod independent;
mod registry;
mod storage;
mod two_phase;
mod view;

pub use file::{Mode, SharedFile};
pub use hints::Hints;
pub use storage::delete;
pub use view::View;

use rampion_datatype::Buffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// One rank's read or write. Both buffers have the same length.
#[derive(Clone)]
pub struct Access {
    pub direction: Direction,
    pub places: Buffer,
    /// Valid until the access has ended.
    pub memory: Buffer,
}
