//! The general constructors. Arguments have the standard's names and order; an array's length is the count.

use std::borrow::Borrow;
use std::fmt::Display;

use rampion_base::{Result, ensure, error};

use crate::bounds::fit;
use crate::contents::Argument::{self, Address, Count};
use crate::contents::Recipe;
use crate::datatype::Shape;
use crate::signature::Signature;
use crate::{Combiner, Datatype};

fn checked_count(name: &str, count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| error!(Count, "{name} is {count}, but must not be negative"))
}

fn checked_length(name: impl Display, length: i64) -> Result<usize> {
    usize::try_from(length).map_err(|_| error!(Arg, "{name} is {length}, but must not be negative"))
}

pub(crate) fn same_length(name: &str, len: usize, expected: usize) -> Result {
    ensure!(len == expected, Arg, "{name} has {len} entries, but must have {expected}");
    Ok(())
}

pub(crate) fn counts(values: &[i64]) -> impl Iterator<Item = Argument> {
    values.iter().copied().map(Count)
}

/// A stride or displacement: an `i64` counts extents of the old type, and an `isize` counts bytes.
trait Displacement: Copy {
    fn bytes(self, old: &Datatype) -> Result<isize>;
    fn argument(self) -> Argument;
}

impl Displacement for i64 {
    fn bytes(self, old: &Datatype) -> Result<isize> {
        fit(self as i128 * old.extent() as i128)
    }

    fn argument(self) -> Argument {
        Count(self)
    }
}

impl Displacement for isize {
    fn bytes(self, _: &Datatype) -> Result<isize> {
        Ok(self)
    }

    fn argument(self) -> Argument {
        Address(self)
    }
}

/// The blocks of an indexed or struct type, where `old` gives the type of each.
fn blocks<'a>(
    lengths: &[i64],
    displacements: &[impl Displacement],
    old: impl Fn(usize) -> &'a Datatype,
) -> Result<Shape> {
    same_length("array_of_displacements", displacements.len(), lengths.len())?;
    let blocks = lengths.iter().zip(displacements).enumerate().map(|(index, (&length, displacement))| {
        let length = checked_length(format_args!("array_of_blocklengths[{index}]"), length)?;
        old(index).shape().block(displacement.bytes(old(index))?, length)
    });
    Shape::sequence(blocks)?.padded()
}

fn listed(count: usize, lengths: &[i64], displacements: &[impl Displacement]) -> impl Iterator<Item = Argument> {
    [Count(count as i64)].into_iter().chain(counts(lengths)).chain(displacements.iter().map(|at| at.argument()))
}

impl Datatype {
    /// A type that holds only copies of `old`.
    pub(crate) fn copies(
        old: &Self,
        mut shape: Shape,
        combiner: Combiner,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Result<Self> {
        // Even a type of no blocks keeps `old` alive.
        shape.depth = shape.depth.max(old.shape().depth);
        let signature = Signature::copies(old, shape.bounds.size);
        Self::derive(shape, signature, Recipe::new(combiner, arguments, &[old]))
    }

    pub fn dup(old: &Self) -> Result<Self> {
        Self::copies(old, old.shape(), Combiner::Dup, [])
    }

    pub fn resized(old: &Self, lb: isize, extent: isize) -> Result<Self> {
        Self::copies(old, old.shape().resized(lb, extent)?, Combiner::Resized, [Address(lb), Address(extent)])
    }

    pub fn contiguous(count: i64, old: &Self) -> Result<Self> {
        Self::copies(old, old.shape().block(0, checked_count("count", count)?)?, Combiner::Contiguous, [Count(count)])
    }

    pub fn vector(count: i64, blocklength: i64, stride: i64, old: &Self) -> Result<Self> {
        Self::strided(Combiner::Vector, count, blocklength, stride, old)
    }

    pub fn hvector(count: i64, blocklength: i64, stride: isize, old: &Self) -> Result<Self> {
        Self::strided(Combiner::Hvector, count, blocklength, stride, old)
    }

    pub fn indexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> Result<Self> {
        let shape = blocks(blocklengths, displacements, |_| old)?;
        Self::copies(old, shape, Combiner::Indexed, listed(displacements.len(), blocklengths, displacements))
    }

    pub fn hindexed(blocklengths: &[i64], displacements: &[isize], old: &Self) -> Result<Self> {
        let shape = blocks(blocklengths, displacements, |_| old)?;
        Self::copies(old, shape, Combiner::Hindexed, listed(displacements.len(), blocklengths, displacements))
    }

    pub fn indexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self> {
        Self::equal_blocks(Combiner::IndexedBlock, blocklength, displacements, old)
    }

    pub fn hindexed_block(blocklength: i64, displacements: &[isize], old: &Self) -> Result<Self> {
        Self::equal_blocks(Combiner::HindexedBlock, blocklength, displacements, old)
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(blocklengths: &[i64], displacements: &[isize], types: &[impl Borrow<Self>]) -> Result<Self> {
        same_length("array_of_types", types.len(), blocklengths.len())?;
        let types: Vec<&Self> = types.iter().map(Borrow::borrow).collect();
        let shape = blocks(blocklengths, displacements, |index| types[index])?;
        let signature = Signature::new(blocklengths.iter().map(|&length| length as usize).zip(types.iter().copied()));
        Self::derive(
            shape,
            signature,
            Recipe::new(Combiner::Struct, listed(types.len(), blocklengths, displacements), &types),
        )
    }

    fn strided(
        combiner: Combiner,
        count: i64,
        blocklength: i64,
        stride: impl Displacement,
        old: &Self,
    ) -> Result<Self> {
        let rows = checked_count("count", count)?;
        let block = old.shape().block(0, checked_length("blocklength", blocklength)?)?;
        let shape = block.repeat(0, rows, if rows > 1 { stride.bytes(old)? } else { 0 })?.padded()?;
        Self::copies(old, shape, combiner, [Count(count), Count(blocklength), stride.argument()])
    }

    fn equal_blocks(
        combiner: Combiner,
        blocklength: i64,
        displacements: &[impl Displacement],
        old: &Self,
    ) -> Result<Self> {
        let block = old.shape().block(0, checked_length("blocklength", blocklength)?)?;
        let shape = Shape::sequence(displacements.iter().map(|at| block.block(at.bytes(old)?, 1)))?.padded()?;
        Self::copies(old, shape, combiner, listed(displacements.len(), &[blocklength], displacements))
    }
}
