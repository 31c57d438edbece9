//! A queue of one-line slots from one rank to another.
//!
//! A slot's first word carries the lap on which it was written, so the consumer polls the very line that brings the
//! data, and the producer reads the consumer's position only when the ring looks full.

use crate::sync::{Apart, AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const SLOTS: u64 = if cfg!(loom) { 2 } else { 128 };

/// Owning slots early keeps a stream's cache misses out of the store buffer, where they would be taken one by one.
const PREFETCH_AHEAD: u64 = 8;

/// A slot's contents. The low byte of the first word is the ring's.
pub type Line = [u64; 8];

#[derive(Default)]
#[repr(C, align(64))]
struct Slot([AtomicU64; 8]);

/// All zeroes is an empty ring.
#[repr(C)]
pub struct Ring {
    consumed: Apart<AtomicU64>,
    slots: [Slot; SLOTS as usize],
}

impl Ring {
    #[inline(always)]
    fn slot(&self, position: u64) -> &[AtomicU64; 8] {
        &self.slots[(position % SLOTS) as usize].0
    }
}

#[inline(always)]
fn lap(position: u64) -> u8 {
    (position / SLOTS + 1) as u8
}

#[derive(Default)]
pub struct Producer {
    produced: u64,
    consumed: u64,
}

impl Producer {
    #[inline(always)]
    pub fn has_room(&mut self, ring: &Ring) -> bool {
        self.produced - self.consumed < SLOTS || self.produced - self.consumed(ring) < SLOTS
    }

    /// Call only after `has_room`.
    #[inline(always)]
    pub fn push(&mut self, ring: &Ring, line: Line) {
        let slot = ring.slot(self.produced);
        for word in 1..8 {
            slot[word].store(line[word], Relaxed);
        }
        slot[0].store(line[0] | u64::from(lap(self.produced)), Release);
        self.produced += 1;
        self.prefetch(ring, PREFETCH_AHEAD);
    }

    /// Starts to take over the line of the slot that is `ahead` of the next.
    #[inline(always)]
    pub fn prefetch(&self, ring: &Ring, ahead: u64) {
        rampion_os::memory::prefetch_for_write(std::ptr::from_ref(ring.slot(self.produced + ahead)).cast());
    }

    pub fn produced(&self) -> u64 {
        self.produced
    }

    /// Returns whether the consumer has moved on since the last look.
    #[inline]
    pub fn look_again(&mut self, ring: &Ring) -> bool {
        let known = self.consumed;
        self.consumed(ring) != known
    }

    /// How many slots the consumer has finished with. Costs a cache miss.
    #[inline]
    pub fn consumed(&mut self, ring: &Ring) -> u64 {
        self.consumed = ring.consumed.0.load(Acquire);
        self.consumed
    }
}

#[derive(Default)]
pub struct Consumer {
    consumed: u64,
}

impl Consumer {
    #[inline(always)]
    pub fn peek(&self, ring: &Ring) -> Option<Line> {
        let slot = ring.slot(self.consumed);
        let first = slot[0].load(Acquire);
        (first as u8 == lap(self.consumed))
            .then(|| std::array::from_fn(|word| if word == 0 { first } else { slot[word].load(Relaxed) }))
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.consumed += 1;
    }

    /// Hands back the slots that have been popped, and whatever they pointed to.
    #[inline(always)]
    pub fn release(&self, ring: &Ring) {
        ring.consumed.0.store(self.consumed, Release);
    }
}

#[cfg(all(test, loom))]
mod models {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    /// Each slot stands for a payload outside the ring, which loom checks for races as the ring wraps.
    #[test]
    fn slots_and_payloads_arrive_in_order() {
        loom::model(|| {
            let ring = Arc::new(Ring { consumed: Apart::default(), slots: Default::default() });
            let payloads = Arc::new([UnsafeCell::new(0), UnsafeCell::new(0)]);
            let (their_ring, their_payloads) = (ring.clone(), payloads.clone());
            loom::thread::spawn(move || {
                let mut producer = Producer::default();
                for number in 1..=3 {
                    while !producer.has_room(&their_ring) {
                        loom::thread::yield_now();
                    }
                    // SAFETY: loom fails the model if this access races.
                    their_payloads[number as usize % 2].with_mut(|payload| unsafe { *payload = number });
                    producer.push(&their_ring, [number << 8; 8]);
                }
            });
            let mut consumer = Consumer::default();
            for number in 1..=3 {
                let line = loop {
                    match consumer.peek(&ring) {
                        Some(line) => break line,
                        None => loom::thread::yield_now(),
                    }
                };
                assert_eq!(line.map(|word| word >> 8), [number; 8]);
                // SAFETY: loom fails the model if this access races.
                assert_eq!(payloads[number as usize % 2].with(|payload| unsafe { *payload }), number);
                consumer.pop();
                consumer.release(&ring);
            }
        });
    }
}
