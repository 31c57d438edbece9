//! A job whose ranks all live in the test's thread.

use rampion_datatype::{Buffer, Datatype, Predefined};
use rampion_engine::{Block, Engine};
use rampion_transport::sim::Simulation;

pub struct Job {
    simulation: Simulation,
    pub ranks: Vec<Engine>,
}

impl Job {
    pub fn new(hosts: &[usize], seed: u64) -> Self {
        let (simulation, transports) = Simulation::new(hosts, Some(seed));
        Self { simulation, ranks: transports.into_iter().map(Engine::new).collect() }
    }

    pub fn step(&self, rank: usize) {
        self.simulation.next_round();
        self.ranks[rank].progress();
    }

    /// Runs until nothing has moved for longer than the network ever delays.
    pub fn settle(&self) {
        let mut quiet_rounds = 0;
        while quiet_rounds < 20 {
            self.simulation.next_round();
            let moved = self.ranks.iter().fold(false, |moved, rank| moved | rank.progress());
            quiet_rounds = if moved { 0 } else { quiet_rounds + 1 };
        }
    }
}

/// A zeroed buffer whose bytes lie `stride` apart, in memory that is private or that neighbours can map.
pub struct Memory {
    pub buffer: Buffer,
    _private: Vec<u8>,
    _mapped: Option<Block>,
}

impl Memory {
    pub fn new(engine: &Engine, len: usize, mapped: bool, stride: usize) -> Self {
        let mut private = vec![0; if mapped { 0 } else { len * stride }];
        let mapped = mapped.then(|| engine.neighbours().allocate(len * stride).unwrap());
        let start = mapped.as_ref().map_or(private.as_mut_ptr(), Block::start);
        let spaced = Datatype::resized(Datatype::predefined(Predefined::Byte), 0, stride as isize).unwrap();
        // SAFETY: the memory is kept beside the buffer.
        Self { buffer: unsafe { Buffer::new(start, len, &spaced) }.unwrap(), _private: private, _mapped: mapped }
    }

    pub fn scramble(&mut self, seed: u64) {
        let mut bytes = vec![0; self.buffer.len()];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        // SAFETY: both are as long as `bytes`.
        unsafe { self.buffer.unpack(0, bytes.as_ptr(), bytes.len()) };
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.buffer.len()];
        // SAFETY: both are as long as `bytes`.
        unsafe { self.buffer.pack(0, bytes.as_mut_ptr(), bytes.len()) };
        bytes
    }
}
