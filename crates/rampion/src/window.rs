//! One-sided communication.

use crate::address::rank;
use crate::backend::{self, Block, Buffer, Site, Win};
use crate::buffer::Span;
use crate::data::{datatype_of, zeroed};
use crate::guarded::{Guarded, IS_FINALIZED, enter_for};
use crate::op::Builtin;
use crate::world::or_abort;
use crate::{Buf, BufMut, Comm, Data, Integer, Number, Result};
use rampion_base::error;
use rampion_datatype::Operator;
use rampion_mpi::window::LockKind;
use rampion_os::lock::{self, Held};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// An array on each rank, which the others read and write without its taking part.
///
/// Access happens in an [`Epoch`], which lasts for a closure. If that panics, the job ends. The memory is freed once
/// every rank has dropped the window, and dropping waits for nobody.
///
/// ```
/// use rampion::{Window, op::Sum};
///
/// rampion::launch(3, |world| {
///     let mut counter = Window::<u64>::new(world, if world.rank() == 0 { 1 } else { 0 })?;
///     let ticket = counter.lock_shared(0, |epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
///     assert_eq!(world.allreduce_value(ticket, Sum)?, 0 + 1 + 2);
///     assert_eq!(counter.local(|mine| mine.iter().sum::<u64>())?, if world.rank() == 0 { 3 } else { 0 });
///     Ok(())
/// });
/// ```
pub struct Window<T: Data> {
    pub(crate) win: Guarded<Rc<Win>>,
    /// Carries only the barrier before the memory is freed, so that no other call can be mistaken for that.
    farewell: Guarded<Rc<backend::Comm>>,
    rank: usize,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Data> Window<T> {
    /// Gives this rank `len` items whose bytes are zero. Every rank calls it, each with a length of its own.
    pub fn new(comm: &Comm, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 64, "the memory is aligned to 64 bytes") };
        let bytes = len.saturating_mul(size_of::<T>());
        let window = comm.with(|comm| {
            let (farewell, win) = (comm.bare_dup()?, backend::window(comm, bytes, size_of::<T>())?);
            if bytes > 0 {
                // SAFETY: the part has so many bytes, and no rank uses it before the barrier below.
                unsafe { backend::base_of(&win).write_bytes(0, bytes) };
            }
            let (win, farewell) = (Guarded::new(win), Guarded::new(farewell));
            Ok(Self { win, farewell, rank: comm.rank(), len, items: PhantomData })
        })?;
        comm.barrier().map(|()| window)
    }

    /// Runs `body` on this rank's own items, while all other ranks are locked out of them.
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let (start, len) = (backend::base_of(self.win.get(&lock::hold())).cast::<T>(), self.len);
        self.lock(self.rank, |_| {
            // SAFETY: the items are aligned and any bytes are valid. Other ranks reach them only under a lock, which
            // this one excludes, or between fences, which need this rank and so this borrow of the window.
            Ok(body(if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } }))
        })
    }

    /// An epoch on all ranks, which every rank enters. When it returns, all operations on this rank are complete too.
    pub fn fence<'env, R>(&'env mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R> {
        self.epoch(|win| win.fence(false, true), body, |win| win.fence(true, false))
    }

    /// An epoch on `target`, which no other rank has meanwhile.
    pub fn lock<'env, R>(&'env mut self, target: usize, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R> {
        self.epoch(
            |win| win.lock(backend::target(win, target)?, LockKind::Exclusive, true),
            body,
            |win| win.unlock(target),
        )
    }

    /// An epoch on `target`, which other ranks may share.
    pub fn lock_shared<'env, R>(
        &'env mut self,
        target: usize,
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.epoch(
            |win| win.lock(backend::target(win, target)?, LockKind::Shared, true),
            body,
            |win| win.unlock(target),
        )
    }

    /// An epoch on all ranks, which other ranks may share.
    pub fn lock_all<'env, R>(&'env mut self, body: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R> {
        self.epoch(|win| win.lock_all(true), body, |win| win.unlock_all())
    }

    fn epoch<'env, R>(
        &'env self,
        open: impl FnOnce(&Win) -> Result,
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
        close: impl FnOnce(&Win) -> Result,
    ) -> Result<R> {
        open(self.win.get(&enter_for(|| "start of epoch")?))?;
        let epoch = Epoch { win: &self.win, borrowers: Guarded::new(RefCell::default()), marker: PhantomData };
        let result = or_abort("an epoch of a window", || body(&epoch));
        let closed = {
            let held = lock::hold_for(|| "end of epoch");
            let win = self.win.get(&held);
            // Even if closing fails, no buffer may be given back while it is in use.
            let borrowers = epoch.borrowers.get(&held).take().into_iter();
            borrowers.fold(close(win), |closed, target| closed.and(win.release_buffers(rank(target))))
        };
        result.and_then(|value| closed.map(|()| value))
    }
}

impl<T: Data> Drop for Window<T> {
    fn drop(&mut self) {
        let held = lock::hold();
        let (win, farewell) = (self.win.get(&held).clone(), self.farewell.get(&held));
        if IS_FINALIZED.load(Relaxed) {
            // Every rank has finished, and the server that would have to be told makes no more progress.
            return std::mem::forget(win);
        }
        win.abandon(farewell);
    }
}

