//! Where a message goes and where it came from.

use crate::data::count_of;
use crate::{Data, Result};
use rampion_mpi::{self as mpi, Rank};

/// Any source or any tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Where a message goes: a `usize`, or an `Option<usize>`. A send to `None` does nothing, as at the edge of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dest(pub(crate) Rank);

/// Whose messages a receive takes: a `usize`, [`Any`], or an `Option<usize>`. A receive from `None` gets nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(pub(crate) Rank);

/// Which messages a receive takes: those with one tag, from 0 to `i32::MAX`, or [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub(crate) mpi::Tag);

/// A number that is too large stays so, and the core refuses it.
#[inline(always)]
pub(crate) fn narrow(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

#[inline(always)]
pub(crate) fn rank(number: usize) -> Rank {
    Rank::Is(narrow(number))
}

macro_rules! conversions {
    ($($from:ty => $to:ident, $convert:expr;)*) => {$(
        impl From<$from> for $to {
            #[inline(always)]
            fn from(value: $from) -> Self {
                Self($convert(value))
            }
        }
    )*};
}

#[inline(always)]
fn rank_or_null(number: Option<usize>) -> Rank {
    number.map_or(Rank::Null, rank)
}

conversions! {
    usize => Dest, rank;
    Option<usize> => Dest, rank_or_null;
    usize => Source, rank;
    Option<usize> => Source, rank_or_null;
    Any => Source, |_| Rank::Any;
    i32 => Tag, mpi::Tag::Is;
    Any => Tag, |_| mpi::Tag::Any;
}

/// What a receive got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank. It is `None` only after a receive from `None`.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: i32,
    /// How many items came. They are at the start of the buffer.
    pub count: usize,
}

/// What a probe saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The sender's rank. It is `None` only after a probe of `None`.
    pub source: Option<usize>,
    /// The message's tag.
    pub tag: i32,
    /// The message's length.
    pub bytes: usize,
}

impl Envelope {
    #[inline(always)]
    pub(crate) fn new(status: mpi::Status) -> Self {
        Self { source: status.source.try_into().ok(), tag: status.tag, bytes: status.bytes }
    }

    /// How many values of `T` the message holds, or an error if it ends within one.
    #[inline(always)]
    pub fn count<T: Data>(&self) -> Result<usize> {
        count_of::<T>(self.bytes)
    }
}

impl Status {
    #[inline(always)]
    pub(crate) fn new<T: Data>(status: mpi::Status) -> Result<Self> {
        let envelope = Envelope::new(status);
        Ok(Self { source: envelope.source, tag: envelope.tag, count: envelope.count::<T>()? })
    }
}
