//! Copying between a layout and packed bytes.
//!
//! Short runs are covered by moves of a fixed width, which may overlap each other but never a gap: 24 bytes are two
//! moves of 16. A [`Pass`] makes up to four such moves in each of many rows, in a loop compiled for that width and
//! number. One pass serves a vector or a small struct; a larger struct takes several over each cache-sized tile.
//!
//! `PACK` is the direction: true from the layout to packed bytes, false the other way. The recursive functions inline
//! their helpers only when optimised, because otherwise their frames grow too large for the deepest types.

use std::mem::MaybeUninit;
use std::{iter, ptr};

use multiversion::multiversion;

use crate::layout::{Entries, List, Piece};

const MOVES: usize = 4;
const WIDEST: usize = 32;
/// Longer runs go to `memcpy`.
const SHORT: usize = MOVES * WIDEST;
/// From this length `memcpy` takes the string instruction, wherever the run lies in its page.
const LONG: usize = 2048;
/// Packed bytes that one pass leaves in the first-level cache for the next.
const TILE: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    width: usize,
    moves: usize,
    /// Each move's offset in a row of the layout.
    memory: [isize; MOVES],
    /// Each move's offset in a packed row.
    packed: [usize; MOVES],
    /// Whether each move's packed bytes start where the previous one's end.
    adjoining: bool,
}

/// Rows to copy: where the first is on each side, and how far apart they are.
#[derive(Clone, Copy)]
struct Rows {
    memory: *mut u8,
    stride: isize,
    packed: *mut u8,
    size: usize,
    count: usize,
}

impl Rows {
    #[inline(always)]
    fn skip(self, rows: usize) -> Self {
        Self {
            memory: self.memory.wrapping_offset(self.stride.wrapping_mul(rows as isize)),
            packed: self.packed.wrapping_add(self.size * rows),
            count: self.count - rows,
            ..self
        }
    }
}

/// The width of the moves that suit a run.
fn width_for(len: usize) -> usize {
    if len > SHORT { len } else { WIDEST.min(1 << len.ilog2()) }
}

/// The offsets of the moves that cover a run.
fn cover(len: usize, width: usize) -> impl Iterator<Item = usize> {
    iter::successors(Some(0), move |at| (at + width < len).then(|| (at + width).min(len - width)))
}

impl Pass {
    fn new(width: usize) -> Self {
        Self { width, moves: 0, memory: [0; MOVES], packed: [0; MOVES], adjoining: true }
    }

    fn push(&mut self, memory: isize, packed: usize) {
        (self.memory[self.moves], self.packed[self.moves]) = (memory, packed);
        self.adjoining &= packed == self.packed[0] + self.moves * self.width;
        self.moves += 1;
    }

    /// The passes that copy a record, given its runs as offset and length.
    pub fn plan(runs: &[(isize, usize)]) -> Box<[Self]> {
        let narrowest = runs.iter().map(|&(_, len)| width_for(len)).min().unwrap_or(1);
        let one_pass = runs.iter().map(|&(_, len)| len.div_ceil(narrowest)).sum::<usize>() <= MOVES;
        let mut passes = Vec::<Self>::new();
        let mut start = 0;
        for &(offset, len) in runs {
            let width = if one_pass { narrowest } else { width_for(len) };
            for at in cover(len, width) {
                let open = passes.iter().position(|pass| pass.width == width && pass.moves < MOVES);
                let index = open.unwrap_or_else(|| {
                    passes.push(Self::new(width));
                    passes.len() - 1
                });
                passes[index].push(offset.wrapping_add_unsigned(at), start + at);
            }
            start += len;
        }
        passes.into()
    }
}

