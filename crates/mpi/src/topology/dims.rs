//! `MPI_Dims_create`: the factors whose largest and smallest are closest. Ties go to greater small ones.

use rampion_base::{Result, ensure};

/// Fills in the zeroes of `dims`, in non-increasing order, so that its product is `nodes`.
pub fn dims_create(nodes: u32, dims: &mut [u32]) -> Result {
    ensure!(nodes > 0, Dims, "nnodes is 0, but it must be positive");
    let given = dims.iter().fold(1, |product: u64, &length| product.saturating_mul(length.max(1).into()));
    let (nodes, open) = (u64::from(nodes), dims.iter().filter(|&&length| length == 0).count());
    ensure!(
        nodes.is_multiple_of(given),
        Dims,
        "nnodes is {nodes}, which the given dims, {given} in all, do not divide"
    );
    let rest = nodes / given;
    ensure!(open > 0 || rest == 1, Dims, "nnodes is {nodes}, but all dims are given, and their product is {given}");

    let small = (1..=rest.isqrt()).filter(|&divisor| rest.is_multiple_of(divisor));
    let mut divisors: Vec<u64> = small.flat_map(|divisor| [divisor, rest / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors: &divisors, chosen: Vec::new(), best: Vec::new(), best_spread: u64::MAX };
    // Beyond 32, every factor is 1.
    search.extend(rest, open.min(32) as u32);
    let factors = search.best.into_iter().chain(std::iter::repeat(1));
    dims.iter_mut().filter(|length| **length == 0).zip(factors).for_each(|(length, factor)| *length = factor as u32);
    Ok(())
}

struct Search<'a> {
    divisors: &'a [u64],
    chosen: Vec<u64>,
    best: Vec<u64>,
    best_spread: u64,
}

impl Search<'_> {
    /// Tries the ways to write `rest` as `count` more factors, smallest first.
    fn extend(&mut self, rest: u64, count: u32) {
        if let (Some(largest), Some(smallest)) = (self.chosen.first(), self.chosen.last()) {
            // To do as well, every factor must be at least this.
            let least = largest.saturating_sub(self.best_spread).max(1);
            if *smallest < least || least.saturating_pow(count) > rest {
                return;
            }
            if count == 0 {
                if largest - smallest < self.best_spread || self.chosen.iter().rev().gt(self.best.iter().rev()) {
                    (self.best_spread, self.best) = (largest - smallest, self.chosen.clone());
                }
                return;
            }
        }
        let most = self.chosen.last().copied().unwrap_or(rest).min(rest);
        for &factor in self.divisors.iter().take_while(|&&factor| count > 0 && factor <= most) {
            if rest.is_multiple_of(factor) && factor.saturating_pow(count) >= rest {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dims<const N: usize>(nodes: u32, mut dims: [u32; N]) -> Option<[u32; N]> {
        dims_create(nodes, &mut dims).ok().map(|()| dims)
    }

    #[test]
    fn three_factors_are_the_best_of_all() {
        for nodes in 1..600 {
            let pairs = (1..=nodes).filter(|a| nodes % a == 0).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let all = pairs.map(|(a, b)| [a, b, nodes / a / b]).filter(|&[a, b, c]| a * b * c == nodes && c <= b);
            assert_eq!(dims(nodes, [0; 3]), all.min_by_key(|&[a, b, c]| (a - c, nodes - c, b)));
        }
    }

    #[test]
    fn given_lengths_stay_and_impossible_ones_are_refused() {
        assert_eq!(dims(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(dims(1, []), Some([]));
        assert_eq!(dims(98784, [0; 5]), Some([14, 14, 9, 8, 7]));
        assert_eq!(dims(5040, [0; 3]), Some([21, 16, 15]));
        assert_eq!(dims(7, [0, 3, 0]), None);
        assert_eq!(dims(12, [2, 3]), None);
        assert_eq!(dims(0, [0]), None);
    }

    #[test]
    fn large_inputs_end() {
        assert_eq!(dims(i32::MAX as u32, [0; 2]), Some([i32::MAX as u32, 1]));
        assert_eq!(dims(2_095_133_040, [0; 7]).map(|dims| dims.iter().product()), Some(2_095_133_040));
        assert_eq!(dims(2_095_133_040, [0; 40]).map(|dims| dims[0]), Some(19));
        assert_eq!(dims(1 << 30, [0; 100]).map(|dims| (dims[0], dims[29], dims[30])), Some((2, 2, 1)));
    }
}
