//! Runs shell scripts that use `mpiexec`, and watches what comes of them.
#![allow(dead_code, reason = "each test program uses a part")]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The letter that `ps` shows, for a process that has not ended.
pub fn state(pid: i32) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit(") ").next()?.chars().next().filter(|state| !matches!(state, 'Z' | 'X'))
}

pub fn kill(pid: i32, signal: i32) {
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

pub struct Script {
    pub child: Child,
    pub output: BufReader<ChildStdout>,
    directory: PathBuf,
}

#[derive(Debug)]
pub struct Ended {
    pub status: i32,
    pub output: String,
    pub errors: String,
}

/// Starts a bash script in an empty directory, with `rampion`, `mpiexec` and `rank` in its path.
pub fn start(script: &str) -> Script {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let name = format!("launch {}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let (bin, rampion) = (directory.join("bin"), Path::new(env!("CARGO_BIN_EXE_rampion")));
    let rank = rampion.with_file_name("examples/test-rank");
    assert!(rank.exists(), "run `cargo build -p rampion-cli --examples` first");
    std::fs::create_dir_all(&bin).unwrap();
    for (target, link) in [(rampion, "rampion"), (rampion, "mpiexec"), (&rank, "rank")] {
        symlink(target, bin.join(link)).unwrap();
    }
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", &format!("ulimit -c 0; {script}")]).current_dir(&directory).env_clear();
    command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("HOME", &directory);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(directory.join("bin/errors")).unwrap());
    let mut child = command.spawn().unwrap();
    Script { output: BufReader::new(child.stdout.take().unwrap()), child, directory }
}

pub fn run(script: &str) -> Ended {
    start(script).end()
}

impl Script {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// The numbers on the next lines.
    pub fn pids(&mut self, lines: usize) -> Vec<i32> {
        (0..lines).flat_map(|_| self.line().split(' ').map(|word| word.parse().unwrap()).collect::<Vec<_>>()).collect()
    }

    pub fn end(mut self) -> Ended {
        drop(self.child.stdin.take());
        let output = std::thread::spawn(|| std::io::read_to_string(self.output).unwrap());
        let start = Instant::now();
        eventually("the script", || {
            start.elapsed() > PATIENCE.mul_f32(0.9) || output.is_finished() && self.child.try_wait().unwrap().is_some()
        });
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        let errors = std::fs::read_to_string(self.directory.join("bin/errors")).unwrap();
        assert!(output.is_finished(), "the script hangs: {errors}");
        std::fs::remove_dir_all(&self.directory).unwrap();
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Ended { status, output: output.join().unwrap(), errors }
    }
}

impl Ended {
    /// Checks for success, silence, and these lines in any order.
    #[track_caller]
    pub fn prints(&self, lines: &[&str]) {
        let (mut got, mut wanted) = (self.output.lines().collect::<Vec<_>>(), lines.to_vec());
        got.sort_unstable();
        wanted.sort_unstable();
        assert!(self.status == 0 && self.errors.is_empty() && got == wanted, "wanted {wanted:?}, got {self:#?}");
    }

    /// Checks for this status and exactly one message, which holds every phrase.
    #[track_caller]
    pub fn fails(&self, status: i32, phrases: &[&str]) -> &Self {
        let messages = self.errors.lines().filter(|line| !line.starts_with(' ')).count();
        let says_all = phrases.iter().all(|phrase| self.errors.contains(phrase));
        assert!(self.status == status && messages == 1 && says_all, "wanted {status} and {phrases:?}, got {self:#?}");
        self
    }
}
