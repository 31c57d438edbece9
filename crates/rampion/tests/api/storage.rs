//! Windows and files.

use crate::{Particle, particle, refused};
use rampion::op::{Max, Sum};
use rampion::{ErrorClass, File, FileMode, Window};

#[test]
fn fences_complete_puts_and_gets() {
    rampion::test(3, |world| {
        let (rank, right) = (world.rank(), (world.rank() + 1) % 3);
        let (mut window, mine, mut seen) = (Window::<Particle>::new(world, 3)?, particle(rank + 1), [particle(9); 3]);
        window.fence(|epoch| {
            (0..2).try_for_each(|target| epoch.iput(&mine, target, rank)).and(epoch.put(&mine, 2, rank))
        })?;
        window.fence(|epoch| epoch.iget(&mut seen, right, 0))?;
        assert_eq!(seen, [1, 2, 3].map(particle));
        assert_eq!(window.local(|items| items.to_vec())?, seen);
        refused(window.lock(right, |epoch| epoch.put(&seen, right, 1)), ErrorClass::RmaRange, "window has 72");
        refused(window.lock(right, |epoch| epoch.put(&mine, rank, 0)), ErrorClass::RmaSync, "not been locked");
        refused(window.lock(3, |_| Ok(())), ErrorClass::Rank, "the target is 3");
        Ok(())
    });
}

#[test]
fn no_update_is_lost() {
    rampion::test(3, |world| {
        let mut window = Window::<u64>::new(world, 4)?;
        for round in 0..50 {
            if world.rank() == 0 {
                window.local(|items| {
                    let before = items[0];
                    std::thread::yield_now();
                    items[0] = before + 1;
                })?;
            }
            window.lock_all(|epoch| {
                epoch.accumulate(&[1, 2], 0, 0, Sum)?;
                epoch.fetch_and_op(round, 0, 2, Max)?;
                let mut seen = epoch.load(0, 3)?;
                while let now = epoch.compare_and_swap(seen, seen + 1, 0, 3)?
                    && now != seen
                {
                    seen = now;
                }
                epoch.flush(0)
            })?;
        }
        world.barrier()?;
        let mut totals = [0; 4];
        window.lock_shared(0, |epoch| epoch.get(&mut totals, 0, 0))?;
        assert_eq!(totals, [200, 300, 49, 150]);
        Ok(())
    });
}

#[test]
fn a_window_outlives_the_rank_that_drops_it_first() {
    rampion::test(2, |world| {
        let mut window = Window::<u64>::new(world, 10_000)?;
        window.local(|items| items.fill(7))?;
        if world.rank() == 0 {
            drop(window);
            let _reuser = rampion::SharedVec::<u64>::zeroed(10_000)?;
            world.barrier()?;
            return Ok(world.barrier()?);
        }
        world.barrier()?;
        assert_eq!(window.lock(0, |epoch| epoch.swap(1, 0, 5_000))?, 7);
        Ok(world.barrier()?)
    });
}

#[test]
fn files_hold_what_the_ranks_wrote() {
    rampion::test(2, |world| {
        let (rank, other) = (world.rank(), 1 - world.rank());
        let path = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), world.allgather_value(std::process::id())?[0]);
        refused(File::open(world, &path, FileMode::Read).map(drop), ErrorClass::NoSuchFile, &path);
        let mut file = File::open(world, &path, FileMode::CreateNew)?;
        file.write_ordered_all(&vec![rank as u8; rank + 1])?;
        file.view::<Particle, 2>(3, [2, 2], [2, 1], [0, rank])?;
        file.iwrite_at_all(0, [particle(rank), particle(rank + 2)])?.wait()?;
        file.close()?;

        let (file, mut header, mut all) = (File::open(world, &path, FileMode::Read)?, [9u8; 3], [particle(9); 5]);
        assert_eq!((file.size()?, file.read_at(0, &mut header)?, header), (3 + 4 * 19, 3, [0, 1, 1]));
        assert_eq!((file.read_at_all(3, &mut all)?, all), (4, [0, 1, 2, 3, 9].map(particle)));
        assert_eq!(file.iread_at_all(3 + 19 * other, particle(9))?.wait()?, (particle(other), 1));
        refused(file.write_at(0, &1), ErrorClass::ReadOnly, &path);
        world.barrier()?;
        assert_eq!(File::open(world, &path, FileMode::Create)?.size()?, 0);
        world.barrier()?;
        if rank == 0 {
            std::fs::remove_file(&path)?;
        }
        Ok(())
    });
}
