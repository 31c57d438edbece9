//! Which rank runs where.

use std::ops::Range;

use rampion_base::{Error, Result, ensure};
use serde::{Deserialize, Serialize};

/// A job's placement: a pattern of runs of consecutive ranks, repeated until the job is full.
///
/// Block and cyclic placements both take one run a host. Every host has a rank, and a host's local indices follow
/// the order of its ranks. Each look-up is a binary search; an argument out of range is a caller's bug.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Pattern", into = "Pattern")]
pub struct HostMap {
    hosts: Vec<Host>,
    runs: Vec<Run>,
    /// Indices into `runs`, ordered by host and then by rank.
    by_host: Vec<u32>,
    period: u32,
    size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Host {
    name: String,
    per_period: u32,
    ranks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Run {
    host: u32,
    count: u32,
    first_rank: u32,
    first_local: u32,
}

#[derive(Serialize, Deserialize)]
struct Pattern(Vec<String>, Vec<(u32, u32)>, u32);

impl TryFrom<Pattern> for HostMap {
    type Error = Error;

    fn try_from(Pattern(names, runs, size): Pattern) -> Result<Self> {
        Self::from_runs(names, &runs, size)
    }
}

impl From<HostMap> for Pattern {
    fn from(map: HostMap) -> Self {
        let runs = map.runs.iter().map(|run| (run.host, run.count)).collect();
        Self(map.hosts.into_iter().map(|host| host.name).collect(), runs, map.size)
    }
}

impl HostMap {
    /// Deals `size` ranks by a pattern of (host, count), starting it again as often as needed.
    pub fn from_runs(names: Vec<String>, pattern: &[(u32, u32)], size: u32) -> Result<Self> {
        let mut hosts: Vec<_> = names.into_iter().map(|name| Host { name, per_period: 0, ranks: 0 }).collect();
        let (mut runs, mut period) = (Vec::with_capacity(pattern.len()), 0);
        for &(host, count) in pattern {
            ensure!((host as usize) < hosts.len(), Intern, "a placement names host {host} of {}", hosts.len());
            let (count, per_period) = (count.min(size - period), &mut hosts[host as usize].per_period);
            if count > 0 {
                runs.push(Run { host, count, first_rank: period, first_local: *per_period });
                *per_period += count;
                period += count;
            }
        }
        ensure!(period > 0 && hosts.iter().all(|host| host.per_period > 0), Intern, "a placement has an empty host");
        for run in &runs {
            let in_last_period = (size % period).saturating_sub(run.first_rank).min(run.count);
            hosts[run.host as usize].ranks += size / period * run.count + in_last_period;
        }
        let mut by_host: Vec<_> = (0..runs.len() as u32).collect();
        by_host.sort_by_key(|run| runs[*run as usize].host);
        Ok(Self { hosts, runs, by_host, period, size })
    }

    /// Finds the shortest pattern that gives each rank its host.
    pub fn from_ranks(names: Vec<String>, host_of: &[u32]) -> Result<Self> {
        // Knuth, Morris and Pratt: the period is the length less the longest prefix that is also a suffix.
        let mut border = vec![0; host_of.len() + 1];
        for (rank, host) in host_of.iter().enumerate().skip(1) {
            let mut length = border[rank];
            while length > 0 && host_of[length] != *host {
                length = border[length];
            }
            border[rank + 1] = length + usize::from(host_of[length] == *host);
        }
        let period = &host_of[..host_of.len() - border[host_of.len()]];
        let runs: Vec<_> = period.chunk_by(PartialEq::eq).map(|run| (run[0], run.len() as u32)).collect();
        Self::from_runs(names, &runs, host_of.len() as u32)
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The number of hosts.
    pub fn count(&self) -> u32 {
        self.hosts.len() as u32
    }

    /// The host's name as the user wrote it, for messages. It need not resolve.
    pub fn name(&self, host: u32) -> &str {
        &self.hosts[host as usize].name
    }

    pub fn ranks_on(&self, host: u32) -> u32 {
        self.hosts[host as usize].ranks
    }

    fn run_of(&self, rank: u32) -> Run {
        debug_assert!(rank < self.size);
        let place = rank % self.period;
        self.runs[self.runs.partition_point(|run| run.first_rank <= place) - 1]
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        self.run_of(rank).host
    }

    /// A rank's host, and some consecutive ranks that are all on it, this one among them.
    pub fn run_around(&self, rank: u32) -> (u32, Range<u32>) {
        let run = self.run_of(rank);
        let first = rank - rank % self.period + run.first_rank;
        (run.host, first..self.size.min(first + run.count))
    }

    /// How many lower ranks share this rank's host.
    pub fn local_index(&self, rank: u32) -> u32 {
        let run = self.run_of(rank);
        let earlier_periods = rank / self.period * self.hosts[run.host as usize].per_period;
        earlier_periods + run.first_local + (rank % self.period - run.first_rank)
    }

    pub fn rank_at(&self, host: u32, local: u32) -> u32 {
        debug_assert!(local < self.ranks_on(host));
        let per_period = self.hosts[host as usize].per_period;
        let place = local % per_period;
        let after = self.by_host.partition_point(|run| {
            let run = &self.runs[*run as usize];
            (run.host, run.first_local) <= (host, place)
        });
        let run = self.runs[self.by_host[after - 1] as usize];
        local / per_period * self.period + run.first_rank + (place - run.first_local)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(count: u32) -> Vec<String> {
        (0..count).map(|host| host.to_string()).collect()
    }

    #[test]
    fn every_small_placement_is_kept_exactly() {
        for code in 0..3u32.pow(8) {
            let host_of: Vec<_> = (0..8).map(|digit| code / 3u32.pow(digit) % 3).collect();
            let Ok(map) = HostMap::from_ranks(names(3), &host_of) else {
                assert!((0..3).any(|host| !host_of.contains(&host)));
                continue;
            };
            let mut seen = [0; 3];
            for (rank, &host) in (0..).zip(&host_of) {
                let local = seen[host as usize];
                assert_eq!((map.host_of(rank), map.local_index(rank), map.rank_at(host, local)), (host, local, rank));
                let (_, run) = map.run_around(rank);
                assert!(run.contains(&rank) && run.into_iter().all(|other| host_of[other as usize] == host));
                seen[host as usize] += 1;
            }
            assert_eq!([0, 1, 2].map(|host| map.ranks_on(host)), seen);
        }
    }

    #[test]
    fn regular_placements_take_one_run_a_host() {
        for host_of in [|rank: u32| rank / 128, |rank| rank % 100, |rank| rank / 4 % 100] {
            let host_of: Vec<_> = (0..12_799).map(host_of).collect();
            assert_eq!(HostMap::from_ranks(names(100), &host_of).unwrap().runs.len(), 100);
        }
    }
}
