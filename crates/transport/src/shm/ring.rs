//! A queue of one-line slots from one rank to another.
//!
//! A slot's first word carries the lap on which it was written, so the consumer polls the very line that brings the
//! data, and the producer reads the consumer's position only when the ring looks full.

use crate::sync::{Apart, AtomicU64};
use rampion_os::memory::{prefetch, prefetch_for_write};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Release};

pub const SLOTS: u64 = if cfg!(loom) { 2 } else { 128 };

/// Owning slots early keeps a stream's cache misses out of the store buffer, where they would be taken one by one.
const PREFETCH_AHEAD: u64 = 8;
/// How far ahead the consumer of a stream reads. Any further, and it would take those lines back.
const READ_AHEAD: u64 = PREFETCH_AHEAD / 2;
/// Consecutive slots lie this far apart, which keeps the consumer's own prefetcher from doing so.
const STRIDE: u64 = 27;

/// What a slot holds besides its first word, of which the low byte is the ring's.
pub type Body = [u64; 7];

#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    first: AtomicU64,
    body: UnsafeCell<Body>,
}

/// All zeroes is an empty ring. It has one [`Producer`] and one [`Consumer`].
#[repr(C)]
pub struct Ring {
    consumed: Apart<AtomicU64>,
    slots: [Slot; SLOTS as usize],
}

// SAFETY: a body is the producer's until its first word is stored, and the consumer's until it is released.
unsafe impl Sync for Ring {}

impl Ring {
    #[inline(always)]
    fn slot(&self, position: u64) -> &Slot {
        &self.slots[(position.wrapping_mul(STRIDE) % SLOTS) as usize]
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
    /// The next slot to write, if there is room.
    #[inline(always)]
    pub fn vacancy<'a>(&'a mut self, ring: &'a Ring) -> Option<&'a mut Body> {
        if self.produced - self.consumed == SLOTS {
            std::hint::cold_path();
            self.look_again(ring).then_some(())?;
        }
        // SAFETY: the consumer has released the slot, and takes it again only after `push`, which ends this borrow.
        Some(unsafe { &mut *ring.slot(self.produced).body.get() })
    }

    /// Call only after `vacancy`.
    #[inline(always)]
    pub fn push(&mut self, ring: &Ring, first_word: u64) {
        let position = self.produced;
        self.produced += 1;
        ring.slot(position).first.store(first_word | u64::from(lap(position)), Release);
        prefetch_for_write(std::ptr::from_ref(ring.slot(position + PREFETCH_AHEAD)).cast());
    }

    /// Starts to take over the line of the next slot.
    #[inline(always)]
    pub fn prefetch(&self, ring: &Ring) {
        prefetch_for_write(std::ptr::from_ref(ring.slot(self.produced)).cast());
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
    pub fn peek<'a>(&'a self, ring: &'a Ring) -> Option<(u64, &'a Body)> {
        let slot = ring.slot(self.consumed);
        let first_word = slot.first.load(Acquire);
        // SAFETY: the producer has pushed the slot, and takes it again only after `pop`, which ends this borrow.
        (first_word as u8 == lap(self.consumed)).then(|| (first_word, unsafe { &*slot.body.get() }))
    }

    #[inline(always)]
    pub fn consumed(&self) -> u64 {
        self.consumed
    }

    /// Starts to fetch the slot after this one.
    #[inline(always)]
    pub fn prefetch_next(&self, ring: &Ring) {
        prefetch(std::ptr::from_ref(ring.slot(self.consumed + 1)).cast());
    }

    /// Starts to fetch the next few slots, or unless the reading `is_new`, only the last of them.
    #[inline(always)]
    pub fn read_ahead(&self, ring: &Ring, is_new: bool) {
        let fetch = |ahead: u64| prefetch(std::ptr::from_ref(ring.slot(self.consumed + ahead)).cast());
        if is_new {
            (1..READ_AHEAD).for_each(fetch);
        }
        fetch(READ_AHEAD);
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
                    while producer.vacancy(&their_ring).map(|body| *body = [number; 7]).is_none() {
                        loom::thread::yield_now();
                    }
                    // SAFETY: loom fails the model if this access races.
                    their_payloads[number as usize % 2].with_mut(|payload| unsafe { *payload = number });
                    producer.push(&their_ring, number << 8);
                }
            });
            let mut consumer = Consumer::default();
            for number in 1..=3 {
                let (first_word, body) = loop {
                    match consumer.peek(&ring) {
                        Some((first_word, body)) => break (first_word, *body),
                        None => loom::thread::yield_now(),
                    }
                };
                assert_eq!((first_word >> 8, body), (number, [number; 7]));
                // SAFETY: loom fails the model if this access races.
                assert_eq!(payloads[number as usize % 2].with(|payload| unsafe { *payload }), number);
                consumer.pop();
                consumer.release(&ring);
            }
        });
    }
}
