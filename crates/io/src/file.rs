//! An open file, and the calls on it other than collective access.

use crate::registry::Registry;
use crate::storage::{self, Outcome, Storage, explain};
use crate::two_phase::Workspace;
use crate::{Access, Direction, Hints, independent};
use rampion_base::{Error, Result, ensure, error};
use rampion_coll::{Call, Root, Team, derive_context};
use rampion_datatype::Operator;
use rustix::io::Errno;
use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// How a file is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub unique_open: bool,
    pub sequential: bool,
    pub append: bool,
}

impl Mode {
    fn bits(self) -> u64 {
        let Self { read, write, create, exclusive, delete_on_close, unique_open, sequential, append } = self;
        let all = [read, write, create, exclusive, delete_on_close, unique_open, sequential, append];
        all.into_iter().fold(0, |bits, bit| bits << 1 | u64::from(bit))
    }
}

impl Direction {
    pub(crate) fn verb(self) -> &'static str {
        if self == Self::Read { "read" } else { "write" }
    }
}

/// Methods that the documentation calls collective must be called by all ranks, in one order, one at a time.
pub struct SharedFile {
    pub(crate) team: Rc<Team>,
    /// The parent of the contexts of its messages.
    pub(crate) traffic: u64,
    pub(crate) storage: Storage,
    /// Absolute, since the program may change its directory before the file is deleted.
    path: PathBuf,
    mode: Mode,
    hints: Cell<Hints>,
    /// All ranks, in the order in which they are made aggregators: one of each host, then a second, and so on.
    pub(crate) aggregators: Vec<usize>,
    registry: Registry,
    is_atomic: Cell<bool>,
    /// Whether this rank has written alone since all ranks last agreed to drop their caches.
    pub(crate) has_news: Cell<bool>,
    pub(crate) exchanges: Cell<u64>,
    pub(crate) workspace: Cell<Workspace>,
}

/// Gives all ranks the failure of the lowest rank that has one.
async fn agree(call: Call, rank: usize, outcome: Outcome, verb: &str, path: &Path) -> Result {
    let own = outcome.map_or_else(|cause| (rank as i64) << 16 | i64::from(cause.raw_os_error()), |()| i64::MAX);
    let [worst] = call.allreduce_values([own], Operator::Min).await?;
    if worst == i64::MAX {
        return Ok(());
    }
    let (rank, cause) = (worst >> 16, Errno::from_raw_os_error(i32::from(worst as u16)));
    Err(explain(cause, format_args!("rank {rank} cannot {verb} {path:?}")))
}

/// The ranks in the order of [`SharedFile::aggregators`], and the number of hosts.
fn spread(hosts: impl Iterator<Item = u64>) -> (Vec<usize>, usize) {
    let mut counts = HashMap::new();
    let turn = |host| *counts.entry(host).and_modify(|count| *count += 1).or_insert(0usize);
    let mut ranks: Vec<_> = hosts.map(turn).zip(0..).collect();
    ranks.sort_unstable();
    (ranks.into_iter().map(|(_, rank)| rank).collect(), counts.len())
}

