use crate::{Particle, particle, refused};
use rampion::op::{self, BitXor, Max, Product, Sum};
use rampion::{Any, ErrorClass, Uneven};

#[test]
fn data_moves() {
    for size in [1, 3] {
        rampion::test(size, |world| {
            let (rank, root, all) = (world.rank(), size - 1, (0..size).map(particle).collect::<Vec<_>>());
            assert_eq!(world.gather_value(particle(rank), root)?, all[..if rank == root { size } else { 0 }]);
            let mut room = vec![Particle::default(); size];
            world.alltoall(&all, &mut room)?;
            assert_eq!(room, vec![particle(rank); size]);

            let counts: Vec<_> = (0..size).collect();
            let steps =
                Uneven::new(counts.iter().flat_map(|&rank| vec![particle(rank); rank]).collect::<Vec<_>>(), counts);
            let (mut mine, mut back) = (vec![Particle::default(); rank], Uneven::zeroed(steps.counts.clone())?);
            world.scatter(&steps, &mut mine, root)?;
            world.gather(&mine, &mut back, root)?;
            assert!(mine == vec![particle(rank); rank] && (rank != root || back == steps));
            assert_eq!(world.alltoall_vec(&steps)?.data, vec![particle(rank); rank * size]);
            Ok(())
        });
    }
}

#[test]
fn data_is_combined() {
    rampion::test(3, |world| {
        let (rank, mut one) = (world.rank(), 0usize);
        world.reduce(&(rank + 2), &mut one, Product, 1)?;
        assert_eq!(one, if rank == 1 { 24 } else { 0 });
        world.scan(&(1usize << rank), &mut one, BitXor)?;
        assert_eq!(one, (2 << rank) - 1);
        world.reduce_scatter(&[rank, 10, 20], &mut one, Sum)?;
        assert_eq!(one, [3, 30, 60][rank]);
        assert_eq!(world.allreduce_value([rank as f32, -1.0], Max)?, [2.0, -1.0]);
        assert_eq!(world.allreduce_value(1i128 << 100, Sum)?, 3 << 100);
        assert_eq!((world.all(rank < 2)?, world.all(true)?, world.any(false)?), (false, true, false));

        // Joining digits does not commute.
        let mut digits = vec![(rank as u64 + 1, 10u32); 30_000];
        world.allreduce_in_place(&mut digits, |a: (u64, u32), b: (u64, u32)| (a.0 * b.1 as u64 + b.0, a.1 * b.1))?;
        assert!(digits.iter().all(|&joined| joined == (123, 1000)));
        let heavier = op::commutative(|a: Particle, b| if a.kind > b.kind { a } else { b });
        assert_eq!(world.allreduce_value(particle(rank), heavier)?, particle(2));
        Ok(())
    });
}

#[test]
fn requests_give_what_blocking_calls_give() {
    rampion::test(3, |world| {
        let (rank, ring) = (world.rank(), world.grid([0], [true])?);
        let (left, right) = ((rank + 2) % 3, (rank + 1) % 3);
        let mut got = ([0; 3], 0usize, [0; 3], [0; 3], 0usize, 0usize, 0usize, 0usize, rank);
        world.scope(|scope| {
            scope.igather(rank, &mut got.0, 0)?;
            scope.iscatter([4, 5, 6], &mut got.1, 0)?;
            scope.iallgather(rank, &mut got.2)?;
            scope.ialltoall([rank, rank + 10, rank + 20], &mut got.3)?;
            scope.ireduce(rank, &mut got.4, Sum, 0)?;
            scope.iscan(rank, &mut got.5, Sum)?;
            scope.iexscan(7usize, &mut got.6, Sum)?;
            scope.ireduce_scatter([1, 2, 3], &mut got.7, Sum)?;
            scope.ibcast(&mut got.8, 2)?;
            scope.ibarrier().map(drop)
        })?;
        let (gathered, reduced) = if rank == 0 { ([0, 1, 2], 3) } else { ([0; 3], 0) };
        let swapped = [0, 1, 2].map(|from| from + 10 * rank);
        assert_eq!(got, (gathered, 4 + rank, [0, 1, 2], swapped, reduced, [0, 1, 3][rank], 7 * rank, 3 + 3 * rank, 2));
        assert_eq!(world.iallreduce(rank, rank, Sum)?.wait()?, (rank, 3));
        assert_eq!(ring.ineighbour_allgather(rank, [0; 2])?.wait()?.1, [left, right]);
        assert_eq!(ring.ineighbour_alltoall([rank, rank + 10], [0; 2])?.wait()?.1, [left + 10, right]);
        Ok(())
    });
}

