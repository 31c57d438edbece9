//! The step that every reduction is made of: send a partial result, and merge one that arrives.

use crate::call::{Call, leg};
use crate::memory::{Pooled, Scratch, Span, Staged};
use rampion_base::{Result, ensure};
use rampion_datatype::{Buffer, Reducer};
use std::collections::VecDeque;

/// A long operand travels in segments, each merged while it is still in cache and the next ones are on their way.
const SEGMENT: usize = 256 << 10;
pub const SEGMENTS_IN_FLIGHT: usize = 4;

/// A whole number of units.
pub fn segment_len(reducer: &Reducer) -> usize {
    (SEGMENT / reducer.unit()).max(1) * reducer.unit()
}

/// Computes `inout = input op inout`.
#[inline(always)]
pub fn reduce_local(input: &Buffer, inout: &Buffer, reducer: &Reducer) -> Result {
    match (Span::of(input), Span::of(inout)) {
        (Some(left), Some(right)) => right.combine(reducer, left, right),
        _ => reduce_staged(input, inout, reducer)?,
    }
    Ok(())
}

#[inline(never)]
fn reduce_staged(input: &Buffer, inout: &Buffer, reducer: &Reducer) -> Result {
    let (left, right) = (Staged::filled(input)?, Staged::filled(inout)?);
    right.span().combine(reducer, left.span(), right.span());
    right.write_back();
    Ok(())
}

/// A reduction's buffers, as packed bytes of one length.
pub struct Operands<'a> {
    input: Option<Staged<'a>>,
    pub output: Staged<'a>,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub fn new(send: Option<&'a Buffer>, receive: &'a Buffer) -> Result<Self> {
        let Some(send) = send else { return Ok(Self { input: None, output: Staged::filled(receive)? }) };
        let (given, room) = (send.len(), receive.len());
        ensure!(given == room, Count, "a reduction of {given} bytes cannot give a result of {room}");
        Ok(Self { input: Some(Staged::filled(send)?), output: Staged::blank(receive)? })
    }

    #[inline(always)]
    pub fn input(&self) -> Span<'_> {
        self.input.as_ref().unwrap_or(&self.output).span()
    }
}

/// A partial result, and the rank that it goes to.
#[derive(Clone, Copy)]
pub struct Give<'a>(pub usize, pub Span<'a>);

/// Combines what `from` gives with `mine`, the lower rank's on the left.
#[derive(Clone, Copy)]
pub struct Merge<'a> {
    pub from: usize,
    pub mine: Span<'a>,
    pub into: Span<'a>,
}

impl Give<'_> {
    pub const NOTHING: Self = Self(0, Span::EMPTY);
}

impl Merge<'_> {
    pub const NOTHING: Self = Self { from: 0, mine: Span::EMPTY, into: Span::EMPTY };

    #[inline(always)]
    fn apply(self, reducer: &Reducer, rank: usize, theirs: Span<'_>) {
        let (left, right) = if self.from < rank { (theirs, self.mine) } else { (self.mine, theirs) };
        if !theirs.is_empty() {
            self.into.combine(reducer, left, right);
        }
    }
}

impl Call {
    /// The merge may overwrite the very span that is given. The other ends must call this too.
    pub(crate) async fn trade(&self, reducer: &Reducer, give: Give<'_>, merge: Merge<'_>) -> Result {
        if give.1.len().max(merge.mine.len()) > SEGMENT {
            return Box::pin(self.trade_in_segments(reducer, give, merge)).await;
        }
        let theirs = Scratch::new(merge.mine.len())?;
        self.exchange(leg(give.0, give.1.buffer()), leg(merge.from, theirs.span().buffer())).await?;
        merge.apply(reducer, self.rank(), theirs.span());
        Ok(())
    }

    async fn trade_in_segments(&self, reducer: &Reducer, give: Give<'_>, merge: Merge<'_>) -> Result {
        let len = segment_len(reducer);
        let count = give.1.len().max(merge.mine.len()).div_ceil(len);
        let slots = Pooled::new(merge.mine.len().min(SEGMENTS_IN_FLIGHT * len))?;
        let theirs =
            |index| slots.span().segment(index % SEGMENTS_IN_FLIGHT, len).part(0..merge.mine.segment(index, len).len());
        let start = |index| {
            self.exchange(leg(give.0, give.1.segment(index, len).buffer()), leg(merge.from, theirs(index).buffer()))
        };
        let mut open: VecDeque<_> = (0..count.min(SEGMENTS_IN_FLIGHT)).map(start).collect();
        let mut index = 0;
        while let Some(exchange) = open.pop_front() {
            exchange.await?;
            let (mine, into) = (merge.mine.segment(index, len), merge.into.segment(index, len));
            Merge { mine, into, ..merge }.apply(reducer, self.rank(), theirs(index));
            if index + SEGMENTS_IN_FLIGHT < count {
                open.push_back(start(index + SEGMENTS_IN_FLIGHT));
            }
            index += 1;
        }
        Ok(())
    }
}
