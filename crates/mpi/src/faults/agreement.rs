//! Agreement and shrinking, which work on a communicator whatever has befallen it.

use super::failure_of;
use crate::context::Purpose;
use crate::{Comm, Context, Request, Status};
use rampion_base::{Result, ensure};
use rampion_bootstrap::faults::{Motion, Vote};
use rampion_coll::Members;
use rampion_datatype::Operator;
use rampion_engine::{Outside, Peer, until};
use std::rc::Rc;

/// What every survivor learns alike.
struct Decision {
    flag: i32,
    /// A rank that died without voting, and whose death some voter had not acknowledged.
    surprise: Option<Peer>,
    /// How many of the job's ranks had died by then.
    deaths: usize,
}

impl Comm {
    /// Ranks may have skipped different collectives, so agreements have a count of their own.
    fn next_agreement(&self) -> Context {
        let agreements = &self.health.agreements;
        self.context().derive_for(Purpose::Agreement, [agreements.replace(agreements.get() + 1)])
    }

    async fn decide(&self, key: Context, flag: i32) -> Result<Decision> {
        if !self.is_refereed() {
            return self.decide_by_messages(key, flag).await;
        }
        let (process, members, key) = (self.process(), self.team().members(), key.id());
        let voters = members.iter().chain(self.team().remote().into_iter().flat_map(Members::iter));
        let (voters, side) = (voters.map(|peer| peer.0).collect(), members.peer(0) > self.addressees().peer(0));
        let (_verdict, acknowledged) = (Outside::System.expect(), self.health.acknowledged.get());
        process.job().propose(Motion::Vote(Vote { key, voters, side, flag, acknowledged }));
        until(|| process.faults.verdicts.borrow().contains_key(&key)).await;
        let (verdict, deaths) = process.faults.verdicts.borrow_mut().remove(&key).expect("the verdict has come");
        let flag = verdict.flags[usize::from(side != self.is_inter())];
        Ok(Decision { flag, surprise: verdict.surprise.map(Peer), deaths })
    }

    /// For where a member's death would end the job.
    async fn decide_by_messages(&self, key: Context, flag: i32) -> Result<Decision> {
        let team = self.team().duplicate(key.derive_for(Purpose::Agreement, []).id());
        let [flag] = team.call().allreduce_values([flag.into()], Operator::Band).await?;
        Ok(Decision { flag: flag as i32, surprise: None, deaths: 0 })
    }

    async fn agreeing(&self, flag: i32, deliver: impl FnOnce(i32) -> Result) -> Result {
        let Decision { flag, surprise, .. } = self.decide(self.next_agreement(), flag).await?;
        deliver(flag).and(surprise.map_or(Ok(()), |peer| Err(failure_of(peer))))
    }

    /// `deliver` gets the bits that all the flags have, even if a death then makes the call fail.
    pub fn agree(&self, flag: i32, deliver: impl FnOnce(i32) -> Result) -> Result {
        self.engine().block_on(self.agreeing(flag, deliver))
    }

    pub fn iagree(self: &Rc<Self>, flag: i32, deliver: impl FnOnce(i32) -> Result + 'static) -> Request {
        let comm = self.clone();
        self.request(self.engine().spawn(async move { comm.agreeing(flag, deliver).await.map(|()| Status::EMPTY) }))
    }

    async fn shrinking(&self) -> Result<Rc<Self>> {
        let key = self.next_agreement();
        let Decision { deaths, .. } = self.decide(key, 0).await?;
        let dead: hashbrown::HashSet<_> = self.process().faults.dead.borrow()[..deaths].iter().copied().collect();
        let survivors = |members: &Members| members.iter().filter(|peer| !dead.contains(peer)).collect::<Members>();
        let remote = self.team().remote().map(survivors);
        let has_partners = remote.as_ref().is_none_or(|remote| !remote.is_empty());
        ensure!(has_partners, ProcFailed, "the whole remote group of {self} has failed, so nothing is left to join");
        self.child(key, survivors(self.team().members()), remote)
    }

    pub fn shrink(&self) -> Result<Rc<Self>> {
        self.engine().block_on(self.shrinking())
    }

    pub fn ishrink(self: &Rc<Self>, deliver: impl FnOnce(Rc<Self>) -> Result + 'static) -> Request {
        let comm = self.clone();
        self.request(self.engine().spawn(async move { deliver(comm.shrinking().await?).map(|()| Status::EMPTY) }))
    }

    /// A barrier of the survivors, for a step of `MPI_Finalize`.
    pub(crate) fn await_survivors(&self, step: u64) -> Result {
        self.engine().block_on(self.decide(self.context().derive_for(Purpose::Farewell, [step]), 0)).map(drop)
    }
}
