//! Performance variables. Each is worked out when it is read, from what the library keeps anyway.

use super::{Tool, tell, tool, write_to};
use crate::prelude::*;
use rampion_base::settings::Transport;
use rampion_mpi::Process;

#[derive(Clone, Copy)]
enum Source {
    /// It only grows, so a handle may start, stop and reset its own view of it.
    BytesSent(Transport),
    Level(fn(&Process) -> usize),
}

pub(super) struct Variable {
    name: &'static str,
    help: &'static str,
    source: Source,
}

const fn level(name: &'static str, help: &'static str, read: fn(&Process) -> usize) -> Variable {
    Variable { name, help, source: Source::Level(read) }
}

const fn bytes_sent(name: &'static str, transport: Transport) -> Variable {
    Variable { name, help: "Bytes of payload sent in frames by this transport.", source: Source::BytesSent(transport) }
}

pub(super) const VARIABLES: &[Variable] = &[
    level("posted_receives", "Receives that no message has matched yet.", |it| it.engine().posted_receives()),
    level("unexpected_messages", "Messages that came before their receive.", |it| it.engine().unexpected_messages()),
    level("unanswered_sends", "Sends that wait for their receiver.", |it| it.engine().unanswered_sends()),
    level("backlogged_peers", "Peers for which a transport has had no room.", |it| it.engine().backlogged_peers()),
    level("communicators", "Live communicators, the library's own included.", Process::communicators),
    bytes_sent("bytes_sent_shm", Transport::Shm),
    bytes_sent("bytes_sent_tcp", Transport::Tcp),
    bytes_sent("bytes_sent_ethernet", Transport::Ethernet),
    bytes_sent("bytes_sent_ofi", Transport::Ofi),
    bytes_sent("bytes_sent_ucx", Transport::Ucx),
];

impl Source {
    fn is_level(self) -> bool {
        matches!(self, Self::Level(_))
    }

    fn class(self) -> Constant {
        if self.is_level() { Constant::T_PVAR_CLASS_LEVEL } else { Constant::T_PVAR_CLASS_AGGREGATE }
    }

    fn now(self, held: &Held) -> u64 {
        Process::get(held).map_or(0, |process| match self {
            Self::BytesSent(transport) => process.engine().bytes_sent_by(transport),
            Self::Level(read) => read(process) as u64,
        })
    }
}

/// What a handle stands for.
pub(super) struct Gauge {
    source: Source,
    /// Its value when it was last started, stopped or written.
    base: u64,
    /// The source's value then, if it is running.
    since: Option<u64>,
}

impl Gauge {
    fn read(&self, held: &Held) -> u64 {
        self.base.wrapping_add(self.since.map_or(0, |since| self.source.now(held) - since))
    }

    fn write(&mut self, held: &Held, value: u64) {
        (self.base, self.since) = (value, self.since.map(|_| self.source.now(held)));
    }

    fn run(&mut self, held: &Held, running: bool) {
        (self.base, self.since) = (self.read(held), running.then(|| self.source.now(held)));
    }
}

type Gauges = std::collections::BTreeMap<i64, Gauge>;

fn in_session<R>(tool: Tool, session: i64, visit: impl FnOnce(&mut Gauges) -> Result<R>) -> Result<R> {
    visit(tool.or_refuse(tool.state.sessions.borrow_mut().get_mut(&session), Constant::T_ERR_INVALID_SESSION)?)
}

/// A level refuses to be changed, with this code.
fn change<R>(
    tool: Tool,
    (session, handle): (i64, i64),
    refusal: Constant,
    act: impl FnOnce(&mut Gauge) -> R,
) -> Result<R> {
    in_session(tool, session, |gauges| {
        let gauge = tool.or_refuse(gauges.get_mut(&handle), Constant::T_ERR_INVALID_HANDLE)?;
        tool.or_refuse((!gauge.source.is_level()).then(|| act(gauge)), refusal)
    })
}

/// The same, for a handle that may be `MPI_T_PVAR_ALL_HANDLES`.
fn change_each(tool: Tool, (session, handle): (i64, i64), refusal: Constant, act: impl Fn(&mut Gauge)) -> Result {
    if handle != tool.abi.value(Constant::T_PVAR_ALL_HANDLES) {
        return change(tool, (session, handle), refusal, act);
    }
    in_session(tool, session, |gauges| {
        gauges.values_mut().filter(|gauge| !gauge.source.is_level()).for_each(act);
        Ok(())
    })
}

pub fn t_pvar_get_num(abi: &Abi, held: &Held) -> Result<usize> {
    tool(abi, held).map(|_| VARIABLES.len())
}

pub fn t_pvar_get_index(abi: &Abi, held: &Held, name: &str, var_class: Named) -> Result<usize> {
    tool(abi, held)?.index_of(VARIABLES, |variable| variable.name == name && var_class.is(variable.source.class()))
}

