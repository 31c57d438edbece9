//! The short way onto the board, for a blocking collective whose turn it is.
//!
//! A short round takes less time than making a [`Call`](crate::Call) and choosing its algorithm. So these go straight to
//! the board's algorithm, and have it wait where it stands. Each gives nothing if the call must go the general way, which
//! ranks need not agree on.

use super::board::Board;
use super::reduce::fold;
use crate::memory::Span;
use crate::{Blocks, Root, Stamp, Team};
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

impl Team {
    /// Takes the next call, if the board is free and the call `suits` it.
    #[inline(always)]
    fn brief(&self, stamp: Stamp, suits: bool) -> Option<Turn<'_>> {
        let board = self.line.board.get()?.as_deref()?;
        if !(suits && self.line.is_past(self.calls_taken())) {
            return None;
        }
        board.stamp.set(stamp);
        board.blocks.set(true);
        Some(Turn { team: self, board, call: self.take_stamped_call() })
    }

    /// Such a team has no board, and nobody to keep in step with.
    #[inline(always)]
    fn is_alone(&self) -> bool {
        self.size() == 1 && self.remote().is_none() && !self.is_spoilt()
    }

    #[inline(always)]
    pub fn brief_barrier(&self, stamp: Stamp) -> Option<Result> {
        let Some(turn) = self.brief(stamp, true) else { return self.is_alone().then_some(Ok(())) };
        Some(at_once(|| turn.board.barrier()))
    }

    #[inline(always)]
    pub fn brief_bcast(&self, stamp: Stamp, data: &Buffer, root: usize) -> Option<Result> {
        let Some(turn) = self.brief(stamp, !data.is_empty() && self.bcast_suits_board(data.len())) else {
            return self.is_alone().then_some(Ok(()));
        };
        Some(at_once(|| turn.board.bcast(data, root)))
    }

    /// With no root, an allreduce. With nothing to send, in place.
    #[inline(always)]
    pub fn brief_reduce(
        &self,
        stamp: Stamp,
        send: Option<&Buffer>,
        receive: &Buffer,
        reducer: &Reducer,
        root: Option<usize>,
    ) -> Option<Result> {
        let (input, output) = (Span::of(send.unwrap_or(receive))?, Span::of(receive)?);
        let gets_result = root.is_none_or(|root| root == self.rank());
        let Some(Some(board)) = self.line.board.get() else {
            return (self.is_alone() && input.len() == output.len()).then(|| output.copy_from(input)).map(Ok);
        };
        let suits = board.reduces_in_one_round(input.len());
        if !(suits && Board::can_reduce(self.size(), reducer)) || (gets_result && input.len() != output.len()) {
            return None;
        }
        let turn = self.brief(stamp, !input.is_empty())?;
        Some(turn.board.reduce_at_once(input, gets_result.then_some(output), reducer, root))
    }

    #[inline(always)]
    pub fn brief_gather(&self, stamp: Stamp, send: Option<&Buffer>, receive: &Blocks, root: Root) -> Option<Result> {
        let (root, len) = self.block_length(send, receive, root)?;
        let turn = self.brief(stamp, self.rooted_blocks_suit_board(len))?;
        Some(at_once(|| turn.board.gather(send, receive, len, root)))
    }

    #[inline(always)]
    pub fn brief_scatter(&self, stamp: Stamp, send: &Blocks, receive: Option<&Buffer>, root: Root) -> Option<Result> {
        let (root, len) = self.block_length(receive, send, root)?;
        let turn = self.brief(stamp, self.rooted_blocks_suit_board(len))?;
        Some(at_once(|| turn.board.scatter(send, receive, len, root)))
    }

    #[inline(always)]
    pub fn brief_allgather(&self, stamp: Stamp, send: Option<&Buffer>, receive: &Blocks) -> Option<Result> {
        if self.remote().is_some() || send.is_some_and(|send| send.len() != receive.block(self.rank()).len()) {
            return None;
        }
        let turn = self.brief(stamp, receive.total() > 0)?;
        Some(at_once(|| turn.board.allgather(send, receive)))
    }

    #[inline(always)]
    pub fn brief_alltoall(&self, stamp: Stamp, send: &Blocks, receive: &Blocks) -> Option<Result> {
        if send.even_len()? != receive.even_len()? {
            return None;
        }
        let turn = self.brief(stamp, receive.total() > 0 && self.blocks_suit_board(receive.total()))?;
        Some(at_once(|| turn.board.alltoall(Some(send), receive)))
    }
}

impl Board {
    /// One round of [`reduce`](Self::reduce), which as a future would take a sixth longer.
    #[inline(never)]
    fn reduce_at_once(
        &self,
        input: Span<'_>,
        output: Option<Span<'_>>,
        reducer: &Reducer,
        root: Option<usize>,
    ) -> Result {
        let round = self.tree_round(root, input.len(), input.len());
        let mut own = self.rank;
        if !self.is_only_reader(root) {
            at_once(|| round.writable());
            own = self.give_operand(&round, input, reducer)?;
        }
        let Some(output) = output else { return Ok(()) };
        at_once(|| self.top(&round, own))?;
        fold(&self.shape.top, |seat| if seat == self.rank { input } else { round.data(seat) }, output, reducer)
    }
}

/// A place at the head of the line.
struct Turn<'a> {
    team: &'a Team,
    board: &'a Board,
    call: u64,
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.board.blocks.set(false);
        self.team.leave_line(self.call);
    }
}

/// The future is made where it is polled, since moving it would stall behind the last round's stores.
#[inline(always)]
fn at_once<F: Future>(algorithm: impl FnOnce() -> F) -> F::Output {
    match pin!(algorithm()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a round that blocks is never pending"),
    }
}
