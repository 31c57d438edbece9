//! A file through which a host's ranks gather values, so that only the lowest of them needs the launcher's store.
//!
//! After the [`Bulletin`] comes a log of frames. Ranks only append to it, and barriers order the frames:
//! a post from each rank, then the whole job's table from the lowest, and so on for each round.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_os::marks;
use rampion_os::memory::Mapping;
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::retry_on_intr;
use rustix::thread::futex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Place, Store};
use crate::protocol::{HEADER, decode, encode};
use crate::table::{Draft, Group, Table};

const BROKEN: &str = "cannot use the memory that this host's ranks share";
const NO_TABLE: &str = "this host's lowest rank left no table";

/// A value from each host, with the host's ranks. Hosts are in the order of their lowest ranks.
pub type Records<T> = Vec<(Vec<u32>, T)>;

#[derive(Debug)]
pub struct Board {
    bulletin: Arc<Bulletin>,
    place: Place,
    /// The ranks that use this board, in order. It is empty until their first posts are read.
    members: Vec<u32>,
    /// Where the first unread frame starts.
    cursor: u64,
    /// Makes the store's keys unique.
    name: String,
    round: u32,
}

impl Board {
    pub fn open(file: OwnedFd, place: Place, name: String) -> Result<Self> {
        let start = size_of::<Notes>();
        // Unlike truncation, this cannot cut off what another rank has appended.
        let mapping = retry_on_intr(|| rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, start as u64))
            .and_then(|()| rustix::fs::fcntl_setfl(&file, OFlags::APPEND))
            .map_err(Into::into)
            .and_then(|()| Mapping::new(&file, 0, start))
            .or_fail(ErrorClass::NoMem, BROKEN)?;
        let bulletin = Arc::new(Bulletin { mapping, file: file.into() });
        Ok(Self { bulletin, place, members: Vec::new(), cursor: start as u64, name, round: 0 })
    }

    pub fn bulletin(&self) -> &Arc<Bulletin> {
        &self.bulletin
    }

    pub fn members(&self) -> &[u32] {
        &self.members
    }

    fn append(&self, frame: &[u8]) -> Result {
        // Appending is atomic only within one call.
        let written = (&self.bulletin.file).write(frame).or_fail(ErrorClass::NoMem, BROKEN)?;
        ensure!(written == frame.len(), NoMem, "{BROKEN}: it is full");
        Ok(())
    }

    /// Moves past the next frame, and gives its place in the file.
    fn next_frame(&mut self) -> Result<Option<Range<u64>>> {
        let (start, mut header) = (self.cursor, [0; HEADER]);
        if self.bulletin.file.read_at(&mut header, start).or_fail(ErrorClass::Other, BROKEN)? == 0 {
            return Ok(None);
        }
        self.cursor += HEADER as u64 + u64::from(u32::from_le_bytes(header));
        Ok(Some(start..self.cursor))
    }

    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let Some(place) = self.next_frame()? else { return Ok(None) };
        let mut frame = vec![0; (place.end - place.start) as usize];
        self.bulletin.file.read_exact_at(&mut frame, place.start).or_fail(ErrorClass::Other, BROKEN)?;
        Ok(decode(&frame)?.map(|(message, _)| message))
    }

    pub fn post(&self, value: &impl Serialize) -> Result {
        self.append(&encode(&(self.place.rank, value)))
    }

    /// A barrier for the host's ranks, once they are known.
    pub fn await_members(&self) {
        let Notes { arrived, barriers, .. } = self.bulletin.notes();
        let passed = barriers.load(SeqCst);
        // Either call fails only to say that there was no need for it.
        if arrived.fetch_add(1, SeqCst) + 1 == self.members.len() as u32 {
            arrived.store(0, SeqCst);
            barriers.fetch_add(1, SeqCst);
            let _ = futex::wake(barriers, futex::Flags::empty(), i32::MAX as u32);
        }
        while barriers.load(SeqCst) == passed {
            let _ = futex::wait(barriers, futex::Flags::empty(), passed, None);
        }
    }

    /// What the host's ranks posted before the last barrier, by rank.
    pub fn read_posts<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        // Only when the job has one host can a rank have gone on to the next round already.
        let mut posts: Vec<(u32, T)> = Vec::new();
        while posts.len() < self.place.size as usize
            && let Some(post) = self.next()?
        {
            posts.push(post);
        }
        posts.sort_by_key(|(rank, _)| *rank);
        let values;
        (self.members, values) = posts.into_iter().unzip();
        Ok(values)
    }

    /// Gives each host's value to each host's lowest rank. All ranks call it after `read_posts`.
    pub fn gather<T: Serialize + DeserializeOwned>(
        &mut self,
        store: &dyn Store,
        value: T,
    ) -> Result<Option<Records<T>>> {
        let lowest = self.members.first() == Some(&self.place.rank);
        if self.members.len() == self.place.size as usize {
            return Ok(lowest.then(|| vec![(self.members.clone(), value)]));
        }
        self.round += 1;
        let key = format!("{}{}", self.name, self.round);
        if lowest {
            store.put(&key, &encode(&(&self.members, value)))?;
        }
        store.fence()?;
        lowest.then(|| collect(store, &key, self.place.size)).transpose()
    }

    /// As `gather`, for every rank.
    pub fn spread<T: Serialize + DeserializeOwned>(&mut self, store: &dyn Store, value: T) -> Result<Records<T>> {
        if let Some(records) = self.gather(store, value)? {
            self.append(&encode(&records))?;
        }
        self.await_members();
        self.next()?.ok_or_else(|| error!(Intern, "{NO_TABLE}"))
    }

    /// All ranks map the table that the lowest has drafted.
    pub fn publish(&mut self, draft: Option<Draft>) -> Result<(Table, Vec<Group>)> {
        if let Some(bytes) = draft.map(Draft::finish) {
            self.append(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())?;
        }
        self.await_members();
        let frame = self.next_frame()?.ok_or_else(|| error!(Intern, "{NO_TABLE}"))?;
        Table::map(&self.bulletin.file, frame.start as usize + HEADER..frame.end as usize, self.place.size)
    }
}

