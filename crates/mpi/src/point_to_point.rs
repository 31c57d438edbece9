//! Sends, receives and probes.

use crate::pack::Snapshot;
use crate::{Comm, Message, Request};
use rampion_base::{Error, Result, error};
use rampion_datatype::Buffer;
use rampion_engine::{ANY, Envelope, Errand, Mode, Outcome, Peer, Status, Ticket, Transfer};
use std::fmt;
use std::rc::Rc;

/// A status's source after a receive from `MPI_PROC_NULL`.
pub const PROC_NULL: i32 = -2;
pub const FROM_NOBODY: Status = Status { source: PROC_NULL, ..Status::EMPTY };
pub const TAG_UB: i32 = i32::MAX;

/// A rank as the program gave it, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Is(i32),
    Any,
    Null,
    Root,
}

/// A tag as the program gave it, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Is(i32),
    Any,
}

/// A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

impl Rank {
    /// The number, if this is a rank of a group of `size`.
    #[inline(always)]
    pub fn below(self, size: usize) -> Option<usize> {
        match self {
            Self::Is(rank) if (rank as usize) < size => Some(rank as usize),
            _ => None,
        }
    }
}

impl From<usize> for Rank {
    fn from(rank: usize) -> Self {
        Self::Is(rank as i32)
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Is(rank) => rank.fmt(formatter),
            Self::Any => formatter.write_str("MPI_ANY_SOURCE"),
            Self::Null => formatter.write_str("MPI_PROC_NULL"),
            Self::Root => formatter.write_str("MPI_ROOT"),
        }
    }
}

impl Tag {
    /// The number, where a wildcard is not allowed.
    #[inline(always)]
    pub fn exact(self) -> Result<i32> {
        match self {
            Self::Is(tag @ 0..) => Ok(tag),
            _ => Err(self.refuse()),
        }
    }

    #[cold]
    #[inline(never)]
    fn refuse(self) -> Error {
        match self {
            Self::Is(tag) => error!(Tag, "tag is {tag}, but it must be from 0 to {TAG_UB}"),
            Self::Any => error!(Tag, "tag is MPI_ANY_TAG, but this call needs one from 0 to {TAG_UB}"),
        }
    }
}

/// A checked destination. `None` in its place is `MPI_PROC_NULL`.
pub(crate) type Route = (Peer, Envelope);

impl Comm {
    #[inline(always)]
    pub(crate) fn route(&self, dest: Rank, tag: Tag) -> Result<Option<Route>> {
        let envelope = Envelope { context: self.context().id(), source: self.rank() as i32, tag: tag.exact()? };
        match dest.below(self.reach.get() as usize) {
            Some(rank) => Ok(Some((self.addressees().peer(rank), envelope))),
            None if dest == Rank::Null && !self.is_revoked_here() => Ok(None),
            None => Err(self.out_of_reach("dest", dest)),
        }
    }

    /// `None` is `MPI_PROC_NULL`.
    #[inline(always)]
    pub fn pattern(&self, source: Rank, tag: Tag) -> Result<Option<Envelope>> {
        let tag = if tag == Tag::Any { ANY } else { tag.exact()? };
        let source = match source.below(self.reach.get() as usize) {
            Some(rank) => rank as i32,
            None if self.is_revoked_here() => return Err(self.out_of_reach("source", source)),
            None if source == Rank::Any => ANY,
            None if source == Rank::Null => return Ok(None),
            None => return Err(self.out_of_reach("source", source)),
        };
        Ok(Some(Envelope { context: self.context().id(), source, tag }))
    }

    #[cold]
    #[inline(never)]
    fn out_of_reach(&self, argument: &str, rank: Rank) -> Error {
        if self.is_revoked_here() { self.revocation() } else { self.no_such_rank(argument, rank) }
    }

    #[cold]
    #[inline(never)]
    pub fn no_such_rank(&self, argument: &str, rank: Rank) -> Error {
        let (side, last) = (if self.is_inter() { "the remote group of " } else { "" }, self.addressees().len() - 1);
        error!(Rank, "{argument} is {rank}, but {side}{self} has ranks 0 to {last}")
    }

