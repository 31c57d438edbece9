//! What the program called, in 32 bits that ride in the header of a collective's short messages.
//!
//! ```text
//! | collective: 5 | the root, or else a hash of the communicator's earlier calls: 23 | operation: 4 |
//! ```
//! So a call without a root also shows up a difference in an earlier one, in which no rank happened to listen.

use rampion_datatype::{Operator, Reducer};
use std::fmt;

macro_rules! collectives {
    ($($variant:ident $name:literal,)*) => {
        /// The blocking, nonblocking and persistent forms count as one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collective {
            /// Those that Rampion makes for itself.
            Internal,
            $($variant,)*
        }

        const NAMES: &[&str] = &["a call that makes or frees an object", $($name,)*];
    };
}

collectives! {
    Bcast "MPI_Bcast",
    Gather "MPI_Gather",
    Gatherv "MPI_Gatherv",
    Scatter "MPI_Scatter",
    Scatterv "MPI_Scatterv",
    Reduce "MPI_Reduce",
    Barrier "MPI_Barrier",
    Allgather "MPI_Allgather",
    Allgatherv "MPI_Allgatherv",
    Alltoall "MPI_Alltoall",
    Alltoallv "MPI_Alltoallv or w",
    Allreduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    Scan "MPI_Scan",
    Exscan "MPI_Exscan",
    Neighbourhood "a neighbourhood collective",
    Finalize "MPI_Finalize",
}

const OPERATION: u32 = 0xf;
const USER_OPERATION: u32 = OPERATION;
const DETAIL: u32 = ((1 << 23) - 1) << 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub(crate) u32);

impl Stamp {
    #[inline(always)]
    pub fn of(collective: Collective) -> Self {
        Self((collective as u32) << 27)
    }

    #[inline(always)]
    pub fn with_root(self, root: usize) -> Self {
        Self(self.0 | (root as u32 + 1) << 4 & DETAIL)
    }

    #[inline(always)]
    pub fn with_operation(self, reducer: &Reducer) -> Self {
        Self(self.0 | reducer.operator().map_or(USER_OPERATION, |operator| operator as u32 + 1))
    }

    /// Adds the top bits of a hash of the earlier calls, if there is room.
    #[inline(always)]
    pub fn after(self, history: u64) -> Self {
        if self.has_root() { self } else { Self(self.0 | (history >> 37) as u32 & DETAIL) }
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    fn has_root(self) -> bool {
        self.0 >> 27 <= Collective::Reduce as u32
    }

    /// Whether the call is a reduction whose operation is the program's own, or is not recorded.
    #[inline(always)]
    pub fn may_call_program(self) -> bool {
        use Collective::{Allreduce, Exscan, Reduce, ReduceScatter, Scan};
        let reduces = [Reduce, Allreduce, ReduceScatter, Scan, Exscan].map(|it| it as u32).contains(&(self.0 >> 27));
        reduces && matches!(self.0 & OPERATION, 0 | USER_OPERATION)
    }

    /// A message may have no stamp, and is then taken on trust.
    #[inline(always)]
    pub(crate) fn contradicts(self, theirs: Self) -> bool {
        self != theirs && theirs.0 != 0
    }

    /// This stamp, with the operation of another's low bits.
    pub(crate) fn with_operation_of(self, bits: u32) -> Self {
        Self(self.0 & !OPERATION | bits & OPERATION)
    }

    /// Words the difference between two world ranks' stamps.
    pub(crate) fn difference(sides: [(u32, Self); 2]) -> String {
        let [(low, first), (high, second)] = if sides[0].0 < sides[1].0 { sides } else { [sides[1], sides[0]] };
        match (first.to_string(), second.to_string()) {
            (one, other) if one != other => {
                format!(
                    "the ranks' collectives differ: world rank {low} called {one}, but world rank {high} called {other}"
                )
            }
            _ => format!("world ranks {low} and {high} differ in the kind or root of this or an earlier collective"),
        }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(NAMES.get(self.0 as usize >> 27).unwrap_or(&"an unknown collective"))?;
        let root = ((self.0 & DETAIL) >> 4).checked_sub(1).filter(|_| self.has_root());
        let operation = (self.0 & OPERATION).checked_sub(1).map(|index| {
            Operator::ALL.get(index as usize).map_or("a user operation", |operator| operator.name()).to_owned()
        });
        let details: Vec<_> = operation.into_iter().chain(root.map(|root| format!("root {root}"))).collect();
        if details.is_empty() { Ok(()) } else { write!(formatter, " with {}", details.join(" and ")) }
    }
}
