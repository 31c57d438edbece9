//! Each algorithm costs no more than it says.

use super::cases::{Case, Kind};
use super::{Blame, World};
use crate::call::WINDOW;
use crate::select::Algorithm::{self, *};
use crate::{Blocks, Root};
use rampion_datatype::Buffer;

/// The rounds, the most bytes that one rank sent over the network, and how many ranks used it.
fn measure(world: &World, context: u64, case: Case, forced: Option<Algorithm>) -> (usize, usize, usize) {
    let teams: Vec<_> = world.everyone().iter().map(|team| team.duplicate(context)).collect();
    teams.iter().for_each(|team| team.forced.set(forced));
    let before = world.simulation.costs();
    let (results, rounds) = world.run(&teams, |team| case.start(team));
    results.into_iter().for_each(Result::unwrap);
    let sent = world.simulation.costs().into_iter().zip(before).filter(|(after, before)| after != before);
    let sent: Vec<_> = sent.map(|(after, before)| (after.bytes - before.bytes) as usize).collect();
    (rounds, sent.iter().copied().max().unwrap_or(0), sent.len())
}

/// Each row has a collective, an algorithm, the words in a block, and the rounds and words that it may take.
fn hold_to(ranks: usize, rows: &[(Kind, Algorithm, usize, usize, usize)]) {
    let world = World::new(&Vec::from_iter(0..ranks), None);
    for (context, &(kind, algorithm, count, most_rounds, most_words)) in (1..).zip(rows) {
        let _blame = Blame(format!("{kind:?} by {algorithm:?} at {ranks} ranks"));
        let (rounds, bytes, _) =
            measure(&world, context, Case { verified: false, ..Case::plain(kind, count) }, Some(algorithm));
        assert!(rounds <= most_rounds && bytes <= 8 * most_words, "{rounds} rounds and {bytes} bytes");
    }
}

const P: usize = 1024;
const LOG: usize = 10;

#[test]
fn trees_and_hypercubes_at_1024_ranks() {
    let rows = [
        (Kind::Barrier, Doubling, 0, LOG, 0),
        (Kind::Bcast, Binomial, 1, LOG, LOG),
        (Kind::Bcast, ScatterAllgather, P, 2 * LOG, 2 * P),
        (Kind::Gather, Binomial, 1, LOG, P / 2),
        (Kind::Gather, Linear, 1, 1, 1),
        (Kind::Scatter, Binomial, 1, LOG, P),
        (Kind::Scatter, Linear, 1, 1, P),
        (Kind::Allgather, Doubling, 1, LOG, P),
        (Kind::Allgather, Bruck, 1, LOG, P),
        (Kind::Alltoall, Bruck, 1, LOG, P / 2 * LOG),
        (Kind::Reduce, Binomial, 1, LOG, 1),
        (Kind::Reduce, Halving, P, 2 * LOG, P + P / 2),
        (Kind::Allreduce, Doubling, 1, LOG, LOG),
        (Kind::Allreduce, Halving, P, 2 * LOG, 2 * P),
        (Kind::ReduceScatter, Halving, 1, LOG + 1, P + 2),
        (Kind::Scan, Doubling, 1, LOG, LOG),
        (Kind::Exscan, Doubling, 1, LOG + 1, LOG + 1),
        (Kind::Scan, Chain, 1, P - 1, 1),
    ];
    hold_to(P, &rows);
}

/// Several of these send `p * p` messages, so they run at fewer ranks.
#[test]
fn rings_and_shared_seats_at_200_ranks() {
    let (p, log) = (200usize, 8);
    let rows = [
        (Kind::Allgather, Ring, 1, p - 1, p),
        (Kind::Allgather, Bruck, 1, log, p),
        (Kind::Alltoall, Pairwise, 1, (p - 1).div_ceil(WINDOW), p),
        (Kind::Reduce, Binomial, 1, log, 1),
        (Kind::Allreduce, Doubling, 1, log + 1, log),
        (Kind::Allreduce, Halving, 128, 2 * log, 3 * 128),
        (Kind::Allreduce, Ring, p, 2 * (p - 1), 2 * p),
        (Kind::ReduceScatter, Halving, 1, log + 1, p + 2),
        (Kind::ReduceScatter, Pairwise, 1, p - 1, p),
    ];
    hold_to(p, &rows);
}

#[test]
fn only_leaders_use_the_network() {
    let (hosts, log) = (64, 6);
    for host_of in [|rank| rank / 16, |rank| rank % 64] {
        let world = World::new(&Vec::from_iter((0..P).map(host_of)), None);
        let rows =
            [(Kind::Barrier, 0), (Kind::Bcast, log), (Kind::Reduce, 1), (Kind::Allreduce, log), (Kind::Allgather, P)];
        for (context, (kind, most_words)) in (1..).zip(rows) {
            let (_, bytes, senders) = measure(&world, context, Case::plain(kind, 1), None);
            assert!(senders <= hosts && bytes <= 8 * most_words, "{kind:?}: {senders} ranks sent, one {bytes} bytes");
        }
    }
}

/// A blocking call has its future on the stack, and a nonblocking one copies it.
#[test]
fn futures_are_small() {
    let (world, reducer, data) = (World::new(&[0], None), super::data::reducer(true), Buffer::EMPTY);
    let (team, blocks, root) = (&world.everyone()[0], Blocks::NONE, Root::Rank(0));
    let sizes = [
        size_of_val(&team.call().barrier()),
        size_of_val(&team.call().bcast(&data, root)),
        size_of_val(&team.call().gather(None, &blocks, root)),
        size_of_val(&team.call().scatter(&blocks, None, root)),
        size_of_val(&team.call().allgather(None, &blocks)),
        size_of_val(&team.call().alltoall(None, &blocks)),
        size_of_val(&team.call().reduce(None, &data, &reducer, root)),
        size_of_val(&team.call().allreduce(None, &data, &reducer)),
        size_of_val(&team.call().reduce_scatter(&blocks, false, &data, &reducer)),
        size_of_val(&team.call().scan(None, &data, &reducer)),
    ];
    assert!(sizes.iter().all(|&size| size <= 1024), "{sizes:?}");
}
