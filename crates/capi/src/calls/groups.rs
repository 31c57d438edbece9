//! Groups.

use crate::prelude::*;
use rampion_mpi::Likeness;

pub(super) fn likeness(likeness: Likeness) -> Constant {
    match likeness {
        Likeness::Identical => Constant::IDENT,
        Likeness::Congruent => Constant::CONGRUENT,
        Likeness::Similar => Constant::SIMILAR,
        Likeness::Unequal => Constant::UNEQUAL,
    }
}

pub fn group_size(group: &Group) -> usize {
    group.size()
}

pub fn group_rank(group: &Group) -> Option<usize> {
    group.rank()
}

pub fn group_compare(group1: &Group, group2: &Group) -> Constant {
    likeness(group1.compare(group2))
}

pub fn group_translate_ranks(group1: &Group, ranks1: &[Rank], group2: &Group, ranks2: Ints<Option<Rank>>) -> Result {
    ranks2.write(group1.translate(ranks1, group2)?)
}

pub fn group_union(group1: &Group, group2: &Group) -> Rc<Group> {
    Rc::new(group1.union(group2))
}

pub fn group_intersection(group1: &Group, group2: &Group) -> Rc<Group> {
    Rc::new(group1.intersection(group2))
}

pub fn group_difference(group1: &Group, group2: &Group) -> Rc<Group> {
    Rc::new(group1.difference(group2))
}

pub fn group_incl(group: &Group, ranks: &[i32]) -> Result<Rc<Group>> {
    group.include(ranks).map(Rc::new)
}

pub fn group_excl(group: &Group, ranks: &[i32]) -> Result<Rc<Group>> {
    group.exclude(ranks).map(Rc::new)
}

pub fn group_range_incl(group: &Group, ranges: &[i32]) -> Result<Rc<Group>> {
    group.include_ranges(ranges.as_chunks().0).map(Rc::new)
}

pub fn group_range_excl(group: &Group, ranges: &[i32]) -> Result<Rc<Group>> {
    group.exclude_ranges(ranges.as_chunks().0).map(Rc::new)
}

pub fn group_free(group: Handle<Rc<Group>>) -> Result {
    group.take().map(drop)
}
