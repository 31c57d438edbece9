//! `cargo xtask test`: runs the suites, and says what passed, what failed and what was skipped.

use crate::install::{Build, write_companions};
use crate::{cargo, cases, dist, interface, root, run, target};
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

const SUITES: [&str; 7] = ["fmt", "clippy", "unit", "loom", "interface", "mpi", "scripts"];

/// What a script in `tests/scripts` exits with when it lacks an outside package, after saying which.
const SKIPPED: i32 = 77;

pub struct Suites {
    pub build: Build,
    /// Where the Rampion under test is installed.
    pub prefix: PathBuf,
    /// An empty folder for what the tests build.
    pub work: PathBuf,
    since: Instant,
    passed: usize,
    failed: Vec<String>,
    skipped: Vec<String>,
}

/// `words` is empty, or a suite and the names of what to run of it.
pub fn test(build: Build, words: &[&str]) -> Result<()> {
    let (chosen, names) =
        words.split_first().map_or((&SUITES[..], words), |(suite, names)| (std::slice::from_ref(suite), names));
    let (prefix, work) = (target().join("test/prefix"), target().join("test/work"));
    let mut suites = Suites { build, prefix, work, since: Instant::now(), passed: 0, failed: vec![], skipped: vec![] };
    let mut installed = false;
    for &suite in chosen {
        if matches!(suite, "interface" | "mpi" | "scripts") && !installed {
            empty_folder(&suites.work)?;
            empty_folder(&suites.prefix)?;
            suites.build.install(&suites.prefix)?;
            suites.record("install", Ok(()));
            installed = true;
        }
        let cargo_with = |line: &str| run(cargo().args(line.split(' ')).args(names));
        match suite {
            "fmt" => suites.record(suite, cargo_with("fmt --all --check")),
            "clippy" => {
                let scopes =
                    ["--workspace --all-targets", "--profile=audit --package=rampion-audit --features=auditor"];
                suites.record(
                    suite,
                    scopes.iter().try_for_each(|scope| cargo_with(&format!("clippy {scope} -- -D warnings"))),
                );
            }
            "unit" => suites.record(suite, cargo_with("test --workspace --exclude=xtask --no-fail-fast")),
            "loom" => suites.record(suite, loom()),
            "interface" => interface::run(&mut suites),
            "mpi" => cases::run(&mut suites, names)?,
            "scripts" => scripts(&mut suites, names)?,
            "packages" => packages(&mut suites, names)?,
            _ => bail!("there is no suite {suite}; there are {} and packages", SUITES.join(", ")),
        }
    }
    suites.summarize()
}

/// Other flags would make Cargo build everything again, so the models have a folder of their own.
fn loom() -> Result<()> {
    let mut command = cargo();
    command.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", target().join("loom"));
    run(command.args(["test", "--package=rampion-transport", "--lib", "model"]))
}

/// Each executable in `tests/scripts` is given the install, and starts in an empty folder.
fn scripts(suites: &mut Suites, names: &[&str]) -> Result<()> {
    let (prefix, folder) = (suites.prefix.clone(), suites.work.join("script"));
    chosen("scripts", names)?.iter().try_for_each(|script| run_script(suites, script, &[&prefix], &folder, 600))
}

/// Each executable in `tests/packages` is given the folder of packages and one that is kept between runs. It starts in
/// an empty folder outside the checkout.
fn packages(suites: &mut Suites, names: &[&str]) -> Result<()> {
    let scripts = chosen("packages", names)?;
    let needs_dist = scripts.iter().any(|script| ["deb", "tarball", "wheel"].iter().any(|name| script.ends_with(name)));
    let packages = if needs_dist { dist::dist(&suites.build, None)? } else { PathBuf::new() };
    suites.since = Instant::now();
    let (kept, folder) =
        (target().join("packages"), std::env::temp_dir().join(format!("rampion-{}", std::process::id())));
    write_companions(&kept.join("c"))?;
    fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    scripts
        .iter()
        .try_for_each(|script| run_script(suites, script, &[&packages, &kept], &folder.join("test"), 1800))?;
    Ok(fs::remove_dir_all(folder)?)
}

/// The scripts of a suite that have these names, or all of them.
fn chosen(suite: &str, names: &[&str]) -> Result<Vec<PathBuf>> {
    let mut scripts = files_in(&format!("tests/{suite}"))?;
    for name in names {
        ensure!(scripts.iter().any(|script| script.ends_with(name)), "tests/{suite} has no {name}");
    }
    scripts.retain(|script| names.is_empty() || names.iter().any(|name| script.ends_with(name)));
    Ok(scripts)
}

fn run_script(suites: &mut Suites, script: &Path, arguments: &[&Path], folder: &Path, seconds: u32) -> Result<()> {
    let name = script.strip_prefix(root().join("tests"))?.to_string_lossy().replace('/', " ");
    empty_folder(folder)?;
    let mut command = Command::new("timeout");
    command.args(["--kill-after=10", &seconds.to_string()]).arg(script).args(arguments).current_dir(folder);
    let ran = command.output()?;
    let said = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    match ran.status.code() {
        Some(0) => suites.record(&name, Ok(())),
        Some(SKIPPED) => suites.skip(&name, said.trim()),
        _ => suites.record(&name, Err(anyhow::anyhow!("{}\n{said}", ran.status))),
    }
    Ok(())
}

impl Suites {
    pub fn record(&mut self, name: &str, result: Result<()>) {
        let seconds = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64();
        match result {
            Ok(()) => {
                println!("ok    {name}  {seconds:.1} s");
                self.passed += 1;
            }
            Err(error) => {
                println!("FAIL  {name}  {seconds:.1} s\n{error:#}");
                self.failed.push(name.to_owned());
            }
        }
    }

    pub fn skip(&mut self, name: &str, why: &str) {
        self.skipped.push(format!("{name}: {why}"));
    }

    fn summarize(self) -> Result<()> {
        self.skipped.iter().for_each(|skip| println!("skipped {skip}"));
        self.failed.iter().for_each(|name| println!("failed {name}"));
        println!("{} passed, {} failed, {} skipped", self.passed, self.failed.len(), self.skipped.len());
        ensure!(self.failed.is_empty(), "tests failed");
        let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
        ensure!(self.skipped.is_empty() || !in_ci, "with CI=true, a skip is a failure");
        Ok(())
    }
}

/// The files in a folder of the repository, sorted.
pub fn files_in(folder: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root().join(folder)).with_context(|| format!("cannot list {folder}"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

pub fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))
}
