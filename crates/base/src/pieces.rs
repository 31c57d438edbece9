//! Working through bytes a stretch at a time.

use std::ops::Range;

/// Cuts `len` bytes into pieces of `most`, which is not zero. It takes no division, as `step_by` would.
#[inline(always)]
pub fn pieces(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let piece = move |start: usize| (start < len).then(|| start..len.min(start + most));
    std::iter::successors(piece(0), move |previous| piece(previous.end))
}

#[test]
fn only_the_last_piece_is_short_and_none_is_empty() {
    let cut = |len| Vec::from_iter(pieces(len, 4).map(|piece| (piece.start, piece.end)));
    assert_eq!([0, 3, 8, 9].map(cut), [vec![], vec![(0, 3)], vec![(0, 4), (4, 8)], vec![(0, 4), (4, 8), (8, 9)]]);
}
