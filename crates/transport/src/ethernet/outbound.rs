//! Cuts the stream to one peer into packets, keeps them until they are acknowledged, and paces them.
//!
//! A packet is lost once the peer has seen a later transmission but not it. Silence alone is never taken for loss, as
//! a rank that is merely off its core would then slow its peers down. The congestion window is Reno's.

use super::packet::{FIRST, HEAD, Head, URGENT, WINDOW, is_after};
use std::collections::VecDeque;

const FIRST_WINDOW: usize = 32;
const LEAST_WINDOW: usize = 2;
/// The packets that a stream may hold,
const BACKLOG: usize = WINDOW * 3 / 2;
/// and may hold while all of a rank's streams together have more than `CROWD_BYTES`.
const CROWDED_BACKLOG: usize = 48;
const CROWD_BYTES: usize = 4 << 20;

/// The memory of a rank's packets.
pub struct Pool {
    packet_bytes: usize,
    spare: Vec<Vec<u8>>,
    lent_bytes: usize,
}

impl Pool {
    pub fn new(packet_bytes: usize) -> Self {
        Self { packet_bytes, spare: Vec::new(), lent_bytes: 0 }
    }

    fn lend(&mut self) -> Vec<u8> {
        self.lent_bytes += self.packet_bytes;
        let mut bytes = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(self.packet_bytes));
        bytes.resize(HEAD, 0);
        bytes
    }

    fn take_back(&mut self, bytes: Vec<u8>) {
        self.lent_bytes -= self.packet_bytes;
        if self.spare.len() * self.packet_bytes < CROWD_BYTES {
            self.spare.push(bytes);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Not yet sent, or lost.
    Waiting,
    /// Sent with this stamp.
    Flying(u32),
    /// The peer has it, but lacks an earlier one.
    Arrived,
}

struct Packet {
    bytes: Vec<u8>,
    state: State,
}

pub struct Outbound {
    queue: VecDeque<Packet>,
    /// The sequence number of the queue's front.
    first: u32,
    /// How many at the front have been sent at least once,
    sent: usize,
    /// and how many of those are flying, and lost.
    flying: usize,
    lost: usize,
    window: usize,
    /// The window doubles each round trip up to here, and then grows by one.
    threshold: usize,
    acknowledged_in_round: usize,
    /// The window has already been halved for losses up to this stamp.
    recovery: Option<u32>,
    grant: usize,
    sent_since_urgent: usize,
}

impl Outbound {
    pub fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            first: FIRST,
            sent: 0,
            flying: 0,
            lost: 0,
            window: FIRST_WINDOW,
            threshold: WINDOW,
            acknowledged_in_round: 0,
            recovery: None,
            grant: FIRST_WINDOW,
            sent_since_urgent: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        self.queue.len() - self.sent
    }

    /// The packet to which the stream's next bytes are appended, and how many fit. There is none if the queue is full.
    #[inline]
    pub fn tail(&mut self, pool: &mut Pool) -> Option<(&mut Vec<u8>, usize)> {
        if self.unsent() == 0 || self.queue.back()?.bytes.len() == pool.packet_bytes {
            if self.queue.len() >= if pool.lent_bytes > CROWD_BYTES { CROWDED_BACKLOG } else { BACKLOG } {
                return None;
            }
            self.queue.push_back(Packet { bytes: pool.lend(), state: State::Waiting });
        }
        let bytes = &mut self.queue.back_mut()?.bytes;
        let room = pool.packet_bytes - bytes.len();
        Some((bytes, room))
    }

    #[inline]
    fn limit(&self) -> usize {
        self.window.min(self.grant)
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        self.flying < self.limit() && (self.lost > 0 || self.sent < self.queue.len().min(WINDOW))
    }

    /// Readies the next packet, which `can_send` has promised, and returns its index for [`Self::packet`].
    #[inline]
    pub fn launch(&mut self, mut head: Head) -> usize {
        let index = if self.lost > 0 {
            self.lost -= 1;
            head.flags |= URGENT;
            self.queue.iter().position(|packet| packet.state == State::Waiting).expect("a packet is lost")
        } else {
            self.sent += 1;
            self.sent - 1
        };
        self.flying += 1;
        // Four answers a window keep it open. A lone message's answer rides on the reply.
        self.sent_since_urgent += 1;
        if 4 * self.sent_since_urgent >= self.limit() {
            self.sent_since_urgent = 0;
            head.flags |= URGENT;
        }
        let packet = &mut self.queue[index];
        (head.sequence, head.length) = (self.first.wrapping_add(index as u32), (packet.bytes.len() - HEAD) as u16);
        head.write(&mut packet.bytes);
        packet.state = State::Flying(head.stamp);
        index
    }

    #[inline]
    pub fn packet(&self, index: usize) -> &[u8] {
        &self.queue[index].bytes
    }

    /// Takes the peer's word on what has arrived, and returns whether the queue is shorter for it. What is still
    /// missing was lost if its stamp is before `horizon`. `stamp` is the latest that has been used.
    #[inline]
    pub fn acknowledge(&mut self, head: &Head, horizon: u32, stamp: u32, pool: &mut Pool) -> bool {
        let count = head.expected.wrapping_sub(self.first) as usize;
        if count > self.sent {
            return false;
        }
        for packet in self.queue.drain(..count) {
            self.flying -= usize::from(matches!(packet.state, State::Flying(_)));
            self.lost -= usize::from(packet.state == State::Waiting);
            pool.take_back(packet.bytes);
        }
        (self.first, self.sent, self.grant) = (head.expected, self.sent - count, usize::from(head.grant).max(1));
        self.sent_since_urgent = self.sent_since_urgent.min(self.sent);
        self.recovery = self.recovery.filter(|&until| !is_after(head.echo, until));
        if self.recovery.is_none() {
            self.widen(count);
        }
        self.find_losses(head.ahead, horizon, stamp);
        count > 0
    }

    #[inline]
    fn widen(&mut self, acknowledged: usize) {
        if self.window < self.threshold {
            self.window = (self.window + acknowledged).min(self.threshold);
        } else if self.window < WINDOW {
            self.acknowledged_in_round += acknowledged;
            if self.acknowledged_in_round >= self.window {
                (self.window, self.acknowledged_in_round) = (self.window + 1, 0);
            }
        }
    }

    #[inline]
    fn find_losses(&mut self, ahead: u128, horizon: u32, stamp: u32) {
        // The front is what the peer says that it lacks, whatever its first bit claims.
        let ahead = ahead & !1;
        for (index, packet) in self.queue.range_mut(..self.sent).enumerate() {
            match (packet.state, ahead >> index & 1 == 1) {
                (State::Flying(_), true) => (packet.state, self.flying) = (State::Arrived, self.flying - 1),
                (State::Waiting, true) => (packet.state, self.lost) = (State::Arrived, self.lost - 1),
                (State::Flying(sent), false) if is_after(horizon, sent) => {
                    (packet.state, self.flying, self.lost) = (State::Waiting, self.flying - 1, self.lost + 1);
                    if self.recovery.is_none() {
                        self.window = (self.window / 2).max(LEAST_WINDOW);
                        (self.threshold, self.recovery) = (self.window, Some(stamp));
                    }
                }
                _ => {}
            }
        }
    }

    /// Forgets all packets.
    pub fn abandon(&mut self, pool: &mut Pool) {
        std::mem::replace(self, Self::new()).queue.into_iter().for_each(|packet| pool.take_back(packet.bytes));
    }
}
