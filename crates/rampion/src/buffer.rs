//! What calls take as buffers, and the form in which the core gets them.

use crate::backend::{self, Block, BlockList, Buffer};
use crate::data::datatype_of;
use crate::{Data, Result};
use rampion_base::ensure;
use std::marker::PhantomData;
use std::sync::Arc;

/// Values to send: a slice, an array, a `Vec`, a [`SharedVec`](crate::SharedVec), or one number, tuple or struct.
///
/// Implement it for a container of your own, such as a matrix. For a lone value of a generic type, use
/// [`slice::from_ref`](std::slice::from_ref).
#[diagnostic::on_unimplemented(note = "a buffer holds `rampion::Data` values; send other types with `send_object`")]
pub trait Buf {
    /// The type of each value.
    type Item: Data;

    /// The values.
    fn items(&self) -> &[Self::Item];
}

/// Room to receive into. Its length never changes: a `Vec` offers its items, not its capacity.
pub trait BufMut: Buf {
    /// The values.
    fn items_mut(&mut self) -> &mut [Self::Item];
}

macro_rules! containers {
    ($([$($parameters:tt)*] $type:ty => $item:ty, |$this:ident| $items:expr;)*) => {$(
        impl<$($parameters)*> Buf for $type {
            type Item = $item;

            #[inline(always)]
            fn items(&self) -> &[$item] {
                let $this = self;
                $items
            }
        }
    )*};
}

containers! {
    [T: Data] [T] => T, |slice| slice;
    [T: Data, const N: usize] [T; N] => T, |array| array;
    [T: Data] Vec<T> => T, |vector| vector;
    [B: Buf + ?Sized] &B => B::Item, |pointer| B::items(pointer);
    [B: Buf + ?Sized] &mut B => B::Item, |pointer| B::items(pointer);
    [B: Buf + ?Sized] Box<B> => B::Item, |pointer| B::items(pointer);
    [B: Buf + ?Sized] Arc<B> => B::Item, |pointer| B::items(pointer);
}

macro_rules! mutable_containers {
    ($([$($parameters:tt)*] $type:ty, |$this:ident| $items:expr;)*) => {$(
        impl<$($parameters)*> BufMut for $type {
            #[inline(always)]
            fn items_mut(&mut self) -> &mut [Self::Item] {
                let $this = self;
                $items
            }
        }
    )*};
}

mutable_containers! {
    [T: Data] [T], |slice| slice;
    [T: Data, const N: usize] [T; N], |array| array;
    [T: Data] Vec<T>, |vector| vector;
    [B: BufMut + ?Sized] &mut B, |pointer| B::items_mut(pointer);
    [B: BufMut + ?Sized] Box<B>, |pointer| B::items_mut(pointer);
}

/// A buffer with a block for each rank. Any [`Buf`] is cut into equal blocks, and an [`Uneven`] as it says.
pub trait Blocks {
    /// The type of each value.
    type Item: Data;
    #[doc(hidden)]
    type Cut: Cut;
    #[doc(hidden)]
    fn parts(&self) -> (&[Self::Item], &[usize]);
}

/// [`Blocks`] to receive into.
pub trait BlocksMut: Blocks {
    #[doc(hidden)]
    fn parts_mut(&mut self) -> (&mut [Self::Item], &[usize]);
}

pub trait Cut {
    const IS_EVEN: bool;
}
pub enum Equally {}
pub enum ByCounts {}
impl Cut for Equally {
    const IS_EVEN: bool = true;
}
impl Cut for ByCounts {
    const IS_EVEN: bool = false;
}

impl<B: Buf + ?Sized> Blocks for B {
    type Item = B::Item;
    type Cut = Equally;

    fn parts(&self) -> (&[B::Item], &[usize]) {
        (self.items(), &[])
    }
}

impl<B: BufMut + ?Sized> BlocksMut for B {
    fn parts_mut(&mut self) -> (&mut [B::Item], &[usize]) {
        (self.items_mut(), &[])
    }
}

/// Blocks of different lengths, one after another. It makes a collective into its `v` form, such as `MPI_Gatherv`.
///
/// If one rank passes an `Uneven` to a call, all must, even those on which the argument is not used.
///
/// ```
/// use rampion::Uneven;
///
/// rampion::launch(3, |world| {
///     let mine = vec![world.rank(); world.rank()];
///     let mut all = Uneven::zeroed(world.allgather_value(mine.len())?)?;
///     world.allgather(&mine, &mut all)?;
///     assert_eq!(all.data, [1, 2, 2]);
///     assert_eq!(all.blocks().last(), Some(&[2, 2][..]));
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uneven<B> {
    /// All the blocks.
    pub data: B,
    /// The length of each rank's block. They must add up to that of `data`.
    pub counts: Vec<usize>,
}

impl<B: Buf> Uneven<B> {
    /// Cuts `data` into blocks of these lengths.
    pub fn new(data: B, counts: impl Into<Vec<usize>>) -> Self {
        Self { data, counts: counts.into() }
    }

