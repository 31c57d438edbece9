//! The contiguous runs of a buffer, for system calls that gather and scatter.

use crate::layout::Piece;

/// The maximal contiguous runs of a range of packed bytes, in order, each as its address and length.
#[derive(Clone, Debug)]
pub struct Runs<'a> {
    layout: Option<&'a Piece>,
    base: *mut u8,
    /// The packed bytes that are still to come.
    offset: usize,
    end: usize,
    /// The piece of plain rows that holds `offset`, once found. Within it, the next run costs no search.
    place: Option<Place<'a>>,
}

#[derive(Clone, Copy, Debug)]
struct Place<'a> {
    piece: &'a Piece,
    base: *mut u8,
    row: usize,
    within: usize,
}

impl<'a> Place<'a> {
    fn find(mut piece: &'a Piece, mut base: *mut u8, mut offset: usize) -> Self {
        loop {
            let (row, within) = (offset / piece.row, offset % piece.row);
            let Some(list) = &piece.body else { return Self { piece, base, row, within } };
            let (index, rest) = list.find(within);
            (base, piece, offset) = (piece.address(base, row), &list.pieces[index], rest);
        }
    }
}

impl<'a> Runs<'a> {
    pub(crate) fn new(layout: Option<&'a Piece>, base: *mut u8, offset: usize, len: usize) -> Self {
        Self { layout, base, offset, end: offset + len, place: None }
    }
}

impl Iterator for Runs<'_> {
    type Item = (*mut u8, usize);

    fn next(&mut self) -> Option<Self::Item> {
        let Some(layout) = self.layout else {
            let start = std::mem::replace(&mut self.offset, self.end);
            return (start < self.end).then(|| (self.base.wrapping_add(start), self.end - start));
        };
        let mut run: Option<Self::Item> = None;
        while self.offset < self.end {
            let place = *self.place.get_or_insert_with(|| Place::find(layout, self.base, self.offset));
            let address = place.piece.address(place.base, place.row).wrapping_add(place.within);
            let (start, len) = run.get_or_insert((address, 0));
            if start.wrapping_add(*len) != address {
                break;
            }
            let part = (place.piece.row - place.within).min(self.end - self.offset);
            *len += part;
            self.offset += part;
            self.place =
                (place.row + 1 < place.piece.count).then_some(Place { row: place.row + 1, within: 0, ..place });
        }
        run
    }
}
