//! libfabric: one reliable-datagram endpoint, with receives posted ahead, and remote reads and writes.
//!
//! The program's memory is registered for one transfer at a time, or while it is exported. Any caching of that is the
//! provider's, which watches for unmapping.

mod choose;
mod object;
mod sys;

pub use choose::Providers;

use crate::contract::Handle;
use crate::fabric::device::{Descriptor, Device, Event, Facts, Remote, SOCKET_PACKET_BYTES, Start, Ticket, Wish};
use crate::fabric::pool::Chunk;
use crate::offer::Driver;
use choose::Candidate;
use object::Object;
use rampion_os::cross_memory::Direction;
use slab::Slab;
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use sys::*;

/// The most that `ofi_rxm` sends in one piece. A longer message takes three more.
const PACKET_BYTES: usize = 16 << 10;
/// Through sockets an access costs three more messages.
const SHORTEST_EMULATED_ACCESS: usize = (256 << 10) + 1;
const RECEIVE_BYTES: usize = 2 << 20;
/// Sends, reads and writes under way. With the receives they fit the completion queue, whose overrun verbs cannot detect.
const MAX_OPERATIONS: usize = 1024;
const BATCH: usize = 16;

enum Purpose {
    Receive(usize),
    /// With the registration of the local end of a read or a write.
    Operation(Ticket, #[expect(dead_code, reason = "it is held to be dropped")] Option<Object<fid_mr>>),
}

/// What the provider may use while an operation is under way, and how its completion is recognised.
#[repr(C)]
struct Context {
    scratch: fi_context2,
    /// `FI_ASYNC_IOV` lets it read these until then too.
    vector: libc::iovec,
    descriptor: *mut c_void,
    remote: fi_rma_iov,
}

/// Puts a buffer's description into a context, and says where it is there.
///
/// # Safety
/// The context is not in use.
unsafe fn describe(
    context: *mut Context,
    buffer: *const [u8],
    descriptor: *mut c_void,
) -> (*const libc::iovec, *mut *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        (*context).vector = libc::iovec { iov_base: buffer.cast_mut().cast(), iov_len: buffer.len() };
        (*context).descriptor = descriptor;
        (&raw const (*context).vector, &raw mut (*context).descriptor)
    }
}

/// The fields are closed in this order.
pub struct Ofi {
    exposed: HashMap<u64, Object<fid_mr>>,
    exported: HashMap<u64, Object<fid_mr>>,
    /// Its keys are indices into `contexts`.
    purposes: Slab<Purpose>,
    endpoint: Object<fid_ep>,
    regions: Vec<Object<fid_mr>>,
    queue: Object<fid_cq>,
    peers: Object<fid_av>,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    contexts: Chunk,
    inbox: Chunk,

