//! The world model: `MPI_Init`, `MPI_Finalize` and the two communicators that exist between them.

use crate::context::Purpose;
use crate::{Comm, Context, HasAttributes, Process};
use rampion_base::{Result, ensure, error};
use rampion_coll::Members;
use rampion_engine::Peer;
use rampion_os::lock::{Held, Locked};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::thread::ThreadId;

/// Every level is served by the same code, so a program is given the one that it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unstarted,
    Running,
    /// `MPI_Finalize` is deleting attributes, and all of MPI still works.
    Finalizing,
    Finalized,
}

pub struct World {
    everyone: Rc<Comm>,
    alone: Rc<Comm>,
    thread_level: ThreadLevel,
    main_thread: ThreadId,
    stage: Cell<Stage>,
}

// SAFETY: the communicators, like all objects, are used only under the lock.
static WORLD: Locked<OnceCell<World>> = unsafe { Locked::new(OnceCell::new()) };

impl World {
    pub fn init(held: &Held, thread_level: ThreadLevel) -> Result<&Self> {
        ensure!(
            Self::stage(held) == Stage::Unstarted,
            Other,
            "MPI_Init may be called only once in a process; ask MPI_Initialized first"
        );
        let process = Process::enter(held)?;
        let (rank, size) = (process.job().rank(), process.job().size());
        let make = |purpose, members| Comm::new(process, Context::ROOT.derive_for(purpose, []), members, None);
        let everyone = make(Purpose::World, Members::range(Peer(0), size as usize))?;
        let alone = make(Purpose::Alone, Members::range(Peer(rank), 1))?;
        everyone.set_name("MPI_COMM_WORLD");
        alone.set_name("MPI_COMM_SELF");
        if let Some(invitation) = process.job().invitation() {
            process.parents.replace(Some(everyone.meet_parents(invitation)?));
        }
        let (main_thread, stage) = (std::thread::current().id(), Cell::new(Stage::Running));
        Ok(WORLD.get(held).get_or_init(|| Self { everyone, alone, thread_level, main_thread, stage }))
    }

    pub fn stage(held: &Held) -> Stage {
        WORLD.get(held).get().map_or(Stage::Unstarted, |world| world.stage.get())
    }

    /// The world, between `MPI_Init` and the end of `MPI_Finalize`.
    pub fn get(held: &Held) -> Result<&Self> {
        let world = WORLD.get(held).get().ok_or_else(|| error!(Other, "MPI_Init has not been called yet"))?;
        ensure!(
            world.stage.get() != Stage::Finalized,
            Other,
            "MPI_Finalize has already been called; this call must come before it"
        );
        Ok(world)
    }

    /// `MPI_COMM_WORLD`.
    pub fn everyone(&self) -> &Rc<Comm> {
        &self.everyone
    }

    /// `MPI_COMM_SELF`.
    pub fn alone(&self) -> &Rc<Comm> {
        &self.alone
    }

    pub fn thread_level(&self) -> ThreadLevel {
        self.thread_level
    }

    pub fn is_thread_main(&self) -> bool {
        std::thread::current().id() == self.main_thread
    }

    /// If an attribute's callback fails, MPI goes on running, so that the failure reaches an error handler.
    pub fn finalize(&self) -> Result {
        ensure!(self.stage.get() == Stage::Running, Other, "MPI_Finalize has already been called");
        self.stage.set(Stage::Finalizing);
        let deleted = self.alone.delete_attributes().and_then(|()| self.everyone.delete_attributes());
        deleted.inspect_err(|_| self.stage.set(Stage::Running))?;
        let process = self.everyone.process();
        process.quiesce();
        // Peers may still be reading this rank's memory, or waiting for its answers.
        if process.job().is_tolerant() {
            if !self.everyone.team().is_spoilt() {
                self.audit();
            }
            self.everyone.await_survivors(0)?;
            process.quiesce();
            self.everyone.await_survivors(1)?;
        } else {
            self.everyone.reprieve();
            self.audit();
            // A freed receive may have matched during the audit, and its sender must stay until it has the data.
            process.quiesce();
            process.engine().block_on(self.everyone.team().call().barrier())?;
        }
        process.leave();
        self.stage.set(Stage::Finalized);
        Ok(())
    }

    /// A program that ignores errors would ignore this one, and its results are in doubt.
    fn audit(&self) {
        if let Some(error) = self.everyone.audit().err().filter(|error| !crate::faults::is_fault(error)) {
            self.everyone.process().job().abort(1, &format!("MPI_Finalize: {error}"));
        }
    }
}
