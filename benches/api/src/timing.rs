//! The sizes and the clock of both Rust programs. `api.c` has the same.

use std::time::Instant;

/// Of `f64`.
pub const COUNTS: [usize; 4] = [1, 128, 8192, 524_288];
const TRIALS: usize = 15;

/// Prints the median time of a call, on rank 0. The program's argument is about how many bytes a trial moves.
pub fn time(name: &str, count: usize, rank: usize, barrier: impl Fn(), mut call: impl FnMut()) {
    let effort: usize = std::env::args().nth(1).and_then(|word| word.parse().ok()).expect("the effort is a number");
    let (calls, mut trials) = (effort / (8 * count + 2000) + 1, [0.0; TRIALS]);
    for trial in &mut trials {
        barrier();
        let start = Instant::now();
        for _ in 0..calls {
            call();
        }
        *trial = start.elapsed().as_secs_f64() / calls as f64;
    }
    trials.sort_by(f64::total_cmp);
    if rank == 0 {
        println!("{name}/{} {:.1}", 8 * count, trials[TRIALS / 2] * 1e9);
    }
}
