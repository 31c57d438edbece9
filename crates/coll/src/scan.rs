//! Each rank gets the reduction of the ranks up to it.

use crate::call::{Call, leg};
use crate::combine::{Give, Merge, Operands, SEGMENTS_IN_FLIGHT, segment_len};
use crate::memory::{Scratch, Span, Staged};
use crate::select::{Algorithm, SCAN};
use crate::tree::distances;
use rampion_base::{Result, ensure};
use rampion_datatype::{Buffer, Reducer};
use std::collections::VecDeque;

impl Call {
    pub async fn scan(self, send: Option<&Buffer>, receive: &Buffer, reducer: &Reducer) -> Result {
        ensure!(!self.is_inter(), Comm, "a scan is not defined on an intercommunicator; see MPI_Intercomm_merge");
        let operands = Operands::new(send, receive)?;
        self.scan_from(0, operands.input(), operands.output.span(), reducer).await?;
        operands.output.write_back();
        Ok(())
    }

    /// Leaves out the rank's own data, and does not write rank 0's `receive`. Every rank passes its data to the next,
    /// and all but the first scan what they got.
    ///
    /// Cost: one round and `n` bytes more than a scan.
    pub async fn exscan(self, send: Option<&Buffer>, receive: &Buffer, reducer: &Reducer) -> Result {
        ensure!(!self.is_inter(), Comm, "a scan is not defined on an intercommunicator; see MPI_Intercomm_merge");
        let (rank, data) = (self.rank(), send.unwrap_or(receive));
        let give = leg(rank + 1, data.clone()).filter(|_| rank + 1 < self.size());
        if rank == 0 {
            return self.exchange(give, None).await;
        }
        let output = Staged::blank(receive)?;
        let aside = Scratch::new(if send.is_none() { data.len() } else { 0 })?;
        let shifted = if send.is_none() { aside.span() } else { output.span() };
        self.exchange(give, leg(rank - 1, shifted.buffer())).await?;
        self.scan_from(1, shifted, output.span(), reducer).await?;
        output.write_back();
        Ok(())
    }

    /// A scan among the ranks from `first` on.
    async fn scan_from(&self, first: usize, input: Span<'_>, output: Span<'_>, reducer: &Reducer) -> Result {
        match self.select(SCAN, input.len(), |_| true) {
            Algorithm::Doubling => self.scan_doubling(first, input, output, reducer).await?,
            _ => Box::pin(self.scan_chain(first, input, output, reducer)).await?,
        }
        if self.rank() == first {
            output.copy_from(input);
        }
        Ok(())
    }

    /// Hillis and Steele's: a rank's partial result covers the 1, 2, 4... ranks up to it, and doubles with that of the
    /// rank just before those.
    ///
    /// Cost: `log p` rounds, `n log p` bytes.
    async fn scan_doubling(&self, first: usize, input: Span<'_>, output: Span<'_>, reducer: &Reducer) -> Result {
        let (rank, mut partial) = (self.rank(), input);
        for distance in distances(self.size() - first) {
            let give = if rank + distance < self.size() { Give(rank + distance, partial) } else { Give::NOTHING };
            let mut merge = Merge::NOTHING;
            if rank >= first + distance {
                merge = Merge { from: rank - distance, mine: partial, into: output };
                partial = output;
            }
            self.trade(reducer, give, merge).await?;
        }
        Ok(())
    }

    /// A pipeline: each rank adds its part to a segment and passes it on, while the next segment arrives.
    ///
    /// Cost: `p - 1` rounds for the first segment, and one for each further one; `n` bytes.
    async fn scan_chain(&self, first: usize, input: Span<'_>, output: Span<'_>, reducer: &Reducer) -> Result {
        let (rank, len, mut leaving) = (self.rank(), segment_len(reducer), VecDeque::new());
        for index in 0..input.len().div_ceil(len) {
            let mut result = input.segment(index, len);
            if rank > first {
                let merge = Merge { from: rank - 1, mine: result, into: output.segment(index, len) };
                self.trade(reducer, Give::NOTHING, merge).await?;
                result = merge.into;
            }
            if rank + 1 < self.size() {
                leaving.push_back(self.send(rank + 1, &result.buffer()));
            }
            if leaving.len() > SEGMENTS_IN_FLIGHT
                && let Some(oldest) = leaving.pop_front()
            {
                oldest.await?;
            }
        }
        for sending in leaving {
            sending.await?;
        }
        Ok(())
    }
}
