//! Polling a line that another core is about to write.
//!
//! A look that comes too soon takes the line from its writer, who must fetch it back: the news then takes two crossings
//! between the cores. So the writer stores the line and then some *spares*, and the reader looks at each spare once, the
//! last first, before it polls the line. News that comes within so many crossings finds a line that is still its
//! writer's, and takes one.

/// With their line they are as many as [`shuffle`] has values.
pub const SPARES: u64 = 3;

/// 1 if a look has missed, else 0. An address that depends on it is not loaded until that look is over.
#[inline(always)]
pub fn misses<T: PartialEq>(seen: T, wanted: T) -> u64 {
    (std::hint::black_box(seen) != wanted).into()
}

/// Which of `lines`, a power of two, has this turn. Near turns are far apart, since a reader fetches neighbouring lines.
#[inline(always)]
pub fn spread(turn: u64, lines: u64) -> usize {
    (turn.wrapping_mul(27) % lines) as usize
}

/// Two bits that change every four turns. They break the steady stride that a reader's prefetcher would follow.
#[inline(always)]
pub fn shuffle(turn: u64) -> u64 {
    const ARBITRARY: u64 = 0xfb8d_84a0_bbd4_30a1;
    ARBITRARY >> (turn / 4 * 2 % 64) & SPARES
}
