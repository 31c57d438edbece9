//! Splitting a communicator by the hardware that its ranks share.

use crate::hardware::{Placement, parse_resource, resource_name};
use crate::{Comm, Info};
use rampion_base::Result;
use rampion_os::topology::Level;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
}

const RESOURCE: &str = "mpi_hw_resource_type";
const SHARED_MEMORY: &str = "mpi_shared_memory";

impl Comm {
    pub fn split_type(&self, kind: Option<SplitType>, key: i32, info: Option<&Info>) -> Result<Option<Rc<Self>>> {
        let hint = |key| info.and_then(|info| info.get(key));
        let (resource, colour) = match (kind, hint(RESOURCE)) {
            (Some(SplitType::Shared), _) => (None, Some(self.host_colour())),
            (Some(SplitType::HardwareUnguided), _) => {
                self.require_intra()?;
                // Those that passed MPI_UNDEFINED make this split too, and no more.
                let Some(willing) = self.split(Some(0), 0)? else { return Ok(None) };
                return willing.split_at_first_difference(key, info);
            }
            (Some(_), Some(resource)) => {
                let colour = match parse_resource(&resource) {
                    Some(level) => self.colour_at(&Placement::read()?, level),
                    None => (resource.trim() == SHARED_MEMORY).then(|| self.host_colour()),
                };
                (Some(resource), colour)
            }
            (Some(SplitType::ResourceGuided), None) => match hint("mpi_pset_name").as_deref().map(str::trim) {
                Some(name) if name.eq_ignore_ascii_case("mpi://WORLD") => (None, Some(0)),
                Some(name) if name.eq_ignore_ascii_case("mpi://SELF") => (None, Some(self.rank() as u64)),
                _ => (None, None),
            },
            _ => (None, None),
        };
        let part = self.split(colour, key)?;
        if let (Some(part), Some(info)) = (&part, info) {
            part.set_info(info);
            resource.iter().for_each(|resource| part.hints.set(RESOURCE, resource));
        }
        Ok(part)
    }

    /// The same number in all the ranks, of either group, that share memory with this one, and in no other.
    fn host_colour(&self) -> u64 {
        let neighbours = self.engine.neighbours();
        let everyone =
            self.team.members().iter().chain(self.team.remote().into_iter().flat_map(|remote| remote.iter()));
        everyone.filter(|&peer| neighbours.find(peer).is_some()).map(|peer| u64::from(peer.0)).min().unwrap_or(0)
    }

    fn colour_at(&self, placement: &Placement, level: Level) -> Option<u64> {
        placement.instance(level).map(|instance| (instance as u64) << 32 | self.host_colour())
    }

    /// Splits at the largest kind of resource that the ranks do not all share, and names it in `info`.
    fn split_at_first_difference(&self, key: i32, info: Option<&Info>) -> Result<Option<Rc<Self>>> {
        const NONE: u64 = u64::MAX;
        let placement = Placement::read()?;
        let mut ours = [self.host_colour(); 1 + Level::ALL.len()];
        ours[1..].copy_from_slice(&Level::ALL.map(|level| self.colour_at(&placement, level).unwrap_or(NONE)));
        let all = self.engine.block_on(self.team.call().allgather_value(ours))?;
        let differs = |depth: &usize| all.iter().any(|theirs| theirs[*depth] != ours[*depth]);
        let Some(depth) = (0..ours.len()).find(differs) else { return Ok(None) };
        let part = self.split(Some(ours[depth]).filter(|&colour| colour != NONE), key)?;
        let name = depth.checked_sub(1).map_or(SHARED_MEMORY.to_owned(), |level| resource_name(Level::ALL[level]));
        if let (Some(_), Some(info)) = (&part, info) {
            info.set(RESOURCE, &name);
        }
        Ok(part.inspect(|part| part.hints.set(RESOURCE, &name)))
    }
}
