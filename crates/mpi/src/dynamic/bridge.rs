//! Introducing two groups to each other, through their leaders.
//!
//! Groups of one job exchange ranks. Any others exchange cards, which open a public port only if some member is on
//! another host.

use super::line::{Line, decode, encode};
use super::random_word;
use crate::context::Purpose;
use crate::{Comm, Context, Group};
use bytemuck::{Pod, Zeroable};
use rampion_base::{Error, ErrorClass, Result, ensure, error};
use rampion_coll::{Members, Root};
use rampion_engine::{Peer, network_stack};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Serialize, Deserialize)]
struct Greeting {
    nonce: u64,
    /// The job and the members' ranks in it, if they are all of one.
    natives: Option<(u64, Vec<u32>)>,
}

const CARD_ROOM: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    /// Zero if its process could not make one.
    length: u32,
    bytes: [u8; CARD_ROOM],
}

impl Comm {
    /// Gives every rank what the leader alone works out, or its error, so that none waits for ever.
    pub(super) fn share<T>(&self, leader: usize, work: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let portable = |error: Error| (error.class() as usize, error.to_string());
        let mut bytes = if self.rank() == leader { encode(&work().map_err(portable)) } else { Vec::new() };
        self.require_whole()?;
        let mut length = [bytes.len() as u64];
        self.engine().block_on(self.team().call().bcast_values(&mut length, Root::Rank(leader)))?;
        bytes.resize(length[0] as usize, 0);
        self.engine().block_on(self.team().call().bcast_values(&mut bytes, Root::Rank(leader)))?;
        decode::<Result<T, (usize, String)>>(&bytes)?.map_err(|(class, message)| {
            Error::new(ErrorClass::ALL.get(class).copied().unwrap_or(ErrorClass::Other), message)
        })
    }

    /// The intercommunicator to the group whose leader is at the other end of the line. Only the leader opens it.
    pub(crate) fn bridge(&self, leader: usize, open: impl FnOnce() -> Result<Line>) -> Result<Rc<Self>> {
        let mut line = None;
        let (nonce, ranks) = self.share(leader, || self.greet(line.insert(open()?)))?;
        let remote: Members = match ranks {
            Some(ranks) => ranks.into_iter().map(Peer).collect(),
            None => self.swap_cards(leader, line.as_ref())?,
        };
        let common = self.group().intersection(&Group::new(remote.clone(), None)).size();
        ensure!(common == 0, Comm, "the two groups must be disjoint, but they have {common} processes in common");
        self.child(Context::ROOT.derive_for(Purpose::Bridge, [nonce]), self.team().members().clone(), Some(remote))
    }

    /// Gives a random number that both leaders know, and the other group's ranks if both groups are of this job.
    fn greet(&self, line: &Line) -> Result<(u64, Option<Vec<u32>>)> {
        let (process, members) = (self.process(), self.team().members());
        let job = Context::ROOT.derive(process.job().key().map(u64::from)).id();
        let is_native = process.guests_among(members).next().is_none();
        let natives = is_native.then(|| (job, members.iter().map(|peer| peer.0).collect()));
        let ours = Greeting { nonce: random_word()?, natives };
        let theirs = line.swap(&ours)?;
        let ranks = theirs.natives.filter(|(their_job, _)| is_native && *their_job == job).map(|(_, ranks)| ranks);
        Ok((ours.nonce ^ theirs.nonce, ranks))
    }

    fn swap_cards(&self, leader: usize, line: Option<&Line>) -> Result<Members> {
        let (engine, job) = (self.engine(), self.process().job());
        let line = || line.expect("the leader has opened it");
        let stacks = engine.block_on(self.team().call().allgather_value(network_stack()))?;
        let ours = Some(stacks[0]).filter(|first| stacks.iter().all(|stack| stack == first));
        let public = self.share(leader, || Ok(line().swap(&ours)? != ours || ours.is_none()))?;

        let (made, mut card) = (engine.card(job, public, CARD_ROOM), Card::zeroed());
        if let Ok(bytes) = &made {
            card.bytes[..bytes.len()].copy_from_slice(bytes);
            card.length = bytes.len() as u32;
        }
        let cards = engine.block_on(self.team().call().allgather_value(card))?;
        let theirs = self.share(leader, || {
            let ours: Vec<_> = cards.iter().map(|card| card.bytes[..card.length as usize].to_vec()).collect();
            let theirs = line().swap(&ours)?;
            for (cards, side) in [(&ours, "local"), (&theirs, "remote")] {
                if let Some(rank) = cards.iter().position(Vec::is_empty) {
                    return Err(error!(
                        Other,
                        "rank {rank} of the {side} group cannot open a TCP port; --transport and -iface must allow one"
                    ));
                }
            }
            Ok(theirs)
        });
        made.and(theirs)?.iter().map(|card| engine.add_peer(job, card)).collect()
    }
}
