//! The cases of `api.c`, through the Rust API.

use rampion::op::Sum;
use rampion::{Comm, Result};
use std::time::Instant;

const TRIALS: usize = 15;

/// Prints the median time of a call.
fn time(world: &Comm, name: &str, bytes: usize, mut call: impl FnMut() -> Result) -> Result {
    let (calls, mut trials) = (40_000_000 / (bytes + 2000) + 10, [0.0; TRIALS]);
    for trial in &mut trials {
        world.barrier()?;
        let start = Instant::now();
        for _ in 0..calls {
            call()?;
        }
        *trial = start.elapsed().as_secs_f64() / calls as f64;
    }
    trials.sort_by(f64::total_cmp);
    if world.rank() == 0 {
        println!("{name}/{bytes} {:.1}", trials[TRIALS / 2] * 1e9);
    }
    Ok(())
}

fn main() {
    rampion::run(|world| {
        let (rank, other) = (world.rank(), world.rank() ^ 1);
        for count in [1, 128, 8192, 524_288] {
            let (data, mut room, bytes) = (vec![1.0; count], vec![2.0f64; count], 8 * count);
            time(world, "round-trip", bytes, || match rank % 2 {
                0 => world.send(&data, other, 0).and_then(|()| world.recv(&mut room, other, 0).map(drop)),
                _ => world.recv(&mut room, other, 0).and_then(|_| world.send(&data, other, 0)),
            })?;
            time(world, "exchange", bytes, || {
                world.scope(|scope| {
                    scope.irecv(&mut room, other, 0)?;
                    scope.isend(&data, other, 0).map(drop)
                })
            })?;
            time(world, "allreduce", bytes, || world.allreduce(&data, &mut room, Sum))?;
        }
        Ok(())
    });
}