impl SharedFile {
    /// Collective. The team serves this file alone, and `host` is the name of this rank's host.
    pub async fn open(
        team: Rc<Team>,
        host: &str,
        path: &Path,
        mode: Mode,
        given: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Rc<Self>> {
        let (rank, host) = (team.rank(), derive_context(0, host.bytes().map(u64::from)));
        let all = team.call().allgather_value([host, mode.bits()]).await?;
        if let Some(odd) = all.iter().position(|[_, bits]| *bits != all[0][1]) {
            return Err(error!(NotSame, "amode must be the same on all ranks, but ranks 0 and {odd} differ"));
        }
        let (aggregators, hosts) = spread(all.iter().map(|[host, _]| *host));
        let mut hints = [Hints::new(team.size(), hosts)];
        hints[0].update(given, team.size(), true);
        team.call().bcast_values(&mut hints, Root::Rank(0)).await?;
        let ([hints], path) = (hints, std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));

        let is_coherent = team.is_on_one_host() || hints.caches_are_coherent();
        let open = |mode: Mode| {
            let storage = Storage::open(&path, mode, hints.permissions as u32, is_coherent)?;
            if mode.write {
                storage.keep_writes_exact()?;
            }
            Ok(storage)
        };
        // Rank 0 creates the file before the others look for it. They may create it too, which gets them past an
        // NFS client's memory of its absence, and serves a program that gives each host a file on its own disk.
        let first = (rank == 0 && mode.create).then(|| open(mode));
        if mode.create {
            let outcome = first.as_ref().map_or(Ok(()), |opened| opened.as_ref().map(drop).map_err(|cause| *cause));
            agree(team.call(), rank, outcome, "create", &path).await?;
        }
        let storage = first.unwrap_or_else(|| open(Mode { exclusive: false, ..mode }));
        agree(team.call(), rank, storage.as_ref().map(drop).map_err(|cause| *cause), "open", &path).await?;
        let traffic = derive_context(team.context(), [u64::from_be_bytes(*b"file i/o")]);
        Ok(Rc::new(Self {
            storage: storage.map_err(|cause| explain(cause, "cannot open the file"))?,
            registry: Registry::new(&team, traffic).await?,
            team,
            traffic,
            path,
            mode,
            hints: Cell::new(hints),
            aggregators,
            is_atomic: Cell::new(false),
            has_news: Cell::new(false),
            exchanges: Cell::new(0),
            workspace: Cell::default(),
        }))
    }

    /// Collective. Once it has returned on any rank, every rank's writes are there for whoever opens the file next.
    pub async fn close(&self) -> Result {
        let closed = self.agree(self.team.call(), self.storage.close(), "finish writing").await;
        self.registry.close().await?;
        if self.mode.delete_on_close {
            let outcome = if self.team.rank() == 0 { storage::remove(&self.path) } else { Ok(()) };
            // Another handle to the file may have deleted it.
            let outcome = if outcome == Err(Errno::NOENT) { Ok(()) } else { outcome };
            self.agree(self.team.call(), outcome, "delete").await?;
        }
        closed
    }

    pub(crate) async fn agree(&self, call: Call, outcome: Outcome, verb: &str) -> Result {
        agree(call, self.team.rank(), outcome, verb, &self.path).await
    }

    fn failure(&self, verb: &str, cause: Errno) -> Error {
        explain(cause, format_args!("cannot {verb} {:?}", self.path))
    }

