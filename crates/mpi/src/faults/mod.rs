//! Fault tolerance, as ULFM defines it.
//!
//! A thread takes the launcher's news and wakes the rank. A task acts on it under the lock: it marks the communicators
//! that are affected, and has the engine fail whatever waits on them in vain. Neither exists until it is needed.

mod agreement;
mod health;
mod wildcard;

pub(crate) use health::Health;

use crate::{Comm, Context, Process};
use hashbrown::{HashMap, HashSet};
use rampion_base::{Error, ErrorClass, OrFail, Result, error};
use rampion_bootstrap::faults::{News, Verdict};
use rampion_engine::{Envelope, Errand, Peer, Status, until};
use rampion_os::{idleness, lock, thread};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(crate) struct Faults {
    mailbox: Arc<Mailbox>,
    /// In the launcher's order, which every rank shares.
    dead: RefCell<Vec<Peer>>,
    /// Revocations of communicators that this rank may have yet to make.
    revoked: RefCell<HashSet<Context>>,
    /// By key, each with the number of deaths that came before it.
    verdicts: RefCell<HashMap<u64, (Verdict, usize)>>,
    /// The communicators that are revoked or have lost a member.
    troubled: RefCell<Vec<Weak<Comm>>>,
    is_watched: Cell<bool>,
    /// Whether operations that an earlier sweep let be may now be hopeless.
    has_worsened: Cell<bool>,
}

/// The news that the task has not seen.
#[derive(Default)]
struct Mailbox {
    is_full: AtomicBool,
    news: Mutex<VecDeque<News>>,
}

impl Mailbox {
    fn open(&self) -> MutexGuard<'_, VecDeque<News>> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn failure_of(peer: Peer) -> Error {
    error!(ProcFailed, "world rank {} has failed; MPIX_Comm_shrink gives a communicator of the survivors", peer.0)
}

/// Whether an error comes of a death or a revocation.
pub(crate) fn is_fault(error: &Error) -> bool {
    matches!(error.class(), ErrorClass::ProcFailed | ErrorClass::Revoked)
}

impl Process {
    /// Starts to take the launcher's news, if the job tolerates faults.
    pub(crate) fn listen_for_faults(&'static self) -> Result {
        if !self.job().is_tolerant() {
            return Ok(());
        }
        let (all_news, mailbox) = (self.job().listen()?, self.faults.mailbox.clone());
        let bell = self.engine().neighbours().bell();
        thread::spawn_unsignalled(idleness::HELPER_THREAD, move || {
            for news in all_news {
                mailbox.open().push_back(news);
                mailbox.is_full.store(true, SeqCst);
                fence(SeqCst);
                bell.ring(rampion_engine::News::Arrival);
            }
        })
        .or_fail(ErrorClass::Other, "cannot start the thread that hears of failures (see `ulimit -u`)")?;
        rampion_rma::set_doom_test(|context| {
            lock::if_held(|held| Self::get(held).is_ok_and(|process| process.is_doomed(Context(context)))) == Some(true)
        });
        self.watch_faults();
        Ok(())
    }

    fn watch_faults(&'static self) {
        if !self.faults.is_watched.replace(true) {
            let for_ever = until(|| {
                self.take_news();
                self.sweep();
                false
            });
            self.engine().detach(self.engine().spawn(async {
                for_ever.await;
                Ok(Status::EMPTY)
            }));
        }
    }

    fn take_news(&self) {
        let Faults { mailbox, dead, revoked, verdicts, .. } = &self.faults;
        if !(mailbox.is_full.load(Relaxed) && mailbox.is_full.swap(false, SeqCst)) {
            return;
        }
        let all_news = std::mem::take(&mut *mailbox.open());
        for news in all_news {
            match news {
                News::Death(rank) => {
                    dead.borrow_mut().push(Peer(rank));
                    self.engine().bury(Peer(rank), failure_of(Peer(rank)));
                    self.faults.has_worsened.set(true);
                    self.live_comms().iter().for_each(Comm::review_health);
                }
                News::Revoked(context) => match self.comm_of(Context(context)) {
                    Some(comm) => comm.revoke_here(),
                    None => drop(revoked.borrow_mut().insert(Context(context))),
                },
                News::Verdict(verdict, _) => {
                    verdicts.borrow_mut().insert(verdict.key, (verdict, dead.borrow().len()));
                }
            }
        }
        self.engine().stir();
    }

    fn sweep(&self) {
        let Faults { troubled, dead, has_worsened, .. } = &self.faults;
        if !(troubled.borrow().is_empty() && dead.borrow().is_empty()) {
            self.engine().sweep(has_worsened.take(), |envelope, errand| self.doom(envelope, errand));
        }
    }

    /// Why an operation that nothing has matched must fail, if it must.
    #[cold]
    pub(crate) fn doom(&self, envelope: &Envelope, errand: Errand) -> Option<Error> {
        self.faults.troubled.borrow().iter().find_map(|comm| comm.upgrade()?.doom(envelope, errand))
    }

    fn comm_of(&self, context: Context) -> Option<Rc<Comm>> {
        self.contexts.borrow().get(&context)?.upgrade()
    }

    /// Whether a window has lost a member. It is for a rank that spins, and so looks at news that the task has not.
    fn is_doomed(&self, window: Context) -> bool {
        let Some(comm) = self.comm_of(window) else { return true };
        for news in &*self.faults.mailbox.open() {
            match *news {
                News::Death(rank) if comm.includes(Peer(rank)) => comm.spoil(failure_of(Peer(rank))),
                _ => {}
            }
        }
        comm.team().is_spoilt()
    }
}
