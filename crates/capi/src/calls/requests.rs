//! Completing, starting, cancelling and freeing requests.

use crate::prelude::*;
use rampion_mpi::Process;
use rampion_mpi::request::{self, Callbacks, Collect, Completion, Failure, Patience};

/// For a call that completes one request: it leaves the status's error field alone.
#[inline(always)]
pub(crate) fn report(held: &Held, completion: Completion, status: Statuses) -> Result {
    status.set(completion.status);
    completion.failure.map_or(Ok(()), |failure| Err(blame(held, failure.error, &failure.owner)))
}

#[inline(always)]
fn report_or_empty(held: &Held, completion: Option<Completion>, status: Statuses) -> Result {
    if completion.is_none() {
        status.set_error(held, None);
    }
    report(held, completion.unwrap_or(Completion::of(Status::EMPTY)), status)
}

/// For a call that completes several: each failure is in a status, and the first is also the call's.
struct Reports<'a> {
    held: &'a Held,
    statuses: Statuses,
    count: usize,
    first_failure: Option<(usize, Box<Failure>)>,
}

impl<'a> Reports<'a> {
    #[inline(always)]
    fn new(held: &'a Held, statuses: Statuses) -> Self {
        Self { held, statuses, count: 0, first_failure: None }
    }

    #[inline(always)]
    fn add(&mut self, index: usize, Completion { status, failure }: Completion) {
        let place = self.statuses.at(self.count);
        self.count += 1;
        place.set(status);
        match failure {
            None => place.set_error(self.held, None),
            Some(failure) => self.add_failure(index, place, failure),
        }
    }

    #[cold]
    fn add_failure(&mut self, index: usize, place: Statuses, failure: Box<Failure>) {
        place.set_error(self.held, Some(&failure.error));
        self.first_failure.get_or_insert((index, failure));
    }

    #[inline(always)]
    fn end(self) -> Result {
        self.first_failure.map_or(Ok(()), |(index, failure)| {
            Err(blame(self.held, error!(InStatus, "request {index} failed: {}", failure.error), &failure.owner))
        })
    }
}

/// The flag of a test. It is written even when a request has failed.
type Flag<'a> = Option<Ints<'a, bool>>;

#[inline(always)]
fn raise_flag(flag: &Flag, value: bool) -> Result {
    flag.as_ref().map_or(Ok(()), |flag| flag.required().map(|flag| flag.set(value)))
}

/// A call that has a flag is a test.
#[inline(always)]
fn patience(flag: &Flag) -> Result<Patience> {
    raise_flag(flag, false).map(|()| if flag.is_some() { Patience::Test } else { Patience::Wait })
}

#[inline(always)]
fn one(held: &Held, request: Handle<Request>, collect: Collect, flag: Flag, status: Statuses) -> Result {
    let engine = Process::get(held)?.engine();
    let Some(completion) = request::one(engine, &request, patience(&flag)?, collect)? else { return Ok(()) };
    raise_flag(&flag, true)?;
    report_or_empty(held, completion, status).map_err(|error| lower_if_pending(flag, error))
}

/// A receive that a failure has only interrupted is not complete.
#[cold]
fn lower_if_pending(flag: Flag, error: Error) -> Error {
    flag.inspect(|flag| flag.set(error.class() != ErrorClass::ProcFailedPending));
    error
}

#[inline(always)]
fn all(held: &Held, requests: Handles<Request>, collect: Collect, flag: Flag, statuses: Statuses) -> Result {
    let (engine, mut reports) = (Process::get(held)?.engine(), Reports::new(held, statuses));
    let is_done = request::all(
        engine,
        &requests,
        patience(&flag)?,
        collect,
        #[inline(always)]
        |index, it| reports.add(index, it),
    )?;
    raise_flag(&flag, is_done)?;
    reports.end()
}

fn any(
    held: &Held,
    requests: Handles<Request>,
    collect: Collect,
    index: Ints<Option<usize>>,
    flag: Flag,
    status: Statuses,
) -> Result {
    index.required()?.set(None);
    let Some(found) = request::any(Process::get(held)?.engine(), &requests, patience(&flag)?, collect)? else {
        return Ok(());
    };
    let (which, completion) = found.unzip();
    index.set(which);
    raise_flag(&flag, true)?;
    report_or_empty(held, completion, status).map_err(|error| lower_if_pending(flag, error))
}

fn some(
    held: &Held,
    requests: Handles<Request>,
    (patience, collect): (Patience, Collect),
    outcount: Ints<Option<usize>>,
    indices: Ints<usize>,
    statuses: Statuses,
) -> Result {
    outcount.required()?;
    if !requests.is_empty() {
        indices.required()?;
    }
    let (engine, mut reports, mut written) = (Process::get(held)?.engine(), Reports::new(held, statuses), Ok(()));
    let is_any_active = request::some(engine, &requests, patience, collect, |index, completion| {
        written = indices.set_at(reports.count, index);
        reports.add(index, completion);
    })?;
    outcount.set(is_any_active.then_some(reports.count));
    written.and_then(|()| reports.end())
}

#[inline(always)]
pub fn wait(held: &Held, request: Handle<Request>, status: Statuses) -> Result {
    one(held, request, Collect::Yes, None, status)
}

#[inline(always)]
pub fn test(held: &Held, request: Handle<Request>, flag: Ints<bool>, status: Statuses) -> Result {
    one(held, request, Collect::Yes, Some(flag), status)
}

pub fn request_get_status(held: &Held, request: Handle<Request>, flag: Ints<bool>, status: Statuses) -> Result {
    one(held, request, Collect::No, Some(flag), status)
}

