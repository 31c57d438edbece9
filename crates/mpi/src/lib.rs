//! MPI's objects and rules. Each operation is one typed function, which the C, Fortran and Rust interfaces all call.
//!
//! Invariants:
//! - Every object is used and dropped under [`rampion_os::lock`].
//! - No borrow is live during a wait or a call to the program, since either may let another thread in. A closure that
//!   calls the program lets go of the lock by itself.
//! - Nothing here knows a handle or a constant's value in an ABI.
//! - A [`Buffer`](rampion_datatype::Buffer)'s maker vouches for its memory until the operation on it is complete.

mod attributes;
mod buffered;
pub mod collective;
mod comm;
mod context;
mod datatype;
mod dynamic;
mod errhandler;
mod event;
mod faults;
pub mod file;
mod group;
mod hardware;
mod info;
mod memory;
mod message;
mod op;
pub mod pack;
mod partitioned;
mod picture;
mod point_to_point;
mod probe;
mod process;
mod profile;
pub mod request;
mod session;
pub mod topology;
pub mod window;
mod world;

pub use attributes::{Attributes, Builtin, HasAttributes, Keyval};
pub use buffered::{Attachment, SendBuffer};
pub use comm::{Comm, SplitType};
pub use context::Context;
pub use datatype::Type;
pub use dynamic::Launch;
pub use errhandler::Errhandler;
pub use event::Event;
pub use group::{Group, Likeness};
pub use hardware::hardware_resources;
pub use info::Info;
pub use message::Message;
pub use op::Op;
pub use point_to_point::{FROM_NOBODY, PROC_NULL, Rank, SendMode, TAG_UB, Tag};
pub use process::{Process, abort, processor_name, wtick, wtime};
pub use rampion_engine::{ANY, Outcome, Status};
pub use request::Request;
pub use session::Session;
pub use world::{Stage, ThreadLevel, World};
