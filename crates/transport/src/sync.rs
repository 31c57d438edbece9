//! The atomics of the lock-free protocols, which loom's replace when they are model-checked.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Keeps a value away from its neighbours. Processors fetch cache lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);
