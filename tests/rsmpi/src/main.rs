use mpi::{collective::SystemOperation, traits::*};

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let mut ranks = 0;
    world.all_reduce_into(&1, &mut ranks, SystemOperation::sum());
    assert_eq!(ranks, world.size());
    let next = world.process_at_rank((world.rank() + 1) % ranks);
    let (got, status): (i32, _) = mpi::point_to_point::send_receive(&world.rank(), &next, &world.any_process());
    assert_eq!(got, status.source_rank());
}
