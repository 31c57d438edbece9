//! Wake-ups that come from something other than the job's ranks. While one may come, no deadlock is ever declared.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub enum Outside {
    OtherJob,
    GeneralizedRequest,
    /// A file, a device, a timer or the network itself.
    System,
}

const REASONS: [&str; 3] =
    ["it has a port or a link to another job", "it has a generalized request", "it waits for the operating system"];

static EXPECTED: [AtomicU32; REASONS.len()] = [const { AtomicU32::new(0) }; REASONS.len()];

/// Keeps an [`Outside`] wake-up expected until it is dropped.
#[must_use]
pub struct Expectation(Outside);

impl Outside {
    pub fn expect(self) -> Expectation {
        EXPECTED[self as usize].fetch_add(1, Relaxed);
        Expectation(self)
    }

    pub fn expect_for_good(self) {
        EXPECTED[self as usize].fetch_or(1 << 31, Relaxed);
    }

    pub fn is_expected(self) -> bool {
        EXPECTED[self as usize].load(Relaxed) > 0
    }

    pub(crate) fn reason() -> Option<&'static str> {
        EXPECTED.iter().position(|count| count.load(Relaxed) > 0).map(|index| REASONS[index])
    }
}

impl Drop for Expectation {
    fn drop(&mut self) {
        EXPECTED[self.0 as usize].fetch_sub(1, Relaxed);
    }
}
