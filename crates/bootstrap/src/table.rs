//! What all ranks have said in an exchange.
//!
//! A host has one copy, in a file that its ranks map. Each rank reads the groups, which number about as many as the
//! hosts, and looks up only the ranks that it talks to.
//!
//! ```text
//! | a frame with the groups | for each rank: its group, and where its own bytes end | all ranks' own bytes |
//! ```

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsFd;

use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_os::memory::{Mapping, anonymous_file};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::protocol::{decode, encode};

const SLOT_BYTES: usize = 8;

/// What one rank says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// What the host's other ranks are likely to say too. It is kept once for all that do.
    pub common: ByteBuf,
    pub own: ByteBuf,
}

impl Entry {
    pub fn new(common: impl Into<Vec<u8>>, own: impl Into<Vec<u8>>) -> Self {
        Self { common: ByteBuf::from(common), own: ByteBuf::from(own) }
    }
}

/// The ranks of one host that had the same in common.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group {
    pub host: u32,
    pub first_rank: u32,
    pub ranks: u32,
    pub common: ByteBuf,
}

/// A table that is being collected.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    /// By host and common part, then by rank.
    groups: BTreeMap<(u32, ByteBuf), BTreeMap<u32, ByteBuf>>,
    ranks: u32,
}

impl Draft {
    pub fn add(&mut self, host: u32, rank: u32, Entry { common, own }: Entry) {
        self.groups.entry((host, common)).or_default().insert(rank, own);
        self.ranks += 1;
    }

    /// Adds the draft of other hosts.
    pub fn merge(mut self, other: Self) -> Self {
        self.groups.extend(other.groups);
        Self { ranks: self.ranks + other.ranks, ..self }
    }

    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The table's bytes, once every rank has been added.
    pub fn finish(self) -> Vec<u8> {
        let mut collected: Vec<_> = self.groups.into_iter().collect();
        collected.sort_by_key(|(_, ranks)| ranks.keys().next().copied());
        let (mut groups, mut ranks) = (Vec::new(), Vec::new());
        for (number, ((host, common), members)) in (0u32..).zip(collected) {
            let first_rank = *members.keys().next().expect("a group has a rank");
            groups.push(Group { host, first_rank, ranks: members.len() as u32, common });
            ranks.extend(members.into_iter().map(|(rank, own)| (rank, number, own)));
        }
        ranks.sort_unstable_by_key(|(rank, ..)| *rank);
        let (mut bytes, mut end) = (encode(&groups), 0);
        for (_, group, own) in &ranks {
            end += own.len() as u32;
            bytes.extend([*group, end].map(u32::to_le_bytes).as_flattened());
        }
        ranks.iter().for_each(|(.., own)| bytes.extend_from_slice(own));
        bytes
    }
}

/// Puts a table's bytes where ranks can map them.
pub fn file_of(bytes: &[u8]) -> Result<File> {
    let filled = anonymous_file().map(File::from).and_then(|mut file| file.write_all(bytes).map(|()| file));
    filled.or_fail(ErrorClass::NoMem, "cannot store the table of the ranks' addresses")
}

/// A finished table. A rank out of range is a caller's bug.
pub struct Table {
    mapping: Mapping,
    /// Where in the mapping the table starts. The slots count from there.
    start: usize,
    slots: Range<usize>,
}

impl Table {
    /// Maps the table in this part of a file, and reads its groups. They are in the order of their first ranks.
    pub fn map(file: impl AsFd, part: Range<usize>, size: u32) -> Result<(Self, Vec<Group>)> {
        assert!(part.start <= part.end);
        let mapping = Mapping::new(file, 0, part.end)
            .or_fail(ErrorClass::NoMem, "cannot map the table of the ranks' addresses (see `ulimit -v`)")?;
        let mut table = Self { mapping, start: part.start, slots: 0..0 };
        let garbled = || error!(Intern, "the launcher's table does not list every rank");
        let (groups, length): (Vec<Group>, _) = decode(table.bytes())?.ok_or_else(garbled)?;
        table.slots = length..length + size as usize * SLOT_BYTES;
        let is_whole = groups.iter().map(|group| u64::from(group.ranks)).sum::<u64>() == size.into()
            && table.slots.end <= part.len()
            && table.slots.end + table.slot(size - 1)[1] == part.len();
        if is_whole { Ok((table, groups)) } else { Err(garbled()) }
    }

    /// The table of a draft, for a process that has all of it.
    pub fn of(draft: Draft) -> Result<(Self, Vec<Group>)> {
        let (size, bytes) = (draft.ranks, draft.finish());
        Self::map(file_of(&bytes)?, 0..bytes.len(), size)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the file is as long as the mapping, which ends with the table, and nobody writes a finished table.
        unsafe { std::slice::from_raw_parts(self.mapping.start().add(self.start), self.mapping.size() - self.start) }
    }

    fn slot(&self, rank: u32) -> [usize; 2] {
        let (words, _) = self.bytes()[self.slots.clone()][rank as usize * SLOT_BYTES..].as_chunks();
        [words[0], words[1]].map(|word| u32::from_le_bytes(word) as usize)
    }

    pub fn group_of(&self, rank: u32) -> usize {
        self.slot(rank)[0]
    }

    pub fn own(&self, rank: u32) -> &[u8] {
        let start = rank.checked_sub(1).map_or(0, |previous| self.slot(previous)[1]);
        &self.bytes()[self.slots.end..][start..self.slot(rank)[1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u32 = 50;

    fn entry(rank: u32) -> Entry {
        Entry::new(vec![u8::from(rank == 17); 300], vec![rank as u8; rank as usize % 4])
    }

    fn draft() -> Draft {
        let mut hosts = [(); 3].map(|()| Draft::default());
        (0..SIZE).rev().for_each(|rank| hosts[rank as usize % 3].add(rank % 3, rank, entry(rank)));
        hosts.into_iter().rev().fold(Draft::default(), Draft::merge)
    }

    #[test]
    fn every_entry_is_kept_and_a_common_part_once_for_its_host() {
        let (table, groups) = Table::of(draft()).unwrap();
        let counts: Vec<_> = groups.iter().map(|group| (group.host, group.first_rank, group.ranks)).collect();
        assert_eq!(counts, [(0, 0, 17), (1, 1, 17), (2, 2, 15), (2, 17, 1)]);
        for rank in 0..SIZE {
            assert_eq!(Entry::new(&groups[table.group_of(rank)].common[..], table.own(rank)), entry(rank));
        }
    }

    #[test]
    fn a_table_that_is_cut_short_or_of_another_size_is_refused() {
        let bytes = draft().finish();
        let file = file_of(&bytes).unwrap();
        assert!((0..bytes.len()).all(|len| Table::map(&file, 0..len, SIZE).is_err()));
        assert!([SIZE - 1, SIZE + 1].into_iter().all(|size| Table::map(&file, 0..bytes.len(), size).is_err()));
    }
}
