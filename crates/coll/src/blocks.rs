//! A buffer with a block for each rank.

use crate::memory::Span;
use rampion_base::{Result, error};
use rampion_datatype::{Buffer, Datatype};

/// The blocks of a gather, a scatter or an all-to-all. Like a [`Buffer`], it does not own the memory.
#[derive(Clone, Debug)]
pub struct Blocks(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Even {
        first: Buffer,
        stride: isize,
        count: usize,
    },
    /// Each block, and the packed bytes up to its end.
    Listed(Vec<(Buffer, usize)>),
}

impl Blocks {
    /// For a rank at which the argument is not significant.
    pub const NONE: Self = Self(Shape::Even { first: Buffer::EMPTY, stride: 0, count: 0 });

    /// `blocks` consecutive blocks of `count` elements. Every rank's blocks must have this one length.
    ///
    /// # Safety
    /// As for [`Buffer::new`], for all of them.
    #[inline(always)]
    pub unsafe fn even(base: *mut u8, count: usize, datatype: &Datatype, blocks: usize) -> Result<Self> {
        let all = count.checked_mul(blocks);
        let all = all.ok_or_else(|| error!(Count, "count is {count}, which is too many for each of {blocks} ranks"))?;
        // SAFETY: the caller vouches for the memory. The whole is made only to check that its bounds do not overflow.
        let first = unsafe {
            Buffer::new(base, all, datatype)?;
            Buffer::new(base, count, datatype)?
        };
        Ok(Self(Shape::Even { first, stride: datatype.extent().wrapping_mul(count as isize), count: blocks }))
    }

    /// The same data for each of `blocks` ranks.
    pub fn repeated(data: Buffer, blocks: usize) -> Self {
        Self(Shape::Even { first: data, stride: 0, count: blocks })
    }

    /// Blocks of any lengths, anywhere: the v and w forms. If one rank lists its blocks, all must.
    #[inline(always)]
    pub fn listed(blocks: impl IntoIterator<Item = Result<Buffer>, IntoIter: ExactSizeIterator>) -> Result<Self> {
        let mut blocks = blocks.into_iter();
        Self::listed_by(blocks.len(), |_| blocks.next().expect("the iterator knows its length"))
    }

    /// As `listed`, where a function gives each of `count` blocks in turn.
    #[inline(always)]
    pub fn listed_by(count: usize, mut block: impl FnMut(usize) -> Result<Buffer>) -> Result<Self> {
        let (mut list, mut end) = (Vec::with_capacity(count), 0usize);
        for index in 0..count {
            let block = block(index)?;
            let sum = end.checked_add(block.len()).filter(|&sum| sum <= isize::MAX as usize);
            end = sum.ok_or_else(|| error!(Count, "the counts add up to more than {} bytes", isize::MAX))?;
            list.push((block, end));
        }
        Ok(Self(Shape::Listed(list)))
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        match &self.0 {
            Shape::Even { count, .. } => *count,
            Shape::Listed(list) => list.len(),
        }
    }

    #[inline(always)]
    pub fn block(&self, index: usize) -> Buffer {
        match &self.0 {
            Shape::Even { first, stride, count } => {
                assert!(index < *count);
                // SAFETY: whoever made the blocks vouched for `count` of them.
                unsafe { first.shifted(stride.wrapping_mul(index as isize)) }
            }
            Shape::Listed(list) => list[index].0.clone(),
        }
    }

    /// The packed bytes before a block. The index may be the count.
    #[inline(always)]
    pub(crate) fn offset(&self, index: usize) -> usize {
        match &self.0 {
            Shape::Even { first, .. } => first.len() * index,
            Shape::Listed(list) => index.checked_sub(1).map_or(0, |previous| list[previous].1),
        }
    }

    /// The packed bytes of all the blocks.
    #[inline(always)]
    pub fn total(&self) -> usize {
        self.offset(self.count())
    }

    #[inline(always)]
    pub(crate) fn longest(&self) -> usize {
        match &self.0 {
            Shape::Even { first, .. } => first.len(),
            Shape::Listed(list) => list.iter().map(|(block, _)| block.len()).max().unwrap_or(0),
        }
    }

    /// The length of every block, if the form of the call says that there is just one.
    #[inline(always)]
    pub(crate) fn even_len(&self) -> Option<usize> {
        match &self.0 {
            Shape::Even { first, .. } => Some(first.len()),
            Shape::Listed(_) => None,
        }
    }

    /// All the blocks, if they already lie in memory as their packed bytes.
    #[inline(always)]
    pub(crate) fn contiguous(&self) -> Option<Span<'_>> {
        let start = match &self.0 {
            Shape::Even { first, stride, .. } => first.contiguous().filter(|_| *stride == first.len() as isize)?,
            Shape::Listed(list) => {
                let mut filled = list.iter().filter(|(block, _)| !block.is_empty());
                let start = filled.next()?.0.contiguous()?;
                let follows =
                    |(block, end): &(Buffer, usize)| block.contiguous() == Some(start.wrapping_add(end - block.len()));
                filled.all(follows).then_some(start)?
            }
        };
        // SAFETY: the blocks, which are valid until their collective ends, cover exactly these bytes.
        Some(unsafe { Span::new(start, self.total()) })
    }

    /// Where a block lies in the packed bytes of them all.
    #[inline(always)]
    pub(crate) fn within<'a>(&self, packed: Span<'a>, index: usize) -> Span<'a> {
        packed.part(self.offset(index)..self.offset(index + 1))
    }
}
