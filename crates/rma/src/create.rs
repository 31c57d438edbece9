//! Making a window. If any rank fails, all do.

use crate::control::Control;
use crate::exposure::Exposure;
use crate::server::{Duty, Server};
use crate::window::{Description, Epoch, Flavor, Target, Window};
use bytemuck::Zeroable;
use rampion_base::{Result, ensure, error};
use rampion_coll::{Root, Team};
use rampion_datatype::Operator;
use rampion_engine::{Block, Neighbours, Place};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// No machine has smaller pages.
const BLOCK_ALIGNMENT: usize = 4 << 10;

/// What one rank puts into a window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Given {
        base: *mut u8,
        size: usize,
    },
    Allocate {
        size: usize,
        alignment: usize,
    },
    /// Each rank's memory follows the last one's, unless all of them allow it to be `apart`.
    Shared {
        size: usize,
        alignment: usize,
        apart: bool,
    },
    Dynamic,
}

struct Ground {
    base: *mut u8,
    size: usize,
    place: Place,
    storage: Option<Block>,
    whole: Option<*mut u8>,
}

impl Ground {
    fn given(neighbours: &Neighbours, base: *mut u8, size: usize) -> Self {
        Self { base, size, place: neighbours.place(base, size), storage: None, whole: None }
    }

    fn allocate(neighbours: &Neighbours, size: usize, alignment: usize) -> Result<Self> {
        let block = neighbours.allocate(size.saturating_add(alignment.saturating_sub(BLOCK_ALIGNMENT)))?;
        let base = block.start().map_addr(|address| address.next_multiple_of(alignment));
        Ok(Self { storage: Some(block), ..Self::given(neighbours, base, size) })
    }

    /// The first rank allocates for all.
    fn share(team: &Rc<Team>, size: usize, alignment: usize, apart: bool) -> Result<Self> {
        ensure!(
            team.is_on_one_host() || team.size() == 1,
            RmaShared,
            "the ranks do not all share memory: use a communicator from MPI_Comm_split_type with MPI_COMM_TYPE_SHARED"
        );
        let (engine, neighbours) = (team.engine(), team.engine().neighbours());
        let wishes = engine.block_on(team.call().allgather_value([size, apart.into()]))?;
        if wishes.iter().all(|[_, apart]| *apart != 0) {
            return Self::allocate(neighbours, size, alignment);
        }
        let sum = |ranks: usize| wishes[..ranks].iter().fold(0, |sum: usize, [size, _]| sum.saturating_add(*size));
        let (before, total) = (sum(team.rank()), sum(team.size()));
        let all = (team.rank() == 0).then(|| Self::allocate(neighbours, total, alignment)).transpose();
        let mut place = [all.as_ref().ok().and_then(Option::as_ref).map_or(Place(0), |all| all.place)];
        engine.block_on(team.call().bcast_values(&mut place, Root::Rank(0)))?;
        let (storage, [place]) = (all?.and_then(|all| all.storage), place);
        let first = neighbours.find(team.members().peer(0)).filter(|_| place.is_mapped());
        let first = first
            .ok_or_else(|| error!(NoMem, "rank 0 has no room for {total} bytes of shared memory; see `ulimit -v`"))?;
        let whole = neighbours.map(first, place, total)?;
        Ok(Self { base: whole.wrapping_add(before), size, place: place.plus(before), storage, whole: Some(whole) })
    }
}

/// The greatest of all ranks' values.
fn agree(team: &Rc<Team>, value: u8) -> Result<u8> {
    team.engine().block_on(team.call().allreduce_values([value.into()], Operator::Max)).map(|[greatest]| greatest as u8)
}

