//! The C source of an ABI's Fortran library. Each entry point only lists its arguments for `rampion_fortran`, in the
//! ABI's main library. The source is C because a symbol there may have any number of other names at no cost.

use super::{has_base_pointer, has_buffer, module_symbols, parameters, strings, subroutines};
use crate::spec::{Abi, Function};
use crate::{comma_separated, emit};

pub fn companion(abi: Abi) -> String {
    let mut text = format!("#define ABI_{}\n{}", abi.name().to_uppercase(), include_str!("companion.c"));
    for (number, function) in subroutines().enumerate() {
        let name = function.name.to_lowercase();
        let plain = entry(&mut text, number, function, "0");
        aliases(&mut text, &plain, prefixed(function, spellings(&name)));
        if has_base_pointer(function) {
            aliases(&mut text, &plain, spellings(&format!("{name}_cptr")));
        }
        if function.is("no_f08") {
            continue;
        }
        let descriptors = has_buffer(function) && abi != Abi::OpenMpi;
        let form = if descriptors { "DESCRIPTORS" } else { "F08" };
        let differs = descriptors || function.parameters.iter().any(|parameter| parameter.name == "buffer_addr");
        let f08 = if differs { entry(&mut text, number, function, form) } else { plain };
        aliases(&mut text, &f08, prefixed(function, f08_names(abi, &name, descriptors, false)));
        if function.forms().len() > 1 && abi != Abi::OpenMpi {
            let large = entry(&mut text, number, function, &format!("LARGE_{form}"));
            aliases(&mut text, &large, f08_names(abi, &name, descriptors, true));
        }
    }
    for name in ["wtime", "wtick", "aint_add", "aint_diff", "pcontrol", "f_sync_reg"] {
        aliases(&mut text, name, spellings(name).into_iter().chain(f08_names(abi, name, false, false)));
    }
    aliases(&mut text, "f_sync_reg", f08_names(abi, "f_sync_reg", true, false));
    for name in ["wtime", "wtick"].into_iter().filter(|_| abi == Abi::OpenMpi) {
        aliases(&mut text, name, spellings(&format!("{name}_f90")));
    }
    for (name, code) in PREDEFINED_CALLBACKS {
        aliases(&mut text, code, spellings(name));
    }
    module_symbols::write(&mut text, abi);
    text
}

/// Each with the function in `companion.c` that serves it.
pub(super) const PREDEFINED_CALLBACKS: [(&str, &str); 14] = [
    ("comm_dup_fn", "copy_address"),
    ("comm_null_copy_fn", "copy_nothing"),
    ("comm_null_delete_fn", "delete_nothing"),
    ("type_dup_fn", "copy_address"),
    ("type_null_copy_fn", "copy_nothing"),
    ("type_null_delete_fn", "delete_nothing"),
    ("win_dup_fn", "copy_address"),
    ("win_null_copy_fn", "copy_nothing"),
    ("win_null_delete_fn", "delete_nothing"),
    ("dup_fn", "copy_integer"),
    ("null_copy_fn", "copy_nothing"),
    ("null_delete_fn", "delete_nothing"),
    ("conversion_fn_null", "convert_nothing"),
    ("conversion_fn_null_c", "convert_nothing"),
];

/// The four ways in which compilers spell an external name, for `MPI_` and `PMPI_`.
fn spellings(name: &str) -> Vec<String> {
    let of = |name: String| [format!("{name}_"), format!("{name}__"), name.to_uppercase(), name];
    [of(format!("mpi_{name}")), of(format!("pmpi_{name}"))].concat()
}

/// Puts the X of `MPIX_` in the names of an extension.
fn prefixed(function: &Function, mut names: Vec<String>) -> Vec<String> {
    for name in names.iter_mut().filter(|_| function.is("extension")) {
        *name = name.replacen("mpi", "mpix", 1).replacen("MPI", "MPIX", 1);
    }
    names
}

fn f08_names(abi: Abi, name: &str, descriptors: bool, large: bool) -> Vec<String> {
    let suffix = if descriptors { "f08ts" } else { "f08" };
    let mut names = vec![format!("{name}{}_{suffix}_", if large { "_c" } else { "" })];
    let mut prefixes = vec!["mpi", "pmpi"];
    if abi == Abi::Mpich {
        prefixes.push("pmpir");
        names.extend(large.then(|| format!("{name}_{suffix}_large_")));
    }
    prefixes.iter().flat_map(|prefix| names.iter().map(move |name| format!("{prefix}_{name}"))).collect()
}

pub(super) fn aliases(text: &mut String, target: &str, names: impl IntoIterator<Item = String>) {
    for name in names {
        emit!(text, "ALIAS({name}, {target})");
    }
}

/// Writes a static function, and gives its name. The list has a place for each parameter in the table.
fn entry(text: &mut String, number: usize, function: &Function, form: &str) -> String {
    let name = format!("{}_{form}", function.name);
    let present: Vec<_> = parameters(function, form.starts_with("LARGE")).map(|parameter| parameter.name).collect();
    let lengths: Vec<_> = strings(function).map(|at| format!("length_{at}")).collect();
    let declared = present.iter().map(|name| format!("void *{name}_")).chain(["int *ierror".to_owned()]);
    let declared = comma_separated(declared.chain(lengths.iter().map(|length| format!("void *{length}"))));
    let listed = function
        .parameters
        .iter()
        .map(|it| if present.contains(&it.name) { format!("{}_", it.name) } else { "0".into() });
    let listed: Vec<_> = listed.chain(lengths).collect();
    let listed = if listed.is_empty() { "0".to_owned() } else { comma_separated(listed) };
    emit!(text, "static void {name}({declared}) {{ call({number}, {form}, (void *[]){{{listed}}}, ierror); }}");
    name
}
