//! Which bytes of a window the ranks' layouts cover.
//!
//! Comparing the sum of their sizes with the window's would not do: layouts may overlap, as halos do, and then hide a
//! hole. So each run is marked in a bitmap. A regular pattern gives the same layouts in window after window and call
//! after call, and then comparing their encodings is all the work there is.

use rampion_base::{Result, ensure};
use rampion_datatype::{Buffer, Datatype};
use std::ops::Range;

#[derive(Default)]
pub struct Coverage {
    /// The encodings that the rest was worked out from.
    encodings: Vec<u8>,
    /// Each layout, from the start of the window.
    pub layouts: Vec<Datatype>,
    /// The maximal covered stretches, in order.
    pub runs: Vec<Range<usize>>,
}

impl Coverage {
    /// Describes a window of `len` bytes, given its layouts' encodings one after another.
    pub fn survey(&mut self, encodings: &[u8], len: usize) -> Result {
        if self.encodings == encodings && self.end() <= len {
            return Ok(());
        }
        let (mut rest, mut layouts, mut end) = (encodings, Vec::new(), 0);
        while !rest.is_empty() {
            let layout = Datatype::decode(&mut rest)?;
            let span = layout.span(1)?;
            let fits = span.start >= 0 && span.end as usize <= len;
            ensure!(fits, NotSame, "another rank's part of the file lies outside the window that it was sent for");
            end = end.max(span.end as usize);
            layouts.push(layout);
        }
        let mut marks = vec![0; end / BITS + 1];
        for layout in &layouts {
            // SAFETY: the buffer only lists its runs.
            let places = unsafe { Buffer::new(std::ptr::null_mut(), 1, layout) }?;
            places.runs(0, places.len()).for_each(|(start, len)| mark(&mut marks, start.addr(), len));
        }
        *self = Self { encodings: encodings.to_vec(), layouts, runs: marked(&marks) };
        Ok(())
    }

    pub fn end(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end)
    }
}

const BITS: usize = u64::BITS as usize;

fn mark(marks: &mut [u64], start: usize, len: usize) {
    let last = start + len - 1;
    let (head, tail) = (u64::MAX << (start % BITS), u64::MAX >> (BITS - 1 - last % BITS));
    match &mut marks[start / BITS..=last / BITS] {
        [first, between @ .., last] => {
            (*first, *last) = (*first | head, *last | tail);
            between.fill(u64::MAX);
        }
        only => only[0] |= head & tail,
    }
}

/// The stretches of set bits. The last bit is clear.
fn marked(marks: &[u64]) -> Vec<Range<usize>> {
    let (mut runs, mut start, mut carry) = (Vec::new(), None, 0);
    for (index, &word) in marks.iter().enumerate() {
        let mut edges = word ^ (word << 1 | carry);
        carry = word >> (BITS - 1);
        while edges != 0 {
            let edge = index * BITS + edges.trailing_zeros() as usize;
            match start.take() {
                Some(start) => runs.push(start..edge),
                None => start = Some(edge),
            }
            edges &= edges - 1;
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use rampion_datatype::Predefined;

    #[test]
    fn the_runs_are_the_union_of_the_layouts() {
        let (mut rng, mut coverage) = (fastrand::Rng::with_seed(2), Coverage::default());
        for _ in 0..500 {
            let (mut encodings, mut expected) = (Vec::new(), [false; 512]);
            for _ in 0..rng.usize(..4) {
                let (lengths, starts): (Vec<_>, Vec<_>) = (0..3).map(|_| (rng.i64(1..=192), rng.i64(0..=320))).unzip();
                starts.iter().zip(&lengths).for_each(|(&at, &len)| expected[at as usize..][..len as usize].fill(true));
                Datatype::indexed(&lengths, &starts, &Datatype::named(Predefined::Byte))
                    .unwrap()
                    .encode(&mut encodings);
            }
            coverage.survey(&encodings, 512).unwrap();
            let mut found = [false; 512];
            coverage.runs.iter().for_each(|run| found[run.clone()].fill(true));
            assert_eq!(found, expected);
            assert!(coverage.runs.is_sorted_by(|before, after| before.end < after.start));
            assert!(encodings.is_empty() || coverage.survey(&encodings, coverage.end() - 1).is_err());
        }
    }
}