fn choose_duty(team: &Rc<Team>, all: &[Description]) -> Result<Duty> {
    let is_private = |facts: &Description| facts.size > 0 && !facts.place.is_mapped();
    if team.size() == 1 || (team.is_on_one_host() && !all.iter().any(is_private)) {
        return Ok(Duty::None);
    }
    if !team.is_on_one_host() || team.engine().is_tolerant() {
        return Ok(Duty::Always);
    }
    let neighbours = team.engine().neighbours();
    let mut private = (0..team.size()).filter(|&rank| rank != team.rank() && is_private(&all[rank]));
    let reaches =
        private.all(|rank| neighbours.find(team.members().peer(rank)).is_some_and(|it| neighbours.reaches(it)));
    Ok(if agree(team, (!reaches).into())? == 0 { Duty::InCalls } else { Duty::Always })
}

impl Window {
    /// Collective over `team`, whose context must be the window's alone. Displacements count in `unit` bytes.
    ///
    /// # Safety
    /// Memory that is given or attached stays valid until the window is freed or it is detached.
    pub unsafe fn new(team: Rc<Team>, server: Rc<Server>, memory: Memory, unit: usize) -> Result<Self> {
        let (engine, neighbours) = (team.engine(), team.engine().neighbours());
        let (flavor, ground) = match memory {
            // After a death its owner may reuse it at any time, so only that rank's server may touch it.
            Memory::Given { base, size } if engine.is_tolerant() => {
                let place = Place(base.expose_provenance() as u64);
                (Flavor::Create, Ok(Ground { place, ..Ground::given(neighbours, base, size) }))
            }
            Memory::Given { base, size } => (Flavor::Create, Ok(Ground::given(neighbours, base, size))),
            Memory::Allocate { size, alignment } => (Flavor::Allocate, Ground::allocate(neighbours, size, alignment)),
            Memory::Shared { size, alignment, apart } => (Flavor::Shared, Ground::share(&team, size, alignment, apart)),
            Memory::Dynamic => {
                (Flavor::Dynamic, Ok(Ground::given(neighbours, std::ptr::null_mut(), isize::MAX as usize)))
            }
        };
        let ours = ground.and_then(|ground| Ok((ground, neighbours.allocate(size_of::<Control>())?)));
        let facts = ours.as_ref().map_or(Description::zeroed(), |(Ground { size, place, .. }, control)| Description {
            size: *size,
            unit,
            place: *place,
            control: control.place(),
        });
        // If this rank fails by a fault, others may not, and will use its memory.
        let ours = ManuallyDrop::new(ours);
        team.require_whole()?;
        let all = engine.block_on(team.call().allgather_value(facts))?;
        let (Ground { base, size, storage, whole, .. }, control) = ManuallyDrop::into_inner(ours)?;
        if let Some(rank) = all.iter().position(|facts| !facts.control.is_mapped()) {
            return Err(error!(
                NoMem,
                "rank {rank} has no room for its part of the window; ask for less, or see `ulimit -v`"
            ));
        }
        let duty = choose_duty(&team, &all)?;
        let (regions, tally) = Default::default();
        let exposure = Rc::new(Exposure { team, flavor, base, size, _storage: storage, control, regions, tally });
        exposure.control().window.store(exposure.team.context(), Relaxed);
        if duty != Duty::None {
            // No batch may come before its window is known.
            let admitted = server.admit(&exposure, duty);
            if agree(&exposure.team, admitted.is_err().into()).inspect_err(|_| server.forsake(&exposure))? != 0 {
                server.dismiss(&exposure)?;
                return admitted
                    .and(Err(error!(Other, "another rank cannot start its helper thread (see `ulimit -u`)")));
            }
        }
        Ok(Self {
            targets: all.into_iter().map(Target::new).collect(),
            epoch: Cell::new(Epoch::None),
            opened: RefCell::default(),
            posted: RefCell::default(),
            fences: Cell::new(0),
            calls_left: Cell::new(0),
            shyness: Cell::new(0),
            is_shared: Cell::new(flavor == Flavor::Shared),
            whole,
            encoded: Cell::default(),
            exposure,
            server,
            duty,
        })
    }
}
