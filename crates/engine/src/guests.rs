//! Processes of other jobs. Losing one ends this job only while something is tied to it.

use crate::{Engine, Neighbour, Peer};
use hashbrown::HashMap;
use rampion_base::Result;
use rampion_bootstrap::Job;

#[derive(Default)]
pub struct Guests {
    any_added: bool,
    ties: HashMap<Peer, u32>,
    /// Those that went without finalizing while nothing was tied to them, and how.
    lost: HashMap<Peer, String>,
}

impl Guests {
    pub(crate) fn lose(&mut self, job: &Job, peer: Peer, reason: String) {
        if peer.0 < job.size() || self.ties.contains_key(&peer) {
            job.lost_peer(peer.0, &reason);
        }
        self.lost.insert(peer, reason);
    }
}

impl Engine {
    /// See [`Transports::card`](crate::Transports::card).
    pub fn card(&self, job: &Job, public: bool, room: usize) -> Result<Vec<u8>> {
        crate::Outside::OtherJob.expect_for_good();
        let card = self.state.borrow_mut().transports.card(job, public, room)?;
        self.review_helper().map(|()| card)
    }

    /// See [`Transports::add_peer`](crate::Transports::add_peer).
    pub fn add_peer(&self, job: &Job, card: &[u8]) -> Result<Peer> {
        crate::Outside::OtherJob.expect_for_good();
        let peer = self.state.borrow_mut().transports.add_peer(job, card)?;
        self.guests.borrow_mut().any_added = true;
        self.review_helper().map(|()| peer)
    }

    /// See [`Transports::global_name`](crate::Transports::global_name).
    pub fn global_name(&self, job: &Job, peer: Peer) -> Result<u64> {
        self.state.borrow_mut().transports.global_name(job, peer)
    }

    /// For when a copy has failed. If that is because the neighbour has died, the job ends, and this rank is not blamed.
    #[cold]
    pub fn check_on(&self, neighbour: Neighbour) {
        if let Some((_, job)) = self.live.get().filter(|_| self.neighbours.has_vanished(neighbour)) {
            job.lost_peer(self.neighbours.peer(neighbour).0, "its memory has gone");
        }
    }

    pub fn has_met_guests(&self) -> bool {
        self.guests.borrow().any_added
    }

    /// Why nothing more will come from a guest, if that is so.
    pub fn gone(&self, job: &Job, peer: Peer) -> Option<String> {
        let has_left = peer.0 >= job.size() && self.state.borrow_mut().transports.has_departed(job, peer);
        let lost = || self.guests.borrow().lost.get(&peer).cloned();
        has_left.then(|| lost().unwrap_or_else(|| "it has finalized".to_owned()))
    }

    /// Waits until each send to a guest has been taken, or that guest has gone. No barrier says when a guest has posted
    /// its receives. This rank says meanwhile that it is leaving, so two that will never receive let each other go.
    pub fn await_guests(&self, job: &Job) {
        let is_awaited = || {
            let owed: Vec<_> = self.state.borrow().exchange.offered.values().map(|offered| offered.to).collect();
            owed.into_iter().any(|peer| peer.0 >= job.size() && self.gone(job, peer).is_none())
        };
        if is_awaited() {
            self.state.borrow_mut().transports.set_leaving(true);
            self.wait_until(|| !is_awaited());
            self.rejoin();
        }
    }

    pub fn tie(&self, job: &Job, guest: Peer) {
        let guests = &mut *self.guests.borrow_mut();
        if let Some(reason) = guests.lost.get(&guest) {
            job.lost_peer(guest.0, reason);
        }
        *guests.ties.entry(guest).or_default() += 1;
    }

    pub fn untie(&self, guest: Peer) {
        let ties = &mut self.guests.borrow_mut().ties;
        match ties.get_mut(&guest) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(ties.remove(&guest)),
        }
    }
}
