//! The ranks of the doctor's jobs. Each prints what it finds as lines of JSON.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rampion_base::settings::Transport;
use rampion_base::{Result, error};
use rampion_bootstrap::Job;
use rampion_datatype::Buffer;
use rampion_engine::{Engine, Envelope, Peer, Transports};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

pub const PROBE_FLAG: &str = "--rampion-probe";

/// Up to so many hosts, every pair is measured. Beyond, each host is measured against `log` others.
const ALL_PAIRS: u32 = 16;
const LONG: usize = 1 << 20;
const TIME_EACH: Duration = Duration::from_millis(60);

/// A limit of `None` is no limit.
#[derive(Serialize, Deserialize)]
pub struct Host {
    pub cpus: usize,
    pub open_files: Option<u64>,
    pub locked_bytes: Option<u64>,
    pub address_bytes: Option<u64>,
    pub has_fabric: bool,
    /// `None` if shared memory is not in use.
    pub cross_memory: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub ends: [usize; 2],
    pub transport: String,
    /// In seconds one way, and bytes a second.
    pub latency: f64,
    pub bandwidth: f64,
}

pub fn probe(arguments: Vec<OsString>) -> Result<ExitCode> {
    let _held = rampion_os::lock::hold();
    let mut job = Job::join()?;
    let engine: &Engine = Box::leak(Box::new(Engine::new(Transports::open(&mut job)?)));
    let job: &Job = Box::leak(Box::new(job));
    // SAFETY: this thread holds the lock for as long as it uses either.
    unsafe { engine.go_live(job) }?;
    match &arguments[..] {
        [what] if what == "host" && job.size() == 2 => examine_host(engine)?,
        [what] if what == "links" => measure_links(engine, job.size())?,
        _ => return Err(error!(Arg, "a probe is started by `rampion doctor`, not by hand")),
    }
    engine.leave();
    job.finalize();
    Ok(ExitCode::SUCCESS)
}

fn print(record: &impl Serialize) -> Result {
    crate::print(&(serde_json::to_string(record).expect("a record is plain data") + "\n")).map(drop)
}

fn examine_host(engine: &Engine) -> Result {
    let pair = Pair { engine, other: Peer(engine.me().0 ^ 1) };
    // The other rank is alive from the first exchange to the second.
    pair.volley(&mut [0])?;
    let cross_memory = engine.neighbours().find(pair.other).map(|other| engine.neighbours().reaches(other));
    pair.volley(&mut [0])?;
    let host = Host {
        // SAFETY: it has no preconditions.
        cpus: unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize,
        open_files: getrlimit(Resource::Nofile).maximum,
        locked_bytes: getrlimit(Resource::Memlock).maximum,
        address_bytes: getrlimit(Resource::As).current,
        has_fabric: std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some()),
        cross_memory,
    };
    if pair.leads() { print(&host) } else { Ok(()) }
}

/// In each round, a host meets the one whose number differs from its own by a mask, so none has two partners at once.
fn measure_links(engine: &Engine, size: u32) -> Result {
    let masks = (1..size.next_power_of_two()).filter(|mask| size <= ALL_PAIRS || mask.is_power_of_two());
    for other in masks.map(|mask| engine.me().0 ^ mask).filter(|&other| other < size) {
        let pair = Pair { engine, other: Peer(other) };
        let before = Transport::ALL.map(|transport| (transport, engine.bytes_sent_by(transport)));
        let (latency, long) = (pair.time(1)?, pair.time(LONG)?);
        let used = before.into_iter().max_by_key(|(transport, before)| engine.bytes_sent_by(*transport) - before);
        if pair.leads() {
            let (ends, transport) = ([engine.me().0 as usize, other as usize], used.map_or("", |(it, _)| it.name()));
            print(&Link { ends, transport: transport.to_owned(), latency, bandwidth: LONG as f64 / long })?;
        }
    }
    Ok(())
}

struct Pair<'a> {
    engine: &'a Engine,
    other: Peer,
}

impl Pair<'_> {
    fn leads(&self) -> bool {
        self.engine.me() < self.other
    }

    /// The leader's bytes go to the other, and come back.
    fn volley(&self, bytes: &mut [u8]) -> Result {
        // SAFETY: each transfer ends before the bytes are next used.
        let buffer = unsafe { Buffer::lend(bytes) };
        let from = |peer: Peer| Envelope { context: 0, source: peer.0 as i32, tag: 0 };
        for sends in [self.leads(), !self.leads()] {
            self.engine.block_on(match sends {
                true => self.engine.sending(self.other, from(self.engine.me()), &buffer),
                false => self.engine.receiving(from(self.other), buffer.clone()),
            })?;
            self.engine.flush();
        }
        Ok(())
    }

    /// The best time one way, in seconds. The first byte tells the other side whether there is more to come.
    fn time(&self, length: usize) -> Result<f64> {
        let mut bytes = vec![1; length];
        self.volley(&mut bytes)?;
        let (start, mut best, mut rounds) = (Instant::now(), Duration::MAX, 0);
        while bytes[0] == 1 {
            let now = Instant::now();
            rounds += 1;
            bytes[0] = u8::from(rounds < 3 || now - start < TIME_EACH);
            self.volley(&mut bytes)?;
            best = best.min(now.elapsed());
        }
        Ok(best.as_secs_f64() / 2.0)
    }
}