/// Copies packed bytes `offset..offset + len` of a piece that is laid over `base`.
///
/// # Safety
/// The range lies within the piece, its bytes are valid for the access, and so are `len` other bytes at `packed`.
pub(crate) unsafe fn copy_piece<const PACK: bool>(
    piece: &Piece,
    base: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    let (first, within) = (offset / piece.row, offset % piece.row);
    let head = if within == 0 { 0 } else { len.min(piece.row - within) };
    let (count, tail) = ((len - head) / piece.row, (len - head) % piece.row);
    let memory = piece.address(base, first + usize::from(within > 0));
    let rows = Rows { memory, stride: piece.stride, packed: packed.wrapping_add(head), size: piece.row, count };
    // SAFETY: the head, the whole rows and the tail partition the caller's range.
    unsafe {
        if head > 0 {
            copy_row::<PACK>(piece, piece.address(base, first), within, packed, head);
        }
        copy_rows::<PACK>(piece, rows);
        if tail > 0 {
            let last = rows.skip(count);
            copy_row::<PACK>(piece, last.memory, 0, last.packed, tail);
        }
    }
}

/// As [`copy_piece`], for a range within the one row at `memory`.
unsafe fn copy_row<const PACK: bool>(piece: &Piece, memory: *mut u8, offset: usize, packed: *mut u8, len: usize) {
    // SAFETY: the same bytes that the caller vouches for.
    unsafe {
        match &piece.body {
            None => copy_run::<PACK>(memory.wrapping_add(offset), packed, len),
            Some(list) => copy_list::<PACK>(list, memory, offset, packed, len),
        }
    }
}

/// As [`copy_piece`], for a list.
unsafe fn copy_list<const PACK: bool>(list: &List, base: *mut u8, offset: usize, mut packed: *mut u8, mut len: usize) {
    let (mut index, mut within) = list.find(offset);
    while len > 0 {
        let run;
        let piece = match list.entries {
            Entries::Pieces { ref pieces, .. } => &pieces[index],
            Entries::Scattered { ref offsets, len: each } if within == 0 && len >= each => {
                let count = len / each;
                // SAFETY: these pieces are whole runs within the caller's range.
                unsafe { copy_scattered::<PACK>(base, &offsets[index..index + count], packed, each) };
                (packed, len, index) = (packed.wrapping_add(count * each), len % each, index + count);
                continue;
            }
            Entries::Scattered { ref offsets, len: each } => {
                run = Piece::run(offsets[index], each);
                &run
            }
        };
        let part = len.min(piece.size() - within);
        // SAFETY: each part is where the caller's range meets one piece.
        unsafe {
            if piece.is_run() {
                copy_run::<PACK>(piece.address(base, 0).wrapping_add(within), packed, part);
            } else if part == piece.size() {
                let memory = piece.address(base, 0);
                copy_rows::<PACK>(
                    piece,
                    Rows { memory, stride: piece.stride, packed, size: piece.row, count: piece.count },
                );
            } else {
                copy_piece::<PACK>(piece, base, within, packed, part);
            }
        }
        (packed, len, index, within) = (packed.wrapping_add(part), len - part, index + 1, 0);
    }
}

/// Copies a run of `len` bytes at each offset. The caller vouches for those, and for as many packed bytes.
unsafe fn copy_scattered<const PACK: bool>(base: *mut u8, offsets: &[isize], packed: *mut u8, len: usize) {
    let runs =
        offsets.iter().enumerate().map(|(index, &at)| (base.wrapping_offset(at), packed.wrapping_add(index * len)));
    // SAFETY: each arm copies `len` bytes of each run.
    unsafe {
        match len {
            4 => runs.for_each(|(memory, packed)| copy_bytes::<PACK>(memory, packed, 4)),
            8 => runs.for_each(|(memory, packed)| copy_bytes::<PACK>(memory, packed, 8)),
            _ => runs.for_each(|(memory, packed)| copy_run::<PACK>(memory, packed, len)),
        }
    }
}

