//! What an Ethernet frame of ours holds: a [`Head`], then a piece of the stream between two ranks.

use bytemuck::{Pod, Zeroable};

/// IEEE 802's first "local experimental" type.
pub const ETHERTYPE: u16 = 0x88b5;
pub const HEAD: usize = size_of::<Head>();
/// The most packets that may follow an unacknowledged one, itself included: the bits of [`Head::ahead`].
pub const WINDOW: usize = u128::BITS as usize;
/// Both kinds of number start just short of wrapping, so that every test wraps them.
pub const FIRST: u32 = u32::MAX - 100;

/// The receiver should answer at once.
pub const URGENT: u8 = 1;
/// The sender has finalized.
pub const LEAVING: u8 = 2;
/// All of the sender's packets have been acknowledged.
pub const IDLE: u8 = 4;

/// Numbers are in the host's byte order. To a host of the other order, `job` is then another job's.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Head {
    /// The kernel's filter reads these first two.
    pub job: u32,
    pub to: u32,
    /// See [`Keys::proof`].
    pub proof: u64,
    /// Bit `n` says that packet `expected + n` has arrived.
    pub ahead: u128,
    pub from: u32,
    /// The piece's place in the stream, which it keeps when it is sent again.
    pub sequence: u32,
    /// Counts every transmission, so an answer says exactly what has had the time to arrive.
    pub stamp: u32,
    /// The first packet that the sender of this one lacks.
    pub expected: u32,
    /// The latest stamp that it has seen.
    pub echo: u32,
    /// Of the piece. With none, the packet has no place in the stream.
    pub length: u16,
    /// How many packets may be on their way to the sender of this one.
    pub grant: u8,
    pub flags: u8,
}

impl Head {
    /// Splits a packet into its head and its piece, and leaves out any padding.
    #[inline]
    pub fn parse(packet: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = packet.split_at_checked(HEAD)?;
        let head: Self = bytemuck::pod_read_unaligned(head);
        Some((head, rest.get(..head.length.into())?))
    }

    #[inline]
    pub fn write(&self, packet: &mut [u8]) {
        packet[..HEAD].copy_from_slice(bytemuck::bytes_of(self));
    }
}

/// Compares numbers that wrap.
#[inline]
pub fn is_after(one: u32, other: u32) -> bool {
    (one.wrapping_sub(other) as i32) > 0
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Stream,
    RollCall,
}

/// What a rank derives from its job's key, which is itself never sent.
#[derive(Clone, Copy)]
pub struct Keys {
    secret: [u8; 32],
    pub job: u32,
    pub me: u32,
}

impl Keys {
    pub fn new(job_key: &[u8; 32], me: u32) -> Self {
        let job = bytemuck::pod_read_unaligned(&blake3::derive_key("rampion ethernet job", job_key)[..4]);
        Self { secret: blake3::derive_key("rampion ethernet proof", job_key), job, me }
    }

    /// Only someone who has the key, or has seen a frame from `from` to `to`, knows this.
    pub fn proof(&self, purpose: Purpose, from: u32, to: u32) -> u64 {
        let hash = blake3::keyed_hash(&self.secret, bytemuck::bytes_of(&[purpose as u32, from, to]));
        bytemuck::pod_read_unaligned(&hash.as_bytes()[..8])
    }

    /// The fields that all of this rank's packets to `to` share.
    pub fn head_to(&self, purpose: Purpose, to: u32) -> Head {
        Head { job: self.job, to, from: self.me, proof: self.proof(purpose, self.me, to), ..Head::default() }
    }
}
