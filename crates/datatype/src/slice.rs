//! Parts of a layout, as compact as the whole. Files cut their views into windows with these.

use std::ops::Range;

use crate::layout::Piece;

impl Piece {
    /// The layout of packed bytes `offset..offset + len`, which lie within this piece.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        if len == 0 {
            return Self::EMPTY;
        }
        let (first, within) = (offset / self.row, offset % self.row);
        let head = if within == 0 { 0 } else { len.min(self.row - within) };
        let (count, tail) = ((len - head) / self.row, (len - head) % self.row);
        let whole = first + usize::from(within > 0);
        let rows =
            Self { offset: self.offset_of(whole), count: 1, stride: 0, ..self.clone() }.repeat(count, self.stride);
        if head + tail == 0 {
            return rows;
        }
        Self::sequence([self.slice_row(first, within, head), rows, self.slice_row(whole + count, 0, tail)])
    }

    fn slice_row(&self, row: usize, offset: usize, mut len: usize) -> Self {
        let Some(list) = self.body.as_ref().filter(|_| len > 0) else {
            return Self::run(self.offset_of(row).wrapping_add_unsigned(offset), len);
        };
        let (index, mut within) = list.find(offset);
        let parts = list.pieces(index).map_while(|piece| {
            let (start, part) = (within, len.min(piece.size() - within));
            (within, len) = (0, len - part);
            (part > 0).then(|| if part == piece.size() { piece.into_owned() } else { piece.slice(start, part) })
        });
        Self::sequence(parts).shift(self.offset_of(row))
    }

    /// The offsets from the first byte to past the last, if each byte lies above the one before it.
    pub fn ascent(&self) -> Option<Range<isize>> {
        let row = match &self.body {
            None => 0..self.row as isize,
            Some(list) => {
                let mut parts = list.pieces(0).map(|piece| piece.ascent());
                let first = parts.next()??;
                parts.try_fold(first, |all, part| part.filter(|it| it.start >= all.end).map(|it| all.start..it.end))?
            }
        };
        (self.count == 1 || self.stride >= row.end - row.start)
            .then(|| self.offset.wrapping_add(row.start)..self.offset_of(self.count - 1).wrapping_add(row.end))
    }
}
