//! A window as one origin sees it: its targets, and which of them the current epoch has opened.

use crate::control::{Control, LockKind};
use crate::exposure::Exposure;
use crate::link::Link;
use crate::order::Order;
use crate::server::{Duty, Server};
use bytemuck::{Pod, Zeroable};
use rampion_base::{Error, Result, ensure, error};
use rampion_coll::Team;
use rampion_datatype::Datatype;
use rampion_engine::{Engine, Neighbour, Place, Ticket};
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// One rank's memory in a window, at its address in this process.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub base: *mut u8,
    pub size: usize,
    pub unit: usize,
}

/// What a rank tells the others when a window is made.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Description {
    pub size: usize,
    pub unit: usize,
    pub place: Place,
    /// Zero if the rank failed.
    pub control: Place,
}

pub(crate) struct Target {
    /// The start of its memory, while loads and stores may go ahead with no further thought.
    pub direct: Cell<Option<(NonNull<u8>, NonNull<Control>)>>,
    pub facts: Description,
    pub standing: Cell<Standing>,
    /// Its index in `Window::opened`.
    index: Cell<u32>,
    pub link: OnceCell<Rc<Link>>,
}

const _: () = assert!(size_of::<Target>() <= 64, "a window has one for each of its ranks");

impl Target {
    pub fn new(facts: Description) -> Self {
        let (direct, standing, index, link) = Default::default();
        Self { direct, facts, standing, index, link }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    #[default]
    Closed,
    /// A thread is waiting for its lock.
    Opening,
    /// With the lock that must be released.
    Open(Option<LockKind>),
}

/// The kind of access epoch. `Fence` and `LockAll` open each target when it is first used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Epoch {
    None,
    Fence,
    Start,
    Lock,
    LockAll(Option<LockKind>),
}

/// An exposure epoch.
pub(crate) struct Posted {
    /// The origins whose last word comes through the server.
    pub served: usize,
    /// The receives for the last words of the others.
    pub receives: Vec<Ticket>,
}

pub struct Window {
    pub(crate) targets: Box<[Target]>,
    pub(crate) epoch: Cell<Epoch>,
    /// The targets that are not closed.
    pub(crate) opened: RefCell<Vec<usize>>,
    pub(crate) posted: RefCell<Option<Posted>>,
    pub(crate) fences: Cell<u64>,
    /// How many more calls may return without making progress.
    pub(crate) calls_left: Cell<u32>,
    /// How many more runs go to the kernel without being offered to their target.
    pub(crate) shyness: Cell<u32>,
    /// Whether the program may have pointers to other ranks' memory.
    pub(crate) is_shared: Cell<bool>,
    /// Where the first rank's memory is, if all the others' follows it.
    pub(crate) whole: Option<*mut u8>,
    /// Room to encode a datatype in.
    pub(crate) encoded: Cell<Vec<u8>>,
    pub(crate) exposure: Rc<Exposure>,
    pub(crate) server: Rc<Server>,
    pub(crate) duty: Duty,
}

/// The bytes of a window that `count` elements at `offset` lie in, if they are among its `size`.
#[inline(always)]
pub(crate) fn span_within(
    rank: usize,
    size: usize,
    offset: isize,
    count: usize,
    datatype: &Datatype,
) -> Result<Range<usize>> {
    #[cold]
    fn refuse(rank: usize, size: usize, start: i128, end: i128) -> Error {
        match start {
            ..0 => error!(RmaRange, "the access starts {} bytes before rank {rank}'s window", -start),
            _ => error!(RmaRange, "the access is to bytes {start}..{end}, but rank {rank}'s window has {size}"),
        }
    }
    let span = datatype.span(count)?;
    let [start, end] = [span.start, span.end].map(|bound| offset as i128 + bound as i128);
    if start >= 0 && end <= size as i128 {
        Ok(start as usize..end as usize)
    } else {
        Err(refuse(rank, size, start, end))
    }
}

