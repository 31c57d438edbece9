//! The cases of `api.c`, through the Rust API.

mod timing;

use rampion::op::Sum;
use timing::{COUNTS, time};

fn main() {
    rampion::run(|world| {
        let (rank, other, barrier) = (world.rank(), world.rank() ^ 1, || world.barrier().unwrap());
        for count in COUNTS {
            let (data, mut room) = (vec![1.0; count], vec![2.0f64; count]);
            time("round-trip", count, rank, barrier, || {
                if rank % 2 == 0 {
                    world.send(&data, other, 0).unwrap();
                }
                world.recv(&mut room, other, 0).unwrap();
                if rank % 2 == 1 {
                    world.send(&data, other, 0).unwrap();
                }
            });
            time("exchange", count, rank, barrier, || {
                let exchanged = world.scope(|scope| {
                    scope.irecv(&mut room, other, 0)?;
                    scope.isend(&data, other, 0).map(drop)
                });
                exchanged.unwrap();
            });
            time("allreduce", count, rank, barrier, || world.allreduce(&data, &mut room, Sum).unwrap());
        }
        Ok(())
    });
}
