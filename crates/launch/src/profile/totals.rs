//! The sums over a job's accounts. Apart from a few numbers for each rank, they take the same room for any job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rampion_profile::{Account, Cost, Flow, SIZE_CLASSES, bin_width};

const MOST_COMMUNICATORS: usize = 256;

#[derive(Default)]
pub struct Totals {
    /// The job's, once any account has come.
    pub size: u32,
    /// Those that gave an account. The programs that a script runs in turn are added up.
    pub ranks: BTreeMap<u32, Rank>,
    calls: BTreeMap<String, Call>,
    /// Those that there was no room for have the empty name.
    communicators: BTreeMap<String, Flow>,
    /// By [`rampion_profile::Kind`].
    pub traffic: [Traffic; 3],
}

/// Nanoseconds. Sums over many ranks would not fit an integer.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub outside: f64,
    pub moving: f64,
    pub waiting: f64,
}

#[derive(Default)]
pub struct Rank {
    pub split: Split,
    pub was_cut_short: bool,
}

#[derive(Default)]
pub struct Call {
    pub count: u64,
    pub split: Split,
    /// The most time that one process spent in it, and that process's rank.
    pub most: (u64, u32),
}

#[derive(Default)]
pub struct Traffic {
    /// By the sender's bin and the receiver's.
    pub pairs: BTreeMap<(u32, u32), Flow>,
    /// By the number of bits in the length.
    pub sizes: BTreeMap<u8, Flow>,
}

impl Split {
    fn of(cost: Cost, outside: u64) -> Self {
        let waited = cost.waited.min(cost.time);
        Self { outside: outside as f64, moving: (cost.time - waited) as f64, waiting: waited as f64 }
    }

    fn add(&mut self, more: Self, weight: f64) {
        self.outside += more.outside * weight;
        self.moving += more.moving * weight;
        self.waiting += more.waiting * weight;
    }

    pub fn mean<'a>(ranks: impl Iterator<Item = &'a Rank> + Clone) -> Self {
        let (mut mean, weight) = (Self::default(), 1.0 / ranks.clone().count() as f64);
        ranks.for_each(|rank| mean.add(rank.split, weight));
        mean
    }

    pub fn total(self) -> f64 {
        self.outside + self.moving + self.waiting
    }
}

impl Traffic {
    pub fn total(&self) -> Flow {
        let mut total = Flow::default();
        self.sizes.values().for_each(|flow| total.add(*flow));
        total
    }
}

impl Totals {
    pub fn add(&mut self, size: u32, rank: u32, account: &Account) {
        self.size = size;
        let own = self.ranks.entry(rank).or_default();
        own.split.add(Split::of(account.in_mpi, account.length.saturating_sub(account.in_mpi.time)), 1.0);
        own.was_cut_short |= !account.has_finalized;
        for (name, cost) in account.calls.iter().filter(|(_, cost)| cost.calls > 0) {
            let call = self.calls.entry(name.clone()).or_default();
            call.count = call.count.saturating_add(cost.calls);
            call.split.add(Split::of(*cost, 0), 1.0);
            call.most = call.most.max((cost.time, rank));
        }
        for (name, flow) in account.communicators.iter().filter(|(_, flow)| flow.messages > 0) {
            let has_room = self.communicators.len() < MOST_COMMUNICATORS || self.communicators.contains_key(name);
            self.communicators.entry(if has_room { name.clone() } else { String::new() }).or_default().add(*flow);
        }
        let (row, bins) = (rank / bin_width(size), self.bins());
        for (total, traffic) in self.traffic.iter_mut().zip(&account.traffic) {
            for &(bin, flow) in traffic.peers.iter().filter(|(bin, _)| u32::from(*bin) < bins) {
                total.pairs.entry((row, bin.into())).or_default().add(flow);
            }
            for &(class, flow) in traffic.sizes.iter().filter(|(class, _)| usize::from(*class) < SIZE_CLASSES) {
                total.sizes.entry(class).or_default().add(flow);
            }
        }
    }

    pub fn bins(&self) -> u32 {
        self.size.div_ceil(bin_width(self.size))
    }

    /// The first and the last rank of a bin.
    pub fn ranks_of(&self, bin: u32) -> (u32, u32) {
        let width = bin_width(self.size);
        (bin * width, ((bin + 1) * width).min(self.size) - 1)
    }

    pub fn mean(&self) -> Split {
        Split::mean(self.ranks.values())
    }

    pub fn length(&self) -> f64 {
        self.ranks.values().map(|rank| rank.split.total()).fold(0.0, f64::max)
    }

    /// The longest first.
    pub fn calls(&self) -> Vec<(&str, &Call)> {
        let mut calls: Vec<_> = self.calls.iter().map(|(name, call)| (&name[..], call)).collect();
        calls.sort_by(|(_, one), (_, other)| other.split.total().total_cmp(&one.split.total()));
        calls
    }

    /// The busiest first.
    pub fn communicators(&self) -> Vec<(&str, Flow)> {
        let mut all: Vec<_> = self.communicators.iter().map(|(name, flow)| (&name[..], *flow)).collect();
        all.sort_by_key(|(_, flow)| Reverse(flow.bytes));
        all
    }

    /// The ranks that spent longest outside MPI, for which the others wait.
    pub fn slowest(&self, count: usize) -> Vec<(u32, Split)> {
        let mut ranks: Vec<_> = self.ranks.iter().map(|(number, rank)| (*number, rank.split)).collect();
        ranks.sort_by(|(_, one), (_, other)| other.outside.total_cmp(&one.outside));
        ranks.truncate(count);
        ranks
    }
}
