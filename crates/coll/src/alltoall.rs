//! Every rank has a block for every rank.

use crate::blocks::Blocks;
use crate::call::{Call, WINDOW, leg};
use crate::memory::Pooled;
use crate::select::{ALLTOALL, Algorithm};
use crate::tree::distances;
use rampion_base::Result;

/// How much an exchange in place sets aside at once, unless one block is longer.
const SET_ASIDE: usize = 512 << 10;

impl Call {
    /// With listed blocks, this is the v or the w form.
    pub async fn alltoall(self, send: Option<&Blocks>, receive: &Blocks) -> Result {
        if self.is_inter() {
            return Box::pin(self.inter_alltoall(send, receive)).await;
        }
        if let Some(len) = receive.even_len()
            && let Some(board) = self.board(self.team.blocks_suit_board(receive.total())).await?
        {
            self.check_own(send.unwrap_or(receive).offset(1), len)?;
            return board.alltoall(send, receive).await;
        }
        let suits = |choice| choice != Algorithm::Bruck || receive.even_len().is_some();
        match (self.select(ALLTOALL, receive.total(), suits), send) {
            (Algorithm::Bruck, _) => Box::pin(self.alltoall_bruck(send.unwrap_or(receive), receive)).await,
            (_, Some(send)) => self.alltoall_pairwise(send, receive).await,
            (_, None) => Box::pin(self.alltoall_in_place(receive)).await,
        }
    }

    /// In step `i` each rank sends to the one `i` ahead, so no rank is everybody's target. A window of steps runs at once.
    ///
    /// Cost: `(p - 1) / WINDOW` rounds, `n` bytes.
    async fn alltoall_pairwise(&self, send: &Blocks, receive: &Blocks) -> Result {
        self.copy(&send.block(self.rank()), &receive.block(self.rank()))?;
        let step = |index| {
            let (to, from) = (self.ahead(index + 1), self.behind(index + 1));
            (leg(to, send.block(to)), leg(from, receive.block(from)))
        };
        self.exchange_all(self.size() - 1, WINDOW, step).await
    }

    /// In step `i` the ranks that add up to `i` swap blocks, each sending from a copy. A rank runs as many steps at
    /// once as it has room to copy.
    ///
    /// Cost: from `p / WINDOW` to `p` rounds, `n` bytes.
    async fn alltoall_in_place(&self, blocks: &Blocks) -> Result {
        let partners = (0..self.size()).map(|step| self.wrap(step + self.size() - self.rank()));
        let mut partners = partners.filter(|&partner| partner != self.rank()).peekable();
        let longest = (0..self.size()).map(|rank| blocks.block(rank).len()).max().unwrap_or(0);
        let aside = Pooled::new(longest.max(SET_ASIDE).min(blocks.total()))?;
        let mut open = Vec::new();
        while partners.peek().is_some() {
            let mut room = aside.span();
            while open.len() < WINDOW
                && let Some(partner) = partners.next_if(|&partner| blocks.block(partner).len() <= room.len())
            {
                let block = blocks.block(partner);
                let copy = room.part(0..block.len());
                room = room.part(block.len()..room.len());
                copy.pack(&block);
                open.push(self.exchange(leg(partner, copy.buffer()), leg(partner, block)));
            }
            for exchange in open.drain(..) {
                exchange.await?;
            }
        }
        Ok(())
    }

    /// Bruck's: a block that must go `d` ranks ahead hops once for each bit of `d`, together with all the others that
    /// have that bit.
    ///
    /// Cost: `log p` rounds, `(n / 2) log p` bytes.
    async fn alltoall_bruck(&self, send: &Blocks, receive: &Blocks) -> Result {
        let (size, len) = (self.size(), receive.offset(1));
        let (held, hop) = (Pooled::new(size * len)?, Pooled::new(size * len)?);
        let (held, hop) = (held.span(), hop.span());
        (0..size).try_for_each(|way| self.copy(&send.block(self.ahead(way)), &held.segment(way, len).buffer()))?;
        for distance in distances(size) {
            // The blocks with this bit lie in every other run of `distance`.
            let runs = || (1..size.div_ceil(distance)).step_by(2).map(|run| held.segment(run, distance * len));
            let bytes = runs().map(|run| run.len()).sum();
            let (leaving, arriving) = (hop.segment(0, bytes), hop.segment(1, bytes));
            runs().zip(0..).for_each(|(run, index)| leaving.segment(index, distance * len).copy_from(run));
            let (to, from) = (self.ahead(distance), self.behind(distance));
            self.exchange(leg(to, leaving.buffer()), leg(from, arriving.buffer())).await?;
            runs().zip(0..).for_each(|(run, index)| run.copy_from(arriving.segment(index, distance * len)));
        }
        (0..size).for_each(|way| held.segment(way, len).unpack(&receive.block(self.behind(way))));
        Ok(())
    }
}
