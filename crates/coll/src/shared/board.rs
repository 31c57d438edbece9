//! A team's shared memory, and the rounds in which it is used.
//!
//! All ranks go through the same numbered rounds. In a round, a seat may publish one cell, with data that lies in the
//! cell itself or on a stage. Cells and stages are rings, so a rank that only gives can run ahead, until it
//! would overwrite what some rank has not finished with.

mod round;

pub use round::Round;

use super::cores::{Cores, Residence};
use super::shape::{FAN_IN, Locality, Shape};
use crate::call::Call;
use crate::memory::Span;
use crate::stamp::Stamp;
use bytemuck::{Pod, Zeroable};
use rampion_base::Result;
use rampion_engine::{Block, Distance, Engine, Neighbour, Place, Status, until};
use rampion_os::memory::SKEW;
use rampion_os::polling::SPARES;
use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The most data that a seat publishes in one round.
pub const ROUND_BYTES: usize = if cfg!(test) { 2048 } else { 64 << 10 };
const STAGE_PARTS: usize = 8;
/// The fewest that a reduction can run on. Ranks that share cores gain nothing from more, and each would fault them in.
const CROWDED_STAGE_PARTS: usize = 3;
const MEASURED_BYTES: usize = 8192;
const CELLS: u64 = 64;
const INLINE_BYTES: usize = 48;

/// How many boards a process keeps for the teams that it leads.
const MAX_BOARDS: usize = 64;
static BOARDS: AtomicUsize = AtomicUsize::new(0);

#[repr(C, align(64))]
struct Notice {
    round: AtomicU64,
    signature: AtomicU64,
    data: UnsafeCell<[u8; INLINE_BYTES]>,
}

#[repr(C, align(128))]
struct Counter(AtomicU64);

/// Its fresh pages are first touched by its owner, which puts them on the owner's NUMA node.
#[repr(C, align(4096))]
struct Seat {
    /// The cells, and then their [spares](rampion_os::polling).
    cells: [[Notice; CELLS as usize]; 1 + SPARES as usize],
    /// The last round that this rank has no more use for.
    finished: Counter,
    /// On the first seat only: how many ranks are waiting for others to finish.
    stalled: Counter,
    /// On the first seat only.
    cores: Cores,
    /// At a node, how many children have arrived.
    arrivals: [Counter; CELLS as usize],
    stage: Stage,
}

impl Seat {
    /// An earlier board's memory is used again, as it has been faulted in. Only what this one will read is cleared.
    fn clear(&self, spares: usize, is_node: bool) {
        self.cells[..=spares].iter().flatten().for_each(|cell| cell.round.store(0, Relaxed));
        let arrivals = self.arrivals.iter().filter(|_| is_node);
        arrivals.chain([&self.finished, &self.stalled]).for_each(|counter| counter.0.store(0, Relaxed));
        self.cores.clear();
    }
}

#[repr(C, align(4096))]
struct Stage {
    _skew: [u8; SKEW],
    bytes: UnsafeCell<[u8; STAGE_PARTS * ROUND_BYTES]>,
}

pub struct Board {
    engine: Rc<Engine>,
    seats: *const Seat,
    /// On the first rank.
    memory: Option<Block>,
    members: Vec<Neighbour>,
    pub(super) rank: usize,
    pub(super) crowded: bool,
    /// Present on a crowded host whose ranks are all here.
    residence: Option<Residence>,
    pub shape: Shape,
    /// The most that a seat publishes for each rank in one round.
    pub(super) share_of_round: usize,
    /// Of the call whose turn it is.
    pub(super) stamp: Cell<Stamp>,
    /// Whether that call waits where it stands, and so never returns to be polled again.
    pub(super) blocks: Cell<bool>,
    /// How many each cell has. A large team's readers would keep taking them from their writer.
    spares: usize,
    /// For each seat, the copy of this round's cell that has been found, or else is to be looked at next.
    copies: Cell<[u8; FAN_IN]>,
    /// What this rank's cell is to hold. Copying the cell itself would wait for its line.
    draft: UnsafeCell<[u8; INLINE_BYTES]>,
    /// To the next rank.
    distance: Distance,
    sampled_round: Cell<u64>,
    round: Cell<u64>,
    /// Every rank is known to have finished this round.
    floor: Cell<u64>,
    is_stalled: Cell<bool>,
    stage_offset: Cell<usize>,
    is_odd_lap: Cell<bool>,
    /// The last round that reads each part of the stages.
    stage_busy: [Cell<u64>; STAGE_PARTS],
    /// What `stage_busy` was for the current part, before it became current.
    stage_needs: Cell<u64>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    place: Place,
    locality: Locality,
}

