//! An origin's transfers to and from one target.

mod fabric;

use crate::order::{Cargo, Channel, Heading, Order, SERVER_CONTEXT, SHORT};
use crate::spot::show;
use rampion_base::{Error, Recycled, Result, error};
use rampion_coll::Team;
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Mode, Peer, Ticket};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// An origin that has so many transfers under way, or so many bytes of copies unconfirmed, waits for its target.
const MOST_PENDING: usize = 4096;
const MOST_UNCONFIRMED: usize = 1 << 20;

/// A batch's memory is kept for the next one up to this size.
const KEPT: usize = 512;

/// What a transfer is for, with the memory that must outlast it.
enum Role {
    Batch {
        _orders: Vec<u8>,
    },
    /// The memory may be that of earlier parts too.
    Cargo {
        _staged: Recycled,
    },
    Reply {
        len: usize,
        _room: Vec<u8>,
    },
    Key(Vec<u8>),
    Access,
}

pub struct Link {
    team: Rc<Team>,
    target: usize,
    batch: RefCell<Vec<u8>>,
    pending: RefCell<VecDeque<(Ticket, Role)>>,
    /// How many transfers have left `pending`.
    retired: Cell<u64>,
    /// The bytes of orders and of packed cargo that a flush must have confirmed.
    unconfirmed: Cell<usize>,
    fault: RefCell<Option<Error>>,
    reach: fabric::Reach,
}

/// Stands for all that had been started on a link when it was taken.
pub struct Receipt {
    link: Rc<Link>,
    mark: u64,
}

impl Link {
    pub fn new(team: Rc<Team>, target: usize) -> Self {
        let (batch, pending, retired, unconfirmed, fault, reach) = Default::default();
        Self { team, target, batch, pending, retired, unconfirmed, fault, reach }
    }

    fn peer(&self) -> Peer {
        self.team.members().peer(self.target)
    }

    /// `fences` is how many the origin has finished. No batch is left unsent at a fence.
    #[inline(always)]
    pub fn push(&self, fences: u64, order: &Order) {
        let mut batch = self.batch.borrow_mut();
        if batch.is_empty() {
            batch.extend_from_slice(bytemuck::bytes_of(&Heading { window: self.team.context(), fences }));
        }
        let before = batch.len();
        order.append_to(&mut batch);
        self.unconfirmed.set(self.unconfirmed.get() + batch.len() - before);
        if batch.len() >= SHORT {
            drop(batch);
            self.ship();
        }
    }

    pub fn ship(&self) {
        let mut batch = self.batch.borrow_mut();
        if batch.is_empty() {
            return;
        }
        let envelope = Envelope { context: SERVER_CONTEXT, source: self.team.rank() as i32, tag: 0 };
        // SAFETY: if the send is not done at once, it takes the batch's memory with it.
        match self.send(envelope, &unsafe { show(&batch) }) {
            Some(ticket) => self.track(ticket, Role::Batch { _orders: std::mem::take(&mut batch) }),
            None if batch.capacity() > KEPT => *batch = Vec::new(),
            None => batch.clear(),
        }
    }

    fn send(&self, envelope: Envelope, data: &Buffer) -> Option<Ticket> {
        self.team.engine().send(self.peer(), envelope, data, Mode::Standard)
    }

    fn track(&self, ticket: Ticket, role: Role) {
        self.pending.borrow_mut().push_back((ticket, role));
    }

    /// How many transfers have been started.
    fn mark(&self) -> u64 {
        self.retired.get() + self.pending.borrow().len() as u64
    }

    /// Sends the parts of a [`Cargo::Follows`], and keeps `staged` until all have left.
    pub fn send_cargo(&self, parts: impl IntoIterator<Item = Buffer>, staged: Recycled) {
        self.ship();
        let (envelope, mut is_used) = (Channel::Cargo.from(&self.team, self.team.rank()), false);
        for ticket in parts.into_iter().filter_map(|part| self.send(envelope, &part)) {
            self.track(ticket, Role::Cargo { _staged: Recycled::default() });
            is_used = true;
        }
        if let Some((_, last)) = self.pending.borrow_mut().back_mut().filter(|_| is_used) {
            self.unconfirmed.set(self.unconfirmed.get() + staged.len());
            *last = Role::Cargo { _staged: staged };
        }
    }

    /// Awaits the reply to the last order.
    pub fn expect(&self, into: Buffer, len: usize, room: Vec<u8>) {
        self.receive(into, Role::Reply { len, _room: room });
        self.note_reply();
    }

    fn receive(&self, into: Buffer, role: Role) {
        self.track(self.team.engine().receive(Channel::Reply.from(&self.team, self.target), into), role);
    }

    /// Notes that the orders so far need no confirmation.
    pub fn vouch(&self) {
        self.unconfirmed.set(0);
    }

    /// Sees to it that once the link is drained, the target has carried out all its orders.
    pub fn confirm(&self, fences: u64) {
        if self.unconfirmed.get() > 0 {
            let mut answer = vec![0];
            // SAFETY: the receive takes the vector with it.
            self.expect(unsafe { Buffer::lend(&mut answer) }, 1, answer);
            self.push(fences, &Order::Confirm);
            self.vouch();
        }
    }

    pub fn is_congested(&self) -> bool {
        self.retire();
        self.pending.borrow().len() >= MOST_PENDING || self.unconfirmed.get() >= MOST_UNCONFIRMED
    }

    /// Sends what is waiting to be sent.
    pub fn receipt(self: &Rc<Self>) -> Receipt {
        self.ship();
        Receipt { link: self.clone(), mark: self.mark() }
    }

    fn retire(&self) {
        let (engine, mut pending) = (self.team.engine(), self.pending.borrow_mut());
        while let Some((ticket, role)) = pending.pop_front_if(|(first, _)| engine.is_done(first)) {
            let fault = match (engine.finish(ticket).into_result(), role) {
                (Ok(status), Role::Reply { len, .. }) if len != status.bytes => Some(error!(
                    RmaRange,
                    "an access was outside the memory of rank {}'s window; check target_disp and target_count",
                    self.target
                )),
                (Ok(status), Role::Key(key)) => {
                    self.take_key(&key[..status.bytes]);
                    None
                }
                (outcome, _) => outcome.err(),
            };
            if let Some(fault) = fault {
                self.fault.borrow_mut().get_or_insert(fault);
            }
            self.retired.set(self.retired.get() + 1);
        }
    }
}

impl Receipt {
    /// Whether the origin's buffers are free, and all replies are in. Makes no progress.
    pub fn is_done(&self) -> bool {
        self.link.retire();
        self.link.retired.get() >= self.mark
    }

    /// The link's first failure that has not been reported.
    pub fn take_outcome(&self) -> Result {
        self.link.fault.take().map_or(Ok(()), Err)
    }

    pub fn outcome(&self) -> Result {
        self.link.fault.borrow().clone().map_or(Ok(()), Err)
    }

    fn await_done(&self) {
        let engine = self.link.team.engine();
        engine.flush();
        engine.wait_until(|| self.is_done());
    }

    pub fn wait(&self) -> Result {
        self.await_done();
        self.take_outcome()
    }
}

/// How `bytes` travel.
pub fn cargo(bytes: &[u8]) -> Cargo<'_> {
    if bytes.len() <= SHORT { Cargo::Here(bytes) } else { Cargo::Follows(bytes.len()) }
}
