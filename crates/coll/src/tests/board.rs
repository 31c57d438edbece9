//! The collectives that go through shared memory.

use super::cases::{Case, KINDS, Kind};
use super::{Blame, Program, World, random_hosts};
use crate::shared::{CALLS_BEFORE_OPENING, Locality};
use crate::{Root, Team};
use rampion_base::{ErrorClass, Result};
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::task::{Context, Waker};

/// Two sockets of two NUMA nodes, each with four caches of eight cores.
pub fn epyc(rank: usize) -> Locality {
    Locality { numa: rank as u32 / 32, cache: rank as u32 / 8 }
}

pub fn make_busy(world: &World, teams: &[Rc<Team>], locality: impl Fn(usize) -> Locality) {
    world.run(teams, async |team| {
        (0..CALLS_BEFORE_OPENING).for_each(|_| drop(team.call()));
        team.call().open_board(locality(team.rank())).await.unwrap();
    });
    assert!(teams.iter().all(|team| team.line.board.get().is_some_and(Option::is_some)));
}

#[test]
fn overlapping_calls_agree_with_the_oracle() {
    for (seed, ranks) in (2..34).chain(2..12).enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let hosts = if seed < 32 { vec![0; ranks] } else { random_hosts(&mut random, ranks) };
        let _blame = Blame(format!("seed {seed} on hosts {hosts:?}"));
        let world = World::with_crowding(&hosts, Some(seed as u64), seed % 3 == 1);
        let case = |_| {
            let (kind, count) = (KINDS[random.usize(..KINDS.len())].0, [1, 6, 7, 40, 300][random.usize(..5)]);
            Case::random(&mut random, kind, count.min(3000 / ranks / ranks + 1), ranks)
        };
        let cases: Vec<_> = (0..if ranks < 10 { 200 } else { 50 }).map(case).collect();
        let teams = world.everyone();
        let mut programs: Vec<Program<Result>> =
            teams.iter().flat_map(|team| cases.iter().map(|case| Box::pin(case.start(team)) as _)).collect();
        random.shuffle(&mut programs);
        world.attempt(programs).0.into_iter().for_each(|result| result.expect("the job hangs").unwrap());
    }
}

#[test]
fn a_root_that_runs_ahead_overwrites_nothing() {
    for crowded in [false, true] {
        let world = World::with_crowding(&[0; 3], None, crowded);
        let teams = world.everyone();
        make_busy(&world, &teams, epyc);
        for (kind, count) in [
            (Kind::Bcast, 1),
            (Kind::Bcast, 100),
            (Kind::Reduce, 1),
            (Kind::Reduce, 30),
            (Kind::Gather, 30),
            (Kind::Scatter, 30),
        ] {
            world.run(&teams, async |team| {
                for turn in 0..300 {
                    Case { seed: turn, ..Case::plain(kind, count + turn as usize % 3) }.start(team).await.unwrap();
                }
            });
        }
    }
}

/// A reduction by slices holds two parts of a crowded stage while it asks for the third. On others, pairs trade places.
#[test]
fn long_data_goes_round_the_stage_many_times() {
    let kinds = [
        Kind::Allreduce,
        Kind::Reduce,
        Kind::Bcast,
        Kind::Gather,
        Kind::Scatter,
        Kind::Allgather,
        Kind::Alltoall,
        Kind::ReduceScatter,
    ];
    for (ranks, crowded) in [2, 3, 9].into_iter().flat_map(|ranks| [(ranks, true), (ranks, false)]) {
        let (world, mut random) = (World::with_crowding(&vec![0; ranks], None, crowded), fastrand::Rng::with_seed(1));
        let teams = world.everyone();
        make_busy(&world, &teams, epyc);
        let case = |_| {
            let (kind, count) = (kinds[random.usize(..kinds.len())], [3, 100, 255, 257, 1500][random.usize(..5)]);
            let count = if matches!(kind, Kind::Alltoall | Kind::ReduceScatter) { count / ranks + 1 } else { count };
            Case { uneven: false, ..Case::random(&mut random, kind, count, ranks) }
        };
        let cases: Vec<_> = (0..60).map(case).collect();
        world.run(&teams, async |team| {
            for case in &cases {
                case.start(team).await.unwrap();
            }
        });
    }
}

