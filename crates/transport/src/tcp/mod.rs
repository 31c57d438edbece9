//! TCP: one connection for each pair that talks, made on first use.
//!
//! A system call costs more than all else here, so a lone frame takes one write, a burst shares a few, and the busiest
//! connections are read without asking epoll first.

mod directory;
mod handshake;
mod link;
mod meet;
mod site;
mod socket;
pub mod wire;

pub use directory::Locator;
pub use site::{Site, network_stack};

use crate::burst::{Burst, Bursts, LEADING_BY_KERNEL};
use crate::by_peer::ByPeer;
use crate::contract::{Cursor, Fault, Header, OnFault, Peer, Sent, Sink};
use directory::{Card, Directory};
use link::{Connection, Link};
use meet::{Lobby, Meeting};
use rampion_base::settings::Settings;
use rampion_base::{ErrorClass, OrFail, Result};
use rampion_datatype::Buffer;
use rustix::event::epoll::{self, EventFlags};
use rustix::io::Errno;
use socket::{Socket, Token};
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wire::Mark;

const SCRATCH_BYTES: usize = 128 << 10;
/// With up to so many connections, each keeps the buffer that a burst has grown.
const WARM_LINKS: usize = 32;
/// The favourites are read directly once they have brought this many deliveries in a row.
const STREAK: u32 = 8;
/// How long the other sockets may then go unheard,
const SWEEP_INTERVAL: Duration = Duration::from_micros(100);
/// and how long if some of them are connections.
const SHORT_SWEEP_INTERVAL: Duration = Duration::from_micros(8);

#[derive(Default)]
struct Links {
    by_peer: ByPeer<Link>,
    open: usize,
}

impl Links {
    #[inline]
    fn to(&mut self, peer: Peer) -> &mut Link {
        self.by_peer.get_or_make(peer, || Link::new(peer))
    }

    fn in_use(&self) -> impl Iterator<Item = (Peer, &Link)> {
        let all = self.by_peer.iter();
        all.filter(|(_, link)| matches!(link.connection, Connection::Coming(_) | Connection::Open(_)))
    }
}

pub struct Tcp {
    directory: Directory,
    site: Site,
    /// Whether the user has ruled some interfaces out.
    filtered: bool,
    patience: Duration,
    on_fault: OnFault,
    epoll: Arc<OwnedFd>,
    listeners: Vec<Socket>,
    /// The port on which other hosts are heard, if they are.
    public_port: Option<u16>,
    /// A port on which this host is heard.
    local_port: Option<u16>,
    meetings: HashMap<u64, Meeting>,
    meetings_begun: u64,
    lobby: Lobby,
    /// The secret from which nonces come.
    seed: [u8; 32],
    links: Links,
    leaving: bool,

    bursts: Bursts,
    scratch: Box<[MaybeUninit<u8>]>,
    /// The last two peers heard from, the latest first.
    favourites: [Option<Peer>; 2],
    streak: u32,
    last_sweep: Instant,
}

