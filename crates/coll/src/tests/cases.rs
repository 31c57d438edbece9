//! One rank's part in each collective, with the result that a naive program would get.

use super::data::{Array, BLANK, compose, reducer, words};
use crate::select::{self, Row};
use crate::{Blocks, Call, Root, Stamp, Team};
use rampion_base::Result;
use rampion_datatype::Buffer;
use rampion_engine::Peer;
use std::rc::Rc;
use std::slice::from_ref;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}

pub const KINDS: [(Kind, &[Row]); 11] = [
    (Kind::Barrier, &[]),
    (Kind::Bcast, select::BCAST),
    (Kind::Gather, select::GATHER),
    (Kind::Scatter, select::GATHER),
    (Kind::Allgather, select::ALLGATHER),
    (Kind::Alltoall, select::ALLTOALL),
    (Kind::Reduce, select::REDUCE),
    (Kind::Allreduce, select::ALLREDUCE),
    (Kind::ReduceScatter, select::REDUCE_SCATTER),
    (Kind::Scan, select::SCAN),
    (Kind::Exscan, select::SCAN),
];

/// What all ranks agree on.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    /// The words in a block.
    pub count: usize,
    pub root: Peer,
    /// The v form, with blocks of up to `count`.
    pub uneven: bool,
    pub in_place: bool,
    pub commutative: bool,
    /// Whether a reduction's result is checked, which takes each rank as long as the whole reduction.
    pub verified: bool,
    pub seed: u64,
}

impl Case {
    pub fn plain(kind: Kind, count: usize) -> Self {
        Self { kind, count, root: Peer(0), uneven: false, in_place: false, commutative: true, verified: true, seed: 0 }
    }

    pub fn random(random: &mut fastrand::Rng, kind: Kind, count: usize, ranks: usize) -> Self {
        let [uneven, in_place, commutative] = [(); 3].map(|()| random.bool());
        Self {
            kind,
            count,
            root: Peer(random.u32(..ranks as u32)),
            uneven,
            in_place,
            commutative,
            verified: true,
            seed: random.u64(..),
        }
    }

    /// Takes the call now.
    pub fn start(self, team: &Rc<Team>) -> impl Future<Output = Result> + use<> {
        self.part_of(team).run(Some(team.call()))
    }

    /// Takes the call when first polled, as a blocking one does. If it can be brief, that poll lasts until it ends.
    pub fn start_briefly(self, team: &Rc<Team>) -> impl Future<Output = Result> + use<> {
        self.part_of(team).run(None)
    }

    fn part_of(self, team: &Rc<Team>) -> Rank {
        let random = fastrand::Rng::with_seed(self.seed ^ u64::from(team.engine().me().0));
        let case = Self { in_place: self.in_place && team.remote().is_none(), ..self };
        Rank { case, team: team.clone(), me: team.engine().me(), random }
    }
}

struct Rank {
    case: Case,
    team: Rc<Team>,
    me: Peer,
    random: fastrand::Rng,
}

/// The result of the brief form, if no call has been taken and that form applies, or else of the general one.
macro_rules! unless_brief {
    ($rank:ident, $call:ident, $brief:expr, $general:expr) => {
        match $call.is_none().then(|| $brief).flatten() {
            Some(result) => result,
            None => {
                let $call = $call.unwrap_or_else(|| $rank.team.call());
                $general
            }
        }
    };
}

impl Rank {
    async fn run(mut self, call: Option<Call>) -> Result {
        let Case { kind, root, .. } = self.case;
        match kind {
            Kind::Barrier => unless_brief!(self, call, self.team.brief_barrier(Stamp::default()), call.barrier().await),
            Kind::Bcast => self.bcast(call).await,
            Kind::Gather => self.gather(call, root == self.me).await,
            Kind::Allgather => self.gather(call, true).await,
            Kind::Scatter => self.scatter(call).await,
            Kind::Alltoall => self.alltoall(call).await,
            Kind::ReduceScatter => self.reduce_scatter(call.unwrap_or_else(|| self.team.call())).await,
            Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan => self.reduce(call).await,
        }
    }

