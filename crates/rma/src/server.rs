//! The one task that takes in batches for all of a process's windows. It runs only while some window needs it.

use crate::exposure::Exposure;
use crate::hatch::Hatch;
use crate::order::{Heading, LONGEST_BATCH, SERVER_CONTEXT};
use crate::spot::Spot;
use hashbrown::HashMap;
use rampion_base::Result;
use rampion_datatype::Buffer;
use rampion_engine::{ANY, Block, Engine, Envelope, Status, Ticket, until};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Release;
use std::task::{Context, Waker};

/// What a window asks of its server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Duty {
    /// Everything is loads and stores.
    #[default]
    None,
    /// Messages come only in active epochs, so they can wait until the program calls MPI.
    InCalls,
    Always,
}

type Work = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
pub struct Server {
    /// By context.
    windows: RefCell<HashMap<u64, (Rc<Exposure>, Duty)>>,
    duty: Cell<Duty>,
    /// Holds nothing where an owner would seldom be on a core when it is asked.
    hatch: OnceCell<Option<Block>>,
    /// Each change of duty starts a new task, and the old one ends when it sees this move.
    shift: Cell<u64>,
    /// The receive for the next batch, and its memory.
    posted: RefCell<Option<(Ticket, Vec<u8>)>>,
    /// By window and origin, a batch that has to wait and those behind it.
    parked: RefCell<HashMap<(u64, usize), VecDeque<Work>>>,
}

fn is_finished(work: &mut Work) -> bool {
    work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

impl Server {
    pub(crate) fn admit(self: &Rc<Self>, exposure: &Rc<Exposure>, duty: Duty) -> Result {
        self.windows.borrow_mut().insert(exposure.team.context(), (exposure.clone(), duty));
        let neighbours = exposure.team.engine().neighbours();
        let is_useful = neighbours.count() > 1 && !neighbours.crowded();
        if let Some(hatch) =
            self.hatch.get_or_init(|| is_useful.then(|| neighbours.allocate(size_of::<Hatch>()).ok())?)
        {
            exposure.control().hatch.store(hatch.place().0, Release);
        }
        self.take_up(exposure.team.engine(), self.duty.get().max(duty))
    }

    pub(crate) fn dismiss(self: &Rc<Self>, exposure: &Exposure) -> Result {
        self.windows.borrow_mut().remove(&exposure.team.context());
        exposure.team.engine().retract(exposure.team.context());
        let duty = self.windows.borrow().values().map(|(_, duty)| *duty).max();
        self.take_up(exposure.team.engine(), duty.unwrap_or_default())
    }

    /// As `dismiss`, where other ranks may not have finished with the window. Its memory stays theirs for good.
    pub(crate) fn forsake(self: &Rc<Self>, exposure: &Rc<Exposure>) {
        std::mem::forget(exposure.clone());
        // Only starting the helper thread can fail, and a duty that falls starts none.
        let _ = self.dismiss(exposure);
        // Dropping work may wait, and so must come after the borrow.
        let is_its = |(window, _): &(u64, usize), _: &mut _| *window == exposure.team.context();
        let _unfinished: Vec<_> = self.parked.borrow_mut().extract_if(is_its).collect();
    }

    fn take_up(self: &Rc<Self>, engine: &Rc<Engine>, duty: Duty) -> Result {
        if self.duty.replace(duty) == duty {
            return Ok(());
        }
        self.shift.set(self.shift.get() + 1);
        let (server, shared, shift) = (self.clone(), engine.clone(), self.shift.get());
        let task = async move {
            until(|| {
                let is_over = server.shift.get() != shift;
                if !is_over {
                    server.poll(&shared);
                }
                is_over
            })
            .await;
            Ok(Status::EMPTY)
        };
        match duty {
            Duty::None => self.posted.take().into_iter().for_each(|(ticket, _memory)| engine.abandon(ticket)),
            Duty::InCalls => engine.detach(engine.spawn(task)),
            Duty::Always => engine.detach(engine.spawn_service(task)?),
        }
        Ok(())
    }

    pub(crate) fn has_parked(&self) -> bool {
        !self.parked.borrow().is_empty()
    }

    #[inline]
    pub(crate) fn serve_hatch(&self, engine: &Engine) {
        let Some(Some(block)) = self.hatch.get() else { return };
        // SAFETY: the block is page-aligned and large enough, and zeroes are a valid `Hatch`.
        let (hatch, windows) = (unsafe { &*block.start().cast::<Hatch>() }, self.windows.borrow());
        if hatch.serve(|window, data| Spot { data, control: windows[&window].0.control(), afar: None }) {
            engine.stir();
        }
    }

    #[inline]
    fn poll(&self, engine: &Engine) {
        self.serve_hatch(engine);
        let is_idle = self.posted.borrow().as_ref().is_some_and(|(ticket, _)| !engine.is_done(ticket));
        if is_idle && !self.has_parked() {
            return;
        }
        let mut moved = self.take_in(engine);
        // One batch may release the lock that another is waiting for.
        while self.resume() {
            moved = true;
        }
        engine.flush();
        if moved {
            engine.stir();
        }
    }

    fn take_in(&self, engine: &Engine) -> bool {
        let (mut posted, mut moved) = (self.posted.borrow_mut(), false);
        while posted.as_ref().is_none_or(|(ticket, _)| engine.is_done(ticket)) {
            let mut memory = match posted.take() {
                Some((ticket, memory)) => {
                    // An origin may die halfway through a batch.
                    if let Ok(Status { source, bytes, .. }) = engine.finish(ticket).into_result() {
                        self.begin(source as usize, &memory[..bytes]);
                    }
                    moved = true;
                    memory
                }
                None => vec![0; LONGEST_BATCH],
            };
            let pattern = Envelope { context: SERVER_CONTEXT, source: ANY, tag: 0 };
            // SAFETY: the memory is kept with the ticket, and not looked at until the receive is done.
            *posted = Some((engine.receive(pattern, unsafe { Buffer::lend(&mut memory) }), memory));
        }
        moved
    }

    fn begin(&self, origin: usize, batch: &[u8]) {
        let Some((heading, orders)) = batch.split_at_checked(size_of::<Heading>()) else { return };
        let Heading { window, fences } = bytemuck::pod_read_unaligned(heading);
        let (windows, mut parked) = (self.windows.borrow(), self.parked.borrow_mut());
        let Some((exposure, _)) = windows.get(&window).filter(|(it, _)| origin < it.team.size()) else { return };
        let is_behind = parked.contains_key(&(window, origin));
        let orders = if is_behind { orders } else { exposure.serve_at_once(origin, fences, orders) };
        if orders.is_empty() {
            return;
        }
        let (exposure, orders) = (exposure.clone(), orders.to_vec());
        let mut work: Work = Box::pin(async move { exposure.serve(origin, fences, &orders).await });
        if is_behind || !is_finished(&mut work) {
            parked.entry((window, origin)).or_default().push_back(work);
        }
    }

    /// Returns whether a batch ended.
    fn resume(&self) -> bool {
        let mut moved = false;
        self.parked.borrow_mut().retain(|_, queue| {
            while queue.pop_front_if(is_finished).is_some() {
                moved = true;
            }
            !queue.is_empty()
        });
        moved
    }
}
