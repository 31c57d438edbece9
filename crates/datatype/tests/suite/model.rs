//! Random datatypes, each beside its type map written out entry by entry.

use fastrand::Rng;
use rampion_datatype::{Datatype, Distribution, Order, Predefined as P};

#[derive(Clone, Debug, Default)]
pub struct Map {
    /// The offset and size of each basic element.
    pub entries: Vec<(isize, usize)>,
    /// The bounds of the parts, and those among them that were set by hand.
    lbs: Vec<(isize, bool)>,
    ubs: Vec<(isize, bool)>,
    alignment: isize,
}

impl Map {
    fn basic(entries: &[(isize, usize)], extent: isize) -> Self {
        let alignment = entries.iter().map(|&(_, size)| size as isize).max().unwrap();
        Self { entries: entries.into(), lbs: vec![(0, false)], ubs: vec![(extent, false)], alignment }
    }

    pub fn lb(&self) -> isize {
        self.lbs.iter().min_by_key(|&&(lb, marked)| (!marked, lb)).map_or(0, |&(lb, _)| lb)
    }

    pub fn extent(&self) -> isize {
        match self.ubs.iter().max_by_key(|&&(ub, marked)| (marked, ub)) {
            None => 0,
            Some(&(ub, true)) => ub - self.lb(),
            Some(&(ub, false)) => (ub - self.lb()..).find(|extent| extent % self.alignment.max(1) == 0).unwrap(),
        }
    }

    /// Copies of maps at byte offsets.
    pub fn place<'a>(copies: impl IntoIterator<Item = (isize, &'a Self)>) -> Self {
        let mut all = Self::default();
        for (at, map) in copies {
            let marked = |bounds: &[(isize, bool)]| bounds.iter().any(|&(_, marked)| marked);
            all.entries.extend(map.entries.iter().map(|&(offset, size)| (at + offset, size)));
            all.alignment = all.alignment.max(map.alignment);
            if !map.lbs.is_empty() {
                all.lbs.push((at + map.lb(), marked(&map.lbs)));
                all.ubs.push((at + map.lb() + map.extent(), marked(&map.ubs)));
            }
        }
        all
    }

    pub fn block(&self, at: isize, count: i64) -> impl Iterator<Item = (isize, &Self)> {
        let extent = self.extent();
        (0..count as isize).map(move |index| (at + index * extent, self))
    }

    fn resized(self, lb: isize, extent: isize) -> Self {
        Self { lbs: vec![(lb, true)], ubs: vec![(lb + extent, true)], ..self }
    }

    /// The elements of an array whose every coordinate passes `keep(dimension, coordinate)`.
    fn select(&self, sizes: &[i64], order: Order, keep: impl Fn(usize, i64) -> bool) -> Self {
        let mut fastest_first: Vec<_> = (0..sizes.len()).collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let total: i64 = sizes.iter().product();
        let kept = (0..total).filter(|&index| {
            let mut rest = index;
            fastest_first.iter().all(|&dimension| {
                let coordinate = rest % sizes[dimension];
                rest /= sizes[dimension];
                keep(dimension, coordinate)
            })
        });
        let extent = self.extent();
        Self::place(kept.map(|index| (index as isize * extent, self))).resized(0, total as isize * extent)
    }
}

fn leaf(rng: &mut Rng) -> (Datatype, Map) {
    let marker = |lb, ub| Map { lbs: vec![(0, lb)], ubs: vec![(0, ub)], ..Map::default() };
    let (named, map) = match rng.usize(..30) {
        0 => (P::Lb, marker(true, false)),
        1 => (P::Ub, marker(false, true)),
        2 => (P::ShortInt, Map::basic(&[(0, 2), (4, 4)], 8)),
        3 => (P::DoubleInt, Map::basic(&[(0, 8), (8, 4)], 16)),
        _ => {
            let named = rng.choice([P::Char, P::Byte, P::Short, P::Int, P::Double, P::Double, P::Integer16]).unwrap();
            (named, Map::basic(&[(0, named.size())], named.size() as isize))
        }
    };
    (Datatype::named(named), map)
}

fn count(rng: &mut Rng) -> i64 {
    match rng.usize(..20) {
        0 => 0,
        1..4 => rng.i64(5..20),
        _ => rng.i64(1..4),
    }
}

/// Scattered, or evenly spaced with an occasional jump.
fn displacements(rng: &mut Rng, len: usize, reach: i64) -> Vec<i64> {
    let (regular, step) = (rng.bool(), rng.i64(-reach / 4..reach / 2));
    (0..len as i64)
        .map(|index| if regular && rng.usize(..12) > 0 { index * step } else { rng.i64(-reach..reach) })
        .collect()
}

