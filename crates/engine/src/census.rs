//! What tools may ask of the engine. It is all counted when asked for, so it costs messages nothing.

use crate::{Engine, State};
use rampion_base::settings::Transport;

impl Engine {
    pub fn bytes_sent_by(&self, transport: Transport) -> u64 {
        let State { transports, .. } = &*self.state.borrow();
        transports.traffic().filter(|(by, _)| *by == transport).map(|(_, bytes)| bytes).sum()
    }

    pub fn posted_receives(&self) -> usize {
        self.state.borrow().exchange.posted.len()
    }

    pub fn unexpected_messages(&self) -> usize {
        self.state.borrow().exchange.unexpected.len()
    }

    /// Sends that wait for their receiver's answer.
    pub fn unanswered_sends(&self) -> usize {
        self.state.borrow().exchange.offered.len()
    }

    /// Peers for which the transport has had no room.
    pub fn backlogged_peers(&self) -> usize {
        self.state.borrow().exchange.behind.len()
    }
}
