//! Finds out which ranks share memory, and what they have to run on.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rampion_base::{ErrorClass, OrFail, Result};
use rampion_os::affinity::Cpus;
use serde::{Deserialize, Serialize};

use super::board::{Board, Records};
use super::meet::{self, Door, Files, Secret};
use super::{Place, Store};
use crate::HostMap;

/// What a rank tells its neighbours.
#[derive(Debug, Serialize, Deserialize)]
pub struct Card {
    cpus: String,
    quota: Option<usize>,
    /// Process ids mean the same only within one namespace.
    pid_namespace: Option<u64>,
    ancestors: Vec<u32>,
}

/// What a host tells the others.
#[derive(Debug, Serialize, Deserialize)]
struct Summary {
    machine: Machine,
    cpus: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Machine {
    name: String,
    boot_id: String,
}

pub struct Survey {
    pub memory: OwnedFd,
    pub board: Board,
    machine: Machine,
    cards: Vec<Card>,
    hosts: Records<Summary>,
}

/// Every rank of the job calls this at once.
pub fn take(store: &dyn Store, place: Place, key: &[u8; 32], name: String) -> Result<Survey> {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let machine = Machine { name, boot_id };
    let secret = |attempt: usize| Secret::new(key, &format!("meeting {attempt} on {machine:?}"));
    let card = Card {
        cpus: Cpus::allowed().or_fail(ErrorClass::Other, "cannot read this process's CPUs")?.to_string(),
        quota: cpu_quota(),
        pid_namespace: std::fs::metadata("/proc/self/ns/pid").ok().map(|namespace| namespace.ino()),
        ancestors: ancestors(),
    };
    let attempt = |number: usize, ([memory, board], door): (Files, Door)| -> Result<Survey> {
        let mut board = Board::open(board, place, format!("hosts{number}."))?;
        board.post(&card)?;
        store.fence()?;
        drop(door);
        let cards: Vec<Card> = board.read_posts()?;
        let cpus = union(cards.iter().map(|card| &card.cpus)).to_string();
        let hosts = board.spread(store, Summary { machine: machine.clone(), cpus })?;
        Ok(Survey { memory, board, machine: machine.clone(), cards, hosts })
    };

    // Every rank sees the same tables, so all make the same attempts.
    let mut best = attempt(0, meet::by_socket(secret(0))?)?;
    for (number, directory) in (1..).zip([PathBuf::from("/dev/shm"), std::env::temp_dir()]) {
        let mut machines: HashMap<&Machine, (usize, usize)> = HashMap::new();
        for (ranks, summary) in &best.hosts {
            let (hosts, all_ranks) = machines.entry(&summary.machine).or_default();
            (*hosts, *all_ranks) = (*hosts + 1, *all_ranks + ranks.len());
        }
        if machines.len() == best.hosts.len() {
            break;
        }
        let meeting = match machines.get(&machine) {
            Some(&(2.., ranks)) => meet::by_directory(secret(number), &directory, ranks)?,
            _ => meet::by_socket(secret(number))?,
        };
        let other = attempt(number, meeting)?;
        if other.hosts.len() < best.hosts.len() {
            best = other;
        }
    }
    Ok(best)
}

/// How many CPUs' worth of time this process's cgroup may use, if that is a limit.
fn cpu_quota() -> Option<usize> {
    // The standard library gives the lesser of the quota and the thread's affinity, so an unbound thread asks.
    let ask = || {
        Cpus::from_iter(0..libc::CPU_SETSIZE as usize).bind().ok()?;
        let (usable, allowed) = (std::thread::available_parallelism().ok()?.get(), Cpus::allowed().ok()?.len());
        (usable < allowed).then_some(usable)
    };
    std::thread::Builder::new().spawn(ask).ok()?.join().ok()?
}

fn union<'a>(lists: impl Iterator<Item = &'a String>) -> Cpus {
    let mut all = Cpus::default();
    lists.filter_map(|list| Cpus::parse(list)).for_each(|cpus| all.extend(cpus.iter()));
    all
}

/// This process's parent, its parent, and so on, short of init: to name that would be to name every process.
pub fn ancestors() -> Vec<u32> {
    let parent_of = |pid: &u32| {
        let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of).take_while(|pid| *pid > 1).collect()
}

impl Survey {
    pub fn host_map(&self, size: u32) -> Result<HostMap> {
        let mut host_of = vec![0; size as usize];
        for (host, (ranks, _)) in (0..).zip(&self.hosts) {
            ranks.iter().for_each(|rank| host_of[*rank as usize] = host);
        }
        HostMap::from_ranks(self.hosts.iter().map(|(_, summary)| summary.machine.name.clone()).collect(), &host_of)
    }

    /// The same for all of a host's ranks. Hosts on one kernel compete for its CPUs.
    pub fn crowded(&self) -> bool {
        let rivals = self.hosts.iter().filter(|(_, summary)| summary.machine.boot_id == self.machine.boot_id);
        let ranks: usize = rivals.clone().map(|(ranks, _)| ranks.len()).sum();
        ranks > union(rivals.map(|(_, summary)| &summary.cpus)).len()
            || self.cards.iter().any(|card| card.quota.is_some_and(|quota| self.cards.len() > quota))
    }

    fn share_pids(&self) -> bool {
        self.cards.iter().all(|card| card.pid_namespace == self.cards[0].pid_namespace)
    }

    pub fn ancestor(&self) -> Option<u32> {
        let common = |pid: &&u32| self.cards.iter().all(|card| card.ancestors.contains(pid));
        self.cards.first()?.ancestors.iter().find(common).copied().filter(|_| self.share_pids())
    }
}
