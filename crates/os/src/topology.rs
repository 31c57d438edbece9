//! How a host's CPUs are grouped, from sysfs.
//!
//! A level is read on first use, with one file for each of its groups and not for each CPU.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::affinity::Cpus;

/// A kind of group of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Package,
    Numa,
    L3,
    L2,
    Core,
    Thread,
}

impl Level {
    pub const ALL: [Self; 6] = [Self::Package, Self::Numa, Self::L3, Self::L2, Self::Core, Self::Thread];

    pub fn name(self) -> &'static str {
        ["package", "numa", "l3cache", "l2cache", "core", "hwthread"][self as usize]
    }
}

/// The part of a host that a set of CPUs covers.
#[derive(Debug)]
pub struct Topology {
    system: PathBuf,
    cpus: Cpus,
    levels: [OnceCell<Vec<Cpus>>; Level::ALL.len()],
}

impl Topology {
    /// The part of this host that the calling thread may run on.
    pub fn allowed() -> io::Result<Self> {
        Ok(Self::of(Cpus::allowed()?))
    }

    pub fn of(cpus: Cpus) -> Self {
        Self::under(Path::new("/sys/devices/system"), cpus)
    }

    /// Reads a copy of `/sys/devices/system`.
    pub fn under(system: &Path, cpus: Cpus) -> Self {
        Self { system: system.to_owned(), cpus, levels: Default::default() }
    }

    /// The same host, seen through other CPUs.
    pub fn narrowed(&self, cpus: Cpus) -> Self {
        Self::under(&self.system, cpus)
    }

    pub fn cpus(&self) -> &Cpus {
        &self.cpus
    }

    /// The level's groups, which partition the CPUs. Neighbours in the machine are neighbours in the list.
    ///
    /// Where sysfs says nothing, as in some containers, each CPU is a core and all share the rest.
    pub fn groups(&self, level: Level) -> &[Cpus] {
        self.levels[level as usize].get_or_init(|| match level {
            Level::Package => {
                self.split(std::slice::from_ref(&self.cpus), |cpu| self.list(cpu, "topology/core_siblings_list"))
            }
            Level::Numa => {
                let nodes = self.numa_nodes();
                self.split(self.groups(Level::Package), |cpu| nodes.iter().find(|node| node.contains(cpu)).cloned())
            }
            Level::L3 => self.split(self.groups(Level::Numa), |cpu| self.list(cpu, "cache/index3/shared_cpu_list")),
            Level::L2 => self.split_finely(Level::L3, |cpu| self.list(cpu, "cache/index2/shared_cpu_list")),
            Level::Core => self.split_finely(Level::L3, |cpu| self.list(cpu, "topology/thread_siblings_list")),
            Level::Thread => self.split_finely(Level::Core, |_| None),
        })
    }

    fn split_finely(&self, parent: Level, group_of: impl Fn(usize) -> Option<Cpus>) -> Vec<Cpus> {
        self.split(self.groups(parent), |cpu| group_of(cpu).or(Some(Cpus::from_iter([cpu]))))
    }

    fn split(&self, parents: &[Cpus], group_of: impl Fn(usize) -> Option<Cpus>) -> Vec<Cpus> {
        let (mut groups, mut seen) = (Vec::new(), Cpus::default());
        for parent in parents {
            for cpu in parent.iter() {
                if !seen.contains(cpu) {
                    // A parent of one CPU cannot split, so there is nothing to read.
                    let known = (parent.len() > 1).then(|| group_of(cpu)).flatten();
                    let in_group =
                        |other: usize| other == cpu || known.as_ref().is_none_or(|known| known.contains(other));
                    let group: Cpus =
                        parent.iter().filter(|other| in_group(*other) && !seen.contains(*other)).collect();
                    seen.extend(group.iter());
                    groups.push(group);
                }
            }
        }
        groups
    }

    fn numa_nodes(&self) -> Vec<Cpus> {
        let online = read_list(&self.system.join("node/online")).filter(|nodes| nodes.len() > 1).unwrap_or_default();
        online.iter().filter_map(|node| read_list(&self.system.join(format!("node/node{node}/cpulist")))).collect()
    }

    fn list(&self, cpu: usize, file: &str) -> Option<Cpus> {
        read_list(&self.system.join(format!("cpu/cpu{cpu}/{file}")))
    }
}

fn read_list(path: &Path) -> Option<Cpus> {
    // Sysfs gives a whole value, of at most a page, in one read.
    let mut page = [0; 4096];
    let length = File::open(path).ok()?.read(&mut page).ok()?;
    Cpus::parse(str::from_utf8(&page[..length]).ok()?)
}
