//! Finds a segment that all hosts are on, by trying.
//!
//! The hosts form a ring. One rank of each calls the next host, from each of its interfaces to each of that host's.
//! Being on one segment is transitive, so a chain of heard calls that closes the ring joins every pair.

use super::interface::{self, Interface};
use super::packet::{HEAD, Head, Keys, Purpose};
use super::socket::{Destination, Mac, Socket};
use super::{Ethernet, Segment};
use crate::offer::{Offers, Refusal};
use rampion_base::settings::{Settings, Transport};
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_bootstrap::Job;
use rampion_bootstrap::table::Entry;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

/// How long each round waits for calls, beyond the launcher's own round trip.
const ROUNDS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(100), Duration::from_millis(900)];
/// Unless the user has named Ethernet, a network that drops its frames must not slow every start.
const QUICK_ROUNDS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(1), Duration::from_millis(4)];
/// Tried too, in case a switch drops jumbo frames.
const PLAIN_MTU: usize = 1500;

/// A rank that can send and hear frames, and has yet to learn where to.
pub struct Station {
    pub(super) keys: Keys,
    pub(super) socket: Socket,
    interfaces: Vec<Interface>,
}

/// A call that got through, between these positions in the two hosts' lists of interfaces.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Call {
    from: usize,
    to: usize,
    bytes: usize,
}

impl Station {
    pub fn probe(settings: &Settings, job_key: &[u8; 32], rank: u32) -> Result<Self, String> {
        let interfaces = interface::usable(settings).map_err(|cause| format!("cannot list the interfaces: {cause}"))?;
        Self::on(interfaces, job_key, rank)
    }

    pub fn interface_names(&self) -> String {
        names(&self.interfaces)
    }

    pub(super) fn on(interfaces: Vec<Interface>, job_key: &[u8; 32], rank: u32) -> Result<Self, String> {
        let none =
            "no Ethernet interface is up and allowed; see RAMPION_INTERFACE_INCLUDE and RAMPION_INTERFACE_EXCLUDE";
        let (keys, mtu) = (Keys::new(job_key, rank), interfaces.iter().map(|it| it.mtu).max().ok_or(none)?);
        let socket = Socket::open(&keys, mtu).map_err(|cause| match cause.kind() {
            ErrorKind::PermissionDenied => "raw frames need root or the capability CAP_NET_RAW".to_owned(),
            _ => format!("cannot open a packet socket: {cause}"),
        })?;
        Ok(Self { keys, socket, interfaces })
    }

    fn call(&mut self, rank: u32, theirs: &[Interface]) {
        for (position, mine) in (0..).zip(&self.interfaces) {
            for other in theirs {
                let mtu = mine.mtu.min(other.mtu);
                for bytes in std::iter::once(mtu).chain((mtu > PLAIN_MTU).then_some(PLAIN_MTU)) {
                    let (mut packet, length) = (vec![0; bytes], (bytes - HEAD) as u16);
                    Head { sequence: position, length, ..self.keys.head_to(Purpose::RollCall, rank) }
                        .write(&mut packet);
                    self.socket.send(&Destination::new(mine.index, other.mac), std::iter::once(&packet[..]));
                }
            }
        }
    }

    fn listen(&mut self, rank: u32, heard: &mut Vec<Call>) {
        let proof = self.keys.proof(Purpose::RollCall, rank, self.keys.me);
        let read = |packet: &[u8], index: i32| {
            let (head, piece) = Head::parse(packet).filter(|(head, _)| { head.proof } == proof)?;
            let to = self.interfaces.iter().position(|it| it.index == index)?;
            Some(Call { from: head.sequence as usize, to, bytes: HEAD + piece.len() })
        };
        let capacity = self.socket.capacity();
        heard.extend(std::iter::from_fn(|| self.socket.receive(read)).take(capacity).flatten());
    }
}

