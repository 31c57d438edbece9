//! A reliable stream of bytes each way between two ranks. It does no I/O and reads no clock.
//!
//! There is no handshake: both ends know their first numbers, and every packet carries the proof.
//!
//! A rank may exit when its peer has all its data, and will not wait in vain for an acknowledgement. So it announces
//! that it is leaving until the peer echoes that. The last echo can always be lost, which is why an announcement is
//! given up after [`LINGER`].

use super::inbound::Inbound;
use super::outbound::{Outbound, Pool};
use super::packet::{FIRST, HEAD, Head, IDLE, Keys, LEAVING, Purpose, URGENT, is_after};
use std::time::Duration;

/// How often a link that is not settled must be ticked. It is also the longest that an acknowledgement waits.
pub const TICK: Duration = Duration::from_millis(1);
const FIRST_PROBE: Duration = Duration::from_millis(3);
const LONGEST_PROBE_GAP: Duration = Duration::from_millis(32);
pub const LINGER: Duration = Duration::from_millis(500);
/// How many later transmissions may overtake one that is not lost.
const REORDERING: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Debt {
    None,
    /// An acknowledgement, by the next tick.
    Later,
    Now,
    /// A packet that demands an answer.
    Probe,
}

pub struct Link {
    pub outbound: Outbound,
    inbound: Inbound,
    template: Head,
    /// What the peer's packets must carry.
    pub proof: u64,
    /// The latest stamp used, and the latest seen.
    stamp: u32,
    echo: u32,
    peer_flags: u8,
    debt: Debt,
    /// The stamp of the first probe that is unanswered.
    probe: Option<u32>,
    /// A change to `LEAVING` is unconfirmed, until a stamp after this is echoed.
    announcing: Option<u32>,
    /// How long the peer has been awaited with no progress.
    stalled: Duration,
    next_probe: Duration,
    launched: Vec<usize>,
    bare: [u8; HEAD],
}

impl Link {
    pub fn new(keys: &Keys, peer: u32) -> Self {
        Self {
            outbound: Outbound::new(),
            inbound: Inbound::new(),
            template: keys.head_to(Purpose::Stream, peer),
            proof: keys.proof(Purpose::Stream, peer, keys.me),
            stamp: FIRST,
            echo: FIRST,
            peer_flags: 0,
            debt: Debt::None,
            probe: None,
            announcing: None,
            stalled: Duration::ZERO,
            next_probe: FIRST_PROBE,
            launched: Vec::new(),
            bare: [0; HEAD],
        }
    }

    /// Takes a packet that has the right proof, and returns whether it acknowledged anything.
    #[inline]
    pub fn receive(&mut self, head: &Head, piece: &[u8], pool: &mut Pool, mut deliver: impl FnMut(&[u8])) -> bool {
        if is_after(head.stamp, self.echo) {
            (self.echo, self.peer_flags) = (head.stamp, head.flags);
        }
        if !piece.is_empty() {
            let in_order = self.inbound.accept(head.sequence, piece, &mut deliver);
            self.owe(if in_order && !self.is_leaving() { Debt::Later } else { Debt::Now });
        }
        if head.flags & URGENT != 0 {
            self.owe(Debt::Now);
        }
        let overtaken = head.echo.wrapping_sub(REORDERING);
        let answered = self.probe.take_if(|probe| !is_after(*probe, head.echo));
        let horizon = answered.filter(|&probe| is_after(probe, overtaken)).unwrap_or(overtaken);
        let advanced = self.outbound.acknowledge(head, horizon, self.stamp, pool);
        if advanced && self.is_leaving() && self.outbound.is_empty() {
            // Being told `IDLE` spares the peer its lingering.
            self.owe(Debt::Now);
        }
        self.announcing.take_if(|since| is_after(head.echo, *since));
        if self.peer_needs_nothing() {
            self.announcing = None;
        }
        if advanced || !self.awaits_peer() {
            self.restart_clock();
        }
        advanced
    }

    #[inline]
    fn owe(&mut self, debt: Debt) {
        self.debt = self.debt.max(debt);
    }

    pub fn demand_answer(&mut self) {
        self.owe(Debt::Probe);
    }

    fn restart_clock(&mut self) {
        (self.stalled, self.next_probe) = (Duration::ZERO, FIRST_PROBE);
    }

    #[inline]
    pub fn has_output(&self) -> bool {
        self.debt >= Debt::Now || self.outbound.can_send()
    }

    /// The packets to put on the wire now. The peer is told that it may have `grant` on their way.
    #[inline]
    pub fn output(&mut self, grant: u8) -> impl Iterator<Item = &[u8]> {
        self.launched.clear();
        while self.outbound.can_send() {
            let head = self.next_head(grant);
            self.launched.push(self.outbound.launch(head));
        }
        let bare = self.debt >= Debt::Now;
        if bare {
            self.next_head(grant).write(&mut self.bare);
        }
        self.launched.iter().map(|&index| self.outbound.packet(index)).chain(bare.then_some(&self.bare[..]))
    }

    #[inline]
    fn next_head(&mut self, grant: u8) -> Head {
        self.stamp = self.stamp.wrapping_add(1);
        let mut flags = self.template.flags | if self.outbound.is_empty() { IDLE } else { 0 };
        if std::mem::replace(&mut self.debt, Debt::None) == Debt::Probe {
            self.probe.get_or_insert(self.stamp);
            flags |= URGENT;
        }
        let Inbound { expected, ahead, .. } = self.inbound;
        Head { stamp: self.stamp, echo: self.echo, expected, ahead, grant, flags, ..self.template }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        if self.debt == Debt::Later {
            self.debt = Debt::Now;
        }
        if !self.awaits_peer() {
            return;
        }
        self.stalled += elapsed;
        if self.stalled >= LINGER && self.outbound.is_empty() {
            self.announcing = None;
            self.restart_clock();
        } else if self.stalled >= self.next_probe {
            self.next_probe = self.stalled + self.stalled.min(LONGEST_PROBE_GAP);
            self.debt = Debt::Probe;
        }
    }

    #[inline]
    fn awaits_peer(&self) -> bool {
        !self.outbound.is_empty() || self.announcing.is_some()
    }

    /// Whether ticks have nothing to do.
    pub fn is_settled(&self) -> bool {
        self.debt == Debt::None && !self.awaits_peer()
    }

    /// How long the peer has left data unacknowledged.
    pub fn stalled(&self) -> Duration {
        if self.outbound.is_empty() { Duration::ZERO } else { self.stalled }
    }

    #[inline]
    fn is_leaving(&self) -> bool {
        self.template.flags & LEAVING != 0
    }

    pub fn peer_is_leaving(&self) -> bool {
        self.peer_flags & LEAVING != 0
    }

    #[inline]
    fn peer_needs_nothing(&self) -> bool {
        self.is_leaving() && self.peer_flags & (LEAVING | IDLE) == LEAVING | IDLE
    }

    pub fn set_leaving(&mut self, leaving: bool) {
        if leaving != self.is_leaving() {
            self.template.flags ^= LEAVING;
            self.announcing = (!self.peer_needs_nothing()).then_some(self.stamp);
            self.debt = Debt::Probe;
            self.restart_clock();
        }
    }

    /// A peer that has finalized is not waited for long, as it may have exited.
    pub fn has_left(&self) -> bool {
        self.is_settled() || (self.peer_is_leaving() && self.stalled >= LINGER)
    }
}
