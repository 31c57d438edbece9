use crate::refused;
use rampion::{Any, Error, ErrorClass, Outcome, Request, SharedVec};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

fn on_tokio(future: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?.block_on(future)
}

#[test]
fn many_tasks_talk_at_once() {
    rampion::test(2, |world| {
        on_tokio(async {
            let start = |tag: i32| {
                let (world, other, len) = (world.clone(), 1 - world.rank(), (tag * tag * 40) as usize);
                tokio::spawn(async move {
                    let sending = world.isend(vec![tag; len], other, tag)?;
                    assert_eq!(world.irecv_vec::<i32>(other, tag).await?.0, sending.await?);
                    world.isend_object(&tag.to_string(), other, tag)?;
                    world.irecv_object::<String>(Any, tag).await.map(|(text, _)| assert_eq!(text, tag.to_string()))
                })
            };
            let tasks: Vec<_> = (0..40).map(start).collect();
            // The closure owns something that takes the lock when it is dropped.
            let captured = world.clone();
            let sum = world.iallreduce_in_place(vec![1; 9], move |a: usize, b| a + b * (captured.size() - 1))?;
            for task in tasks {
                task.await??;
            }
            assert_eq!(sum.await?, [2; 9]);
            Ok(())
        })
    });
}

#[test]
fn a_pending_future_is_woken_only_when_it_is_done() {
    struct Counter(AtomicUsize, std::thread::Thread);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
            self.1.unpark();
        }
    }

    rampion::test(2, |world| {
        for round in 0..3 {
            if world.rank() == 0 {
                world.recv(&mut 0, 1, 0)?;
                std::thread::sleep(Duration::from_millis(30));
                world.send(&round, 1, 0)?;
                continue;
            }
            let counter = Arc::new(Counter(AtomicUsize::new(0), std::thread::current()));
            let (waker, mut request) = (Waker::from(counter.clone()), std::pin::pin!(world.irecv(9, 0, 0)?));
            assert!(request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            assert!(request.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            world.send(&0, 0, 0)?;
            while counter.0.load(SeqCst) == 0 {
                std::thread::park();
            }
            let Poll::Ready(result) = request.poll(&mut Context::from_waker(&waker)) else { panic!("woken too soon") };
            assert_eq!((result?.0, counter.0.load(SeqCst)), (round, 1));
        }
        Ok(())
    });
}

#[test]
fn dropped_sends_arrive_and_dropped_receives_take_nothing() {
    rampion::test(2, |world| {
        let (other, data) = (1 - world.rank(), Arc::new(SharedVec::from_slice(&[5u8; 300_000])?));
        drop(world.irecv(vec![0u8; 300_000], other, 0)?);
        on_tokio(async {
            let mut request = world.irecv(0, other, 0)?;
            assert!(tokio::time::timeout(Duration::from_millis(5), &mut request).await.is_err());
            assert_eq!(request.cancel()?, None);
            assert!(tokio::time::timeout(Duration::from_millis(5), world.irecv_vec::<u8>(other, 0)).await.is_err());
            Ok(())
        })?;
        world.barrier()?;
        drop(world.issend(data.clone(), other, 0)?);
        std::mem::forget(world.isend(vec![6u8; 300_000], other, 0)?);
        assert!(world.recv_vec::<u8>(other, 0)?.0 == **data);
        assert!(world.recv_vec::<u8>(other, 0)?.0 == [6; 300_000]);
        while Arc::strong_count(&data) > 1 {
            std::thread::yield_now();
        }
        Ok(())
    });
}

#[test]
fn a_scope_waits_even_for_what_was_forgotten() {
    rampion::test(2, |world| {
        let (other, mut room) = (1 - world.rank(), vec![0usize; 1000]);
        world.scope(|scope| {
            for (index, slot) in room.iter_mut().enumerate() {
                let request = scope.irecv(slot, other, 0)?;
                if index % 2 == 0 {
                    std::mem::forget(request);
                }
                scope.isend(index, other, 0)?;
            }
            Ok(())
        })?;
        assert!(room.into_iter().eq(0..1000));
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_lets_go_of_its_buffers() {
    rampion::test(1, |world| {
        let mut room = 0u8;
        let failed =
            world.scope(|scope| scope.irecv(&mut room, 0, 0).and(Err::<(), _>(Error::new(ErrorClass::Other, "no"))));
        refused(failed, ErrorClass::Other, "no");
        let panicking = || world.scope::<()>(|scope| scope.irecv(&mut room, 0, 0).map(|_| panic!("expected")));
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panicking)).is_err());
        (0..2).try_for_each(|_| world.send(&[1u8; 2], 0, 0))?;
        assert_eq!((world.probe(0, 0)?.bytes, room), (2, 0));
        refused(world.scope(|scope| scope.irecv(&mut room, 0, 0).map(drop)), ErrorClass::Truncate, "truncated");
        assert!(world.scope(|scope| Ok(scope.irecv(&mut room, 0, 0)?.wait().is_err()))?);
        Ok(())
    });
}

#[test]
fn a_scope_reports_an_operation_that_failed_as_it_started() {
    rampion::test(1, |world| {
        let mut room = [0u8; 600];
        world.send(&[1u8; 2], 0, 1)?;
        world.probe(0, 1)?;
        let outcome = world.scope(|scope| {
            scope.irecv(0u8, 0, 1)?;
            // So many that the scope forgets those that are over.
            room.iter_mut().try_for_each(|slot| scope.irecv(slot, 0, 0).and(world.ssend(&7u8, 0, 0)))
        });
        refused(outcome, ErrorClass::Truncate, "truncated");
        assert_eq!(room, [7; 600]);
        Ok(())
    });
}

#[test]
fn the_first_to_finish_is_found() {
    rampion::test(1, |world| {
        let mut requests = vec![world.irecv(0, 0, 0)?, world.irecv(0, 0, 1)?];
        world.send(&7, 0, 1)?;
        let (index, (value, status)) = Request::wait_any(&mut requests)?;
        assert_eq!((index, value, status.tag, requests[0].is_done()), (1, 7, 1, false));
        world.send(&8, 0, 0)?;
        while !requests[0].is_done() {}
        assert_eq!(requests.remove(0).cancel()?.map(|(value, _)| value), Some(8));
        refused(Request::wait_any(&mut requests), ErrorClass::Request, "no requests");
        Ok(())
    });
}

#[test]
fn the_thread_behind_pending_futures_sleeps() {
    fn is_asleep() -> bool {
        let stats = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("stat"));
        stats.flat_map(std::fs::read_to_string).any(|stat| stat.contains("(rampion-futures) S"))
    }

    rampion::test(1, |world| {
        let (mut receive, mut probe) = (world.irecv(0, 0, 0)?, world.iprobe(0, 1)?);
        let mut context = Context::from_waker(Waker::noop());
        assert!(Pin::new(&mut receive).poll(&mut context).is_pending());
        assert!(Pin::new(&mut probe).poll(&mut context).is_pending());
        // A thread that spins or yields is never seen asleep, let alone ten times running.
        let look = |_| {
            std::thread::sleep(Duration::from_millis(2));
            is_asleep()
        };
        assert!((0..5000).any(|_| (0..10).all(look)));
        (0..2).try_for_each(|tag| world.send(&7, 0, tag))?;
        on_tokio(async {
            assert_eq!((receive.await?.0, probe.await?.bytes), (7, 4));
            Ok(())
        })
    });
}
