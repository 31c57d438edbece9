//! When collectives may start and end.

use super::cases::{Case, KINDS, Kind};
use super::{Blame, Program, World, random_hosts};
use rampion_base::Result;

#[test]
fn nobody_leaves_a_barrier_before_the_last_rank_comes() {
    for ranks in 2..34 {
        let mut random = fastrand::Rng::with_seed(ranks as u64);
        let (hosts, late) = (random_hosts(&mut random, ranks), random.usize(..ranks));
        let world = World::new(&hosts, Some(0));
        let mut teams = world.everyone();
        teams.remove(late);
        let left = world.attempt(teams.iter().map(|team| Box::pin(team.call().barrier()) as _).collect()).0;
        assert!(left.iter().all(Option::is_none), "rank {late} is late on hosts {hosts:?}");
    }
}

#[test]
fn overlapping_calls_may_be_polled_in_any_order() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranks = random.usize(2..14);
        let hosts = random_hosts(&mut random, ranks);
        let _blame = Blame(format!("seed {seed} on hosts {hosts:?}"));
        let world = World::new(&hosts, Some(seed));
        let kinds: Vec<Kind> = (0..12).map(|_| KINDS[random.usize(..KINDS.len())].0).collect();
        let cases: Vec<_> = kinds.into_iter().map(|kind| Case::random(&mut random, kind, 5, ranks)).collect();
        let mut programs = Vec::<Program<Result>>::new();
        for team in world.everyone() {
            // Persistent collectives are made in order, and each rank starts them in an order of its own.
            let mut persistent: Vec<_> = cases[..4].iter().map(|case| (case, team.persistent())).collect();
            for case in &cases[4..] {
                programs.push(Box::pin(case.start(&team)));
                random.shuffle(&mut persistent);
                programs.extend(persistent.iter().map(|(case, team)| Box::pin(case.start(team)) as _));
            }
        }
        random.shuffle(&mut programs);
        world.attempt(programs).0.into_iter().for_each(|result| result.expect("the job hangs").unwrap());
    }
}