/// As [`copy_piece`], for whole rows.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn copy_rows<const PACK: bool>(piece: &Piece, mut rows: Rows) {
    // SAFETY: every branch copies each run of each row, and nothing else.
    unsafe {
        match piece.body.as_deref() {
            None if rows.count >= MOVES => copy_strided::<PACK>(rows),
            Some(List { passes: Some(passes), .. }) if rows.count > 1 => {
                let tile = if passes.len() == 1 { rows.count } else { TILE.div_ceil(rows.size) };
                while rows.count > 0 {
                    let count = tile.min(rows.count);
                    passes.iter().for_each(|pass| copy_pass::<PACK>(pass, Rows { count, ..rows }));
                    rows = rows.skip(count);
                }
            }
            _ => {
                for row in (0..rows.count).map(|index| rows.skip(index)) {
                    copy_row::<PACK>(piece, row.memory, 0, row.packed, row.size);
                }
            }
        }
    }
}

/// As [`copy_rows`], where each row is one run.
#[inline]
unsafe fn copy_strided<const PACK: bool>(rows: Rows) {
    // SAFETY: in every arm, the moves cover the run of each row.
    unsafe {
        match rows.size {
            1 => copy_words::<PACK, u8>(rows),
            2 => copy_words::<PACK, u16>(rows),
            4 => copy_words::<PACK, u32>(rows),
            8 => copy_words::<PACK, u64>(rows),
            16 => copy_words::<PACK, [u8; 16]>(rows),
            len => {
                let mut pass = Pass::new(width_for(len));
                cover(len, pass.width).for_each(|at| pass.push(at as isize, at));
                copy_pass::<PACK>(&pass, rows);
            }
        }
    }
}

/// As [`copy_rows`], where each row is one `T`. Four rows of one move are taken as one row of four moves.
#[inline(never)]
unsafe fn copy_words<const PACK: bool, T>(rows: Rows) {
    let rows = Rows { size: size_of::<T>(), ..rows };
    // Seeing that the offsets are evenly spaced, LLVM would derive each address from the last, a cycle for every word.
    let memory = std::hint::black_box(std::array::from_fn(|row| rows.stride.wrapping_mul(row as isize)));
    let pass =
        Pass { moves: MOVES, memory, packed: std::array::from_fn(|row| row * rows.size), ..Pass::new(rows.size) };
    let (stride, count) = (rows.stride.wrapping_mul(MOVES as isize), rows.count / MOVES);
    // SAFETY: the first call copies `count * MOVES` of the caller's rows, and the second the rest.
    unsafe {
        copy_unrolled::<PACK, T, MOVES>(&pass, Rows { stride, size: MOVES * rows.size, count, ..rows });
        copy_unrolled::<PACK, T, 1>(&pass, rows.skip(count * MOVES));
    }
}

/// Makes a pass's moves in each row. The caller vouches for the bytes of each move.
#[multiversion(targets("x86_64+avx2"))]
unsafe fn copy_pass<const PACK: bool>(pass: &Pass, rows: Rows) {
    // SAFETY: each arm makes the pass's moves at the pass's width.
    unsafe {
        match pass.width {
            1 => copy_moves::<PACK, u8>(pass, rows),
            2 => copy_moves::<PACK, u16>(pass, rows),
            4 => copy_moves::<PACK, u32>(pass, rows),
            8 => copy_moves::<PACK, u64>(pass, rows),
            16 => copy_moves::<PACK, [u8; 16]>(pass, rows),
            WIDEST => copy_moves::<PACK, [u8; WIDEST]>(pass, rows),
            width => {
                for row in (0..rows.count).map(|index| rows.skip(index)) {
                    for (&memory, &packed) in pass.memory.iter().zip(&pass.packed).take(pass.moves) {
                        copy_bytes::<PACK>(row.memory.wrapping_offset(memory), row.packed.add(packed), width);
                    }
                }
            }
        }
    }
}

/// As [`copy_pass`], for moves as wide as `T`.
#[inline(always)]
unsafe fn copy_moves<const PACK: bool, T>(pass: &Pass, rows: Rows) {
    // SAFETY: each arm makes as many moves as the pass has.
    unsafe {
        match pass.moves {
            1 => copy_unrolled::<PACK, T, 1>(pass, rows),
            2 => copy_unrolled::<PACK, T, 2>(pass, rows),
            3 => copy_unrolled::<PACK, T, 3>(pass, rows),
            _ => copy_unrolled::<PACK, T, MOVES>(pass, rows),
        }
    }
}

