//! The ranks' standard input, output and error, as an agent carries them.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rampion_base::{ErrorClass, OrFail, Result};
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use crate::link::Link;
use crate::message::{RankId, Stream, Up};

/// Enough reads to empty a pipe or a terminal, but not to be held by a process that goes on writing.
const DRAINING_READS: usize = 64;

pub fn new_epoll() -> Result<OwnedFd> {
    epoll::create(epoll::CreateFlags::CLOEXEC).or_fail(ErrorClass::Other, "cannot watch the ranks")
}

pub fn ready_in(epoll: &OwnedFd) -> Vec<u64> {
    let mut events = [MaybeUninit::uninit(); 64];
    let ready = epoll::wait(epoll, &mut events, Some(&Timespec::default()));
    ready.map(|(events, _)| events.iter().map(|event| event.data.u64()).collect()).unwrap_or_default()
}

pub struct Streams {
    epoll: OwnedFd,
    outputs: BTreeMap<u64, (RankId, Stream, OwnedFd)>,
    input: Option<OwnedFd>,
    /// The rank's end of `input`, until the rank starts.
    input_for_rank: Option<OwnedFd>,
    /// The supervisor sends no more until this is delivered.
    undelivered: VecDeque<u8>,
}

fn key(rank: RankId, stream: Stream) -> u64 {
    u64::from(rank.job) << 33 | u64::from(rank.rank) << 1 | stream as u64
}

/// C buffers a terminal by lines, so that prompts appear and a crash loses nothing. This one changes no byte.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut modes = tcgetattr(&theirs)?;
    modes.make_raw();
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}

impl Streams {
    pub fn new() -> Result<Self> {
        let (outputs, undelivered) = Default::default();
        Ok(Self { epoll: new_epoll()?, outputs, input: None, input_for_rank: None, undelivered })
    }

    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    /// Returns the end that the rank writes to.
    pub fn open_output(&mut self, rank: RankId, stream: Stream) -> io::Result<OwnedFd> {
        // A host has only so many terminals, and a container may have none.
        let terminal = (stream == Stream::Out).then(terminal).and_then(io::Result::ok);
        let (ours, theirs) = terminal.map_or_else(|| pipe_with(PipeFlags::CLOEXEC), Ok)?;
        ioctl_fionbio(&ours, true)?;
        epoll::add(&self.epoll, &ours, EventData::new_u64(key(rank, stream)), EventFlags::IN)?;
        self.outputs.insert(key(rank, stream), (rank, stream, ours));
        Ok(theirs)
    }

    /// Relays one read, and says whether there may be more.
    fn relay_one(&mut self, key: u64, parent: &mut Link) -> bool {
        let Some(&(rank, stream, ref source)) = self.outputs.get(&key) else { return false };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let bytes = match rustix::io::read(source, &mut buffer) {
            Ok((bytes, _)) => bytes.to_vec(),
            Err(Errno::AGAIN) => return false,
            // A terminal's way to end is EIO.
            Err(_) => Vec::new(),
        };
        let more = !bytes.is_empty();
        if !more {
            self.outputs.remove(&key);
        }
        parent.send(&Up::Output { rank, stream, bytes: bytes.into() });
        more
    }

    pub fn relay(&mut self, parent: &mut Link) {
        for key in ready_in(&self.epoll) {
            self.relay_one(key, parent);
        }
    }

    fn drain_one(&mut self, key: u64, parent: &mut Link) {
        (0..DRAINING_READS).all(|_| self.relay_one(key, parent));
    }

    pub fn drain(&mut self, rank: RankId, parent: &mut Link) {
        self.drain_one(key(rank, Stream::Out), parent);
        self.drain_one(key(rank, Stream::Err), parent);
    }

    pub fn drain_all(&mut self, parent: &mut Link) {
        for key in self.outputs.keys().copied().collect::<Vec<_>>() {
            self.drain_one(key, parent);
        }
    }

    /// Makes the pipe before the rank starts, since input may come at once.
    pub fn expect_input(&mut self) -> io::Result<()> {
        let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC)?;
        ioctl_fionbio(&ours, true)?;
        (self.input, self.input_for_rank) = (Some(ours), Some(theirs));
        Ok(())
    }

    pub fn input_for_rank(&mut self) -> Option<OwnedFd> {
        self.input_for_rank.take()
    }

    pub fn blocked_input(&self) -> Option<BorrowedFd<'_>> {
        self.input.as_ref().filter(|_| !self.undelivered.is_empty()).map(AsFd::as_fd)
    }

    pub fn add_input(&mut self, bytes: Vec<u8>, parent: &mut Link) {
        self.input.take_if(|_| bytes.is_empty());
        self.undelivered = bytes.into();
        self.deliver_input(parent);
    }

    pub fn deliver_input(&mut self, parent: &mut Link) {
        let Some(input) = self.blocked_input() else { return };
        match rustix::io::write(input, self.undelivered.as_slices().0) {
            Ok(count) if count == self.undelivered.len() => {
                self.undelivered.clear();
                parent.send(&Up::InputWanted);
            }
            Ok(count) => drop(self.undelivered.drain(..count)),
            Err(Errno::AGAIN) => {}
            // The rank has closed it. Without an acknowledgement, the supervisor reads no more.
            Err(_) => self.input = None,
        }
    }
}

impl AsFd for Streams {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
