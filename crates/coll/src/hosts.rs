//! How a team lies across hosts. Each member works it out alone, and all get the same picture. That takes a step for
//! each stretch of ranks on one host, so under the usual placement it follows the hosts and not the ranks.

use crate::members::Members;
use hashbrown::HashMap;
use rampion_engine::{Engine, Peer};
use std::ops::Range;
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
        if stretches(engine, members).all(|stretch| stretch.is_some_and(|(host, _)| host == here)) {
            return Some(Self::OneHost);
        }
        let (mut numbers, mut leaders, mut locals, mut in_rank_order) = (HashMap::new(), Vec::new(), Vec::new(), true);
        for stretch in stretches(engine, members) {
            let (host, ranks) = stretch?;
            let number = *numbers.entry(host).or_insert(leaders.len());
            if number == leaders.len() {
                leaders.push(members.peer(ranks.start));
            }
            if host == here {
                locals.extend(ranks.map(|rank| members.peer(rank)));
            }
            in_rank_order &= number == leaders.len() - 1;
        }
        if leaders.len() == members.len() {
            return Some(Self::Apart);
        }
        let [locals, leaders] = [locals, leaders].map(Members::from_iter);
        let (local_rank, mine) = (locals.rank_of(engine.me())?, numbers[&here]);
        Some(Self::Tiered(Rc::new(Hosts { leaders, locals, local_rank, mine, in_rank_order, numbers })))
    }
}

/// Cuts the ranks into stretches that are each on one host. A rank that has no host gives nothing.
fn stretches<'a>(engine: &'a Engine, members: &'a Members) -> impl Iterator<Item = Option<(u32, Range<usize>)>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let first = Some(next).filter(|&first| first < members.len())?;
        let run = engine.run_around(members.peer(first));
        next = run.clone().map_or(first + 1, |(_, peers)| members.next_outside(first, peers));
        Some(run.map(|(host, _)| (host, first..next)))
    })
}

impl Hosts {
    /// The number of a member's host.
    pub fn number_of(&self, engine: &Engine, member: Peer) -> usize {
        self.numbers[&engine.host_of(member).expect("every member of a tiered team has a host")]
    }
}
