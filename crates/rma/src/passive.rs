//! Passive-target synchronisation: locks and flushes.

use crate::control::LockKind;
use crate::link::Link;
use crate::order::Order;
use crate::server::Duty;
use crate::window::{Epoch, Standing, Window};
use rampion_base::{Error, Result, ensure, error};
use std::rc::Rc;
use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::fence;

/// A program may poll a window with calls that never wait. One in so many makes progress, and gives way on a crowded
/// host or where the polled value may be in a message.
const CALLS_PER_PROGRESS: u32 = 256;
const CALLS_PER_PROGRESS_IF_NEEDED: u32 = 4;

impl Window {
    /// Without `check`, the program promises that no lock conflicts, and none is taken.
    pub fn lock(&self, rank: usize, kind: LockKind, check: bool) -> Result {
        if self.epoch.get() != Epoch::Lock {
            self.require_no_access()?;
        }
        ensure!(
            self.targets[rank].standing.get() == Standing::Closed,
            RmaSync,
            "rank {rank} is locked already: call MPI_Win_unlock first"
        );
        self.epoch.set(Epoch::Lock);
        let opened = self.open(rank, check.then_some(kind));
        self.end_if_empty();
        fence(AcqRel);
        opened
    }

    /// Locks at once only what the program can load from and store to.
    pub fn lock_all(&self, check: bool) -> Result {
        self.require_no_access()?;
        self.epoch.set(Epoch::LockAll(check.then_some(LockKind::Shared)));
        let me = self.team().rank();
        let mut exposed = if check && self.is_shared.get() { 0..self.size() } else { me..me + 1 };
        exposed.try_for_each(|rank| self.admit(rank)).inspect(|()| fence(AcqRel))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        let is_locked =
            self.epoch.get() == Epoch::Lock && matches!(self.targets[rank].standing.get(), Standing::Open(_));
        ensure!(is_locked, RmaSync, "rank {rank} has not been locked by MPI_Win_lock");
        self.targets[rank].link.get().inspect(|link| link.await_accesses());
        self.order_unlock(rank);
        let flushed = self.flush(rank);
        let released = self.release(rank);
        self.end_if_empty();
        flushed.and(released).and_then(|()| self.team().require_whole())
    }

    pub fn unlock_all(&self) -> Result {
        ensure!(matches!(self.epoch.get(), Epoch::LockAll(_)), RmaSync, "there is no epoch of MPI_Win_lock_all to end");
        if self.duty == Duty::Always {
            self.open_links().into_iter().for_each(Link::await_accesses);
        }
        self.opened.borrow().iter().for_each(|&rank| self.order_unlock(rank));
        let mut outcome = self.flush_all();
        while let Some(rank) = self.last_opened() {
            outcome = outcome.and(self.release(rank));
        }
        self.epoch.set(Epoch::None);
        outcome.and_then(|()| self.team().require_whole())
    }

    fn end_if_empty(&self) {
        if self.last_opened().is_none() {
            self.epoch.set(Epoch::None);
        }
    }

    /// A lock on another host is released by its server, straight after the operations.
    fn order_unlock(&self, rank: usize) {
        if let (Standing::Open(Some(kind)), None) = (self.targets[rank].standing.get(), self.neighbour(rank)) {
            self.order(rank, &Order::Unlock(kind));
        }
    }

    fn release(&self, rank: usize) -> Result {
        let standing = self.targets[rank].standing.get();
        self.close(rank);
        if let Standing::Open(Some(kind)) = standing
            && let Some(control) = self.control(rank)?
        {
            control.release(kind);
            // The next holder may be an origin that this process serves.
            if self.exposure.announce(control) && self.server.has_parked() {
                self.engine().progress();
            }
        }
        Ok(())
    }

    /// The link to a target that may be flushed, if anything has gone to it by message.
    #[inline(always)]
    fn link_to_flush(&self, rank: usize) -> Result<Option<&Rc<Link>>> {
        #[cold]
        fn refuse(rank: usize) -> Error {
            error!(RmaSync, "rank {rank} has not been locked: call MPI_Win_lock or MPI_Win_lock_all first")
        }
        let target = &self.targets[rank];
        match (self.epoch.get(), target.standing.get()) {
            (Epoch::LockAll(_) | Epoch::Lock, Standing::Open(_)) => Ok(target.link.get()),
            (Epoch::LockAll(_), _) => Ok(None),
            _ => Err(refuse(rank)),
        }
    }

    fn require_passive(&self) -> Result {
        let is_passive = matches!(self.epoch.get(), Epoch::Lock | Epoch::LockAll(_));
        ensure!(is_passive, RmaSync, "no rank has been locked: call MPI_Win_lock or MPI_Win_lock_all first");
        Ok(())
    }

    #[inline(always)]
    pub fn flush(&self, rank: usize) -> Result {
        self.flush_link(self.link_to_flush(rank)?, true)
    }

    #[inline(always)]
    pub fn flush_local(&self, rank: usize) -> Result {
        self.flush_link(self.link_to_flush(rank)?, false)
    }

    #[inline(always)]
    fn flush_link(&self, link: Option<&Rc<Link>>, at_target: bool) -> Result {
        self.settle();
        link.map_or(Ok(()), |link| self.drain_one(link, at_target))
    }

    #[inline(never)]
    fn drain_one(&self, link: &Rc<Link>, at_target: bool) -> Result {
        if at_target {
            link.confirm(self.fences.get());
        }
        link.receipt().wait()
    }

    pub fn flush_all(&self) -> Result {
        self.require_passive()?;
        self.settle();
        if self.duty == Duty::Always { self.confirm_all() } else { Ok(()) }
    }

    pub fn flush_local_all(&self) -> Result {
        self.require_passive()?;
        self.settle();
        if self.duty == Duty::Always { self.drain(self.open_links().into_iter()) } else { Ok(()) }
    }

    /// Orders the program's own loads and stores.
    #[inline]
    pub fn sync(&self) {
        self.settle();
        fence(SeqCst);
    }

    /// Completes loads and stores. See `UNDRAINED` for why no stronger fence is needed.
    #[inline(always)]
    fn settle(&self) {
        fence(AcqRel);
        match self.calls_left.get() {
            0 => self.give_way(),
            left => self.calls_left.set(left - 1),
        }
    }

    #[cold]
    fn give_way(&self) {
        let is_needed = self.duty == Duty::Always || self.engine().neighbours().crowded();
        self.calls_left.set(if is_needed { CALLS_PER_PROGRESS_IF_NEEDED } else { CALLS_PER_PROGRESS });
        self.engine().test_for(|| None::<()>);
    }
}
