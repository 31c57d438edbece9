//! Processes that make collective calls together.

use crate::call::{Call, Phases};
use crate::hosts::{Hosts, Spread};
use crate::members::Members;
use crate::shared::Line;
use crate::stamp::Stamp;
use rampion_base::{Error, Result};
use rampion_engine::Engine;
use std::cell::{Cell, OnceCell};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

/// Set in a spoilt team's count of calls. Its line then never looks empty, which keeps brief calls off the board.
const SPOILT: u64 = 1 << 62;

/// Hashes a context and some words to a new context, which every rank can work out alone.
#[inline]
pub fn derive_context(parent: u64, words: impl IntoIterator<Item = u64>) -> u64 {
    // SplitMix64's step, which is a bijection: lists that differ only in one word never collide.
    let mix = |word: u64| {
        let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ (word >> 31)
    };
    words.into_iter().fold(mix(parent), |hash, word| mix(hash ^ word))
}

/// What a team derives contexts for. The values are far from any count that a communicator would hash.
#[derive(Clone, Copy)]
#[repr(u64)]
enum Purpose {
    Traffic = 0xc011 << 48,
    Persistent,
    Local,
    Inward,
    Leaders,
    Outward,
}

/// The collective side of a communicator. Making one sends nothing.
pub struct Team {
    engine: Rc<Engine>,
    context: u64,
    /// The context of its collectives' messages.
    pub(crate) traffic: u64,
    rank: usize,
    members: Members,
    remote: Option<Members>,
    calls: Cell<u64>,
    /// What `calls` was just after the last one that the program made itself.
    pub(crate) stamped_calls: Cell<u64>,
    pub(crate) line: Line,
    spread: OnceCell<Spread>,
    subteams: OnceCell<Option<Subteams>>,
    local: OnceCell<Rc<Team>>,
    fault: OnceCell<Error>,
    #[cfg(test)]
    pub(crate) forced: Cell<Option<crate::select::Algorithm>>,
}

/// The teams that run the [`Phases`] of a call. With separate ones for the way in and the way out, a call can start
/// while an earlier one waits for the network.
struct Subteams {
    inward: Rc<Team>,
    leaders: Option<Rc<Team>>,
    outward: Rc<Team>,
}

impl Team {
    /// `rank` is this process's place in `members`. An intercommunicator has `remote` members, and both of its sides
    /// have the same context.
    pub fn new(engine: Rc<Engine>, context: u64, rank: usize, members: Members, remote: Option<Members>) -> Rc<Self> {
        debug_assert_eq!(members.peer(rank), engine.me());
        Rc::new(Self {
            engine,
            context,
            traffic: derive_context(context, [Purpose::Traffic as u64]),
            rank,
            members,
            remote,
            calls: Cell::new(0),
            stamped_calls: Cell::new(0),
            line: Line::default(),
            spread: OnceCell::new(),
            subteams: OnceCell::new(),
            local: OnceCell::new(),
            fault: OnceCell::new(),
            #[cfg(test)]
            forced: Cell::new(None),
        })
    }

    /// The same processes with another context.
    pub fn duplicate(&self, context: u64) -> Rc<Self> {
        let twin = Self::new(self.engine.clone(), context, self.rank, self.members.clone(), self.remote.clone());
        twin.spread.get_or_init(|| self.spread().clone());
        twin
    }

    /// A team for one persistent collective, since starts may come in any order. This counts as a call.
    pub fn persistent(self: &Rc<Self>) -> Rc<Self> {
        self.duplicate(derive_context(self.context, [Purpose::Persistent as u64, self.call().sequence]))
    }

    /// This side of an intercommunicator, as a team of its own.
    pub fn local(&self) -> &Rc<Self> {
        self.local.get_or_init(|| self.subteam(Purpose::Local, self.rank, &self.members))
    }

    #[inline(always)]
    pub fn engine(&self) -> &Rc<Engine> {
        &self.engine
    }

