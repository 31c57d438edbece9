//! The `rampion` command. Through a link it is `mpiexec`, `mpirun` or a compiler wrapper.

mod cluster;
mod completions;
mod doctor;
mod info;
mod manual;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use rampion_base::settings::did_you_mean;
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_foreign::Language;
use rampion_launch::AGENT_FLAG;

/// It runs as `rampion NAME`, or through a link called NAME. The help, the manual and the completions come from these.
struct Command {
    /// Separated by spaces.
    names: &'static str,
    /// Each way to call it: the arguments, and what it does. Empty for a command that is not for users.
    uses: &'static [(&'static str, &'static str)],
    run: Run,
}

type Run = fn(Vec<OsString>) -> Result<ExitCode>;

const fn command(names: &'static str, uses: &'static [(&'static str, &'static str)], run: Run) -> Command {
    Command { names, uses, run }
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    command("mpiexec mpirun", &[("", "Run an MPI job")], rampion_launch::mpiexec),
    command("mpicc", &[("", "Compile and link an MPI program in C")], |words| compile(Language::C, words)),
    command("mpicxx mpic++ mpiCC", &[("", "Compile and link one in C++")], |words| compile(Language::Cxx, words)),
    command("mpifort mpif90 mpif77", &[("", "Compile and link one in Fortran")],
        |words| compile(Language::Fortran, words)),
    command("doctor", &[
        ("PROGRAM", "Say which MPI a binary was built for, and whether it will run"),
        ("-H A,B,...", "Check hosts, their limits and the links between them"),
    ], |words| match words.first() {
        Some(flag) if flag == "-H" || flag == "--host" => cluster::check(&words),
        _ => doctor::program(words),
    }),
    command("env", &[("", "Print the shell commands that make every program load Rampion")],
        |_| print(&rampion_foreign::shell_commands(&rampion_launch::prefix_with_libraries()?))),
    command("info", &[("[--json]", "Show the transports, the topology and the settings")],
        |words| print(&info::report(&words)?)),
    command("ps", &[("[JOB]", "List your jobs, or show what each rank of one is doing")],
        |words| print(&rampion_launch::ps(&words)?)),
    command("completions", &[("bash|zsh|fish", "Print the completions for a shell")],
        |words| print(&completions::script(&words)?)),
    command("manual", &[("rampion|mpiexec|mpicc", "Print the source of a manual page")],
        |words| print(&manual::page(&words)?)),
    command("version --version -V", &[("", "Print the version")],
        |_| print(&format!("Rampion {}\n", rampion_launch::VERSION))),
    command("help --help -h", &[("", "List the commands")], |_| print(&usage())),
    command(cluster::PROBE_FLAG, &[], cluster::probe),
    command(AGENT_FLAG, &[], |_| rampion_launch::agent()),
    command(rampion_bootstrap::protocol::SPAWNER_FLAG, &[], |_| rampion_launch::spawner()),
];

impl Command {
    /// Its names, less those that are flags.
    fn words(&self) -> impl Iterator<Item = &'static str> {
        self.names.split(' ').filter(|name| !name.starts_with('-'))
    }
}

/// Each way to call a command, and what it does.
fn uses() -> impl Iterator<Item = (String, &'static str)> {
    COMMANDS.iter().flat_map(|command| {
        let names = command.words().collect::<Vec<_>>().join(", ");
        command.uses.iter().map(move |(arguments, help)| (format!("{names} {arguments}").trim_end().to_owned(), *help))
    })
}

fn usage() -> String {
    let lines = uses().map(|(call, help)| format!("  {call:<30}{help}\n"));
    format!("Usage: rampion COMMAND [ARGUMENTS]\n\n{}", lines.collect::<String>())
}

fn compile(language: Language, arguments: Vec<OsString>) -> Result<ExitCode> {
    Ok(rampion_foreign::compile(&rampion_launch::prefix_with_libraries()?, language, arguments))
}

fn print(text: &str) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).or_fail(ErrorClass::Io, "cannot print")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn find(name: &str) -> Option<Run> {
    COMMANDS.iter().find(|command| command.names.split(' ').any(|known| known == name)).map(|command| command.run)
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
            let advice = did_you_mean(&name, COMMANDS.iter().flat_map(Command::words));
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
