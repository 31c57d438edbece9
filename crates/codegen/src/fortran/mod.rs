//! Fortran: what a program compiles against, the symbols that it links to, and the shims behind those.

mod companion;
mod declarations;
mod interfaces;
mod module_symbols;
mod shims;

pub use companion::companion;
pub use declarations::{include_file, modules};
pub use shims::shims;

use crate::spec::{self, Abi, Constant, FUNCTIONS, Function, Kind, Parameter, Passing, Value};

/// The subroutines that end in `ierror`. A position here is the number by which a companion library asks for one.
fn subroutines() -> impl Iterator<Item = &'static Function> {
    FUNCTIONS.iter().filter(|function| !function.is("c_only") && function.returns.is_none() && !function.variadic)
}

fn parameters(function: &Function, large: bool) -> impl Iterator<Item = &Parameter> {
    function.parameters_of_form(large).filter(|parameter| !parameter.is("c_only"))
}

/// The positions of the strings. Their lengths follow the other arguments, in this order.
fn strings(function: &Function) -> impl Iterator<Item = usize> {
    let is_string = |it: &Parameter| matches!(it.kind.passing, Passing::Text | Passing::Texts) && !it.is("c_only");
    (0..function.parameters.len()).filter(move |at| is_string(&function.parameters[*at]))
}

fn has_buffer(function: &Function) -> bool {
    function.parameters.iter().any(|parameter| parameter.kind.name == "buffer")
}

/// Whether it returns an address as a `C_PTR` in `mpi_f08`, and as an integer elsewhere.
fn has_base_pointer(function: &Function) -> bool {
    function.parameters.iter().any(|parameter| parameter.name == "baseptr")
}

/// The kinds of handle that are derived types in `mpi_f08`.
fn handle_types() -> impl Iterator<Item = Kind> {
    spec::handle_kinds().filter(|kind| kind.name != "keyval")
}

/// A constant's value in Fortran, if it has one there.
pub(crate) fn value(constant: &Constant, abi: Abi) -> Option<i64> {
    // MPICH tells the languages' predefined attributes apart by the key.
    let shift = abi == Abi::Mpich && constant.c_type == "keyval" && constant.name != "MPI_KEYVAL_INVALID";
    match constant.value(abi) {
        Value::Number(number) | Value::Own(number) | Value::Variable(number) => Some(number + i64::from(shift)),
        Value::Symbol { fortran, .. } => fortran.map(i64::from),
        Value::Absent => None,
    }
}
