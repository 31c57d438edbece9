//! The receiving side. A poll looks at a few watched lanes and at the knocks of all other senders, so its cost
//! follows the peers that are talking and not the size of the host.

use super::outbox::Outbox;
use super::ring::{Body, Consumer, SLOTS};
use super::segment::{Desk, Lane, Mapped, Segment};
use super::shuttles::Shuttles;
use super::slot::{self, Piece, Pooled};
use crate::bell::News;
use crate::contract::{Appetite, Peer, Sink};
use rampion_os::memory::Lines;
use rampion_os::polling::SPARES;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const MAX_WATCHED: usize = 16;
/// Each lane has a page of its own, which costs a TLB miss after every context switch.
const MAX_WATCHED_IF_CROWDED: usize = 4;
/// A sender that waits for room watches the consumer's line, so each release may be a cache miss.
const SLOTS_PER_RELEASE: u64 = 32;
const BYTES_PER_RELEASE: usize = 4096;
/// Answers, such as credit, wait until the poll is over.
const BYTES_PER_DRAIN: usize = 256 << 10;
/// After a longer piece, the next slots are probably still being written.
const LONGEST_READ_AHEAD: usize = 512;
/// Reading ahead of a sender takes away the lines that it is about to write. But while the receiver misses the cache
/// so many times, a sender with more to say gets well ahead.
const SLOTS_BEFORE_READING_AHEAD: u64 = 3;
const POLLS_PER_REVIEW: u32 = 1024;
/// The longest frame whose lines are polled along with its slot.
const LONGEST_EXPECTED: usize = 8192;

struct Inlet {
    peer: Peer,
    lane: Mapped<Lane>,
    /// The sender's.
    desk: Mapped<Desk>,
    segment: Rc<Segment>,
    shuttles: Rc<Shuttles>,
    consumer: Consumer,
    watched: bool,
    /// Whether anything came since the last review.
    active: bool,
    /// Where another frame like the last would be in the pool.
    likely: Cell<Lines>,
}

impl Inlet {
    #[inline(always)]
    fn has_news(&self) -> bool {
        self.consumer.peek(&self.lane.ring).is_some()
    }

    /// Delivers a ring's worth at most.
    #[inline(never)]
    fn drain(&mut self, sink: &mut impl Sink) -> Appetite {
        let (ring, start, mut appetite) = (&self.lane.ring, self.consumer.consumed(), Appetite::More);
        let (mut allowance, mut is_new) = (BYTES_PER_DRAIN, true);
        while let Some((first_word, body)) = self.consumer.peek(ring) {
            let bytes;
            (appetite, bytes) = match slot::read(first_word, body) {
                (Some(header), Piece::Inline(bytes)) => (sink.begin(self.peer, header, bytes.len(), bytes), 0),
                _ => self.deliver_any(first_word, body, sink),
            };
            self.consumer.pop(first_word);
            if appetite == Appetite::Enough || self.consumer.consumed() >= start + SLOTS {
                break;
            }
            if bytes <= LONGEST_READ_AHEAD && self.consumer.consumed() >= start + SLOTS_BEFORE_READING_AHEAD {
                self.consumer.read_ahead(ring, std::mem::take(&mut is_new));
            }
            if bytes >= BYTES_PER_RELEASE {
                let Some(rest) = allowance.checked_sub(bytes) else { break };
                allowance = rest;
                self.release();
            } else if self.consumer.consumed().is_multiple_of(SLOTS_PER_RELEASE) {
                self.release();
            }
        }
        self.active = true;
        self.release();
        appetite
    }

    /// Also returns the length of the piece.
    #[inline(never)]
    fn deliver_any(&self, first_word: u64, body: &Body, sink: &mut impl Sink) -> (Appetite, usize) {
        let (header, piece) = slot::read(first_word, body);
        let (length, bytes) = match piece {
            Piece::Inline(bytes) => (bytes.len(), bytes),
            Piece::Pooled(Pooled { frame_length, offset, len, hands_over }) => {
                let start = self.segment.piece(offset, len);
                if hands_over {
                    self.shuttles.keep(offset);
                }
                if len < frame_length {
                    self.consumer.prefetch_next(&self.lane.ring);
                } else if len <= LONGEST_EXPECTED && !hands_over {
                    self.likely.set(Lines::of(start.wrapping_add(len.next_multiple_of(64)), len));
                }
                // SAFETY: the range is mapped. The sender leaves it alone until `release`, and no sink sends.
                (frame_length, unsafe { std::slice::from_raw_parts(start, len) })
            }
        };
        let appetite = match header {
            Some(header) => sink.begin(self.peer, header, length, bytes),
            None => sink.resume(self.peer, bytes),
        };
        (appetite, bytes.len())
    }

    #[inline(always)]
    fn release(&self) {
        self.consumer.release(&self.lane.ring);
        self.desk.bell.0.ring(News::Space);
    }

