//! The sending side: frames are cut into pieces, which go through the sender's pool unless they fit a slot.
//!
//! The pool is lent to lanes a chunk at a time, and no lane may hold many, so a receiver that is away cannot starve
//! the others. With no chunk to be had, pieces travel in the slots themselves.

use super::ring::Producer;
use super::segment::{Lane, POOL_BYTES, Segment};
use super::slot::{self, Inline, Piece};
use crate::bell::News;
use crate::contract::{Cursor, Header, SHORT, Sent};
use crate::sync::fence;
use rampion_datatype::Buffer;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

const CHUNK_BYTES: usize = 32 << 10;
const CHUNKS_PER_LANE: usize = 8;

struct Chunk {
    start: usize,
    /// The chunk is free once the receiver has consumed this many slots.
    busy_until: u64,
}

#[derive(Default)]
struct Outlet {
    producer: Producer,
    /// Oldest first. The last has `room` bytes left.
    chunks: VecDeque<Chunk>,
    room: usize,
}

pub struct Outbox {
    me: usize,
    crowded: bool,
    outlets: Vec<Outlet>,
    /// The most recently used comes out first, which keeps the pool's touched part small.
    free_chunks: Vec<usize>,
}

impl Outbox {
    pub fn new(me: usize, ranks: usize, crowded: bool) -> Self {
        let outlets = std::iter::repeat_with(Outlet::default).take(ranks).collect();
        Self { me, crowded, outlets, free_chunks: (0..POOL_BYTES).step_by(CHUNK_BYTES).rev().collect() }
    }

    #[inline(always)]
    pub fn send(&mut self, segment: &Segment, to: usize, header: &Header, payload: &Buffer, at: &mut Cursor) -> Sent {
        let len = payload.len();
        if len > SHORT {
            return self.send_pieces(segment, to, header, payload, at);
        }
        let (lane, producer) = (segment.lane(self.me, to), &mut self.outlets[to].producer);
        if !producer.has_room(&lane.ring) {
            return Sent::Retry;
        }
        producer.push(&lane.ring, slot::encode(Some(header), inline_piece(payload, 0, len)));
        self.announce(segment, lane, to);
        Sent::Done
    }

    /// The cursor is zero until the header has gone, and then one more than the bytes that have.
    fn send_pieces(
        &mut self,
        segment: &Segment,
        to: usize,
        header: &Header,
        payload: &Buffer,
        at: &mut Cursor,
    ) -> Sent {
        let (lane, frame_length) = (segment.lane(self.me, to), payload.len());
        let stride = self.piece_length(frame_length);
        while at.0 <= frame_length {
            let (header, sent) = (Some(header).filter(|_| at.0 == 0), at.0.saturating_sub(1));
            let len = stride.min(frame_length - sent);
            let outlet = &mut self.outlets[to];
            if !outlet.producer.has_room(&lane.ring) {
                return Sent::Retry;
            }
            let (piece, len) = match self.reserve(segment, to, len) {
                Some(offset) => {
                    // SAFETY: `reserve` gave this range of our own pool to this piece alone.
                    unsafe { payload.pack(sent, segment.pool(self.me, offset, len), len) };
                    (Piece::Pooled { frame_length, offset, len }, len)
                }
                None if !self.outlets[to].chunks.is_empty() => return Sent::Retry,
                None if header.is_some() => (Piece::Pooled { frame_length, offset: 0, len: 0 }, 0),
                None => (inline_piece(payload, sent, len.min(SHORT)), len.min(SHORT)),
            };
            self.outlets[to].producer.push(&lane.ring, slot::encode(header, piece));
            self.announce(segment, lane, to);
            at.0 = 1 + sent + len;
        }
        Sent::Done
    }

    /// Short pieces let the receiver start sooner; long ones cost fewer slots.
    fn piece_length(&self, frame_length: usize) -> usize {
        match frame_length {
            _ if self.crowded => CHUNK_BYTES,
            ..=32768 => 4096,
            _ => 16384,
        }
    }

    /// Finds `len` bytes of the pool for the lane's next slot.
    #[inline]
    fn reserve(&mut self, segment: &Segment, to: usize, len: usize) -> Option<usize> {
        let len = len.next_multiple_of(64);
        if self.outlets[to].room < len {
            self.take_chunk(segment, to)?;
        }
        let outlet = &mut self.outlets[to];
        let chunk = outlet.chunks.back_mut()?;
        chunk.busy_until = outlet.producer.produced() + 1;
        outlet.room -= len;
        Some(chunk.start + CHUNK_BYTES - outlet.room - len)
    }

    fn take_chunk(&mut self, segment: &Segment, to: usize) -> Option<()> {
        self.reclaim(segment, to);
        if self.outlets[to].chunks.len() == CHUNKS_PER_LANE {
            return None;
        }
        if self.free_chunks.is_empty() {
            (0..self.outlets.len()).for_each(|other| self.reclaim(segment, other));
        }
        let outlet = &mut self.outlets[to];
        outlet.chunks.push_back(Chunk { start: self.free_chunks.pop()?, busy_until: 0 });
        outlet.room = CHUNK_BYTES;
        Some(())
    }

    fn reclaim(&mut self, segment: &Segment, to: usize) {
        let outlet = &mut self.outlets[to];
        if outlet.chunks.is_empty() {
            return;
        }
        let consumed = outlet.producer.consumed(&segment.lane(self.me, to).ring);
        while let Some(chunk) = outlet.chunks.pop_front_if(|chunk| chunk.busy_until <= consumed) {
            self.free_chunks.push(chunk.start);
        }
        if outlet.chunks.is_empty() {
            outlet.room = 0;
        }
    }

    #[inline(always)]
    fn announce(&self, segment: &Segment, lane: &Lane, to: usize) {
        let desk = segment.desk(to);
        if lane.watched.0.load(Relaxed) == 0 {
            desk.knocks.0[self.me / 64].fetch_or(1 << (self.me % 64), Release);
        }
        if self.crowded {
            fence(SeqCst);
        }
        desk.bell.0.ring(News::Arrival);
    }
}

#[inline(always)]
fn inline_piece(payload: &Buffer, offset: usize, len: usize) -> Piece {
    let mut words = Inline::default();
    assert!(len <= SHORT);
    // SAFETY: `words` has room for `len` bytes.
    unsafe { payload.pack(offset, words.as_mut_ptr().cast(), len) };
    Piece::Inline { words, len }
}