    library: Library,
    facts: Facts,
    inbox_descriptor: Descriptor,
    /// The inbox's slots that have no receive posted.
    unposted: Vec<usize>,
    wait_descriptor: Option<c_int>,
    inject_bytes: usize,
    /// The longest read or write. Zero if the provider has none.
    access_bytes: usize,
    registration_mode: c_int,
    last_key: u64,
    key_mask: u64,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any thread use the domain's objects, one at a time.
unsafe impl Send for Ofi {}

pub fn open(wish: &Wish) -> Result<Box<dyn Device>, String> {
    let library = Library::load()?;
    let (candidates, _lists) = choose::candidates(&library, wish)?;
    let mut first_failure = None;
    for candidate in &candidates {
        match Ofi::open(Library::load()?, candidate) {
            Ok(mut ofi) => {
                ofi.facts.driver.fall =
                    (candidate.wraps_sockets && wish.drivers.is_none()).then(|| wish.fall(first_failure));
                return Ok(Box::new(ofi));
            }
            Err(reason) => drop(first_failure.get_or_insert(format!("{}: {reason}", candidate.provider))),
        }
    }
    Err(first_failure.expect("there was a candidate"))
}

impl Ofi {
    fn open(
        library: Library,
        &Candidate { info, ref provider, wraps_sockets, .. }: &Candidate,
    ) -> Result<Self, String> {
        // SAFETY: the info is whole, each call is made as its manual page says, and zeroes are the default attributes.
        unsafe {
            let (attributes, longest) = (&*(*info).domain_attr, (*(*info).ep_attr).max_msg_size);
            let (mut inject_bytes, mut access_bytes) = ((*(*info).tx_attr).inject_size, longest);
            // It follows from the provider alone, because both ends must agree on it.
            let is_stream = choose::SOCKETS.contains(&&**provider);
            let mut packet_bytes = if is_stream { SOCKET_PACKET_BYTES } else { PACKET_BYTES }.min(longest);
            if provider.ends_with("ofi_rxd") {
                // It can stall for good when part of a longer message is lost, and puts no bound on injected ones.
                (packet_bytes, inject_bytes, access_bytes) = (inject_bytes, 0, 0);
            }
            let receives = (RECEIVE_BYTES / packet_bytes).min((*(*info).rx_attr).size).clamp(1, MAX_OPERATIONS / 4);

            let fabric =
                Object::open(&library, "fi_fabric", |new| (library.fi_fabric)((*info).fabric_attr, new, null_mut()))?;
            let domain =
                Object::open(&library, "fi_domain", |new| ((*fabric.ops).domain)(fabric.0, info, new, null_mut()))?;
            let calls = &*domain.ops;
            let mut table = fi_av_attr { r#type: attributes.av_type, ..zeroed() };
            let peers =
                Object::open(&library, "fi_av_open", |new| (calls.av_open)(domain.0, &mut table, new, null_mut()))?;
            let open_queue = |wait_obj| {
                let mut queue = fi_cq_attr { size: MAX_OPERATIONS, format: FI_CQ_FORMAT_MSG, wait_obj, ..zeroed() };
                Object::open(&library, "fi_cq_open", |new| (calls.cq_open)(domain.0, &mut queue, new, null_mut()))
            };
            let (queue, waitable) = open_queue(FI_WAIT_FD)
                .map(|it| (it, true))
                .or_else(|_| open_queue(FI_WAIT_NONE).map(|it| (it, false)))?;
            let endpoint =
                Object::open(&library, "fi_endpoint", |new| (calls.endpoint)(domain.0, info, new, null_mut()))?;
            library.check("fi_ep_bind", endpoint.bind(&peers, 0))?;
            library.check("fi_ep_bind", endpoint.bind(&queue, FI_SEND | FI_RECV))?;
            library.check("fi_enable", endpoint.enable())?;

            let (mut address, mut len, mut descriptor) = (vec![0; 1024], 1024, -1);
            library
                .check("fi_getname", ((*endpoint.cm).getname)(endpoint.fid(), address.as_mut_ptr(), &mut len) as _)?;
            address.truncate(len);
            let waitable = waitable && queue.control(FI_GETWAIT, (&raw mut descriptor).cast()) == 0;
            let shortest_access = match choose::writes_by_card(provider) {
                true => Some(0),
                // The owner must poll, so it must be woken.
                false => (wraps_sockets && waitable && !is_stream).then_some(SHORTEST_EMULATED_ACCESS),
            };
            let random = rampion_bootstrap::random::<8>().map_err(|cause| cause.to_string())?;
            let mut ofi = Self {
                exposed: HashMap::new(),
                exported: HashMap::new(),
                purposes: Slab::new(),
                contexts: Chunk::new(MAX_OPERATIONS, size_of::<Context>())?,
                inbox: Chunk::new(receives, packet_bytes)?,
                endpoint,
                regions: Vec::new(),
                queue,
                peers,
                domain,
                fabric,
                library,
                facts: Facts {
                    driver: Driver { name: provider.clone(), fall: None },
                    wraps_sockets,
                    address,
                    packet_bytes,
                    reads_pay: !is_stream,
                    shortest_access,
                },
                inbox_descriptor: Descriptor(null_mut()),
                unposted: (0..receives).collect(),
                wait_descriptor: (waitable && descriptor >= 0).then_some(descriptor),
                inject_bytes,
                access_bytes: if (*info).caps & FI_RMA != 0 { access_bytes } else { 0 },
                registration_mode: attributes.mr_mode,
                last_key: u64::from_ne_bytes(random),
                key_mask: u64::MAX >> (65 - 8 * attributes.mr_key_size.clamp(1, 8)),
            };
            ofi.inbox_descriptor = ofi.register(ofi.inbox.memory())?;
            ofi.post_receives().map(|()| ofi)
        }
    }

    fn requires(&self, mode: c_int) -> bool {
        self.registration_mode & mode != 0
    }

    /// # Safety
    /// The memory stays mapped while the region is open.
    unsafe fn region(&mut self, memory: *const [u8], access: u64) -> Result<Object<fid_mr>, String> {
        self.last_key = self.last_key.wrapping_add(1) & self.key_mask;
        let (domain, key) = (&self.domain, if self.requires(FI_MR_PROV_KEY) { 0 } else { self.last_key });
        // SAFETY: the caller's promise, and the call stores a region if it succeeds.
        let region = unsafe {
            Object::open(&self.library, "fi_mr_reg (see `ulimit -l`)", |new| {
                ((*domain.mr).reg)(domain.fid(), memory.cast(), memory.len(), access, 0, key, 0, new, null_mut())
            })
        }?;
        if self.requires(FI_MR_ENDPOINT) {
            self.library.check("fi_mr_bind", region.bind(&self.endpoint, 0))?;
            self.library.check("fi_mr_enable", region.enable())?;
        }
        Ok(region)
    }

    /// Registers memory for peers to reach.
    ///
    /// # Safety
    /// As for `region`.
    unsafe fn open_to_peers(&mut self, memory: *const [u8], access: u64) -> Option<(Object<fid_mr>, Handle)> {
        // SAFETY: the caller's promise.
        let region = (self.access_bytes > 0).then(|| unsafe { self.region(memory, access) })?.ok()?;
        let address = if self.requires(FI_MR_VIRT_ADDR) { memory.addr() as u64 } else { 0 };
        let handle = Handle { address, key: region.key };
        Some((region, handle))
    }

    /// Makes a call that takes a context.
    fn start(
        &mut self,
        name: &str,
        purpose: Purpose,
        call: impl FnOnce(*mut Context) -> isize,
    ) -> Result<Start, String> {
        if self.purposes.len() == MAX_OPERATIONS {
            return Ok(Start::Busy);
        }
        let index = self.purposes.insert(purpose);
        let code = call(self.contexts.slot(index).cast());
        if code != 0 {
            self.purposes.remove(index);
        }
        if code == -FI_EAGAIN { Ok(Start::Busy) } else { self.library.check(name, code).map(|()| Start::Posted) }
    }

    fn post_receives(&mut self) -> Result<(), String> {
        while let Some(&slot) = self.unposted.last() {
            let (endpoint, buffer, len) = (self.endpoint.0, self.inbox.slot(slot), self.facts.packet_bytes);
            let descriptor = self.inbox_descriptor.0;
            // SAFETY: the slot is registered, and is left alone until the receive completes.
            let receive = |context: *mut Context| unsafe {
                ((*(*endpoint).msg).recv)(endpoint, buffer, len, descriptor, FI_ADDR_UNSPEC, context.cast())
            };
            let Start::Posted = self.start("fi_recv", Purpose::Receive(slot), receive)? else { break };
            self.unposted.pop();
        }
        Ok(())
    }

    /// The outcome of a receive is the length of its packet.
    fn complete(&mut self, context: *mut c_void, outcome: Result<usize, String>, on_event: &mut dyn FnMut(Event)) {
        match (self.contexts.index_of(context.cast()).and_then(|index| self.purposes.try_remove(index)), outcome) {
            (Some(Purpose::Receive(slot)), outcome) => {
                // A receive fails when a stray is too long, or when a connection closes.
                if let Ok(len) = outcome {
                    // SAFETY: the provider has written that much to the slot, and is done with it.
                    on_event(Event::Packet(unsafe { std::slice::from_raw_parts(self.inbox.slot(slot), len) }));
                }
                self.unposted.push(slot);
            }
            (Some(Purpose::Operation(ticket, _)), outcome) => on_event(Event::Completion(ticket, outcome.map(drop))),
            (None, Err(reason)) => on_event(Event::Failure(reason)),
            (None, Ok(_)) => {}
        }
    }
}

impl Device for Ofi {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connect(&mut self, address: &[u8]) -> Result<Remote, String> {
        if address.len() != self.facts.address.len() {
            return Err("its address is of another family than this rank's; name an interface with -iface".to_owned());
        }
        let mut remote = 0;
        // SAFETY: it is one address, as long as this provider's are.
        match unsafe { ((*self.peers.ops).insert)(self.peers.0, address.as_ptr(), 1, &mut remote, 0, null_mut()) } {
            1 => Ok(Remote(remote)),
            code => self.library.check("fi_av_insert", code as isize).and(Err("its address is unreachable".to_owned())),
        }
    }