impl Board {
    /// Gives nothing, on every rank, if the first has no memory to spare or any cannot map it.
    pub(super) async fn open(twin: impl Fn() -> Call, locality: Locality) -> Result<Option<Self>> {
        let call = twin();
        let team = call.team.clone();
        let (neighbours, bytes) = (team.engine().neighbours(), Shape::most_seats(team.size()) * size_of::<Seat>());
        let granted = team.rank() == 0 && BOARDS.load(Relaxed) < MAX_BOARDS;
        // If this rank fails, others may not, and will write to the memory.
        let memory = ManuallyDrop::new(granted.then(|| neighbours.allocate_dirty(bytes).ok()).flatten());
        let place = memory.as_ref().map_or(Place(0), Block::place);
        let greetings = call.allgather_value(Greeting { place, locality }).await?;
        if !greetings[0].place.is_mapped() {
            return Ok(None);
        }
        let members: Vec<_> = team.members().iter().filter_map(|peer| neighbours.find(peer)).collect();
        let mapped = neighbours.map(members[0], greetings[0].place, bytes).ok();
        let shape = Shape::new(&greetings.iter().map(|greeting| greeting.locality).collect::<Vec<_>>());
        let spares = if neighbours.crowded() || team.size() > FAN_IN { 0 } else { SPARES as usize };
        if let Some(seats) = mapped {
            for seat in (team.rank()..shape.seats()).step_by(team.size()) {
                // SAFETY: as in `seat`. No other rank uses it before the next allgather.
                unsafe { &*seats.cast::<Seat>().add(seat) }.clear(spares, seat >= team.size());
            }
        }
        let refusals = twin().allgather_value(u8::from(mapped.is_none())).await?;
        let memory = ManuallyDrop::into_inner(memory);
        let Some(seats) = mapped.filter(|_| !refusals.contains(&1)) else { return Ok(None) };
        BOARDS.fetch_add(memory.is_some().into(), Relaxed);
        Ok(Some(Self {
            engine: team.engine().clone(),
            seats: seats.cast_const().cast(),
            memory,
            members,
            rank: team.rank(),
            crowded: neighbours.crowded(),
            residence: (neighbours.crowded() && team.size() == neighbours.count()).then(Residence::default),
            shape,
            share_of_round: ROUND_BYTES / team.size(),
            stamp: Cell::default(),
            blocks: Cell::new(false),
            spares,
            copies: Cell::default(),
            draft: UnsafeCell::new([0; _]),
            distance: Distance::default(),
            sampled_round: Cell::new(0),
            round: Cell::new(0),
            floor: Cell::new(0),
            is_stalled: Cell::new(false),
            stage_offset: Cell::new(0),
            // The first lap flips this. It must trade nothing, so that each stage is first touched by its owner.
            is_odd_lap: Cell::new(true),
            stage_busy: Default::default(),
            stage_needs: Cell::new(0),
        }))
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.members.len()
    }

    /// Tells a profile that each of these ranks is to read so much from this one.
    #[inline(always)]
    pub(super) fn note_given(&self, readers: impl IntoIterator<Item = usize>, bytes: usize) {
        if rampion_profile::is_on() {
            std::hint::cold_path();
            for peer in readers.into_iter().map(|rank| self.engine.neighbours().peer(self.members[rank])) {
                rampion_profile::note_data(rampion_profile::Kind::Internal, peer.0, bytes);
            }
        }
    }

    #[inline(always)]
    fn seat(&self, seat: usize) -> &Seat {
        assert!(seat < Shape::most_seats(self.size()));
        // SAFETY: that many seats are mapped, for good. A seat is atomics and `UnsafeCell`s, valid with any bytes.
        unsafe { &*self.seats.add(seat) }
    }

    #[inline(always)]
    fn copy_of(&self, seat: usize) -> &Cell<u8> {
        &self.copies.as_array_of_cells()[seat % FAN_IN]
    }

