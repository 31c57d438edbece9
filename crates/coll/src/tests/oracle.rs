//! Every algorithm gives a naive program's result.

use super::cases::{Case, KINDS, Kind};
use super::data::{Array, user_reducer, words};
use super::{Blame, World, random_hosts};
use crate::select::{Algorithm, Row};
use crate::{Blocks, Members, Neighbourhood, Root, Team};
use rampion_base::ErrorClass;
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use rampion_engine::Peer;
use std::ops::Range;
use std::rc::Rc;

/// Each algorithm of a table, and then whichever is selected.
fn choices(table: &[Row]) -> Vec<Option<Algorithm>> {
    let is_first = |&(index, row): &(usize, &Row)| table[..index].iter().all(|earlier| earlier.3 != row.3);
    table.iter().enumerate().filter(is_first).map(|(_, row)| Some(row.3)).chain([None]).collect()
}

fn check(world: &World, teams: &[Rc<Team>], case: Case, forced: Option<Algorithm>) {
    let _blame = Blame(format!("{case:?}, forced to {forced:?}"));
    teams.iter().for_each(|team| team.forced.set(forced));
    world.run(teams, |team| case.start(team)).0.into_iter().for_each(Result::unwrap);
}

fn shuffled(random: &mut fastrand::Rng, ranks: usize) -> Vec<Peer> {
    let mut peers: Vec<_> = (0..ranks as u32).map(Peer).collect();
    if random.bool() {
        random.shuffle(&mut peers);
    }
    peers
}

/// A tiered team would hand the work to subteams, so a forced algorithm runs where the ranks are together or apart.
fn check_all(seed: u64, ranks: usize, count: impl Fn(&mut fastrand::Rng, Kind) -> usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let flat: Vec<_> = (0..ranks).map(|rank| rank * (seed as usize % 2)).collect();
    for (hosts, forcing) in [(flat, true), (random_hosts(&mut random, ranks), false)] {
        let _blame = Blame(format!("seed {seed} on hosts {hosts:?}"));
        let world = World::new(&hosts, Some(seed));
        let teams = world.team(seed, &shuffled(&mut random, ranks).into_iter().collect(), None);
        for (kind, table) in KINDS {
            for forced in choices(table).into_iter().filter(|forced| forced.is_some() == forcing) {
                let count = count(&mut random, kind);
                check(&world, &teams, Case::random(&mut random, kind, count, ranks), forced);
            }
        }
    }
}

#[test]
fn short_data_at_1_to_33_ranks() {
    for seed in 0..33 * 8 {
        check_all(seed, seed as usize % 33 + 1, |random, _| [0, 1, 1, 2, 7, 17, 40, 70][random.usize(..8)]);
    }
}

#[test]
fn long_data() {
    for (seed, ranks) in (1000..).zip([2, 2, 4, 3, 6, 5]) {
        check_all(seed, ranks, |random, kind| {
            let whole = matches!(kind, Kind::Bcast | Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan);
            random.usize(132_000..150_000) / if whole { 1 } else { ranks - 1 }
        });
    }
}

#[test]
fn many_ranks() {
    for (seed, ranks) in (2001..).step_by(2).zip([64, 100, 129]) {
        check_all(seed, ranks, |random, _| random.usize(1..4));
    }
}

#[test]
fn intercommunicators() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranks = if seed == 0 { 70 } else { random.usize(2..20) };
        let hosts = random_hosts(&mut random, ranks);
        let _blame = Blame(format!("seed {seed} on hosts {hosts:?}"));
        let (world, peers) = (World::new(&hosts, Some(seed)), shuffled(&mut random, ranks));
        let (left, right) = peers.split_at(random.usize(1..ranks));
        let [left, right]: [Members; 2] = [left, right].map(|side| side.iter().copied().collect());
        let teams = [world.team(seed, &left, Some(&right)), world.team(seed, &right, Some(&left))].concat();
        for (kind, _) in KINDS.into_iter().filter(|(kind, _)| !matches!(kind, Kind::Scan | Kind::Exscan)) {
            let count = if ranks < 6 && random.bool() { 10_000 } else { random.usize(..20) };
            check(&world, &teams, Case::random(&mut random, kind, count, ranks), None);
        }
    }
}

/// A periodic dimension of one or two has the same rank on both sides, and only the direction tells the blocks apart.
#[test]
fn neighbours_on_a_grid() {
    for (seed, (width, height, periodic)) in (0..).zip([(1, 1, true), (2, 1, true), (2, 3, true), (3, 2, false)]) {
        let step = |at: usize, by, extent| Some((at + by) % extent).filter(|_| periodic || (at + by) / extent == 1);
        let beside = |rank: usize, side: usize| match side {
            0 | 1 => step(rank % width, width + 2 * side - 1, width).map(|x| rank / width * width + x),
            _ => step(rank / width, height + 2 * side - 5, height).map(|y| y * width + rank % width),
        };
        let world = World::new(&Vec::from_iter((0..width * height).map(|rank| rank / 2)), Some(seed));
        world.run(&world.everyone(), async |team| {
            let (me, mut random) = (team.rank(), fastrand::Rng::with_seed(seed));
            let sources: Vec<_> = (0..4).map(|side| beside(me, side)).collect();
            let given: Vec<_> = (0..4).map(|side| words(me as u32, side, 3)).collect();
            let arriving = |side: usize| sources[side].map_or(Vec::new(), |from| words(from as u32, side ^ 1, 3));
            let (send, receive) = (Array::new(&mut random, &given, false), Array::blank(&mut random, &given, true));
            let grid = Neighbourhood { sources: sources.clone(), destinations: sources.clone(), cartesian: true };
            team.call().neighbour_alltoall(&grid, &send.blocks(), &receive.blocks()).await.unwrap();
            receive.expect(&Vec::from_iter((0..4).map(arriving)));
        });
    }
}

