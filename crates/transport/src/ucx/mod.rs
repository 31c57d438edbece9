//! UCX: one worker, with active messages for packets.
//!
//! Exposed data is a tagged send, and a read is its receive. UCX's rendezvous then picks the rails and the direction,
//! and registers the memory through its own cache, which watches for unmapping. Exported memory is mapped, and its
//! key is its address and then UCX's own key.

mod setup;
mod sys;

use crate::contract::Handle;
use crate::fabric::device::{Descriptor, Device, Event, Facts, Remote, SOCKET_PACKET_BYTES, Start, Ticket, Wish};
use rampion_os::cross_memory::Direction;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{c_int, c_uint};
use std::mem::zeroed;
use std::os::fd::BorrowedFd;
use std::ptr::{null, null_mut};
use sys::*;

/// What fits one of InfiniBand's segments, or of shared memory's.
const PACKET_BYTES: usize = 8 << 10;
const HANDLER: c_uint = 0;

/// What UCX's callbacks reach.
#[derive(Default)]
struct Mailbox {
    /// During a poll, a pointer to its `&mut dyn FnMut(Event)`.
    listener: Cell<Any>,
    /// Packets that came at another time.
    packets: RefCell<Vec<Vec<u8>>>,
    /// Each with its request.
    completions: RefCell<Vec<(Any, Ticket, Status)>>,
}

/// A request's user data.
struct Pending {
    mailbox: *const Mailbox,
    ticket: Ticket,
}

unsafe extern "C" fn on_packet(mailbox: Any, _: Any, _: usize, data: *const u8, len: usize, _: Any) -> Status {
    // SAFETY: the mailbox outlives the worker, UCX lends the data for this call, and a listener is set only while the
    // poll that owns it is in UCX.
    unsafe {
        let mailbox = &*mailbox.cast::<Mailbox>();
        let packet = if len == 0 { &[] } else { std::slice::from_raw_parts(data, len) };
        match mailbox.listener.get().cast::<&mut dyn FnMut(Event)>().as_mut() {
            Some(on_event) => on_event(Event::Packet(packet)),
            None => mailbox.packets.borrow_mut().push(packet.to_vec()),
        }
    }
    UCS_OK
}

unsafe extern "C" fn on_sent(request: Any, status: Status, pending: Any) {
    // SAFETY: `start` has made the box for this one call, and the mailbox outlives the worker.
    unsafe {
        let Pending { mailbox, ticket } = *Box::from_raw(pending.cast());
        (*mailbox).completions.borrow_mut().push((request, ticket, status));
    }
}

unsafe extern "C" fn on_received(request: Any, status: Status, _: Any, pending: Any) {
    // SAFETY: it is called as `on_sent` is.
    unsafe { on_sent(request, status, pending) }
}

pub struct Ucx {
    library: Library,
    context: Any,
    worker: Any,
    mailbox: std::rc::Rc<Mailbox>,
    wait_descriptor: c_int,
    facts: Facts,
    /// The user data for the next request, as most sends complete without one.
    spare: Option<Box<Pending>>,
    /// The handles of mapped memory, by name.
    exported: HashMap<u64, Any>,
}

// SAFETY: the worker's mode lets any thread use it, one at a time, and the mailbox has no other owner.
unsafe impl Send for Ucx {}

pub fn open(wish: &Wish) -> Result<Box<dyn Device>, String> {
    let library = setup::load(wish)?;
    let context = library.init(wish)?;
    // SAFETY: the context is open.
    let (driver, wraps_sockets) = unsafe { library.driver(context, wish) };
    let packet_bytes = if wraps_sockets { SOCKET_PACKET_BYTES } else { PACKET_BYTES };
    let mut ucx = Box::new(Ucx {
        context,
        library,
        worker: null_mut(),
        mailbox: Default::default(),
        wait_descriptor: -1,
        facts: Facts {
            driver,
            wraps_sockets,
            address: Vec::new(),
            packet_bytes,
            reads_pay: !wraps_sockets,
            shortest_access: (!wraps_sockets).then_some(0),
        },
        spare: None,
        exported: HashMap::new(),
    });
    let Ucx { library, context, worker, mailbox, facts, wait_descriptor, .. } = &mut *ucx;
    let parameters =
        ucp_worker_params_t { field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode: UCS_THREAD_MODE_SERIALIZED };
    let handler = ucp_am_handler_param_t {
        field_mask: UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        id: HANDLER,
        flags: UCP_AM_FLAG_WHOLE_MSG,
        cb: on_packet,
        arg: std::rc::Rc::as_ptr(mailbox).cast_mut().cast(),
    };
    let (mut start, mut len) = (null_mut(), 0);
    // SAFETY: the calls are made as the header says, and the mailbox outlives the worker.
    unsafe {
        library.check("ucp_worker_create", (library.ucp_worker_create)(*context, &parameters, worker))?;
        library.check("ucp_worker_set_am_recv_handler", (library.ucp_worker_set_am_recv_handler)(*worker, &handler))?;
        library.check("ucp_worker_get_efd", (library.ucp_worker_get_efd)(*worker, wait_descriptor))?;
        library.check("ucp_worker_get_address", (library.ucp_worker_get_address)(*worker, &mut start, &mut len))?;
        facts.address.extend(std::slice::from_raw_parts(start, len));
        (library.ucp_worker_release_address)(*worker, start);
    }
    Ok(ucx)
}

