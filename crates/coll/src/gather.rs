//! The root gets every rank's block.

use crate::blocks::Blocks;
use crate::call::{Call, Root, WINDOW};
use crate::memory::Pooled;
use crate::select::{Algorithm, GATHER};
use crate::team::Team;
use crate::tree::Tree;
use rampion_base::Result;
use rampion_datatype::Buffer;

impl Team {
    /// The root of a gather or a scatter, and the length of each block. There are none on an intercommunicator, or at a
    /// root whose own block differs, which the linear algorithms report.
    #[inline(always)]
    pub(crate) fn block_length(&self, own: Option<&Buffer>, all: &Blocks, root: Root) -> Option<(usize, usize)> {
        let (Root::Rank(root), None) = (root, self.remote()) else { return None };
        let len = if root == self.rank() { all.even_len() } else { own.map(Buffer::len) }?;
        own.is_none_or(|own| own.len() == len).then_some((root, len))
    }
}

impl Call {
    /// All blocks have one length. `receive` is used only at the root.
    pub async fn gather(self, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Result {
        let Some((root_rank, len)) = self.team.block_length(send, receive, root) else {
            return self.gather_linear(send, receive, root).await;
        };
        if let Some(board) = self.board_for_blocks(len).await? {
            return board.gather(send, receive, len, root_rank).await;
        }
        match self.tree_for(root_rank, len) {
            Some(tree) => Box::pin(self.gather_binomial(tree, len, send, receive)).await,
            None => self.gather_linear(send, receive, root).await,
        }
    }

    /// Only the root knows the lengths, so nobody else can collect on its behalf.
    pub async fn gatherv(self, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Result {
        self.gather_linear(send, receive, root).await
    }

    /// The tree, if a gather or a scatter of blocks of `len` bytes should use one.
    #[inline(always)]
    pub(crate) fn tree_for(&self, root: usize, len: usize) -> Option<Tree<'_>> {
        let algorithm = self.select(GATHER, len.saturating_mul(self.size()), |_| true);
        (algorithm == Algorithm::Binomial).then(|| Tree::new(self, root))
    }

    /// Every rank sends straight to the root. Empty blocks travel too, so that any wrong count is noticed.
    ///
    /// Cost: one round, in which the root receives `p - 1` messages.
    pub(crate) async fn gather_linear(&self, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Result {
        let from = |rank| (None, Some((rank, receive.block(rank))));
        match root {
            Root::Beside => Ok(()),
            Root::Here => self.exchange_all(receive.count(), WINDOW, from).await,
            Root::Rank(root) if self.is_inter() || root != self.rank() => {
                self.exchange(send.map(|send| (root, send.clone())), None).await
            }
            Root::Rank(root) => {
                send.map_or(Ok(()), |send| self.copy(send, &receive.block(root)))?;
                self.exchange_all(self.size() - 1, WINDOW, |index| from(self.ahead(index + 1))).await
            }
        }
    }

    /// Each rank collects its subtree's blocks, and sends them on as one message.
    ///
    /// Cost: `log p` rounds, `n / 2` bytes.
    async fn gather_binomial(&self, tree: Tree<'_>, len: usize, send: Option<&Buffer>, receive: &Blocks) -> Result {
        let (first, packed) = (tree.subtree().start, Pooled::new(tree.subtree().len() * len)?);
        let all = packed.span();
        match (send, tree.parent()) {
            (Some(send), Some(_)) => all.segment(0, len).pack(send),
            (Some(send), None) => self.copy(send, &receive.block(self.rank()))?,
            (None, _) => {}
        }
        tree.gather(|positions| all.part((positions.start - first) * len..(positions.end - first) * len)).await?;
        if tree.parent().is_none() {
            (1..self.size())
                .for_each(|position| all.segment(position, len).unpack(&receive.block(self.ahead(position))));
        }
        Ok(())
    }
}
