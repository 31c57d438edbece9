//! What all ranks must be doing in a round. It shares a cell's line, so checking it is free.

use crate::stamp::Stamp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signature(pub u64);

/// From here up, a signature also has the low bits of the call's stamp.
const STAMP_SHIFT: u32 = 52;

#[derive(Clone, Copy)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Allgather,
    Alltoall,
    Gather,
    Scatter,
}

impl Signature {
    #[inline(always)]
    pub fn new(collective: Collective, root: usize, bytes: usize) -> Self {
        Self((bytes as u64) << 16 | (root as u64) << 4 | collective as u64)
    }

    #[inline(always)]
    pub fn of_reduction(root: Option<usize>, bytes: usize) -> Self {
        Self::new(if root.is_some() { Collective::Reduce } else { Collective::Allreduce }, root.unwrap_or(0), bytes)
    }

    #[inline(always)]
    pub fn stamped(self, stamp: Stamp) -> Self {
        Self(self.0 ^ u64::from(stamp.bits()) << STAMP_SHIFT)
    }

    pub fn unstamped(self) -> Self {
        Self(self.0 & ((1 << STAMP_SHIFT) - 1))
    }

    pub fn stamp_bits(self) -> u32 {
        (self.0 >> STAMP_SHIFT) as u32
    }

    pub fn is_only_shorter_than(self, other: Self) -> bool {
        self.0 < other.0 && self.0 as u16 == other.0 as u16
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (bytes, root) = (self.0 >> 16, self.0 >> 4 & 0xfff);
        match self.0 & 0xf {
            0 => write!(formatter, "a barrier"),
            1 => write!(formatter, "a broadcast of {bytes} bytes from rank {root}"),
            2 => write!(formatter, "a reduction of {bytes} bytes to rank {root}"),
            3 => write!(formatter, "an allreduce of {bytes} bytes"),
            4 => write!(formatter, "a reduce-scatter of {bytes} bytes a rank"),
            5 => write!(formatter, "an allgather of up to {bytes} bytes a rank"),
            6 => write!(formatter, "an all-to-all of {bytes} bytes a pair"),
            7 => write!(formatter, "a gather of {bytes} bytes a rank to rank {root}"),
            _ => write!(formatter, "a scatter of {bytes} bytes a rank from rank {root}"),
        }
    }
}
