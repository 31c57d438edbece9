//! The queues of posted receives and of unexpected messages, searched in constant time.
//!
//! Most searches end within the first few entries, so a queue starts as a plain list. The first search that goes
//! deeper builds a hash index, which is kept until the queue empties. Each shape of pattern (source and tag, each given
//! or wild) has an index of its own.

use crate::envelope::{ANY, Envelope};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry as Slot;
use slab::Slab;

const SCAN_DEPTH: usize = 8;
const SHAPES: usize = 4;
const EXACT: usize = 0;
/// The chain through all entries. Chains below it are by shape.
const ALL: usize = SHAPES;
const NONE: u32 = u32::MAX;

fn shape_of(pattern: &Envelope) -> usize {
    usize::from(pattern.source == ANY) | usize::from(pattern.tag == ANY) << 1
}

fn in_shape(key: Envelope, shape: usize) -> Envelope {
    let (source, tag) = (if shape & 1 == 0 { key.source } else { ANY }, if shape & 2 == 0 { key.tag } else { ANY });
    Envelope { source, tag, ..key }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(u32);

/// An entry's neighbours on a chain, or a chain's last and first entries.
#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

const UNLINKED: Links = Links { previous: NONE, next: NONE };

struct Entry<T> {
    key: Envelope,
    sequence: u64,
    chains: [Links; SHAPES + 1],
    value: T,
}

pub struct Queue<T> {
    entries: Slab<Entry<T>>,
    all: Links,
    index: HashMap<Envelope, Links>,
    /// A bit for each shape that is in the index.
    indexed: u8,
    /// A bit for each shape that a key has had since the queue was last empty.
    shapes: u8,
    pushed: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), all: UNLINKED, index: HashMap::new(), indexed: 0, shapes: 0, pushed: 0 }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.next == NONE
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, value: T) -> Position {
        self.pushed += 1;
        self.shapes |= 1 << shape_of(&key);
        let at =
            self.entries.insert(Entry { key, sequence: self.pushed, chains: [UNLINKED; SHAPES + 1], value }) as u32;
        append(&mut self.entries, &mut self.all, ALL, at);
        if self.indexed != 0 {
            self.add_to_index(at, self.indexed);
        }
        Position(at)
    }

    #[inline(always)]
    pub fn remove(&mut self, Position(at): Position) -> T {
        unlink(&mut self.entries, &mut self.all, ALL, at);
        if self.indexed != 0 {
            self.remove_from_index(at);
        }
        if self.is_empty() {
            (self.indexed, self.shapes) = (0, 0);
        }
        self.entries.remove(at as usize).value
    }

    pub fn get(&self, Position(at): Position) -> &T {
        &self.entries[at as usize].value
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Position, &Envelope, &T)> {
        let entry = |at: u32| Some((at, self.entries.get(at as usize)?));
        std::iter::successors(entry(self.all.next), move |(_, previous)| entry(previous.chains[ALL].next))
            .map(|(at, entry)| (Position(at), &entry.key, &entry.value))
    }

    /// In a queue of messages, the oldest that `pattern` accepts.
    #[inline(always)]
    pub fn oldest_accepted_by(&mut self, pattern: &Envelope) -> Option<Position> {
        self.scan(|message| pattern.accepts(message)).unwrap_or_else(|| self.look_up(shape_of(pattern), *pattern))
    }

    /// In a queue of patterns, the oldest that accepts `message`.
    #[inline(always)]
    pub fn oldest_accepting(&mut self, message: &Envelope) -> Option<Position> {
        self.scan(|pattern| pattern.accepts(message)).unwrap_or_else(|| self.look_up_patterns(*message))
    }

    /// Returns nothing if the answer needs the index.
    #[inline(always)]
    fn scan(&self, wanted: impl Fn(&Envelope) -> bool) -> Option<Option<Position>> {
        let mut at = self.all.next;
        for _ in 0..if self.indexed == 0 { SCAN_DEPTH } else { 1 } {
            let Some(entry) = self.entries.get(at as usize) else { return Some(None) };
            if wanted(&entry.key) {
                return Some(Some(Position(at)));
            }
            at = entry.chains[ALL].next;
        }
        None
    }

    #[inline(never)]
    fn look_up_patterns(&mut self, message: Envelope) -> Option<Position> {
        let shapes = self.shapes;
        let found = each_shape(shapes).filter_map(|shape| self.look_up(EXACT, in_shape(message, shape)));
        let mut candidates = [None; SHAPES];
        candidates.iter_mut().zip(found).for_each(|(candidate, at)| *candidate = Some(at));
        candidates.into_iter().flatten().min_by_key(|at| self.entries[at.0 as usize].sequence)
    }

    #[inline(never)]
    fn look_up(&mut self, shape: usize, key: Envelope) -> Option<Position> {
        if self.indexed & 1 << shape == 0 {
            self.indexed |= 1 << shape;
            let mut at = self.all.next;
            while at != NONE {
                self.add_to_index(at, 1 << shape);
                at = self.entries[at as usize].chains[ALL].next;
            }
        }
        self.index.get(&key).map(|chain| Position(chain.next))
    }

    #[inline(never)]
    fn add_to_index(&mut self, at: u32, shapes: u8) {
        for shape in each_shape(shapes) {
            let chain = self.index.entry(in_shape(self.entries[at as usize].key, shape)).or_insert(UNLINKED);
            append(&mut self.entries, chain, shape, at);
        }
    }

    #[inline(never)]
    fn remove_from_index(&mut self, at: u32) {
        for shape in each_shape(self.indexed) {
            if let Slot::Occupied(mut chain) = self.index.entry(in_shape(self.entries[at as usize].key, shape)) {
                unlink(&mut self.entries, chain.get_mut(), shape, at);
                if chain.get().next == NONE {
                    chain.remove();
                }
            }
        }
    }
}

fn each_shape(shapes: u8) -> impl Iterator<Item = usize> {
    (0..SHAPES).filter(move |shape| shapes & 1 << shape != 0)
}

/// The links of the entry `at`, where no entry stands for the chain's own ends.
#[inline(always)]
fn links<'a, T>(entries: &'a mut Slab<Entry<T>>, ends: &'a mut Links, chain: usize, at: u32) -> &'a mut Links {
    if at == NONE { ends } else { &mut entries[at as usize].chains[chain] }
}

#[inline(always)]
fn append<T>(entries: &mut Slab<Entry<T>>, ends: &mut Links, chain: usize, at: u32) {
    let previous = std::mem::replace(&mut ends.previous, at);
    entries[at as usize].chains[chain] = Links { previous, next: NONE };
    links(entries, ends, chain, previous).next = at;
}

#[inline(always)]
fn unlink<T>(entries: &mut Slab<Entry<T>>, ends: &mut Links, chain: usize, at: u32) {
    let Links { previous, next } = entries[at as usize].chains[chain];
    links(entries, ends, chain, previous).next = next;
    links(entries, ends, chain, next).previous = previous;
}
