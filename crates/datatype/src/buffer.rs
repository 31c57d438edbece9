//! The program's memory, seen as a sequence of packed bytes.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use rampion_base::{Result, Unspilled, error, pieces};

use crate::copy::copy_piece;
use crate::layout::Piece;
use crate::{Datatype, Runs, bytes};

/// Packed bytes that stay in the nearest cache between two copies.
const STAGE: usize = 8192;
/// Below this, the fence after streaming stores costs more than they save.
const SHORTEST_STREAM: usize = 2048;

/// Some elements of a datatype at an address. It does not own the memory, and it outlives the datatype safely.
#[derive(Debug)]
pub struct Buffer {
    /// The first byte of contiguous data, or else the address that the layout's offsets start from.
    base: *mut u8,
    len: usize,
    layout: Unspilled<Arc<Piece>>,
}

impl Clone for Buffer {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { base: self.base, len: self.len, layout: self.layout.clone() }
    }
}

impl Buffer {
    pub const EMPTY: Self = Self { base: ptr::dangling_mut(), len: 0, layout: Unspilled::NONE };

    /// `count` elements of `datatype` at `base`, which is null for `MPI_BOTTOM`.
    ///
    /// # Safety
    /// Whenever the buffer or a clone is read or written, the bytes that it describes are valid for that access. A
    /// buffer that only lists its [`runs`](Self::runs) may describe any addresses, such as a file's.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Self> {
        // SAFETY: the same contract.
        match unsafe { Self::dense(base, count, datatype) } {
            Some(buffer) => Ok(buffer),
            None => Self::laid_out(base, count, datatype).map(Self::in_registers),
        }
    }

    /// As [`new`](Self::new), if an array of the type is one run that starts at its address.
    ///
    /// # Safety
    /// As for `new`.
    #[inline(always)]
    pub unsafe fn dense(base: *mut u8, count: usize, datatype: &Datatype) -> Option<Self> {
        datatype.dense_length(count).map(|len| Self { base, len, layout: Unspilled::NONE })
    }

    #[inline(never)]
    fn laid_out(base: *mut u8, count: usize, datatype: &Datatype) -> Result<Self> {
        let all = datatype.bounds().repeat(0, count, datatype.extent()).map_err(|_| {
            error!(Count, "count is {count}, but so many elements of {datatype} exceed {} bytes", isize::MAX)
        })?;
        let (element, array) = datatype.layouts();
        Ok(if all.size == 0 || array.is_run() || (count == 1 && element.is_run()) {
            Self { base: base.wrapping_offset(all.true_lb), len: all.size, layout: Unspilled::NONE }
        } else {
            Self { base, len: all.size, layout: Unspilled::new(Some(array.clone())) }
        })
    }

    /// Takes apart what a call returned in memory, so that a value that it is merged with can stay in registers.
    #[inline(always)]
    pub fn in_registers(self) -> Self {
        let Self { base, len, layout } = self;
        Self { base, len, layout }
    }

    /// `len` contiguous bytes.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub const unsafe fn from_bytes(start: *mut u8, len: usize) -> Self {
        Self { base: start, len, layout: Unspilled::NONE }
    }

    /// # Safety
    /// The slice must stay in place, and otherwise unused, while the buffer is in use.
    #[inline(always)]
    pub unsafe fn lend(bytes: &mut [u8]) -> Self {
        // SAFETY: as the caller vouches.
        unsafe { Self::from_bytes(bytes.as_mut_ptr(), bytes.len()) }
    }

    /// The same shape, `bytes` further on in memory.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub unsafe fn shifted(&self, bytes: isize) -> Self {
        Self { base: self.base.wrapping_offset(bytes), ..self.clone() }
    }

    /// The number of packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the data, if it already lies in memory as its packed bytes.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// Copies packed bytes `offset..offset + len` to `to`.
    ///
    /// # Safety
    /// The range lies within [`len`](Self::len), the buffer is readable, and `to` is writable for `len` bytes.
    #[inline(always)]
    pub unsafe fn pack(&self, offset: usize, to: *mut u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: the caller vouches for the range and for `to`, and the buffer's maker for its memory.
        unsafe {
            match &*self.layout {
                None => bytes::copy(self.base.wrapping_add(offset), to, len),
                Some(layout) => pack_layout(layout, self.base, offset, to, len),
            }
        }
    }

    /// As [`pack`](Self::pack), for a reader on a core that shares no cache with this one.
    ///
    /// # Safety
    /// As for `pack`, and `to` lies outside the buffer.
    pub unsafe fn pack_for_afar(&self, offset: usize, to: *mut u8, len: usize) {
        // SAFETY: the caller vouches for both ranges, and no part is longer than the stage.
        unsafe {
            match self.contiguous() {
                _ if len < SHORTEST_STREAM => self.pack(offset, to, len),
                Some(start) => bytes::stream(start.wrapping_add(offset), to, len),
                None => {
                    let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
                    for part in pieces(len, STAGE) {
                        self.pack(offset + part.start, stage.as_mut_ptr().cast(), part.len());
                        bytes::stream(stage.as_ptr().cast(), to.add(part.start), part.len());
                    }
                }
            }
        }
    }

    /// Fills packed bytes `offset..offset + len` from `from`.
    ///
    /// # Safety
    /// The range lies within [`len`](Self::len), the buffer is writable, and `from` is readable for `len` bytes.
    #[inline(always)]
    pub unsafe fn unpack(&self, offset: usize, from: *const u8, len: usize) {
        debug_assert!(offset + len <= self.len);
        // SAFETY: the caller vouches for the range and for `from`, and the buffer's maker for its memory.
        unsafe {
            match &*self.layout {
                None => bytes::copy(from, self.base.wrapping_add(offset), len),
                Some(layout) => unpack_layout(layout, self.base, offset, from, len),
            }
        }
    }

    /// Copies as many packed bytes as both buffers hold, and returns that number.
    ///
    /// # Safety
    /// This buffer is writable and `source` is readable.
    #[inline(always)]
    pub unsafe fn copy_from(&self, source: &Self) -> usize {
        let len = self.len.min(source.len);
        // SAFETY: both buffers hold `len` bytes.
        unsafe { self.copy_range(0, source, 0, len) };
        len
    }

    /// Copies `len` packed bytes from `source_offset` in `source` to `offset` in this buffer.
    ///
    /// # Safety
    /// Each range lies within its buffer, this buffer is writable and `source` is readable.
    #[inline(always)]
    pub unsafe fn copy_range(&self, offset: usize, source: &Self, source_offset: usize, len: usize) {
        // SAFETY: a contiguous side is its own packed bytes.
        unsafe {
            match (self.contiguous(), source.contiguous()) {
                (Some(to), _) => source.pack(source_offset, to.wrapping_add(offset), len),
                _ => self.clone().copy_scattered(offset, source.clone(), source_offset, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_scattered(self, offset: usize, source: Self, source_offset: usize, len: usize) {
        // SAFETY: the caller vouches for both ranges, and no part is longer than the stage.
        unsafe {
            if let Some(from) = source.contiguous() {
                return self.unpack(offset, from.wrapping_add(source_offset), len);
            }
            let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
            for part in pieces(len, STAGE) {
                source.pack(source_offset + part.start, stage.as_mut_ptr().cast(), part.len());
                self.unpack(offset + part.start, stage.as_ptr().cast(), part.len());
            }
        }
    }

    /// Where packed bytes `offset..offset + len` lie. Panics if the buffer is shorter.
    pub fn runs(&self, offset: usize, len: usize) -> Runs<'_> {
        assert!(offset <= self.len && len <= self.len - offset, "the range lies outside the buffer");
        Runs::new(self.layout.as_deref(), self.base, offset, len)
    }

    /// Some of the packed bytes, as a buffer. Panics if this one is shorter.
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "the range lies outside the buffer");
        let (piece, len) = (self.piece(range.clone()), range.len());
        if piece.is_run() {
            Self { base: piece.address(self.base, 0), len, layout: Unspilled::NONE }
        } else {
            Self { base: self.base, len, layout: Unspilled::new(Some(Arc::new(piece))) }
        }
    }

    /// The addresses from the first byte to past the last, if each byte lies above the one before it.
    pub fn ascent(&self) -> Option<Range<usize>> {
        let (offsets, base) = (self.piece(0..self.len).ascent()?, self.base.addr());
        Some(base.wrapping_add_signed(offsets.start)..base.wrapping_add_signed(offsets.end))
    }

    /// Appends the encoding of a type of which one element, at the address `origin`, is this buffer.
    pub fn encode(&self, origin: usize, out: &mut Vec<u8>) {
        crate::wire::encode_bytes(&self.piece(0..self.len).shift(self.base.addr().wrapping_sub(origin) as isize), out);
    }

    fn piece(&self, range: Range<usize>) -> Piece {
        match &*self.layout {
            Some(layout) => layout.slice(range.start, range.len()),
            None => Piece::run(range.start as isize, range.len()),
        }
    }
}

// These two are not generic, so the kernels are compiled here and not again in each crate that packs.

#[inline(never)]
unsafe fn pack_layout(layout: &Piece, base: *mut u8, offset: usize, to: *mut u8, len: usize) {
    // SAFETY: `Buffer::pack` has the same contract.
    unsafe { copy_piece::<true>(layout, base, offset, to, len) }
}

#[inline(never)]
unsafe fn unpack_layout(layout: &Piece, base: *mut u8, offset: usize, from: *const u8, len: usize) {
    // SAFETY: `Buffer::unpack` has the same contract, and this direction only reads the packed bytes.
    unsafe { copy_piece::<false>(layout, base, offset, from.cast_mut(), len) }
}
