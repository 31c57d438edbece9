//! The processes of a group, in rank order.

use rampion_engine::Peer;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

/// Distinct peers in some order. Evenly spaced ones take no memory, and a clone shares any table.
#[derive(Clone)]
pub struct Members {
    len: u32,
    first: u32,
    /// Never zero.
    stride: i32,
    /// Present only if no stride describes the peers.
    table: Option<Rc<Table>>,
}

struct Table {
    peers: Box<[Peer]>,
    /// The ranks in the order of their peers. It holds nothing if that is their own order.
    sorted: OnceCell<Option<Box<[u32]>>>,
}

impl Table {
    fn rank_of(&self, peer: Peer) -> Option<usize> {
        let peer_at = |rank: &u32| self.peers[*rank as usize];
        let sort = || {
            let mut ranks: Box<[u32]> = (0..self.peers.len() as u32).collect();
            ranks.sort_unstable_by_key(peer_at);
            ranks
        };
        match self.sorted.get_or_init(|| (!self.peers.is_sorted()).then(sort)) {
            None => self.peers.binary_search(&peer).ok(),
            Some(ranks) => ranks.binary_search_by_key(&peer, peer_at).ok().map(|at| ranks[at] as usize),
        }
    }
}

impl Members {
    pub const EMPTY: Self = Self::range(Peer(0), 0);

    /// `len` consecutive peers.
    pub const fn range(first: Peer, len: usize) -> Self {
        Self { len: len as u32, first: if len == 0 { 0 } else { first.0 }, stride: 1, table: None }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `rank` must be less than the length.
    #[inline(always)]
    pub fn peer(&self, rank: usize) -> Peer {
        debug_assert!(rank < self.len());
        match &self.table {
            None => Peer(self.first.wrapping_add_signed(self.stride.wrapping_mul(rank as i32))),
            Some(table) => table.peers[rank],
        }
    }

    #[inline]
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        if let Some(table) = &self.table {
            return table.rank_of(peer);
        }
        let (distance, stride) = (i64::from(peer.0) - i64::from(self.first), i64::from(self.stride));
        usize::try_from(distance / stride).ok().filter(|&rank| distance % stride == 0 && rank < self.len())
    }

    /// The first rank after `rank` whose peer is outside `peers`, or else the length. That of `rank` is inside.
    pub(crate) fn next_outside(&self, rank: usize, peers: Range<u32>) -> usize {
        if let Some(table) = &self.table {
            return rank + table.peers[rank..].iter().take_while(|peer| peers.contains(&peer.0)).count();
        }
        let room = if self.stride > 0 { peers.end - 1 - self.peer(rank).0 } else { self.peer(rank).0 - peers.start };
        self.len().min(rank + 1 + (room / self.stride.unsigned_abs()) as usize)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Peer> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|rank| self.peer(rank))
    }
}

impl FromIterator<Peer> for Members {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        let mut peers = peers.into_iter();
        let Some(first) = peers.next() else { return Self::EMPTY };
        let (mut members, mut last) = (Self::range(first, 1), first);
        while let Some(peer) = peers.next() {
            match peer.0.checked_signed_diff(last.0) {
                Some(step) if step != 0 && (members.len == 1 || step == members.stride) => members.stride = step,
                _ => {
                    let peers: Box<[_]> = members.iter().chain([peer]).chain(peers).collect();
                    let len = peers.len() as u32;
                    return Self { len, table: Some(Rc::new(Table { peers, sorted: OnceCell::new() })), ..Self::EMPTY };
                }
            }
            (members.len, last) = (members.len + 1, peer);
        }
        members
    }
}

/// The same peers in the same order.
impl PartialEq for Members {
    fn eq(&self, other: &Self) -> bool {
        match (&self.table, &other.table) {
            (None, None) => (self.len, self.first, self.stride) == (other.len, other.first, other.stride),
            (Some(ours), Some(theirs)) => Rc::ptr_eq(ours, theirs) || ours.peers == theirs.peers,
            _ => false,
        }
    }
}

impl Eq for Members {}

impl fmt::Debug for Members {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter().map(|peer| peer.0)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_is_kept_exactly_and_a_strided_one_needs_no_table() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut peers: Vec<_> = (random.u32(..9)..random.u32(..30)).step_by(random.usize(1..5)).map(Peer).collect();
            match random.u8(..3) {
                0 => peers.reverse(),
                1 => random.shuffle(&mut peers),
                _ => {}
            }
            let members: Members = peers.iter().copied().collect();
            assert!(members.iter().eq(peers.iter().copied()));
            for peer in (0..32).map(Peer) {
                assert_eq!(members.rank_of(peer), peers.iter().position(|&member| member == peer));
            }
            for (rank, peer) in peers.iter().enumerate() {
                let around = random.u32(..=peer.0)..random.u32(peer.0 + 1..40);
                let inside = peers[rank..].iter().take_while(|other| around.contains(&other.0)).count();
                assert_eq!(members.next_outside(rank, around), rank + inside);
            }
            let strided = peers.windows(3).all(|three| three[0].0 + three[2].0 == 2 * three[1].0);
            assert_eq!(members.table.is_none(), strided);
            assert_eq!(members, members.iter().collect());
            assert_eq!(members == members.iter().rev().collect(), peers.len() < 2);
        }
    }
}
