//! Short operations on a neighbour's private memory, handed to that neighbour if it is polling just then.
//!
//! That takes a few cache lines, where the kernel's copy takes a microsecond or two. An errand that its owner has not
//! begun in about that time is withdrawn, so an origin never waits for a target that computes.

use crate::control::Apart;
use crate::route::Action;
use crate::spot::{self, Spot, show};
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, copy_bytes};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// Beyond this, two copies cost more than the kernel's one.
pub const LONGEST: usize = 4096;
/// A request has room for its data, and then for the encoding of a layout.
const REQUEST_BYTES: usize = 4 * LONGEST;
/// Longer than an operation by the kernel, or two ranks that had once missed each other would go on doing so.
const PATIENCE: Duration = Duration::from_micros(4);
/// A tenth of what a run costs the kernel.
const PATIENCE_PER_RUN: Duration = Duration::from_nanos(40);

/// One for each process that exposes private memory. All zeroes is an empty one.
#[repr(C)]
pub struct Hatch {
    /// Held by one origin at a time.
    is_occupied: Apart<AtomicBool>,
    /// The number of the latest errand that the owner has begun or its origin has withdrawn.
    settled: Apart<AtomicU64>,
    request: Apart<Tray<Errand, REQUEST_BYTES>>,
    reply: Apart<Tray<(), LONGEST>>,
}

/// Short data shares a cache line with the number that announces it.
#[repr(C)]
struct Tray<T, const BYTES: usize> {
    number: AtomicU64,
    label: UnsafeCell<MaybeUninit<T>>,
    data: UnsafeCell<[u8; BYTES]>,
}

/// Its origin has checked it against the window.
#[derive(Clone, Copy)]
#[repr(C)]
struct Errand {
    window: u64,
    address: usize,
    len: u16,
    /// How many bytes come with it.
    given: u16,
    /// How many more describe a layout, which is laid over the address. With none, the target is one run.
    layout: u16,
    verb: Verb,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Verb {
    Put,
    Get,
    Accumulate { operator: Operator, element: Predefined, fetches: bool },
    Swap,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    /// The hatch is in use, or cannot take this operation.
    Refused,
    Absent,
}

impl Hatch {
    /// Asks for `action` on the first `len` bytes of `data`, which has the owner's addresses and is of a `datatype`.
    /// It would cost the kernel so many `runs`. `meanwhile` serves this process's own hatch.
    pub fn ask(
        &self,
        action: Action,
        (window, data, len): (u64, &Buffer, usize),
        datatype: &Datatype,
        runs: u32,
        meanwhile: impl Fn(),
    ) -> Answer {
        let verb = match (action, datatype.basic()) {
            (Action::Put(_), _) => Verb::Put,
            (Action::Get(_), _) => Verb::Get,
            (Action::Swap { .. }, _) => Verb::Swap,
            (Action::Accumulate { operator, result, .. }, Some(element)) => {
                Verb::Accumulate { operator, element, fetches: result.is_some() }
            }
            (Action::Accumulate { .. }, None) => return Answer::Refused,
        };
        assert!(len <= LONGEST);
        let (address, mut layout) = (data.contiguous().map_or(0, |start| start.expose_provenance()), Vec::new());
        if data.contiguous().is_none() {
            data.slice(0..len).encode(address, &mut layout);
        }
        if layout.len() > REQUEST_BYTES - LONGEST || self.is_occupied.0.swap(true, Acquire) {
            return Answer::Refused;
        }
        let (request, reply) = (&self.request.0, &self.reply.0);
        let number = request.number.load(Relaxed) + 1;
        // SAFETY: the trays are the occupant's, but for the time from the owner's beginning an errand to its reply. No
        // action gives or fetches more than `len` bytes, or for a swap twice the widest type.
        let is_done = unsafe {
            let room = &mut *request.data.get();
            let given = action.pack(room);
            copy_bytes(&mut room[given..][..layout.len()], &layout);
            let [len, given, layout] = [len, given, layout.len()].map(|bytes| bytes as u16);
            (*request.label.get()).write(Errand { window, address, len, given, layout, verb });
            request.number.store(number, Release);
            let is_done = self.await_reply(number, PATIENCE + PATIENCE_PER_RUN * runs, meanwhile);
            action
                .fetched()
                .filter(|_| is_done)
                .inspect(|result| result.unpack(0, reply.data.get().cast(), len.into()));
            is_done
        };
        self.is_occupied.0.store(false, Release);
        if is_done { Answer::Done } else { Answer::Absent }
    }

    /// Returns false if it has withdrawn the errand.
    fn await_reply(&self, number: u64, patience: Duration, meanwhile: impl Fn()) -> bool {
        let deadline = Instant::now() + patience;
        let has_come = |_| {
            meanwhile();
            self.reply.0.number.load(Acquire) == number
        };
        while !(0..64).any(has_come) {
            if Instant::now() > deadline {
                if self.settle(number) {
                    return false;
                }
                std::thread::yield_now();
            }
        }
        true
    }

    /// Returns true to one caller only.
    #[inline]
    fn settle(&self, number: u64) -> bool {
        self.settled.0.load(Relaxed) < number && self.settled.0.fetch_max(number, Relaxed) < number
    }

