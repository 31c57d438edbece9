//! Exchanges along the edges of a topology.

use crate::blocks::Blocks;
use crate::call::{Call, leg};
use rampion_base::Result;

/// The ranks that one rank hears from and speaks to, in the order of their blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default)]
pub struct Neighbourhood {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Whether they come in pairs, the lower and the upper neighbour in each dimension of a grid.
    pub cartesian: bool,
}

impl Call {
    /// All five neighbourhood collectives: an allgather sends [`Blocks::repeated`]. Messages along parallel edges match
    /// in order, except that on a grid what is sent downwards arrives from above.
    ///
    /// Cost: one round.
    pub async fn neighbour_alltoall(self, neighbours: &Neighbourhood, send: &Blocks, receive: &Blocks) -> Result {
        let Neighbourhood { sources, destinations, cartesian } = neighbours;
        let edge = |ranks: &[Option<usize>], blocks: &Blocks, index| leg((*ranks.get(index)?)?, blocks.block(index));
        let step = |index| (edge(destinations, send, index), edge(sources, receive, index ^ usize::from(*cartesian)));
        self.exchange_all(sources.len().max(destinations.len()), usize::MAX, step).await
    }
}
