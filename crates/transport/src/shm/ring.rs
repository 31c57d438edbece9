//! A queue of one-line slots from one rank to another.
//!
//! A slot's first word carries the lap on which it was written, so the consumer polls the very line that brings the
//! data, and the producer reads the consumer's position only when the ring looks full. While each slot is an answer, it
//! announces that the next will have [spares](rampion_os::polling), which take up places in the ring.

use crate::sync::{Apart, AtomicU64};
use rampion_os::memory::{prefetch, prefetch_for_write};
use rampion_os::polling::{SPARES, misses, shuffle, spread};
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::Ordering::{Acquire, Release};

pub const SLOTS: u64 = if cfg!(loom) { 4 } else { 128 };

/// In a first word, beside the lap.
const ANNOUNCES_SPARES: u64 = 1 << 31;

/// Owning slots early keeps a stream's cache misses out of the store buffer, where they would be taken one by one.
const PREFETCH_AHEAD: u64 = 8;
/// How far ahead the consumer of a stream reads. Any further, and it would take those lines back.
const READ_AHEAD: u64 = PREFETCH_AHEAD / 2;

/// What a slot holds besides its first word, of which the low byte and bit 31 are the ring's.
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

// SAFETY: a body is the producer's until its first word is stored, and the consumer's until it pops the slot, after
// which it reads neither that nor its spares.
unsafe impl Sync for Ring {}

impl Ring {
    #[inline(always)]
    fn slot(&self, position: u64) -> &Slot {
        &self.slots[spread(position, SLOTS)]
    }

    #[inline(always)]
    fn line(&self, position: u64) -> *const u8 {
        std::ptr::from_ref(self.slot(position)).cast()
    }
}

#[inline(always)]
fn lap(position: u64) -> u8 {
    (position / SLOTS + 1) as u8
}

/// Of the slot that starts here, if `copy` is zero, or else of one of its spares.
#[inline(always)]
fn position(start: u64, spares: u64, copy: u64) -> u64 {
    if spares == 0 { start } else { start + (copy ^ shuffle(start)) }
}

#[derive(Default)]
pub struct Producer {
    produced: u64,
    consumed: u64,
    /// Of the next slot.
    spares: u64,
    /// Whether it will be an answer, and whether the last one was.
    is_answering: bool,
    has_answered: bool,
}

impl Producer {
    #[inline(always)]
    pub fn has_room(&mut self, ring: &Ring) -> bool {
        let fits = |producer: &Self| producer.produced + producer.spares - producer.consumed < SLOTS;
        fits(self) || {
            std::hint::cold_path();
            self.look_again(ring) && fits(self)
        }
    }

    /// Fills the next slot and its spares, each by a call of `write`, which gives the first word. There must be room.
    #[inline(always)]
    pub fn push(&mut self, ring: &Ring, write: impl Fn(&mut Body) -> u64) {
        let (start, copies) = (self.produced, self.spares);
        assert!(start + copies - self.consumed < SLOTS);
        // Spares may not crowd out frames for a consumer that is away.
        let converses = self.is_answering && self.has_answered && start - self.consumed <= SLOTS / 2;
        let (spares, announcement) = if converses { (SPARES, ANNOUNCES_SPARES) } else { (0, 0) };
        (self.produced, self.spares) = (start + copies + 1, spares);
        self.has_answered = std::mem::take(&mut self.is_answering);
        for position in (0..copies + 1).map(|copy| position(start, copies, copy)) {
            let slot = ring.slot(position);
            // SAFETY: the consumer has released the slot, and takes it again only once the first word is stored.
            let first_word = write(unsafe { &mut *slot.body.get() });
            slot.first.store(first_word | announcement | u64::from(lap(position)), Release);
            prefetch_for_write(ring.line(position + PREFETCH_AHEAD));
        }
        if self.has_answered && self.produced - self.consumed > SLOTS / 2 {
            self.look_again(ring);
        }
    }

    #[inline(always)]
    pub fn set_answering(&mut self, is_answering: bool) {
        self.is_answering = is_answering;
    }

    /// Starts to take over the line of the next slot.
    #[inline(always)]
    pub fn prefetch(&self, ring: &Ring) {
        prefetch_for_write(ring.line(position(self.produced, self.spares, 0)));
    }

