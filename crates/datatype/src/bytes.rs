//! Copying contiguous bytes.

use std::mem::MaybeUninit;
use std::ptr;

/// `memmove`, but quicker for a word or two, and for the pieces that cross between cores.
///
/// # Safety
/// As for [`ptr::copy`].
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every arm reads and writes `len` bytes.
    unsafe {
        match len {
            8..=16 => copy_ends::<u64>(from, to, len),
            4..8 => copy_ends::<u32>(from, to, len),
            0 => {}
            #[cfg(target_arch = "x86_64")]
            128.. if from.addr().abs_diff(to.addr()) >= len => copy_apart(from, to, len),
            _ => ptr::copy(from, to, len),
        }
    }
}

/// `copy_from_slice`, by way of [`copy`].
#[inline(always)]
pub fn copy_bytes(to: &mut [u8], from: &[u8]) {
    assert!(to.len() == from.len());
    // SAFETY: both slices have this length.
    unsafe { copy(from.as_ptr(), to.as_mut_ptr(), from.len()) };
}

/// Copies from one to two `T`s' worth, as the first and the last.
#[inline(always)]
unsafe fn copy_ends<T>(from: *const u8, to: *mut u8, len: usize) {
    let (from, to, last) = (from.cast::<MaybeUninit<T>>(), to.cast::<MaybeUninit<T>>(), len - size_of::<T>());
    // SAFETY: both `T`s lie within `len` bytes, and both are read before either is written.
    unsafe {
        let ends = (from.read_unaligned(), from.byte_add(last).read_unaligned());
        to.write_unaligned(ends.0);
        to.byte_add(last).write_unaligned(ends.1);
    }
}

/// Whether [`copy`] writes whole lines without first fetching them from their last reader, which doubles its speed
/// between cores. The string instruction does so on processors new enough to have AVX-512.
#[inline(always)]
pub fn copy_claims_lines() -> bool {
    std::cfg_select! {
        target_arch = "x86_64" => is_x86_feature_detected!("avx512f"),
        _ => false,
    }
}

/// Whether the address `to` lies just past the place that `from` has in its page. The string instruction, which the
/// kernel and the C library copy with, then takes up to seventeen times as long on AMD's processors.
#[inline(always)]
pub fn is_just_past(to: usize, from: usize) -> bool {
    (1..64).contains(&(to.wrapping_sub(from) % 4096))
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_apart(from: *const u8, to: *mut u8, len: usize) {
    let suits_strings = !is_just_past(to.addr(), from.addr());
    // SAFETY: the caller vouches for two ranges that are apart and at least a line long.
    unsafe {
        if len >= 512 && suits_strings && copy_claims_lines() {
            std::arch::asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
                options(nostack, preserves_flags));
        } else if (len > 256 << 10 && suits_strings) || !is_x86_feature_detected!("avx2") {
            ptr::copy_nonoverlapping(from, to, len);
        } else if len < 16 << 10 {
            copy_lines::<1>(from, to, len);
        } else {
            copy_lines::<4>(from, to, len);
        }
    }
}

/// Goes through the lines in order. An older string instruction is a tenth slower when another core owns them. The
/// processor prefetches for each strand of the copy, so with several more lines are on their way at once.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_lines<const STRANDS: usize>(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_mm256_loadu_si256 as load, _mm256_storeu_si256 as store};
    // SAFETY: the ranges are apart and at least a line long, and no offset is past `len - 64`.
    let line = |offset: usize| unsafe {
        let halves = (load(from.add(offset).cast()), load(from.add(offset + 32).cast()));
        store(to.add(offset).cast(), halves.0);
        store(to.add(offset + 32).cast(), halves.1);
        // Keeps the compiler from turning the loop back into that call.
        std::arch::asm!("", options(nostack, preserves_flags));
    };
    line(0);
    let mut offset = 64 - to.addr() % 64;
    if STRANDS > 1 {
        // Strands that were whole pages apart would compete for the same sets of the cache.
        let strand = (len / STRANDS).saturating_sub(192) & !63;
        (offset..offset + strand).step_by(64).for_each(|at| (0..STRANDS).for_each(|index| line(at + index * strand)));
        offset += STRANDS * strand;
    }
    while offset < len - 64 {
        line(offset);
        offset += 64;
    }
    line(len - 64);
}

/// Copies over lines that a distant core has read. Fetching them back would cost more than going past the caches.
///
/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    if copy_claims_lines() {
        // SAFETY: as the caller vouches.
        return unsafe { copy(from, to, len) };
    }
    // SAFETY: as the caller vouches.
    unsafe { copy_past_caches(from, to, len) }
}

unsafe fn copy_past_caches(from: *const u8, to: *mut u8, len: usize) {
    let head = to.align_offset(64).min(len);
    let lines = if cfg!(target_arch = "x86_64") { (len - head) / 64 * 64 } else { 0 };
    // SAFETY: the three parts make up `len`, and the middle one is aligned. The fence orders it before later stores.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            for line in (head..head + lines).step_by(64) {
                for offset in [line, line + 16, line + 32, line + 48] {
                    _mm_stream_si128(to.add(offset).cast(), _mm_loadu_si128(from.add(offset).cast()));
                }
            }
            _mm_sfence();
        }
        ptr::copy_nonoverlapping(from, to, head);
        ptr::copy_nonoverlapping(from.add(head + lines), to.add(head + lines), len - head - lines);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_alignment_and_overlap_matches_the_library() {
        let original: Vec<u8> = (0..2400).map(|index| (index * 7 % 251) as u8).collect();
        for (len, to) in (0..700).flat_map(|len| (0..1700).step_by(37).map(move |to| (len, to))) {
            let (mut got, mut expected) = (original.clone(), original.clone());
            expected.copy_within(390..390 + len, to);
            let start = got.as_mut_ptr();
            // SAFETY: both ranges are inside `got`.
            unsafe { super::copy(start.add(390), start.add(to), len) };
            assert_eq!(got, expected);
            got.clone_from(&original);
            // SAFETY: both ranges are inside their vectors.
            unsafe { super::copy_past_caches(original.as_ptr().add(390), got.as_mut_ptr().add(to), len) };
            assert_eq!(got, expected);
        }
    }

    /// On a newer processor `copy` seldom comes this way.
    #[cfg(target_arch = "x86_64")]
    #[test]
    fn strands_cover_every_byte_and_no_other() {
        let from: Vec<u8> = (0..70_000).map(|index| (index % 251) as u8).collect();
        let lengths = (64..1400).chain([16384, 65537]).filter(|_| is_x86_feature_detected!("avx2"));
        for (len, at) in lengths.flat_map(|len| [0, 1, 16, 63].map(|at| (len, at))) {
            let (mut got, mut expected) = (vec![255; len + 128], vec![255; len + 128]);
            expected[at..at + len].copy_from_slice(&from[..len]);
            // SAFETY: both ranges are inside their vectors, and the processor has the instructions.
            unsafe { super::copy_lines::<4>(from.as_ptr(), got.as_mut_ptr().add(at), len) };
            assert!(got == expected, "{len} bytes at {at}");
        }
    }
}
