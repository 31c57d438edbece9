//! Joining two groups into an intercommunicator, and merging them.

use crate::context::Purpose;
use crate::dynamic::{Line, random_word};
use crate::{Comm, Rank, Tag};
use rampion_base::{Result, error};
use rampion_coll::Root;
use rampion_engine::Envelope;
use std::rc::Rc;

impl Comm {
    /// `MPI_Intercomm_create`. Only the leader is asked for the bridge: `peer_comm`, `remote_leader` and `tag`.
    pub fn create_inter(
        &self,
        local_leader: Rank,
        bridge: impl FnOnce() -> Result<(Rc<Self>, Rank, Tag)>,
    ) -> Result<Rc<Self>> {
        self.require_intra()?;
        let leader = local_leader.below(self.size()).ok_or_else(|| self.no_such_rank("local_leader", local_leader))?;
        self.bridge(leader, || {
            bridge().and_then(|(peer_comm, remote_leader, tag)| peer_comm.line_to(remote_leader, tag))
        })
    }

    fn line_to(self: &Rc<Self>, remote_leader: Rank, tag: Tag) -> Result<Line> {
        let route = remote_leader.below(self.addressees().len()).map(|_| self.route(remote_leader, tag)).transpose()?;
        let (Some((to, envelope)), Rank::Is(source)) = (route.flatten(), remote_leader) else {
            return Err(self.no_such_rank("remote_leader", remote_leader));
        };
        // A context apart, so that the program's wildcard receives cannot take these messages.
        let envelope = Envelope { context: self.context().derive_for(Purpose::Bridge, []).id(), ..envelope };
        Ok(Line::new(self.process, to, envelope, Envelope { source, ..envelope }).over(self.clone()))
    }

    /// `MPI_Intercomm_merge`. Where both sides agree on `high`, chance decides.
    pub fn merge(&self, high: bool) -> Result<Rc<Self>> {
        let remote = self
            .team
            .remote()
            .ok_or_else(|| error!(Comm, "{self} is not an intercommunicator, which this call needs"))?;
        self.require_whole()?;
        let context = self.next_context();
        let mut ours = [u64::from(high) << 63 | random_word()? >> 1];
        self.engine.block_on(self.team.local().call().bcast_values(&mut ours, Root::Rank(0)))?;
        let theirs = self.engine.block_on(self.team.call().allgather_value(ours[0]))?;
        let (first, second) =
            if ours[0] < theirs[0] { (self.team.members(), remote) } else { (remote, self.team.members()) };
        self.child(context, first.iter().chain(second.iter()).collect(), None)
    }
}
