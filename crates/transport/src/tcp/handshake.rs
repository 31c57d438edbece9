//! How the two ends of a new connection prove the listener's key and name each other. Nothing here does I/O.
//!
//! ```text
//! dialer   magic, from, to, nonce, seal ─▶
//!                                       ◀─ nonce, seal    listener
//!          seal ─▶
//!                                       ◀─ verdict
//! ```
//! A seal is a keyed hash of everything before it, so the last two cover both names and both nonces. The first could be
//! a replay. It only spares the listener from answering those who never knew the key.

use super::directory::Name;

pub type Key = [u8; 32];
pub type Nonce = [u8; NONCE];

/// The last byte is the protocol's version.
const MAGIC: &[u8; 8] = b"rampion\x02";
const NONCE: usize = 16;
const SEAL: usize = blake3::OUT_LEN;
const TO: usize = MAGIC.len() + Name::BYTES;

// Where each message ends in the transcript.
const HELLO: usize = TO + Name::BYTES + NONCE + SEAL;
const CHALLENGE: usize = HELLO + NONCE + SEAL;
const PROOF: usize = CHALLENGE + SEAL;
const VERDICT: usize = PROOF + 1;

pub const LONGEST_MESSAGE: usize = HELLO;
pub const ACCEPT: u8 = b'Y';
/// The listener's own connection to the dialer will be used instead.
pub const DECLINE: u8 = b'N';

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    /// The other end is not who it should be.
    Refuse,
    Answer(Vec<u8>),
    /// For a dialer: the listener is genuine. Send this on one connection only.
    Commit(Vec<u8>),
    /// For a listener: the dialer is genuine, and waits for the verdict.
    Introduced(Name),
    Accepted,
    Declined,
}

pub struct Handshake {
    key: Key,
    me: Name,
    nonce: Nonce,
    transcript: Vec<u8>,
    /// Where the message that is being read ends.
    goal: usize,
}

impl Handshake {
    pub fn dial(key: Key, me: Name, to: Name, nonce: Nonce) -> (Self, Vec<u8>) {
        let mut handshake = Self::listen(key, me, nonce);
        let hello = handshake.say(&[&MAGIC[..], &me.to_bytes(), &to.to_bytes(), &nonce].concat(), CHALLENGE);
        (handshake, hello)
    }

    pub fn listen(key: Key, me: Name, nonce: Nonce) -> Self {
        Self { key, me, nonce, transcript: Vec::new(), goal: HELLO }
    }

    /// How many bytes the next `feed` may have. Whatever follows them is not the handshake's.
    pub fn wanted(&self) -> usize {
        self.goal - self.transcript.len()
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Step {
        assert!(bytes.len() <= self.wanted());
        self.transcript.extend(bytes);
        if self.transcript.iter().zip(MAGIC).any(|(got, magic)| got != magic) {
            return Step::Refuse;
        }
        match self.goal {
            _ if self.wanted() > 0 => Step::Wait,
            VERDICT if self.transcript[PROOF] == ACCEPT => Step::Accepted,
            VERDICT if self.transcript[PROOF] == DECLINE => Step::Declined,
            _ if !self.is_sealed() => Step::Refuse,
            HELLO if self.name_at(TO) == self.me => Step::Answer(self.say(&{ self.nonce }, PROOF)),
            CHALLENGE => Step::Commit(self.say(&[], VERDICT)),
            PROOF => Step::Introduced(self.name_at(MAGIC.len())),
            _ => Step::Refuse,
        }
    }

    fn name_at(&self, at: usize) -> Name {
        Name::from_bytes(std::array::from_fn(|index| self.transcript[at + index]))
    }

    /// The comparison takes constant time.
    fn is_sealed(&self) -> bool {
        let parts = self.transcript.split_last_chunk::<SEAL>();
        parts.is_some_and(|(text, seal)| blake3::keyed_hash(&self.key, text) == *seal)
    }

    fn say(&mut self, text: &[u8], next_goal: usize) -> Vec<u8> {
        let start = self.transcript.len();
        self.transcript.extend(text);
        self.transcript.extend(blake3::keyed_hash(&self.key, &self.transcript).as_bytes());
        self.goal = next_goal;
        self.transcript[start..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = [7; 32];

    fn name(rank: u32) -> Name {
        Name { job: [1; 16], rank }
    }

    /// Runs a handshake a byte at a time, with `change` applied to each byte by its place in the transcript.
    fn converse(listener: Handshake, change: impl Fn(usize, u8) -> u8) -> (Step, Vec<u8>) {
        let (dialer, mut message) = Handshake::dial(KEY, name(0), name(1), [2; 16]);
        let (mut ends, mut heard) = ([listener, dialer], Vec::new());
        loop {
            let mut step = Step::Wait;
            for byte in message {
                if step == Step::Wait {
                    heard.push(change(heard.len(), byte));
                    step = ends[0].feed(&heard[heard.len() - 1..]);
                }
            }
            ends.swap(0, 1);
            match step {
                Step::Answer(next) | Step::Commit(next) => message = next,
                last => return (last, heard),
            }
        }
    }

    fn listener() -> Handshake {
        Handshake::listen(KEY, name(1), [3; 16])
    }

    #[test]
    fn only_the_right_listener_answers() {
        assert_eq!(converse(listener(), |_, byte| byte).0, Step::Introduced(name(0)));
        for other in [Handshake::listen([8; 32], name(1), [3; 16]), Handshake::listen(KEY, name(2), [3; 16])] {
            let (step, heard) = converse(other, |_, byte| byte);
            assert_eq!((step, heard.len()), (Step::Refuse, HELLO));
        }
    }

    #[test]
    fn any_changed_byte_is_refused() {
        for place in 0..PROOF {
            assert_eq!(converse(listener(), |at, byte| byte ^ u8::from(at == place)).0, Step::Refuse);
        }
    }

    #[test]
    fn a_recorded_handshake_is_no_use_again() {
        let (_, recorded) = converse(listener(), |_, byte| byte);
        let mut later = Handshake::listen(KEY, name(1), [4; 16]);
        assert!(matches!(later.feed(&recorded[..HELLO]), Step::Answer(_)));
        assert_eq!(later.feed(&recorded[CHALLENGE..]), Step::Refuse);
    }

    #[test]
    fn noise_is_refused() {
        for seed in 0..1000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (genuine, noise) = (random.usize(..PROOF - SEAL), [(); PROOF].map(|()| random.u8(..)));
            assert_eq!(converse(listener(), |at, byte| if at < genuine { byte } else { noise[at] }).0, Step::Refuse);
        }
    }
}