    /// The copy of a seat's cell that this rank reads.
    #[inline(always)]
    fn notice(&self, seat: usize, cell: usize) -> &Notice {
        &self.seat(seat).cells[usize::from(self.copy_of(seat).get())][cell]
    }

    /// Every rank does this alike, so they agree on where a round's data is.
    fn take_stage(&self, len: usize, read_until: u64) -> usize {
        assert!(len <= ROUND_BYTES);
        let mut offset = self.stage_offset.get();
        if offset.is_multiple_of(ROUND_BYTES) || offset % ROUND_BYTES + len > ROUND_BYTES {
            let parts = if self.crowded { CROWDED_STAGE_PARTS } else { STAGE_PARTS };
            offset = offset.next_multiple_of(ROUND_BYTES) % (parts * ROUND_BYTES);
            self.is_odd_lap.set(self.is_odd_lap.get() ^ (offset == 0));
            self.stage_needs.set(self.stage_busy[offset / ROUND_BYTES].get());
        }
        self.stage_busy[offset / ROUND_BYTES].set(read_until);
        self.stage_offset.set(offset + len.max(1).next_multiple_of(128));
        offset
    }

    #[inline(always)]
    pub(super) fn data(&self, seat: usize, data: Data) -> Span<'_> {
        let start = match data.offset {
            None if seat == self.rank => self.draft.get().cast::<u8>(),
            None => self.notice(seat, data.cell).data.get().cast::<u8>(),
            Some(offset) => self.seat(seat).stage.bytes.get().cast::<u8>().wrapping_add(offset),
        };
        // SAFETY: `round` chose a place that holds `len` bytes, and the mapping never goes.
        unsafe { Span::new(start, data.len) }
    }

    /// Whether `len` bytes had better be staged for distant cores. If the next rank is far, most are.
    #[inline(always)]
    pub(super) fn is_far(&self, len: usize) -> bool {
        if len < MEASURED_BYTES || self.crowded {
            return false;
        }
        let finished = &self.seat((self.rank + 1) % self.size()).finished.0;
        self.distance.sample(len, || {
            let round = finished.load(Relaxed);
            self.sampled_round.replace(round) != round
        });
        self.distance.is_far()
    }

    fn finished_by_all(&self) -> u64 {
        (0..self.size()).map(|rank| self.seat(rank).finished.0.load(Acquire)).min().unwrap_or(0)
    }

    /// Whether all have finished round `needed`. Until they have, this rank counts as stalled.
    #[inline(never)]
    fn reaches_floor(&self, needed: u64) -> bool {
        let mut look = || {
            self.floor.set(self.finished_by_all());
            let is_stalled = self.floor.get() < needed;
            match (self.is_stalled.replace(is_stalled), is_stalled) {
                (false, true) => drop(self.seat(0).stalled.0.fetch_add(1, AcqRel)),
                (true, false) => drop(self.seat(0).stalled.0.fetch_sub(1, Relaxed)),
                _ => {}
            }
            !is_stalled
        };
        if self.blocks.get() {
            self.engine.wait_until(&mut look);
            return true;
        }
        look()
    }

    #[inline(always)]
    fn wake_all(&self) {
        self.engine.neighbours().wake(self.members.iter().copied());
    }

    #[cfg(test)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: tests run all ranks on one thread, and look between their turns.
        unsafe { std::slice::from_raw_parts(self.seats.cast(), Shape::most_seats(self.size()) * size_of::<Seat>()) }
    }
}

/// The first rank keeps the memory until the others have finished reading it.
impl Drop for Board {
    fn drop(&mut self) {
        let Some(memory) = self.memory.take() else { return };
        let (seats, size, last) = (self.seats, self.size(), self.round.get());
        // SAFETY: as in `seat`.
        let finished = move |rank| unsafe { &*seats.add(rank) }.finished.0.load(Acquire) >= last;
        self.engine.detach(self.engine.spawn(async move {
            until(|| (0..size).all(finished)).await;
            drop(memory);
            BOARDS.fetch_sub(1, Relaxed);
            Ok(Status::EMPTY)
        }));
    }
}

/// Where each seat has a round's data.
#[derive(Clone, Copy)]
pub struct Data {
    cell: usize,
    offset: Option<usize>,
    len: usize,
}
