//! Parts of multidimensional arrays: subarrays and distributed arrays.

use rampion_base::{Result, ensure};

use crate::bounds::fit;
use crate::construct::{counts, same_length};
use crate::contents::Argument::{self, Integer};
use crate::datatype::Shape;
use crate::{Combiner, Datatype, MAX_DEPTH};

/// Which dimension varies fastest in memory: the last in C, the first in Fortran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

/// How one dimension of a distributed array is dealt to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// Of `size` indices, the blocks of `block` that begin at `start` and then every `period`. The last may be cut short.
struct Selection {
    size: i128,
    start: i128,
    block: i128,
    period: i128,
}

impl Selection {
    /// One dimension's selected elements, with the extent of the whole dimension.
    fn apply(&self, element: &Shape) -> Result<Shape> {
        let bytes = |elements: i128| fit(elements * element.bounds.extent() as i128);
        let available = (self.size - self.start).max(0);
        let whole = if available < self.block { 0 } else { (available - self.block) / self.period + 1 };
        let rest = available - whole * self.period;
        let mut parts = Vec::new();
        if whole > 0 {
            let stride = if whole > 1 { bytes(self.period)? } else { 0 };
            parts.push(element.block(0, self.block as usize)?.repeat(bytes(self.start)?, whole as usize, stride));
        }
        if rest > 0 {
            parts.push(element.block(bytes(self.size - rest)?, rest as usize));
        }
        Shape::sequence(parts)?.resized(0, bytes(self.size)?)
    }
}

fn select(mut dimensions: Vec<Selection>, order: Order, old: &Datatype) -> Result<Shape> {
    if order == Order::C {
        dimensions.reverse();
    }
    let depth = old.shape().depth + dimensions.len() - 1;
    let shape = dimensions.iter().try_fold(old.shape(), |element, dimension| dimension.apply(&element))?;
    Ok(Shape { depth, ..shape })
}

fn checked_dimensions(ndims: usize) -> Result<Argument> {
    ensure!((1..=MAX_DEPTH).contains(&ndims), Arg, "ndims is {ndims}, but must be from 1 to {MAX_DEPTH}");
    Ok(Integer(ndims as i64))
}

impl Datatype {
    /// An empty subarray is allowed, so that a rank with no share of an array needs no special case.
    pub fn subarray(sizes: &[i64], subsizes: &[i64], starts: &[i64], order: Order, old: &Self) -> Result<Self> {
        let ndims = checked_dimensions(sizes.len())?;
        same_length("array_of_subsizes", subsizes.len(), sizes.len())?;
        same_length("array_of_starts", starts.len(), sizes.len())?;
        let dimensions = (0..sizes.len()).map(|i| {
            let (size, subsize, start) = (sizes[i], subsizes[i], starts[i]);
            ensure!(size >= 0, Arg, "array_of_sizes[{i}] is {size}, but must not be negative");
            ensure!(
                (0..=size).contains(&subsize),
                Arg,
                "array_of_subsizes[{i}] is {subsize}, but must be from 0 to the size, {size}"
            );
            let last = size - subsize;
            ensure!(
                (0..=last).contains(&start),
                Arg,
                "array_of_starts[{i}] is {start}, but must be from 0 to {last} for {subsize} of {size} elements"
            );
            Ok(Selection { size: size.into(), start: start.into(), block: subsize.into(), period: size as i128 + 1 })
        });
        let shape = select(dimensions.collect::<Result<_>>()?, order, old)?;
        let arguments = [ndims].into_iter().chain(counts(sizes)).chain(counts(subsizes)).chain(counts(starts));
        Self::copies(old, shape, Combiner::Subarray, arguments.chain([Argument::Order(order)]))
    }

    /// A `darg` of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
    #[expect(clippy::too_many_arguments, reason = "the standard's arguments")]
    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distribs: &[Distribution],
        dargs: &[Option<i64>],
        psizes: &[i64],
        order: Order,
        old: &Self,
    ) -> Result<Self> {
        let ndims = checked_dimensions(gsizes.len())?;
        same_length("array_of_distribs", distribs.len(), gsizes.len())?;
        same_length("array_of_dargs", dargs.len(), gsizes.len())?;
        same_length("array_of_psizes", psizes.len(), gsizes.len())?;
        ensure!(size > 0, Arg, "size is {size}, but must be positive");
        ensure!((0..size).contains(&rank), Arg, "rank is {rank}, but must be from 0 to {}", size - 1);
        let grid =
            psizes.iter().try_fold(1i64, |grid, &processes| grid.checked_mul(processes).filter(|_| processes > 0));
        ensure!(
            grid == Some(size),
            Arg,
            "array_of_psizes is {psizes:?}, but must be positive and multiply to size, {size}"
        );

        // The process grid is in row-major order, whatever the array's order.
        let mut inner = size;
        let dimensions = (0..gsizes.len()).map(|i| {
            inner /= psizes[i];
            let (length, processes, coordinate) =
                (gsizes[i] as i128, psizes[i] as i128, (rank / inner % psizes[i]) as i128);
            ensure!(length >= 0, Arg, "array_of_gsizes[{i}] is {length}, but must not be negative");
            let even_share = ((length + processes - 1) / processes).max(1);
            let block = match (distribs[i], dargs[i]) {
                (Distribution::None, _) => {
                    ensure!(
                        processes == 1,
                        Arg,
                        "array_of_psizes[{i}] is {processes}, but must be 1 for MPI_DISTRIBUTE_NONE"
                    );
                    even_share
                }
                (Distribution::Block, None) => even_share,
                (Distribution::Cyclic, None) => 1,
                (distribution, Some(darg)) => {
                    let least = if distribution == Distribution::Block { even_share } else { 1 };
                    ensure!(darg as i128 >= least, Arg, "array_of_dargs[{i}] is {darg}, but must be at least {least}");
                    darg.into()
                }
            };
            Ok(Selection { size: length, start: coordinate * block, block, period: processes * block })
        });
        let shape = select(dimensions.collect::<Result<_>>()?, order, old)?;
        let arguments = [Integer(size), Integer(rank), ndims]
            .into_iter()
            .chain(counts(gsizes))
            .chain(distribs.iter().copied().map(Argument::Distribution))
            .chain(dargs.iter().map(|darg| darg.map_or(Argument::DefaultDarg, Integer)))
            .chain(psizes.iter().copied().map(Integer))
            .chain([Argument::Order(order)]);
        Self::copies(old, shape, Combiner::Darray, arguments)
    }
}
