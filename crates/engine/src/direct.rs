//! Long messages on one host, copied once, straight from the sender's memory to the receiver's.
//!
//! The receiver invites the sender to write one half while it reads the other. If the sender is busy elsewhere, the
//! receiver takes that half too, so a transfer never waits for a sender that computes. Whatever cannot be copied is
//! streamed, and so is private memory where that is quicker.

use crate::exchange::Exchange;
use crate::frame::{EAGER_LIMIT, Invitation, Kind, Offer};
use crate::freshness::LONGEST_CACHED;
use crate::link::Payload;
use crate::operation::Stage;
use crate::receive::Awaited;
use rampion_datatype::Buffer;
use rampion_transport::{Direction, Neighbour, Neighbours, Peer, Place, Term, Transports};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// The shortest message that is copied directly out of mapped memory, or out of the receiver's own.
pub const SHORTEST_LENT: usize = 4097;
/// The shortest that is worth a system call.
const SHORTEST_BY_KERNEL: usize = EAGER_LIMIT + 1;

/// About what a copy by the kernel costs before its first byte.
const GRACE: Duration = Duration::from_micros(2);

/// Valgrind would take what another process writes for uninitialised.
static UNDER_VALGRIND: LazyLock<bool> =
    LazyLock::new(|| std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload")));

pub enum Copy {
    Fetch { from: Peer, token: u32, offer: Offer, on_loan: bool },
    Assist { token: u32, invitation: Invitation },
    Read { from: Peer, token: u32, offer: Offer },
    Conceal { to: Peer, token: u32 },
}

impl Exchange {
    /// Where a receiver can copy `data` from, if that is the quickest way. Each refusal shortens a spell.
    pub fn lend(&mut self, transports: &Transports, to: Peer, data: &Buffer) -> Option<Place> {
        let (neighbours, receiver) = (transports.neighbours(), transports.neighbours().find(to)?);
        if receiver == neighbours.me() {
            return data.contiguous().filter(|_| data.len() >= SHORTEST_LENT).map(|start| Place::private(start));
        }
        // Waiting for the receiver's answer would cost a turn on the core, which is more than a copy does.
        let shortest = if neighbours.crowded() { SHORTEST_BY_KERNEL } else { SHORTEST_LENT };
        let start = data.contiguous().filter(|_| data.len() >= shortest)?;
        let mut place = neighbours.place(start, data.len());
        if let (true, spell @ 1..) = (place.is_mapped() && data.len() <= LONGEST_CACHED, &mut self.links.to(to).spell) {
            (place, *spell) = (Place::private(start), *spell - 1);
        }
        Some(place).filter(|place| place.is_mapped() || data.len() >= SHORTEST_BY_KERNEL)
    }

    pub fn copy(&mut self, transports: &mut Transports, copy: Copy) {
        match copy {
            Copy::Fetch { from, token, offer, on_loan } => self.fetch(transports, from, token, offer, on_loan),
            Copy::Assist { token, invitation } => self.assist(transports, token, invitation),
            Copy::Read { from, token, offer } => self.read(transports, from, token, offer),
            Copy::Conceal { to, token } => transports.conceal(to, token),
        }
    }

    fn fetch(&mut self, transports: &mut Transports, from: Peer, token: u32, offer: Offer, on_loan: bool) {
        // A withdrawn loan's data may have overtaken this copy.
        let Some(&Awaited { id, .. }) = self.awaited.get(&(from, token)) else { return };
        let neighbours = transports.neighbours().clone();
        let Some(sender) = neighbours.find(from) else { return self.answer(from, Kind::Stream, token) };
        let still_lent = || neighbours.still_lent(sender, offer.epoch, if on_loan { Term::Short } else { Term::Long });
        if sender == neighbours.me() && !still_lent() {
            return self.answer(from, Kind::Stream, token);
        }
        let buffer = self.operations[id].buffer.clone();
        let len = buffer.len().min(offer.length as usize);
        let has_two_cores = !neighbours.crowded() && sender != neighbours.me();
        if has_two_cores && offer.place.is_mapped() {
            let probe = || neighbours.extra_time_per_line(sender, offer.place, &buffer, len);
            if let Some(spell) = self.links.to(from).freshness.note(offer.place, len, probe) {
                self.post(transports, from, Kind::Spell.about(spell), Payload::NONE);
            }
        } else if has_two_cores && turns_attentive(&neighbours, sender) {
            // Two copies on two cores beat the kernel, which must pin each page.
            return self.answer(from, Kind::Stream, token);
        }
        let read = |offset: usize, len: usize| {
            // SAFETY: a read, of another process's memory or of ours that is still lent.
            unsafe { neighbours.copy(Direction::Read, sender, offer.place.plus(offset), &buffer, offset, len) }.is_ok()
        };
        let (mut whole, mut assisted) = (true, false);
        let target = buffer.contiguous().filter(|_| has_two_cores && len > EAGER_LIMIT && !on_loan && !*UNDER_VALGRIND);
        match target.and_then(|target| share(&neighbours, sender, offer.place, neighbours.place(target, len), len)) {
            None => whole = read(0, len),
            Some(invitation) => {
                self.post(transports, from, Kind::Invite.about(token), Payload::control(invitation));
                let (theirs, count) = (invitation.offset as usize, invitation.len as usize);
                whole &= read(if theirs == 0 { count } else { 0 }, len - count);
                assisted = !neighbours.take_invitation(neighbours.me(), invitation.number);
                whole = whole && (assisted || read(theirs, count));
            }
        }
        if assisted {
            self.operations[id].stage = Stage::Assisted;
        }
        if !whole || !still_lent() {
            return self.answer(from, Kind::Stream, token);
        }
        self.post(transports, from, Kind::Received.about(token), Payload::NONE);
        if assisted {
            self.awaited.insert((from, token), Awaited { id, assisted });
        } else {
            self.awaited.remove(&(from, token));
            self.complete(id);
        }
    }

    fn assist(&mut self, transports: &mut Transports, token: u32, invitation: Invitation) {
        let Some(&offered) = self.offered.get(&token) else { return };
        let Some(receiver) = transports.neighbours().find(offered.to) else { return };
        let neighbours = transports.neighbours();
        let able = invitation.place.is_mapped() || neighbours.reaches(receiver);
        if !(able && neighbours.take_invitation(receiver, invitation.number)) {
            return;
        }
        let (offset, len) = (invitation.offset as usize, invitation.len as usize);
        let (place, data) = (invitation.place.plus(offset), &self.operations[offered.id].buffer);
        // SAFETY: the invitation lends this range, and its receive cannot complete before we answer.
        if unsafe { neighbours.copy(Direction::Write, receiver, place, data, offset, len) }.is_err() {
            return self.stream(token);
        }
        self.post(transports, offered.to, Kind::Helped.about(token), Payload::NONE);
    }
}

/// A sender that has just made its offer may be about to wait for it.
fn turns_attentive(neighbours: &Neighbours, sender: Neighbour) -> bool {
    let started = Instant::now();
    while !neighbours.is_attentive(sender) && started.elapsed() < GRACE {}
    neighbours.is_attentive(sender)
}

/// The part of a copy to invite the sender to do, if it can.
fn share(neighbours: &Neighbours, sender: Neighbour, source: Place, target: Place, len: usize) -> Option<Invitation> {
    // Each rank of a pair keeps to the same half in both directions, which may still be in its cache.
    let middle = (len / 2).next_multiple_of(4096) as u64;
    let (offset, len) = if sender < neighbours.me() { (0, middle) } else { (middle, len as u64 - middle) };
    let is_reachable = source.is_mapped() || neighbours.reaches(sender);
    is_reachable.then(|| Invitation { number: neighbours.invite(), place: target, offset, len })
}

#[test]
fn mapped_memory_is_lent_again_once_a_spell_is_over() {
    use rampion_transport::{Sink, sim::Simulation};
    let (_network, ranks) = Simulation::with_crowding(&[0, 0], None, false);
    let (mut exchange, block) = (Exchange::default(), ranks[0].neighbours().allocate(1 << 20).unwrap());
    exchange.begin(Peer(1), Kind::Spell.about(2), 0, &[]);
    // SAFETY: the block outlives the buffers.
    let lend = |len| exchange.lend(&ranks[0], Peer(1), &unsafe { Buffer::from_bytes(block.start(), len) });
    let lent = [8192, 1 << 20, 8192].map(lend);
    assert_eq!(lent, [None, Some(Place::private(block.start())), Some(block.place())]);
}
