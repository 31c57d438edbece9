//! The cases of `api.c`, through the `mpi` crate.

#[path = "../../src/timing.rs"]
mod timing;

use mpi::{collective::SystemOperation, request, traits::*};
use timing::{COUNTS, time};

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, other, barrier) = (world.rank() as usize, world.process_at_rank(world.rank() ^ 1), || world.barrier());
    for count in COUNTS {
        let (data, mut room) = (vec![1.0; count], vec![2.0f64; count]);
        time("round-trip", count, rank, barrier, || {
            if rank % 2 == 0 {
                other.send_with_tag(&data[..], 0);
            }
            other.receive_into_with_tag(&mut room[..], 0);
            if rank % 2 == 1 {
                other.send_with_tag(&data[..], 0);
            }
        });
        time("exchange", count, rank, barrier, || {
            request::scope(|scope| {
                let receiving = other.immediate_receive_into_with_tag(scope, &mut room[..], 0);
                let sending = other.immediate_send_with_tag(scope, &data[..], 0);
                receiving.wait_without_status();
                sending.wait_without_status();
            });
        });
        time("allreduce", count, rank, barrier, || {
            world.all_reduce_into(&data[..], &mut room[..], SystemOperation::sum());
        });
    }
}
