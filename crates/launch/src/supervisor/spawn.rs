//! The jobs that running processes ask for. Each is placed, checked on its hosts, and started once its parent is ready.

use std::collections::HashMap;
use std::path::Path;

use rampion_base::settings::Launcher;
use rampion_base::{Result, ensure};
use rampion_bootstrap::HostMap;
use rampion_bootstrap::protocol::{Order, OrderedProgram, Placed, Reply};
use rampion_os::affinity::Cpus;
use rampion_os::topology::Level;
use serde_bytes::ByteBuf;

use super::progress::Progress;
use super::{Supervisor, plan};
use crate::binding::{BindTo, Binding};
use crate::hosts::{self, MOST_RANKS};
use crate::message::{Down, Input, Plan, Program, RankId};

#[derive(Default)]
pub struct Spawns {
    /// By job, until it starts.
    pending: HashMap<u32, Pending>,
    /// How many ranks each node has, of all jobs.
    load: HashMap<u32, u32>,
}

struct Pending {
    /// With none, it is the client.
    parent: Option<RankId>,
    unchecked_hosts: u32,
}

impl Spawns {
    pub fn arrive(&mut self, plan: &Plan) {
        (0..)
            .zip(&plan.nodes)
            .for_each(|(host, node)| *self.load.entry(*node).or_default() += plan.hosts.ranks_on(host));
    }

    pub fn depart(&mut self, plan: &Plan, rank: u32) {
        self.load.entry(plan.node_of(rank)).and_modify(|load| *load -= 1);
    }
}

impl Supervisor {
    pub(super) fn place(&mut self, parent: Option<RankId>, order: Order) {
        match self.plan_for(parent, order) {
            Ok(plan) => {
                self.spawns.pending.insert(plan.job, Pending { parent, unchecked_hosts: plan.hosts.count() });
                self.link.send(&Down::Check(Box::new(plan.clone())));
                self.jobs.push(Progress::awaited(plan));
            }
            Err(error) => self.answer(parent, Err(error.to_string())),
        }
    }

    pub(super) fn checked(&mut self, job: u32, fault: Option<String>) {
        let Some(Pending { parent, unchecked_hosts }) = self.spawns.pending.get_mut(&job) else { return };
        *unchecked_hosts -= 1;
        let parent = *parent;
        if let Some(fault) = fault {
            self.spawns.pending.remove(&job);
            self.answer(parent, Err(fault));
        } else if *unchecked_hosts == 0 {
            let afar = self.jobs[job as usize].plan.nodes != [self.node_of(parent)];
            self.answer(parent, Ok(Placed { job, afar }));
        }
    }

    pub(super) fn launch(&mut self, job: u32, invitation: Option<ByteBuf>) {
        if self.spawns.pending.remove(&job).is_none() || invitation.is_none() || self.is_ending {
            return;
        }
        let progress = &mut self.jobs[job as usize];
        progress.running = progress.plan.hosts.size();
        self.spawns.arrive(&progress.plan);
        let environment = std::mem::take(&mut progress.plan.environment);
        self.link.send(&Down::Start(Box::new(Plan { invitation, environment, ..progress.plan.clone() })));
    }

    fn node_of(&self, parent: Option<RankId>) -> u32 {
        parent.map_or(0, |parent| self.jobs[parent.job as usize].plan.node_of(parent.rank))
    }

    fn answer(&mut self, parent: Option<RankId>, placed: Result<Placed, String>) {
        match (parent, &mut self.client) {
            (None, Some(client)) => client.reply(&Reply::Placed(placed)),
            (None, None) => {}
            (Some(rank), _) => self.link.send(&Down::Placed { node: self.node_of(parent), rank, placed }),
        }
    }

    fn plan_for(&mut self, parent: Option<RankId>, order: Order) -> Result<Plan> {
        let size: u64 = order.programs.iter().map(|program| u64::from(program.count)).sum();
        ensure!((1..=MOST_RANKS.into()).contains(&size), Spawn, "a job has 1 to {MOST_RANKS} ranks, not {size}");
        let inherited = match parent.map(|parent| (&self.jobs[parent.job as usize].plan, parent.rank)) {
            Some((plan, rank)) => plan.programs[plan.program_of(rank)].environment.clone(),
            None => plan::common_environment(&self.options),
        };
        let offers: Vec<_> = order.programs.iter().map(|it| self.slots_for(it, &order)).collect::<Result<_>>()?;
        let (mut load, mut node_of, mut programs) = (self.spawns.load.clone(), Vec::new(), Vec::new());
        for (program, offer) in order.programs.into_iter().zip(offers) {
            let first = node_of.len() as u32;
            let used = |name: &str| self.find_node(name).and_then(|node| load.get(&node).copied()).unwrap_or(0);
            let counts =
                deal(&offer.iter().map(|(name, slots)| (*slots, used(name))).collect::<Vec<_>>(), program.count);
            for ((name, _), count) in offer.iter().zip(counts).filter(|(_, count)| *count > 0) {
                let node = self.reach(name);
                *load.entry(node).or_default() += count;
                node_of.extend(std::iter::repeat_n(node, count as usize));
            }
            programs.push(Program {
                ranks: first..node_of.len() as u32,
                arguments: program.arguments,
                directory: Some(program.directory.unwrap_or_else(|| order.directory.clone())),
                path: program.path,
                environment: merged(&inherited, program.environment),
            });
        }
        let (mut nodes, mut numbers) = (Vec::new(), HashMap::new());
        let mut number = |node: &u32| {
            *numbers.entry(*node).or_insert_with(|| {
                nodes.push(*node);
                nodes.len() as u32 - 1
            })
        };
        let host_of: Vec<_> = node_of.iter().map(&mut number).collect();
        let names = nodes.iter().map(|node| self.draft.nodes[*node as usize].clone()).collect();
        Ok(Plan {
            job: self.jobs.len() as u32,
            key: rampion_bootstrap::random()?,
            universe_size: order.universe_size.max(load.values().sum::<u32>() + u32::from(self.client.is_some())),
            hosts: HostMap::from_ranks(names, &host_of)?,
            environment: if nodes == [0] { Vec::new() } else { std::env::vars_os().collect() },
            nodes,
            programs,
            directory: order.directory,
            // The parents already have the cores shared out among them.
            binding: Binding { to: BindTo::Nothing, ..Binding::default() },
            report_bindings: false,
            input: Input::None,
            is_spawned: true,
            is_tolerant: false,
            invitation: None,
        })
    }

