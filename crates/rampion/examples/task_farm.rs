//! Counts primes on a farm of workers. Rank 0 runs one tokio task for each worker, and sleeps while they compute.

use rampion::{Comm, Outcome, Result};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

const LIMIT: u32 = 100_000;
const BATCH: u32 = 2_500;

#[derive(Serialize, Deserialize)]
enum Order {
    Search(Range<u32>),
    Stop,
}

fn main() {
    rampion::launch(4, farm);
}

fn farm(world: &Comm) -> Outcome {
    match world.rank() {
        _ if world.size() < 2 => Err("a farm needs at least two ranks".into()),
        0 => tokio::runtime::Builder::new_current_thread().build()?.block_on(manage(world)),
        _ => work(world),
    }
}

async fn manage(world: &Comm) -> Outcome {
    let next = Arc::new(AtomicU32::new(0));
    let tasks: Vec<_> =
        (1..world.size()).map(|worker| tokio::spawn(feed(world.clone(), worker, next.clone()))).collect();
    let mut primes = Vec::new();
    for task in tasks {
        primes.extend(task.await??);
    }
    println!("there are {} primes below {LIMIT}", primes.len());
    assert_eq!(primes.len(), 9592);
    Ok(())
}

/// Keeps one worker busy until the numbers run out, and gives the primes that it found.
async fn feed(world: Comm, worker: usize, next: Arc<AtomicU32>) -> Result<Vec<u32>> {
    let mut primes = Vec::new();
    while let start @ ..LIMIT = next.fetch_add(BATCH, Ordering::Relaxed) {
        world.isend_object(&Order::Search(start..LIMIT.min(start + BATCH)), worker, 0)?.await?;
        primes.extend(world.irecv_vec::<u32>(worker, 0).await?.0);
    }
    world.isend_object(&Order::Stop, worker, 0)?.await?;
    Ok(primes)
}

fn work(world: &Comm) -> Outcome {
    let is_prime = |&number: &u32| number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor));
    while let (Order::Search(numbers), _) = world.recv_object(0, 0)? {
        world.send(&numbers.filter(is_prime).collect::<Vec<_>>(), 0, 0)?;
    }
    Ok(())
}

#[test]
fn every_prime_is_found() {
    rampion::test(3, farm);
}
