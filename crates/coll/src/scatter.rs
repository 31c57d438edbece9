//! Each rank gets one of the root's blocks.

use crate::blocks::Blocks;
use crate::call::{Call, Root, WINDOW};
use crate::memory::Pooled;
use crate::tree::Tree;
use rampion_base::Result;
use rampion_datatype::Buffer;

impl Call {
    /// All blocks have one length. `send` is used only at the root, where `receive` may be in place.
    pub async fn scatter(self, send: &Blocks, receive: Option<&Buffer>, root: Root) -> Result {
        let Some((root_rank, len)) = self.team.block_length(receive, send, root) else {
            return self.scatter_linear(send, receive, root).await;
        };
        if let Some(board) = self.board_for_blocks(len).await? {
            return board.scatter(send, receive, len, root_rank).await;
        }
        match self.tree_for(root_rank, len) {
            Some(tree) => Box::pin(self.scatter_binomial(tree, len, send, receive)).await,
            None => self.scatter_linear(send, receive, root).await,
        }
    }

    /// Only the root knows the lengths, so nobody else can deal on its behalf.
    pub async fn scatterv(self, send: &Blocks, receive: Option<&Buffer>, root: Root) -> Result {
        self.scatter_linear(send, receive, root).await
    }

    /// The root sends straight to every rank. Empty blocks travel too, so that any wrong count is noticed.
    ///
    /// Cost: one round, in which the root sends `p - 1` messages and `n` bytes.
    async fn scatter_linear(&self, send: &Blocks, receive: Option<&Buffer>, root: Root) -> Result {
        let to = |rank| (Some((rank, send.block(rank))), None);
        match root {
            Root::Beside => Ok(()),
            Root::Here => self.exchange_all(send.count(), WINDOW, to).await,
            Root::Rank(root) if self.is_inter() || root != self.rank() => {
                self.exchange(None, receive.map(|receive| (root, receive.clone()))).await
            }
            Root::Rank(root) => {
                self.exchange_all(self.size() - 1, WINDOW, |index| to(self.ahead(index + 1))).await?;
                receive.map_or(Ok(()), |receive| self.copy(&send.block(root), receive))
            }
        }
    }

    /// Each rank gets its subtree's blocks as one message, and deals them to its children.
    ///
    /// Cost: `log p` rounds, `n` bytes.
    async fn scatter_binomial(&self, tree: Tree<'_>, len: usize, send: &Blocks, receive: Option<&Buffer>) -> Result {
        let (first, packed) = (tree.subtree().start, Pooled::new(tree.subtree().len() * len)?);
        let all = packed.span();
        if tree.parent().is_none() {
            (0..self.size()).for_each(|position| all.segment(position, len).pack(&send.block(self.ahead(position))));
        }
        tree.scatter(|positions| all.part((positions.start - first) * len..(positions.end - first) * len)).await?;
        receive.map_or(Ok(()), |receive| self.copy(&all.segment(0, len).buffer(), receive))
    }
}