    /// Gives no ticket if the send is already complete.
    #[inline(always)]
    fn post_send(&self, data: &Buffer, route: Option<Route>, mode: SendMode) -> Result<Option<Ticket>> {
        let Some((to, envelope)) = route else { return Ok(None) };
        match mode {
            SendMode::Standard => Ok(self.engine().send(to, envelope, data, Mode::Standard)),
            SendMode::Synchronous => Ok(self.engine().send(to, envelope, data, Mode::Synchronous)),
            SendMode::Buffered => self.send_buffered(data, (to, envelope)).map(|()| None),
        }
    }

    #[inline(always)]
    pub fn send(&self, data: &Buffer, dest: Rank, tag: Tag, mode: SendMode) -> Result {
        self.post_send(data, self.route(dest, tag)?, mode)?.map_or(Ok(()), |ticket| self.await_send(ticket))
    }

    #[inline(never)]
    fn await_send(&self, ticket: Ticket) -> Result {
        self.engine().wait(ticket).error.map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub fn isend(self: &Rc<Self>, data: &Buffer, dest: Rank, tag: Tag, mode: SendMode) -> Result<Request> {
        match self.route(dest, tag) {
            Ok(route) => self.isend_to(data, route, mode),
            Err(error) => self.postpone(error).map(|ticket| self.request(ticket)),
        }
    }

    #[inline(always)]
    pub(crate) fn isend_to(self: &Rc<Self>, data: &Buffer, route: Option<Route>, mode: SendMode) -> Result<Request> {
        let Some(ticket) = self.post_send(data, route, mode)? else { return Ok(Request::done()) };
        Ok(self.request(ticket))
    }

    pub fn send_init(self: &Rc<Self>, data: Buffer, dest: Rank, tag: Tag, mode: SendMode) -> Result<Request> {
        let (comm, route) = (self.clone(), self.route(dest, tag)?);
        // The communicator may be revoked between starts.
        if self.engine().is_tolerant() {
            return Ok(Request::persistent(self.clone(), move || comm.isend(&data, dest, tag, mode)));
        }
        Ok(Request::persistent(self.clone(), move || comm.isend_to(&data, route, mode)))
    }

    /// The outer error is about the arguments. A receive that fails later still has a status.
    #[inline(always)]
    pub fn recv(&self, buffer: Buffer, source: Rank, tag: Tag) -> Result<Outcome> {
        Ok(match self.pattern(source, tag)? {
            Some(pattern) => self.engine().wait(self.engine().receive(pattern, buffer)),
            None => Outcome { status: FROM_NOBODY, error: None },
        })
    }

    #[inline(always)]
    pub fn irecv(self: &Rc<Self>, buffer: Buffer, source: Rank, tag: Tag) -> Result<Request> {
        match self.pattern(source, tag) {
            Ok(pattern) => Ok(self.irecv_from(buffer, pattern)),
            Err(error) => self.postpone(error).map(|ticket| self.request(ticket)),
        }
    }

    #[inline(always)]
    pub(crate) fn irecv_from(self: &Rc<Self>, buffer: Buffer, pattern: Option<Envelope>) -> Request {
        let Some(pattern) = pattern else { return Request::from_nobody() };
        self.request(self.engine().receive(pattern, buffer))
    }

    pub fn recv_init(self: &Rc<Self>, buffer: Buffer, source: Rank, tag: Tag) -> Result<Request> {
        let (comm, pattern) = (self.clone(), self.pattern(source, tag)?);
        if self.engine().is_tolerant() {
            return Ok(Request::persistent(self.clone(), move || comm.irecv(buffer.clone(), source, tag)));
        }
        Ok(Request::persistent(self.clone(), move || Ok(comm.irecv_from(buffer.clone(), pattern))))
    }

    #[inline(always)]
    pub fn sendrecv(&self, data: &Buffer, to: (Rank, Tag), buffer: Buffer, from: (Rank, Tag)) -> Result<Outcome> {
        let (route, pattern) = (self.route(to.0, to.1)?, self.pattern(from.0, from.1)?);
        let sending = route.and_then(|(to, envelope)| self.engine().send(to, envelope, data, Mode::Standard));
        let receiving = pattern.map(|pattern| self.engine().receive(pattern, buffer));
        let received = receiving.map(|ticket| self.engine().wait(ticket));
        let mut outcome = received.unwrap_or(Outcome { status: FROM_NOBODY, error: None });
        if let Some(ticket) = sending {
            outcome.error = outcome.error.or(self.await_send(ticket).err());
        }
        Ok(outcome)
    }

    pub fn sendrecv_replace(&self, buffer: Buffer, to: (Rank, Tag), from: (Rank, Tag)) -> Result<Outcome> {
        let snapshot = Snapshot::of(&buffer)?;
        // SAFETY: the send is complete before the snapshot is dropped.
        self.sendrecv(&unsafe { snapshot.buffer() }, to, buffer, from)
    }

    pub fn isendrecv(
        self: &Rc<Self>,
        data: &Buffer,
        to: (Rank, Tag),
        buffer: Buffer,
        from: (Rank, Tag),
    ) -> Result<Request> {
        self.exchange(data, None, to, buffer, from)
    }

    pub fn isendrecv_replace(self: &Rc<Self>, buffer: Buffer, to: (Rank, Tag), from: (Rank, Tag)) -> Result<Request> {
        let snapshot = Snapshot::of(&buffer)?;
        // SAFETY: `exchange` keeps the snapshot until the send is complete.
        self.exchange(&unsafe { snapshot.buffer() }, Some(snapshot), to, buffer, from)
    }

    fn exchange(
        self: &Rc<Self>,
        data: &Buffer,
        storage: Option<Snapshot>,
        to: (Rank, Tag),
        buffer: Buffer,
        from: (Rank, Tag),
    ) -> Result<Request> {
        let (route, pattern) = (self.route(to.0, to.1)?, self.pattern(from.0, from.1)?);
        let Some(ticket) = self.post_send(data, route, SendMode::Standard)? else {
            return Ok(self.irecv_from(buffer, pattern));
        };
        let sending: Transfer<'static> = self.engine().transfer(ticket);
        let receiving = pattern.map(|pattern| self.engine().receiving(pattern, buffer));
        Ok(self.request(self.engine().spawn(async move {
            sending.await?;
            drop(storage);
            match receiving {
                Some(receiving) => receiving.await,
                None => Ok(FROM_NOBODY),
            }
        })))
    }

    /// What a probe has found, or else the error if it never will find anything.
    #[inline(always)]
    fn unless_doomed<T>(&self, found: Option<T>, pattern: Envelope) -> Option<Result<T>> {
        match found {
            None if self.team().is_spoilt() => self.process().doom(&pattern, Errand::Receive).map(Err),
            found => found.map(Ok),
        }
    }

    pub fn probe(&self, source: Rank, tag: Tag) -> Result<Status> {
        let (engine, pattern) = (self.engine(), self.pattern(source, tag)?);
        pattern
            .map_or(Ok(FROM_NOBODY), |pattern| engine.wait_for(|| self.unless_doomed(engine.probe(pattern), pattern)))
    }

    #[inline]
    pub fn iprobe(&self, source: Rank, tag: Tag) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(source, tag)? else { return Ok(Some(FROM_NOBODY)) };
        self.unless_doomed(self.engine().test_for(|| self.engine().probe(pattern)), pattern).transpose()
    }

    pub fn mprobe(self: &Rc<Self>, source: Rank, tag: Tag) -> Result<Message> {
        let Some(pattern) = self.pattern(source, tag)? else { return Ok(Message::NO_PROC) };
        let arrival = self.engine().wait_for(|| self.unless_doomed(self.engine().claim(pattern), pattern))?;
        Ok(Message::new(arrival, self.clone()))
    }

    pub fn improbe(self: &Rc<Self>, source: Rank, tag: Tag) -> Result<Option<Message>> {
        let Some(pattern) = self.pattern(source, tag)? else { return Ok(Some(Message::NO_PROC)) };
        let arrival = self.unless_doomed(self.engine().test_for(|| self.engine().claim(pattern)), pattern);
        Ok(arrival.transpose()?.map(|arrival| Message::new(arrival, self.clone())))
    }
}
