//! Sends, receives and probes.

use crate::backend::{self, Block, Buffer, Message};
use crate::buffer::Span;
use crate::data::{count_of, zeroed, zeroed_vec};
use crate::{Buf, BufMut, Comm, Data, Dest, Envelope, Request, Result, Scope, Source, Status, Tag};
use rampion_base::ensure;
use rampion_mpi::{self as mpi, SendMode};

/// Messages between two ranks.
///
/// ```
/// use rampion::Any;
///
/// rampion::launch(2, |world| {
///     if world.rank() == 0 {
///         world.send(&[1.0, 2.0, 3.0], 1, 7)?;
///     } else {
///         let (values, status) = world.recv_vec::<f64>(Any, Any)?;
///         assert_eq!((values, status.source, status.tag), (vec![1.0, 2.0, 3.0], Some(0), 7));
///     }
///     Ok(())
/// });
/// ```
impl Comm {
    /// Sends `data`. It may block until `dest` receives it.
    #[inline]
    pub fn send<B: Buf + ?Sized>(&self, data: &B, dest: impl Into<Dest>, tag: i32) -> Result {
        let (data, dest) = (Span::of(data), dest.into().0);
        self.with(|comm| comm.send(&data.buffer()?, dest, mpi::Tag::Is(tag), SendMode::Standard))
    }

    /// Sends `data`, and blocks until `dest` has begun to receive it.
    pub fn ssend<B: Buf + ?Sized>(&self, data: &B, dest: impl Into<Dest>, tag: i32) -> Result {
        let (data, dest) = (Span::of(data), dest.into().0);
        self.with(|comm| comm.send(&data.buffer()?, dest, mpi::Tag::Is(tag), SendMode::Synchronous))
    }

    /// Receives a message into the start of `room`. A longer one is an error.
    #[inline]
    pub fn recv<B: BufMut + ?Sized>(
        &self,
        room: &mut B,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (room, source, tag) = (Span::of_mut(room), source.into().0, tag.into().0);
        Status::new::<B::Item>(self.with(|comm| comm.recv(room.buffer()?, source, tag)?.into_result())?)
    }

