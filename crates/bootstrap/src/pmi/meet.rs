//! Two ways for the ranks of a machine to come by the same files, when no agent hands them out.
//!
//! A rank that cannot take part gets files of its own, and so becomes a host of its own.

use std::fs::OpenOptions;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::Duration;

use blake3::Hash;
use rampion_base::{ErrorClass, OrFail, Result, settings};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer};
use rustix::net::{SendAncillaryMessage, SendFlags, Shutdown, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::getuid;

/// A rank's queues and buffers take about half of this. Touching a page that a full tmpfs cannot give is fatal.
const ROOM_PER_RANK: u64 = 8 << 20;

/// The host's memory, and its board.
pub type Files = [OwnedFd; 2];

pub fn own_files() -> Result<Files> {
    Ok([crate::new_host_memory()?, crate::new_host_memory()?])
}

/// Known only to the job's ranks on one machine. Names derived from it tell nothing of the proof or of each other.
#[derive(Clone, Copy)]
pub struct Secret(Hash);

impl Secret {
    pub fn new(key: &[u8; 32], machine: &str) -> Self {
        Self(blake3::keyed_hash(key, machine.as_bytes()))
    }

    fn derive(&self, purpose: &str) -> Hash {
        blake3::keyed_hash(self.0.as_bytes(), purpose.as_bytes())
    }

    fn name(&self, purpose: &str) -> String {
        format!("rampion-{:.32}", self.derive(purpose).to_hex())
    }

    fn address(&self) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(self.name("socket").as_bytes())?)
    }
}

/// Keeps a meeting open. Drop it after a fence, when every rank has come.
pub enum Door {
    None,
    Socket { socket: Arc<OwnedFd>, closing: Arc<AtomicBool>, server: Option<JoinHandle<()>> },
    Paths([PathBuf; 2]),
}

impl Drop for Door {
    fn drop(&mut self) {
        match self {
            Self::None => (),
            Self::Socket { socket, closing, server } => {
                closing.store(true, SeqCst);
                if net::shutdown(socket, Shutdown::Both).is_ok() {
                    server.take().map(JoinHandle::join);
                }
            }
            // All but the first rank to get here find them gone.
            Self::Paths(paths) => paths.iter().for_each(|path| drop(std::fs::remove_file(path))),
        }
    }
}

/// The first rank to bind the machine's abstract socket makes the files, and passes them to the others.
pub fn by_socket(secret: Secret) -> Result<(Files, Door)> {
    let failed = "cannot share memory with this host's other ranks";
    let (socket, address) = (datagram_socket().or_fail(ErrorClass::Other, failed)?, secret.address());
    let address = address.or_fail(ErrorClass::Other, failed)?;
    if net::bind(&socket, &address).is_err() {
        return Ok((request(&socket, &address, secret.derive("proof")).or_else(|_| own_files())?, Door::None));
    }
    let files = own_files()?;
    let copies = [&files[0], &files[1]].map(|file| file.try_clone().or_fail(ErrorClass::Other, failed));
    let ([memory, board], socket, closing) = (copies, Arc::new(socket), Arc::new(AtomicBool::new(false)));
    let (copies, listener, closed) = ([memory?, board?], socket.clone(), closing.clone());
    let server = std::thread::Builder::new().spawn(move || {
        while !closed.load(SeqCst) {
            // A request that fails is the sender's problem.
            let _ = answer(&listener, secret.derive("proof"), &copies);
        }
    });
    Ok((files, Door::Socket { socket, closing, server: Some(server.or_fail(ErrorClass::Other, failed)?) }))
}

/// Datagrams leave a stranger no connection to hold open. Asking for credentials also gives the sender an address.
fn datagram_socket() -> io::Result<OwnedFd> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    net::sockopt::set_socket_passcred(&socket, true)?;
    Ok(socket)
}

struct Datagram {
    bytes: Vec<u8>,
    sender: Option<SocketAddrAny>,
    same_user: bool,
    files: Vec<OwnedFd>,
}

