//! Windows. The one-sided work itself is [`Window`]'s, which a [`Win`] dereferences to.

use crate::request::{Activity, Completion, Owner, State};
use crate::{Attributes, Comm, Errhandler, Group, HasAttributes, Info, Op, Rank, Request, Status, Type};
use rampion_base::{Error, Result, ensure, error};
use rampion_datatype::Operator;
use rampion_engine::Outcome;
use rampion_rma::Receipt;
pub use rampion_rma::{Flavor, LockKind, Memory, Part, Site, Window};
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

pub struct Win {
    window: Window,
    /// The window's own. It holds the name, the error handler and the hint on kinds of memory.
    comm: Rc<Comm>,
    hints: Info,
    attributes: Attributes,
    /// For an interface that gives the program the addresses of the predefined attributes.
    pub size_attribute: Cell<isize>,
    pub int_attributes: [Cell<i32>; 3],
}

/// A hint's key, its default, and whether a value is valid. Each is a promise on which nothing here depends.
type Hint = (&'static str, &'static str, fn(&str) -> bool);

const HINTS: [Hint; 6] = [
    ("no_locks", "false", is_flag),
    ("same_size", "false", is_flag),
    ("same_disp_unit", "false", is_flag),
    ("accumulate_ordering", "rar,raw,war,waw", |value| {
        value == "none" || value.split(',').all(|order| matches!(order, "rar" | "raw" | "war" | "waw"))
    }),
    ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
];

const APART: &str = "alloc_shared_noncontig";

fn is_flag(value: &str) -> bool {
    value.parse::<bool>().is_ok()
}

impl Win {
    /// # Safety
    /// The memory stays valid until the window is freed.
    pub unsafe fn create(
        comm: &Comm,
        base: *mut u8,
        size: usize,
        unit: isize,
        info: Option<&Info>,
    ) -> Result<Rc<Self>> {
        ensure!(size == 0 || !base.is_null(), Base, "base is a null pointer, but size is {size}");
        // SAFETY: as the caller vouches.
        unsafe { Self::new(comm, Memory::Given { base, size }, unit, info) }
    }

    /// # Safety
    /// Memory that is attached stays valid until it is detached or the window is freed.
    pub unsafe fn create_dynamic(comm: &Comm, info: Option<&Info>) -> Result<Rc<Self>> {
        // SAFETY: as the caller vouches.
        unsafe { Self::new(comm, Memory::Dynamic, 1, info) }
    }

    pub fn allocate(comm: &Comm, size: usize, unit: isize, info: Option<&Info>) -> Result<Rc<Self>> {
        // SAFETY: the window owns its memory.
        unsafe { Self::new(comm, Memory::Allocate { size, alignment: Info::memory_alignment(info)? }, unit, info) }
    }

    pub fn allocate_shared(comm: &Comm, size: usize, unit: isize, info: Option<&Info>) -> Result<Rc<Self>> {
        let (alignment, apart) = (Info::memory_alignment(info)?, info.and_then(|info| info.flag(APART)) == Some(true));
        // SAFETY: the window owns its memory.
        let win = unsafe { Self::new(comm, Memory::Shared { size, alignment, apart }, unit, info) }?;
        win.hints.set(APART, &apart.to_string());
        Ok(win)
    }

    unsafe fn new(comm: &Comm, memory: Memory, unit: isize, info: Option<&Info>) -> Result<Rc<Self>> {
        comm.require_intra()?;
        ensure!(unit > 0, Disp, "disp_unit is {unit}, but it must be positive");
        let server = comm.process().window_server.clone();
        // SAFETY: the caller vouches for the memory.
        let make = |own: &Rc<Comm>| unsafe { Window::new(own.team().clone(), server, memory, unit as usize) };
        let (comm, window) = comm.with_private_dup(make)?;
        comm.set_errhandler(Rc::new(Errhandler::Fatal));
        let hints = HINTS.iter().map(|(key, default, _)| (key, default)).collect();
        let (attributes, size_attribute, int_attributes) = Default::default();
        let win = Self { window, comm, hints, attributes, size_attribute, int_attributes };
        info.inspect(|info| win.set_info(info));
        Ok(Rc::new(win))
    }

    /// What `MPI_Win_free` does, besides dropping the window. After the outer error it is still there; the inner one is
    /// a fault that did not keep it from going.
    pub fn free(self: &Rc<Self>) -> Result<Result> {
        if !self.team().is_spoilt() {
            self.check_idle()?;
        }
        self.delete_attributes()?;
        let freed = self.window.free();
        self.comm.tidy();
        if self.team().is_spoilt() { Ok(freed) } else { freed.map(Ok) }
    }

