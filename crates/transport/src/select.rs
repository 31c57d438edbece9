//! Opens the transports that a job needs.

use crate::shm::Shm;
use crate::{Peer, Transports};
use rampion_base::{Result, ensure};
use rampion_bootstrap::Job;

impl Transports {
    pub fn open(job: &mut Job) -> Result<Self> {
        let me = Peer(job.rank());
        if job.size() == 1 {
            return Ok(Self::new(me, Shm::alone(me, false)?, Vec::new()));
        }
        ensure!(job.hosts().count() == 1, Other, "no transport joins this job's hosts");
        if let Some(agent) = job.agent_pid() {
            rampion_os::cross_memory::admit_descendants_of(agent);
        }
        let peers = (0..job.size()).map(Peer).collect();
        let shm = Shm::open(job.host_memory()?, peers, me.0 as usize, job.crowded())?;
        Ok(Self::new(me, shm, Vec::new()).sharing(job.hosts().clone()))
    }
}
