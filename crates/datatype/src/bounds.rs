//! The standard's rules for sizes, bounds and extents.

use rampion_base::{Error, Result, error};

use crate::predefined::{Class, Predefined};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub size: usize,
    pub alignment: usize,
    pub lb: isize,
    pub ub: isize,
    pub true_lb: isize,
    pub true_ub: isize,
    /// Whether the bound was set by hand. Such a bound overrides the data's in every type built on this one.
    pub lb_marked: bool,
    pub ub_marked: bool,
}

#[cold]
pub(crate) fn too_large() -> Error {
    error!(Arg, "the datatype's size, bounds or extent would exceed {} bytes", isize::MAX)
}

/// Narrows the result of arithmetic that was done without overflow.
pub(crate) fn fit(bytes: i128) -> Result<isize> {
    isize::try_from(bytes).map_err(|_| too_large())
}

impl Bounds {
    pub const EMPTY: Self =
        Self { size: 0, alignment: 1, lb: 0, ub: 0, true_lb: 0, true_ub: 0, lb_marked: false, ub_marked: false };

    pub const fn of(named: Predefined) -> Self {
        let end = match named.class() {
            Class::Pair(value, index) => index.offset_after(value) + index.size(),
            _ => named.size(),
        };
        Self {
            size: named.size(),
            alignment: named.alignment(),
            ub: end.next_multiple_of(named.alignment()) as isize,
            true_ub: end as isize,
            lb_marked: matches!(named, Predefined::Lb),
            ub_marked: matches!(named, Predefined::Ub),
            ..Self::EMPTY
        }
    }

    #[inline]
    pub const fn extent(&self) -> isize {
        self.ub - self.lb
    }

    fn is_empty(&self) -> bool {
        self.size == 0 && !self.lb_marked && !self.ub_marked
    }

    /// The bounds of `count` copies, the first at `offset` and the others `stride` apart.
    #[inline]
    pub fn repeat(self, offset: isize, count: usize, stride: isize) -> Result<Self> {
        if count == 0 || self.is_empty() {
            return Ok(Self::EMPTY);
        }
        let reach = fit((count - 1) as i128 * stride as i128)? as i128;
        let low = |bound: isize| fit(bound as i128 + offset as i128 + reach.min(0));
        let high = |bound: isize| fit(bound as i128 + offset as i128 + reach.max(0));
        let (true_lb, true_ub) = if self.size == 0 { (0, 0) } else { (low(self.true_lb)?, high(self.true_ub)?) };
        let size = fit(self.size as i128 * count as i128)? as usize;
        Self { size, lb: low(self.lb)?, ub: high(self.ub)?, true_lb, true_ub, ..self }.checked()
    }

    /// The bounds of `count` copies, of which the lowest and the highest are at these offsets.
    pub fn spread(self, lowest: i128, highest: i128, count: i128) -> Result<Self> {
        if count == 0 || self.is_empty() {
            return Ok(Self::EMPTY);
        }
        let (low, high) = (self.repeat(fit(lowest)?, 1, 0)?, self.repeat(fit(highest)?, 1, 0)?);
        Self { size: fit(count.saturating_mul(self.size as i128))? as usize, ub: high.ub, true_ub: high.true_ub, ..low }
            .checked()
    }

    /// The bounds of both type maps together.
    #[inline]
    pub fn join(self, other: Self) -> Result<Self> {
        if self.is_empty() || other.is_empty() {
            return Ok(if self.is_empty() { other } else { self });
        }
        let pick = |outer: fn(isize, isize) -> isize, (a, a_counts), (b, b_counts)| match (a_counts, b_counts) {
            (true, false) => a,
            (false, true) => b,
            _ => outer(a, b),
        };
        Self {
            size: fit(self.size as i128 + other.size as i128)? as usize,
            alignment: self.alignment.max(other.alignment),
            lb: pick(isize::min, (self.lb, self.lb_marked), (other.lb, other.lb_marked)),
            ub: pick(isize::max, (self.ub, self.ub_marked), (other.ub, other.ub_marked)),
            true_lb: pick(isize::min, (self.true_lb, self.size > 0), (other.true_lb, other.size > 0)),
            true_ub: pick(isize::max, (self.true_ub, self.size > 0), (other.true_ub, other.size > 0)),
            lb_marked: self.lb_marked || other.lb_marked,
            ub_marked: self.ub_marked || other.ub_marked,
        }
        .checked()
    }

    /// Rounds the extent up to the strictest alignment of the data, unless the upper bound was set by hand.
    pub fn padded(self) -> Result<Self> {
        let padding = if self.ub_marked { 0 } else { (-(self.extent() as i128)).rem_euclid(self.alignment as i128) };
        Self { ub: fit(self.ub as i128 + padding)?, ..self }.checked()
    }

    pub fn resized(self, lb: isize, extent: isize) -> Result<Self> {
        Ok(Self { lb, ub: fit(lb as i128 + extent as i128)?, lb_marked: true, ub_marked: true, ..self })
    }

    fn checked(self) -> Result<Self> {
        fit(self.ub as i128 - self.lb as i128)?;
        fit(self.true_ub as i128 - self.true_lb as i128)?;
        Ok(self)
    }
}
