//! The source of one ABI's library: the values of its constants, its data symbols and its entry points.

use crate::spec::{self, Abi, CONSTANTS, Constant, FUNCTIONS, Function, Kind, Value};
use crate::{comma_separated, emit, fortran};
use std::collections::BTreeSet;

/// The whole build script of a library.
pub fn library(abi: Abi) {
    // Functions are bound inside the library, so a profiler never sees MPI_X call PMPI_X. Data must stay
    // preemptible, because executables copy it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{},-z,nodelete,-Bsymbolic-functions", abi.soname());
    // Rust's default linkers take such a script. One that the user has chosen, such as mold, may not.
    let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    if std::env::var_os("RUSTC_LINKER").is_none() && !flags.contains("-fuse-ld") && !flags.contains("--ld-path") {
        let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo runs this");
        println!("cargo::rustc-cdylib-link-arg=-T{folder}/../layout.ld");
    }
    println!("cargo::rerun-if-changed=build.rs\ncargo::rerun-if-changed=../layout.ld");
    let mut text =
        String::from("use rampion_capi::{Abi, Flavor, Storage, Word, fortran, shims};\nuse std::ffi::c_void;\n");
    values(&mut text, abi);
    fortran_entry(&mut text, abi);
    symbols(&mut text, abi);
    for function in &*FUNCTIONS {
        for (name, large) in function.forms() {
            entry_points(
                &mut text,
                abi,
                function,
                &name,
                large || abi != Abi::Standard && function.is("large_in_peers"),
            );
        }
    }
    crate::write("library.rs", &text);
}

fn values(text: &mut String, abi: Abi) {
    let words = CONSTANTS.iter().map(|constant| match constant.value(abi) {
        Value::Absent => "Word::ABSENT".to_owned(),
        Value::Number(number) | Value::Own(number) | Value::Variable(number) => format!("Word::number({number})"),
        Value::Symbol { name, fortran: Some(_) } => format!("Word::address((&raw const {name}).cast())"),
        Value::Symbol { name, fortran: None } => format!("Word::address({name} as *const ())"),
    });
    let fortran = CONSTANTS.iter().map(|constant| match constant.value(abi) {
        Value::Number(number) | Value::Own(number) if constant.handle_kind().is_some() => number.to_string(),
        Value::Symbol { fortran: Some(number), .. } => number.to_string(),
        _ => "-1".to_owned(),
    });
    let (words, fortran) = (comma_separated(words), comma_separated(fortran));
    emit!(text, "static ABI: Abi = Abi::new(Flavor::{abi:?}, [{words}], &[{fortran}]);");
    emit!(text, "struct Form<const LARGE: bool>;\nimpl<const LARGE: bool> shims::EntryPoint for Form<LARGE> {{");
    emit!(text, "const ABI: &'static Abi = &ABI;\nconst LARGE: bool = LARGE;\n}}");
}

/// The one symbol that the ABI's Fortran library calls.
fn fortran_entry(text: &mut String, abi: Abi) {
    let word =
        |it| fortran::value(it, abi).map_or("Word::ABSENT".to_owned(), |number| format!("Word::number({number})"));
    emit!(text, "static FORTRAN: Abi = ABI.in_fortran([{}]);", comma_separated(CONSTANTS.iter().map(word)));
    let list = "number: u32, form: u32, arguments: *const *mut c_void, sentinels: &'static fortran::Sentinels";
    emit!(text, "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn rampion_fortran({list}) -> i32 {{");
    emit!(text, "unsafe {{ fortran::enter(&FORTRAN, number, form, arguments, sentinels) }} }}");
}

fn symbols(text: &mut String, abi: Abi) {
    let mut data = spec::exported_data(abi);
    let mut callbacks = BTreeSet::new();
    for constant in &*CONSTANTS {
        match constant.value(abi) {
            Value::Symbol { name, fortran: Some(_) } => data.push((name, open_mpi_object_size(constant))),
            Value::Symbol { name, fortran: None } => drop(callbacks.insert(name)),
            Value::Variable(number) => emit!(text, "#[unsafe(no_mangle)] static {}: i64 = {number};", constant.name),
            _ => {}
        }
    }
    for (name, size) in data {
        emit!(text, "#[unsafe(no_mangle)] static {name}: Storage<{size}> = Storage::zeroed();");
    }
    // Programs may call these, and the address that they see need not be the one that the library sees.
    for name in callbacks {
        let copy = "_: usize, _: i32, _: usize, _value: usize, _copy: *mut usize, flag: *mut i32";
        let (list, effect) = match name.to_uppercase() {
            name if name.ends_with("DUP_FN") => (copy, "unsafe { (*_copy, *flag) = (_value, 1) };"),
            name if name.ends_with("COPY_FN") => (copy, "unsafe { *flag = 0 };"),
            _ => ("", ""),
        };
        emit!(text, "#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}({list}) -> i32 {{ {effect} 0 }}");
    }
}

/// Executables copy these objects, and the loader warns if a size differs from the one that they were linked with.
fn open_mpi_object_size(constant: &Constant) -> usize {
    match constant.c_type {
        "MPI_Group" | "MPI_Info" | "MPI_Request" | "MPI_Message" => 256,
        "MPI_Errhandler" => 1024,
        "MPI_File" => 1536,
        "MPI_Op" => 2048,
        _ => 512,
    }
}

fn integer_type(abi: Abi, kind: Kind, large: bool) -> &'static str {
    if kind.is_wide_in(abi, large) { "i64" } else { "i32" }
}

fn entry_points(text: &mut String, abi: Abi, function: &Function, name: &str, large: bool) {
    let (mut list, mut names, mut widened) = (Vec::new(), Vec::new(), Vec::new());
    for parameter in &function.parameters {
        let name = format!("{}_", parameter.name);
        if parameter.is("large_only") && !large {
            widened.push(if parameter.is_pointer() { "std::ptr::null_mut()" } else { "0" }.to_owned());
            continue;
        }
        let rust_type = if parameter.is_pointer() { "*mut c_void" } else { integer_type(abi, parameter.kind, large) };
        list.push(format!("{name}: {rust_type}"));
        widened.push(if rust_type == "i32" { format!("{name} as i64") } else { name.clone() });
        names.push(name);
    }
    let returns = match function.returns {
        None => "i32",
        Some("double") => "f64",
        Some(kind) => integer_type(abi, spec::kind(kind), large),
    };
    let (list, names, widened) = (list.join(", "), names.join(", "), widened.join(", "));
    let start = "#[unsafe(no_mangle)] #[inline(never)] unsafe extern \"C-unwind\" fn";
    emit!(
        text,
        "{start} P{name}({list}) -> {returns} {{ unsafe {{ shims::{}::<Form<{large}>>({widened}) as _ }} }}",
        function.name
    );
    emit!(text, "{start} {name}({list}) -> {returns} {{ unsafe {{ P{name}({names}) }} }}");
}
