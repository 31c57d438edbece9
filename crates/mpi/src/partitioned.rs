//! Partitioned communication. The data travels as one message, once the last partition is ready.
//!
//! The nth send that is initialised with some destination and tag matches the nth such receive, so both ends can
//! derive a context for the pair without a handshake.

use crate::context::Purpose;
use crate::request::{Activity, Completion, Owner, Persistent, State};
use crate::{Comm, Rank, Request, SendMode, Tag};
use rampion_base::{Result, ensure, error};
use rampion_datatype::Buffer;
use rampion_engine::{Engine, Envelope};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

struct Sender {
    comm: Rc<Comm>,
    message: Persistent,
    ready: RefCell<Vec<bool>>,
    /// How many partitions the message still waits for.
    missing: Cell<usize>,
}

struct Receiver {
    engine: &'static Engine,
    message: Persistent,
    partitions: usize,
}

impl Comm {
    fn channel(&self, envelope: Envelope, is_send: bool, peer: Rank) -> Result<Envelope> {
        let Rank::Is(peer) = peer else { return Err(self.no_such_rank("source", peer)) };
        let family = self.context().derive_for(Purpose::Partitioned, [envelope.tag as u64]);
        let number = self.count_use(family.derive([peer as u64, is_send.into()]));
        let context = family.derive([number]).id();
        self.adopt_channel(context);
        Ok(Envelope { context, ..envelope })
    }

    /// `data` is all the partitions.
    pub fn psend_init(self: &Rc<Self>, data: Buffer, partitions: usize, dest: Rank, tag: Tag) -> Result<Request> {
        let route = match self.route(dest, tag)? {
            Some((to, envelope)) => Some((to, self.channel(envelope, true, dest)?)),
            None => None,
        };
        let comm = self.clone();
        let message = Persistent::new(self.clone(), move || comm.isend_to(&data, route, SendMode::Standard));
        let (ready, missing) = (RefCell::new(vec![false; partitions]), Cell::new(0));
        Ok(Request::shared(Rc::new(Sender { comm: self.clone(), message, ready, missing })))
    }

    pub fn precv_init(self: &Rc<Self>, buffer: Buffer, partitions: usize, source: Rank, tag: Tag) -> Result<Request> {
        tag.exact()?;
        let pattern = self.pattern(source, tag)?.map(|pattern| self.channel(pattern, false, source)).transpose()?;
        let comm = self.clone();
        let message = Persistent::new(self.clone(), move || Ok(comm.irecv_from(buffer.clone(), pattern)));
        Ok(Request::shared(Rc::new(Receiver { engine: self.engine(), message, partitions })))
    }
}

impl Request {
    pub fn pready(&self, partitions: impl IntoIterator<Item = usize>) -> Result {
        let sender = self
            .activity::<Sender>()
            .ok_or_else(|| error!(Request, "request is not a partitioned send; it must come from MPI_Psend_init"))?;
        partitions.into_iter().try_for_each(|partition| sender.mark(partition))
    }

    pub fn parrived(&self, partition: usize) -> Result<bool> {
        let Some(Receiver { engine, message, partitions }) = self.activity() else {
            return Err(error!(Request, "request is not a partitioned receive; it must come from MPI_Precv_init"));
        };
        check_partition(partition, *partitions)?;
        Ok(engine.test_for(|| (message.state() != State::Pending).then_some(())).is_some())
    }
}

fn check_partition(partition: usize, partitions: usize) -> Result {
    ensure!(partition < partitions, Arg, "partition is {partition}, but the request has {partitions}");
    Ok(())
}

impl Sender {
    fn mark(&self, partition: usize) -> Result {
        check_partition(partition, self.ready.borrow().len())?;
        ensure!(self.state() != State::Inactive, Request, "the request is not active: call MPI_Start first");
        let was_ready = std::mem::replace(&mut self.ready.borrow_mut()[partition], true);
        ensure!(!was_ready, Arg, "partition is {partition}, which has already been marked as ready");
        self.missing.set(self.missing.get() - 1);
        self.send_if_whole()
    }

    fn send_if_whole(&self) -> Result {
        if self.missing.get() == 0 {
            self.message.start()?;
            self.comm.engine().stir();
        }
        Ok(())
    }
}

impl Activity for Sender {
    fn state(&self) -> State {
        if self.missing.get() > 0 { State::Pending } else { self.message.state() }
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self) -> Result {
        self.ready.borrow_mut().fill(false);
        self.missing.set(self.ready.borrow().len());
        self.send_if_whole()
    }

    fn peek(&self) -> Completion {
        self.message.peek()
    }

    fn finish(&self) -> Completion {
        self.message.finish()
    }

    fn owner(&self) -> Option<Owner> {
        self.message.owner()
    }
}

impl Activity for Receiver {
    fn state(&self) -> State {
        self.message.state()
    }

    fn is_persistent(&self) -> bool {
        true
    }

    fn start(&self) -> Result {
        self.message.start()
    }

    fn peek(&self) -> Completion {
        self.message.peek()
    }

    fn finish(&self) -> Completion {
        self.message.finish()
    }

    fn owner(&self) -> Option<Owner> {
        self.message.owner()
    }
}
