//! Sorts keys that are spread over the ranks. Samples of each rank's keys say where to cut, and one exchange takes every
//! key to the rank that its range belongs to.

use rampion::op::Sum;
use rampion::{Comm, Outcome, Result, Uneven};
use std::hash::{BuildHasher, RandomState};

const KEYS_EACH: usize = 50_000;
const SAMPLES_EACH: usize = 64;

fn main() {
    rampion::launch(4, sort_random_keys);
}

fn sort(world: &Comm, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    keys.sort_unstable();
    let mine: [u64; SAMPLES_EACH] = std::array::from_fn(|index| keys[index * keys.len() / SAMPLES_EACH]);
    let mut samples = world.allgather_value(mine)?.into_flattened();
    samples.sort_unstable();

    let start = |rank| samples.get(rank * SAMPLES_EACH).map_or(keys.len(), |cut| keys.partition_point(|key| key < cut));
    let counts: Vec<_> = (0..world.size()).map(|rank| start(rank + 1) - start(rank)).collect();
    let mut keys = world.alltoall_vec(&Uneven::new(keys, counts))?.data;
    // The stable sort merges the runs that are already in order.
    keys.sort();
    Ok(keys)
}

fn sort_random_keys(world: &Comm) -> Outcome {
    let random = RandomState::new();
    let keys: Vec<_> = (0..KEYS_EACH).map(|index| random.hash_one(index)).collect();
    let checksum =
        |keys: &[u64]| world.allreduce_value(keys.iter().fold(0, |sum: u64, key| sum.wrapping_add(*key)), Sum);
    let (before, sorted) = (checksum(&keys)?, sort(world, keys)?);
    assert_eq!(checksum(&sorted)?, before);

    let ends = world.gather_value([sorted[0], sorted[sorted.len() - 1]], 0)?;
    let shares = world.gather_value(sorted.len(), 0)?;
    if world.rank() == 0 {
        assert!(ends.as_flattened().is_sorted());
        println!("sorted {} keys; the ranks have {shares:?}", shares.iter().sum::<usize>());
    }
    Ok(())
}

#[test]
fn the_keys_end_up_in_order() {
    rampion::test(3, sort_random_keys);
}
