//! Ports. A port's name is a random number and its process's card, so connecting needs no third party.
//!
//! ```text
//! client   knock: the port, a line ─▶
//!                                   ◀─ is it open? (once the server accepts, or closes the port)
//!          still waiting? ─▶
//! ```

use super::line::{Line, envelope, post};
use super::random_word;
use crate::context::Purpose;
use crate::{Comm, Context, Info, Process, Rank};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hashbrown::HashMap;
use rampion_base::{Result, ensure, error, settings};
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Status, until};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

const PREFIX: &str = "rampion:";
/// Programs built for MPICH have room for no more.
const LONGEST_NAME: usize = 255;
const CARD_ROOM: usize = (LONGEST_NAME - PREFIX.len()) * 3 / 4 - size_of::<u64>();

#[derive(Default)]
pub struct Ports {
    /// The clients that wait at each open port.
    waiting: RefCell<HashMap<u64, VecDeque<Line>>>,
    is_attended: Cell<bool>,
}

fn knocks() -> Envelope {
    envelope(Context::ROOT.derive_for(Purpose::Knock, []))
}

/// The port's number and its process's card. A message never repeats a name that may be good.
fn parse(name: &str) -> Result<(u64, Vec<u8>)> {
    let text = name.trim().strip_prefix(PREFIX);
    let text = text.ok_or_else(|| error!(Port, "port_name is {name:?}, which MPI_Open_port did not give"))?;
    let bytes = BASE64.decode(text).unwrap_or_default();
    let (port, card) = bytes
        .split_first_chunk()
        .ok_or_else(|| error!(Port, "port_name is cut short or garbled; pass all that MPI_Open_port gave"))?;
    Ok((u64::from_le_bytes(*port), card.to_vec()))
}

fn not_open_here() -> rampion_base::Error {
    error!(Port, "port_name is not a port that this process has open")
}

impl Process {
    pub fn open_port(&'static self) -> Result<String> {
        let (port, card) = (random_word()?, self.engine().card(self.job(), true, CARD_ROOM)?);
        if !self.ports.is_attended.replace(true) {
            self.engine().detach(self.engine().spawn_service(self.attend_ports())?);
        }
        self.ports.waiting.borrow_mut().insert(port, VecDeque::new());
        Ok(format!("{PREFIX}{}", BASE64.encode([&port.to_le_bytes()[..], &card].concat())))
    }

    pub fn close_port(&self, name: &str) -> Result {
        let waiting = self.ports.waiting.borrow_mut().remove(&parse(name)?.0).ok_or_else(not_open_here)?;
        waiting.iter().for_each(|client| client.send(&false));
        self.engine().stir();
        Ok(())
    }

    pub(crate) fn close_ports(&self) {
        self.ports.waiting.take().into_values().flatten().for_each(|client| client.send(&false));
    }

    /// Queues each client at its port, or turns it away, even while the program computes.
    async fn attend_ports(&'static self) -> Result<Status> {
        let engine = self.engine();
        loop {
            until(|| engine.probe(knocks()).is_some()).await;
            let Some(arrival) = engine.claim(knocks()) else { continue };
            let (peer, mut knock) = (arrival.sender(), [0u64; 2]);
            // SAFETY: any bytes are valid words, and the transfer ends before they are used or dropped.
            let buffer = unsafe { Buffer::from_bytes(knock.as_mut_ptr().cast(), size_of_val(&knock)) };
            if engine.transfer(engine.receive_claimed(arrival, buffer)).await.is_ok() {
                let [port, secret] = knock.map(u64::from_le);
                let client = Line::answering(self, peer, secret);
                match self.ports.waiting.borrow_mut().get_mut(&port) {
                    Some(waiting) => waiting.push_back(client),
                    None => client.send(&false),
                }
                engine.stir();
            }
        }
    }

    fn next_client(&self, name: &str) -> Result<Line> {
        let port = parse(name)?.0;
        loop {
            let client = self.engine().wait_for(|| match self.ports.waiting.borrow_mut().get_mut(&port) {
                Some(waiting) => waiting.pop_front().map(Ok),
                None => Some(Err(not_open_here())),
            })?;
            // A client that has given up or died is no concern of the server's.
            if client.swap(&true) == Ok(true) {
                return Ok(client);
            }
        }
    }

    fn call_port(&'static self, name: &str, info: Option<&Info>) -> Result<Line> {
        let patience = info.and_then(|info| info.get("timeout")).map(|text| {
            let seconds = text.trim().parse::<f64>().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            seconds.ok_or_else(|| error!(InfoValue, "timeout is {text:?}, but it must be a number of seconds"))
        });
        let (patience, (port, card), secret) = (patience.transpose()?, parse(name)?, random_word()?);
        let patience = patience.unwrap_or(Duration::from_secs(settings::get().connect_timeout.into()));
        let peer = self.engine().add_peer(self.job(), &card)?;
        post(self, peer, knocks(), [port, secret].map(u64::to_le_bytes).as_flattened());
        let server = Line::calling(self, peer, secret);
        let deadline = Instant::now().checked_add(patience).filter(|_| !patience.is_zero());
        let Some(is_open) = server.receive_by::<bool>(deadline)? else {
            server.send(&false);
            return Err(error!(Port, "nobody accepted at the port within {patience:?}; see RAMPION_CONNECT_TIMEOUT"));
        };
        ensure!(is_open, Port, "the port has been closed; its server must keep it open until it has accepted");
        server.send(&true);
        Ok(server)
    }
}

impl Comm {
    /// Only the root is asked for the port's name.
    pub fn accept(&self, root: Rank, port: impl FnOnce() -> Result<String>) -> Result<Rc<Self>> {
        self.bridge(self.leader(root)?, || self.process().next_client(&port()?))
    }

    /// Only the root is asked for the port's name and the hints.
    pub fn connect(&self, root: Rank, port: impl FnOnce() -> Result<(String, Option<Rc<Info>>)>) -> Result<Rc<Self>> {
        self.bridge(self.leader(root)?, || {
            port().and_then(|(name, info)| self.process().call_port(&name, info.as_deref()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_name_fits_and_reads_back() {
        let name = format!("{PREFIX}{}", BASE64.encode([7; 8 + CARD_ROOM]));
        assert!(name.len() <= LONGEST_NAME);
        assert_eq!(parse(&format!(" {name}\r\n")), Ok((0x0707_0707_0707_0707, vec![7; CARD_ROOM])));
        for cut in 0..name.len() {
            assert!(parse(&name[..cut]).map_or(true, |(_, card)| card.len() < CARD_ROOM));
        }
    }
}
