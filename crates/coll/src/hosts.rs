//! How a team lies across hosts. Each member works it out alone, in one pass, and all get the same picture.

use crate::members::Members;
use hashbrown::HashMap;
use rampion_engine::{Engine, Peer};
use std::rc::Rc;

#[derive(Clone)]
pub enum Spread {
    OneHost,
    /// No two members share memory, or they belong to several jobs, which know nothing of each other's hosts.
    Apart,
    Tiered(Rc<Hosts>),
}

/// A team's hosts, numbered in the order of their leaders. A host's leader is its lowest rank.
pub struct Hosts {
    pub leaders: Members,
    /// The members on this host, whose number is `mine`.
    pub locals: Members,
    pub local_rank: usize,
    pub mine: usize,
    /// Whether each host holds consecutive ranks, so that host order is rank order.
    pub in_rank_order: bool,
    numbers: HashMap<u32, usize>,
}

impl Spread {
    #[cold]
    pub fn of(engine: &Engine, members: &Members) -> Self {
        Self::survey(engine, members).unwrap_or(Self::Apart)
    }

    fn survey(engine: &Engine, members: &Members) -> Option<Self> {
        let here = engine.host_of(engine.me())?;
        let is_here = |peer: &Peer| engine.host_of(*peer) == Some(here);
        if members.iter().all(|peer| is_here(&peer)) {
            return Some(Self::OneHost);
        }
        let (mut numbers, mut leaders, mut in_rank_order) = (HashMap::new(), Vec::new(), true);
        for peer in members.iter() {
            let number = *numbers.entry(engine.host_of(peer)?).or_insert(leaders.len());
            if number == leaders.len() {
                leaders.push(peer);
            }
            in_rank_order &= number == leaders.len() - 1;
        }
        if leaders.len() == members.len() {
            return Some(Self::Apart);
        }
        let (locals, leaders): (Members, _) = (members.iter().filter(is_here).collect(), leaders.into_iter().collect());
        let (local_rank, mine) = (locals.rank_of(engine.me())?, numbers[&here]);
        Some(Self::Tiered(Rc::new(Hosts { leaders, locals, local_rank, mine, in_rank_order, numbers })))
    }
}

impl Hosts {
    /// The number of a member's host.
    pub fn number_of(&self, engine: &Engine, member: Peer) -> usize {
        self.numbers[&engine.host_of(member).expect("every member of a tiered team has a host")]
    }
}
