//! The contiguous runs of a buffer, for system calls that gather and scatter.

use std::borrow::Cow;

use crate::layout::{List, Piece};

/// The maximal contiguous runs of a range of packed bytes, in order, each as its address and length.
#[derive(Clone, Debug)]
pub struct Runs<'a> {
    layout: Option<&'a Piece>,
    base: *mut u8,
    /// The packed bytes that are still to come.
    offset: usize,
    end: usize,
    /// The piece of plain rows that holds `offset`, once found.
    place: Option<Place<'a>>,
}

#[derive(Clone, Debug)]
struct Place<'a> {
    piece: Cow<'a, Piece>,
    base: *mut u8,
    row: usize,
    within: usize,
    /// The list that holds the piece, and its index there.
    entry: Option<(&'a List, usize)>,
}

impl<'a> Place<'a> {
    fn find(piece: &'a Piece, mut base: *mut u8, mut offset: usize) -> Self {
        let (mut piece, mut entry) = (Cow::Borrowed(piece), None);
        loop {
            let (row, within) = (offset / piece.row, offset % piece.row);
            let Cow::Borrowed(Piece { body: Some(list), .. }) = piece else {
                return Self { piece, base, row, within, entry };
            };
            let (index, rest) = list.find(within);
            (base, piece, offset, entry) = (piece.address(base, row), list.piece(index), rest, Some((&**list, index)));
        }
    }

    /// Moves to the next row, unless that needs a search.
    #[inline]
    fn advance(&mut self) -> Option<()> {
        (self.row, self.within) = (self.row + 1, 0);
        if self.row == self.piece.count {
            let (list, index) = self.entry.as_mut().filter(|(list, index)| index + 1 < list.len())?;
            *index += 1;
            (self.piece, self.row) = (list.piece(*index), 0);
        }
        self.piece.body.is_none().then_some(())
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
            let place = self.place.get_or_insert_with(|| Place::find(layout, self.base, self.offset));
            let address = place.piece.address(place.base, place.row).wrapping_add(place.within);
            let (start, len) = run.get_or_insert((address, 0));
            if start.wrapping_add(*len) != address {
                break;
            }
            let part = (place.piece.row - place.within).min(self.end - self.offset);
            *len += part;
            self.offset += part;
            if place.advance().is_none() {
                self.place = None;
            }
        }
        run
    }
}