/// As [`copy_moves`], for `N` moves.
#[inline(always)]
unsafe fn copy_unrolled<const PACK: bool, T, const N: usize>(pass: &Pass, mut rows: Rows) {
    // Packed bytes often go to lines that another core holds. The fewer stores wait for each line, the more lines are
    // on their way at once, so words that are neighbours when packed leave in vectors.
    if const { PACK && N > 1 && matches!(size_of::<T>(), 4 | 8) } && pass.adjoining {
        while rows.count > 0 {
            // SAFETY: these are the pass's moves in one of the rows, and their packed bytes adjoin.
            unsafe {
                let word =
                    |index| rows.memory.wrapping_offset(pass.memory[index]).cast::<MaybeUninit<T>>().read_unaligned();
                store_together::<T, N>(rows.packed.add(pass.packed[0]), std::array::from_fn(word));
            }
            rows = rows.skip(1);
        }
    }
    while rows.count > 0 {
        for index in 0..N {
            let memory = rows.memory.wrapping_offset(pass.memory[index]);
            // SAFETY: this is one of the pass's moves in one of the rows.
            unsafe { copy_bytes::<PACK>(memory, rows.packed.add(pass.packed[index]), size_of::<T>()) };
        }
        rows = rows.skip(1);
    }
}

/// Stores words as a vector where one has their size. The caller vouches for so many bytes at `to`.
#[inline(always)]
unsafe fn store_together<T, const N: usize>(to: *mut u8, words: [MaybeUninit<T>; N]) {
    // SAFETY: every arm stores exactly the words' bytes, unaligned, in a type that may be uninitialised.
    unsafe {
        match size_of_val(&words) {
            #[cfg(target_arch = "x86_64")]
            16 => store_as::<std::arch::x86_64::__m128i>(to, words.as_ptr().cast()),
            #[cfg(target_arch = "x86_64")]
            32 => store_as::<std::arch::x86_64::__m256i>(to, words.as_ptr().cast()),
            _ => to.cast::<[MaybeUninit<T>; N]>().write_unaligned(words),
        }
    }
}

/// Copies the bytes of a `Vector`, through a register of that type.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn store_as<Vector: Copy>(to: *mut u8, from: *const u8) {
    #[repr(C, packed)]
    struct Unaligned<Vector: Copy>(MaybeUninit<Vector>);
    // SAFETY: the caller vouches for both sides, and the wrapper needs no alignment.
    unsafe { (*to.cast::<Unaligned<Vector>>()).0 = (*from.cast::<Unaligned<Vector>>()).0 };
}

/// Copies one run of at least a byte. A short one takes two moves and no call.
#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn copy_run<const PACK: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: the caller vouches for `len` bytes on each side, and no arm's width exceeds `len`.
    unsafe {
        match len {
            8..=16 => copy_ends::<PACK, 8>(memory, packed, len),
            4..8 => copy_ends::<PACK, 4>(memory, packed, len),
            17..=32 => copy_ends::<PACK, 16>(memory, packed, len),
            2..4 => copy_ends::<PACK, 2>(memory, packed, len),
            1 => copy_bytes::<PACK>(memory, packed, 1),
            _ => copy_bytes::<PACK>(memory, packed, len),
        }
    }
}

/// Copies the first and last `WIDTH` bytes of a run that has at least so many.
#[inline(always)]
unsafe fn copy_ends<const PACK: bool, const WIDTH: usize>(memory: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: both moves lie within the run.
    unsafe {
        copy_bytes::<PACK>(memory, packed, WIDTH);
        copy_bytes::<PACK>(memory.add(len - WIDTH), packed.add(len - WIDTH), WIDTH);
    }
}

#[inline(always)]
unsafe fn copy_bytes<const PACK: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller vouches for `len` bytes on each side. They overlap only in an erroneous program.
    unsafe { if len < LONG { ptr::copy(from, to, len) } else { crate::bytes::copy(from, to, len) } };
}
