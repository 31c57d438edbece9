//! Joining two groups into an intercommunicator, and merging them.

use crate::context::Purpose;
use crate::{Comm, Context, Group, Rank, Tag};
use bytemuck::{Pod, Zeroable};
use rampion_base::{Error, ErrorClass, Result, ensure, error};
use rampion_bootstrap::random;
use rampion_coll::{Members, Root};
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Peer};
use std::rc::Rc;

/// What a leader tells its group, before the remote members.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    nonce: u64,
    /// Zero if the leader failed.
    size: u64,
}

fn random_word() -> Result<u64> {
    random().map(u64::from_ne_bytes)
}

impl Comm {
    /// `MPI_Intercomm_create`. Only the leader is asked for the bridge: `peer_comm`, `remote_leader` and `tag`.
    pub fn create_inter(
        &self,
        local_leader: Rank,
        bridge: impl FnOnce() -> Result<(Rc<Self>, Rank, Tag)>,
    ) -> Result<Rc<Self>> {
        self.require_intra()?;
        let leader = local_leader.below(self.size()).ok_or_else(|| self.no_such_rank("local_leader", local_leader))?;
        let met = (self.rank() == leader).then(|| {
            let (peer_comm, remote_leader, tag) = bridge()?;
            peer_comm.meet(remote_leader, tag, self.team.members())
        });
        // The others hear of a leader's failure, so that they don't wait for ever.
        let (nonce, mut peers) = met.clone().and_then(Result::ok).unwrap_or_default();
        let mut terms = [Terms { nonce, size: peers.len() as u64 }];
        self.engine.block_on(self.team.call().bcast_values(&mut terms, Root::Rank(leader)))?;
        met.transpose()?;
        ensure!(terms[0].size > 0, Other, "the local leader, rank {leader}, could not reach the remote one");
        peers.resize(terms[0].size as usize, 0);
        self.engine.block_on(self.team.call().bcast_values(&mut peers, Root::Rank(leader)))?;

        let remote: Members = peers.into_iter().map(Peer).collect();
        let common = self.group().intersection(&Group::new(remote.clone(), None)).size();
        ensure!(common == 0, Comm, "the two groups must be disjoint, but they have {common} processes in common");
        let context = Context::ROOT.derive_for(Purpose::Bridge, [terms[0].nonce]);
        self.child(context, self.team.members().clone(), Some(remote))
    }

    /// The leaders' exchange. Gives a random number that both know, and the other group.
    fn meet(&self, remote_leader: Rank, tag: Tag, members: &Members) -> Result<(u64, Vec<u32>)> {
        let route = remote_leader.below(self.addressees().len()).map(|_| self.route(remote_leader, tag)).transpose()?;
        let (Some((to, envelope)), Rank::Is(source)) = (route.flatten(), remote_leader) else {
            return Err(self.no_such_rank("remote_leader", remote_leader));
        };
        // A context apart, so that the program's wildcard receives cannot take these messages.
        let envelope = Envelope { context: self.context().derive_for(Purpose::Bridge, []).id(), ..envelope };
        let pattern = Envelope { source, ..envelope };
        let nonce = random_word()?;
        let ours: Vec<u32> =
            [nonce as u32, (nonce >> 32) as u32].into_iter().chain(members.iter().map(|peer| peer.0)).collect();
        // SAFETY: `ours` is only read, and outlives the transfer.
        let data = unsafe { Buffer::from_bytes(ours.as_ptr().cast_mut().cast(), size_of_val(&*ours)) };
        let sending = self.engine.sending(to, envelope, &data);
        let arrival = self.engine.wait_for(|| self.engine.claim(pattern));
        let theirs: Vec<u32> = crate::message::receive_values(self.engine, arrival)?;
        self.engine.block_on(sending)?;
        let [low, high, peers @ ..] = &theirs[..] else {
            return Err(Error::new(ErrorClass::Intern, "the remote leader's message is too short"));
        };
        Ok((nonce ^ (u64::from(*high) << 32 | u64::from(*low)), peers.to_vec()))
    }

    /// `MPI_Intercomm_merge`. Where both sides agree on `high`, chance decides.
    pub fn merge(&self, high: bool) -> Result<Rc<Self>> {
        let remote = self.team.remote().ok_or_else(|| error!(Comm, "{self} is not an intercommunicator"))?;
        let context = self.next_context();
        let mut ours = [u64::from(high) << 63 | random_word()? >> 1];
        self.engine.block_on(self.team.local().call().bcast_values(&mut ours, Root::Rank(0)))?;
        let theirs = self.engine.block_on(self.team.call().allgather_value(ours[0]))?;
        let (first, second) =
            if ours[0] < theirs[0] { (self.team.members(), remote) } else { (remote, self.team.members()) };
        self.child(context, first.iter().chain(second.iter()).collect(), None)
    }
}