    /// For the owner. Carries out an errand if there is one, at the spot that a window has for some of its data.
    #[inline]
    pub fn serve<'a>(&self, spot_in: impl FnOnce(u64, Buffer) -> Spot<'a>) -> bool {
        let number = self.request.0.number.load(Acquire);
        let is_ours = self.settle(number);
        if is_ours {
            // SAFETY: the errand has just been begun.
            unsafe { self.run(spot_in) };
            self.reply.0.number.store(number, Release);
        }
        is_ours
    }

    /// # Safety
    /// The owner has begun an errand, so the trays are its own until it replies.
    #[inline(never)]
    unsafe fn run<'a>(&self, spot_in: impl FnOnce(u64, Buffer) -> Spot<'a>) {
        // SAFETY: as the caller vouches. The origin has an epoch open on the window, and has checked the range.
        let (spot, verb, given, origin, result) = unsafe {
            let Errand { window, address, len, given, layout, verb } = (*self.request.0.label.get()).assume_init();
            let (given, rest) = (*self.request.0.data.get()).split_at(given.into());
            let (start, room) = (std::ptr::with_exposed_provenance_mut(address), &mut *self.reply.0.data.get());
            let data = match &rest[..layout.into()] {
                [] => Ok(Buffer::from_bytes(start, len.into())),
                mut encoded => Datatype::decode(&mut encoded).and_then(|layout| Buffer::new(start, 1, &layout)),
            };
            let spot = spot_in(window, data.expect("its origin has encoded a valid layout"));
            (spot, verb, given, &show(given), &Buffer::lend(&mut room[..len.into()]))
        };
        let (len, reducer) = (spot.data.len(), &mut None);
        let action = match verb {
            Verb::Put => Action::Put(origin),
            Verb::Get => Action::Get(result),
            Verb::Swap => Action::Swap { new: &given[..len], expected: &given[len..], result },
            Verb::Accumulate { operator, element, fetches } => {
                let made = spot::reducer(operator, Datatype::predefined(element)).expect("its origin has made it too");
                Action::Accumulate {
                    origin,
                    result: fetches.then_some(result),
                    operator,
                    reducer: reducer.insert(made),
                }
            }
        };
        action.apply(&spot, len).expect("only the kernel's copy can fail");
    }
}

impl Action<'_> {
    /// Writes what it gives at the start of `room`, and returns the length of that.
    fn pack(self, room: &mut [u8]) -> usize {
        if let Self::Swap { new, expected, .. } = self {
            let (first, second) = room[..2 * new.len()].split_at_mut(new.len());
            first.copy_from_slice(new);
            second.copy_from_slice(expected);
            return 2 * new.len();
        }
        let Some(given) = self.given() else { return 0 };
        // SAFETY: the slice has the buffer's length.
        unsafe { given.pack(0, room[..given.len()].as_mut_ptr(), given.len()) };
        given.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::Control;
    use std::sync::atomic::AtomicU32;

    /// An owner thread that comes and goes.
    #[test]
    fn an_errand_is_carried_out_once_if_it_is_done_and_never_if_it_is_withdrawn() {
        struct Shared(Hatch, Control);
        // SAFETY: that is what is being tested.
        unsafe impl Sync for Shared {}
        // SAFETY: zeroes are an empty hatch.
        let shared = &Shared(unsafe { std::mem::zeroed() }, Control::default());
        let serve = || ({ shared }).0.serve(|_, data| Spot { data, control: &shared.1, afar: None });
        let (counter, is_over, mut fetched) = (AtomicU32::new(0), AtomicBool::new(false), Vec::new());
        let datatype = Datatype::predefined(Predefined::Uint32);
        let reducer = &spot::reducer(Operator::Sum, datatype).unwrap();
        let mut add_one = |meanwhile: &dyn Fn()| {
            let (one, mut old) = (1u32.to_ne_bytes(), [0; 4]);
            // SAFETY: both arrays outlive the call.
            let (origin, result) = unsafe { (&show(&one), Some(&Buffer::lend(&mut old))) };
            let action = Action::Accumulate { origin, result, operator: Operator::Sum, reducer };
            // SAFETY: so does the counter.
            let target = unsafe { Buffer::from_bytes(counter.as_ptr().cast(), 4) };
            let answer = shared.0.ask(action, (0, &target, 4), datatype, 1, meanwhile);
            fetched.extend((answer == Answer::Done).then_some(u32::from_ne_bytes(old)));
            answer
        };
        assert_eq!((add_one(&|| ()), serve()), (Answer::Absent, false));
        assert_eq!((add_one(&|| _ = serve()), serve()), (Answer::Done, false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut random = fastrand::Rng::with_seed(1);
                while !is_over.load(Relaxed) {
                    serve();
                    (0..random.u32(..400)).for_each(|_| std::hint::spin_loop());
                }
            });
            (0..20_000).for_each(|_| _ = add_one(&|| ()));
            is_over.store(true, Relaxed);
        });
        assert_eq!(fetched, Vec::from_iter(0..counter.load(Relaxed)));
    }
}
