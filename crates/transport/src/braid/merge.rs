//! Puts the frames of the two lanes back in their sender's order. Nothing here does I/O.

use super::{Lane, notice};
use crate::by_peer::ByPeer;
use crate::contract::{Appetite, Header, Peer, Sink};
use std::collections::VecDeque;

/// As much as has come of a frame whose turn has not.
struct Held {
    number: u32,
    header: Header,
    length: usize,
    bytes: Vec<u8>,
}

#[derive(Default)]
struct Strand {
    /// The number of the lane's next frame.
    next: u32,
    /// If there are any, the last is the one that the lane is bringing.
    held: VecDeque<Held>,
}

#[derive(Default)]
struct Sender {
    /// How many frames the sink has begun, and the bytes that it lacks of the last.
    begun: u32,
    missing: usize,
    /// By lane.
    strands: [Strand; 2],
}

impl Sender {
    #[inline]
    fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8], sink: &mut impl Sink) -> Appetite {
        (self.begun, self.missing) = (self.begun.wrapping_add(1), length - piece.len());
        sink.begin(from, header, length, piece)
    }

    /// Delivers the held frames whose turn has come, and returns the sink's last word.
    #[inline]
    fn release(&mut self, from: Peer, mut appetite: Appetite, sink: &mut impl Sink) -> Appetite {
        while self.missing == 0 {
            let due = |strand: &mut Strand| strand.held.pop_front_if(|held| held.number == self.begun);
            let Some(Held { header, length, bytes, .. }) = self.strands.iter_mut().find_map(due) else { break };
            appetite = self.begin(from, header, length, &bytes, sink);
        }
        appetite
    }
}

/// A peer that uses only one lane sends no notice, and its frames pass straight through.
#[derive(Default)]
pub struct Merge(ByPeer<Sender>);

impl Merge {
    /// The sink for one lane's polls.
    pub fn lane<'a>(&'a mut self, lane: Lane, sink: &'a mut impl Sink) -> impl Sink + 'a {
        Inlet { merge: self, lane: lane as usize, sink }
    }

    #[inline]
    fn sender(&mut self, peer: Peer) -> &mut Sender {
        self.0.get_or_make(peer, Sender::default)
    }
}

struct Inlet<'a, S> {
    merge: &'a mut Merge,
    lane: usize,
    sink: &'a mut S,
}

impl<S: Sink> Sink for Inlet<'_, S> {
    fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> Appetite {
        let sender = self.merge.sender(from);
        let strand = &mut sender.strands[self.lane];
        if header == notice(header.token) {
            strand.next = header.token;
            return Appetite::More;
        }
        let number = strand.next;
        strand.next = number.wrapping_add(1);
        if number != sender.begun || sender.missing > 0 {
            strand.held.push_back(Held { number, header, length, bytes: piece.to_vec() });
            return Appetite::Enough;
        }
        let appetite = sender.begin(from, header, length, piece, self.sink);
        sender.release(from, appetite, self.sink)
    }

    fn resume(&mut self, from: Peer, piece: &[u8]) -> Appetite {
        let sender = self.merge.sender(from);
        if let Some(held) = sender.strands[self.lane].held.back_mut() {
            held.bytes.extend_from_slice(piece);
            return Appetite::Enough;
        }
        sender.missing -= piece.len();
        sender.release(from, self.sink.resume(from, piece), self.sink)
    }

    fn landing(&mut self, from: Peer) -> Option<(*mut u8, usize)> {
        if self.merge.sender(from).strands[self.lane].held.is_empty() { self.sink.landing(from) } else { None }
    }

    fn landed(&mut self, from: Peer, bytes: usize) -> Appetite {
        let sender = self.merge.sender(from);
        sender.missing -= bytes;
        sender.release(from, self.sink.landed(from, bytes), self.sink)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tcp::wire::{Decoder, encode};

    #[derive(Debug, Default, PartialEq)]
    struct Record(Vec<(u32, usize, Vec<u8>)>);

    impl Sink for Record {
        fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> Appetite {
            assert!(self.0.last().is_none_or(|(_, length, bytes)| bytes.len() == *length), "frames overlap");
            self.0.push((header.token, length, Vec::new()));
            self.resume(from, piece)
        }

        fn resume(&mut self, _: Peer, piece: &[u8]) -> Appetite {
            self.0.last_mut().unwrap().2.extend(piece);
            Appetite::More
        }
    }

    #[test]
    fn either_lane_may_run_ahead_even_as_the_numbers_wrap() {
        const LANES: [Lane; 2] = [Lane::Ethernet, Lane::Tcp];
        for seed in 0..200 {
            let (mut random, first) = (fastrand::Rng::with_seed(seed), u32::MAX - 20);
            let (mut streams, mut sent, mut last) = ([vec![], vec![]], Record::default(), None);
            for number in (0..50).map(|index| first.wrapping_add(index)) {
                let (lane, payload) = (random.usize(..2), Vec::from_iter((0..random.u8(..)).map(|_| random.u8(..))));
                if last.replace(lane) != Some(lane) {
                    streams[lane].extend(encode(&notice(number), 0));
                }
                streams[lane].extend(encode(&Header { token: number, ..Header::default() }, payload.len()));
                streams[lane].extend(&payload);
                sent.0.push((number, payload.len(), payload));
            }
            let (mut merge, mut received) = (Merge::default(), Record::default());
            merge.sender(Peer(3)).begun = first;
            let mut lanes = streams.each_ref().map(|stream| (Decoder::default(), stream.chunks(random.usize(1..500))));
            while lanes.iter().any(|(_, pieces)| pieces.len() > 0) {
                let lane = random.usize(..2);
                let (decoder, pieces) = &mut lanes[lane];
                let piece = pieces.next().unwrap_or_default();
                decoder.feed(Peer(3), piece, &mut merge.lane(LANES[lane], &mut received)).unwrap();
            }
            assert_eq!(received, sent, "seed {seed}");
        }
    }
}
