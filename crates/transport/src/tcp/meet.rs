//! Making connections.
//!
//! A dialer tries all of a peer's addresses at once, and commits to the first on which the peer proves itself. When
//! both have committed, the lower name declines the higher's connection. No frame is written before a verdict, so a
//! pair only ever uses one connection.

use super::Tcp;
use super::handshake::{ACCEPT, DECLINE, Handshake, LONGEST_MESSAGE, Step};
use super::link::Connection;
use super::socket::{Socket, Token};
use super::wire::Mark;
use crate::contract::{Fault, Peer};
use rampion_base::error;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use std::collections::BTreeSet;
use std::net::SocketAddr;

/// How many accepted connections may have yet to show the key. The oldest makes way for a new one.
pub const MAX_STRANGERS: usize = 64;
const ACCEPTS_PER_POLL: usize = 16;
/// A peer that is crowded with strangers may drop a genuine connection before its first bytes.
const MAX_REDIALS: u32 = 8;

/// A connection that carries no frames yet.
pub struct Meeting {
    socket: Socket,
    handshake: Handshake,
    /// With none, it was accepted.
    dialled: Option<(Peer, SocketAddr)>,
    /// What to say once the connection is made.
    hello: Option<Vec<u8>>,
}

/// The attempts to reach one peer.
#[derive(Default)]
pub struct Dial {
    meetings: Vec<u64>,
    committed: bool,
    redials: u32,
    failures: Vec<String>,
}

/// The meetings that others began, oldest first.
#[derive(Default)]
pub struct Lobby {
    strangers: BTreeSet<u64>,
    greeted: BTreeSet<u64>,
}

impl Tcp {
    #[cold]
    pub(super) fn dial(&mut self, peer: Peer) {
        self.links.to(peer).connection = Connection::Coming(Dial::default());
        let Some(card) = self.directory.card(peer) else { return self.lose(peer, "its address is not known") };
        for address in self.site.routes_to(&card.site).collect::<Vec<_>>() {
            self.try_address(peer, SocketAddr::new(address, card.port));
        }
        self.review_dial(peer);
    }

    fn dial_of(&mut self, peer: Peer) -> Option<&mut Dial> {
        match &mut self.links.to(peer).connection {
            Connection::Coming(dial) => Some(dial),
            _ => None,
        }
    }

    fn try_address(&mut self, peer: Peer, address: SocketAddr) {
        let (number, directory) = (self.next_meeting(), &self.directory);
        let Some(card) = directory.card(peer) else { return };
        let (handshake, hello) = Handshake::dial(card.key, directory.me, directory.name(peer), self.nonce(number));
        let dialled = Socket::dial(address, self.patience, &self.epoll, Token::Meeting(number));
        match (dialled, self.dial_of(peer)) {
            (Ok(socket), Some(dial)) => {
                dial.meetings.push(number);
                let meeting = Meeting { socket, handshake, dialled: Some((peer, address)), hello: Some(hello) };
                self.meetings.insert(number, meeting);
            }
            (Err(cause @ (Errno::MFILE | Errno::NFILE)), _) => self.run_out(cause),
            (Err(cause), Some(dial)) => dial.failures.push(format!("{address}: {cause}")),
            (_, None) => {}
        }
    }

    /// Gives a peer up if no attempt is left.
    fn review_dial(&mut self, peer: Peer) {
        if let Some(dial) = self.dial_of(peer).filter(|dial| dial.meetings.is_empty()) {
            let reason = match dial.failures.join("; ") {
                none if none.is_empty() => "it has no address that leads away from this host".to_owned(),
                failures => format!("cannot connect to {failures}"),
            };
            self.lose(peer, &reason);
        }
    }

    fn next_meeting(&mut self) -> u64 {
        self.meetings_begun += 1;
        self.meetings_begun
    }

    fn nonce(&self, meeting: u64) -> super::handshake::Nonce {
        let hash = blake3::keyed_hash(&self.seed, &meeting.to_le_bytes());
        std::array::from_fn(|index| hash.as_bytes()[index])
    }

    fn run_out(&self, cause: Errno) {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        (self.on_fault)(Fault::Local(error!(
            Other,
            "cannot open a TCP connection, with {} open: {cause}. Each peer takes a descriptor; raise `ulimit -n` from {limit}",
            self.links.open
        )));
    }

    #[cold]
    pub(super) fn accept(&mut self, listener: usize) {
        for _ in 0..ACCEPTS_PER_POLL {
            let number = self.next_meeting();
            let socket = match self.listeners[listener].accept(self.patience, Token::Meeting(number)) {
                Ok((socket, at)) if !self.filtered || at.is_loopback() || self.site.addresses.contains(&at) => socket,
                Err(Errno::AGAIN) => return,
                // The kernel says so even when nobody is waiting, so leave a repeat to the next poll.
                Err(cause @ (Errno::MFILE | Errno::NFILE)) => return self.make_room(listener, cause),
                _ => continue,
            };
            let handshake = Handshake::listen(self.directory.key, self.directory.me, self.nonce(number));
            self.meetings.insert(number, Meeting { socket, handshake, dialled: None, hello: None });
            self.lobby.strangers.insert(number);
            self.meet(number);
            if self.lobby.strangers.len() > MAX_STRANGERS {
                self.lobby.strangers.pop_first().and_then(|oldest| self.meetings.remove(&oldest));
            }
            if self.lobby.greeted.len() > super::site::MAX_ADDRESSES * self.directory.count() {
                self.lobby.greeted.pop_first().and_then(|oldest| self.meetings.remove(&oldest));
            }
        }
    }