#[test]
fn buffers_of_the_wrong_length_are_refused() {
    for size in [1, 2] {
        rampion::test(size, |world| {
            // Every rank makes the same mistake, each time on a new communicator.
            let (long, mut short, mut blocks) = (vec![1u64; 64 * size], [0u64], vec![0u64; size]);
            assert!(world.dup()?.allreduce(&long, &mut short, Sum).is_err());
            assert!(world.dup()?.allreduce(&short, &mut long.clone(), Sum).is_err());
            assert!(world.dup()?.scan(&long, &mut short, Sum).is_err());
            assert!(world.dup()?.allgather(&long, &mut blocks).is_err());
            assert!(world.dup()?.alltoall(&long, &mut blocks).is_err());
            assert!(world.dup()?.reduce(&long, &mut short, Sum, world.rank()).is_err());
            refused(world.reduce_scatter(&long, &mut short, Sum), ErrorClass::Count, "its room has 8");
            let mut uneven = Uneven::new(&mut short, vec![usize::MAX; size]);
            refused(world.allgather(&1u64, &mut uneven), ErrorClass::Count, "the buffer has 1 items");
            refused(world.allgather(&1, &mut Uneven::new([0; 3], [1; 3])), ErrorClass::Count, "3 counts");
            refused(world.bcast(&mut 1, 2), ErrorClass::Root, "root is 2");
            if size == 2 {
                refused(world.allgather(&1, &mut [0; 3]), ErrorClass::Count, "2 equal blocks");
            }
            Ok(())
        });
    }
}

#[test]
fn ranks_are_arranged() {
    rampion::test(4, |world| {
        let (rank, grid) = (world.rank(), world.grid([2, 0], [false, true])?);
        assert_eq!(grid.rank_at([1, 3])?, 3);
        assert_eq!(grid.sub::<1>([true, false])?.allgather_value(rank)?, [rank % 2, rank % 2 + 2]);
        refused(grid.sub::<2>([true, false]), ErrorClass::Dims, "marks 1");
        assert!(world.grid([3], [false]).is_err());
        assert_eq!(world.split_by_host()?.size(), 4);
        let (all, odd) = (world.group(), world.group().include(&[3, 1])?);
        assert_eq!(all.translate(&[0, 1, 3], &odd)?, [None, Some(1), Some(0)]);
        assert_eq!([all.difference(&odd).size(), odd.union(&all).size(), all.intersection(&odd).size()], [2, 4, 2]);
        Ok(())
    });
}

/// The address of an empty slice of bytes is that of `MPI_IN_PLACE`.
#[test]
fn buffers_may_be_empty() {
    rampion::test(2, |world| {
        let (nothing, mut room) = (Vec::<u8>::new(), Vec::new());
        world.sendrecv(&nothing, 1 - world.rank(), &mut room, Any, 0)?;
        world.bcast(&mut room, 0)?;
        world.allreduce(&nothing, &mut room, Sum)?;
        world.reduce_scatter(&nothing, &mut room, Sum)?;
        world.alltoall(&nothing, &mut room)?;
        assert_eq!(world.allgather_objects(&())?, [(), ()]);

        let mut mine = vec![Particle::default(); 2 * world.rank()];
        let data = Uneven::new([particle(world.rank()), particle(5)], [0, 2]);
        world.reduce_scatter(&data, &mut mine, |left, _| left)?;
        assert_eq!(mine, [particle(0), particle(5)][..2 * world.rank()]);
        Ok(())
    });
}

#[test]
fn neighbours_need_not_be_mutual_and_colours_may_be_large() {
    rampion::test(3, |world| {
        let rank = world.rank();
        let (sources, dests): (&[_], &[_]) = if rank == 0 { (&[1, 2], &[]) } else { (&[], &[0]) };
        let (star, mut heard) = (world.graph(sources, dests)?, Uneven::zeroed(sources.to_vec())?);
        star.neighbour_allgather(&vec![rank; rank], &mut heard)?;
        assert_eq!(heard.data, [1, 2, 2][..if rank == 0 { 3 } else { 0 }]);
        assert_eq!(world.split((rank / 2) << 40, 0)?.size(), [2, 2, 1][rank]);
        Ok(())
    });
}
