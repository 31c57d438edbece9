//! Catches a fatal signal, hands the stack's return addresses to the agent, and dies of the same signal.
//!
//! The handler allocates nothing. Names and lines are looked up by the agent, in a healthy process.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use crate::protocol::{HEADER, Request};

const SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const STACK_BYTES: usize = 128 << 10;
const AGENT_PATIENCE_MS: c_int = 5000;

static SOCKET: AtomicI32 = AtomicI32::new(-1);
/// A forked child inherits the handler, but its crash is not the rank's.
static RANK_PID: AtomicI32 = AtomicI32::new(0);

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, trace: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: *mut c_int) -> usize;
    fn backtrace_symbols_fd(frames: *const usize, count: c_int, descriptor: c_int);
}

/// Takes over only the signals that the program, its runtime and its sanitizer have left alone.
pub fn install(agent: Option<RawFd>) {
    SOCKET.store(agent.unwrap_or(-1), Relaxed);
    RANK_PID.store(std::process::id() as i32, Relaxed);
    // SAFETY: zeroes are valid for both structures, every pointer is to a live local or null where that is allowed,
    // the new stack is never freed, and `report` has the signature that SA_SIGINFO calls for.
    unsafe {
        // A stack overflow leaves no room for the handler.
        let mut stack: libc::stack_t = mem::zeroed();
        if libc::sigaltstack(ptr::null(), &mut stack) == 0 && stack.ss_flags & libc::SS_DISABLE != 0 {
            let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            let ss_sp = libc::mmap(ptr::null_mut(), STACK_BYTES, access, kind, -1, 0);
            if ss_sp != libc::MAP_FAILED {
                libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size: STACK_BYTES }, ptr::null_mut());
            }
        }
        for signal in SIGNALS {
            let mut action: libc::sigaction = mem::zeroed();
            if libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = report as *const () as usize;
                // Only these can be an overflow. The spare stacks of Rust's runtime may be too small for the unwinder.
                let spare_stack = if matches!(signal, libc::SIGSEGV | libc::SIGBUS) { libc::SA_ONSTACK } else { 0 };
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESETHAND | spare_stack;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

#[derive(Default)]
struct Trace {
    frames: [usize; 32],
    count: usize,
}

extern "C" fn visit(context: *mut c_void, trace: *mut c_void) -> c_int {
    let mut interrupted = 0;
    // SAFETY: the unwinder passes its own context, and the `Trace` that `report` lent it.
    let (address, trace) = unsafe { (_Unwind_GetIPInfo(context, &mut interrupted), &mut *trace.cast::<Trace>()) };
    // The frames before the interrupted one are the handler's. In the others, one byte back is inside the call.
    if address != 0 && (interrupted != 0 || trace.count > 0) {
        trace.frames[trace.count] = address - usize::from(interrupted == 0);
        trace.count += 1;
    }
    c_int::from(trace.count == trace.frames.len())
}

extern "C" fn report(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: `info` is the kernel's, or null from a handler that chains to this one. The buffers outlive the calls
    // that read them, with the lengths given.
    unsafe {
        if RANK_PID.load(Relaxed) == libc::getpid() {
            let mut trace = Trace::default();
            _Unwind_Backtrace(visit, (&raw mut trace).cast());
            let address = info.as_ref().filter(|info| info.si_code > 0).map(|info| info.si_addr() as u64);
            let request = Request::Crash { signal, address, frames: trace.frames.map(|frame| frame as u64) };
            let mut frame = [0; 400];
            let length = postcard::to_slice(&request, &mut frame[HEADER..]).map_or(0, |body| body.len());
            frame[..HEADER].copy_from_slice(&(length as u32).to_le_bytes());
            let fd = SOCKET.load(Relaxed);
            if libc::send(fd, frame.as_ptr().cast(), HEADER + length, libc::MSG_NOSIGNAL) > 0 {
                // The agent needs this process's memory map.
                libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, AGENT_PATIENCE_MS);
            } else {
                let heading = "rampion: this process crashed at\n";
                libc::write(libc::STDERR_FILENO, heading.as_ptr().cast(), heading.len());
                backtrace_symbols_fd(trace.frames.as_ptr(), trace.count as c_int, libc::STDERR_FILENO);
            }
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