#[inline(always)]
pub fn waitall(held: &Held, array_of_requests: Handles<Request>, array_of_statuses: Statuses) -> Result {
    all(held, array_of_requests, Collect::Yes, None, array_of_statuses)
}

#[inline(always)]
pub fn testall(
    held: &Held,
    array_of_requests: Handles<Request>,
    flag: Ints<bool>,
    array_of_statuses: Statuses,
) -> Result {
    all(held, array_of_requests, Collect::Yes, Some(flag), array_of_statuses)
}

pub fn request_get_status_all(
    held: &Held,
    array_of_requests: Handles<Request>,
    flag: Ints<bool>,
    array_of_statuses: Statuses,
) -> Result {
    all(held, array_of_requests, Collect::No, Some(flag), array_of_statuses)
}

#[inline(always)]
pub fn waitany(
    held: &Held,
    array_of_requests: Handles<Request>,
    index: Ints<Option<usize>>,
    status: Statuses,
) -> Result {
    any(held, array_of_requests, Collect::Yes, index, None, status)
}

#[inline(always)]
pub fn testany(
    held: &Held,
    array_of_requests: Handles<Request>,
    index: Ints<Option<usize>>,
    flag: Ints<bool>,
    status: Statuses,
) -> Result {
    any(held, array_of_requests, Collect::Yes, index, Some(flag), status)
}

pub fn request_get_status_any(
    held: &Held,
    array_of_requests: Handles<Request>,
    index: Ints<Option<usize>>,
    flag: Ints<bool>,
    status: Statuses,
) -> Result {
    any(held, array_of_requests, Collect::No, index, Some(flag), status)
}

#[inline(always)]
pub fn waitsome(
    held: &Held,
    array_of_requests: Handles<Request>,
    outcount: Ints<Option<usize>>,
    array_of_indices: Ints<usize>,
    array_of_statuses: Statuses,
) -> Result {
    some(held, array_of_requests, (Patience::Wait, Collect::Yes), outcount, array_of_indices, array_of_statuses)
}

#[inline(always)]
pub fn testsome(
    held: &Held,
    array_of_requests: Handles<Request>,
    outcount: Ints<Option<usize>>,
    array_of_indices: Ints<usize>,
    array_of_statuses: Statuses,
) -> Result {
    some(held, array_of_requests, (Patience::Test, Collect::Yes), outcount, array_of_indices, array_of_statuses)
}

pub fn request_get_status_some(
    held: &Held,
    array_of_requests: Handles<Request>,
    outcount: Ints<Option<usize>>,
    array_of_indices: Ints<usize>,
    array_of_statuses: Statuses,
) -> Result {
    some(held, array_of_requests, (Patience::Test, Collect::No), outcount, array_of_indices, array_of_statuses)
}

/// Runs `action`, outside the table if the request is of a kind that may wait or call the program.
fn act<R>(held: &Held, request: &Handle<Request>, action: impl FnOnce(&Request) -> Result<R>) -> Result<R> {
    let result = match request.with(|request| request.share())? {
        Some(shared) => action(&shared),
        None => request.with(|request| action(request))?,
    };
    result.map_err(|error| blame(held, error, &request.with(|request| request.owner()).unwrap_or_default()))
}

pub fn start(held: &Held, request: Handle<Request>) -> Result {
    act(held, &request, Request::start)
}

pub fn startall(held: &Held, array_of_requests: Handles<Request>) -> Result {
    array_of_requests.iter().try_for_each(|request| start(held, request))
}

pub fn cancel(held: &Held, request: Handle<Request>) -> Result {
    act(held, &request, Request::cancel)
}

pub fn request_free(request: Handle<Request>) -> Result {
    // The program's copy of the handle must still serve MPI_Grequest_complete.
    if request.with(|request| request.postpone_free())? { request.set(None) } else { request.take()?.free() }
}

pub fn pready(held: &Held, partition: usize, request: Handle<Request>) -> Result {
    act(held, &request, |request| request.pready([partition]))
}

pub fn pready_range(held: &Held, partition_low: usize, partition_high: usize, request: Handle<Request>) -> Result {
    act(held, &request, |request| {
        let is_in_order = partition_low <= partition_high;
        ensure!(is_in_order, Arg, "partition_low is {partition_low}, which is above partition_high, {partition_high}");
        request.pready(partition_low..=partition_high)
    })
}

pub fn pready_list(held: &Held, array_of_partitions: Vec<usize>, request: Handle<Request>) -> Result {
    act(held, &request, |request| request.pready(array_of_partitions))
}

pub fn parrived(held: &Held, request: Handle<Request>, partition: usize) -> Result<bool> {
    if request.is_null() { Ok(true) } else { act(held, &request, |request| request.parrived(partition)) }
}

struct Functions {
    query: RequestFn,
    free: RequestFn,
    cancel: RequestFn,
    state: usize,
}

impl Callbacks for Functions {
    fn query(&self) -> Result<Status> {
        self.query.query(self.state, Statuses::get)?
    }

    fn free(&self) -> Result {
        self.free.free(self.state)
    }

    fn cancel(&self, is_complete: bool) -> Result {
        self.cancel.cancel(self.state, is_complete)
    }
}

pub fn grequest_start(query_fn: RequestFn, free_fn: RequestFn, cancel_fn: RequestFn, extra_state: usize) -> Request {
    Request::generalized(Functions { query: query_fn, free: free_fn, cancel: cancel_fn, state: extra_state })
}

pub fn grequest_complete(held: &Held, request: Handle<Request>) -> Result {
    let engine = Process::get(held)?.engine();
    if act(held, &request, |request| request.declare_complete(engine))? { request.take()?.free() } else { Ok(()) }
}
