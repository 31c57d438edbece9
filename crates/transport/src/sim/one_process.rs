//! Jobs on the real networks whose ranks all live in one process, for tests.

use crate::ethernet::Ethernet;
use crate::fabric::Fabric;
use crate::fabric::device::Wish;
use crate::network::{Network, Networks};
use crate::shm::Shm;
use crate::tcp::{Site, Tcp};
use crate::{Peer, Transports, probe};
use rampion_base::settings::{Settings, Transport};
use rampion_base::{Result, error};

impl Transports {
    /// A job whose ranks talk by TCP.
    pub fn over_loopback(size: u32) -> Result<Vec<Self>> {
        let finish = |(me, tcp)| Ok(Self::new(me, Shm::alone(me, false)?, vec![tcp]));
        (0..).map(Peer).zip(on_loopback(size)?).map(finish).collect()
    }

    /// The same, by raw Ethernet, with a rank on each of these interfaces.
    pub fn over_ethernet(interfaces: &[String]) -> Result<Vec<Self>> {
        let finish = |(me, it)| Ok(Self::new(me, Shm::alone(me, false)?, vec![Network::Ethernet(Box::new(it))]));
        (0..).map(Peer).zip(Ethernet::on_interfaces(interfaces)?).map(finish).collect()
    }

    /// The same, with bulk data by TCP.
    pub fn over_ethernet_and_loopback(interfaces: &[String]) -> Result<Vec<Self>> {
        let (size, stations) = (interfaces.len(), Ethernet::on_interfaces(interfaces)?);
        let finish = |(me, (ethernet, tcp))| {
            let networks = Networks::new(vec![Network::Ethernet(Box::new(ethernet)), tcp], vec![0; size]);
            Ok(Self { networks: networks.braided(vec![true; size]), ..Self::new(me, Shm::alone(me, false)?, vec![]) })
        };
        (0..).map(Peer).zip(stations.into_iter().zip(on_loopback(size as u32)?)).map(finish).collect()
    }

    /// The same, by one of libfabric's providers or by some of UCX's transports.
    pub fn over_fabric(kind: Transport, drivers: &str, size: u32) -> Result<Vec<Self>> {
        let (drivers, addresses) = (Some(drivers.to_owned()), vec![std::net::Ipv4Addr::LOCALHOST.into()]);
        let wish = Wish { drivers, hardware: false, sockets: true, addresses };
        let devices: Result<Vec<_>, _> = (0..size).map(|_| probe::open_device(kind, &wish)).collect();
        let (devices, key) = (devices.map_err(|reason| error!(Other, "{reason}"))?, rampion_bootstrap::random()?);
        let addresses: Vec<_> = devices.iter().map(|device| device.facts().address.clone()).collect();
        let finish = |(me, device)| {
            let addresses = addresses.clone();
            let address_of = move |rank: Peer| addresses[rank.0 as usize].clone();
            let fabric = Fabric::new(kind, device, &Settings::default(), &key, me, size, address_of)?;
            Ok(Self::new(me, Shm::alone(me, false)?, vec![Network::Fabric(Box::new(fabric))]))
        };
        (0..).map(Peer).zip(devices).map(finish).collect()
    }
}

fn on_loopback(size: u32) -> Result<Vec<Network>> {
    let (key, settings, mut opened, mut ranks) = (rampion_bootstrap::random()?, Settings::default(), vec![], vec![]);
    for me in (0..size).map(Peer) {
        let mut tcp = Box::new(Tcp::open(Site::default(), &settings, &key, me, size)?);
        ranks.push(tcp.listen(false)?);
        opened.push(tcp);
    }
    let locate = move |rank: Peer| Some((Site::default(), ranks[rank.0 as usize]));
    opened.iter_mut().for_each(|tcp| tcp.set_ranks(Box::new(locate.clone())));
    Ok(opened.into_iter().map(Network::Tcp).collect())
}
