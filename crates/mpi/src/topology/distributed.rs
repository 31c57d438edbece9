//! Graphs of which each rank knows only its own edges.

use super::Shape;
use crate::context::Purpose;
use crate::message::receive_values;
use crate::{Comm, Info};
use bytemuck::{Pod, Zeroable};
use rampion_base::{Result, ensure};
use rampion_datatype::Buffer;
use rampion_engine::{ANY, Envelope, Mode, Status};
use std::collections::BTreeMap;
use std::rc::Rc;

/// An edge, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub rank: usize,
    pub weight: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Edge {
    pub source: usize,
    pub destination: usize,
    pub weight: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DistributedGraph {
    pub sources: Vec<Link>,
    pub destinations: Vec<Link>,
    pub weighted: bool,
}

impl Comm {
    fn check_nodes(&self, array: &str, ranks: impl IntoIterator<Item = usize>) -> Result {
        self.require_intra()?;
        let last = self.size() - 1;
        ranks.into_iter().try_for_each(|rank| {
            ensure!(rank <= last, Rank, "{array} holds {rank}, but {self} has ranks 0 to {last}");
            Ok(())
        })
    }

    pub fn dist_graph_create_adjacent(&self, graph: DistributedGraph, info: Option<&Info>) -> Result<Rc<Self>> {
        self.check_nodes("sources", graph.sources.iter().map(|link| link.rank))?;
        self.check_nodes("destinations", graph.destinations.iter().map(|link| link.rank))?;
        let comm = self.bare_dup()?.shaped(Shape::DistributedGraph(graph));
        info.inspect(|info| comm.set_info(info));
        Ok(comm)
    }

    /// Any rank may name any edges.
    pub fn dist_graph_create(&self, edges: &[Edge], weighted: bool, info: Option<&Info>) -> Result<Rc<Self>> {
        self.check_nodes("sources", edges.iter().map(|edge| edge.source))?;
        self.check_nodes("destinations", edges.iter().map(|edge| edge.destination))?;
        let mut letters = BTreeMap::<usize, Vec<Edge>>::new();
        for &edge in edges {
            letters.entry(edge.source).or_default().push(edge);
            if edge.destination != edge.source {
                letters.entry(edge.destination).or_default().push(edge);
            }
        }
        let (ours, me) = (self.deliver(&letters)?, self.rank());
        let ending_here = ours.iter().filter(|edge| edge.destination == me);
        let sources = ending_here.map(|edge| Link { rank: edge.source, weight: edge.weight }).collect();
        let starting_here = ours.iter().filter(|edge| edge.source == me);
        let destinations = starting_here.map(|edge| Link { rank: edge.destination, weight: edge.weight }).collect();
        self.dist_graph_create_adjacent(DistributedGraph { sources, destinations, weighted }, info)
    }

    /// Sends each letter to its rank, and gives the edges sent here, in the order of their senders.
    ///
    /// A rank enters a barrier once its own letters have been received, and listens until the barrier ends. So the
    /// cost follows the number of edges, and the logarithm of the number of ranks.
    fn deliver(&self, letters: &BTreeMap<usize, Vec<Edge>>) -> Result<Vec<Edge>> {
        self.require_whole()?;
        let (engine, team) = (self.engine(), self.team().clone());
        let context = self.next_context().derive_for(Purpose::Edges, []).id();
        let envelope = Envelope { context, source: self.rank() as i32, tag: 0 };
        let send = |(&rank, edges): (&usize, &Vec<Edge>)| {
            // SAFETY: the letters are only read, and this function does not return before the task below has ended.
            let data = unsafe { Buffer::from_bytes(edges.as_ptr().cast_mut().cast(), size_of_val(&**edges)) };
            Some(engine.transfer(engine.send(team.members().peer(rank), envelope, &data, Mode::Synchronous)?))
        };
        let (sends, call): (Vec<_>, _) = (letters.iter().filter_map(send).collect(), team.call());
        let all_received = engine.spawn(team.while_whole(async move {
            for send in sends {
                send.await?;
            }
            call.barrier().await.map(|()| Status::EMPTY)
        }));
        let next = || match engine.claim(Envelope { source: ANY, ..envelope }) {
            None => engine.is_done(&all_received).then_some(None),
            arrival => Some(arrival),
        };
        let mut received = BTreeMap::new();
        while let Some(arrival) = engine.wait_for(next) {
            received.insert(arrival.status().source, receive_values::<Edge>(engine, arrival));
        }
        engine.finish(all_received).into_result()?;
        Ok(received.into_values().collect::<Result<Vec<_>>>()?.concat())
    }
}
