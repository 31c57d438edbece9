//! A rank's own part of a window, and how it carries out the orders that come for it.

use crate::control::{Control, LockKind};
use crate::order::{Cargo, Channel, LONGEST_KEY, Order, Verb};
use crate::regions::{self, Regions};
use crate::spot::{self, Spot, WIDEST, show, stages};
use crate::window::{Flavor, span_within};
use hashbrown::HashMap;
use rampion_base::{Error, Recycled, Result, ensure, error};
use rampion_coll::Team;
use rampion_datatype::{Buffer, Datatype, Operator, Predefined};
use rampion_engine::{Block, Direction, until};
use std::cell::{Cell, RefCell};
use std::ptr::slice_from_raw_parts_mut;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Exposure {
    pub team: Rc<Team>,
    pub flavor: Flavor,
    pub base: *mut u8,
    pub size: usize,
    /// The memory that the window allocated, kept for its destructor.
    pub _storage: Option<Block>,
    pub control: Block,
    pub regions: RefCell<Regions>,
    pub tally: Tally,
}

/// What the server has heard.
#[derive(Default)]
pub struct Tally {
    pub fences: Cell<usize>,
    pub completes: Cell<usize>,
    /// By origin, the first refusal that it has not been told of.
    refusals: RefCell<HashMap<usize, Error>>,
    /// A refusal in an active epoch. Nothing goes back to the origin then, so the target reports it.
    fault: RefCell<Option<Error>>,
}

impl Tally {
    pub fn take_outcome(&self) -> Result {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn count(&self, origin: usize, counter: &Cell<usize>) {
        counter.set(counter.get() + 1);
        if let Some(error) = self.refusals.borrow_mut().remove(&origin) {
            let message = format_args!("in a call by rank {origin}, {error}");
            self.fault.borrow_mut().get_or_insert(Error::new(error.class(), message));
        }
    }
}

impl Exposure {
    #[inline(always)]
    pub fn control(&self) -> &Control {
        // SAFETY: the block is page-aligned and large enough, and zeroes are a valid `Control`.
        unsafe { &*self.control.start().cast() }
    }

    /// Wakes whoever may be waiting for a change that has just been made to `control`, and says if anyone is.
    #[inline]
    pub fn announce(&self, control: &Control) -> bool {
        let is_awaited = control.has_waiters();
        if is_awaited {
            let (engine, members) = (self.team.engine(), self.team.members());
            let neighbours = engine.neighbours();
            neighbours.wake(neighbours.all().filter(|&(peer, _)| members.rank_of(peer).is_some()).map(|(_, it)| it));
            engine.stir();
        }
        is_awaited
    }

