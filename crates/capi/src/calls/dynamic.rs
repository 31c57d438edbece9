//! Spawning, ports, published names, joining and disconnecting.

use super::communicators::give;
use crate::Object;
use crate::prelude::*;
use rampion_mpi::{Launch, Process, World};
use std::os::fd::BorrowedFd;

/// Spawns, and gives each process that was asked for its code.
fn spawn(
    comm: &Comm,
    root: Rank,
    programs: impl FnOnce() -> Result<Vec<Launch>>,
    intercomm: Handle<Rc<Comm>>,
    codes: Ints<Constant>,
) -> Result {
    let mut counts = Vec::new();
    let made = comm.spawn(root, programs, &mut counts);
    if !codes.is_null() {
        let started = counts.into_iter().flat_map(|(asked, tried)| (0..asked).map(move |index| index < tried));
        for (index, started) in started.enumerate() {
            codes.set_at(index, if started && made.is_ok() { Constant::SUCCESS } else { Constant::ERR_SPAWN })?;
        }
    }
    give(intercomm, || made)
}

#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn comm_spawn(
    command: Later<RawText>,
    argv: Later<RawTexts>,
    maxprocs: Later<i64>,
    info: Later<RawHandle>,
    root: Rank,
    comm: &Comm,
    intercomm: Handle<Rc<Comm>>,
    array_of_errcodes: Ints<Constant>,
) -> Result {
    let program = || {
        Ok(vec![Launch { command: command.get()?, arguments: argv.get()?, most: maxprocs.get()?, info: info.get()? }])
    };
    spawn(comm, root, program, intercomm, array_of_errcodes)
}

#[expect(clippy::too_many_arguments, reason = "they are the standard's")]
pub fn comm_spawn_multiple(
    count: Later<i64>,
    array_of_commands: Later<RawTexts>,
    array_of_argv: Later<RawTexts>,
    array_of_maxprocs: Later<IntArray>,
    array_of_info: Later<HandleArray>,
    root: Rank,
    comm: &Comm,
    intercomm: Handle<Rc<Comm>>,
    array_of_errcodes: Ints<Constant>,
) -> Result {
    let programs = || {
        let count = count.get()?;
        let lines = array_of_commands.texts(count)?.into_iter().zip(array_of_argv.lists(count)?);
        let rest = array_of_maxprocs.get::<Vec<_>>()?.into_iter().zip(array_of_info.get::<Vec<_>>()?);
        Ok(lines
            .zip(rest)
            .map(|((command, arguments), (most, info))| Launch { command, arguments, most, info })
            .collect())
    };
    spawn(comm, root, programs, intercomm, array_of_errcodes)
}

pub fn comm_get_parent(held: &Held, parent: Handle<Rc<Comm>>) -> Result {
    let (comm, table) = (Process::get(held)?.parents(), Rc::<Comm>::table(held));
    let known = comm.as_ref().and_then(|comm| table.known_id(held, comm));
    parent.set(comm)?;
    // However often it is asked for, it is freed once.
    drop(known.map(|id| table.take_back(id)));
    Ok(())
}

pub fn comm_disconnect(comm: Handle<Rc<Comm>>) -> Result {
    if comm.is_last() {
        comm.get()?.disconnect()?;
    }
    comm.take().map(drop)
}

pub fn open_port(held: &Held, _info: Option<&Info>, port_name: TextOut) -> Result {
    port_name.set(&Process::get(held)?.open_port()?).map(drop)
}

pub fn close_port(held: &Held, port_name: &str) -> Result {
    Process::get(held)?.close_port(port_name)
}

pub fn comm_accept(port_name: Later<RawText>, root: Rank, comm: &Comm, newcomm: Handle<Rc<Comm>>) -> Result {
    give(newcomm, || comm.accept(root, || port_name.get()))
}

pub fn comm_connect(
    port_name: Later<RawText>,
    info: Later<RawHandle>,
    root: Rank,
    comm: &Comm,
    newcomm: Handle<Rc<Comm>>,
) -> Result {
    give(newcomm, || comm.connect(root, || Ok((port_name.get()?, info.get()?))))
}

pub fn publish_name(held: &Held, service_name: &str, _info: Option<&Info>, port_name: &str) -> Result {
    Process::get(held)?.publish_name(service_name, port_name)
}

pub fn unpublish_name(held: &Held, service_name: &str, _info: Option<&Info>, port_name: &str) -> Result {
    Process::get(held)?.unpublish_name(service_name, port_name)
}

pub fn lookup_name(held: &Held, service_name: &str, _info: Option<&Info>, port_name: TextOut) -> Result {
    port_name.set(&Process::get(held)?.lookup_name(service_name)?).map(drop)
}

pub fn comm_join(held: &Held, fd: i32, intercomm: Handle<Rc<Comm>>) -> Result {
    ensure!(fd >= 0, Arg, "fd is {fd}, but it must be a connected socket");
    // SAFETY: the standard makes the caller keep the descriptor open during the call.
    give(intercomm, || World::get(held)?.alone().join(unsafe { BorrowedFd::borrow_raw(fd) }))
}
