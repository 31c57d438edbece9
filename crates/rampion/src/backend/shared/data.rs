//! Datatypes, buffers and reduction operations.

use super::ffi::*;
use crate::Result;
use crate::backend::Combine;
use rampion_datatype::{Operator, Order, Predefined};
use std::ffi::c_void;
use std::ptr::null_mut;

pub struct Datatype {
    pub(super) handle: MPI_Datatype,
    /// Bytes in a message.
    pub(super) size: usize,
    ownership: Ownership,
}

// SAFETY: a handle is only a name, which any thread may pass to the library.
unsafe impl Sync for Datatype {}

impl Datatype {
    #[inline]
    pub fn predefined(named: Predefined) -> &'static Self {
        macro_rules! table {
            ($($named:ident $handle:ident,)*) => {
                match named {
                    $(Predefined::$named => const {
                        &Self { handle: $handle, size: Predefined::$named.size(), ownership: Ownership::Borrowed }
                    },)*
                    _ => unreachable!("no Rust type is {named:?}"),
                }
            };
        }
        table! {
            Byte MPI_BYTE, Float MPI_FLOAT, Double MPI_DOUBLE,
            Int8 MPI_INT8_T, Int16 MPI_INT16_T, Int32 MPI_INT32_T, Int64 MPI_INT64_T, Integer16 MPI_INTEGER16,
            Uint8 MPI_UINT8_T, Uint16 MPI_UINT16_T, Uint32 MPI_UINT32_T, Uint64 MPI_UINT64_T,
            Long MPI_LONG, UnsignedLong MPI_UNSIGNED_LONG,
        }
    }

    pub fn named(named: Predefined) -> Self {
        Self { ..*Self::predefined(named) }
    }

    fn committed(mut handle: MPI_Datatype) -> Result<Self> {
        call!(MPI_Type_commit(&mut handle))?;
        Ok(Self { handle, size: fetch!(0, MPI_Type_size_c(handle))? as usize, ownership: Ownership::Owned })
    }

    pub fn contiguous(count: i64, item: &Self) -> Result<Self> {
        Self::committed(fetch!(MPI_DATATYPE_NULL, MPI_Type_contiguous_c(count, item.handle))?)
    }

    pub fn resized(inner: &Self, lower: isize, extent: isize) -> Result<Self> {
        Self::committed(fetch!(
            MPI_DATATYPE_NULL,
            MPI_Type_create_resized_c(inner.handle, lower as i64, extent as i64)
        )?)
    }

    pub fn structure(lengths: &[i64], offsets: &[isize], types: &[Self]) -> Result<Self> {
        assert!(lengths.len() == types.len() && offsets.len() == types.len());
        let offsets: Vec<_> = offsets.iter().map(|&offset| offset as i64).collect();
        let types: Vec<_> = types.iter().map(|field| field.handle).collect();
        Self::committed(fetch!(
            MPI_DATATYPE_NULL,
            MPI_Type_create_struct_c(wide(types.len()), lengths.as_ptr(), offsets.as_ptr(), types.as_ptr())
        )?)
    }

    pub fn subarray<const N: usize>(
        shape: &[i64; N],
        block: &[i64; N],
        corner: &[i64; N],
        order: Order,
        item: &Self,
    ) -> Result<Self> {
        let order = if matches!(order, Order::C) { MPI_ORDER_C } else { MPI_ORDER_FORTRAN };
        Self::committed(fetch!(
            MPI_DATATYPE_NULL,
            MPI_Type_create_subarray_c(N as i32, shape.as_ptr(), block.as_ptr(), corner.as_ptr(), order, item.handle)
        )?)
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            let _ = brief_call!(MPI_Type_free(&mut self.handle));
        }
    }
}

/// C's three arguments.
#[derive(Clone)]
pub struct Buffer {
    pub(super) start: *mut c_void,
    pub(super) count: i64,
    pub(super) datatype: MPI_Datatype,
    bytes: usize,
}

impl Buffer {
    pub const EMPTY: Self = Self { start: null_mut(), count: 0, datatype: MPI_BYTE, bytes: 0 };

    /// # Safety
    /// The memory stays valid until the operation on it is complete.
    #[inline]
    pub unsafe fn new(start: *mut u8, count: usize, datatype: &'static Datatype) -> Result<Self> {
        Ok(Self::of(start, count, datatype))
    }

    /// # Safety
    /// As for [`new`](Self::new).
    #[inline]
    pub unsafe fn from_bytes(start: *mut u8, len: usize) -> Self {
        Self::of(start, len, Datatype::predefined(Predefined::Byte))
    }

    #[inline]
    fn of(start: *mut u8, count: usize, datatype: &Datatype) -> Self {
        match count * datatype.size {
            // An empty slice of bytes has the address 1, which is `MPI_IN_PLACE`.
            0 => Self { datatype: datatype.handle, ..Self::EMPTY },
            bytes => Self { start: start.cast(), count: wide(count), datatype: datatype.handle, bytes },
        }
    }

    pub fn len(&self) -> usize {
        self.bytes
    }
}

pub struct Reducer {
    pub(super) op: MPI_Op,
    pub(super) datatype: &'static Datatype,
    ownership: Ownership,
}

pub(super) fn op_of(operator: Operator) -> MPI_Op {
    match operator {
        Operator::Sum => MPI_SUM,
        Operator::Prod => MPI_PROD,
        Operator::Min => MPI_MIN,
        Operator::Max => MPI_MAX,
        Operator::Band => MPI_BAND,
        Operator::Bor => MPI_BOR,
        Operator::Bxor => MPI_BXOR,
        Operator::Replace => MPI_REPLACE,
        Operator::NoOp => MPI_NO_OP,
        _ => unreachable!("the crate has no {operator:?}"),
    }
}

impl Reducer {
    #[inline]
    pub fn predefined(operator: Operator, datatype: &'static Datatype) -> Result<Self> {
        Ok(Self { op: op_of(operator), datatype, ownership: Ownership::Borrowed })
    }

    /// How many of the operation's elements so many bytes are.
    #[inline]
    pub(super) fn count(&self, bytes: usize) -> i64 {
        wide(bytes.checked_div(self.datatype.size).unwrap_or(0))
    }
}

/// # Safety
/// `combine` may be called with `state` and values of `datatype` until the collective ends.
pub unsafe fn reducer_calling(
    datatype: &'static Datatype,
    commutative: bool,
    combine: Combine,
    state: *const (),
) -> Result<Reducer> {
    let op =
        fetch!(MPI_OP_NULL, MPIX_Rust_op_create(combine as *mut c_void, state as *mut c_void, commutative.into()))?;
    Ok(Reducer { op, datatype, ownership: Ownership::Owned })
}

impl Drop for Reducer {
    /// A collective that is under way keeps its operation.
    #[inline]
    fn drop(&mut self) {
        if self.ownership == Ownership::Owned {
            let _ = brief_call!(MPI_Op_free(&mut self.op));
        }
    }
}
