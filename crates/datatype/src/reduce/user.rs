//! Calling a program's own operation, which expects aligned elements in their datatype's layout.

use rampion_base::pieces;
use std::mem::MaybeUninit;
use std::rc::Rc;

use super::bring;
use crate::{Buffer, Datatype};

/// Takes `(input, inout, count)` and computes `inout = input op inout` on `count` elements.
pub type UserFunction = Rc<dyn Fn(*const u8, *mut u8, usize)>;

/// The bytes of memory that one batch of unpacked elements aims to cover.
const BATCH: usize = 32 << 10;

pub(super) struct User {
    pub datatype: Datatype,
    pub commutative: bool,
    pub function: UserFunction,
}

impl User {
    /// Has the contract of [`Reducer::combine`](super::Reducer::combine).
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let (datatype, size) = (&self.datatype, self.datatype.size());
        // A type made of bytes may stand for any C struct whose size it has.
        let alignment = datatype.alignment().max(1 << size.trailing_zeros().min(4));
        if datatype.is_dense() && left != out && (left.addr() | out.addr()).is_multiple_of(alignment) {
            let batch = size * (i32::MAX as usize).min(bytes / size);
            for part in pieces(bytes, batch) {
                let (done, len) = (part.start, part.len());
                // SAFETY: the batch lies within `bytes`.
                unsafe { bring(right.add(done), out.add(done), len) };
                (self.function)(left.wrapping_add(done), out.wrapping_add(done), len / size);
            }
            return;
        }
        // Even a commutative function gets its operands in order, so that every rank computes the same bits.
        let count = (BATCH / size.max(datatype.extent().unsigned_abs())).clamp(1, bytes / size);
        let (input, inout) = (Scratch::new(datatype, count), Scratch::new(datatype, count));
        for part in pieces(bytes, count * size) {
            let (done, len) = (part.start, part.len());
            // SAFETY: the batch lies within `bytes`, and each scratch buffer holds at least a batch.
            unsafe {
                input.buffer.unpack(0, left.add(done), len);
                inout.buffer.unpack(0, right.add(done), len);
                (self.function)(input.base, inout.base, len / size);
                inout.buffer.pack(0, out.add(done), len);
            }
        }
    }
}

#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; 64]>);

/// Memory for some elements of a type.
struct Scratch {
    base: *mut u8,
    buffer: Buffer,
    _memory: Vec<Line>,
}

impl Scratch {
    fn new(datatype: &Datatype, count: usize) -> Self {
        const FITS: &str = "a batch is one element or a few kilobytes";
        let all = datatype.bounds().repeat(0, count, datatype.extent()).expect(FITS);
        // The function may assign whole structs, so the padding out to the bounds must exist too.
        let padding = BATCH as isize;
        let low = all.lb.clamp(all.true_lb.saturating_sub(padding), all.true_lb) & -(size_of::<Line>() as isize);
        let bytes = all.ub.clamp(all.true_ub, all.true_ub.saturating_add(padding)).abs_diff(low);
        let mut memory = Vec::<Line>::new();
        if memory.try_reserve_exact(bytes.div_ceil(size_of::<Line>())).is_err() {
            panic!("no memory for the operand of a user-defined operation: {datatype} spans {bytes} bytes");
        }
        let base = memory.as_mut_ptr().cast::<u8>().wrapping_offset(low.wrapping_neg());
        // SAFETY: the allocation covers the elements' true bounds, and lives as long as the buffer.
        let buffer = unsafe { Buffer::new(base, count, datatype) }.expect(FITS);
        Self { base, buffer, _memory: memory }
    }
}
