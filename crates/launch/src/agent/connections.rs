//! The socket where ranks find their agent, and the requests that they make.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_bootstrap::protocol::{Reply, Request, Ticket, encode};
use rampion_bootstrap::random;
use rampion_profile::Record;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg, sockopt};

use super::Agent;
use super::streams::{new_epoll, ready_in};
use crate::link::{Frame, Link, frame};
use crate::message::{RankId, Up};

pub struct Connections {
    /// Dropped if accepting fails, since the callers that wait would keep it ready for ever.
    listener: Option<UnixListener>,
    address: u64,
    secret: u128,
    epoll: OwnedFd,
    open: HashMap<u64, Connection>,
    next_id: u64,
}

struct Connection {
    link: Link,
    pid: i32,
    rank: Option<RankId>,
    awaits_room: bool,
    record: Option<Record>,
}

impl Connection {
    fn hand_in_record(&mut self, parent: &mut Link) {
        if let (Some(RankId { rank, .. }), Some(record)) = (self.rank, self.record.take()) {
            parent.send(&Up::Profiled { rank, account: Box::new(record.into_account()) });
        }
    }
}

impl Connections {
    pub fn new() -> Result<Self> {
        let (address, secret) = (u64::from_ne_bytes(random()?), u128::from_ne_bytes(random()?));
        let listen = || -> io::Result<_> {
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(Ticket::socket_name(address))?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        let listener = Some(listen().or_fail(ErrorClass::Other, "cannot make a socket for the ranks")?);
        Ok(Self { listener, address, secret, epoll: new_epoll()?, open: HashMap::new(), next_id: 0 })
    }

    pub fn listener(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(AsFd::as_fd)
    }

    /// The socket's address, and the secret that a caller must show.
    pub fn credentials(&self) -> (u64, u128) {
        (self.address, self.secret)
    }

    pub fn ready(&self) -> Vec<u64> {
        ready_in(&self.epoll)
    }

    fn accept(&mut self) -> io::Result<Option<u64>> {
        let Some(listener) = &self.listener else { return Ok(None) };
        let socket = loop {
            let socket = match listener.accept() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                other => other?.0,
            };
            // Other users can see the address. They lack the secret, and must not use up descriptors either.
            let (caller, own) = (sockopt::socket_peercred(&socket), rustix::process::geteuid());
            if let Some(caller) =
                caller.ok().filter(|caller| caller.uid == own || caller.uid.is_root() || own.is_root())
            {
                break (socket, caller.pid.as_raw_pid());
            }
        };
        self.next_id += 1;
        epoll::add(&self.epoll, &socket.0, EventData::new_u64(self.next_id), EventFlags::IN)?;
        let link = Link::new(socket.0.into(), None)?;
        self.open
            .insert(self.next_id, Connection { link, pid: socket.1, rank: None, awaits_room: false, record: None });
        Ok(Some(self.next_id))
    }

    /// For the ranks that were killed as the agent quit.
    pub fn hand_in_records(&mut self, parent: &mut Link) {
        self.open.values_mut().for_each(|connection| connection.hand_in_record(parent));
    }

    pub fn send(&mut self, id: u64, frame: Frame) {
        self.open.entry(id).and_modify(|connection| connection.link.send_frame(frame));
        self.flush(id);
    }

    fn flush(&mut self, id: u64) {
        let Some(connection) = self.open.get_mut(&id) else { return };
        connection.link.flush();
        if connection.awaits_room != (connection.link.backlog() > 0) {
            connection.awaits_room ^= true;
            let flags = if connection.awaits_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            // Changing an entry that exists cannot fail.
            let _ = epoll::modify(&self.epoll, connection.link.input(), EventData::new_u64(id), flags);
        }
    }

    /// Sends a reply with a descriptor, to a rank that has read all that came before.
    pub fn send_with(&mut self, id: u64, reply: &Reply, descriptor: BorrowedFd<'_>) -> Result {
        let Some(connection) = self.open.get(&id) else { return Ok(()) };
        let (bytes, descriptors) = (encode(reply), [descriptor]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        match sendmsg(connection.link.output(), &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL) {
            Ok(sent) if sent < bytes.len() => self.send(id, bytes[sent..].into()),
            Ok(_) | Err(rustix::io::Errno::PIPE | rustix::io::Errno::CONNRESET) => {}
            Err(cause) => return Err(error!(Other, "cannot pass shared memory to a rank: {cause}")),
        }
        Ok(())
    }
}

impl AsFd for Connections {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl Agent {
    pub(super) fn accept(&mut self) -> Result {
        let accepted = self.connections.accept().inspect_err(|_| self.connections.listener = None);
        match accepted.or_fail(ErrorClass::Other, "cannot accept a rank's connection")? {
            Some(id) => self.serve_connection(id),
            None => Ok(()),
        }
    }

