//! Merging the ranks' pieces into large requests.
//!
//! The file is cut into windows, which are dealt in turn to the aggregators:
//!
//! ```text
//! window       0        1        2        3
//! data         abcabcab cabcabca bcabcabc abc       of ranks a, b and c
//! aggregator   first    second   first    second
//! ```
//!
//! For each window that it reaches, a rank sends the aggregator a header and then sends or receives the data, straight
//! between its own buffer and the window. The header holds the layout of the rank's share, and says which of this
//! aggregator's windows it reaches next, so the empty parts of a sparse access cost nothing.
//!
//! Each rank takes its windows in ascending order, both as a client and as an aggregator. So the lowest unfinished
//! window can always advance, and no step involves all ranks.

use crate::coverage::Coverage;
use crate::independent::{WIDEST_GAP, make_room};
use crate::storage::{Outcome, Storage};
use crate::view::{address_of, len_below};
use crate::{Access, Direction, Hints};
use rampion_base::{Result, error};
use rampion_coll::Team;
use rampion_datatype::Buffer;
use rampion_engine::{Envelope, Transfer, until};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::task::Poll;

const HEADER: i32 = 0;
const DATA: i32 = 1;
/// In a header, for the next window: there is none.
const NO_MORE: usize = usize::MAX;
/// A shorter window would cost more in messages than it gains by sharing the work.
const SHORTEST_WINDOW: usize = 32 << 10;
/// How many windows for each aggregator a client has under way, so that one fills while another is written.
const LOOKAHEAD: usize = 2;

/// What an aggregator keeps from call to call.
#[derive(Default)]
pub struct Workspace {
    window: Vec<u8>,
    coverage: Coverage,
}

/// The windows of one call.
pub struct Windows {
    origin: usize,
    len: usize,
    aggregators: usize,
}

impl Windows {
    pub fn over(span: Range<usize>, hints: &Hints) -> Self {
        let unit = hints.stripe.min(hints.window);
        let origin = span.start - span.start % unit;
        let even = (span.end - origin).div_ceil(hints.aggregators).max(SHORTEST_WINDOW).next_multiple_of(unit);
        Self { origin, len: even.min(hints.window - hints.window % unit), aggregators: hints.aggregators }
    }

    fn start(&self, window: usize) -> usize {
        self.origin.saturating_add(window.saturating_mul(self.len))
    }

    /// An aggregator's first window that meets a span.
    fn first(&self, aggregator: usize, span: &Range<usize>) -> Option<usize> {
        let reached = span.start.checked_sub(self.origin).filter(|_| !span.is_empty())? / self.len;
        let window = reached + (aggregator + self.aggregators - reached % self.aggregators) % self.aggregators;
        (self.start(window) < span.end).then_some(window)
    }
}

/// One rank's part in one call.
pub struct Exchange<'a> {
    pub team: &'a Team,
    /// For this call's messages alone.
    pub context: u64,
    pub storage: &'a Storage,
    pub windows: Windows,
    /// The rank of each aggregator.
    pub aggregators: &'a [usize],
    /// For each rank, the offsets that its places lie between.
    pub spans: &'a [Range<usize>],
    /// Its places ascend.
    pub access: &'a Access,
}

/// What this rank has in one window.
struct Share {
    /// The next window's number, and then the layout, unless it is empty.
    header: Vec<u8>,
    memory: Buffer,
    next: usize,
}

/// The transfers come first, so that they are dropped before the header.
struct Underway<'a> {
    transfers: [Option<Transfer<'a>>; 2],
    _header: Vec<u8>,
}

impl Underway<'_> {
    async fn finish(&mut self) -> Result {
        for transfer in self.transfers.iter_mut().flatten() {
            transfer.await?;
        }
        Ok(())
    }
}

