//! A timeline of fixed size that covers a job of any length.
//!
//! When it is full, each thread's neighbouring calls are merged into spans no longer than the *grain*, which doubles
//! until half the room is free. So a call longer than the grain is always shown as it was, and so are the latest calls.

use crate::record::{Cost, THREADS};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// One call, or several that follow each other on one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub cost: Cost,
    /// What the program sent, put or got.
    pub bytes: u64,
    /// One more than the rank that it went to, or 0.
    pub peer: u32,
    /// An index of the account's list. It is 0 where merged calls differ, and so are `peer` and `communicator`.
    pub call: u16,
    pub communicator: u8,
    pub thread: u8,
}

impl Span {
    fn absorb(&mut self, next: Self) {
        fn shared<T: PartialEq + Default>(one: T, other: T) -> T {
            if one == other { one } else { T::default() }
        }
        self.end = next.end;
        self.cost.add(next.cost);
        self.bytes = self.bytes.saturating_add(next.bytes);
        self.peer = shared(self.peer, next.peer);
        self.call = shared(self.call, next.call);
        self.communicator = shared(self.communicator, next.communicator);
    }
}

/// Adds a span after the first `count`, and returns the new count.
pub(crate) fn push(spans: &mut [Span], mut count: usize, grain: &mut u64, span: Span) -> usize {
    if count == spans.len() {
        count = merge(spans, *grain);
        while count > spans.len() / 2 && *grain <= span.end {
            *grain = (*grain * 2).max(1);
            count = merge(&mut spans[..count], *grain);
        }
    }
    // There is no room only if there are as many threads as spans.
    let Some(place) = spans.get_mut(count) else { return count };
    *place = span;
    count + 1
}

/// Returns how many spans are left.
fn merge(spans: &mut [Span], grain: u64) -> usize {
    let (mut latest, mut count) = ([None::<usize>; THREADS], 0);
    for index in 0..spans.len() {
        let span = spans[index];
        let latest = &mut latest[usize::from(span.thread)];
        match latest.filter(|&latest| span.end.saturating_sub(spans[latest].start) <= grain) {
            Some(latest) => spans[latest].absorb(span),
            None => (spans[count], *latest, count) = (span, Some(count), count + 1),
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_timeline_keeps_its_totals_its_order_and_its_long_calls() {
        let (mut random, mut spans) = (fastrand::Rng::with_seed(1), [Span::default(); 256]);
        let (mut count, mut grain, mut now, mut total, mut long) = (0, 0, 0, Cost::default(), Vec::new());
        for number in 0..50_000 {
            let (start, time) =
                (now + random.u64(..100), if number % 10_000 == 7 { 5_000_000 } else { random.u64(..200) });
            now = start + time;
            let cost = Cost { calls: 1, time, waited: time / 2 };
            let span =
                Span { start, end: now, cost, call: random.u16(1..3), thread: random.u8(..3), ..Span::default() };
            count = push(&mut spans, count, &mut grain, span);
            total.add(cost);
            long.extend((time > 200).then_some(span));
            assert_eq!(spans[count - 1], span);
        }
        let (spans, mut kept) = (&spans[..count], Cost::default());
        spans.iter().for_each(|span| kept.add(span.cost));
        assert_eq!(kept, total);
        assert!(long.iter().all(|span| spans.contains(span)));
        for thread in 0..3 {
            let own = spans.iter().filter(|span| span.thread == thread);
            assert!(own.flat_map(|span| [span.start, span.end]).is_sorted());
        }
    }
}
