//! Test data that any rank can work out, in layouts that differ from rank to rank.

use crate::Blocks;
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use std::cell::Cell;
use std::rc::Rc;

/// In gaps, and in whatever has not been written.
pub const BLANK: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// The `count` words that one process has for another.
pub fn words(from: u32, to: usize, count: usize) -> Vec<u64> {
    let first = crate::derive_context(from.into(), [to as u64]);
    (0..count as u64).map(|index| first.wrapping_mul(2 * index + 1) | 1 << 32).collect()
}

/// Blocks of words, with or without gaps between the words and between the blocks.
pub struct Array {
    memory: Vec<Cell<u64>>,
    datatype: Datatype,
    stride: usize,
    /// The first element and the count of each block.
    blocks: Vec<(usize, usize)>,
    listed: bool,
}

impl Array {
    pub fn new(random: &mut fastrand::Rng, blocks: &[Vec<u64>], listed: bool) -> Self {
        let (stride, gap, mut end) = (random.usize(1..=2), usize::from(listed && random.bool()), 0);
        let mut place = |block: &Vec<u64>| {
            end += gap + block.len();
            (end - block.len(), block.len())
        };
        let places = blocks.iter().map(&mut place).collect();
        let datatype = Datatype::resized(Datatype::predefined(Predefined::Uint64), 0, 8 * stride as isize).unwrap();
        let array = Self { memory: vec![Cell::new(BLANK); end * stride], datatype, stride, blocks: places, listed };
        array.lay_out(blocks).into_iter().zip(&array.memory).for_each(|(word, cell)| cell.set(word));
        array
    }

    pub fn blank(random: &mut fastrand::Rng, like: &[Vec<u64>], listed: bool) -> Self {
        Self::new(random, &like.iter().map(|block| vec![BLANK; block.len()]).collect::<Vec<_>>(), listed)
    }

    fn lay_out(&self, blocks: &[Vec<u64>]) -> Vec<u64> {
        let mut memory = vec![BLANK; self.memory.len()];
        for (block, (first, _)) in blocks.iter().zip(&self.blocks) {
            block.iter().enumerate().for_each(|(index, &word)| memory[(first + index) * self.stride] = word);
        }
        memory
    }

    pub fn set(&self, block: usize, words: &[u64]) {
        (self.blocks[block].0..).zip(words).for_each(|(element, &word)| self.memory[element * self.stride].set(word));
    }

    pub fn front(&self, count: usize) -> Vec<u64> {
        (0..count).map(|element| self.memory[element * self.stride].get()).collect()
    }

    #[track_caller]
    pub fn expect(&self, blocks: &[Vec<u64>]) {
        let wrong = self.lay_out(blocks).into_iter().zip(&self.memory).position(|(word, cell)| cell.get() != word);
        assert_eq!(wrong, None, "a word is wrong");
    }

    pub fn elements(&self, first: usize, count: usize) -> Buffer {
        let start = self.memory[first * self.stride..(first + count) * self.stride].as_ptr();
        // SAFETY: the elements are cells of this array, which each test keeps until its collective has ended.
        unsafe { Buffer::new(start.cast_mut().cast(), count, &self.datatype) }.unwrap()
    }

    pub fn buffer(&self) -> Buffer {
        self.elements(self.blocks[0].0, self.blocks[0].1)
    }

    pub fn blocks(&self) -> Blocks {
        if self.listed {
            return Blocks::listed(self.blocks.iter().map(|&(first, count)| Ok(self.elements(first, count)))).unwrap();
        }
        let start = self.memory.as_ptr().cast_mut().cast();
        // SAFETY: as in `elements`; unlisted blocks have one length and no gaps between them.
        unsafe { Blocks::even(start, self.blocks[0].1, &self.datatype, self.blocks.len()) }.unwrap()
    }
}

/// Composes two maps `x -> ax + b`, each held in a word. That is associative, but does not commute.
pub fn compose(left: u64, right: u64) -> u64 {
    let [a, b, c, d] = [left >> 32, left, right >> 32, right].map(|half| half as u32);
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

/// Wrapping addition, or else `compose`.
pub fn reducer(commutative: bool) -> Reducer {
    if commutative {
        return Reducer::predefined(Operator::Sum, Datatype::predefined(Predefined::Uint64)).unwrap();
    }
    user_reducer(false, compose)
}

pub fn user_reducer(commutative: bool, operation: fn(u64, u64) -> u64) -> Reducer {
    let function = move |input: *const u8, inout: *mut u8, count| {
        for index in 0..count {
            // SAFETY: a user function is given `count` aligned elements at each address.
            unsafe {
                let right = inout.cast::<u64>().add(index);
                *right = operation(*input.cast::<u64>().add(index), *right);
            }
        }
    };
    Reducer::user(Datatype::predefined(Predefined::Uint64), commutative, Rc::new(function))
}
