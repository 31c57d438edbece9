//! Fault tolerance: the calls of ULFM.

use crate::prelude::*;

/// Writes an output of a nonblocking call when that completes, which is under the lock.
fn writer<Place: 'static, T: ToC<Place>>(Later { raw, at }: Later<Place>) -> impl FnOnce(T) -> Result + use<Place, T> {
    let (abi, name) = (at.abi, at.name);
    move |value| {
        let written = rampion_os::lock::if_held(|held| value.to_c(raw, At::new(abi, Some(held), name)));
        written.expect("tasks run under the lock")
    }
}

pub fn comm_revoke(comm: &Rc<Comm>) {
    comm.revoke();
}

pub fn comm_is_revoked(comm: &Comm) -> bool {
    comm.is_revoked()
}

pub fn comm_get_failed(comm: &Comm) -> Rc<Group> {
    Rc::new(comm.failed())
}

pub fn comm_ack_failed(comm: &Comm, num_to_ack: usize) -> usize {
    comm.acknowledge(num_to_ack)
}

pub fn comm_failure_ack(comm: &Comm) {
    comm.acknowledge(usize::MAX);
}

pub fn comm_failure_get_acked(comm: &Comm) -> Rc<Group> {
    Rc::new(comm.acknowledged())
}

pub fn comm_agree(comm: &Comm, flag: Later<IntPlace>) -> Result {
    comm.agree(flag.get::<Ints<i32>>()?.get()?, writer(flag))
}

pub fn comm_iagree(comm: &Rc<Comm>, flag: Later<IntPlace>) -> Result<Request> {
    Ok(comm.iagree(flag.get::<Ints<i32>>()?.get()?, writer(flag)))
}

pub fn comm_shrink(comm: &Comm, newcomm: Handle<Rc<Comm>>) -> Result {
    super::communicators::give(newcomm, || comm.shrink())
}

pub fn comm_ishrink(comm: &Rc<Comm>, newcomm: Later<HandlePlace>) -> Result<Request> {
    newcomm.get::<Handle<Rc<Comm>>>()?.set(None)?;
    Ok(comm.ishrink(writer(newcomm)))
}
