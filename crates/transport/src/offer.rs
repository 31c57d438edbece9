//! What each rank can open, and what therefore joins two of them.

use crate::contract::Peer;
use crate::tcp::{Locator, Site};
use rampion_base::settings::Transport;
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_bootstrap::HostMap;
use rampion_bootstrap::table::{Entry, Group, Table};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::rc::Rc;

/// The best first.
pub const PREFERENCE: [Transport; 5] =
    [Transport::Shm, Transport::Ucx, Transport::Ofi, Transport::Ethernet, Transport::Tcp];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refusal {
    Excluded,
    /// UCX has opened, and serves every rank that libfabric could.
    Deferred,
    Failed(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Excluded => "excluded by RAMPION_TRANSPORT or its --transport or --mca form",
            Self::Deferred => "left unopened beside ucx",
            Self::Failed(reason) => reason,
        })
    }
}

/// libfabric's provider, or UCX's transports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Driver {
    pub name: String,
    /// Why it only wraps sockets, if it does although the user did not ask for that.
    pub fall: Option<String>,
}

/// What a rank has found out about itself. A host's ranks normally find the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    /// By transport.
    pub refusals: [Option<Refusal>; Transport::ALL.len()],
    pub site: Site,
    /// By transport, what a fabric that is open runs on.
    pub drivers: [Driver; Transport::ALL.len()],
    /// The fast network devices that are up.
    pub hardware: Vec<String>,
}

/// By transport, what leads to one rank, such as its port.
pub type Contacts = [Vec<u8>; Transport::ALL.len()];

impl Offer {
    pub fn refusal(&self, transport: Transport) -> Option<&Refusal> {
        self.refusals[transport as usize].as_ref()
    }

    pub fn driver(&self, transport: Transport) -> &Driver {
        &self.drivers[transport as usize]
    }

    pub fn encode(&self, contacts: &Contacts) -> Entry {
        const PLAIN: &str = "an offer is plain data";
        Entry::new(postcard::to_stdvec(self).expect(PLAIN), postcard::to_stdvec(contacts).expect(PLAIN))
    }
}

/// The ranks of one host that made the same offer.
pub struct Party {
    pub host: u32,
    pub name: String,
    pub offer: Offer,
    pub first_rank: u32,
    pub ranks: u32,
}

/// The whole job's offers. Nothing here is kept or read for every rank.
pub struct Offers {
    pub parties: Vec<Party>,
    table: Rc<Table>,
}

impl Offers {
    pub fn decode((table, groups): (Table, Vec<Group>), hosts: &HostMap) -> Result<Self> {
        let party = |Group { host, first_rank, ranks, common }| {
            let attempt = format_args!("rank {first_rank} seems to run another version of Rampion");
            let offer = postcard::from_bytes(&common).or_fail(ErrorClass::Other, attempt)?;
            Ok(Party { host, name: hosts.name(host).to_owned(), offer, first_rank, ranks })
        };
        Ok(Self { parties: groups.into_iter().map(party).collect::<Result<_>>()?, table: Rc::new(table) })
    }

    /// An index into `parties`.
    pub fn party_of(&self, rank: Peer) -> usize {
        self.table.group_of(rank.0)
    }

    /// By party, the transport that leads there from a rank.
    pub fn choose(&self, me: Peer) -> Result<Vec<Transport>> {
        let mine = &self.parties[self.party_of(me)];
        // A rank always reaches itself.
        let best = |party: &Party| match std::ptr::eq(party, mine) && party.ranks == 1 {
            true => Ok(Transport::Shm),
            false => mine.best_to(party),
        };
        self.parties.iter().map(best).collect()
    }

    /// The ranks that `chosen` reaches through shared memory, in order.
    pub fn neighbours(&self, hosts: &HostMap, me: Peer, chosen: &[Transport]) -> Vec<Peer> {
        let host = hosts.host_of(me.0);
        let locals = (0..hosts.ranks_on(host)).map(|local| Peer(hosts.rank_at(host, local)));
        locals.filter(|&rank| chosen[self.party_of(rank)] == Transport::Shm).collect()
    }

