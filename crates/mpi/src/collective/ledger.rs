//! The record of a communicator's collectives, and the audit that compares all ranks' records at `MPI_Finalize`.
//!
//! Each communicator's record is a hash. Its first rank counts that hash once for each other member, negated, and each
//! other counts it once. So if members agree, the sum over all ranks and communicators is zero, and one allreduce checks
//! them all, even those long freed.

use crate::{Comm, Process};
use rampion_base::{Error, ErrorClass, Result, error};
use rampion_bootstrap::protocol::{decode, encode};
use rampion_bootstrap::stall::{History, disagreement};
use rampion_coll::{Blocks, Collective, Root, Stamp, derive_context};
use rampion_datatype::{Buffer, Operator, Reducer};
use rampion_engine::Outside;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

/// How many of a communicator's calls are remembered, and how many freed communicators, to name a difference.
const RECENT: usize = 8;

/// What all members must have alike in one call.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    stamp: Stamp,
    /// Zero where lengths may differ.
    bytes: usize,
}

impl Entry {
    #[inline(always)]
    pub fn of(collective: Collective) -> Self {
        Self { stamp: Stamp::of(collective), bytes: 0 }
    }

    #[inline(always)]
    pub fn root(self, root: Root) -> Self {
        if let Root::Rank(rank) = root { Self { stamp: self.stamp.with_root(rank), ..self } } else { self }
    }

    #[inline(always)]
    pub fn operation(self, reducer: &Reducer) -> Self {
        Self { stamp: self.stamp.with_operation(reducer), ..self }
    }

    #[inline(always)]
    pub fn bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    fn describe(self) -> String {
        match self.bytes {
            0 => self.stamp.to_string(),
            bytes => format!("{} for {bytes} bytes", self.stamp),
        }
    }
}

#[derive(Clone, Default)]
pub struct Ledger {
    count: Cell<u64>,
    /// Lengths are kept apart, since a program may survive an error in one and carry on.
    calls: Cell<u64>,
    lengths: Cell<u64>,
    recent: [Cell<Entry>; RECENT],
}

impl Ledger {
    fn history(&self, context: u64, communicator: String) -> History {
        let numbers = self.count.get().saturating_sub(RECENT as u64)..self.count.get();
        let calls = numbers.map(|number| (number + 1, self.recent[number as usize % RECENT].get().describe()));
        History { context, communicator, calls: calls.collect() }
    }
}

/// What a process keeps for the audit.
#[derive(Default)]
pub struct Audit {
    freed_balance: Cell<u64>,
    freed: RefCell<VecDeque<(u64, String, Ledger)>>,
    is_waived: Cell<bool>,
}

impl Process {
    /// Records may now differ for a good reason, such as an error that only some ranks were told of.
    pub fn waive_audit(&self) {
        self.audit.is_waived.set(true);
    }
}

