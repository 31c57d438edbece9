//! Sends, receives, probes and requests.

use super::ffi::*;
use super::{Buffer, Comm, Engine};
use crate::Result;
use rampion_mpi::request::State;
use rampion_mpi::{ANY, Outcome, PROC_NULL, Rank, SendMode, Status, Tag};

pub(super) fn rank_of(rank: Rank) -> i32 {
    match rank {
        Rank::Is(rank) => rank,
        Rank::Any => MPI_ANY_SOURCE,
        Rank::Null => MPI_PROC_NULL,
        Rank::Root => MPI_ROOT,
    }
}

/// A negative number must not pass for the ABI's wildcard.
fn tag_of(tag: Tag) -> Result<i32> {
    if tag == Tag::Any { Ok(MPI_ANY_TAG) } else { tag.exact() }
}

/// Of an operation that cannot have been cancelled.
pub(super) fn status_of(raw: MPI_Status) -> Result<Status> {
    let (source, tag, mut bytes) = (raw.0[MPI_F_SOURCE as usize], raw.0[MPI_F_TAG as usize], 0);
    brief_call!(MPI_Get_count_c(&raw, MPI_BYTE, &mut bytes))?;
    let (source, tag) = (if source < 0 { PROC_NULL } else { source }, if tag < 0 { ANY } else { tag });
    Ok(Status { source, tag, bytes: bytes as usize, ..Status::EMPTY })
}

fn outcome(status: Result<Status>) -> Outcome {
    Outcome { status: *status.as_ref().unwrap_or(&Status::EMPTY), error: status.err() }
}

fn received(raw: Result<MPI_Status>) -> Result<Outcome> {
    Ok(outcome(raw.and_then(status_of)))
}

impl Comm {
    #[inline]
    pub fn send(&self, data: &Buffer, dest: Rank, tag: Tag, mode: SendMode) -> Result {
        let (send, tag) = (if mode == SendMode::Synchronous { MPI_Ssend_c } else { MPI_Send_c }, tag_of(tag)?);
        call!(send(data.start, data.count, data.datatype, rank_of(dest), tag, self.handle))
    }

    #[inline]
    pub fn isend(&self, data: &Buffer, dest: Rank, tag: Tag, mode: SendMode) -> Result<Request> {
        let (send, tag) = (if mode == SendMode::Synchronous { MPI_Issend_c } else { MPI_Isend_c }, tag_of(tag)?);
        fetch!(MPI_REQUEST_NULL, send(data.start, data.count, data.datatype, rank_of(dest), tag, self.handle))
            .map(Request::new)
    }

    #[inline]
    pub fn recv(&self, room: Buffer, source: Rank, tag: Tag) -> Result<Outcome> {
        let (source, tag) = (rank_of(source), tag_of(tag)?);
        received(fetch!(
            MPI_Status::default(),
            MPI_Recv_c(room.start, room.count, room.datatype, source, tag, self.handle)
        ))
    }

    #[inline]
    pub fn irecv(&self, room: Buffer, source: Rank, tag: Tag) -> Result<Request> {
        let (source, tag) = (rank_of(source), tag_of(tag)?);
        fetch!(MPI_REQUEST_NULL, MPI_Irecv_c(room.start, room.count, room.datatype, source, tag, self.handle))
            .map(Request::new)
    }

    pub fn sendrecv(&self, data: &Buffer, to: (Rank, Tag), room: Buffer, from: (Rank, Tag)) -> Result<Outcome> {
        let (to, from) = ((rank_of(to.0), tag_of(to.1)?), (rank_of(from.0), tag_of(from.1)?));
        let (&Buffer { start, count, datatype, .. }, comm) = (data, self.handle);
        received(fetch!(
            MPI_Status::default(),
            MPI_Sendrecv_c(
                start,
                count,
                datatype,
                to.0,
                to.1,
                room.start,
                room.count,
                room.datatype,
                from.0,
                from.1,
                comm
            )
        ))
    }

    pub fn sendrecv_replace(&self, data: Buffer, to: (Rank, Tag), from: (Rank, Tag)) -> Result<Outcome> {
        let (to, from) = ((rank_of(to.0), tag_of(to.1)?), (rank_of(from.0), tag_of(from.1)?));
        received(fetch!(
            MPI_Status::default(),
            MPI_Sendrecv_replace_c(data.start, data.count, data.datatype, to.0, to.1, from.0, from.1, self.handle)
        ))
    }

