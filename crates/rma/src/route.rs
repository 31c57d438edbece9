//! The general form of an operation: check it, choose its route, and set it going.

use crate::access::{Site, before_load, note_store};
use crate::control::Control;
use crate::hatch::{self, Answer, Hatch};
use crate::link::{Link, cargo};
use crate::order::{Cargo, Order, SHORT, Verb};
use crate::regions;
use crate::server::Duty;
use crate::spot::{Spot, WIDEST, show, stages};
use crate::window::{Epoch, Flavor, Window, span_within};
use rampion_base::{Recycled, Result, ensure, error, pieces};
use rampion_datatype::{Buffer, Datatype, Operator, Reducer};
use rampion_engine::{Direction, Neighbour, Place};
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;

/// After a target has left an errand lying, so many runs go to the kernel at once.
const RUNS_WITHOUT_ERRANDS: u32 = 64;
/// The kernel pins each run of another process's memory by itself. For runs shorter than this on average, errands are quicker.
const SHORT_RUN: usize = 512;

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    Accumulate { origin: &'a Buffer, result: Option<&'a Buffer>, operator: Operator, reducer: &'a Reducer },
    Swap { new: &'a [u8], expected: &'a [u8], result: &'a Buffer },
}

impl<'a> Action<'a> {
    pub(crate) fn given(self) -> Option<&'a Buffer> {
        match self {
            Self::Put(origin) | Self::Accumulate { origin, .. } => Some(origin),
            Self::Get(_) | Self::Swap { .. } => None,
        }
    }

    pub(crate) fn fetched(self) -> Option<&'a Buffer> {
        match self {
            Self::Put(_) => None,
            Self::Get(result) | Self::Swap { result, .. } => Some(result),
            Self::Accumulate { result, .. } => result,
        }
    }

    /// It may be cut only at multiples of this.
    fn unit(self) -> usize {
        if let Self::Accumulate { reducer, .. } = self { reducer.unit() } else { 1 }
    }

    /// Gives `work` what it does to some of the target's packed bytes.
    fn with_part<T>(self, part: Range<usize>, work: impl FnOnce(Action) -> T) -> T {
        let part_of = |whole: &Buffer| whole.slice(part.start.min(whole.len())..part.end.min(whole.len()));
        let [given, fetched] = &[self.given(), self.fetched()].map(|whole| whole.map_or(Buffer::EMPTY, part_of));
        work(match self {
            Self::Put(_) => Action::Put(given),
            Self::Get(_) => Action::Get(fetched),
            Self::Accumulate { result, operator, reducer, .. } => {
                Action::Accumulate { origin: given, result: result.and(Some(fetched)), operator, reducer }
            }
            Self::Swap { .. } => unreachable!("a swap's target is one run"),
        })
    }

    /// How many bytes of a target of `room` it touches.
    fn length(self, room: usize) -> Result<usize> {
        let given = self.given().map_or(0, Buffer::len);
        ensure!(given <= room, Truncate, "the origin has {given} bytes, but the target's count and type hold {room}");
        if let Self::Accumulate { reducer, .. } = self {
            let unit = reducer.unit();
            ensure!(given.is_multiple_of(unit), Type, "the origin has {given} bytes, but an element has {unit}");
        }
        let Some(held) = self.fetched().map(Buffer::len) else { return Ok(given) };
        ensure!(room <= held, Truncate, "the target's count and type make {room} bytes, but the buffer holds {held}");
        Ok(room)
    }

    /// Its direction and the origin's buffer, if it is a put or a get with no gaps at either end.
    fn plain_copy(self, target: &Buffer) -> Option<(Direction, &'a Buffer)> {
        let (direction, local) = match self {
            Self::Put(origin) => (Direction::Write, origin),
            Self::Get(result) => (Direction::Read, result),
            Self::Accumulate { .. } | Self::Swap { .. } => return None,
        };
        local.contiguous().and(target.contiguous()).map(|_| (direction, local))
    }

    #[inline(always)]
    pub(crate) fn apply(self, spot: &Spot, len: usize) -> Result {
        if self.fetched().is_some() {
            before_load();
        }
        if !matches!(self, Self::Get(_)) {
            note_store();
        }
        match self {
            Self::Put(origin) => spot.copy(Direction::Write, origin, len),
            Self::Get(result) => spot.copy(Direction::Read, result, len),
            Self::Accumulate { origin, result, reducer, .. } => spot.accumulate(0..len, origin, result, reducer),
            Self::Swap { new, expected, result } => {
                let old = &mut [0; WIDEST][..len];
                spot.swap(new, expected, old)?;
                // SAFETY: `length` has checked that the result holds so many bytes.
                unsafe { result.unpack(0, old.as_ptr(), len) };
                Ok(())
            }
        }
    }
}

