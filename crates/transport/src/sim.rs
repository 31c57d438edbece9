//! A seeded network inside one process. It refuses sends, cuts frames anywhere, delays them and reorders them across
//! pairs, and it counts what an algorithm costs.

mod one_process;
mod start_up;

pub use start_up::StartUp;

use crate::Transports;
use crate::contract::{Appetite, Cursor, Header, Peer, SHORT, Sent, Sink};
use crate::network::Network;
use crate::shm::Shm;
use rampion_bootstrap::HostMap;
use rampion_datatype::Buffer;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// What one rank has sent over the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub frames: u64,
    pub bytes: u64,
}

struct Piece {
    begins: Option<(Header, usize)>,
    bytes: Vec<u8>,
    due: u64,
}

struct State {
    /// With none the network is perfect, and every frame takes exactly one round.
    mischief: Option<fastrand::Rng>,
    round: u64,
    /// By receiver, then by sender.
    in_flight: Vec<BTreeMap<Peer, VecDeque<Piece>>>,
    costs: Vec<Cost>,
}

/// The whole network.
#[derive(Clone)]
pub struct Simulation(Rc<RefCell<State>>);

impl Simulation {
    /// Makes a job whose rank `r` is on host `hosts[r]`. A host's ranks really share memory.
    pub fn new(hosts: &[usize], seed: Option<u64>) -> (Self, Vec<Transports>) {
        Self::with_crowding(hosts, seed, false)
    }

    /// As `new`, with ranks that believe that they share cores if they are `crowded`.
    pub fn with_crowding(hosts: &[usize], seed: Option<u64>, crowded: bool) -> (Self, Vec<Transports>) {
        let in_flight = hosts.iter().map(|_| BTreeMap::new()).collect();
        let (mischief, costs) = (seed.map(fastrand::Rng::with_seed), vec![Cost::default(); hosts.len()]);
        let simulation = Self(Rc::new(RefCell::new(State { mischief, round: 0, in_flight, costs })));
        let mut residents = BTreeMap::<usize, Vec<Peer>>::new();
        hosts.iter().zip(0..).for_each(|(&host, rank)| residents.entry(host).or_default().push(Peer(rank)));
        let names = residents.keys().map(usize::to_string).collect();
        let numbers: Vec<_> = hosts.iter().map(|host| residents.range(..host).count() as u32).collect();
        let map = HostMap::from_ranks(names, &numbers).expect("every host has a rank");
        let mut ranks = BTreeMap::new();
        for peers in residents.values() {
            let file = rampion_os::memory::anonymous_file().expect("a simulated host needs a descriptor");
            for (index, &me) in peers.iter().enumerate() {
                let file = file.try_clone().expect("a simulated rank needs a descriptor");
                let shm = Shm::open(file, peers.clone(), index, crowded).expect("a simulated rank needs memory");
                let network = Network::Sim(Sim { me, simulation: simulation.clone() });
                ranks.insert(me, Transports::new(me, shm, vec![network]).sharing(map.clone()));
            }
        }
        (simulation, ranks.into_values().collect())
    }

    /// Lets time pass: what was sent before now may arrive.
    pub fn next_round(&self) {
        self.0.borrow_mut().round += 1;
    }

    pub fn costs(&self) -> Vec<Cost> {
        self.0.borrow().costs.clone()
    }
}

/// One rank's end of it.
pub struct Sim {
    me: Peer,
    simulation: Simulation,
}

impl Sim {
    /// The cursor is zero until the header has gone, and then one more than the bytes that have.
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        let state = &mut *self.simulation.0.borrow_mut();
        while cursor.0 <= payload.len() {
            let sent = cursor.0.saturating_sub(1);
            let (mut len, mut due) = (payload.len() - sent, state.round + 1);
            if let Some(random) = &mut state.mischief {
                if random.u8(..5) == 0 {
                    return Sent::Retry;
                }
                len = len.min(random.usize(SHORT..=SHORT + 2 * payload.len()));
                due += random.u64(..4).pow(2);
            }
            let mut bytes = vec![0; len];
            // SAFETY: `bytes` has room for `len`.
            unsafe { payload.pack(sent, bytes.as_mut_ptr(), len) };
            let begins = (cursor.0 == 0).then_some((*header, payload.len()));
            let cost = &mut state.costs[self.me.0 as usize];
            *cost = Cost { frames: cost.frames + u64::from(begins.is_some()), bytes: cost.bytes + len as u64 };
            state.in_flight[to.0 as usize].entry(self.me).or_default().push_back(Piece { begins, bytes, due });
            cursor.0 = 1 + sent + len;
        }
        Sent::Done
    }

    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let state = &mut *self.simulation.0.borrow_mut();
        let mut delivered = false;
        state.in_flight[self.me.0 as usize].retain(|&from, pieces| {
            while let Some(piece) = pieces.pop_front_if(|piece| piece.due <= state.round) {
                let _: Appetite = match piece.begins {
                    Some((header, length)) => sink.begin(from, header, length, &piece.bytes),
                    None => sink.resume(from, &piece.bytes),
                };
                delivered = true;
            }
            !pieces.is_empty()
        });
        delivered
    }
}
