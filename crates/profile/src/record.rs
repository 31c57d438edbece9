//! The layout of a rank's record. It starts as zeroes, and only the pages in use take memory. Times are nanoseconds.

use crate::timeline::Span;
use bytemuck::{Pod, Zeroable};
use rampion_os::memory::{self, Mapping};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Ranks are put in at most so many bins, so that traffic takes the same room in a job of any size.
const BINS: usize = 128;
pub const SIZE_CLASSES: usize = 48;
pub(crate) const THREADS: usize = 256;
/// A job's timelines share so many spans, which is about what a browser shows with ease.
const SPANS_PER_JOB: usize = 1 << 20;

/// How many consecutive ranks share a bin.
pub fn bin_width(ranks: u32) -> u32 {
    ranks.div_ceil(BINS as u32).max(1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    PointToPoint,
    OneSided,
    /// What the library sends to carry out other calls.
    Internal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Flow {
    pub messages: u64,
    pub bytes: u64,
}

impl Flow {
    pub fn add(&mut self, more: Self) {
        self.messages = self.messages.saturating_add(more.messages);
        self.bytes = self.bytes.saturating_add(more.bytes);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Cost {
    pub calls: u64,
    pub time: u64,
    /// The part of `time` in which nothing moved.
    pub waited: u64,
}

impl Cost {
    pub fn add(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.time = self.time.saturating_add(more.time);
        self.waited = self.waited.saturating_add(more.waited);
    }
}

/// Text, padded with zeroes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Name([u8; 128]);

impl Name {
    pub fn new(text: &str) -> Self {
        let mut name = Self::zeroed();
        let len = text.floor_char_boundary(name.0.len());
        name.0[..len].copy_from_slice(&text.as_bytes()[..len]);
        name
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').to_owned()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Thread {
    /// The call that it is in, unless `calls` is 0. `end` is when it last found nothing to do.
    pub open: Span,
    pub total: Cost,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tables {
    /// When the rank began, by the monotonic clock and by the calendar. Other times count from then.
    pub origin: u64,
    pub began: u64,
    /// When its latest call ended.
    pub latest: u64,
    /// 1 between the start and the end of MPI.
    pub is_running: u64,
    /// How much of each list is in use. Call 0 and communicator 0 stand for none.
    pub call_count: u64,
    pub communicator_count: u64,
    pub span_count: u64,
    /// By kind, and then by the peer's bin or by the number of bits in the length.
    pub peers: [[Flow; BINS]; 3],
    pub sizes: [[Flow; SIZE_CLASSES]; 3],
    pub communicator_names: [Name; 64],
    pub communicators: [Flow; 64],
    pub threads: [Thread; THREADS],
    pub calls: [Cost; 1024],
    pub call_names: [Name; 1024],
}

/// [`Tables`], and then the timeline.
pub struct Record(Mapping);

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Record {}

impl Record {
    /// Makes the record of one of `ranks` ranks, and the file by which that rank can open it.
    pub fn create(ranks: u32, has_timeline: bool) -> io::Result<(Self, OwnedFd)> {
        let spans = if has_timeline { (SPANS_PER_JOB / ranks.max(1) as usize).clamp(256, 1 << 17) } else { 0 };
        let (file, len) = (memory::anonymous_file()?, (size_of::<Tables>() + spans * size_of::<Span>()) as u64);
        if len > memory::file_size_limit() {
            return Err(io::Error::other("`ulimit -f` is too low"));
        }
        memory::grow(&file, len)?;
        Ok((Self::open(&file)?, file))
    }

    pub fn open(file: impl AsFd) -> io::Result<Self> {
        Mapping::new(&file, 0, rustix::fs::fstat(&file)?.st_size as usize).map(Self)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping lives as long as `self`. The rank uses it until it has gone, and the agent only then.
        unsafe { std::slice::from_raw_parts_mut(self.0.start(), self.0.size()) }
    }

    pub(crate) fn parts(&mut self) -> (&mut Tables, &mut [Span]) {
        let (tables, spans) = self.bytes().split_at_mut(size_of::<Tables>());
        (bytemuck::from_bytes_mut(tables), bytemuck::cast_slice_mut(spans))
    }
}
