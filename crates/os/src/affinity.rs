//! Sets of CPUs, and the set that a process may run on.

use std::{fmt, io};

/// Linux's own limit.
const MOST_CPUS: usize = 8192;
const WORD: usize = usize::BITS as usize;

/// A set of CPUs, by the kernel's numbers. It reads and prints as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpus(
    /// The kernel's bit mask, without trailing zeroes.
    Vec<usize>,
);

impl Cpus {
    /// The CPUs that the calling thread may run on.
    pub fn allowed() -> io::Result<Self> {
        let mut words = vec![0; MOST_CPUS / WORD];
        // SAFETY: the kernel writes at most the given number of bytes, which is the vector's size.
        if unsafe { libc::sched_getaffinity(0, MOST_CPUS / 8, words.as_mut_ptr().cast()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        words.truncate(words.iter().rposition(|word| *word != 0).map_or(0, |last| last + 1));
        Ok(Self(words))
    }

    /// Confines the calling thread. It allocates nothing, so it may run between `vfork` and `exec`.
    pub fn bind(&self) -> io::Result<()> {
        // SAFETY: the kernel reads at most the given number of bytes, which is the vector's size.
        match unsafe { libc::sched_setaffinity(0, size_of_val(&self.0[..]), self.0.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn parse(list: &str) -> Option<Self> {
        let mut cpus = Self::default();
        for range in list.trim().split(',').filter(|range| !range.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            if first > last || last >= MOST_CPUS {
                return None;
            }
            cpus.extend(first..=last);
        }
        Some(cpus)
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.get(cpu / WORD).is_some_and(|word| word >> (cpu % WORD) & 1 == 1)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * WORD).filter(|cpu| self.contains(*cpu))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|cpu| other.contains(*cpu)).collect()
    }
}

impl Extend<usize> for Cpus {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, cpus: I) {
        for cpu in cpus {
            self.0.resize(self.0.len().max(cpu / WORD + 1), 0);
            self.0[cpu / WORD] |= 1 << (cpu % WORD);
        }
    }
}

impl FromIterator<usize> for Cpus {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        let mut set = Self::default();
        set.extend(cpus);
        set
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&ranges(self.iter()))
    }
}

/// Writes rising numbers as `0-3,8`.
pub fn ranges(numbers: impl IntoIterator<Item = usize>) -> String {
    let numbers: Vec<_> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
