//! What deaths and revocation mean for one communicator.

use super::failure_of;
use crate::comm::guests_of;
use crate::{ANY, Comm, Group};
use rampion_base::{Error, ErrorClass, Result, error};
use rampion_bootstrap::faults::Motion;
use rampion_coll::Team;
use rampion_engine::{Envelope, Errand, Outside, Peer, Ticket};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

#[derive(Default)]
pub(crate) struct Health {
    /// How many of its failures the program has acknowledged, oldest first.
    pub(super) acknowledged: Cell<usize>,
    pub(super) agreements: Cell<u64>,
    /// Set if it is a window's or a file's. Any failure then ends all its messages.
    is_private: Cell<bool>,
    /// The communicator of a window or file that is being made from this one, and is revoked with it.
    ward: RefCell<Weak<Comm>>,
    /// The teams of its persistent collectives, and the contexts of its partitioned messages.
    offshoots: RefCell<Vec<Weak<Team>>>,
    channels: RefCell<Vec<u64>>,
}

impl Comm {
    pub(super) fn includes(&self, peer: Peer) -> bool {
        [self.team().members(), self.addressees()].iter().any(|members| members.rank_of(peer).is_some())
    }

    fn is_alone(&self) -> bool {
        self.size() == 1 && !self.is_inter()
    }

    /// Whether the launcher spreads its revocation and decides its agreements.
    pub(super) fn is_refereed(&self) -> bool {
        self.engine().is_tolerant() && !self.is_alone() && guests_of(self.process(), self.team()).next().is_none()
    }

    /// For a new communicator, which may be revoked already or have dead members.
    #[inline]
    pub(crate) fn check_in(self: &Rc<Self>) {
        if self.process().faults.is_watched.get() {
            self.review_health();
        }
    }

    #[cold]
    pub(super) fn review_health(self: &Rc<Self>) {
        let process = self.process();
        if process.faults.revoked.borrow_mut().remove(&self.context()) {
            self.revoke_here();
        }
        let Some(&first) = self.failures().first() else { return };
        if guests_of(process, self.team()).next().is_some() {
            let rule = "fault tolerance does not cover communicators that span jobs, so free those first";
            process.job().abort(1, &format!("world rank {} has failed, and {rule}", first.0));
        }
        self.spoil(failure_of(first));
    }

    pub(super) fn spoil(self: &Rc<Self>, error: Error) {
        let (process, troubled) = (self.process(), &mut *self.process().faults.troubled.borrow_mut());
        if self.team().spoil(error) {
            troubled.retain(|comm| comm.strong_count() > 0);
            troubled.push(Rc::downgrade(self));
        }
        process.faults.has_worsened.set(true);
        process.waive_audit();
    }