    unsafe fn register(&mut self, memory: *mut [u8]) -> Result<Descriptor, String> {
        if !self.requires(FI_MR_LOCAL) {
            return Ok(Descriptor(null_mut()));
        }
        // SAFETY: the caller's promise.
        let region = unsafe { self.region(memory, FI_SEND | FI_RECV) }?;
        let descriptor = Descriptor(region.mem_desc);
        self.regions.push(region);
        Ok(descriptor)
    }

    unsafe fn send(
        &mut self,
        Remote(to): Remote,
        packet: *const [u8],
        Descriptor(descriptor): Descriptor,
        ticket: Ticket,
        confirm: bool,
    ) -> Result<Start, String> {
        let (endpoint, start, len) = (self.endpoint.0, packet.cast::<u8>(), packet.len());
        // SAFETY: the caller keeps the packet, and the context is this operation's until it completes.
        unsafe {
            let calls = &*self.endpoint.msg;
            if len <= self.inject_bytes && !confirm {
                return match (calls.inject)(endpoint, start, len, to) {
                    code if code == -FI_EAGAIN => Ok(Start::Busy),
                    code => self.library.check("fi_inject", code).map(|()| Start::Done),
                };
            }
            self.start("fi_send", Purpose::Operation(ticket, None), |context| {
                if !confirm {
                    return (calls.send)(endpoint, start, len, descriptor, to, context.cast());
                }
                let (msg_iov, desc) = describe(context, packet, descriptor);
                let message = fi_msg { msg_iov, desc, iov_count: 1, addr: to, context: context.cast(), data: 0 };
                (calls.sendmsg)(endpoint, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE)
            })
        }
    }

