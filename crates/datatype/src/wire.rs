//! A type's layout as bytes, so that the target of a one-sided call can apply it.
//!
//! The encoding is a series of LEB128 numbers: what the data is, the bounds, a table of lists, and the root piece.
//! A piece names only lists before its own, so shared lists travel once and there are no cycles.

use std::collections::HashMap;
use std::sync::Arc;

use rampion_base::{Error, Result, error};

use crate::bounds::Bounds;
use crate::contents::Recipe;
use crate::datatype::Shape;
use crate::layout::{List, Piece};
use crate::signature::{Content, Signature};
use crate::{Combiner, Datatype, MAX_DEPTH, Predefined};

/// Each level of construction adds one list for its sequence. Any other list is repeated, which doubles the size.
const MAX_LISTS_DEEP: usize = MAX_DEPTH + usize::BITS as usize;

fn put(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_signed(out: &mut Vec<u8>, number: isize) {
    put(out, ((number << 1) ^ (number >> (isize::BITS - 1))) as usize);
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    /// The number of each list that has been written, from 1.
    numbers: HashMap<*const List, usize>,
}

impl Encoder<'_> {
    fn lists_of(&mut self, piece: &Piece) {
        if let Some(list) = piece.body.as_ref().filter(|list| !self.numbers.contains_key(&Arc::as_ptr(list))) {
            for piece in list.pieces(0) {
                self.lists_of(&piece);
            }
            put(self.out, list.len());
            list.pieces(0).for_each(|piece| self.piece(&piece));
            self.numbers.insert(Arc::as_ptr(list), self.numbers.len() + 1);
        }
    }

    fn piece(&mut self, piece: &Piece) {
        put_signed(self.out, piece.offset);
        put(self.out, piece.count);
        put_signed(self.out, piece.stride);
        put(self.out, piece.body.as_ref().map_or(0, |list| self.numbers[&Arc::as_ptr(list)]));
        if piece.body.is_none() {
            put(self.out, piece.row);
        }
    }
}

fn put_layout(out: &mut Vec<u8>, root: &Piece) {
    let mut encoder = Encoder { out, numbers: HashMap::new() };
    encoder.lists_of(root);
    put(encoder.out, 0);
    encoder.piece(root);
}

/// Encodes a type of bytes with this layout. Its lower bound and extent are zero.
pub(crate) fn encode_bytes(layout: &Piece, out: &mut Vec<u8>) {
    out.extend([ONLY as u8, Predefined::Byte as u8, 0, 0]);
    put_layout(out, layout);
}

#[cold]
fn malformed() -> Error {
    error!(Type, "the description of a datatype that came from another process is malformed")
}

struct Decoder<'a> {
    rest: &'a [u8],
    /// Each list so far as a piece of one row. Here a shape's depth counts lists.
    lists: Vec<Shape>,
}

impl Decoder<'_> {
    fn number(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.rest.split_off_first()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<isize> {
        self.number().map(|number| (number >> 1) as isize ^ -((number & 1) as isize))
    }

    fn named(&mut self) -> Option<Predefined> {
        Predefined::ALL.get(self.number()?).copied()
    }

    fn piece(&mut self) -> Option<Shape> {
        let (offset, count, stride) = (self.signed()?, self.number().filter(|&count| count > 0)?, self.signed()?);
        let row = match self.number()?.checked_sub(1) {
            Some(list) => self.lists.get(list)?.clone(),
            None => Datatype::predefined(Predefined::Byte).shape().block(0, self.number()?).ok()?,
        };
        row.repeat(offset, count, stride).ok()
    }

    fn list(&mut self, len: usize) -> Option<Shape> {
        let (mut bounds, mut pieces, mut depth) = (Bounds::EMPTY, Vec::new(), 0);
        for _ in 0..len {
            let part = self.piece().filter(|part| part.bounds.size > 0 && part.depth <= MAX_LISTS_DEEP)?;
            (bounds, depth) = (bounds.join(part.bounds).ok()?, depth.max(part.depth));
            pieces.push(part.piece);
        }
        Some(Shape { bounds, piece: Piece::nest(List::new(pieces)), depth: depth + 1 })
    }

    fn datatype(&mut self) -> Option<Datatype> {
        let unit = match self.number()? {
            NAMED => return self.named().map(Datatype::predefined).cloned(),
            ONLY => Datatype::named(self.named()?),
            PAIRS => Datatype::value_index(&Datatype::named(self.named()?), &Datatype::named(self.named()?))?,
            _ => return None,
        };
        let (lb, extent) = (self.signed()?, self.signed()?);
        while let len @ 1.. = self.number()? {
            let list = self.list(len)?;
            self.lists.push(list);
        }
        let mut shape = self.piece()?.resized(lb, extent).ok()?;
        (shape.depth, shape.bounds.alignment) = (1, unit.alignment());
        let size = shape.bounds.size;
        let signature = size.is_multiple_of(unit.size()).then(|| Signature::copies(&unit, size))?;
        Datatype::derive(shape, signature, Recipe::new(Combiner::Struct, [], &[])).ok()
    }
}

const NAMED: usize = 0;
const ONLY: usize = 1;
const PAIRS: usize = 2;

impl Datatype {
    /// Appends this type's layout to `out`. A named type takes two bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        if let Some(named) = self.as_predefined() {
            return out.extend([NAMED as u8, named as u8]);
        }
        match self.content() {
            Content::Only(named) => out.extend([ONLY as u8, named as u8]),
            Content::Pairs(value, index) => out.extend([PAIRS as u8, value as u8, index as u8]),
            Content::Nothing | Content::Mixed => out.extend([ONLY as u8, Predefined::Byte as u8]),
        }
        put_signed(out, self.lb());
        put_signed(out, self.extent());
        put_layout(out, self.layouts().0);
    }

    /// Takes one encoded type from the front of `bytes`. It has the original's layout, bounds and [`basic`] type, but
    /// not its contents; mixed data becomes bytes. Its size and [`span`] are computed here, so they can be trusted.
    ///
    /// [`basic`]: Self::basic
    /// [`span`]: Self::span
    pub fn decode(bytes: &mut &[u8]) -> Result<Self> {
        let mut decoder = Decoder { rest: bytes, lists: Vec::new() };
        let datatype = decoder.datatype().ok_or_else(malformed)?;
        *bytes = decoder.rest;
        Ok(datatype)
    }
}
