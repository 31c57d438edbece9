//! The thread that wakes futures, and frees the buffers of requests that were dropped too soon.
//!
//! It starts when first needed. While it has flights it waits in the engine as a blocking call would, so it sleeps on
//! the rank's doorbell. With none it is parked.

use crate::backend;
use crate::flight::Tether;
use crate::guarded::IS_FINALIZED;
use crate::world::or_abort;
use rampion_os::lock::{self, Held, Locked};
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::Waker;

struct Watch {
    flights: RefCell<Vec<Tether<'static>>>,
    is_started: Cell<bool>,
}

// SAFETY: only flights leave the lock, and they are `Send`.
static WATCH: Locked<Watch> =
    unsafe { Locked::new(Watch { flights: RefCell::new(Vec::new()), is_started: Cell::new(false) }) };

static HAS_WORK: Mutex<bool> = Mutex::new(false);
static ALARM: Condvar = Condvar::new();

/// Keeps a flight until it has landed, and then calls its waker.
pub fn watch(held: &Held, flight: &Tether<'static>) {
    if std::mem::replace(&mut flight.log(held).is_watched, true) {
        return;
    }
    let watch = WATCH.get(held);
    let mut flights = watch.flights.borrow_mut();
    flights.push(flight.share(held));
    if !watch.is_started.replace(true)
        && let Err(cause) = rampion_os::thread::spawn_unsignalled("rampion-futures", || or_abort("a waker", serve))
    {
        backend::abort(held, 1, &format!("cannot start the thread that wakes futures (see `ulimit -u`): {cause}"));
    }
    if flights.len() == 1 {
        *HAS_WORK.lock().unwrap_or_else(PoisonError::into_inner) = true;
        ALARM.notify_one();
    }
    // The thread may be deep in a sleep that it began for other flights.
    backend::engine(held).stir();
}

fn serve() {
    let (mut landed, mut wakers) = (Vec::new(), Vec::new());
    loop {
        let has_work = HAS_WORK.lock().unwrap_or_else(PoisonError::into_inner);
        *ALARM.wait_while(has_work, |has_work| !*has_work).unwrap_or_else(PoisonError::into_inner) = false;
        let mut has_more = true;
        while has_more {
            has_more = await_landings(&mut landed, &mut wakers);
            wakers.drain(..).for_each(Waker::wake);
            landed.clear();
        }
    }
}

/// Returns whether there are more flights to wait for.
fn await_landings(landed: &mut Vec<Tether<'static>>, wakers: &mut Vec<Waker>) -> bool {
    let held = lock::hold();
    let flights = &WATCH.get(&held).flights;
    backend::engine(&held).wait_until(|| {
        let flights = &mut *flights.borrow_mut();
        landed.extend(flights.extract_if(.., |flight| flight.has_landed(&held)));
        !landed.is_empty() || flights.is_empty() || IS_FINALIZED.load(Relaxed)
    });
    let flights = flights.borrow();
    // What has not landed by the end never will. Its future is woken to say so, and its buffers stay.
    let stranded = if IS_FINALIZED.load(Relaxed) { &flights[..] } else { &[] };
    wakers.extend(landed.iter().chain(stranded).filter_map(|flight| flight.log(&held).waker.take()));
    flights.len() > stranded.len()
}
