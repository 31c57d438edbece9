//! Making communicators from others. Only a split communicates, to learn the colours.

use crate::context::Purpose;
use crate::{Comm, Context, Group, HasAttributes, Info, Tag};
use rampion_base::{Result, error};
use rampion_coll::{Members, Team};
use std::rc::Rc;

const NO_COLOUR: u64 = u64::MAX;

impl Comm {
    /// A fresh context, the same for all members. All of them must call this, in the order of their collective calls.
    pub fn next_context(&self) -> Context {
        self.context().derive_for(Purpose::Collective, [self.constructions.replace(self.constructions.get() + 1)])
    }

    fn adopt(&self, child: Rc<Self>) -> Rc<Self> {
        child.errhandler.replace(self.errhandler.borrow().clone());
        child.session.replace(self.session.borrow().clone());
        child
    }

    /// A communicator that inherits this one's error handler.
    pub fn child(&self, context: Context, members: Members, remote: Option<Members>) -> Result<Rc<Self>> {
        Ok(self.adopt(Self::new(self.process, context, members, remote)?))
    }

    /// The same groups on a new context, with no attributes and no topology.
    pub fn bare_dup(&self) -> Result<Rc<Self>> {
        self.require_whole()?;
        Ok(self.adopt(Self::of_team(self.process, self.team.duplicate(self.next_context().id()))?))
    }

    /// It waits for nobody, so it serves `MPI_Comm_idup` too.
    pub fn dup(self: &Rc<Self>, info: Option<&Info>) -> Result<Rc<Self>> {
        let duplicate = self.bare_dup()?;
        if let Some(topology) = self.topology.get() {
            duplicate.topology.get_or_init(|| topology.clone());
        }
        if let Some(info) = info {
            duplicate.set_info(info);
        }
        self.copy_attributes_to(&duplicate).map(|()| duplicate)
    }

    /// `colour` is below `u64::MAX`.
    pub fn split(&self, colour: Option<u64>, key: i32) -> Result<Option<Rc<Self>>> {
        self.require_whole()?;
        let (context, wish) = (self.next_context(), colour.unwrap_or(NO_COLOUR));
        let like_minded = |team: &Rc<Team>| self.engine.block_on(team.call().like_minded(wish, key));
        let addressees = like_minded(&self.team)?;
        let (members, remote) = match self.is_inter() {
            true => (like_minded(self.team.local())?, Some(addressees)),
            false => (addressees, None),
        };
        if colour.is_none() || remote.as_ref().is_some_and(Members::is_empty) {
            return Ok(None);
        }
        self.child(context.derive([wish]), members, remote).map(Some)
    }

    /// Each member's rank here, or an error if one has none.
    fn ranks_of(&self, group: &Group) -> Result<Vec<u64>> {
        let ranks = group.members().iter().enumerate().map(|(index, peer)| {
            let rank = self.team.members().rank_of(peer);
            let rank = rank.ok_or_else(|| {
                error!(
                    Group,
                    "rank {index} of the group is not in {self}; the group must be part of the communicator's"
                )
            })?;
            Ok(rank as u64)
        });
        ranks.collect()
    }

    /// `MPI_Comm_create`. Ranks may pass different groups, if those are disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Rc<Self>>> {
        let ranks = self.ranks_of(group)?;
        if self.is_inter() {
            return self.split(group.rank().map(|_| 0), group.rank().unwrap_or(0) as i32);
        }
        self.require_whole()?;
        let context = self.next_context();
        group.rank().map(|_| self.child(context.derive([ranks[0]]), group.members().clone(), None)).transpose()
    }

    /// `MPI_Comm_create_group`, which only the group's members call.
    pub fn create_group(&self, group: &Group, tag: Tag) -> Result<Option<Rc<Self>>> {
        self.require_intra()?;
        let words = std::iter::once(tag.exact()? as u64).chain(self.ranks_of(group)?);
        let key = self.context().derive_for(Purpose::Group, words);
        group.rank().map(|_| self.child(key.derive([self.count_use(key)]), group.members().clone(), None)).transpose()
    }
}
