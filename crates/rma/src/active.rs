//! Active-target synchronisation: fence, and post, start, complete and wait.

use crate::link::{Link, Receipt};
use crate::order::{Channel, Order};
use crate::server::Duty;
use crate::window::{Epoch, Posted, Window};
use rampion_base::{Result, ensure};
use rampion_datatype::Buffer;
use rampion_engine::{Mode, Ticket};
use std::rc::Rc;
use std::sync::atomic::Ordering::{AcqRel, Release};
use std::sync::atomic::fence;

/// Up to so many ranks, a fence is one message to each other rank, which carries the epoch's short operations too.
/// Beyond, each rank has the targets that it touched confirm, and then enters a barrier.
const MOST_RANKS_TO_EXCHANGE: usize = 8;

impl Window {
    /// Sends what `links` hold, all before waiting for any, and waits until it is complete at the origin.
    pub(crate) fn drain<'a>(&self, links: impl Iterator<Item = &'a Rc<Link>>) -> Result {
        let receipts = links.map(Link::receipt).filter(|receipt| !receipt.is_done() || receipt.outcome().is_err());
        let receipts: Vec<_> = receipts.collect();
        self.engine().flush();
        receipts.iter().map(Receipt::wait).fold(Ok(()), Result::and)
    }

    /// The links to the targets that are open.
    pub(crate) fn open_links(&self) -> Vec<&Rc<Link>> {
        self.opened.borrow().iter().filter_map(|&rank| self.targets[rank].link.get()).collect()
    }

    pub(crate) fn confirm_all(&self) -> Result {
        self.drain(self.open_links().into_iter().inspect(|link| link.confirm(self.fences.get())))
    }

    fn close_all(&self, next: Epoch) {
        while let Some(rank) = self.last_opened() {
            self.close(rank);
        }
        self.epoch.set(next);
    }

    /// `ends` and `begins` are false if all ranks promise that no operation precedes it, or follows it.
    pub fn fence(&self, ends: bool, begins: bool) -> Result {
        if !matches!(self.epoch.get(), Epoch::None | Epoch::Fence) {
            return Err(self.still_open());
        }
        ensure!(
            ends || self.last_opened().is_none(),
            RmaSync,
            "assert has MPI_MODE_NOPRECEDE, but operations precede this fence; leave that flag out"
        );
        let barrier = || self.engine().block_on(self.team().call().barrier());
        fence(AcqRel);
        let outcome = match self.duty {
            Duty::None => barrier(),
            _ if !ends => Ok(()),
            _ if self.size() <= MOST_RANKS_TO_EXCHANGE => self.exchange(),
            _ => self.confirm_all().and(barrier()),
        };
        fence(AcqRel);
        self.close_all(if begins { Epoch::Fence } else { Epoch::None });
        self.fences.set(self.fences.get() + 1);
        let control = self.exposure.control();
        control.fences.store(self.fences.get(), Release);
        self.exposure.announce(control);
        // A batch that came early may be of a passive epoch, and so cannot wait for the program's next call.
        if self.duty == Duty::Always && self.server.has_parked() {
            self.engine().progress();
        } else if self.server.has_parked() {
            self.engine().stir();
        }
        outcome
    }

    /// The target itself waits for a last word, so no later flush need ask about what went before.
    fn conclude(&self, rank: usize, last_word: &Order) -> &Rc<Link> {
        let link = self.order(rank, last_word);
        link.vouch();
        link
    }

    fn exchange(&self) -> Result {
        let (me, size, tally) = (self.team().rank(), self.size(), &self.exposure.tally);
        let sent = self.drain((me + 1..size).chain(0..me).map(|rank| self.conclude(rank, &Order::Fence)));
        self.engine().wait_until(|| tally.fences.get() == size - 1 || self.team().is_spoilt());
        tally.fences.set(0);
        sent.and(tally.take_outcome()).and_then(|()| self.team().require_whole())
    }

    fn signal(&self, rank: usize, channel: Channel) {
        let (peer, envelope) = (self.team().members().peer(rank), channel.from(self.team(), self.team().rank()));
        if let Some(ticket) = self.engine().send(peer, envelope, &Buffer::EMPTY, Mode::Standard) {
            self.engine().detach(ticket);
        }
    }

    fn await_signal(&self, rank: usize, channel: Channel) -> Ticket {
        self.engine().receive(channel.from(self.team(), rank), Buffer::EMPTY)
    }

    fn is_served(&self, rank: usize) -> bool {
        self.duty != Duty::None && rank != self.team().rank()
    }

    /// Without `check`, the origins are known not to have started, and do not wait for word.
    pub fn post(&self, origins: &[usize], check: bool) -> Result {
        self.require_no_exposure()?;
        fence(AcqRel);
        let direct = origins.iter().filter(|&&rank| !self.is_served(rank));
        let receives: Vec<_> = direct.map(|&rank| self.await_signal(rank, Channel::Completed)).collect();
        self.posted.replace(Some(Posted { served: origins.len() - receives.len(), receives }));
        if check {
            origins.iter().for_each(|&rank| self.signal(rank, Channel::Posted));
            self.engine().flush();
        }
        Ok(())
    }

    /// With `check`, waits until all the targets have posted.
    pub fn start(&self, targets: &[usize], check: bool) -> Result {
        self.require_no_access()?;
        self.epoch.set(Epoch::Start);
        for &rank in targets {
            if check {
                self.engine().wait(self.await_signal(rank, Channel::Posted)).into_result()?;
            }
            self.open(rank, None)?;
        }
        fence(AcqRel);
        Ok(())
    }

    pub fn complete(&self) -> Result {
        ensure!(self.epoch.get() == Epoch::Start, RmaSync, "there is no epoch of MPI_Win_start to complete");
        fence(AcqRel);
        for &rank in self.opened.borrow().iter() {
            if self.is_served(rank) {
                self.conclude(rank, &Order::Complete);
            } else {
                self.signal(rank, Channel::Completed);
            }
        }
        let outcome = self.drain(self.open_links().into_iter());
        self.close_all(Epoch::None);
        outcome
    }

    /// Ends the exposure epoch if all its origins have completed.
    fn collect(&self) -> Option<Result> {
        let (engine, tally, mut posted) = (self.engine(), &self.exposure.tally, self.posted.borrow_mut());
        if let Err(fault) = self.team().require_whole() {
            posted.take().into_iter().flat_map(|posted| posted.receives).for_each(|ticket| engine.detach(ticket));
            return Some(Err(fault));
        }
        let Some(Posted { served, receives }) = &mut *posted else { return Some(Ok(())) };
        while let Some(ticket) = receives.pop_if(|ticket| engine.is_done(ticket)) {
            engine.finish(ticket);
        }
        tally.completes.set(tally.completes.get().checked_sub(*served).filter(|_| receives.is_empty())?);
        *posted = None;
        fence(AcqRel);
        Some(tally.take_outcome())
    }

    fn require_exposure(&self) -> Result {
        ensure!(self.posted.borrow().is_some(), RmaSync, "there is no epoch of MPI_Win_post to wait for");
        Ok(())
    }

    pub fn wait(&self) -> Result {
        self.require_exposure()?;
        self.engine().wait_for(|| self.collect())
    }

    pub fn test(&self) -> Result<bool> {
        self.require_exposure()?;
        Ok(self.engine().test_for(|| self.collect()).transpose()?.is_some())
    }
}
