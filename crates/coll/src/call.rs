//! One collective call, and the messages that its algorithm sends.

use crate::stamp::Stamp;
use crate::team::Team;
use rampion_base::{Error, Result, error};
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Transfer};
use smallvec::SmallVec;
use std::cell::Cell;
use std::cmp::Ordering;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

/// How many steps of a pairwise schedule are under way at once: enough to hide latency, too few to flood a receiver.
pub const WINDOW: usize = 32;

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of the team, or on an intercommunicator, of the other side.
    Rank(usize),
    /// On an intercommunicator, this process: `MPI_ROOT`.
    Here,
    /// On an intercommunicator, another process of this side: `MPI_PROC_NULL`.
    Beside,
}

/// A place in the order of a team's collectives, good for one of them.
#[must_use]
pub struct Call {
    pub(crate) team: Rc<Team>,
    pub(crate) sequence: u64,
    /// Present on an intercommunicator, and on a team with [`Hosts`](crate::hosts::Hosts).
    pub(crate) phases: Option<Box<Phases>>,
    /// Whether later calls must let this one go first at the team's board.
    pub(crate) in_line: Cell<bool>,
    pub(crate) stamp: Stamp,
}

/// Calls among the ranks of this host, or of this side of an intercommunicator, before and after their first rank
/// deals with the rest. They are taken with the outer call, so that they too have the same order on every rank.
pub struct Phases {
    pub inward: Call,
    /// On the first rank of each host.
    pub leaders: Option<Call>,
    pub outward: Call,
}

impl Phases {
    fn stamp(&mut self, stamp: Stamp) {
        for call in [&mut self.inward, &mut self.outward].into_iter().chain(&mut self.leaders) {
            call.stamp = stamp;
            call.phases.iter_mut().for_each(|phases| phases.stamp(stamp));
        }
    }
}

/// A rank, and the data that goes to it or comes from it.
pub type Leg = Option<(usize, Buffer)>;

/// No message travels for empty data.
#[inline(always)]
pub fn leg(rank: usize, data: Buffer) -> Leg {
    (!data.is_empty()).then_some((rank, data))
}

impl Call {
    /// Says what the program called, so that a rank which called something else finds out.
    #[inline(always)]
    pub fn stamped(mut self, stamp: Stamp) -> Self {
        self.team.stamped_calls.set(self.sequence + 1);
        self.stamp = stamp;
        if let Some(phases) = &mut self.phases {
            phases.stamp(stamp);
        }
        self
    }

    #[inline(always)]
    pub(crate) fn rank(&self) -> usize {
        self.team.rank()
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.team.size()
    }

    #[inline(always)]
    pub(crate) fn is_inter(&self) -> bool {
        self.team.remote().is_some()
    }

    /// Reduces a number below twice the size to a rank, without dividing.
    #[inline(always)]
    pub(crate) fn wrap(&self, rank: usize) -> usize {
        if rank < self.size() { rank } else { rank - self.size() }
    }

    #[inline(always)]
    pub(crate) fn ahead(&self, distance: usize) -> usize {
        self.wrap(self.rank() + distance)
    }

    #[inline(always)]
    pub(crate) fn behind(&self, distance: usize) -> usize {
        self.wrap(self.rank() + self.size() - distance)
    }

    #[inline(always)]
    fn envelope(&self, source: usize) -> Envelope {
        self.leave_line();
        Envelope { context: self.team.traffic, source: source as i32, tag: self.sequence as i32 & i32::MAX }
    }

