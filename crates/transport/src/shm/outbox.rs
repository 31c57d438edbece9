//! The sending side: frames are cut into pieces, which go in a slot, in a shuttle or through the sender's pool.
//!
//! The pool is lent to lanes a chunk at a time, and no lane may hold many, so a receiver that is away cannot starve
//! the others. With no chunk to be had, pieces travel in the slots themselves.

use super::distance::Distance;
use super::ring::{Body, Producer};
use super::segment::{Desk, Lane, Mapped, POOL_BYTES, Segment};
use super::shuttles::Shuttles;
use super::slot::{self, Pooled};
use crate::bell::News;
use crate::contract::{Cursor, Header, SHORT, Sent};
use crate::sync::fence;
use rampion_datatype::{Buffer, copy_claims_lines};
use rampion_os::memory::Lines;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

const CHUNK_BYTES: usize = 32 << 10;
/// After a piece up to this long, the lines for later ones are taken over early. That beats a shuttle.
const PREFETCHED_BYTES: usize = 512;
/// Beyond the reach of the receiver's own prefetcher, which would take them back.
const PREFETCH_AHEAD: usize = 4096;
/// It takes them all the same once the receiver catches up with a stream, so the nearest are asked for again.
const REGAINED_PIECES: usize = 4;
const REGAINED_BYTES: usize = 1024;
/// A shuttle fills so quickly that a shorter piece would not start its receiver sooner. Claimed lines fill twice as fast.
const SHUTTLED_PIECE: usize = 8 << 10;
const CHUNKS_PER_LANE: usize = 8;
/// A freed chunk rests behind this much, by when it has left its reader's cache and is cheaper to write.
const RESTING_BYTES: usize = 768 << 10;
/// A lane of short frames takes back what has been consumed once it holds this much.
const SHORT_LANE_BYTES: usize = 256 << 10;

struct Chunk {
    start: usize,
    /// The chunk is free once the receiver has consumed this many slots. For the chunk in use, it may be out of date.
    busy_until: u64,
}

struct Outlet {
    lane: Mapped<Lane>,
    desk: Mapped<Desk>,
    producer: Producer,
    /// Oldest first.
    chunks: VecDeque<Chunk>,
    /// What is left of the last chunk.
    room: Range<usize>,
    shuttles: Rc<Shuttles>,
    /// What is left of the shuttle that a frame is being put into.
    aboard: Range<usize>,
    /// Nothing has come from the peer since the last frame in pieces went to it.
    is_streaming: bool,
    /// Where another piece like the last would go, if that was short.
    likely: Lines,
    distance: Distance,
}

pub struct Outbox {
    me: usize,
    crowded: bool,
    chunk_bytes: usize,
    segment: Rc<Segment>,
    outlets: Box<[Outlet]>,
    /// Oldest first.
    freed_chunks: VecDeque<usize>,
    /// Where the part of the pool that has never been used starts.
    untouched: usize,
}

impl Outlet {
    /// Writes a slot and hands it over.
    #[inline(always)]
    fn publish(&mut self, me: usize, crowded: bool, write: impl Fn(&mut Body) -> u64) {
        self.producer.push(&self.lane.ring, write);
        if self.lane.watched.0.load(Relaxed) == 0 {
            std::hint::cold_path();
            self.desk.knocks.0[me / 64].fetch_or(1 << (me % 64), Release);
        }
        if crowded {
            fence(SeqCst);
        }
        self.desk.bell.0.ring(News::Arrival);
    }

    #[inline(always)]
    fn has_shuttle(&mut self) -> bool {
        if self.aboard.is_empty() {
            self.aboard = self.shuttles.take().unwrap_or_default();
        }
        !self.aboard.is_empty()
    }

    fn seal_chunk(&mut self) {
        if let Some(chunk) = self.chunks.back_mut() {
            chunk.busy_until = self.producer.produced();
        }
    }
}

impl Outbox {
    pub fn new(segment: &Rc<Segment>, me: usize, crowded: bool) -> Self {
        let outlet = |to| Outlet {
            lane: segment.lane(me, to),
            desk: segment.desk(to),
            producer: Producer::default(),
            chunks: VecDeque::new(),
            room: 0..0,
            shuttles: Rc::new(Shuttles::new(segment, me, to, crowded)),
            aboard: 0..0,
            is_streaming: false,
            likely: Lines::default(),
            distance: Distance::default(),
        };
        let outlets = (0..segment.ranks()).map(outlet).collect();
        // Long chunks make each copy start up less, but the pool must have two for every rank.
        let longest = (POOL_BYTES / 2 / segment.ranks().next_power_of_two()).clamp(CHUNK_BYTES, 4 * CHUNK_BYTES);
        let chunk_bytes = if crowded { CHUNK_BYTES } else { longest };
        Self {
            me,
            crowded,
            chunk_bytes,
            segment: segment.clone(),
            outlets,
            freed_chunks: VecDeque::new(),
            untouched: 0,
        }
    }

