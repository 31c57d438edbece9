//! Buffered sends.
//!
//! An attached buffer only sets how many bytes may be on their way. The copies are on the heap, so a buffer never
//! fragments, a message needs no overhead, and an automatic buffer is just one with no limit.

use crate::pack::Snapshot;
use crate::point_to_point::Route;
use crate::{Comm, Process, Request};
use rampion_base::{Result, ensure, error};
use rampion_datatype::Buffer;
use rampion_engine::{Engine, Status, Transfer, until};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Automatic,
    Memory { address: usize, size: usize },
}

#[derive(Default)]
pub struct SendBuffer(RefCell<Option<Rc<Pool>>>);

struct Pool {
    attachment: Attachment,
    /// Oldest first.
    parcels: RefCell<VecDeque<Parcel>>,
    bytes: Cell<usize>,
    sent: Cell<u64>,
    /// At this many parcels, the delivered ones are looked for behind an undelivered one too.
    next_sweep: Cell<usize>,
}

struct Parcel {
    number: u64,
    len: usize,
    /// Dropped before the data that it reads.
    transfer: Transfer<'static>,
    _data: Snapshot,
}

impl SendBuffer {
    fn pool(&self) -> Option<Rc<Pool>> {
        self.0.borrow().clone()
    }

    pub fn attach(&self, attachment: Attachment) -> Result {
        ensure!(self.pool().is_none(), Buffer, "a buffer is already attached: detach it first");
        let (parcels, bytes, sent, next_sweep) = Default::default();
        self.0.replace(Some(Rc::new(Pool { attachment, parcels, bytes, sent, next_sweep })));
        Ok(())
    }

    /// Waits until the buffer is empty, and gives what had been attached.
    pub fn detach(&self, engine: &Engine) -> Option<Attachment> {
        let pool = self.0.take()?;
        engine.wait_until(|| pool.has_delivered(pool.sent.get()));
        Some(pool.attachment)
    }

    /// Completes when the messages that are in the buffer now have left it.
    pub fn iflush(&self, process: &'static Process) -> Request {
        let Some(pool) = self.pool() else { return Request::done() };
        let count = pool.sent.get();
        let flushed = async move {
            until(|| pool.has_delivered(count)).await;
            Ok(Status::EMPTY)
        };
        Request::new(process.engine(), process.engine().spawn(flushed), None)
    }

    pub fn flush(&self, engine: &Engine) {
        if let Some(pool) = self.pool() {
            let count = pool.sent.get();
            engine.wait_until(|| pool.has_delivered(count));
        }
    }
}

impl Pool {
    /// Whether the first `count` messages have left.
    fn has_delivered(&self, count: u64) -> bool {
        let mut parcels = self.parcels.borrow_mut();
        while let Some(parcel) = parcels.pop_front_if(|parcel| parcel.transfer.is_done()) {
            self.bytes.set(self.bytes.get() - parcel.len);
        }
        parcels.front().is_none_or(|oldest| oldest.number >= count)
    }

    fn sweep(&self) {
        let mut parcels = self.parcels.borrow_mut();
        parcels.retain(|parcel| !parcel.transfer.is_done());
        self.bytes.set(parcels.iter().map(|parcel| parcel.len).sum());
        self.next_sweep.set(2 * parcels.len() + 1);
    }

    fn make_room(&self, engine: &Engine, len: usize) -> Result {
        let size = match self.attachment {
            Attachment::Automatic => usize::MAX,
            Attachment::Memory { size, .. } => size,
        };
        let fits = || len <= size - self.bytes.get();
        if !self.has_delivered(self.sent.get()) {
            engine.progress();
            if !fits() || self.parcels.borrow().len() >= self.next_sweep.get() {
                self.sweep();
            }
        }
        let used = self.bytes.get();
        ensure!(
            fits(),
            Buffer,
            "the message has {len} bytes, but the attached buffer has {size}, with {used} in use; attach a larger one"
        );
        Ok(())
    }

    fn send(&self, engine: &'static Engine, data: &Buffer, (to, envelope): Route) -> Result {
        self.make_room(engine, data.len())?;
        let (snapshot, len) = (Snapshot::of(data)?, data.len());
        // SAFETY: the parcel keeps the snapshot for as long as the transfer.
        let transfer = engine.sending(to, envelope, &unsafe { snapshot.buffer() });
        if !transfer.is_done() {
            let number = self.sent.replace(self.sent.get() + 1);
            self.bytes.set(self.bytes.get() + len);
            self.parcels.borrow_mut().push_back(Parcel { number, len, transfer, _data: snapshot });
        }
        Ok(())
    }
}

impl Comm {
    #[inline(never)]
    pub(crate) fn send_buffered(&self, data: &Buffer, route: Route) -> Result {
        let pool = self
            .send_buffer()
            .pool()
            .or_else(|| self.session.borrow().as_ref()?.send_buffer().pool())
            .or_else(|| self.process().send_buffer().pool());
        let pool = pool.ok_or_else(|| error!(Buffer, "no buffer is attached: call MPI_Buffer_attach first"))?;
        pool.send(self.engine(), data, route)
    }
}
