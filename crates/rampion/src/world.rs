//! Starting and ending MPI.

use crate::guarded::{IS_FINALIZED, enter, enter_for};
use crate::{Comm, Result, backend};
use rampion_os::lock;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

/// What a rank's program gives back. `?` turns any error into it.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The status of a Rust program that panics.
pub(crate) const PANIC_STATUS: i32 = 101;

/// Runs `program` between [`init`] and [`finalize`].
///
/// If it fails or panics on any rank, the whole job ends with that rank's message, and no rank is left waiting.
///
/// ```
/// let size = rampion::run(|world| Ok(world.size()));
/// assert_eq!(size, 1, "a program that no launcher started is a job of one rank");
/// ```
pub fn run<T>(program: impl FnOnce(&Comm) -> Outcome<T>) -> T {
    let whole = || -> Outcome<T> {
        let value = program(&init()?)?;
        finalize()?;
        Ok(value)
    };
    or_abort("the program", whole).unwrap_or_else(|error| abort(1, &error.to_string()))
}

/// Ends the job if `body` panics.
pub(crate) fn or_abort<T>(culprit: &str, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        abort(PANIC_STATUS, &format!("{culprit} panicked: {}", text.unwrap_or("no message")))
    })
}

/// Joins the job, and gives the communicator of all its ranks. A process may do so once.
///
/// [`run`] is simpler, unless `main` is `async`. A rank that exits without calling [`finalize`] ends the job as a
/// failure, so an early return does not leave the others waiting.
///
/// ```
/// let world = rampion::init()?;
/// println!("rank {} of {} is on {}", world.rank(), world.size(), rampion::host_name());
/// rampion::finalize()?;
/// # Ok::<(), rampion::Error>(())
/// ```
pub fn init() -> Result<Comm> {
    let held = enter()?;
    Ok(Comm::new(backend::init(&held)?))
}

/// Waits for all ranks to get here, and leaves the job. Any later communication is an error.
pub fn finalize() -> Result {
    let held = enter_for(|| "finalize")?;
    backend::finalize(&held)?;
    IS_FINALIZED.store(true, Relaxed);
    backend::engine(&held).stir();
    Ok(())
}

/// Ends every rank of the job. The launcher prints `message` and exits with `status`.
pub fn abort(status: i32, message: &str) -> ! {
    // There is nowhere to report a failure of this.
    let _ = std::io::stdout().flush();
    backend::abort(&lock::hold(), status, message)
}

/// The name by which the job knows this host.
pub fn host_name() -> String {
    backend::processor_name(&lock::hold())
}