/// A type of modest size and span.
pub fn random(rng: &mut Rng, depth: usize) -> (Datatype, Map) {
    loop {
        let (datatype, map) = if depth == 0 { leaf(rng) } else { derived(rng, depth) };
        if map.entries.len() <= 300 && datatype.true_extent() < 20_000 && map.extent().abs() < 20_000 {
            return (datatype, map);
        }
    }
}

fn derived(rng: &mut Rng, depth: usize) -> (Datatype, Map) {
    let (old, map) = random(rng, depth - 1);
    let (n, length, extent) = (count(rng), count(rng), map.extent());
    let lengths: Vec<_> = (0..n).map(|_| count(rng)).collect();
    let equal = vec![length; n as usize];
    let steps = displacements(rng, n as usize, 12);
    let bytes: Vec<_> = displacements(rng, n as usize, 160).iter().map(|&at| at as isize).collect();
    let scaled: Vec<_> = steps.iter().map(|&step| step as isize * extent).collect();
    let blocks = |lengths: &[i64], at: &[isize]| {
        Map::place(at.iter().zip(lengths).flat_map(|(&at, &length)| map.block(at, length)))
    };
    let strided = |stride| blocks(&equal, &(0..n as isize).map(|row| row * stride).collect::<Vec<_>>());
    let sizes: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.i64(1..8)).collect();
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    let (datatype, map) = match rng.usize(..14) {
        0 => (Datatype::dup(&old), map.clone()),
        1 => (Datatype::contiguous(n, &old), Map::place(map.block(0, n))),
        2 => {
            let stride = rng.i64(-4..8);
            (Datatype::vector(n, length, stride, &old), strided(stride as isize * extent))
        }
        3 => {
            let stride = rng.isize(-40..200);
            (Datatype::hvector(n, length, stride, &old), strided(stride))
        }
        4 => (Datatype::indexed(&lengths, &steps, &old), blocks(&lengths, &scaled)),
        5 => (Datatype::hindexed(&lengths, &bytes, &old), blocks(&lengths, &bytes)),
        6 => (Datatype::indexed_block(length, &steps, &old), blocks(&equal, &scaled)),
        7 => (Datatype::hindexed_block(length, &bytes, &old), blocks(&equal, &bytes)),
        8 | 9 => {
            let extent = rng.choice([0, -extent, old.size() as isize, extent + 8, 2 * extent, 3]).unwrap();
            let lb = rng.isize(-1..2) * 8;
            (Datatype::resized(&old, lb, extent), map.clone().resized(lb, extent))
        }
        10 => {
            let subsizes: Vec<_> = sizes.iter().map(|&size| count(rng).min(size)).collect();
            let starts: Vec<_> =
                sizes.iter().zip(&subsizes).map(|(size, subsize)| rng.i64(0..=size - subsize)).collect();
            let keep = |d: usize, x| (starts[d]..starts[d] + subsizes[d]).contains(&x);
            (Datatype::subarray(&sizes, &subsizes, &starts, order, &old), map.select(&sizes, order, keep))
        }
        11 => return darray(rng, &sizes, order, &old, &map),
        _ => {
            let (types, maps): (Vec<_>, Vec<_>) = (0..n.min(6))
                .map(|_| (rng.usize(..depth), rng.fork()))
                .map(|(depth, mut rng)| random(&mut rng, depth))
                .unzip();
            let fields = maps.iter().enumerate().flat_map(|(i, map)| map.block(bytes[i], lengths[i]));
            (Datatype::structure(&lengths[..types.len()], &bytes[..types.len()], &types), Map::place(fields))
        }
    };
    (datatype.unwrap(), map)
}

fn darray(rng: &mut Rng, sizes: &[i64], order: Order, old: &Datatype, map: &Map) -> (Datatype, Map) {
    let (mut distribs, mut dargs, mut psizes, mut blocks, mut coordinates) = (vec![], vec![], vec![], vec![], vec![]);
    let mut rank = 0;
    for &size in sizes {
        let processes = rng.i64(1..4);
        let (share, darg) = ((size + processes - 1) / processes, rng.i64(1..4));
        let (distribution, darg, processes, block) = match rng.usize(..5) {
            0 => (Distribution::None, None, 1, size),
            1 => (Distribution::Block, None, processes, share),
            2 => (Distribution::Block, Some(share + darg - 1), processes, share + darg - 1),
            3 => (Distribution::Cyclic, None, processes, 1),
            _ => (Distribution::Cyclic, Some(darg), processes, darg),
        };
        let coordinate = rng.i64(0..processes);
        rank = rank * processes + coordinate;
        distribs.push(distribution);
        dargs.push(darg);
        psizes.push(processes);
        blocks.push(block);
        coordinates.push(coordinate);
    }
    let datatype = Datatype::darray(psizes.iter().product(), rank, sizes, &distribs, &dargs, &psizes, order, old);
    (datatype.unwrap(), map.select(sizes, order, |d, x| x / blocks[d] % psizes[d] == coordinates[d]))
}
