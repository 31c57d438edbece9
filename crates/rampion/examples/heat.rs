//! Heat spreading through a plate with cold edges. Each rank has a band of rows, and works on its middle while the
//! neighbours' edge rows are on their way.

use rampion::op::Max;
use rampion::{Comm, Outcome};
use std::f64::consts::PI;

const SIDE: usize = 96;
const STEPS: i32 = 200;

type Row = [f64; SIDE];

fn main() {
    rampion::launch(4, solve);
}

/// The slowest wave that is zero just beyond both edges. Each step only scales it, so the answer is known.
fn wave(index: usize) -> f64 {
    (PI * (index + 1) as f64 / (SIDE + 1) as f64).sin()
}

fn relax(above: &Row, row: &Row, below: &Row) -> Row {
    let at = |column: usize| row.get(column).copied().unwrap_or(0.0);
    std::array::from_fn(|column| (above[column] + below[column] + at(column.wrapping_sub(1)) + at(column + 1)) / 4.0)
}

fn solve(world: &Comm) -> Outcome {
    if world.size() > SIDE {
        return Err(format!("the plate has only {SIDE} rows").into());
    }
    let line = world.grid([0], [false])?;
    let [up, down] = line.shift(0, 1)?;
    let band = SIDE * line.rank() / line.size()..SIDE * (line.rank() + 1) / line.size();
    let start: Vec<Row> = band.map(|row| std::array::from_fn(|column| wave(row) * wave(column))).collect();
    let (mut rows, mut next, last) = (start.clone(), start.clone(), start.len() - 1);
    let (mut above, mut below) = ([0.0; SIDE], [0.0; SIDE]);

    for _ in 0..STEPS {
        line.scope(|scope| {
            scope.irecv(&mut above, up, 0)?;
            scope.irecv(&mut below, down, 0)?;
            scope.isend(&rows[0], up, 0)?;
            scope.isend(&rows[last], down, 0)?;
            for row in 1..last {
                next[row] = relax(&rows[row - 1], &rows[row], &rows[row + 1]);
            }
            Ok(())
        })?;
        for row in [0, last] {
            next[row] = relax(rows[..row].last().unwrap_or(&above), &rows[row], rows.get(row + 1).unwrap_or(&below));
        }
        std::mem::swap(&mut rows, &mut next);
    }

    let decay = (PI / (SIDE + 1) as f64).cos().powi(STEPS);
    let errors = rows.as_flattened().iter().zip(start.as_flattened()).map(|(now, then)| (now - then * decay).abs());
    let error = world.allreduce_value(errors.fold(0.0, f64::max), Max)?;
    if world.rank() == 0 {
        println!("after {STEPS} steps, {:.1}% of the heat is left; the error is {error:.1e}", decay * 100.0);
    }
    assert!(error < 1e-12);
    Ok(())
}

#[test]
fn the_plate_cools_as_it_should() {
    rampion::test(3, solve);
}
