//! Long messages on one host, copied once, straight from the sender's memory to the receiver's.
//!
//! The receiver invites the sender to write one half while it reads the other. If the sender is busy elsewhere, the
//! receiver takes that half too, so a transfer never waits for a sender that computes. Whatever cannot be copied
//! this way is streamed, and so is private memory where that is quicker.

use crate::envelope::Envelope;
use crate::exchange::Exchange;
use crate::frame::{EAGER_LIMIT, Invitation, Kind, Offer};
use crate::link::Payload;
use crate::operation::Stage;
use crate::receive::Awaited;
use rampion_datatype::Buffer;
use rampion_transport::{Direction, Neighbour, Neighbours, Peer, Place, Term, Transports};
use std::sync::LazyLock;
use std::time::Instant;

/// The shortest message that is copied directly out of mapped memory.
pub const SHORTEST: usize = 4097;
/// The shortest that is worth a system call.
const SHORTEST_BY_KERNEL: usize = EAGER_LIMIT + 1;

/// Data that a distant core has just written is read no faster than this.
const SLOW_BYTES_PER_NANOSECOND: usize = 10;
const STREAMS_PER_TRIAL: u8 = 64;

/// Valgrind would take what another process writes for uninitialised.
static UNDER_VALGRIND: LazyLock<bool> =
    LazyLock::new(|| std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload")));

pub enum Copy {
    Fetch { from: Peer, token: u32, offer: Offer, on_loan: bool },
    Assist { token: u32, invitation: Invitation },
    Read { from: Peer, token: u32, offer: Offer },
    Conceal { to: Peer, token: u32 },
}

/// Where a receiver can copy `data` from, if that is the quickest way.
pub fn lend(neighbours: &Neighbours, to: Peer, data: &Buffer) -> Option<Place> {
    let start = data.contiguous().filter(|_| data.len() >= SHORTEST && neighbours.find(to).is_some())?;
    Some(neighbours.place(start, data.len())).filter(|place| place.is_mapped() || data.len() >= SHORTEST_BY_KERNEL)
}

impl Exchange {
    /// Notes that this rank's memory is about to be copied, and marks its place if it is in huge pages.
    pub fn appraise(&mut self, place: Place, len: usize) -> Place {
        let is_huge = !place.is_mapped() && self.huge_pages.note_copy(place.0 as usize, len);
        if is_huge { place.in_huge_pages() } else { place }
    }

    pub fn copy(&mut self, transports: &mut Transports, copy: Copy) {
        match copy {
            Copy::Fetch { from, token, offer, on_loan } => self.fetch(transports, from, token, offer, on_loan),
            Copy::Assist { token, invitation } => self.assist(transports.neighbours(), token, invitation),
            Copy::Read { from, token, offer } => self.read(transports, from, token, offer),
            Copy::Conceal { to, token } => transports.conceal(to, token),
        }
    }

    fn fetch(&mut self, transports: &mut Transports, from: Peer, token: u32, offer: Offer, on_loan: bool) {
        // A withdrawn loan's data may have overtaken this copy.
        let Some(&Awaited { id, .. }) = self.awaited.get(&(from, token)) else { return };
        let neighbours = transports.neighbours().clone();
        let Some(sender) = neighbours.find(from) else { return self.answer(from, Kind::Stream, token) };
        let has_two_cores = !neighbours.crowded() && sender != neighbours.me();
        let is_far = has_two_cores && transports.is_far(sender);
        let buffer = self.operations[id].buffer.clone();
        let len = buffer.len().min(offer.length as usize);
        let target = buffer.contiguous().filter(|_| len > EAGER_LIMIT);
        let target = target.map(|start| self.appraise(neighbours.place(start, len), len));
        if has_two_cores && self.streaming_is_quicker(from, offer.place, is_far) && neighbours.is_attentive(sender) {
            return self.answer(from, Kind::Stream, token);
        }
        let started = (is_far && offer.place.is_mapped() && !self.offered.is_empty()).then(Instant::now);
        let read = |offset: usize, len: usize| {
            // SAFETY: a read, which the sender's memory cannot be harmed by.
            unsafe { neighbours.copy(Direction::Read, sender, offer.place.plus(offset), &buffer, offset, len) }.is_ok()
        };
        let (mut whole, mut assisted) = (true, false);
        match target.filter(|_| !on_loan).and_then(|target| share(&neighbours, sender, offer.place, target, len)) {
            None => whole = read(0, len),
            Some(invitation) => {
                self.enqueue_frame(from, Kind::Invite.header(Envelope::default(), token), Payload::control(invitation));
                self.flush(transports);
                let (theirs, count) = (invitation.offset as usize, invitation.len as usize);
                whole &= read(if theirs == 0 { count } else { 0 }, len - count);
                assisted = !neighbours.take_invitation(neighbours.me(), invitation.number);
                whole = whole && (assisted || read(theirs, count));
            }
        }
        if assisted {
            self.operations[id].stage = Stage::Assisted;
        }
        if started.is_some_and(|at| at.elapsed().as_nanos() as usize * SLOW_BYTES_PER_NANOSECOND > len) {
            self.links.to(from).slow_to_read = STREAMS_PER_TRIAL;
        }
        if !whole || !neighbours.still_lent(sender, offer.epoch, if on_loan { Term::Short } else { Term::Long }) {
            return self.answer(from, Kind::Stream, token);
        }
        self.answer(from, Kind::Received, token);
        if assisted {
            self.awaited.insert((from, token), Awaited { id, assisted });
        } else {
            self.awaited.remove(&(from, token));
            self.complete(id);
        }
    }

    /// Two copies on two cores beat the kernel, which must pin each page, unless the pages are huge, or the cores are far
    /// apart and can share its one copy. A rank that has offers of its own open has no time for sharing.
    ///
    /// They beat a mapping only where its data is fresh in a distant cache, which shows in how long a read takes.
    fn streaming_is_quicker(&mut self, from: Peer, source: Place, is_far: bool) -> bool {
        if !source.is_mapped() {
            return !source.is_in_huge_pages() && (!is_far || !self.offered.is_empty());
        }
        let slow_to_read = &mut self.links.to(from).slow_to_read;
        std::mem::replace(slow_to_read, slow_to_read.saturating_sub(1)) > 0 && is_far
    }

    fn assist(&mut self, neighbours: &Neighbours, token: u32, invitation: Invitation) {
        let Some(&offered) = self.offered.get(&token) else { return };
        let Some(receiver) = neighbours.find(offered.to) else { return };
        let able = invitation.place.is_mapped() || neighbours.reaches(receiver);
        if !able || !neighbours.take_invitation(receiver, invitation.number) {
            return;
        }
        let (offset, len) = (invitation.offset as usize, invitation.len as usize);
        let (place, data) = (invitation.place.plus(offset), &self.operations[offered.id].buffer);
        // SAFETY: the invitation lends this range, and its receive cannot complete before we answer.
        match unsafe { neighbours.copy(Direction::Write, receiver, place, data, offset, len) } {
            Ok(()) => self.answer(offered.to, Kind::Helped, token),
            Err(_) => self.stream(token),
        }
    }
}

/// The part of a copy to invite the sender to do, if that would be quicker.
fn share(neighbours: &Neighbours, sender: Neighbour, source: Place, target: Place, len: usize) -> Option<Invitation> {
    if neighbours.crowded() || sender == neighbours.me() || *UNDER_VALGRIND {
        return None;
    }
    // Each rank of a pair keeps to the same half in both directions, which may still be in its cache.
    let middle = (len / 2).next_multiple_of(4096) as u64;
    let (offset, len) = if sender < neighbours.me() { (0, middle) } else { (middle, len as u64 - middle) };
    let is_reachable = source.is_mapped() || neighbours.reaches(sender);
    is_reachable.then(|| Invitation { number: neighbours.invite(), place: target, offset, len })
}
