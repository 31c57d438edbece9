//! Making datatypes, and asking about them.

use crate::Flavor;
use crate::prelude::*;
use rampion_datatype::{Codes, Combiner, Datatype, Distribution, Envelope, Order, TypeClass};

fn made(large: bool, datatype: Result<Datatype>) -> Result<Rc<Type>> {
    datatype.map(|datatype| Type::new(if large { datatype.with_large_counts() } else { datatype }))
}

fn order_of(order: Named) -> Result<Order> {
    order.one_of(ErrorClass::Arg, &[(Constant::ORDER_C, Order::C), (Constant::ORDER_FORTRAN, Order::Fortran)])
}

pub fn type_contiguous(large: bool, count: i64, oldtype: &Type) -> Result<Rc<Type>> {
    made(large, Datatype::contiguous(count, oldtype))
}

pub fn type_vector(large: bool, count: i64, blocklength: i64, stride: i64, oldtype: &Type) -> Result<Rc<Type>> {
    made(large, Datatype::vector(count, blocklength, stride, oldtype))
}

pub fn type_create_hvector(
    large: bool,
    count: i64,
    blocklength: i64,
    stride: isize,
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::hvector(count, blocklength, stride, oldtype))
}

pub fn type_indexed(
    large: bool,
    array_of_blocklengths: &[i64],
    array_of_displacements: &[i64],
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::indexed(array_of_blocklengths, array_of_displacements, oldtype))
}

pub fn type_create_hindexed(
    large: bool,
    array_of_blocklengths: &[i64],
    array_of_displacements: &[isize],
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::hindexed(array_of_blocklengths, array_of_displacements, oldtype))
}

pub fn type_create_indexed_block(
    large: bool,
    blocklength: i64,
    array_of_displacements: &[i64],
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::indexed_block(blocklength, array_of_displacements, oldtype))
}

pub fn type_create_hindexed_block(
    large: bool,
    blocklength: i64,
    array_of_displacements: &[isize],
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::hindexed_block(blocklength, array_of_displacements, oldtype))
}

pub fn type_create_struct(
    large: bool,
    array_of_blocklengths: &[i64],
    array_of_displacements: &[isize],
    array_of_types: &[Rc<Type>],
) -> Result<Rc<Type>> {
    let types: Vec<&Datatype> = array_of_types.iter().map(|datatype| &***datatype).collect();
    made(large, Datatype::structure(array_of_blocklengths, array_of_displacements, &types))
}

pub fn type_create_subarray(
    large: bool,
    array_of_sizes: &[i64],
    array_of_subsizes: &[i64],
    array_of_starts: &[i64],
    order: Named,
    oldtype: &Type,
) -> Result<Rc<Type>> {
    made(large, Datatype::subarray(array_of_sizes, array_of_subsizes, array_of_starts, order_of(order)?, oldtype))
}

#[expect(clippy::too_many_arguments, reason = "the standard's arguments")]
pub fn type_create_darray(
    large: bool,
    size: i64,
    rank: i64,
    array_of_gsizes: &[i64],
    array_of_distribs: &[Named],
    array_of_dargs: &[Named],
    array_of_psizes: &[i64],
    order: Named,
    oldtype: &Type,
) -> Result<Rc<Type>> {
    let choices = [
        (Constant::DISTRIBUTE_BLOCK, Distribution::Block),
        (Constant::DISTRIBUTE_CYCLIC, Distribution::Cyclic),
        (Constant::DISTRIBUTE_NONE, Distribution::None),
    ];
    let distribs = array_of_distribs.iter().map(|distrib| distrib.one_of(ErrorClass::Arg, &choices));
    let dargs = array_of_dargs.iter().map(|darg| (!darg.is(Constant::DISTRIBUTE_DFLT_DARG)).then_some(darg.value));
    let (distribs, dargs, order) = (distribs.collect::<Result<Vec<_>>>()?, dargs.collect::<Vec<_>>(), order_of(order)?);
    made(large, Datatype::darray(size, rank, array_of_gsizes, &distribs, &dargs, array_of_psizes, order, oldtype))
}

pub fn type_create_resized(large: bool, oldtype: &Type, lb: isize, extent: isize) -> Result<Rc<Type>> {
    made(large, Datatype::resized(oldtype, lb, extent))
}

pub fn type_dup(oldtype: &Rc<Type>) -> Result<Rc<Type>> {
    oldtype.dup()
}

pub fn type_create_f90_real(held: &Held, p: Option<i32>, r: Option<i32>) -> Result<Rc<Type>> {
    Type::f90_real(held, p, r)
}

pub fn type_create_f90_complex(held: &Held, p: Option<i32>, r: Option<i32>) -> Result<Rc<Type>> {
    Type::f90_complex(held, p, r)
}

pub fn type_create_f90_integer(held: &Held, r: i32) -> Result<Rc<Type>> {
    Type::f90_integer(held, r)
}

pub fn type_match_size(held: &Held, typeclass: Named, size: i64) -> Result<Rc<Type>> {
    let classes = [
        (Constant::TYPECLASS_INTEGER, TypeClass::Integer),
        (Constant::TYPECLASS_REAL, TypeClass::Real),
        (Constant::TYPECLASS_COMPLEX, TypeClass::Complex),
    ];
    Ok(Type::predefined(held, Datatype::match_size(typeclass.one_of(ErrorClass::Arg, &classes)?, size)?).clone())
}

/// Open MPI's header has no combiner for an unnamed pair, so its programs get only the named ones.
pub fn type_get_value_index(abi: &Abi, held: &Held, value_type: &Type, index_type: &Type) -> Option<Rc<Type>> {
    let pair = Type::value_index(held, value_type, index_type)?;
    (abi.flavor != Flavor::OpenMpi || pair.as_predefined().is_some()).then_some(pair)
}

