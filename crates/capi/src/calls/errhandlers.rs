//! Error handlers.

use crate::prelude::*;
use crate::{Kind, call_handler};

pub(crate) fn create(kind: Kind, function: ErrorFn) -> Rc<Errhandler> {
    Rc::new(Errhandler::User(Box::new((kind, function))))
}

/// The handler, if it may be set on this kind of object.
pub(crate) fn suited(kind: Kind, errhandler: Rc<Errhandler>) -> Result<Rc<Errhandler>> {
    if let Errhandler::User(user) = &*errhandler
        && let Some((made_for, _)) = user.downcast_ref::<(Kind, ErrorFn)>()
    {
        ensure!(*made_for == kind, Arg, "errhandler was made for a {}, not a {}", made_for.noun(), kind.noun());
    }
    Ok(errhandler)
}

pub fn comm_create_errhandler(comm_errhandler_fn: ErrorFn) -> Rc<Errhandler> {
    create(Kind::Comm, comm_errhandler_fn)
}

pub fn comm_set_errhandler(comm: &Comm, errhandler: Rc<Errhandler>) -> Result {
    suited(Kind::Comm, errhandler).map(|errhandler| comm.set_errhandler(errhandler))
}

pub fn comm_get_errhandler(comm: &Comm) -> Rc<Errhandler> {
    comm.errhandler()
}

pub fn comm_call_errhandler(abi: &Abi, held: &Held, _comm: &Comm, errorcode: i32) -> Result {
    call_handler(abi, held, errorcode)
}

pub fn errhandler_free(errhandler: Handle<Rc<Errhandler>>) -> Result {
    errhandler.take().map(drop)
}
