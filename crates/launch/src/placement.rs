//! Which host each rank runs on.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use rampion_base::settings::{Launcher, Settings};
use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_bootstrap::HostMap;
use rampion_os::affinity::Cpus;
use rampion_os::topology::Level;

use crate::binding::{Binding, Shape};
use crate::hosts::{self, MOST_RANKS, Mention, rankfile};
use crate::options::{Layout, Options, Section};

/// What is known of the placement before any host has been asked for its shape.
pub struct Draft {
    /// The hosts' names. The first is where `mpiexec` runs, whether or not it gets ranks.
    pub nodes: Vec<String>,
    pub binding: Binding,
    /// The first program's hosts, whether or not they get ranks. Spawned jobs go there.
    pub listed: Vec<Mention>,
    layout: Layout,
    pools: Vec<Pool>,
}

/// Hosts, and the consecutive programs that share them.
struct Pool {
    /// A node, its slots if they were given, and the most ranks that it may have.
    entries: Vec<(u32, Option<u32>, Option<u32>)>,
    /// Whether an entry without slots stands for all its host's cores, when the number of ranks is not given.
    whole_hosts: bool,
    counts: Vec<Option<u32>>,
}

pub struct Placement {
    pub hosts: HostMap,
    /// The node of each of `hosts`.
    pub nodes: Vec<u32>,
    /// The ranks of each program.
    pub ranks: Vec<Range<u32>>,
    pub universe_size: u32,
}

fn mentions_in(section: &Section) -> Result<Option<Vec<Mention>>> {
    let in_file = section.hostfile.as_deref().map(hosts::read_file).transpose()?;
    let Some(mut listed) = section.hosts.clone() else { return Ok(in_file) };
    // Given both, the list picks hosts from the file.
    let in_file: HashMap<_, _> = in_file.iter().flatten().map(|mention| (&mention.name, mention.slots)).collect();
    for mention in &mut listed {
        mention.slots = mention.slots.or(in_file.get(&mention.name).copied().flatten());
    }
    Ok(Some(listed))
}

impl Draft {
    pub fn new(options: &Options, own_name: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let Options { sections, layout, settings, .. } = options;
        let (mut lists, mut binding) = (Vec::<(Vec<Mention>, bool, Vec<Option<u32>>)>::new(), layout.binding.clone());
        for section in sections {
            let named = mentions_in(section)?;
            match (named, lists.last_mut()) {
                (None, Some((.., counts))) => counts.push(section.count),
                (Some(named), _) => {
                    lists.push((named, section.hosts.is_none() && !layout.like_hydra, vec![section.count]))
                }
                (None, None) => lists.push((default_hosts(settings, own_name, &variable)?, true, vec![section.count])),
            }
        }
        if let Some(path) = &layout.rankfile {
            let mut listed: Vec<_> = lists[0].0.iter().map(|mention| mention.name.as_str()).collect();
            listed.dedup();
            let (mentions, slots): (Vec<_>, Vec<_>) = rankfile::read(path, &listed)?.into_iter().unzip();
            let asked: u64 = sections.iter().filter_map(|section| section.count).map(u64::from).sum();
            ensure!(
                asked <= mentions.len() as u64,
                Arg,
                "{} does not place rank {}; add a line for it, or lower -n",
                path.display(),
                mentions.len()
            );
            binding.by_rank = (0..).zip(slots).filter(|(_, slots)| !slots.is_empty()).collect();
            lists = vec![(mentions, false, sections.iter().map(|section| section.count).collect())];
        }

        let with_slots = |mention: &Mention| Mention { slots: mention.slots.or(settings.slots), ..mention.clone() };
        let listed = lists[0].0.iter().map(with_slots).collect();
        let (mut nodes, mut numbers) = (vec![own_name.to_owned()], HashMap::new());
        let slurm_name = variable("SLURMD_NODENAME");
        let mut node_of = |name: &str| {
            *numbers.entry(name.to_lowercase()).or_insert_with(|| {
                let pretends = settings.launcher == Launcher::Fork && name != own_name;
                if !pretends && (hosts::is_own(name, own_name) || slurm_name.as_deref() == Some(name)) {
                    return 0;
                }
                nodes.push(name.to_owned());
                nodes.len() as u32 - 1
            })
        };
        let pools = lists.into_iter().map(|(mentions, whole_hosts, counts)| {
            let slots = |mention: &Mention| mention.slots.or(settings.slots);
            let entries = mentions.iter().map(|mention| (node_of(&mention.name), slots(mention), mention.max_slots));
            Pool { entries: entries.collect(), whole_hosts, counts }
        });
        let pools = pools.collect();
        let mut draft = Self { nodes, binding, listed, layout: layout.clone(), pools };
        draft.drop_idle_nodes()?;
        Ok(draft)
    }

