//! Each rank opens what it can by itself, and an exchange tells all ranks what all have.
//!
//! UCX and libfabric both hook the program's memory calls for their caches. So a rank that has opened UCX leaves
//! libfabric alone, unless the exchange shows a rank that has only libfabric. Then there is a second one.

use crate::offer::{Contacts, Offer, Offers, Refusal};
use rampion_base::Result;
use rampion_base::settings::Transport::{self, Ofi, Shm, Ucx};
use rampion_bootstrap::HostMap;
use rampion_bootstrap::table::{Entry, Group, Table};

/// `open` is called once at most for each network that the offer does not refuse, and returns this rank's contact.
pub fn negotiate(
    hosts: &HostMap,
    mut offer: Offer,
    mut open: impl FnMut(Transport, &mut Offer) -> Result<Vec<u8>, String>,
    mut exchange: impl FnMut(Entry) -> Result<(Table, Vec<Group>)>,
) -> Result<Offers> {
    let mut contacts = Contacts::default();
    let mut attempt = |transport: Transport, offer: &mut Offer, contacts: &mut Contacts| {
        let outcome = open(transport, offer).map(|contact| contacts[transport as usize] = contact);
        offer.refusals[transport as usize] = outcome.err().map(Refusal::Failed);
    };
    let mut share = |offer: &Offer, contacts: &Contacts| Offers::decode(exchange(offer.encode(contacts))?, hosts);

    for transport in crate::offer::PREFERENCE {
        match transport {
            _ if transport == Shm || offer.refusal(transport).is_some() => {}
            Ofi if offer.refusal(Ucx).is_none() => offer.refusals[Ofi as usize] = Some(Refusal::Deferred),
            _ => attempt(transport, &mut offer, &mut contacts),
        }
    }
    let offers = share(&offer, &contacts)?;
    let anyone_has = |refusal| offers.parties.iter().any(|party| party.offer.refusal(Ofi) == refusal);
    if !(anyone_has(None) && anyone_has(Some(&Refusal::Deferred))) {
        return Ok(offers);
    }
    if offer.refusal(Ofi) == Some(&Refusal::Deferred) {
        attempt(Ofi, &mut offer, &mut contacts);
    }
    share(&offer, &contacts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::within;
    use crate::tcp::Site;
    use rampion_bootstrap::table::Draft;
    use std::io::Read;
    use std::sync::{Arc, RwLock, mpsc};
    use std::time::Duration;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Luck {
        Works,
        Fails,
        Hangs,
    }

    /// The best first.
    const NETWORKS: [Transport; 4] = [Ucx, Ofi, Transport::Ethernet, Transport::Tcp];

    /// One of two hosts. Each of its devices holds a copy of `pipe`, and those that hang do so until `gate` opens.
    fn host(
        me: u8,
        luck: [Luck; 4],
        (pipe, gate): (&std::io::PipeWriter, &Arc<RwLock<()>>),
        (to_peer, from_peer): (mpsc::Sender<Entry>, mpsc::Receiver<Entry>),
    ) -> Result<Transport> {
        let hosts = HostMap::from_runs(vec!["a".into(), "b".into()], &[(0, 1), (1, 1)], 2)?;
        let site = Site { stack: [me; 16], addresses: vec![[10, 0, 0, me].into()] };
        let mut devices = Vec::new();
        let open = |transport, _: &mut Offer| {
            let luck = luck[NETWORKS.iter().position(|&it| it == transport).unwrap()];
            let (device, gate) = (pipe.try_clone().unwrap(), gate.clone());
            let deadline = if luck == Luck::Hangs { Duration::from_micros(1) } else { Duration::MAX };
            devices.push(within(deadline, move || match luck {
                Luck::Works => Ok(device),
                Luck::Fails => Err("it is broken".to_owned()),
                Luck::Hangs => gate.read().map(|_| device).map_err(|_| String::new()),
            })?);
            Ok(vec![me, transport as u8])
        };
        let (mine, other) = (u32::from(me), u32::from(1 - me));
        let exchange = |entry: Entry| {
            to_peer.send(entry.clone()).unwrap();
            let mut draft = Draft::default();
            draft.add(other, other, from_peer.recv().expect("the other rank has skipped an exchange"));
            draft.add(mine, mine, entry);
            Table::of(draft)
        };
        let offers = negotiate(&hosts, Offer { site, ..Offer::default() }, open, exchange)?;
        let best = offers.choose(crate::Peer(mine))?[other as usize];
        assert_eq!(offers.contacts(best)(crate::Peer(other)), [1 - me, best as u8]);
        Ok(best)
    }

    #[test]
    fn whatever_fails_or_hangs_on_either_host_the_best_that_is_left_is_chosen() {
        for case in 0..3_usize.pow(8) {
            let draw = |place: usize| [Luck::Works, Luck::Fails, Luck::Hangs][case / 3_usize.pow(place as u32) % 3];
            let luck: [[Luck; 4]; 2] = [0, 4].map(|first| std::array::from_fn(|index| draw(first + index)));
            if luck[0].map(|it| it as u8) > luck[1].map(|it| it as u8) {
                continue; // Its mirror image is run.
            }
            let ((mut leaks, pipe), gate) = (std::io::pipe().unwrap(), Arc::new(RwLock::new(())));
            let (closed, (to_a, at_a), (to_b, at_b)) = (gate.write().unwrap(), mpsc::channel(), mpsc::channel());
            let outcomes = std::thread::scope(|scope| {
                let b = scope.spawn(|| host(1, luck[1], (&pipe, &gate), (to_a, at_b)));
                [host(0, luck[0], (&pipe, &gate), (to_b, at_a)), b.join().unwrap()]
            });
            let best = (0..4).find(|&index| luck.iter().all(|host| host[index] == Luck::Works));
            for (outcome, luck) in outcomes.into_iter().zip(luck) {
                assert_eq!(outcome.as_ref().ok(), best.map(|index| &NETWORKS[index]), "case {case}");
                if let Err(reasons) = outcome.map_err(|error| error.to_string()) {
                    assert!(NETWORKS.iter().all(|network| reasons.contains(network.name())), "{reasons}");
                    assert!(luck[3] != Luck::Fails || reasons.contains("it is broken"), "{reasons}");
                    assert!(luck[3] != Luck::Hangs || reasons.contains("no answer"), "{reasons}");
                }
            }
            // The pipe ends only when every device has been closed, the late ones too.
            drop((closed, pipe));
            assert_eq!(leaks.read(&mut [0]).unwrap(), 0);
        }
    }
}