#[test]
fn sums_have_the_same_bits_on_the_board_as_by_messages() {
    async fn sum(team: &Rc<Team>, count: usize) -> Vec<u64> {
        let mut random = fastrand::Rng::with_seed(team.rank() as u64);
        let mut values: Vec<_> = (0..count).map(|_| random.f64() * 10f64.powi(random.i32(-8..8))).collect();
        // SAFETY: the values outlive the reduction.
        let buffer = unsafe { Buffer::from_bytes(values.as_mut_ptr().cast(), 8 * count) };
        let reducer = Reducer::predefined(Operator::Sum, Datatype::predefined(Predefined::Double)).unwrap();
        team.call().allreduce(None, &buffer, &reducer).await.unwrap();
        values.into_iter().map(f64::to_bits).collect()
    }
    for ranks in [3, 6, 13, 24, 45] {
        let world = World::new(&vec![0; ranks], None);
        let teams = world.everyone();
        let sums = || [4, 30, 700].map(|count| world.run(&teams, |team| sum(team, count)).0);
        let by_messages = sums();
        make_busy(&world, &teams, |rank| Locality { numa: rank as u32 / 12, cache: rank as u32 / 6 });
        assert!(sums() == by_messages, "at {ranks} ranks");
    }
}

#[test]
fn different_collectives_are_an_error_that_names_both() {
    let world = World::new(&[0; 2], None);
    let teams = world.everyone();
    make_busy(&world, &teams, epyc);
    let (results, _) = world.run(&teams, async |team| match team.rank() {
        0 => team.call().bcast_values(&mut [0u32; 3], Root::Rank(0)).await,
        _ => team.call().barrier().await,
    });
    let error = results[1].clone().unwrap_err();
    assert_eq!(error.class(), ErrorClass::NotSame);
    assert!(error.to_string().ends_with("rank 1 in a barrier, rank 0 in a broadcast of 12 bytes from rank 0"));
}

/// Watches which rank changes which line, by comparing the board before and after each rank's turn.
#[test]
fn on_128_cores_no_line_has_more_than_eight_writers_and_the_first_level_stays_in_a_cache() {
    let world = World::new(&[0; 128], None);
    let teams = world.everyone();
    make_busy(&world, &teams, epyc);
    let board = teams[0].line.board.get().unwrap().as_ref().unwrap();
    for rank in 0..128 {
        let siblings = board.shape.children(board.shape.parent(rank).unwrap());
        assert!(siblings.len() == 8 && siblings.iter().all(|sibling| epyc(sibling.seat) == epyc(rank)));
    }
    for (kind, count) in [(Kind::Barrier, 0), (Kind::Allreduce, 1), (Kind::Allreduce, 128), (Kind::Bcast, 20)] {
        let start = |team| (Box::pin(Case { verified: false, ..Case::plain(kind, count) }.start(team)), team.rank());
        let mut running: Vec<_> = teams.iter().map(start).collect();
        let (mut before, mut writers) = (board.bytes().to_vec(), HashMap::<usize, BTreeSet<usize>>::new());
        while !running.is_empty() {
            running.retain_mut(|(program, rank)| {
                let pending = program.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
                let pages = before.chunks_mut(4096).zip(board.bytes().chunks(4096)).enumerate();
                for (page, (old, new)) in pages.filter(|(_, (old, new))| old != new) {
                    for line in (0..64).filter(|line| old[64 * line..][..64] != new[64 * line..][..64]) {
                        writers.entry(64 * page + line).or_default().insert(*rank);
                    }
                    old.copy_from_slice(new);
                }
                pending
            });
        }
        let most = writers.values().map(BTreeSet::len).max();
        assert!(most.is_some_and(|most| most <= 8), "{kind:?} has a line with {most:?} writers");
    }
}
