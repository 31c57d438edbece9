//! Version 1 of PMI, spoken over a socket. Hydra, Flux and Slurm's `pmi2` plugin all serve it.
//!
//! A request is a line of `name=value` words, and so is its answer.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use rampion_base::{Error, ErrorClass, OrFail, Result, ensure, error};
use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::SendFlags;

use super::detect::Variables;
use super::exit::at_exit;
use super::{Place, Store};

const LOST: &str = "lost the connection to the launcher";
/// Slurm reads no longer a request, whatever it says about the length of values.
const LONGEST_REQUEST: usize = 1023;
const LONGEST_ANSWER: u64 = 64 << 10;
/// Room for a request's words and its key.
const OVERHEAD: usize = 100;
/// A value starts with its length, and is cut into pieces of hexadecimal digits.
const LENGTH_BYTES: usize = 4;

/// Takes over the socket that `PMI_FD` names.
pub fn inherit(descriptor: RawFd, variables: &Variables) -> Result<(Arc<dyn Store>, Place)> {
    let (rank, size) = (variables.number("PMI_RANK")?, variables.number("PMI_SIZE")?);
    // SAFETY: the descriptor is an open socket, which the launcher left for the MPI library alone.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC).or_fail(ErrorClass::Other, LOST)?;
    keep(Wire::greet(Line::new(socket)?, rank, size)?)
}

/// Connects to the address in `PMI_PORT`.
pub fn dial(address: &str, id: &str) -> Result<(Arc<dyn Store>, Place)> {
    let socket = TcpStream::connect(address)
        .or_fail(ErrorClass::Other, format_args!("cannot reach the launcher at PMI_PORT={address}"))?;
    let line = Line::new(socket.into())?;
    line.ask(&format!("cmd=initack pmiid={id}"), "initack")?;
    let size = line.receive("set")?.number("size")?;
    let rank = line.receive("set")?.number("rank")?;
    line.receive("set")?;
    keep(Wire::greet(line, rank, size)?)
}

/// A goodbye is final, but MPI may start again after it finishes. So the goodbye waits until the process exits.
fn keep((wire, place): (Wire, Place)) -> Result<(Arc<dyn Store>, Place)> {
    let wire = Arc::new(wire);
    let kept = wire.clone();
    at_exit(move || {
        if !kept.active.load(Relaxed) {
            // The process is ending whatever the answer.
            let _ = kept.line.ask("cmd=finalize", "finalize_ack");
        }
    });
    Ok((wire, place))
}

#[derive(Debug)]
struct Answer(String);

impl Answer {
    fn parse(bytes: Vec<u8>, command: &str) -> Result<Self> {
        ensure!(!bytes.is_empty(), Other, "{LOST}");
        let answer = Self(String::from_utf8_lossy(&bytes).into_owned());
        let succeeded = answer.field("rc").map_or(true, |code| code == "0");
        let sound = bytes.ends_with(b"\n") && answer.field("cmd")? == command && succeeded;
        if sound { Ok(answer) } else { Err(answer.lacks(&format!("a successful {command}"))) }
    }

    fn lacks(&self, wanted: &str) -> Error {
        error!(Other, "the launcher's PMI server sent {:?} in place of {wanted}", format!("{:.120}", self.0.trim_end()))
    }

    fn field(&self, name: &str) -> Result<&str> {
        let value = self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        value.ok_or_else(|| self.lacks(name))
    }

    fn number(&self, name: &str) -> Result<u32> {
        self.field(name)?.parse().map_err(|_| self.lacks(&format!("a number for {name}")))
    }

    fn append_value(&self, to: &mut Vec<u8>) -> Result {
        let bytes = hex::decode(self.field("value")?).ok().filter(|bytes| !bytes.is_empty());
        to.extend(bytes.ok_or_else(|| self.lacks("the value that was put"))?);
        Ok(())
    }
}

#[derive(Debug)]
struct Line {
    /// Apart from the reader, so that one thread can abort while another waits for an answer.
    socket: OwnedFd,
    reader: Mutex<BufReader<File>>,
}

impl Line {
    fn new(socket: OwnedFd) -> Result<Self> {
        rustix::io::ioctl_fionbio(&socket, false).or_fail(ErrorClass::Other, LOST)?;
        let reader = BufReader::new(File::from(socket.try_clone().or_fail(ErrorClass::Other, LOST)?));
        Ok(Self { socket, reader: Mutex::new(reader) })
    }

    fn send(&self, request: &str) -> Result {
        let line = format!("{request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.or_fail(ErrorClass::Other, LOST)?..];
        }
        Ok(())
    }

