//! Messages over a byte stream that never blocks, and waiting for several descriptors.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Instant;

use rampion_base::{ErrorClass, OrFail, Result};
use rampion_bootstrap::protocol::{decode, encode};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How much may wait to be written before its source is no longer read.
pub const BACKLOG_LIMIT: usize = 1 << 20;

/// An encoded message, shared by all the links that send it.
pub type Frame = Rc<[u8]>;

pub fn frame(message: &impl Serialize) -> Frame {
    encode(message).into()
}

pub struct Link {
    input: OwnedFd,
    /// Absent for a socket, which goes both ways.
    output: Option<OwnedFd>,
    received: Vec<u8>,
    consumed: usize,
    queue: VecDeque<Frame>,
    written: usize,
    backlog: usize,
}

impl Link {
    pub fn new(input: OwnedFd, output: Option<OwnedFd>) -> io::Result<Self> {
        for descriptor in output.iter().chain([&input]) {
            rustix::io::ioctl_fionbio(descriptor, true)?;
        }
        Ok(Self { input, output, received: Vec::new(), consumed: 0, queue: VecDeque::new(), written: 0, backlog: 0 })
    }

    pub fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    pub fn output(&self) -> BorrowedFd<'_> {
        self.output.as_ref().unwrap_or(&self.input).as_fd()
    }

    /// The bytes that wait for [`flush`](Self::flush).
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn send(&mut self, message: &impl Serialize) {
        self.send_frame(frame(message));
    }

    pub fn send_frame(&mut self, frame: Frame) {
        self.backlog += frame.len();
        self.queue.push_back(frame);
    }

    /// Writes what fits. If the other end has gone, drops the rest; reading will tell.
    pub fn flush(&mut self) {
        while self.backlog > 0 {
            let mut slices: Vec<_> = self.queue.iter().take(64).map(|frame| IoSlice::new(frame)).collect();
            slices[0].advance(self.written);
            let count = match rustix::io::writev(self.output(), &slices) {
                Ok(count) => count,
                Err(Errno::AGAIN) => return,
                Err(_) => self.backlog,
            };
            self.backlog -= count;
            self.written += count;
            while let Some(frame) = self.queue.pop_front_if(|frame| frame.len() <= self.written) {
                self.written -= frame.len();
            }
        }
    }

    /// Reads once, and returns how much came; or `None` if the other end has gone.
    pub fn fill(&mut self) -> Option<usize> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        self.received.reserve(512);
        match rustix::io::read(&self.input, spare_capacity(&mut self.received)) {
            Err(Errno::AGAIN) => Some(0),
            Ok(0) | Err(_) => None,
            Ok(count) => {
                // A link that fills its buffer earns a larger one.
                if self.received.len() == self.received.capacity() && count < 1 << 16 {
                    self.received.reserve(3 * count);
                }
                Some(count)
            }
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let Some((message, length)) = decode(&self.received[self.consumed..])? else { return Ok(None) };
        self.consumed += length;
        Ok(Some(message))
    }

    /// Discards all up to the end of `marker`, and says whether it has come.
    pub fn skip_past(&mut self, marker: &[u8]) -> bool {
        let found = self.received.windows(marker.len()).position(|window| window == marker);
        self.consumed = found.map_or(self.received.len().saturating_sub(marker.len()), |at| at + marker.len());
        found.is_some()
    }
}

/// One call of `poll`, with a label for each descriptor.
pub struct Wait<'a, Label> {
    descriptors: Vec<PollFd<'a>>,
    labels: Vec<Option<Label>>,
}

impl<'a, Label> Wait<'a, Label> {
    pub fn new() -> Self {
        Self { descriptors: Vec::new(), labels: Vec::new() }
    }

    fn add(&mut self, descriptor: BorrowedFd<'a>, flags: PollFlags, label: Option<Label>) {
        self.descriptors.push(PollFd::from_borrowed_fd(descriptor, flags));
        self.labels.push(label);
    }

    pub fn readable(&mut self, descriptor: BorrowedFd<'a>, label: Label) {
        self.add(descriptor, PollFlags::IN, Some(label));
    }

    pub fn writable(&mut self, descriptor: BorrowedFd<'a>, label: Label) {
        self.add(descriptor, PollFlags::OUT, Some(label));
    }

    /// Ends the wait when more of the link's backlog can be written.
    pub fn flushable(&mut self, link: &'a Link) {
        if link.backlog > 0 {
            self.add(link.output(), PollFlags::OUT, None);
        }
    }

    /// The labels of those that are ready, in the order they were added.
    pub fn until(mut self, deadline: Option<Instant>) -> Result<Vec<Label>> {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::io::retry_on_intr(|| poll(&mut self.descriptors, timeout.as_ref()))
            .or_fail(ErrorClass::Other, "cannot wait for the job")?;
        let ready = self.descriptors.iter().zip(self.labels).filter(|(polled, _)| !polled.revents().is_empty());
        Ok(ready.filter_map(|(_, label)| label).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::message::{Down, GREETING, Up};

    fn pair() -> [Link; 2] {
        <[_; 2]>::from(UnixStream::pair().unwrap()).map(|end| Link::new(end.into(), None).unwrap())
    }

    #[test]
    fn messages_outlast_a_full_socket_and_a_chatty_shell() {
        let [mut near, mut far] = pair();
        near.send_frame([&b"Welcome!\n".repeat(113)[..], GREETING].concat().into());
        let sent: Vec<_> = (0..20).map(|power| "x".repeat(1 << power)).collect();
        sent.iter().for_each(|text| near.send(text));
        let (mut got, mut greeted) = (Vec::<String>::new(), false);
        while got.len() < sent.len() {
            near.flush();
            far.fill().unwrap();
            greeted = greeted || far.skip_past(GREETING);
            while greeted && let Some(text) = far.receive().unwrap() {
                got.push(text);
            }
        }
        assert!(got == sent && near.backlog() == 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn noise_is_a_message_or_an_error(body in prop::collection::vec(prop_oneof![0..12u8, any::<u8>()], 0..80)) {
            let bytes = [&(body.len() as u32).to_le_bytes()[..], &body].concat();
            prop_assert!(!matches!(decode::<Up>(&bytes), Ok(None)) && !matches!(decode::<Down>(&bytes), Ok(None)));
        }
    }
}
