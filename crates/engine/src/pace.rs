//! How long a wait polls and yields before it sleeps.

use rampion_transport::Transports;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Some tens of microseconds.
pub const POLLS_BEFORE_YIELDING: u32 = 4096;
/// Long enough that waking adds a few percent to a wait at most.
const TIME_BEFORE_SLEEPING: Duration = Duration::from_millis(2);
const TIME_PER_TURN: Duration = Duration::from_micros(500);

/// Notices when the core is shared with a process that does not yield back. Each yield to it costs a whole time slice,
/// whereas a sleeper that is woken goes first.
pub struct Pace {
    /// How much a wait polls before it first yields.
    pub polls: Cell<u32>,
    /// How long a wait goes on yielding. A yield that takes half of this is slow.
    patience: Duration,
    slow_yields: Cell<u8>,
    waits: Cell<u8>,
    /// It doubles for as long as yields stay slow, since each trial stalls all who wait for this rank.
    shunning: Cell<Duration>,
    shunning_until: Cell<Option<Instant>>,
}

impl Pace {
    const SHORTEST_SHUNNING: Duration = Duration::from_millis(50);
    const LONGEST_SHUNNING: Duration = Duration::from_secs(3);

    pub fn new(transports: &Transports) -> Self {
        let neighbours = transports.neighbours();
        // Among many ranks that take turns, a long yield is normal, and waking sleepers would cost far more.
        let turns = if neighbours.crowded() { transports.ranks_here() } else { 0 };
        let patience = TIME_BEFORE_SLEEPING.max(TIME_PER_TURN * turns);
        Self::with(if neighbours.crowded() { 0 } else { POLLS_BEFORE_YIELDING }, patience)
    }

    fn with(polls: u32, patience: Duration) -> Self {
        let (slow_yields, waits, shunning, shunning_until) = Default::default();
        Self { polls: Cell::new(polls), patience, slow_yields, waits, shunning, shunning_until }
    }

    /// How often a wait may yield without polling or timing. Now and then it may not, so that slow yields are noticed.
    pub fn blind_yields(&self) -> u8 {
        self.waits.set(self.waits.get().wrapping_add(1));
        let is_timed = self.slow_yields.get() > 0 || self.waits.get().is_multiple_of(16) || rampion_profile::is_on();
        if is_timed { 0 } else { 3 }
    }

    pub fn should_yield(&self, since: Instant, now: Instant) -> bool {
        now - since < self.patience && self.shunning_until.get().is_none_or(|until| now > until)
    }

    pub fn note_yield(&self, start: Instant, took: Duration) {
        let score = self.slow_yields.get();
        if took <= self.patience / 2 {
            self.slow_yields.set(score.saturating_sub(1));
            if score == 1 {
                self.shunning.take();
            }
            return;
        }
        // A yield to many busy processes counts for several. Floating point would raise flags that the program can see.
        let weight = (took.as_nanos() / (self.patience / 2).as_nanos()).clamp(4, 16) as u8;
        self.slow_yields.set(score.saturating_add(weight).min(16));
        if self.slow_yields.get() == 16 {
            self.shunning.set((2 * self.shunning.get()).clamp(Self::SHORTEST_SHUNNING, Self::LONGEST_SHUNNING));
            self.shunning_until.set(Some(start + took + self.shunning.get()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a minute, on a made-up clock, that a rank loses in yields. It waits after each 100 µs of work.
    fn share_lost(pace: &Pace, now: &mut Instant, length_of_yield: impl Fn(u32) -> Duration) -> f32 {
        let (start, mut yields, mut lost) = (*now, 0, Duration::ZERO);
        while *now - start < Duration::from_secs(60) {
            if pace.should_yield(*now, *now) {
                let took = length_of_yield(yields);
                pace.note_yield(*now, took);
                (*now, yields, lost) = (*now + took, yields + 1, lost + took);
            }
            *now += Duration::from_micros(100);
        }
        lost.div_duration_f32(*now - start)
    }

    #[test]
    fn busy_processes_get_few_yields_and_only_while_they_last() {
        let (quick, slow) = (Duration::from_micros(2), Duration::from_millis(60));
        for one_in in [1, 10] {
            let (pace, mut now) = (Pace::with(0, TIME_BEFORE_SLEEPING), Instant::now());
            let lost = share_lost(&pace, &mut now, |count| if count % one_in == 0 { slow } else { quick });
            assert!(lost < 0.05, "{lost} is lost where one yield in {one_in} is slow");
            share_lost(&pace, &mut now, |_| quick);
            pace.note_yield(now, slow);
            now += slow + 2 * Pace::SHORTEST_SHUNNING;
            assert!(pace.should_yield(now, now), "one stall long afterwards is soon forgotten");
        }
    }
}
