//! What libfabric and UCX share: framing, order, buffers, leaving and waking. Each of them is only a [`Device`].
//!
//! Frames are copied into packets, which leave at once unless the device is busy or they are part of a burst.
//! Unless packets are large, a long message is no frame: its sender exposes it, and its receiver reads it.

pub mod bindings;
pub mod device;
pub mod export;
mod leave;
mod link;
pub mod pool;
mod waker;

use crate::burst::{Bursts, LEADING_BY_CARD, LEADING_BY_KERNEL};
use crate::contract::{Cursor, DirectBytes, Fault, Handle, Header, OnFault, Peer, Sent, Sink, panic_on_fault};
use crate::tcp::wire::{self, HEAD, Mark};
use device::{Device, Event, Facts, Remote, Start, Ticket};
use link::{Label, Links, Packet};
use pool::Pool;
use rampion_base::settings::{Settings, Transport};
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_datatype::Buffer;
use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::ptr::slice_from_raw_parts;
use std::sync::Arc;
use std::time::{Duration, Instant};
use waker::Waker;

/// A frame up to this long is taken whether or not its peer answers.
const WAITING_BYTES: usize = 64 << 10;
/// How much may be under way to one peer,
const WINDOW_BYTES: usize = 1 << 20;
const WINDOW_PACKETS: usize = 64;
/// until so much is under way to all. Each may then have two packets.
const TOTAL_BYTES: usize = 8 << 20;
const TOTAL_PACKETS: usize = 256;

struct Read {
    from: Peer,
    token: u32,
    handle: Handle,
    target: *mut [u8],
}

pub struct Fabric {
    kind: Transport,
    /// Dropped before the pool.
    device: Box<dyn Device>,
    pool: Pool,
    packet_bytes: usize,
    /// How many full packets may wait for one peer.
    most_waiting: usize,
    me: Peer,
    /// Comes from the job's key, and tells its packets from strays.
    stamp: u64,
    size: u32,
    address_of: Box<dyn Fn(Peer) -> Vec<u8>>,
    links: Links,
    /// The packets, to all peers, whose sends have not completed.
    in_flight: usize,
    /// The peers that may have packets waiting.
    backlogged: VecDeque<Peer>,
    bursts: Bursts,
    /// Those that the device has not taken yet.
    reads: VecDeque<Read>,
    /// Of what has been exported, by name. There is none for memory that the device has refused.
    keys: HashMap<u64, Option<Vec<u8>>>,
    direct_bytes: DirectBytes,
    waker: Waker,
    on_fault: OnFault,
    patience: Duration,
    next_audit: Instant,
    leaving: bool,
    /// The rank has left. The library is not called, as the process may be running its destructors.
    dormant: bool,
}

impl Fabric {
    /// `address_of` finds the device of any of the job's `size` ranks.
    pub fn new(
        kind: Transport,
        device: Box<dyn Device>,
        settings: &Settings,
        job_key: &[u8; 32],
        me: Peer,
        size: u32,
        address_of: impl Fn(Peer) -> Vec<u8> + 'static,
    ) -> Result<Self> {
        let mut waker = Waker::new(device.wait_descriptor()).or_fail(ErrorClass::Other, "cannot create a timer")?;
        waker.start();
        let &Facts { packet_bytes, wraps_sockets, .. } = device.facts();
        Ok(Self {
            kind,
            packet_bytes,
            most_waiting: WAITING_BYTES / (packet_bytes - size_of::<Label>()) + 1,
            bursts: Bursts::new(if wraps_sockets { LEADING_BY_KERNEL } else { LEADING_BY_CARD }),
            device,
            pool: Pool::default(),
            me,
            stamp: bytemuck::pod_read_unaligned(&blake3::derive_key("rampion fabric stamp", job_key)[..8]),
            links: Links::default(),
            size,
            address_of: Box::new(address_of),
            in_flight: 0,
            backlogged: VecDeque::new(),
            reads: VecDeque::new(),
            keys: HashMap::new(),
            direct_bytes: DirectBytes::default(),
            waker,
            on_fault: panic_on_fault(),
            patience: crate::contract::patience(settings),
            next_audit: Instant::now(),
            leaving: false,
            dormant: false,
        })
    }