    /// Carries out the start of a batch, as far as that needs no waiting, and returns the rest.
    pub fn serve_at_once<'a>(&self, origin: usize, fences: u64, mut orders: &'a [u8]) -> &'a [u8] {
        let mut rest = orders;
        while !rest.is_empty()
            && self.control().fences.load(Relaxed) >= fences
            && !self.team.is_spoilt()
            && let Ok(order) = Order::take_from(&mut rest)
            && let Some(outcome) = self.obey_at_once(origin, &order)
        {
            self.note(origin, outcome);
            orders = rest;
        }
        orders
    }

    /// Carries out a batch from `origin`, which had finished so many fences.
    pub async fn serve(&self, origin: usize, fences: u64, mut orders: &[u8]) {
        until(|| self.control().fences.load(Relaxed) >= fences || self.team.is_spoilt()).await;
        while !orders.is_empty() && !self.team.is_spoilt() {
            match Order::take_from(&mut orders) {
                Ok(order) => self.note(origin, self.obey(origin, order).await),
                Err(error) => return self.note(origin, Err(error)),
            }
        }
    }

    #[inline(always)]
    fn note(&self, origin: usize, outcome: Result) {
        if let Err(error) = outcome {
            self.tally.refusals.borrow_mut().entry(origin).or_insert(error);
        }
    }

    /// Gives nothing for an order that may have to wait.
    #[inline(always)]
    fn obey_at_once(&self, origin: usize, order: &Order<'_>) -> Option<Result> {
        match *order {
            Order::Store { offset, bytes } => {
                let spot = self.locate(offset, bytes.len(), Datatype::predefined(Predefined::Byte));
                // SAFETY: the batch outlives the copy, which only reads it.
                return Some(spot.and_then(|spot| spot.copy(Direction::Write, &unsafe { show(bytes) }, bytes.len())));
            }
            Order::Unlock(kind) => {
                self.control().release(kind);
                self.announce(self.control());
            }
            Order::Fence => self.tally.count(origin, &self.tally.fences),
            Order::Complete => self.tally.count(origin, &self.tally.completes),
            Order::Access { .. } | Order::Lock(_) | Order::Confirm | Order::Export => return None,
        }
        Some(Ok(()))
    }

    async fn obey(&self, origin: usize, order: Order<'_>) -> Result {
        match order {
            Order::Access { offset, count, datatype, verb } => {
                let found =
                    self.decode(origin, datatype).await.and_then(|it| Ok((self.locate(offset, count, &it)?, it)));
                self.access(origin, found, verb).await
            }
            Order::Lock(kind) => {
                self.lock(kind).await;
                Ok(())
            }
            Order::Confirm => {
                let is_clean = self.tally.refusals.borrow_mut().remove(&origin).is_none();
                self.reply_with(origin, if is_clean { &[0] } else { &[] }).await
            }
            Order::Export => self.reply_with(origin, &self.export(origin).unwrap_or_default()).await,
            _ => self.obey_at_once(origin, &order).expect("no other order waits"),
        }
    }

    fn export(&self, origin: usize) -> Option<Vec<u8>> {
        let (peer, memory) = (self.team.members().peer(origin), slice_from_raw_parts_mut(self.base, self.size));
        // SAFETY: no other window has this context, and the server retracts it when it dismisses this one.
        let export = || unsafe { self.team.engine().export(peer, self.team.context(), memory) };
        (self.flavor != Flavor::Dynamic).then(export)?.filter(|key| key.len() <= LONGEST_KEY)
    }

    async fn lock(&self, kind: LockKind) {
        let mut claim = self.control().claim(kind);
        until(|| claim.poll() || self.team.is_spoilt()).await;
    }

    async fn receive(&self, origin: usize, into: Buffer) -> Result {
        self.team.engine().receiving(Channel::Cargo.from(&self.team, origin), into).await.map(drop)
    }

    /// Takes the cargo off its channel even if there is no room for it.
    async fn receive_bytes(&self, origin: usize, len: usize) -> Result<Recycled> {
        let mut bytes = Recycled::new(len);
        // SAFETY: the bytes outlive the receive.
        let received =
            self.receive(origin, bytes.as_mut().map_or(Buffer::EMPTY, |it| unsafe { Buffer::lend(it) })).await;
        bytes.and_then(|bytes| received.map(|()| bytes))
    }

    async fn reply(&self, origin: usize, data: &Buffer) -> Result {
        let (peer, envelope) = (self.team.members().peer(origin), Channel::Reply.from(&self.team, self.team.rank()));
        self.team.engine().sending(peer, envelope, data).await.map(drop)
    }

    async fn reply_with(&self, origin: usize, bytes: &[u8]) -> Result {
        // SAFETY: the slice outlives the send, which only reads it.
        self.reply(origin, &unsafe { show(bytes) }).await
    }

    async fn decode(&self, origin: usize, datatype: Cargo<'_>) -> Result<Datatype> {
        match datatype {
            Cargo::Here(mut bytes) => Datatype::decode(&mut bytes),
            Cargo::Follows(len) => Datatype::decode(&mut &self.receive_bytes(origin, len).await?[..]),
        }
    }

    #[inline(always)]
    fn locate(&self, offset: isize, count: usize, datatype: &Datatype) -> Result<Spot<'_>> {
        let (rank, neighbours) = (self.team.rank(), self.team.engine().neighbours());
        let span = span_within(rank, self.size, offset, count, datatype)?;
        // SAFETY: the data is within the window, or else is about to be checked against what is attached.
        let data = unsafe { Buffer::new(self.base.wrapping_offset(offset), count, datatype) }?;
        if self.flavor == Flavor::Dynamic {
            regions::check(neighbours, (rank, neighbours.me()), self.control(), &data, span)?;
        }
        Ok(Spot { data, control: self.control(), afar: None })
    }

    /// An access that is refused still takes its cargo and sends its reply, so that later ones stay in step.
    async fn access(&self, origin: usize, found: Result<(Spot<'_>, Datatype)>, verb: Verb<'_>) -> Result {
        let found = found.and_then(|(spot, datatype)| {
            let fits = match verb {
                Verb::Put(data) | Verb::Accumulate { data, .. } => data.len() <= spot.data.len(),
                Verb::Get => true,
                Verb::Swap { new, .. } => new.len() == spot.data.len() && new.len() <= WIDEST,
            };
            ensure!(fits, Truncate, "the origin's data is longer than the target's");
            Ok((spot, datatype))
        });
        let data = found.as_ref().map_or(Buffer::EMPTY, |(spot, _)| spot.data.clone());
        match verb {
            // SAFETY: the batch outlives the copy, which only reads it.
            Verb::Put(Cargo::Here(bytes)) => found?.0.copy(Direction::Write, &unsafe { show(bytes) }, bytes.len()),
            Verb::Put(Cargo::Follows(_)) => found.map(drop).and(self.receive(origin, data).await),
            // The empty reply is the origin's notice of a refusal.
            Verb::Get => self.reply(origin, &data).await,
            Verb::Accumulate { operator, unit, fetches, data } => {
                let old = Box::pin(self.accumulate(origin, found, (operator, unit), fetches, data)).await;
                if fetches { self.reply_with(origin, &old.unwrap_or_default()).await } else { old.map(drop) }
            }
            Verb::Swap { new, expected } => {
                let mut old = [0; WIDEST];
                let swapped = found.and_then(|(spot, _)| spot.swap(new, expected, &mut old[..new.len()]));
                self.reply_with(origin, &old[..swapped.map_or(0, |()| new.len())]).await
            }
        }
    }

    /// Returns the old data if it `fetches`.
    async fn accumulate(
        &self,
        origin: usize,
        found: Result<(Spot<'_>, Datatype)>,
        (operator, unit): (u8, u8),
        fetches: bool,
        data: Cargo<'_>,
    ) -> Result<Recycled> {
        let mut work = found.and_then(|(spot, datatype)| {
            let operator =
                Operator::ALL.get(usize::from(operator)).ok_or_else(|| error!(Op, "an unknown operation"))?;
            let old = Recycled::new(if fetches { spot.data.len() } else { 0 })?;
            Ok((spot, spot::reducer(*operator, &datatype)?, old))
        });
        let mut apply = |start: usize, bytes: Result<&[u8]>, is_last: bool| {
            let Ok((spot, reducer, old)) = &mut work else { return };
            let applied = bytes.and_then(|bytes| {
                let end = if fetches && is_last { spot.data.len() } else { start + bytes.len() };
                let is_sound = bytes.len().is_multiple_of(reducer.unit()) && start + bytes.len() <= spot.data.len();
                ensure!(is_sound, Type, "the origin's data is not made of the target's elements");
                // SAFETY: both slices outlive the call, which only reads the first.
                let (bytes, old) = unsafe { (show(bytes), fetches.then(|| Buffer::lend(&mut old[start..end]))) };
                spot.accumulate(start..end, &bytes, old.as_ref(), reducer)
            });
            if let Err(error) = applied {
                work = Err(error);
            }
        };
        match data {
            Cargo::Here(bytes) => apply(0, Ok(bytes), true),
            Cargo::Follows(len) => {
                for piece in stages(len, usize::from(unit).max(1)) {
                    let bytes = self.receive_bytes(origin, piece.len()).await;
                    apply(piece.start, bytes.as_deref().map_err(Error::clone), piece.end == len);
                }
            }
        }
        work.map(|(.., old)| old)
    }
}

#[cfg(test)]
mod tests;
