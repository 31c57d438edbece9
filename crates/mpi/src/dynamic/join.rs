//! `MPI_Comm_join`: meeting over a socket that the program has connected.

use super::line::Line;
use super::random_word;
use crate::Comm;
use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_engine::network_stack;
use rampion_os::lock::unlocked;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::os::fd::BorrowedFd;
use std::rc::Rc;

const MAGIC: &[u8; 8] = b"rampion\x02";
/// A length, and a card of up to that many bytes.
const CARD_MESSAGE: usize = 256;

/// Moves exactly `length` bytes, whether or not the socket blocks.
fn repeat(
    socket: BorrowedFd,
    ready: PollFlags,
    length: usize,
    mut step: impl FnMut(usize) -> Result<usize, Errno>,
) -> Result {
    let mut done = 0;
    while done < length {
        match step(done) {
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&socket, ready)], None)),
            moved => {
                let count = moved.or_fail(ErrorClass::Arg, "fd must be a connected socket")?;
                ensure!(count > 0, Other, "the other end closed the socket instead of calling MPI_Comm_join");
                done += count;
            }
        }
    }
    Ok(())
}

/// Reads no byte past the other's message, since the socket is the program's again afterwards.
fn swap(socket: BorrowedFd, ours: &[u8]) -> Result<Vec<u8>> {
    let mut theirs = vec![0; ours.len()];
    unlocked(|| {
        repeat(socket, PollFlags::OUT, ours.len(), |done| send(socket, &ours[done..], SendFlags::NOSIGNAL))?;
        repeat(socket, PollFlags::IN, ours.len(), |done| Ok(recv(socket, &mut theirs[done..], RecvFlags::empty())?.0))
    })?;
    Ok(theirs)
}

impl Comm {
    /// This communicator has one member.
    pub fn join(&self, socket: BorrowedFd) -> Result<Rc<Self>> {
        let (process, stack, ours) = (self.process(), network_stack(), random_word()?);
        let greeting = swap(socket, &[&MAGIC[..], &stack, &ours.to_le_bytes()].concat())?;
        ensure!(greeting.starts_with(MAGIC), Other, "the other end of the socket is not in Rampion's MPI_Comm_join");
        let theirs = u64::from_le_bytes(*greeting.last_chunk().expect("it is as long as ours"));

        let made = process.engine().card(process.job(), !greeting[MAGIC.len()..].starts_with(&stack), CARD_MESSAGE - 1);
        let card = made.as_deref().unwrap_or_default();
        let mut message = [&[card.len() as u8], card].concat();
        message.resize(CARD_MESSAGE, 0);
        let message = made.and(swap(socket, &message))?;
        let peer = process.engine().add_peer(process.job(), &message[1..=message[0].into()])?;
        let end = if ours < theirs { Line::calling } else { Line::answering };
        self.bridge(0, || Ok(end(process, peer, ours ^ theirs)))
    }
}
