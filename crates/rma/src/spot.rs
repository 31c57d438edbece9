//! What an operation does to its target's data, wherever it is carried out.

use crate::control::Control;
use rampion_base::{Recycled, Result, pieces};
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use rampion_engine::{Direction, Neighbour, Neighbours};
use std::ops::Range;

/// How much is staged, or sent to be accumulated, at a time.
const PIECE: usize = 256 << 10;

/// The kernel copies so much in the time that it takes to start on another run.
const BYTES_PER_PINNING: usize = 2048;

/// The widest type that compare-and-swap takes.
pub const WIDEST: usize = 16;

/// A reducer whose unit is one predefined element of `datatype`, since that is what is atomic.
#[inline(always)]
pub fn reducer(operator: Operator, datatype: &Datatype) -> Result<Reducer> {
    let element = match (datatype.basic(), operator) {
        (Some(named), _) => Datatype::predefined(named),
        (None, Operator::Replace | Operator::NoOp) => Datatype::predefined(Predefined::Byte),
        (None, _) => datatype,
    };
    Reducer::predefined(operator, element)
}

/// Cuts `len` bytes between elements.
pub fn stages(len: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    pieces(len, PIECE.next_multiple_of(unit))
}

/// # Safety
/// The slice must stay in place while the buffer is in use, and the buffer must not be written.
pub unsafe fn show(bytes: &[u8]) -> Buffer {
    // SAFETY: as the caller vouches.
    unsafe { Buffer::from_bytes(bytes.as_ptr().cast_mut(), bytes.len()) }
}

/// An accumulate on contiguous data, which `reduce` changes in place.
///
/// # Safety
/// `target` is valid for `len` bytes, and `result` holds as many.
#[inline(always)]
pub unsafe fn combine(control: &Control, target: *mut u8, len: usize, result: Option<&Buffer>, reduce: impl FnOnce()) {
    let _guard = control.guard();
    if let Some(result) = result {
        // SAFETY: as the caller vouches.
        unsafe { result.unpack(0, target, len) };
    }
    reduce();
}

/// Data in a window, whose range has been checked. No method may be given more bytes than it or a buffer holds.
pub struct Spot<'a> {
    pub data: Buffer,
    pub control: &'a Control,
    /// Present if `data` has the addresses of another process.
    pub afar: Option<(&'a Neighbours, Neighbour)>,
}

