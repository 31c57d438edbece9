//! Puts one peer's packets back in order.

use super::packet::{FIRST, WINDOW};
use std::collections::VecDeque;

pub struct Inbound {
    pub expected: u32,
    /// As in [`Head::ahead`](super::packet::Head::ahead).
    pub ahead: u128,
    /// The pieces that `ahead` lists, at the same offsets.
    early: VecDeque<Box<[u8]>>,
}

impl Inbound {
    pub fn new() -> Self {
        Self { expected: FIRST, ahead: 0, early: VecDeque::new() }
    }

    /// Delivers the pieces that are now in order. Returns false if this one suggests a loss.
    #[inline]
    pub fn accept(&mut self, sequence: u32, piece: &[u8], deliver: &mut impl FnMut(&[u8])) -> bool {
        let offset = sequence.wrapping_sub(self.expected) as usize;
        if offset == 0 {
            deliver(piece);
            let was_whole = self.ahead == 0;
            self.advance();
            while self.ahead & 1 == 1 {
                deliver(&self.early[0]);
                self.advance();
            }
            return was_whole;
        }
        if offset < WINDOW {
            self.early.resize_with(self.early.len().max(offset + 1), Box::default);
            self.early[offset] = piece.into();
            self.ahead |= 1 << offset;
        }
        false
    }

    #[inline]
    fn advance(&mut self) {
        (self.expected, self.ahead) = (self.expected.wrapping_add(1), self.ahead >> 1);
        self.early.pop_front();
    }
}