    /// Frees the window once every rank has called this, and waits for nobody. `farewell` has the same ranks, and
    /// carries no other call that could be mistaken for this one.
    pub fn abandon(self: &Rc<Self>, farewell: &Comm) {
        let (win, engine, call) = (self.clone(), farewell.engine(), farewell.team().call());
        engine.detach(engine.spawn(async move {
            let outcome = call.barrier().await.and_then(|()| win.dismiss());
            outcome.inspect_err(|_| std::mem::forget(win)).map(|()| Status::EMPTY)
        }));
    }

    /// Waits until the operations so far on `rank` are complete at the origin, in any kind of epoch.
    #[inline]
    pub fn release_buffers(&self, rank: Rank) -> Result {
        let receipt = rank.below(self.size()).and_then(|rank| self.receipt(rank));
        receipt.map_or(Ok(()), |receipt| receipt.wait())
    }

    pub fn group(&self) -> Group {
        self.comm.group()
    }

    pub fn name(&self) -> String {
        self.comm.name()
    }

    pub fn set_name(&self, name: &str) {
        self.comm.set_name(name);
    }

    pub fn errhandler(&self) -> Rc<Errhandler> {
        self.comm.errhandler()
    }

    pub fn set_errhandler(&self, errhandler: Rc<Errhandler>) {
        self.comm.set_errhandler(errhandler);
    }

    /// The hints in use, defaults included.
    pub fn info(&self) -> Info {
        let memory = self.comm.info().entries().into_iter().filter(|(key, _)| key.ends_with("memory_alloc_kinds"));
        self.hints.entries().into_iter().chain(memory).collect()
    }

    /// Hints that are not known, or have no valid value, are ignored.
    pub fn set_info(&self, info: &Info) {
        self.comm.set_info(info);
        for (key, _, is_valid) in HINTS {
            let value = info.get(key).map(|value| value.replace(char::is_whitespace, "").to_ascii_lowercase());
            value.filter(|value| is_valid(value)).inspect(|value| self.hints.set(key, value));
        }
    }

    /// `None` for `MPI_PROC_NULL`, on which any call does nothing.
    #[inline(always)]
    pub fn target(&self, rank: Rank) -> Result<Option<usize>> {
        #[cold]
        fn refuse(rank: Rank, size: usize) -> Error {
            error!(Rank, "the target is {rank}, but must be from 0 to {} or MPI_PROC_NULL", size - 1)
        }
        match rank.below(self.size()) {
            None if rank != Rank::Null => Err(refuse(rank, self.size())),
            target => Ok(target),
        }
    }

    /// The target's side of an operation, unless it is `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn site<'a>(&self, rank: Rank, displacement: isize, count: usize, of: &'a Type) -> Result<Option<Site<'a>>> {
        let datatype = of.committed()?;
        Ok(self.target(rank)?.map(|rank| Site { rank, displacement, count, datatype }))
    }

    /// The ranks in this window of a group's members.
    pub fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let find = |(index, peer)| {
            let rank = self.team().members().rank_of(peer);
            rank.ok_or_else(|| error!(Group, "the group's rank {index} is not a member of the window"))
        };
        group.members().iter().enumerate().map(find).collect()
    }

    /// A request for the operation that has just been started on `rank`.
    #[inline]
    pub fn request(self: &Rc<Self>, rank: Rank) -> Request {
        let receipt = rank.below(self.size()).and_then(|rank| self.receipt(rank));
        receipt.map_or(Request::done(), |receipt| Request::shared(Rc::new(Pending { win: self.clone(), receipt })))
    }
}

impl Op {
    /// For an accumulate, which takes `MPI_NO_OP` only if it `fetches`.
    #[inline(always)]
    pub fn one_sided(&self, fetches: bool) -> Result<Operator> {
        #[cold]
        fn refuse(op: &Op) -> Error {
            match op.operator() {
                Some(_) => error!(Op, "op is MPI_NO_OP, which only calls that fetch allow"),
                None => error!(Op, "op is from MPI_Op_create, but one-sided calls take only predefined operations"),
            }
        }
        self.operator().filter(|&operator| fetches || operator != Operator::NoOp).ok_or_else(|| refuse(self))
    }
}

struct Pending {
    win: Rc<Win>,
    receipt: Receipt,
}

impl Pending {
    fn completion(&self, outcome: Result) -> Completion {
        Completion::new(Outcome { status: Status::EMPTY, error: outcome.err() }, &self.owner())
    }
}

impl Activity for Pending {
    fn state(&self) -> State {
        if self.receipt.is_done() { State::Done } else { State::Pending }
    }

    fn peek(&self) -> Completion {
        self.completion(self.receipt.outcome())
    }

    fn finish(&self) -> Completion {
        self.completion(self.receipt.take_outcome())
    }

    fn owner(&self) -> Option<Owner> {
        Some(self.win.clone())
    }
}

impl Deref for Win {
    type Target = Window;

    #[inline(always)]
    fn deref(&self) -> &Window {
        &self.window
    }
}

impl HasAttributes for Win {
    const NOUN: &str = "window";

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}
