//! One round on a board: publishing a cell, and waiting for the others'.
//!
//! A line is cheapest to write for the core that read it last. So where two ranks each have data for the other alone,
//! they trade places on every other lap of the stages.

use super::{Board, CELLS, Data, INLINE_BYTES, ROUND_BYTES};
use crate::memory::Span;
use crate::shared::shape::FAN_IN;
use crate::shared::signature::Signature;
use crate::stamp::Stamp;
use rampion_base::{Error, Result, error};
use rampion_engine::Neighbour;
use rampion_os::memory::{Lines, prefetch_for_write};
use rampion_os::polling::{misses, shuffle, spread};
use std::future::poll_fn;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::Poll::{Pending, Ready};

const POLLED_BYTES: usize = 4096;
/// After a round of up to so much, a small team's seats take over the lines for another like it.
const PREFETCHED_BYTES: usize = 512;
/// Less than this crosses sooner if its reader polls for it, which would undo a trade.
const TRADED_BYTES: usize = if cfg!(test) { 128 } else { 2048 };
/// About how far a reader's prefetcher runs on, taking lines that their writer is about to need.
const OVERSHOOT: usize = if cfg!(test) { 128 } else { 4096 };

#[inline(always)]
fn cell_of(round: u64) -> usize {
    spread(round ^ shuffle(round % CELLS), CELLS)
}

/// Dropping it says that this rank has finished the round.
pub struct Round<'a> {
    board: &'a Board,
    number: u64,
    signature: Signature,
    pub data: Data,
    /// Present if pairs trade places in rounds like this: whether they have on this lap.
    trade: Option<bool>,
}

impl<'a> Round<'a> {
    #[inline(always)]
    fn traded_if(mut self, pays: bool) -> Self {
        let Board { crowded, stage_offset, is_odd_lap, .. } = self.board;
        if pays && !crowded {
            stage_offset.set((stage_offset.get() + OVERSHOOT).min(stage_offset.get().next_multiple_of(ROUND_BYTES)));
            self.trade = Some(is_odd_lap.get());
        }
        self
    }

    #[inline(always)]
    pub fn data(&self, seat: usize) -> Span<'a> {
        self.board.data(seat ^ usize::from(self.trade == Some(true)), self.data)
    }

    /// Where one rank has its `len` bytes for another.
    #[inline(always)]
    pub fn segment(&self, from: usize, to: usize, len: usize) -> Span<'a> {
        let (seat, index) = if self.trade == Some(true) { (to, from) } else { (from, to) };
        self.board.data(seat, self.data).segment(index, len)
    }

    /// Waits until this round's cells and data may be written.
    #[inline(always)]
    pub fn writable(&self) -> impl Future<Output = ()> + use<'a> {
        let (board, needed) = (self.board, self.number.saturating_sub(CELLS).max(self.board.stage_needs.get()));
        poll_fn(
            #[inline(always)]
            move |_| if board.floor.get() >= needed || board.reaches_floor(needed) { Ready(()) } else { Pending },
        )
    }

    /// For a seat that nobody waits on.
    #[inline(always)]
    pub fn publish_quietly(&self, seat: usize) {
        for cells in &self.board.seat(seat).cells[..=self.board.spares] {
            let cell = &cells[self.data.cell];
            if seat == self.board.rank && self.data.offset.is_none() && self.data.len > 0 {
                // SAFETY: nobody reads the cell's data until the round is stored, and the draft is this rank's alone.
                unsafe { cell.data.get().write(self.board.draft.get().read()) };
            }
            cell.signature.store(self.signature.0, Relaxed);
            cell.round.store(self.number, Release);
        }
        if let Some(residence) = self.board.residence.as_ref().filter(|_| seat == self.board.rank) {
            residence.arrive(&self.board.seat(0).cores, rampion_os::thread::current_cpu, self.number);
        }
    }

    #[inline(always)]
    pub fn publish(&self, seat: usize) {
        self.publish_to(seat, &self.board.members);
    }

    #[inline(always)]
    pub fn publish_for(&self, reader: usize) {
        self.publish_to(self.board.rank, &self.board.members[reader..=reader]);
    }

    #[inline(always)]
    fn publish_to(&self, seat: usize, readers: &[Neighbour]) {
        self.publish_quietly(seat);
        self.board.engine.neighbours().wake(readers.iter().copied());
        // Nobody reads the next cells yet, so owning them now takes one crossing off their rounds.
        for cells in &self.board.seat(seat).cells[..=self.board.spares] {
            for round in [self.number + 1, self.number + 2] {
                prefetch_for_write(std::ptr::from_ref(&cells[cell_of(round)]).cast());
            }
        }
        if self.data.offset.is_some() && self.data.len <= PREFETCHED_BYTES && self.board.spares > 0 {
            let next = self.board.seat(seat).stage.bytes.get().cast::<u8>().wrapping_add(self.board.stage_offset.get());
            Lines::of(next, self.data.len).prefetch_for_write();
        }
    }

    /// A seat's staged data, if it is worth polling. A large team's readers would keep taking it from its writer.
    #[inline(always)]
    fn staged(&self, seat: usize) -> Lines {
        let (board, Data { offset, len, .. }) = (self.board, self.data);
        let is_polled = offset.is_some() && len <= POLLED_BYTES && board.size() <= FAN_IN && !board.crowded;
        if is_polled && self.trade.is_none() { self.data(seat).lines() } else { Lines::default() }
    }

    /// Counts one child of a node in, and returns whether it was the last.
    pub fn is_last_at(&self, node: usize) -> bool {
        let arrivals = &self.board.seat(node).arrivals[self.data.cell].0;
        let last = arrivals.fetch_add(1, AcqRel) + 1 == self.board.shape.children(node).len() as u64;
        if last {
            arrivals.store(0, Relaxed);
        }
        last
    }

    /// Checks that a seat which has published is doing the same as this rank.
    #[inline(always)]
    pub fn check(&self, seat: usize) -> Result {
        let theirs = Signature(self.board.notice(seat, self.data.cell).signature.load(Relaxed));
        if theirs == self.signature { Ok(()) } else { Err(self.board.mismatch(self.signature, seat, theirs)) }
    }

    #[inline(always)]
    pub fn published(&self, seat: usize) -> impl Future<Output = Result> {
        poll_fn(
            #[inline(always)]
            move |_| {
                let copy = self.board.copy_of(seat);
                while copy.get() > 0 {
                    let seen = self.board.notice(seat, self.data.cell).round.load(Acquire);
                    if seen == self.number {
                        return Ready(self.check(seat));
                    }
                    copy.set(copy.get() - misses(seen, self.number) as u8);
                    if !self.board.blocks.get() {
                        return Pending;
                    }
                }
                let (round, data) = (&self.board.notice(seat, self.data.cell).round, self.staged(seat));
                if self.board.blocks.get() {
                    let is_last = self.board.residence.as_ref().is_some_and(|it| it.is_last(self.number));
                    self.board.engine.wait_for_word(round, self.number, data, is_last);
                } else if round.load(Acquire) != self.number {
                    data.prefetch();
                    return Pending;
                }
                Ready(self.check(seat))
            },
        )
    }

    /// Notes that every rank has been seen to reach this round.
    #[inline(always)]
    pub fn all_arrived(&self) {
        self.board.floor.set(self.number - 1);
    }
}

