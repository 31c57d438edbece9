//! Collectives on plain values, which the rest of the library uses to agree on things.
//!
//! An `async fn` is compiled in every crate that awaits it. These await a boxed one, which is compiled here alone.

use crate::{Blocks, Call, Root};
use bytemuck::{Pod, bytes_of_mut, cast_slice_mut};
use rampion_base::Result;
use rampion_datatype::{Buffer, Datatype, Operator, Predefined, Reducer};
use std::pin::Pin;

type Boxed<'a> = Pin<Box<dyn Future<Output = Result> + 'a>>;

impl Call {
    pub async fn bcast_values<T: Pod>(self, values: &mut [T], root: Root) -> Result {
        self.bcast_bytes(cast_slice_mut(values), root).await
    }

    /// Gives every rank's value.
    pub async fn allgather_value<T: Pod>(self, mut value: T) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); self.team.targets().len()];
        self.allgather_bytes(bytes_of_mut(&mut value), cast_slice_mut(&mut all)).await.map(|()| all)
    }

    /// Combines all ranks' numbers, place by place.
    pub async fn allreduce_values<const N: usize>(self, mut values: [i64; N], operator: Operator) -> Result<[i64; N]> {
        let mut result = [0; N];
        self.allreduce_numbers(&mut values, &mut result, operator).await.map(|()| result)
    }

    #[inline(never)]
    fn bcast_bytes(self, bytes: &mut [u8], root: Root) -> Boxed<'_> {
        // SAFETY: the future borrows the bytes.
        Box::pin(async move { self.bcast(&unsafe { Buffer::lend(bytes) }, root).await })
    }

    #[inline(never)]
    fn allgather_bytes<'a>(self, own: &'a mut [u8], all: &'a mut [u8]) -> Boxed<'a> {
        Box::pin(async move {
            let (ranks, byte) = (self.team.targets().len(), Datatype::predefined(Predefined::Byte));
            assert_eq!(own.len() * ranks, all.len());
            // SAFETY: the future borrows both, and the blocks are exactly `all`.
            let (receive, send) =
                unsafe { (Blocks::even(all.as_mut_ptr(), own.len(), byte, ranks)?, Buffer::lend(own)) };
            self.allgather(Some(&send), &receive).await
        })
    }

    #[inline(never)]
    fn allreduce_numbers<'a>(self, own: &'a mut [i64], result: &'a mut [i64], operator: Operator) -> Boxed<'a> {
        Box::pin(async move {
            let reducer = Reducer::predefined(operator, Datatype::predefined(Predefined::Int64))?;
            // SAFETY: the future borrows both.
            let [send, receive] = [own, result].map(|numbers| unsafe { Buffer::lend(cast_slice_mut(numbers)) });
            self.allreduce(Some(&send), &receive, &reducer).await
        })
    }
}
