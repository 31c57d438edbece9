//! A program as its own launcher.
//!
//! The launcher needs a process with one thread, which neither a test nor an `async` main has. So the program runs
//! itself again under another name, and a constructor turns that process into `mpiexec` before `main` begins.

use crate::{Comm, ErrorClass, Outcome, Result, abort, run};
use rampion_base::{OrFail, ensure};
use rampion_bootstrap::Job;
use std::cell::Cell;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::{env, process, thread};

const LAUNCHER_NAME: &str = "rampion-mpiexec";
/// Tells a test's ranks which of its calls to `test` they are for.
const CALL_VARIABLE: &str = "_RAMPION_TEST_CALL";
/// A harness succeeds when no test has the name that it is given, so ranks say that they really ran.
const PASSED: &str = "rampion: this rank passed";

/// Runs `program` on `ranks` ranks: [`start_ranks`], then [`run`].
pub fn launch<T>(ranks: usize, program: impl FnOnce(&Comm) -> Outcome<T>) -> T {
    start_ranks(ranks).unwrap_or_else(|error| abort(1, &error.to_string()));
    run(program)
}

/// Replaces this process with a job of `ranks` copies of it, which have its arguments and start again from `main`.
///
/// In those copies it returns at once. So it does under `mpiexec` or `srun`, which then choose the number of ranks.
/// Call it first, since whatever comes before it runs once more than there are ranks.
pub fn start_ranks(ranks: usize) -> Result {
    if Job::is_launched() {
        return Ok(());
    }
    Err(launcher(ranks, &[])?.args(env::args_os().skip(1)).exec()).or_fail(ErrorClass::Spawn, "cannot start the ranks")
}

/// Runs `program` on `ranks` new processes, from a `#[test]` function. Each of them runs that test alone.
///
/// ```no_run
/// # /*
/// #[test]
/// # */
/// fn ranks_add_up() {
///     for ranks in [1, 2, 5] {
///         rampion::test(ranks, |world| {
///             assert_eq!(world.allreduce_value(1, rampion::op::Sum)?, ranks);
///             Ok(())
///         });
///     }
/// }
/// ```
///
/// # Panics
/// If any rank fails or panics, with all that the job printed.
#[track_caller]
pub fn test(ranks: usize, program: impl FnOnce(&Comm) -> Outcome) {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    let call = CALLS.replace(CALLS.get() + 1).to_string();
    match env::var(CALL_VARIABLE) {
        Ok(wanted) if wanted == call => {
            run(program);
            println!("{PASSED}");
            process::exit(0)
        }
        Ok(_) => return,
        Err(_) => {}
    }
    let thread = thread::current();
    let name = thread.name().filter(|&name| name != "main").expect("`rampion::test` needs a #[test] function's thread");
    // Tests run side by side, and would all be bound to the same cores.
    let mut job = launcher(ranks, &["--bind-to", "none"]).unwrap_or_else(|error| panic!("{error}"));
    job.args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"]).env(CALL_VARIABLE, call);
    let output = job.stdin(Stdio::null()).output().expect("cannot start the ranks");
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let is_noise = |line: &str| ["", "running 1 test", PASSED].contains(&line);
    printed.lines().filter(|line| !is_noise(line)).for_each(|line| println!("{line}"));
    assert!(output.status.success(), "the job of {ranks} ranks failed:\n{errors}");
    assert!(printed.matches(PASSED).count() == ranks, "not every rank of the test {name} reached its end:\n{errors}");
    eprint!("{errors}");
}

/// A command that lacks only the ranks' arguments.
fn launcher(ranks: usize, options: &[&str]) -> Result<Command> {
    ensure!(ranks > 0, Arg, "ranks is 0, but a job needs at least one");
    ensure!(!is_privileged(), Spawn, "a set-user-ID or otherwise privileged program cannot start its own ranks");
    let program = env::current_exe().or_fail(ErrorClass::Spawn, "cannot find this program's file")?;
    let mut command = Command::new(&program);
    command.arg0(LAUNCHER_NAME).args(["-n", &ranks.to_string()]).args(options).arg(program);
    Ok(command)
}

/// Whether the program has rights that its caller lacks. As a launcher it would lend them to any command.
fn is_privileged() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = become_launcher;

extern "C" fn become_launcher() {
    let mut arguments = env::args_os();
    let is_launcher = arguments.next().is_some_and(|name| name == LAUNCHER_NAME);
    let arguments: Vec<_> = arguments.collect();
    if !(is_launcher || arguments == [rampion_launch::AGENT_FLAG]) || is_privileged() {
        return;
    }
    // SAFETY: ignoring a signal has no preconditions. Rust's runtime would have done this before `main`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let code = if is_launcher { rampion_launch::mpiexec(arguments) } else { rampion_launch::agent() };
    let code = code.unwrap_or_else(|error| {
        eprintln!("rampion: {error}");
        ExitCode::FAILURE
    });
    // An `ExitCode` does not tell its number.
    process::exit((0..=u8::MAX).find(|&number| ExitCode::from(number) == code).map_or(1, i32::from))
}
