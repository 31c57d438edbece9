//! What a rank records for `mpiexec --profile`, and how its agent reads that.
//!
//! Invariants:
//! - A rank writes to a [`Record`] in memory that its agent has mapped too. The agent reads it once the rank has gone, so
//!   a rank that is killed loses at most the call that it was in.
//! - A record's size is fixed when it is made. A full timeline merges its shortest calls.
//! - No fast path knows of profiles. While one is on, the lock, sends and one-sided calls stay on their slow paths,
//!   which report here.
//! - The reader trusts nothing in a record, since a faulty program can write anywhere.

mod account;
mod record;
mod recorder;
mod timeline;

pub use account::{Account, Traffic};
pub use record::{Cost, Flow, Kind, Record, SIZE_CLASSES, bin_width};
pub use recorder::{clock, is_on, note_data, note_idle, note_message, set_running, start};
pub use timeline::Span;