    pub fn kind(&self) -> Transport {
        self.kind
    }

    pub fn set_on_fault(&mut self, on_fault: OnFault) {
        self.on_fault = on_fault;
    }

    pub fn wake_source(&self) -> Arc<OwnedFd> {
        self.waker.source()
    }

    pub fn direct_bytes(&self) -> DirectBytes {
        self.direct_bytes
    }

    #[inline]
    pub fn withholds(&self) -> bool {
        !self.bursts.withheld.is_empty()
    }

    /// Sends the bursts. It is `late` if the program left them for the helper thread to notice.
    #[inline]
    pub fn flush(&mut self, late: bool) {
        self.bursts.end(late);
        while let Some(peer) = self.bursts.withheld.pop() {
            self.post(peer);
        }
    }

    /// The cursor counts the bytes taken, with the frame's head.
    #[inline(always)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        self.waker.stir();
        self.before_frame(to);
        loop {
            let link = self.links.to(to);
            if !link.has_room(self.packet_bytes) && link.waiting.len() > self.most_waiting {
                if cursor.0 > 0 {
                    link.marks_due.get_or_insert_default();
                }
                return Sent::Retry;
            }
            let (head, offset) = if cursor.0 == 0 { (HEAD, 0) } else { (0, cursor.0 - HEAD) };
            let Some((room, len)) = self.append(to, head + payload.len() - offset) else { return Sent::Done };
            // SAFETY: the range lies within the payload, and `append` never gives less room than a head needs.
            unsafe {
                if head > 0 {
                    room.cast::<[u8; HEAD]>().write(wire::encode(header, payload.len()));
                }
                if len > head {
                    payload.pack(offset, room.add(head), len - head);
                }
            }
            cursor.0 += len;
            if cursor.0 == HEAD + payload.len() {
                break;
            }
            self.post(to);
        }
        self.post_or_withhold(to);
        if let Some(marks) = self.links.to(to).marks_due.take() {
            marks.into_iter().for_each(|mark| self.mark(to, mark));
        }
        Sent::Done
    }

    #[inline]
    fn post_or_withhold(&mut self, to: Peer) {
        let link = self.links.to(to);
        if self.bursts.includes_next(&mut link.burst) && link.has_room(self.packet_bytes) {
            return self.bursts.withhold(to, &mut link.burst);
        }
        self.post(to);
        self.bursts.note_write(&mut self.links.to(to).burst);
    }

    /// Lengthens the stream by up to `wanted` bytes, which the caller fills in. A link that has ended gives none.
    #[inline(always)]
    fn append(&mut self, to: Peer, wanted: usize) -> Option<(*mut u8, usize)> {
        let link = self.links.to(to);
        if !link.has_room(self.packet_bytes) && !link.ended {
            let slot = match self.pool.take(&mut *self.device) {
                Ok(slot) => slot,
                Err(reason) => {
                    self.fail(&reason);
                    return None;
                }
            };
            let label = Label { stamp: self.stamp, sender: self.me.0, number: link.packets_made };
            // SAFETY: the slot is ours, aligned, and longer than a label.
            unsafe { self.pool.locate(slot).0.cast::<Label>().write(label) };
            link.packets_made = link.packets_made.wrapping_add(1);
            link.waiting.push_back(Packet { slot, len: size_of::<Label>(), confirm: false });
        }
        let packet = link.waiting.back_mut()?;
        let (room, len) = (self.pool.locate(packet.slot).0.wrapping_add(packet.len), self.packet_bytes - packet.len);
        packet.len += wanted.min(len);
        Some((room, wanted.min(len)))
    }

    #[inline(always)]
    fn remote(&mut self, peer: Peer) -> Option<Remote> {
        self.links.to(peer).remote.or_else(|| self.connect(peer))
    }

    #[cold]
    fn connect(&mut self, peer: Peer) -> Option<Remote> {
        let link = self.links.to(peer);
        if !link.ended {
            match self.device.connect(&(self.address_of)(peer)) {
                Ok(remote) => link.remote = Some(remote),
                Err(reason) => self.lose(peer, &reason),
            }
        }
        self.links.to(peer).remote
    }

    /// Gives the device the waiting packets that it will take.
    fn post(&mut self, to: Peer) {
        let Some(remote) = self.remote(to) else { return };
        let link = self.links.to(to);
        while let Some(&Packet { slot, len, confirm }) = link.waiting.front() {
            let fills =
                |count: usize, packets: usize, bytes: usize| count >= packets || count * self.packet_bytes >= bytes;
            if fills(link.in_flight, WINDOW_PACKETS, WINDOW_BYTES)
                || (link.in_flight >= 2 && fills(self.in_flight, TOTAL_PACKETS, TOTAL_BYTES))
            {
                break;
            }
            let ((start, descriptor), ticket) = (self.pool.locate(slot), Ticket::Send { to: to.0, slot });
            // SAFETY: the slot is in that descriptor's chunk, and is not given back before the send completes.
            match unsafe { self.device.send(remote, slice_from_raw_parts(start, len), descriptor, ticket, confirm) } {
                Ok(Start::Done) => self.pool.give_back(slot),
                Ok(Start::Posted) => (link.in_flight, self.in_flight) = (link.in_flight + 1, self.in_flight + 1),
                Ok(Start::Busy) => break,
                Err(reason) => return self.lose(to, &reason),
            }
            link.waiting.pop_front();
            link.stalls = 0;
        }
        if !link.waiting.is_empty() && !std::mem::replace(&mut link.listed, true) {
            self.backlogged.push_back(to);
        }
    }

    fn name_of(&self, token: u32) -> u64 {
        u64::from(self.me.0) << 32 | u64::from(token)
    }

    /// # Safety
    /// As for [`Transports::expose`](crate::Transports::expose).
    pub unsafe fn expose(&mut self, to: Peer, token: u32, data: *const [u8]) -> Option<Handle> {
        if !self.device.facts().reads_pay {
            return None;
        }
        let (remote, name) = (self.remote(to)?, self.name_of(token));
        // SAFETY: the caller's promise.
        unsafe { self.device.expose(remote, name, data) }
    }

    pub fn conceal(&mut self, token: u32) {
        self.device.conceal(self.name_of(token));
    }

    /// # Safety
    /// As for [`Transports::read`](crate::Transports::read).
    pub unsafe fn read(&mut self, from: Peer, token: u32, handle: Handle, target: *mut [u8]) {
        self.waker.stir();
        self.reads.push_back(Read { from, token, handle, target });
    }

    /// Returns whether any is over.
    fn start_reads(&mut self, sink: &mut impl Sink) -> bool {
        let mut ended = false;
        for _ in 0..self.reads.len() {
            let read @ Read { from, token, handle, target } = self.reads.pop_front().expect("they were counted");
            let Some(remote) = self.remote(from) else { continue };
            let ticket = Ticket::Read { from: from.0, token, len: target.len() };
            // SAFETY: `read`'s caller keeps the target writable.
            match unsafe { self.device.read(remote, handle, target, ticket) } {
                Ok(Start::Posted) => {}
                Ok(Start::Busy) => self.reads.push_back(read),
                outcome => {
                    self.direct_bytes.read += if outcome.is_ok() { target.len() as u64 } else { 0 };
                    sink.read_ended(from, token, outcome.is_ok());
                    ended = true;
                }
            }
        }
        ended
    }

    /// A `thorough` poll that finds nothing prepares the wake source for a sleep.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink, now: Instant, thorough: bool) -> bool {
        if self.dormant {
            return false;
        }
        let moved = (!self.reads.is_empty() && self.start_reads(sink)) | self.take_events(sink);
        for _ in 0..self.backlogged.len() {
            let peer = self.backlogged.pop_front().expect("they were counted");
            self.links.to(peer).listed = false;
            self.post(peer);
        }
        if now >= self.next_audit {
            self.audit(now);
        }
        if self.leaving && self.is_settled() {
            self.dormant = true;
            self.waker.stop();
        } else if thorough && !moved {
            // No descriptor announces that a busy device has room again.
            self.waker.rest(self.device.arm() && self.backlogged.is_empty() && self.reads.is_empty());
        } else {
            self.waker.stir();
        }
        moved
    }

    #[inline(always)]
    fn take_events(&mut self, sink: &mut impl Sink) -> bool {
        let (mut moved, mut marked, mut failures) = (false, Vec::new(), Vec::new());
        self.device.poll(&mut |event| match event {
            Event::Packet(packet) => {
                let ours = |(label, _): &(Label, _)| label.stamp == self.stamp && label.sender < self.size;
                let Some((label, bytes)) = Label::split(packet).filter(ours) else { return };
                let (from, link) = (Peer(label.sender), self.links.to(Peer(label.sender)));
                if link.receive(label, bytes, sink).is_err() {
                    failures.push((Some(from), "it sent a malformed frame".to_owned()));
                }
                if !link.decoder.marks.is_empty() {
                    marked.extend(link.decoder.marks.drain(..).map(|mark| (from, mark)));
                }
                moved = true;
            }
            Event::Completion(Ticket::Send { to, slot }, outcome) => {
                let link = self.links.to(Peer(to));
                (link.in_flight, self.in_flight, link.stalls) = (link.in_flight - 1, self.in_flight - 1, 0);
                self.pool.give_back(slot);
                failures.extend(outcome.err().map(|reason| (Some(Peer(to)), reason)));
            }
            Event::Completion(Ticket::Read { from, token, len }, outcome) => {
                self.direct_bytes.read += if outcome.is_ok() { len as u64 } else { 0 };
                sink.read_ended(Peer(from), token, outcome.is_ok());
                moved = true;
            }
            Event::Completion(Ticket::Access { owner, token }, outcome) => {
                sink.access_ended(token, outcome.is_ok());
                failures.extend(outcome.err().map(|reason| (Some(Peer(owner)), reason)));
                moved = true;
            }
            Event::Failure(reason) => failures.push((None, reason)),
        });
        if !(marked.is_empty() && failures.is_empty()) {
            self.follow_up(marked, failures);
        }
        moved
    }

    /// What had to wait for the end of a poll.
    #[cold]
    fn follow_up(&mut self, marked: Vec<(Peer, Mark)>, failures: Vec<(Option<Peer>, String)>) {
        marked.into_iter().for_each(|(from, mark)| self.on_mark(from, mark));
        for (peer, reason) in failures {
            match peer {
                Some(peer) => self.lose(peer, &reason),
                // A packet may have chased a peer that was exiting.
                None if self.links.iter().any(|link| link.departed) => {}
                None => self.fail(&reason),
            }
        }
    }

    #[cold]
    fn lose(&mut self, peer: Peer, reason: &str) {
        let link = self.links.to(peer);
        link.waiting.drain(..).for_each(|packet| self.pool.give_back(packet.slot));
        if !std::mem::replace(&mut link.ended, true) && !link.departed {
            (self.on_fault)(Fault::Lost(peer, self.describe(reason)));
        }
    }

    #[cold]
    fn fail(&self, reason: &str) {
        (self.on_fault)(Fault::Local(error!(Other, "{}", self.describe(reason))));
    }

    fn describe(&self, reason: &str) -> String {
        format!("{} ({}): {reason}", self.kind.name(), self.device.facts().driver.name)
    }
}
