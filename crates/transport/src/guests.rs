//! Reaching the processes of other jobs, which is always by TCP.

use crate::probe::{Hardware, refusal};
use crate::select::open_tcp;
use crate::tcp::Tcp;
use crate::{Peer, Transports};
use rampion_base::settings::{self, Transport};
use rampion_base::{Result, error};
use rampion_bootstrap::Job;

impl Transports {
    /// All that a process of another job needs to reach this one. It is a secret: whoever has it may connect to any of
    /// this job's ranks. The first call opens a port, if the job has done without.
    /// Only a `public` card serves other hosts. Addresses are left out, IPv6 first, until it fits in `room` bytes.
    pub fn card(&mut self, job: &Job, public: bool, room: usize) -> Result<Vec<u8>> {
        self.tcp(job)?.card(public, room)
    }

    /// A number for a process that is the same in every job, unlike its `Peer`.
    pub fn global_name(&mut self, job: &Job, peer: Peer) -> Result<u64> {
        Ok(self.tcp(job)?.global_name(peer))
    }

    /// Whether a process of another job has finalized or been lost.
    pub fn has_departed(&mut self, job: &Job, guest: Peer) -> bool {
        self.tcp(job).is_ok_and(|tcp| tcp.has_departed(guest))
    }

    /// Numbers the process whose card this is, the same every time. It is connected to on first use.
    pub fn add_peer(&mut self, job: &Job, card: &[u8]) -> Result<Peer> {
        self.tcp(job)?.add_peer(card)
    }

    fn tcp(&mut self, job: &Job) -> Result<&mut Tcp> {
        self.networks.tcp(|| match refusal(Transport::Tcp, settings::get(), &Hardware::default()) {
            None => open_tcp(settings::get(), job.key(), Peer(job.rank()), job.size()),
            Some(refusal) => Err(error!(Other, "other jobs are reached by TCP, which is {refusal}")),
        })
    }
}
