//! Who the peers are, and how each is found.

use super::handshake::Key;
use super::site::{MAX_ADDRESSES, Site};
use crate::contract::Peer;
use rampion_base::{Result, error};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// A process, as every job knows it. Of two connections that cross, the one that the lower name dialled is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub job: [u8; 16],
    pub rank: u32,
}

impl Name {
    pub const BYTES: usize = 20;

    fn of(key: &Key, rank: u32) -> Self {
        let job = blake3::derive_key("rampion job name", key);
        Self { job: std::array::from_fn(|index| job[index]), rank }
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let rank = self.rank.to_le_bytes();
        std::array::from_fn(|index| if index < 16 { self.job[index] } else { rank[index - 16] })
    }

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let [job @ .., a, b, c, d] = bytes;
        Self { job, rank: u32::from_le_bytes([a, b, c, d]) }
    }
}

/// All that any process needs to connect to one. It holds the key, so it is a secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Card {
    pub key: Key,
    pub rank: u32,
    pub port: u16,
    pub site: Site,
}

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a card is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        match postcard::take_from_bytes::<Self>(bytes) {
            Ok((card, [])) if card.site.addresses.len() <= MAX_ADDRESSES => Ok(card),
            _ => Err(error!(Port, "the address of the other process is malformed")),
        }
    }
}

/// Finds the site and the port of a rank of this job.
pub type Locator = Box<dyn Fn(Peer) -> Option<(Site, u16)>>;

pub struct Directory {
    pub key: Key,
    pub me: Name,
    pub ranks: Locator,
    /// Processes of other jobs, numbered after the ranks. One that dialled us has no card until it is added.
    guests: Vec<(Name, Option<Card>)>,
    numbers: HashMap<Name, Peer>,
    size: u32,
}

impl Directory {
    pub fn new(job_key: &Key, rank: u32, size: u32) -> Self {
        // Cards give this key away, so it must not be the one that the launcher relies on.
        let key = blake3::derive_key("rampion tcp key", job_key);
        Self {
            key,
            me: Name::of(&key, rank),
            ranks: Box::new(|_| None),
            guests: Vec::new(),
            numbers: HashMap::new(),
            size,
        }
    }

    pub fn count(&self) -> usize {
        self.size as usize + self.guests.len()
    }

    pub fn number(&mut self, name: Name) -> Peer {
        if name.job == self.me.job && name.rank < self.size {
            return Peer(name.rank);
        }
        *self.numbers.entry(name).or_insert_with(|| {
            self.guests.push((name, None));
            Peer(self.size + self.guests.len() as u32 - 1)
        })
    }

    pub fn add(&mut self, card: Card) -> Peer {
        let peer = self.number(Name::of(&card.key, card.rank));
        if let Some(guest) = peer.0.checked_sub(self.size) {
            self.guests[guest as usize].1 = Some(card);
        }
        peer
    }

    pub fn name(&self, peer: Peer) -> Name {
        peer.0.checked_sub(self.size).map_or(Name { rank: peer.0, ..self.me }, |guest| self.guests[guest as usize].0)
    }

    pub fn card(&self, peer: Peer) -> Option<Card> {
        if let Some(guest) = peer.0.checked_sub(self.size) {
            return self.guests[guest as usize].1.clone();
        }
        let (site, port) = (self.ranks)(peer)?;
        Some(Card { key: self.key, rank: peer.0, port, site })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_card_is_refused_or_is_another_card() {
        let site = Site { stack: [1; 16], addresses: vec![[10, 0, 0, 1].into(), [9u16; 8].into()] };
        let whole = Card { key: [5; 32], rank: 300, port: 40000, site }.encode();
        assert_eq!(Card::decode(&whole).unwrap().encode(), whole);
        assert!((0..whole.len()).all(|len| Card::decode(&whole[..len]).is_err()));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            assert!(Card::decode(&bytes).map_or(true, |card| bytes == whole || card.encode() != whole));
        }
    }
}
