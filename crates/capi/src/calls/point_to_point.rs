//! Sends, receives, probes, and the buffers of buffered sends.

use super::requests::report;
use crate::prelude::*;
use rampion_mpi::SendMode::{Buffered, Standard, Synchronous};
use rampion_mpi::{Attachment, Outcome, Process, SendBuffer};

#[inline(always)]
pub fn send(buf: Buffer, dest: Rank, tag: Tag, comm: &Comm) -> Result {
    comm.send(&buf, dest, tag, Standard)
}

pub fn rsend(buf: Buffer, dest: Rank, tag: Tag, comm: &Comm) -> Result {
    send(buf, dest, tag, comm)
}

pub fn ssend(buf: Buffer, dest: Rank, tag: Tag, comm: &Comm) -> Result {
    comm.send(&buf, dest, tag, Synchronous)
}

pub fn bsend(buf: Buffer, dest: Rank, tag: Tag, comm: &Comm) -> Result {
    comm.send(&buf, dest, tag, Buffered)
}

#[inline(always)]
pub fn isend(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.isend(&buf, dest, tag, Standard)
}

pub fn irsend(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    isend(buf, dest, tag, comm)
}

pub fn issend(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.isend(&buf, dest, tag, Synchronous)
}

pub fn ibsend(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.isend(&buf, dest, tag, Buffered)
}

pub fn send_init(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.send_init(buf, dest, tag, Standard)
}

pub fn rsend_init(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    send_init(buf, dest, tag, comm)
}

pub fn ssend_init(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.send_init(buf, dest, tag, Synchronous)
}

pub fn bsend_init(buf: Buffer, dest: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.send_init(buf, dest, tag, Buffered)
}

/// A truncated receive has a status too.
#[inline(always)]
fn received(outcome: Outcome, status: Statuses) -> Result {
    status.set(outcome.status);
    outcome.error.map_or(Ok(()), Err)
}

#[inline(always)]
pub fn recv(buf: Buffer, source: Rank, tag: Tag, comm: &Comm, status: Statuses) -> Result {
    received(comm.recv(buf, source, tag)?, status)
}

#[inline(always)]
pub fn irecv(buf: Buffer, source: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    if source == Rank::Any && comm.engine().is_tolerant() {
        return comm.irecv_from_survivors(buf, tag);
    }
    comm.irecv(buf, source, tag)
}