    /// Acts on all that has arrived on a connection.
    pub(super) fn serve_connection(&mut self, id: u64) -> Result {
        self.connections.flush(id);
        while let Some(connection) = self.connections.open.get_mut(&id) {
            match connection.link.receive() {
                Ok(Some(request)) => self.answer(id, request)?,
                Ok(None) => match connection.link.fill() {
                    Some(0) => break,
                    Some(_) => {}
                    None => self.hang_up(id),
                },
                Err(_) => self.hang_up(id),
            }
        }
        Ok(())
    }

    fn hang_up(&mut self, id: u64) {
        self.connections.open.entry(id).and_modify(|connection| connection.hand_in_record(&mut self.parent));
        if let Some(Connection { rank: Some(rank), .. }) = self.connections.open.remove(&id) {
            self.jobs.entry(rank.job).and_modify(|job| job.disconnected(rank.rank, &mut self.parent));
        }
    }

    fn answer(&mut self, id: u64, request: Request) -> Result {
        let Connection { rank, pid, .. } = self.connections.open[&id];
        match (request, rank) {
            (Request::Join(ticket), None) if ticket.secret == self.connections.secret => {
                self.admit(id, pid, RankId { job: ticket.job, rank: ticket.rank })?;
            }
            (Request::Listen(ticket), None) if ticket.secret == self.connections.secret => {
                self.jobs.entry(ticket.job).and_modify(|job| job.add_listener(ticket.rank, id, &mut self.connections));
            }
            (Request::Memory { secret, job, round }, None) if secret == self.connections.secret => {
                let job = self.jobs.get_mut(&job).ok_or_else(|| error!(Spawn, "the job could not start"))?;
                self.connections.send_with(id, &Reply::Done, job.memory(round, None)?.as_fd())?;
            }
            (Request::Record { .. }, Some(RankId { job: 1.., .. })) => self.connections.send(id, frame(&Reply::Done)),
            (Request::Record { ranks, has_timeline }, Some(_)) => {
                let (record, file) =
                    Record::create(ranks, has_timeline).or_fail(ErrorClass::NoMem, "cannot make room for a profile")?;
                self.connections.open.entry(id).and_modify(|connection| connection.record = Some(record));
                self.connections.send_with(id, &Reply::Done, file.as_fd())?;
            }
            (request, Some(rank)) => {
                // What the rank printed before it spoke comes first.
                if matches!(request, Request::Abort { .. } | Request::Notice(_)) {
                    self.streams.drain(rank, &mut self.parent);
                }
                let job = self.jobs.get_mut(&rank.job);
                if let Some(reply) = job.and_then(|job| job.serve(rank.rank, request, &mut self.parent)) {
                    self.connections.send(id, frame(&reply));
                }
            }
            (_, None) => self.hang_up(id),
        }
        Ok(())
    }

    fn admit(&mut self, id: u64, pid: i32, rank: RankId) -> Result {
        // The last process to be this rank may have ended without the agent having noticed.
        if let Some(earlier) = self.jobs.get(&rank.job).and_then(|job| job.connection_of(rank.rank)) {
            self.serve_connection(earlier)?;
        }
        let Some(job) = self.jobs.get_mut(&rank.job) else { return Ok(()) };
        let Some((identity, round)) = job.admit(rank.rank, id, pid, &mut self.parent) else {
            self.connections.send(id, frame(&Reply::Taken));
            return Ok(());
        };
        self.connections.open.entry(id).and_modify(|connection| connection.rank = Some(rank));
        let host_agent = self.setup.part.as_ref().map_or(std::process::id(), |part| part.host_agent);
        let memory = job.memory(round, self.setup.part.as_ref())?;
        self.connections.send_with(id, &Reply::Welcome { identity, host_agent }, memory.as_fd())
    }
}
