//! The blocking collectives that skip the future.
//!
//! Such a rank does not return until it is done, so the others take their turns inside its wait, from a task of its
//! engine. One of them may block in its turn. That is sound for one call, in which a rank publishes before it waits.

use super::board::{epyc, make_busy};
use super::cases::{Case, Kind};
use super::{Blame, Program, World};
use crate::Team;
use rampion_engine::{Status, until};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Waker};

const KINDS: [Kind; 8] = [
    Kind::Barrier,
    Kind::Bcast,
    Kind::Gather,
    Kind::Scatter,
    Kind::Reduce,
    Kind::Allreduce,
    Kind::Allgather,
    Kind::Alltoall,
];

/// The programs that are running. One that is borrowed is further out on the stack.
#[derive(Default)]
struct Turns {
    programs: RefCell<Vec<RefCell<Option<Program<'static>>>>>,
    taken: Cell<usize>,
}

impl Turns {
    fn among(teams: &[Rc<Team>]) -> Rc<Self> {
        let turns = Rc::new(Self::default());
        for engine in teams.iter().map(|team| team.engine()) {
            let (turns, waiter) = (Rc::downgrade(&turns), Rc::downgrade(engine));
            // Stirring keeps a crowded rank from giving its core away.
            let serve =
                move || turns.upgrade().zip(waiter.upgrade()).map(|(turns, waiter)| (turns.take(), waiter.stir()));
            engine.detach(engine.spawn(async move {
                until(|| serve().is_none()).await;
                Ok(Status::EMPTY)
            }));
        }
        turns
    }

    /// Polls each program that can be, and returns whether all have ended.
    fn take(&self) -> bool {
        assert!(self.taken.replace(self.taken.get() + 1) < 2000, "the job hangs");
        let (context, mut ended) = (&mut Context::from_waker(Waker::noop()), true);
        for program in self.programs.borrow().iter() {
            ended &= program.try_borrow_mut().is_ok_and(|mut program| {
                program.take_if(|program| program.as_mut().poll(context).is_ready());
                program.is_none()
            });
        }
        ended
    }

    fn run(&self, programs: Vec<Program<'static>>) {
        self.programs.replace(programs.into_iter().map(|program| RefCell::new(Some(program))).collect());
        self.taken.set(0);
        while !self.take() {}
    }
}

/// Makes these calls in order, and counts those that were brief.
fn program(team: &Rc<Team>, cases: &[Case], blocks: bool, briefs: &Rc<Cell<usize>>) -> Program<'static> {
    let (team, cases, briefs) = (team.clone(), cases.to_vec(), briefs.clone());
    Box::pin(async move {
        for case in cases {
            if blocks { case.start_briefly(&team).await } else { case.start(&team).await }.unwrap();
            briefs.update(|count| count + usize::from(team.latest_call_is_stamped()));
        }
    })
}

fn short_case(random: &mut fastrand::Rng, kind: Kind, ranks: usize) -> Case {
    let count = if kind == Kind::Alltoall { 1 } else { [1, 6, 7, 16][random.usize(..4)] };
    Case { uneven: kind == Kind::Allgather && random.bool(), ..Case::random(random, kind, count, ranks) }
}

#[test]
fn brief_and_general_ranks_meet_in_any_order() {
    for (ranks, crowded) in [(2, false), (2, true), (3, true), (8, false), (9, true), (16, false)] {
        let (world, mut random) = (World::with_crowding(&vec![0; ranks], None, crowded), fastrand::Rng::with_seed(2));
        let teams = world.everyone();
        make_busy(&world, &teams, epyc);
        let turns = Turns::among(&teams);
        for kind in KINDS {
            let briefs = Rc::default();
            for _ in 0..60 {
                let case = short_case(&mut random, kind, ranks);
                let _blame = Blame(format!("{case:?} at {ranks} ranks"));
                let mut programs: Vec<_> =
                    teams.iter().map(|team| program(team, &[case], random.u8(..4) > 0, &briefs)).collect();
                random.shuffle(&mut programs);
                turns.run(programs);
            }
            assert!(briefs.get() > 0, "no {kind:?} was brief at {ranks} ranks");
        }
    }
}

#[test]
fn a_brief_rank_that_runs_ahead_overwrites_nothing() {
    for (kind, crowded) in [(Kind::Bcast, false), (Kind::Bcast, true), (Kind::Reduce, false), (Kind::Reduce, true)] {
        let world = World::with_crowding(&[0; 3], None, crowded);
        let (mut teams, briefs) = (world.everyone(), Rc::default());
        make_busy(&world, &teams, epyc);
        let cases: Vec<_> =
            (0..600).map(|seed| Case { seed, ..Case::plain(kind, [1, 16, 16][seed as usize % 3]) }).collect();
        // The first to run only gives, and so waits for nobody until the cells or the stage are full.
        teams.rotate_left(usize::from(kind == Kind::Reduce));
        let programs = teams.iter().enumerate().map(|(place, team)| program(team, &cases, place == 0, &briefs));
        Turns::among(&teams).run(programs.collect());
        assert!(briefs.get() > 100);
    }
}
