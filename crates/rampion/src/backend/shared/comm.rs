//! Communicators, topologies and groups.

use super::ffi::*;
use super::{Engine, rank_of};
use crate::Result;
use crate::address::narrow;
use rampion_base::ensure;
use rampion_mpi::Rank;
use rampion_mpi::topology::{Cartesian, DistributedGraph, Link};
use std::rc::Rc;

pub struct Comm {
    pub handle: MPI_Comm,
    rank: usize,
    size: usize,
    ownership: Ownership,
}

impl Comm {
    pub fn new(handle: MPI_Comm, ownership: Ownership) -> Result<Rc<Self>> {
        // Its collectives would take more or fewer blocks than there are ranks.
        let is_inter = fetch!(0, MPI_Comm_test_inter(handle))? != 0;
        ensure!(!is_inter, Comm, "the handle is an intercommunicator's: pass the result of MPI_Intercomm_merge");
        let (rank, size) = (fetch!(0, MPI_Comm_rank(handle))? as usize, fetch!(0, MPI_Comm_size(handle))? as usize);
        Ok(Rc::new(Self { handle, rank, size, ownership }))
    }

    fn owning(handle: MPI_Comm) -> Result<Rc<Self>> {
        Self::new(handle, Ownership::Owned)
    }

    fn unless_null(handle: MPI_Comm) -> Result<Option<Rc<Self>>> {
        (handle != MPI_COMM_NULL).then(|| Self::owning(handle)).transpose()
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn engine(&self) -> &'static Engine {
        &Engine
    }

    pub fn set_name(&self, name: &str) {
        // It fails only once MPI has ended, when there are no more messages to name it in.
        let _ = call!(MPI_Comm_set_name(self.handle, printable(name).as_ptr()));
    }

    pub fn group(&self) -> Group {
        Group::of(fetch!(MPI_GROUP_NULL, MPI_Comm_group(self.handle)))
    }

    pub fn bare_dup(&self) -> Result<Rc<Self>> {
        dup(self)
    }

    pub fn split(&self, colour: Option<u64>, key: i32) -> Result<Option<Rc<Self>>> {
        let colour = colour.expect("every rank has a colour") as i64;
        Self::unless_null(fetch!(MPI_COMM_NULL, MPIX_Rust_comm_split(self.handle, colour, key))?)
    }

    pub fn create(&self, group: &Group) -> Result<Option<Rc<Self>>> {
        Self::unless_null(fetch!(MPI_COMM_NULL, MPI_Comm_create(self.handle, group.handle))?)
    }

    pub fn cart_create(&self, grid: Cartesian) -> Result<Option<Rc<Self>>> {
        let axes = grid.dimensions().iter().map(|axis| (narrow(axis.length), i32::from(axis.periodic)));
        let (lengths, periods): (Vec<_>, Vec<_>) = axes.unzip();
        Self::unless_null(fetch!(
            MPI_COMM_NULL,
            MPI_Cart_create(self.handle, narrow(lengths.len()), lengths.as_ptr(), periods.as_ptr(), 0)
        )?)
    }

    /// `remain` has an entry for each dimension.
    pub fn cart_sub<const N: usize>(&self, remain: &[bool; N]) -> Result<Rc<Self>> {
        Self::owning(fetch!(MPI_COMM_NULL, MPI_Cart_sub(self.handle, remain.map(i32::from).as_ptr()))?)
    }

    /// How many neighbours this rank hears from, and how many it speaks to.
    pub(super) fn degrees(&self) -> Result<[usize; 2]> {
        let degrees = match fetch!(0, MPI_Topo_test(self.handle))? {
            MPI_CART => [2 * fetch!(0, MPI_Cartdim_get(self.handle))?; 2],
            MPI_GRAPH => [fetch!(0, MPI_Graph_neighbors_count(self.handle, narrow(self.rank)))?; 2],
            _ => {
                let (mut sources, mut dests) = (0, 0);
                fetch!(0, MPI_Dist_graph_neighbors_count(self.handle, &mut sources, &mut dests))?;
                [sources, dests]
            }
        };
        Ok(degrees.map(|degree| degree as usize))
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            let _ = call!(MPI_Comm_free(&mut self.handle));
        }
    }
}

pub fn dup(comm: &Comm) -> Result<Rc<Comm>> {
    Comm::owning(fetch!(MPI_COMM_NULL, MPI_Comm_dup(comm.handle))?)
}

pub fn split_by_host(comm: &Comm) -> Result<Option<Rc<Comm>>> {
    Comm::unless_null(fetch!(MPI_COMM_NULL, MPI_Comm_split_type(comm.handle, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL))?)
}

pub fn graph(comm: &Comm, graph: DistributedGraph) -> Result<Rc<Comm>> {
    let ranks = |links: &[Link]| links.iter().map(|link| narrow(link.rank)).collect::<Vec<_>>();
    let (sources, dests) = (ranks(&graph.sources), ranks(&graph.destinations));
    Comm::owning(fetch!(
        MPI_COMM_NULL,
        MPI_Dist_graph_create_adjacent(
            comm.handle,
            narrow(sources.len()),
            sources.as_ptr(),
            MPI_UNWEIGHTED,
            narrow(dests.len()),
            dests.as_ptr(),
            MPI_UNWEIGHTED,
            MPI_INFO_NULL,
            0
        )
    )?)
}

pub struct Group {
    pub handle: MPI_Group,
}

impl Group {
    /// For the calls that cannot fail in the core.
    fn of(handle: Result<MPI_Group>) -> Self {
        Self { handle: handle.unwrap_or_else(|error| panic!("cannot make a group: {error}")) }
    }

    /// A handle of our own for the same members.
    pub fn copy_of(handle: MPI_Group) -> Result<Self> {
        fetch!(MPI_GROUP_NULL, MPI_Group_union(handle, MPI_GROUP_EMPTY)).map(|handle| Self { handle })
    }

    pub fn size(&self) -> usize {
        fetch!(0, MPI_Group_size(self.handle)).expect("the group is live") as usize
    }

    pub fn rank(&self) -> Option<usize> {
        fetch!(0, MPI_Group_rank(self.handle)).expect("the group is live").try_into().ok()
    }

    pub fn include(&self, ranks: &[i32]) -> Result<Self> {
        fetch!(MPI_GROUP_NULL, MPI_Group_incl(self.handle, narrow(ranks.len()), ranks.as_ptr()))
            .map(|handle| Self { handle })
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Self> {
        fetch!(MPI_GROUP_NULL, MPI_Group_excl(self.handle, narrow(ranks.len()), ranks.as_ptr()))
            .map(|handle| Self { handle })
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of(fetch!(MPI_GROUP_NULL, MPI_Group_union(self.handle, other.handle)))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::of(fetch!(MPI_GROUP_NULL, MPI_Group_intersection(self.handle, other.handle)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self::of(fetch!(MPI_GROUP_NULL, MPI_Group_difference(self.handle, other.handle)))
    }

    pub fn translate(&self, ranks: &[Rank], other: &Self) -> Result<Vec<Option<Rank>>> {
        let (ranks, mut found) = (ranks.iter().copied().map(rank_of).collect::<Vec<_>>(), vec![0; ranks.len()]);
        call!(MPI_Group_translate_ranks(
            self.handle,
            narrow(ranks.len()),
            ranks.as_ptr(),
            other.handle,
            found.as_mut_ptr()
        ))?;
        Ok(found.into_iter().map(|rank| (rank >= 0).then_some(Rank::Is(rank))).collect())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = brief_call!(MPI_Group_free(&mut self.handle));
    }
}
