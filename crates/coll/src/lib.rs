//! Collective operations.
//!
//! A [`Team`] is some processes and a context. [`Team::call`] numbers the next collective, and each collective is an
//! `async fn` of that [`Call`]: a blocking call polls it on the stack, a nonblocking one hands it to the engine, and a
//! persistent one runs it again and again on a team of its own.
//!
//! Invariants:
//! - All members take their calls in the same order. The futures may then be polled in any order.
//! - Ranks may describe the same data by different types, so a choice that changes the messages depends only on packed
//!   lengths that all of them know.
//! - A reduction gives the same bits on every rank, and in every run with the same layout. One that does not commute
//!   is applied in rank order.
//! - A message of the wrong length or [`Stamp`] is an error that names both ranks.
//! - A buffer that only gives data is never written.
//! - A transfer ends or is dropped before the scratch memory that it uses.
//!
//! Where data to send is an `Option`, `None` is `MPI_IN_PLACE`. Costs are stated for `p` ranks and `n` bytes, as the
//! rounds on the longest path and the bytes that the busiest rank sends; `log` is to base two, rounded up.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod blocks;
mod call;
mod combine;
mod cube;
mod gather;
mod hosts;
mod inter;
mod members;
mod memory;
mod neighbourhood;
mod partition;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod select;
mod shared;
mod stamp;
mod team;
mod tiered;
mod tree;
mod values;

pub use blocks::Blocks;
pub use call::{Call, Root};
pub use combine::reduce_local;
pub use cube::split;
pub use members::Members;
pub use neighbourhood::Neighbourhood;
pub use stamp::{Collective, Stamp};
pub use team::{Team, derive_context};

#[cfg(test)]
mod tests;