/// Access to a [`Window`]. Each operation names a `target` rank, and the `index` of an item there.
///
/// A buffer is free when its call returns, except in [`iput`](Self::iput) and [`iget`](Self::iget), which keep theirs
/// until the epoch ends and so save a wait for each call between hosts. The target is sure to have a change only after
/// a [`flush`](Self::flush) or the epoch's end. Puts and gets that overlap each other leave unspecified numbers.
///
/// ```compile_fail,E0503
/// fn peek(window: &mut rampion::Window<u8>, mut item: u8) {
///     window.fence(|epoch| {
///         epoch.iget(&mut item, 0, 0)?;
///         Ok(item + 1)
///     });
/// }
/// ```
pub struct Epoch<'env, T> {
    win: &'env Guarded<Rc<Win>>,
    /// The targets of operations that may still use the program's buffers.
    borrowers: Guarded<RefCell<BTreeSet<usize>>>,
    /// Invariant in `'env`.
    marker: PhantomData<fn(&'env T) -> &'env T>,
}

/// How long an operation may use its buffers.
#[derive(Clone, Copy)]
enum Until {
    Return,
    EpochEnds,
}

impl<'env, T: Data> Epoch<'env, T> {
    #[inline]
    fn access(
        &self,
        target: usize,
        index: usize,
        count: usize,
        until: Until,
        call: impl FnOnce(&Win, Site) -> Result,
    ) -> Result {
        let displacement = index.try_into().map_err(|_| error!(RmaRange, "index is {index}, beyond any window"))?;
        let held: Held = enter_for(|| "window access")?;
        let win = self.win.get(&held);
        let outcome =
            call(win, Site { rank: backend::target(win, target)?, displacement, count, datatype: datatype_of::<T>()? });
        match until {
            Until::Return => outcome.and(win.release_buffers(rank(target))),
            Until::EpochEnds => {
                self.borrowers.get(&held).borrow_mut().insert(target);
                outcome
            }
        }
    }

    /// Copies `data` to the target.
    #[inline]
    pub fn put<B: Buf<Item = T> + ?Sized>(&self, data: &B, target: usize, index: usize) -> Result {
        let data = Span::of(data);
        self.access(target, index, data.len, Until::Return, |win, site| win.put(&data.buffer()?, site))
    }

    /// Fills `room` from the target.
    #[inline]
    pub fn get<B: BufMut<Item = T> + ?Sized>(&self, room: &mut B, target: usize, index: usize) -> Result {
        let room = Span::of_mut(room);
        self.access(target, index, room.len, Until::Return, |win, site| win.get(&room.buffer()?, site))
    }

    /// Starts a [`put`](Self::put), which ends with the epoch.
    pub fn iput<B: Buf<Item = T> + ?Sized>(&self, data: &'env B, target: usize, index: usize) -> Result {
        let data = Span::of(data);
        self.access(target, index, data.len, Until::EpochEnds, |win, site| win.put(&data.buffer()?, site))
    }

    /// Starts a [`get`](Self::get), which ends with the epoch.
    pub fn iget<B: BufMut<Item = T> + ?Sized>(&self, room: &'env mut B, target: usize, index: usize) -> Result {
        let room = Span::of_mut(room);
        self.access(target, index, room.len, Until::EpochEnds, |win, site| win.get(&room.buffer()?, site))
    }

    /// Waits until `target` has the changes so far. It needs an epoch of a lock.
    pub fn flush(&self, target: usize) -> Result {
        let held = enter_for(|| "flush")?;
        let win = self.win.get(&held);
        win.flush(backend::target(win, target)?)
    }
}

/// Operations that are atomic for each number.
impl<T: Number> Epoch<'_, T> {
    /// Combines `data` into the target's items.
    pub fn accumulate<B, O>(&self, data: &B, target: usize, index: usize, _op: O) -> Result
    where
        B: Buf<Item = T> + ?Sized,
        O: Builtin<T>,
    {
        let data = Span::of(data);
        self.access(target, index, data.len, Until::Return, |win, site| {
            win.accumulate(&data.buffer()?, None, site, O::OPERATOR)
        })
    }

    /// Combines `value` into an item, and gives what that was.
    pub fn fetch_and_op<O: Builtin<T>>(&self, value: T, target: usize, index: usize, _op: O) -> Result<T> {
        self.fetch(Span::of(&[value]).buffer()?, target, index, O::OPERATOR)
    }

    /// Replaces an item, and gives what it was.
    pub fn swap(&self, value: T, target: usize, index: usize) -> Result<T> {
        self.fetch(Span::of(&[value]).buffer()?, target, index, Operator::Replace)
    }

    /// Reads an item that other ranks may be changing.
    pub fn load(&self, target: usize, index: usize) -> Result<T> {
        self.fetch(Buffer::EMPTY, target, index, Operator::NoOp)
    }

    #[inline]
    fn fetch(&self, operand: Buffer, target: usize, index: usize, operator: Operator) -> Result<T> {
        let mut old = [zeroed()];
        let room = Span::of_mut(&mut old).buffer()?;
        self.access(target, index, 1, Until::Return, |win, site| {
            win.accumulate(&operand, Some(&room), site, operator)
        })?;
        Ok(old[0])
    }

    /// Replaces an item with `new` if it equals `expected`, and gives what it was. The item must be one integer.
    pub fn compare_and_swap(&self, expected: T, new: T, target: usize, index: usize) -> Result<T>
    where
        T: Integer,
    {
        let (expected, new, mut old) = ([expected], [new], [zeroed()]);
        let (expected, new, room) = (Span::of(&expected), Span::of(&new), Span::of_mut(&mut old));
        self.access(target, index, 1, Until::Return, |win, site| {
            win.compare_and_swap(&new.buffer()?, &expected.buffer()?, &room.buffer()?, site)
        })?;
        Ok(old[0])
    }
}