    /// A consumer that catches up with a stream reads ahead, and so takes the lines of the next slots. Left to the
    /// stores, those would come back one by one, and the consumer would catch up again.
    #[inline(always)]
    pub fn regain_lead(&self, ring: &Ring) {
        if !self.has_answered {
            (1..READ_AHEAD).for_each(|ahead| prefetch_for_write(ring.line(self.produced + ahead)));
        }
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
    /// Of the next slot.
    spares: u64,
    /// How many of those have not been looked at in vain.
    looks: Cell<u64>,
}

impl Consumer {
    #[inline(always)]
    pub fn peek<'a>(&'a self, ring: &'a Ring) -> Option<(u64, &'a Body)> {
        let (looks, position) = (self.looks.get(), position(self.consumed, self.spares, self.looks.get()));
        let (slot, lap) = (ring.slot(position), lap(position));
        let first_word = slot.first.load(Acquire);
        if first_word as u8 == lap {
            // SAFETY: the producer has pushed the slot, and takes it again only after `pop`, which ends this borrow.
            return Some((first_word, unsafe { &*slot.body.get() }));
        }
        if looks > 0 {
            self.looks.set(looks - misses(first_word as u8, lap));
        }
        None
    }

    #[inline(always)]
    pub fn consumed(&self) -> u64 {
        self.consumed
    }

    /// Starts to fetch the slot after this one.
    #[inline(always)]
    pub fn prefetch_next(&self, ring: &Ring) {
        prefetch(ring.line(self.consumed + self.spares + 1));
    }

    /// Starts to fetch the next few slots, or unless the reading `is_new`, only the last of them.
    #[inline(always)]
    pub fn read_ahead(&self, ring: &Ring, is_new: bool) {
        let fetch = |ahead: u64| prefetch(ring.line(self.consumed + ahead));
        if self.spares > 0 {
            return;
        }
        if is_new {
            (1..READ_AHEAD).for_each(fetch);
        }
        fetch(READ_AHEAD);
    }

    /// Finishes with the slot that has this first word.
    #[inline(always)]
    pub fn pop(&mut self, first_word: u64) {
        self.consumed += self.spares + 1;
        self.spares = if first_word & ANNOUNCES_SPARES == 0 { 0 } else { SPARES };
        self.looks.set(self.spares);
    }

    /// Hands back the slots that have been popped, and whatever they pointed to.
    #[inline(always)]
    pub fn release(&self, ring: &Ring) {
        ring.consumed.0.store(self.consumed, Release);
    }
}

#[cfg(all(test, not(loom)))]
#[test]
fn answers_have_spares_only_while_the_ring_is_half_empty() {
    let ring = Ring { consumed: Apart::default(), slots: std::array::from_fn(|_| Slot::default()) };
    let (mut producer, mut consumer) = (Producer::default(), Consumer::default());
    let mut answer = |number: u64| {
        producer.set_answering(true);
        producer.has_room(&ring).then(|| producer.push(&ring, |_| number << 32)).map(|()| producer.spares)
    };
    let mut take = |early_looks| {
        let (first_word, _) = consumer.peek(&ring).unwrap();
        consumer.pop(first_word);
        consumer.release(&ring);
        (0..early_looks).for_each(|_| assert!(consumer.peek(&ring).is_none()));
        first_word >> 32
    };
    for number in 0..1000 {
        assert_eq!((answer(number), take(number % 6)), (Some(if number == 0 { 0 } else { SPARES }), number));
    }
    let unread = (0..).take_while(|&number| answer(number).is_some()).count() as u64;
    assert!(unread > SLOTS / 2 && (0..unread).all(|number| take(0) == number), "{unread} fit");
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
                    producer.set_answering(true);
                    while !producer.has_room(&their_ring) {
                        loom::thread::yield_now();
                    }
                    // SAFETY: loom fails the model if this access races.
                    their_payloads[number as usize % 2].with_mut(|payload| unsafe { *payload = number });
                    producer.push(&their_ring, |body| {
                        *body = [number; 7];
                        number << 8
                    });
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
                assert_eq!((u64::from((first_word >> 8) as u8), body), (number, [number; 7]));
                // SAFETY: loom fails the model if this access races.
                assert_eq!(payloads[number as usize % 2].with(|payload| unsafe { *payload }), number);
                consumer.pop(first_word);
                consumer.release(&ring);
            }
        });
    }
}