    /// Collective. Fails on all ranks unless they pass the same value. No rank returns before all have entered.
    pub async fn require_same(&self, name: &str, value: i64) -> Result {
        let all = self.team.call().allgather_value(value).await?;
        let Some(odd) = all.iter().position(|value| *value != all[0]) else { return Ok(()) };
        Err(error!(
            NotSame,
            "{name} must be the same on all ranks, but is {} on rank 0 and {} on rank {odd}", all[0], all[odd]
        ))
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn hints(&self) -> Hints {
        self.hints.get()
    }

    /// Collective.
    pub async fn set_hints(&self, given: &dyn Fn(&str) -> Option<String>) -> Result {
        let mut hints = [self.hints()];
        hints[0].update(given, self.team.size(), false);
        self.team.call().bcast_values(&mut hints, Root::Rank(0)).await?;
        self.hints.set(hints[0]);
        Ok(())
    }

    pub fn is_atomic(&self) -> bool {
        self.is_atomic.get()
    }

    /// Collective.
    pub async fn set_atomic(&self, is_atomic: bool) -> Result {
        self.require_same("flag", is_atomic.into()).await?;
        self.is_atomic.set(is_atomic);
        self.settle().await
    }

    /// Collective. Lets each rank see all that the others have written.
    pub async fn settle(&self) -> Result {
        let agreed = self.agree(self.team.call(), self.publish(), "write").await;
        self.storage.expire();
        agreed
    }

    /// Flushes, where all ranks will then meet and drop their caches.
    pub(crate) fn publish(&self) -> Outcome {
        self.has_news.set(false);
        self.storage.flush()
    }

    /// Takes this rank's writes to the device, and lets it see those that others have taken there.
    pub fn sync(&self) -> Result {
        self.storage.expire();
        self.storage.persist().map_err(|cause| self.failure("write", cause))
    }

    pub fn size(&self) -> Result<usize> {
        if self.is_atomic() {
            self.storage.expire();
        }
        self.storage.size().map_err(|cause| self.failure("find the size of", cause))
    }

    /// Collective.
    pub async fn set_size(&self, size: usize) -> Result {
        self.change_size(size, "resize", Storage::resize).await
    }

    /// Collective.
    pub async fn preallocate(&self, size: usize) -> Result {
        self.change_size(size, "preallocate", Storage::allocate).await
    }

    async fn change_size(&self, size: usize, verb: &str, change: fn(&Storage, usize) -> Outcome) -> Result {
        let mut outcome = self.publish();
        self.require_same("size", size as i64).await?;
        if self.team.rank() == 0 {
            outcome = outcome.and_then(|()| change(&self.storage, size)).and_then(|()| self.storage.flush());
        }
        let agreed = self.agree(self.team.call(), outcome, verb).await;
        self.storage.expire();
        agreed
    }

    /// This rank's access alone. Returns how many bytes it moved. It waits only in atomic mode.
    pub async fn access(&self, access: &Access) -> Result<usize> {
        let Access { direction, places, memory } = access;
        ensure!(
            places.len() == memory.len(),
            Intern,
            "an access has {} places for {} bytes",
            places.len(),
            memory.len()
        );
        let outcome = if self.is_atomic() && !places.is_empty() {
            self.registry.lock().await?;
            self.storage.expire();
            let outcome = independent::access(&self.storage, access).and_then(|len| self.storage.flush().map(|()| len));
            self.registry.unlock().await?;
            outcome
        } else {
            let outcome = independent::access(&self.storage, access);
            self.has_news.set(self.has_news.get() || *direction == Direction::Write);
            outcome
        };
        outcome.map_err(|cause| self.failure(direction.verb(), cause))
    }

    /// Moves the shared pointer on, and returns where it was.
    pub async fn advance_shared(&self, len: usize) -> Result<usize> {
        self.registry.advance(len).await
    }

    /// Collective. Once all ranks have entered, rank 0 moves the shared pointer to where `change` says, or fails with
    /// `None`. All learn where it was and where it is.
    pub async fn change_shared(&self, change: impl FnOnce(usize) -> Option<usize>) -> Result<Option<[usize; 2]>> {
        self.team.call().barrier().await?;
        let mut news = [0, usize::MAX];
        if self.team.rank() == 0 {
            news[0] = self.registry.advance(0).await?;
            if let Some(position) = change(news[0]) {
                self.registry.set(position).await?;
                news[1] = position;
            }
        }
        self.team.call().bcast_values(&mut news, Root::Rank(0)).await?;
        Ok((news[1] != usize::MAX).then_some(news))
    }

    /// Collective. Moves the shared pointer past all ranks' lengths, and returns where this rank's part starts.
    pub async fn advance_in_order(&self, len: usize) -> Result<usize> {
        let lengths = self.team.call().allgather_value(len).await?;
        let sum = |lengths: &[usize]| lengths.iter().fold(0usize, |sum, len| sum.saturating_add(*len));
        let mut start = [if self.team.rank() == 0 { self.registry.advance(sum(&lengths)).await? } else { 0 }];
        self.team.call().bcast_values(&mut start, Root::Rank(0)).await?;
        Ok(start[0].saturating_add(sum(&lengths[..self.team.rank()])))
    }
}
