//! The tree by which arrivals and short reductions are combined.
//!
//! Ranks are its leaves. The last child to arrive at a node does the node's work, so nobody waits on the way up, and
//! no line has more than [`FAN_IN`] writers. There is no root: whoever needs the result reads the topmost seats.
//! Every node is a subtree of the cube's bracketing, chosen to stay within a cache or a NUMA node where it can.

use crate::cube;
use bytemuck::{Pod, Zeroable};
use rampion_os::affinity::Cpus;
use rampion_os::topology::{Level, Topology};
use std::ops::Range;

pub const FAN_IN: usize = 8;

/// Names the NUMA node and the last-level cache that a rank runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Locality {
    pub numa: u32,
    pub cache: u32,
}

impl Locality {
    pub fn here(ranks: usize, crowded: bool) -> Self {
        // A small team has no tree to shape, and crowded ranks do not stay in one place.
        let cpu = (ranks > FAN_IN && !crowded).then(Cpus::allowed).and_then(|cpus| cpus.ok()?.iter().next());
        cpu.map_or_else(Self::default, |cpu| {
            let topology = Topology::of((0..=cpu).collect());
            let [numa, cache] = [Level::Numa, Level::L3].map(|level| {
                let group = topology.groups(level).iter().find(|group| group.contains(cpu));
                group.and_then(|group| group.iter().next()).unwrap_or(0) as u32
            });
            Self { numa, cache }
        })
    }
}

/// A step of a reduction in postfix: push this seat's data, then combine the top two `merges` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub seat: usize,
    pub merges: u8,
}

/// Ranks have the first seats, and nodes the rest.
pub struct Shape {
    /// For each node, its children.
    nodes: Vec<Vec<Term>>,
    parents: Vec<Option<usize>>,
    pub top: Vec<Term>,
    /// The whole reduction, straight from the ranks.
    pub ranks: Vec<Term>,
}

impl Shape {
    pub fn new(localities: &[Locality]) -> Self {
        let size = localities.len();
        let mut shape = Self { nodes: Vec::new(), parents: vec![None; size], top: Vec::new(), ranks: Vec::new() };
        shape.top = shape.grow(if size > FAN_IN { localities } else { &[] }, size, 0..size);
        shape
    }

    /// More than any tree over this many ranks has.
    pub fn most_seats(ranks: usize) -> usize {
        2 * ranks
    }

    pub fn seats(&self) -> usize {
        self.ranks.len() + self.nodes.len()
    }

    #[inline]
    pub fn parent(&self, seat: usize) -> Option<usize> {
        self.parents[seat]
    }

    pub fn children(&self, node: usize) -> &[Term] {
        &self.nodes[node - self.ranks.len()]
    }

    /// Returns the seats, not yet under a node, that cover `ranks`.
    fn grow(&mut self, localities: &[Locality], size: usize, ranks: Range<usize>) -> Vec<Term> {
        if ranks.len() == 1 {
            self.ranks.push(Term { seat: ranks.start, merges: 0 });
            return vec![Term { seat: ranks.start, merges: 0 }];
        }
        let middle = cube::split(size, ranks.clone());
        let halves = [ranks.start..middle, middle..ranks.end];
        let sides = halves.clone().map(|half| self.grow(localities, size, half));
        let too_many = sides[0].len() + sides[1].len() > FAN_IN;
        let mut terms = Vec::new();
        for (side, half) in sides.into_iter().zip(halves) {
            // A node costs a hop, which pays only if it keeps several lines from crossing.
            let closer = side.len() > 2 && spread(localities, half) < spread(localities, ranks.clone());
            if too_many || closer { terms.push(self.add_node(side)) } else { terms.extend(side) }
        }
        [&mut terms, &mut self.ranks].into_iter().flat_map(|terms| terms.last_mut()).for_each(|last| last.merges += 1);
        terms
    }

    fn add_node(&mut self, children: Vec<Term>) -> Term {
        if let [only] = children[..] {
            return only;
        }
        let seat = self.parents.len();
        self.parents.push(None);
        children.iter().for_each(|child| self.parents[child.seat] = Some(seat));
        self.nodes.push(children);
        Term { seat, merges: 0 }
    }
}

/// 0 if the ranks share a cache, 1 if only a NUMA node, and 2 otherwise.
fn spread(localities: &[Locality], ranks: Range<usize>) -> u8 {
    let distance = |a: &Locality, b: &Locality| if a.numa == b.numa { u8::from(a.cache != b.cache) } else { 2 };
    localities.get(ranks).unwrap_or_default().windows(2).map(|pair| distance(&pair[0], &pair[1])).max().unwrap_or(0)
}
