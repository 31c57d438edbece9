//! The explicit interfaces of the modules.

use super::{handle_types, has_base_pointer, has_buffer, parameters, subroutines};
use crate::emit;
use crate::spec::{CALLBACKS, Direction, Function, Parameter, Passing};

/// What a handle is: an integer in `mpif.h` and `mpi`, a derived type in `mpi_f08`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Integers,
    Types,
}

const ADDRESS: &str = "integer(MPI_ADDRESS_KIND)";

/// What `MPI_Sizeof` takes.
pub(super) const SIZED_TYPES: [(&str, &str); 12] = [
    ("character", "character(len=*)"),
    ("logical", "logical"),
    ("int8", "integer(1)"),
    ("int16", "integer(2)"),
    ("int32", "integer(4)"),
    ("int64", "integer(8)"),
    ("real32", "real(4)"),
    ("real64", "real(8)"),
    ("real128", "real(selected_real_kind(33))"),
    ("complex32", "complex(4)"),
    ("complex64", "complex(8)"),
    ("complex128", "complex(selected_real_kind(33))"),
];

pub(super) fn operators_and_sizeof() -> String {
    let mut text = String::new();
    for (operator, ending) in [("==", "eq"), ("/=", "ne")] {
        emit!(text, "interface operator({operator})");
        for kind in handle_types() {
            emit!(text, "elemental logical function rampion_{}_{ending}(a, b)\nimport", kind.name);
            emit!(text, "type(MPI_{}), intent(in) :: a, b\nend function", kind.variant());
        }
        emit!(text, "end interface");
    }
    emit!(text, "interface MPI_Sizeof");
    for (name, declared) in SIZED_TYPES {
        emit!(text, "subroutine rampion_sizeof_{name}(x, size, ierror)\n{declared}, dimension(..), intent(in) :: x");
        emit!(text, "integer, intent(out) :: size\ninteger, optional, intent(out) :: ierror\nend subroutine");
    }
    text + "end interface\n"
}

pub(super) fn all(style: Style) -> String {
    let mut text = if style == Style::Types { callbacks() } else { String::new() };
    for prefix in ["MPI", "PMPI"] {
        for function in subroutines() {
            let name = function.c_name().replacen("MPI", prefix, 1);
            match style {
                Style::Integers => with_integers(&mut text, &name, function),
                Style::Types if function.is("no_f08") => {}
                Style::Types => with_types(&mut text, &name, function),
            }
        }
        without_ierror(&mut text, prefix, style);
    }
    text
}

fn with_integers(text: &mut String, name: &str, function: &Function) {
    let plain = subroutine(name, function, false, |it| declaration(it, function, Style::Integers, false), "integer");
    if !has_base_pointer(function) {
        emit!(text, "interface\n{plain}end interface");
        return;
    }
    let declare = |it: &Parameter| {
        declaration(it, function, if it.name == "baseptr" { Style::Types } else { Style::Integers }, false)
    };
    emit!(
        text,
        "interface {name}\n{plain}{}end interface",
        subroutine(&format!("{name}_cptr"), function, false, declare, "integer")
    );
}

fn with_types(text: &mut String, name: &str, function: &Function) {
    let has = |kinds: &[&str]| function.parameters.iter().any(|parameter| kinds.contains(&parameter.kind.name));
    let suffix = if has_buffer(function) { "f08ts" } else { "f08" };
    let form = |ending: &str, large| {
        let declare = |it: &Parameter| declaration(it, function, Style::Types, large);
        subroutine(&format!("{name}{ending}_{suffix}"), function, large, declare, "integer, optional, intent(out)")
    };
    // Addresses and large counts are of one kind, so only a default integer sets the two forms apart.
    let overload = if has(&["count", "displacement"]) { form("_c", true) } else { String::new() };
    emit!(text, "interface {name}\n{}{overload}end interface", form("", false));
    if has(&["User_function", "Datarep_conversion_function"]) {
        emit!(text, "interface {name}_c\n{}end interface", form("_c", true));
    }
}

fn callbacks() -> String {
    let mut text = String::from("abstract interface\n");
    for callback in CALLBACKS.iter().filter(|callback| !callback.is("c_only") && !callback.is("no_f08")) {
        for (name, large) in callback.forms() {
            let declare = |it: &Parameter| match it.kind.name {
                "pointer" => format!("type(c_ptr), value :: {}", it.name),
                _ => format!("{} :: {}", type_of(it, callback, Style::Types, large), it.name),
            };
            text += &subroutine(&name, callback, large, declare, "integer");
        }
    }
    text + "end interface\n"
}

