//! Safe wrappers for the Linux calls that Rampion needs.

pub mod cross_memory;
pub mod idleness;
pub mod lock;
pub mod marks;
pub mod memory;
pub mod polling;
pub mod signals;
pub mod stack;
pub mod thread;

pub mod affinity;
pub mod topology;