impl Drop for Ucx {
    fn drop(&mut self) {
        // SAFETY: neither is used again. The worker takes its endpoints with it.
        unsafe {
            if !self.worker.is_null() {
                (self.library.ucp_worker_destroy)(self.worker);
            }
            (self.library.ucp_cleanup)(self.context);
        }
    }
}

impl Ucx {
    /// The request that a call has returned, unless it is over already.
    fn request(&self, name: &str, returned: Any) -> Result<Option<Any>, String> {
        match Status::try_from(returned.addr() as isize) {
            Ok(status @ UCS_ERR_LAST..=UCS_OK) => self.library.check(name, status).map(|()| None),
            _ => Ok(Some(returned)),
        }
    }

    /// Lets a call's request run on unwatched.
    fn detach(&self, name: &str, returned: Any) -> Result<(), String> {
        if let Some(request) = self.request(name, returned)? {
            // SAFETY: the request is ours, and UCX frees it once it is over.
            unsafe { (self.library.ucp_request_free)(request) };
        }
        Ok(())
    }

    /// Makes a call whose completion, if it comes later, goes through `callback`.
    fn start(
        &mut self,
        name: &str,
        ticket: Ticket,
        mut parameters: ucp_request_param_t,
        call: impl FnOnce(&ucp_request_param_t) -> Any,
    ) -> Result<Start, String> {
        let mut pending = self.spare.take().unwrap_or_else(|| Box::new(Pending { mailbox: &*self.mailbox, ticket }));
        pending.ticket = ticket;
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        parameters.user_data = Box::into_raw(pending).cast();
        let request = self.request(name, call(&parameters));
        if let Ok(Some(_)) = request {
            return Ok(Start::Posted);
        }
        // SAFETY: with no request there is no callback, so the box is still ours.
        self.spare = Some(unsafe { Box::from_raw(parameters.user_data.cast()) });
        request.map(|_| Start::Done)
    }

    #[inline(never)]
    fn empty_mailbox(&mut self, on_event: &mut dyn FnMut(Event)) {
        self.mailbox.packets.borrow_mut().drain(..).for_each(|packet| on_event(Event::Packet(&packet)));
        for (request, ticket, status) in self.mailbox.completions.borrow_mut().drain(..) {
            // SAFETY: the request is over, and ours.
            unsafe { (self.library.ucp_request_free)(request) };
            on_event(Event::Completion(ticket, self.library.check("a transfer failed", status)));
        }
    }

    /// Starts a flush, which completes once all that has been started for a peer has reached it.
    fn flush(&mut self, Remote(endpoint): Remote, ticket: Ticket) -> Result<Start, String> {
        let flush = self.library.ucp_ep_flush_nbx;
        // SAFETY: a remote is an endpoint, which lives as long as the worker.
        self.start("ucp_ep_flush_nbx", ticket, ucp_request_param_t { cb: on_sent as _, ..PLAIN }, |it| unsafe {
            flush(endpoint as Any, it)
        })
    }
}

// SAFETY: its fields are integers and raw pointers.
const PLAIN: ucp_request_param_t = unsafe { zeroed() };

impl Device for Ucx {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn connect(&mut self, address: &[u8]) -> Result<Remote, String> {
        let parameters = ucp_ep_params_t { field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address: address.as_ptr() };
        let mut endpoint = null_mut();
        // SAFETY: the address is a worker's, and came through the launcher.
        let status = unsafe { (self.library.ucp_ep_create)(self.worker, &parameters, &mut endpoint) };
        self.library.check("ucp_ep_create", status).map(|()| Remote(endpoint as u64))
    }

    unsafe fn register(&mut self, _: *mut [u8]) -> Result<Descriptor, String> {
        Ok(Descriptor(null_mut()))
    }

    unsafe fn send(
        &mut self,
        to: Remote,
        packet: *const [u8],
        _: Descriptor,
        ticket: Ticket,
        confirm: bool,
    ) -> Result<Start, String> {
        let (endpoint, cb) = (to.0 as Any, on_sent as _);
        let ucp_am_send_nbx = self.library.ucp_am_send_nbx;
        let eager =
            ucp_request_param_t { op_attr_mask: UCP_OP_ATTR_FIELD_FLAGS, flags: UCP_AM_SEND_FLAG_EAGER, ..PLAIN };
        // SAFETY: the caller keeps the packet until the completion, and a flush completes after the sends before it.
        unsafe {
            let send = |it: &_| ucp_am_send_nbx(endpoint, HANDLER, null(), 0, packet.cast(), packet.len(), it);
            if !confirm {
                return self.start("ucp_am_send_nbx", ticket, ucp_request_param_t { cb, ..eager }, send);
            }
            self.detach("ucp_am_send_nbx", send(&eager))?;
        }
        self.flush(to, ticket)
    }

