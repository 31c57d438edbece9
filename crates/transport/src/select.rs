//! Opens the transports that a job needs, and picks the best for each pair of ranks.
//!
//! Each rank probes and opens by itself, one exchange tells all ranks what all have, and all then apply the same rule.

use crate::network::{Network, Networks};
use crate::offer::{Offer, Offers, Party, Refusal};
use crate::shm::Shm;
use crate::tcp::{Site, Tcp};
use crate::{Peer, Transports, explain};
use rampion_base::settings::{self, Settings, Transport};
use rampion_base::{Result, ensure, error};
use rampion_bootstrap::Job;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

const PROBE_DEADLINE: Duration = Duration::from_secs(20);

impl Transports {
    pub fn open(job: &mut Job) -> Result<Self> {
        let (settings, me) = (settings::get(), Peer(job.rank()));
        let mut offer = Offer { refusals: Transport::ALL.map(|it| refusal(it, settings)), ..Offer::default() };
        if job.size() == 1 {
            return Ok(Self::new(me, Shm::alone(me, false)?, Vec::new()));
        }
        if job.hosts().count() == 1 && offer.refusal(Transport::Shm).is_none() {
            if settings.explain && me.0 == 0 {
                let name = job.hosts().name(0).to_owned();
                job.notice(&explain::report(&[Party { host: 0, name, offer, ranks: job.size() }]));
            }
            let shm = share_memory(job, (0..job.size()).map(Peer).collect())?;
            return Ok(Self::new(me, shm, Vec::new()).sharing(job.hosts().clone()));
        }

        let mut tcp = None;
        if offer.refusal(Transport::Tcp).is_none() {
            match open_tcp(job, settings).and_then(|mut tcp| Ok((tcp.listen(job.hosts().count() > 1)?, tcp))) {
                Ok(opened) => (offer.site, tcp) = (opened.1.site().clone(), Some(opened)),
                Err(cause) => offer.refusals[Transport::Tcp as usize] = Some(Refusal::Failed(cause.to_string())),
            }
        }
        offer.hardware = probe(PROBE_DEADLINE, || Ok(fast_hardware(Path::new("/sys/class")))).unwrap_or_default();
        let table = job.exchange(&offer.encode(tcp.as_ref().map_or(0, |(port, _)| *port)))?;
        ensure!(table.len() == job.size() as usize, Intern, "the launcher's table does not list every rank");
        let Offers { parties, ranks } = Offers::decode(&table, job.hosts())?;

        let mine = &parties[ranks[me.0 as usize].0];
        // A rank always reaches itself.
        let best = |party: &Party| match std::ptr::eq(party, mine) && party.ranks == 1 {
            true => Ok(Transport::Shm),
            false => mine.best_to(party),
        };
        let chosen = parties.iter().map(best).collect::<Result<Vec<_>>>()?;
        if me.0 == 0 {
            let report = settings.explain.then(|| explain::report(&parties));
            report.into_iter().chain(explain::fall(&parties)).for_each(|text| job.notice(&text));
        }

        let mut networks = Vec::new();
        if let Some((_, mut tcp)) = tcp.filter(|_| chosen.contains(&Transport::Tcp)) {
            let sites: Vec<_> = parties.iter().map(|party| Rc::new(party.offer.site.clone())).collect();
            tcp.set_ranks(ranks.iter().map(|&(party, port)| (sites[party].clone(), port)).collect());
            networks.push(Network::Tcp(Box::new(tcp)));
        }
        let route = |&(party, _): &(usize, u16)| networks.iter().position(|it| it.kind() == Some(chosen[party]));
        let routes = ranks.iter().map(|rank| route(rank).unwrap_or(0) as u8).collect();

        let shares = |party: &Party| party.offer.refusal(Transport::Shm).is_none();
        let neighbours = (0..).zip(&ranks).filter(|(_, (party, _))| chosen[*party] == Transport::Shm);
        let shm = match shares(mine) {
            true => share_memory(job, neighbours.map(|(rank, _)| Peer(rank)).collect())?,
            false => Shm::alone(me, job.crowded())?,
        };
        let transports = Self { networks: Networks::new(networks, routes), ..Self::new(me, shm, Vec::new()) };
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
        self.networks.tcp(|| match refusal(Transport::Tcp, settings::get()) {
            None => open_tcp(job, settings::get()),
            Some(refusal) => Err(error!(Other, "other jobs are reached by TCP, which is {refusal}")),
        })
    }

