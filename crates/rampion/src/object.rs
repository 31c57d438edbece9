//! Values of any size and shape, through serde. They travel as postcard's bytes.

use crate::{Comm, Dest, ErrorClass, Request, Result, Scope, Source, Status, Tag, Uneven};
use rampion_base::{OrFail, ensure, error};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::type_name;

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).or_fail(ErrorClass::Type, format_args!("cannot serialize {}", type_name::<T>()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (len, name) = (bytes.len(), type_name::<T>());
    let decoded = postcard::take_from_bytes(bytes);
    let (value, rest) = decoded.or_fail(ErrorClass::Type, format_args!("a message of {len} bytes is not a {name}"))?;
    ensure!(rest.is_empty(), Type, "a message of {len} bytes is not a {name}: {} are left over", rest.len());
    Ok(value)
}

fn encode_each<T: Serialize>(values: &[T]) -> Result<Uneven<Vec<u8>>> {
    let blocks: Vec<_> = values.iter().map(encode).collect::<Result<_>>()?;
    Ok(Uneven { counts: blocks.iter().map(Vec::len).collect(), data: blocks.concat() })
}

fn decode_each<T: DeserializeOwned>(all: &Uneven<Vec<u8>>) -> Result<Vec<T>> {
    all.blocks().map(decode).collect()
}

fn decode_received<T: DeserializeOwned>((bytes, status): (Vec<u8>, Status)) -> Result<(T, Status)> {
    Ok((decode(&bytes)?, Status { count: 1, ..status }))
}

/// Values of any size and shape, through serde. Bytes that are not a valid value are an error.
///
/// ```
/// rampion::launch(2, |world| {
///     let names = world.allgather_objects(&format!("rank {}", world.rank()))?;
///     assert_eq!(names, ["rank 0", "rank 1"]);
///     Ok(())
/// });
/// ```
impl Comm {
    /// Sends `value`, for [`recv_object`](Self::recv_object).
    pub fn send_object<T: Serialize + ?Sized>(&self, value: &T, dest: impl Into<Dest>, tag: i32) -> Result {
        self.send(&encode(value)?, dest, tag)
    }

    /// Receives what [`send_object`](Self::send_object) sent.
    pub fn recv_object<T: DeserializeOwned>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        decode_received(self.recv_vec(source, tag)?)
    }

    /// [`recv_object`](Self::recv_object) as a future. Unlike a request, it takes no message until it is polled.
    pub async fn irecv_object<T: DeserializeOwned>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        decode_received(self.irecv_vec(source, tag).await?)
    }

    /// Gives every rank the value that `root` passes. The others may pass `None`.
    pub fn bcast_object<T: Serialize + DeserializeOwned>(&self, value: Option<T>, root: usize) -> Result<T> {
        let own = match self.rank() == root {
            true => Some(value.ok_or_else(|| error!(Arg, "value is None on rank {root}, which is the root"))?),
            false => None,
        };
        let mut bytes = own.as_ref().map_or(Ok(Vec::new()), encode)?;
        let mut len = bytes.len();
        self.bcast(&mut len, root)?;
        if own.is_none() {
            bytes = crate::data::zeroed_vec(len)?;
        }
        self.bcast(&mut bytes, root)?;
        own.map_or_else(|| decode(&bytes), Ok)
    }

    /// Gives `root` every rank's value, and the others nothing.
    pub fn gather_objects<T: Serialize + DeserializeOwned>(&self, value: &T, root: usize) -> Result<Vec<T>> {
        let bytes = encode(value)?;
        let mut all = Uneven::zeroed(self.gather_value(bytes.len(), root)?)?;
        self.gather(&bytes, &mut all, root)?;
        decode_each(&all)
    }

    /// Gives each rank its own of `root`'s values. The others may pass none.
    pub fn scatter_objects<T: Serialize + DeserializeOwned>(&self, values: &[T], root: usize) -> Result<T> {
        let (all, mut len) = (encode_each(if self.rank() == root { values } else { &[] })?, 0);
        self.scatter(&all.counts, &mut len, root)?;
        let mut bytes = crate::data::zeroed_vec(len)?;
        self.scatter(&all, &mut bytes, root)?;
        decode(&bytes)
    }

    /// Gives every rank every rank's value.
    pub fn allgather_objects<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let bytes = encode(value)?;
        let mut all = Uneven::zeroed(self.allgather_value(bytes.len())?)?;
        self.allgather(&bytes, &mut all)?;
        decode_each(&all)
    }

    /// Sends each rank its own of `values`, and gives what each sent to this one.
    pub fn alltoall_objects<T: Serialize + DeserializeOwned>(&self, values: &[T]) -> Result<Vec<T>> {
        decode_each(&self.alltoall_vec(&encode_each(values)?)?)
    }
}

impl Scope<'_> {
    /// Starts [`Comm::send_object`]. The request holds the serialized bytes, so `value` is free at once.
    pub fn isend_object<T: Serialize + ?Sized>(
        &self,
        value: &T,
        dest: impl Into<Dest>,
        tag: i32,
    ) -> Result<Request<Vec<u8>>> {
        self.isend(encode(value)?, dest, tag)
    }
}