fn receive(socket: &OwnedFd) -> io::Result<Datagram> {
    let (mut bytes, mut space) =
        ([0; 64], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1), ScmRights(2))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let into = &mut [IoSliceMut::new(&mut bytes)];
    let got = retry_on_intr(|| net::recvmsg(socket, into, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let mut datagram =
        Datagram { bytes: bytes[..got.bytes].to_vec(), sender: got.address, same_user: false, files: Vec::new() };
    for message in control.drain() {
        match message {
            RecvAncillaryMessage::ScmCredentials(credentials) => datagram.same_user = credentials.uid == getuid(),
            RecvAncillaryMessage::ScmRights(files) => datagram.files.extend(files),
            _ => (),
        }
    }
    Ok(datagram)
}

fn answer(socket: &OwnedFd, proof: Hash, files: &Files) -> io::Result<()> {
    let request = receive(socket)?;
    // Hashes compare in constant time.
    let sender = request.sender.filter(|_| proof == request.bytes[..]).ok_or(Errno::ACCESS)?;
    let (files, mut space) =
        (files.each_ref().map(AsFd::as_fd), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    if request.same_user {
        control.push(SendAncillaryMessage::ScmRights(&files));
    }
    retry_on_intr(|| net::sendmsg_addr(socket, &sender, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

fn request(socket: &OwnedFd, address: &SocketAddrUnix, proof: Hash) -> io::Result<Files> {
    let patience = Duration::from_secs(settings::get().start_timeout.max(1).into());
    net::sockopt::set_socket_timeout(socket, net::sockopt::Timeout::Recv, Some(patience))?;
    net::connect(socket, address)?;
    retry_on_intr(|| net::send(socket, proof.as_bytes(), SendFlags::NOSIGNAL))?;
    let answer = receive(socket)?;
    Ok(answer.files.try_into().ok().filter(|_| answer.same_user).ok_or(Errno::ACCESS)?)
}

/// For ranks in different network namespaces: files in a directory that they may have in common.
pub fn by_directory(secret: Secret, directory: &Path, ranks: usize) -> Result<(Files, Door)> {
    // Only tmpfs takes a file as large and sparse as a memfd, and never belongs to another machine as well.
    let suits = rustix::fs::statfs(directory).is_ok_and(|system| {
        let free = system.f_bavail.saturating_mul(system.f_bsize as u64);
        system.f_type == libc::TMPFS_MAGIC && (system.f_blocks == 0 || free >= ROOM_PER_RANK * ranks as u64)
    });
    if !suits {
        return Ok((own_files()?, Door::None));
    }
    let paths = ["memory", "board"].map(|purpose| directory.join(secret.name(purpose)));
    let (opened, door) = (paths.each_ref().map(|path| open_private(path)), Door::Paths(paths));
    match opened {
        [Some(memory), Some(board)] => Ok(([memory, board], door)),
        _ => Ok((own_files()?, door)),
    }
}

fn open_private(path: &Path) -> Option<OwnedFd> {
    let mut options = OpenOptions::new();
    let file =
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path).ok()?;
    file.metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw()).then(|| file.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inode(files: &Files) -> u64 {
        rustix::fs::fstat(&files[0]).unwrap().st_ino
    }

    #[test]
    fn only_the_proof_is_answered() {
        let secret = Secret::new(&crate::random().unwrap(), "here");
        let (first, _door) = by_socket(secret).unwrap();
        let stranger = datagram_socket().unwrap();
        net::connect(&stranger, &secret.address().unwrap()).unwrap();
        let proof = secret.derive("proof");
        for wrong in [&[][..], &[0; 32], &proof.as_bytes()[..31], &[*proof.as_bytes(); 9].concat()] {
            net::send(&stranger, wrong, SendFlags::empty()).unwrap();
        }
        // Requests are served in order, so by now the stranger's have been.
        assert_eq!(inode(&by_socket(secret).unwrap().0), inode(&first));
        assert_eq!(net::recv(&stranger, &mut [0], RecvFlags::DONTWAIT).unwrap_err(), Errno::AGAIN);
    }
}
