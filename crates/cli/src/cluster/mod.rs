//! `rampion doctor -H a,b,...`: checks each host with a job of its own, and then the links with one job on them all.

mod probe;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};

use probe::{Host, Link};
pub use probe::{PROBE_FLAG, probe};
use rampion_base::{ErrorClass, OrFail, Result, error};
use serde::de::DeserializeOwned;

/// How many hosts are tried at once.
const BATCH: usize = 32;
/// A link is an outlier if it is this many times worse than the median of its transport.
const OUTLIER: f64 = 3.0;
const MOST_LINES: usize = 12;
/// With less locked memory, a fabric cannot register its buffers.
const LEAST_LOCKED: u64 = 1 << 30;

/// What is wrong and what to do about it, with the places where it is so.
#[derive(Default)]
struct Findings(BTreeMap<(String, &'static str), Vec<String>>);

impl Findings {
    fn add(&mut self, place: &str, fault: impl ToString, fix: &'static str) {
        self.0.entry((fault.to_string(), fix)).or_default().push(place.to_owned());
    }

    fn text(&self) -> String {
        let entry = |((fault, fix), places): (&(String, &str), &Vec<String>)| {
            let more = if places.len() > 6 { format!(" and {} more", places.len() - 6) } else { String::new() };
            format!("{}{more}: {fault}\n    Fix: {fix}.\n", places[..places.len().min(6)].join(", "))
        };
        if self.0.is_empty() { "No faults found.\n".to_owned() } else { self.0.iter().map(entry).collect() }
    }
}

/// The arguments are `-H`, the hosts, and any more flags for `mpiexec`. Fails if anything is found.
pub fn check(arguments: &[OsString]) -> Result<ExitCode> {
    let [_, list, flags @ ..] = arguments else { return Err(error!(Arg, "doctor -H needs hosts, as in -H a,b")) };
    let names = rampion_launch::host_names(&list.to_string_lossy())?;
    let (mut findings, mut working) = (Findings::default(), Vec::new());
    for batch in names.chunks(BATCH) {
        let outcomes = std::thread::scope(|scope| {
            let trials: Vec<_> = batch.iter().map(|name| scope.spawn(move || run(&[name], 2, flags, "host"))).collect();
            trials.into_iter().map(|trial| trial.join().expect("a trial does not panic")).collect::<Result<Vec<_>>>()
        })?;
        for (name, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Ok(Answers { records, .. }) => {
                    records.iter().for_each(|host| judge_host(name, host, names.len(), &mut findings));
                    working.push(name);
                }
                Err(why) => findings.add(name, &why, fix_for(&why)),
            }
        }
    }
    let mut text = format!("{} of {} hosts run Rampion {}.\n", working.len(), names.len(), rampion_launch::VERSION);
    if working.len() > 1 {
        match run(&working, 1, flags, "links")? {
            Ok(Answers { mut records, notices }) => {
                text += &judge_links(&mut records, &working, &mut findings);
                text += &notices;
            }
            Err(why) => findings.add(
                "between hosts",
                why,
                "let the hosts reach each other's TCP ports, or name a network that they share with -iface",
            ),
        }
    }
    crate::print(&(text + &findings.text()))?;
    Ok(if findings.0.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Answers<T> {
    records: Vec<T>,
    notices: String,
}

/// Runs a probe as a job. The inner error is what `mpiexec` said.
fn run<T: DeserializeOwned>(
    hosts: &[&String],
    ranks_each: usize,
    flags: &[OsString],
    probe: &str,
) -> Result<Result<Answers<T>, String>> {
    let program = std::env::current_exe().or_fail(ErrorClass::Other, "cannot find Rampion's own program")?;
    let slots = |host: &&String| {
        if host.contains(':') { format!("[{host}]:{ranks_each}") } else { format!("{host}:{ranks_each}") }
    };
    let list = hosts.iter().map(slots).collect::<Vec<_>>().join(",");
    let mut command = Command::new(&program);
    std::os::unix::process::CommandExt::arg0(&mut command, "mpiexec");
    command.args(["-H", &list, "-n", &(hosts.len() * ranks_each).to_string(), "--wdir", "/", "--timeout", "120"]);
    command.args(flags).arg(&program).args([PROBE_FLAG, probe]).stdin(Stdio::null());
    let output = command.output().or_fail(ErrorClass::Spawn, "cannot run mpiexec")?;
    let notices = String::from_utf8_lossy(&output.stderr).replace("mpiexec: ", "");
    let printed = String::from_utf8_lossy(&output.stdout);
    let records = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    Ok(if output.status.success() { Ok(Answers { records, notices }) } else { Err(notices.trim_end().to_owned()) })
}

fn fix_for(failure: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| failure.contains(word));
    if mentions(&["it has Rampion", "No such file", "not found"]) {
        "install this version of Rampion at the same path there, or share the directory"
    } else if mentions(&["Host key verification"]) {
        "log in to it once with ssh, to check and accept its key"
    } else if mentions(&["Permission denied"]) {
        "give it your public key with ssh-copy-id, and load the key with ssh-add"
    } else if mentions(&["resolve hostname"]) {
        "check the name, or add it to DNS, /etc/hosts or ~/.ssh/config"
    } else if mentions(&["ulimit"]) {
        "raise that limit in /etc/security/limits.conf, or in the batch system"
    } else {
        "check that it is up, and that `ssh HOST true` works there with no prompt"
    }
}

fn judge_host(name: &str, host: &Host, hosts: usize, findings: &mut Findings) {
    if host.cross_memory == Some(false) {
        let fix = "set kernel.yama.ptrace_scope to 0 or 1, and in a container allow process_vm_readv (CAP_SYS_PTRACE)";
        findings.add(name, "cross-memory copy is refused, so long messages on the host are copied twice", fix);
    }
    // One for each rank that a rank may talk to, if all hosts are like this one.
    let needed = (hosts * host.cpus + 64) as u64;
    if let Some(limit) = host.open_files.filter(|&limit| limit < needed) {
        let fault = format!("a process may open {limit} files, and a rank that talks to all others needs {needed}");
        findings.add(name, fault, "raise the hard `nofile` limit in /etc/security/limits.conf");
    }
    if let Some(limit) = host.locked_bytes.filter(|&limit| host.has_fabric && limit < LEAST_LOCKED) {
        let fault = format!("it has an RDMA device, but a process may lock only {} KiB", limit >> 10);
        findings.add(name, fault, "set `memlock` to unlimited in /etc/security/limits.conf");
    }
    if let Some(limit) = host.address_bytes {
        let fault =
            format!("address space is limited to {} MiB, which sparse shared memory counts against", limit >> 20);
        findings.add(name, fault, "lift `ulimit -v`, and limit memory with a cgroup instead");
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn figures(latency: f64, bandwidth: f64) -> String {
    format!("{:.1} us, {:.0} MB/s", latency * 1e6, bandwidth / 1e6)
}

/// Returns the table of links, or if they are many, each transport's median.
fn judge_links(links: &mut [Link], names: &[&String], findings: &mut Findings) -> String {
    links.sort_by_key(|link| link.ends);
    let name = |link: &Link| format!("{} - {}", names[link.ends[0]], names[link.ends[1]]);
    let (mut text, mut by_transport) = (String::new(), BTreeMap::<_, Vec<&Link>>::new());
    links.iter().for_each(|link| by_transport.entry(&link.transport).or_default().push(link));
    for (transport, alike) in &by_transport {
        // Of two middle values, these take the better.
        let (latency, bandwidth) =
            (-median(alike.iter().map(|link| -link.latency)), median(alike.iter().map(|link| link.bandwidth)));
        if links.len() > MOST_LINES {
            text +=
                &format!("  {} pairs by {transport}, at a median of {}\n", alike.len(), figures(latency, bandwidth));
        }
        for link in alike.iter().filter(|it| it.latency > OUTLIER * latency || it.bandwidth * OUTLIER < bandwidth) {
            let fault = format!(
                "over {OUTLIER} times slower than the median {transport} link, {}",
                figures(latency, bandwidth)
            );
            let place = format!("{} ({})", name(link), figures(link.latency, link.bandwidth));
            findings.add(
                &place,
                fault,
                "check the cable, port and speed (ethtool, ibstat), and other load, of a host that recurs",
            );
        }
    }
    let line =
        |link: &Link| format!("  {}: {}, {}\n", name(link), link.transport, figures(link.latency, link.bandwidth));
    text.extend(links.iter().filter(|_| links.len() <= MOST_LINES).map(line));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slow_link_is_blamed() {
        let link = |ends, bandwidth| Link { ends, transport: "tcp".into(), latency: 2e-5, bandwidth };
        let (names, mut findings) = (["a", "b", "c"].map(String::from), Findings::default());
        let links = &mut [link([1, 2], 1e8), link([0, 1], 1e9), link([0, 2], 9e8)];
        let table = judge_links(links, &names.each_ref(), &mut findings);
        assert!(table.starts_with("  a - b: tcp, 20.0 us, 1000 MB/s\n"), "{table}");
        assert_eq!(findings.0.into_values().collect::<Vec<_>>(), [["b - c (20.0 us, 100 MB/s)"]]);
    }
}
