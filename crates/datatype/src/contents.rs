//! How a type was constructed, for `MPI_Type_get_envelope` and `MPI_Type_get_contents`.

use rampion_base::{Result, error};

use crate::{Datatype, Distribution, Order};

/// The constructor that made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    F90Real,
    F90Complex,
    F90Integer,
    Resized,
    ValueIndex,
}

/// One argument of a constructor. A large-count constructor reports its counts and addresses as `MPI_Count`.
#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Integer(i64),
    Count(i64),
    Address(isize),
    Order(Order),
    Distribution(Distribution),
    DefaultDarg,
    Undefined,
}

/// A constructor's arguments, in the order of its C prototype.
pub(crate) struct Recipe {
    combiner: Combiner,
    pub large: bool,
    leading: Vec<Argument>,
    /// Arrays that may be long, which follow those in this order.
    pub counts: Vec<i64>,
    pub addresses: Vec<isize>,
    pub datatypes: Vec<Datatype>,
}

impl Recipe {
    pub fn new(combiner: Combiner, arguments: impl IntoIterator<Item = Argument>, datatypes: &[&Datatype]) -> Self {
        let datatypes = datatypes.iter().copied().cloned().collect();
        let leading = arguments.into_iter().collect();
        Self { combiner, large: false, leading, counts: Vec::new(), addresses: Vec::new(), datatypes }
    }

    pub fn arguments(&self) -> impl Iterator<Item = Argument> {
        let counts = self.counts.iter().copied().map(Argument::Count);
        self.leading.iter().copied().chain(counts).chain(self.addresses.iter().copied().map(Argument::Address))
    }
}

/// The lengths of the arrays in [`Contents`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub combiner: Combiner,
    pub integers: usize,
    pub addresses: usize,
    pub large_counts: usize,
    pub datatypes: usize,
}

/// A constructor's arguments, as the standard lays them out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub integers: Vec<i32>,
    pub addresses: Vec<isize>,
    pub large_counts: Vec<i64>,
    pub datatypes: Vec<Datatype>,
}

/// An ABI's values for the constants that appear among the integers of [`Contents`].
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    pub order_c: i32,
    pub order_fortran: i32,
    pub distribute_block: i32,
    pub distribute_cyclic: i32,
    pub distribute_none: i32,
    pub distribute_default_darg: i32,
    pub undefined: i32,
}

impl Datatype {
    pub fn combiner(&self) -> Combiner {
        self.as_derived().map_or(Combiner::Named, |derived| derived.recipe.combiner)
    }

    pub fn envelope(&self) -> Envelope {
        let mut envelope =
            Envelope { combiner: self.combiner(), integers: 0, addresses: 0, large_counts: 0, datatypes: 0 };
        if let Ok(derived) = self.as_derived() {
            envelope.datatypes = derived.recipe.datatypes.len();
            for argument in derived.recipe.arguments() {
                match argument {
                    Argument::Count(_) | Argument::Address(_) if derived.recipe.large => envelope.large_counts += 1,
                    Argument::Address(_) => envelope.addresses += 1,
                    _ => envelope.integers += 1,
                }
            }
        }
        envelope
    }

    /// The constructor's arguments. The datatypes among them are the very ones that it was given.
    pub fn contents(&self, codes: &Codes) -> Result<Contents> {
        let derived = self.as_derived().map_err(|_| {
            error!(Type, "{self} is predefined, so it has no contents; check for MPI_COMBINER_NAMED first")
        })?;
        let recipe = &derived.recipe;
        let mut contents = Contents { datatypes: recipe.datatypes.clone(), ..Contents::default() };
        for argument in recipe.arguments() {
            match argument {
                Argument::Count(count) if recipe.large => contents.large_counts.push(count),
                Argument::Address(address) if recipe.large => contents.large_counts.push(address as i64),
                Argument::Address(address) => contents.addresses.push(address),
                Argument::Integer(value) | Argument::Count(value) => {
                    contents.integers.push(i32::try_from(value).map_err(|_| {
                        error!(
                            ValueTooLarge,
                            "the argument {value} of {self} does not fit in an int; use this call's _c form"
                        )
                    })?)
                }
                Argument::Order(Order::C) => contents.integers.push(codes.order_c),
                Argument::Order(Order::Fortran) => contents.integers.push(codes.order_fortran),
                Argument::Distribution(Distribution::Block) => contents.integers.push(codes.distribute_block),
                Argument::Distribution(Distribution::Cyclic) => contents.integers.push(codes.distribute_cyclic),
                Argument::Distribution(Distribution::None) => contents.integers.push(codes.distribute_none),
                Argument::DefaultDarg => contents.integers.push(codes.distribute_default_darg),
                Argument::Undefined => contents.integers.push(codes.undefined),
            }
        }
        Ok(contents)
    }
}
