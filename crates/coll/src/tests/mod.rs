//! The real engine and collectives, with all ranks in one thread and the network simulated.

mod board;
mod brief;
mod cases;
mod costs;
mod data;
mod oracle;
mod order;

use crate::{Members, Team};
use rampion_engine::{Engine, Peer};
use rampion_transport::sim::Simulation;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

type Program<'a, T = ()> = Pin<Box<dyn Future<Output = T> + 'a>>;

struct World {
    simulation: Simulation,
    engines: Vec<Rc<Engine>>,
}

impl World {
    /// Without a seed, every message takes one round.
    fn new(hosts: &[usize], seed: Option<u64>) -> Self {
        Self::with_crowding(hosts, seed, false)
    }

    fn with_crowding(hosts: &[usize], seed: Option<u64>, crowded: bool) -> Self {
        // Every simulated rank holds a descriptor.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
        let (simulation, transports) = Simulation::with_crowding(hosts, seed, crowded);
        Self { simulation, engines: transports.into_iter().map(|rank| Rc::new(Engine::new(rank))).collect() }
    }

    /// Each member's view of a team, in rank order.
    fn team(&self, context: u64, members: &Members, remote: Option<&Members>) -> Vec<Rc<Team>> {
        let view = |(rank, peer): (usize, Peer)| {
            Team::new(self.engines[peer.0 as usize].clone(), context, rank, members.clone(), remote.cloned())
        };
        members.iter().enumerate().map(view).collect()
    }

    fn everyone(&self) -> Vec<Rc<Team>> {
        self.team(0, &Members::range(Peer(0), self.engines.len()), None)
    }

    /// Runs programs until they end or the job hangs. Returns the results, and the rounds that they took.
    fn attempt<T>(&self, mut programs: Vec<Program<T>>) -> (Vec<Option<T>>, usize) {
        const LONGER_THAN_ANY_DELAY: usize = 50;
        let mut results: Vec<_> = programs.iter().map(|_| None).collect();
        let (mut rounds, mut idle) = (0, 0);
        loop {
            for (program, result) in programs.iter_mut().zip(&mut results).filter(|(_, result)| result.is_none()) {
                if let Poll::Ready(value) = program.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    *result = Some(value);
                }
            }
            if results.iter().all(Option::is_some) || idle > LONGER_THAN_ANY_DELAY {
                return (results, rounds);
            }
            self.simulation.next_round();
            let moved = self.engines.iter().fold(false, |moved, engine| moved | engine.progress());
            (rounds, idle) = (rounds + 1, if moved { 0 } else { idle + 1 });
        }
    }

    fn run<'a, T, F>(&self, teams: &'a [Rc<Team>], program: impl Fn(&'a Rc<Team>) -> F) -> (Vec<T>, usize)
    where
        F: Future<Output = T> + 'a,
    {
        let (results, rounds) = self.attempt(teams.iter().map(|team| Box::pin(program(team)) as _).collect());
        (results.into_iter().map(|result| result.expect("the job hangs")).collect(), rounds)
    }
}

/// One host, a host each, blocks, a cycle, or anything at all.
fn random_hosts(random: &mut fastrand::Rng, ranks: usize) -> Vec<usize> {
    let (kind, some) = (random.u8(..5), random.usize(2..7));
    let host = |rank| match kind {
        0 => 0,
        1 => rank,
        2 => rank / some,
        3 => rank % some,
        _ => random.usize(..some),
    };
    (0..ranks).map(host).collect()
}

/// Says what was running if a test fails.
struct Blame(String);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("while running {}", self.0);
        }
    }
}
