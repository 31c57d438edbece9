//! A rank for the launcher's tests. It uses bootstrap alone; its argument says what it does.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, exit};
use std::time::Duration;

use rampion_bootstrap::Job;
use rampion_bootstrap::table::Entry;

fn sleep_for_ever() -> ! {
    loop {
        std::thread::sleep(Duration::from_secs(1000));
    }
}

/// Checks the key, the exchange and the host's memory against every other rank.
fn check(job: &mut Job) {
    let (rank, hosts) = (job.rank(), job.hosts().clone());
    let (host, memory) = (hosts.host_of(rank), File::from(job.host_memory().unwrap()));
    let place = u64::from(hosts.local_index(rank)) * 4;
    let mut word = [0; 4];
    memory.read_at(&mut word, place).unwrap();
    assert_eq!(word, [0; 4], "the memory has been used before");
    memory.write_all_at(&(rank + 1).to_le_bytes(), place).unwrap();
    let (own, key) = (|rank: u32| rank.to_le_bytes().repeat(if rank == 1 { 100_000 } else { 1 }), *job.key());
    let (table, groups) = job.exchange(Entry::new(key, own(rank))).unwrap();
    assert!(groups.len() == hosts.count() as usize && groups.iter().all(|group| group.common[..] == key));
    assert!((0..job.size()).all(|rank| table.own(rank) == own(rank)));
    for local in 0..hosts.ranks_on(host) {
        memory.read_exact_at(&mut word, u64::from(local) * 4).unwrap();
        assert_eq!(u32::from_le_bytes(word), hosts.rank_at(host, local) + 1);
    }
    println!("{rank} of {} on {} app {}", job.size(), hosts.name(host), job.app_number());
}

#[inline(never)]
fn crash_here() {
    // SAFETY: C's buffered output and a signal have no preconditions.
    unsafe {
        libc::puts(c"last words".as_ptr());
        libc::raise(libc::SIGFPE);
    }
}

fn main() {
    let act = std::env::args().nth(1).unwrap();
    let mut job = Job::join().unwrap();
    let is_last = job.rank() == job.size() - 1;
    match act.as_str() {
        "check" => check(&mut job),
        "crowded" => println!("{}", job.crowded()),
        "notice" => job.notice("mind the gap"),
        "parent" => assert!(Command::new(std::env::current_exe().unwrap()).arg("check").status().unwrap().success()),
        "hold" => {
            println!("{} {}", job.agent_pid().unwrap(), std::process::id());
            sleep_for_ever();
        }
        "late-failure" => {
            job.exchange(Entry::default()).unwrap();
            job.finalize();
            if is_last {
                exit(4);
            }
            std::thread::sleep(Duration::from_millis(400));
            println!("results");
        }
        // In the rest, the last rank fails while the others wait for it.
        "lost" | "lost-then-exit" if !is_last => job.lost_peer(job.size() - 1, "connection reset"),
        _ if !is_last => sleep_for_ever(),
        "lost" => sleep_for_ever(),
        "lost-then-exit" => exit(7),
        "exit" => exit(0),
        "resume" => {
            job.finalize();
            job.resume();
            exit(0);
        }
        "abort" => job.abort(42, "gave up"),
        "abort-256" => job.abort(256, "gave up"),
        "crash" => crash_here(),
        other => panic!("unknown act {other}"),
    }
    job.finalize();
}