pub fn recv_init(buf: Buffer, source: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<Request> {
    comm.recv_init(buf, source, tag)
}

#[inline(always)]
#[expect(clippy::too_many_arguments, reason = "the standard's arguments")]
pub fn sendrecv(
    sendbuf: Buffer,
    dest: Rank,
    sendtag: Tag,
    recvbuf: Buffer,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    status: Statuses,
) -> Result {
    received(comm.sendrecv(&sendbuf, (dest, sendtag), recvbuf, (source, recvtag))?, status)
}

pub fn sendrecv_replace(
    buf: Buffer,
    dest: Rank,
    sendtag: Tag,
    source: Rank,
    recvtag: Tag,
    comm: &Comm,
    status: Statuses,
) -> Result {
    received(comm.sendrecv_replace(buf, (dest, sendtag), (source, recvtag))?, status)
}

pub fn isendrecv(
    sendbuf: Buffer,
    dest: Rank,
    sendtag: Tag,
    recvbuf: Buffer,
    source: Rank,
    recvtag: Tag,
    comm: &Rc<Comm>,
) -> Result<Request> {
    comm.isendrecv(&sendbuf, (dest, sendtag), recvbuf, (source, recvtag))
}

pub fn isendrecv_replace(
    buf: Buffer,
    dest: Rank,
    sendtag: Tag,
    source: Rank,
    recvtag: Tag,
    comm: &Rc<Comm>,
) -> Result<Request> {
    comm.isendrecv_replace(buf, (dest, sendtag), (source, recvtag))
}

pub fn probe(source: Rank, tag: Tag, comm: &Comm) -> Result<Status> {
    comm.probe(source, tag)
}

#[inline(always)]
pub fn iprobe(source: Rank, tag: Tag, comm: &Comm) -> Result<(bool, Option<Status>)> {
    comm.iprobe(source, tag).map(|status| (status.is_some(), status))
}

pub fn mprobe(source: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<(Message, Status)> {
    let message = comm.mprobe(source, tag)?;
    let status = message.status();
    Ok((message, status))
}

pub fn improbe(source: Rank, tag: Tag, comm: &Rc<Comm>) -> Result<(bool, Option<Message>, Option<Status>)> {
    let message = comm.improbe(source, tag)?;
    let status = message.as_ref().map(Message::status);
    Ok((message.is_some(), message, status))
}

pub fn mrecv(held: &Held, buf: Buffer, message: Handle<Message>, status: Statuses) -> Result {
    let engine = Process::get(held)?.engine();
    report(held, message.take()?.receive(buf).wait(engine), status)
}

pub fn imrecv(buf: Buffer, message: Handle<Message>) -> Result<Request> {
    Ok(message.take()?.receive(buf))
}

fn all_partitions(buf: Data, partitions: usize) -> Result<Buffer> {
    let count = buf.count.checked_mul(partitions);
    let count = count.ok_or_else(|| error!(Count, "{partitions} partitions of {} elements are too many", buf.count))?;
    Data { count, ..buf }.buffer()
}

pub fn psend_init(
    buf: Data,
    partitions: usize,
    dest: Rank,
    tag: Tag,
    comm: &Rc<Comm>,
    _info: Option<&Info>,
) -> Result<Request> {
    comm.psend_init(all_partitions(buf, partitions)?, partitions, dest, tag)
}

pub fn precv_init(
    buf: Data,
    partitions: usize,
    source: Rank,
    tag: Tag,
    comm: &Rc<Comm>,
    _info: Option<&Info>,
) -> Result<Request> {
    comm.precv_init(all_partitions(buf, partitions)?, partitions, source, tag)
}

pub(crate) fn attach(to: &SendBuffer, buffer: Address, size: i64) -> Result {
    if buffer.is(Constant::BUFFER_AUTOMATIC) {
        return to.attach(Attachment::Automatic);
    }
    let (address, bytes) = (buffer.get()?.expose_provenance(), usize::try_from(size));
    let size = bytes.map_err(|_| error!(Arg, "size is {size}, but it must not be negative"))?;
    ensure!(address != 0 || size == 0, Buffer, "buffer is a null pointer, but size is {size}");
    to.attach(Attachment::Memory { address, size })
}

/// The address and the size.
pub(crate) fn detach(abi: &Abi, held: &Held, from: &SendBuffer) -> Result<(usize, usize)> {
    Ok(match from.detach(Process::get(held)?.engine()) {
        Some(Attachment::Memory { address, size }) => (address, size),
        Some(Attachment::Automatic) => (abi.value(Constant::BUFFER_AUTOMATIC) as usize, 0),
        None => (0, 0),
    })
}

pub fn buffer_attach(held: &Held, buffer: Address, size: i64) -> Result {
    attach(Process::get(held)?.send_buffer(), buffer, size)
}

pub fn buffer_detach(abi: &Abi, held: &Held) -> Result<(usize, usize)> {
    detach(abi, held, Process::get(held)?.send_buffer())
}

pub fn buffer_flush(held: &Held) -> Result {
    Process::get(held).map(|process| process.send_buffer().flush(process.engine()))
}

pub fn buffer_iflush(held: &Held) -> Result<Request> {
    Process::get(held).map(|process| process.send_buffer().iflush(process))
}

pub fn comm_attach_buffer(comm: &Comm, buffer: Address, size: i64) -> Result {
    attach(comm.send_buffer(), buffer, size)
}

pub fn comm_detach_buffer(abi: &Abi, held: &Held, comm: &Comm) -> Result<(usize, usize)> {
    detach(abi, held, comm.send_buffer())
}

pub fn comm_flush_buffer(comm: &Comm) {
    comm.send_buffer().flush(comm.engine());
}

pub fn comm_iflush_buffer(comm: &Comm) -> Request {
    comm.send_buffer().iflush(comm.process())
}
