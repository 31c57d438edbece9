//! Where a type's bytes lie: a tree of strided runs, simplified as it is built.
//!
//! Callers check bounds first, so sizes cannot overflow here. Offsets wrap, as addresses do.

use std::borrow::Cow;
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
    pub entries: Entries,
    pub size: usize,
    /// For a record of few runs, how to copy many rows of it without walking the pieces.
    pub passes: Option<Box<[Pass]>>,
}

#[derive(Debug)]
pub(crate) enum Entries {
    /// With the packed offset at which each starts.
    Pieces { pieces: Box<[Piece]>, starts: Box<[usize]> },
    /// Runs of one length, which is not zero.
    Scattered { offsets: Box<[isize]>, len: usize },
}

/// The most pieces that are copied into an enclosing list, and the most runs that make a record.
const FEW: usize = 16;
/// A strided loop costs more to start than fewer runs than this cost to copy.
const FEWEST_STRIDED: usize = 8;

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
    #[inline]
    pub fn repeat(self, count: usize, stride: isize) -> Self {
        if count == 0 || self.row == 0 {
            Self::EMPTY
        } else if count == 1 {
            self
        } else if self.is_run() && stride == self.row as isize {
            Self::run(self.offset, self.row * count)
        } else {
            match self.repeatable(stride) {
                one @ Self { count: 1, .. } => Self { count, stride, ..one },
                rows => Self { count: rows.count * count, ..rows },
            }
        }
    }

    /// The pieces one after another.
    pub fn sequence(pieces: impl IntoIterator<Item = Self>) -> Self {
        let pieces = pieces.into_iter();
        let mut all = Vec::with_capacity(pieces.size_hint().0);
        for piece in pieces {
            match &piece.body {
                Some(list) if piece.count == 1 && list.len() <= FEW => {
                    list.pieces(0).for_each(|inner| append(&mut all, inner.into_owned().shift(piece.offset)));
                }
                _ if piece.row == 0 => {}
                _ => append(&mut all, piece),
            }
        }
        find_strides(&mut all);
        match &all[..] {
            [] => Self::EMPTY,
            [only] => only.clone(),
            _ => Self::nest(List::new(all)),
        }
    }

    /// The same bytes, in a form that needs no new list each time that it is repeated at this stride.
    #[inline]
    pub fn repeatable(self, stride: isize) -> Self {
        let continues = self.count == 1 || self.stride.checked_mul(self.count as isize) == Some(stride);
        if continues { self } else { Self::nest(List::new(vec![self])) }
    }

    /// A copy at each offset. Runs that follow no pattern keep one length even where they touch, which copies faster.
    pub fn at_each(self, mut offsets: Vec<isize>) -> Self {
        let turns = offsets.array_windows().filter(|[a, b, c]| b.wrapping_sub(*a) != c.wrapping_sub(*b)).count();
        if offsets.len() > FEW && turns == 0 {
            return self.repeat(offsets.len(), offsets[1].wrapping_sub(offsets[0])).shift(offsets[0]);
        }
        if !self.is_run() || self.row == 0 || offsets.len() <= FEW || turns * FEWEST_STRIDED < 2 * offsets.len() {
            return Self::sequence(offsets.into_iter().map(|offset| self.clone().shift(offset)));
        }
        offsets.iter_mut().for_each(|offset| *offset = offset.wrapping_add(self.offset));
        let size = offsets.len() * self.row;
        let entries = Entries::Scattered { offsets: offsets.into(), len: self.row };
        Self::nest(Arc::new(List { entries, size, passes: None }))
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
#[inline(always)]
fn append(pieces: &mut Vec<Piece>, next: Piece) {
    match pieces.last_mut() {
        Some(last) if last.is_run() && next.is_run() && last.offset.wrapping_add_unsigned(last.row) == next.offset => {
            last.row += next.row;
        }
        _ => pieces.push(next),
    }
}

/// Turns evenly spaced pieces into rows of one piece, so that a regular indexed type is as fast as a vector.
fn find_strides(pieces: &mut Vec<Piece>) {
    let (mut kept, mut next) = (0, 0);
    while let [first, others @ ..] = &pieces[next..] {
        let mut rows = first.clone();
        if let (1, Some(second)) = (first.count, others.first()) {
            rows.stride = second.offset.wrapping_sub(first.offset);
        }
        let taken = others.iter().take_while(|other| rows.extend(other)).count();
        if rows.count >= FEWEST_STRIDED {
            (pieces[kept], next) = (rows, next + taken);
        } else if kept < next {
            pieces.swap(kept, next);
        }
        (kept, next) = (kept + 1, next + 1);
    }
    pieces.truncate(kept);
}

impl List {
    pub fn new(pieces: Vec<Piece>) -> Arc<Self> {
        let mut runs = Vec::new();
        let passes = record(pieces.iter().map(Cow::Borrowed), 0, &mut runs).map(|()| Pass::plan(&runs));
        let (len, mut size) = (pieces.first().map_or(0, |first| first.row), 0);
        let entries = if len > 0 && pieces.iter().all(|piece| piece.is_run() && piece.row == len) {
            size = pieces.len() * len;
            Entries::Scattered { offsets: pieces.iter().map(|piece| piece.offset).collect(), len }
        } else {
            let starts = pieces.iter().map(|piece| {
                size += piece.size();
                size - piece.size()
            });
            Entries::Pieces { starts: starts.collect(), pieces: pieces.into() }
        };
        Arc::new(Self { entries, size, passes })
    }

    pub fn len(&self) -> usize {
        match &self.entries {
            Entries::Pieces { pieces, .. } => pieces.len(),
            Entries::Scattered { offsets, .. } => offsets.len(),
        }
    }

    #[inline]
    pub fn piece(&self, index: usize) -> Cow<'_, Piece> {
        match &self.entries {
            Entries::Pieces { pieces, .. } => Cow::Borrowed(&pieces[index]),
            Entries::Scattered { offsets, len } => Cow::Owned(Piece::run(offsets[index], *len)),
        }
    }

    pub fn pieces(&self, first: usize) -> impl Iterator<Item = Cow<'_, Piece>> {
        (first..self.len()).map(|index| self.piece(index))
    }

    /// The index of the piece that holds a packed offset, and the offset within it.
    #[inline]
    pub fn find(&self, offset: usize) -> (usize, usize) {
        match &self.entries {
            _ if offset == 0 => (0, 0),
            Entries::Scattered { len, .. } => (offset / len, offset % len),
            Entries::Pieces { starts, .. } => {
                let index = starts.partition_point(|&start| start <= offset) - 1;
                (index, offset - starts[index])
            }
        }
    }
}

/// Lists the runs of `pieces` as offset and length, or gives up if there are more than a few.
fn record<'a>(pieces: impl Iterator<Item = Cow<'a, Piece>>, base: isize, runs: &mut Vec<(isize, usize)>) -> Option<()> {
    for piece in pieces {
        for row in 0..(piece.count <= FEW).then_some(piece.count)? {
            let offset = base.wrapping_add(piece.offset_of(row));
            match &piece.body {
                Some(list) => list.passes.as_ref().and_then(|_| record(list.pieces(0), offset, runs))?,
                None if runs.len() < FEW => runs.push((offset, piece.row)),
                None => return None,
            }
        }
    }
    Some(())
}