impl Comm {
    /// Notes the next collective, and gives the stamp for its messages.
    #[inline(always)]
    pub(super) fn record(&self, collective: Collective, details: impl FnOnce(Entry) -> Entry) -> Stamp {
        // On an intercommunicator, roots differ by design and some ranks pass nothing else.
        let entry = if self.is_inter() { Entry::of(collective) } else { details(Entry::of(collective)) };
        let ledger = &self.ledger;
        let (count, history) = (ledger.count.get(), ledger.calls.get());
        ledger.count.set(count + 1);
        ledger.recent[count as usize % RECENT].set(entry);
        ledger.calls.set((history.rotate_left(29) ^ u64::from(entry.stamp.bits())).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        ledger.lengths.set(ledger.lengths.get().wrapping_mul(3).wrapping_add(entry.bytes as u64));
        entry.stamp.after(history)
    }

    pub(crate) fn history(&self) -> History {
        self.ledger.history(self.team().context(), self.label())
    }

    /// Adds this rank's side of the story to an error that says that ranks differ.
    #[cold]
    pub(super) fn explain(&self, error: Error) -> Error {
        if error.class() != ErrorClass::NotSame || self.ledger.count.get() == 0 {
            return error;
        }
        let History { communicator, calls, .. } = self.history();
        let calls: Vec<_> =
            calls.iter().rev().take(4).map(|(number, call)| format!("\n    {number}: {call}")).collect();
        error!(NotSame, "{error}\n  This rank's latest collectives on {communicator}:{}", calls.concat())
    }

    fn balance(&self) -> u64 {
        let Ledger { count, calls, lengths, .. } = &self.ledger;
        let weight = if self.rank() == 0 { 1u64.wrapping_sub(self.size() as u64) } else { 1 };
        let hash = || derive_context(self.team().context(), [count.get(), calls.get(), lengths.get()]);
        if count.get() == 0 { 0 } else { hash().wrapping_mul(weight) }
    }

    /// Hands the record of a communicator that is going to the process.
    pub(crate) fn close_ledger(&self) {
        let audit = &self.process().audit;
        if self.ledger.count.get() > 0 {
            audit.freed_balance.set(audit.freed_balance.get().wrapping_add(self.balance()));
            let freed = &mut *audit.freed.borrow_mut();
            freed.truncate(RECENT - 1);
            freed.push_front((self.team().context(), self.name(), self.ledger.clone()));
        }
    }

    /// On `MPI_COMM_WORLD`: a barrier that fails on every rank if any communicator's members made different calls.
    pub(crate) fn audit(&self) -> Result {
        let (process, audit) = (self.process(), &self.process().audit);
        let live = process.live_comms();
        let balance = live.iter().fold(audit.freed_balance.get(), |sum, comm| sum.wrapping_add(comm.balance()));
        // Other jobs keep their own books, and a session may go on after the world has ended.
        let is_waived = audit.is_waived.get() || Outside::OtherJob.is_expected();
        let call = self.team().call().stamped(Stamp::of(Collective::Finalize));
        let sums = call.allreduce_values([balance.cast_signed(), is_waived.into()], Operator::Sum);
        let [balance, waivers] = self.engine().block_on(sums).map_err(|error| self.explain(error))?;
        if balance == 0 || waivers > 0 {
            return Ok(());
        }

        let mut histories: Vec<_> =
            live.iter().filter(|comm| comm.ledger.count.get() > 0).map(|it| it.history()).collect();
        let freed = |(context, name, ledger): &(u64, String, Ledger)| {
            ledger.history(*context, if name.is_empty() { "a freed communicator".to_owned() } else { name.clone() })
        };
        histories.truncate(4 * RECENT);
        histories.extend(audit.freed.borrow().iter().map(freed));
        Err(error!(NotSame, "{}", self.compare_histories(&histories)?))
    }

    fn compare_histories(&self, own: &[History]) -> Result<String> {
        let (engine, team, mut own) = (self.engine(), self.team(), encode(&own));
        let lengths = engine.block_on(team.call().allgather_value(own.len()))?;
        let mut all: Vec<_> = lengths.iter().filter(|_| self.rank() == 0).map(|&length| vec![0u8; length]).collect();
        // SAFETY: each vector outlives the gather, and is not used meanwhile.
        let lend = |bytes: &mut Vec<u8>| unsafe { Buffer::lend(bytes) };
        let blocks = Blocks::listed(all.iter_mut().map(|bytes| Ok(lend(bytes))))?;
        engine.block_on(team.call().gatherv(Some(&lend(&mut own)), &blocks, Root::Rank(0)))?;

        let all: Vec<Vec<History>> = all.iter().filter_map(|bytes| Some(decode(bytes).ok()??.0)).collect();
        let by_rank =
            (0..).zip(&all).flat_map(|(rank, histories)| histories.iter().map(move |history| (rank, history)));
        let vague = "the members of some communicator did not all make the same collective calls on it";
        let mut verdict = disagreement(by_rank).unwrap_or_else(|| vague.to_owned()).into_bytes();
        let mut length = [verdict.len()];
        engine.block_on(team.call().bcast_values(&mut length, Root::Rank(0)))?;
        verdict.resize(length[0], 0);
        engine.block_on(team.call().bcast_values(&mut verdict, Root::Rank(0)))?;
        Ok(String::from_utf8_lossy(&verdict).into_owned())
    }
}
