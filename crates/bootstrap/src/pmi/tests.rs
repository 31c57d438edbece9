//! Joins whole jobs of threads through a store in memory.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex};

use super::*;

#[derive(Debug)]
struct Server {
    values: Mutex<HashMap<(u32, String), Vec<u8>>>,
    barrier: Barrier,
    gets: AtomicUsize,
}

#[derive(Debug)]
struct Client(Arc<Server>, u32);

impl Store for Client {
    fn put(&self, key: &str, value: &[u8]) -> Result {
        assert!(self.0.values.lock().unwrap().insert((self.1, key.into()), value.into()).is_none());
        Ok(())
    }

    fn fence(&self) -> Result {
        self.0.barrier.wait();
        Ok(())
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        self.0.gets.fetch_add(1, Relaxed);
        Ok(self.0.values.lock().unwrap()[&(rank, key.into())].clone())
    }

    fn abort(&self, _: u8) {}

    fn set_active(&self, _: bool) {}
}

#[test]
fn hosts_are_found_and_each_reads_one_record_from_each() {
    type HostOf = fn(u32) -> u32;
    let placements: [(u32, HostOf); 5] =
        [(1, |_| 0), (40, |_| 0), (40, |rank| rank / 8), (40, |rank| rank % 3), (9, |rank| rank.count_ones())];
    for (size, host_of) in placements {
        let server = Arc::new(Server { values: Mutex::default(), barrier: Barrier::new(size as _), gets: 0.into() });
        let said = |rank: u32, round: usize| vec![rank as u8; rank as usize * round];
        let run = |rank| {
            let place = Place { rank, size, app_number: 0, universe_size: 0 };
            let store = Arc::new(Client(server.clone(), rank));
            let (mut pmi, identity) = Pmi::join_through(store, place, format!("h{}", host_of(rank))).unwrap();
            let tables = [0, 1, 100].map(|round| {
                let mine = Entry::new([host_of(rank) as u8], said(rank, round));
                let (table, groups) = pmi.exchange(identity.hosts.host_of(rank), mine).unwrap();
                assert!((0..size).all(|other| groups[table.group_of(other)].common[..] == [host_of(other) as u8]));
                (round, Vec::from_iter((0..size).map(|other| table.own(other).to_vec())))
            });
            (pmi.board.bulletin().is_first_to_say("news"), pmi, identity, tables)
        };
        let ranks: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..size).map(|rank| scope.spawn(move || run(rank))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });

        let hosts = &ranks[0].2.hosts;
        let inode = |rank: u32| rustix::fs::fstat(&ranks[rank as usize].1.memory).unwrap().st_ino;
        for (rank, (_, _, identity, tables)) in (0..).zip(&ranks) {
            assert_eq!((&identity.hosts, identity.key), (hosts, ranks[0].2.key));
            assert_eq!(hosts.name(hosts.host_of(rank)), format!("h{}", host_of(rank)));
            assert!((0..size).all(|other| (inode(other) == inode(rank)) == (host_of(other) == host_of(rank))));
            for (round, table) in tables {
                assert_eq!(*table, (0..size).map(|rank| said(rank, *round)).collect::<Vec<_>>());
            }
        }
        assert_eq!(ranks.iter().filter(|(first, ..)| *first).count(), hosts.count() as usize);
        assert!(server.gets.load(Relaxed) <= (size + 4 * hosts.count().pow(2)) as usize);
    }
}
