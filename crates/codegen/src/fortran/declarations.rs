//! `mpif.h` and the source of the modules, for the standard ABI.

use super::companion::PREDEFINED_CALLBACKS;
use super::interfaces::{self, Style};
use super::{handle_types, value};
use crate::emit;
use crate::spec::{self, Abi, CONSTANTS, Constant};

/// Valid in both fixed and free form: no line is continued, and each lies within columns 7 to 72. It calls no
/// intrinsic, whose name the program may have given to a variable.
pub fn include_file() -> String {
    let mut text = constants(Style::Integers) + &sentinels(Style::Integers) + &external_callbacks();
    for (name, result) in [
        ("WTIME", "REAL(KIND=8)"),
        ("WTICK", "REAL(KIND=8)"),
        ("AINT_ADD", "INTEGER(KIND=8)"),
        ("AINT_DIFF", "INTEGER(KIND=8)"),
    ] {
        emit!(text, "{result} MPI_{name}, PMPI_{name}\nEXTERNAL MPI_{name}, PMPI_{name}");
    }
    let lines = text.lines().map(|line| format!("      {line}\n"));
    "! Rampion's mpif.h: MPI 5.0. Generated from spec/.\n".to_owned() + &lines.collect::<String>()
}

/// `mpi` and `mpi_f08`. They need no object file, since the Fortran library has all that they refer to.
pub fn modules() -> String {
    let mut text =
        String::from("! Rampion's modules: MPI 5.0. Generated from spec/.\nmodule rampion_types\nimplicit none\n");
    for kind in handle_types() {
        emit!(text, "type, bind(C) :: MPI_{}\ninteger :: MPI_VAL\nend type", kind.variant());
    }
    emit!(text, "type, bind(C) :: MPI_Status\ninteger :: MPI_SOURCE, MPI_TAG, MPI_ERROR");
    emit!(text, "integer, private :: internal(5)\nend type\n{}end module", interfaces::operators_and_sizeof());
    for (module, style) in [("mpi", Style::Integers), ("mpi_f08", Style::Types)] {
        emit!(text, "module {module}\nuse rampion_types\nuse, intrinsic :: iso_c_binding, only: c_ptr\nimplicit none");
        emit!(text, "private :: c_ptr\n{}{}{}", constants(style), sentinels(style), interfaces::all(style));
        text += &if style == Style::Types { typed_callbacks() } else { external_callbacks() };
        emit!(text, "end module");
    }
    text
}

fn constants(style: Style) -> String {
    let mut text = String::new();
    let mut declare = |kind: &str, name: &str, value: &str| emit!(text, "{kind} {name}\nPARAMETER ({name}={value})");
    for (name, bytes) in [("INTEGER", "4"), ("ADDRESS", "8"), ("OFFSET", "8"), ("COUNT", "8")] {
        declare("INTEGER", &format!("MPI_{name}_KIND"), bytes);
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        declare("LOGICAL", name, if style == Style::Types { ".TRUE." } else { ".FALSE." });
    }
    // MPI 3.0 removed these. Old programs compare with them, and no datatype has one.
    for (name, unused) in [("HVECTOR", "-105"), ("HINDEXED", "-107"), ("STRUCT", "-110")] {
        declare("INTEGER", &format!("MPI_COMBINER_{name}_INTEGER"), unused);
    }
    let names = |constant: &'static Constant| {
        let synonyms = spec::synonyms().filter(|(_, meaning)| *meaning == constant.name).map(|(name, _)| name);
        synonyms.chain([constant.name]).map(move |name| (name, constant))
    };
    for (name, constant) in CONSTANTS.iter().filter(|it| !it.name.starts_with("MPI_T_")).flat_map(names) {
        let Some(value) = value(constant, Abi::Standard) else { continue };
        let (kind, name, value) = match (constant.c_type, constant.handle_kind()) {
            (_, Some(kind)) if style == Style::Types && kind.name != "keyval" => {
                (format!("TYPE({})", constant.c_type), name.to_owned(), format!("{}({value})", constant.c_type))
            }
            ("MPI_Offset", _) => ("INTEGER(KIND=8)".to_owned(), name.to_owned(), value.to_string()),
            ("int", _) | (_, Some(_)) => {
                let (name, value) = match name.strip_prefix("MPI_F_") {
                    Some("STATUS_SIZE") => ("MPI_STATUS_SIZE".to_owned(), value),
                    Some(field) => (format!("MPI_{field}"), value + 1),
                    // C's lengths have room for a NUL.
                    None => (name.to_owned(), value - i64::from(name.starts_with("MPI_MAX_"))),
                };
                ("INTEGER".to_owned(), name, value.to_string())
            }
            _ => continue,
        };
        declare(&kind, &name, &value);
    }
    text
}

fn sentinels(style: Style) -> String {
    let statuses = match style {
        Style::Integers => [("INTEGER", "(MPI_STATUS_SIZE)"), ("INTEGER", "(MPI_STATUS_SIZE,1)")],
        Style::Types => [("TYPE(MPI_Status)", ""), ("TYPE(MPI_Status)", "(1)")],
    };
    let scalars = ["BOTTOM", "IN_PLACE", "BUFFER_AUTOMATIC"].map(|name| (name, ("INTEGER", "")));
    let arrays = ["ERRCODES_IGNORE", "UNWEIGHTED", "WEIGHTS_EMPTY"].map(|name| (name, ("INTEGER", "(1)")));
    let others = [
        ("STATUS_IGNORE", statuses[0]),
        ("STATUSES_IGNORE", statuses[1]),
        ("ARGV_NULL", ("CHARACTER", "(1)")),
        ("ARGVS_NULL", ("CHARACTER", "(1,1)")),
    ];
    let mut text = String::new();
    for (name, (kind, shape)) in scalars.into_iter().chain(arrays).chain(others) {
        emit!(text, "{kind} MPI_{name}{shape}\nCOMMON /MPI_FORTRAN_{name}/ MPI_{name}");
    }
    text
}

fn external_callbacks() -> String {
    let names = PREDEFINED_CALLBACKS.iter().filter(|(name, _)| !name.ends_with("_c"));
    names.map(|(name, _)| format!("EXTERNAL MPI_{}\n", name.to_uppercase())).collect()
}

fn typed_callbacks() -> String {
    let typed = CONSTANTS.iter().filter_map(|constant| {
        let interface =
            constant.c_type.strip_suffix('*').filter(|it| it.contains("_attr_") || it.contains("Datarep"))?;
        Some(format!("procedure({interface}) :: {}\n", constant.name))
    });
    typed.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_line_fits_its_source_form() {
        assert_eq!(super::include_file().lines().find(|line| line.len() > 72), None);
        assert_eq!(super::modules().lines().find(|line| line.len() > 132), None);
    }
}
