//! Sessions, process sets, and communicators made from groups.

use super::errhandlers::{create, suited};
use super::point_to_point::{attach, detach};
use crate::prelude::*;
use crate::{Kind, Object, Reaction, call_handler, stored};
use rampion_mpi::{Process, Session};

impl Object for Rc<Session> {
    stored!(Session: Rc<Session>, shared);
}

impl Raises for Rc<Session> {
    fn reaction(&self, held: &Held) -> Reaction {
        reaction_of(held, &self.errhandler(), Some(self))
    }
}

pub fn session_init(held: &Held, info: Option<&Info>, errhandler: Rc<Errhandler>) -> Result<Rc<Session>> {
    Session::init(held, info, suited(Kind::Session, errhandler)?)
}

pub fn session_finalize(session: Handle<Rc<Session>>) -> Result {
    session.take().map(|session| session.finalize())
}

pub fn session_get_info(session: &Session) -> Rc<Info> {
    Rc::new(session.info())
}

pub fn session_get_num_psets(_session: &Session) -> usize {
    Session::PROCESS_SETS.len()
}

pub fn session_get_nth_pset(_session: &Session, n: usize, pset_len: Ints<usize>, pset_name: TextOut) -> Result {
    let count = Session::PROCESS_SETS.len();
    let name =
        Session::PROCESS_SETS.get(n).ok_or_else(|| error!(Arg, "n is {n}, but there are {count} process sets"))?;
    pset_len.get()?;
    pset_name.set(name)?;
    pset_len.set(name.len() + 1);
    Ok(())
}

pub fn session_get_pset_info(session: &Rc<Session>, pset_name: &str) -> Result<Rc<Info>> {
    session.set_info(pset_name).map(Rc::new)
}

pub fn group_from_session_pset(session: &Rc<Session>, pset_name: &str) -> Result<Rc<Group>> {
    session.group(pset_name).map(Rc::new)
}

fn check_tag(abi: &Abi, stringtag: &str) -> Result {
    let (length, most) = (stringtag.len(), abi.value(Constant::MAX_STRINGTAG_LEN));
    ensure!(length as i64 <= most, Arg, "stringtag has {length} bytes, but MPI_MAX_STRINGTAG_LEN is {most}");
    Ok(())
}

fn furnish(comm: Rc<Comm>, info: Option<&Info>, errhandler: Rc<Errhandler>) -> Option<Rc<Comm>> {
    info.inspect(|info| comm.set_info(info));
    comm.set_errhandler(errhandler);
    Some(comm)
}

pub fn comm_create_from_group(
    abi: &Abi,
    held: &Held,
    group: &Group,
    stringtag: &str,
    info: Option<&Info>,
    errhandler: Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    let errhandler = check_tag(abi, stringtag).and(suited(Kind::Comm, errhandler))?;
    if group.is_empty() {
        return Ok(None);
    }
    Ok(furnish(Comm::from_group(Process::get(held)?, group, stringtag)?, info, errhandler))
}

#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn intercomm_create_from_groups(
    abi: &Abi,
    held: &Held,
    local_group: &Group,
    local_leader: Rank,
    remote_group: Handle<Rc<Group>>,
    remote_leader: Rank,
    stringtag: &str,
    info: Option<&Info>,
    errhandler: Rc<Errhandler>,
) -> Result<Option<Rc<Comm>>> {
    let errhandler = check_tag(abi, stringtag).and(suited(Kind::Comm, errhandler))?;
    if local_group.is_empty() || remote_group.get().is_ok_and(|group| group.is_empty()) {
        return Ok(None);
    }
    let remote = || Ok((remote_group.get()?, remote_leader));
    Ok(furnish(
        Comm::from_groups(Process::get(held)?, (local_group, local_leader), remote, stringtag)?,
        info,
        errhandler,
    ))
}

pub fn session_create_errhandler(session_errhandler_fn: ErrorFn) -> Rc<Errhandler> {
    create(Kind::Session, session_errhandler_fn)
}

pub fn session_set_errhandler(session: &Session, errhandler: Rc<Errhandler>) -> Result {
    suited(Kind::Session, errhandler).map(|errhandler| session.set_errhandler(errhandler))
}

pub fn session_get_errhandler(session: &Session) -> Rc<Errhandler> {
    session.errhandler()
}

pub fn session_call_errhandler(abi: &Abi, held: &Held, _session: &Session, errorcode: i32) -> Result {
    call_handler(abi, held, errorcode)
}

pub fn session_attach_buffer(session: &Session, buffer: Address, size: i64) -> Result {
    attach(session.send_buffer(), buffer, size)
}

pub fn session_detach_buffer(abi: &Abi, held: &Held, session: &Session) -> Result<(usize, usize)> {
    detach(abi, held, session.send_buffer())
}

pub fn session_flush_buffer(session: &Session) {
    session.send_buffer().flush(session.process().engine());
}

pub fn session_iflush_buffer(session: &Session) -> Request {
    session.send_buffer().iflush(session.process())
}