    /// Each block. It panics if the counts add up to more than the data.
    pub fn blocks(&self) -> impl Iterator<Item = &[B::Item]> {
        let mut rest = self.data.items();
        self.counts.iter().map(move |&count| rest.split_off(..count).expect("the counts fit the data"))
    }
}

impl<T: Data> Uneven<Vec<T>> {
    /// Room for blocks of these lengths.
    pub fn zeroed(counts: Vec<usize>) -> Result<Self> {
        Ok(Self { data: crate::data::zeroed_vec(total(&counts))?, counts })
    }
}

fn total(counts: &[usize]) -> usize {
    counts.iter().fold(0, |sum, &count| sum.saturating_add(count))
}

impl<B: Buf> Blocks for Uneven<B> {
    type Item = B::Item;
    type Cut = ByCounts;

    fn parts(&self) -> (&[B::Item], &[usize]) {
        (self.data.items(), &self.counts)
    }
}

impl<B: BufMut> BlocksMut for Uneven<B> {
    fn parts_mut(&mut self) -> (&mut [B::Item], &[usize]) {
        (self.data.items_mut(), &self.counts)
    }
}

/// A buffer whose address is known, so that using it runs none of the program's code.
///
/// The core's `Buffer` has no lifetime. Whoever passes one on must see that the operation ends within `'a`.
pub(crate) struct Span<'a, T> {
    pub start: *mut T,
    pub len: usize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T: Data> Span<'a, T> {
    /// For data that the core only reads.
    #[inline(always)]
    pub fn of<B: Buf<Item = T> + ?Sized>(data: &'a B) -> Self {
        let items = data.items();
        Self { start: items.as_ptr().cast_mut(), len: items.len(), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn of_mut<B: BufMut<Item = T> + ?Sized>(room: &'a mut B) -> Self {
        let items = room.items_mut();
        Self { start: items.as_mut_ptr(), len: items.len(), borrow: PhantomData }
    }

    #[inline(always)]
    fn part(&self, first: usize, len: usize) -> Result<Buffer> {
        assert!(first <= self.len && len <= self.len - first);
        let start = self.start.wrapping_add(first).cast();
        // SAFETY: the part lies within the borrowed items, and `T`'s layout leaves their padding alone.
        unsafe {
            match T::LAYOUT.is_dense {
                true => Ok(Buffer::from_bytes(start, len * size_of::<T>())),
                false => Buffer::new(start, len, datatype_of::<T>()?),
            }
        }
    }
}

impl<T: Data> Block for Span<'_, T> {
    #[inline(always)]
    fn is_in_place(&self) -> bool {
        false
    }

    #[inline(always)]
    fn buffer(&self) -> Result<Buffer> {
        self.part(0, self.len)
    }
}

/// `MPI_IN_PLACE`.
pub(crate) struct InPlace;

impl Block for InPlace {
    #[inline(always)]
    fn is_in_place(&self) -> bool {
        true
    }

    fn buffer(&self) -> Result<Buffer> {
        Err(rampion_base::error!(Buffer, "this call cannot work in place"))
    }
}

/// A [`Span`] of blocks.
pub(crate) struct Spans<'a, T, C>(Span<'a, T>, &'a [usize], PhantomData<C>);

impl<'a, T: Data, C: Cut> Spans<'a, T, C> {
    pub fn of<B: Blocks<Item = T, Cut = C> + ?Sized>(data: &'a B) -> Self {
        let (items, counts) = data.parts();
        Self(Span::of(items), counts, PhantomData)
    }

    pub fn of_mut<B: BlocksMut<Item = T, Cut = C> + ?Sized>(room: &'a mut B) -> Self {
        let (items, counts) = room.parts_mut();
        Self(Span::of_mut(items), counts, PhantomData)
    }
}

impl<T: Data, C: Cut> BlockList for Spans<'_, T, C> {
    const IS_EVEN: bool = C::IS_EVEN;

    fn is_in_place(&self) -> bool {
        false
    }

    #[inline]
    fn blocks(&self, ranks: usize) -> Result<backend::Blocks> {
        let Self(span @ Span { start, len, .. }, counts, _) = self;
        if C::IS_EVEN {
            ensure!(
                len.is_multiple_of(ranks),
                Count,
                "a buffer of {len} items cannot be cut into {ranks} equal blocks"
            );
            // SAFETY: the blocks are exactly the borrowed items.
            return unsafe { backend::Blocks::even(start.cast(), len / ranks.max(1), datatype_of::<T>()?, ranks) };
        }
        ensure!(counts.len() == ranks, Count, "there are {} counts, but the call needs {ranks}", counts.len());
        ensure!(total(counts) == *len, Count, "the counts add up to {}, but the buffer has {len} items", total(counts));
        let mut next = 0;
        backend::Blocks::listed(counts.iter().map(|&count| {
            next += count;
            span.part(next - count, count)
        }))
    }
}