    pub fn probe(&self, source: Rank, tag: Tag) -> Result<Status> {
        let tag = tag_of(tag)?;
        status_of(fetch!(MPI_Status::default(), MPI_Probe(rank_of(source), tag, self.handle))?)
    }

    pub fn iprobe(&self, source: Rank, tag: Tag) -> Result<Option<Status>> {
        let (tag, mut found) = (tag_of(tag)?, 0);
        let raw = fetch!(MPI_Status::default(), MPI_Iprobe(rank_of(source), tag, self.handle, &mut found))?;
        (found != 0).then(|| status_of(raw)).transpose()
    }

    pub fn probe_later(&self, source: Rank, tag: Tag) -> Result<Request> {
        let tag = tag_of(tag)?;
        fetch!(MPI_REQUEST_NULL, MPIX_Rust_probe_later(rank_of(source), tag, self.handle)).map(Request::new)
    }

    pub fn mprobe(&self, source: Rank, tag: Tag) -> Result<Message> {
        let (tag, mut handle) = (tag_of(tag)?, MPI_MESSAGE_NULL);
        let raw = fetch!(MPI_Status::default(), MPI_Mprobe(rank_of(source), tag, self.handle, &mut handle))?;
        Ok(Message { handle, status: status_of(raw)? })
    }

    pub fn improbe(&self, source: Rank, tag: Tag) -> Result<Option<Message>> {
        let (tag, mut found, mut handle) = (tag_of(tag)?, 0, MPI_MESSAGE_NULL);
        let raw =
            fetch!(MPI_Status::default(), MPI_Improbe(rank_of(source), tag, self.handle, &mut found, &mut handle))?;
        (found != 0).then(|| Ok(Message { handle, status: status_of(raw)? })).transpose()
    }
}

pub struct Message {
    handle: MPI_Message,
    status: Status,
}

impl Message {
    pub fn status(&self) -> Status {
        self.status
    }

    pub fn receive(mut self, room: Buffer) -> Request {
        let started = fetch!(MPI_REQUEST_NULL, MPI_Imrecv_c(room.start, room.count, room.datatype, &mut self.handle));
        Request { handle: *started.as_ref().unwrap_or(&MPI_REQUEST_NULL), refusal: started.err() }
    }
}

/// Dropping a request lets its operation run on.
pub struct Request {
    handle: MPI_Request,
    /// Why it could not start, where the core's call cannot fail.
    refusal: Option<crate::Error>,
}

impl Request {
    pub(super) fn new(handle: MPI_Request) -> Self {
        Self { handle, refusal: None }
    }

    pub fn done() -> Self {
        Self::new(MPI_REQUEST_NULL)
    }

    /// Makes no progress.
    pub fn state(&self) -> State {
        let mut is_done = 1;
        if self.handle != MPI_REQUEST_NULL {
            brief_call!(MPIX_Rust_request_is_done(self.handle, &mut is_done)).expect("the request is live");
        }
        if is_done == 0 { State::Pending } else { State::Done }
    }

    /// The core's short cut past `finish`, which C lacks.
    pub fn retire(&mut self, _: impl FnOnce(&Status)) -> bool {
        false
    }

    /// Collects a request that is done.
    pub fn finish(mut self) -> Outcome {
        let mut collect = || {
            let (mut raw, mut cancelled) = (MPI_Status::default(), 0);
            self.refusal.take().map_or(Ok(()), Err)?;
            let mut waited = brief_call!(MPI_Wait(&mut self.handle, &mut raw));
            // A rank's death leaves a receive from any source posted, but its buffer is about to be given back.
            if waited.is_err() && self.handle != MPI_REQUEST_NULL {
                brief_call!(MPI_Cancel(&self.handle))?;
                waited = brief_call!(MPI_Wait(&mut self.handle, &mut raw)).and(waited);
            }
            waited?;
            brief_call!(MPI_Test_cancelled(&raw, &mut cancelled))?;
            Ok(Status { cancelled: cancelled != 0, ..status_of(raw)? })
        };
        outcome(collect())
    }

    pub fn wait(self, _: &Engine) -> Outcome {
        rampion_os::lock::unlocked(|| self.finish())
    }

    pub fn cancel(&self) -> Result {
        if self.handle == MPI_REQUEST_NULL { Ok(()) } else { call!(MPI_Cancel(&self.handle)) }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if self.handle != MPI_REQUEST_NULL {
            let _ = brief_call!(MPI_Request_free(&mut self.handle));
        }
    }
}
