//! Two processes' private conversation.

use crate::context::Purpose;
use crate::{Comm, Context, Process};
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Peer};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::rc::Rc;
use std::time::Instant;

pub struct Line {
    process: &'static Process,
    peer: Peer,
    outgoing: Envelope,
    incoming: Envelope,
    /// The communicator whose revocation cuts it.
    carrier: Option<Rc<Comm>>,
}

pub fn envelope(context: Context) -> Envelope {
    Envelope { context: context.id(), source: 0, tag: 0 }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("messages are plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).or_fail(ErrorClass::Intern, "the other process's message is garbled")
}

/// Sends a copy, without waiting for it to be received.
pub fn post(process: &Process, to: Peer, envelope: Envelope, bytes: &[u8]) {
    // SAFETY: the bytes are only read, and the engine leaves them alone once the transfer is dropped.
    let data = unsafe { Buffer::from_bytes(bytes.as_ptr().cast_mut(), bytes.len()) };
    drop(process.engine().sending(to, envelope, &data));
    process.engine().flush();
}

fn ways(secret: u64) -> [Context; 2] {
    [0, 1].map(|way| Context::ROOT.derive_for(Purpose::Line, [secret, way]))
}

impl Line {
    pub fn new(process: &'static Process, peer: Peer, outgoing: Envelope, incoming: Envelope) -> Self {
        Self { process, peer, outgoing, incoming, carrier: None }
    }

    pub fn over(self, carrier: Rc<Comm>) -> Self {
        Self { carrier: Some(carrier), ..self }
    }

    pub fn on_contexts(process: &'static Process, peer: Peer, outgoing: Context, incoming: Context) -> Self {
        Self::new(process, peer, envelope(outgoing), envelope(incoming))
    }

    /// One end of the line that a random number names.
    pub fn calling(process: &'static Process, peer: Peer, secret: u64) -> Self {
        let [there, back] = ways(secret);
        Self::on_contexts(process, peer, there, back)
    }

    /// The other end.
    pub fn answering(process: &'static Process, peer: Peer, secret: u64) -> Self {
        let [there, back] = ways(secret);
        Self::on_contexts(process, peer, back, there)
    }

    /// Answers whoever calls, and takes its first message, which is empty.
    pub fn await_caller(process: &'static Process, secret: u64) -> Result<Self> {
        let (engine, pattern) = (process.engine(), envelope(ways(secret)[0]));
        let arrival = engine.wait_for(|| engine.claim(pattern));
        let line = Self::answering(process, arrival.sender(), secret);
        crate::message::receive_values::<u8>(engine, arrival).map(|_| line)
    }

    pub fn send(&self, value: &impl Serialize) {
        post(self.process, self.peer, self.outgoing, &encode(value));
    }

    /// Fails if the other process goes. Gives nothing once the deadline has passed.
    pub fn receive_by<T: DeserializeOwned>(&self, deadline: Option<Instant>) -> Result<Option<T>> {
        let engine = self.process.engine();
        let arrival = engine.wait_for(|| {
            if let Some(arrival) = engine.claim(self.incoming) {
                return Some(Ok(Some(arrival)));
            }
            let revocation = || self.carrier.as_deref().filter(|comm| comm.is_revoked_here()).map(Comm::revocation);
            if let Some(fault) = engine.death_of(self.peer).or_else(revocation) {
                return Some(Err(fault));
            }
            match engine.gone(self.process.job(), self.peer) {
                Some(reason) => Some(Err(error!(Port, "cannot reach the other job: {reason}"))),
                None => deadline.filter(|deadline| Instant::now() >= *deadline).map(|_| Ok(None)),
            }
        })?;
        arrival.map(|arrival| decode(&crate::message::receive_values::<u8>(engine, arrival)?)).transpose()
    }

    pub fn receive<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(self.receive_by(None)?.expect("there is no deadline"))
    }

    pub fn swap<T: Serialize + DeserializeOwned>(&self, ours: &T) -> Result<T> {
        self.send(ours);
        self.receive()
    }
}