impl Tcp {
    pub fn open(site: Site, settings: &Settings, job_key: &[u8; 32], me: Peer, size: u32) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).or_fail(ErrorClass::Other, "cannot watch sockets")?;
        Ok(Self {
            directory: Directory::new(job_key, me.0, size),
            site,
            filtered: !(settings.interface_include.is_empty() && settings.interface_exclude.is_empty()),
            patience: crate::contract::patience(settings),
            on_fault: crate::contract::panic_on_fault(),
            epoll: Arc::new(epoll),
            listeners: Vec::new(),
            public_port: None,
            local_port: None,
            meetings: HashMap::new(),
            meetings_begun: 0,
            lobby: Lobby::default(),
            seed: rampion_bootstrap::random()?,
            links: Links::default(),
            leaving: false,
            bursts: Bursts::new(LEADING_BY_KERNEL),
            scratch: Box::new_uninit_slice(SCRATCH_BYTES),
            favourites: [None; 2],
            streak: 0,
            last_sweep: Instant::now(),
        })
    }

    /// Returns the port. Only a public one can be reached from other hosts.
    pub fn listen(&mut self, public: bool) -> Result<u16> {
        let address = match (public && !self.site.addresses.is_empty(), self.site.addresses.iter().any(IpAddr::is_ipv6))
        {
            (false, _) => site::LOOPBACK,
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (true, true) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let attempt = format_args!("cannot listen on {address}");
        let listener = Socket::listen(address, &self.epoll, Token::Listener(self.listeners.len()));
        let listener = listener.or_fail(ErrorClass::Other, attempt)?;
        let port = listener.address().or_fail(ErrorClass::Other, attempt)?.port();
        self.listeners.push(listener);
        self.public_port = self.public_port.or(public.then_some(port));
        self.local_port = Some(port);
        Ok(port)
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Says where each of the job's ranks listens.
    pub fn set_ranks(&mut self, ranks: Locator) {
        self.directory.ranks = ranks;
    }

    pub fn set_on_fault(&mut self, on_fault: OnFault) {
        self.on_fault = on_fault;
    }

    pub fn card(&mut self, public: bool, room: usize) -> Result<Vec<u8>> {
        let port = if public { self.public_port } else { self.local_port }.map_or_else(|| self.listen(public), Ok)?;
        let mut card = Card { key: self.directory.key, rank: self.directory.me.rank, port, site: self.site.clone() };
        while card.encode().len() > room && card.site.addresses.pop().is_some() {}
        Ok(card.encode())
    }

    pub fn global_name(&self, peer: Peer) -> u64 {
        let hash = blake3::hash(&self.directory.name(peer).to_bytes());
        u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    pub fn has_departed(&mut self, peer: Peer) -> bool {
        self.links.to(peer).departed
    }

    pub fn add_peer(&mut self, card: &[u8]) -> Result<Peer> {
        Ok(self.directory.add(Card::decode(card)?))
    }

    /// Readable whenever a poll has something to do, other than to flush.
    pub fn wake_source(&self) -> Arc<OwnedFd> {
        self.epoll.clone()
    }

    #[inline(never)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        let link = self.links.to(to);
        match link.connection {
            Connection::Unmade => {
                self.dial(to);
                return self.send(to, header, payload, cursor);
            }
            Connection::Ended => return Sent::Done,
            Connection::Coming(_) | Connection::Open(_) => {}
        }
        if link.batch_ends_before(payload) {
            self.on_link(to, Link::flush);
            self.links.to(to).burst.last_write = Some(Instant::now());
            return self.send(to, header, payload, cursor);
        }
        if self.bursts.continues(&mut link.burst)
            && link.batch_has_room_for(payload)
            && (link.has_unwritten() || self.bursts.is_rapid(&link.burst))
        {
            self.bursts.withhold(to, &mut link.burst);
            link.keep(header, payload);
            return Sent::Done;
        }
        let sent = self.on_link(to, |link| link.send(header, payload, cursor));
        self.bursts.note_write(&mut self.links.to(to).burst);
        sent.unwrap_or(Sent::Done)
    }

    /// Takes a frame with no payload, which leaves with the next one.
    pub fn keep(&mut self, to: Peer, header: &Header) {
        let link = self.links.to(to);
        if !matches!(link.connection, Connection::Ended) {
            link.keep(header, &Buffer::EMPTY);
        }
    }

    #[inline]
    pub fn withholds(&self) -> bool {
        !self.bursts.withheld.is_empty()
    }

    /// Writes the batches. It is `late` if the program left them for the helper thread to notice.
    #[inline]
    pub fn flush(&mut self, late: bool) {
        self.bursts.end(late);
        while let Some(peer) = self.bursts.withheld.pop() {
            self.on_link(peer, Link::flush);
        }
    }

    /// Unless it is `thorough`, it may look at the favourites alone.
    #[inline(never)]
    pub fn poll(&mut self, sink: &mut impl Sink, now: Instant, thorough: bool) -> bool {
        let full = |links: &mut Links, peer: Option<Peer>| peer.is_some_and(|peer| links.to(peer).full);
        let calm = self.meetings.is_empty() && (self.streak >= STREAK || (1..=2).contains(&self.links.open));
        let is_due = now - self.last_sweep > if self.links.open > 2 { SHORT_SWEEP_INTERVAL } else { SWEEP_INTERVAL };
        if thorough || !calm || is_due || self.favourites.iter().any(|&it| full(&mut self.links, it)) {
            return self.sweep(sink, now);
        }
        let mut delivered = false;
        for peer in self.favourites.into_iter().flatten() {
            delivered |= self.receive(peer, sink);
        }
        delivered
    }

    fn sweep(&mut self, sink: &mut impl Sink, now: Instant) -> bool {
        self.last_sweep = now;
        let mut events = [MaybeUninit::uninit(); 64];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, Some(&Default::default())) else { return false };
        for event in &*events {
            match (Token::from(event.data), event.flags) {
                (Token::Listener(index), _) => self.accept(index),
                (Token::Meeting(number), _) => self.meet(number),
                (Token::Link(peer), flags) => {
                    if flags != EventFlags::OUT {
                        self.receive(peer, sink);
                    }
                    if flags.contains(EventFlags::OUT) {
                        self.on_link(peer, Link::resume_writing);
                    }
                }
            }
        }
        !events.is_empty()
    }

    fn receive(&mut self, peer: Peer, sink: &mut impl Sink) -> bool {
        match self.links.to(peer).receive(&mut self.scratch, sink) {
            Ok(false) => return false,
            Ok(true) => self.favour(peer),
            Err(reason) => self.lose(peer, &reason),
        }
        for mark in std::mem::take(&mut self.links.to(peer).decoder.marks) {
            let link = self.links.to(peer);
            match mark {
                Mark::Leaving => {
                    link.departed = true;
                    self.on_link(peer, |link| link.mark(Mark::Farewell));
                }
                Mark::Farewell => link.farewells_awaited = link.farewells_awaited.saturating_sub(1),
                Mark::Back => link.departed = false,
            }
        }
        true
    }

    fn favour(&mut self, peer: Peer) {
        self.streak = if self.favourites.contains(&Some(peer)) { self.streak.saturating_add(1) } else { 0 };
        if self.favourites[0] != Some(peer) {
            self.favourites = [Some(peer), self.favourites[0]];
        }
    }

    /// Writes to a link, and gives its peer up if that fails.
    #[inline]
    fn on_link<T>(&mut self, peer: Peer, write: impl FnOnce(&mut Link) -> Result<T, Errno>) -> Option<T> {
        match write(self.links.to(peer)) {
            Ok(result) => {
                if self.links.open > WARM_LINKS {
                    self.links.to(peer).shrink();
                }
                return Some(result);
            }
            Err(Errno::FAULT) => (self.on_fault)(Fault::Local(rampion_base::error!(
                Buffer,
                "a buffer that is being sent is not readable: it was freed, or is shorter than its count"
            ))),
            Err(cause) => self.lose(peer, &cause.to_string()),
        }
        None
    }

    #[cold]
    fn lose(&mut self, peer: Peer, reason: &str) {
        let link = self.links.to(peer);
        let (expected, was_open) = (link.departed, matches!(link.connection, Connection::Open(_)));
        link.end();
        self.links.open -= usize::from(was_open);
        if !expected {
            (self.on_fault)(Fault::Lost(peer, format!("TCP: {reason}")));
        }
    }

    /// Gives up a peer that is known to be dead, and any attempt to reach it.
    pub fn forget(&mut self, peer: Peer) {
        self.meetings.retain(|_, meeting| !meeting.is_with(peer));
        self.links.to(peer).departed = true;
        self.lose(peer, "it has died");
    }

    /// Tells every peer that this rank has finalized, or that it has started again.
    ///
    /// A socket that closes with unread input resets its connection, and drops what it had not sent. So a rank stays
    /// until each peer has answered that it has read everything.
    pub fn set_leaving(&mut self, leaving: bool) {
        self.leaving = leaving;
        for peer in self.links.in_use().map(|(peer, _)| peer).collect::<Vec<_>>() {
            self.on_link(peer, |link| link.mark(if leaving { Mark::Leaving } else { Mark::Back }));
        }
    }

    pub fn has_left(&self) -> bool {
        self.links.in_use().all(|(_, link)| link.farewells_awaited == 0)
    }
}

#[cfg(test)]
mod tests;
