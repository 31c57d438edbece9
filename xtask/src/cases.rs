//! Builds the programs in `tests/mpi` for each ABI, and runs each of their cases in each placement.

use crate::peers::Peer;
use crate::test::{Suites, files_in};
use crate::{output, root};
use anyhow::{Context, Result, ensure};
use rampion_codegen::spec::Abi;
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const JOB_LIMIT: Duration = Duration::from_secs(120);

/// Where a job's ranks are, and how they reach each other.
struct Placement {
    name: &'static str,
    abis: &'static [Abi],
    /// A command, relative to the repository, that runs the words after it. If it cannot run `true`, we skip.
    wrapper: &'static [&'static str],
    /// For `mpiexec`.
    flags: &'static [&'static str],
    env: &'static [(&'static str, &'static str)],
    /// Smaller jobs are left out.
    fewest_ranks: usize,
    /// Other files run only when they are named.
    takes: fn(file: &str) -> bool,
}

const PLACEMENTS: &[Placement] = &[
    Placement {
        name: "one-host",
        abis: &Abi::ALL,
        wrapper: &[],
        flags: &[],
        env: &[],
        fewest_ranks: 0,
        takes: |_| true,
    },
    Placement {
        name: "tcp",
        abis: &[Abi::Standard],
        wrapper: &[],
        flags: &["--transport", "tcp"],
        env: &[],
        fewest_ranks: 2,
        takes: |_| true,
    },
    Placement {
        name: "three-hosts",
        abis: &[Abi::Standard],
        wrapper: &["tests/cluster/hosts", "3"],
        // Three ranks already mix shared memory with TCP, and four reach every host.
        flags: &["-H", "node1:2,node2:1,node3:2", "--oversubscribe"],
        env: &[],
        fewest_ranks: 3,
        takes: |_| true,
    },
    Placement {
        name: "ofi",
        abis: &[Abi::Standard],
        wrapper: &["tests/cluster/hosts", "1"],
        flags: &["--transport", "ofi"],
        env: &[("RAMPION_OFI_PROVIDER", "tcp")],
        fewest_ranks: 2,
        takes: stays_in_one_job,
    },
    Placement {
        name: "ucx",
        abis: &[Abi::Standard],
        wrapper: &["tests/cluster/hosts", "1"],
        flags: &["--transport", "ucx"],
        env: &[("UCX_TLS", "tcp")],
        fewest_ranks: 2,
        takes: stays_in_one_job,
    },
    Placement {
        name: "ethernet",
        abis: &[Abi::Standard],
        wrapper: &["tests/cluster/hosts", "3"],
        flags: &["-H", "node1:1,node2:2,node3:2", "--oversubscribe", "--transport", "shm,ethernet"],
        env: &[],
        fewest_ranks: 2,
        takes: |file| matches!(file, "messages" | "windows"),
    },
];

/// Jobs reach each other by TCP alone.
fn stays_in_one_job(file: &str) -> bool {
    file != "spawning"
}

fn placements() -> impl Iterator<Item = &'static str> {
    PLACEMENTS.iter().map(|placement| placement.name)
}

impl Placement {
    fn command(&self, program: &Path) -> Command {
        let Some((wrapper, arguments)) = self.wrapper.split_first() else { return Command::new(program) };
        let mut command = Command::new(root().join(wrapper));
        command.args(arguments).arg(program);
        command
    }
}

struct Case {
    program: PathBuf,
    name: String,
    /// 0 is one process with no launcher.
    rank_counts: Vec<usize>,
}