impl Exchange<'_> {
    /// The inner result is that of the file system, for the windows that this rank served.
    pub async fn run(&self, workspace: &mut Workspace) -> Result<Outcome> {
        let mine = self.aggregators.iter().position(|&rank| rank == self.team.rank());
        let mut client = std::pin::pin!(self.take_part(mine));
        let mut server = std::pin::pin!(self.serve(mine, workspace));
        let (mut has_taken_part, mut served) = (false, None);
        std::future::poll_fn(|context| {
            has_taken_part = has_taken_part || client.as_mut().poll(context)?.is_ready();
            if served.is_none()
                && let Poll::Ready(outcome) = server.as_mut().poll(context)?
            {
                served = Some(outcome);
            }
            served.filter(|_| has_taken_part).map_or(Poll::Pending, |outcome| Poll::Ready(Ok(outcome)))
        })
        .await
    }

    fn share(&self, window: usize) -> Share {
        let (Access { places, memory, .. }, windows) = (self.access, &self.windows);
        let below = |window| len_below(places, windows.start(window));
        let (part, later) = (below(window)..below(window + 1), below(window + windows.aggregators));
        let rest = (later < places.len()).then(|| address_of(places, later)..self.spans[self.team.rank()].end);
        let next = rest.and_then(|rest| windows.first(window % windows.aggregators, &rest)).unwrap_or(NO_MORE);
        let mut header = next.to_ne_bytes().to_vec();
        if !part.is_empty() {
            places.slice(part.clone()).encode(windows.start(window), &mut header);
        }
        Share { header, memory: memory.slice(part), next }
    }

    fn envelope(&self, source: usize, tag: i32) -> Envelope {
        Envelope { context: self.context, source: source as i32, tag }
    }

    fn send(&self, to: usize, tag: i32, data: &Buffer) -> Transfer<'_> {
        self.team.engine().sending(self.team.members().peer(to), self.envelope(self.team.rank(), tag), data)
    }

    fn receive(&self, from: usize, into: Buffer) -> Transfer<'_> {
        self.team.engine().receiving(self.envelope(from, DATA), into)
    }

    /// Moves this rank's shares to or from the other aggregators.
    async fn take_part(&self, mine: Option<usize>) -> Result {
        let (span, count) = (&self.spans[self.team.rank()], self.aggregators.len());
        let others = (0..count).filter(|&aggregator| Some(aggregator) != mine);
        let mut due: BinaryHeap<_> = others.filter_map(|it| self.windows.first(it, span)).map(Reverse).collect();
        let mut underway = VecDeque::new();
        while let Some(Reverse(window)) = due.pop() {
            let (Share { mut header, memory, next }, rank) = (self.share(window), self.aggregators[window % count]);
            due.extend((next != NO_MORE).then_some(Reverse(next)));
            // SAFETY: the header's bytes stay where they are until the transfer has been dropped.
            let announced = self.send(rank, HEADER, &unsafe { Buffer::lend(&mut header) });
            let data = (!memory.is_empty()).then(|| match self.access.direction {
                Direction::Write => self.send(rank, DATA, &memory),
                Direction::Read => self.receive(rank, memory),
            });
            underway.push_back(Underway { transfers: [Some(announced), data], _header: header });
            if underway.len() > LOOKAHEAD * count {
                underway[0].finish().await?;
                underway.pop_front();
            }
        }
        self.team.engine().flush();
        for share in &mut underway {
            share.finish().await?;
        }
        Ok(())
    }

    async fn header_from(&self, rank: usize) -> Result<Vec<u8>> {
        let (engine, envelope, mut found) = (self.team.engine(), self.envelope(rank, HEADER), None);
        until(|| {
            found = engine.probe(envelope);
            found.is_some()
        })
        .await;
        let mut header = vec![0; found.map_or(0, |status| status.bytes)];
        // SAFETY: the transfer is dropped before the header.
        engine.receiving(envelope, unsafe { Buffer::lend(&mut header) }).await?;
        Ok(header)
    }

    /// Reads or writes this aggregator's windows. After the file system has failed, it only moves the messages.
    async fn serve(&self, mine: Option<usize>, workspace: &mut Workspace) -> Result<Outcome> {
        let Some(mine) = mine else { return Ok(Ok(())) };
        let firsts = self.spans.iter().enumerate().map(|(rank, span)| Some((self.windows.first(mine, span)?, rank)));
        let mut due: BinaryHeap<_> = firsts.flatten().map(Reverse).collect();
        let (mut outcome, mut encodings, mut clients) = (Ok(()), Vec::new(), Vec::new());
        while let Some(&Reverse((window, _))) = due.peek() {
            let mut own = Buffer::EMPTY;
            while let Some(&Reverse((_, rank))) = due.peek().filter(|first| first.0.0 == window) {
                due.pop();
                let header = if rank == self.team.rank() {
                    let share = self.share(window);
                    own = share.memory;
                    share.header
                } else {
                    self.header_from(rank).await?
                };
                let parts = header.split_first_chunk().map(|(next, layout)| (usize::from_ne_bytes(*next), layout));
                let (next, layout) = parts.filter(|(next, _)| *next > window).ok_or_else(|| {
                    error!(NotSame, "rank {rank} sent a malformed description of its part of the file")
                })?;
                due.extend((next != NO_MORE).then_some(Reverse((next, rank))));
                clients.extend((!layout.is_empty()).then_some(rank));
                encodings.extend_from_slice(layout);
            }
            if !clients.is_empty() {
                workspace.coverage.survey(&encodings, self.windows.len)?;
                self.serve_window(self.windows.start(window), &clients, &own, workspace, &mut outcome).await?;
            }
            encodings.clear();
            clients.clear();
        }
        Ok(outcome)
    }

    async fn serve_window(
        &self,
        start: usize,
        clients: &[usize],
        own: &Buffer,
        Workspace { window, coverage }: &mut Workspace,
        outcome: &mut Outcome,
    ) -> Result {
        // Starting on a cache line, as the file's pages do, no block of whole lines straddles one more.
        const LINE: usize = 64;
        let window = make_room(window, coverage.end() + LINE)
            .map_err(|_| error!(NoMem, "no memory for {} bytes of the file: lower cb_buffer_size", coverage.end()))?;
        let (window, direction) = (window.wrapping_add(window.align_offset(LINE)), self.access.direction);
        if direction == Direction::Read {
            // SAFETY: the window reaches the end of the last run.
            *outcome = outcome.and_then(|()| unsafe { self.read(start, window, &coverage.runs) });
        }
        let (mut transfers, mut own_part) = (Vec::with_capacity(clients.len()), Buffer::EMPTY);
        for (&rank, layout) in clients.iter().zip(&coverage.layouts) {
            // SAFETY: the survey found each layout to lie in the window, which outlives the transfers.
            let part = unsafe { Buffer::new(window, 1, layout) }?;
            match direction {
                _ if rank == self.team.rank() => own_part = part,
                Direction::Write => transfers.push(self.receive(rank, part)),
                Direction::Read => transfers.push(self.send(rank, DATA, &part)),
            }
        }
        let (to, from) = if direction == Direction::Write { (&own_part, own) } else { (own, &own_part) };
        // SAFETY: one side lies in the window, and the other in the access's memory, which only a read fills.
        unsafe { to.copy_from(from) };
        for transfer in transfers {
            transfer.await?;
        }
        if direction == Direction::Write {
            for run in &coverage.runs {
                // SAFETY: the run lies in the window, and has just been filled.
                let write =
                    || unsafe { self.storage.transfer(direction, start + run.start, window.add(run.start), run.len()) };
                *outcome = outcome.and_then(|()| write().map(drop));
            }
        }
        Ok(())
    }

    /// # Safety
    /// `window` is writable up to the end of the last run.
    unsafe fn read(&self, start: usize, window: *mut u8, runs: &[Range<usize>]) -> Outcome {
        for group in runs.chunk_by(|before, after| after.start - before.end <= WIDEST_GAP) {
            let (first, len) = (group[0].start, group[group.len() - 1].end - group[0].start);
            // SAFETY: the group lies within the caller's window.
            unsafe {
                let found = self.storage.transfer(Direction::Read, start + first, window.add(first), len)?;
                // Somebody has cut the file short since its size was taken.
                window.add(first + found).write_bytes(0, len - found);
            }
        }
        Ok(())
    }
}
