//! Blocking collectives that fit one round of the board, run straight through.
//!
//! A round takes about as long as setting up a future would. These write and read exactly what the general algorithms
//! do, so ranks need not agree on which they use.

use super::board::{Board, Collective, Round, Signature};
use super::reduce::fold;
use crate::memory::Span;
use crate::{Blocks, Stamp, Team};
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};

/// The most that a rank gives in a brief collective.
pub const BRIEF_BYTES: usize = if cfg!(test) { 128 } else { 1024 };

impl Team {
    /// Takes the next call, if the board is free for one that gives `bytes`.
    #[inline(always)]
    fn brief(&self, stamp: Stamp, bytes: usize) -> Option<(&Board, Turn<'_>)> {
        let board = self.line.board.get()?.as_deref().filter(|_| (1..=BRIEF_BYTES).contains(&bytes))?;
        self.line.is_past(self.calls_taken()).then(|| {
            board.stamp.set(stamp);
            (board, Turn(self, self.take_stamped_call()))
        })
    }

    #[inline(always)]
    pub fn brief_barrier(&self, stamp: Stamp) -> Option<Result> {
        let (board, _turn) = self.brief(stamp, 1)?;
        Some(board.barrier_now())
    }

    #[inline(always)]
    pub fn brief_bcast(&self, stamp: Stamp, data: &Buffer, root: usize) -> Option<Result> {
        let data = Span::of(data)?;
        let (board, _turn) = self.brief(stamp, data.len())?;
        Some(board.bcast_now(data, root))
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
        if !Board::can_reduce(self.size(), reducer) || (gets_result && input.len() != output.len()) {
            return None;
        }
        let (board, _turn) = self.brief(stamp, input.len())?;
        Some(board.reduce_now(input, output, reducer, root))
    }

    #[inline(always)]
    pub fn brief_allgather(&self, stamp: Stamp, send: Option<&Buffer>, receive: &Blocks) -> Option<Result> {
        let (len, all) = (receive.even_len()?, receive.contiguous()?);
        let mine = send.map_or(Some(all.segment(self.rank(), len)), Span::of).filter(|mine| mine.len() == len)?;
        let (board, _turn) = self.brief(stamp, len)?;
        Some(board.exchange_now(Collective::Allgather, mine, all))
    }

    #[inline(always)]
    pub fn brief_alltoall(&self, stamp: Stamp, send: &Blocks, receive: &Blocks) -> Option<Result> {
        let (given, all) = (send.even_len().and(send.contiguous())?, receive.even_len().and(receive.contiguous())?);
        let (board, _turn) = self.brief(stamp, if given.len() == all.len() { all.len() } else { 0 })?;
        Some(board.exchange_now(Collective::Alltoall, given, all))
    }
}

/// A place at the head of the line.
struct Turn<'a>(&'a Team, u64);

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.leave_line(self.1);
    }
}

impl Board {
    #[inline(never)]
    fn barrier_now(&self) -> Result {
        let round = self.round(Signature::new(Collective::Barrier, 0, 0), 0, 0);
        round.wait_writable();
        self.wait_for_top(&round, self.climb(&round, |_| Ok(()))?)
    }

    #[inline(always)]
    fn wait_for_top(&self, round: &Round<'_>, own: usize) -> Result {
        for term in self.shape.top.iter().filter(|term| term.seat != own) {
            round.wait_published(term.seat)?;
        }
        round.all_arrived();
        Ok(())
    }

    #[inline(never)]
    fn bcast_now(&self, data: Span<'_>, root: usize) -> Result {
        let round = self.round(Signature::new(Collective::Bcast, root, data.len()), data.len(), 0);
        if self.rank == root {
            round.wait_writable();
            round.data(root).copy_from(data);
            round.publish(root);
        } else {
            round.wait_published(root)?;
            data.copy_from(round.data(root));
        }
        Ok(())
    }

    #[inline(never)]
    fn reduce_now(&self, input: Span<'_>, output: Span<'_>, reducer: &Reducer, root: Option<usize>) -> Result {
        let round = self.round(Signature::of_reduction(root, input.len()), input.len(), 0);
        let mut own = self.rank;
        if !self.is_only_reader(root) {
            round.wait_writable();
            own = self.give_operand(&round, input, reducer)?;
        }
        if root.is_none_or(|root| root == self.rank) {
            self.wait_for_top(&round, own)?;
            fold(&self.shape.top, |seat| if seat == self.rank { input } else { round.data(seat) }, output, reducer)?;
        }
        Ok(())
    }

    /// Publishes `given`, and fills `all` with the part of each rank's that is for this one.
    #[inline(never)]
    fn exchange_now(&self, collective: Collective, given: Span<'_>, all: Span<'_>) -> Result {
        let len = all.len() / self.size();
        let part = if given.len() == len { 0..len } else { self.rank * len..(self.rank + 1) * len };
        let round = self.round(Signature::new(collective, 0, len), given.len(), 0);
        round.wait_writable();
        round.data(self.rank).copy_from(given);
        round.publish(self.rank);
        all.segment(self.rank, len).copy_from(given.part(part.clone()));
        for rank in self.others() {
            round.wait_published(rank)?;
            all.segment(rank, len).copy_from(round.data(rank).part(part.clone()));
        }
        round.all_arrived();
        Ok(())
    }
}
