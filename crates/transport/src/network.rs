//! The transports that reach other hosts. Another kind is a variant here, and an opener in `select`.

use crate::braid::{Lane, Merge, Steering};
use crate::contract::{Cursor, Header, OnFault, Peer, Sent, Sink, panic_on_fault};
use crate::ethernet::Ethernet;
use crate::fabric::Fabric;
use crate::lookout::{Attention, Lookout};
use crate::tcp::Tcp;
use rampion_base::settings::Transport;
use rampion_base::{ErrorClass, OrFail, Result};
use rampion_datatype::Buffer;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

/// A poll of a fabric or of Ethernet costs less than reading the clock.
const POLLS_PER_CLOCK_READING: u8 = 16;

pub enum Network {
    Tcp(Box<Tcp>),
    Ethernet(Box<Ethernet>),
    /// libfabric or UCX.
    Fabric(Box<Fabric>),
    #[cfg(feature = "sim")]
    Sim(crate::sim::Sim),
}

/// Calls a method that every real network has. The simulated one needs none of them, and gives the default.
macro_rules! real {
    ($network:expr, $it:ident => $call:expr) => {
        match $network {
            Network::Tcp($it) => $call,
            Network::Ethernet($it) => $call,
            Network::Fabric($it) => $call,
            #[cfg(feature = "sim")]
            Network::Sim(_) => Default::default(),
        }
    };
}

impl Network {
    pub fn kind(&self) -> Option<Transport> {
        match self {
            Self::Tcp(_) => Some(Transport::Tcp),
            Self::Ethernet(_) => Some(Transport::Ethernet),
            Self::Fabric(fabric) => Some(fabric.kind()),
            #[cfg(feature = "sim")]
            Self::Sim(_) => None,
        }
    }

    fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        match self {
            Self::Tcp(tcp) => tcp.send(to, header, payload, cursor),
            Self::Ethernet(ethernet) => ethernet.send(to, header, payload, cursor),
            Self::Fabric(fabric) => fabric.send(to, header, payload, cursor),
            #[cfg(feature = "sim")]
            Self::Sim(sim) => sim.send(to, header, payload, cursor),
        }
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink, now: Instant, thorough: bool) -> bool {
        match self {
            Self::Tcp(tcp) => tcp.poll(sink, now, thorough),
            Self::Ethernet(ethernet) => ethernet.poll(sink, now, thorough),
            Self::Fabric(fabric) => fabric.poll(sink, now, thorough),
            #[cfg(feature = "sim")]
            Self::Sim(sim) => sim.poll(sink),
        }
    }

    /// As `poll`, where some peers send by both Ethernet and TCP.
    fn poll_merging(&mut self, merge: &mut Merge, sink: &mut impl Sink, now: Instant, thorough: bool) -> bool {
        match self {
            Self::Ethernet(ethernet) => ethernet.poll(&mut merge.lane(Lane::Ethernet, sink), now, thorough),
            Self::Tcp(tcp) => tcp.poll(&mut merge.lane(Lane::Tcp, sink), now, thorough),
            _ => self.poll(sink, now, thorough),
        }
    }

    fn wake_source(&self) -> Option<Arc<OwnedFd>> {
        real!(self, it => Some(it.wake_source()))
    }
}

/// The networks that a rank has opened.
pub struct Networks {
    /// The best first, each with the payload bytes that it has taken.
    open: Vec<(Network, u64)>,
    /// By rank, an index into `open`. The last network serves any peer that is not here.
    routes: Vec<u8>,
    /// Present if bulk data rides TCP to some peers on Ethernet. Those two are then the last in `open`.
    braid: Option<Box<(Steering, Merge)>>,
    /// With none there is no helper thread, and every poll asks the networks.
    attention: Option<Attention>,
    withholding: bool,
    /// Since the last flush.
    has_sent: bool,
    /// The latest reading of the clock, and how many more polls it serves.
    clock: (Instant, u8),
    on_fault: OnFault,
}

impl Networks {
    pub fn new(open: Vec<Network>, routes: Vec<u8>) -> Self {
        let open = open.into_iter().map(|network| (network, 0)).collect();
        Self {
            open,
            routes,
            braid: None,
            attention: None,
            withholding: false,
            has_sent: false,
            clock: (Instant::now(), 0),
            on_fault: panic_on_fault(),
        }
    }

