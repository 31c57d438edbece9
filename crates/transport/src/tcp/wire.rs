//! Frames as a stream of bytes. Nothing here does I/O.
//!
//! ```text
//! | context: 8 | label: 8 | token: 4 | kind: 1 | mark: 1 | length: 6 | payload: length |
//! ```
//! Numbers are little-endian. A head with a mark is no frame, and is otherwise zero.

use crate::contract::{Appetite, Header, Peer, SHORT, Sink};

pub const HEAD: usize = 28;

/// What the two ends say to each other between frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The sender has finalized, so the connection may end at any time after the answer.
    Leaving = 1,
    /// Everything up to a `Leaving` has been read.
    Farewell = 2,
    /// The sender has started a new session.
    Back = 3,
}

impl Mark {
    pub fn encode(self) -> [u8; HEAD] {
        marked(self as u8)
    }
}

/// Means nothing.
pub const PADDING: [u8; HEAD] = marked(4);

const fn marked(mark: u8) -> [u8; HEAD] {
    let mut head = [0; HEAD];
    head[21] = mark;
    head
}

#[inline]
pub fn encode(header: &Header, length: usize) -> [u8; HEAD] {
    let mut head = [0; HEAD];
    head[..8].copy_from_slice(&header.context.to_le_bytes());
    head[8..16].copy_from_slice(&header.label.to_le_bytes());
    head[16..20].copy_from_slice(&header.token.to_le_bytes());
    head[20..].copy_from_slice(&((length as u64) << 16 | u64::from(header.kind)).to_le_bytes());
    head
}

#[inline(always)]
fn field<const N: usize>(head: &[u8; HEAD], at: usize) -> [u8; N] {
    std::array::from_fn(|index| head[at + index])
}

#[inline(always)]
fn length_in(head: &[u8; HEAD]) -> usize {
    (u64::from_le_bytes(field(head, 20)) >> 16) as usize
}

/// How many bytes a frame that starts with these needs before it can begin.
#[inline(always)]
fn opening_length(bytes: &[u8]) -> usize {
    HEAD + bytes.first_chunk().map(length_in).filter(|&length| length <= SHORT).unwrap_or(0)
}

#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Default)]
pub struct Decoder {
    /// The start of a frame that cannot begin yet.
    held: Vec<u8>,
    /// Bytes still to come of the frame that has begun.
    missing: usize,
    last_length: usize,
    /// Those that have come, for the caller to take.
    pub marks: Vec<Mark>,
}

impl Decoder {
    pub fn missing(&self) -> usize {
        self.missing
    }

    /// The length of the latest frame, as a guess at the next one's.
    pub fn last_length(&self) -> usize {
        self.last_length
    }

    /// Some of the missing bytes went straight to the sink's landing.
    pub fn landed(&mut self, from: Peer, bytes: usize, sink: &mut impl Sink) -> Appetite {
        self.missing -= bytes;
        sink.landed(from, bytes)
    }

    /// Takes all of `bytes`, and returns the sink's last word.
    pub fn feed(&mut self, from: Peer, mut bytes: &[u8], sink: &mut impl Sink) -> Result<Appetite, Malformed> {
        let mut appetite = Appetite::More;
        while !bytes.is_empty() {
            let taken;
            if self.missing > 0 {
                taken = self.missing.min(bytes.len());
                self.missing -= taken;
                appetite = sink.resume(from, &bytes[..taken]);
            } else if self.held.is_empty() && bytes.len() >= opening_length(bytes) {
                (taken, appetite) = self.begin(from, bytes, sink)?;
            } else {
                std::hint::cold_path();
                taken = (opening_length(&self.held) - self.held.len()).min(bytes.len());
                self.held.extend_from_slice(&bytes[..taken]);
                if self.held.len() == opening_length(&self.held) {
                    let held = std::mem::take(&mut self.held);
                    appetite = self.feed(from, &held, sink)?;
                }
            }
            bytes = &bytes[taken..];
        }
        Ok(appetite)
    }

    #[inline(always)]
    fn begin(&mut self, from: Peer, bytes: &[u8], sink: &mut impl Sink) -> Result<(usize, Appetite), Malformed> {
        let (head, rest) = bytes.split_first_chunk().ok_or(Malformed)?;
        if head[21] != 0 {
            let mark = [Mark::Leaving, Mark::Farewell, Mark::Back].into_iter().find(|mark| mark.encode() == *head);
            if *head != PADDING {
                self.marks.push(mark.ok_or(Malformed)?);
            }
            return Ok((HEAD, Appetite::More));
        }
        let header = Header {
            context: u64::from_le_bytes(field(head, 0)),
            label: u64::from_le_bytes(field(head, 8)),
            token: u32::from_le_bytes(field(head, 16)),
            kind: head[20],
        };
        let length = length_in(head);
        let piece = &rest[..length.min(rest.len())];
        (self.missing, self.last_length) = (length - piece.len(), length);
        Ok((HEAD + piece.len(), sink.begin(from, header, length, piece)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq)]
    struct Record(Vec<(Header, usize, Vec<u8>)>);

    impl Sink for Record {
        fn begin(&mut self, from: Peer, header: Header, length: usize, piece: &[u8]) -> Appetite {
            assert!(self.0.last().is_none_or(|(_, length, bytes)| bytes.len() == *length));
            assert!(length > SHORT || piece.len() == length);
            self.0.push((header, length, Vec::new()));
            self.resume(from, piece)
        }

        fn resume(&mut self, _: Peer, piece: &[u8]) -> Appetite {
            let (_, length, bytes) = self.0.last_mut().unwrap();
            bytes.extend(piece);
            assert!(bytes.len() <= *length);
            Appetite::More
        }
    }

    fn sample(random: &mut fastrand::Rng) -> (Vec<u8>, Record, Vec<Mark>) {
        let (mut stream, mut record, mut marks) = (Vec::new(), Record::default(), Vec::new());
        for _ in 0..20 {
            let (context, label) = (random.u64(..), random.u64(..));
            let header = Header { context, label, token: random.u32(..), kind: random.u8(..) };
            let payload: Vec<_> = (0..random.usize(..3 * SHORT)).map(|_| random.u8(..)).collect();
            stream.extend(encode(&header, payload.len()).iter().chain(&payload));
            record.0.push((header, payload.len(), payload));
            if let Some(&mark) = [Mark::Leaving, Mark::Farewell, Mark::Back].get(random.usize(..9)) {
                stream.extend(mark.encode());
                marks.push(mark);
            }
            stream.extend(PADDING.repeat(random.usize(..3)));
        }
        (stream, record, marks)
    }

    fn decode(stream: &[u8], stride: usize) -> Result<(Record, Vec<Mark>), Malformed> {
        let (mut decoder, mut record) = (Decoder::default(), Record::default());
        for piece in stream.chunks(stride) {
            decoder.feed(Peer(0), piece, &mut record)?;
            assert!(decoder.held.len() < HEAD + SHORT);
        }
        Ok((record, decoder.marks))
    }

    #[test]
    fn frames_survive_any_cut() {
        for stride in 1..300 {
            let (stream, record, marks) = sample(&mut fastrand::Rng::with_seed(stride as u64));
            assert_eq!(decode(&stream, stride), Ok((record, marks)));
        }
    }

    #[test]
    fn a_damaged_stream_is_refused_or_keeps_the_contract() {
        let mut refused = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut stream, ..) = sample(&mut random);
            for _ in 0..8 {
                let at = random.usize(..stream.len());
                stream[at] = random.u8(..);
            }
            refused += usize::from(decode(&stream, random.usize(1..200)).is_err());
        }
        assert!(refused > 0);
    }
}
