//! Merges many ranks' bytes into one stream of whole lines. It does no I/O and reads no clock.
//!
//! An unfinished line is held back briefly, then shown, since it may be a prompt. The other ranks then wait for its
//! end, and if that is long in coming the line is broken for them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::message::{RankId, Stream};

const PROMPT_DELAY: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_HELD: usize = 16 << 20;

pub type Source = (RankId, Stream);

#[derive(Default)]
pub struct Lines {
    held: BTreeMap<Source, Held>,
    held_bytes: usize,
    /// The source whose unfinished line has been shown.
    open: Option<Source>,
    /// When [`expire`](Self::expire) is next due.
    deadline: Option<Instant>,
    /// Whether the last byte shown was not a line's end.
    ragged: bool,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    tag: String,
    ended: bool,
}

impl Lines {
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Takes a source's next bytes, or with none its end, and appends what may be shown to `out`.
    pub fn add(&mut self, source: Source, bytes: &[u8], tag: String, now: Instant, out: &mut Vec<u8>) {
        let held = self.held.entry(source).or_insert_with(|| Held { tag, ..Held::default() });
        held.bytes.extend(bytes);
        held.ended = bytes.is_empty();
        self.held_bytes += bytes.len();
        let completes = held.ended || bytes.contains(&b'\n');
        match self.open {
            None if completes => self.show(source, false, out),
            Some(open) if open == source => {
                self.show(source, !completes, out);
                if self.open.is_none() {
                    self.deadline = None;
                    self.show_whole_lines(out);
                }
            }
            None => {}
            Some(_) => drop(self.held.extract_if(source..=source, |_, held| held.bytes.is_empty()).next()),
        }
        if self.held_bytes > MOST_HELD {
            self.expire(now, out);
        }
        self.schedule(now);
    }

    fn schedule(&mut self, now: Instant) {
        let delay = if self.open.is_some() { PATIENCE } else { PROMPT_DELAY };
        self.deadline = (!self.held.is_empty()).then(|| self.deadline.unwrap_or(now + delay));
    }

    /// Stops waiting: breaks the open line, and shows the longest unfinished one.
    pub fn expire(&mut self, now: Instant, out: &mut Vec<u8>) {
        if self.open.is_some() {
            self.end_line(out);
        }
        self.show_whole_lines(out);
        if let Some((&source, _)) = self.held.iter().max_by_key(|(_, held)| held.bytes.len()) {
            self.show(source, true, out);
        }
        self.postpone(now);
    }

    pub fn postpone(&mut self, now: Instant) {
        self.deadline = None;
        self.schedule(now);
    }

    /// Shows all that is held.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.held.values_mut().for_each(|held| held.ended = true);
        if self.open.is_some() && !self.held.is_empty() {
            self.end_line(out);
        }
        self.show_whole_lines(out);
        self.deadline = None;
    }

    /// Makes sure that what is written next starts a line.
    pub fn end_line(&mut self, out: &mut Vec<u8>) {
        out.extend(std::mem::take(&mut self.ragged).then_some(b'\n'));
        self.open = None;
    }

    fn show_whole_lines(&mut self, out: &mut Vec<u8>) {
        for source in self.held.keys().copied().collect::<Vec<_>>() {
            self.show(source, false, out);
        }
    }

    fn show(&mut self, source: Source, unfinished_too: bool, out: &mut Vec<u8>) {
        let Some(held) = self.held.get_mut(&source) else { return };
        let whole = held.bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let length = if unfinished_too || held.ended { held.bytes.len() } else { whole };
        let mut continues = self.open == Some(source);
        for line in held.bytes[..length].split_inclusive(|byte| *byte == b'\n') {
            if !std::mem::take(&mut continues) && !held.tag.is_empty() {
                out.extend(self.ragged.then_some(b'\n').iter().chain(held.tag.as_bytes()));
            }
            out.extend(line);
            self.ragged = !line.ends_with(b"\n");
        }
        self.open = (length > whole && !held.ended).then_some(source);
        self.held_bytes -= length;
        held.bytes.drain(..length);
        if held.bytes.is_empty() {
            self.held.remove(&source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a rank's digit and its bytes, or `!` for the deadline.
    fn merged(steps: &[&str], tagged: bool) -> String {
        let (mut lines, mut out, now) = (Lines::default(), Vec::new(), Instant::now());
        for step in steps {
            match step[..1].parse() {
                Ok(rank) => {
                    let tag = if tagged { format!("[{rank}]") } else { String::new() };
                    lines.add((RankId { job: 0, rank }, Stream::Out), &step.as_bytes()[1..], tag, now, &mut out);
                }
                Err(_) => lines.deadline().into_iter().for_each(|due| lines.expire(due, &mut out)),
            }
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn lines_stay_whole_and_prompts_appear() {
        assert_eq!(merged(&["0a", "1b\nc", "0d\n", "1e\n"], false), "b\nad\nce\n");
        assert_eq!(merged(&["0Name? "], false), "");
        assert_eq!(merged(&["0Name? ", "!", "!", "1", "!"], false), "Name? ");
        assert_eq!(merged(&["0a", "!", "1b\n", "0c", "0d\ne"], true), "[0]acd\n[1]b\n");
        assert_eq!(merged(&["0a", "!", "1b\n", "!", "0c\n"], true), "[0]a\n[1]b\n[0]c\n");
        assert_eq!(merged(&["0a", "!", "1b", "1", "0"], false), "ab");
        assert_eq!(merged(&["0a", "1b", "0", "1"], true), "[0]a\n[1]b");
    }
}
