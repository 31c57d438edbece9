//! What gfortran makes a program import from a module: operators, constants, type tables and `MPI_Sizeof`. Each
//! version of each peer has its own names for them.

use super::companion::{PREDEFINED_CALLBACKS, aliases};
use super::{handle_types, value};
use crate::emit;
use crate::spec::{self, Abi, CONSTANTS};

pub(super) fn write(text: &mut String, abi: Abi) {
    operators(text, abi);
    types(text, abi);
    constants(text, abi);
    sizes(text, abi);
    for (name, code) in PREDEFINED_CALLBACKS.iter().filter(|_| abi != Abi::Standard) {
        aliases(text, code, [format!("__mpi_f08_callbacks_MOD_mpi_{name}")]);
    }
}

fn operators(text: &mut String, abi: Abi) {
    for kind in handle_types().map(|kind| kind.name) {
        for (code, short, long) in [("equal", "eq", "eq"), ("unequal", "ne", "neq")] {
            let names = match abi {
                Abi::Standard => vec![format!("rampion_{kind}_{short}_")],
                Abi::Mpich => vec![
                    format!("__mpi_constants_MOD_{kind}{long}"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_{long}"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_f08_{long}_f"),
                    format!("__mpi_f08_types_MOD_mpi_{kind}_f_{long}_f08"),
                ],
                Abi::OpenMpi => {
                    type_modules(abi).iter().map(|it| format!("__{it}_MOD_ompi_{kind}_op_{short}")).collect()
                }
            };
            aliases(text, code, names);
        }
    }
    if abi == Abi::Mpich {
        for name in ["status_f2f08", "status_f082f"] {
            let target = format!("S{}_0", &name[1..]);
            aliases(text, &target, [format!("__mpi_f08_types_MOD_mpi_{name}")]);
        }
    }
}

fn type_modules(abi: Abi) -> &'static [&'static str] {
    match abi {
        Abi::Standard => &["rampion_types"],
        Abi::Mpich => &["mpi_constants", "mpi_f08_types"],
        Abi::OpenMpi => &["mpi_f08_types", "mpi_types"],
    }
}

fn types(text: &mut String, abi: Abi) {
    let status = CONSTANTS.iter().find(|constant| constant.name == "MPI_F_STATUS_SIZE").and_then(|it| value(it, abi));
    let status = ("status", 4 * status.expect("every ABI has a status"));
    for module in type_modules(abi) {
        for (name, bytes) in handle_types().map(|kind| (kind.name, 4)).chain([status]) {
            // SAME_TYPE_AS compares this hash of the name.
            let mix = |hash: u32, byte| hash.wrapping_mul(65599).wrapping_add(u32::from(byte));
            let hash = format!("{module}_Mpi_{name}").bytes().fold(0, mix) % 100_000_000;
            emit!(text, "DERIVED_TYPE({module}, Mpi_{name}, {hash}, {bytes})");
        }
    }
}

fn constants(text: &mut String, abi: Abi) {
    let prefixes: &[&str] = match abi {
        Abi::Standard => &["__mpi_f08_MOD_"],
        Abi::Mpich => &["__mpi_f08_compile_constants_MOD_"],
        Abi::OpenMpi => &["__mpi_f08_types_MOD_", "ompi_f08_"],
    };
    for constant in CONSTANTS.iter().filter(|constant| constant.handle_kind().is_some_and(|it| it.name != "keyval")) {
        let Some(value) = value(constant, abi) else { continue };
        let synonyms = spec::synonyms().filter(|(_, meaning)| *meaning == constant.name).map(|(name, _)| name);
        for name in synonyms.chain([constant.name]).map(str::to_lowercase) {
            for prefix in prefixes {
                let name = if *prefix == "ompi_f08_" { name.trim_end_matches("_t") } else { &name };
                emit!(text, "int {prefix}{name} = {value};");
            }
        }
    }
}

fn sizes(text: &mut String, abi: Abi) {
    let numbers = [("int", 8), ("int", 16), ("int", 32), ("int", 64), ("real", 32), ("real", 64), ("real", 128)];
    let numbers = numbers.into_iter().chain([32, 64, 128].map(|bits| ("complex", bits)));
    let numbers =
        numbers.map(|(name, bits)| (format!("{name}{bits}"), if name == "complex" { bits / 4 } else { bits / 8 }));
    let others = [("character".to_owned(), 1), ("logical".to_owned(), 4)];
    let mut define = |bytes: i32, names: Vec<String>| aliases(text, &format!("size_of_{bytes}"), names);
    match abi {
        Abi::Standard => {
            let names = super::interfaces::SIZED_TYPES.iter().map(|(name, _)| format!("rampion_sizeof_{name}_"));
            aliases(text, "size_of_element", names);
        }
        Abi::OpenMpi => {
            for (name, bytes) in numbers.chain(others) {
                let ranks = (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".to_owned()]);
                define(
                    bytes,
                    ranks.flat_map(|rank| ["mpi", "pmpi"].map(|it| format!("{it}_sizeof_{name}_{rank}_"))).collect(),
                );
            }
        }
        Abi::Mpich => {
            for (name, bytes) in numbers.map(|(name, bytes)| (format!("x{name}"), bytes)).chain(others) {
                define(bytes, vec![format!("__mpi_f08_types_MOD_mpi_sizeof_{name}")]);
            }
            let by_size = [(1, "ch ch1 i1"), (2, "i2"), (4, "i i4 l l4 r r4"), (8, "cx cx8 d i8 r8"), (16, "cx16")];
            for (bytes, names) in by_size {
                let both = |name| ["", "v"].map(|shape| format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{shape}"));
                define(bytes, names.split(' ').flat_map(both).collect());
            }
        }
    }
}
