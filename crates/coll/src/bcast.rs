//! Every rank gets the root's data.

use crate::allgather::Circle;
use crate::call::{Call, Root};
use crate::memory::{Staged, even_cuts};
use crate::select::{Algorithm, BCAST};
use crate::tree::Tree;
use rampion_base::Result;
use rampion_datatype::Buffer;

impl Call {
    pub async fn bcast(mut self, data: &Buffer, root: Root) -> Result {
        if data.is_empty() {
            return Ok(());
        }
        match self.phases.take() {
            Some(phases) if self.is_inter() => Box::pin(self.inter_bcast(*phases, data, root)).await,
            Some(phases) => Box::pin(self.tiered_bcast(*phases, data, root.rank()?)).await,
            None => match self.board(self.team.bcast_suits_board(data.len())).await? {
                Some(board) => board.bcast(data, root.rank()?).await,
                None => self.bcast_by_messages(data, root.rank()?).await,
            },
        }
    }

    async fn bcast_by_messages(&self, data: &Buffer, root: usize) -> Result {
        match self.select(BCAST, data.len(), |_| true) {
            Algorithm::Binomial => self.bcast_binomial(data, root).await,
            _ => Box::pin(self.bcast_by_scatter_allgather(data, root)).await,
        }
    }

    /// The ranks that have the data pass it on, so they double each round.
    ///
    /// Cost: `log p` rounds, `n log p` bytes.
    async fn bcast_binomial(&self, data: &Buffer, root: usize) -> Result {
        let tree = Tree::new(self, root);
        if let Some(parent) = tree.parent() {
            self.receive(parent, data.clone()).await?;
        }
        self.exchange_all(tree.children(), usize::MAX, |index| (Some((tree.child(index).0, data.clone())), None)).await
    }

    /// Van de Geijn's: the root deals out `p` pieces, and then every link carries its share of an allgather.
    ///
    /// Cost: `log p` rounds and an allgather's, `2n` bytes.
    async fn bcast_by_scatter_allgather(&self, data: &Buffer, root: usize) -> Result {
        let staged = if self.rank() == root { Staged::filled(data) } else { Staged::blank(data) }?;
        let (all, cut) = (staged.span(), even_cuts(data.len(), 1, self.size()));
        Tree::new(self, root).scatter(|pieces| all.part(cut(pieces.start)..cut(pieces.end))).await?;
        let circle = Circle::around(self, root);
        circle.allgather(circle.select(data.len()), all, cut).await?;
        if self.rank() != root {
            staged.write_back();
        }
        Ok(())
    }
}
