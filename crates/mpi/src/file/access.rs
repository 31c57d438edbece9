//! Reading and writing. One routine serves every pointer, alone or together, blocking, nonblocking or split.

use super::datarep::Elements;
use super::{Direction, File};
use crate::{Request, Status};
use rampion_base::{Result, ensure, error};
use rampion_io::Access;
use std::rc::Rc;

/// What says where an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    /// An offset, in etypes.
    At(usize),
    Individual,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Alone,
    Together,
}

/// A kind of access: direction, pointer and company.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation(pub Direction, pub Pointer, pub Company);

impl Operation {
    /// The name of its split form, less `_begin` or `_end`.
    fn split_name(self) -> String {
        let verb = if self.0 == Direction::Read { "read" } else { "write" };
        match self.1 {
            Pointer::At(_) => format!("MPI_File_{verb}_at_all"),
            Pointer::Individual => format!("MPI_File_{verb}_all"),
            Pointer::Shared => format!("MPI_File_{verb}_ordered"),
        }
    }
}

impl File {
    /// Checks the arguments, moves the pointer and takes a place among the collective calls. The future does the rest.
    fn start(&self, operation: Operation, data: Elements) -> Result<impl Future<Output = Result<Status>> + use<>> {
        let Operation(direction, pointer, company) = operation;
        self.require(direction)?;
        if pointer != Pointer::Shared {
            self.require_random_access()?;
        }
        let (view, shared) = (self.view(), self.shared.clone());
        let staged = view.datarep.stage(direction, data)?;
        let (memory, len) = (staged.stored.clone(), staged.stored.len());
        let position = match (pointer, company) {
            (Pointer::At(offset), _) => view.position_of(offset)?,
            (Pointer::Individual, _) => self.position.get(),
            (Pointer::Shared, Company::Alone) => self.run(shared.advance_shared(len))?,
            (Pointer::Shared, Company::Together) => self.run(shared.advance_in_order(len))?,
        };
        let access = Access { direction, places: view.layout.places(position, len)?, memory };
        if pointer == Pointer::Individual {
            self.position.set(position + len);
        }
        let together = (company == Company::Together).then(|| shared.access_together(access.clone()));
        Ok(async move {
            let moved = match together {
                Some(together) => together.await?,
                None => shared.access(&access).await?,
            };
            Ok(Status { bytes: view.datarep.finish(direction, staged, moved)?, ..Status::EMPTY })
        })
    }

    pub fn access(&self, operation: Operation, data: Elements) -> Result<Status> {
        self.run(self.start(operation, data)?)
    }

    /// An access that needs no other rank is over when this returns. So no rank leaves the library holding the lock
    /// of atomic mode.
    pub fn access_later(self: &Rc<Self>, operation: Operation, data: Elements) -> Result<Request> {
        let (engine, access) = (self.comm.engine(), self.start(operation, data)?);
        let ticket = engine.spawn(self.comm.team().clone().while_whole(access));
        if self.is_atomic() {
            engine.wait_until(|| engine.is_done(&ticket));
        }
        Ok(Request::new(engine, ticket, Some(self.clone())))
    }

    /// Does all the work, as the standard allows.
    pub fn begin(&self, operation: Operation, data: Elements) -> Result {
        if let Some((begun, _)) = self.split.get() {
            return Err(error!(Io, "{}_end must come before another split collective", begun.split_name()));
        }
        self.access(operation, data).map(|status| self.split.set(Some((operation, status))))
    }

    /// The offset in `operation` is ignored.
    pub fn end(&self, operation: Operation) -> Result<Status> {
        let name = operation.split_name();
        let (begun, status) = self
            .split
            .get()
            .ok_or_else(|| error!(Io, "{name}_begin has not been called, so there is nothing to end"))?;
        ensure!(
            begun.split_name() == name,
            Io,
            "the call that has begun is {}_begin; end it with its own _end",
            begun.split_name()
        );
        self.split.set(None);
        Ok(status)
    }
}