/// `names` are of files, cases and placements. With none of a sort, all of that sort run.
pub fn run(suites: &mut Suites, names: &[&str]) -> Result<()> {
    let (wanted_placements, names): (Vec<&str>, Vec<&str>) =
        names.iter().partition(|name| placements().any(|it| it == **name));
    let mut placements: Vec<_> =
        PLACEMENTS.iter().filter(|it| wanted_placements.is_empty() || wanted_placements.contains(&it.name)).collect();
    placements.retain(|placement| {
        let works = output(&mut placement.command("true".as_ref()));
        works.inspect_err(|why| suites.skip(&format!("mpi on {}", placement.name), &format!("{why:#}"))).is_ok()
    });
    let mut unmatched = names.clone();
    for abi in suites.build.abis.clone() {
        let peer = Peer::all().into_iter().find(|peer| peer.abi == abi && abi != Abi::Standard && peer.is_installed());
        if abi != Abi::Standard && peer.is_none() {
            suites.skip(&format!("mpi with the {} ABI", abi.name()), "that MPI's headers are not installed");
            continue;
        }
        for source in files_in("tests/mpi")?.iter().filter(|path| path.extension().is_some_and(|it| it == "c")) {
            let (file, text) = (source.file_stem().unwrap_or_default().to_string_lossy(), fs::read_to_string(source)?);
            let whole_file = names.is_empty() || names.contains(&&*file);
            if !whole_file && !names.iter().any(|name| text.contains(&format!("CASE({name},"))) {
                continue;
            }
            let program = suites.work.join(format!("{file}-{}", abi.name()));
            let built = build(&suites.prefix, peer.as_ref(), source, &program);
            let cases = built.unwrap_or_else(|error| {
                suites.record(&format!("mpi {file} ({})", abi.name()), Err(error));
                Vec::new()
            });
            unmatched.retain(|name| *name != file && cases.iter().all(|case| case.name != *name));
            for case in cases.iter().filter(|case| whole_file || names.contains(&&*case.name)) {
                for placement in
                    placements.iter().filter(|it| it.abis.contains(&abi) && (!names.is_empty() || (it.takes)(&file)))
                {
                    let mut counts =
                        case.rank_counts.iter().filter(|count| **count >= placement.fewest_ranks).peekable();
                    if counts.peek().is_some() {
                        let result = counts.try_for_each(|count| run_job(suites, placement, case, *count));
                        suites
                            .record(&format!("mpi {file}::{} ({}, {})", case.name, abi.name(), placement.name), result);
                    }
                }
            }
        }
    }
    ensure!(unmatched.is_empty(), "no file, case or placement of tests/mpi is named {}", unmatched.join(" or "));
    Ok(())
}

fn build(prefix: &Path, peer: Option<&Peer>, source: &Path, program: &Path) -> Result<Vec<Case>> {
    let mut compiler = peer.map(|peer| peer.compile(source, program)).unwrap_or_else(|| {
        let mut mpicc = Command::new(prefix.join("bin/mpicc"));
        mpicc.arg(source).arg("-o").arg(program);
        mpicc
    });
    output(compiler.args(["-O1", "-g", "-pthread", "-Werror=implicit-function-declaration", "-lm"]))?;
    let listing = output(Command::new(program).arg("--list").env("LD_LIBRARY_PATH", prefix.join("lib")))?;
    let parse = |line: &str| {
        let (name, counts) = line.split_once(',')?;
        let rank_counts = counts.split(',').map(|count| count.trim().parse().ok()).collect::<Option<_>>()?;
        Some(Case { program: program.to_owned(), name: name.to_owned(), rank_counts })
    };
    listing.lines().rev().map(|line| parse(line).with_context(|| format!("cannot read the case `{line}`"))).collect()
}

fn run_job(suites: &Suites, placement: &Placement, case: &Case, count: usize) -> Result<()> {
    let mut command = if count == 0 {
        let mut alone = placement.command(&case.program);
        alone.env("LD_LIBRARY_PATH", suites.prefix.join("lib"));
        alone
    } else {
        let mut launcher = placement.command(&suites.prefix.join("bin/mpiexec"));
        launcher.args(placement.flags).args(["-n", &count.to_string()]).arg(&case.program);
        launcher
    };
    let ranks = count.max(1);
    let (folder, log) = (suites.work.join("job"), suites.work.join("job.log"));
    crate::test::empty_folder(&folder)?;
    let file = File::create(&log)?;
    command.args([&case.name, &ranks.to_string()]).envs(placement.env.iter().copied()).current_dir(folder);
    let mut job = command.process_group(0).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;

    let (group, (ended, watch)) = (Pid::from_child(&job), mpsc::channel::<()>());
    let watchdog = std::thread::spawn(move || {
        let late = watch.recv_timeout(JOB_LIMIT) == Err(mpsc::RecvTimeoutError::Timeout);
        late && kill_process_group(group, Signal::KILL).is_ok()
    });
    let status = job.wait()?;
    drop(ended);
    let ending = if watchdog.join().unwrap_or_default() { "out of time".to_owned() } else { status.to_string() };
    let printed = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let finished = printed.matches("case finished").count();
    ensure!(status.success() && finished == ranks, "{ending}, {finished} of {ranks} finished: {command:?}\n{printed}");
    Ok(())
}
