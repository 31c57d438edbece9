//! Ends the job when a rank leaves it early, under a launcher that would leave the others waiting.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::exit::at_exit;
use super::{Pmi, end_job};
use crate::protocol::Identity;

/// When the whole job is being killed, the watcher dies within this time too, and blames nobody.
const RESTRAINT: Duration = Duration::from_millis(200);

/// What to do when the rank with a local index has left, and a word for how it did.
fn on_departure(pmi: &Pmi, Identity { rank, hosts, .. }: &Identity) -> impl Fn(u32, &str) + Send + use<> {
    let (store, bulletin) = (pmi.store.clone(), pmi.board.bulletin().clone());
    let (host, hosts) = (hosts.host_of(*rank), hosts.clone());
    move |local_index, how| {
        if !bulletin.has_finalized(local_index) && bulletin.is_first_to_fail() {
            let (rank, name) = (hosts.rank_at(host, local_index), hosts.name(host));
            crate::print(&format!("rank {rank} on {name}: {how} without calling MPI_Finalize"));
            end_job(&*store, 1);
        }
    }
}

pub fn own_exit(pmi: &Pmi, identity: &Identity) {
    let (departed, me) = (on_departure(pmi, identity), pmi.local_index);
    at_exit(move || departed(me, "exited"));
}

/// Starts a thread that sleeps until the host's next rank ends, and then takes over that one's charge.
pub fn neighbours(pmi: &Pmi, identity: &Identity) {
    let Some(pids) = pmi.pids.clone().filter(|pids| pids.len() > 1) else { return };
    let (departed, me) = (on_departure(pmi, identity), pmi.local_index);
    let watch = move || {
        for next in (me + 1..pids.len() as u32).chain(0..me).take_while(|next| await_exit(pids[*next as usize])) {
            std::thread::sleep(RESTRAINT);
            departed(next, "died");
        }
    };
    // The program's signals are not for this thread. Without the thread, the job runs as it would under any MPI.
    // SAFETY: zeroes are a valid signal set, and the pointers are to live locals or null where that is allowed.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let _ = std::thread::Builder::new().name("rampion-watch".into()).spawn(watch);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

/// Returns false if the kernel cannot tell.
fn await_exit(pid: u32) -> bool {
    match Pid::from_raw(pid as i32).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
        Some(Ok(process)) => {
            let mut wanted = [PollFd::new(&process, PollFlags::IN)];
            retry_on_intr(|| poll(&mut wanted, None)).is_ok() && wanted[0].revents().contains(PollFlags::IN)
        }
        refusal => matches!(refusal, Some(Err(Errno::SRCH))),
    }
}