    /// Starts a send now. Between two ranks, a call's messages match in order.
    #[inline(always)]
    pub(crate) fn send(&self, to: usize, data: &Buffer) -> Transfer<'_> {
        self.team.engine().sending_stamped(self.team.targets().peer(to), self.envelope(self.rank()), data, self.stamp.0)
    }

    /// Posts a receive now, for a message of exactly the buffer's length.
    #[inline(always)]
    pub(crate) fn receive(&self, from: usize, into: Buffer) -> Receipt<'_> {
        let expected = into.len();
        Receipt { call: self, from, expected, transfer: self.team.engine().receiving(self.envelope(from), into) }
    }

    /// Starts a send and a receive now.
    #[inline(always)]
    pub(crate) fn exchange(&self, give: Leg, take: Leg) -> Exchange<'_> {
        let sending = give.map(|(to, data)| self.send(to, &data));
        Exchange { sending, receipt: take.map(|(from, into)| self.receive(from, into)) }
    }

    /// Runs `count` exchanges in order, `window` of them at once. Unless the window covers them all, the two ends of
    /// each message must belong to steps of the same number.
    pub(crate) async fn exchange_all(&self, count: usize, window: usize, step: impl Fn(usize) -> (Leg, Leg)) -> Result {
        let start = |index| {
            let (give, take) = step(index);
            self.exchange(give, take)
        };
        let mut open = SmallVec::<[_; 4]>::new();
        open.reserve_exact(count.min(window));
        (0..count.min(window)).for_each(|index| open.push(start(index)));
        for (index, slot) in (0..count).zip((0..open.len()).cycle()) {
            (&mut open[slot]).await?;
            if index + open.len() < count {
                open[slot] = start(index + open.len());
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn check_own(&self, sent: usize, expected: usize) -> Result {
        if sent == expected { Ok(()) } else { Err(self.mismatch(self.rank(), sent, expected)) }
    }

    /// This rank's message to itself.
    #[inline(always)]
    pub(crate) fn copy(&self, from: &Buffer, to: &Buffer) -> Result {
        self.check_own(from.len(), to.len())?;
        // SAFETY: a collective's buffers are valid until it ends, and `to` is one that it was given to fill.
        unsafe { to.copy_from(from) };
        Ok(())
    }

    #[cold]
    fn contradiction(&self, from: usize, theirs: Stamp) -> Error {
        let sides = [(self.team.engine().me().0, self.stamp), (self.team.targets().peer(from).0, theirs)];
        error!(NotSame, "{}", Stamp::difference(sides))
    }

    /// Ranks of a subteam would mean nothing to the program, so this names the processes.
    #[cold]
    pub(crate) fn mismatch(&self, from: usize, sent: usize, expected: usize) -> Error {
        let (sender, me) = (self.team.targets().peer(from).0, self.team.engine().me().0);
        let message = format!(
            "counts and datatypes must describe the same amount of data on both sides, but world rank {sender} sent \
             {sent} bytes where world rank {me} expected {expected}"
        );
        match sent.cmp(&expected) {
            Ordering::Greater => error!(Truncate, "{message}"),
            _ => error!(NotSame, "{message}"),
        }
    }
}

impl Root {
    /// The root on an intracommunicator.
    #[inline(always)]
    pub(crate) fn rank(self) -> Result<usize> {
        match self {
            Self::Rank(rank) => Ok(rank),
            _ => Err(error!(Root, "MPI_ROOT and MPI_PROC_NULL can be the root only on an intercommunicator")),
        }
    }
}

/// A receive that is under way.
#[must_use]
pub struct Receipt<'a> {
    call: &'a Call,
    from: usize,
    expected: usize,
    transfer: Transfer<'a>,
}

impl Future for Receipt<'_> {
    type Output = Result;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result> {
        let Some((sent, stamp)) = self.transfer.arrival() else { return Poll::Pending };
        let stamp = Stamp(stamp);
        Pin::new(&mut self.transfer).poll(context).map(|result| match result {
            _ if self.call.stamp.contradicts(stamp) => Err(self.call.contradiction(self.from, stamp)),
            Ok(_) if sent == self.expected => Ok(()),
            Err(failure) if sent <= self.expected => Err(failure),
            _ => Err(self.call.mismatch(self.from, sent, self.expected)),
        })
    }
}

/// A send and a receive that are under way. Either may be absent.
#[must_use]
pub struct Exchange<'a> {
    sending: Option<Transfer<'a>>,
    receipt: Option<Receipt<'a>>,
}

impl Future for Exchange<'_> {
    type Output = Result;

    /// The receive comes first, since after a mismatch the send may never end.
    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result> {
        if let Some(receipt) = &mut self.receipt {
            std::task::ready!(Pin::new(receipt).poll(context))?;
            self.receipt = None;
        }
        self.sending.as_mut().map_or(Poll::Ready(Ok(())), |sending| Pin::new(sending).poll(context).map_ok(drop))
    }
}