    #[inline(always)]
    pub fn context(&self) -> u64 {
        self.context
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    #[inline(always)]
    pub fn members(&self) -> &Members {
        &self.members
    }

    #[inline(always)]
    pub fn remote(&self) -> Option<&Members> {
        self.remote.as_ref()
    }

    /// The processes that ranks in arguments refer to: the remote ones, if there are any.
    #[inline(always)]
    pub fn targets(&self) -> &Members {
        self.remote.as_ref().unwrap_or(&self.members)
    }

    /// Whether all its processes share memory. They all get the same answer.
    #[inline]
    pub fn is_on_one_host(&self) -> bool {
        self.remote.is_none() && matches!(self.spread(), Spread::OneHost)
    }

    /// Notes that a member has died or the team is revoked, and returns whether that is its first fault.
    pub fn spoil(&self, fault: Error) -> bool {
        // Where faults are tolerated there is no board, and a call of several steps may go on to its next.
        if !self.engine.is_tolerant() {
            self.calls.set(self.calls.get() | SPOILT);
        }
        self.fault.set(fault).is_ok()
    }

    /// Lets a spoilt team make calls again, for a caller who knows that its members are all there and in step.
    pub fn reprieve(&self) {
        self.calls.set(self.calls.get() & !SPOILT);
    }

    #[inline(always)]
    pub fn is_spoilt(&self) -> bool {
        self.fault.get().is_some()
    }

    #[inline(always)]
    pub fn require_whole(&self) -> Result {
        self.fault.get().map_or(Ok(()), |fault| {
            std::hint::cold_path();
            Err(fault.clone())
        })
    }

    /// Runs a future, and drops it if the team is spoilt first.
    pub async fn while_whole<T>(self: Rc<Self>, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut future = pin!(future);
        std::future::poll_fn(|context| match self.require_whole() {
            Ok(()) => future.as_mut().poll(context),
            Err(fault) => Poll::Ready(Err(fault)),
        })
        .await
    }

    /// Takes the next place in the order of this team's collectives.
    #[inline]
    pub fn call(self: &Rc<Self>) -> Call {
        let sequence = self.calls.replace(self.calls.get() + 1);
        let phases = self.subteams.get_or_init(|| self.divide()).as_ref().map(Subteams::call);
        Call { team: self.clone(), sequence, phases, in_line: Cell::new(true), stamp: Stamp::default() }
    }

    /// Numbers a call of the program's that has no phases and needs no [`Call`].
    #[inline(always)]
    pub(crate) fn take_stamped_call(&self) -> u64 {
        self.stamped_calls.set(self.calls.get() + 1);
        self.calls.replace(self.calls.get() + 1)
    }

    /// Whether a collective is under way, or something else besides the team's owner holds it.
    pub fn has_open_call(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) > 1 || !self.line.is_past(self.calls.get())
    }

    pub fn latest_call_is_stamped(&self) -> bool {
        self.stamped_calls.get() == self.calls.get()
    }

    /// The team, this or one inside it, whose messages have this context.
    pub fn carrying(&self, context: u64) -> Option<&Self> {
        let parts = self.subteams.get().into_iter().flatten();
        let parts = parts.flat_map(|parts| [&parts.inward, &parts.outward].into_iter().chain(&parts.leaders));
        let within = || parts.chain(self.local.get()).find_map(|part| part.carrying(context));
        (self.traffic == context).then_some(self).or_else(within)
    }

    #[inline]
    pub(crate) fn calls_taken(&self) -> u64 {
        self.calls.get()
    }

    #[inline]
    fn spread(&self) -> &Spread {
        self.spread.get_or_init(|| Spread::of(&self.engine, &self.members))
    }

    /// Present if the members are on several hosts, and some share one.
    pub(crate) fn hosts(&self) -> Option<&Hosts> {
        match self.spread() {
            Spread::Tiered(hosts) => Some(hosts),
            Spread::OneHost | Spread::Apart => None,
        }
    }

    #[cold]
    fn divide(&self) -> Option<Subteams> {
        let (rank, near, leaders) = if self.remote.is_some() {
            (self.rank, &self.members, None)
        } else {
            let hosts = self.hosts()?;
            let leaders = (hosts.local_rank == 0).then(|| self.subteam(Purpose::Leaders, hosts.mine, &hosts.leaders));
            (hosts.local_rank, &hosts.locals, leaders)
        };
        let [inward, outward] = [Purpose::Inward, Purpose::Outward].map(|purpose| self.subteam(purpose, rank, near));
        Some(Subteams { inward, leaders, outward })
    }

    fn subteam(&self, purpose: Purpose, rank: usize, members: &Members) -> Rc<Self> {
        Self::new(self.engine.clone(), derive_context(self.context, [purpose as u64]), rank, members.clone(), None)
    }
}

impl Subteams {
    #[inline(never)]
    fn call(&self) -> Box<Phases> {
        let leaders = self.leaders.as_ref().map(Team::call);
        Box::new(Phases { inward: self.inward.call(), leaders, outward: self.outward.call() })
    }
}
