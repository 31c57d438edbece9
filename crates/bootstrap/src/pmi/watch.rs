//! Ends the job when a rank leaves it early, under a launcher that would leave the others waiting.

use std::time::Duration;

use rampion_os::thread::spawn_unsignalled;

use super::exit::at_exit;
use super::{Pmi, end_job};
use crate::protocol::Identity;

/// When the whole job is being killed, the watcher dies within this time too, and blames nobody.
const RESTRAINT: Duration = Duration::from_millis(200);
const LOOK_EVERY: Duration = Duration::from_secs(1);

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

/// Starts a thread that watches the host's next rank until it ends, and then takes over that one's charge.
pub fn neighbours(pmi: &Pmi, identity: &Identity) {
    let (bulletin, me, count) = (pmi.board.bulletin().clone(), pmi.local_index, pmi.board.members().len() as u32);
    if count == 1 {
        return;
    }
    if let Err(cause) = bulletin.show_alive(me) {
        pmi.abort(1, &format!("rank {}: cannot lock the memory that its host's ranks share: {cause}", identity.rank));
        crate::exit(1);
    }
    pmi.board.await_members();
    let departed = on_departure(pmi, identity);
    // Without the thread, the job runs as it would under any MPI.
    let _ = spawn_unsignalled("rampion-watch", move || {
        for next in (me + 1..count).chain(0..me) {
            while !bulletin.has_ended(next) {
                std::thread::sleep(LOOK_EVERY);
            }
            std::thread::sleep(RESTRAINT);
            departed(next, "died");
        }
    });
}
