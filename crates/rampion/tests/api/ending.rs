//! How jobs end. Mostly one rank fails while another waits for it.

#[test]
#[should_panic(expected = "the mesh is upside down")]
fn an_error_ends_the_job() {
    rampion::test(
        2,
        |world| if world.rank() == 1 { Err("the mesh is upside down".into()) } else { Ok(world.barrier()?) },
    );
}

#[test]
#[should_panic(expected = "the program panicked: rank 1 gives up")]
fn a_panic_ends_the_job() {
    rampion::test(2, |world| {
        assert!(world.rank() == 0, "rank {} gives up", world.rank());
        Ok(world.barrier()?)
    });
}

#[test]
#[should_panic(expected = "a reduction's closure panicked: no sum")]
fn a_panic_in_a_reduction_ends_the_job() {
    rampion::test(2, |world| Ok(world.allreduce_value(1, |_, _| panic!("no sum")).map(drop)?));
}

#[test]
#[should_panic(expected = "a scope with operations under way panicked")]
fn a_panic_that_would_free_a_buffer_in_use_ends_the_job() {
    rampion::test(2, |world| {
        let mut data = [0; 4];
        if world.rank() == 1 {
            world.scope(|scope| scope.ibcast(&mut data, 0).map(|_| panic!("too soon")))?;
        }
        Ok(world.recv(&mut data, 1, 0).map(drop)?)
    });
}

#[test]
#[should_panic(expected = "MPI has been finalized")]
fn nothing_is_sent_after_the_end() {
    rampion::test(1, |world| Ok(rampion::finalize().and_then(|()| world.send(&1, 0, 0))?));
}

#[test]
#[should_panic(expected = "everything was dropped")]
fn values_may_outlive_mpi() {
    rampion::test(1, |world| {
        let (vector, group) = (rampion::SharedVec::from_slice(&[7u8; 100_000])?, world.group());
        let rest = (world.dup()?, rampion::Window::<u8>::new(world, 8)?, world.irecv(vec![0u8; 8], 0, 0)?);
        rampion::finalize()?;
        assert_eq!((vector[99_999], group.size()), (7, 1));
        drop((vector, group, rest));
        Err("everything was dropped".into())
    });
}