    /// Fails if a member has, or the communicator is revoked. Collective calls ask before they send anything.
    #[inline(always)]
    pub(crate) fn require_whole(&self) -> Result {
        if self.team().is_spoilt() { self.complain() } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn complain(&self) -> Result {
        if self.is_revoked_here() { Err(self.revocation()) } else { self.team().require_whole() }
    }

    #[cold]
    pub(crate) fn revocation(&self) -> Error {
        error!(Revoked, "{self} has been revoked; MPIX_Comm_shrink gives a new communicator")
    }

    /// A nonblocking call reports a fault only when it completes.
    #[cold]
    #[inline(never)]
    pub(crate) fn postpone(&self, error: Error) -> Result<Ticket> {
        if super::is_fault(&error) { Ok(self.engine().spawn(async { Err(error) })) } else { Err(error) }
    }

    pub fn revoke(self: &Rc<Self>) {
        if self.is_revoked_here() {
            return;
        }
        if self.is_refereed() {
            // The news travels outside the counts of messages on which a proof of deadlock rests.
            Outside::System.expect_for_good();
            self.process().job().propose(Motion::Revoke(self.context().id()));
        } else if !self.is_alone() {
            self.process().job().notice(
                "MPIX_Comm_revoke reached only the rank that called it. To reach the others, it needs \
                 `mpiexec --with-ft ulfm` and a communicator that spans one job",
            );
        }
        self.revoke_here();
        self.process().watch_faults();
        self.engine().stir();
    }

    pub(super) fn revoke_here(self: &Rc<Self>) {
        self.reach.set(0);
        self.spoil(self.revocation());
        self.health.ward.take().upgrade().inspect(|ward| ward.revoke());
    }

    /// Undoes a revocation that no other rank has heard of, so that `MPI_Finalize` can use the communicator.
    pub(crate) fn reprieve(&self) {
        self.process().faults.troubled.borrow_mut().retain(|comm| !std::ptr::eq(comm.as_ptr(), self));
        self.team().reprieve();
    }

    #[inline(always)]
    pub(crate) fn is_revoked_here(&self) -> bool {
        self.reach.get() == 0
    }

    /// Programs poll the calls that ask about faults, so each makes progress.
    fn catch_up(&self) {
        self.engine().test_for(|| None::<()>);
    }

    pub fn is_revoked(&self) -> bool {
        self.catch_up();
        self.is_revoked_here()
    }

    /// The dead members of both groups, oldest first.
    fn failures(&self) -> Vec<Peer> {
        self.process().faults.dead.borrow().iter().copied().filter(|&peer| self.includes(peer)).collect()
    }

    pub fn failed(&self) -> Group {
        self.catch_up();
        Group::new(self.failures().into_iter().collect(), None)
    }

    /// Acknowledges the first `count` failures, and gives how many have been by now.
    pub fn acknowledge(&self, count: usize) -> usize {
        self.catch_up();
        let acknowledged = &self.health.acknowledged;
        acknowledged.set(acknowledged.get().max(count.min(self.failures().len())));
        acknowledged.get()
    }

    pub fn acknowledged(&self) -> Group {
        Group::new(self.failures().into_iter().take(self.health.acknowledged.get()).collect(), None)
    }

    /// Why a receive from any source cannot be left to wait.
    pub(super) fn interruption(&self, class: ErrorClass) -> Option<Error> {
        let mut recent = self.failures().into_iter().skip(self.health.acknowledged.get());
        let Peer(rank) = recent.find(|&peer| self.addressees().rank_of(peer).is_some())?;
        let advice = "call MPIX_Comm_ack_failed to wait for the others";
        Some(Error::new(class, format_args!("world rank {rank} has failed, and may have been the sender; {advice}")))
    }

    pub(super) fn doom(&self, envelope: &Envelope, errand: Errand) -> Option<Error> {
        let is_plain = self.is_plain(envelope.context);
        if !is_plain && !self.carries_collectives(envelope.context) {
            return None;
        }
        match (errand, envelope.source) {
            _ if !is_plain || self.is_revoked_here() || self.health.is_private.get() => self.complain().err(),
            (Errand::Send | Errand::SparedReceive, _) => None,
            (Errand::Receive, ANY) => self.interruption(ErrorClass::ProcFailed),
            (Errand::Receive, source) => {
                let peer = self.addressees().peer(source as usize);
                self.process().faults.dead.borrow().contains(&peer).then(|| failure_of(peer))
            }
        }
    }

    fn is_plain(&self, context: u64) -> bool {
        context == self.context().id() || self.health.channels.borrow().contains(&context)
    }

    fn carries_collectives(&self, context: u64) -> bool {
        let carries = |team: &Team| team.carrying(context).is_some();
        carries(self.team()) || self.health.offshoots.borrow().iter().filter_map(Weak::upgrade).any(|it| carries(&it))
    }

    pub(crate) fn adopt_team(&self, team: &Rc<Team>) {
        if self.engine().is_tolerant() {
            let offshoots = &mut *self.health.offshoots.borrow_mut();
            offshoots.retain(|team| team.strong_count() > 0);
            offshoots.push(Rc::downgrade(team));
        }
    }

    pub(crate) fn adopt_channel(&self, context: u64) {
        self.health.channels.borrow_mut().extend(self.engine().is_tolerant().then_some(context));
    }

    /// Makes a window or a file, on a duplicate that is its own.
    pub(crate) fn with_private_dup<T>(&self, make: impl FnOnce(&Rc<Self>) -> Result<T>) -> Result<(Rc<Self>, T)> {
        let own = self.bare_dup()?;
        own.health.is_private.set(true);
        self.health.ward.replace(Rc::downgrade(&own));
        let made = make(&own);
        self.health.ward.take();
        made.inspect_err(|_| own.tidy()).map(|made| (own, made))
    }

    /// Before a communicator goes, gives back what its failed calls have left in the engine.
    pub(crate) fn tidy(&self) {
        if self.team().is_spoilt() {
            self.process().sweep();
            let is_revoked = self.is_revoked_here();
            self.engine()
                .discard(|context| self.carries_collectives(context) || (is_revoked && self.is_plain(context)));
        }
    }
}
