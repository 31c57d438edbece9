//! The exchange of addresses and the choice of transports, for hosts that have TCP and nothing faster.

use crate::Peer;
use crate::offer::{Contacts, Offer, Offers, Refusal};
use crate::tcp::Site;
use rampion_base::Result;
use rampion_base::settings::Transport;
use rampion_bootstrap::HostMap;
use rampion_bootstrap::table::{Draft, Table, file_of};
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};

/// What the launcher has made of every rank's offer.
pub struct StartUp {
    hosts: HostMap,
    file: File,
    /// The most that a rank has sent to it.
    pub offer_bytes: usize,
    /// What it sends to each host.
    pub table_bytes: usize,
}

impl StartUp {
    /// Where a rank listens.
    pub fn address(hosts: &HostMap, rank: u32) -> SocketAddr {
        (Ipv4Addr::from(0x0a00_0000 + hosts.host_of(rank)), 40_000 + hosts.local_index(rank) as u16).into()
    }

    pub fn new(hosts: HostMap) -> Result<Self> {
        let (mut draft, mut offer_bytes) = (Draft::default(), 0);
        // About as long as the real reasons.
        let refusals = Transport::ALL.map(|it| (it > Transport::Tcp).then(|| Refusal::Failed("?".repeat(80))));
        for rank in 0..hosts.size() {
            let (host, address, mut contacts) = (hosts.host_of(rank), Self::address(&hosts, rank), Contacts::default());
            contacts[Transport::Tcp as usize] = address.port().to_le_bytes().to_vec();
            let site = Site { stack: u128::from(host).to_le_bytes(), addresses: vec![address.ip()] };
            let entry = Offer { refusals: refusals.clone(), site, ..Offer::default() }.encode(&contacts);
            offer_bytes = offer_bytes.max(entry.common.len() + entry.own.len());
            draft.add(host, rank, entry);
        }
        let bytes = draft.finish();
        Ok(Self { hosts, file: file_of(&bytes)?, offer_bytes, table_bytes: bytes.len() })
    }

    /// One rank's side. It gives the ranks that share its memory, and what it keeps to find the others.
    pub fn join(&self, me: Peer) -> Result<(Vec<Peer>, impl Fn(Peer) -> Option<SocketAddr> + use<>)> {
        let offers = Offers::decode(Table::map(&self.file, 0..self.table_bytes, self.hosts.size())?, &self.hosts)?;
        let (neighbours, locate) = (offers.neighbours(&self.hosts, me, &offers.choose(me)?), offers.tcp_locator());
        Ok((neighbours, move |rank| locate(rank).map(|(site, port)| SocketAddr::new(site.addresses[0], port))))
    }
}
