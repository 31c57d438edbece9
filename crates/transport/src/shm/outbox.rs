//! The sending side: frames are cut into pieces, which go through the sender's pool unless they fit a slot.
//!
//! The pool is lent to lanes a chunk at a time, and no lane may hold many, so a receiver that is away cannot starve
//! the others. With no chunk to be had, pieces travel in the slots themselves.

use super::distance::Distance;
use super::ring::Producer;
use super::segment::{Lane, POOL_BYTES, Segment};
use super::slot::{self, Inline, Piece};
use crate::bell::News;
use crate::contract::{Cursor, Header, SHORT, Sent};
use crate::sync::fence;
use rampion_datatype::Buffer;
use rampion_os::memory::prefetch_for_write;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

const CHUNK_BYTES: usize = 32 << 10;
/// After a piece up to this long, the lines for a later one are taken over early.
const PREFETCHED_BYTES: usize = 256;
const CHUNKS_PER_LANE: usize = 8;
/// A freed chunk rests behind this many others, by when it has left its reader's cache and is cheaper to write.
const RESTING_CHUNKS: usize = 24;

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
    distance: Distance,
}

pub struct Outbox {
    me: usize,
    crowded: bool,
    outlets: Vec<Outlet>,
    /// Oldest first.
    freed_chunks: VecDeque<usize>,
    /// Where the part of the pool that has never been used starts.
    untouched: usize,
}

impl Outbox {
    pub fn new(me: usize, ranks: usize, crowded: bool) -> Self {
        let outlets = std::iter::repeat_with(Outlet::default).take(ranks).collect();
        Self { me, crowded, outlets, freed_chunks: VecDeque::new(), untouched: 0 }
    }

    #[inline(always)]
    pub fn send(&mut self, segment: &Segment, to: usize, header: &Header, payload: &Buffer, at: &mut Cursor) -> Sent {
        let len = payload.len();
        if len > SHORT {
            // Copies, so that the caller's values can stay in registers for the other case.
            let mut cursor = *at;
            let sent = self.send_pieces(segment, to, &{ *header }, &payload.clone(), &mut cursor);
            *at = cursor;
            return sent;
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
    #[inline(never)]
    fn send_pieces(
        &mut self,
        segment: &Segment,
        to: usize,
        header: &Header,
        payload: &Buffer,
        at: &mut Cursor,
    ) -> Sent {
        let (lane, frame_length) = (segment.lane(self.me, to), payload.len());
        let far = self.outlets[to].distance.is_far();
        let stride = self.piece_length(payload, far);
        while at.0 <= frame_length {
            let (header, sent) = (Some(header).filter(|_| at.0 == 0), at.0.saturating_sub(1));
            let len = stride.min(frame_length - sent);
            let outlet = &mut self.outlets[to];
            if !outlet.producer.has_room(&lane.ring) {
                return Sent::Retry;
            }
            let (piece, len) = match self.reserve(segment, to, len) {
                Some(offset) => {
                    let place = segment.pool(self.me, offset, len);
                    // SAFETY: `reserve` gave this range of our own pool to this piece alone.
                    unsafe {
                        if far { payload.pack_for_afar(sent, place, len) } else { payload.pack(sent, place, len) }
                    };
                    if len <= PREFETCHED_BYTES {
                        (0..len)
                            .step_by(64)
                            .for_each(|at| prefetch_for_write(place.wrapping_add(2 * PREFETCHED_BYTES + at)));
                    }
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
    fn piece_length(&self, payload: &Buffer, far: bool) -> usize {
        match payload.len() {
            _ if self.crowded => CHUNK_BYTES,
            ..=32768 if far => 8192,
            ..=32768 => 4096,
            ..=262144 if far || payload.contiguous().is_none() => 8192,
            _ => CHUNK_BYTES,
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
        self.is_far(segment, to);
        self.reclaim(segment, to);
        if self.outlets[to].chunks.len() == CHUNKS_PER_LANE {
            return None;
        }
        let start = if self.untouched < POOL_BYTES
            && self.freed_chunks.len() <= if self.crowded { 0 } else { RESTING_CHUNKS }
        {
            self.untouched += CHUNK_BYTES;
            self.untouched - CHUNK_BYTES
        } else {
            if self.freed_chunks.is_empty() {
                (0..self.outlets.len()).for_each(|other| self.reclaim(segment, other));
            }
            if self.crowded { self.freed_chunks.pop_back() } else { self.freed_chunks.pop_front() }?
        };
        let outlet = &mut self.outlets[to];
        outlet.chunks.push_back(Chunk { start, busy_until: 0 });
        outlet.room = CHUNK_BYTES;
        Some(())
    }

    /// A frame has come that the program is likely to answer. The line for the answer can be on its way meanwhile.
    #[inline(always)]
    pub fn expect_answer(&self, segment: &Segment, to: usize) {
        self.outlets[to].producer.prefetch(&segment.lane(self.me, to).ring, 0);
    }

    pub fn is_far(&mut self, segment: &Segment, to: usize) -> bool {
        let Outlet { producer, distance, .. } = &mut self.outlets[to];
        if !self.crowded {
            distance.sample(|| producer.look_again(&segment.lane(self.me, to).ring));
        }
        distance.is_far()
    }

    fn reclaim(&mut self, segment: &Segment, to: usize) {
        let outlet = &mut self.outlets[to];
        if outlet.chunks.is_empty() {
            return;
        }
        let consumed = outlet.producer.consumed(&segment.lane(self.me, to).ring);
        while let Some(chunk) = outlet.chunks.pop_front_if(|chunk| chunk.busy_until <= consumed) {
            self.freed_chunks.push_back(chunk.start);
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

/// Whole words go by way of registers. A wide load of them from the stack would wait for the last slot's cache miss.
#[inline(always)]
fn inline_piece(payload: &Buffer, offset: usize, len: usize) -> Piece {
    assert!(len <= SHORT && offset + len <= payload.len());
    let Some(start) = payload.contiguous() else {
        return Piece::Inline { words: packed(&payload.clone(), offset, len), len };
    };
    // SAFETY: the payload is readable, and holds the range.
    let bytes = unsafe { std::slice::from_raw_parts(if len == 0 { &0 } else { start.add(offset).cast_const() }, len) };
    if len <= 8 {
        return Piece::Inline { words: [word(bytes, 0), 0, 0, 0, 0], len };
    }
    Piece::Inline { words: [word(bytes, 0), word(bytes, 8), word(bytes, 16), word(bytes, 24), word(bytes, 32)], len }
}

/// The eight bytes at `offset`, with zeroes for those past the end.
#[inline(always)]
fn word(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    u64::from_le(match (rest.first_chunk(), rest.first_chunk().zip(rest.last_chunk()), rest) {
        (Some(&whole), ..) => u64::from_le_bytes(whole),
        (_, _, []) => 0,
        (_, Some((&low, &high)), _) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (rest.len() - 4))
        }
        _ => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    })
}

#[inline(never)]
fn packed(payload: &Buffer, offset: usize, len: usize) -> Inline {
    let mut words = Inline::default();
    // SAFETY: the caller has checked that `words` has room, and that the payload holds the range.
    unsafe { payload.pack(offset, words.as_mut_ptr().cast(), len) };
    words
}
