//! Binds the objects behind handles to the conversions.

use crate::{Abi, Kind, Reaction};
use rampion_os::lock::Held;

/// An object that has an error handler.
pub trait Raises {
    fn reaction(&self, held: &Held) -> Reaction;
}

pub(crate) fn reaction(_: &'static Abi, _: &Held, _: Option<(Kind, i64)>) -> Reaction {
    Reaction::Abort
}

pub(crate) fn abort(_: &Held, class: i32, message: &str) -> ! {
    eprintln!("{message}");
    std::process::exit(class)
}
