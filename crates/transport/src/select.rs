//! Opens the transports that a job needs, and picks the best for each pair of ranks.
//!
//! Once they have negotiated, all ranks apply the same rule to the same table.

use crate::fabric::Fabric;
use crate::negotiate::negotiate;
use crate::network::{Network, Networks};
use crate::offer::{Offer, Party, Refusal};
use crate::probe::{self, Hardware, refusal};
use crate::shm::Shm;
use crate::tcp::{Site, Tcp};
use crate::{Peer, Transports, ethernet, explain};
use rampion_base::settings::{self, Settings, Transport};
use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_bootstrap::Job;
use rampion_os::marks;
use std::os::fd::OwnedFd;

impl Transports {
    pub fn open(job: &mut Job) -> Result<Self> {
        let (settings, me) = (settings::get(), Peer(job.rank()));
        if job.size() == 1 {
            return Ok(Self::new(me, Shm::alone(me, false)?, Vec::new()));
        }
        let is_tolerant = job.is_tolerant();
        let is_fragile = |transport| is_tolerant && !matches!(transport, Transport::Shm | Transport::Tcp);
        let fragility = || Refusal::Failed("fault tolerance works only on shm and tcp".to_owned());
        let offer_with = |hardware: &Hardware| Offer {
            refusals: Transport::ALL.map(|it| refusal(it, settings, hardware).or(is_fragile(it).then(fragility))),
            hardware: hardware.names.clone(),
            ..Offer::default()
        };
        let (memory, may_share) = (job.host_memory()?, settings.transport.allows(Transport::Shm));
        if job.hosts().count() == 1 {
            ensure_agreement(&memory, may_share)?;
        }
        if job.hosts().count() == 1 && may_share {
            if settings.explain && me.0 == 0 {
                let (name, offer) = (job.hosts().name(0).to_owned(), offer_with(&Hardware::probe(settings)));
                job.notice(&explain::report(&[Party { host: 0, name, offer, first_rank: 0, ranks: job.size() }]));
            }
            let shm = share_memory(job, memory, (0..job.size()).map(Peer).collect())?;
            return Ok(Self::new(me, shm, Vec::new()).sharing(job.hosts().clone()));
        }

        let (hosts, key, hardware) = (job.hosts().clone(), *job.key(), Hardware::probe(settings));
        let (public, mut tcp, mut station, mut devices) = (hosts.count() > 1, None, None, Vec::new());
        let open = |transport, offer: &mut Offer| match transport {
            Transport::Tcp => {
                let mut opened = open_tcp(settings, &key, me, hosts.size()).map_err(|cause| cause.to_string())?;
                let port = opened.listen(public).map_err(|cause| cause.to_string())?;
                offer.site = tcp.insert(opened).site().clone();
                Ok(port.to_le_bytes().to_vec())
            }
            Transport::Ofi | Transport::Ucx => {
                let device = probe::device(transport, settings, &hardware, public)?;
                offer.drivers[transport as usize] = device.facts().driver.clone();
                let address = device.facts().address.clone();
                devices.push((transport, device));
                Ok(address)
            }
            Transport::Ethernet => {
                station = Some(probe::station(settings, key, me.0, hosts.ranks_on(hosts.host_of(me.0)))?);
                Ok(Vec::new())
            }
            Transport::Shm => unreachable!("it is not opened here"),
        };
        let mut offers = negotiate(&hosts, offer_with(&hardware), open, |mine| job.exchange(mine))?;
        let ethernet = ethernet::convene(job, station, &mut offers, settings)?;
        let (parties, chosen) = (&offers.parties, offers.choose(me)?);
        let braided: Vec<_> = parties.iter().map(|party| parties[offers.party_of(me)].is_braided_with(party)).collect();
        if me.0 == 0 {
            let report = settings.explain.then(|| explain::report(parties));
            report.into_iter().chain(explain::fall(parties)).for_each(|text| job.notice(&text));
        }

        let mut networks = Vec::new();
        for (kind, device) in devices.into_iter().filter(|(kind, _)| chosen.contains(kind)) {
            let fabric = Fabric::new(kind, device, settings, &key, me, hosts.size(), offers.contacts(kind))?;
            networks.push(Network::Fabric(Box::new(fabric)));
        }
        if let Some(ethernet) = ethernet.filter(|_| chosen.contains(&Transport::Ethernet)) {
            networks.push(Network::Ethernet(Box::new(ethernet)));
        }
        if let Some(mut tcp) = tcp.filter(|_| chosen.contains(&Transport::Tcp) || braided.contains(&true)) {
            tcp.set_ranks(offers.tcp_locator());
            networks.push(Network::Tcp(Box::new(tcp)));
        }
        let route = |rank| networks.iter().position(|it| it.kind() == Some(chosen[offers.party_of(Peer(rank))]));
        let routes = match networks.len() {
            // Zeroes that are never written take no memory.
            ..=1 => vec![0; hosts.size() as usize],
            _ => (0..hosts.size()).map(|rank| route(rank).unwrap_or(0) as u8).collect(),
        };

        let shares = |party: &Party| party.offer.refusal(Transport::Shm).is_none();
        let shm = match may_share {
            true => share_memory(job, memory, offers.neighbours(&hosts, me, &chosen))?,
            false => Shm::alone(me, job.crowded())?,
        };
        let ranks = (0..hosts.size()).map(|rank| braided[offers.party_of(Peer(rank))]);
        let braided = if braided.contains(&true) { ranks.collect() } else { Vec::new() };
        let networks = Networks::new(networks, routes).braided(braided);
        let ranks_here = hosts.ranks_on(hosts.host_of(me.0));
        let transports = Self { networks, ranks_here, ..Self::new(me, shm, Vec::new()) };
        Ok(if parties.iter().all(shares) { transports.sharing(hosts) } else { transports })
    }
}

/// On one host, a rank that shares memory skips the exchange, in which one that does not would wait for ever. Each
/// marks its choice and then looks for the other, so the later of two that differ finds out.
fn ensure_agreement(memory: &OwnedFd, shares: bool) -> Result {
    let differs = marks::set(memory, shares.into()).and_then(|()| marks::is_set_by_another(memory, (!shares).into()));
    let (mine, theirs) = if shares { ("allows", "excludes") } else { ("excludes", "allows") };
    ensure!(
        !differs.or_fail(ErrorClass::Other, "cannot lock the host's shared memory")?,
        Other,
        "this rank {mine} shm, but another on its host {theirs} it; give all ranks the same RAMPION_TRANSPORT"
    );
    Ok(())
}

fn share_memory(job: &Job, memory: OwnedFd, peers: Vec<Peer>) -> Result<Shm> {
    if let Some(agent) = job.agent_pid() {
        rampion_os::cross_memory::admit_descendants_of(agent);
    }
    let me = peers.partition_point(|peer| peer.0 < job.rank());
    Shm::open(memory, peers, me, job.crowded())
}

pub fn open_tcp(settings: &'static Settings, key: &[u8; 32], me: Peer, size: u32) -> Result<Tcp> {
    let site = probe::within(probe::deadline(settings), || Site::probe(settings));
    Tcp::open(site.map_err(|reason| error!(Other, "{reason}"))?, settings, key, me, size)
}
