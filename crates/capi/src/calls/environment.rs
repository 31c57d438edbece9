//! Starting and ending MPI, clocks, and memory.

use crate::forget_predefined;
use crate::prelude::*;
use rampion_mpi::{Process, Stage, ThreadLevel, World};

pub(crate) const THREAD_LEVELS: [(Constant, ThreadLevel); 4] = [
    (Constant::THREAD_SINGLE, ThreadLevel::Single),
    (Constant::THREAD_FUNNELED, ThreadLevel::Funneled),
    (Constant::THREAD_SERIALIZED, ThreadLevel::Serialized),
    (Constant::THREAD_MULTIPLE, ThreadLevel::Multiple),
];

fn start(held: &Held, level: ThreadLevel) -> Result {
    World::init(held, level)?;
    // MPI_INFO_ENV now has more to tell.
    forget_predefined::<Rc<Info>>(held);
    Ok(())
}

pub fn init(held: &Held) -> Result {
    start(held, ThreadLevel::Single)
}

pub fn init_thread(held: &Held, required: Named) -> Result<Constant> {
    start(held, required.one_of(ErrorClass::Arg, &THREAD_LEVELS)?)?;
    query_thread(held)
}

pub fn finalize(held: &Held) -> Result {
    World::get(held)?.finalize()?;
    forget_predefined::<Rc<Comm>>(held);
    Ok(())
}

pub fn initialized(held: &Held) -> bool {
    World::stage(held) != Stage::Unstarted
}

pub fn finalized(held: &Held) -> bool {
    World::stage(held) == Stage::Finalized
}

/// With sessions alone, every level is on offer.
pub fn query_thread(held: &Held) -> Result<Constant> {
    Process::get(held)?;
    let level = World::get(held).map_or(ThreadLevel::Multiple, World::thread_level);
    Ok(THREAD_LEVELS[level as usize].0)
}

pub fn is_thread_main(held: &Held) -> Result<bool> {
    Ok(World::get(held)?.is_thread_main())
}

pub fn abort(held: &Held, errorcode: i32) -> Result {
    rampion_mpi::abort(held, errorcode, &format!("the program called MPI_Abort with error code {errorcode}"))
}

#[inline(always)]
pub fn wtime() -> f64 {
    rampion_mpi::wtime()
}

pub fn wtick() -> f64 {
    rampion_mpi::wtick()
}

pub fn get_processor_name(held: &Held, name: TextOut) -> Result<usize> {
    name.set(&rampion_mpi::processor_name(held))
}

pub fn get_hw_resource_info() -> Result<Rc<Info>> {
    rampion_mpi::hardware_resources().map(Rc::new)
}

pub fn alloc_mem(held: &Held, size: usize, info: Option<&Info>) -> Result<usize> {
    Ok(Process::get(held)?.alloc_mem(size, info)?.expose_provenance())
}

pub fn free_mem(held: &Held, base: Address) -> Result {
    // SAFETY: the standard makes the caller stop using the memory first.
    unsafe { Process::get(held)?.free_mem(base.get()?) }
}
