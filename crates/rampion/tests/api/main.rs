//! The crate as its users see it. Each test starts its own ranks.

mod collectives;
mod ending;
mod messages;
mod requests;
mod storage;
#[cfg(feature = "shared")]
mod with_c;

use rampion::{Data, ErrorClass, Result};
use std::fmt::Debug;

/// Rust reorders these fields, and pads them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Particle {
    kind: u8,
    position: [f64; 2],
    charge: i16,
}

fn particle(number: usize) -> Particle {
    Particle { kind: number as u8, position: [number as f64, 0.5], charge: -(number as i16 % 100) }
}

#[track_caller]
fn refused<T: Debug>(result: Result<T>, class: ErrorClass, words: &str) {
    let error = result.unwrap_err();
    assert!(error.class() == class && error.to_string().contains(words), "{error:?}");
}