/// All ranks call this, with a station if they offered one. If the hosts do not hear each other, the offers say so.
pub fn convene(
    job: &mut Job,
    mut station: Option<Station>,
    offers: &mut Offers,
    settings: &Settings,
) -> Result<Option<Ethernet>> {
    let mut callers = BTreeMap::new();
    for party in &offers.parties {
        if party.offer.refusal(Transport::Ethernet).is_none() {
            callers.entry(party.host).or_insert(party.first_rank);
        }
    }
    let (hosts, callers): (Vec<u32>, Vec<u32>) = callers.into_iter().unzip();
    let count = callers.len();
    if count < 2 {
        return Ok(None);
    }
    let mut caller = callers.iter().position(|&rank| rank == job.rank()).zip(station.as_mut());
    let lists = share(job, &callers, caller.as_ref().map_or(&[][..], |(_, station)| &station.interfaces))?;

    let (mut heard, mut outcome) = (Vec::new(), Err(0));
    for wait in if settings.transport.names(Transport::Ethernet) { ROUNDS } else { QUICK_ROUNDS } {
        if let Some((place, station)) = &mut caller {
            let next = (*place + 1) % count;
            station.call(callers[next], &lists[next]);
        }
        job.exchange(Entry::default())?;
        if let Some((place, station)) = &mut caller {
            std::thread::sleep(wait);
            station.listen(callers[(*place + count - 1) % count], &mut heard);
        }
        outcome = close_ring(&share(job, &callers, &heard)?);
        if outcome.is_ok() {
            break;
        }
    }

    let (chosen, packet_bytes) = match outcome {
        Ok(ring) => ring,
        Err(deaf) => {
            let describe = |place: usize| format!("{} ({})", job.hosts().name(hosts[place]), names(&lists[place]));
            let (from, to) = (describe((deaf + count - 1) % count), describe(deaf));
            let reason = format!("frames from {from} do not reach {to}; all hosts must be on one Ethernet segment");
            for party in &mut offers.parties {
                party.offer.refusals[Transport::Ethernet as usize].get_or_insert(Refusal::Failed(reason.clone()));
            }
            return Ok(None);
        }
    };
    let Some(station) = station else { return Ok(None) };
    let interface_of = |rank| hosts.binary_search(&job.hosts().host_of(rank)).ok().map(|at| &lists[at][chosen[at]]);
    let macs = (0..job.size()).map(|rank| interface_of(rank).map_or(Mac::default(), |it| it.mac)).collect();
    let wanted = interface_of(job.rank()).expect("this host has a caller");
    let interface = station.interfaces.iter().find(|it| (it.mac, it.index) == (wanted.mac, wanted.index));
    let interface = interface.cloned().ok_or_else(|| {
        error!(Other, "this host's first rank sends Ethernet frames on {}, which this one may not use", wanted.name)
    })?;
    Ethernet::new(station, Segment { interface, macs, packet_bytes }, settings).map(Some)
}

fn names(interfaces: &[Interface]) -> String {
    Vec::from_iter(interfaces.iter().map(|it| &*it.name)).join(", ")
}

/// Gives every rank each caller's list.
fn share<T: Serialize + DeserializeOwned>(job: &mut Job, callers: &[u32], mine: &[T]) -> Result<Vec<Vec<T>>> {
    let (table, _) = job.exchange(Entry::new([], postcard::to_stdvec(mine).expect("the list is plain data")))?;
    let read = |&rank: &u32| {
        let attempt = format_args!("rank {rank} seems to run another version of Rampion");
        postcard::from_bytes(table.own(rank)).or_fail(ErrorClass::Other, attempt)
    };
    callers.iter().map(read).collect()
}

/// From the calls that each host heard: an interface for each and the longest packet, or a host that breaks the ring.
fn close_ring(heard: &[Vec<Call>]) -> Result<(Vec<usize>, usize), usize> {
    let follow = |start: usize| {
        let (mut chosen, mut bytes) = (vec![start], usize::MAX);
        for place in (1..heard.len()).chain([0]) {
            let fits = |call: &&Call| Some(&call.from) == chosen.last() && (place != 0 || call.to == start);
            let call = heard[place].iter().filter(fits).min_by_key(|it| (it.to, usize::MAX - it.bytes)).ok_or(place)?;
            chosen.push(call.to);
            bytes = bytes.min(call.bytes);
        }
        chosen.pop();
        Ok((chosen, bytes))
    };
    let mut starts: Vec<_> = heard[1].iter().map(|call| call.from).collect();
    starts.sort();
    starts.dedup();
    starts.into_iter().map(follow).reduce(Result::or).unwrap_or(Err(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(heard: &[&[(usize, usize, usize)]]) -> Result<(Vec<usize>, usize), usize> {
        let calls = |calls: &&[_]| calls.iter().map(|&(from, to, bytes)| Call { from, to, bytes }).collect();
        close_ring(&heard.iter().map(calls).collect::<Vec<_>>())
    }

    #[test]
    fn the_ring_stays_on_a_segment_that_all_hosts_share() {
        // The first two hosts also have a faster link of their own.
        let (first, second) = ([(0, 1, 9000), (0, 1, 1500)], [(0, 0, 9000), (1, 1, 1500), (1, 1, 9000)]);
        assert_eq!(ring(&[&first, &second, &[(1, 0, 9000)]]), Ok((vec![1, 1, 0], 9000)));
        assert_eq!(ring(&[&first, &second, &[(1, 0, 1500)]]), Ok((vec![1, 1, 0], 1500)));
        assert_eq!(ring(&[&first, &second, &[]]), Err(2));
        assert_eq!(ring(&[&[], &second]), Err(0));
        assert_eq!(ring(&[&first, &[]]), Err(1));
    }
}
