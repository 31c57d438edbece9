//! Matching, protocols, progress and waiting. One engine serves all of a process's communicators and sessions.
//!
//! The engine is single-threaded: threads take turns under [`rampion_os::lock`], which a wait lets go of. It knows
//! peers and contexts, and nothing of communicators.
//!
//! - Messages from one peer match in the order in which they were sent, and receives in the order posted.
//! - A receiver always drains its transports. Senders' credits bound what it buffers.
//! - A standard send of up to [`EAGER_LIMIT`] bytes needs no matching receive.
//! - No borrow of the engine is live while a task or a wait's condition runs, so both may call it.

mod backlog;
mod census;
mod delivery;
mod direct;
mod envelope;
mod exchange;
mod export;
mod faults;
mod frame;
mod freshness;
mod guests;
mod helper;
mod link;
mod operation;
mod outside;
mod pace;
mod queue;
mod receive;
mod remote;
mod send;
mod stall;
mod task;
mod wait;

pub use envelope::{ANY, Envelope, Mode, Outcome, Status};
pub use export::Import;
pub use faults::Errand;
pub use frame::EAGER_LIMIT;
pub use operation::Ticket;
pub use outside::{Expectation, Outside};
pub use rampion_transport::{
    Block, Direction, Distance, Neighbour, Neighbours, News, Peer, Place, Transports, network_stack,
};
pub use receive::Arrival;
pub use stall::Pending;
pub use task::{Transfer, until};

use exchange::Exchange;
use operation::{Fate, Stage};
use rampion_datatype::Buffer;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

struct State {
    transports: Transports,
    exchange: Exchange,
}

pub struct Engine {
    me: Peer,
    neighbours: Rc<Neighbours>,
    state: RefCell<State>,
    tasks: RefCell<VecDeque<task::Task>>,
    stirred: Cell<bool>,
    /// This process's threads that are asleep on the bell.
    sleepers: Cell<u32>,
    /// Those that have yielded in a wait. One may need this very core, so nobody spins meanwhile.
    yielders: Cell<u32>,
    vain_tests: Cell<u32>,
    pace: pace::Pace,
    watch: RefCell<stall::Watch>,
    /// What the wait that is about to sleep is probing for.
    last_probe: Cell<Option<Envelope>>,
    /// Set by `go_live`.
    live: Cell<Option<(&'static Self, &'static rampion_bootstrap::Job)>>,
    helper: OnceCell<helper::Helper>,
    guests: RefCell<guests::Guests>,
    is_tolerant: Cell<bool>,
    casualties: RefCell<faults::Casualties>,
}

impl Engine {
    pub fn new(transports: Transports) -> Self {
        Self {
            me: transports.me(),
            neighbours: transports.neighbours().clone(),
            pace: pace::Pace::new(&transports),
            state: RefCell::new(State { transports, exchange: Exchange::default() }),
            tasks: RefCell::default(),
            stirred: Cell::new(false),
            sleepers: Cell::new(0),
            yielders: Cell::new(0),
            vain_tests: Cell::new(0),
            watch: RefCell::default(),
            last_probe: Cell::new(None),
            live: Cell::new(None),
            helper: OnceCell::new(),
            guests: RefCell::default(),
            is_tolerant: Cell::new(false),
            casualties: RefCell::default(),
        }
    }

    pub fn me(&self) -> Peer {
        self.me
    }

    /// The ranks with which this one shares memory.
    #[inline]
    pub fn neighbours(&self) -> &Rc<Neighbours> {
        &self.neighbours
    }

    /// See [`Transports::host_of`].
    pub fn host_of(&self, peer: Peer) -> Option<u32> {
        self.state.borrow().transports.host_of(peer)
    }

    /// See [`Transports::run_around`].
    pub fn run_around(&self, peer: Peer) -> Option<(u32, std::ops::Range<u32>)> {
        self.state.borrow().transports.run_around(peer)
    }

    /// Starts a send. Returns nothing if it is already complete.
    #[inline(always)]
    pub fn send(&self, to: Peer, envelope: Envelope, data: &Buffer, mode: Mode) -> Option<Ticket> {
        self.send_stamped(to, envelope, data, mode, 0)
    }

    /// The receiver can read `stamp` if the message is short and leaves at once. Otherwise it reads zero.
    #[inline(always)]
    fn send_stamped(&self, to: Peer, envelope: Envelope, data: &Buffer, mode: Mode, stamp: u32) -> Option<Ticket> {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        let id = exchange.send(transports, to, envelope, data, mode, stamp);
        self.rouse();
        id.map(Ticket)
    }

    /// Ends a burst of sends, which a network would otherwise hold back until the next progress or for a moment.
    #[inline(always)]
    pub fn flush(&self) {
        self.state.borrow_mut().transports.flush();
    }

    #[inline(always)]
    pub fn receive(&self, pattern: Envelope, buffer: Buffer) -> Ticket {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        let (id, is_matched) = exchange.receive(pattern, buffer);
        if is_matched && exchange.catch_up(transports) {
            self.rouse();
        }
        Ticket(id)
    }

    /// The status of the message that a receive posted now would get. Makes no progress.
    #[inline]
    pub fn probe(&self, pattern: Envelope) -> Option<Status> {
        self.last_probe.set(Some(pattern));
        let unexpected = &mut self.state.borrow_mut().exchange.unexpected;
        unexpected.oldest_accepted_by(pattern).map(|position| unexpected.get(position).status)
    }