    unsafe fn expose(&mut self, _: Remote, name: u64, data: *const [u8]) -> Option<Handle> {
        if data.len() > self.access_bytes {
            return None;
        }
        // SAFETY: the caller's promise.
        let (region, handle) = unsafe { self.open_to_peers(data, FI_REMOTE_READ) }?;
        self.exposed.insert(name, region);
        Some(handle)
    }

    fn conceal(&mut self, name: u64) {
        self.exposed.remove(&name);
    }

    unsafe fn read(
        &mut self,
        from: Remote,
        handle: Handle,
        target: *mut [u8],
        ticket: Ticket,
    ) -> Result<Start, String> {
        if target.is_empty() {
            return Ok(Start::Done);
        }
        // SAFETY: the caller's promise.
        unsafe { self.access(from, handle, Direction::Read, target, ticket) }
    }

    unsafe fn export(&mut self, name: u64, memory: *mut [u8]) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise.
        let (region, handle) = unsafe { self.open_to_peers(memory, FI_REMOTE_READ | FI_REMOTE_WRITE) }?;
        self.exported.insert(name, region);
        Some(bytemuck::bytes_of(&handle).to_vec())
    }

    fn retract(&mut self, name: u64) {
        self.exported.remove(&name);
    }

    fn import(&mut self, _: Remote, key: &[u8]) -> Option<Handle> {
        bytemuck::try_pod_read_unaligned(key).ok()
    }