    /// Whether placing needs the hosts' shapes.
    pub fn needs_shapes(&self) -> bool {
        let counts_cores = |pool: &Pool| self.counts_cores(pool) && pool.entries.iter().any(|entry| entry.1.is_none());
        self.binding.per_object.is_some() || self.pools.iter().any(counts_cores)
    }

    fn counts_cores(&self, pool: &Pool) -> bool {
        pool.whole_hosts
            && self.layout.per_host.is_none()
            && (pool.counts.contains(&None) || self.layout.no_oversubscribe)
    }

    /// A listed host that gets no rank is not contacted, so it may be down.
    fn drop_idle_nodes(&mut self) -> Result {
        if self.nodes.len() == 1 || self.needs_shapes() {
            return Ok(());
        }
        let mut used = vec![false; self.nodes.len()];
        self.place(&[])?.nodes.iter().chain(&[0]).for_each(|node| used[*node as usize] = true);
        let mut kept = 0..;
        let renumbered: Vec<_> = used.iter().map(|used| used.then(|| kept.next()).flatten()).collect();
        let mut used = used.into_iter();
        self.nodes.retain(|_| used.next() == Some(true));
        for pool in &mut self.pools {
            pool.entries.retain_mut(|entry| renumbered[entry.0 as usize].map(|node| entry.0 = node).is_some());
        }
        Ok(())
    }

    /// The slots of each entry, in order.
    fn slots(&self, pool: &Pool, shapes: &[Shape]) -> Vec<(u32, u32)> {
        let mut mentions = vec![0; self.nodes.len()];
        pool.entries.iter().for_each(|entry| mentions[entry.0 as usize] += 1);
        let mut seen = vec![false; self.nodes.len()];
        let unit = if self.binding.use_threads { Level::Thread } else { Level::Core };
        let slots = pool.entries.iter().map(|&(node, slots, _)| {
            let (index, shape) = (node as usize, || shapes[node as usize]);
            let per_object = self.binding.per_object.zip(self.binding.map_by);
            let per_host = per_object.map(|(each, level)| each.saturating_mul(shape().count(level)));
            let slots = match (per_host.or(self.layout.per_host), slots) {
                _ if node == 0 && self.layout.no_local => 0,
                (Some(_), _) if std::mem::replace(&mut seen[index], true) => 0,
                (Some(slots), _) | (None, Some(slots)) => slots,
                (None, None) if self.counts_cores(pool) && mentions[index] == 1 => {
                    (shape().count(unit) / self.binding.cores_per_rank.unwrap_or(1)).max(1)
                }
                (None, None) => 1,
            };
            (node, slots)
        });
        slots.filter(|(_, slots)| *slots > 0).collect()
    }

    /// `shapes` has one for each node, if [`needs_shapes`](Self::needs_shapes).
    pub fn place(&self, shapes: &[Shape]) -> Result<Placement> {
        let (mut node_of, mut ranks, mut universe_size) = (Vec::new(), Vec::new(), 0);
        for pool in &self.pools {
            let slots = self.slots(pool, shapes);
            let total: u64 = slots.iter().map(|(_, slots)| u64::from(*slots)).sum();
            ensure!(total > 0, Arg, "none of the hosts has a slot; give one a count, as in -H node1:4");
            let asked: u64 = pool.counts.iter().flatten().copied().map(u64::from).sum();
            // One program without a count takes the slots that are left, and several get a rank each.
            let open = pool.counts.iter().filter(|count| count.is_none()).count() as u64;
            let each_open = if open == 1 { total.saturating_sub(asked).max(1) } else { 1 };
            let (first, size) = (node_of.len() as u32, asked + open * each_open);
            ensure!(u64::from(first) + size <= MOST_RANKS.into(), Arg, "a job may have at most {MOST_RANKS} ranks");
            ensure!(
                size <= total || !self.layout.no_oversubscribe,
                Arg,
                "{size} ranks do not fit in {total} slots; add hosts, or leave out nooversubscribe"
            );
            let mut next = first;
            for count in &pool.counts {
                ranks.push(next..next + count.unwrap_or(each_open as u32));
                next += count.unwrap_or(each_open as u32);
            }
            node_of.extend(self.deal(&slots, size as usize, total));
            universe_size = total.min(MOST_RANKS.into()).max(universe_size);
        }

        let (mut nodes, mut host_of_node) = (Vec::new(), vec![None; self.nodes.len()]);
        let mut host_of = |node: &u32| {
            *host_of_node[*node as usize].get_or_insert_with(|| {
                nodes.push(*node);
                nodes.len() as u32 - 1
            })
        };
        let host_of: Vec<_> = node_of.iter().map(&mut host_of).collect();
        let hosts =
            HostMap::from_ranks(nodes.iter().map(|node| self.nodes[*node as usize].clone()).collect(), &host_of)?;
        for &(node, _, most) in self.pools.iter().flat_map(|pool| &pool.entries) {
            if let Some((host, most)) =
                host_of_node[node as usize].zip(most).filter(|(host, most)| hosts.ranks_on(*host) > *most)
            {
                let (name, count) = (hosts.name(host), hosts.ranks_on(host));
                return Err(error!(
                    Arg,
                    "{name} would get {count} ranks, but has max_slots={most}; add hosts, or lower -n"
                ));
            }
        }
        if self.nodes.len() == 1 && self.pools[0].entries[0].1.is_none() {
            universe_size = Cpus::allowed().or_fail(ErrorClass::Other, "cannot count the CPUs")?.len() as u64;
        }
        Ok(Placement { universe_size: hosts.size().max(universe_size as u32), hosts, nodes, ranks })
    }

