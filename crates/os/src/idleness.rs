//! Whether anything in this process could act of its own accord, as `/proc` tells it.
//!
//! A thread that waits without a timeout on a futex in private memory, as an idle pool of OpenMP or BLAS does, moves only
//! if another thread of the process does. Whatever else a thread is doing, and whatever cannot be read, is a doubt.

use std::fs::{read_dir, read_to_string};

/// The name of the one thread that acts only on what other ranks send.
pub const HELPER_THREAD: &str = "rampion-helper";

const UNREADABLE: &str = "its threads cannot be read in /proc";

pub fn thread_id() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

/// Each idle thread and how often it has been switched out, or a reason for doubt. `waiting` threads are passed over.
///
/// If two calls give the same, none of those threads has run between them.
pub fn idle_threads(waiting: &[i32]) -> Result<Vec<(i32, u64)>, &'static str> {
    let own = read_to_string("/proc/self/status").map_err(|_| UNREADABLE)?;
    if field(&own, "TracerPid") != Some("0") {
        return Err("a debugger is attached to it");
    }
    let mut idle = Vec::new();
    for entry in read_dir("/proc/self/task").map_err(|_| UNREADABLE)? {
        let id = entry.ok().and_then(|entry| entry.file_name().to_str()?.parse().ok()).ok_or(UNREADABLE)?;
        let read = |file| read_to_string(format!("/proc/self/task/{id}/{file}")).map_err(|_| UNREADABLE);
        if waiting.contains(&id) {
            continue;
        }
        let status = read("status")?;
        if field(&status, "Name") == Some(HELPER_THREAD) {
            continue;
        }
        if !waits_for_a_sibling(&read("syscall")?, is_private) {
            return Err("it has a thread that may yet call MPI");
        }
        let count = |name| field(&status, name).and_then(|count| count.parse::<u64>().ok()).ok_or(UNREADABLE);
        idle.push((id, count("voluntary_ctxt_switches")? + count("nonvoluntary_ctxt_switches")?));
    }
    let caught = field(&own, "SigCgt").and_then(|mask| u64::from_str_radix(mask, 16).ok()).ok_or(UNREADABLE)?;
    let catches = |signal: i32| caught >> (signal - 1) & 1 != 0;
    // A handler cannot call MPI, but it can jump out of a call when its time is up, or wake a thread that does call it.
    let mut wakers =
        [libc::SIGUSR1, libc::SIGUSR2, libc::SIGIO, libc::SIGCHLD].into_iter().chain(libc::SIGRTMIN()..=64);
    if catches(libc::SIGALRM) || !idle.is_empty() && wakers.any(catches) {
        return Err("it has a signal handler that may wake it");
    }
    Ok(idle)
}

/// Whether any thread of a process is running or waiting for a disk.
pub fn is_working(pid: i32) -> bool {
    let threads = read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut statuses = threads.filter_map(|thread| read_to_string(thread.path().join("status")).ok());
    statuses.any(|status| field(&status, "State").is_some_and(|state| state.starts_with(['R', 'D'])))
}

/// Whether a signal or a debugger has stopped a process.
pub fn is_stopped(pid: i32) -> bool {
    let status = read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    field(&status, "State").is_some_and(|state| state.starts_with(['T', 't']))
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

/// `call` is a system call's number and arguments, or "running".
fn waits_for_a_sibling(call: &str, is_private: impl Fn(u64) -> bool) -> bool {
    let mut words = call.split(' ');
    let is_futex = words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex);
    let arguments: Vec<_> = words.map_while(hexadecimal).collect();
    let [address, operation, _, timeout, ..] = arguments[..] else { return false };
    let command = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    is_futex
        && [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command)
        && timeout == 0
        && (operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0 || is_private(address))
}

fn is_private(address: u64) -> bool {
    let holds = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, access) = rest.split_once(' ')?;
        (hexadecimal(start)?..hexadecimal(end)?).contains(&address).then(|| access.as_bytes().get(3) == Some(&b'p'))
    };
    read_to_string("/proc/self/maps").is_ok_and(|maps| maps.lines().find_map(holds) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_endless_wait_in_private_memory_is_idle() {
        let futex = |arguments: &str| format!("{} {arguments} 0x0 0x0 0x7ffe 0x7f57\n", libc::SYS_futex);
        let is_idle = |call: &str| waits_for_a_sibling(call, |address| address == 0x10);
        assert!(is_idle(&futex("0x20 0x189 0x0 0x0")), "a condition variable");
        assert!(is_idle(&futex("0x10 0x109 0x5 0x0")), "pthread_join");
        assert!(!is_idle(&futex("0x20 0x109 0x0 0x0")), "a semaphore that processes share");
        assert!(!is_idle(&futex("0x20 0x189 0x0 0x7ffe")), "a timeout");
        assert!(!is_idle(&futex("0x20 0x81 0x1 0x0")), "a wake");
        assert!(!["running\n", "0 0x3 0x80 0x1 0x0 0x0 0x0 0x1 0x1\n", "-1 0x1 0x2\n", ""].into_iter().any(is_idle));
    }
}
