//! The receiving side. A poll looks at a few watched lanes and at the knocks of all other senders, so its cost
//! follows the peers that are talking and not the size of the host.

use super::outbox::Outbox;
use super::ring::{Consumer, SLOTS};
use super::segment::Segment;
use super::slot::{self, Piece};
use crate::bell::News;
use crate::contract::{Appetite, Peer, Sink};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const MAX_WATCHED: usize = 16;
/// A sender that waits for room watches the consumer's line, so each release may be a cache miss.
const SLOTS_PER_RELEASE: u64 = 32;
const BYTES_PER_RELEASE: usize = 4096;
const POLLS_PER_REVIEW: u32 = 1024;

struct Inlet {
    peer: Peer,
    consumer: Consumer,
    watched: bool,
    /// Whether anything came since the last review.
    active: bool,
}

pub struct Inbox {
    me: usize,
    inlets: Vec<Inlet>,
    watched: Vec<usize>,
    /// Lanes that are no longer watched, but that a sender may have written while it still thought so.
    cooling: Vec<usize>,
    /// The place in `watched` where the next poll starts, so that no sender starves another.
    turn: usize,
    polls: u32,
}

impl Inbox {
    pub fn new(me: usize, peers: impl Iterator<Item = Peer>) -> Self {
        let inlet = |peer| Inlet { peer, consumer: Consumer::default(), watched: false, active: false };
        Self { me, inlets: peers.map(inlet).collect(), watched: Vec::new(), cooling: Vec::new(), turn: 0, polls: 0 }
    }

    /// Returns whether anything was delivered.
    #[inline(always)]
    pub fn poll(&mut self, segment: &Segment, outbox: &Outbox, sink: &mut impl Sink) -> bool {
        let knocks = &segment.desk(self.me).knocks.0[..segment.ranks().div_ceil(64)];
        let mut delivered = false;
        self.polls = self.polls.wrapping_add(1);
        if knocks.iter().any(|word| word.load(Relaxed) != 0) {
            delivered |= self.answer_knocks(segment, sink);
        }
        if self.polls.is_multiple_of(POLLS_PER_REVIEW) {
            delivered |= self.review(segment, sink);
        }
        for _ in 0..self.watched.len() {
            self.turn = if self.turn + 1 < self.watched.len() { self.turn + 1 } else { 0 };
            match self.drain(segment, self.watched[self.turn], sink) {
                Some(Appetite::Enough) => {
                    outbox.expect_answer(segment, self.watched[self.turn]);
                    return true;
                }
                Some(Appetite::More) => delivered = true,
                None => {}
            }
        }
        delivered
    }

    /// Delivers a ring's worth at most. Returns nothing if the lane was empty.
    #[inline(always)]
    fn drain(&mut self, segment: &Segment, from: usize, sink: &mut impl Sink) -> Option<Appetite> {
        let (ring, inlet) = (&segment.lane(from, self.me).ring, &mut self.inlets[from]);
        let mut appetite = None;
        for count in 1..=SLOTS {
            let Some(line) = inlet.consumer.peek(ring) else { break };
            let (header, piece) = slot::decode(line);
            let (length, bytes) = match piece {
                Piece::Inline { ref words, len } => (len, &bytemuck::bytes_of(words)[..len]),
                Piece::Pooled { frame_length, offset, len } => {
                    // SAFETY: the range is in the sender's pool, and the sender leaves it alone until `release`.
                    (frame_length, unsafe { std::slice::from_raw_parts(segment.pool(from, offset, len), len) })
                }
            };
            appetite = Some(match header {
                Some(header) => sink.begin(inlet.peer, header, length, bytes),
                None => sink.resume(inlet.peer, bytes),
            });
            inlet.consumer.pop();
            if appetite == Some(Appetite::Enough) {
                break;
            }
            if bytes.len() >= BYTES_PER_RELEASE || count % SLOTS_PER_RELEASE == 0 {
                inlet.consumer.release(ring);
                segment.desk(from).bell.0.ring(News::Space);
            }
        }
        if appetite.is_some() {
            inlet.active = true;
            inlet.consumer.release(ring);
            segment.desk(from).bell.0.ring(News::Space);
        }
        appetite
    }

    /// For a lane that the next poll will not look at.
    #[inline(never)]
    fn drain_fully(&mut self, segment: &Segment, from: usize, sink: &mut impl Sink) -> bool {
        let mut delivered = false;
        for _ in 0..SLOTS {
            let Some(appetite) = self.drain(segment, from, sink) else { break };
            delivered = true;
            if appetite == Appetite::More {
                break;
            }
        }
        delivered
    }

    #[cold]
    fn answer_knocks(&mut self, segment: &Segment, sink: &mut impl Sink) -> bool {
        let mut delivered = false;
        for (index, word) in segment.desk(self.me).knocks.0[..segment.ranks().div_ceil(64)].iter().enumerate() {
            let mut knocks = if word.load(Relaxed) == 0 { 0 } else { word.swap(0, Acquire) };
            while knocks != 0 {
                let from = index * 64 + knocks.trailing_zeros() as usize;
                knocks &= knocks - 1;
                if !self.inlets[from].watched && self.watched.len() < MAX_WATCHED {
                    self.set_watched(segment, from, true);
                    self.watched.push(from);
                }
                delivered |= self.drain_fully(segment, from, sink);
            }
        }
        delivered
    }

    fn set_watched(&mut self, segment: &Segment, from: usize, watched: bool) {
        self.inlets[from].watched = watched;
        segment.lane(from, self.me).watched.0.store(watched.into(), Relaxed);
    }

    /// Makes room among the watched lanes once they are many, and catches what slipped past when it last did.
    #[cold]
    pub fn review(&mut self, segment: &Segment, sink: &mut impl Sink) -> bool {
        let mut delivered = false;
        for index in 0..self.cooling.len() {
            delivered |= self.drain_fully(segment, self.cooling[index], sink);
        }
        for index in (0..self.watched.len()).rev() {
            let from = self.watched[index];
            if !std::mem::take(&mut self.inlets[from].active) && self.watched.len() > MAX_WATCHED / 2 {
                self.set_watched(segment, from, false);
                self.watched.swap_remove(index);
                if !self.cooling.contains(&from) {
                    self.cooling.push(from);
                }
                delivered |= self.drain_fully(segment, from, sink);
            }
        }
        delivered
    }
}
