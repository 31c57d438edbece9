//! The tool interface, `MPI_T`. Its lists never change, and its handles are numbers that are never used twice.

pub mod categories;
pub mod control;
pub mod events;
pub mod performance;

use super::environment::THREAD_LEVELS;
use crate::prelude::*;
use crate::with_code;
use rampion_datatype::Predefined;
use rampion_os::lock::Locked;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;

struct State {
    /// Starts that have not been ended.
    starts: Cell<usize>,
    /// Whether the first start came before the settings were loaded, and so in time to write them.
    came_early: OnceCell<bool>,
    last_handle: Cell<i64>,
    /// Each is the index of a setting.
    controls: RefCell<BTreeMap<i64, usize>>,
    sessions: RefCell<BTreeMap<i64, BTreeMap<i64, performance::Gauge>>>,
    registrations: RefCell<BTreeMap<i64, events::Registration>>,
    /// The events whose callbacks are running.
    instances: RefCell<BTreeMap<i64, events::Instance>>,
}

// SAFETY: the state is reached only through `Held`.
static STATE: Locked<State> = unsafe {
    Locked::new(State {
        starts: Cell::new(0),
        came_early: OnceCell::new(),
        // Past the enumerations, and every ABI's MPI_T_PVAR_ALL_HANDLES.
        last_handle: Cell::new(0x100),
        controls: RefCell::new(BTreeMap::new()),
        sessions: RefCell::new(BTreeMap::new()),
        registrations: RefCell::new(BTreeMap::new()),
        instances: RefCell::new(BTreeMap::new()),
    })
};

/// A call's access to the state, once the interface has been started.
#[derive(Clone, Copy)]
struct Tool<'a> {
    abi: &'a Abi,
    held: &'a Held,
    state: &'a State,
}

fn tool<'a>(abi: &'a Abi, held: &'a Held) -> Result<Tool<'a>> {
    let tool = Tool { abi, held, state: STATE.get(held) };
    if tool.state.starts.get() > 0 { Ok(tool) } else { Err(tool.refuse(Constant::T_ERR_NOT_INITIALIZED)) }
}

impl State {
    fn new_handle(&self) -> i64 {
        self.last_handle.replace(self.last_handle.get() + 1)
    }
}

impl Tool<'_> {
    fn refuse(self, code: Constant) -> Error {
        with_code(self.held, error!(Other, "{}", code.name()), self.abi.value(code) as i32)
    }

    fn or_refuse<T>(self, found: Option<T>, code: Constant) -> Result<T> {
        found.ok_or_else(|| self.refuse(code))
    }

    fn item<T>(self, list: &[T], index: i32) -> Result<&T> {
        self.or_refuse(usize::try_from(index).ok().and_then(|index| list.get(index)), Constant::T_ERR_INVALID_INDEX)
    }

    fn index_of<T>(self, list: &[T], is_it: impl Fn(&T) -> bool) -> Result<usize> {
        self.or_refuse(list.iter().position(is_it), Constant::T_ERR_INVALID_NAME)
    }

    fn datatype(self, name: &str) -> Rc<Type> {
        Type::predefined(self.held, Predefined::from_name(name).expect("it is a predefined type")).clone()
    }
}

/// Returns a string in this interface's way: as much as fits, and the room that all of it needs.
fn tell(text: &str, place: TextOut, length: Ints<usize>) -> Result {
    if !place.is_null() {
        place.set(text)?;
    }
    length.set(text.len() + 1);
    Ok(())
}

/// Fills a buffer whose size the caller has been told.
fn write_to(buffer: Address, bytes: &[u8]) -> Result {
    let start = buffer.get()?;
    ensure!(!start.is_null(), Arg, "the buffer is a null pointer");
    // SAFETY: the standard makes the caller pass room for the value.
    unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

pub fn t_init_thread(held: &Held, required: Named) -> Result<Constant> {
    let level = required.one_of(ErrorClass::Arg, &THREAD_LEVELS)?;
    STATE.get(held).came_early.get_or_init(|| !rampion_base::settings::is_loaded());
    STATE.get(held).starts.update(|starts| starts + 1);
    Ok(THREAD_LEVELS[level as usize].0)
}

pub fn t_finalize(abi: &Abi, held: &Held) -> Result {
    let State { starts, controls, sessions, registrations, .. } = tool(abi, held)?.state;
    starts.update(|starts| starts - 1);
    if starts.get() == 0 {
        drop((controls.take(), sessions.take(), registrations.take()));
    }
    Ok(())
}

/// The handle of each is one more than its index.
const ENUMERATIONS: [(&str, &[&str]); 2] = [("boolean", &["false", "true"]), ("communicator", &events::ELEMENTS)];
const BOOLEAN: i64 = 1;
const ELEMENT_NAMES: i64 = 2;

fn enumeration(tool: Tool, handle: i64) -> Result<(&'static str, &'static [&'static str])> {
    let found = (1..).zip(ENUMERATIONS).find(|(known, _)| *known == handle);
    tool.or_refuse(found.map(|(_, enumeration)| enumeration), Constant::T_ERR_INVALID_HANDLE)
}

pub fn t_enum_get_info(abi: &Abi, held: &Held, enumtype: i64, name: TextOut, name_len: Ints<usize>) -> Result<usize> {
    let (text, items) = enumeration(tool(abi, held)?, enumtype)?;
    tell(text, name, name_len).map(|()| items.len())
}

pub fn t_enum_get_item(
    abi: &Abi,
    held: &Held,
    enumtype: i64,
    index: i32,
    name: TextOut,
    name_len: Ints<usize>,
) -> Result<i32> {
    let tool = tool(abi, held)?;
    tell(tool.item(enumeration(tool, enumtype)?.1, index)?, name, name_len).map(|()| index)
}
