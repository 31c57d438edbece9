//! How a piece of a frame is laid out in one cache line.
//!
//! ```text
//! word 0     lap:8 (the ring's)  kind:8  inline length:8  flags:8  token:32
//! word 1, 2  context, source and tag
//! word 3..7  the piece itself, or: the frame's length, and the piece's offset and length in the sender's pool
//! ```

use super::ring::Line;
use crate::contract::{Header, SHORT};

const RESUMES: u64 = 1 << 24;
const POOLED: u64 = 1 << 25;

pub type Inline = [u64; SHORT / 8];

pub enum Piece {
    /// Either a whole payload, or a later piece that found the pool empty.
    Inline {
        words: Inline,
        len: usize,
    },
    Pooled {
        frame_length: usize,
        offset: usize,
        len: usize,
    },
}

/// A piece with no header resumes the frame before it.
#[inline(always)]
pub fn encode(header: Option<&Header>, piece: Piece) -> Line {
    let (shape, [a, b, c, d, e]) = match piece {
        Piece::Inline { words, len } => ((len as u64) << 16, words),
        Piece::Pooled { frame_length, offset, len } => (POOLED, [frame_length as u64, offset as u64, len as u64, 0, 0]),
    };
    let Some(header) = header else { return [shape | RESUMES, 0, 0, a, b, c, d, e] };
    let first = shape | u64::from(header.kind) << 8 | u64::from(header.token) << 32;
    [first, header.context, u64::from(header.source as u32) | u64::from(header.tag as u32) << 32, a, b, c, d, e]
}

#[inline(always)]
pub fn decode([first, context, address, a, b, c, d, e]: Line) -> (Option<Header>, Piece) {
    let (source, tag) = (address as i32, (address >> 32) as i32);
    let header = Header { context, source, tag, token: (first >> 32) as u32, kind: (first >> 8) as u8 };
    let piece = if first & POOLED == 0 {
        Piece::Inline { words: [a, b, c, d, e], len: usize::from((first >> 16) as u8) }
    } else {
        Piece::Pooled { frame_length: a as usize, offset: b as usize, len: c as usize }
    };
    ((first & RESUMES == 0).then_some(header), piece)
}
