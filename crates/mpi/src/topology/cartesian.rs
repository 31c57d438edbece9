//! Grids and tori, numbered in row-major order.

use super::Shape;
use crate::{Comm, Rank};
use rampion_base::{Result, ensure, error};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub length: usize,
    pub periodic: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    dimensions: Vec<Dimension>,
    size: usize,
}

impl Dimension {
    fn wrap(self, coordinate: i64) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.length as i64);
        (self.periodic || wrapped == coordinate).then_some(wrapped as usize)
    }
}

impl Cartesian {
    pub fn new(dimensions: Vec<Dimension>) -> Result<Self> {
        if let Some(index) = dimensions.iter().position(|dimension| dimension.length == 0) {
            return Err(error!(Dims, "dims[{index}] is 0, but it must be positive"));
        }
        let size = dimensions.iter().fold(1, |size: usize, dimension| size.saturating_mul(dimension.length));
        Ok(Self { dimensions, size })
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn coordinates(&self, rank: Rank) -> Result<Vec<usize>> {
        let last = self.size - 1;
        let rank = rank.below(self.size).ok_or_else(|| error!(Rank, "rank is {rank}, but the grid has 0 to {last}"))?;
        Ok(self.axes().map(|(dimension, stride)| rank / stride % dimension.length).collect())
    }

    /// Each dimension, with the difference in rank that one step along it makes.
    fn axes(&self) -> impl Iterator<Item = (Dimension, usize)> {
        self.dimensions.iter().scan(self.size, |stride, &dimension| {
            *stride /= dimension.length;
            Some((dimension, *stride))
        })
    }

    pub fn rank(&self, coordinates: &[i32]) -> Result<usize> {
        let steps = self.axes().zip(coordinates).enumerate().map(|(index, ((dimension, stride), &coordinate))| {
            let last = dimension.length - 1;
            let refuse = || error!(Arg, "coords[{index}] is {coordinate}, but that dimension runs from 0 to {last}");
            Ok(dimension.wrap(coordinate.into()).ok_or_else(refuse)? * stride)
        });
        steps.sum()
    }

    /// The ranks `disp` steps below and above `rank`.
    pub fn shift(&self, rank: usize, direction: usize, disp: i32) -> Result<[Option<usize>; 2]> {
        let count = self.dimensions.len();
        let axis = self.axes().nth(direction);
        let axis = axis.ok_or_else(|| error!(Arg, "direction is {direction}, but the grid has {count} dimensions"))?;
        Ok(either_side(rank, axis, disp.into()))
    }

    pub(super) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        self.axes().flat_map(|axis| either_side(rank, axis, 1)).collect()
    }
}

fn either_side(rank: usize, (dimension, stride): (Dimension, usize), steps: i64) -> [Option<usize>; 2] {
    let here = rank / stride % dimension.length;
    [-steps, steps].map(|steps| dimension.wrap(here as i64 + steps).map(|there| rank - here * stride + there * stride))
}

impl Comm {
    pub fn cart_create(&self, grid: Cartesian) -> Result<Option<Rc<Self>>> {
        self.first(grid.size, Shape::Cartesian(grid))
    }

    pub fn cart_map(&self, grid: &Cartesian) -> Result<Option<usize>> {
        self.place_among(grid.size)
    }

    /// The part of the grid that this rank is in, when only the dimensions marked in `remain` are kept.
    pub fn cart_sub(&self, remain: &[bool]) -> Result<Rc<Self>> {
        let (grid, rank) = (self.cartesian()?, self.rank());
        let count = grid.dimensions.len();
        ensure!(remain.len() == count, Dims, "remain_dims has {} entries, but the grid has {count}", remain.len());
        let kept: Vec<_> = grid.axes().zip(remain).filter(|(_, remains)| **remains).map(|(axis, _)| axis).collect();
        let corner =
            rank - kept.iter().map(|(dimension, stride)| rank / stride % dimension.length * stride).sum::<usize>();
        let ranks = kept.iter().fold(vec![corner], |ranks, &(Dimension { length, .. }, stride)| {
            ranks.into_iter().flat_map(|rank| (0..length).map(move |step| rank + step * stride)).collect()
        });
        let members = ranks.into_iter().map(|rank| self.team().members().peer(rank)).collect();
        let part = Cartesian::new(kept.into_iter().map(|(dimension, _)| dimension).collect())?;
        Ok(self.child(self.next_context().derive([corner as u64]), members, None)?.shaped(Shape::Cartesian(part)))
    }
}
