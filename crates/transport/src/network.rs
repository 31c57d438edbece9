//! The transports that reach other hosts.

use crate::contract::{Cursor, Header, Peer, Sent, Sink};
use rampion_datatype::Buffer;

pub enum Network {
    #[cfg(feature = "sim")]
    Sim(crate::sim::Sim),
}

#[cfg_attr(not(feature = "sim"), expect(unused_variables))]
impl Network {
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        match *self {
            #[cfg(feature = "sim")]
            Self::Sim(ref mut sim) => sim.send(to, header, payload, cursor),
        }
    }

    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        match *self {
            #[cfg(feature = "sim")]
            Self::Sim(ref mut sim) => sim.poll(sink),
        }
    }
}