    unsafe fn expose(&mut self, to: Remote, name: u64, data: *const [u8]) -> Option<Handle> {
        // SAFETY: the caller keeps the data until the peer's receive is over, after which the send does not read it.
        let returned = unsafe { (self.library.ucp_tag_send_nbx)(to.0 as Any, data.cast(), data.len(), name, &PLAIN) };
        self.detach("ucp_tag_send_nbx", returned).ok().map(|()| Handle { address: 0, key: name })
    }

    fn conceal(&mut self, _: u64) {}

    unsafe fn read(&mut self, _: Remote, handle: Handle, target: *mut [u8], ticket: Ticket) -> Result<Start, String> {
        let (worker, receive) = (self.worker, self.library.ucp_tag_recv_nbx);
        // SAFETY: the caller keeps the target. An empty one truncates the message, which ends its send.
        self.start("ucp_tag_recv_nbx", ticket, ucp_request_param_t { cb: on_received as _, ..PLAIN }, |it| unsafe {
            receive(worker, target.cast(), target.len(), handle.key, u64::MAX, it)
        })
    }

    unsafe fn export(&mut self, name: u64, memory: *mut [u8]) -> Option<Vec<u8>> {
        let field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        let parameters = ucp_mem_map_params_t { field_mask, address: memory.cast(), length: memory.len() };
        let (library, mut mapping, mut packed, mut len) = (&self.library, null_mut(), null_mut(), 0);
        // SAFETY: the caller keeps the memory, and the packed key is copied before it is released.
        unsafe {
            library.check("ucp_mem_map", (library.ucp_mem_map)(self.context, &parameters, &mut mapping)).ok()?;
            self.exported.insert(name, mapping);
            library
                .check("ucp_rkey_pack", (library.ucp_rkey_pack)(self.context, mapping, &mut packed, &mut len))
                .ok()?;
            let key = [&(memory.addr() as u64).to_le_bytes(), std::slice::from_raw_parts(packed, len)].concat();
            (library.ucp_rkey_buffer_release)(packed);
            Some(key)
        }
    }

    fn retract(&mut self, name: u64) {
        if let Some(mapping) = self.exported.remove(&name) {
            // SAFETY: it was mapped in this context, and has now been forgotten.
            unsafe { (self.library.ucp_mem_unmap)(self.context, mapping) };
        }
    }

    fn import(&mut self, from: Remote, key: &[u8]) -> Option<Handle> {
        let ((address, packed), mut unpacked) = (key.split_first_chunk()?, null_mut());
        // SAFETY: that peer's `export` made the key.
        let status = unsafe { (self.library.ucp_ep_rkey_unpack)(from.0 as Any, packed.as_ptr(), &mut unpacked) };
        self.library.check("ucp_ep_rkey_unpack", status).ok()?;
        Some(Handle { address: u64::from_le_bytes(*address), key: unpacked as u64 })
    }

    unsafe fn release(&mut self, import: Handle) {
        // SAFETY: the caller's promise.
        unsafe { (self.library.ucp_rkey_destroy)(import.key as Any) };
    }

    unsafe fn access(
        &mut self,
        owner: Remote,
        Handle { address, key }: Handle,
        direction: Direction,
        local: *mut [u8],
        ticket: Ticket,
    ) -> Result<Start, String> {
        let call = if direction == Direction::Read { self.library.ucp_get_nbx } else { self.library.ucp_put_nbx };
        // SAFETY: the caller keeps both ends until the completion, and a flush completes after the puts before it.
        let call = |it: &_| unsafe { call(owner.0 as Any, local.cast(), local.len(), address, key as Any, it) };
        if direction == Direction::Read {
            return self.start("ucp_get_nbx", ticket, ucp_request_param_t { cb: on_sent as _, ..PLAIN }, call);
        }
        self.detach("ucp_put_nbx", call(&PLAIN))?;
        self.flush(owner, ticket)
    }

    fn poll(&mut self, mut on_event: &mut dyn FnMut(Event)) {
        self.mailbox.listener.set((&raw mut on_event).cast());
        // SAFETY: the worker is open.
        unsafe { (self.library.ucp_worker_progress)(self.worker) };
        self.mailbox.listener.set(null_mut());
        if !(self.mailbox.packets.borrow().is_empty() && self.mailbox.completions.borrow().is_empty()) {
            self.empty_mailbox(on_event);
        }
    }

    fn wait_descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it is open as long as the worker is.
        Some(unsafe { BorrowedFd::borrow_raw(self.wait_descriptor) })
    }

    fn arm(&mut self) -> bool {
        // SAFETY: the worker is open, and has the wake-up feature.
        unsafe { (self.library.ucp_worker_arm)(self.worker) == UCS_OK }
    }
}
