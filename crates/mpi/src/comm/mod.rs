//! Communicators.

mod create;
mod inter;
mod split_type;

pub use split_type::SplitType;

use crate::collective::Ledger;
use crate::context::Uses;
use crate::faults::Health;
use crate::topology::Topology;
use crate::{
    Attributes, Context, Errhandler, Event, Group, HasAttributes, Info, Likeness, Process, SendBuffer, Session,
};
use rampion_base::{Result, ensure, error};
use rampion_coll::{Members, Team};
use rampion_engine::{Engine, Peer};
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;

pub struct Comm {
    engine: &'static Engine,
    team: Rc<Team>,
    /// The team's context, rank and targets, which every message needs, one load nearer.
    context: Context,
    rank: usize,
    addressees: Members,
    /// How many addressees there are, or zero once it is revoked, so that the check of a rank covers that too.
    pub(crate) reach: Cell<u32>,
    pub(crate) health: Health,
    process: &'static Process,
    /// `None` is the initial one.
    errhandler: RefCell<Option<Rc<Errhandler>>>,
    /// How many calls that all members make have derived contexts from this one.
    constructions: Cell<u64>,
    /// The same for calls that only some make, by what identifies those.
    uses: Uses,
    pub(crate) session: RefCell<Option<Rc<Session>>>,
    pub(crate) topology: OnceCell<Rc<Topology>>,
    pub(crate) ledger: Ledger,
    name: RefCell<String>,
    hints: Info,
    attributes: Attributes,
    buffer: SendBuffer,
}

/// The hints that are `true` or `false`. Each is a promise of the program's, on which nothing here depends.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Programs built for Open MPI have no room for a longer one.
const LONGEST_PORTABLE_KEY: usize = 35;

impl Comm {
    /// A communicator with this process among its `members`, on a context that all of them have derived.
    pub fn new(
        process: &'static Process,
        context: Context,
        members: Members,
        remote: Option<Members>,
    ) -> Result<Rc<Self>> {
        let rank = members.rank_of(process.engine().me());
        let rank = rank.ok_or_else(|| {
            error!(Group, "this process is not a member of the group; only members may make this call")
        })?;
        Self::of_team(process, Team::new(process.engine().clone(), context.id(), rank, members, remote))
    }

    fn of_team(process: &'static Process, team: Rc<Team>) -> Result<Rc<Self>> {
        let is_new = !process.contexts.borrow().contains_key(&Context(team.context()));
        ensure!(is_new, Intern, "the new communicator's context, {:#x}, is that of a live one", team.context());
        guests_of(process, &team).for_each(|guest| process.engine().tie(process.job(), guest));
        let comm = Rc::new(Self {
            engine: process.engine(),
            context: Context(team.context()),
            rank: team.rank(),
            addressees: team.targets().clone(),
            reach: Cell::new(team.targets().len() as u32),
            health: Health::default(),
            team,
            process,
            errhandler: RefCell::default(),
            constructions: Cell::new(0),
            uses: Uses::default(),
            session: RefCell::default(),
            topology: OnceCell::new(),
            ledger: Ledger::default(),
            name: RefCell::default(),
            hints: Info::default(),
            attributes: Attributes::default(),
            buffer: SendBuffer::default(),
        });
        Event::CommCreated.raise(&comm);
        process.contexts.borrow_mut().insert(comm.context(), Rc::downgrade(&comm));
        comm.check_in();
        Ok(comm)
    }

