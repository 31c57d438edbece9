//! What a fabric's library must do: carry packets reliably, in any order, and reach another rank's memory.

use crate::contract::Handle;
use crate::offer::Driver;
use rampion_os::cross_memory::Direction;
use std::net::IpAddr;
use std::os::fd::BorrowedFd;

/// What a job asks of a device that it opens.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// libfabric's providers or UCX's transports, as a list in that library's own syntax.
    pub drivers: Option<String>,
    /// Whether this host has a fast network device that is up.
    pub hardware: bool,
    /// Whether a driver that only wraps sockets will do.
    pub sockets: bool,
    /// The addresses that such a driver may use.
    pub addresses: Vec<IpAddr>,
}

impl Wish {
    /// Why only sockets are left, given what the library has said of the hardware.
    pub fn fall(&self, complaint: Option<String>) -> String {
        match (self.hardware, complaint) {
            (false, _) => "no RDMA device is up".to_owned(),
            (true, None) => "the library has no driver for the device".to_owned(),
            (true, Some(complaint)) => complaint,
        }
    }
}

/// The packet size where each packet costs a system call. With its headers it fits the kernel's largest segment.
pub const SOCKET_PACKET_BYTES: usize = 63 << 10;

/// What is known of a device once it is open.
pub struct Facts {
    pub driver: Driver,
    /// Whether each packet costs a system call.
    pub wraps_sockets: bool,
    /// What a peer passes to `connect`.
    pub address: Vec<u8>,
    pub packet_bytes: usize,
    /// Whether a long message is quicker to read than to send. Packets of a socket's size carry it twice as fast.
    pub reads_pay: bool,
    /// From what length an access is as quick as messages. Where software stands in for a card, it may never be.
    pub shortest_access: Option<usize>,
}

/// A peer, as a device knows it.
#[derive(Clone, Copy)]
pub struct Remote(pub u64);

/// Registered memory, as a device knows it.
#[derive(Clone, Copy)]
pub struct Descriptor(pub *mut std::ffi::c_void);

/// Names an operation until its completion.
#[derive(Clone, Copy, Debug)]
pub enum Ticket {
    Send { to: u32, slot: u32 },
    Read { from: u32, token: u32, len: usize },
    Access { owner: u32, token: u32 },
}

/// What has come of asking a device to do something.
pub enum Start {
    /// It is over already, and no completion follows.
    Done,
    Posted,
    /// Poll, and try again.
    Busy,
}

pub enum Event<'a> {
    Packet(&'a [u8]),
    Completion(Ticket, Result<(), String>),
    /// Of an operation that had no ticket.
    Failure(String),
}

/// Errors are reasons, for the user.
pub trait Device: Send {
    fn facts(&self) -> &Facts;

    /// Waits for nobody.
    fn connect(&mut self, address: &[u8]) -> Result<Remote, String>;

    /// Prepares memory to send packets from.
    ///
    /// # Safety
    /// The memory outlives the device.
    unsafe fn register(&mut self, memory: *mut [u8]) -> Result<Descriptor, String>;

    /// With `confirm`, it completes only once the packet would survive this process's exit.
    ///
    /// # Safety
    /// The packet lies in the descriptor's memory, and stays as it is until the send completes.
    unsafe fn send(
        &mut self,
        to: Remote,
        packet: *const [u8],
        descriptor: Descriptor,
        ticket: Ticket,
        confirm: bool,
    ) -> Result<Start, String>;

    /// Lets a peer read `data` once. No other exposure to that peer, by any rank, has this name.
    ///
    /// # Safety
    /// The data is readable until the peer's read is over.
    unsafe fn expose(&mut self, to: Remote, name: u64, data: *const [u8]) -> Option<Handle>;

    fn conceal(&mut self, name: u64);

    /// Reads all that a peer has exposed, or with an empty target declines it.
    ///
    /// # Safety
    /// The target is writable until the read completes.
    unsafe fn read(&mut self, from: Remote, handle: Handle, target: *mut [u8], ticket: Ticket)
    -> Result<Start, String>;

    /// Lets peers read and write `memory`, and gives the key that they import.
    ///
    /// # Safety
    /// The memory stays mapped until it is retracted.
    unsafe fn export(&mut self, name: u64, memory: *mut [u8]) -> Option<Vec<u8>>;

    fn retract(&mut self, name: u64);

    /// Gives the start of what a peer has exported.
    fn import(&mut self, from: Remote, key: &[u8]) -> Option<Handle>;

    /// # Safety
    /// It comes from `import`, and is not in use, now or later.
    unsafe fn release(&mut self, _import: Handle) {}

    /// Copies between `local` and a `place` in an import. A write completes only once its data is in the peer's memory.
    ///
    /// # Safety
    /// Both stay valid until it completes.
    unsafe fn access(
        &mut self,
        owner: Remote,
        place: Handle,
        direction: Direction,
        local: *mut [u8],
        ticket: Ticket,
    ) -> Result<Start, String>;

    fn poll(&mut self, on_event: &mut dyn FnMut(Event));

    fn wait_descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Returns whether the wait descriptor will announce whatever happens before the next call on the device.
    fn arm(&mut self) -> bool;
}