    fn root(&self) -> Root {
        match self.team.targets().rank_of(self.case.root) {
            Some(rank) => Root::Rank(rank),
            None if self.case.root == self.me => Root::Here,
            None => Root::Beside,
        }
    }

    /// Its length is the same in both directions, as an exchange in place needs.
    fn block(&self, from: Peer, to: Peer) -> Vec<u64> {
        let Case { count, uneven, .. } = self.case;
        words(from.0, to.0 as usize, if uneven { count * ((from.0 + to.0) as usize % 4) / 3 } else { count })
    }

    fn for_targets(&self, block: impl Fn(Peer) -> Vec<u64>) -> Vec<Vec<u64>> {
        self.team.targets().iter().map(block).collect()
    }

    /// The reduction of some words from each of the first `ranks` targets.
    fn reduced(&self, ranks: usize, words: impl Fn(Peer) -> Vec<u64>) -> Option<Vec<u64>> {
        let operation = if self.case.commutative { u64::wrapping_add } else { compose };
        let combine = |left: Vec<u64>, right| left.into_iter().zip(right).map(|(a, b)| operation(a, b)).collect();
        self.team.targets().iter().take(ranks).map(words).reduce(combine)
    }

    async fn bcast(&mut self, call: Option<Call>) -> Result {
        let data = [words(self.case.root.0, 0, self.case.count)];
        let make = if self.case.root == self.me { Array::new } else { Array::blank };
        let array = make(&mut self.random, &data, false);
        let brief = || self.team.brief_bcast(Stamp::default(), &array.buffer(), self.root().rank().ok()?);
        unless_brief!(self, call, brief(), call.bcast(&array.buffer(), self.root()).await)?;
        array.expect(if self.root() == Root::Beside { &[] } else { &data });
        Ok(())
    }

    async fn gather(&mut self, call: Option<Call>, receives: bool) -> Result {
        let Case { kind, root, uneven, in_place, .. } = self.case;
        let own = [self.block(self.me, root)];
        let expected = if receives { self.for_targets(|from| self.block(from, root)) } else { Vec::new() };
        let (send, all) =
            (Array::new(&mut self.random, &own, false), Array::blank(&mut self.random, &expected, uneven));
        let (mut data, blocks) = (Some(send.buffer()), if receives { all.blocks() } else { Blocks::NONE });
        if in_place && receives {
            all.set(self.team.rank(), &own[0]);
            data = None;
        }
        let brief = || match (kind, uneven) {
            (Kind::Allgather, _) => self.team.brief_allgather(Stamp::default(), data.as_ref(), &blocks),
            (_, false) => self.team.brief_gather(Stamp::default(), data.as_ref(), &blocks, self.root()),
            (_, true) => None,
        };
        let general = async |call: Call| match (kind, uneven) {
            (Kind::Allgather, _) => call.allgather(data.as_ref(), &blocks).await,
            (_, false) => call.gather(data.as_ref(), &blocks, self.root()).await,
            (_, true) => call.gatherv(data.as_ref(), &blocks, self.root()).await,
        };
        unless_brief!(self, call, brief(), general(call).await)?;
        send.expect(&own);
        all.expect(&expected);
        Ok(())
    }

    async fn scatter(&mut self, call: Option<Call>) -> Result {
        let Case { root, uneven, in_place, .. } = self.case;
        let own = [self.block(root, self.me)];
        let dealt = if root == self.me { self.for_targets(|to| self.block(root, to)) } else { Vec::new() };
        let (all, receive) =
            (Array::new(&mut self.random, &dealt, uneven), Array::blank(&mut self.random, &own, false));
        let blocks = if root == self.me { all.blocks() } else { Blocks::NONE };
        let into =
            Some(receive.buffer()).filter(|_| matches!(self.root(), Root::Rank(_)) && !(in_place && root == self.me));
        let brief = || self.team.brief_scatter(Stamp::default(), &blocks, into.as_ref(), self.root());
        let general = async |call: Call| match uneven {
            false => call.scatter(&blocks, into.as_ref(), self.root()).await,
            true => call.scatterv(&blocks, into.as_ref(), self.root()).await,
        };
        unless_brief!(self, call, (!uneven).then(brief).flatten(), general(call).await)?;
        all.expect(&dealt);
        receive.expect(if into.is_some() { &own } else { &[] });
        Ok(())
    }

