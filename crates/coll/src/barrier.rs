//! No rank leaves until all have come.

use crate::call::Call;
use crate::tree::distances;
use rampion_base::Result;
use rampion_datatype::Buffer;

impl Call {
    pub async fn barrier(mut self) -> Result {
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_barrier(*phases)).await,
            Some(phases) => Box::pin(self.tiered_barrier(*phases)).await,
            None => match self.board(true).await? {
                Some(board) => board.barrier().await,
                None => self.barrier_by_dissemination().await,
            },
        }
    }

    /// Each rank signals the one 1, 2, 4... ahead, and so hears, at first or second hand, from twice as many each round.
    ///
    /// Cost: `log p` rounds.
    async fn barrier_by_dissemination(&self) -> Result {
        for distance in distances(self.size()) {
            let (to, from) = (self.ahead(distance), self.behind(distance));
            self.exchange(Some((to, Buffer::EMPTY)), Some((from, Buffer::EMPTY))).await?;
        }
        Ok(())
    }
}
