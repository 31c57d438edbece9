//! What every transport promises: between two ranks, frames arrive whole, once and in order.

use rampion_base::settings::Settings;
use std::time::Duration;

/// A process, numbered as this one knows it. The job's own ranks come first, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

/// What precedes a frame's payload. Transports carry it and never look inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub context: u64,
    pub label: u64,
    pub token: u32,
    pub kind: u8,
}

/// A payload up to this long arrives in one piece, and shares a cache line with its header.
pub const SHORT: usize = 40;

/// How much of a frame a transport has taken. It starts at zero and means nothing to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(pub(crate) usize);

/// The outcome of a send. A full queue is a normal one.
#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// The payload's memory may be reused.
    Done,
    /// Poll, then offer the same frame and cursor again, before any other frame to that peer. The payload may move
    /// meanwhile.
    Retry,
}

/// How a peer on a fabric reaches memory that its owner has exposed or exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Handle {
    pub(crate) address: u64,
    pub(crate) key: u64,
}

impl Handle {
    pub const NONE: Self = Self { address: u64::MAX, key: 0 };
}

/// What a rank has moved across a fabric straight between its own memory and other ranks'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DirectBytes {
    pub read: u64,
    pub written: u64,
}

/// Whether the receiver would like more frames in this poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    More,
    /// Only a hint: further frames would have to be buffered, so they are cheaper left where they are.
    Enough,
}

/// Takes delivery of frames. Pieces from different peers may interleave.
pub trait Sink {
    /// A frame with `length` bytes of payload starts, and `piece` is the first of them.
    fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> Appetite;

    /// The next bytes of the frame that `from` last began.
    fn resume(&mut self, from: Peer, piece: &[u8]) -> Appetite;

    /// Where those next bytes may be written directly, and how many. Valid until the next call on the sink.
    fn landing(&mut self, _from: Peer) -> Option<(*mut u8, usize)> {
        None
    }

    /// `bytes` have been written at the landing.
    fn landed(&mut self, _from: Peer, _bytes: usize) -> Appetite {
        unreachable!("no landing was offered")
    }

    /// A [read](crate::Transports::read) is over. A sink whose owner starts none needs nothing here.
    fn read_ended(&mut self, _from: Peer, _token: u32, _succeeded: bool) {}

    /// The same for an [access](crate::Transports::access).
    fn access_ended(&mut self, _token: u32, _succeeded: bool) {}
}

/// A failure that no operation can be blamed for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A peer that has not finalized cannot be reached, for this reason. Frames for it are dropped from now on.
    Lost(Peer, String),
    /// This process cannot go on, such as for want of descriptors.
    Local(rampion_base::Error),
}

/// How long a peer may be silent before it is lost; zero is for ever. It is longer than the launcher's, which knows
/// better whose fault a silence is.
pub fn patience(settings: &Settings) -> Duration {
    Duration::from_secs(settings.host_timeout.into()) * 3 / 2
}

/// Called in the midst of a send or a poll, so it must not call the transports.
pub type OnFault = std::rc::Rc<dyn Fn(Fault)>;

pub fn panic_on_fault() -> OnFault {
    std::rc::Rc::new(|fault| panic!("{fault:?}"))
}
