//! The ways in which C describes a collective's buffers.

use crate::prelude::*;
use rampion_datatype::Buffer;
use rampion_mpi::collective::{Block, BlockList, Blocks};

pub type Counts<'a> = Ints<'a, usize>;
pub type Offsets<'a> = Ints<'a, isize>;
pub type LazyHandle<'a> = Later<'a, RawHandle>;
pub type Types<'a> = Handles<'a, Rc<Type>>;

/// `count` elements that start `offset` bytes after `base`.
#[inline(always)]
pub(super) fn elements(base: Address, offset: isize, count: usize, datatype: &Type) -> Result<Buffer> {
    // SAFETY: the standard makes the caller keep this memory valid until the collective is complete.
    unsafe { datatype.buffer(base.get()?.wrapping_offset(offset), count) }
}

#[inline(always)]
pub(super) fn even_blocks(base: *mut u8, count: usize, datatype: &Type, blocks: usize) -> Result<Blocks> {
    // SAFETY: the standard makes the caller keep this memory valid until the collective is complete.
    unsafe { datatype.blocks(base, count, blocks) }
}

/// The bytes that so many elements advance.
#[inline(always)]
pub(super) fn scaled(elements: isize, datatype: &Type) -> Result<isize> {
    let bytes = elements.checked_mul(datatype.extent());
    bytes.ok_or_else(|| error!(Arg, "a displacement is {elements}, but so many of {} overflow an address", **datatype))
}

impl Block for LazyData<'_> {
    #[inline(always)]
    fn is_in_place(&self) -> bool {
        self.in_place()
    }

    #[inline(always)]
    fn buffer(&self) -> Result<Buffer> {
        self.get()
    }
}

impl BlockList for LazyData<'_> {
    const IS_EVEN: bool = true;

    #[inline(always)]
    fn is_in_place(&self) -> bool {
        self.in_place()
    }

    #[inline(always)]
    fn blocks(&self, count: usize) -> Result<Blocks> {
        let data = self.get::<Data>()?;
        even_blocks(data.address, data.count, &data.datatype, count)
    }
}

/// One of a reduction's two buffers, which share a count and a type.
pub struct Operand<'a>(pub Address, pub usize, pub &'a Type);

impl Block for Operand<'_> {
    #[inline(always)]
    fn is_in_place(&self) -> bool {
        self.0.in_place()
    }

    #[inline(always)]
    fn buffer(&self) -> Result<Buffer> {
        elements(self.0, 0, self.1, self.2)
    }
}

/// The v form: one type, and for each block a count and a displacement in elements.
pub struct Varied<'a>(pub Address, pub Counts<'a>, pub Offsets<'a>, pub LazyHandle<'a>);

impl BlockList for Varied<'_> {
    const IS_EVEN: bool = false;

    #[inline(always)]
    fn is_in_place(&self) -> bool {
        self.0.in_place()
    }

    #[inline(always)]
    fn blocks(&self, count: usize) -> Result<Blocks> {
        let Self(base, counts, displacements, datatype) = self;
        let datatype: Rc<Type> = datatype.get()?;
        let (counts, displacements) = (counts.checked(count)?, displacements.checked(count)?);
        Blocks::listed_by(
            count,
            #[inline(always)]
            |index| match counts.at(index)? {
                0 => Ok(Buffer::EMPTY),
                count => elements(*base, scaled(displacements.at(index)?, &datatype)?, count, &datatype),
            },
        )
    }
}

/// The w form: for each block a count, a displacement in bytes and a type, which an empty block need not have.
pub struct Mixed<'a>(pub Address, pub Counts<'a>, pub Offsets<'a>, pub Types<'a>);

impl BlockList for Mixed<'_> {
    const IS_EVEN: bool = false;

    fn is_in_place(&self) -> bool {
        self.0.in_place()
    }

    fn blocks(&self, count: usize) -> Result<Blocks> {
        let Self(base, counts, offsets, types) = self;
        let blocks = counts.each(count)?.zip(offsets.each(count)?).zip(types.each(count)?);
        Blocks::listed(blocks.map(|((count, offset), datatype)| match count? {
            0 => Ok(Buffer::EMPTY),
            count => elements(*base, offset?, count, &*datatype.get()?),
        }))
    }
}
