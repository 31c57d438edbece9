//! The timeline, in the Trace Event format that Perfetto opens. Each rank is written as it arrives.

use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use rampion_profile::Account;

pub struct Trace<W: Write> {
    out: BufWriter<W>,
    /// When the job began, in nanoseconds since the Unix epoch.
    origin: u64,
    has_events: bool,
    outcome: io::Result<()>,
}

/// The format counts microseconds.
struct Micro(u64);

impl std::fmt::Display for Micro {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// A JSON string. This crate is in Rust programs, where `serde_json`'s comparisons of numbers would break inference.
fn quoted(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

impl<W: Write> Trace<W> {
    pub fn new(mut out: W) -> Self {
        // Not through the buffer: the agent, which is forked later, would write its copy too.
        let outcome = out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#);
        let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { out: BufWriter::new(out), origin, has_events: false, outcome }
    }

    /// A failure is kept for the end, so that a full disk does not end the job.
    pub fn add(&mut self, rank: u32, host: &str, account: &Account) {
        if self.outcome.is_ok() {
            self.outcome = self.write(rank, host, account);
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.outcome?;
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn write(&mut self, rank: u32, host: &str, account: &Account) -> io::Result<()> {
        // Viewers take process 0 for the kernel, and want each thread's id to be unique.
        let (out, pid) = (&mut self.out, u64::from(rank) + 1);
        let tid = |thread: u8| pid << 8 | u64::from(thread);
        let label = |name: &str, thread, key: &str, value: String| {
            format!(r#"{{"ph":"M","name":"{name}","pid":{pid},"tid":{},"args":{{"{key}":{value}}}}}"#, tid(thread))
        };
        let comma = if std::mem::replace(&mut self.has_events, true) { "," } else { "" };
        write!(out, "{comma}\n{}", label("process_name", 0, "name", quoted(&format!("rank {rank} on {host}"))))?;
        write!(out, ",\n{}", label("process_sort_index", 0, "sort_index", rank.to_string()))?;

        let calls: Vec<_> = account.calls.iter().map(|(name, _)| quoted(name)).collect();
        let communicators: Vec<_> = account.communicators.iter().map(|(name, _)| quoted(name)).collect();
        // A host whose clock is behind would otherwise begin before the job.
        let (began, mut is_named) = (account.began.saturating_sub(self.origin), [false; 256]);
        for span in &account.timeline {
            if !std::mem::replace(&mut is_named[usize::from(span.thread)], true) {
                let name = quoted(&format!("thread {}", span.thread));
                write!(out, ",\n{}", label("thread_name", span.thread, "name", name))?;
            }
            let name =
                calls.get(usize::from(span.call)).filter(|_| span.call > 0).map_or(r#""several calls""#, |it| it);
            let (start, length) = (Micro(began.saturating_add(span.start)), Micro(span.end.saturating_sub(span.start)));
            let (tid, waited) = (tid(span.thread), Micro(span.cost.waited));
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"name\":{name},\"pid\":{pid},\"tid\":{tid},\"ts\":{start},\"dur\":{length}"
            )?;
            write!(out, r#","args":{{"waiting_us":{waited}"#)?;
            if span.cost.calls > 1 {
                write!(out, r#","calls":{},"in_mpi_us":{}"#, span.cost.calls, Micro(span.cost.time))?;
            }
            if span.bytes > 0 {
                write!(out, r#","bytes":{}"#, span.bytes)?;
            }
            if let Some(peer) = span.peer.checked_sub(1) {
                write!(out, r#","to":{peer}"#)?;
            }
            if let Some(name) = communicators.get(usize::from(span.communicator)).filter(|_| span.communicator > 0) {
                write!(out, r#","communicator":{name}"#)?;
            }
            out.write_all(b"}}")?;
        }
        Ok(())
    }
}
