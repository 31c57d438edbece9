//! The stream of frames to and from one peer.

use super::socket::{Socket, Token};
use super::wire::{self, Decoder, HEAD, Mark, PADDING};
use crate::contract::{Appetite, Cursor, Header, Peer, Sent, Sink};
use rampion_datatype::{Buffer, is_just_past};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};
use std::io::IoSlice;
use std::mem::MaybeUninit;

/// A burst is written once it would fill the largest segment that the kernel builds.
const BATCH: usize = 63 << 10;
/// Copying a payload up to this long behind its header is cheaper than a gathering write.
const COPIED: usize = 2 << 10;
/// A payload up to this long is kept here when the socket cannot take it, so that its send completes.
const KEPT: usize = 64 << 10;
/// Nothing more is kept or packed while this much waits.
const BACKLOG: usize = 128 << 10;
/// From this many bytes, a read of their own costs less than a copy.
const LANDED: usize = 16 << 10;
/// Enough for many headers, and little to copy if a long payload follows.
const PEEK: usize = 1 << 10;
const READS_PER_POLL: usize = 16;

#[derive(Default)]
pub enum Connection {
    #[default]
    Unmade,
    /// Frames wait while it is made.
    Coming(super::meet::Dial),
    Open(Socket),
    /// The peer finalized and went. Frames for it are dropped.
    Ended,
}

pub struct Link {
    peer: Peer,
    pub connection: Connection,
    /// Bytes that have been taken and not written.
    unwritten: Vec<u8>,
    /// The socket is full, and epoll will say when it is not.
    pub full: bool,
    /// A frame is partly taken, so marks must wait in `marks_due`.
    mid_frame: bool,
    marks_due: Vec<Mark>,
    pub decoder: Decoder,
    /// The peer has finalized.
    pub departed: bool,
    pub farewells_awaited: u32,
    pub burst: super::Burst,
}

