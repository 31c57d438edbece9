//! Opens the transports that a job needs, and picks the best for each pair of ranks.
//!
//! Once they have negotiated, all ranks apply the same rule to the same table.

use crate::fabric::Fabric;
use crate::negotiate::negotiate;
use crate::network::{Network, Networks};
use crate::offer::{Contacts, Offer, Offers, Party};
use crate::probe::{self, Hardware, refusal};
use crate::shm::Shm;
use crate::tcp::{Site, Tcp};
use crate::{Peer, Transports, ethernet, explain};
use rampion_base::settings::{self, Settings, Transport};
use rampion_base::{Result, error};
use rampion_bootstrap::Job;
use std::rc::Rc;

impl Transports {
    pub fn open(job: &mut Job) -> Result<Self> {
        let (settings, me) = (settings::get(), Peer(job.rank()));
        if job.size() == 1 {
            return Ok(Self::new(me, Shm::alone(me, false)?, Vec::new()));
        }
        let offer_with = |hardware: &Hardware| Offer {
            refusals: Transport::ALL.map(|it| refusal(it, settings, hardware)),
            hardware: hardware.names.clone(),
            ..Offer::default()
        };
        if job.hosts().count() == 1 && settings.transport.allows(Transport::Shm) {
            if settings.explain && me.0 == 0 {
                let (name, offer) = (job.hosts().name(0).to_owned(), offer_with(&Hardware::probe(settings)));
                job.notice(&explain::report(&[Party { host: 0, name, offer, ranks: job.size() }]));
            }
            let shm = share_memory(job, (0..job.size()).map(Peer).collect())?;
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
                offer.drivers[transport as usize] = device.driver().clone();
                let address = device.address().to_vec();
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
        let Offers { parties, mut ranks } = offers;

        let mine = &parties[ranks[me.0 as usize].0];
        // A rank always reaches itself.
        let best = |party: &Party| match std::ptr::eq(party, mine) && party.ranks == 1 {
            true => Ok(Transport::Shm),
            false => mine.best_to(party),
        };
        let chosen = parties.iter().map(best).collect::<Result<Vec<_>>>()?;
        let braided: Vec<_> = parties.iter().map(|party| mine.is_braided_with(party)).collect();
        if me.0 == 0 {
            let report = settings.explain.then(|| explain::report(&parties));
            report.into_iter().chain(explain::fall(&parties)).for_each(|text| job.notice(&text));
        }

        let mut networks = Vec::new();
        for (kind, device) in devices.into_iter().filter(|(kind, _)| chosen.contains(kind)) {
            let addresses = ranks.iter_mut().map(|(_, contacts)| std::mem::take(&mut contacts[kind as usize]));
            let fabric = Fabric::new(kind, device, settings, &key, me, addresses.collect())?;
            networks.push(Network::Fabric(Box::new(fabric)));
        }
        if let Some(ethernet) = ethernet.filter(|_| chosen.contains(&Transport::Ethernet)) {
            networks.push(Network::Ethernet(Box::new(ethernet)));
        }
        if let Some(mut tcp) = tcp.filter(|_| chosen.contains(&Transport::Tcp) || braided.contains(&true)) {
            let sites: Vec<_> = parties.iter().map(|party| Rc::new(party.offer.site.clone())).collect();
            let port = |contact: &[u8]| contact.try_into().map_or(0, u16::from_le_bytes);
            let locate = |(party, contacts): &(usize, Contacts)| {
                (sites[*party].clone(), port(&contacts[Transport::Tcp as usize]))
            };
            tcp.set_ranks(ranks.iter().map(locate).collect());
            networks.push(Network::Tcp(Box::new(tcp)));
        }
        let route = |&(party, _): &(usize, _)| networks.iter().position(|it| it.kind() == Some(chosen[party]));
        let routes = ranks.iter().map(|rank| route(rank).unwrap_or(0) as u8).collect();

        let shares = |party: &Party| party.offer.refusal(Transport::Shm).is_none();
        let neighbours = (0..).zip(&ranks).filter(|(_, (party, _))| chosen[*party] == Transport::Shm);
        let shm = match shares(mine) {
            true => share_memory(job, neighbours.map(|(rank, _)| Peer(rank)).collect())?,
            false => Shm::alone(me, job.crowded())?,
        };
        let networks = Networks::new(networks, routes).braided(ranks.iter().map(|rank| braided[rank.0]).collect());
        let transports = Self { networks, ..Self::new(me, shm, Vec::new()) };
        Ok(if parties.iter().all(shares) { transports.sharing(job.hosts().clone()) } else { transports })
    }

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

    /// A job whose ranks all live in this process and talk by TCP.
    #[cfg(feature = "sim")]
    pub fn over_loopback(size: u32) -> Result<Vec<Self>> {
        let finish = |(me, tcp)| Ok(Self::new(me, Shm::alone(me, false)?, vec![tcp]));
        (0..).map(Peer).zip(on_loopback(size)?).map(finish).collect()
    }

    /// The same, by raw Ethernet, with a rank on each of these interfaces.
    #[cfg(feature = "sim")]
    pub fn over_ethernet(interfaces: &[String]) -> Result<Vec<Self>> {
        let finish = |(me, it)| Ok(Self::new(me, Shm::alone(me, false)?, vec![Network::Ethernet(Box::new(it))]));
        (0..).map(Peer).zip(ethernet::Ethernet::on_interfaces(interfaces)?).map(finish).collect()
    }

    /// The same, with bulk data by TCP.
    #[cfg(feature = "sim")]
    pub fn over_ethernet_and_loopback(interfaces: &[String]) -> Result<Vec<Self>> {
        let (size, stations) = (interfaces.len(), ethernet::Ethernet::on_interfaces(interfaces)?);
        let finish = |(me, (ethernet, tcp))| {
            let networks = Networks::new(vec![Network::Ethernet(Box::new(ethernet)), tcp], vec![0; size]);
            Ok(Self { networks: networks.braided(vec![true; size]), ..Self::new(me, Shm::alone(me, false)?, vec![]) })
        };
        (0..).map(Peer).zip(stations.into_iter().zip(on_loopback(size as u32)?)).map(finish).collect()
    }

    /// The same, by one of libfabric's providers or by some of UCX's transports.
    #[cfg(feature = "sim")]
    pub fn over_fabric(kind: Transport, drivers: &str, size: u32) -> Result<Vec<Self>> {
        let (drivers, addresses) = (Some(drivers.to_owned()), vec![std::net::Ipv4Addr::LOCALHOST.into()]);
        let wish = crate::fabric::device::Wish { drivers, hardware: false, sockets: true, addresses };
        let devices: Result<Vec<_>, _> = (0..size).map(|_| probe::open_device(kind, &wish)).collect();
        let (devices, key) = (devices.map_err(|reason| error!(Other, "{reason}"))?, rampion_bootstrap::random()?);
        let addresses: Vec<_> = devices.iter().map(|device| device.address().to_vec()).collect();
        let finish = |(me, device)| {
            let fabric = Fabric::new(kind, device, &Settings::default(), &key, me, addresses.clone())?;
            Ok(Self::new(me, Shm::alone(me, false)?, vec![Network::Fabric(Box::new(fabric))]))
        };
        (0..).map(Peer).zip(devices).map(finish).collect()
    }
}

#[cfg(feature = "sim")]
fn on_loopback(size: u32) -> Result<Vec<Network>> {
    let (key, settings, mut opened, mut ranks) = (rampion_bootstrap::random()?, Settings::default(), vec![], vec![]);
    for me in (0..size).map(Peer) {
        let mut tcp = Box::new(Tcp::open(Site::default(), &settings, &key, me, size)?);
        ranks.push((Rc::new(Site::default()), tcp.listen(false)?));
        opened.push(tcp);
    }
    opened.iter_mut().for_each(|tcp| tcp.set_ranks(ranks.clone()));
    Ok(opened.into_iter().map(Network::Tcp).collect())
}

fn share_memory(job: &Job, peers: Vec<Peer>) -> Result<Shm> {
    if let Some(agent) = job.agent_pid() {
        rampion_os::cross_memory::admit_descendants_of(agent);
    }
    let me = peers.partition_point(|peer| peer.0 < job.rank());
    Shm::open(job.host_memory()?, peers, me, job.crowded())
}

fn open_tcp(settings: &'static Settings, key: &[u8; 32], me: Peer, size: u32) -> Result<Tcp> {
    let site = probe::within(probe::deadline(settings), || Site::probe(settings));
    Tcp::open(site.map_err(|reason| error!(Other, "{reason}"))?, settings, key, me, size)
}
