//! The external32 representation: big-endian, with sizes that the standard fixes.

use rampion_base::{Result, ensure};

use crate::predefined::{Class, Scalar};
use crate::wide::{LongDouble, Quad, rampion_long_double_to_quad, rampion_quad_to_long_double};
use crate::{Buffer, Datatype, Predefined};

/// Packed bytes that are converted at a time.
const STAGE: usize = 16384;

fn external_size(named: Predefined) -> usize {
    match (named, named.class()) {
        (Predefined::Long | Predefined::UnsignedLong, _) => 4,
        (Predefined::Wchar, _) => 2,
        (_, Class::Pair(value, index)) => external_size(value) + external_size(index),
        _ => named.size(),
    }
}

/// Converts a number between the machine's byte order and big-endian.
fn reorder(number: &mut [u8]) {
    if cfg!(target_endian = "little") {
        number.reverse();
    }
}

/// The real numbers or integers that a value of a type other than a pair holds: how many, and of which kind.
fn numbers(named: Predefined) -> (usize, Scalar) {
    match named.class() {
        Class::Integer(scalar) | Class::Logical(scalar) | Class::Real(scalar) => (1, scalar),
        Class::Complex(part) => (2, part),
        _ => (1, Scalar::U8),
    }
}

/// The byte that widens a big-endian integer.
fn sign_extension(named: Predefined, external: &[u8]) -> u8 {
    if named == Predefined::Long && external[0] >= 0x80 { 0xff } else { 0 }
}

/// Converts packed values of a type other than a pair, and spoils them.
fn export(named: Predefined, native: &mut [u8], external: &mut [u8]) -> Result {
    let (parts, scalar) = numbers(named);
    let width = external_size(named) / parts;
    for (native, external) in native.chunks_exact_mut(scalar.size()).zip(external.chunks_exact_mut(width)) {
        if let (Scalar::LongDouble, Some(bytes)) = (scalar, native.first_chunk_mut()) {
            *bytes = rampion_long_double_to_quad(LongDouble(*bytes)).0;
        }
        reorder(native);
        let (dropped, kept) = native.split_at(scalar.size() - width);
        let fits = dropped.iter().all(|&byte| byte == sign_extension(named, kept));
        ensure!(
            fits,
            Conversion,
            "a value of {} does not fit in the {width} bytes that external32 gives it",
            named.name()
        );
        external.copy_from_slice(kept);
    }
    Ok(())
}

/// The inverse of [`export`].
fn import(named: Predefined, external: &[u8], native: &mut [u8]) {
    let (parts, scalar) = numbers(named);
    let width = external_size(named) / parts;
    for (native, external) in native.chunks_exact_mut(scalar.size()).zip(external.chunks_exact(width)) {
        let (added, kept) = native.split_at_mut(scalar.size() - width);
        added.fill(sign_extension(named, external));
        kept.copy_from_slice(external);
        reorder(native);
        if let (Scalar::LongDouble, Some(bytes)) = (scalar, native.first_chunk_mut()) {
            *bytes = rampion_quad_to_long_double(Quad(*bytes)).0;
        }
    }
}

impl Datatype {
    /// The bytes of one element in external32. It never exceeds [`size`](Self::size).
    pub fn external32_size(&self) -> usize {
        self.as_derived().map_or_else(external_size, |derived| derived.signature.external_size)
    }

    /// Writes `count` elements at `base` to the start of `out` in external32, and returns how many bytes that took.
    ///
    /// # Safety
    /// The elements are readable.
    pub unsafe fn pack_external32(&self, base: *const u8, count: usize, out: &mut [u8]) -> Result<usize> {
        // SAFETY: the caller vouches for the elements, which are only read.
        let buffer = unsafe { Buffer::new(base.cast_mut(), count, self) }?;
        self.convert_external(count, out.len(), |named, offset, stage, range| {
            // SAFETY: the stages partition the buffer's packed bytes.
            unsafe { buffer.pack(offset, stage.as_mut_ptr(), stage.len()) };
            export(named, stage, &mut out[range])
        })
    }

    /// Reads `count` elements in external32 from the start of `from` to `base`, and returns how many bytes that took.
    ///
    /// # Safety
    /// The elements are writable.
    pub unsafe fn unpack_external32(&self, from: &[u8], base: *mut u8, count: usize) -> Result<usize> {
        // SAFETY: the caller vouches for the elements.
        let buffer = unsafe { Buffer::new(base, count, self) }?;
        self.convert_external(count, from.len(), |named, offset, stage, range| {
            import(named, &from[range], stage);
            // SAFETY: the stages partition the buffer's packed bytes.
            unsafe { buffer.unpack(offset, stage.as_ptr(), stage.len()) };
            Ok(())
        })
    }

    /// Calls `convert` for each stretch of one basic type, with its packed offset, scratch space of its packed length,
    /// and its range in external32.
    fn convert_external(
        &self,
        count: usize,
        available: usize,
        mut convert: impl FnMut(Predefined, usize, &mut [u8], std::ops::Range<usize>) -> Result,
    ) -> Result<usize> {
        let needed = count * self.external32_size();
        ensure!(
            needed <= available,
            Truncate,
            "{count} of {self} take {needed} bytes in external32, but the buffer has {available} left"
        );
        let mut stage = vec![0; STAGE.min(count * self.size())];
        let (mut offset, mut position) = (0, 0);
        self.for_each_basic(count, &mut |named, mut count| {
            while count > 0 {
                let part = count.min(STAGE / named.size());
                let (len, end) = (part * named.size(), position + part * external_size(named));
                convert(named, offset, &mut stage[..len], position..end)?;
                (offset, position, count) = (offset + len, end, count - part);
            }
            Ok(())
        })?;
        Ok(needed)
    }

    /// Visits the signature of `count` elements as stretches of one type, with pairs taken apart.
    fn for_each_basic(&self, count: usize, visit: &mut impl FnMut(Predefined, usize) -> Result) -> Result {
        match (self.basic(), self.as_derived()) {
            _ if self.size() == 0 => Ok(()),
            (Some(named), _) => {
                let count = count * (self.size() / named.size());
                match named.class() {
                    Class::Pair(value, index) => {
                        (0..count).try_for_each(|_| visit(value, 1).and_then(|()| visit(index, 1)))
                    }
                    _ => visit(named, count),
                }
            }
            (None, derived) => {
                let parts = derived.map_or(&[][..], |derived| &derived.signature.parts);
                for _ in 0..count {
                    for (count, part) in parts {
                        part.for_each_basic(*count, visit)?;
                    }
                }
                Ok(())
            }
        }
    }
}