    /// Says, by rank, which peers on Ethernet are to get their bulk data by TCP.
    pub fn braided(self, joined: Vec<bool>) -> Self {
        Self { braid: joined.contains(&true).then(|| Box::new((Steering::new(joined), Merge::default()))), ..self }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// How many ranks of its own job they may have to serve.
    pub fn ranks(&self) -> usize {
        self.routes.len()
    }

    fn each(&mut self) -> impl Iterator<Item = &mut Network> {
        self.open.iter_mut().map(|(network, _)| network)
    }

    /// TCP, which is opened now if the job has done without.
    pub fn tcp(&mut self, open: impl FnOnce() -> Result<Tcp>) -> Result<&mut Tcp> {
        if !matches!(self.open.last(), Some((Network::Tcp(_), _))) {
            let mut tcp = open()?;
            tcp.set_on_fault(self.on_fault.clone());
            if let Some(attention) = &self.attention {
                attention.lookout.add_source(tcp.wake_source());
            }
            self.open.push((Network::Tcp(Box::new(tcp)), 0));
        }
        let Some((Network::Tcp(tcp), _)) = self.open.last_mut() else { unreachable!("it has just been opened") };
        Ok(tcp)
    }

    pub fn set_on_fault(&mut self, on_fault: OnFault) {
        self.each().for_each(|network| real!(network, it => it.set_on_fault(on_fault.clone())));
        self.on_fault = on_fault;
    }

    pub fn post_lookout(&mut self, has_neighbours: bool, crowded: bool) -> Result<Arc<Lookout>> {
        let attention = Attention::new(has_neighbours, crowded).or_fail(ErrorClass::Other, "cannot create a timer")?;
        self.each().filter_map(|network| network.wake_source()).for_each(|it| attention.lookout.add_source(it));
        self.flush();
        Ok(self.attention.insert(attention).lookout.clone())
    }

    fn route_to(&self, peer: Peer) -> usize {
        self.routes.get(peer.0 as usize).map_or(self.open.len() - 1, |&route| route.into())
    }

    /// Adds bytes that travel in no frame to the traffic.
    pub fn count(&mut self, to: Peer, bytes: usize) {
        let route = self.route_to(to);
        self.open[route].1 += bytes as u64;
    }

    /// The fabric that serves a peer, if one does. The next poll will ask it.
    pub fn fabric_to(&mut self, peer: Peer) -> Option<&mut Fabric> {
        let route = self.route_to(peer);
        let Network::Fabric(fabric) = &mut self.open[route].0 else { return None };
        self.attention.iter_mut().for_each(Attention::note_traffic);
        Some(fabric)
    }

    pub fn fabrics(&mut self) -> impl Iterator<Item = &mut Fabric> {
        self.each().filter_map(|network| if let Network::Fabric(it) = network { Some(&mut **it) } else { None })
    }

    pub fn favours_access(&self, to: Peer, len: usize) -> bool {
        !self.is_empty() && matches!(&self.open[self.route_to(to)].0, Network::Fabric(it) if it.favours_access(len))
    }

    /// The header comes in registers, since a copy of it would wait for all earlier stores.
    #[inline(always)]
    pub fn send(&mut self, to: Peer, header: &Header, payload: &Buffer, cursor: &mut Cursor) -> Sent {
        self.send_frame(to, (header.context, header.label), (header.token, header.kind), payload, cursor)
    }

    #[inline(never)]
    fn send_frame(
        &mut self,
        to: Peer,
        (context, label): (u64, u64),
        (token, kind): (u32, u8),
        payload: &Buffer,
        cursor: &mut Cursor,
    ) -> Sent {
        let header = &Header { context, label, token, kind };
        let mut route = self.route_to(to);
        let mut steering = self.braid.as_mut().map(|braid| &mut braid.0).filter(|steering| steering.joins(to));
        if let (Some(steering), [(Network::Ethernet(ethernet), _), (Network::Tcp(tcp), _)]) =
            (&mut steering, &mut self.open[route..])
        {
            let Some(lane) = steering.steer(to, payload.len(), ethernet, tcp) else { return Sent::Retry };
            route += lane as usize;
        }
        let ((network, carried), before) = (&mut self.open[route], *cursor);
        let sent = network.send(to, header, payload, cursor);
        if let (Some(steering), Sent::Done) = (steering, sent) {
            steering.note_done(to);
        }
        *carried += if sent == Sent::Done { payload.len() as u64 } else { 0 };
        self.has_sent = true;
        self.withholding |= real!(network, it => it.withholds());
        if let Some(attention) = &mut self.attention {
            if sent == Sent::Done || *cursor != before {
                attention.note_send(self.withholding);
            }
            if sent == Sent::Retry || self.withholding {
                attention.note_delay();
            }
        }
        sent
    }

    #[inline(always)]
    pub fn withholds(&self) -> bool {
        self.withholding
    }

    #[inline(never)]
    pub fn flush(&mut self) {
        self.end_bursts(false);
    }

    fn end_bursts(&mut self, late: bool) {
        self.has_sent = false;
        self.each().for_each(|network| real!(network, it => it.flush(late)));
        if let Some(braid) = &mut self.braid {
            braid.0.end_bursts();
        }
        if let (true, Some(attention)) = (std::mem::take(&mut self.withholding), &self.attention) {
            attention.note_flush();
        }
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.attention.as_mut().is_none_or(Attention::is_due) && self.ask(sink, false)
    }

    #[inline(never)]
    fn ask(&mut self, sink: &mut impl Sink, thorough: bool) -> bool {
        let flagged = self.attention.as_mut().is_some_and(Attention::take_flag);
        if self.has_sent {
            self.end_bursts(flagged);
        }
        let now = self.note_poll(thorough);
        let mut moved = false;
        for (network, _) in &mut self.open {
            moved |= match &mut self.braid {
                None => network.poll(sink, now, thorough || flagged),
                Some(braid) => network.poll_merging(&mut braid.1, sink, now, thorough || flagged),
            };
        }
        if let Some(attention) = self.attention.as_mut().filter(|_| moved) {
            attention.note_traffic();
        }
        moved
    }

    /// Returns the time. TCP times its sweeps finely, and the others make do with an earlier reading.
    #[inline(always)]
    fn note_poll(&mut self, thorough: bool) -> Instant {
        let is_coarse = matches!(self.open[..], [(Network::Fabric(_) | Network::Ethernet(_), _)]);
        if is_coarse
            && !thorough
            && self.clock.1 > 0
            && !self.attention.as_ref().is_some_and(Attention::has_new_traffic)
        {
            self.clock.1 -= 1;
        } else {
            self.clock = (Instant::now(), POLLS_PER_CLOCK_READING);
            self.attention.iter_mut().for_each(|attention| attention.note_poll(self.clock.0));
        }
        self.clock.0
    }

    #[inline(always)]
    pub fn asks_at_every_poll(&self) -> bool {
        self.attention.as_ref().is_some_and(Attention::asks_at_every_poll)
    }

    pub fn poll_thoroughly(&mut self, sink: &mut impl Sink) -> bool {
        !self.is_empty() && self.ask(sink, true)
    }

    /// Leaves the sockets to the helper thread until there is traffic again.
    pub fn hand_over(&mut self) {
        if let Some(attention) = &mut self.attention {
            attention.hand_over();
        }
    }

    /// Only TCP serves a job that survives a death.
    pub fn forget(&mut self, peer: Peer) {
        if let Some((Network::Tcp(tcp), _)) = self.open.last_mut() {
            tcp.forget(peer);
        }
    }

    pub fn set_leaving(&mut self, leaving: bool) {
        self.each().for_each(|network| real!(network, it => it.set_leaving(leaving)));
    }

    pub fn has_left(&self) -> bool {
        !self.open.iter().any(|(network, _)| real!(network, it => !it.has_left()))
    }

    pub fn traffic(&self) -> impl Iterator<Item = (Transport, u64)> {
        self.open.iter().filter_map(|(network, bytes)| Some((network.kind()?, *bytes)))
    }
}