    /// A job whose ranks all live in this process and talk by TCP.
    #[cfg(feature = "sim")]
    pub fn over_loopback(size: u32) -> Result<Vec<Self>> {
        let (key, settings, mut opened, mut ranks) =
            (rampion_bootstrap::random()?, Settings::default(), vec![], vec![]);
        for me in (0..size).map(Peer) {
            let mut tcp = Tcp::open(Site::default(), &settings, &key, me, size)?;
            ranks.push((Rc::new(Site::default()), tcp.listen(false)?));
            opened.push((me, tcp));
        }
        let finish = |(me, mut tcp): (Peer, Tcp)| {
            tcp.set_ranks(ranks.clone());
            Ok(Self::new(me, Shm::alone(me, false)?, vec![Network::Tcp(Box::new(tcp))]))
        };
        opened.into_iter().map(finish).collect()
    }
}

/// Why a transport is not even probed.
fn refusal(transport: Transport, settings: &Settings) -> Option<Refusal> {
    match transport {
        _ if !settings.transport.allows(transport) => Some(Refusal::Excluded),
        Transport::Shm | Transport::Tcp => None,
        Transport::Ethernet | Transport::Ofi | Transport::Ucx => Some(Refusal::Unsupported),
    }
}

fn share_memory(job: &Job, peers: Vec<Peer>) -> Result<Shm> {
    if let Some(agent) = job.agent_pid() {
        rampion_os::cross_memory::admit_descendants_of(agent);
    }
    let me = peers.partition_point(|peer| peer.0 < job.rank());
    Shm::open(job.host_memory()?, peers, me, job.crowded())
}

fn open_tcp(job: &Job, settings: &'static Settings) -> Result<Tcp> {
    let site = probe(PROBE_DEADLINE, || Site::probe(settings)).map_err(|reason| error!(Other, "{reason}"))?;
    Tcp::open(site, settings, job.key(), Peer(job.rank()), job.size())
}

/// Runs a probe on a thread of its own, which is left behind if a driver hangs it.
fn probe<T: Send + 'static>(
    deadline: Duration,
    look: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    rampion_os::thread::spawn_unsignalled("rampion-probe", move || drop(sender.send(look())))
        .map_err(|cause| format!("cannot start a thread to probe it: {cause}"))?;
    receiver.recv_timeout(deadline).map_err(|_| format!("its probe gave no answer in {} s", deadline.as_secs()))?
}

/// The RDMA devices with an active port (InfiniBand, RoCE, Omni-Path, EFA, usNIC), and Slingshot's.
fn fast_hardware(classes: &Path) -> Vec<String> {
    let list = |directory: &Path| std::fs::read_dir(directory).into_iter().flatten().flatten();
    let is_active = |port: std::fs::DirEntry| {
        std::fs::read_to_string(port.path().join("state")).is_ok_and(|state| state.trim().ends_with(" ACTIVE"))
    };
    let rdma = list(&classes.join("infiniband")).filter(|device| list(&device.path().join("ports")).any(is_active));
    let devices = rdma.chain(list(&classes.join("cxi")));
    let mut names: Vec<_> = devices.map(|device| device.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_that_hangs_is_a_refusal() {
        let (_release, never) = mpsc::channel::<()>();
        let outcome = probe(Duration::from_millis(10), move || Ok(never.recv().is_ok()));
        assert!(outcome.unwrap_err().contains("no answer"));
    }

    #[test]
    fn only_hardware_that_is_up_counts() {
        let classes = std::env::temp_dir().join(format!("rampion-classes-{}", std::process::id()));
        for (device, state) in [("mlx5_0", "1: DOWN\n"), ("mlx5_1", "4: ACTIVE\n")] {
            let port = classes.join("infiniband").join(device).join("ports/1");
            std::fs::create_dir_all(&port).and_then(|()| std::fs::write(port.join("state"), state)).unwrap();
        }
        let found = fast_hardware(&classes);
        std::fs::remove_dir_all(classes).unwrap();
        assert_eq!(found, ["mlx5_1"]);
    }
}
