//! A process that `mpiexec` did not start, and that has started a launcher of its own in order to spawn.
//!
//! It counts as one of the job's ranks: if it ends without finalizing, so do its children, and the other way round.

use std::os::fd::{AsFd, BorrowedFd};

use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_bootstrap::protocol::{Reply, Request};
use rustix::process::getppid;

use super::Supervisor;
use crate::link::Link;
use crate::message::Failure;
use crate::process;

pub struct Client {
    link: Link,
    pid: i32,
    in_mpi: bool,
}

impl Client {
    pub fn on_standard_input() -> Result<Self> {
        let input = std::io::stdin();
        ensure!(rustix::net::getsockname(&input).is_ok(), Arg, "a spawner is started by MPI_Comm_spawn, not by hand");
        let link = input.as_fd().try_clone_to_owned().and_then(|socket| Link::new(socket, None));
        let link = link.or_fail(ErrorClass::Other, "cannot use standard input")?;
        Ok(Self { link, pid: getppid().map_or(0, |pid| pid.as_raw_pid()), in_mpi: true })
    }

    pub fn input(&self) -> BorrowedFd<'_> {
        self.link.input()
    }

    /// It waits for each reply, so its socket has room.
    pub fn reply(&mut self, reply: &Reply) {
        self.link.send(reply);
        self.link.flush();
    }

    pub fn terminate(&self) {
        let is_alive = getppid().is_some_and(|pid| pid.as_raw_pid() == self.pid);
        if self.in_mpi && is_alive {
            process::kill(self.pid, libc::SIGTERM);
        }
    }
}

impl Supervisor {
    pub(super) fn hear_client(&mut self) -> Result {
        let is_open = self.client.as_mut().is_some_and(|client| client.link.fill().is_some());
        while let Some(client) = &mut self.client {
            match client.link.receive()? {
                Some(Request::Place(order)) => self.place(None, order),
                Some(Request::Launch { job, invitation }) => self.launch(job, invitation),
                Some(Request::Finalize) => client.in_mpi = false,
                Some(Request::Resume) => client.in_mpi = true,
                Some(_) => {}
                None => break,
            }
        }
        if self.client.take_if(|_| !is_open).is_some_and(|client| client.in_mpi) {
            // Its own end has been reported by whoever started it.
            self.fail(Failure::new(1, ""));
        }
        self.quit_if_over();
        Ok(())
    }
}
