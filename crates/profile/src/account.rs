//! What an agent reads from a record, and sends to `mpiexec`.

use crate::record::{Cost, Flow, Name, Record};
use crate::recorder::clock;
use crate::timeline::Span;
use serde::{Deserialize, Serialize};

/// All that one process recorded. Times are nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    /// Since the Unix epoch, by its host's clock.
    pub began: u64,
    pub length: u64,
    pub has_finalized: bool,
    /// The calls of the thread that spent longest in MPI.
    pub in_mpi: Cost,
    /// The first entry of each list stands for none.
    pub calls: Vec<(String, Cost)>,
    pub communicators: Vec<(String, Flow)>,
    /// By [`Kind`](crate::Kind).
    pub traffic: [Traffic; 3],
    pub timeline: Vec<Span>,
}

/// Both lists leave out what is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// By the peer's bin.
    pub peers: Vec<(u8, Flow)>,
    /// By the number of bits in the length.
    pub sizes: Vec<(u8, Flow)>,
}

impl Record {
    /// Reads the record of a rank that has just gone. The calls that it was in end now.
    pub fn into_account(mut self) -> Account {
        let (tables, spans) = self.parts();
        let has_finalized = tables.is_running == 0;
        let length = if has_finalized { tables.latest } else { clock().saturating_sub(tables.origin) };
        let mut calls = named(&tables.call_names, &tables.calls, tables.call_count);
        let mut timeline: Vec<_> = spans.iter().take(tables.span_count as usize).copied().collect();
        for thread in tables.threads.iter_mut().filter(|thread| thread.open.cost.calls > 0 && thread.open.call > 0) {
            let mut span = thread.open;
            // A rank notes its sleep only when it wakes.
            let asleep = if span.cost.waited > 0 { length.saturating_sub(span.end) } else { 0 };
            (span.end, span.cost.time) = (length, length.saturating_sub(span.start));
            span.cost.waited = span.cost.waited.saturating_add(asleep);
            thread.total.add(span.cost);
            calls.get_mut(usize::from(span.call)).into_iter().for_each(|(_, cost)| cost.add(span.cost));
            timeline.extend((!spans.is_empty()).then_some(span));
        }
        let sparse = |flows: &[Flow]| {
            let numbered = (0..=u8::MAX).zip(flows.iter().copied());
            numbered.filter(|(_, flow)| flow.messages > 0).collect()
        };
        let traffic = |kind: usize| Traffic { peers: sparse(&tables.peers[kind]), sizes: sparse(&tables.sizes[kind]) };
        Account {
            began: tables.began,
            length,
            has_finalized,
            in_mpi: tables.threads.iter().map(|thread| thread.total).max_by_key(|cost| cost.time).unwrap_or_default(),
            calls,
            communicators: named(&tables.communicator_names, &tables.communicators, tables.communicator_count),
            traffic: std::array::from_fn(traffic),
            timeline,
        }
    }
}

fn named<T: Copy>(names: &[Name], values: &[T], count: u64) -> Vec<(String, T)> {
    names.iter().map(Name::text).zip(values.iter().copied()).take(count as usize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_was_overwritten_can_still_be_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for has_timeline in [false, true, true, true] {
            let (mut record, _) = Record::create(4096, has_timeline).unwrap();
            random.fill(record.bytes());
            let account = record.into_account();
            assert!(account.calls.len() <= 1024 && account.timeline.len() <= if has_timeline { 512 } else { 0 });
        }
    }
}
