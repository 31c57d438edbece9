//! One test binary, to keep linking quick.

mod constructors;
mod external;
mod layouts;
mod model;
mod reductions;

use rampion_datatype::{Buffer, Datatype, Predefined};

fn named(named: Predefined) -> &'static Datatype {
    Datatype::predefined(named)
}

/// The runs of `count` elements at address zero.
fn runs(datatype: &Datatype, count: usize) -> Vec<(isize, usize)> {
    // SAFETY: the buffer only lists its runs.
    let buffer = unsafe { Buffer::new(std::ptr::null_mut(), count, datatype) }.unwrap();
    buffer.runs(0, buffer.len()).map(|(address, len)| (address as isize, len)).collect()
}

fn random_bytes(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}