impl Window {
    #[inline(never)]
    pub(crate) fn route(&self, action: Action, site: Site) -> Result {
        let Site { rank, displacement, count, datatype } = site;
        let (target, neighbours) = (&self.targets[rank], self.engine().neighbours());
        // SAFETY: this buffer is only measured. It is shifted to the window's memory once its range has been checked.
        let shape = unsafe { Buffer::new(std::ptr::null_mut(), count, datatype) }?;
        let len = action.length(shape.len())?;
        if len == 0 {
            return self.admit(rank);
        }
        let is_dynamic = self.flavor() == Flavor::Dynamic;
        ensure!(displacement >= 0 || is_dynamic, Disp, "target_disp is {displacement}, but it must not be negative");
        let offset = displacement.checked_mul(target.facts.unit as isize);
        let offset =
            offset.ok_or_else(|| error!(RmaRange, "target_disp is {displacement}, which is past any window"))?;
        let span = span_within(rank, target.facts.size, offset, count, datatype)?;
        self.team().require_whole()?;
        self.admit(rank)?;
        if rampion_profile::is_on() {
            rampion_profile::note_data(rampion_profile::Kind::OneSided, self.team().members().peer(rank).0, len);
        }

        let is_passive = matches!(self.epoch.get(), Epoch::Lock | Epoch::LockAll(_));
        let is_mapped = rank == self.team().rank() || target.facts.place.is_mapped();
        // A fence's target is sure to call MPI, and then the engine has quicker ways than one copy by the kernel.
        let is_sent = self.epoch.get() == Epoch::Fence && matches!(action, Action::Put(_));
        // In an active epoch, a system call costs more than a place in a batch, unless it saves a long copy.
        let copy = action.plain_copy(&shape);
        let is_copied = is_passive || (len > SHORT && copy.is_some() && !is_sent);
        let is_near =
            |&owner: &_| is_mapped || (is_copied && !self.engine().is_tolerant() && neighbours.reaches(owner));
        let Some(owner) = self.neighbour(rank).filter(is_near) else {
            let copy = copy.filter(|(_, local)| is_passive && !is_dynamic && local.len() == len);
            if let (Some((direction, local)), Some(link)) = (copy, target.link.get()) {
                // SAFETY: the span has been checked, and contiguous data starts where its span does.
                if unsafe { link.try_access(self.fences.get(), span.start, direction, local) } {
                    return self.relieve(link);
                }
            }
            return self.dispatch(action, site, offset, len);
        };
        let (base, control) = self.approach(rank)?;
        let start = base.map_or(target.facts.place.0 as usize, |base| base.expose_provenance());
        // SAFETY: the data is within the window, or else is about to be checked against what is attached. If it is in
        // another process, only the kernel is given its addresses.
        let data = unsafe {
            Buffer::new(std::ptr::with_exposed_provenance_mut(start.wrapping_add_signed(offset)), count, datatype)
        }?;
        if is_dynamic {
            regions::check(neighbours, (rank, owner), control, &data, span)?;
        }
        let spot = Spot { data, control, afar: base.is_none().then_some((neighbours, owner)) };
        let carry_out = |action: Action, spot: &Spot, len| {
            if base.is_none() && self.hand_over(action, spot, owner, datatype, len)? {
                return Ok(());
            }
            action.apply(spot, len).inspect_err(|_| self.engine().check_on(owner))
        };
        if base.is_some() || len <= hatch::LONGEST || spot.data.runs(0, len).nth(len / SHORT_RUN).is_none() {
            return carry_out(action, &spot, len);
        }
        pieces(len, hatch::LONGEST - hatch::LONGEST % action.unit()).try_for_each(|part| {
            let spot = Spot { data: spot.data.slice(part.clone()), ..spot };
            action.with_part(part.clone(), |action| carry_out(action, &spot, part.len()))
        })
    }

    /// Offers an operation on private memory to the memory's owner, and returns whether it has been carried out.
    fn hand_over(
        &self,
        action: Action,
        spot: &Spot,
        owner: Neighbour,
        datatype: &Datatype,
        len: usize,
    ) -> Result<bool> {
        let (neighbours, place) = (self.engine().neighbours(), Place(spot.control.hatch.load(Acquire)));
        let serve = || self.server.serve_hatch(self.engine());
        serve();
        if len > hatch::LONGEST || !place.is_mapped() {
            return Ok(false);
        }
        // The kernel reads close runs as one.
        let runs = if matches!(action, Action::Get(_)) { 1 } else { spot.data.runs(0, len).count() as u32 };
        if self.shyness.replace(self.shyness.get().saturating_sub(runs)) >= runs {
            return Ok(false);
        }
        // SAFETY: the owner's server keeps a `Hatch` there for as long as it has windows.
        let hatch = unsafe { &*neighbours.map(owner, place, size_of::<Hatch>())?.cast::<Hatch>() };
        before_load();
        let answer = hatch.ask(action, (self.team().context(), &spot.data, len), datatype, runs, serve);
        if answer == Answer::Absent {
            self.shyness.set(RUNS_WITHOUT_ERRANDS);
            neighbours.wake([owner]);
        }
        Ok(answer == Answer::Done)
    }

