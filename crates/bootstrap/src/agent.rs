//! A rank's end of the connection to its agent.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Mutex, PoisonError};

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recvmsg};

use crate::protocol::{Identity, Reply, Request, Ticket, decode, encode};
use crate::table::{Entry, Group, Table};

const LOST: &str = "lost the connection to mpiexec";

/// A blocking connection to an agent.
#[derive(Debug)]
pub struct Connection {
    socket: UnixStream,
    sending: Mutex<()>,
    inbox: Mutex<Inbox>,
}

impl Connection {
    pub fn open(address: u64) -> io::Result<Self> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(Ticket::socket_name(address))?)?;
        Ok(Self::over(socket))
    }

    pub(crate) fn over(socket: UnixStream) -> Self {
        Self { socket, sending: Mutex::new(()), inbox: Mutex::default() }
    }

    pub(crate) fn send(&self, request: &Request) -> Result {
        let frame = encode(request);
        let _whole = self.sending.lock();
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.or_fail(ErrorClass::Other, LOST)?..];
        }
        Ok(())
    }

    /// Waits for the reply, and the descriptor that may come with it.
    pub fn ask(&self, request: &Request) -> Result<(Reply, Option<OwnedFd>)> {
        self.send(request)?;
        self.next_reply()
    }

    pub(crate) fn next_reply(&self) -> Result<(Reply, Option<OwnedFd>)> {
        let (inbox, mut descriptor) = (&mut *self.inbox.lock().unwrap_or_else(PoisonError::into_inner), None);
        loop {
            if let Some(reply) = inbox.take_reply()? {
                return Ok((reply, descriptor));
            }
            descriptor = self.read(&mut inbox.bytes, RecvFlags::empty())?.or(descriptor);
        }
    }

    pub(crate) fn take_question(&self) -> Option<u32> {
        // A thread that awaits a reply notes the questions that come meanwhile.
        let inbox = &mut *self.inbox.try_lock().ok()?;
        if self.read(&mut inbox.bytes, RecvFlags::DONTWAIT).is_ok() {
            inbox.note_questions();
        }
        inbox.question.take()
    }

    /// Adds what has come to `bytes`.
    fn read(&self, bytes: &mut Vec<u8>, flags: RecvFlags) -> Result<Option<OwnedFd>> {
        let mut piece = vec![0; bytes.len().max(512)];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(&mut piece)];
        let got = retry_on_intr(|| recvmsg(&self.socket, into, &mut control, flags | RecvFlags::CMSG_CLOEXEC));
        let got = got.or_fail(ErrorClass::Other, LOST)?.bytes;
        ensure!(got > 0, Other, "{LOST}");
        bytes.extend(&piece[..got]);
        let Some(RecvAncillaryMessage::ScmRights(mut passed)) = control.drain().next() else { return Ok(None) };
        Ok(passed.next())
    }
}

#[derive(Debug, Default)]
struct Inbox {
    bytes: Vec<u8>,
    question: Option<u32>,
}

impl Inbox {
    fn note_questions(&mut self) {
        while let Ok(Some((Reply::Question(number), length))) = decode(&self.bytes) {
            self.question = Some(number);
            self.bytes.drain(..length);
        }
    }

    fn take_reply(&mut self) -> Result<Option<Reply>> {
        while let Some((reply, length)) = decode(&self.bytes)? {
            self.bytes = self.bytes.split_off(length);
            match reply {
                Reply::Question(number) => self.question = Some(number),
                reply => return Ok(Some(reply)),
            }
        }
        Ok(None)
    }
}

#[derive(Debug)]
pub struct Agent {
    connection: Connection,
    ticket: Ticket,
    memory: OwnedFd,
    pid: u32,
}

impl Agent {
    /// Returns `None` if another process is the rank that the ticket names.
    pub fn join(ticket: &str) -> Result<Option<(Self, Identity)>> {
        let ticket: Ticket = ticket.parse()?;
        let connection = Connection::open(ticket.address).map_err(|cause| {
            error!(
                Other,
                "cannot reach the mpiexec that set RAMPION_JOB: {cause}. A rank must share its network namespace; \
                 to run alone, unset RAMPION_JOB"
            )
        })?;
        match connection.ask(&Request::Join(ticket.clone()))? {
            (Reply::Welcome { identity, host_agent }, Some(memory)) => {
                Ok(Some((Self { connection, ticket, memory, pid: host_agent }, identity)))
            }
            (Reply::Taken, _) => Ok(None),
            _ => Err(error!(Other, "cannot receive the host's shared memory; is `ulimit -n` too low?")),
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    pub fn socket(&self) -> RawFd {
        self.connection.socket.as_raw_fd()
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn memory(&self) -> Result<OwnedFd> {
        self.memory.try_clone().or_fail(ErrorClass::Other, "cannot open the host's shared memory")
    }

    pub fn send(&self, request: &Request) -> Result {
        self.connection.send(request)
    }

    pub fn exchange(&self, mine: Entry, size: u32) -> Result<(Table, Vec<Group>)> {
        match self.connection.ask(&Request::Exchange(mine))? {
            (Reply::Table(len), Some(file)) => Table::map(file, 0..len, size),
            (Reply::Table(_), None) => {
                Err(error!(Other, "cannot receive the ranks' addresses; is `ulimit -n` too low?"))
            }
            (other, _) => Err(error!(Intern, "mpiexec answered an exchange with {other:?}")),
        }
    }

    /// Waits to be ended. Returns only if the agent is gone.
    pub fn await_end(&self) {
        while retry_on_intr(|| rustix::io::read(&self.connection.socket, &mut [0; 64])).is_ok_and(|got| got > 0) {}
    }
}
