//! Virtual topologies. Ranks are never reordered, so only a distributed graph given as loose edges communicates.

mod cartesian;
mod dims;
mod distributed;
mod graph;

pub use cartesian::{Cartesian, Dimension};
pub use dims::dims_create;
pub use distributed::{DistributedGraph, Edge, Link};
pub use graph::Graph;

use crate::Comm;
use rampion_base::{Result, ensure, error};
use rampion_coll::{Members, Neighbourhood};
use std::rc::Rc;

pub struct Topology {
    pub shape: Shape,
    pub neighbours: Neighbourhood,
}

pub enum Shape {
    /// The neighbours are, for each dimension, the one below and then the one above.
    Cartesian(Cartesian),
    Graph(Graph),
    DistributedGraph(DistributedGraph),
}

impl Comm {
    pub fn shape(&self) -> Option<&Shape> {
        self.topology.get().map(|topology| &topology.shape)
    }

    pub fn topology(&self) -> Result<&Rc<Topology>> {
        self.topology.get().ok_or_else(|| {
            error!(Topology, "{self} has no topology; make one with MPI_Cart_create or MPI_Dist_graph_create")
        })
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        let Some(Shape::Cartesian(grid)) = self.shape() else {
            return Err(error!(
                Topology,
                "{self} has no Cartesian topology; pass the communicator that MPI_Cart_create gave"
            ));
        };
        Ok(grid)
    }

    pub fn graph(&self) -> Result<&Graph> {
        let Some(Shape::Graph(graph)) = self.shape() else {
            return Err(error!(
                Topology,
                "{self} has no graph topology; pass the communicator that MPI_Graph_create gave"
            ));
        };
        Ok(graph)
    }

    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        let Some(Shape::DistributedGraph(graph)) = self.shape() else {
            return Err(error!(
                Topology,
                "{self} has no distributed graph topology; pass the communicator that MPI_Dist_graph_create gave"
            ));
        };
        Ok(graph)
    }

    /// This rank's place in a topology of so many nodes, if it has one.
    fn place_among(&self, nodes: usize) -> Result<Option<usize>> {
        self.require_intra()?;
        let size = self.size();
        ensure!(nodes <= size, Arg, "the topology has {nodes} nodes, but {self} has only {size} ranks");
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// A communicator of the first `nodes` ranks.
    fn first(&self, nodes: usize, shape: Shape) -> Result<Option<Rc<Self>>> {
        let (place, context) = (self.place_among(nodes)?, self.next_context());
        let members = || self.team().members().iter().take(nodes).collect::<Members>();
        place.map(|_| Ok(self.child(context, members(), None)?.shaped(shape))).transpose()
    }

    fn shaped(self: Rc<Self>, shape: Shape) -> Rc<Self> {
        let ranks = |links: &[Link]| links.iter().map(|link| Some(link.rank)).collect();
        let both = |neighbours: Vec<_>| (neighbours.clone(), neighbours);
        let (sources, destinations) = match &shape {
            Shape::Cartesian(grid) => both(grid.neighbours(self.rank())),
            Shape::Graph(graph) => both(graph.of(self.rank()).iter().copied().map(Some).collect()),
            Shape::DistributedGraph(graph) => (ranks(&graph.sources), ranks(&graph.destinations)),
        };
        let neighbours = Neighbourhood { sources, destinations, cartesian: matches!(shape, Shape::Cartesian(_)) };
        self.topology.get_or_init(|| Rc::new(Topology { shape, neighbours }));
        self
    }
}
