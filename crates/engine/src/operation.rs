//! Sends, receives and tasks that have not been collected yet.

use crate::envelope::Status;
use crate::queue::Position;
use rampion_base::Error;
use rampion_datatype::Buffer;
use rampion_transport::Peer;
use std::mem::MaybeUninit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(u32);

/// The claim to an operation's outcome. Give it back through `finish` or `detach`.
#[must_use]
#[derive(Debug)]
pub struct Ticket(pub(crate) Id);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// A receive that nothing has matched.
    Posted(Position),
    /// A receive whose data is coming.
    Filling,
    /// A transfer whose buffer a neighbour, a fabric or the kernel is using, and will soon have done with.
    Assisted,
    /// A send of which nothing has left.
    Queued(Peer),
    /// A send that waits for an answer about this token.
    Offered(u32),
    /// A send that is done once the transport has taken its data.
    Leaving,
    Task,
    Done,
    /// Not in use. It names the next such.
    Vacant(Id),
}

/// What becomes of an operation that is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    Dropped,
    /// It buffers an unexpected message, which this receive has matched meanwhile.
    HandedTo(Id),
}

pub struct Operation {
    pub stage: Stage,
    pub fate: Fate,
    pub buffer: Buffer,
    pub status: Status,
    /// The length of the message that a receive has matched, whether or not it fits.
    pub length: usize,
    /// The stamp of that message.
    pub stamp: u32,
    pub error: Option<Error>,
    /// The sender to tell when this receive is done.
    pub receipt: Option<(Peer, u32)>,
    /// What `buffer` points to, when that is not the program's memory.
    storage: Option<Box<[MaybeUninit<u8>]>>,
}

impl Operation {
    /// Gives the operation a buffer of its own, and returns the one that it had.
    pub fn own_storage(&mut self, len: usize) -> Buffer {
        let start = self.storage.insert(Box::new_uninit_slice(len)).as_mut_ptr();
        // SAFETY: the storage lives, unmoved, as long as the operation whose buffer this is.
        std::mem::replace(&mut self.buffer, unsafe { Buffer::from_bytes(start.cast(), len) })
    }

    #[inline(always)]
    pub fn overflowed(&self) -> bool {
        self.length > self.buffer.len()
    }

    /// Stores the part of a message that fits.
    #[inline(always)]
    pub fn fill(&mut self, offset: usize, piece: &[u8]) {
        let len = piece.len().min(self.buffer.len().saturating_sub(offset));
        if len > 0 {
            // SAFETY: `len` bytes are in `piece`, and at `offset` in the buffer.
            unsafe { self.buffer.unpack(offset, piece.as_ptr(), len) };
        }
    }
}

/// Operations are reused where they lie, since moving one costs more than the rest of a receive.
pub struct Operations {
    all: Vec<Operation>,
    vacant: Id,
}

impl Default for Operations {
    fn default() -> Self {
        Self { all: Vec::new(), vacant: Id(0) }
    }
}

impl Operations {
    #[inline(always)]
    pub fn add(&mut self, stage: Stage, buffer: Buffer) -> Id {
        let id = self.vacant;
        if id.0 as usize == self.all.len() {
            self.grow();
        }
        let operation = &mut self.all[id.0 as usize];
        let Stage::Vacant(next) = operation.stage else { unreachable!("an operation in use was handed out") };
        self.vacant = next;
        (operation.stage, operation.status, operation.length, operation.stamp) = (stage, Status::EMPTY, 0, 0);
        // A vacant operation's buffer is empty, so there is nothing to drop.
        std::mem::forget(std::mem::replace(&mut operation.buffer, buffer));
        id
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        self.all.push(Operation {
            stage: Stage::Vacant(Id(self.all.len() as u32 + 1)),
            fate: Fate::Kept,
            buffer: Buffer::EMPTY,
            status: Status::EMPTY,
            length: 0,
            stamp: 0,
            error: None,
            receipt: None,
            storage: None,
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Operation> {
        self.all.iter()
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) {
        let operation = &mut self.all[id.0 as usize];
        (operation.stage, operation.fate) = (Stage::Vacant(std::mem::replace(&mut self.vacant, id)), Fate::Kept);
        operation.buffer = Buffer::EMPTY;
        if operation.error.is_some() || operation.storage.is_some() {
            (operation.error, operation.storage) = (None, None);
        }
    }
}

impl std::ops::Index<Id> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, id: Id) -> &Operation {
        &self.all[id.0 as usize]
    }
}

impl std::ops::IndexMut<Id> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Operation {
        &mut self.all[id.0 as usize]
    }
}
