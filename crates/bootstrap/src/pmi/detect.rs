//! Tells from the environment which launcher, if any, started this process.

use std::collections::HashMap;
use std::os::fd::RawFd;
use std::os::unix::fs::FileTypeExt;

use rampion_base::{Result, ensure, error};

/// Names the route that an ancestor of this process took, so that a program which a rank starts runs alone.
const TAKEN: &str = "_RAMPION_JOINED";

/// Slurm numbers its batch, external and interactive steps from here.
const SLURM_SPECIAL_STEPS: u32 = 0xffff_fff0;

const USE_MPIEXEC: &str = "Start it with Rampion's mpiexec";

/// Variables that count a launcher's tasks, the least value that means several, and how to make them one job.
const SIGNS_OF_TASKS: &[(&str, u32, &str)] = &[
    ("OMPI_COMM_WORLD_SIZE", 2, "Let the PMIX_* variables reach the program, or start it with Rampion's mpiexec"),
    ("PALS_RANKID", 1, "Use `mpiexec --pmi=pmix`, or start it with Rampion's mpiexec"),
    ("PALS_LOCAL_SIZE", 2, "Use `mpiexec --pmi=pmix`, or start it with Rampion's mpiexec"),
    ("ALPS_APP_PE", 1, USE_MPIEXEC),
    ("JSM_NAMESPACE_SIZE", 2, USE_MPIEXEC),
    ("MV2_COMM_WORLD_SIZE", 2, USE_MPIEXEC),
    ("MPIRUN_NPROCS", 2, USE_MPIEXEC),
    ("FLUX_JOB_SIZE", 2, "Use `flux run -o pmi=simple`"),
    ("SLURM_STEP_NUM_TASKS", 2, "Use `srun --mpi=pmix` or `srun --mpi=pmi2`, or run mpiexec inside the allocation"),
    ("PMI_SIZE", 2, USE_MPIEXEC),
];

/// How to reach the launcher.
#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Descriptor(RawFd),
    Port { address: String, id: String },
    Pmix { namespace: String, rank: String },
}

impl Route {
    fn mark(&self) -> String {
        match self {
            Self::Descriptor(descriptor) => descriptor.to_string(),
            Self::Port { address, id } => format!("{address}/{id}"),
            Self::Pmix { namespace, rank } => format!("{namespace}/{rank}"),
        }
    }

    pub fn hide_from_children(&self) {
        // SAFETY: this races only with a thread that reads the environment during MPI_Init. No program can do that
        // today, because the other MPI libraries and libpmix all set variables there.
        unsafe { std::env::set_var(TAKEN, self.mark()) };
    }
}

#[derive(Debug)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        let text =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(text.collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn number(&self, name: &str) -> Result<u32> {
        let value = self
            .get(name)
            .ok_or_else(|| error!(Other, "the launcher did not set {name}; a wrapper must pass it on"))?;
        value.parse().map_err(|_| error!(Other, "{name} is {value:?}, which is not a number"))
    }

    fn pair(&self, first: &str, second: &str) -> Option<(String, String)> {
        Some((self.get(first)?.to_owned(), self.get(second)?.to_owned()))
    }

    /// `None` means that this process is a job by itself. It is an error to be one of several tasks with no route.
    pub fn route(&self) -> Result<Option<Route>> {
        // One launcher may start another, which passes the outer one's variables on. An open socket is never stale.
        let descriptor = self.get("PMI_FD").map(|_| self.number("PMI_FD")).transpose()?;
        if let Some(descriptor) = descriptor.filter(|descriptor| is_socket(*descriptor)) {
            return Ok(Some(Route::Descriptor(descriptor as RawFd)));
        }
        let port = self.pair("PMI_PORT", "PMI_ID").map(|(address, id)| Route::Port { address, id });
        let pmix = self.pair("PMIX_NAMESPACE", "PMIX_RANK").map(|(namespace, rank)| Route::Pmix { namespace, rank });
        let (route, taken) = (port.or(pmix), self.get(TAKEN));
        if taken.is_some() && (taken == self.get("PMI_FD") || taken == route.as_ref().map(Route::mark).as_deref()) {
            return Ok(None);
        }
        if route.is_none() {
            ensure!(
                descriptor.is_none() || self.get("PMI_SIZE") == Some("1"),
                Other,
                "the launcher's connection, PMI_FD={}, is closed. A wrapper must leave that descriptor open (in Python, \
                 close_fds=False); Rampion's mpiexec and `srun --mpi=pmix` need none",
                descriptor.unwrap_or_default()
            );
            self.ensure_single_task()?;
        }
        Ok(route)
    }

    fn ensure_single_task(&self) -> Result {
        let special_step = self.number("SLURM_STEP_ID").is_ok_and(|step| step >= SLURM_SPECIAL_STEPS);
        // After `srun -n 4 --pty bash`, only the first task's shell reads commands.
        let terminal = self.get("SLURM_PTY_PORT").is_some() && self.get("SLURM_PROCID") == Some("0");
        for &(name, several, fix) in SIGNS_OF_TASKS {
            let Ok(value) = self.number(name) else { continue };
            ensure!(
                value < several || (name.starts_with("SLURM") && (special_step || terminal)),
                Other,
                "this program was started as several tasks ({name}={value}) with no way to find each other. {fix}. \
                 To run each task as a job of its own, unset {name}"
            );
        }
        Ok(())
    }

    pub fn is_slurm_pmi2(&self, route: &Route) -> bool {
        // Hydra's ranks inherit Slurm's variables too.
        matches!(route, Route::Descriptor(_))
            && self.get("SLURM_STEP_ID").is_some()
            && ["MPI_LOCALNRANKS", "FLUX_JOB_ID"].iter().all(|name| self.get(name).is_none())
    }

    /// The launcher's name for this host, which holds inside a container too.
    pub fn host_name(&self, route: &Route) -> String {
        let name = match route {
            Route::Pmix { .. } => self.get("PMIX_HOSTNAME"),
            _ if self.is_slurm_pmi2(route) => self.get("SLURMD_NODENAME"),
            _ => self.get("PMI_HOSTNAME").or(self.get("MPIR_CVAR_CH3_INTERFACE_HOSTNAME")),
        };
        name.map_or_else(crate::host_name, str::to_owned)
    }
}

