//! A packet socket that hears one rank's frames, on any interface, in a ring that it shares with the kernel.

use super::packet::{ETHERTYPE, Keys};
use rampion_os::memory::{Lines, Mapping};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

pub type Mac = [u8; 6];

/// A multiple of every page size.
const BLOCK_BYTES: usize = 64 << 10;
const BLOCKS: usize = 32;
/// Where a slot has its sender's address, and a bound on where it has the packet.
const SLOT_ADDRESS: usize = size_of::<libc::tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT);
const SLOT_OVERHEAD: usize = 96;
/// The packets of one system call.
pub const BATCH: usize = 32;
/// A full interface drains at its line rate, so a short wait for room beats losing packets.
const ROOM_WAIT: Duration = Duration::from_millis(1);

/// An address, and the interface that leads to it.
#[derive(Clone, Copy)]
pub struct Destination(libc::sockaddr_ll);

impl Destination {
    pub fn new(interface: i32, [a, b, c, d, e, f]: Mac) -> Self {
        Self(libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: ETHERTYPE.to_be(),
            sll_ifindex: interface,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 6,
            sll_addr: [a, b, c, d, e, f, 0, 0],
        })
    }

    fn raw(&self) -> (*const libc::sockaddr, libc::socklen_t) {
        ((&raw const self.0).cast(), size_of_val(&self.0) as _)
    }
}

pub struct Socket {
    descriptor: OwnedFd,
    ring: Mapping,
    slot_bytes: usize,
    /// The offset of the slot that the kernel fills next.
    next: usize,
    /// Why the latest send failed, if it did.
    pub refusal: Option<io::Error>,
}

// SAFETY: the mapping belongs to the socket alone, and the kernel does not mind which thread reads it.
unsafe impl Send for Socket {}

