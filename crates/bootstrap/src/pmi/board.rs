//! A file through which a host's ranks gather values, so that only the lowest of them needs the launcher's store.
//!
//! After the [`Bulletin`] comes a log of frames. Ranks only append to it, and barriers order the frames:
//! a post from each rank, then the whole job's table from the lowest, and so on for each round.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rampion_os::memory::Mapping;
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::retry_on_intr;
use rustix::thread::futex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Place, Store};
use crate::protocol::{HEADER, decode, encode};

const BROKEN: &str = "cannot use the memory that this host's ranks share";

/// A value from each host, with the host's ranks. Hosts are in the order of their lowest ranks.
pub type Table<T> = Vec<(Vec<u32>, T)>;

#[derive(Debug)]
pub struct Board {
    file: File,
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
        let bulletin = Arc::new(Bulletin(mapping));
        Ok(Self { file: file.into(), bulletin, place, members: Vec::new(), cursor: start as u64, name, round: 0 })
    }

    pub fn bulletin(&self) -> &Arc<Bulletin> {
        &self.bulletin
    }

    pub fn job_size(&self) -> u32 {
        self.place.size
    }

    fn append(&self, message: &impl Serialize) -> Result {
        // Appending is atomic only within one call.
        let frame = encode(message);
        let written = (&self.file).write(&frame).or_fail(ErrorClass::NoMem, BROKEN)?;
        ensure!(written == frame.len(), NoMem, "{BROKEN}: it is full");
        Ok(())
    }

    fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut header = [0; HEADER];
        if self.file.read_at(&mut header, self.cursor).or_fail(ErrorClass::Other, BROKEN)? == 0 {
            return Ok(None);
        }
        let mut frame = vec![0; HEADER + u32::from_le_bytes(header) as usize];
        self.file.read_exact_at(&mut frame, self.cursor).or_fail(ErrorClass::Other, BROKEN)?;
        self.cursor += frame.len() as u64;
        Ok(decode(&frame)?.map(|(message, _)| message))
    }

    pub fn post(&self, value: &impl Serialize) -> Result {
        self.append(&(self.place.rank, value))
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

    /// Gives every rank each host's value. All ranks call it after `read_posts`, and a host's pass the same value.
    pub fn spread<T: Serialize + DeserializeOwned>(&mut self, store: &dyn Store, value: T) -> Result<Table<T>> {
        if self.members.len() == self.place.size as usize {
            return Ok(vec![(self.members.clone(), value)]);
        }
        self.round += 1;
        let (key, lowest) = (format!("{}{}", self.name, self.round), self.members.first() == Some(&self.place.rank));
        if lowest {
            store.put(&key, &encode(&(&self.members, value)))?;
        }
        store.fence()?;
        if lowest {
            self.append(&collect::<T>(store, &key, self.place.size)?)?;
        }
        self.await_members();
        self.next()?.ok_or_else(|| error!(Intern, "this host's lowest rank left no table"))
    }
}

/// Reads one record from each host: the lowest rank that no record has named yet is the lowest of another host.
fn collect<T: DeserializeOwned>(store: &dyn Store, key: &str, size: u32) -> Result<Table<T>> {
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
pub struct Bulletin(Mapping);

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
        unsafe { &*self.0.start().cast() }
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

    pub fn set_finalized(&self, local_index: u32, finalized: bool) {
        if let Some(flag) = self.notes().finalized.get(local_index as usize) {
            flag.store(finalized, SeqCst);
        }
    }

    pub fn has_finalized(&self, local_index: u32) -> bool {
        self.notes().finalized.get(local_index as usize).is_none_or(|flag| flag.load(SeqCst))
    }
}