    /// Looks up what leads to a rank by one transport. It is empty if nothing does.
    pub fn contacts(&self, transport: Transport) -> impl Fn(Peer) -> Vec<u8> + use<> {
        let table = self.table.clone();
        move |rank| {
            let mut contacts: Contacts = postcard::from_bytes(table.own(rank.0)).unwrap_or_default();
            std::mem::take(&mut contacts[transport as usize])
        }
    }

    pub fn tcp_locator(&self) -> Locator {
        let sites: Vec<_> = self.parties.iter().map(|party| party.offer.site.clone()).collect();
        let (table, contact) = (self.table.clone(), self.contacts(Transport::Tcp));
        Box::new(move |rank| {
            Some((sites[table.group_of(rank.0)].clone(), u16::from_le_bytes(contact(rank).try_into().ok()?)))
        })
    }
}

impl Party {
    /// Why a transport does not join this party's ranks to `other`'s.
    pub fn obstacle(&self, other: &Self, transport: Transport) -> Option<String> {
        if transport == Transport::Shm && self.host != other.host {
            return Some("only within a host".to_owned());
        }
        match (self.offer.refusal(transport), other.offer.refusal(transport)) {
            (Some(mine), Some(theirs)) if mine == theirs => Some(mine.to_string()),
            (Some(mine), _) => Some(format!("on {}, {mine}", self.name)),
            (_, Some(theirs)) => Some(format!("on {}, {theirs}", other.name)),
            _ if transport == Transport::Ethernet && self.host == other.host => Some("only between hosts".to_owned()),
            _ if transport == Transport::Tcp => self.tcp_obstacle(other).or_else(|| other.tcp_obstacle(self)),
            _ if transport == Transport::Ofi
                && self.offer.driver(transport).name != other.offer.driver(transport).name =>
            {
                let has = |party: &Self| format!("{} has {}", party.name, party.offer.driver(transport).name);
                Some(format!("{}, but {}; set RAMPION_OFI_PROVIDER", has(self), has(other)))
            }
            _ => None,
        }
    }

    fn tcp_obstacle(&self, other: &Self) -> Option<String> {
        self.offer.site.routes_to(&other.offer.site).next().is_none().then(|| {
            let hint = "see RAMPION_INTERFACE_INCLUDE and RAMPION_INTERFACE_EXCLUDE";
            format!("{} has no address that {} could reach; {hint}", other.name, self.name)
        })
    }

    /// The best transport to `other`. Both ends come to the same answer.
    pub fn best_to(&self, other: &Self) -> Result<Transport> {
        PREFERENCE.into_iter().find(|&transport| self.obstacle(other, transport).is_none()).ok_or_else(|| {
            let ends = match self.host == other.host {
                true => format!("the ranks on {}", self.name),
                false => format!("{} and {}", self.name, other.name),
            };
            error!(Other, "no transport joins {ends}:{}", self.passed_over(other, None, "\n  "))
        })
    }

    /// Whether short messages to `other` go by Ethernet, and bulk data by TCP.
    pub fn is_braided_with(&self, other: &Self) -> bool {
        let open = |transport: &Transport| self.obstacle(other, *transport).is_none();
        PREFERENCE.into_iter().filter(open).eq([Transport::Ethernet, Transport::Tcp])
    }

    /// Why each transport but the chosen one is not used, with those that share a reason together.
    pub fn passed_over(&self, other: &Self, chosen: Option<Transport>, before_each: &str) -> String {
        let mut reasons = Vec::<(Vec<&str>, String)>::new();
        let used = [chosen, self.is_braided_with(other).then_some(Transport::Tcp)];
        for transport in PREFERENCE.into_iter().filter(|&transport| !used.contains(&Some(transport))) {
            let reason = self.obstacle(other, transport).unwrap_or_else(|| "slower".to_owned());
            match reasons.iter_mut().find(|(_, known)| *known == reason) {
                Some((names, _)) => names.push(transport.name()),
                None => reasons.push((vec![transport.name()], reason)),
            }
        }
        reasons.iter().map(|(names, reason)| format!("{before_each}{}: {reason}", names.join(", "))).collect()
    }
}
