//! One Fortran shim for each subroutine: it reads the arguments, which all come by address, and calls the C shim.

use super::{has_buffer, strings, subroutines};
use crate::spec::{Direction, Function, Parameter, Passing};
use crate::{comma_separated, constants, emit};

pub fn shims() -> String {
    let mut text =
        String::from("pub(super) unsafe fn dispatch(number: u32, call: &Call) -> i32 {\nunsafe { match number {\n");
    for (number, function) in subroutines().enumerate() {
        emit!(text, "{number} => {}(call),", function.name);
    }
    emit!(text, "_ => unreachable!(\"the Fortran library is from another version of Rampion\"),\n}} }}\n}}");
    for function in subroutines() {
        let mut shim = Shim { function, before: String::new(), after: String::new() };
        let arguments: Vec<_> = (0..function.parameters.len()).map(|at| shim.argument(at)).collect();
        let Shim { before, after, .. } = shim;
        // To a key's callbacks, `large` says that values are address-sized.
        let large = if function.name.ends_with("_create_keyval") { "true" } else { "call.is_large()" };
        let name = function.name;
        emit!(
            text,
            "#[inline(never)]\nunsafe fn {name}(call: &Call) -> i32 {{ unsafe {{\n{}{before}",
            sections(function)
        );
        emit!(text, "let code = shims::{name}(call.abi, {large}, {});", comma_separated(arguments));
        emit!(text, "{after}code\n}} }}");
    }
    text
}

/// The statement that turns `mpi_f08`'s array descriptors into addresses.
fn sections(function: &Function) -> String {
    if !has_buffer(function) {
        return String::new();
    }
    let all = &function.parameters;
    let has = |kind| all.iter().any(|parameter| parameter.kind.name == kind);
    let request = all.iter().position(|parameter| parameter.kind.name == "request");
    let is_collective = has("comm") && !has("tag") && !function.name.to_lowercase().contains("bcast");
    let choices = all.iter().enumerate().filter(|(_, it)| it.kind.name == "buffer").map(|(at, buffer)| {
        let usage = match buffer.name {
            _ if all.iter().any(|parameter| parameter.name == "partitions") => "Whole".to_owned(),
            "base" | "buffer" if !has("datatype") => "Whole".to_owned(),
            _ if !has("count") => "First".to_owned(),
            _ if is_collective || !buffer.is("async") => "Copied".to_owned(),
            _ => format!("Described {{ count: {}, datatype: {} }}", at + 1, at + 2),
        };
        format!("Choice {{ at: {at}, is_written: {}, usage: Usage::{usage} }}", buffer.direction != Direction::In)
    });
    let (name, choices, persistent) = (function.name, comma_separated(choices), function.name.ends_with("_init"));
    let count = all.len() + strings(function).count();
    let shape = format!(
        "Shape {{ name: \"MPI_{name}\", arguments: {count}, request: {request:?}, is_persistent: {persistent} }}"
    );
    format!("if call.has_descriptors() {{ return with_sections(call, {name}, {shape}, &[{choices}]); }}\n")
}

struct Shim<'a> {
    function: &'a Function,
    before: String,
    after: String,
}

