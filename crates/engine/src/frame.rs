//! The frames of the protocol.
//!
//! ```text
//! up to the eager limit     Message ─▶            (synchronous: ◀─ Received)
//! longer, streamed          Offer ─▶   ◀─ Stream   Data ─▶
//! longer, copied directly   Offer ─▶   ◀─ Received
//! longer, copied by both    Offer ─▶   ◀─ Invite   ◀─ Received   Helped ─▶
//! longer, read remotely     Offer ─▶   (read)   ◀─ Received
//! ```
//! A frame's token is the sender's number for the message in question, or in a plain `Message` the sender's stamp.

use crate::envelope::{Envelope, Words};
use bytemuck::{Pod, Zeroable};
use rampion_transport::{Handle, Header, Place};

/// A standard send up to this long needs no receiver. It is the largest of the peers' default limits.
pub const EAGER_LIMIT: usize = 64 << 10;

/// One up to this long that cannot be read directly goes unasked while there is credit and room, to save a round trip.
/// Its receiver must be able to bear the same from all its `senders`.
pub fn unasked_limit(senders: usize) -> usize {
    const FROM_ONE: usize = 1 << 20;
    const FROM_ALL: usize = 256 << 20;
    FROM_ONE.min(FROM_ALL / senders.max(1))
}

/// How many bytes a sender may leave unreceived at one peer without asking.
pub const CREDIT: usize = 2 << 20;

/// What buffering a message costs its receiver.
#[inline(always)]
pub fn charge(length: usize) -> usize {
    length + 128
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Contiguous)]
#[repr(u8)]
pub enum Kind {
    Message,
    SynchronousMessage,
    /// An envelope whose data stays with the sender until a receive matches it. Carries an [`Offer`].
    Offer,
    /// The same for a message that needs no receive, but is quicker to copy directly. The receiver takes it at once,
    /// and the sender streams it unasked if the receiver is away.
    Loan,
    /// The same for a message within the eager limit that had no credit. The receiver takes it if it has room.
    Plea,
    Stream,
    Data,
    /// Carries an [`Invitation`].
    Invite,
    Helped,
    Received,
    /// The token is a number of bytes.
    Credit,
    Recall,
    Recalled,
    /// The token is a number of messages to [stream, although they are mapped](crate::freshness).
    Spell,
}

impl Kind {
    #[inline(always)]
    pub fn header(self, envelope: Envelope, token: u32) -> Header {
        let Words(context, label) = envelope.words();
        Header { context, label, token, kind: self as u8 }
    }

    /// For a frame that has no envelope.
    #[inline(always)]
    pub fn about(self, token: u32) -> Header {
        self.header(Envelope::default(), token)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Offer {
    pub length: u64,
    /// Zero unless a neighbour can copy the data.
    pub place: Place,
    pub epoch: u64,
    /// How to read it across a fabric, if it is exposed.
    pub handle: Handle,
}

/// Asks the sender to write part of the message while the receiver reads the rest.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Invitation {
    pub number: u64,
    /// Where the receive buffer starts.
    pub place: Place,
    pub offset: u64,
    pub len: u64,
}

#[test]
fn less_goes_unasked_in_a_large_job_and_in_a_huge_one_only_what_must() {
    assert_eq!([0, 2, 256, 1024].map(unasked_limit), [1 << 20, 1 << 20, 1 << 20, 256 << 10]);
    assert!(unasked_limit(4096) <= EAGER_LIMIT);
}
