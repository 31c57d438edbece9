//! How a piece of a frame is laid out in one cache line.
//!
//! ```text
//! word 0     lap:8 (the ring's)  kind:8  inline length:8  flags:8 (the last the ring's)  token:32
//! word 1, 2  context and label
//! word 3..7  the piece itself, or: the frame's length, and the piece's offset and length in a pool or a shuttle
//! ```

use super::ring::Body;
use crate::contract::Header;
use rampion_datatype::Buffer;

const RESUMES: u64 = 1 << 24;
const POOLED: u64 = 1 << 25;
const HANDS_OVER: u64 = 1 << 26;

/// Where a piece is, in its sender's pool or in a shuttle.
#[derive(Clone, Copy)]
pub struct Pooled {
    pub frame_length: usize,
    pub offset: usize,
    pub len: usize,
    /// It is the last in its shuttle, which the receiver keeps.
    pub hands_over: bool,
}

pub enum Piece<'a> {
    /// Either a whole payload, or a later piece that found the pool empty.
    Inline(&'a [u8]),
    Pooled(Pooled),
}

/// Writes `len` bytes of a payload, and returns the first word. A piece with no header resumes the frame before it.
#[inline(always)]
pub fn write_inline(body: &mut Body, header: Option<&Header>, payload: &Buffer, offset: usize, len: usize) -> u64 {
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut body[2..]);
    assert!(len <= room.len() && offset + len <= payload.len());
    // SAFETY: both ranges have just been checked, and a payload is readable.
    unsafe { payload.pack(offset, room.as_mut_ptr(), len) };
    write_header(body, header) | (len as u64) << 16
}

/// As [`write_inline`], for a piece that is in a pool or a shuttle.
#[inline(always)]
pub fn write_pooled(body: &mut Body, header: Option<&Header>, piece: Pooled) -> u64 {
    (body[2], body[3], body[4]) = (piece.frame_length as u64, piece.offset as u64, piece.len as u64);
    write_header(body, header) | POOLED | if piece.hands_over { HANDS_OVER } else { 0 }
}

#[inline(always)]
fn write_header(body: &mut Body, header: Option<&Header>) -> u64 {
    let Some(header) = header else { return RESUMES };
    (body[0], body[1]) = (header.context, header.label);
    u64::from(header.kind) << 8 | u64::from(header.token) << 32
}

#[inline(always)]
pub fn read(first: u64, body: &Body) -> (Option<Header>, Piece<'_>) {
    let header = Header { context: body[0], label: body[1], token: (first >> 32) as u32, kind: (first >> 8) as u8 };
    let piece = if first & POOLED == 0 {
        Piece::Inline(&bytemuck::cast_slice(&body[2..])[..usize::from((first >> 16) as u8)])
    } else {
        let [frame_length, offset, len] = [body[2], body[3], body[4]].map(|word| word as usize);
        Piece::Pooled(Pooled { frame_length, offset, len, hands_over: first & HANDS_OVER != 0 })
    };
    ((first & RESUMES == 0).then_some(header), piece)
}
