//! The root gets every rank's block.

use crate::blocks::Blocks;
use crate::call::{Call, Root, WINDOW};
use crate::memory::Pooled;
use crate::select::{Algorithm, GATHER};
use crate::tree::Tree;
use rampion_base::Result;
use rampion_datatype::Buffer;

impl Call {
    /// All blocks have one length. `receive` is used only at the root.
    pub async fn gather(self, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Result {
        match self.tree_for(send, receive, root) {
            Some((tree, len)) => Box::pin(self.gather_binomial(tree, len, send, receive)).await,
            None => self.gather_linear(send, receive, root).await,
        }
    }

    /// Only the root knows the lengths, so nobody else can collect on its behalf.
    pub async fn gatherv(self, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Result {
        self.gather_linear(send, receive, root).await
    }

    /// The tree and the length of a block, if a gather or a scatter should use a tree.
    #[inline(always)]
    pub(crate) fn tree_for(&self, own: Option<&Buffer>, all: &Blocks, root: Root) -> Option<(Tree<'_>, usize)> {
        let (Root::Rank(root), false) = (root, self.is_inter()) else { return None };
        let len = if root == self.rank() { all.even_len() } else { own.map(Buffer::len) }?;
        let algorithm = self.select(GATHER, len.saturating_mul(self.size()), |_| true);
        (algorithm == Algorithm::Binomial).then(|| (Tree::new(self, root), len))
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
