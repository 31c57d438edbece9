//! One rank's access, with no help from the others.

use crate::storage::{Outcome, Storage};
use crate::view::len_below;
use crate::{Access, Direction};
use rampion_base::pieces;
use rampion_datatype::Buffer;
use rustix::io::Errno;
use std::ops::Range;

/// The most bytes that are packed, or read with their gaps, at a time.
const STAGE: usize = 1 << 20;
/// Reading a gap of this size costs about as much as another system call.
pub const WIDEST_GAP: usize = 8 << 10;

/// Grows a reusable buffer to at least `len` bytes.
pub fn make_room(buffer: &mut Vec<u8>, len: usize) -> Outcome<*mut u8> {
    if buffer.len() < len {
        buffer.try_reserve_exact(len - buffer.len()).map_err(|_| Errno::NOMEM)?;
        buffer.resize(len, 0);
    }
    Ok(buffer.as_mut_ptr())
}

/// Returns how many bytes were moved.
pub fn access(storage: &Storage, Access { direction, places, memory }: &Access) -> Outcome<usize> {
    // SAFETY: an access's memory is valid, and each stage holds the part that is moved through it.
    unsafe {
        if let Some(memory) = memory.contiguous() {
            return transfer(storage, *direction, places, memory);
        }
        let mut stage = Vec::new();
        let stage = make_room(&mut stage, STAGE.min(memory.len()))?;
        for part in pieces(memory.len(), STAGE) {
            let (start, len) = (part.start, part.len());
            if *direction == Direction::Write {
                memory.pack(start, stage, len);
            }
            let moved = transfer(storage, *direction, &places.slice(part), stage)?;
            if *direction == Direction::Read {
                memory.unpack(start, stage, moved);
            }
            if moved < len {
                return Ok(start + moved);
            }
        }
    }
    Ok(memory.len())
}

/// Writes each run by itself. Reads runs that lie close together in one call, and picks them out.
///
/// # Safety
/// `packed` is valid for as many bytes as `places` has.
unsafe fn transfer(storage: &Storage, direction: Direction, places: &Buffer, packed: *mut u8) -> Outcome<usize> {
    let mut runs = places.runs(0, places.len()).map(|(start, len)| start.addr()..start.addr() + len).peekable();
    let (mut done, mut sieve) = (0, Vec::new());
    while let Some(mut span) = runs.next() {
        let mut len = span.len();
        let joins = |span: &Range<usize>, run: &Range<usize>| {
            (span.end..=span.end + WIDEST_GAP).contains(&run.start) && run.end - span.start <= STAGE
        };
        while let Some(run) = runs.next_if(|run| direction == Direction::Read && joins(&span, run)) {
            (span.end, len) = (run.end, len + run.len());
        }
        // SAFETY: these runs are the next `len` of the caller's bytes, and the sieve holds their span.
        let moved = unsafe {
            if len == span.len() {
                storage.transfer(direction, span.start, packed.add(done), len)?
            } else {
                let sieve = make_room(&mut sieve, span.len())?;
                let end = span.start + storage.transfer(direction, span.start, sieve, span.len())?;
                let found = if end == span.end { len } else { len_below(&places.slice(done..done + len), end) };
                let shift = sieve.expose_provenance().wrapping_sub(span.start);
                places.shifted(shift as isize).pack(done, packed.add(done), found);
                found
            }
        };
        done += moved;
        if moved < len {
            break;
        }
    }
    Ok(done)
}
