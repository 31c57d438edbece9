//! Leaving, and noticing a peer that no longer answers.
//!
//! An exit drops what the device has not delivered, so a rank stays until each peer has answered that it has read
//! everything. No device says that a peer has exited, so one that has left is not waited for long.

use super::Fabric;
use crate::contract::Peer;
use crate::tcp::wire::{HEAD, Mark};
use std::time::{Duration, Instant};

const AUDIT_INTERVAL: Duration = Duration::from_millis(250);
/// How many audits a peer that has left is waited for.
const LINGER: u32 = 8;

impl Fabric {
    pub fn set_leaving(&mut self, leaving: bool) {
        self.leaving = leaving;
        if std::mem::take(&mut self.dormant) {
            self.waker.start();
        }
        self.waker.stir();
        for peer in if leaving { self.links.used.clone() } else { Vec::new() } {
            let link = self.links.to(peer);
            if !link.told && !link.settled {
                link.told = true;
                link.farewells_awaited += 1;
                self.mark(peer, Mark::Leaving);
            }
        }
    }

    /// A peer hears that this rank is back only with the next frame for it, as it may have exited without a word.
    #[inline]
    pub(super) fn before_frame(&mut self, to: Peer) {
        let link = self.links.to(to);
        link.settled = false;
        if link.told && !self.leaving {
            link.told = false;
            self.mark(to, Mark::Back);
        }
    }

    pub fn has_left(&self) -> bool {
        self.dormant
    }

    pub(super) fn is_settled(&self) -> bool {
        self.links.iter().all(|link| !link.awaits_peer() || (link.departed && link.stalls >= LINGER))
    }

    pub(super) fn mark(&mut self, to: Peer, mark: Mark) {
        if let Some(due) = &mut self.links.to(to).marks_due {
            return due.push(mark);
        }
        if let Some((room, _)) = self.append(to, HEAD) {
            // SAFETY: `append` never gives less room than a head needs.
            unsafe { room.cast::<[u8; HEAD]>().write(mark.encode()) };
        }
        if let Some(packet) = self.links.to(to).waiting.back_mut() {
            // Nothing answers a farewell, so only the device can say that it has arrived.
            packet.confirm |= mark == Mark::Farewell;
        }
        self.post(to);
    }

    pub(super) fn on_mark(&mut self, from: Peer, mark: Mark) {
        let link = self.links.to(from);
        match mark {
            Mark::Leaving => {
                (link.departed, link.settled) = (true, true);
                self.mark(from, Mark::Farewell);
            }
            Mark::Farewell => link.farewells_awaited = link.farewells_awaited.saturating_sub(1),
            Mark::Back => (link.departed, link.settled) = (false, false),
        }
    }

    /// Counting audits, and not time, keeps a rank that was itself stopped from blaming its peers.
    pub(super) fn audit(&mut self, now: Instant) {
        self.next_audit = now + AUDIT_INTERVAL;
        for index in 0..self.links.used.len() {
            let peer = self.links.used[index];
            let link = self.links.to(peer);
            link.stalls = if link.awaits_peer() { link.stalls.saturating_add(1) } else { 0 };
            if !link.departed && !self.patience.is_zero() && AUDIT_INTERVAL * link.stalls > self.patience {
                let hint = "if the hosts share no such fabric, name another with --transport or -iface";
                self.lose(peer, &format!("no answer in {} s; {hint}", self.patience.as_secs()));
            }
        }
    }
}