/// Rank 0 has more edges than a window has steps, all to rank 1, with messages too long to leave unasked.
#[test]
fn neighbours_in_a_graph() {
    let world = World::new(&[0, 1, 2], Some(0));
    world.run(&world.everyone(), async |team| {
        let (sources, destinations) = match team.rank() {
            0 => (vec![Some(2)], vec![Some(1); 40]),
            1 => (vec![Some(0); 40], vec![]),
            _ => (vec![], vec![Some(0)]),
        };
        let (own, mut random) = ([words(team.rank() as u32, 0, 9000)], fastrand::Rng::with_seed(0));
        let expected: Vec<_> = sources.iter().map(|from| words(from.unwrap() as u32, 0, 9000)).collect();
        let (send, receive) = (Array::new(&mut random, &own, false), Array::blank(&mut random, &expected, true));
        let blocks = Blocks::repeated(send.buffer(), destinations.len());
        let graph = Neighbourhood { sources, destinations, cartesian: false };
        team.call().neighbour_alltoall(&graph, &blocks, &receive.blocks()).await.unwrap();
        receive.expect(&expected);
    });
}

#[test]
fn a_sum_of_reals_has_the_same_bits_on_every_rank_and_in_every_run() {
    let sum = Reducer::predefined(Operator::Sum, Datatype::predefined(Predefined::Double)).unwrap();
    for ranks in 2..20 {
        let hosts = random_hosts(&mut fastrand::Rng::with_seed(ranks as u64), ranks);
        for forced in choices(crate::select::ALLREDUCE) {
            let _blame = Blame(format!("{forced:?} on hosts {hosts:?}"));
            let results = [1, 2].map(|seed| {
                let world = World::new(&hosts, Some(seed));
                let program = async |team: &Rc<Team>| {
                    let spread = |word: u64| (word as i32 as f64 * 1.7f64.powi((word >> 58) as i32)).to_bits();
                    let mut data: Vec<_> = words(team.rank() as u32, 0, 50).into_iter().map(spread).collect();
                    team.forced.set(forced);
                    // SAFETY: `data` has this length and outlives the call.
                    let buffer = unsafe { Buffer::from_bytes(data.as_mut_ptr().cast(), 8 * data.len()) };
                    team.call().allreduce(None, &buffer, &sum).await.unwrap();
                    data
                };
                world.run(&world.everyone(), program).0
            });
            assert!(results.iter().flatten().all(|result| *result == results[0][0]));
        }
    }
}

/// The operation is not even associative, so any other bracketing gives another result.
#[test]
fn on_one_host_every_reduction_has_the_same_bracketing() {
    fn bracketed(size: usize, ranks: Range<usize>) -> u64 {
        if ranks.len() == 1 {
            return ranks.start as u64;
        }
        let middle = crate::split(size, ranks.clone());
        crate::derive_context(bracketed(size, ranks.start..middle), [bracketed(size, middle..ranks.end)])
    }
    let hash = user_reducer(true, |left, right| crate::derive_context(left, [right]));
    for size in 1..20 {
        let (world, expected) = (World::new(&vec![0; size], None), bracketed(size, 0..size));
        world.run(&world.everyone(), async |team| {
            let (own, mut random) = (vec![vec![team.rank() as u64]; size], fastrand::Rng::with_seed(0));
            let (send, receive) = (Array::new(&mut random, &own, false), Array::blank(&mut random, &own, false));
            let (data, into) = (send.elements(0, size), receive.elements(0, size));
            for algorithm in [Algorithm::Binomial, Algorithm::Halving, Algorithm::Ring, Algorithm::Pairwise] {
                team.forced.set(Some(algorithm));
                team.call().reduce(Some(&data), &into, &hash, Root::Rank(size / 3)).await.unwrap();
                assert!(team.rank() != size / 3 || receive.front(size) == vec![expected; size]);
                team.call().allreduce(Some(&data), &into, &hash).await.unwrap();
                assert_eq!(receive.front(size), vec![expected; size]);
                team.call().reduce_scatter(&send.blocks(), false, &receive.buffer(), &hash).await.unwrap();
                assert_eq!(receive.front(1), [expected]);
            }
        });
    }
}

#[test]
fn a_length_mismatch_names_both_ranks() {
    for (kind, _) in &KINDS[1..] {
        for counts in [[2, 3], [3, 2]] {
            let _blame = Blame(format!("{kind:?} with counts {counts:?}"));
            let world = World::new(&[0, 1], Some(0));
            let start = |team: &Rc<Team>| Box::pin(Case::plain(*kind, counts[team.rank()]).start(team)) as _;
            let results = world.attempt::<rampion_base::Result>(world.everyone().iter().map(start).collect()).0;
            let errors: Vec<_> = results.into_iter().flatten().filter_map(Result::err).collect();
            assert!(!errors.is_empty());
            for error in errors {
                let message = error.to_string();
                let words: Vec<_> = message.split(' ').filter_map(|word| word.parse::<usize>().ok()).collect();
                let [sender, sent, receiver, expected] = words[..] else { panic!("{message}") };
                assert_eq!([sent, expected], [8 * counts[sender], 8 * counts[receiver]], "{message}");
                assert_eq!(error.class(), if sent > expected { ErrorClass::Truncate } else { ErrorClass::NotSame });
            }
        }
    }
}