    /// Waits until a neighbour's memory may be touched. Returns its mapping, if it has one, and its control words.
    fn approach(&self, rank: usize) -> Result<(Option<*mut u8>, &Control)> {
        let direct = &self.targets[rank].direct;
        if let Some((base, control)) = direct.get() {
            // SAFETY: a target's control words live as long as the window.
            return Ok((Some(base.as_ptr()), unsafe { control.as_ref() }));
        }
        let (base, control) = (self.mapping(rank)?, self.control(rank)?.expect("the target is a neighbour"));
        let has_caught_up = || self.duty == Duty::None || control.fences.load(Acquire) >= self.fences.get();
        if !has_caught_up() {
            let _waiter = control.waiter();
            self.engine().wait_until(|| has_caught_up() || self.team().is_spoilt());
            self.team().require_whole()?;
        }
        // A dynamic window's base is null, so each access to it comes this way and is checked. A profile counts each one,
        // and where ranks may die, each must be able to fail.
        let may_hasten = !rampion_profile::is_on() && !self.engine().is_tolerant();
        direct.set(base.filter(|_| may_hasten).and_then(NonNull::new).map(|base| (base, control.into())));
        Ok((base, control))
    }

    /// Has the target's server do it.
    fn dispatch(&self, action: Action, site: Site, offset: isize, len: usize) -> Result {
        let nothing = Buffer::EMPTY;
        let given = action.given().unwrap_or(&nothing);
        let is_sent_whole = matches!(action, Action::Put(_)) && given.len() > SHORT;
        let mut packed = Recycled::default();
        let start = match given.contiguous() {
            Some(start) => start,
            None if is_sent_whole => std::ptr::null_mut(),
            None => {
                packed = Recycled::new(given.len())?;
                // SAFETY: the bytes outlive the copy.
                unsafe { Buffer::lend(&mut packed).copy_from(given) };
                packed.as_mut_ptr()
            }
        };
        let data = match given.len() {
            0 => Cargo::Here(&[]),
            // SAFETY: short data is contiguous at `start`, in the origin's buffer or in `packed`.
            len @ ..=SHORT => Cargo::Here(unsafe { std::slice::from_raw_parts(start, len) }),
            len => Cargo::Follows(len),
        };
        let verb = match action {
            Action::Put(_) => Verb::Put(data),
            Action::Get(_) => Verb::Get,
            Action::Accumulate { result, operator, reducer, .. } => Verb::Accumulate {
                operator: operator as u8,
                unit: reducer.unit() as u8,
                fetches: result.is_some(),
                data,
            },
            Action::Swap { new, expected, .. } => Verb::Swap { new, expected },
        };
        if let (Verb::Put(Cargo::Here(bytes)), Some(_)) = (verb, site.datatype.dense_length(site.count)) {
            return self.relieve(self.order(site.rank, &Order::Store { offset, bytes }));
        }
        let mut encoded = self.encoded.take();
        encoded.clear();
        site.datatype.encode(&mut encoded);
        let long_type = (encoded.len() > SHORT).then(|| Recycled::new(encoded.len())).transpose()?;

        let link = self.order(site.rank, &Order::Access { offset, count: site.count, datatype: cargo(&encoded), verb });
        if let Some(result) = action.fetched() {
            link.expect(result.clone(), len, Vec::new());
            // Only a confirmation tells of earlier refusals, and only a dynamic window can have any.
            if self.flavor() != Flavor::Dynamic {
                link.vouch();
            }
        }
        match long_type {
            None => self.encoded.set(encoded),
            Some(mut staged) => {
                staged.copy_from_slice(&encoded);
                // SAFETY: the link keeps the bytes until they have been sent.
                link.send_cargo([unsafe { show(&staged) }], staged);
            }
        }
        match (data, action) {
            (Cargo::Here(_), _) => {}
            (Cargo::Follows(len), Action::Accumulate { reducer, .. }) => {
                // SAFETY: the data is contiguous at `start`, and the link keeps `packed` until it has been sent.
                let part = |piece: Range<_>| unsafe { Buffer::from_bytes(start.add(piece.start), piece.len()) };
                link.send_cargo(stages(len, reducer.unit()).map(part), packed);
            }
            (Cargo::Follows(_), _) => link.send_cargo([given.clone()], Recycled::default()),
        }
        if len > SHORT {
            link.ship();
        }
        self.relieve(link)
    }

    fn relieve(&self, link: &Rc<Link>) -> Result {
        if !link.is_congested() {
            return Ok(());
        }
        link.confirm(self.fences.get());
        link.receipt().wait()
    }
}
