//! Vectors in memory that the host's other ranks map.

use crate::data::zeroed;
use crate::guarded::enter;
use crate::{Buf, BufMut, Data, Result, backend};
use rampion_os::lock;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A vector of fixed length whose long messages are copied once, without the kernel, between ranks of a host.
///
/// Its memory is that of `MPI_Alloc_mem`. Other ranks touch it only during an operation that it was passed to.
///
/// ```
/// rampion::launch(2, |world| {
///     let mut field = rampion::SharedVec::from_fn(100_000, |index| (index * world.rank()) as f64)?;
///     world.bcast(&mut field, 1)?;
///     assert_eq!(field[99_999], 99_999.0);
///     Ok(())
/// });
/// ```
pub struct SharedVec<T: Data>(NonNull<[T]>);

// SAFETY: it owns its items as a `Vec` does, they are `Send` and `Sync`, and it is freed under the lock.
unsafe impl<T: Data> Send for SharedVec<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Data> Sync for SharedVec<T> {}

impl<T: Data> SharedVec<T> {
    /// `len` items whose bytes are zero.
    pub fn zeroed(len: usize) -> Result<Self> {
        Self::from_fn(len, |_| zeroed())
    }

    /// A copy of `items`.
    pub fn from_slice(items: &[T]) -> Result<Self> {
        Self::from_fn(items.len(), |index| items[index])
    }

    /// `len` items, each made from its index.
    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Result<Self> {
        const { assert!(align_of::<T>() <= 64, "the memory is aligned to 64 bytes") };
        let start = backend::allocate(&enter()?, len.saturating_mul(size_of::<T>()))?;
        let start = NonNull::new(start.cast::<T>()).expect("an allocation has an address");
        // Should `item` panic, this frees the memory without reading it.
        let vector = Self(NonNull::slice_from_raw_parts(start, len));
        // SAFETY: the memory is aligned, and has room for `len` items.
        (0..len).for_each(|index| unsafe { start.add(index).write(item(index)) });
        Ok(vector)
    }
}

impl<T: Data> Drop for SharedVec<T> {
    fn drop(&mut self) {
        let held = lock::hold();
        // SAFETY: an operation borrows or owns its buffer, so none uses this one.
        let freed = unsafe { backend::free(&held, self.0.as_ptr().cast()) };
        debug_assert_eq!(freed, Ok(()));
    }
}

impl<T: Data> Deref for SharedVec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the vector owns these items, and all were written when it was made.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Data> DerefMut for SharedVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T: Data> Buf for SharedVec<T> {
    type Item = T;

    fn items(&self) -> &[T] {
        self
    }
}

impl<T: Data> BufMut for SharedVec<T> {
    fn items_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Data + fmt::Debug> fmt::Debug for SharedVec<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items().fmt(formatter)
    }
}
