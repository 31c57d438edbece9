//! Where a type's bytes lie: a tree of strided runs, simplified as it is built.
//!
//! Callers check bounds first, so sizes cannot overflow here. Offsets wrap, as addresses do.

use std::sync::Arc;

use crate::copy::Pass;

/// `count` rows that each hold `body`, the first at `offset` and the others `stride` apart.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub offset: isize,
    pub count: usize,
    pub stride: isize,
    /// Packed bytes in one row. Zero only in [`Piece::EMPTY`].
    pub row: usize,
    /// What a row holds. Without a list, it is one run of bytes.
    pub body: Option<Arc<List>>,
}

/// Pieces in the order in which they are packed. Types share their lists.
#[derive(Debug)]
pub(crate) struct List {
    pub pieces: Box<[Piece]>,
    /// The packed offset at which each piece starts.
    pub starts: Box<[usize]>,
    pub size: usize,
    /// For a record of few runs, how to copy many rows of it without walking the pieces.
    pub passes: Option<Box<[Pass]>>,
    /// The pieces' offsets alone, if all are runs of one length.
    pub scattered: Option<Box<[isize]>>,
}

/// The most pieces that are copied into an enclosing list, and the most runs that make a record.
const FEW: usize = 16;

impl Piece {
    pub const EMPTY: Self = Self::run(0, 0);

    pub const fn run(offset: isize, len: usize) -> Self {
        Self { offset, count: 1, stride: 0, row: len, body: None }
    }

    pub fn nest(list: Arc<List>) -> Self {
        Self { row: list.size, body: Some(list), ..Self::EMPTY }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.count * self.row
    }

    #[inline]
    pub fn is_run(&self) -> bool {
        self.count == 1 && self.body.is_none()
    }

    /// The address of a row, in a buffer that starts at `base`.
    #[inline]
    pub fn address(&self, base: *mut u8, row: usize) -> *mut u8 {
        base.wrapping_offset(self.offset_of(row))
    }

    #[inline]
    pub fn offset_of(&self, row: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(row as isize))
    }

    pub fn shift(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, `stride` apart.
    pub fn repeat(self, count: usize, stride: isize) -> Self {
        if count == 0 || self.row == 0 {
            Self::EMPTY
        } else if count == 1 {
            self
        } else if self.is_run() && stride == self.row as isize {
            Self::run(self.offset, self.row * count)
        } else if self.count == 1 {
            Self { count, stride, ..self }
        } else if self.stride.checked_mul(self.count as isize) == Some(stride) {
            Self { count: self.count * count, ..self }
        } else {
            Self { count, stride, ..Self::nest(List::new(vec![self])) }
        }
    }

    /// The pieces one after another.
    pub fn sequence(pieces: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Vec::new();
        for piece in pieces {
            match &piece.body {
                Some(list) if piece.count == 1 && list.pieces.len() <= FEW => {
                    list.pieces.iter().for_each(|inner| append(&mut all, inner.clone().shift(piece.offset)));
                }
                _ if piece.row == 0 => {}
                _ => append(&mut all, piece),
            }
        }
        let all = find_strides(all);
        match &all[..] {
            [] => Self::EMPTY,
            [only] => only.clone(),
            _ => Self::nest(List::new(all)),
        }
    }

    /// Takes `next` as further rows, if it goes on where these end.
    fn extend(&mut self, next: &Self) -> bool {
        let alike = self.row == next.row && self.body.as_ref().map(Arc::as_ptr) == next.body.as_ref().map(Arc::as_ptr);
        let goes_on = next.offset == self.offset_of(self.count) && (next.count == 1 || next.stride == self.stride);
        if alike && goes_on {
            self.count += next.count;
        }
        alike && goes_on
    }
}

/// Adds a piece, joining runs that touch.
fn append(pieces: &mut Vec<Piece>, next: Piece) {
    match pieces.last_mut() {
        Some(last) if last.is_run() && next.is_run() && last.offset.wrapping_add_unsigned(last.row) == next.offset => {
            last.row += next.row;
        }
        _ => pieces.push(next),
    }
}

/// Turns evenly spaced pieces into rows of one piece, so that a regular indexed type is as fast as a vector. Short
/// stretches stay as they are, because a strided loop costs more to start than a few runs cost to copy.
fn find_strides(pieces: Vec<Piece>) -> Vec<Piece> {
    const WORTHWHILE: usize = 8;
    let mut found = Vec::new();
    let mut rest = &pieces[..];
    while let [first, others @ ..] = rest {
        let mut rows = first.clone();
        if let (1, Some(second)) = (first.count, others.first()) {
            rows.stride = second.offset.wrapping_sub(first.offset);
        }
        let taken = others.iter().take_while(|next| rows.extend(next)).count();
        if rows.count >= WORTHWHILE {
            found.push(rows);
            rest = &others[taken..];
        } else {
            found.push(first.clone());
            rest = others;
        }
    }
    found
}

impl List {
    pub fn new(pieces: Vec<Piece>) -> Arc<Self> {
        let mut size = 0;
        let starts = pieces.iter().map(|piece| {
            size += piece.size();
            size - piece.size()
        });
        let starts = starts.collect();
        let mut runs = Vec::new();
        let passes = record(&pieces, 0, &mut runs).map(|()| Pass::plan(&runs));
        let alike = pieces.iter().all(|piece| piece.is_run() && piece.row == pieces[0].row);
        let scattered = alike.then(|| pieces.iter().map(|piece| piece.offset).collect());
        Arc::new(Self { pieces: pieces.into(), starts, size, passes, scattered })
    }

    /// The index of the piece that holds a packed offset, and the offset within it.
    #[inline]
    pub fn find(&self, offset: usize) -> (usize, usize) {
        let index = if offset == 0 { 0 } else { self.starts.partition_point(|&start| start <= offset) - 1 };
        (index, offset - self.starts[index])
    }
}

/// Lists the runs of `pieces` as offset and length, or gives up if there are more than a few.
fn record(pieces: &[Piece], base: isize, runs: &mut Vec<(isize, usize)>) -> Option<()> {
    for piece in pieces {
        for row in 0..piece.count {
            let offset = base.wrapping_add(piece.offset_of(row));
            match &piece.body {
                Some(list) => list.passes.as_ref().and_then(|_| record(&list.pieces, offset, runs))?,
                None if runs.len() < FEW => runs.push((offset, piece.row)),
                None => return None,
            }
        }
    }
    Some(())
}
