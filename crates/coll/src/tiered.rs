//! Collectives on several hosts. Each host's ranks bring their data in to its leader, the leaders alone use the
//! network, and the result goes out again on each host.
//!
//! Cost on the network: that of the same collective with one rank to a host.

use crate::blocks::Blocks;
use crate::call::{Call, Phases, Root};
use crate::hosts::Hosts;
use crate::memory::{Pooled, Scratch};
use rampion_base::Result;
use rampion_datatype::{Buffer, Reducer};

pub const LEADER: Root = Root::Rank(0);

impl Call {
    fn hosts(&self) -> &Hosts {
        self.team.hosts().expect("an intracommunicator has phases only if it is tiered")
    }

    fn host_of(&self, rank: usize) -> usize {
        self.hosts().number_of(self.team.engine(), self.team.members().peer(rank))
    }

    /// A rank's place on this host, if it is here.
    fn local_rank_of(&self, rank: usize) -> Option<usize> {
        self.hosts().locals.rank_of(self.team.members().peer(rank))
    }

    /// Whether the operands may be taken host by host.
    pub(crate) fn reduces_by_host(&self, reducer: &Reducer) -> bool {
        reducer.commutative() || self.hosts().in_rank_order
    }

    pub(crate) async fn tiered_barrier(&self, phases: Phases) -> Result {
        phases.inward.barrier().await?;
        if let Some(leaders) = phases.leaders {
            leaders.barrier().await?;
        }
        phases.outward.barrier().await
    }

    /// A root that is no leader serves its own host first, and its leader with it.
    pub(crate) async fn tiered_bcast(&self, phases: Phases, data: &Buffer, root: usize) -> Result {
        let Phases { inward, leaders, outward } = phases;
        let follower = self.local_rank_of(root).filter(|&local| local != 0);
        match follower {
            Some(local) => inward.bcast(data, Root::Rank(local)).await?,
            None => drop(inward),
        }
        if let Some(leaders) = leaders {
            leaders.bcast(data, Root::Rank(self.host_of(root))).await?;
        }
        if follower.is_none() {
            outward.bcast(data, LEADER).await?;
        }
        Ok(())
    }

    pub(crate) async fn tiered_reduce(
        &self,
        phases: Phases,
        send: Option<&Buffer>,
        receive: &Buffer,
        reducer: &Reducer,
        root: usize,
    ) -> Result {
        let Phases { inward, leaders, outward } = phases;
        drop(outward);
        let (data, is_root) = (send.unwrap_or(receive), self.rank() == root);
        let Some(leaders) = leaders else {
            inward.reduce(Some(data), &Buffer::EMPTY, reducer, LEADER).await?;
            let leader = self.team.members().rank_of(self.hosts().locals.peer(0)).filter(|_| is_root);
            return self.exchange(None, leader.map(|leader| (leader, receive.clone()))).await;
        };
        let scratch = Scratch::new(if is_root { 0 } else { data.len() })?;
        let (send, partial) = if is_root { (send, receive.clone()) } else { (Some(data), scratch.span().buffer()) };
        inward.reduce(send, &partial, reducer, LEADER).await?;
        leaders.reduce(None, &partial, reducer, Root::Rank(self.host_of(root))).await?;
        if !is_root && self.local_rank_of(root).is_some() {
            self.send(root, &partial).await?;
        }
        Ok(())
    }

    pub(crate) async fn tiered_allreduce(
        &self,
        phases: Phases,
        send: Option<&Buffer>,
        receive: &Buffer,
        reducer: &Reducer,
    ) -> Result {
        phases.inward.reduce(send, receive, reducer, LEADER).await?;
        if let Some(leaders) = phases.leaders {
            leaders.allreduce(None, receive, reducer).await?;
        }
        phases.outward.bcast(receive, LEADER).await
    }

    /// The blocks travel packed in host order, so that each host's are one piece.
    pub(crate) async fn tiered_allgather(&self, phases: Phases, send: Option<&Buffer>, receive: &Blocks) -> Result {
        let (hosts, own) = (self.hosts(), receive.block(self.rank()));
        send.map_or(Ok(()), |send| self.copy(send, &own))?;
        let direct = receive.contiguous().filter(|_| hosts.in_rank_order);
        let scratch = Pooled::new(if direct.is_some() { 0 } else { receive.total() })?;
        let all = direct.unwrap_or(scratch.span());
        if let Some(leaders) = phases.leaders {
            let (places, cuts) = self.host_order(receive);
            let place = |rank: usize| all.part(places[rank]..places[rank] + receive.block(rank).len());
            if direct.is_none() {
                place(self.rank()).pack(&own);
            }
            let locals = hosts.locals.iter().filter_map(|peer| self.team.members().rank_of(peer));
            let places: Vec<_> = locals.map(|rank| Ok(place(rank).buffer())).collect();
            phases.inward.gatherv(None, &Blocks::listed(places)?, LEADER).await?;
            let pieces = Blocks::listed(cuts.windows(2).map(|cut| Ok(all.part(cut[0]..cut[1]).buffer())))?;
            leaders.allgather(None, &pieces).await?;
        } else {
            phases.inward.gatherv(Some(&own), &Blocks::NONE, LEADER).await?;
        }
        phases.outward.bcast(&all.buffer(), LEADER).await?;
        if direct.is_none() {
            for (rank, place) in self.host_order(receive).0.into_iter().enumerate() {
                let block = receive.block(rank);
                all.part(place..place + block.len()).unpack(&block);
            }
        }
        Ok(())
    }

    /// With the blocks packed in host order: where each rank's starts, and where each host's start and the last ends.
    fn host_order(&self, blocks: &Blocks) -> (Vec<usize>, Vec<usize>) {
        let mut places: Vec<_> = (0..self.size()).map(|rank| self.host_of(rank)).collect();
        let mut cuts = vec![0; self.hosts().leaders.len() + 1];
        places.iter().enumerate().for_each(|(rank, host)| cuts[host + 1] += blocks.block(rank).len());
        (1..cuts.len()).for_each(|host| cuts[host] += cuts[host - 1]);
        let mut next = cuts.clone();
        for (rank, place) in places.iter_mut().enumerate() {
            let host = std::mem::replace(place, next[*place]);
            next[host] += blocks.block(rank).len();
        }
        (places, cuts)
    }
}