    /// As `probe`, but the message can then be received only through `receive_claimed`.
    pub fn claim(&self, pattern: Envelope) -> Option<Arrival> {
        self.last_probe.set(Some(pattern));
        let unexpected = &mut self.state.borrow_mut().exchange.unexpected;
        unexpected.oldest_accepted_by(pattern).map(|position| Arrival(unexpected.remove(position)))
    }

    pub fn receive_claimed(&self, arrival: Arrival, buffer: Buffer) -> Ticket {
        self.change(|exchange| {
            let id = exchange.operations.add(Stage::Filling, buffer);
            exchange.receives += 1;
            exchange.receive_early(id, arrival.0);
            Ticket(id)
        })
    }

    /// Makes a change off the fast path, and sends what follows from it.
    fn change<T>(&self, change: impl FnOnce(&mut Exchange) -> T) -> T {
        let State { transports, exchange } = &mut *self.state.borrow_mut();
        let result = change(exchange);
        exchange.catch_up(transports);
        self.rouse();
        result
    }

    #[inline(always)]
    pub fn is_done(&self, ticket: &Ticket) -> bool {
        self.state.borrow().exchange.operations[ticket.0].stage == Stage::Done
    }

    /// The outcome of an operation that is done, without giving up its ticket.
    #[inline(always)]
    pub fn outcome(&self, ticket: &Ticket) -> Outcome {
        let operation = &self.state.borrow().exchange.operations[ticket.0];
        assert!(operation.stage == Stage::Done);
        let (mut status, error) = (operation.status, operation.error.clone());
        if error.is_some() {
            status.bytes = status.bytes.min(operation.buffer.len());
        }
        Outcome { status, error }
    }

    /// Collects an operation if it is done and has not failed, and otherwise gives its ticket back. `report` must not
    /// call the engine.
    #[inline(always)]
    pub fn finish_if_sound<R>(&self, ticket: Ticket, report: impl FnOnce(&Status) -> R) -> Result<R, Ticket> {
        let operations = &mut self.state.borrow_mut().exchange.operations;
        let operation = &operations[ticket.0];
        if operation.stage != Stage::Done || operation.error.is_some() {
            return Err(ticket);
        }
        let result = report(&operation.status);
        operations.remove(ticket.0);
        Ok(result)
    }

    /// Collects an operation that is done.
    #[inline(always)]
    pub fn finish(&self, ticket: Ticket) -> Outcome {
        let outcome = self.outcome(&ticket);
        self.state.borrow_mut().exchange.operations.remove(ticket.0);
        outcome
    }

    #[inline(always)]
    pub fn wait(&self, ticket: Ticket) -> Outcome {
        self.wait_until(|| self.is_done(&ticket));
        let (status, error) = match self.finish_if_sound(ticket, |status| Status { ..*status }) {
            Ok(status) => (status, None),
            Err(ticket) => {
                let Outcome { status, error } = self.finish(ticket);
                (Status { ..status }, error)
            }
        };
        Outcome { status, error }
    }

    /// Lets an operation run on, with nobody to collect it.
    pub fn detach(&self, ticket: Ticket) {
        self.change(|exchange| exchange.destine(ticket.0, Fate::Dropped));
    }

    /// Ends an operation that has not been matched. Its status says whether that worked.
    pub fn cancel(&self, ticket: &Ticket) {
        self.change(|exchange| match exchange.operations[ticket.0].stage {
            Stage::Posted(number) => {
                exchange.unpost(number);
                exchange.complete_cancelled(ticket.0);
            }
            Stage::Queued(to) => exchange.unqueue(to, ticket.0),
            Stage::Offered(token) => exchange.recall(token),
            Stage::Filling | Stage::Assisted | Stage::Leaving | Stage::Task | Stage::Done | Stage::Vacant(_) => {}
        });
    }

    /// As `detach`, but the operation's buffer may be freed.
    #[cold]
    pub fn abandon(&self, ticket: Ticket) {
        let stage = || self.state.borrow().exchange.operations[ticket.0].stage;
        self.wait_until(|| stage() != Stage::Assisted);
        if matches!(stage(), Stage::Posted(_)) {
            self.cancel(&ticket);
        }
        let recalled = self.end_exposure(&ticket);
        self.change(|exchange| {
            if let Some((to, outgoing)) = recalled {
                exchange.operations[ticket.0].stage = Stage::Queued(to);
                exchange.enqueue(to, outgoing);
            }
            let operation = &mut exchange.operations[ticket.0];
            if matches!(operation.stage, Stage::Queued(_) | Stage::Offered(_) | Stage::Leaving) {
                self.neighbours.take_back(rampion_transport::Term::Long);
                let original = operation.own_storage(operation.buffer.len());
                // SAFETY: the send's buffer is readable until this call returns, and the new one is its own storage.
                unsafe { operation.buffer.copy_from(&original) };
            } else {
                operation.buffer = Buffer::EMPTY;
            }
        });
        self.detach(ticket);
    }

    /// Whether everything sent has left, and everything matched has come.
    pub fn is_quiet(&self) -> bool {
        let exchange = &self.state.borrow().exchange;
        let is_idle = exchange.behind.is_empty() && exchange.awaited.is_empty() && exchange.reading.is_empty();
        is_idle && exchange.accesses == 0 && !exchange.operations.iter().any(operation::Operation::is_half_received)
    }
}