    async fn alltoall(&mut self, call: Option<Call>) -> Result {
        let Case { uneven, in_place, .. } = self.case;
        let given = self.for_targets(|to| self.block(self.me, to));
        let expected = self.for_targets(|from| self.block(from, self.me));
        let send = Array::new(&mut self.random, &given, uneven);
        let receive = if in_place { Array::new } else { Array::blank }(&mut self.random, &given, uneven);
        let (from, into) = ((!in_place).then(|| send.blocks()), receive.blocks());
        let brief = || self.team.brief_alltoall(Stamp::default(), from.as_ref()?, &into);
        unless_brief!(self, call, brief(), call.alltoall(from.as_ref(), &into).await)?;
        send.expect(&given);
        receive.expect(&expected);
        Ok(())
    }

    async fn reduce(&mut self, call: Option<Call>) -> Result {
        let Case { kind, count, root, commutative, .. } = self.case;
        let ranks = match kind {
            Kind::Scan => self.team.rank() + 1,
            Kind::Exscan => self.team.rank(),
            Kind::Reduce if root != self.me => 0,
            _ => usize::MAX,
        };
        let in_place = self.case.in_place && (kind != Kind::Reduce || root == self.me);
        let own = words(self.me.0, 0, count);
        let before = if in_place { own.clone() } else { vec![BLANK; count] };
        let [send, receive] = [&own, &before].map(|words| Array::new(&mut self.random, from_ref(words), false));
        let (data, into, reducer) = (send.buffer(), receive.buffer(), reducer(commutative));
        let data = Some(&data).filter(|_| !in_place);
        let into = if kind == Kind::Reduce && root != self.me { Buffer::EMPTY } else { into };
        let brief = || match kind {
            Kind::Reduce => self.team.brief_reduce(Stamp::default(), data, &into, &reducer, self.root().rank().ok()),
            Kind::Allreduce => self.team.brief_reduce(Stamp::default(), data, &into, &reducer, None),
            _ => None,
        };
        let general = async |call: Call| match kind {
            Kind::Reduce => call.reduce(data, &into, &reducer, self.root()).await,
            Kind::Scan => call.scan(data, &into, &reducer).await,
            Kind::Exscan => call.exscan(data, &into, &reducer).await,
            _ => call.allreduce(data, &into, &reducer).await,
        };
        unless_brief!(self, call, brief(), general(call).await)?;
        send.expect(&[own]);
        if self.case.verified {
            receive.expect(&[self.reduced(ranks, |from| words(from.0, 0, count)).unwrap_or(before)]);
        }
        Ok(())
    }

    async fn reduce_scatter(&mut self, call: Call) -> Result {
        let Case { count, uneven, in_place, commutative, .. } = self.case;
        // The two sides of an intercommunicator must have the same total.
        let (size, each) = (self.team.size(), count * self.team.remote().map_or(1, |remote| remote.len()));
        let cut = |rank: usize| if uneven { rank * rank * each / size } else { rank * each };
        let part = |from: Peer, rank| {
            let index = |word| crate::derive_context(from.0.into(), [word as u64]) | 1 << 32;
            (cut(rank)..cut(rank + 1)).map(index).collect::<Vec<_>>()
        };
        let given: Vec<_> = (0..size).map(|rank| part(self.me, rank)).collect();
        let expected = self.reduced(usize::MAX, |from| part(from, self.team.rank())).unwrap();
        let send = Array::new(&mut self.random, &[given.concat()], false);
        let receive = Array::blank(&mut self.random, from_ref(&expected), false);
        let blocks = Blocks::listed((0..size).map(|rank| Ok(send.elements(cut(rank), given[rank].len()))))?;
        let into = if in_place { &send } else { &receive }.elements(0, expected.len());
        call.reduce_scatter(&blocks, in_place, &into, &reducer(commutative)).await?;
        if in_place {
            send.expect(&[[&expected, &given.concat()[expected.len()..]].concat()]);
        } else {
            send.expect(&[given.concat()]);
            receive.expect(&[expected]);
        }
        Ok(())
    }
}
