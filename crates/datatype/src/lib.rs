//! MPI datatypes: what they describe, how their data is packed, and how it is reduced.
//!
//! A [`Datatype`] is compiled when it is constructed, to a tree of strided runs whose size follows the description and
//! not the number of elements. A [`Buffer`] lays such a tree over the program's memory. A [`Reducer`] combines packed
//! bytes.
//!
//! Invariants:
//! - A type never changes. Names, attributes and the committed flag belong to the layer above.
//! - Every size, bound and extent of a type that exists fits in an `isize`, and it nests at most [`MAX_DEPTH`] deep.
//! - Packing keeps no state: any range of packed bytes can be moved at any time, in any order.
//! - The gaps of a buffer are neither read nor written.
//! - The result of a reduction depends on its operands alone, not on their count, their alignment or the processor.

mod array;
mod bounds;
mod buffer;
mod bytes;
mod construct;
mod contents;
mod copy;
mod datatype;
mod external;
mod fortran;
mod layout;
mod predefined;
mod rebuild;
mod reduce;
mod runs;
mod signature;
mod slice;
mod wide;
mod wire;

pub use array::{Distribution, Order};
pub use buffer::Buffer;
pub use bytes::{copy_bytes, copy_claims_lines, is_just_past};
pub use contents::{Codes, Combiner, Contents, Envelope};
pub use datatype::{Datatype, MAX_DEPTH};
pub use fortran::TypeClass;
pub use predefined::Predefined;
pub use reduce::{Kernel, Operator, Reducer, UserFunction};
pub use runs::Runs;
