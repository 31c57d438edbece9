//! The general constructors. Arguments have the standard's names and order; an array's length is the count.

use std::borrow::Borrow;
use std::fmt::Display;

use rampion_base::{Result, ensure, error};

use crate::bounds::{Bounds, fit};
use crate::contents::Argument::{self, Address, Count};
use crate::contents::Recipe;
use crate::datatype::Shape;
use crate::layout::Piece;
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
trait Displacement: Copy + Ord {
    /// In bytes, with no overflow.
    fn reach(self, extent: isize) -> i128;
    fn argument(self) -> Argument;
    fn record(all: &[Self], recipe: &mut Recipe);
}

impl Displacement for i64 {
    fn reach(self, extent: isize) -> i128 {
        self as i128 * extent as i128
    }

    fn argument(self) -> Argument {
        Count(self)
    }

    fn record(all: &[Self], recipe: &mut Recipe) {
        recipe.counts.extend(all);
    }
}

impl Displacement for isize {
    fn reach(self, _: isize) -> i128 {
        self as i128
    }

    fn argument(self) -> Argument {
        Address(self)
    }

    fn record(all: &[Self], recipe: &mut Recipe) {
        recipe.addresses.extend(all);
    }
}

fn check_blocks(lengths: &[i64], displacements: &[impl Displacement]) -> Result {
    same_length("array_of_displacements", displacements.len(), lengths.len())?;
    let Some(index) = lengths.iter().position(|&length| length < 0) else { return Ok(()) };
    checked_length(format_args!("array_of_blocklengths[{index}]"), lengths[index]).map(drop)
}

/// Blocks of one type may be millions, so their bounds come from the outermost elements, and not from each block's.
fn unequal_blocks(lengths: &[i64], displacements: &[impl Displacement], old: &Datatype) -> Result<Shape> {
    let (Shape { bounds, piece, depth }, extent) = (old.shape(), old.extent());
    let (mut lowest, mut highest, mut count) = (i128::MAX, i128::MIN, 0);
    let blocks = lengths.iter().zip(displacements).filter(|(length, _)| **length > 0);
    for (&length, at) in blocks.clone() {
        let (first, last) = (at.reach(extent), at.reach(extent).saturating_add((length - 1).reach(extent)));
        (lowest, highest, count) = (lowest.min(first.min(last)), highest.max(first.max(last)), count + length as i128);
    }
    let bounds = bounds.spread(lowest, highest, count)?.padded()?;
    let piece = piece.repeatable(extent);
    let block = |(&length, at): (&i64, &_)| {
        piece.clone().repeat(length as usize, extent).shift(Displacement::reach(*at, extent) as isize)
    };
    Ok(Shape { bounds, piece: Piece::sequence(blocks.map(block)), depth })
}

fn equal_blocks(length: usize, displacements: &[impl Displacement], old: &Datatype) -> Result<Shape> {
    let (Shape { bounds, piece, depth }, extent) = (old.shape().block(0, length)?, old.extent());
    let widen = |[least, most]: [_; 2], at: &_| [Ord::min(least, *at), Ord::max(most, *at)];
    let ends = displacements.first().map(|&first| displacements.iter().fold([first; 2], widen));
    let [one, other] = ends.map_or([0; 2], |ends| ends.map(|at| at.reach(extent)));
    let bounds = bounds.spread(one.min(other), one.max(other), displacements.len() as i128)?.padded()?;
    let offsets = displacements.iter().map(|at| at.reach(extent) as isize).collect();
    Ok(Shape { bounds, piece: piece.at_each(offsets), depth })
}

fn mixed_blocks(lengths: &[i64], displacements: &[isize], types: &[&Datatype]) -> Result<Shape> {
    let blocks = || types.iter().zip(lengths.iter().map(|&length| length as usize).zip(displacements));
    let mut bounds = Bounds::EMPTY;
    for (part, (length, &at)) in blocks() {
        bounds = bounds.join(part.bounds().repeat(at, length, part.extent())?)?;
    }
    let pieces = blocks().map(|(part, (length, &at))| part.layouts().0.clone().repeat(length, part.extent()).shift(at));
    let depth = 1 + types.iter().map(|part| part.depth()).max().unwrap_or(0);
    Ok(Shape { bounds: bounds.padded()?, piece: Piece::sequence(pieces), depth })
}

fn listing<D: Displacement>(combiner: Combiner, lengths: &[i64], displacements: &[D], types: &[&Datatype]) -> Recipe {
    let mut recipe = Recipe::new(combiner, [Count(displacements.len() as i64)], types);
    recipe.counts.extend(lengths);
    D::record(displacements, &mut recipe);
    recipe
}

impl Datatype {
    /// A type that holds only copies of `old`.
    pub(crate) fn copies(
        old: &Self,
        shape: Shape,
        combiner: Combiner,
        arguments: impl IntoIterator<Item = Argument>,
    ) -> Result<Self> {
        Self::copies_by(old, shape, Recipe::new(combiner, arguments, &[old]))
    }

    fn copies_by(old: &Self, mut shape: Shape, recipe: Recipe) -> Result<Self> {
        // Even a type of no blocks keeps `old` alive.
        shape.depth = shape.depth.max(old.depth() + 1);
        let signature = Signature::copies(old, shape.bounds.size);
        Self::derive(shape, signature, recipe)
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
        Self::listed(Combiner::Indexed, blocklengths, displacements, old)
    }

    pub fn hindexed(blocklengths: &[i64], displacements: &[isize], old: &Self) -> Result<Self> {
        Self::listed(Combiner::Hindexed, blocklengths, displacements, old)
    }

    pub fn indexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> Result<Self> {
        Self::placed(Combiner::IndexedBlock, blocklength, displacements, old)
    }

    pub fn hindexed_block(blocklength: i64, displacements: &[isize], old: &Self) -> Result<Self> {
        Self::placed(Combiner::HindexedBlock, blocklength, displacements, old)
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(blocklengths: &[i64], displacements: &[isize], types: &[impl Borrow<Self>]) -> Result<Self> {
        same_length("array_of_types", types.len(), blocklengths.len())?;
        let types: Vec<&Self> = types.iter().map(Borrow::borrow).collect();
        check_blocks(blocklengths, displacements)?;
        let shape = mixed_blocks(blocklengths, displacements, &types)?;
        let signature = Signature::new(blocklengths.iter().map(|&length| length as usize).zip(types.iter().copied()));
        Self::derive(shape, signature, listing(Combiner::Struct, blocklengths, displacements, &types))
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
        let shape = block.repeat(0, rows, if rows > 1 { fit(stride.reach(old.extent()))? } else { 0 })?.padded()?;
        Self::copies(old, shape, combiner, [Count(count), Count(blocklength), stride.argument()])
    }

    fn listed(combiner: Combiner, lengths: &[i64], displacements: &[impl Displacement], old: &Self) -> Result<Self> {
        check_blocks(lengths, displacements)?;
        let shape = match lengths {
            [first, others @ ..] if others.iter().all(|other| other == first) => {
                equal_blocks(*first as usize, displacements, old)
            }
            _ => unequal_blocks(lengths, displacements, old),
        };
        Self::copies_by(old, shape?, listing(combiner, lengths, displacements, &[old]))
    }

    fn placed(combiner: Combiner, blocklength: i64, displacements: &[impl Displacement], old: &Self) -> Result<Self> {
        let shape = equal_blocks(checked_length("blocklength", blocklength)?, displacements, old)?;
        Self::copies_by(old, shape, listing(combiner, &[blocklength], displacements, &[old]))
    }
}
