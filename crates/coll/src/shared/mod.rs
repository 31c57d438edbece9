//! Collectives through shared memory, for teams that are wholly on one host.
//!
//! A team starts on messages, which need no set-up. Once it has proved busy, its first rank allocates a [`Board`], and
//! from then on the calls that suit it take turns there. Reductions bracket their operands as the
//! [cube](crate::cube) does, so a result never depends on which way a call went.

mod board;
mod brief;
mod copy;
mod cores;
mod reduce;
mod shape;
mod signature;

pub use board::Board;
pub use shape::Locality;

use crate::Team;
use crate::call::Call;
use rampion_base::Result;
use rampion_datatype::Reducer;
use rampion_engine::until;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::pin::Pin;

/// About as many calls as it takes to win back the cost of opening a board.
pub const CALLS_BEFORE_OPENING: u64 = 16;

/// A team's board, and the line of calls that may want it. Every call stands in line until it ends or uses a message.
#[derive(Default)]
pub struct Line {
    first: Cell<u64>,
    /// Calls that left from behind the first.
    left: RefCell<BTreeSet<u64>>,
    /// Holds nothing if the board was refused.
    pub board: OnceCell<Option<Box<Board>>>,
}

impl Line {
    pub fn is_past(&self, calls: u64) -> bool {
        self.first.get() == calls
    }

    #[inline(always)]
    fn leave(&self, call: u64) {
        if call == self.first.get() && self.left.borrow().is_empty() {
            self.first.set(call + 1);
        } else {
            self.leave_crowd(call);
        }
    }

    #[inline(never)]
    fn leave_crowd(&self, call: u64) {
        let mut left = self.left.borrow_mut();
        left.insert(call);
        while left.remove(&self.first.get()) {
            self.first.set(self.first.get() + 1);
        }
    }
}

impl Team {
    #[inline(always)]
    fn leave_line(&self, call: u64) {
        self.line.leave(call);
        if self.calls_taken() > call + 1 {
            self.engine().stir();
        }
    }
}

impl Call {
    #[inline]
    pub(crate) fn leave_line(&self) {
        if self.in_line.replace(false) {
            self.team.leave_line(self.sequence);
        }
    }

    /// Waits for this call's turn at the board, if it should use it. All ranks must agree whether it `suits`.
    #[inline(always)]
    pub(crate) async fn board(&self, suits: bool) -> Result<Option<&Board>> {
        let busy = self.sequence >= CALLS_BEFORE_OPENING && self.in_line.get() && self.size() > 1;
        if !(suits && busy && self.team.is_on_one_host()) {
            return Ok(None);
        }
        let line = &self.team.line;
        until(|| line.first.get() == self.sequence).await;
        if line.board.get().is_none() {
            self.open_board(Locality::here(self.size(), self.team.engine().neighbours().crowded())).await?;
        }
        Ok(line.board.get().and_then(Option::as_deref).inspect(|board| board.stamp.set(self.stamp)))
    }

    #[inline(always)]
    pub(crate) async fn board_to_reduce(&self, reducer: &Reducer) -> Result<Option<&Board>> {
        self.board(Board::can_reduce(self.size(), reducer)).await
    }

    /// For a gather or a scatter.
    #[inline(always)]
    pub(crate) async fn board_for_blocks(&self, len: usize) -> Result<Option<&Board>> {
        self.board(self.team.rooted_blocks_suit_board(len)).await
    }

    /// This call keeps its place in the line, while twins that have none send the messages.
    #[cold]
    pub(crate) fn open_board(&self, locality: Locality) -> Pin<Box<dyn Future<Output = Result> + '_>> {
        let twin = || Self {
            team: self.team.clone(),
            sequence: self.sequence,
            phases: None,
            in_line: Cell::new(false),
            stamp: self.stamp,
        };
        Box::pin(async move {
            // Nothing could end a wait there for a rank that has died.
            let board = if self.team.engine().is_tolerant() { None } else { Board::open(twin, locality).await? };
            self.team.line.board.get_or_init(|| board.map(Box::new));
            Ok(())
        })
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        self.leave_line();
    }
}