    fn receive(&self, command: &str) -> Result<Answer> {
        let (mut reader, mut bytes) = (self.reader.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
        reader.by_ref().take(LONGEST_ANSWER).read_until(b'\n', &mut bytes).or_fail(ErrorClass::Other, LOST)?;
        Answer::parse(bytes, command)
    }

    fn ask(&self, request: &str, command: &str) -> Result<Answer> {
        self.send(request)?;
        self.receive(command)
    }
}

#[derive(Debug)]
struct Wire {
    line: Line,
    rank: u32,
    /// The name of the job's store.
    space: String,
    piece_bytes: usize,
    active: AtomicBool,
}

impl Wire {
    fn greet(line: Line, rank: u32, size: u32) -> Result<(Self, Place)> {
        line.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let longest_value = line.ask("cmd=get_maxes", "maxes")?.number("vallen_max")? as usize;
        let space = line.ask("cmd=get_my_kvsname", "my_kvsname")?.field("kvsname")?.to_owned();
        let digits = longest_value.saturating_sub(1).min(LONGEST_REQUEST.saturating_sub(OVERHEAD + space.len()));
        ensure!(digits >= 2, Other, "the launcher's PMI server has no room for values; use Rampion's mpiexec, or PMIx");
        // Both are -1 when unknown.
        let app_number = line.ask("cmd=get_appnum", "appnum")?.number("appnum").unwrap_or(0);
        let universe_size = line.ask("cmd=get_universe_size", "universe_size")?.number("size").unwrap_or(size);
        let wire = Self { line, rank, space, piece_bytes: digits / 2, active: AtomicBool::new(true) };
        Ok((wire, Place { rank, size, app_number, universe_size }))
    }

    /// All ranks share one space of keys.
    fn address(&self, rank: u32, key: &str, piece: usize) -> String {
        format!("kvsname={} key=rampion-{key}-{rank}-{piece}", self.space)
    }
}

impl Store for Wire {
    fn put(&self, key: &str, value: &[u8]) -> Result {
        let length = u32::try_from(value.len()).or_fail(ErrorClass::Other, "a value is too long for PMI")?;
        for (piece, bytes) in [&length.to_le_bytes(), value].concat().chunks(self.piece_bytes).enumerate() {
            let request = format!("cmd=put {} value={}", self.address(self.rank, key, piece), hex::encode(bytes));
            self.line.ask(&request, "put_result")?;
        }
        Ok(())
    }

    fn fence(&self) -> Result {
        self.line.ask("cmd=barrier_in", "barrier_out").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let (mut bytes, mut piece) = (Vec::new(), 0);
        loop {
            let answer = self.line.ask(&format!("cmd=get {}", self.address(rank, key, piece)), "get_result")?;
            answer.append_value(&mut bytes)?;
            if let Some((length, value)) = bytes.split_first_chunk::<LENGTH_BYTES>()
                && let Some(value) = value.get(..u32::from_le_bytes(*length) as usize)
            {
                return Ok(value.to_vec());
            }
            piece += 1;
        }
    }

    fn abort(&self, status: u8) {
        // Exiting without a goodbye is the only other way to say it.
        let _ = self.line.send(&format!("cmd=abort exitcode={status}"));
    }

    fn set_active(&self, active: bool) {
        self.active.store(active, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ANSWERS: &str = "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n\
        cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024\n\
        cmd=my_kvsname kvsname=kvs_1\n\
        cmd=appnum rc=0 appnum=2\n\
        cmd=universe_size size=-1\n\
        cmd=barrier_out\n\
        cmd=get_result rc=0 msg=success value=030000\n\
        cmd=get_result  value=00616263 rc=0 found=TRUE\r\n";

    fn converse(answers: &[u8]) -> Result<(Place, Vec<u8>)> {
        let (client, mut server) = UnixStream::pair().unwrap();
        server.write_all(answers).unwrap();
        server.shutdown(Shutdown::Write).unwrap();
        let (wire, place) = Wire::greet(Line::new(client.into())?, 1, 4)?;
        wire.fence()?;
        Ok((place, wire.get(0, "key")?))
    }

    #[test]
    fn a_value_is_joined_from_its_pieces() {
        let (place, value) = converse(ANSWERS.as_bytes()).unwrap();
        assert_eq!((place.app_number, place.universe_size, &value[..]), (2, 4, &b"abc"[..]));
    }

    #[test]
    fn a_refusal_is_quoted() {
        let answers = ANSWERS.replace("rc=0 msg=success", "rc=-1 msg=no_such_key");
        assert!(converse(answers.as_bytes()).unwrap_err().to_string().contains("msg=no_such_key"));
    }

    #[test]
    fn an_answer_that_is_cut_short_or_endless_is_refused() {
        for length in 0..ANSWERS.len() {
            assert!(converse(&ANSWERS.as_bytes()[..length]).is_err());
        }
        let endless = ANSWERS.replace("kvs_1", &"k".repeat(LONGEST_ANSWER as usize));
        assert!(converse(endless.as_bytes()).unwrap_err().to_string().len() < 300);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn damaged_answers_give_a_value_or_a_one_line_error(
            damage in prop::collection::vec((0..ANSWERS.len(), prop_oneof![any::<u8>(), Just(b'='), Just(b'\n')]), 1..4),
        ) {
            let mut answers = ANSWERS.as_bytes().to_vec();
            damage.into_iter().for_each(|(at, byte)| answers[at] = byte);
            match converse(&answers) {
                Ok((_, value)) => prop_assert!(value.len() <= 3),
                Err(error) => prop_assert!(error.to_string().contains("launcher") && !error.to_string().contains('\n')),
            }
        }
    }
}
