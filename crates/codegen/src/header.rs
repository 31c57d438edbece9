//! `mpi.h`, for the standard ABI.

use crate::spec::{self, Abi, CALLBACKS, CONSTANTS, Direction, FUNCTIONS, Function, Parameter, Passing, Value};
use crate::{comma_separated, emit};

pub fn header() -> String {
    let mut types = String::new();
    for kind in spec::handle_kinds().filter(|kind| kind.c_type(false) != "int") {
        emit!(types, "typedef struct MPI_ABI_{0} *MPI_{0};", kind.variant());
    }
    for c_type in ENUMERATED {
        let members = CONSTANTS.iter().filter(|constant| constant.c_type == c_type);
        let members = members.filter_map(|member| Some(format!("{} = {}", member.name, number(member)?)));
        emit!(types, "typedef enum {c_type} {{ {} }} {c_type};", comma_separated(members));
    }
    for callback in &*CALLBACKS {
        for (name, large) in callback.forms() {
            emit!(types, "typedef {};", prototype(callback, &name, large));
        }
    }
    let mut functions = String::new();
    for prefix in ["", "P"] {
        for function in FUNCTIONS.iter().filter(|function| !function.is("private")) {
            for (name, large) in function.forms() {
                emit!(functions, "{};", prototype(function, &format!("{prefix}{name}"), large));
            }
        }
    }
    include_str!("mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@TYPES@", &types)
        .replace("@CONSTANTS@", &constants())
        .replace("@FUNCTIONS@", &functions)
}

const ENUMERATED: [&str; 2] = ["MPI_T_cb_safety", "MPI_T_source_order"];

fn number(constant: &spec::Constant) -> Option<i64> {
    match constant.value(Abi::Standard) {
        Value::Number(number) | Value::Own(number) => Some(number),
        _ => None,
    }
}

/// All are macros, so that `#ifdef` finds them.
fn constants() -> String {
    let mut text = String::new();
    for constant in CONSTANTS.iter().filter(|constant| !ENUMERATED.contains(&constant.c_type)) {
        let (name, Some(number)) = (constant.name, number(constant)) else { continue };
        match constant.c_type {
            "int" | "keyval" if number >= 0 => emit!(text, "#define {name} {number}"),
            "int" => emit!(text, "#define {name} ({number})"),
            c_type => emit!(text, "#define {name} (({c_type}){number})"),
        }
    }
    for (name, meaning) in spec::synonyms() {
        emit!(text, "#define {name} {meaning}");
    }
    text
}

/// A C declaration of one form of `function`, with no semicolon.
pub fn prototype(function: &Function, name: &str, large: bool) -> String {
    let mut list: Vec<_> = function.parameters_of_form(large).map(|parameter| declaration(parameter, large)).collect();
    if function.variadic {
        list.push("...".to_owned());
    }
    let list = if list.is_empty() { "void".to_owned() } else { comma_separated(list) };
    format!("{} {name}({list})", function.c_return_type())
}

fn declaration(parameter: &Parameter, large: bool) -> String {
    let Parameter { name, kind, .. } = parameter;
    let can_be_const = matches!(kind.passing, Passing::Integer | Passing::Handle | Passing::Status | Passing::Text)
        || kind.name == "buffer";
    let is_const = can_be_const && parameter.direction == Direction::In && !parameter.is("not_const");
    let c_type = format!("{}{}", if is_const && parameter.is_pointer() { "const " } else { "" }, kind.c_type(large));
    match kind.name {
        "range" => format!("{c_type} {name}[][3]"),
        // `status[]` would make GCC warn about MPI_STATUSES_IGNORE.
        _ if parameter.length.is_some() && kind.passing != Passing::Status && kind.name != "weight" => {
            format!("{c_type} {name}[]")
        }
        _ if parameter.is_pointer() => format!("{c_type} *{name}"),
        _ => format!("{c_type} {name}"),
    }
}
