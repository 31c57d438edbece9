//! The collectives that only move data. Each byte is copied onto a stage once, and off it by every rank that wants it.

use super::board::{Board, ROUND_BYTES, Round};
use super::signature::{Collective, Signature};
use crate::blocks::Blocks;
use rampion_base::{Result, pieces};
use rampion_datatype::Buffer;
use std::ops::Range;

/// Part of a rank's block for itself.
#[inline(always)]
fn copy_piece(from: &Buffer, to: &Buffer, piece: &Range<usize>) {
    assert!(piece.end <= from.len().min(to.len()));
    // SAFETY: both hold the piece, and `to` is there to be filled.
    unsafe { to.copy_range(piece.start, from, piece.start, piece.len()) };
}

impl Board {
    /// The length of a piece that one rank reads while another writes the next. Ranks that share a core gain nothing
    /// by that.
    #[inline(always)]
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
            self.note_given(self.others(), data.len());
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

    /// The others publish their blocks, of `len` bytes, and wait for nobody.
    ///
    /// Cost: one hop, and `n` bytes copied at the root.
    pub async fn gather(&self, send: Option<&Buffer>, receive: &Blocks, len: usize, root: usize) -> Result {
        let signature = Signature::new(Collective::Gather, root, len);
        self.note_given((self.rank != root).then_some(root), len);
        for piece in pieces(len, self.pipeline_piece(len)) {
            let round = self.round(signature, piece.len(), 0);
            if let Some(send) = send.filter(|_| self.rank != root) {
                round.writable().await;
                round.data(self.rank).stage_from(send, piece.start, self.is_far(piece.len()));
                round.publish_for(root);
                continue;
            }
            send.inspect(|send| copy_piece(send, &receive.block(root), &piece));
            for rank in self.others() {
                round.published(rank).await?;
                round.data(rank).unpack_to(&receive.block(rank), piece.start);
            }
            round.all_arrived();
        }
        Ok(())
    }

    /// The root publishes a piece of each block, of `len` bytes, and waits for nobody.
    ///
    /// Cost: one hop, and `n` bytes copied at the root.
    pub async fn scatter(&self, send: &Blocks, receive: Option<&Buffer>, len: usize, root: usize) -> Result {
        let signature = Signature::new(Collective::Scatter, root, len);
        self.note_given(self.others().filter(|_| self.rank == root), len);
        for piece in pieces(len, self.pipeline_piece(len).min(self.share_of_round)) {
            let round = self.round(signature, piece.len() * self.size(), 0);
            if let Some(receive) = receive.filter(|_| self.rank != root) {
                round.published(root).await?;
                round.segment(root, self.rank, piece.len()).unpack_to(receive, piece.start);
                continue;
            }
            round.writable().await;
            self.deal(&round, send, &piece);
            receive.inspect(|receive| copy_piece(&send.block(root), receive, &piece));
        }
        Ok(())
    }

    /// Every rank publishes its block, and reads the others as they appear. The blocks may differ in length.
    ///
    /// Cost: one hop, and `n + n / p` bytes copied.
    pub async fn allgather(&self, send: Option<&Buffer>, receive: &Blocks) -> Result {
        let (mine, longest) = (receive.block(self.rank), receive.longest());
        let signature = Signature::new(Collective::Allgather, 0, longest);
        self.note_given(self.others(), mine.len());
        for piece in pieces(longest, ROUND_BYTES) {
            let round = self.common_round(signature, piece.len());
            let part_of = |block: &Buffer| piece.start.min(block.len())..piece.end.min(block.len());
            let own = part_of(&mine);
            round.writable().await;
            let stage = round.data(self.rank).part(0..own.len());
            stage.stage_from(send.unwrap_or(&mine), own.start, self.is_far(own.len()));
            round.publish(self.rank);
            send.inspect(|send| copy_piece(send, &mine, &own));
            for rank in self.others() {
                round.published(rank).await?;
                let block = receive.block(rank);
                let part = part_of(&block);
                round.data(rank).part(0..part.len()).unpack_to(&block, part.start);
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
        self.note_given(self.others(), len);
        for piece in pieces(len, self.share_of_round) {
            let round = self.pairwise_round(signature, piece.len());
            round.writable().await;
            self.deal(&round, send.unwrap_or(receive), &piece);
            send.inspect(|send| copy_piece(&send.block(self.rank), &receive.block(self.rank), &piece));
            for rank in self.others() {
                round.published(rank).await?;
                round.segment(rank, self.rank, piece.len()).unpack_to(&receive.block(rank), piece.start);
            }
            round.all_arrived();
        }
        Ok(())
    }

    /// Publishes the same piece of every other rank's block.
    #[inline(always)]
    pub(super) fn deal(&self, round: &Round<'_>, blocks: &Blocks, piece: &Range<usize>) {
        let far = self.is_far(piece.len());
        for rank in self.others() {
            round.segment(self.rank, rank, piece.len()).stage_from(&blocks.block(rank), piece.start, far);
        }
        round.publish(self.rank);
    }
}