    fn deal(&self, slots: &[(u32, u32)], size: usize, total: u64) -> Vec<u32> {
        let in_order = || slots.iter().flat_map(|(node, slots)| std::iter::repeat_n(*node, *slots as usize));
        if self.layout.by_host {
            // Each host's first slot, then each one's second, and so on.
            let mut left = vec![0u32; self.nodes.len()];
            let mut hosts = Vec::new();
            for &(node, slots) in slots {
                hosts.extend((left[node as usize] == 0).then_some(node));
                left[node as usize] = left[node as usize].saturating_add(slots);
            }
            let (mut dealt, mut open) = (Vec::new(), hosts.clone());
            while dealt.len() < size && !open.is_empty() {
                dealt.extend(&open);
                open.iter().for_each(|node| left[*node as usize] -= 1);
                open.retain(|node| left[*node as usize] > 0);
            }
            dealt.into_iter().chain(hosts.into_iter().cycle()).take(size).collect()
        } else if size as u64 <= total || self.layout.like_hydra {
            in_order().cycle().take(size).collect()
        } else {
            // Every slot takes its part of the excess, and neighbouring ranks stay together.
            let (each, extra) = (size / total as usize, size % total as usize);
            let spread = in_order().enumerate();
            spread.flat_map(|(slot, node)| std::iter::repeat_n(node, each + usize::from(slot < extra))).collect()
        }
    }
}

fn default_hosts(
    settings: &Settings,
    own_name: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Vec<Mention>> {
    if let Some(path) = &settings.hostfile {
        return hosts::read_file(Path::new(path));
    }
    let own = || vec![Mention { name: own_name.to_owned(), slots: None, max_slots: None }];
    Ok(hosts::scheduler::allocation(variable)?.unwrap_or_else(own))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::tests::parsed;

    fn placed(line: &str) -> Result<String> {
        let draft = Draft::new(&parsed(line), "h", |_| None)?;
        let Placement { hosts, nodes, .. } = draft.place(&[])?;
        assert_eq!(nodes.iter().filter(|node| **node != 0).count(), draft.nodes.len() - 1, "idle hosts in {line}");
        Ok((0..hosts.size()).map(|rank| hosts.name(hosts.host_of(rank))).collect())
    }

    #[test]
    fn ranks_go_where_the_peers_put_them() {
        for (line, expected) in [
            ("-n 3 x", "hhh"),
            ("-H a,b x", "ab"),
            ("-H a,localhost,A x", "aha"),
            ("-H a:2,b:3,c -n 3 x", "aab"),
            ("-H a,b -n 5 x", "aaabb"),
            ("-hosts a,b -n 5 x", "ababa"),
            ("-hosts a:2,b -n 7 x", "aabaaba"),
            ("-hosts a,b -ppn 2 -n 6 x", "aabbaa"),
            ("-H a:9,b,a -N 2 x", "aabb"),
            ("-H a,b --map-by ppr:3:node x", "aaabbb"),
            ("-H a:3,b:1,c:2 --map-by node -n 8 x", "abcacaab"),
            ("-H a:2,b:2 -n 1 x : -n 2 y", "aab"),
            ("-H a:2,b:2 -n 1 x : y", "aabb"),
            ("-H b -n 2 x : -H a -n 1 y", "bba"),
            ("-H h,a --nolocal -n 2 x", "aa"),
            ("-H a,b:1 -mca orte_set_default_slots 2 x", "aab"),
        ] {
            assert_eq!(placed(line).unwrap(), expected, "{line}");
        }
        assert!(placed("-H a,b -n 3 --nooversubscribe x").unwrap_err().to_string().contains("2 slots"));
        assert!(placed("-H a:0 -n 1 x").is_err() && placed("-H a:16777216,b x").is_err());
    }
}