/// Reads one record from each host: the lowest rank that no record has named yet is the lowest of another host.
fn collect<T: DeserializeOwned>(store: &dyn Store, key: &str, size: u32) -> Result<Records<T>> {
    let (mut table, mut named) = (Vec::new(), vec![false; size as usize]);
    for rank in 0..size {
        if named[rank as usize] {
            continue;
        }
        let garbled = || error!(Other, "the launcher garbled rank {rank}'s record");
        let ((ranks, value), _): ((Vec<u32>, T), _) = decode(&store.get(rank, key)?)?.ok_or_else(garbled)?;
        for member in &ranks {
            *named.get_mut(*member as usize).filter(|named| !**named).ok_or_else(garbled)? = true;
        }
        table.push((ranks, value));
    }
    Ok(table)
}

#[repr(C)]
struct Notes {
    arrived: AtomicU32,
    barriers: AtomicU32,
    /// Hashes of the notices that have been printed.
    said: [AtomicU64; 256],
    failing: AtomicBool,
    /// By local index.
    finalized: [AtomicBool; 1 << 14],
}

/// What a host's ranks tell each other at any time.
pub struct Bulletin {
    mapping: Mapping,
    /// This process's only descriptor of it, since closing another would take its mark off.
    file: File,
}

impl std::fmt::Debug for Bulletin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Bulletin")
    }
}

// SAFETY: the mapping holds only atomics, and any thread may unmap it.
unsafe impl Send for Bulletin {}
// SAFETY: as for `Send`.
unsafe impl Sync for Bulletin {}

impl Bulletin {
    fn notes(&self) -> &Notes {
        // SAFETY: the mapping is page-aligned and as long as `Notes`, which starts as zeroes and is only atomics.
        unsafe { &*self.mapping.start().cast() }
    }

    pub fn is_first_to_say(&self, text: &str) -> bool {
        let hash = u64::from_le_bytes(std::array::from_fn(|at| blake3::hash(text.as_bytes()).as_bytes()[at])) | 1;
        let claim = |slot: &AtomicU64| match slot.compare_exchange(0, hash, SeqCst, SeqCst) {
            Ok(_) => Some(true),
            Err(other) => (other == hash).then_some(false),
        };
        self.notes().said.iter().find_map(claim).unwrap_or(true)
    }

    pub fn is_first_to_fail(&self) -> bool {
        !self.notes().failing.swap(true, SeqCst)
    }

    /// Shows, for as long as this process lives, that the rank with this local index does.
    pub fn show_alive(&self, local_index: u32) -> io::Result<()> {
        marks::set(&self.file, local_index)
    }

    pub fn has_ended(&self, local_index: u32) -> bool {
        marks::is_set_by_another(&self.file, local_index).is_ok_and(|alive| !alive)
    }

    pub fn set_finalized(&self, local_index: u32, finalized: bool) {
        if let Some(flag) = self.notes().finalized.get(local_index as usize) {
            flag.store(finalized, SeqCst);
        }
    }

    pub fn has_finalized(&self, local_index: u32) -> bool {
        self.notes().finalized.get(local_index as usize).is_none_or(|flag| flag.load(SeqCst))
    }
}
