use crate::{Particle, particle, refused};
use rampion::{Any, Data, ErrorClass, SharedVec};
use serde::{Deserialize, Serialize};

#[test]
fn structs_travel_in_declared_order_without_padding() {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
    struct Tagged<T>(u8, T);

    rampion::test(2, |world| {
        let many: Vec<_> = (0..20_000).map(|number| Tagged(1, (particle(number), 7u16))).collect();
        if world.rank() == 0 {
            world.send(&particle(3), 1, 0)?;
            world.ssend(&many, 1, 1)?;
        } else {
            let expected = [&[3][..], &3f64.to_ne_bytes(), &0.5f64.to_ne_bytes(), &(-3i16).to_ne_bytes()].concat();
            assert_eq!(world.probe(0, 0)?.count::<Particle>()?, 1);
            assert_eq!(world.recv_vec::<u8>(0, 0)?.0, expected);
            assert!(world.recv_vec::<Tagged<(Particle, u16)>>(Any, Any)?.0 == many);
        }
        Ok(())
    });
}

#[test]
fn bad_messages_and_arguments_are_errors() {
    rampion::test(1, |world| {
        refused(world.send(&1, 1, 0), ErrorClass::Rank, "dest is 1");
        refused(world.send(&1, 1 << 32, 0), ErrorClass::Rank, "has ranks 0 to 0");
        refused(world.send(&1, 0, -1), ErrorClass::Tag, "tag is -1");
        // Each of these is `MPI_ANY_TAG` in some ABI.
        [-1, -2]
            .into_iter()
            .for_each(|tag| refused(world.try_probe(0, tag), ErrorClass::Tag, &format!("tag is {tag}")));
        (0..3).try_for_each(|_| world.send(&[1u8; 5], 0, 0))?;
        refused(world.recv(&mut [0u8; 4], 0, 0), ErrorClass::Truncate, "sent 5 bytes");
        refused(world.recv(&mut [0u16; 4], 0, 0), ErrorClass::Type, "whole number of u16");
        refused(world.recv_vec::<u32>(0, 0), ErrorClass::Type, "whole number of u32");
        assert_eq!(world.try_probe(Any, Any)?, None);
        world.send(&[0u8; 0], 0, 0)?;
        refused(world.recv_value::<u8>(0, 0), ErrorClass::Count, "empty");
        let status = world.sendrecv(&1, None, &mut 2, None, 0)?;
        assert_eq!((status.source, status.count), (None, 0));
        Ok(())
    });
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Stop(bool),
    Say(String),
}

#[test]
fn objects_are_checked() {
    rampion::test(3, |world| {
        let (rank, say) = (world.rank(), |length: usize| Order::Say("x".repeat(length * 5000)));
        world.send(&2u8, rank, 0)?;
        refused(world.recv_object::<bool>(rank, 0), ErrorClass::Type, "is not a bool");
        world.send_object(&(true, 1u8), rank, 0)?;
        refused(world.recv_object::<bool>(rank, 0), ErrorClass::Type, "left over");
        assert_eq!(world.bcast_object((rank == 1).then_some(Order::Stop(true)), 1)?, Order::Stop(true));
        let all = [say(0), say(1), say(2)];
        assert_eq!(world.gather_objects(&say(rank), 2)?, all[..if rank == 2 { 3 } else { 0 }]);
        assert_eq!(world.scatter_objects(&all, 1)?, say(rank));
        assert_eq!(world.alltoall_objects(&all)?, [say(rank), say(rank), say(rank)]);
        Ok(())
    });
}

#[test]
fn shared_vectors_of_any_length_are_buffers() {
    rampion::test(2, |world| {
        let other = 1 - world.rank();
        for len in [0, 1, 200_000] {
            let (mut mine, mut theirs) = (SharedVec::from_fn(len, |at| at + world.rank())?, SharedVec::zeroed(len)?);
            world.sendrecv(&mine, other, &mut theirs, other, 0)?;
            world.sendrecv_in_place(&mut mine, other, other, 0)?;
            assert!(theirs.iter().copied().eq(other..len + other) && *mine == *theirs);
        }
        Ok(())
    });
}

#[test]
fn threads_share_and_drop_communicators() {
    rampion::test(2, |world| {
        let (other, comms) = (1 - world.rank(), [world.dup()?, world.dup()?, world.dup()?]);
        std::thread::scope(|threads| {
            for (tag, own) in (0..).zip(comms) {
                threads.spawn(move || {
                    for round in 0..100 {
                        let mut theirs = 0;
                        world.clone().sendrecv(&(round + tag), other, &mut theirs, other, tag).unwrap();
                        assert_eq!(own.allreduce_value(theirs, |a, b| a + b).unwrap(), 2 * (round + tag));
                    }
                });
            }
        });
        Ok(())
    });
}