impl Shim<'_> {
    fn position(&self, is_wanted: impl Fn(&Parameter) -> bool) -> Option<usize> {
        self.function.parameters.iter().position(is_wanted)
    }

    fn named(&self, name: &str) -> usize {
        self.position(|it| it.name == name).unwrap_or_else(|| panic!("MPI_{} has no `{name}`", self.function.name))
    }

    /// Keeps `value` in a variable until the call is over.
    fn keep(&mut self, at: usize, value: &str) -> String {
        emit!(self.before, "let mut kept_{at} = {value};");
        format!("kept_{at}")
    }

    /// The expression that the C shim gets.
    fn argument(&mut self, at: usize) -> String {
        let function = self.function;
        let parameter = &function.parameters[at];
        let is_input = parameter.direction == Direction::In;
        let sentinel = |names: &[&str]| {
            format!("call.unless({at}, &[{}])", comma_separated(names.iter().map(|name| format!("Sentinel::{name}"))))
        };
        if parameter.kind.name == "request" && parameter.direction != Direction::Out {
            self.watch_requests(at);
        }
        match (parameter.kind.name, parameter.kind.passing) {
            _ if parameter.is("c_only") => "Default::default()".to_owned(),
            (_, Passing::Text | Passing::Texts) => self.text(at),
            ("buffer", _) => sentinel(&["Bottom", "InPlace", "BufferAutomatic"]),
            ("weight", _) => sentinel(&["Unweighted", "WeightsEmpty"]),
            ("errorcode", _) if parameter.length.is_some() => sentinel(&["ErrcodesIgnore"]),
            (_, Passing::Status) => sentinel(&["StatusIgnore", "StatusesIgnore"]),
            ("Datarep_conversion_function", _) => sentinel(&["ConversionFnNull"]),
            ("pointer", _) if parameter.name == "buffer_addr" => {
                let unused = self.keep(at, "0_usize");
                format!("if call.is_f08() {{ call.address({at}) }} else {{ (&raw mut {unused}).cast() }}")
            }
            // Both peers lend a generalized request's callbacks the program's own variable, and programs rely on it.
            ("state", _) if function.name == "Grequest_start" => format!("call.address({at})"),
            ("state" | "state_int", _) => format!("call.integer({at}, {}) as _", parameter.kind.name == "state"),
            (kind @ ("attribute" | "attribute_int"), _) => self.attribute(at, kind == "attribute"),
            ("aint", _) if function.is("removed") => self.narrow_address(at),
            _ if self.position(|it| it.room == Some(parameter.name)).is_some() => "room.place()".to_owned(),
            _ if !is_input && parameter.name.contains("ind") && function.parameters[1].kind.name == "request" => {
                let count = if parameter.length.is_some() { Some(self.named("outcount")) } else { None };
                emit!(self.before, "call.set({}, false, call.abi.value(Constant::UNDEFINED));", count.unwrap_or(at));
                let count = count.map_or("1".to_owned(), |count| format!("call.integer({count}, false)"));
                emit!(self.after, "call.count_from_one({at}, {count});");
                format!("call.address({at})")
            }
            _ if parameter.is_pointer() => format!("call.address({at})"),
            _ if parameter.is("large_only") => {
                format!("if call.is_large() {{ call.integer({at}, true) }} else {{ 0 }}")
            }
            (_, Passing::Handle) => format!("call.integer({at}, false)"),
            _ => format!("call.integer({at}, {})", crate::shims::wide(parameter).replace("large", "call.is_large()")),
        }
    }

    fn watch_requests(&mut self, at: usize) {
        let length = self.function.parameters[at].length;
        let count = length.map_or("1".to_owned(), |length| format!("call.integer({}, false)", self.named(length)));
        let action = match self.function.name {
            "Start" | "Startall" => "Start",
            "Request_free" => "Free",
            _ => "Complete",
        };
        emit!(self.before, "let watch = Watch::new(call, {at}, {count}, Action::{action});");
        emit!(self.after, "watch.settle(call);");
    }

    fn attribute(&mut self, at: usize, wide: bool) -> String {
        if self.function.parameters[at].direction == Direction::In {
            let stored = self.keep(at, &format!("attributes::store(call.integer({at}, {wide}))"));
            emit!(self.after, "if code != 0 {{ attributes::release({stored}); }}");
            return format!("{stored} as _");
        }
        let (found, key, flag) = (self.keep(at, "0_usize"), at - 1, at + 1);
        let value = format!("attributes::read(call.abi, call.integer({key}, false), {found})");
        emit!(self.after, "if code == 0 && call.integer({flag}, false) != 0 {{ call.set({at}, {wide}, {value}); }}");
        format!("(&raw mut {found}).cast()")
    }

    /// MPI-1 gave addresses as default integers.
    fn narrow_address(&mut self, at: usize) -> String {
        let parameter = &self.function.parameters[at];
        if let Some(length) = parameter.length {
            return self.keep(at, &format!("call.widened({at}, {})", self.named(length))) + ".as_mut_ptr().cast()";
        }
        if parameter.direction == Direction::In {
            return format!("call.integer({at}, false)");
        }
        let address = self.keep(at, "0_i64");
        emit!(self.after, "call.set({at}, false, {address});");
        format!("(&raw mut {address}).cast()")
    }

    fn text(&mut self, at: usize) -> String {
        let function = self.function;
        let parameter = &function.parameters[at];
        let length = function.parameters.len() + strings(function).take_while(|other| *other != at).count();
        let text = format!("call.text({at}, {length})");
        if let Some(room) = parameter.room {
            let room = match self.position(|it| room.starts_with(it.name)) {
                None => format!("call.abi.value(Constant::{})", constants::variant(room)),
                Some(holder) if function.parameters[holder].is_pointer() => {
                    emit!(self.before, "let mut room = Room::new(call.integer({holder}, false));");
                    emit!(self.after, "call.set({holder}, false, room.characters());");
                    "room.bytes()".to_owned()
                }
                Some(holder) => format!("call.integer({holder}, false) + 1"),
            };
            let written = self.keep(at, &format!("Written::new({room})"));
            emit!(self.after, "{text}.fill(&{written});");
            return written + ".place()";
        }
        let root = || format!("call.is_root({}, {})", self.named("root"), self.named("comm"));
        let value = match (parameter.kind.name, parameter.name) {
            ("string_lists", _) => format!("{}.then(|| {text}.lists(call, call.integer(0, false)))", root()),
            ("strings", "argv") => format!("{}.then(|| {text}.list(call))", root()),
            ("strings", _) => format!("{}.then(|| {text}.array(call.integer(0, false)))", root()),
            // Leading blanks count in an object's name and in an error's text.
            _ if function.name.ends_with("_set_name") || function.name == "Add_error_string" => {
                return self.keep(at, &format!("{text}.trimmed_end()")) + ".as_mut_ptr().cast()";
            }
            _ => return self.keep(at, &format!("{text}.trimmed()")) + ".as_mut_ptr().cast()",
        };
        self.keep(at, &value) + ".as_ref().map_or(std::ptr::null_mut(), Strings::address)"
    }
}
