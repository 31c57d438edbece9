//! An access that all ranks make together. They compare notes, and merge their pieces if that pays.

use crate::storage::Outcome;
use crate::two_phase::{Exchange, Windows};
use crate::view::len_below;
use crate::{Access, Direction, SharedFile};
use rampion_base::Result;
use rampion_coll::derive_context;
use std::ops::Range;
use std::rc::Rc;

/// What a rank tells the others about its access.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Note {
    start: usize,
    end: usize,
    /// For a read, the size of the file as this rank sees it.
    size: usize,
    flags: usize,
}

const HAS_GAPS: usize = 1;
/// Its places overlap or go backwards, or it cannot tell the file's size.
const MUST_GO_ALONE: usize = 2;
/// It has written something that other hosts may not see.
const HAS_NEWS: usize = 4;

fn interleave(notes: &[Note]) -> bool {
    let mut spans: Vec<_> = notes.iter().map(|note| note.start..note.end).filter(|span| !span.is_empty()).collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.windows(2).any(|pair| pair[1].start < pair[0].end)
}

impl SharedFile {
    /// Takes its place among the file's collective calls now. The future gives how many bytes this rank moved.
    pub fn access_together(self: &Rc<Self>, access: Access) -> impl Future<Output = Result<usize>> + use<> {
        let (file, hints) = (self.clone(), self.hints());
        let calls = (self.team.size() > 1 && hints.merges(access.direction) && !self.is_atomic()).then(|| {
            let context = derive_context(self.traffic, [self.exchanges.replace(self.exchanges.get() + 1)]);
            (context, self.team.call(), (!self.storage.is_coherent).then(|| self.team.call()), self.team.call())
        });
        async move {
            let Some((context, opening, settling, closing)) = calls else { return file.access(&access).await };
            let notes = opening.allgather_value(file.note(&access)).await?;
            let flags = notes.iter().fold(0, |flags, note| flags | note.flags);
            if flags & (HAS_GAPS | MUST_GO_ALONE) != HAS_GAPS || !interleave(&notes) {
                drop((settling, closing));
                return file.access(&access).await;
            }
            let mut outcome = Ok(());
            if let Some(settling) = settling.filter(|_| flags & HAS_NEWS != 0) {
                outcome = file.publish();
                settling.barrier().await?;
                file.storage.expire();
            }
            let (access, spans) = within_file(access, &notes);
            let filled = spans.iter().filter(|span| !span.is_empty()).cloned();
            let Some(all) = filled.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
                return file.agree(closing, outcome, "read").await.map(|()| 0);
            };
            let exchange = Exchange {
                team: &file.team,
                context,
                storage: &file.storage,
                windows: Windows::over(all, &hints),
                aggregators: &file.aggregators[..hints.aggregators],
                spans: &spans,
                access: &access,
            };
            let mut workspace = file.workspace.take();
            outcome = outcome.and(exchange.run(&mut workspace).await?).and_then(|()| file.storage.flush());
            file.workspace.set(workspace);
            let agreed = file.agree(closing, outcome, access.direction.verb()).await;
            if access.direction == Direction::Write {
                file.storage.expire();
            }
            // A rank that moved nothing has lost nothing.
            if access.places.is_empty() { Ok(0) } else { agreed.map(|()| access.places.len()) }
        }
    }

    fn note(&self, Access { direction, places, .. }: &Access) -> Note {
        let size: Outcome<_> = if *direction == Direction::Read { self.storage.size() } else { Ok(usize::MAX) };
        let (span, size) = places.ascent().zip(size.ok()).unzip();
        let facts = [
            (HAS_GAPS, places.contiguous().is_none()),
            (MUST_GO_ALONE, span.is_none()),
            (HAS_NEWS, self.has_news.get()),
        ];
        let Range { start, end } = span.unwrap_or_default();
        let flags = facts.into_iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).sum();
        Note { start, end, size: size.unwrap_or(0), flags }
    }
}

/// Cuts this rank's access and every rank's span at the end of the file.
fn within_file(mut access: Access, notes: &[Note]) -> (Access, Vec<Range<usize>>) {
    let size = notes.iter().map(|note| note.size).max().unwrap_or(0);
    if notes.iter().any(|note| note.end > size) {
        let len = len_below(&access.places, size);
        (access.places, access.memory) = (access.places.slice(0..len), access.memory.slice(0..len));
    }
    (access, notes.iter().map(|note| note.start..note.end.min(size)).collect())
}
