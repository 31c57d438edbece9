//! `rampion ps`, and the socket on which `mpiexec` answers it.
//!
//! The socket is in the abstract namespace, so it leaves nothing behind. Each side checks that the other is the same user.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_bootstrap::random;
use rustix::net::sockopt::socket_peercred;
use rustix::net::{SendFlags, send};
use rustix::process::geteuid;

const PATIENCE: Duration = Duration::from_secs(15);
const MOST_CALLERS: usize = 16;
/// A caller that has read the summary sends this to get the report.
const MORE: u8 = b'?';

fn prefix() -> String {
    format!("rampion-ps-{}-", geteuid().as_raw())
}

fn is_own(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == geteuid())
}

/// `mpiexec`'s side.
pub struct Desk {
    listener: UnixListener,
    /// Those that have had the summary, and whether they have asked for the report.
    callers: Vec<(UnixStream, bool)>,
}

impl Desk {
    pub fn open() -> Option<Self> {
        let name = format!("{}{}-{:x}", prefix(), std::process::id(), u64::from_ne_bytes(random().ok()?));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
        listener.set_nonblocking(true).ok().map(|()| Self { listener, callers: Vec::new() })
    }

    pub fn inputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let undecided = self.callers.iter().filter(|(_, asked)| !asked).map(|(socket, _)| socket.as_fd());
        undecided.chain([self.listener.as_fd()])
    }

    /// Returns whether anybody waits for a report.
    pub fn attend(&mut self, summary: &str) -> io::Result<bool> {
        match self.listener.accept() {
            Ok((socket, _)) if is_own(&socket) && self.callers.len() < MOST_CALLERS => {
                socket.set_nonblocking(true)?;
                tell(&socket, &format!("{summary}\n"));
                self.callers.push((socket, false));
            }
            Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => return Err(cause),
            _ => {}
        }
        self.callers.retain_mut(|(socket, asked)| match socket.read(&mut [0]) {
            Ok(count) => {
                *asked = count > 0;
                *asked
            }
            Err(cause) => cause.kind() == io::ErrorKind::WouldBlock,
        });
        Ok(self.callers.iter().any(|(_, asked)| *asked))
    }

    pub fn answer(&mut self, report: &str) {
        self.callers.extract_if(.., |(_, asked)| *asked).for_each(|(socket, _)| tell(&socket, report));
    }
}

/// A report is far shorter than a socket's buffer, and a caller that has gone needs none.
fn tell(socket: &UnixStream, text: &str) {
    let _ = send(socket, text.as_bytes(), SendFlags::NOSIGNAL);
}

/// The user's launchers on this host, by process id, with the name of each one's socket.
fn launchers() -> Result<Vec<(u32, String)>> {
    let table = std::fs::read("/proc/net/unix").or_fail(ErrorClass::Other, "cannot read /proc/net/unix")?;
    let launcher = |line: &str| {
        let name = line.rsplit_once(" @")?.1;
        Some((name.strip_prefix(&prefix())?.split_once('-')?.0.parse().ok()?, name.to_owned()))
    };
    let mut found: Vec<_> = String::from_utf8_lossy(&table).lines().filter_map(launcher).collect();
    found.sort();
    found.dedup();
    Ok(found)
}

/// Gives nothing for a job that has just ended, or a socket that is another user's.
fn call(name: &str, wants_report: bool) -> Option<String> {
    let mut socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok().filter(is_own)?;
    socket.set_read_timeout(Some(if wants_report { PATIENCE } else { PATIENCE / 5 })).ok()?;
    if wants_report { socket.write_all(&[MORE]) } else { socket.shutdown(std::net::Shutdown::Write) }.ok()?;
    let mut text = String::new();
    match socket.read_to_string(&mut text) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
            Some("its mpiexec is stopped, or does not answer".into())
        }
        _ => Some(text.trim_end().to_owned()).filter(|text| !text.is_empty()),
    }
}

/// What `rampion ps` prints.
pub fn ps(arguments: &[OsString]) -> Result<String> {
    let wanted = match arguments {
        [] => None,
        [job] if let Some(job) = job.to_str().and_then(|job| job.parse::<u32>().ok()) => Some(job),
        _ => return Err(error!(Arg, "ps takes nothing, or the number of one job that it lists, not {arguments:?}")),
    };
    let chosen = launchers()?.into_iter().filter(|(pid, _)| wanted.is_none_or(|job| job == *pid));
    let entries = chosen.filter_map(|(pid, name)| Some(format!("job {pid}: {}\n", call(&name, wanted.is_some())?)));
    match (entries.collect::<String>(), wanted) {
        (text, _) if !text.is_empty() => Ok(text),
        (_, None) => Ok("None of your jobs has its mpiexec on this host.\n".to_owned()),
        (_, Some(job)) => Err(error!(Arg, "you have no job {job} on this host; `rampion ps` lists them")),
    }
}
