//! Ordered sets of processes.

use crate::address::{narrow, rank};
use crate::guarded::Guarded;
use crate::{Result, backend};
use rampion_os::lock;

/// An ordered set of processes. Working with one sends no message.
///
/// ```
/// rampion::launch(3, |world| {
///     let workers = world.create(&world.group().exclude(&[0])?)?;
///     assert_eq!(workers.map(|workers| workers.rank()), world.rank().checked_sub(1));
///     Ok(())
/// });
/// ```
pub struct Group(pub(crate) Guarded<backend::Group>);

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.get(&lock::hold()).size()
    }

    /// This process's place, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.0.get(&lock::hold()).rank()
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.choose(ranks, backend::Group::include)
    }

    /// All but the members with these ranks.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        self.choose(ranks, backend::Group::exclude)
    }

    fn choose(&self, ranks: &[usize], how: fn(&backend::Group, &[i32]) -> Result<backend::Group>) -> Result<Self> {
        let ranks: Vec<_> = ranks.iter().copied().map(narrow).collect();
        how(self.0.get(&lock::hold()), &ranks).map(Guarded::new).map(Self)
    }

    /// These members, and then the rest of `other`'s.
    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, backend::Group::union)
    }

    /// The members that are also in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, backend::Group::intersection)
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.combine(other, backend::Group::difference)
    }

    fn combine(&self, other: &Self, how: fn(&backend::Group, &backend::Group) -> backend::Group) -> Self {
        let held = lock::hold();
        Self(Guarded::new(how(self.0.get(&held), other.0.get(&held))))
    }

    /// The rank in `other` of each of these members, or `None` for one that is not in it.
    pub fn translate(&self, ranks: &[usize], other: &Self) -> Result<Vec<Option<usize>>> {
        let (ranks, held) = (ranks.iter().copied().map(rank).collect::<Vec<_>>(), lock::hold());
        let other = other.0.get(&held);
        let found = self.0.get(&held).translate(&ranks, other)?;
        Ok(found.into_iter().map(|rank| rank?.below(other.size())).collect())
    }
}