pub fn type_commit(datatype: &Type) {
    datatype.commit();
}

pub fn type_free(datatype: Handle<Rc<Type>>) -> Result {
    if datatype.is_last() {
        datatype.get()?.free()?;
    }
    datatype.take().map(drop)
}

#[inline(always)]
pub fn type_size(datatype: &Type) -> usize {
    datatype.size()
}

pub fn type_get_extent(datatype: &Type) -> (isize, isize) {
    (datatype.lb(), datatype.extent())
}

pub fn type_get_true_extent(datatype: &Type) -> (isize, isize) {
    (datatype.true_lb(), datatype.true_extent())
}

pub fn type_extent(datatype: &Type) -> isize {
    datatype.extent()
}

pub fn type_lb(datatype: &Type) -> isize {
    datatype.lb()
}

pub fn type_ub(datatype: &Type) -> isize {
    datatype.ub()
}

pub fn type_get_name(datatype: Option<&Type>, type_name: TextOut) -> Result<usize> {
    type_name.set(&datatype.map_or_else(|| "MPI_DATATYPE_NULL".to_owned(), Type::name))
}

pub fn type_set_name(datatype: &Type, type_name: &str) {
    datatype.set_name(type_name);
}

fn envelope(large: bool, datatype: &Datatype) -> Result<Envelope> {
    let envelope = datatype.envelope();
    ensure!(large || envelope.large_counts == 0, Type, "{datatype} has large counts, so it needs this call's _c form");
    Ok(envelope)
}

pub fn type_get_envelope(large: bool, datatype: &Type) -> Result<(usize, usize, usize, usize, Constant)> {
    let Envelope { combiner, integers, addresses, large_counts, datatypes } = envelope(large, datatype)?;
    let combiner = match combiner {
        Combiner::Named => Constant::COMBINER_NAMED,
        Combiner::Dup => Constant::COMBINER_DUP,
        Combiner::Contiguous => Constant::COMBINER_CONTIGUOUS,
        Combiner::Vector => Constant::COMBINER_VECTOR,
        Combiner::Hvector => Constant::COMBINER_HVECTOR,
        Combiner::Indexed => Constant::COMBINER_INDEXED,
        Combiner::Hindexed => Constant::COMBINER_HINDEXED,
        Combiner::IndexedBlock => Constant::COMBINER_INDEXED_BLOCK,
        Combiner::HindexedBlock => Constant::COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => Constant::COMBINER_STRUCT,
        Combiner::Subarray => Constant::COMBINER_SUBARRAY,
        Combiner::Darray => Constant::COMBINER_DARRAY,
        Combiner::F90Real => Constant::COMBINER_F90_REAL,
        Combiner::F90Complex => Constant::COMBINER_F90_COMPLEX,
        Combiner::F90Integer => Constant::COMBINER_F90_INTEGER,
        Combiner::Resized => Constant::COMBINER_RESIZED,
        Combiner::ValueIndex => Constant::COMBINER_VALUE_INDEX,
    };
    Ok((integers, addresses, large_counts, datatypes, combiner))
}

#[expect(clippy::too_many_arguments, reason = "the standard's arguments")]
pub fn type_get_contents(
    abi: &Abi,
    held: &Held,
    large: bool,
    datatype: &Type,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_datatypes: usize,
    array_of_integers: Ints<i32>,
    array_of_addresses: Ints<isize>,
    array_of_large_counts: Ints<i64>,
    array_of_datatypes: Handles<Rc<Type>>,
) -> Result {
    let needed = envelope(large, datatype)?;
    for (name, room, count) in [
        ("max_integers", max_integers, needed.integers),
        ("max_addresses", max_addresses, needed.addresses),
        ("max_large_counts", max_large_counts, needed.large_counts),
        ("max_datatypes", max_datatypes, needed.datatypes),
    ] {
        ensure!(room >= count, Arg, "{name} is {room}, but the datatype has {count}");
    }
    let code = |constant| abi.value(constant) as i32;
    let contents = datatype.contents(&Codes {
        order_c: code(Constant::ORDER_C),
        order_fortran: code(Constant::ORDER_FORTRAN),
        distribute_block: code(Constant::DISTRIBUTE_BLOCK),
        distribute_cyclic: code(Constant::DISTRIBUTE_CYCLIC),
        distribute_none: code(Constant::DISTRIBUTE_NONE),
        distribute_default_darg: code(Constant::DISTRIBUTE_DFLT_DARG),
        undefined: code(Constant::UNDEFINED),
    })?;
    array_of_integers.write(contents.integers)?;
    array_of_addresses.write(contents.addresses)?;
    array_of_large_counts.write(contents.large_counts)?;
    array_of_datatypes.write(contents.datatypes.into_iter().map(|datatype| Type::of_contents(held, datatype)))
}

#[inline(always)]
pub fn get_count(status: Statuses, datatype: &Type) -> Result<Option<usize>> {
    Ok(datatype.count_of(status.required()?.outcome().0))
}

pub fn get_elements(status: Statuses, datatype: &Type) -> Result<Option<usize>> {
    Ok(datatype.elements(status.required()?.outcome().0))
}

pub fn status_set_elements(status: Statuses, datatype: &Type, count: usize) -> Result {
    let bytes = datatype.bytes_of_elements(count).filter(|&bytes| isize::try_from(bytes).is_ok());
    let bytes = bytes.ok_or_else(|| error!(Count, "count is {count}, which is more than {} bytes", isize::MAX))?;
    status.required().map(|status| status.set_outcome(bytes, status.outcome().1))
}