    pub fn shuttles(&self) -> impl Iterator<Item = Rc<Shuttles>> {
        self.outlets.iter().map(|outlet| outlet.shuttles.clone())
    }

    #[inline(always)]
    pub fn send(&mut self, to: usize, header: &Header, payload: &Buffer, at: &mut Cursor) -> Sent {
        if payload.len() > SHORT {
            return self.send_pieces(to, header, payload, at);
        }
        let outlet = &mut self.outlets[to];
        if !outlet.producer.has_room(&outlet.lane.ring) {
            return Sent::Retry;
        }
        outlet.publish(
            self.me,
            self.crowded,
            #[inline(always)]
            |body| slot::write_inline(body, Some(header), payload, 0, payload.len()),
        );
        outlet.producer.regain_lead(&outlet.lane.ring);
        Sent::Done
    }

    /// The cursor is zero until the header has gone, and then one more than the bytes that have.
    #[inline(always)]
    fn send_pieces(&mut self, to: usize, header: &Header, payload: &Buffer, at: &mut Cursor) -> Sent {
        let (frame_length, is_streaming) = (payload.len(), std::mem::replace(&mut self.outlets[to].is_streaming, true));
        // Packing takes longer than spares last.
        self.outlets[to].producer.set_answering(false);
        while at.0 <= frame_length {
            let (header, sent, outlet) =
                (Some(header).filter(|_| at.0 == 0), at.0.saturating_sub(1), &mut self.outlets[to]);
            if !outlet.producer.has_room(&outlet.lane.ring) {
                return Sent::Retry;
            }
            let piece = match frame_length > PREFETCHED_BYTES && outlet.has_shuttle() {
                true => Some(self.pack_in_shuttle(to, payload, sent, is_streaming)),
                false => self.pack_in_pool(to, payload, sent, is_streaming),
            };
            let outlet = &mut self.outlets[to];
            if piece.is_none() && !outlet.chunks.is_empty() {
                return Sent::Retry;
            }
            // With the pool empty, the header goes alone and the payload follows in slots.
            let piece = piece.or(header.map(|_| Pooled { frame_length, offset: 0, len: 0, hands_over: false }));
            let len = piece.map_or(SHORT.min(frame_length - sent), |piece| piece.len);
            outlet.publish(
                self.me,
                self.crowded,
                #[inline(always)]
                |body| match piece {
                    Some(piece) => slot::write_pooled(body, header, piece),
                    None => slot::write_inline(body, None, payload, sent, len),
                },
            );
            at.0 = 1 + sent + len;
            self.note_traffic(to, len);
        }
        Sent::Done
    }

    /// Packs the piece that follows the bytes that have been `sent`.
    #[inline(always)]
    fn pack_in_shuttle(&mut self, to: usize, payload: &Buffer, sent: usize, is_streaming: bool) -> Pooled {
        let least = match payload.contiguous() {
            None => 0,
            // The receiver has earlier frames to get on with.
            Some(_) if is_streaming => payload.len(),
            Some(_) if copy_claims_lines() => 2 * SHUTTLED_PIECE,
            Some(_) => SHUTTLED_PIECE,
        };
        let (frame_length, stride) = (payload.len(), self.piece_length(to, payload).max(least));
        let aboard = &mut self.outlets[to].aboard;
        let (offset, len) = (aboard.start, stride.min(frame_length - sent).min(aboard.len()));
        aboard.start = if sent + len == frame_length { aboard.end } else { offset + len };
        // SAFETY: the shuttle is ours until it is handed over, and the payload holds the piece.
        unsafe { payload.pack(sent, self.segment.piece(offset, len), len) };
        Pooled { frame_length, offset, len, hands_over: aboard.start == aboard.end }
    }