    unsafe fn access(
        &mut self,
        Remote(addr): Remote,
        Handle { address, key }: Handle,
        direction: Direction,
        local: *mut [u8],
        ticket: Ticket,
    ) -> Result<Start, String> {
        if local.len() > self.access_bytes {
            return Err("the provider cannot move so much at once".to_owned());
        }
        let (name, access) =
            if direction == Direction::Read { ("fi_read", FI_READ) } else { ("fi_writemsg", FI_WRITE) };
        // SAFETY: the caller keeps the memory until the completion, which closes the region and frees the context.
        unsafe {
            let region = self.requires(FI_MR_LOCAL).then(|| self.region(local, access)).transpose()?;
            let (endpoint, descriptor) = (self.endpoint.0, region.as_ref().map_or(null_mut(), |it| it.mem_desc));
            let calls = &*self.endpoint.rma;
            self.start(name, Purpose::Operation(ticket, region), |context| {
                if direction == Direction::Read {
                    return (calls.read)(
                        endpoint,
                        local.cast(),
                        local.len(),
                        descriptor,
                        addr,
                        address,
                        key,
                        context.cast(),
                    );
                }
                let (msg_iov, desc) = describe(context, local, descriptor);
                (*context).remote = fi_rma_iov { addr: address, len: local.len(), key };
                let (rma_iov, context) = (&raw const (*context).remote, context.cast());
                let message =
                    fi_msg_rma { msg_iov, desc, iov_count: 1, addr, rma_iov, rma_iov_count: 1, context, data: 0 };
                (calls.writemsg)(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
            })
        }
    }

    fn poll(&mut self, on_event: &mut dyn FnMut(Event)) {
        // The last poll left this for now, so that an answer to its packets could leave first.
        if let Err(reason) = self.post_receives() {
            on_event(Event::Failure(reason));
        }
        let mut entries = [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; BATCH];
        // SAFETY: the queue has this format, and fills in as many entries as it says.
        unsafe {
            let calls = &*self.queue.ops;
            match (calls.read)(self.queue.0, entries.as_mut_ptr().cast(), BATCH) {
                count @ 0.. => {
                    for entry in entries[..count as usize].iter().map(|entry| entry.assume_init_ref()) {
                        self.complete(entry.op_context, Ok(entry.len), on_event);
                    }
                }
                code if code == -FI_EAGAIN => {}
                code if code == -FI_EAVAIL => {
                    // Later versions' entries are longer.
                    let mut padded: [fi_cq_err_entry; 2] = zeroed();
                    if (calls.readerr)(self.queue.0, padded.as_mut_ptr(), 0) > 0 {
                        self.complete(padded[0].op_context, Err(self.library.describe(padded[0].err.abs())), on_event);
                    }
                }
                code => on_event(Event::Failure(format!("fi_cq_read: {}", self.library.describe(-code as c_int)))),
            }
        }
    }

    fn wait_descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it is open as long as the queue is.
        self.wait_descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    fn arm(&mut self) -> bool {
        let waitable = self.wait_descriptor.is_some() && self.unposted.is_empty();
        // SAFETY: the queue belongs to the fabric, and has a wait object.
        waitable
            && unsafe { (*self.fabric.ops).trywait.is_some_and(|it| it(self.fabric.0, &mut self.queue.fid(), 1) == 0) }
    }
}