    fn make_room(&mut self, listener: usize, cause: Errno) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let waiting = &mut [PollFd::new(&self.listeners[listener], PollFlags::IN)];
        if poll(waiting, Some(&Timespec::default())) == Ok(1) {
            match self.lobby.strangers.pop_first() {
                Some(oldest) => drop(self.meetings.remove(&oldest)),
                None => self.run_out(cause),
            }
        }
    }

    /// Takes a meeting one step further.
    #[cold]
    pub(super) fn meet(&mut self, number: u64) {
        let Some(meeting) = self.meetings.get_mut(&number) else { return };
        let dialled = meeting.dialled;
        match (meeting.step(number), dialled) {
            (Ok(Step::Wait), _) => {}
            (Ok(Step::Answer(_)), _) => {
                self.lobby.strangers.remove(&number);
                self.lobby.greeted.insert(number);
            }
            (Ok(Step::Commit(_)), Some((peer, _))) => {
                let Some(dial) = self.dial_of(peer) else { return };
                dial.committed = true;
                let others = std::mem::replace(&mut dial.meetings, vec![number]);
                others.iter().filter(|&&other| other != number).for_each(|other| drop(self.meetings.remove(other)));
            }
            (Ok(Step::Introduced(name)), _) => {
                let (peer, mine_wins) = (self.directory.number(name), self.directory.me < name);
                let welcome = match &self.links.to(peer).connection {
                    Connection::Unmade => true,
                    Connection::Coming(dial) => !(dial.committed && mine_wins),
                    Connection::Open(_) | Connection::Ended => false,
                };
                let Some(meeting) = self.adjourn(number) else { return };
                if meeting.say(&[if welcome { ACCEPT } else { DECLINE }]).is_ok() && welcome {
                    self.adopt(peer, meeting.socket);
                }
            }
            (Ok(Step::Accepted), Some((peer, _))) => {
                if let Some(meeting) = self.adjourn(number) {
                    self.adopt(peer, meeting.socket);
                }
            }
            (Err(cause), Some((peer, address))) => {
                self.adjourn(number);
                let Some(dial) = self.dial_of(peer) else { return };
                dial.meetings.retain(|&other| other != number);
                dial.committed = false;
                if matches!(cause, Errno::CONNRESET | Errno::PIPE) && dial.redials < MAX_REDIALS {
                    dial.redials += 1;
                    self.try_address(peer, address);
                } else if cause == Errno::PROTO {
                    dial.failures.push(format!("{address}: something else answers there"));
                } else {
                    dial.failures.push(format!("{address}: {cause}"));
                }
                self.review_dial(peer);
            }
            // A stranger failed, or we were declined and the peer's own connection is on its way.
            _ => drop(self.adjourn(number)),
        }
    }

    fn adjourn(&mut self, number: u64) -> Option<Meeting> {
        self.lobby.strangers.remove(&number);
        self.lobby.greeted.remove(&number);
        self.meetings.remove(&number)
    }

    fn adopt(&mut self, peer: Peer, socket: Socket) {
        let (watched, link) = (socket.watch(Token::Link(peer), false), self.links.to(peer));
        if let Connection::Coming(dial) = std::mem::replace(&mut link.connection, Connection::Open(socket)) {
            dial.meetings.iter().for_each(|number| drop(self.meetings.remove(number)));
        }
        let unannounced = self.leaving && link.farewells_awaited == 0;
        self.links.open += 1;
        self.favour(peer);
        self.on_link(peer, |link| {
            watched.and_then(|()| if unannounced { link.mark(Mark::Leaving) } else { link.flush() })
        });
    }
}

impl Meeting {
    pub fn is_with(&self, peer: Peer) -> bool {
        self.dialled.is_some_and(|(dialled, _)| dialled == peer)
    }

    /// Does the I/O of one step.
    fn step(&mut self, number: u64) -> Result<Step, Errno> {
        if let Some(hello) = self.hello.take() {
            self.say(&hello)?;
            return self.socket.watch(Token::Meeting(number), false).map(|()| Step::Wait);
        }
        let bytes = &mut [0; LONGEST_MESSAGE][..self.handshake.wanted()];
        let step = match net::recv(&self.socket, &mut *bytes, RecvFlags::empty()) {
            Ok((0, _)) => return Err(Errno::CONNRESET),
            Ok((count, _)) => self.handshake.feed(&bytes[..count]),
            Err(Errno::AGAIN) => Step::Wait,
            Err(cause) => return Err(cause),
        };
        match &step {
            Step::Refuse => return Err(Errno::PROTO),
            Step::Answer(message) | Step::Commit(message) => self.say(message)?,
            _ => {}
        }
        Ok(step)
    }

    /// A socket that has carried only a handshake has room for its next message.
    fn say(&self, message: &[u8]) -> Result<(), Errno> {
        let sent = net::send(&self.socket, message, SendFlags::NOSIGNAL)?;
        if sent == message.len() { Ok(()) } else { Err(Errno::NOBUFS) }
    }
}
