//! Raw Ethernet frames, with no IP, between the hosts of one segment.
//!
//! `link`, with `inbound` and `outbound`, is the protocol, and does no I/O. This file joins it to a socket and a clock.
//! The stream that it carries is TCP's, so frames are encoded the same way. A poll that finds nothing makes no system
//! call, a lone short frame takes one, and a burst shares packets.

mod channel;
mod inbound;
mod interface;
mod link;
mod outbound;
mod packet;
mod roll_call;
mod socket;

pub use roll_call::{Station, convene};

use crate::burst::{Bursts, LEADING_BY_KERNEL};
use crate::by_peer::ByPeer;
use crate::contract::{Appetite, Cursor, Fault, Header, OnFault, Peer, Sent, Sink};
use crate::tcp::wire;
use channel::{Channels, Segment};
use link::TICK;
use outbound::{Outbound, Pool};
use packet::{Head, WINDOW};
use rampion_base::settings::Settings;
use rampion_base::{ErrorClass, OrFail, Result};
use rampion_datatype::Buffer;
use rustix::event::epoll;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use socket::{BATCH, Socket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Acknowledgements go out at the end of a poll, so it must not be long.
const PACKETS_PER_POLL: usize = 32;
const LEAST_GRANT: usize = 4;
/// Time in which this process did not run, as when the job was suspended, is not held against its peers.
const LONGEST_TICK: Duration = Duration::from_millis(100);

pub struct Ethernet {
    socket: Socket,
    timer: OwnedFd,
    /// Watches both.
    epoll: Arc<OwnedFd>,
    channels: Channels,
    pool: Pool,
    patience: Duration,
    on_fault: OnFault,
    /// The peers that ticks attend to. While there are any, the timer is running or has gone off.
    unsettled: Vec<Peer>,
    last_tick: Option<Instant>,
    /// The tick that the timer counts from. Only sleepers need it, so only a thorough poll brings it up to date.
    timer_set_at: Option<Instant>,
    /// Within a poll, it also lists the peers that are owed an answer.
    bursts: Bursts,
}

impl Ethernet {
    fn new(Station { keys, socket, .. }: Station, segment: Segment, settings: &Settings) -> Result<Self> {
        let watch = || -> rustix::io::Result<_> {
            let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
            for source in [socket.as_fd(), timer.as_fd()] {
                epoll::add(&epoll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
            }
            Ok((timer, Arc::new(epoll)))
        };
        let (timer, epoll) = watch().or_fail(ErrorClass::Other, "cannot watch a packet socket")?;
        Ok(Self {
            socket,
            timer,
            epoll,
            pool: Pool::new(segment.packet_bytes),
            channels: Channels { keys, by_peer: ByPeer::default(), segment, leaving: false },
            patience: crate::contract::patience(settings),
            on_fault: crate::contract::panic_on_fault(),
            unsettled: Vec::new(),
            last_tick: None,
            timer_set_at: None,
            bursts: Bursts::new(LEADING_BY_KERNEL),
        })
    }

    /// A job whose ranks all live in this process, each on the interface of that name.
    #[cfg(feature = "sim")]
    pub fn on_interfaces(names: &[String]) -> Result<Vec<Self>> {
        let running = interface::running().or_fail(ErrorClass::Other, "cannot list the interfaces")?;
        let find = |name: &String| running.iter().find(|it| it.name == *name).cloned();
        let interfaces = names.iter().map(find).collect::<Option<Vec<_>>>();
        let interfaces = interfaces.ok_or_else(|| {
            rampion_base::error!(Other, "one of the interfaces {names:?} has gone down; see `ip link`")
        })?;
        let (key, macs) = (rampion_bootstrap::random()?, Vec::from_iter(interfaces.iter().map(|it| it.mac)));
        let open = |(rank, interface): (u32, interface::Interface)| {
            let station = Station::on(vec![interface.clone()], &key, rank);
            let station = station.map_err(|reason| rampion_base::error!(Other, "{reason}"))?;
            let segment = Segment { packet_bytes: interface.mtu, interface, macs: macs.clone() };
            Self::new(station, segment, &Settings::default())
        };
        (0..).zip(interfaces).map(open).collect()
    }

    pub fn set_on_fault(&mut self, on_fault: OnFault) {
        self.on_fault = on_fault;
    }

    /// Readable whenever a poll has something to do, other than to flush.
    pub fn wake_source(&self) -> Arc<OwnedFd> {
        self.epoll.clone()
    }

    /// How many bytes of the stream a packet holds.
    pub fn piece_bytes(&self) -> usize {
        self.channels.segment.packet_bytes - packet::HEAD
    }

    pub fn is_acknowledged(&mut self, to: Peer) -> bool {
        self.channels.to(to).link.outbound.is_empty()
    }

    /// Asks the peer to answer at once, and has the poll that hears it report movement.
    pub fn await_acknowledgement(&mut self, to: Peer) {
        let channel = self.channels.to(to);
        if !std::mem::replace(&mut channel.blocked, true) {
            channel.link.demand_answer();
            self.transmit(to);
        }
    }

    /// Takes a frame with no payload, which leaves with the next one.
    pub fn keep(&mut self, to: Peer, header: &Header, cursor: &mut Cursor) -> Sent {
        self.take(to, header, &Buffer::EMPTY, cursor)
    }

    /// Adds a frame to the stream, and transmits only whole batches.
    #[inline]
    fn take(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        let head = wire::encode(header, payload.len());
        loop {
            let channel = self.channels.to(to);
            if channel.ended {
                return Sent::Done;
            }
            channel.blocked = !append(&mut channel.link.outbound, &mut self.pool, &head, payload, cursor);
            if channel.blocked {
                self.transmit(to);
                return Sent::Retry;
            }
            if cursor.0 == head.len() + payload.len() {
                return Sent::Done;
            }
            if channel.link.outbound.unsent().is_multiple_of(BATCH) {
                self.transmit(to);
            }
        }
    }

    #[inline(never)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        if self.take(to, header, payload, cursor) == Sent::Retry {
            return Sent::Retry;
        }
        let channel = self.channels.to(to);
        let burst = &mut channel.burst;
        if self.bursts.includes_next(burst) && channel.link.outbound.unsent() < BATCH {
            self.bursts.withhold(to, burst);
        } else {
            self.transmit(to);
            self.bursts.note_write(&mut self.channels.to(to).burst);
        }
        Sent::Done
    }

    /// Sends what a link has ready, and sees that it is ticked.
    pub fn transmit(&mut self, peer: Peer) {
        // The peers that are talking share the ring.
        let grant = (self.socket.capacity() / self.unsettled.len().max(1)).clamp(LEAST_GRANT, WINDOW) as u8;
        let channel = self.channels.to(peer);
        if !channel.ended {
            self.socket.send(&channel.destination, channel.link.output(grant));
            self.keep_ticking(peer);
        }
    }

    #[inline]
    fn keep_ticking(&mut self, peer: Peer) {
        let channel = self.channels.to(peer);
        if !channel.is_unsettled && !channel.link.is_settled() {
            channel.is_unsettled = true;
            self.unsettled.push(peer);
            self.last_tick.get_or_insert_with(Instant::now);
            if self.timer_set_at.is_none() {
                self.set_timer();
            }
        }
    }

    /// Starts the timer afresh, or stops it if no link needs it.
    fn set_timer(&mut self) {
        self.timer_set_at = self.last_tick;
        let it_value = self.timer_set_at.map_or(Duration::ZERO, |_| TICK).try_into().expect("a tick is short");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("it is a timer");
    }

    #[inline]
    pub fn withholds(&self) -> bool {
        !self.bursts.withheld.is_empty()
    }

    /// Sends the bursts. It is `late` if the program left them for the helper thread to notice.
    #[inline]
    pub fn flush(&mut self, late: bool) {
        self.bursts.end(late);
        self.transmit_withheld();
    }

    #[inline]
    fn transmit_withheld(&mut self) {
        while let Some(peer) = self.bursts.withheld.pop() {
            self.channels.to(peer).burst.listed = false;
            self.transmit(peer);
        }
    }

    /// Acknowledgements count as movement only if something was waiting for them.
    #[inline(never)]
    pub fn poll(&mut self, sink: &mut impl Sink, now: Instant, thorough: bool) -> bool {
        let mut moved = false;
        for _ in 0..PACKETS_PER_POLL {
            let Some((news, appetite)) = self.receive(sink) else { break };
            moved |= news;
            if appetite == Appetite::Enough {
                break;
            }
        }
        self.transmit_withheld();
        if let Some(elapsed) = self.last_tick.map(|at| now - at).filter(|&elapsed| elapsed >= TICK) {
            moved |= self.tick(elapsed.min(LONGEST_TICK));
        }
        if thorough && self.timer_set_at != self.last_tick {
            self.set_timer();
        }
        moved
    }

    /// Takes a packet if there is one, and says whether it moved anything.
    #[inline]
    fn receive(&mut self, sink: &mut impl Sink) -> Option<(bool, Appetite)> {
        let (mut moved, mut outcome) = (self.channels.leaving, Ok(Appetite::More));
        let sender = self.socket.receive(|packet, _| {
            let (head, piece) = Head::parse(packet)?;
            let (peer, channel) = (Peer(head.from), self.channels.admit(&head)?);
            let freed = channel.link.receive(&head, piece, &mut self.pool, |bytes| {
                moved = true;
                if outcome.is_ok() {
                    outcome = channel.decoder.feed(peer, bytes, sink);
                }
            });
            moved |= freed && channel.blocked;
            if channel.link.has_output() {
                self.bursts.withhold(peer, &mut channel.burst);
            }
            Some(peer)
        })?;
        let Some(peer) = sender else { return Some((false, Appetite::More)) };
        match outcome {
            Ok(_) if self.channels.to(peer).decoder.marks.is_empty() => self.keep_ticking(peer),
            _ => self.lose(peer, "it sent something that is not a message"),
        }
        Some((moved, outcome.unwrap_or(Appetite::More)))
    }

    /// Returns whether a wait may have ended.
    #[inline(never)]
    fn tick(&mut self, elapsed: Duration) -> bool {
        let mut moved = false;
        for index in 0..self.unsettled.len() {
            let peer = self.unsettled[index];
            let link = &mut self.channels.to(peer).link;
            link.tick(elapsed);
            if !self.patience.is_zero() && link.stalled() > self.patience {
                let (name, seconds) = (&self.channels.segment.interface.name, self.patience.as_secs());
                let cause = self.socket.refusal.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
                self.lose(peer, &format!("it has acknowledged nothing sent on {name} for {seconds} s{cause}"));
                moved = true;
            } else if link.has_output() {
                self.transmit(peer);
            }
        }
        self.unsettled.retain(|&peer| {
            let channel = self.channels.to(peer);
            channel.is_unsettled = !channel.ended && !channel.link.is_settled();
            channel.is_unsettled
        });
        self.last_tick = (!self.unsettled.is_empty()).then(Instant::now);
        moved || (self.channels.leaving && self.has_left())
    }

    #[cold]
    fn lose(&mut self, peer: Peer, reason: &str) {
        let channel = self.channels.to(peer);
        channel.link.outbound.abandon(&mut self.pool);
        channel.ended = true;
        if !channel.link.peer_is_leaving() {
            (self.on_fault)(Fault::Lost(peer, format!("Ethernet: {reason}")));
        }
    }

    /// Tells the peers that this rank has talked to that it has finalized, or that it has started again.
    pub fn set_leaving(&mut self, leaving: bool) {
        self.channels.leaving = leaving;
        for peer in Vec::from_iter(self.channels.by_peer.iter().map(|(peer, _)| peer)) {
            self.channels.to(peer).link.set_leaving(leaving);
            self.transmit(peer);
        }
    }

    pub fn has_left(&self) -> bool {
        let mut channels = self.unsettled.iter().filter_map(|&peer| self.channels.by_peer.get(peer));
        channels.all(|channel| channel.ended || channel.link.has_left())
    }
}

/// Adds as much of a frame as fits in one packet. Returns false if the stream has no room.
#[inline]
fn append(stream: &mut Outbound, pool: &mut Pool, head: &[u8], payload: &Buffer, cursor: &mut Cursor) -> bool {
    let Some((packet, room)) = stream.tail(pool) else { return false };
    let rest_of_head = &head[cursor.0.min(head.len())..];
    let from_head = rest_of_head.len().min(room);
    packet.extend_from_slice(&rest_of_head[..from_head]);
    let offset = cursor.0.saturating_sub(head.len());
    let from_payload = (payload.len() - offset).min(room - from_head);
    if from_payload > 0 {
        let space = &mut packet.spare_capacity_mut()[..from_payload];
        // SAFETY: the range is within the payload, which its sender keeps readable, and `pack` fills all of the space.
        unsafe {
            payload.pack(offset, space.as_mut_ptr().cast(), from_payload);
            packet.set_len(packet.len() + from_payload);
        }
    }
    cursor.0 += from_head + from_payload;
    true
}

#[cfg(test)]
mod tests;
