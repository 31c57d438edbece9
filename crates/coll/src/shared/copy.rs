//! The collectives that only move data. Each byte is copied onto a stage once, and off it by every rank that wants it.

use super::board::{Board, Collective, ROUND_BYTES, Round, Signature};
use crate::blocks::Blocks;
use rampion_base::Result;
use rampion_datatype::Buffer;
use std::ops::Range;

/// Cuts `len` bytes into pieces of `most`.
#[inline(always)]
pub fn pieces(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let piece = move |start: usize| (start < len).then(|| start..len.min(start + most));
    std::iter::successors(piece(0), move |previous| piece(previous.end))
}

impl Board {
    /// The length of a piece that one rank reads while another writes the next. Ranks that share a core gain nothing
    /// by that.
    pub(super) fn pipeline_piece(&self, len: usize) -> usize {
        if self.crowded { ROUND_BYTES } else { (len / 4).next_multiple_of(4096).clamp(4096, 32768).min(ROUND_BYTES) }
    }

    /// The other ranks, from the next one round, so that they do not all start on one rank's lines.
    #[inline(always)]
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank + 1..self.size()).chain(0..self.rank)
    }

    /// The root publishes pieces and waits for nobody.
    ///
    /// Cost: one hop, and one copy of `n` bytes on each rank.
    pub async fn bcast(&self, data: &Buffer, root: usize) -> Result {
        let signature = Signature::new(Collective::Bcast, root, data.len());
        if self.rank == root {
            self.note_given(data.len());
        }
        for piece in pieces(data.len(), self.pipeline_piece(data.len())) {
            let round = self.round(signature, piece.len(), 0);
            if self.rank == root {
                round.writable().await;
                round.data(root).stage_from(data, piece.start, self.is_far(piece.len()));
                round.publish(root);
            } else {
                round.published(root).await?;
                round.data(root).unpack_to(data, piece.start);
            }
        }
        Ok(())
    }

    /// Every rank publishes its block, and reads the others as they appear.
    ///
    /// Cost: one hop, and `n + n / p` bytes copied.
    pub async fn allgather(&self, send: Option<&Buffer>, receive: &Blocks) -> Result {
        let mine = receive.block(self.rank);
        let signature = Signature::new(Collective::Allgather, 0, mine.len());
        self.note_given(mine.len());
        for piece in pieces(mine.len(), ROUND_BYTES) {
            let round = self.round(signature, piece.len(), 0);
            round.writable().await;
            round.data(self.rank).stage_from(send.unwrap_or(&mine), piece.start, self.is_far(piece.len()));
            round.publish(self.rank);
            if let Some(send) = send {
                // SAFETY: the caller has checked that both are one block long, and `mine` is there to be filled.
                unsafe { mine.copy_range(piece.start, send, piece.start, piece.len()) };
            }
            for rank in self.others() {
                round.published(rank).await?;
                round.data(rank).unpack_to(&receive.block(rank), piece.start);
            }
            round.all_arrived();
        }
        Ok(())
    }

    /// Every rank publishes a piece of each block, and reads the pieces that are meant for it.
    ///
    /// Cost: one hop for each stage's worth, and `2n` bytes copied.
    pub async fn alltoall(&self, send: Option<&Blocks>, receive: &Blocks) -> Result {
        let len = receive.offset(1);
        let signature = Signature::new(Collective::Alltoall, 0, len);
        self.note_given(len);
        for piece in pieces(len, ROUND_BYTES / self.size()) {
            let round = self.round(signature, piece.len() * self.size(), 0);
            self.deal(&round, send.unwrap_or(receive), &piece).await;
            if let Some(send) = send {
                let (from, to) = (send.block(self.rank), receive.block(self.rank));
                // SAFETY: the caller has checked that both are one block long, and `to` is there to be filled.
                unsafe { to.copy_range(piece.start, &from, piece.start, piece.len()) };
            }
            for rank in self.others() {
                round.published(rank).await?;
                round.data(rank).segment(self.rank, piece.len()).unpack_to(&receive.block(rank), piece.start);
            }
            round.all_arrived();
        }
        Ok(())
    }

    /// Publishes the same piece of every other rank's block.
    #[inline(always)]
    pub(super) async fn deal(&self, round: &Round<'_>, blocks: &Blocks, piece: &Range<usize>) {
        round.writable().await;
        let far = self.is_far(piece.len());
        for rank in self.others() {
            round.data(self.rank).segment(rank, piece.len()).stage_from(&blocks.block(rank), piece.start, far);
        }
        round.publish(self.rank);
    }
}