impl Socket {
    pub fn open(keys: &Keys, packet_bytes: usize) -> io::Result<Self> {
        // With no protocol it hears nothing until `bind`, by when the filter and the ring are in place.
        let descriptor =
            rustix::net::socket_with(AddressFamily::PACKET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        let mut program = filter(keys);
        let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        set_option(&descriptor, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)?;
        // Later versions hand over whole blocks, after a timeout.
        set_option(&descriptor, libc::SOL_PACKET, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as i32))?;
        let slot_bytes = (SLOT_OVERHEAD + packet_bytes).next_multiple_of(64);
        let shape = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: BLOCKS as u32,
            tp_frame_size: slot_bytes as u32,
            tp_frame_nr: (BLOCK_BYTES / slot_bytes * BLOCKS) as u32,
        };
        set_option(&descriptor, libc::SOL_PACKET, libc::PACKET_RX_RING, &shape)?;
        let ring = Mapping::new(&descriptor, 0, BLOCKS * BLOCK_BYTES)?;
        sockopt::set_socket_send_buffer_size(&descriptor, ring.size())?;
        sockopt::set_socket_timeout(&descriptor, sockopt::Timeout::Send, Some(ROOM_WAIT))?;
        let everywhere = Destination::new(0, Mac::default());
        let (address, length) = everywhere.raw();
        // SAFETY: the address is that long, and outlives the call.
        check(unsafe { libc::bind(descriptor.as_raw_fd(), address, length) } as isize)?;
        Ok(Self { descriptor, ring, slot_bytes, next: 0, refusal: None })
    }

    /// How many packets the ring holds.
    pub fn capacity(&self) -> usize {
        BLOCK_BYTES / self.slot_bytes * BLOCKS
    }

    /// Shows `take` the next packet and the interface that heard it, if there is one. It makes no system call.
    #[inline]
    pub fn receive<T>(&mut self, take: impl FnOnce(&[u8], i32) -> T) -> Option<T> {
        let slot = self.ring.start().wrapping_add(self.next);
        // SAFETY: an aligned slot of the mapping starts with its status, which the kernel also treats as atomic.
        let status = unsafe { AtomicU32::from_ptr(slot.cast()) };
        if status.load(Acquire) & libc::TP_STATUS_USER == 0 {
            // The packet can then cross from the kernel's core beside its status, and not after it.
            Lines::of(slot.wrapping_add(64), 128).prefetch();
            return None;
        }
        // SAFETY: the kernel has filled the slot, with offsets that lie inside it, and keeps off until it is returned.
        let (packet, interface) = unsafe {
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let interface = slot.add(SLOT_ADDRESS + offset_of!(libc::sockaddr_ll, sll_ifindex)).cast::<i32>().read();
            (std::slice::from_raw_parts(slot.add(header.tp_net.into()), header.tp_snaplen as usize), interface)
        };
        let taken = take(packet, interface);
        status.store(libc::TP_STATUS_KERNEL, Release);
        self.next += self.slot_bytes;
        if self.next % BLOCK_BYTES + self.slot_bytes > BLOCK_BYTES {
            self.next = self.next.next_multiple_of(BLOCK_BYTES);
        }
        self.next %= BLOCKS * BLOCK_BYTES;
        Some(taken)
    }

    /// A packet that the kernel refuses is simply lost, as are those after it.
    #[inline]
    pub fn send<'a>(&mut self, to: &Destination, packets: impl Iterator<Item = &'a [u8]>) {
        let mut packets = packets.peekable();
        let Some(first) = packets.next() else { return };
        let sent = match packets.peek() {
            None => self.send_one(to, first),
            Some(_) => self.send_many(to, std::iter::once(first).chain(packets)),
        };
        self.refusal = sent.err();
    }

    #[inline]
    fn send_one(&self, to: &Destination, packet: &[u8]) -> io::Result<()> {
        let (descriptor, (address, length)) = (self.descriptor.as_raw_fd(), to.raw());
        // SAFETY: both pointers come with their lengths, and outlive the call.
        check(unsafe { libc::sendto(descriptor, packet.as_ptr().cast(), packet.len(), 0, address, length) })
    }

    fn send_many<'a>(&self, to: &Destination, mut packets: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        let (address, length) = to.raw();
        let mut vectors = [MaybeUninit::<libc::iovec>::uninit(); BATCH];
        // SAFETY: the messages are integers and raw pointers, for which zero is a value.
        let mut messages: [libc::mmsghdr; BATCH] = unsafe { std::mem::zeroed() };
        loop {
            let mut count = 0;
            for ((vector, message), packet) in vectors.iter_mut().zip(&mut messages).zip(&mut packets) {
                let header = &mut message.msg_hdr;
                header.msg_iov = vector.write(libc::iovec { iov_base: packet.as_ptr() as _, iov_len: packet.len() });
                (header.msg_iovlen, header.msg_name, header.msg_namelen) = (1, address as _, length);
                count += 1;
            }
            if count == 0 {
                return Ok(());
            }
            // SAFETY: the first `count` messages point to vectors, packets and an address that outlive the call.
            check(unsafe { libc::sendmmsg(self.descriptor.as_raw_fd(), messages.as_mut_ptr(), count, 0) } as isize)?;
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Admits the frames that are addressed to this host, job and rank.
fn filter(keys: &Keys) -> Vec<libc::sock_filter> {
    let step = |code: u32, jf: usize, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf: jf as u8, k };
    // The rank goes first, as it rules out the most. A load is big-endian.
    let packet_type = (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE) as u32;
    let tests = [(4, keys.me.to_be()), (0, keys.job.to_be()), (packet_type, libc::PACKET_HOST.into())];
    let mut program = Vec::new();
    for (index, (offset, value)) in tests.into_iter().enumerate() {
        program.push(step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset));
        program.push(step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 2 * (tests.len() - index) - 1, value));
    }
    program.extend([u32::MAX, 0].map(|bytes_kept| step(libc::BPF_RET | libc::BPF_K, 0, bytes_kept)));
    program
}

fn set_option<T>(socket: &OwnedFd, level: i32, name: i32, value: &T) -> io::Result<()> {
    let (value, length) = (std::ptr::from_ref(value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads the value, which is that long.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, length) } as isize)
}

pub fn check(result: isize) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
