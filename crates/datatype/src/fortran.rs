//! Predefined types that are asked for by their properties: Fortran kinds, sizes, and value-index pairs.

use rampion_base::{Result, ensure, error};

use crate::contents::{Argument, Recipe};
use crate::predefined::{Class, Predefined as P};
use crate::signature::{Content, Signature};
use crate::{Combiner, Datatype};

/// The classes of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
    Logical,
}

/// Each integer kind with its decimal range.
const INTEGERS: [(P, i32); 5] =
    [(P::Integer1, 2), (P::Integer2, 4), (P::Integer4, 9), (P::Integer8, 18), (P::Integer16, 38)];

/// The real and complex kinds that gfortran selects from, with their decimal precision and range.
const REALS: &[(P, P, i32, i32)] = &[
    (P::Real4, P::Complex8, 6, 37),
    (P::Real8, P::Complex16, 15, 307),
    #[cfg(target_arch = "x86_64")]
    (P::LongDouble, P::CLongDoubleComplex, 18, 4931),
    (P::Real16, P::Complex32, 33, 4931),
];

fn real_kind(p: Option<i32>, r: Option<i32>) -> Result<(P, P)> {
    ensure!(p.is_some() || r.is_some(), Arg, "p and r are both MPI_UNDEFINED, but one must be given");
    let (p, r) = (p.unwrap_or(0), r.unwrap_or(0));
    let kind = REALS.iter().find(|&&(_, _, precision, range)| p <= precision && r <= range);
    kind.map(|&(real, complex, ..)| (real, complex))
        .ok_or_else(|| error!(Arg, "p is {p} and r is {r}, but the widest real has precision 33 and range 4931"))
}

impl Datatype {
    /// `None` is `MPI_UNDEFINED`. Each call makes a new type; the layer above keeps one for each `(p, r)`.
    pub fn f90_real(p: Option<i32>, r: Option<i32>) -> Result<Self> {
        Self::fortran_kind(real_kind(p, r)?.0, Combiner::F90Real, &[p, r])
    }

    pub fn f90_complex(p: Option<i32>, r: Option<i32>) -> Result<Self> {
        Self::fortran_kind(real_kind(p, r)?.1, Combiner::F90Complex, &[p, r])
    }

    pub fn f90_integer(r: i32) -> Result<Self> {
        let kind = INTEGERS.iter().find(|&&(_, range)| r <= range);
        let (named, _) = kind.ok_or_else(|| error!(Arg, "r is {r}, but the widest integer has range 38"))?;
        Self::fortran_kind(*named, Combiner::F90Integer, &[Some(r)])
    }

    fn fortran_kind(named: P, combiner: Combiner, arguments: &[Option<i32>]) -> Result<Self> {
        let old = Self::predefined(named);
        let arguments =
            arguments.iter().map(|value| value.map_or(Argument::Undefined, |value| Argument::Integer(value.into())));
        Self::derive(old.shape(), Signature::new([(1, old)]), Recipe::new(combiner, arguments, &[]))
    }

    pub fn match_size(class: TypeClass, size: i64) -> Result<P> {
        let kinds: &[P] = match class {
            TypeClass::Integer => &INTEGERS.map(|(named, _)| named),
            TypeClass::Real => &[P::Real2, P::Real4, P::Real8, P::Real16],
            TypeClass::Complex => &[P::Complex4, P::Complex8, P::Complex16, P::Complex32],
            TypeClass::Logical => &[P::Logical1, P::Logical2, P::Logical4, P::Logical8, P::Logical16],
        };
        kinds.iter().copied().find(|named| named.size() as i64 == size).ok_or_else(|| {
            let sizes: Vec<_> = kinds.iter().map(|named| named.size()).collect();
            error!(Arg, "size is {size}, but {class:?} types have the sizes {sizes:?}")
        })
    }

    /// `MPI_Type_get_value_index`: a named pair if there is one, else a new type. `None` (`MPI_DATATYPE_NULL`) if
    /// `MPI_MINLOC` cannot compare the two.
    pub fn value_index(value: &Self, index: &Self) -> Option<Self> {
        let (first, second) = (value.as_predefined()?, index.as_predefined()?);
        if let Some(&named) = P::ALL.iter().find(|named| named.class() == Class::Pair(first, second)) {
            return Some(Self::named(named));
        }
        if !matches!((first.class(), second.class()), (Class::Integer(_) | Class::Real(_), Class::Integer(_))) {
            return None;
        }
        let shape = Self::structure(&[1, 1], &[0, second.offset_after(first) as isize], &[value, index]).ok()?.shape();
        let signature = Signature::new([(1, value), (1, index)]).holding(Content::Pairs(first, second));
        Self::derive(shape, signature, Recipe::new(Combiner::ValueIndex, [], &[value, index])).ok()
    }
}
