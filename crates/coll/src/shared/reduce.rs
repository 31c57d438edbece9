//! The barrier and the reductions. Operands are combined straight out of other ranks' stages.

use super::board::{Board, ROUND_BYTES, Round};
use super::shape::Term;
use super::signature::{Collective, Signature};
use crate::memory::{Scratch, Span, Staged, even_cuts};
use crate::reduce_scatter::Reduction;
use rampion_base::{Result, pieces};
use rampion_datatype::Reducer;
use smallvec::SmallVec;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};

/// The most that a rank should read to save a hop.
const TREE_BYTES: usize = if cfg!(test) { 1024 } else { 16 << 10 };
/// Partial results of this length stay in the nearest cache.
const TILE_BYTES: usize = if cfg!(test) { 64 } else { 4096 };
/// Of the cube's bracketing, for as many ranks as a host may have.
const MAX_DEPTH: usize = 13;

impl Board {
    /// Whether every rank's share of a round has room for an element.
    #[inline(always)]
    pub fn can_reduce(ranks: usize, reducer: &Reducer) -> bool {
        reducer.unit() * ranks <= ROUND_BYTES
    }

    /// Ranks count in up the tree, and leave when they see its top.
    ///
    /// Cost: a hop for each level, and one wait.
    pub async fn barrier(&self) -> Result {
        let round = self.round(Signature::new(Collective::Barrier, 0, 0), 0, 0);
        round.writable().await;
        self.top(&round, self.climb(&round, |_| Ok(()))?).await
    }

    /// Publishes this rank's seat, and each node that it is the last to reach. Returns the highest.
    #[inline(always)]
    pub(super) fn climb(&self, round: &Round<'_>, combine_at: impl Fn(usize) -> Result) -> Result<usize> {
        let mut seat = self.rank;
        while let Some(node) = self.shape.parent(seat) {
            round.publish_quietly(seat);
            if !round.is_last_at(node) {
                return Ok(seat);
            }
            self.shape.children(node).iter().try_for_each(|child| round.check(child.seat))?;
            combine_at(node)?;
            seat = node;
        }
        round.publish(seat);
        Ok(seat)
    }

    /// Awaits the topmost seats. It never looks at `own`, whose line is on the way to another core.
    #[inline(always)]
    pub(super) fn top(&self, round: &Round<'_>, own: usize) -> impl Future<Output = Result> {
        let mut terms = &self.shape.top[..];
        poll_fn(
            #[inline(always)]
            move |context| {
                while let [term, rest @ ..] = terms {
                    if term.seat != own {
                        ready!(pin!(round.published(term.seat)).poll(context))?;
                    }
                    terms = rest;
                }
                round.all_arrived();
                Poll::Ready(Ok(()))
            },
        )
    }

    /// With no root, an allreduce. `output` is used only on ranks that get the result.
    #[inline(always)]
    pub async fn reduce(&self, input: Span<'_>, output: Span<'_>, reducer: &Reducer, root: Option<usize>) -> Result {
        let signature = Signature::of_reduction(root, input.len());
        let output = Some(output).filter(|_| root.is_none_or(|root| root == self.rank));
        let suits_pair = self.size() == 2 && (root.is_some() || input.len() <= ROUND_BYTES);
        if input.len() * self.shape.top.len() <= TREE_BYTES || suits_pair {
            self.reduce_by_tree(root, input, output, reducer).await
        } else {
            Box::pin(self.reduce_by_slices(signature, input, output, reducer)).await
        }
    }

    #[inline(always)]
    pub(super) fn reduces_in_one_round(&self, len: usize) -> bool {
        len <= ROUND_BYTES && len * self.shape.top.len() <= TREE_BYTES
    }

    /// The operands go up the tree as a barrier's arrivals do. A rank that does not want the result waits for nobody.
    ///
    /// Cost: a hop for each level, and one wait; `n` bytes read for each child.
    #[inline(always)]
    async fn reduce_by_tree(
        &self,
        root: Option<usize>,
        input: Span<'_>,
        output: Option<Span<'_>>,
        reducer: &Reducer,
    ) -> Result {
        let is_pipelined = root.is_some() && !self.reduces_in_one_round(input.len());
        let most = whole_units(if is_pipelined { self.pipeline_piece(input.len()) } else { ROUND_BYTES }, reducer);
        for piece in pieces(input.len(), most) {
            let (round, mine) = (self.tree_round(root, input.len(), piece.len()), input.part(piece.clone()));
            let source = |seat| if seat == self.rank { mine } else { round.data(seat) };
            let mut own = self.rank;
            if !self.is_only_reader(root) {
                round.writable().await;
                own = self.give_operand(&round, mine, reducer)?;
            }
            if let Some(output) = output {
                self.top(&round, own).await?;
                fold(&self.shape.top, source, output.part(piece), reducer)?;
            }
        }
        Ok(())
    }

