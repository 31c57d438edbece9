//! Communicators.

use super::groups::likeness;
use crate::prelude::*;
use rampion_mpi::SplitType;

#[inline(always)]
pub fn comm_rank(comm: &Comm) -> usize {
    comm.rank()
}

#[inline(always)]
pub fn comm_size(comm: &Comm) -> usize {
    comm.size()
}

pub fn comm_test_inter(comm: &Comm) -> bool {
    comm.is_inter()
}

pub fn comm_group(comm: &Comm) -> Rc<Group> {
    Rc::new(comm.group())
}

pub fn comm_remote_size(comm: &Comm) -> Result<usize> {
    Ok(comm.remote_group()?.size())
}

pub fn comm_remote_group(comm: &Comm) -> Result<Rc<Group>> {
    comm.remote_group().map(Rc::new)
}

pub fn comm_compare(comm1: &Comm, comm2: &Comm) -> Constant {
    likeness(comm1.compare(comm2))
}

/// A constructor that fails leaves `MPI_COMM_NULL`.
pub(crate) fn give<C: Into<Option<Rc<Comm>>>>(newcomm: Handle<Rc<Comm>>, make: impl FnOnce() -> Result<C>) -> Result {
    newcomm.set(None)?;
    newcomm.set(make()?.into())
}

pub fn comm_dup(comm: &Rc<Comm>, newcomm: Handle<Rc<Comm>>) -> Result {
    give(newcomm, || comm.dup(None))
}

pub fn comm_dup_with_info(comm: &Rc<Comm>, info: Option<&Info>, newcomm: Handle<Rc<Comm>>) -> Result {
    give(newcomm, || comm.dup(info))
}

pub fn comm_idup(comm: &Rc<Comm>, newcomm: Handle<Rc<Comm>>) -> Result<Request> {
    comm_idup_with_info(comm, None, newcomm)
}

pub fn comm_idup_with_info(comm: &Rc<Comm>, info: Option<&Info>, newcomm: Handle<Rc<Comm>>) -> Result<Request> {
    give(newcomm, || comm.dup(info)).map(|()| Request::done())
}

pub fn comm_split(comm: &Comm, color: Option<u64>, key: i32) -> Result<Option<Rc<Comm>>> {
    comm.split(color, key)
}

pub fn comm_split_type(comm: &Comm, split_type: Named, key: i32, info: Option<&Info>) -> Result<Option<Rc<Comm>>> {
    let kinds = [
        (Constant::COMM_TYPE_SHARED, Some(SplitType::Shared)),
        (Constant::COMM_TYPE_HW_GUIDED, Some(SplitType::HardwareGuided)),
        (Constant::COMM_TYPE_HW_UNGUIDED, Some(SplitType::HardwareUnguided)),
        (Constant::COMM_TYPE_RESOURCE_GUIDED, Some(SplitType::ResourceGuided)),
        (Constant::UNDEFINED, None),
    ];
    comm.split_type(split_type.one_of(ErrorClass::Arg, &kinds)?, key, info)
}

pub fn comm_create(comm: &Comm, group: &Group) -> Result<Option<Rc<Comm>>> {
    comm.create(group)
}

pub fn comm_create_group(comm: &Comm, group: &Group, tag: Tag) -> Result<Option<Rc<Comm>>> {
    comm.create_group(group, tag)
}

pub fn intercomm_create(
    local_comm: &Comm,
    local_leader: Rank,
    peer_comm: Handle<Rc<Comm>>,
    remote_leader: Rank,
    tag: Tag,
) -> Result<Rc<Comm>> {
    local_comm.create_inter(local_leader, || Ok((peer_comm.get()?, remote_leader, tag)))
}

pub fn intercomm_merge(intercomm: &Comm, high: bool) -> Result<Rc<Comm>> {
    intercomm.merge(high)
}

pub fn comm_free(comm: Handle<Rc<Comm>>) -> Result {
    if comm.is_last() {
        comm.get()?.free()?;
    }
    comm.take().map(drop)
}

pub fn comm_get_name(comm: Option<&Comm>, comm_name: TextOut) -> Result<usize> {
    comm_name.set(&comm.map_or_else(|| "MPI_COMM_NULL".to_owned(), Comm::name))
}

pub fn comm_set_name(comm: &Comm, comm_name: &str) {
    comm.set_name(comm_name);
}

pub fn comm_get_info(comm: &Comm) -> Rc<Info> {
    Rc::new(comm.info())
}

pub fn comm_set_info(comm: &Comm, info: Option<&Info>) {
    info.inspect(|info| comm.set_info(info));
}
