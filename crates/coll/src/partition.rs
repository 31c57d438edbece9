//! Dividing a team by the colours that its ranks choose.

use crate::{Call, Members};
use bytemuck::{Pod, Zeroable};
use rampion_base::Result;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Wish {
    colour: u64,
    key: i64,
}

impl Call {
    /// The targets that gave this colour, in the order of their keys and then of their ranks.
    ///
    /// Cost: an allgather of 16 bytes a rank, which are freed at the end.
    pub async fn like_minded(self, colour: u64, key: i32) -> Result<Members> {
        let team = self.team.clone();
        let wishes = self.allgather_value(Wish { colour, key: key.into() }).await?;
        let mut chosen: Vec<usize> = (0..wishes.len()).filter(|&rank| wishes[rank].colour == colour).collect();
        chosen.sort_by_key(|&rank| wishes[rank].key);
        Ok(chosen.into_iter().map(|rank| team.targets().peer(rank)).collect())
    }
}