impl Link {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            connection: Connection::Unmade,
            unwritten: Vec::new(),
            full: false,
            mid_frame: false,
            marks_due: Vec::new(),
            decoder: Decoder::default(),
            departed: false,
            farewells_awaited: 0,
            burst: super::Burst::default(),
        }
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        matches!(self.connection, Connection::Open(_)) && !self.full
    }

    #[inline]
    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    #[inline]
    pub fn batch_has_room_for(&self, payload: &Buffer) -> bool {
        !self.mid_frame && self.unwritten.len() + HEAD + payload.len() < BATCH
    }

    /// Whether a short frame had better start the next batch than spill a few bytes into a segment of their own.
    #[inline]
    pub fn batch_ends_before(&self, payload: &Buffer) -> bool {
        self.has_unwritten() && !self.batch_has_room_for(payload) && payload.len() < BATCH / 4 && self.is_writable()
    }

    /// Takes a whole frame without writing it.
    #[inline]
    pub fn keep(&mut self, header: &Header, payload: &Buffer) {
        self.unwritten.extend_from_slice(&wire::encode(header, payload.len()));
        self.pack(payload, 0, payload.len());
    }

    #[inline]
    fn pack(&mut self, payload: &Buffer, offset: usize, len: usize) {
        assert!(offset + len <= payload.len());
        self.unwritten.reserve(len);
        // SAFETY: the range is in the payload, and `pack` fills exactly the room that was just reserved.
        unsafe {
            payload.pack(offset, self.unwritten.spare_capacity_mut().as_mut_ptr().cast(), len);
            self.unwritten.set_len(self.unwritten.len() + len);
        }
    }

    /// The cursor is zero until the header has been taken, and then one more than the bytes that have.
    pub fn send(&mut self, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Result<Sent, Errno> {
        let len = payload.len();
        let direct = payload.contiguous().filter(|_| len > COPIED);
        if cursor.0 == 0 {
            if self.unwritten.len() >= BACKLOG {
                return Ok(Sent::Retry);
            }
            // On an idle connection the kernel copies a write to the start of a page.
            while direct.is_some_and(|start| is_just_past(self.unwritten.len() + HEAD, start.addr())) {
                self.unwritten.extend_from_slice(&PADDING);
            }
            self.unwritten.extend_from_slice(&wire::encode(header, len));
            (cursor.0, self.mid_frame) = (1, true);
        }
        while cursor.0 <= len {
            let (taken, left) = (cursor.0 - 1, len + 1 - cursor.0);
            cursor.0 += match direct {
                Some(start) if self.is_writable() => {
                    // SAFETY: the rest of a contiguous payload, which is readable throughout a send.
                    self.write(unsafe { std::slice::from_raw_parts(start.add(taken), left) })?
                }
                _ if len <= KEPT || (direct.is_none() && self.is_writable()) => {
                    let piece = left.min(BACKLOG);
                    self.pack(payload, taken, piece);
                    self.flush()?;
                    piece
                }
                _ => return Ok(Sent::Retry),
            };
        }
        self.mid_frame = false;
        self.unwritten.extend(self.marks_due.drain(..).flat_map(Mark::encode));
        self.flush()?;
        Ok(Sent::Done)
    }

    pub fn mark(&mut self, mark: Mark) -> Result<(), Errno> {
        self.farewells_awaited += u32::from(mark == Mark::Leaving);
        if self.mid_frame {
            self.marks_due.push(mark);
        } else {
            self.unwritten.extend(mark.encode());
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<(), Errno> {
        if self.has_unwritten() && self.is_writable() {
            self.write(&[])?;
        }
        Ok(())
    }

    /// Writes what waits and then `more`, in one call, and returns how much of `more` went.
    fn write(&mut self, more: &[u8]) -> Result<usize, Errno> {
        let Connection::Open(socket) = &self.connection else { return Ok(0) };
        // A segment that is written when it is due needs no timer, and timers halve a virtual machine's rate.
        let more = if socket.is_paced && more.len() > KEPT { &more[..BATCH] } else { more };
        let written = match [&self.unwritten[..], more] {
            [[], only] | [only, []] => net::send(socket, only, SendFlags::NOSIGNAL),
            both => {
                net::sendmsg(socket, &both.map(IoSlice::new), &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
            }
        };
        let written = written.or_else(|cause| if cause == Errno::AGAIN { Ok(0) } else { Err(cause) })?;
        if written < self.unwritten.len() + more.len() {
            self.full = true;
            socket.watch(Token::Link(self.peer), true)?;
        }
        let waited = written.min(self.unwritten.len());
        self.unwritten.drain(..waited);
        Ok(written - waited)
    }

    /// Epoll has said that a full socket has room.
    pub fn resume_writing(&mut self) -> Result<(), Errno> {
        if let Connection::Open(socket) = &self.connection {
            socket.watch(Token::Link(self.peer), false)?;
        }
        self.full = false;
        self.flush()
    }

    pub fn end(&mut self) {
        *self = Self { connection: Connection::Ended, departed: true, ..Self::new(self.peer) };
    }

    /// Gives back a buffer that a burst has grown.
    pub fn shrink(&mut self) {
        if !self.has_unwritten() && self.unwritten.capacity() > 2 * COPIED {
            self.unwritten = Vec::new();
        }
    }

    /// Delivers some of what has arrived, through `scratch`, and returns whether there was any.
    pub fn receive(&mut self, scratch: &mut [MaybeUninit<u8>], sink: &mut impl Sink) -> Result<bool, String> {
        let Connection::Open(socket) = &self.connection else { return Ok(false) };
        // The kernel often copies from the start of a page, and no line starts just past that.
        let (decoder, skipped) = (&mut self.decoder, scratch.as_ptr().align_offset(64));
        let scratch = &mut scratch[skipped..];
        for reads in 0..READS_PER_POLL {
            let landing = if decoder.missing() >= LANDED { sink.landing(self.peer) } else { None };
            let into = match landing {
                // SAFETY: the sink lends that many bytes until it is next called, which is after the read.
                Some((start, room)) => unsafe {
                    std::slice::from_raw_parts_mut(start.cast(), room.min(decoder.missing()))
                },
                None if decoder.missing() == 0 && decoder.last_length() >= 2 * LANDED => &mut scratch[..PEEK],
                None => &mut scratch[..],
            };
            let (bytes, spare) = match net::recv(socket, into, RecvFlags::empty()) {
                Ok((_, 0)) => return Err("it closed the connection".to_owned()),
                Ok((read, _)) => read,
                Err(Errno::AGAIN) => return Ok(reads > 0),
                Err(cause) => return Err(cause.to_string()),
            };
            let (count, drained) = (bytes.len(), !spare.is_empty());
            let appetite = match landing {
                Some(_) => decoder.landed(self.peer, count, sink),
                None => decoder.feed(self.peer, bytes, sink).map_err(|_| "it sent a malformed frame")?,
            };
            // The connection may end behind a mark, so the caller must see that first.
            if drained || (appetite == Appetite::Enough && decoder.missing() == 0) || !decoder.marks.is_empty() {
                break;
            }
        }
        Ok(true)
    }
}

#[test]
fn a_long_payload_is_padded_only_where_it_would_lie_just_past_its_source() {
    let mut memory = vec![7u8; 3 * 4096];
    let page = memory.as_ptr().align_offset(4096);
    let start_of_payload = |offset: usize| {
        // SAFETY: the memory outlives the send.
        let payload = unsafe { Buffer::lend(&mut memory[page + offset..][..4096]) };
        let mut link = Link::new(Peer(1));
        assert_eq!(link.send(&Header::default(), &payload, &mut Cursor::default()), Ok(Sent::Done));
        link.unwritten.len() - payload.len()
    };
    assert_eq!([0, 16, 27, 28, 512, 4080].map(start_of_payload), [84, 84, 112, 28, 28, 56]);
}
