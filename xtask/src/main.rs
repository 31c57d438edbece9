//! `cargo xtask`: everything that building Rampion takes beyond `cargo build`.

mod cases;
mod dist;
mod install;
mod interface;
mod peers;
mod test;

use anyhow::{Context, Result, bail, ensure};
use install::Build;
use rampion_codegen::spec::Abi;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::LazyLock;

const USAGE: &str = "\
usage: cargo xtask install --prefix DIR    build, and lay out a relocatable tree
       cargo xtask dist                    write a wheel, a tarball and a .deb for glibc 2.28 into dist/
       cargo xtask demo                    compute pi on 4 ranks
       cargo xtask roce                    run libfabric and UCX on soft-RoCE, in an emulated guest
       cargo xtask test [SUITE]            fmt, clippy, unit, loom, interface, mpi or scripts; all by default
       cargo xtask test mpi NAME...        only these files, cases or placements of tests/mpi
       cargo xtask test packages [NAME...] make the packages, install each and run a job; slow, so not a default

  --dev         a quick, unoptimized build
  --abi NAME    only this ABI: standard, mpich or openmpi. May be repeated
  --sysroot DIR for dist: link against the glibc 2.28 there, and not one that micromamba fetches";

fn main() -> ExitCode {
    dispatch().map_or_else(
        |error| {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn dispatch() -> Result<()> {
    let mut build = Build { dev: false, abis: Vec::new(), portable_path: None };
    let (mut prefix, mut sysroot, mut words) = (None, None, Vec::new());
    let mut args = std::env::args().skip(1);
    while let Some(argument) = args.next() {
        let (flag, attached) = argument.split_once('=').map_or((&*argument, None), |(flag, value)| (flag, Some(value)));
        let mut value = || attached.map(str::to_owned).or_else(|| args.next()).context(format!("{flag} needs a value"));
        match flag {
            "--dev" => build.dev = true,
            "--prefix" => prefix = Some(std::path::absolute(value()?)?),
            "--sysroot" => sysroot = Some(std::path::absolute(value()?)?),
            "--abi" => {
                let name = value()?;
                let abi = Abi::ALL.into_iter().find(|abi| abi.name() == name);
                build.abis.push(abi.with_context(|| format!("--abi is {name}, not standard, mpich or openmpi"))?);
            }
            "-h" | "--help" => words.insert(0, "help".to_owned()),
            _ if flag.starts_with('-') => bail!("unknown flag {flag}\n{USAGE}"),
            _ => words.push(argument),
        }
    }
    if build.abis.is_empty() {
        build.abis = Abi::ALL.into();
    }
    ensure!(sysroot.is_none() || words == ["dist"], "--sysroot is only for dist");
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["install"] => build.install(&prefix.context("install needs --prefix DIR")?),
        ["dist"] => dist::dist(&build, sysroot).map(drop),
        // For pip, through packages/backend.py.
        ["unpacked-wheel"] => dist::unpacked_wheel(&build, &prefix.context("unpacked-wheel needs --prefix DIR")?),
        ["demo"] => demo(&Build { abis: vec![Abi::Standard], ..build }),
        ["roce"] => roce(&Build { abis: vec![Abi::Standard], ..build }),
        ["test", words @ ..] => test::test(build, words),
        ["help", ..] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("unknown command\n{USAGE}"),
    }
}

fn demo(build: &Build) -> Result<()> {
    let prefix = target().join("demo");
    build.install(&prefix)?;
    let program = prefix.join("pi");
    run(Command::new(prefix.join("bin/mpicc")).arg("-O2").arg(root().join("examples/pi.c")).arg("-o").arg(&program))?;
    run(Command::new(prefix.join("bin/mpiexec")).args(["-n", "4"]).arg(program))
}

fn roce(build: &Build) -> Result<()> {
    let folder = target().join("roce");
    build.install(&folder.join("install"))?;
    run(Command::new(root().join("tests/roce/run")).arg(folder.join("install")).arg(folder))
}

/// The workspace. Checkouts may share an output folder, so this program may have been compiled in another one.
fn root() -> &'static Path {
    static MANIFEST_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| from_cargo("CARGO_MANIFEST_DIR"));
    MANIFEST_FOLDER.parent().expect("xtask is in the workspace")
}

fn from_cargo(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("xtask is started by `cargo xtask`").into()
}

/// Cargo's output folder, where this program is `debug/xtask`.
fn target() -> PathBuf {
    let program = std::env::current_exe().expect("Linux knows a process's executable");
    program.ancestors().nth(2).expect("xtask runs from Cargo's output folder").to_owned()
}

fn cargo() -> Command {
    let mut command = Command::new(from_cargo("CARGO"));
    command.current_dir(root());
    // `cargo run` sets these for xtask, and build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "`{}` failed ({status})", command_line(command));
    Ok(())
}

/// What the command prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let ran = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let [printed, complaint] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(ran.status.success(), "`{}` failed ({})\n{printed}{complaint}", command_line(command), ran.status);
    Ok(printed)
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
