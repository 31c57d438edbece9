//! Graphs that every rank knows in full.

use super::Shape;
use crate::{Comm, Rank};
use rampion_base::{Result, ensure, error};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    index: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// `index[n]` is where node n's neighbours end in `edges`.
    pub fn new(index: Vec<usize>, edges: Vec<usize>) -> Result<Self> {
        if let Some(at) = index.windows(2).position(|pair| pair[1] < pair[0]) {
            return Err(error!(Arg, "index[{}] is {}, but the one before is {}", at + 1, index[at + 1], index[at]));
        }
        let (nodes, count) = (index.len(), index.last().copied().unwrap_or(0));
        ensure!(edges.len() == count, Arg, "index ends in {count}, but there are {} edges", edges.len());
        if let Some(at) = edges.iter().position(|&node| node >= nodes) {
            return Err(error!(Rank, "edges[{at}] is {}, but the graph has {nodes} nodes", edges[at]));
        }
        Ok(Self { index, edges })
    }

    pub fn index(&self) -> &[usize] {
        &self.index
    }

    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    pub fn neighbours(&self, rank: Rank) -> Result<&[usize]> {
        let nodes = self.index.len();
        Ok(self.of(rank.below(nodes).ok_or_else(|| error!(Rank, "rank is {rank}, but the graph has {nodes} nodes"))?))
    }

    pub(super) fn of(&self, node: usize) -> &[usize] {
        &self.edges[node.checked_sub(1).map_or(0, |before| self.index[before])..self.index[node]]
    }
}

impl Comm {
    pub fn graph_create(&self, graph: Graph) -> Result<Option<Rc<Self>>> {
        self.first(graph.index.len(), Shape::Graph(graph))
    }

    pub fn graph_map(&self, graph: &Graph) -> Result<Option<usize>> {
        self.place_among(graph.index.len())
    }
}