impl Window {
    #[inline(always)]
    pub fn team(&self) -> &Rc<Team> {
        &self.exposure.team
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &Engine {
        self.team().engine()
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.targets.len()
    }

    pub fn flavor(&self) -> Flavor {
        self.exposure.flavor
    }

    pub fn own_part(&self) -> Part {
        let Description { size, unit, .. } = self.targets[self.team().rank()].facts;
        Part { base: self.exposure.base, size: if self.flavor() == Flavor::Dynamic { 0 } else { size }, unit }
    }

    /// For `MPI_Win_shared_query`; `None` is the first rank that has memory. A part is empty if the program cannot be
    /// given loads and stores to it. An empty part is at null, unless it has its place among contiguous ones.
    pub fn shared_part(&self, rank: Option<usize>) -> Result<Part> {
        ensure!(
            self.flavor() != Flavor::Dynamic,
            RmaFlavor,
            "a window of MPI_Win_create_dynamic has no memory to share"
        );
        let is_usable = |&rank: &usize| self.duty == Duty::None || rank == self.team().rank();
        let first = || (0..self.size()).find(|&rank| self.targets[rank].facts.size > 0);
        let rank = rank.or_else(first).unwrap_or(0);
        let Description { size, unit, .. } = self.targets[rank].facts;
        self.is_shared.set(self.duty == Duty::None);
        let base = if is_usable(&rank) && (size > 0 || self.whole.is_some()) { self.mapping(rank)? } else { None };
        Ok(Part { base: base.unwrap_or_default(), size: base.map_or(0, |_| size), unit })
    }

    pub fn attach(&self, base: *mut u8, size: usize) -> Result {
        let exposure = self.dynamic()?;
        exposure.regions.borrow_mut().attach(
            self.engine().neighbours(),
            exposure.control(),
            base.expose_provenance(),
            size,
        )
    }

    pub fn detach(&self, base: *mut u8) -> Result {
        self.dynamic()?.regions.borrow_mut().detach(self.exposure.control(), base.addr())
    }

    fn dynamic(&self) -> Result<&Exposure> {
        ensure!(
            self.flavor() == Flavor::Dynamic,
            RmaFlavor,
            "the window was not made by MPI_Win_create_dynamic, which this call needs"
        );
        Ok(&self.exposure)
    }

    /// Checks that no epoch stands in the way of `free`.
    pub fn check_idle(&self) -> Result {
        self.require_no_access()?;
        self.require_no_exposure()
    }

    /// Waits for all ranks. The window may then be dropped, as it may if this fails because it is spoilt.
    pub fn free(&self) -> Result {
        let met = self.team().require_whole().and_then(|()| self.engine().block_on(self.team().call().barrier()));
        if met.is_err() && self.team().is_spoilt() {
            // The links' transfers use memory that goes with the window. They can only repeat the error.
            let _ = self.drain(self.targets.iter().filter_map(|target| target.link.get()));
            self.server.forsake(&self.exposure);
        }
        met.and_then(|()| self.dismiss())
    }

    /// The end of `free`, for a caller who knows that no rank will use the window again.
    pub fn dismiss(&self) -> Result {
        self.server.dismiss(&self.exposure)
    }

    pub(crate) fn neighbour(&self, rank: usize) -> Option<Neighbour> {
        self.engine().neighbours().find(self.team().members().peer(rank))
    }

    /// A target's control words, if it is on this host.
    pub(crate) fn control(&self, rank: usize) -> Result<Option<&Control>> {
        let Some(owner) = self.neighbour(rank) else { return Ok(None) };
        let start = self.engine().neighbours().map(owner, self.targets[rank].facts.control, size_of::<Control>())?;
        // SAFETY: the owner keeps a `Control` there until every rank has begun to free the window.
        Ok(Some(unsafe { &*start.cast() }))
    }

    /// Where a target's memory is in this process, if anywhere.
    pub(crate) fn mapping(&self, rank: usize) -> Result<Option<*mut u8>> {
        let Description { size, place, .. } = self.targets[rank].facts;
        if rank == self.team().rank() {
            return Ok(Some(self.exposure.base));
        }
        if let Some(whole) = self.whole {
            return Ok(Some(whole.wrapping_add((place.0 - self.targets[0].facts.place.0) as usize)));
        }
        let owner = self.neighbour(rank).filter(|_| place.is_mapped());
        owner.map(|owner| self.engine().neighbours().map(owner, place, size)).transpose()
    }

    pub(crate) fn link(&self, rank: usize) -> &Rc<Link> {
        self.targets[rank].link.get_or_init(|| Rc::new(Link::new(self.team().clone(), rank)))
    }

    #[inline(always)]
    pub(crate) fn order(&self, rank: usize, order: &Order) -> &Rc<Link> {
        let link = self.link(rank);
        link.push(self.fences.get(), order);
        link
    }

    /// Adds a closed target to the epoch. A lock on another host is only asked for, along with what follows.
    pub(crate) fn open(&self, rank: usize, lock: Option<LockKind>) -> Result {
        let (target, control) = (&self.targets[rank], if lock.is_some() { self.control(rank)? } else { None });
        target.index.set(self.opened.borrow().len() as u32);
        self.opened.borrow_mut().push(rank);
        match (lock, control) {
            (Some(kind), Some(control)) => {
                let mut claim = control.claim(kind);
                if !claim.poll() {
                    target.standing.set(Standing::Opening);
                    self.engine().wait_until(|| claim.poll() || self.team().is_spoilt());
                    self.engine().stir();
                    self.team().require_whole().inspect_err(|_| self.close(rank))?;
                }
            }
            (Some(kind), None) => drop(self.order(rank, &Order::Lock(kind))),
            (None, _) => {}
        }
        target.standing.set(Standing::Open(lock));
        Ok(())
    }

    pub(crate) fn close(&self, rank: usize) {
        let (target, mut opened) = (&self.targets[rank], self.opened.borrow_mut());
        target.direct.set(None);
        target.link.get().inspect(|link| link.end_epoch());
        if target.standing.replace(Standing::Closed) == Standing::Closed {
            return;
        }
        opened.swap_remove(target.index.get() as usize);
        if let Some(&moved) = opened.get(target.index.get() as usize) {
            self.targets[moved].index.set(target.index.get());
        }
    }

    pub(crate) fn last_opened(&self) -> Option<usize> {
        self.opened.borrow().last().copied()
    }

    /// Checks that the epoch allows operations on a target, and opens it if that is still to do.
    pub(crate) fn admit(&self, rank: usize) -> Result {
        let standing = &self.targets[rank].standing;
        if standing.get() == Standing::Opening {
            self.engine().wait_until(|| standing.get() != Standing::Opening);
        }
        match (standing.get(), self.epoch.get()) {
            (Standing::Open(_), _) => Ok(()),
            (_, Epoch::Fence) => self.open(rank, None),
            (_, Epoch::LockAll(lock)) => self.open(rank, lock),
            (_, Epoch::Start) => Err(error!(RmaSync, "rank {rank} is not in the group given to MPI_Win_start")),
            (_, Epoch::Lock) => Err(error!(RmaSync, "rank {rank} has not been locked: call MPI_Win_lock first")),
            (_, Epoch::None) => Err(error!(
                RmaSync,
                "the window has no access epoch: call MPI_Win_fence, MPI_Win_start, MPI_Win_lock or MPI_Win_lock_all first"
            )),
        }
    }

    /// A fence that no operation has followed has not begun an epoch.
    pub(crate) fn require_no_access(&self) -> Result {
        match self.epoch.get() {
            Epoch::None => Ok(()),
            Epoch::Fence if self.last_opened().is_none() => Ok(()),
            _ => Err(self.still_open()),
        }
    }

    pub(crate) fn require_no_exposure(&self) -> Result {
        ensure!(self.posted.borrow().is_none(), RmaSync, "the epoch of MPI_Win_post is open: call MPI_Win_wait first");
        Ok(())
    }

    #[cold]
    pub(crate) fn still_open(&self) -> Error {
        let (opener, closer) = match self.epoch.get() {
            Epoch::None | Epoch::Fence => ("fence", "fence"),
            Epoch::Start => ("start", "complete"),
            Epoch::Lock => ("lock", "unlock"),
            Epoch::LockAll(_) => ("lock_all", "unlock_all"),
        };
        error!(RmaSync, "the epoch of MPI_Win_{opener} is open: call MPI_Win_{closer} first")
    }
}
