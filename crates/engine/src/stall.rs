//! A rank's part in finding deadlocks. None of it runs until a wait has seen nothing move for about a second.
//!
//! Such a rank reports to its launcher once, and again only if anything changes. When every rank has a report standing,
//! the launcher asks a question, and a rank confirms if each of its waiting threads has looked again since and found no
//! change. If all confirm, then at the moment of the question all were blocked. If as much was received as sent, and
//! nothing from [`Outside`] is expected, they still would be at any later one.

use crate::envelope::Envelope;
use crate::operation::Stage;
use crate::outside::Outside;
use crate::{Engine, Peer};
use rampion_bootstrap::Job;
use rampion_bootstrap::stall::{BlockedCall, Picture, Stall};
use rampion_os::{idleness, lock, stack};
use std::time::{Duration, Instant};

/// Just short of when the first long sleep ends.
const PATIENCE: Duration = Duration::from_millis(900);
/// How much of each queue is looked at.
const DEPTH: usize = 256;

/// The messages that a stalled rank has under way. Sends and receives come newest first.
pub struct Pending {
    pub probe: Option<Envelope>,
    pub receives: Vec<Envelope>,
    pub sends: Vec<(Peer, Envelope)>,
    pub unreceived: Vec<Envelope>,
    /// Sends and receives that are not listed.
    pub omitted: usize,
}

#[derive(Default)]
pub struct Watch {
    waiters: Vec<Waiter>,
    /// How things stood at the last look, and whether the launcher has been told so.
    standing: Option<(Standing, bool)>,
    question: u32,
    confirmed: u32,
    interpreter: Option<Box<dyn Fn(Pending) -> Picture>>,
}

/// A thread in a long wait.
struct Waiter {
    thread: i32,
    call: &'static str,
    since: Instant,
    frames: Vec<u64>,
    probe: Option<Envelope>,
    /// The latest question that had come when its last look began, and when the look before that began.
    heard: u32,
    looked: u32,
}

#[derive(PartialEq, Eq)]
struct Standing {
    /// Sent, received, and wake-ups given. A rank cannot affect another without changing one.
    deeds: [u64; 3],
    waiting: Vec<i32>,
    others: Result<Vec<(i32, u64)>, &'static str>,
}

/// Marks this thread as in a long wait until it is dropped.
pub struct Stalled<'a> {
    engine: &'a Engine,
    job: &'a Job,
}

impl Engine {
    /// Sets what puts a stalled rank's messages in the program's terms. It must not wait.
    pub fn set_interpreter(&self, interpreter: impl Fn(Pending) -> Picture + 'static) {
        self.watch.borrow_mut().interpreter = Some(Box::new(interpreter));
    }

    /// Called between a look that found nothing and a sleep. Returns whether to look again at once instead.
    #[cold]
    pub(crate) fn review_stall<'a>(&'a self, since: Instant, stalled: &mut Option<Stalled<'a>>) -> bool {
        let Some((_, job)) = self.live.get().filter(|(_, job)| job.is_watched() && since.elapsed() >= PATIENCE) else {
            return false;
        };
        let (watch, thread) = (&mut *self.watch.borrow_mut(), idleness::thread_id());
        if stalled.is_none() {
            let (call, frames, probe) = (lock::current_call(), stack::callers(), self.last_probe.get());
            watch.waiters.push(Waiter { thread, call, since, frames, probe, heard: 0, looked: 0 });
            *stalled = Some(Stalled { engine: self, job });
        }
        self.update_report(watch, job);
        watch.question = job.take_question().unwrap_or(watch.question);
        let question = watch.question;
        let me = watch.waiters.iter_mut().rfind(|waiter| waiter.thread == thread).expect("this thread is a waiter");
        me.looked = std::mem::replace(&mut me.heard, question);
        let must_look = me.looked != question;
        let is_reported = matches!(watch.standing, Some((_, true)));
        if is_reported && watch.confirmed != question && watch.waiters.iter().all(|waiter| waiter.looked == question) {
            watch.confirmed = question;
            job.confirm_stall(question);
        }
        must_look
    }

    fn update_report(&self, watch: &mut Watch, job: &Job) {
        let now = self.standing(watch);
        let is_busy = match &watch.standing {
            Some((before, true)) if *before == now => return,
            Some((before, _)) => before.deeds != now.deeds,
            None => false,
        };
        // One thread may wait for hours while others work. That is no news.
        if is_busy {
            watch.withdraw(job);
        } else {
            job.report_stall(Some(self.stall(watch, &now)));
        }
        watch.standing = Some((now, !is_busy));
    }

    fn standing(&self, watch: &Watch) -> Standing {
        let exchange = &self.state.borrow().exchange;
        let waiting: Vec<_> = watch.waiters.iter().map(|waiter| waiter.thread).collect();
        let tasks = exchange.operations.iter().filter(|operation| operation.stage == Stage::Task).count();
        let others = match Outside::reason() {
            Some(reason) => Err(reason),
            None if !self.is_quiet() => Err("a message is on its way to or from it"),
            None if tasks != self.tasks.borrow().len() => Err("it is in the midst of a nonblocking call"),
            None => idleness::idle_threads(&waiting),
        };
        Standing { deeds: [exchange.sent, exchange.received, self.neighbours.wakes()], waiting, others }
    }

    fn stall(&self, watch: &Watch, standing: &Standing) -> Stall {
        let ([sent, received, _], doubt) = (standing.deeds, standing.others.as_ref().err());
        let blocked = |waiter: &Waiter| BlockedCall {
            name: waiter.call.to_owned(),
            waited_ms: waiter.since.elapsed().as_millis() as u64,
            frames: waiter.frames.clone(),
        };
        let pending = self.pending(watch.waiters.iter().find_map(|waiter| waiter.probe));
        Stall {
            balance: sent.wrapping_sub(received),
            doubt: doubt.map(|&doubt| doubt.to_owned()),
            calls: watch.waiters.iter().map(blocked).collect(),
            picture: watch.interpreter.as_ref().map(|interpret| interpret(pending)).unwrap_or_default(),
        }
    }

    fn pending(&self, probe: Option<Envelope>) -> Pending {
        let exchange = &self.state.borrow().exchange;
        let receives: Vec<_> = exchange.posted.iter().map(|(_, pattern, _)| *pattern).collect();
        let mut sends: Vec<_> = exchange.offered.iter().collect();
        sends.sort_unstable_by_key(|(token, _)| exchange.last_token.wrapping_sub(**token));
        Pending {
            probe,
            omitted: receives.len().saturating_sub(DEPTH) + sends.len().saturating_sub(DEPTH),
            receives: receives.into_iter().rev().take(DEPTH).collect(),
            sends: sends.into_iter().take(DEPTH).map(|(_, offered)| (offered.to, offered.envelope)).collect(),
            unreceived: exchange.unexpected.iter().take(DEPTH).map(|(_, envelope, _)| *envelope).collect(),
        }
    }
}

impl Watch {
    fn withdraw(&mut self, job: &Job) {
        if let Some((_, true)) = self.standing.take() {
            job.report_stall(None);
        }
    }
}

impl Drop for Stalled<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        let (watch, thread) = (&mut *self.engine.watch.borrow_mut(), idleness::thread_id());
        // A callback may have begun this wait inside another.
        if let Some(index) = watch.waiters.iter().rposition(|waiter| waiter.thread == thread) {
            watch.waiters.remove(index);
        }
        watch.withdraw(self.job);
        // The crash handler would take a question for its reply.
        watch.question = self.job.take_question().unwrap_or(watch.question);
    }
}
