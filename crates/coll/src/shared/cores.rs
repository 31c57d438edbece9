//! Which ranks of a crowded board share a core.
//!
//! The last of a core's ranks to reach a round has nobody to yield to: the others wait for the same thing. If it waits
//! where it is, the round costs the core one context switch fewer. All of this is a hint, so a stale count does no harm.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Cores that share an entry seldom seem complete, so their ranks just yield.
const ENTRIES: usize = 32;
/// Among more ranks than this, one switch is not worth the counting. They look again after so many rounds.
const MOST_RESIDENTS: u32 = 4;
const ROUNDS_OF_REST: u64 = 64;

#[derive(Default)]
#[repr(C, align(64))]
struct Core {
    /// How many ranks were last seen on it.
    residents: AtomicU32,
    /// The latest round that one of them has reached, and how many have.
    round: AtomicU32,
    arrivals: AtomicU32,
}

/// In shared memory.
#[derive(Default)]
#[repr(transparent)]
pub struct Cores([Core; ENTRIES]);

impl Cores {
    pub fn clear(&self) {
        let counts = self.0.iter().flat_map(|Core { residents, round, arrivals }| [residents, round, arrivals]);
        counts.for_each(|count| count.store(0, Relaxed));
    }
}

/// One rank's view.
#[derive(Default)]
pub struct Residence {
    entry: Cell<Option<usize>>,
    /// The latest round that this rank was the last of its core to reach.
    completed: Cell<u64>,
    rests_until: Cell<u64>,
}

impl Residence {
    #[inline(always)]
    pub fn arrive(&self, cores: &Cores, cpu: impl FnOnce() -> usize, round: u64) {
        if round >= self.rests_until.get() {
            self.count(cores, cpu(), round);
        }
    }

    #[inline(never)]
    fn count(&self, Cores(cores): &Cores, cpu: usize, round: u64) {
        let (core, before) = (&cores[cpu % ENTRIES], self.entry.replace(Some(cpu % ENTRIES)));
        if before != self.entry.get() {
            before.inspect(|&entry| _ = cores[entry].residents.fetch_sub(1, Relaxed));
            core.residents.fetch_add(1, Relaxed);
        }
        let arrivals = if core.round.load(Relaxed) == round as u32 { core.arrivals.load(Relaxed) + 1 } else { 1 };
        core.round.store(round as u32, Relaxed);
        core.arrivals.store(arrivals, Relaxed);
        match core.residents.load(Relaxed) {
            residents if residents > MOST_RESIDENTS => self.rests_until.set(round + ROUNDS_OF_REST),
            residents if residents == arrivals => self.completed.set(round),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn is_last(&self, round: u64) -> bool {
        self.completed.get() == round
    }
}

#[test]
fn only_the_last_rank_on_each_core_is_last_even_after_a_move() {
    let (cores, ranks) = (Cores::default(), <[Residence; 5]>::default());
    let last_in = |round, cpus: [usize; 5]| {
        ranks.iter().zip(cpus).for_each(|(rank, cpu)| rank.arrive(&cores, || cpu, round));
        ranks.each_ref().map(|rank| rank.is_last(round))
    };
    last_in(1, [0, 1, 0, 1, 0]);
    assert_eq!(last_in(2, [0, 1, 0, 1, 0]), [false, false, false, true, true]);
    last_in(3, [0, 1, 1, 1, 7]);
    assert_eq!(last_in(4, [0, 1, 1, 1, 7]), [true, false, false, true, true]);
}
