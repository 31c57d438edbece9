//! The queues of posted receives and of unexpected messages, searched in constant time.
//!
//! Most searches end within the first few entries, so a queue starts as a plain list. The first search that goes
//! deeper threads the entries onto hash chains, which are kept until the queue empties or outgrows them. Each shape of
//! pattern (source and tag, each given or wild) has chains of its own.

use crate::envelope::{ANY, Envelope};
use std::hash::BuildHasher;

const SCAN_DEPTH: usize = 8;
const BUCKETS_PER_ENTRY: usize = 2;
const SHAPES: usize = 4;
const EXACT: usize = 0;
/// The chain through all entries. Chains below it are by shape.
const ALL: usize = SHAPES;
const NONE: u32 = u32::MAX;

#[inline(always)]
fn shape_of(pattern: &Envelope) -> usize {
    usize::from(pattern.source == ANY) | usize::from(pattern.tag == ANY) << 1
}

/// An envelope's two words, with the fields that a shape leaves wild set to all ones.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(u64, u64);

impl Key {
    #[inline(always)]
    fn new(envelope: &Envelope, shape: usize) -> Self {
        let wild = [0, u64::MAX >> 32, u64::MAX << 32, u64::MAX][shape];
        Self(envelope.context, u64::from(envelope.source as u32) | u64::from(envelope.tag as u32) << 32 | wild)
    }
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
    entries: Vec<Entry<T>>,
    /// The first vacant entry. Each names the next on its chain of all.
    vacant: u32,
    all: Links,
    len: usize,
    /// For each shape, a power of two of chains, which are all empty while the shape is not indexed.
    buckets: [Vec<Links>; SHAPES],
    /// A bit for each shape that is indexed.
    indexed: u8,
    /// A bit for each shape that a key has had since the queue was last empty.
    shapes: u8,
    pushed: u64,
    seed: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let (entries, buckets) = Default::default();
        let seed = hashbrown::DefaultHashBuilder::default().hash_one(0);
        Self { entries, vacant: NONE, all: UNLINKED, len: 0, buckets, indexed: 0, shapes: 0, pushed: 0, seed }
    }
}

