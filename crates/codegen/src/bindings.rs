//! Rust declarations of one ABI's library, for a program that calls it.

use crate::spec::{self, Abi, CONSTANTS, Direction, FUNCTIONS, Parameter, Passing, Value};
use crate::{comma_separated, emit};

/// The handle types, the constants, and the widest form of each function that returns an error code.
///
/// Whoever includes the text supplies `MPI_Status`, `c_char` and `c_void`.
pub fn bindings(abi: Abi) -> String {
    let mut text = String::new();
    for kind in spec::handle_kinds().filter(|kind| kind.c_type(false) != "int") {
        let rust_type = if kind.is_wide_in(abi, false) { "*mut c_void" } else { "i32" };
        emit!(
            text,
            "/// C's `{0}`, in the ABI of `{1}`.\npub type {0} = {rust_type};",
            kind.c_type(false),
            abi.soname()
        );
    }
    for constant in &*CONSTANTS {
        let rust_type = match constant.c_type {
            "int" => "i32",
            "int*" => "*mut i32",
            "void*" => "*mut c_void",
            "keyval" => continue,
            c_type if constant.handle_kind().is_some() => c_type,
            _ => continue,
        };
        let value = match constant.value(abi) {
            Value::Absent => continue,
            Value::Number(number) | Value::Own(number) | Value::Variable(number) => format!("{number}_isize as _"),
            Value::Symbol { name, .. } => {
                format!("{{ unsafe extern \"C\" {{ static {name}: u8; }} &raw const {name} as _ }}")
            }
        };
        emit!(text, "/// As in C.\npub const {}: {rust_type} = {value};", constant.name);
    }
    emit!(text, "unsafe extern \"C\" {{");
    for function in FUNCTIONS.iter().filter(|function| function.returns.is_none() && !function.variadic) {
        let (name, large) = function.forms().pop().expect("a function has a form");
        let list = function.parameters_of_form(large).map(|it| format!("{}_: {}", it.name, rust_type(it, large)));
        emit!(text, "pub fn {name}({}) -> i32;", comma_separated(list));
    }
    text + "}\n"
}

fn rust_type(parameter: &Parameter, large: bool) -> String {
    let kind = parameter.kind;
    let item = match kind.passing {
        Passing::Handle if kind.c_type(large) != "int" => kind.c_type(large),
        Passing::Handle | Passing::Integer => if kind.is_wide(large) { "i64" } else { "i32" }.to_owned(),
        Passing::Status => "MPI_Status".to_owned(),
        Passing::Text => "c_char".to_owned(),
        Passing::Address | Passing::Texts | Passing::Callback => return "*mut c_void".to_owned(),
    };
    match parameter.direction {
        _ if !parameter.is_pointer() => item,
        Direction::In => format!("*const {item}"),
        Direction::Out | Direction::InOut => format!("*mut {item}"),
    }
}
