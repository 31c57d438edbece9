//! A C library and Rust, on one MPI.

use crate::refused;
use libloading::Library;
use rampion::op::Sum;
use rampion::raw::{MPI_COMM_NULL, MPI_Comm, MPI_Group};
use rampion::{Comm, ErrorClass, Group, Outcome};
use std::process::Command;

/// Debian's compilers, where the ABI is not Rampion's own.
const MPICC: &str = match (cfg!(feature = "shared-mpich"), cfg!(feature = "shared-openmpi")) {
    (true, _) => "mpicc.mpich",
    (_, true) => "mpicc.openmpi",
    _ => "mpicc",
};

fn library(world: &Comm) -> Outcome<&'static Library> {
    let path = format!("{}/{}.so", env!("CARGO_TARGET_TMPDIR"), world.allgather_value(std::process::id())?[0]);
    if world.rank() == 0 {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/with_c.c");
        assert!(Command::new(MPICC).args(["-shared", "-fPIC", source, "-o", &path]).status()?.success());
    }
    world.barrier()?;
    // SAFETY: it has no constructors.
    let library = unsafe { Library::new(&path) }?;
    world.barrier()?;
    if world.rank() == 0 {
        std::fs::remove_file(path)?;
    }
    Ok(Box::leak(Box::new(library)))
}

macro_rules! c {
    ($library:ident.$name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
        // SAFETY: the types are those in with_c.c, and the handles are live.
        unsafe { $library.get::<extern "C" fn($($type),*) -> $result>(stringify!($name).as_bytes()) }?($($argument),*)
    };
}

extern "C" fn borrower(handle: MPI_Comm) -> i32 {
    // SAFETY: C frees it only after this returns.
    let comm = unsafe { Comm::borrow_raw(handle) }.unwrap();
    comm.iscan(comm.rank() as i32 + 1, 0, Sum).unwrap().wait().unwrap().1
}

#[test]
fn communicators_pass_both_ways() {
    rampion::test(3, |world| {
        let (rank, c) = (world.rank(), library(world)?);
        let ours = world.split(rank / 2, 0)?;
        assert_eq!(c!(c.pass_right(ours.as_raw() => MPI_Comm) -> i32), [10, 0, 0][rank]);
        if rank == 0 {
            assert_eq!(c!(c.pass_right(world.as_raw() => MPI_Comm) -> i32), 20);
        } else {
            let mut from_left = 0;
            world.sendrecv(&(10 * rank as i32), (rank + 1) % 3, &mut from_left, rank - 1, 0)?;
            assert_eq!(from_left, 10 * (rank as i32 - 1));
        }

        assert_eq!(c!(c.lend(borrower => extern "C" fn(MPI_Comm) -> i32) -> i32), 1 + 2 + 3);
        let (given, bridge) = (c!(c.give() -> MPI_Comm), c!(c.bridge() -> MPI_Comm));
        // SAFETY: C keeps none of the handles.
        let [theirs, bridge, null] = [given, bridge, MPI_COMM_NULL].map(|handle| unsafe { Comm::from_raw(handle) });
        refused(bridge, ErrorClass::Comm, "intercommunicator");
        refused(null, ErrorClass::Comm, "MPI_COMM_NULL");
        let theirs = theirs?.clone();
        assert_eq!((theirs.allgather_value(rank)?, c!(c.given_and_freed() -> i32)), (vec![2, 1, 0], 0));
        drop(theirs);
        assert_eq!(c!(c.given_and_freed() -> i32), 1);

        let all = world.group();
        let rest = Group::copy_raw(c!(c.all_but_first(all.as_raw() => MPI_Group) -> MPI_Group))?;
        assert_eq!((rest.size(), rest.rank()), (2, rank.checked_sub(1)));
        Ok(())
    });
}

#[test]
#[should_panic(expected = "MPI_Send: dest is 99")]
fn errors_in_c_stay_fatal() {
    rampion::test(1, |world| {
        refused(world.send(&1, 98, 0), ErrorClass::Rank, "dest is 98");
        let c = library(world)?;
        c!(c.misbehave(world.as_raw() => MPI_Comm) -> i32);
        Ok(())
    });
}
