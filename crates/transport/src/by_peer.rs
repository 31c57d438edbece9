//! What a transport keeps for each peer that it has talked to.

use crate::contract::Peer;

/// It takes a pointer for each peer up to the highest in use, and a value only for those in use.
pub struct ByPeer<T>(Vec<Option<Box<T>>>);

impl<T> Default for ByPeer<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> ByPeer<T> {
    #[inline]
    pub fn get(&self, peer: Peer) -> Option<&T> {
        self.0.get(peer.0 as usize)?.as_deref()
    }

    #[inline(always)]
    pub fn get_or_make(&mut self, peer: Peer, make: impl FnOnce() -> T) -> &mut T {
        if self.get(peer).is_none() {
            self.insert(peer, make);
        }
        self.0[peer.0 as usize].as_mut().expect("it has been made")
    }

    #[cold]
    #[inline(never)]
    fn insert(&mut self, peer: Peer, make: impl FnOnce() -> T) {
        self.0.resize_with(self.0.len().max(peer.0 as usize + 1), || None);
        self.0[peer.0 as usize] = Some(Box::new(make()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Peer, &T)> {
        (0..).zip(&self.0).filter_map(|(peer, value)| Some((Peer(peer), value.as_deref()?)))
    }
}
