//! Writes the ranks' output, and the launcher's own messages, without ever waiting for a reader.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::Instant;

use rampion_base::{ErrorClass, OrFail, Result};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;

use super::lines::Lines;
use crate::message::{Plan, RankId, Stream};
use crate::options;

pub struct Output {
    options: options::Output,
    /// Whether standard error is standard output's file, so that their lines must not mix either.
    is_one_file: bool,
    /// The most that a write to each can take at once when `poll` says it is ready.
    capacity: [usize; 2],
    lines: [Lines; 2],
    queue: VecDeque<(Stream, Vec<u8>)>,
    written: usize,
    backlog: usize,
    broken: [bool; 2],
    files: HashSet<PathBuf>,
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    [rustix::stdio::stdout(), rustix::stdio::stderr()][stream as usize]
}

impl Output {
    pub fn new(options: options::Output) -> Self {
        let stats = [Stream::Out, Stream::Err].map(|stream| fstat(descriptor(stream)).ok());
        let [out, err] = stats.map(|stat| stat.map(|stat| (stat.st_dev, stat.st_ino)));
        let is_file = |stat: rustix::fs::Stat| FileType::from_raw_mode(stat.st_mode).is_file();
        let capacity = stats.map(|stat| if stat.is_some_and(is_file) { usize::MAX } else { PIPE_BUF });
        let (lines, queue, broken, files) = Default::default();
        Self { options, is_one_file: out == err, capacity, lines, queue, written: 0, backlog: 0, broken, files }
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// The descriptor that the next bytes are for.
    pub fn wanted(&self) -> Option<BorrowedFd<'static>> {
        self.queue.front().map(|(stream, _)| descriptor(*stream))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.lines.iter().filter_map(Lines::deadline).min()
    }

    fn produce(&mut self, stream: Stream, make: impl FnOnce(&mut Lines, &mut Vec<u8>)) {
        let sink = if self.is_one_file { Stream::Out } else { stream };
        let mut bytes = Vec::new();
        make(&mut self.lines[sink as usize], &mut bytes);
        if bytes.is_empty() || self.broken[sink as usize] {
            return;
        }
        self.backlog += bytes.len();
        match self.queue.back_mut() {
            Some((last, queued)) if *last == sink && queued.len() < 1 << 16 => queued.extend(bytes),
            _ => self.queue.push_back((sink, bytes)),
        }
    }

    pub fn add(&mut self, plan: &Plan, rank: RankId, stream: Stream, bytes: &[u8]) -> Result {
        let target = if self.options.merge { Stream::Out } else { stream };
        if let Some(pattern) = &self.options.files[target as usize] {
            let width = if self.options.pad { plan.hosts.size().to_string().len() } else { 0 };
            let path = PathBuf::from(expand(pattern, plan, rank.rank, width, target));
            self.append(&path, bytes).or_fail(ErrorClass::Io, format_args!("cannot write {}", path.display()))?;
            if !self.options.copy {
                return Ok(());
            }
        }
        let tag = self.options.tag.as_ref().map(|pattern| expand(pattern, plan, rank.rank, 0, stream));
        self.produce(target, |lines, out| {
            lines.add((rank, stream), bytes, tag.unwrap_or_default(), Instant::now(), out)
        });
        Ok(())
    }

    /// No file is kept open, because a job may have more ranks than this process has descriptors.
    fn append(&mut self, path: &PathBuf, bytes: &[u8]) -> io::Result<()> {
        if self.files.insert(path.clone()) {
            path.parent().map(fs::create_dir_all).transpose()?;
            return fs::write(path, bytes);
        }
        File::options().append(true).open(path)?.write_all(bytes)
    }

    /// Prints a message of the launcher's own, on a line of its own.
    pub fn say(&mut self, text: &str) {
        self.produce(Stream::Err, |lines, out| {
            lines.end_line(out);
            out.extend(format!("mpiexec: {}\n", text.trim_end()).as_bytes());
        });
    }

    pub fn expire(&mut self, now: Instant) {
        for stream in [Stream::Out, Stream::Err] {
            if self.lines[stream as usize].deadline().is_some_and(|deadline| deadline <= now) {
                self.produce(stream, |lines, out| lines.expire(now, out));
            }
        }
    }

    /// Restarts the wait for unfinished lines, whose ends may be held up behind a slow reader.
    pub fn postpone(&mut self, now: Instant) {
        self.lines.iter_mut().for_each(|lines| lines.postpone(now));
    }

    pub fn finish(&mut self) {
        self.produce(Stream::Out, Lines::finish);
        self.produce(Stream::Err, Lines::finish);
    }

    /// Writes once to the [`wanted`](Self::wanted) descriptor. After an error, that stream's bytes are dropped.
    pub fn write(&mut self) -> Result<(), Errno> {
        let Some(&(stream, ref queued)) = self.queue.front() else { return Ok(()) };
        let mut bytes = &queued[self.written..];
        if let Some(fitting) = bytes.get(..self.capacity[stream as usize]) {
            // Ending on a line keeps it whole in a pipe that other programs write to as well.
            bytes = &fitting[..fitting.iter().rposition(|byte| *byte == b'\n').map_or(fitting.len(), |last| last + 1)];
        }
        match rustix::io::write(descriptor(stream), bytes) {
            Ok(count) => {
                (self.written, self.backlog) = (self.written + count, self.backlog - count);
                if self.written == queued.len() {
                    self.written = 0;
                    self.queue.pop_front();
                }
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => {
                self.broken[stream as usize] = true;
                self.queue.retain(|(other, _)| *other != stream);
                (self.written, self.backlog) = (0, self.queue.iter().map(|(_, bytes)| bytes.len()).sum());
                return Err(error);
            }
        }
        Ok(())
    }
}

fn expand(pattern: &str, plan: &Plan, rank: u32, width: usize, stream: Stream) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()).flatten() {
            Some('r') => text += &format!("{rank:0width$}"),
            Some('h') => text += plan.host_name(rank),
            Some('s') => text += ["stdout", "stderr"][stream as usize],
            Some('g') => text += &plan.job.to_string(),
            Some('p') => text += &plan.hosts.host_of(rank).to_string(),
            Some('%') | None => text.push(character),
            Some(other) => text.extend([character, other]),
        }
    }
    text
}
