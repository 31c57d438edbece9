//! Which parts of its host this process is confined to.

use crate::Info;
use rampion_base::{ErrorClass, OrFail, Result, error};
use rampion_os::affinity::Cpus;
use rampion_os::topology::{Level, Topology};

/// The name of a kind of resource, in info keys and values.
pub(crate) fn resource_name(level: Level) -> String {
    format!("rampion://{}", level.name())
}

/// Takes our own names, and hwloc's, which programs written for other MPIs use.
pub(crate) fn parse_resource(name: &str) -> Option<Level> {
    let name = name.trim().to_ascii_lowercase();
    match name.rsplit("://").next()? {
        "socket" => Some(Level::Package),
        "numanode" => Some(Level::Numa),
        "pu" => Some(Level::Thread),
        name => Level::ALL.into_iter().find(|level| level.name() == name),
    }
}

pub(crate) struct Placement {
    host: Topology,
    allowed: Cpus,
}

impl Placement {
    pub fn read() -> Result<Self> {
        const ONLINE: &str = "/sys/devices/system/cpu/online";
        let list = std::fs::read_to_string(ONLINE).or_fail(ErrorClass::Other, format_args!("cannot read {ONLINE}"))?;
        let online = Cpus::parse(&list).ok_or_else(|| error!(Other, "{ONLINE} is not a list of CPUs"))?;
        let allowed = Cpus::allowed().or_fail(ErrorClass::Other, "cannot read this process's affinity")?;
        Ok(Self { host: Topology::of(online), allowed })
    }

    /// The number of the one resource of this kind that the process may run on, unless there are several.
    pub fn instance(&self, level: Level) -> Option<usize> {
        self.host.groups(level).iter().position(|group| self.allowed.iter().all(|cpu| group.contains(cpu)))
    }
}

/// `MPI_Get_hw_resource_info`: for each kind of resource, whether the process is confined to one.
pub fn hardware_resources() -> Result<Info> {
    let placement = Placement::read()?;
    Ok(Level::ALL
        .map(|level| (resource_name(level), placement.instance(level).is_some().to_string()))
        .into_iter()
        .collect())
}