    /// For a lane that the next poll will not look at. Returns whether anything was delivered.
    fn drain_fully(&mut self, sink: &mut impl Sink) -> bool {
        let start = self.consumer.consumed();
        while self.has_news() && self.consumer.consumed() < start + SLOTS {
            self.drain(sink);
        }
        self.consumer.consumed() > start
    }

    fn set_watched(&mut self, watched: bool) {
        self.watched = watched;
        self.lane.watched.0.store(watched.into(), Relaxed);
    }
}

pub struct Inbox {
    desk: Mapped<Desk>,
    inlets: Box<[Inlet]>,
    watched: Vec<usize>,
    crowded: bool,
    /// Polling these too lets a frame's data cross beside its slot, and not after it.
    expected: Lines,
    /// Lanes that are no longer watched, but that a sender may have written while it still thought so.
    cooling: Vec<usize>,
    /// The place in `watched` where the next poll starts, so that no sender starves another.
    turn: usize,
    polls: u32,
}

impl Inbox {
    pub fn new(
        segment: &Rc<Segment>,
        me: usize,
        peers: impl Iterator<Item = (Peer, Rc<Shuttles>)>,
        crowded: bool,
    ) -> Self {
        let inlet = |(from, (peer, shuttles))| Inlet {
            peer,
            lane: segment.lane(from, me),
            desk: segment.desk(from),
            segment: segment.clone(),
            shuttles,
            consumer: Consumer::default(),
            watched: false,
            active: false,
            likely: Cell::default(),
        };
        let inlets = peers.enumerate().map(inlet).collect();
        Self {
            desk: segment.desk(me),
            inlets,
            watched: Vec::new(),
            crowded,
            expected: Lines::default(),
            cooling: Vec::new(),
            turn: 0,
            polls: 0,
        }
    }

    fn most_watched(&self) -> usize {
        if self.crowded { MAX_WATCHED_IF_CROWDED } else { MAX_WATCHED }
    }

    /// Returns whether anything was delivered.
    #[inline(always)]
    pub fn poll(&mut self, outbox: &mut Outbox, sink: &mut impl Sink) -> bool {
        let knocks = &self.desk.knocks.0[..self.inlets.len().div_ceil(64)];
        let mut delivered = false;
        self.polls = self.polls.wrapping_add(1);
        if knocks.iter().any(|word| word.load(Relaxed) != 0) {
            delivered |= self.answer_knocks(outbox, sink);
        }
        if self.polls.is_multiple_of(POLLS_PER_REVIEW) {
            delivered |= self.review(sink);
        }
        self.expected.prefetch();
        for _ in 0..self.watched.len() {
            self.turn = if self.turn + 1 < self.watched.len() { self.turn + 1 } else { 0 };
            let from = self.watched[self.turn];
            if self.inlets[from].has_news() {
                delivered = true;
                self.expected = Lines::default();
                outbox.note_arrival(from);
                if self.inlets[from].drain(sink) == Appetite::Enough {
                    outbox.expect_answer(from);
                    if !self.crowded {
                        self.expected = self.inlets[from].likely.take();
                    }
                    break;
                }
            }
        }
        delivered
    }

    /// For a sender that may have died between writing a slot and writing its spares, or knocking.
    pub fn drain(&mut self, from: usize, sink: &mut impl Sink) {
        for _ in 0..=SPARES {
            self.inlets[from].drain_fully(sink);
        }
    }

    #[cold]
    fn answer_knocks(&mut self, outbox: &mut Outbox, sink: &mut impl Sink) -> bool {
        let mut delivered = false;
        for (index, word) in self.desk.knocks.0[..self.inlets.len().div_ceil(64)].iter().enumerate() {
            let mut knocks = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) };
            while knocks != 0 {
                let from = index * 64 + knocks.trailing_zeros() as usize;
                knocks &= knocks - 1;
                outbox.note_arrival(from);
                if !self.inlets[from].watched && self.watched.len() < self.most_watched() {
                    self.inlets[from].set_watched(true);
                    self.watched.push(from);
                }
                delivered |= self.inlets[from].drain_fully(sink);
            }
        }
        delivered
    }

    /// Makes room among the watched lanes once they are many, and catches what slipped past when it last did.
    #[cold]
    pub fn review(&mut self, sink: &mut impl Sink) -> bool {
        let mut delivered = false;
        self.expected = Lines::default();
        for &from in &self.cooling {
            delivered |= self.inlets[from].drain_fully(sink);
        }
        for index in (0..self.watched.len()).rev() {
            let from = self.watched[index];
            if !std::mem::take(&mut self.inlets[from].active) && self.watched.len() > self.most_watched() / 2 {
                self.inlets[from].set_watched(false);
                self.watched.swap_remove(index);
                if !self.cooling.contains(&from) {
                    self.cooling.push(from);
                }
                delivered |= self.inlets[from].drain_fully(sink);
            }
        }
        delivered
    }
}
