//! Which CPUs each of a host's ranks may use.
//!
//! By default the ranks split all the allowed cores evenly. So a threaded rank has its share, and as many jobs as fit
//! on the host overlap on sets wide enough for the kernel to keep them apart, with no need to know of one another.

use std::collections::BTreeMap;

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_os::affinity::Cpus;
use rampion_os::topology::{Level, Topology};
use serde::{Deserialize, Serialize};

/// How many of each level a host offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape([u32; Level::ALL.len()]);

impl Shape {
    pub fn here() -> Result<Self> {
        let topology = Topology::allowed().or_fail(ErrorClass::Other, "cannot learn which CPUs are allowed")?;
        // In a container with a CPU quota, ranks beyond it would only take turns.
        let quota = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        Ok(Self(Level::ALL.map(|level| topology.groups(level).len().min(quota) as u32)))
    }

    pub fn count(self, level: Level) -> u32 {
        self.0[level as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub to: BindTo,
    /// Ranks are dealt to these in turn.
    pub map_by: Option<Level>,
    /// How many ranks in a row go to each of `map_by`.
    pub per_object: Option<u32>,
    pub cores_per_rank: Option<u32>,
    /// Whether each hardware thread counts as a core.
    pub use_threads: bool,
    /// The only cores to use.
    pub within: Option<Slots>,
    /// From a rank file.
    pub by_rank: BTreeMap<u32, Vec<Slots>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BindTo {
    #[default]
    Share,
    Nothing,
    Object(Level),
    /// The kernel's numbers of the CPUs for each local rank in turn.
    Cpus(Vec<Vec<usize>>),
}

/// Cores by their place among the allowed ones, of the host or of one package. No cores means all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slots {
    pub package: Option<usize>,
    pub cores: Vec<usize>,
}

fn union<'a>(sets: impl IntoIterator<Item = &'a Cpus>) -> Cpus {
    sets.into_iter().flat_map(Cpus::iter).collect()
}

fn inside<'a>(groups: &'a [Cpus], domain: &Cpus) -> Vec<&'a Cpus> {
    groups.iter().filter(|group| group.iter().any(|cpu| domain.contains(cpu))).collect()
}

/// Equal shares made of whole packages or caches, if there are such, which spares reading a file for each core.
fn coarse_shares(topology: &Topology, count: usize) -> Option<Vec<Option<Cpus>>> {
    let divides = |groups: &&[Cpus]| {
        groups.len().is_multiple_of(count) && groups.iter().all(|group| group.len() == groups[0].len())
    };
    let groups = [Level::Package, Level::L3].into_iter().map(|level| topology.groups(level)).find(divides)?;
    Some(groups.chunks(groups.len() / count).map(|share| Some(union(share))).collect())
}

impl Binding {
    fn unit(&self) -> Level {
        if self.use_threads || self.to == BindTo::Object(Level::Thread) || self.map_by == Some(Level::Thread) {
            Level::Thread
        } else {
            Level::Core
        }
    }

    /// The CPUs of each of a host's ranks; `None` leaves a rank all that the agent has.
    pub fn assign(&self, topology: &Topology, ranks: &[u32]) -> Result<Vec<Option<Cpus>>> {
        let mut assigned = match &self.within {
            None => self.deal(topology, ranks.len())?,
            Some(slots) => {
                let narrowed = topology.narrowed(self.resolve(topology, slots)?);
                let dealt = self.deal(&narrowed, ranks.len())?.into_iter();
                dealt.map(|cpus| cpus.or_else(|| Some(narrowed.cpus().clone()))).collect()
            }
        };
        for (rank, cpus) in ranks.iter().zip(&mut assigned) {
            if let Some(lists) = self.by_rank.get(rank) {
                let sets = lists.iter().map(|slots| self.resolve(topology, slots));
                *cpus = Some(union(&sets.collect::<Result<Vec<_>>>()?));
            }
        }
        Ok(assigned)
    }

    fn resolve(&self, topology: &Topology, slots: &Slots) -> Result<Cpus> {
        let missing =
            |what, index, count| error!(Arg, "there is no {what} {index}; the job may use {count}, counted from 0");
        let packages = topology.groups(Level::Package);
        let domain = match slots.package {
            Some(index) => packages.get(index).ok_or_else(|| missing("package", index, packages.len()))?,
            None => topology.cpus(),
        };
        let cores = inside(topology.groups(self.unit()), domain);
        let chosen = slots
            .cores
            .iter()
            .map(|index| cores.get(*index).copied().ok_or_else(|| missing("core", *index, cores.len())));
        Ok(if slots.cores.is_empty() { domain.clone() } else { union(chosen.collect::<Result<Vec<_>>>()?) })
    }

