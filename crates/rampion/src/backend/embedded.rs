//! The core, linked into the program.

use super::Combine;
use crate::Result;
use rampion_mpi::file::{Datarep, Mode};
use rampion_mpi::topology::DistributedGraph;
use rampion_mpi::{Process, SplitType, ThreadLevel, Type, World};
use rampion_os::lock::Held;
use std::path::Path;
use std::rc::Rc;

pub use rampion_datatype::{Buffer, Datatype, Reducer};
pub use rampion_engine::Engine;
pub use rampion_mpi::collective::{Block, BlockList, Blocking, Blocks, Form, Nonblocking};
pub use rampion_mpi::file::{Elements, File};
pub use rampion_mpi::window::{Site, Win};
pub use rampion_mpi::{Comm, Group, Message, Request, abort, processor_name};

pub fn init(held: &Held) -> Result<Rc<Comm>> {
    Ok(World::init(held, ThreadLevel::Multiple)?.everyone().clone())
}

pub fn finalize(held: &Held) -> Result {
    World::get(held)?.finalize()
}

#[inline(always)]
pub fn engine(held: &Held) -> &'static Engine {
    Process::get(held).expect("MPI has been started").engine()
}

pub fn waive_audit(comm: &Comm) {
    comm.process().waive_audit();
}

pub fn allocate(held: &Held, bytes: usize) -> Result<*mut u8> {
    Process::get(held)?.alloc_mem(bytes, None)
}

/// # Safety
/// Nothing uses the memory any more.
pub unsafe fn free(held: &Held, start: *mut u8) -> Result {
    // SAFETY: as the caller vouches.
    unsafe { Process::get(held)?.free_mem(start) }
}

pub fn dup(comm: &Rc<Comm>) -> Result<Rc<Comm>> {
    comm.dup(None)
}

pub fn split_by_host(comm: &Rc<Comm>) -> Result<Option<Rc<Comm>>> {
    comm.split_type(Some(SplitType::Shared), 0, None)
}

pub fn graph(comm: &Rc<Comm>, graph: DistributedGraph) -> Result<Rc<Comm>> {
    comm.dist_graph_create_adjacent(graph, None)
}

/// # Safety
/// `combine` may be called with `state` and values of `datatype` until the collective ends.
pub unsafe fn reducer_calling(
    datatype: &'static Datatype,
    commutative: bool,
    combine: Combine,
    state: *const (),
) -> Result<Reducer> {
    // SAFETY: as the caller vouches.
    let function = move |left, right, count| unsafe { combine(state, left, right, count) };
    Ok(Reducer::user(datatype, commutative, Rc::new(function)))
}

pub fn block_len(blocks: &Blocks, rank: usize) -> usize {
    blocks.block(rank).len()
}

pub fn reduce_scatter<F: Form>(
    comm: &Rc<Comm>,
    form: F,
    data: Blocks,
    room: Buffer,
    reducer: Reducer,
) -> Result<F::Output> {
    comm.reduce_scatter(form, data, false, room, reducer)
}

pub fn window(comm: &Comm, bytes: usize, unit: usize) -> Result<Rc<Win>> {
    Win::allocate(comm, bytes, unit as isize, None)
}

pub fn base_of(win: &Win) -> *mut u8 {
    win.own_part().base
}

/// A rank in the form that the window's calls take.
#[inline]
pub fn target(win: &Win, rank: usize) -> Result<usize> {
    win.target(crate::address::rank(rank)).map(|_| rank)
}

pub fn open_file(held: &Held, comm: &Comm, path: &Path, mode: Mode) -> Result<Rc<File>> {
    File::open(held, comm, path, mode, None)
}

pub fn set_view(file: &File, header: usize, item: Datatype, tile: Datatype) -> Result {
    file.set_view(Some(header), &committed(item), &committed(tile), Datarep::Native, None)
}

/// # Safety
/// As for [`Buffer::new`].
pub unsafe fn elements(start: *mut u8, count: usize, datatype: &Datatype) -> Result<Elements> {
    // SAFETY: as the caller vouches.
    unsafe { Elements::new(start, count, committed(datatype.clone())) }
}

fn committed(datatype: Datatype) -> Rc<Type> {
    let object = Type::new(datatype);
    object.commit();
    object
}