    /// The same, if the pool has room.
    #[inline(always)]
    fn pack_in_pool(&mut self, to: usize, payload: &Buffer, sent: usize, is_streaming: bool) -> Option<Pooled> {
        let least = if is_streaming { self.chunk_bytes.min(2 * CHUNK_BYTES) } else { 0 };
        let (frame_length, stride) = (payload.len(), self.piece_length(to, payload).max(least));
        let len = stride.min(frame_length - sent);
        if self.outlets[to].room.len() < len && !self.take_chunk(to, frame_length) {
            return None;
        }
        let outlet = &mut self.outlets[to];
        let (offset, place) = (outlet.room.start, self.segment.piece(outlet.room.start, len));
        outlet.room.start += len.next_multiple_of(64);
        let far = outlet.distance.is_far();
        // SAFETY: this range of our own pool is for this piece alone, and the payload holds the piece.
        unsafe { if far { payload.pack_for_afar(sent, place, len) } else { payload.pack(sent, place, len) } };
        if len <= PREFETCHED_BYTES && !self.crowded {
            let step = len.next_multiple_of(64);
            outlet.likely = Lines::of(place.wrapping_add(step), len);
            Lines::of(place.wrapping_add(PREFETCH_AHEAD), len).prefetch_for_write();
            if is_streaming {
                Lines::of(place.wrapping_add(step), REGAINED_BYTES.min(REGAINED_PIECES * step)).prefetch_for_write();
                outlet.producer.regain_lead(&outlet.lane.ring);
            }
        }
        Some(Pooled { frame_length, offset, len, hands_over: false })
    }

    /// Short pieces let the receiver start sooner; long ones cost fewer slots.
    #[inline(always)]
    fn piece_length(&self, to: usize, payload: &Buffer) -> usize {
        match payload.len() {
            _ if self.crowded => CHUNK_BYTES,
            ..=32768 if !self.outlets[to].distance.is_far() => 4096,
            ..=16384 => 8192,
            ..=262144 if payload.contiguous().is_none() => 8192,
            16385..=65536 => 16384,
            2097152.. if payload.contiguous().is_some() => self.chunk_bytes,
            524288.. if payload.contiguous().is_some() => self.chunk_bytes.min(2 * CHUNK_BYTES),
            _ => CHUNK_BYTES,
        }
    }

    /// Returns whether there was a chunk to be had.
    #[inline(never)]
    fn take_chunk(&mut self, to: usize, frame_length: usize) -> bool {
        // Asking what has been consumed is a cache miss, but ranks that take turns on a core gain more by early reuse.
        let (held, size) = (self.outlets[to].chunks.len(), self.chunk_bytes);
        if self.crowded || held == CHUNKS_PER_LANE || (frame_length <= size && held * size >= SHORT_LANE_BYTES) {
            self.reclaim(to);
        }
        let resting = if self.crowded || copy_claims_lines() { 0 } else { RESTING_BYTES / size };
        let start = if self.outlets[to].chunks.len() == CHUNKS_PER_LANE {
            None
        } else if self.untouched < POOL_BYTES && self.freed_chunks.len() <= resting {
            self.untouched += size;
            Some(Segment::pool(self.me) + self.untouched - size)
        } else {
            if self.freed_chunks.is_empty() {
                (0..self.outlets.len()).for_each(|other| self.reclaim(other));
            }
            if self.crowded { self.freed_chunks.pop_back() } else { self.freed_chunks.pop_front() }
        };
        let (Some(start), outlet) = (start, &mut self.outlets[to]) else { return false };
        outlet.seal_chunk();
        outlet.chunks.push_back(Chunk { start, busy_until: 0 });
        outlet.room = start..start + size;
        true
    }

    /// Whether a payload is likely to go whole, with no help from the receiver.
    pub fn has_room(&mut self, to: usize, len: usize) -> bool {
        self.reclaim(to);
        len <= (CHUNKS_PER_LANE - self.outlets[to].chunks.len()) * self.chunk_bytes
    }

    #[inline(always)]
    pub fn note_arrival(&mut self, from: usize) {
        self.outlets[from].is_streaming = false;
    }

    /// A frame has come that the program is likely to answer. The lines for the answer can be on their way meanwhile.
    #[inline(always)]
    pub fn expect_answer(&mut self, to: usize) {
        let outlet = &mut self.outlets[to];
        std::mem::take(&mut outlet.likely).prefetch_for_write();
        outlet.producer.prefetch(&outlet.lane.ring);
        outlet.producer.set_answering(!self.crowded);
    }

    /// Now and then this measures the distance.
    #[inline(always)]
    fn note_traffic(&mut self, to: usize, bytes: usize) {
        let Outlet { lane, producer, distance, .. } = &mut self.outlets[to];
        if !self.crowded {
            distance.sample(bytes, || producer.look_again(&lane.ring));
        }
    }

    fn reclaim(&mut self, to: usize) {
        let outlet = &mut self.outlets[to];
        if outlet.chunks.is_empty() {
            return;
        }
        outlet.seal_chunk();
        let consumed = outlet.producer.consumed(&outlet.lane.ring);
        while let Some(chunk) = outlet.chunks.pop_front_if(|chunk| chunk.busy_until <= consumed) {
            self.freed_chunks.push_back(chunk.start);
        }
        if outlet.chunks.is_empty() {
            outlet.room = 0..0;
        }
    }
}