fn is_socket(descriptor: u32) -> bool {
    std::fs::metadata(format!("/proc/self/fd/{descriptor}")).is_ok_and(|file| file.file_type().is_socket())
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    fn route(variables: &str) -> Result<Option<Route>> {
        let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        Variables(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()).route()
    }

    #[test]
    fn a_lone_program_is_a_singleton() {
        for variables in [
            "",
            "PMI_FD= PMIX_RANK= PMIX_NAMESPACE=",
            "SLURM_JOB_ID=1 SLURM_NTASKS=8 SLURM_PROCID=0",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1",
            "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0 SLURM_PTY_PORT=5",
            "PBS_JOBID=1 PBS_NP=8 NSLOTS=8 LSB_DJOB_NUMPROC=8",
            "PMI_FD=999999 PMI_SIZE=1",
            "PMI_FD=999999 PMI_SIZE=4 _RAMPION_JOINED=999999",
            "PMIX_NAMESPACE=a PMIX_RANK=1 OMPI_COMM_WORLD_SIZE=4 _RAMPION_JOINED=a/1",
        ] {
            assert_eq!(route(variables), Ok(None), "{variables}");
        }
    }

    #[test]
    fn several_tasks_without_a_route_are_told_the_fix() {
        for (variables, fix) in [
            ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", "srun --mpi=pmix"),
            ("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_PTY_PORT=5", "srun --mpi=pmix"),
            ("OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=2", "PMIX_*"),
            ("PMI_SIZE=2 PMI_RANK=0", "Rampion's mpiexec"),
            ("PMI_FD=999999 PMI_SIZE=2", "close_fds=False"),
            ("PMI_FD=three", "not a number"),
            ("PALS_RANKID=1", "--pmi=pmix"),
        ] {
            assert!(route(variables).unwrap_err().to_string().contains(fix), "{variables}");
        }
    }

    #[test]
    fn the_innermost_launcher_is_chosen() {
        let (socket, _other) = std::os::unix::net::UnixStream::pair().unwrap();
        let open = socket.as_raw_fd();
        assert_eq!(route(&format!("PMI_FD={open} PMIX_NAMESPACE=a PMIX_RANK=0")), Ok(Some(Route::Descriptor(open))));
        let pmix = Ok(Some(Route::Pmix { namespace: "a".into(), rank: "0".into() }));
        assert_eq!(route("PMI_FD=999999 PMI_SIZE=2 PMIX_NAMESPACE=a PMIX_RANK=0"), pmix);
        assert_eq!(route("PMIX_NAMESPACE=a PMIX_RANK=0 _RAMPION_JOINED=outer/0"), pmix);
    }
}
