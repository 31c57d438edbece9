//! Holds `spec/` and the installed libraries against the MPI Forum's data and the peers' headers and libraries.

use crate::peers::Peer;
use crate::test::Suites;
use crate::{output, root};
use anyhow::{Result, ensure};
use rampion_codegen::spec::{self, Abi, CALLBACKS, CONSTANTS, FUNCTIONS, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

pub fn run(suites: &mut Suites) {
    suites.record("interface mpi.h is clean", header_is_clean(suites));
    match output(Command::new("python3").args(["-c", "import pympistandard"])) {
        Ok(_) => suites.record("interface signatures", signatures(suites)),
        Err(_) => suites.skip("interface signatures", "PyPI's pympistandard is not installed"),
    }
    for abi in suites.build.abis.clone() {
        suites.record(&format!("interface {} binds its own calls", abi.soname()), binds_its_own_calls(suites, abi));
        for peer in Peer::all().iter().filter(|peer| peer.abi == abi) {
            if !peer.is_installed() {
                suites.skip(&format!("interface against {}", peer.name), "it is not installed");
                continue;
            }
            suites.record(&format!("interface constants of {}", peer.name), constants(suites, peer));
            suites.record(&format!("interface exports of {}", peer.name), exports(suites, peer));
            suites.record(&format!("interface loading in place of {}", peer.name), loading(suites, peer));
        }
    }
}

fn check_syntax(suites: &Suites, wrapper: &str, flags: &str, text: &str) -> Result<()> {
    let source = suites.work.join("syntax");
    fs::write(&source, format!("#include <mpi.h>\n#include <mpi-ext.h>\n{text}"))?;
    let mut compiler = Command::new(suites.prefix.join("bin").join(wrapper));
    output(
        compiler.args(["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]).args(flags.split(' ')).arg(source),
    )
    .map(drop)
}

fn header_is_clean(suites: &Suites) -> Result<()> {
    let in_header = CONSTANTS.iter().filter(|constant| constant.value(Abi::Standard) != Value::Absent);
    let uses: String = in_header.map(|constant| format!("(void){};\n", constant.name)).collect();
    let text = format!("int main(void) {{\n{uses}return MPI_Waitall(1, (MPI_Request *)16, MPI_STATUSES_IGNORE);\n}}\n");
    check_syntax(suites, "mpicc", "-xc -std=c99 -Wstrict-prototypes", &text)?;
    check_syntax(suites, "mpicxx", "-xc++ -std=c++11", &text)
}

/// C refuses a second declaration that differs from the first.
fn signatures(suites: &Suites) -> Result<()> {
    let forum = output(Command::new("python3").arg(root().join("tests/interface/prototypes.py")))?;
    // The Forum's header, unlike this version of its data, has an int form and a _c form of these two.
    let forum = forum.replace("MPI_Psend_init(", "MPI_Psend_init_c(").replace("MPI_Precv_init(", "MPI_Precv_init_c(");
    // The data lacks a star that the standard has.
    let forum = forum.replace("(int argc, char argv[]", "(int argc, char *argv[]");
    check_syntax(suites, "mpicc", "-xc -std=c11", &forum)?;
    let theirs: BTreeSet<_> =
        forum.lines().filter_map(|line| line.split('(').next()?.rsplit_once(' ')).map(|it| it.1).collect();
    let current = FUNCTIONS.iter().chain(&*CALLBACKS).filter(|it| !it.is("removed") && !it.is("extension"));
    let forms = current.flat_map(|it| it.forms().into_iter().filter(|(_, large)| *large || !it.is("large_in_peers")));
    let ours: Vec<_> = forms.map(|(name, _)| name).collect();
    let ours = ours.iter().map(String::as_str).collect();
    let different: Vec<_> = theirs.symmetric_difference(&ours).collect();
    ensure!(different.is_empty(), "only one of spec/ and pympistandard has {different:?}");
    Ok(())
}

fn identifiers(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').collect()
}

/// Runs a program, built with the peer's header, that prints each constant and layout on which `spec/` differs.
fn constants(suites: &Suites, peer: &Peer) -> Result<()> {
    let (source, program) = (suites.work.join("constants.c"), suites.work.join("constants"));
    let mut text = format!("#include {:?}\n#include <stddef.h>\n#include <stdio.h>\n", peer.header);
    fs::write(&source, &text)?;
    output(peer.compile(&source, &program).args(["-E", "-dD"]))?;
    let header = fs::read_to_string(&program)?;
    let declared = identifiers(&header);

    text += "#define SAME(a, b) if ((long)(a) != (long)(b)) printf(\"%s is %ld, not %s\\n\", #a, (long)(a), #b);\n";
    text += "int main(void) {\n";
    let is_fixed = |name| !matches!(name, "MPI_VERSION" | "MPI_SUBVERSION");
    for constant in CONSTANTS.iter().filter(|constant| declared.contains(constant.name) && is_fixed(constant.name)) {
        let name = constant.name;
        let expected = match constant.value(peer.abi) {
            Value::Number(number) | Value::Own(number) | Value::Variable(number) => number.to_string(),
            Value::Symbol { name, .. } => format!("&{name}"),
            Value::Absent => "\"absent\"".to_owned(),
        };
        // A build of a peer may lack a Fortran type.
        let condition = if constant.c_type == "MPI_Datatype" {
            format!("if ({name} != MPI_DATATYPE_NULL) ")
        } else {
            String::new()
        };
        writeln!(text, "{condition}SAME({name}, {expected})")?;
    }
    let int_at = |name| match CONSTANTS.iter().find(|constant| constant.name == name).map(|it| it.value(peer.abi)) {
        Some(Value::Number(index)) => 4 * index,
        _ => -1,
    };
    writeln!(text, "SAME(sizeof(MPI_Status), {})", int_at("MPI_F_STATUS_SIZE"))?;
    for (field, index) in [("MPI_SOURCE", "MPI_F_SOURCE"), ("MPI_TAG", "MPI_F_TAG"), ("MPI_ERROR", "MPI_F_ERROR")] {
        writeln!(text, "SAME(offsetof(MPI_Status, {field}), {})", int_at(index))?;
    }
    for kind in spec::kinds().filter(|kind| kind.is_scalar() && declared.contains(&*kind.c_type(false))) {
        writeln!(
            text,
            "SAME(sizeof({}), {})",
            kind.c_type(false),
            if kind.is_wide_in(peer.abi, false) { 8 } else { 4 }
        )?;
    }
    fs::write(&source, text + "}\n")?;
    output(peer.compile(&source, &program).arg("-w"))?;
    let faults = output(Command::new(program).env("LD_LIBRARY_PATH", suites.prefix.join("lib")))?;
    ensure!(faults.is_empty(), "{faults}");
    Ok(())
}

/// Each defined symbol, with its size if it is data.
fn symbols(library: &Path) -> Result<BTreeMap<String, Option<String>>> {
    let listing = output(Command::new("nm").args(["--dynamic", "--defined-only", "--portability"]).arg(library))?;
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, kind, _, size] => Some((name.to_owned(), (!"TW".contains(kind)).then(|| size.to_owned()))),
        _ => None,
    };
    Ok(listing.lines().filter_map(parse).collect())
}

fn exports(suites: &Suites, peer: &Peer) -> Result<()> {
    let (ours, theirs) = (symbols(&suites.prefix.join("lib").join(peer.abi.soname()))?, symbols(&peer.library)?);
    let header = fs::read_to_string(&peer.header)?;
    let declared = identifiers(&header);
    let mut faults = Vec::new();
    for (name, size) in &theirs {
        let bare = name.strip_prefix("MPI_").or(name.strip_prefix("PMPI_"));
        // MPI_Session_set_info is in no standard.
        let is_function = bare.is_some_and(|bare| bare.contains(char::is_lowercase) && bare != "Session_set_info");
        let is_public_data = size.is_some() && declared.contains(&**name) && !name.starts_with("MPIR_");
        match ours.get(name) {
            None if is_function || is_public_data => faults.push(format!("{name} is missing")),
            // Open MPI 4 and 5 disagree about these.
            Some(our_size) if our_size != size && !name.starts_with("mpi_fortran_status") => {
                faults.push(format!("{name} has size {our_size:?}, not {size:?}"));
            }
            _ => {}
        }
    }
    // mpi4py takes this symbol to mean Open MPI's ABI.
    ensure!(ours.contains_key("ompi_mpi_comm_self") == (peer.abi == Abi::OpenMpi), "ompi_mpi_comm_self misleads");
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// A profiler must see each call once, so the loader must have no say in which MPI function the library calls.
fn binds_its_own_calls(suites: &Suites, abi: Abi) -> Result<()> {
    let relocations = output(Command::new("readelf").arg("-rW").arg(suites.prefix.join("lib").join(abi.soname())))?;
    let calls: Vec<_> = relocations.lines().filter(|line| line.contains(" MPI_") || line.contains(" PMPI_")).collect();
    ensure!(calls.is_empty(), "{}", calls.join("\n"));
    Ok(())
}

/// However a program asks for the peer's library, under `mpiexec` it gets Rampion's.
fn loading(suites: &Suites, peer: &Peer) -> Result<()> {
    let source = root().join("tests/interface/which.c");
    let folder = peer.library.parent().expect("a library is in a folder").display();
    let program = |name: &str, flags: &str| {
        let program = suites.work.join(name);
        output(peer.compile(&source, &program).args(flags.split(' '))).map(|_| program.into_os_string())
    };
    let runpath = program("runpath", &format!("-DLINKED -Wl,-rpath,{folder},--enable-new-dtags"))?;
    let rpath = program("rpath", &format!("-DLINKED -Wl,-rpath,{folder},--disable-new-dtags"))?;
    let opener = suites.work.join("opener");
    output(Command::new("cc").arg(&source).arg("-o").arg(&opener).arg("-ldl"))?;
    let script = ["sh".into(), "-c".into(), "\"$0\"; true".into(), rpath.clone()];
    let by_path = [opener.into(), peer.library.canonicalize()?.into()];
    let unversioned = [rpath.clone(), "libmpi.so".into()];
    for command in [&[runpath][..], &[rpath], &script, &by_path, &unversioned] {
        let said = output(Command::new(suites.prefix.join("bin/mpiexec")).args(["-n", "1"]).args(command))?;
        ensure!(said.starts_with("Rampion") && said.contains(peer.abi.soname()), "{command:?} loaded {said}");
    }
    Ok(())
}
