//! The `rampion` command. Through a link it is `mpiexec`, `mpirun` or a compiler wrapper.

mod cluster;
mod doctor;
mod info;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use rampion_base::settings::did_you_mean;
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_foreign::Language;
use rampion_launch::AGENT_FLAG;

const USAGE: &str = "\
Usage: rampion COMMAND [ARGUMENTS]

  mpiexec, mpirun   Run a job
  mpicc, mpicxx     Compile and link an MPI program
  mpifort           The same for Fortran (also mpif90 and mpif77)
  doctor PROGRAM    Say which MPI a binary was built for, and whether it will run
  doctor -H A,B,... Check hosts, their limits and the links between them
  env               Print the shell commands that make every program load Rampion
  info [--json]     Show the transports, the topology and the settings
  ps [JOB]          List your jobs, or show what each rank of one is doing
  version           Print the version
";

type Command = fn(Vec<OsString>) -> Result<ExitCode>;

/// Each runs as `rampion NAME`, or through a link called NAME.
const COMMANDS: &[(&[&str], Command)] = &[
    (&["mpiexec", "mpirun"], rampion_launch::mpiexec),
    (&["mpicc"], |arguments| compile(Language::C, arguments)),
    (&["mpicxx", "mpic++", "mpiCC"], |arguments| compile(Language::Cxx, arguments)),
    (&["mpifort", "mpif90", "mpif77"], |arguments| compile(Language::Fortran, arguments)),
    (&["doctor"], |arguments| match arguments.first() {
        Some(flag) if flag == "-H" || flag == "--host" => cluster::check(&arguments),
        _ => doctor::program(arguments),
    }),
    (&["env"], |_| print(&rampion_foreign::shell_commands(&rampion_launch::prefix()?))),
    (&["info"], |arguments| print(&info::report(&arguments)?)),
    (&["ps"], |arguments| print(&rampion_launch::ps(&arguments)?)),
    (&["version", "--version", "-V"], |_| print(&format!("Rampion {}\n", rampion_launch::VERSION))),
    (&["help", "--help", "-h"], |_| print(USAGE)),
    (&[cluster::PROBE_FLAG], cluster::probe),
    (&[AGENT_FLAG], |_| rampion_launch::agent()),
    (&[rampion_bootstrap::protocol::SPAWNER_FLAG], |_| rampion_launch::spawner()),
];

fn compile(language: Language, arguments: Vec<OsString>) -> Result<ExitCode> {
    Ok(rampion_foreign::compile(&rampion_launch::prefix()?, language, arguments))
}

fn print(text: &str) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).or_fail(ErrorClass::Io, "cannot print")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn find(name: &str) -> Option<Command> {
    COMMANDS.iter().find(|(names, _)| names.contains(&name)).map(|(_, command)| *command)
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().peekable();
    let called = arguments.next().unwrap_or_default();
    // Distributions add a suffix, as in mpiexec.rampion.
    let called = Path::new(&called).file_stem().unwrap_or_default().to_string_lossy();
    let name = match find(&called) {
        Some(_) if arguments.peek().is_none_or(|first| first != AGENT_FLAG) => called.into_owned(),
        _ => arguments.next().map_or("help".to_owned(), |name| name.to_string_lossy().into_owned()),
    };
    let (speaker, outcome) = match find(&name) {
        Some(command) => (name.as_str(), command(arguments.collect())),
        None => {
            let advice = did_you_mean(
                &name,
                ["mpiexec", "mpirun", "mpicc", "mpicxx", "mpifort", "doctor", "env", "info", "ps", "version", "help"],
            );
            ("rampion", Err(error!(Arg, "{name} is not a command; {advice}")))
        }
    };
    outcome.unwrap_or_else(|error| {
        let speaker = if speaker.starts_with("mpi") { speaker } else { "rampion" };
        // There is nowhere to report a failure of this.
        let _ = writeln!(std::io::stderr(), "{speaker}: {error}");
        ExitCode::FAILURE
    })
}