    pub fn process(&self) -> &'static Process {
        self.process
    }

    #[inline(always)]
    pub fn engine(&self) -> &'static Engine {
        self.engine
    }

    /// What collectives run on.
    #[inline(always)]
    pub fn team(&self) -> &Rc<Team> {
        &self.team
    }

    #[inline(always)]
    pub fn context(&self) -> Context {
        self.context
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.team.size()
    }

    /// Those whom a source or a destination names: the remote group, if there is one.
    #[inline(always)]
    pub fn addressees(&self) -> &Members {
        &self.addressees
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.team.remote().is_some()
    }

    pub fn require_intra(&self) -> Result {
        ensure!(!self.is_inter(), Comm, "{self} is an intercommunicator, which this call does not allow");
        Ok(())
    }

    pub fn group(&self) -> Group {
        Group::new(self.team.members().clone(), Some(self.engine.me())).of_session(self.session.borrow().clone())
    }

    pub fn remote_group(&self) -> Result<Group> {
        self.remote().ok_or_else(|| error!(Comm, "{self} is not an intercommunicator, which this call needs"))
    }

    fn remote(&self) -> Option<Group> {
        self.is_inter().then(|| Group::new(self.addressees().clone(), None).of_session(self.session.borrow().clone()))
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        let remote = match [self, other].map(Self::remote) {
            [Some(ours), Some(theirs)] => ours.compare(&theirs),
            [None, None] => Likeness::Identical,
            _ => Likeness::Unequal,
        };
        self.group().compare(&other.group()).max(remote).max(Likeness::Congruent)
    }

    pub fn errhandler(&self) -> Rc<Errhandler> {
        self.errhandler
            .borrow()
            .clone()
            .unwrap_or_else(|| Rc::new(rampion_base::settings::get().initial_errhandler.into()))
    }

    pub fn has_initial_errhandler(&self) -> bool {
        self.errhandler.borrow().is_none()
    }

    pub fn set_errhandler(&self, errhandler: Rc<Errhandler>) {
        self.errhandler.replace(Some(errhandler));
    }

    pub fn name(&self) -> String {
        self.name.borrow().clone()
    }

    pub fn set_name(&self, name: &str) {
        self.name.replace(name.trim_end_matches(' ').to_owned());
    }

    /// The hints in use, defaults included.
    pub fn info(&self) -> Info {
        let defaults = ASSERTIONS.into_iter().filter(|key| key.len() <= LONGEST_PORTABLE_KEY).map(|key| (key, "false"));
        let info: Info = defaults.chain([("mpi_memory_alloc_kinds", Info::MEMORY_KINDS)]).collect();
        self.hints.entries().iter().for_each(|(key, value)| info.set(key, value));
        info
    }

    /// Hints that are not known, or have no valid value, are ignored.
    pub fn set_info(&self, info: &Info) {
        for key in ASSERTIONS {
            if let Some(flag) = info.flag(key) {
                self.hints.set(key, &flag.to_string());
            }
        }
        const KINDS: &str = "mpi_assert_memory_alloc_kinds";
        let is_supported = |kind: &str| matches!(kind.trim().split(':').next(), Some("mpi" | "system"));
        if let Some(kinds) = info.get(KINDS).filter(|kinds| kinds.split(',').all(is_supported)) {
            self.hints.set(KINDS, &kinds);
        }
    }

    /// The buffer of `MPI_Comm_attach_buffer`.
    pub fn send_buffer(&self) -> &SendBuffer {
        &self.buffer
    }

    /// What `MPI_Comm_free` does, besides dropping the communicator. Pending operations go on.
    pub fn free(self: &Rc<Self>) -> Result {
        self.delete_attributes()?;
        self.buffer.detach(self.engine);
        self.tidy();
        self.process.parents.borrow_mut().take_if(|parents| Rc::ptr_eq(parents, self));
        Event::CommFreed.raise(self);
        Ok(())
    }

    pub(crate) fn synchronize(&self) -> Result {
        self.require_whole()?;
        self.engine.block_on(self.team.call().barrier())
    }

    /// How often this has been called with `key` before.
    pub(crate) fn count_use(&self, key: Context) -> u64 {
        self.uses.count(key)
    }
}

pub(crate) fn guests_of<'a>(process: &'a Process, team: &'a Team) -> impl Iterator<Item = Peer> + 'a {
    std::iter::once(team.members()).chain(team.remote()).flat_map(|members| process.guests_among(members))
}

impl Drop for Comm {
    fn drop(&mut self) {
        guests_of(self.process, &self.team).for_each(|guest| self.engine.untie(guest));
        self.close_ledger();
        self.process.contexts.borrow_mut().remove(&self.context());
    }
}

impl HasAttributes for Comm {
    const NOUN: &str = "communicator";

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

/// For error messages.
impl fmt::Display for Comm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.borrow();
        formatter.write_str(if name.is_empty() { "the communicator" } else { &name })
    }
}
