//! Nonblocking sockets, each watched by the transport's epoll for as long as it lives.

use crate::contract::Peer;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Listener(usize),
    Meeting(u64),
    Link(Peer),
}

impl From<Token> for EventData {
    fn from(token: Token) -> Self {
        Self::new_u64(match token {
            Token::Listener(index) => (index as u64) << 2,
            Token::Meeting(number) => number << 2 | 1,
            Token::Link(peer) => u64::from(peer.0) << 2 | 2,
        })
    }
}

impl From<EventData> for Token {
    fn from(data: EventData) -> Self {
        match (data.u64() >> 2, data.u64() & 3) {
            (index, 0) => Self::Listener(index as usize),
            (number, 1) => Self::Meeting(number),
            (peer, _) => Self::Link(Peer(peer as u32)),
        }
    }
}

pub struct Socket {
    descriptor: OwnedFd,
    epoll: Arc<OwnedFd>,
    /// The kernel spaces its segments out with timers.
    pub is_paced: bool,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Closing would not do it while a child that the program forked has a copy.
        let _ = epoll::delete(&self.epoll, &self.descriptor);
    }
}

impl Socket {
    fn watched(descriptor: OwnedFd, epoll: &Arc<OwnedFd>, token: Token, events: EventFlags) -> Result<Self> {
        epoll::add(epoll, &descriptor, token.into(), events)?;
        Ok(Self { descriptor, epoll: epoll.clone(), is_paced: false })
    }

    /// On a port of the kernel's choosing. The unspecified IPv6 address takes IPv4 too.
    pub fn listen(address: IpAddr, epoll: &Arc<OwnedFd>, token: Token) -> Result<Self> {
        let descriptor = open(address)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&descriptor, false)?;
        }
        net::bind(&descriptor, &SocketAddr::new(address, 0))?;
        net::listen(&descriptor, i32::MAX)?;
        Self::watched(descriptor, epoll, token, EventFlags::IN)
    }

    /// The socket is writable once the connection is made or has failed.
    pub fn dial(address: SocketAddr, patience: Duration, epoll: &Arc<OwnedFd>, token: Token) -> Result<Self> {
        let mut socket = Self::watched(open(address.ip())?, epoll, token, EventFlags::OUT)?;
        socket.configure(address.ip(), patience)?;
        match net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(cause) => Err(cause),
        }
    }

    /// Also returns the address of ours that was dialled.
    pub fn accept(&self, patience: Duration, token: Token) -> Result<(Self, IpAddr)> {
        let descriptor = with_room(|| net::accept_with(self, FLAGS))?;
        let mut socket = Self::watched(descriptor, &self.epoll, token, EventFlags::IN)?;
        let address = socket.address()?.ip().to_canonical();
        socket.configure(address, patience)?;
        Ok((socket, address))
    }

    /// A connection fails once its other end has been silent for `patience`, unless that is zero.
    fn configure(&mut self, address: IpAddr, patience: Duration) -> Result<()> {
        let socket = &self.descriptor;
        sockopt::set_tcp_nodelay(socket, true)?;
        if address.is_loopback() {
            // Loopback has no queue to spare, so an algorithm that paces, such as BBR, only adds timers. Any will work.
            let _ = sockopt::set_tcp_congestion(socket, "reno");
        } else if !patience.is_zero() {
            let seconds = |part: u64| Duration::from_secs((patience.as_secs() / part).clamp(1, 3600));
            sockopt::set_socket_keepalive(socket, true)?;
            sockopt::set_tcp_keepidle(socket, seconds(2))?;
            sockopt::set_tcp_keepintvl(socket, seconds(10))?;
            sockopt::set_tcp_user_timeout(socket, patience.as_millis().min(i32::MAX as u128) as u32)?;
        }
        self.is_paced = sockopt::tcp_congestion(socket).is_ok_and(|algorithm| algorithm.starts_with("bbr"));
        Ok(())
    }

    pub fn address(&self) -> Result<SocketAddr> {
        net::getsockname(self)?.try_into()
    }

    /// Watches for input, and for room to write if asked.
    pub fn watch(&self, token: Token, for_room: bool) -> Result<()> {
        let events = if for_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        epoll::modify(&self.epoll, self, token.into(), events)
    }
}

fn open(address: IpAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    with_room(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))
}

/// The soft limit is raised only when it is in the way, since a program that uses `select` relies on it.
fn with_room(open: impl Fn() -> Result<OwnedFd>) -> Result<OwnedFd> {
    open().or_else(|cause| {
        if cause != Errno::MFILE {
            return Err(cause);
        }
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).map_err(|_| cause)?;
        open()
    })
}
