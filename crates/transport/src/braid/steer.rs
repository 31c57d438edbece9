//! The sender's choice of a lane for each frame.

use super::{Lane, notice};
use crate::by_peer::ByPeer;
use crate::contract::{Cursor, Peer, Sent};
use crate::ethernet::Ethernet;
use crate::tcp::Tcp;
use crate::tcp::wire::HEAD;

/// How many packets a burst may fill before TCP's segmentation offload beats a trip through the driver for each.
const PACKETS_PER_BURST: usize = 2;
/// Short frames that have outgrown that are likely to do so again, so this many later bursts start on TCP.
const BURSTS_SHUNNED: u8 = 8;
/// The most that may overtake an Ethernet packet, and so the most that a receiver holds back if that is lost.
const MOST_AHEAD: usize = 4 << 20;

/// The latest burst to one peer.
#[derive(Default)]
struct Tally {
    number: u64,
    short_bytes: usize,
    is_bulk: bool,
    bursts_to_shun: u8,
}

impl Tally {
    fn lane_for(&mut self, burst: u64, bytes: usize, budget: usize) -> Lane {
        if self.number != burst {
            let (is_bulk, bursts_to_shun) = (self.bursts_to_shun > 0, self.bursts_to_shun.saturating_sub(1));
            *self = Self { number: burst, short_bytes: 0, is_bulk, bursts_to_shun };
        }
        if bytes <= budget {
            self.short_bytes += bytes;
        }
        if self.short_bytes > budget {
            self.bursts_to_shun = BURSTS_SHUNNED;
        }
        self.is_bulk |= bytes.max(self.short_bytes) > budget;
        if self.is_bulk { Lane::Tcp } else { Lane::Ethernet }
    }
}

#[derive(Default)]
struct Course {
    tally: Tally,
    frames: u32,
    lane: Lane,
    /// The frame that is on offer has been given that lane, and keeps it until it is done.
    is_steered: bool,
    /// How much Ethernet has taken of a notice that it had no room for.
    notice: Option<Cursor>,
    /// The bytes given to TCP since Ethernet last had nothing unacknowledged.
    ahead: usize,
}

pub struct Steering {
    /// By rank, whether both lanes lead there.
    joined: Vec<bool>,
    courses: ByPeer<Course>,
    burst: u64,
}

impl Steering {
    pub fn new(joined: Vec<bool>) -> Self {
        Self { courses: ByPeer::default(), joined, burst: 1 }
    }

    #[inline]
    pub fn joins(&self, peer: Peer) -> bool {
        self.joined.get(peer.0 as usize) == Some(&true)
    }

    #[inline]
    pub fn end_bursts(&mut self) {
        self.burst += 1;
    }

    /// Readies a lane for a frame with `len` bytes of payload. With none, the frame must be offered again after a poll.
    pub fn steer(&mut self, to: Peer, len: usize, ethernet: &mut Ethernet, tcp: &mut Tcp) -> Option<Lane> {
        let course = self.courses.get_or_make(to, Course::default);
        if !course.is_steered {
            if ethernet.is_acknowledged(to) {
                course.ahead = 0;
            } else if course.ahead + len > MOST_AHEAD {
                ethernet.await_acknowledgement(to);
                return None;
            }
            let lane = course.tally.lane_for(self.burst, HEAD + len, PACKETS_PER_BURST * ethernet.piece_bytes());
            course.ahead += if lane == Lane::Tcp { HEAD + len } else { 0 };
            course.is_steered = true;
            match (std::mem::replace(&mut course.lane, lane), lane) {
                (Lane::Ethernet, Lane::Tcp) => {
                    ethernet.transmit(to);
                    tcp.keep(to, &notice(course.frames));
                }
                (Lane::Tcp, Lane::Ethernet) => course.notice = Some(Cursor::default()),
                _ => {}
            }
        }
        course.notice.take_if(|cursor| ethernet.keep(to, &notice(course.frames), cursor) == Sent::Done);
        course.notice.is_none().then_some(course.lane)
    }

    /// The lane has taken all of the frame.
    pub fn note_done(&mut self, to: Peer) {
        let course = self.courses.get_or_make(to, Course::default);
        (course.frames, course.is_steered) = (course.frames.wrapping_add(1), false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bursts_that_fit_a_few_packets_go_by_ethernet() {
        let (mut tally, mut number) = (Tally::default(), 0);
        let mut burst = |frames: &[usize]| {
            number += 1;
            let lanes = frames.iter().map(|&bytes| tally.lane_for(number, bytes, 1000));
            String::from_iter(lanes.map(|lane| if lane == Lane::Tcp { 'T' } else { 'e' }))
        };
        assert_eq!(burst(&[500, 500]), "ee");
        assert_eq!(burst(&[10, 1001, 10]), "eTT");
        assert_eq!(burst(&[1000]), "e", "a long frame says nothing about the next burst");
        assert_eq!(burst(&[400, 400, 400, 10]), "eeTT");
        assert_eq!(burst(&[400, 400, 400, 10]), "TTTT");
        assert_eq!(String::from_iter((0..10).map(|_| burst(&[10]))), "TTTTTTTTee");
    }
}
