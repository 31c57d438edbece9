//! One job of Rust ranks and C ranks, which share a struct. Rank 0 must be Rust.
//!
//! ```sh
//! mpicc crates/rampion/examples/with_c_ranks.c -o c_rank
//! cargo build -p rampion --example with_c_ranks
//! mpiexec -n 2 target/debug/examples/with_c_ranks : -n 2 ./c_rank
//! ```

use rampion::op::Sum;
use rampion::{Comm, Data, Result};

/// Rust lays these fields out in another order than C does, but they travel in this one.
#[derive(Clone, Copy, Data)]
struct Report {
    language: u8,
    share: f64,
}

/// On rank 0, each rank's language and its share of the work.
fn summary(world: &Comm) -> Result<Vec<String>> {
    let work = world.rank() as f64 + 1.0;
    let report = Report { language: b'R', share: work / world.allreduce_value(work, Sum)? };
    let reports = world.gather_value(report, 0)?;
    Ok(reports.iter().map(|report| format!("{}:{:.2}", char::from(report.language), report.share)).collect())
}

fn main() {
    let words = rampion::launch(4, |world| Ok(summary(world)?));
    if !words.is_empty() {
        println!("{}", words.join(" "));
    }
}

#[test]
fn shares_add_up() {
    rampion::test(2, |world| {
        assert_eq!(summary(world)?, ["R:0.33", "R:0.67"][..if world.rank() == 0 { 2 } else { 0 }]);
        Ok(())
    });
}
