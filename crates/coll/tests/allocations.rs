//! Short collectives among a few ranks of one host leave the heap alone.

use rampion_coll::{Blocks, Members, Root, Team};
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use rampion_engine::{Engine, Peer};
use rampion_transport::sim::Simulation;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Waker};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: it has this function's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: it has this function's contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

async fn one_of_each(team: &Rc<Team>) {
    let (word, root) = (Datatype::predefined(Predefined::Uint64), Root::Rank(0));
    let sum = Reducer::predefined(Operator::Sum, word).unwrap();
    let mut memory = [[1u64; 4]; 2];
    // SAFETY: each array has a word for every rank, and outlives the collectives.
    let [(one, all), (result, results)] = memory.each_mut().map(|words| unsafe {
        let start = words.as_mut_ptr().cast();
        (Buffer::new(start, 1, word).unwrap(), Blocks::even(start, 1, word, team.size()).unwrap())
    });
    team.call().barrier().await.unwrap();
    team.call().bcast(&one, root).await.unwrap();
    team.call().gather(Some(&one), &results, root).await.unwrap();
    team.call().scatter(&all, Some(&result), root).await.unwrap();
    team.call().allgather(Some(&one), &results).await.unwrap();
    team.call().alltoall(Some(&all), &results).await.unwrap();
    team.call().reduce(Some(&one), &result, &sum, root).await.unwrap();
    team.call().allreduce(Some(&one), &result, &sum).await.unwrap();
    team.call().reduce_scatter(&all, false, &result, &sum).await.unwrap();
    team.call().scan(Some(&one), &result, &sum).await.unwrap();
    team.call().exscan(Some(&one), &result, &sum).await.unwrap();
}

/// The allocations of all ranks together.
fn allocations(teams: &[Rc<Team>]) -> usize {
    let mut programs: Vec<_> = teams.iter().map(|team| Box::pin(one_of_each(team))).collect();
    let before = ALLOCATIONS.get();
    for _ in 0..10_000 {
        programs.retain_mut(|program| program.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        teams.iter().for_each(|team| _ = team.engine().progress());
        if programs.is_empty() {
            return ALLOCATIONS.get() - before;
        }
    }
    panic!("the job hangs");
}

#[test]
fn a_warm_team_allocates_nothing() {
    for ranks in 1..=4 {
        let (_simulation, transports) = Simulation::new(&vec![0; ranks], None);
        let team = |(rank, transports)| {
            Team::new(Rc::new(Engine::new(transports)), 0, rank, Members::range(Peer(0), ranks), None)
        };
        let teams: Vec<_> = transports.into_iter().enumerate().map(team).collect();
        let counts: Vec<_> = (0..100).map(|_| allocations(&teams)).collect();
        assert_eq!(counts[90..], [0; 10], "at {ranks} ranks");
    }
}