    /// For `len` bytes out of `all`.
    #[inline(always)]
    pub(super) fn tree_round(&self, root: Option<usize>, all: usize, len: usize) -> Round<'_> {
        let signature = Signature::of_reduction(root, all);
        if root.is_some() { self.round(signature, len, 0) } else { self.common_round(signature, len) }
    }

    /// A root at the top of the tree has no need to publish its operand.
    #[inline(always)]
    pub(super) fn is_only_reader(&self, root: Option<usize>) -> bool {
        root == Some(self.rank) && self.shape.parent(self.rank).is_none()
    }

    /// Returns the highest seat that this rank has published.
    #[inline(always)]
    pub(super) fn give_operand(&self, round: &Round<'_>, mine: Span<'_>, reducer: &Reducer) -> Result<usize> {
        round.data(self.rank).stage_from(&mine.buffer(), 0, self.is_far(mine.len()));
        let source = |seat| if seat == self.rank { mine } else { round.data(seat) };
        self.climb(round, |node| fold(self.shape.children(node), source, round.data(node), reducer))
    }

    /// Each rank reduces one slice of every piece, and writes the result over the next rank's operand, whose lines it
    /// has just fetched. One meeting ends both the staging of a piece and the reduction of the piece before.
    ///
    /// Cost: a meeting for each stage's worth, and one more; `n` bytes copied in, `n` combined and `n` copied out.
    async fn reduce_by_slices(
        &self,
        signature: Signature,
        input: Span<'_>,
        output: Option<Span<'_>>,
        reducer: &Reducer,
    ) -> Result {
        let holder = |rank| if rank + 1 < self.size() { rank + 1 } else { 0 };
        let slice = |len: usize, rank: usize| {
            let grain = if 64usize.is_multiple_of(reducer.unit()) { 64 } else { reducer.unit() };
            let cut = even_cuts(len.next_multiple_of(grain), grain, self.size());
            cut(rank).min(len)..cut(rank + 1).min(len)
        };
        let mut staged = None;
        for piece in pieces(input.len(), whole_units(ROUND_BYTES, reducer)).map(Some).chain([None]) {
            let round = self.round(signature, piece.as_ref().map_or(0, |piece| piece.len()), piece.is_some().into());
            round.writable().await;
            if let Some(piece) = &piece {
                let (own, mine) = (slice(piece.len(), self.rank), input.part(piece.clone()));
                for part in [0..own.start, own.end..piece.len()] {
                    round.data(self.rank).part(part.clone()).copy_from(mine.part(part));
                }
            }
            let Some((piece, data)) = std::mem::replace(&mut staged, piece.map(|piece| (piece, round.data))) else {
                self.top(&round, self.climb(&round, |_| Ok(()))?).await?;
                continue;
            };
            let (own, mine) = (slice(piece.len(), self.rank), input.part(piece.clone()));
            let source = |seat| if seat == self.rank { mine } else { self.data(seat, data) }.part(own.clone());
            let (output, shown) = (output.map(|all| all.part(piece.clone())), source(holder(self.rank)));
            let result = output.map_or(shown, |output| output.part(own.clone()));
            fold(&self.shape.ranks, source, result, reducer)?;
            shown.copy_from(result);
            self.top(&round, self.climb(&round, |_| Ok(()))?).await?;
            for (rank, output) in self.others().filter_map(|rank| Some((rank, output?))) {
                let part = slice(piece.len(), rank);
                output.part(part.clone()).copy_from(self.data(holder(rank), data).part(part));
            }
        }
        Ok(())
    }

    /// An all-to-all whose receivers combine instead of copying. The blocks must be of one length.
    ///
    /// Cost: one hop for each stage's worth; `n` bytes copied in, and `n` combined.
    pub async fn reduce_scatter(&self, reduction: &Reduction<'_>) -> Result {
        let Reduction { blocks, input, reducer, receive, .. } = *reduction;
        let staged = Staged::blank(receive)?;
        let output = staged.span();
        let signature = Signature::new(Collective::ReduceScatter, 0, output.len());
        for piece in pieces(output.len(), whole_units(self.share_of_round, reducer)) {
            let round = self.pairwise_round(signature, piece.len());
            round.writable().await;
            self.deal(&round, blocks, &piece);
            for rank in self.others() {
                round.published(rank).await?;
            }
            round.all_arrived();
            let mine = blocks.within(input, self.rank).part(piece.clone());
            let source = |seat| if seat == self.rank { mine } else { round.segment(seat, self.rank, piece.len()) };
            fold(&self.shape.ranks, source, output.part(piece.clone()), reducer)?;
        }
        staged.write_back();
        Ok(())
    }
}

fn whole_units(bytes: usize, reducer: &Reducer) -> usize {
    (bytes / reducer.unit()).max(1) * reducer.unit()
}

/// Evaluates `terms` into `output`, which may be one of the sources.
#[inline(always)]
pub fn fold<'a>(terms: &[Term], source: impl Fn(usize) -> Span<'a>, output: Span<'_>, reducer: &Reducer) -> Result {
    match terms {
        _ if output.is_empty() => Ok(()),
        [left, right] => {
            output.combine(reducer, source(left.seat), source(right.seat));
            Ok(())
        }
        _ => fold_in_tiles(terms, &source, output, reducer),
    }
}

fn fold_in_tiles<'a>(
    terms: &[Term],
    source: &dyn Fn(usize) -> Span<'a>,
    output: Span<'_>,
    reducer: &Reducer,
) -> Result {
    let tile_len = whole_units(TILE_BYTES, reducer).min(output.len());
    let scratch = Scratch::new((terms.len() - 1).min(MAX_DEPTH) * tile_len)?;
    let mut stack = SmallVec::<[Span<'_>; MAX_DEPTH + 1]>::new();
    for tile in pieces(output.len(), tile_len) {
        for (index, term) in terms.iter().enumerate() {
            let mut right = source(term.seat).part(tile.clone());
            for merge in (0..term.merges).rev() {
                let left = stack.pop().expect("a merge has two operands");
                let partial = scratch.span().segment(stack.len(), tile_len).part(0..tile.len());
                let into = if merge == 0 && index + 1 == terms.len() { output.part(tile.clone()) } else { partial };
                into.combine(reducer, left, right);
                right = into;
            }
            stack.push(right);
        }
        stack.clear();
    }
    Ok(())
}