fn without_ierror(text: &mut String, prefix: &str, style: Style) {
    let (suffix, buffer_suffix, buffer) = match style {
        Style::Integers => ("", "", unchecked("buf")),
        Style::Types => ("_f08", "_f08ts", "type(*), dimension(..), asynchronous :: buf".to_owned()),
    };
    let addresses = |names| format!("import\n{ADDRESS}, intent(in) :: {names}\n");
    let procedures = [
        ("double precision function", "Wtime", suffix, "", String::new()),
        ("double precision function", "Wtick", suffix, "", String::new()),
        ("integer(8) function", "Aint_add", suffix, "base, disp", addresses("base, disp")),
        ("integer(8) function", "Aint_diff", suffix, "addr1, addr2", addresses("addr1, addr2")),
        ("subroutine", "Pcontrol", suffix, "level", "integer, intent(in) :: level\n".to_owned()),
        ("subroutine", "F_sync_reg", buffer_suffix, "buf", buffer + "\n"),
    ];
    for (start, name, suffix, list, declarations) in procedures {
        let generic = if style == Style::Types { format!("{prefix}_{name}") } else { String::new() };
        emit!(text, "interface {generic}\n{start} {prefix}_{name}{suffix}({list})\n{declarations}end\nend interface");
    }
}

fn subroutine(
    name: &str,
    function: &Function,
    large: bool,
    declare: impl Fn(&Parameter) -> String,
    ierror: &str,
) -> String {
    let mut names: Vec<_> = parameters(function, large).map(|parameter| parameter.name).collect();
    let mut declarations: String = parameters(function, large).map(|parameter| declare(parameter) + "\n").collect();
    if function.returns.is_none() {
        names.push("ierror");
        emit!(declarations, "{ierror} :: ierror");
    }
    let lines: Vec<_> = names.chunks(4).map(|names| names.join(", ")).collect();
    format!("subroutine {name}( &\n{})\nimport\n{declarations}end subroutine\n", lines.join(", &\n"))
}

fn unchecked(name: &str) -> String {
    format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*), dimension(*) :: {name}")
}

fn declaration(parameter: &Parameter, function: &Function, style: Style, large: bool) -> String {
    let Parameter { name, kind, length, direction, .. } = parameter;
    let is_f08 = style == Style::Types;
    let is_integer_status = kind.name == "f_status" || kind.name == "status" && !is_f08;
    let shape = match kind.name {
        "buffer" if is_f08 => "(..)",
        "buffer" => return unchecked(name),
        "pointer" if *name == "buffer_addr" && !is_f08 => return unchecked(name),
        _ if kind.passing == Passing::Callback && !is_f08 => return format!("external :: {name}"),
        _ if kind.passing == Passing::Callback => return format!("procedure({}) :: {name}", kind.c_type(large)),
        _ if is_integer_status && length.is_some() => "(MPI_STATUS_SIZE, *)",
        _ if is_integer_status => "(MPI_STATUS_SIZE)",
        "range" => "(3, *)",
        "string_lists" => "(count, *)",
        _ if length.is_some() || kind.name == "strings" => "(*)",
        _ => "",
    };
    // An output may be a sentinel, or be left as it was, so it has no intent.
    let is_input = *direction == Direction::In && !(kind.name == "buffer" && parameter.is("not_const"));
    let is_input = is_input && !(kind.name == "state" && function.name == "Grequest_start");
    let intent = if is_input { ", intent(in)" } else { "" };
    let asynchronous = if is_f08 && parameter.is("async") && (kind.name == "buffer" || function.is("extension")) {
        ", asynchronous"
    } else {
        ""
    };
    format!("{}{intent}{asynchronous} :: {name}{shape}", type_of(parameter, function, style, large))
}

fn type_of(parameter: &Parameter, function: &Function, style: Style, large: bool) -> String {
    let (kind, is_f08) = (parameter.kind, style == Style::Types);
    match (kind.name, kind.passing) {
        ("buffer", _) => "type(*)",
        ("logical", _) => "logical",
        ("pointer", _) if parameter.name.starts_with("logical") => "logical",
        ("pointer", _) if is_f08 => "type(c_ptr)",
        ("pointer" | "attribute" | "state", _) => ADDRESS,
        ("f08_status", _) => "type(MPI_Status)",
        ("status", _) if is_f08 => "type(MPI_Status)",
        (name, Passing::Handle) if is_f08 && name != "keyval" => return format!("type(MPI_{})", kind.variant()),
        (_, Passing::Text | Passing::Texts) => "character(len=*)",
        (_, Passing::Integer) if kind.is_wide(large) && !function.is("removed") => "integer(8)",
        _ => "integer",
    }
    .to_owned()
}