    /// Receives a message of exactly one value.
    #[inline]
    pub fn recv_value<T: Data>(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<(T, Status)> {
        let mut room = [zeroed()];
        let status = self.recv(&mut room, source, tag)?;
        ensure!(status.count == 1, Count, "the message is empty, but it must hold one {}", std::any::type_name::<T>());
        Ok((room[0], status))
    }

    /// Receives a message of any length.
    pub fn recv_vec<T: Data>(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<(Vec<T>, Status)> {
        let (source, tag) = (source.into().0, tag.into().0);
        self.with(|comm| {
            let message = comm.mprobe(source, tag)?;
            let mut values = Vec::new();
            let request = receive_claimed(message, &mut values)?;
            Ok((values, Status::new::<T>(request.wait(comm.engine()).into_result()?)?))
        })
    }

    /// [`recv_vec`](Self::recv_vec) as a future. Unlike a request, it takes no message until it is polled.
    pub async fn irecv_vec<T: Data>(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<(Vec<T>, Status)> {
        let (source, tag) = (source.into(), tag.into());
        loop {
            self.iprobe(source, tag)?.await?;
            let mut is_ours = false;
            let request = self.start((Vec::new(), Status::default()), |(values, _), runway| {
                runway.with(|comm| {
                    // Another task may have taken the message meanwhile.
                    let Some(message) = comm.improbe(source.0, tag.0)? else { return Ok(backend::Request::done()) };
                    is_ours = true;
                    receive_claimed(message, values)
                })
            })?;
            if is_ours {
                return request.receiving().await;
            }
        }
    }

    /// Sends and receives at once, so that ranks in a ring or a pair cannot block each other.
    #[inline]
    pub fn sendrecv<S: Buf + ?Sized, R: BufMut + ?Sized>(
        &self,
        data: &S,
        dest: impl Into<Dest>,
        room: &mut R,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let (data, room, tag) = (Span::of(data), Span::of_mut(room), mpi::Tag::Is(tag));
        let (to, from) = ((dest.into().0, tag), (source.into().0, tag));
        Status::new::<R::Item>(
            self.with(|comm| comm.sendrecv(&data.buffer()?, to, room.buffer()?, from)?.into_result())?,
        )
    }

    /// Sends `data`, and replaces it with what is received.
    pub fn sendrecv_in_place<B: BufMut + ?Sized>(
        &self,
        data: &mut B,
        dest: impl Into<Dest>,
        source: impl Into<Source>,
        tag: i32,
    ) -> Result<Status> {
        let (data, tag) = (Span::of_mut(data), mpi::Tag::Is(tag));
        let (to, from) = ((dest.into().0, tag), (source.into().0, tag));
        Status::new::<B::Item>(self.with(|comm| comm.sendrecv_replace(data.buffer()?, to, from)?.into_result())?)
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Envelope> {
        let (source, tag) = (source.into().0, tag.into().0);
        self.with(|comm| comm.probe(source, tag).map(Envelope::new))
    }

    /// [`probe`](Self::probe), but gives `None` if no message is there. This is `MPI_Iprobe`.
    pub fn try_probe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Envelope>> {
        let (source, tag) = (source.into().0, tag.into().0);
        self.with(|comm| Ok(comm.iprobe(source, tag)?.map(Envelope::new)))
    }
}

/// Starts to receive a message into a vector of its length. One that fits none is used up, so that its sender goes on.
fn receive_claimed<T: Data>(message: Message, values: &mut Vec<T>) -> Result<backend::Request> {
    let room = count_of::<T>(message.status().bytes).and_then(zeroed_vec).and_then(|room| {
        *values = room;
        Span::of_mut(values).buffer()
    });
    let request = message.receive(room.clone().unwrap_or(Buffer::EMPTY));
    room.map(|_| request)
}

/// Messages between two ranks.
impl<'env> Scope<'env> {
    /// Starts [`Comm::send`].
    #[inline]
    pub fn isend<B: Buf + Send + 'env>(&self, data: B, dest: impl Into<Dest>, tag: i32) -> Result<Request<B>> {
        self.start_send(data, dest.into(), tag, SendMode::Standard)
    }

    /// Starts [`Comm::ssend`].
    pub fn issend<B: Buf + Send + 'env>(&self, data: B, dest: impl Into<Dest>, tag: i32) -> Result<Request<B>> {
        self.start_send(data, dest.into(), tag, SendMode::Synchronous)
    }

    #[inline]
    fn start_send<B: Buf + Send + 'env>(&self, data: B, dest: Dest, tag: i32, mode: SendMode) -> Result<Request<B>> {
        self.start(data, |data, runway| {
            let data = Span::of(data);
            runway.with(|comm| comm.isend(&data.buffer()?, dest.0, mpi::Tag::Is(tag), mode))
        })
    }

    /// Starts [`Comm::recv`].
    #[inline]
    pub fn irecv<B: BufMut + Send + 'env>(
        &self,
        room: B,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<(B, Status)>> {
        let (source, tag) = (source.into().0, tag.into().0);
        let request = self.start((room, Status::default()), |(room, _), runway| {
            let room = Span::of_mut(room);
            runway.with(|comm| comm.irecv(room.buffer()?, source, tag))
        });
        request.map(Request::receiving)
    }

    /// Starts [`Comm::probe`]. For `MPI_Iprobe`, see [`Comm::try_probe`].
    pub fn iprobe(&self, source: impl Into<Source>, tag: impl Into<Tag>) -> Result<Request<Envelope>> {
        let (source, tag) = (source.into().0, tag.into().0);
        let mut request =
            self.start(Envelope::default(), |_, runway| runway.with(|comm| comm.probe_later(source, tag)))?;
        request.is_receive = true;
        request.conclude = |envelope, status| {
            *envelope = Envelope::new(status);
            Ok(())
        };
        Ok(request)
    }
}

impl<B: Buf> Request<(B, Status)> {
    #[inline]
    fn receiving(mut self) -> Self {
        self.is_receive = true;
        self.conclude = |(_, status), raw| Status::new::<B::Item>(raw).map(|new| *status = new);
        self
    }
}