impl Spot<'_> {
    /// Copies between packed bytes `range` and as many at `local`.
    #[inline(always)]
    unsafe fn exchange(&self, direction: Direction, range: Range<usize>, local: *mut u8) -> Result {
        let (offset, len) = (range.start, range.len());
        // SAFETY: the caller vouches for `local`, and the window lends its memory to its origins.
        unsafe {
            match (self.afar, direction) {
                (Some(afar), Direction::Read) if self.sieve(afar, range, local).is_some() => {}
                (Some((neighbours, owner)), _) => {
                    return neighbours.copy_runs(direction, owner, local, self.data.runs(offset, len));
                }
                (None, Direction::Read) => self.data.pack(offset, local, len),
                (None, Direction::Write) => self.data.unpack(offset, local, len),
            }
        }
        Ok(())
    }

    /// Reads many close runs as one, gaps and all, if that is quicker and the gaps are mapped. `local` is as above.
    unsafe fn sieve(
        &self,
        (neighbours, owner): (&Neighbours, Neighbour),
        range: Range<usize>,
        local: *mut u8,
    ) -> Option<()> {
        let runs = self.data.runs(range.start, range.len()).count();
        let part = (runs > 2).then(|| self.data.slice(range))?;
        let span = part.ascent().filter(|span| span.len() <= PIECE.min(runs * BYTES_PER_PINNING))?;
        let mut stage = Recycled::new(span.len()).ok()?;
        let (whole, stage) = ((std::ptr::without_provenance_mut(span.start), span.len()), stage.as_mut_ptr());
        // SAFETY: the stage holds the span, so the shifted part lies within it. The caller vouches for `local`.
        unsafe {
            neighbours.copy_runs(Direction::Read, owner, stage, std::iter::once(whole)).ok()?;
            part.shifted(stage.expose_provenance().wrapping_sub(span.start) as isize).pack(0, local, part.len());
        }
        Some(())
    }

    /// A put or a get of the first `len` bytes.
    pub fn copy(&self, direction: Direction, local: &Buffer, len: usize) -> Result {
        assert!(len <= self.data.len() && len <= local.len());
        // SAFETY: both sides hold `len` bytes, and the stage holds a piece.
        unsafe {
            match (local.contiguous(), self.afar, direction) {
                (Some(start), ..) => return self.exchange(direction, 0..len, start),
                (_, None, Direction::Read) => local.copy_range(0, &self.data, 0, len),
                (_, None, Direction::Write) => self.data.copy_range(0, local, 0, len),
                (_, Some(_), _) => {
                    let mut stage = Vec::<u8>::with_capacity(len.min(PIECE));
                    for piece in stages(len, 1) {
                        if direction == Direction::Write {
                            local.pack(piece.start, stage.as_mut_ptr(), piece.len());
                        }
                        self.exchange(direction, piece.clone(), stage.as_mut_ptr())?;
                        if direction == Direction::Read {
                            local.unpack(piece.start, stage.as_ptr(), piece.len());
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Fetches packed bytes `range` into `result`, and combines `origin` into as many of them as it covers.
    pub fn accumulate(
        &self,
        range: Range<usize>,
        origin: &Buffer,
        result: Option<&Buffer>,
        reducer: &Reducer,
    ) -> Result {
        let (len, unit) = (range.len(), reducer.unit());
        assert!(range.end <= self.data.len() && origin.len() <= len && origin.len().is_multiple_of(unit));
        assert!(result.is_none_or(|result| len <= result.len()));
        if let (Some(target), Some(from), None) = (self.data.contiguous(), origin.contiguous(), self.afar)
            && origin.len() == len
        {
            let target = target.wrapping_add(range.start);
            // SAFETY: the lengths have just been checked.
            unsafe { combine(self.control, target, len, result, || reducer.combine(from, target, target, len)) };
            return Ok(());
        }
        let room = len.min(PIECE + unit);
        let (mut old, mut incoming) = (Vec::<u8>::with_capacity(room), Vec::<u8>::with_capacity(room));
        let (old, incoming) = (old.as_mut_ptr(), incoming.as_mut_ptr());
        let replaces = reducer.operator() == Some(Operator::Replace);
        for piece in stages(len, unit) {
            let (start, changed) = (range.start + piece.start, piece.end.min(origin.len()).saturating_sub(piece.start));
            // SAFETY: each stage holds a piece, and is filled before it is read.
            unsafe {
                if changed > 0 {
                    origin.pack(piece.start, incoming, changed);
                }
                let _guard = self.control.guard();
                if result.is_some() || !replaces {
                    self.exchange(Direction::Read, start..start + piece.len(), old)?;
                }
                if !replaces {
                    reducer.combine(incoming, old, incoming, changed);
                }
                if changed > 0 {
                    self.exchange(Direction::Write, start..start + changed, incoming)?;
                }
                if let Some(result) = result {
                    result.unpack(piece.start, old, piece.len());
                }
            }
        }
        Ok(())
    }

    /// Stores `new` if the data equals `expected`. `old` gets what it was.
    #[inline(always)]
    pub fn swap(&self, new: &[u8], expected: &[u8], old: &mut [u8]) -> Result {
        let len = self.data.len();
        assert!(new.len() == len && old.len() == len);
        let _guard = self.control.guard();
        // SAFETY: both slices have the data's length, and a write only reads `new`.
        unsafe {
            self.exchange(Direction::Read, 0..len, old.as_mut_ptr())?;
            if old == expected { self.exchange(Direction::Write, 0..len, new.as_ptr().cast_mut()) } else { Ok(()) }
        }
    }
}