impl<T: Copy> Queue<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, value: T) -> Position {
        if self.vacant == NONE {
            self.grow(value);
        }
        let at = self.vacant;
        let entry = &mut self.entries[at as usize];
        self.vacant = entry.chains[ALL].next;
        (self.pushed, self.len) = (self.pushed + 1, self.len + 1);
        (entry.key, entry.sequence, entry.value) = (key, self.pushed, value);
        self.shapes |= 1 << shape_of(&key);
        append(&mut self.entries, &mut self.all, ALL, at);
        if self.indexed != 0 {
            self.add_to_index(at, self.indexed);
        }
        Position(at)
    }

    /// Doubles the entries. The index is sized for them, so it is built anew when next needed.
    #[cold]
    #[inline(never)]
    fn grow(&mut self, value: T) {
        let (first, end) = (self.entries.len() as u32, (2 * self.entries.len()).max(SCAN_DEPTH) as u32);
        let links = |at: u32| Links { previous: NONE, next: if at + 1 < end { at + 1 } else { NONE } };
        let entry = |at| Entry { key: Envelope::default(), sequence: 0, chains: [links(at); SHAPES + 1], value };
        self.entries.extend((first..end).map(entry));
        (self.vacant, self.indexed, self.buckets) = (first, 0, Default::default());
    }

    #[inline(always)]
    pub fn remove(&mut self, Position(at): Position) -> T {
        unlink(&mut self.entries, &mut self.all, ALL, at);
        if self.indexed != 0 {
            self.remove_from_index(at);
        }
        self.len -= 1;
        if self.len == 0 {
            (self.indexed, self.shapes) = (0, 0);
        }
        let entry = &mut self.entries[at as usize];
        entry.chains[ALL].next = std::mem::replace(&mut self.vacant, at);
        entry.value
    }

    #[inline(always)]
    pub fn get(&mut self, Position(at): Position) -> &mut T {
        &mut self.entries[at as usize].value
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Position, &Envelope, &T)> {
        self.chain(self.all, ALL).map(|(at, entry)| (at, &entry.key, &entry.value))
    }

    #[inline(always)]
    fn chain(&self, ends: Links, chain: usize) -> impl Iterator<Item = (Position, &Entry<T>)> {
        let mut next = ends.next;
        std::iter::from_fn(move || {
            let entry = self.entries.get(next as usize)?;
            Some((Position(std::mem::replace(&mut next, entry.chains[chain].next)), entry))
        })
    }

    /// In a queue of messages, the oldest that `pattern` accepts.
    #[inline(always)]
    pub fn oldest_accepted_by(&mut self, pattern: &Envelope) -> Option<Position> {
        match self.scan(|message| pattern.accepts(message)) {
            Some(answer) => answer,
            None => self.look_up(shape_of(pattern), Key::new(pattern, EXACT)),
        }
    }

    /// In a queue of patterns, the oldest that accepts `message`.
    #[inline(always)]
    pub fn oldest_accepting(&mut self, message: &Envelope) -> Option<Position> {
        match self.scan(|pattern| pattern.accepts(message)) {
            Some(answer) => answer,
            None if self.shapes == 1 << EXACT => self.look_up(EXACT, Key::new(message, EXACT)),
            None => self.look_up_patterns(*message),
        }
    }

    /// Returns nothing if the answer needs the index.
    #[inline(always)]
    fn scan(&self, wanted: impl Fn(&Envelope) -> bool) -> Option<Option<Position>> {
        let depth = if self.indexed == 0 { SCAN_DEPTH } else { 1 };
        let mut at = self.all.next;
        for _ in 0..depth {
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
        let by_shape =
            |shape: usize| (shapes & 1 << shape != 0).then(|| self.look_up(EXACT, Key::new(&message, shape)));
        let candidates: [_; SHAPES] = std::array::from_fn(by_shape);
        candidates.into_iter().flatten().flatten().min_by_key(|at| self.entries[at.0 as usize].sequence)
    }

    #[inline(never)]
    fn look_up(&mut self, shape: usize, key: Key) -> Option<Position> {
        if self.indexed & 1 << shape == 0 {
            self.index(shape);
        }
        let mut chain = self.chain(self.buckets[shape][self.bucket(key)], shape);
        chain.find(|(_, entry)| Key::new(&entry.key, shape) == key).map(|(at, _)| at)
    }

    #[inline(never)]
    fn index(&mut self, shape: usize) {
        self.indexed |= 1 << shape;
        self.buckets[shape].resize(BUCKETS_PER_ENTRY * self.entries.len(), UNLINKED);
        let mut at = self.all.next;
        while at != NONE {
            self.rechain(at, shape, append);
            at = self.entries[at as usize].chains[ALL].next;
        }
    }

    /// Consecutive tags get consecutive buckets, so the commonest deep queue has no collisions.
    #[inline(always)]
    fn bucket(&self, Key(context, address): Key) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        const RUN_BITS: u64 = 0x3ff << 32;
        let product = u128::from(context ^ self.seed) * u128::from(address & !RUN_BITS ^ ODD);
        let scattered = (product as u64 ^ (product >> 64) as u64).wrapping_mul(ODD) >> 32;
        (scattered + ((address & RUN_BITS) >> 32)) as usize & (BUCKETS_PER_ENTRY * self.entries.len() - 1)
    }

    #[inline(always)]
    fn rechain(&mut self, at: u32, shape: usize, change: impl Fn(&mut [Entry<T>], &mut Links, usize, u32)) {
        let bucket = self.bucket(Key::new(&self.entries[at as usize].key, shape));
        change(&mut self.entries, &mut self.buckets[shape][bucket], shape, at);
    }

    #[inline(never)]
    fn add_to_index(&mut self, at: u32, shapes: u8) {
        each_shape(shapes).for_each(|shape| self.rechain(at, shape, append));
    }

    #[inline(never)]
    fn remove_from_index(&mut self, at: u32) {
        each_shape(self.indexed).for_each(|shape| self.rechain(at, shape, unlink));
    }
}

#[inline(always)]
fn each_shape(shapes: u8) -> impl Iterator<Item = usize> {
    (0..SHAPES).filter(move |shape| shapes & 1 << shape != 0)
}

/// The links of the entry `at`, where no entry stands for the chain's own ends.
#[inline(always)]
fn links<'a, T>(entries: &'a mut [Entry<T>], ends: &'a mut Links, chain: usize, at: u32) -> &'a mut Links {
    if at == NONE { ends } else { &mut entries[at as usize].chains[chain] }
}

#[inline(always)]
fn append<T>(entries: &mut [Entry<T>], ends: &mut Links, chain: usize, at: u32) {
    let previous = std::mem::replace(&mut ends.previous, at);
    entries[at as usize].chains[chain] = Links { previous, next: NONE };
    links(entries, ends, chain, previous).next = at;
}

#[inline(always)]
fn unlink<T>(entries: &mut [Entry<T>], ends: &mut Links, chain: usize, at: u32) {
    let Links { previous, next } = entries[at as usize].chains[chain];
    links(entries, ends, chain, previous).next = next;
    links(entries, ends, chain, next).previous = previous;
}
