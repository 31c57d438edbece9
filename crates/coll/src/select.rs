//! Which algorithm runs when. The first row that fits wins.

use crate::{Call, Team};
use Algorithm::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Binomial,
    Board,
    Bruck,
    Chain,
    Doubling,
    Halving,
    Linear,
    Messages,
    Pairwise,
    Ring,
    ScatterAllgather,
}

/// Limits on the ranks, on the bytes in all, and on one rank's share of the bytes.
pub struct Row(usize, usize, usize, pub Algorithm);

const ANY: usize = usize::MAX;
const KIB: usize = 1 << 10;

#[rustfmt::skip]
mod tables {
    use super::*;
    //                                    ranks  bytes       share
    pub const BCAST: &[Row] = &[      Row(2,     ANY,        ANY,       Binomial),
                                      Row(8,     256 * KIB,  ANY,       Binomial),
                                      Row(ANY,   64 * KIB,   ANY,       Binomial),
                                      Row(ANY,   ANY,        ANY,       ScatterAllgather)];

    pub const GATHER: &[Row] = &[     Row(8,     ANY,        ANY,       Linear),
                                      Row(ANY,   ANY,        2 * KIB,   Binomial),
                                      Row(ANY,   ANY,        ANY,       Linear)];

    pub const ALLGATHER: &[Row] = &[  Row(ANY,   ANY,        32 * KIB,  Doubling),
                                      Row(ANY,   ANY,        32 * KIB,  Bruck),
                                      Row(ANY,   ANY,        ANY,       Ring)];

    pub const ALLTOALL: &[Row] = &[   Row(8,     ANY,        ANY,       Pairwise),
                                      Row(ANY,   ANY,        256,       Bruck),
                                      Row(ANY,   ANY,        ANY,       Pairwise)];

    pub const REDUCE: &[Row] = &[     Row(3,     ANY,        ANY,       Binomial),
                                      Row(ANY,   32 * KIB,   ANY,       Binomial),
                                      Row(ANY,   ANY,        ANY,       Halving)];

    pub const ALLREDUCE: &[Row] = &[  Row(2,     256 * KIB,  ANY,       Doubling),
                                      Row(3,     32 * KIB,   ANY,       Doubling),
                                      Row(ANY,   8 * KIB,    ANY,       Doubling),
                                      Row(ANY,   ANY,        32 * KIB,  Halving),
                                      Row(ANY,   ANY,        ANY,       Ring),
                                      Row(ANY,   ANY,        ANY,       Halving)];

    pub const REDUCE_SCATTER: &[Row] = &[
                                      Row(4,     ANY,        ANY,       Pairwise),
                                      Row(ANY,   ANY,        32 * KIB,  Halving),
                                      Row(ANY,   ANY,        ANY,       Pairwise),
                                      Row(ANY,   ANY,        ANY,       Halving)];

    pub const SCAN: &[Row] = &[       Row(2,     ANY,        ANY,       Doubling),
                                      Row(ANY,   ANY,        64 * KIB,  Doubling),
                                      Row(ANY,   ANY,        ANY,       Chain)];
}
pub use tables::*;

/// A busy team on one host uses its board, except that long blocks go as messages, which may be copied only once.
#[rustfmt::skip]
pub mod on_one_host {
    use super::*;
    //                                    ranks  bytes       share
    pub const BCAST: &[Row] = &[      Row(2,     2 * KIB,    ANY,       Board),
                                      Row(2,     ANY,        ANY,       Messages),
                                      Row(ANY,   ANY,        ANY,       Board)];

    pub const BLOCKS: &[Row] = &[     Row(ANY,   1024 * KIB, 32 * KIB,  Board),
                                      Row(ANY,   ANY,        ANY,       Messages)];

    /// Every few rounds would cost each rank another turn on its core.
    pub const CROWDED_BLOCKS: &[Row] = &[
                                      Row(ANY,   128 * KIB,  32 * KIB,  Board),
                                      Row(ANY,   ANY,        ANY,       Messages)];
}

impl Call {
    #[inline(always)]
    pub(crate) fn select(&self, table: &[Row], bytes: usize, suits: impl Fn(Algorithm) -> bool) -> Algorithm {
        self.team.select(table, bytes, suits)
    }
}

impl Team {
    #[inline(always)]
    pub(crate) fn bcast_suits_board(&self, bytes: usize) -> bool {
        self.select(on_one_host::BCAST, bytes, |_| true) == Board
    }

    /// For a gather or a scatter of `len` bytes a rank. Empty blocks go as messages, so that a wrong count is noticed.
    #[inline(always)]
    pub(crate) fn rooted_blocks_suit_board(&self, len: usize) -> bool {
        len > 0 && self.blocks_suit_board(len.saturating_mul(self.size()))
    }

    /// For all the blocks that one rank sends or receives.
    #[inline(always)]
    pub(crate) fn blocks_suit_board(&self, bytes: usize) -> bool {
        match self.engine().neighbours().crowded() {
            true => self.select(on_one_host::CROWDED_BLOCKS, bytes, |_| true) == Board,
            false => self.select(on_one_host::BLOCKS, bytes, |_| true) == Board,
        }
    }

    /// Every rank must pass the same `bytes` and `suits`. A table's last row suits every call.
    #[inline(always)]
    pub(crate) fn select(&self, table: &[Row], bytes: usize, suits: impl Fn(Algorithm) -> bool) -> Algorithm {
        #[cfg(test)]
        if let Some(forced) = self.forced.get()
            && table.iter().any(|row| row.3 == forced && suits(forced))
        {
            return forced;
        }
        let fits = |&&Row(ranks, total, share, algorithm): &&Row| {
            self.size() <= ranks && bytes <= total && bytes <= share.saturating_mul(self.size()) && suits(algorithm)
        };
        table.iter().find(fits).unwrap_or(&table[table.len() - 1]).3
    }
}
