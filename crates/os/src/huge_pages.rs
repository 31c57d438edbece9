//! Puts the buffers that a program keeps sending in huge pages, where the kernel copies them twice as fast.
//!
//! Collapsing a region's pages costs about what 64 MiB of copying would gain, so it is done once that much has been
//! copied. The memory keeps its addresses, its contents and its behaviour under `fork`. Only a region that is wholly
//! resident is collapsed, so the process does not grow.

use crate::memory::page_size;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const REGION_BYTES: usize = 2 << 20;
const BYTES_PER_REVIEW: u64 = 64 << 20;
/// Asking for a huge page that is there already takes a tenth of this, and making one takes several times as long.
const QUICK: Duration = Duration::from_micros(60);
const MAX_REGIONS: usize = 1 << 14;

/// The kernel would honour the request even so, but an administrator who says never has a reason.
static ARE_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").is_ok_and(|modes| !modes.contains("[never]"))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finding {
    WasHuge,
    MadeHuge,
    Refused,
}

#[derive(Default)]
struct Region {
    /// Bytes copied since the last review.
    copied: u64,
    /// How many reviews in a row did not find it huge.
    misses: u32,
    is_huge: bool,
}

impl Region {
    /// Memory that the program keeps unmapping needs collapsing again and again, so it is reviewed ever more rarely.
    fn note_copy(&mut self, bytes: usize, review: impl FnOnce() -> Finding) {
        self.copied += bytes as u64;
        if self.copied >> (2 * self.misses.saturating_sub(1)) < BYTES_PER_REVIEW {
            return;
        }
        let finding = review();
        self.misses = if finding == Finding::WasHuge { 0 } else { self.misses + 1 };
        (self.copied, self.is_huge) = (0, finding != Finding::Refused && self.misses <= 1);
    }
}

/// What is known of the regions that long messages have used. It is only a guide to speed, so it may be out of date.
#[derive(Default)]
pub struct HugePages(BTreeMap<usize, Region>);

impl HugePages {
    /// Notes that a buffer is about to be copied, and returns whether enough of it is in huge pages to matter.
    pub fn note_copy(&mut self, start: usize, len: usize) -> bool {
        if self.0.len() > MAX_REGIONS {
            self.0.clear();
        }
        let (end, mut huge) = (start + len, 0);
        for first in (start / REGION_BYTES * REGION_BYTES..end).step_by(REGION_BYTES) {
            let (region, bytes) = (self.0.entry(first).or_default(), end.min(first + REGION_BYTES) - start.max(first));
            region.note_copy(bytes, || collapse(first));
            huge += if region.is_huge { bytes } else { 0 };
        }
        huge > len / 3
    }
}

#[cold]
fn collapse(first: usize) -> Finding {
    // Linux 6.1 and later know it. The `libc` crate lacks it for some targets.
    const MADV_COLLAPSE: libc::c_int = 25;
    let (start, mut resident) = (std::ptr::without_provenance_mut(first), vec![0; REGION_BYTES.div_ceil(page_size())]);
    // SAFETY: `resident` has a byte for each page, and the call only looks at the page tables.
    let is_mapped = unsafe { libc::mincore(start, REGION_BYTES, resident.as_mut_ptr()) } == 0;
    if !(*ARE_ALLOWED && is_mapped && resident.iter().all(|page| page & 1 != 0)) {
        return Finding::Refused;
    }
    let began = Instant::now();
    // SAFETY: this advice changes no mapping and no byte.
    match unsafe { libc::madvise(start, REGION_BYTES, MADV_COLLAPSE) } {
        0 if began.elapsed() < QUICK => Finding::WasHuge,
        0 => Finding::MadeHuge,
        _ => Finding::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many reviews 64 GiB of copying brings, and whether the region then counts as huge.
    fn after_64_gib(mut finding: impl FnMut(u32) -> Finding) -> (u32, bool) {
        let (mut region, mut reviews) = (Region::default(), 0);
        for _ in 0..64 << 10 {
            region.note_copy(1 << 20, || (finding(reviews), reviews += 1).0);
        }
        (reviews, region.is_huge)
    }

    #[test]
    fn only_memory_that_stays_is_trusted_and_the_rest_is_soon_left_alone() {
        assert_eq!(after_64_gib(|review| if review == 0 { Finding::MadeHuge } else { Finding::WasHuge }), (1024, true));
        assert_eq!(after_64_gib(|_| Finding::MadeHuge), (6, false));
        assert_eq!(after_64_gib(|_| Finding::Refused), (6, false));
    }

    #[test]
    fn contents_survive_and_untouched_memory_is_not_filled_in() {
        let mut bytes = vec![0u8; 64 * REGION_BYTES];
        let first = bytes.as_ptr().align_offset(REGION_BYTES);
        let (used, untouched) = bytes[first..].split_at_mut(8 * REGION_BYTES);
        used.iter_mut().step_by(999).for_each(|byte| *byte = 7);
        let (before, mut pages) = (used.to_vec(), HugePages::default());
        for _ in 0..100 {
            pages.note_copy(used.as_ptr().addr(), used.len());
            assert!(!pages.note_copy(untouched[8 * REGION_BYTES..].as_ptr().addr(), 8 * REGION_BYTES));
        }
        assert!(before == used);
    }
}
