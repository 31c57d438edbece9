//! Virtual topologies.

use super::communicators::give;
use crate::prelude::*;
use rampion_mpi::topology::{self, Cartesian, Dimension, DistributedGraph, Edge, Graph, Link, Shape};

pub fn topo_test(comm: &Comm) -> Constant {
    match comm.shape() {
        Some(Shape::Cartesian(_)) => Constant::CART,
        Some(Shape::Graph(_)) => Constant::GRAPH,
        Some(Shape::DistributedGraph(_)) => Constant::DIST_GRAPH,
        None => Constant::UNDEFINED,
    }
}

pub fn dims_create(nnodes: u32, ndims: usize, dims: Ints<u32>) -> Result {
    let mut lengths = dims.read(ndims)?;
    topology::dims_create(nnodes, &mut lengths)?;
    dims.write(lengths)
}

fn grid(dims: &[usize], periods: &[bool]) -> Result<Cartesian> {
    Cartesian::new(dims.iter().zip(periods).map(|(&length, &periodic)| Dimension { length, periodic }).collect())
}

pub fn cart_create(
    comm_old: &Comm,
    _ndims: usize,
    dims: &[usize],
    periods: &[bool],
    comm_cart: Handle<Rc<Comm>>,
) -> Result {
    give(comm_cart, || comm_old.cart_create(grid(dims, periods)?))
}

pub fn cart_map(comm: &Comm, _ndims: usize, dims: &[usize], periods: &[bool]) -> Result<Option<usize>> {
    comm.cart_map(&grid(dims, periods)?)
}

pub fn cartdim_get(comm: &Comm) -> Result<usize> {
    Ok(comm.cartesian()?.dimensions().len())
}

fn grid_within(comm: &Comm, maxdims: usize) -> Result<&Cartesian> {
    let count = cartdim_get(comm)?;
    ensure!(maxdims >= count, Arg, "maxdims is {maxdims}, but the grid has {count} dimensions");
    comm.cartesian()
}

pub fn cart_get(comm: &Comm, maxdims: usize, dims: Ints<usize>, periods: Ints<bool>, coords: Ints<usize>) -> Result {
    let grid = grid_within(comm, maxdims)?;
    dims.write(grid.dimensions().iter().map(|dimension| dimension.length))?;
    periods.write(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.write(grid.coordinates(comm.rank().into())?)
}

pub fn cart_coords(comm: &Comm, rank: Rank, maxdims: usize, coords: Ints<usize>) -> Result {
    coords.write(grid_within(comm, maxdims)?.coordinates(rank)?)
}

pub fn cart_rank(comm: &Comm, coords: Ints<i32>) -> Result<usize> {
    comm.cartesian()?.rank(&coords.read(cartdim_get(comm)?)?)
}

pub fn cart_shift(comm: &Comm, direction: usize, disp: i32) -> Result<(Rank, Rank)> {
    Ok(comm.cartesian()?.shift(comm.rank(), direction, disp)?.map(|rank| rank.map_or(Rank::Null, Rank::from)).into())
}

pub fn cart_sub(comm: &Comm, remain_dims: Ints<bool>) -> Result<Rc<Comm>> {
    comm.cart_sub(&remain_dims.read(cartdim_get(comm)?)?)
}

fn graph(index: Vec<usize>, edges: Ints<usize>) -> Result<Graph> {
    let edges = edges.read(index.last().copied().unwrap_or(0))?;
    Graph::new(index, edges)
}

pub fn graph_create(
    comm_old: &Comm,
    _nnodes: usize,
    index: Vec<usize>,
    edges: Ints<usize>,
    comm_graph: Handle<Rc<Comm>>,
) -> Result {
    give(comm_graph, || comm_old.graph_create(graph(index, edges)?))
}

pub fn graph_map(comm: &Comm, _nnodes: usize, index: Vec<usize>, edges: Ints<usize>) -> Result<Option<usize>> {
    comm.graph_map(&graph(index, edges)?)
}

pub fn graphdims_get(comm: &Comm) -> Result<(usize, usize)> {
    comm.graph().map(|graph| (graph.index().len(), graph.edges().len()))
}

pub fn graph_get(comm: &Comm, index: Ints<usize>, edges: Ints<usize>) -> Result {
    index.write(comm.graph()?.index().iter().copied())?;
    edges.write(comm.graph()?.edges().iter().copied())
}

pub fn graph_neighbors_count(comm: &Comm, rank: Rank) -> Result<usize> {
    Ok(comm.graph()?.neighbours(rank)?.len())
}

pub fn graph_neighbors(comm: &Comm, rank: Rank, neighbors: Ints<usize>) -> Result {
    neighbors.write(comm.graph()?.neighbours(rank)?.iter().copied())
}

fn read_weights(weights: &Ints<usize>, count: usize) -> Result<Vec<usize>> {
    if weights.is(Constant::UNWEIGHTED) { Ok(vec![1; count]) } else { weights.read(count) }
}

fn links(ranks: Vec<usize>, weights: &Ints<usize>) -> Result<Vec<Link>> {
    Ok(read_weights(weights, ranks.len())?.into_iter().zip(ranks).map(|(weight, rank)| Link { rank, weight }).collect())
}

pub fn dist_graph_create_adjacent(
    comm_old: &Comm,
    sources: Vec<usize>,
    sourceweights: Ints<usize>,
    destinations: Vec<usize>,
    destweights: Ints<usize>,
    info: Option<&Info>,
) -> Result<Rc<Comm>> {
    let weighted = !(sourceweights.is(Constant::UNWEIGHTED) && destweights.is(Constant::UNWEIGHTED));
    let (sources, destinations) = (links(sources, &sourceweights)?, links(destinations, &destweights)?);
    comm_old.dist_graph_create_adjacent(DistributedGraph { sources, destinations, weighted }, info)
}

pub fn dist_graph_create(
    comm_old: &Comm,
    sources: &[usize],
    degrees: &[usize],
    destinations: Ints<usize>,
    weights: Ints<usize>,
    info: Option<&Info>,
) -> Result<Rc<Comm>> {
    let ends = links(destinations.read(degrees.iter().sum())?, &weights)?;
    let starts = sources.iter().zip(degrees).flat_map(|(&source, &degree)| std::iter::repeat_n(source, degree));
    let edges = starts.zip(ends).map(|(source, Link { rank, weight })| Edge { source, destination: rank, weight });
    comm_old.dist_graph_create(&edges.collect::<Vec<_>>(), !weights.is(Constant::UNWEIGHTED), info)
}

pub fn dist_graph_neighbors_count(comm: &Comm) -> Result<(usize, usize, bool)> {
    comm.distributed_graph().map(|graph| (graph.sources.len(), graph.destinations.len(), graph.weighted))
}

pub fn dist_graph_neighbors(
    comm: &Comm,
    maxindegree: usize,
    sources: Ints<usize>,
    sourceweights: Ints<usize>,
    maxoutdegree: usize,
    destinations: Ints<usize>,
    destweights: Ints<usize>,
) -> Result {
    let graph = comm.distributed_graph()?;
    let write = |links: &[Link], most, ranks: Ints<usize>, weights: Ints<usize>| {
        ranks.write(links.iter().map(|link| link.rank))?;
        let is_wanted = graph.weighted && !weights.is(Constant::UNWEIGHTED);
        weights.write(links.iter().map(|link| link.weight).take(if is_wanted { most } else { 0 }))
    };
    write(&graph.sources, maxindegree, sources, sourceweights)?;
    write(&graph.destinations, maxoutdegree, destinations, destweights)
}