    fn deal(&self, topology: &Topology, count: usize) -> Result<Vec<Option<Cpus>>> {
        let is_plain = self.map_by.is_none() && self.cores_per_rank.is_none();
        let bound_level = match &self.to {
            BindTo::Nothing => return Ok(vec![None; count]),
            // There is nothing to split, so sysfs is not read.
            BindTo::Share if is_plain && (count == 1 || count > topology.cpus().len()) => return Ok(vec![None; count]),
            BindTo::Share if is_plain && let Some(shares) = coarse_shares(topology, count) => return Ok(shares),
            BindTo::Cpus(lists) => {
                for cpu in lists.iter().flatten() {
                    ensure!(
                        topology.cpus().contains(*cpu),
                        Arg,
                        "CPU {cpu} is not among those allowed, {}",
                        topology.cpus()
                    );
                }
                return Ok(lists.iter().cycle().take(count).map(|list| Some(list.iter().copied().collect())).collect());
            }
            BindTo::Share => None,
            BindTo::Object(level) => Some(*level),
        };
        let is_fine = |level: Level| matches!(level, Level::Core | Level::Thread);
        let spread = self.map_by.or(bound_level);
        let domains = match spread.filter(|level| !is_fine(*level) || self.per_object.is_some()) {
            Some(level) => topology.groups(level),
            None => std::slice::from_ref(topology.cpus()),
        };
        let mut members = vec![Vec::new(); domains.len()];
        for local in 0..count {
            members[local / self.per_object.unwrap_or(1) as usize % domains.len()].push(local);
        }

        let mut assigned = vec![None; count];
        for (domain, members) in domains.iter().zip(&members) {
            let mut units = inside(topology.groups(self.unit()), domain);
            // With more ranks than cores but fewer than threads, the kernel shares them out best.
            if bound_level.is_none() && self.cores_per_rank.is_none() && members.len() == domain.len() {
                units = inside(topology.groups(Level::Thread), domain);
            }
            for (place, local) in members.iter().enumerate() {
                let own = match self.cores_per_rank.or(bound_level.map(|_| 1)).map(|width| width as usize) {
                    Some(width) => place * width..place * width + width.min(units.len()),
                    None if members.len() > units.len() => 0..units.len(),
                    None => place * units.len() / members.len()..(place + 1) * units.len() / members.len(),
                };
                let cpus = union(own.map(|index| units[index % units.len()]));
                assigned[*local] = Some(match bound_level.filter(|level| !is_fine(*level)) {
                    Some(level) => union(inside(topology.groups(level), &cpus)),
                    None => cpus,
                });
            }
        }
        Ok(assigned)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::options::tests::parsed;

    use super::*;

    #[test]
    fn flags_bind_as_documented() {
        // Two packages of four cores; core N has the threads N and N + 8.
        let system = std::env::temp_dir().join(format!("rampion-binding-{}", std::process::id()));
        for cpu in 0..16 {
            let directory = system.join(format!("cpu/cpu{cpu}/topology"));
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join("core_siblings_list"), ["0-3,8-11", "4-7,12-15"][cpu % 8 / 4]).unwrap();
            fs::write(directory.join("thread_siblings_list"), format!("{},{}", cpu % 8, cpu % 8 + 8)).unwrap();
        }
        let topology = Topology::under(&system, (0..16).collect());
        for (flags, count, expected) in [
            ("", 1, "any"),
            ("", 2, "0-3,8-11 4-7,12-15"),
            ("", 3, "0-1,8-9 2-4,10-12 5-7,13-15"),
            ("", 9, &["0-15"; 9].join(" ")),
            ("", 16, "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15"),
            ("--bind-to none", 2, "any any"),
            ("--bind-to core", 2, "0,8 1,9"),
            ("--bind-to hwthread", 3, "0 8 1"),
            ("-bind-to socket", 3, "0-3,8-11 4-7,12-15 0-3,8-11"),
            ("--map-by core --bind-to package", 2, "0-3,8-11 0-3,8-11"),
            ("--map-by socket --bind-to core", 3, "0,8 4,12 1,9"),
            ("--map-by ppr:2:socket:PE=2", 3, "0-1,8-9 2-3,10-11 4-5,12-13"),
            ("-bind-to core:2", 2, "0-1,8-9 2-3,10-11"),
            ("-bind-to user:3,0+1", 3, "3 0-1 3"),
            ("--cpu-set 2,5", 2, "2,10 5,13"),
            ("--cpu-set 2,5 --bind-to none", 1, "2,5,10,13"),
        ] {
            let ranks: Vec<_> = (0..count).collect();
            let assigned = parsed(&format!("{flags} app")).layout.binding.assign(&topology, &ranks).unwrap();
            let texts: Vec<_> =
                assigned.iter().map(|cpus| cpus.as_ref().map_or("any".into(), Cpus::to_string)).collect();
            assert_eq!(texts.join(" "), expected, "{flags}");
        }
        let refusal = parsed("--cpu-set 8 app").layout.binding.assign(&topology, &[0]).unwrap_err();
        assert!(refusal.to_string().contains("no core 8"));
        fs::remove_dir_all(system).unwrap();
    }
}