#[expect(clippy::type_complexity, reason = "they are the standard's outputs")]
pub fn t_pvar_get_info(
    abi: &Abi,
    held: &Held,
    pvar_index: i32,
    name: TextOut,
    name_len: Ints<usize>,
    desc: TextOut,
    desc_len: Ints<usize>,
) -> Result<(Constant, Constant, Rc<Type>, i64, Constant, bool, bool, bool)> {
    let tool = tool(abi, held)?;
    let variable = tool.item(VARIABLES, pvar_index)?;
    tell(variable.name, name, name_len)?;
    tell(variable.help, desc, desc_len)?;
    let (class, datatype) = (variable.source.class(), tool.datatype("MPI_UNSIGNED_LONG_LONG"));
    let is_level = variable.source.is_level();
    Ok((
        Constant::T_VERBOSITY_USER_BASIC,
        class,
        datatype,
        0,
        Constant::T_BIND_NO_OBJECT,
        is_level,
        is_level,
        !is_level,
    ))
}

pub fn t_pvar_session_create(abi: &Abi, held: &Held) -> Result<i64> {
    let state = tool(abi, held)?.state;
    let session = state.new_handle();
    state.sessions.borrow_mut().insert(session, Gauges::new());
    Ok(session)
}

pub fn t_pvar_session_free(abi: &Abi, held: &Held, pe_session: Ints<i64>) -> Result {
    let tool = tool(abi, held)?;
    let removed = tool.state.sessions.borrow_mut().remove(&pe_session.get()?);
    tool.or_refuse(removed, Constant::T_ERR_INVALID_SESSION).map(|_| pe_session.set(0))
}

pub fn t_pvar_handle_alloc(abi: &Abi, held: &Held, pe_session: i64, pvar_index: i32) -> Result<(i64, usize)> {
    let tool = tool(abi, held)?;
    in_session(tool, pe_session, |gauges| {
        let (source, handle) = (tool.item(VARIABLES, pvar_index)?.source, tool.state.new_handle());
        gauges.insert(handle, Gauge { source, base: 0, since: source.is_level().then_some(0) });
        Ok((handle, 1))
    })
}

pub fn t_pvar_handle_free(abi: &Abi, held: &Held, pe_session: i64, handle: Ints<i64>) -> Result {
    let tool = tool(abi, held)?;
    in_session(tool, pe_session, |gauges| {
        tool.or_refuse(gauges.remove(&handle.get()?), Constant::T_ERR_INVALID_HANDLE)
    })?;
    handle.set(0);
    Ok(())
}

pub fn t_pvar_start(abi: &Abi, held: &Held, pe_session: i64, handle: i64) -> Result {
    change_each(tool(abi, held)?, (pe_session, handle), Constant::T_ERR_PVAR_NO_STARTSTOP, |it| it.run(held, true))
}

pub fn t_pvar_stop(abi: &Abi, held: &Held, pe_session: i64, handle: i64) -> Result {
    change_each(tool(abi, held)?, (pe_session, handle), Constant::T_ERR_PVAR_NO_STARTSTOP, |it| it.run(held, false))
}

pub fn t_pvar_reset(abi: &Abi, held: &Held, pe_session: i64, handle: i64) -> Result {
    change_each(tool(abi, held)?, (pe_session, handle), Constant::T_ERR_PVAR_NO_WRITE, |it| it.write(held, 0))
}

pub fn t_pvar_read(abi: &Abi, held: &Held, pe_session: i64, handle: i64, buf: Address) -> Result {
    let tool = tool(abi, held)?;
    in_session(tool, pe_session, |gauges| {
        write_to(buf, &tool.or_refuse(gauges.get(&handle), Constant::T_ERR_INVALID_HANDLE)?.read(held).to_ne_bytes())
    })
}

pub fn t_pvar_write(abi: &Abi, held: &Held, pe_session: i64, handle: i64, buf: Address) -> Result {
    let (tool, start) = (tool(abi, held)?, buf.get()?);
    ensure!(!start.is_null(), Arg, "buf is a null pointer");
    // SAFETY: the standard makes the caller pass a value of the variable's type.
    let value = || unsafe { start.cast::<u64>().read_unaligned() };
    change(tool, (pe_session, handle), Constant::T_ERR_PVAR_NO_WRITE, |gauge| gauge.write(held, value()))
}

pub fn t_pvar_readreset(abi: &Abi, held: &Held, pe_session: i64, handle: i64, buf: Address) -> Result {
    change(tool(abi, held)?, (pe_session, handle), Constant::T_ERR_PVAR_NO_WRITE, |gauge| {
        write_to(buf, &gauge.read(held).to_ne_bytes()).map(|()| gauge.write(held, 0))
    })?
}
