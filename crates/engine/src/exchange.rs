//! The state of all messages under way, and the steps that its sending and receiving sides share.
//!
//! The exchange takes delivery while the transports are busy polling, so it never calls them then: it queues its
//! answers and its copies, and does them when the poll is over.

use crate::direct::Copy;
use crate::frame::Kind;
use crate::link::Links;
use crate::operation::{Fate, Id, Operations, Stage};
use crate::queue::Queue;
use crate::receive::{Awaited, Early, Posted};
use crate::send::Offered;
use hashbrown::HashMap;
use rampion_transport::{Peer, Transports};
use std::collections::VecDeque;

#[derive(Default)]
pub struct Exchange {
    pub operations: Operations,
    pub links: Links,
    pub posted: Queue<Posted>,
    /// How many receives there have been.
    pub receives: u64,
    pub unexpected: Queue<Early>,
    /// Our sends that wait for an answer, by token.
    pub offered: HashMap<u32, Offered>,
    pub last_token: u32,
    /// Whether any of those may be a loan.
    pub lending: bool,
    /// Our receives that wait for an offer's data, by sender and token.
    pub awaited: HashMap<(Peer, u32), Awaited>,
    /// Our reads across a fabric, each with the answer that follows it.
    pub reading: HashMap<(Peer, u32), Kind>,
    /// How many reads and writes of exported memory are under way.
    pub accesses: usize,
    /// Bytes buffered for senders that had no credit.
    pub granted: usize,
    /// The peers that have a backlog.
    pub behind: Vec<Peer>,
    pub copies: VecDeque<Copy>,
    /// Frames plus their bytes. Over a job in which nothing is on its way, the two add up to the same.
    pub sent: u64,
    pub received: u64,
}

impl Exchange {
    /// Does the queued work that can be done now, and returns whether there was any.
    #[inline(always)]
    pub fn catch_up(&mut self, transports: &mut Transports) -> bool {
        !(self.copies.is_empty() && self.behind.is_empty()) && self.work(transports)
    }

    #[inline(never)]
    fn work(&mut self, transports: &mut Transports) -> bool {
        let mut moved = self.flush(transports);
        while let Some(copy) = self.copies.pop_front() {
            self.copy(transports, copy);
            self.flush(transports);
            moved = true;
        }
        transports.flush();
        moved
    }

    #[inline(always)]
    pub fn complete(&mut self, id: Id) {
        if self.operations[id].end() {
            self.settle(id);
        }
    }

    #[inline(never)]
    pub fn settle(&mut self, id: Id) {
        if let Some((sender, token)) = self.operations[id].receipt.take() {
            self.answer(sender, Kind::Received, token);
        }
        match self.operations[id].fate {
            Fate::Kept | Fate::Spared => {}
            Fate::Dropped => self.operations.remove(id),
            Fate::HandedTo(receive) => {
                let held = self.operations[id].buffer.clone();
                // SAFETY: a receive's buffer is writable until it completes, and the holder's is its own storage.
                unsafe { self.operations[receive].buffer.copy_from(&held) };
                if self.operations[id].error.is_some() {
                    self.operations[receive].error = self.operations[id].error.take();
                }
                self.operations.remove(id);
                self.complete(receive);
            }
        }
    }

    /// Sets what becomes of an operation, which may be done already.
    pub fn destine(&mut self, id: Id, fate: Fate) {
        self.operations[id].fate = fate;
        if self.operations[id].stage == Stage::Done {
            self.settle(id);
        }
    }

    pub fn complete_cancelled(&mut self, id: Id) {
        self.operations[id].status.cancelled = true;
        self.complete(id);
    }
}