    /// The hosts that a program may use, each once, with its slots.
    fn slots_for(&self, program: &OrderedProgram, order: &Order) -> Result<Vec<(String, u32)>> {
        let mentions = match (&program.hosts, &program.hostfile) {
            (Some(list), _) => hosts::parse_list(list)?,
            (None, Some(file)) => hosts::read_file(&Path::new(&order.directory).join(file))?,
            (None, None) => self.draft.listed.clone(),
        };
        let is_named = program.hosts.is_some();
        let (mut offer, mut places) = (Vec::<(String, u32)>::new(), HashMap::new());
        for mention in mentions {
            let cores = || match self.find_node(&mention.name)? {
                node if self.shapes.contains_key(&node) => Some(self.shapes[&node].count(Level::Core)),
                0 if self.draft.listed.len() == 1 => Some(Cpus::allowed().ok()?.len() as u32),
                _ => None,
            };
            let slots = mention.slots.or_else(|| cores().filter(|_| !is_named)).unwrap_or(1);
            let place = *places.entry(mention.name.to_lowercase()).or_insert_with(|| {
                offer.push((mention.name, 0));
                offer.len() - 1
            });
            offer[place].1 = offer[place].1.saturating_add(slots);
        }
        offer.retain(|(_, slots)| *slots > 0);
        ensure!(
            !offer.is_empty(),
            Spawn,
            "none of the hosts has a slot; give one a count in the info key host, as in node1:4"
        );
        Ok(offer)
    }

    fn find_node(&self, name: &str) -> Option<u32> {
        let is_own = || {
            self.options.settings.launcher != Launcher::Fork && hosts::is_own(name, &self.draft.nodes[0])
                || name == "localhost"
                || plan::variable("SLURMD_NODENAME").is_some_and(|own| own == name)
        };
        let known = self.draft.nodes.iter().position(|known| known.eq_ignore_ascii_case(name));
        known.map(|node| node as u32).or_else(|| is_own().then_some(0))
    }

    /// A host's node. One that has no agent yet is given one.
    fn reach(&mut self, name: &str) -> u32 {
        self.find_node(name).unwrap_or_else(|| {
            let node = self.draft.nodes.len() as u32;
            self.draft.nodes.push(name.to_owned());
            self.link.send(&Down::Grow { node, name: name.to_owned() });
            node
        })
    }
}

/// Each variable once, so that generations of children don't pile them up.
fn merged<K: Ord + Clone, V: Clone>(inherited: &[(K, V)], own: Vec<(K, V)>) -> Vec<(K, V)> {
    inherited.iter().cloned().chain(own).collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
}

/// How many of `count` ranks each host gets, given its slots and the ranks that it has. Free slots are filled in
/// order, and then each rank goes to the host that is least over its slots.
fn deal(hosts: &[(u32, u32)], mut count: u32) -> Vec<u32> {
    let fill = |&(slots, used): &(u32, u32)| {
        let taken = slots.saturating_sub(used).min(count);
        count -= taken;
        taken
    };
    let mut counts: Vec<_> = hosts.iter().map(fill).collect();
    let fullness = |host: usize, added: u32| {
        std::cmp::Reverse(((u64::from(hosts[host].1 + added) << 24) / u64::from(hosts[host].0), host))
    };
    let mut emptiest: std::collections::BinaryHeap<_> = (0..hosts.len()).map(|it| fullness(it, counts[it])).collect();
    for _ in 0..count {
        let Some(std::cmp::Reverse((_, host))) = emptiest.pop() else { break };
        counts[host] += 1;
        emptiest.push(fullness(host, counts[host]));
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::deal;

    #[test]
    fn free_slots_come_first_and_the_excess_is_spread() {
        assert_eq!(deal(&[(2, 2), (4, 1), (4, 0)], 4), [0, 3, 1]);
        assert_eq!(deal(&[(1, 1), (1, 0)], 5), [2, 3]);
        assert_eq!(deal(&[(2, 2), (4, 4)], 6), [2, 4]);
    }
}
