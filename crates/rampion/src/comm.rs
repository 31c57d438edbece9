//! Communicators.

use crate::backend;
use crate::guarded::{Guarded, enter, enter_for, method_of};
use crate::{Group, Result, Scope};
use rampion_os::lock;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

/// Some ranks that talk to each other, apart from all other traffic.
///
/// Its own methods block. It is also a [`Scope`] that never ends, whose methods start operations on buffers that they
/// own. A clone is the same communicator; [`dup`](Self::dup) makes a new one.
///
/// All ranks must make a communicator's collective calls, which include those that make communicators, in one order.
///
/// ```
/// rampion::launch(4, |world| {
///     let pair = world.split(world.rank() / 2, 0)?;
///     assert_eq!((pair.rank(), pair.size()), (world.rank() % 2, 2));
///     Ok(())
/// });
/// ```
pub struct Comm {
    endless: Scope<'static>,
    rank: usize,
    size: usize,
}

impl Comm {
    pub(crate) fn new(core: Rc<backend::Comm>) -> Self {
        Self { rank: core.rank(), size: core.size(), endless: Scope::endless(Guarded::new(core)) }
    }

    /// Runs `call` under the lock. It must neither own nor run anything of the program's.
    #[inline(always)]
    pub(crate) fn with<R, F: FnOnce(&Rc<backend::Comm>) -> Result<R>>(&self, call: F) -> Result<R> {
        let held = enter_for(method_of::<F>)?;
        let core = self.core.get(&held);
        // After an error, which only some ranks may have had, their records of collectives may differ.
        call(core).inspect_err(|_| backend::waive_audit(core))
    }

    /// This process's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The same ranks, with traffic of their own. A library should make one. It sends no message.
    pub fn dup(&self) -> Result<Self> {
        self.with(|comm| backend::dup(comm).map(Self::new))
    }

    /// A communicator of the ranks that pass the same `colour`, in the order of their keys and then of their ranks.
    pub fn split(&self, colour: usize, key: i32) -> Result<Self> {
        rampion_base::ensure!(colour != usize::MAX, Arg, "colour is usize::MAX, but it must be less");
        self.with(|comm| comm.split(Some(colour as u64), key).map(Self::joined))
    }

    /// A communicator of the ranks that share memory with this one.
    pub fn split_by_host(&self) -> Result<Self> {
        self.with(|comm| backend::split_by_host(comm).map(Self::joined))
    }

    fn joined(core: Option<Rc<backend::Comm>>) -> Self {
        Self::new(core.expect("a rank with a colour gets a communicator"))
    }

    /// The ranks, as a set to choose from.
    pub fn group(&self) -> Group {
        Group(Guarded::new(self.core.get(&lock::hold()).group()))
    }

    /// A communicator of `group`, or `None` on a rank outside it. Every rank of this communicator calls it.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let held = enter()?;
        Ok(self.core.get(&held).create(group.0.get(&held))?.map(Self::new))
    }

    /// Names the communicator in error messages.
    pub fn set_name(&self, name: &str) {
        self.core.get(&lock::hold()).set_name(name);
    }
}

impl Deref for Comm {
    type Target = Scope<'static>;

    #[inline(always)]
    fn deref(&self) -> &Scope<'static> {
        &self.endless
    }
}

impl Clone for Comm {
    fn clone(&self) -> Self {
        Self::new(self.core.get(&lock::hold()).clone())
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size).finish_non_exhaustive()
    }
}
