//! Communicators whose ranks have neighbours.

use crate::address::{narrow, rank};
use crate::{Comm, Result, backend};
use rampion_base::{ensure, error};
use rampion_mpi::topology::{Cartesian, Dimension, DistributedGraph, Link, dims_create};
use std::ops::Deref;

/// A communicator whose ranks form a grid of `N` dimensions, in row-major order.
///
/// In the neighbourhood collectives, a rank's neighbours are the one below and the one above, for each dimension.
///
/// ```
/// rampion::launch(4, |world| {
///     let grid = world.grid([0, 0], [false, true])?;
///     let [row, column] = grid.coordinates();
///     let [above, below] = grid.shift(0, 1)?;
///     let mut from_above = 9;
///     grid.sendrecv(&column, below, &mut from_above, above, 0)?;
///     assert_eq!((grid.shape(), from_above), ([2, 2], if row == 0 { 9 } else { column }));
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Grid<const N: usize> {
    comm: Comm,
    cartesian: Cartesian,
}

impl Comm {
    /// Arranges all the ranks in a grid. Lengths of 0 are chosen to be as equal as they can be.
    pub fn grid<const N: usize>(&self, shape: [usize; N], periodic: [bool; N]) -> Result<Grid<N>> {
        let mut lengths = shape.map(|length| narrow(length) as u32);
        dims_create(self.size() as u32, &mut lengths)?;
        let dimension = |(length, periodic)| Dimension { length: length as usize, periodic };
        let cartesian = Cartesian::new(lengths.into_iter().zip(periodic).map(dimension).collect())?;
        let comm = self.with(|comm| Ok(comm.cart_create(cartesian.clone())?.map(Self::new)))?;
        Ok(Grid { comm: comm.expect("the grid has a place for every rank"), cartesian })
    }

    /// The same ranks, where in the neighbourhood collectives this one hears from `sources` and speaks to `dests`.
    ///
    /// ```
    /// rampion::launch(3, |world| {
    ///     let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
    ///     let mut heard = [0];
    ///     world.graph(&[left], &[right])?.neighbour_allgather(&world.rank(), &mut heard)?;
    ///     assert_eq!(heard, [left]);
    ///     Ok(())
    /// });
    /// ```
    pub fn graph(&self, sources: &[usize], dests: &[usize]) -> Result<Self> {
        let links = |ranks: &[usize]| ranks.iter().map(|&rank| Link { rank, weight: 1 }).collect();
        let graph = DistributedGraph { sources: links(sources), destinations: links(dests), weighted: false };
        self.with(|comm| backend::graph(comm, graph).map(Self::new))
    }
}

impl<const N: usize> Grid<N> {
    /// The length of each dimension.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.cartesian.dimensions()[axis].length)
    }

    /// This rank's place.
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.rank()).expect("this rank is in the grid")
    }

    /// Another rank's place.
    pub fn coordinates_of(&self, other: usize) -> Result<[usize; N]> {
        self.cartesian.coordinates(rank(other)).map(|place| std::array::from_fn(|axis| place[axis]))
    }

    /// The rank at a place. Periodic dimensions wrap around.
    pub fn rank_at(&self, coordinates: [usize; N]) -> Result<usize> {
        let narrow = |&at: &usize| i32::try_from(at).map_err(|_| error!(Arg, "the coordinate {at} is too large"));
        self.cartesian.rank(&coordinates.iter().map(narrow).collect::<Result<Vec<_>>>()?)
    }

    /// The ranks `steps` below and above this one along `axis`. Past an edge there is `None`.
    pub fn shift(&self, axis: usize, steps: i32) -> Result<[Option<usize>; 2]> {
        self.cartesian.shift(self.rank(), axis, steps)
    }

    /// The part of the grid through this rank along the `M` dimensions marked in `keep`, such as its row.
    pub fn sub<const M: usize>(&self, keep: [bool; N]) -> Result<Grid<M>> {
        let kept = keep.iter().filter(|&&keep| keep).count();
        ensure!(kept == M, Dims, "keep marks {kept} dimensions, but the new grid has {M}");
        let kept = self.cartesian.dimensions().iter().zip(keep).filter_map(|(&axis, keep)| keep.then_some(axis));
        let cartesian = Cartesian::new(kept.collect())?;
        Ok(Grid { cartesian, comm: self.with(|comm| comm.cart_sub(&keep).map(Comm::new))? })
    }
}

impl<const N: usize> Deref for Grid<N> {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