impl Board {
    /// Starts the next round, in which seats publish `len` bytes that are read until `linger` rounds later.
    #[inline(always)]
    pub fn round(&self, signature: Signature, len: usize, linger: u64) -> Round<'_> {
        let number = self.round.get() + 1;
        self.round.set(number);
        self.copies.set([self.spares as u8; _]);
        let offset = (len > INLINE_BYTES || linger > 0).then(|| self.take_stage(len, number + linger));
        let signature = signature.stamped(self.stamp.get());
        Round { board: self, number, signature, data: Data { cell: cell_of(number), offset, len }, trade: None }
    }

    /// A round in which each rank has `len` bytes for each other, in a [`segment`](Round::segment).
    #[inline(always)]
    pub fn pairwise_round(&self, signature: Signature, len: usize) -> Round<'_> {
        self.round(signature, len * self.size(), 0).traded_if(len >= TRADED_BYTES)
    }

    /// A round in which every rank reads the `len` bytes of every other.
    #[inline(always)]
    pub fn common_round(&self, signature: Signature, len: usize) -> Round<'_> {
        self.round(signature, len, 0).traded_if(len >= TRADED_BYTES && self.size() == 2)
    }

    #[cold]
    fn mismatch(&self, mine: Signature, mut seat: usize, theirs: Signature) -> Error {
        while seat >= self.size() {
            seat = self.shape.children(seat)[0].seat;
        }
        let (rank, stamp, their_bits) = (self.rank, self.stamp.get(), theirs.stamp_bits());
        let [mine, theirs] = [mine, theirs].map(Signature::unstamped);
        if mine == theirs {
            let world = |rank: usize| self.engine.neighbours().peer(self.members[rank]).0;
            let sides = [(world(rank), stamp), (world(seat), stamp.with_operation_of(their_bits))];
            return error!(NotSame, "{}", Stamp::difference(sides));
        }
        let message = format!("the ranks are in different collectives: rank {rank} in {mine}, rank {seat} in {theirs}");
        if mine.is_only_shorter_than(theirs) { error!(Truncate, "{message}") } else { error!(NotSame, "{message}") }
    }
}

impl Drop for Round<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let board = self.board;
        board.seat(board.rank).finished.0.store(self.number, Release);
        if board.seat(0).stalled.0.load(Relaxed) > 0 {
            board.wake_all();
        }
        if self.data.offset.is_some() {
            board.engine.stir();
        }
    }
}

#[test]
fn a_cell_comes_round_again_only_after_all_the_others() {
    for first in 0..3 * CELLS {
        let cells: std::collections::BTreeSet<_> = (first..first + CELLS).map(cell_of).collect();
        assert!(cells.into_iter().eq(0..CELLS as usize), "from round {first}");
    }
}
