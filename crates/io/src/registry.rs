//! What a file's ranks hold in common: the shared file pointer, and the lock of atomic mode.
//!
//! Rank 0 keeps both. On one host they are words of shared memory, if all can map that. Otherwise it serves requests:
//! across hosts also while its program computes. Nothing is kept in the file system, which may have neither locks nor a
//! coherent cache.

use rampion_base::Result;
use rampion_coll::{Root, Team, derive_context};
use rampion_datatype::Buffer;
use rampion_engine::{ANY, Block, Envelope, Place, Status, Ticket, until};
use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

#[repr(C)]
struct Words {
    pointer: AtomicUsize,
    /// How many have asked for the lock, and how many have given it back.
    asked: AtomicUsize,
    released: AtomicUsize,
}

enum Home {
    Memory { words: *const Words, _block: Option<Block> },
    Server { service: Cell<Option<Ticket>> },
}

pub struct Registry {
    team: Rc<Team>,
    context: u64,
    home: Home,
    /// The last tag on which this rank expected a reply. Each of its threads' requests has its own.
    last_tag: Cell<i32>,
}

/// The tag of requests. Each is a verb, a value and the tag for the reply.
const REQUEST: i32 = 0;
const ADD: usize = 0;
const SET: usize = 1;
const LOCK: usize = 2;
const UNLOCK: usize = 3;
const STOP: usize = 4;

/// # Safety
/// The words outlive each use of the buffer.
unsafe fn buffer_of(words: &mut [usize]) -> Buffer {
    // SAFETY: the caller vouches for the lifetime.
    unsafe { Buffer::from_bytes(words.as_mut_ptr().cast(), size_of_val(words)) }
}

impl Registry {
    /// Collective.
    pub async fn new(team: &Rc<Team>, traffic: u64) -> Result<Self> {
        let (engine, context) = (team.engine(), derive_context(traffic, [u64::MAX]));
        // After a death the ranks close the file at different times, so none may hold memory that the others use.
        let is_direct = team.is_on_one_host() && !engine.is_tolerant();
        let serving = || team.clone().while_whole(serve(team.clone(), context));
        let shared = if is_direct { Self::share_words(team).await? } else { None };
        let home = match shared {
            Some(home) => home,
            None if team.rank() != 0 => Home::Server { service: Cell::new(None) },
            // Where memory is short, a helper thread may be refused too.
            None if is_direct => Home::Server { service: Some(engine.spawn(serving())).into() },
            None => Home::Server { service: Some(engine.spawn_service(serving())?).into() },
        };
        Ok(Self { team: team.clone(), context, home, last_tag: Cell::new(REQUEST) })
    }

    /// Gives nothing, on every rank, if any cannot map them.
    async fn share_words(team: &Rc<Team>) -> Result<Option<Home>> {
        let neighbours = team.engine().neighbours();
        let block = (team.rank() == 0).then(|| neighbours.allocate(size_of::<Words>()).ok()).flatten();
        let mut place = [block.as_ref().map_or(Place(0), Block::place)];
        team.call().bcast_values(&mut place, Root::Rank(0)).await?;
        let owner = neighbours.find(team.members().peer(0));
        let words = owner.and_then(|owner| neighbours.map(owner, place[0], size_of::<Words>()).ok());
        let refusals = team.call().allgather_value(u8::from(words.is_none())).await?;
        Ok(words.filter(|_| !refusals.contains(&1)).map(|words| Home::Memory { words: words.cast(), _block: block }))
    }

    fn words(&self) -> Option<&Words> {
        match self.home {
            // SAFETY: the block starts as zeroes, is aligned to a page and stays mapped, and all use it atomically.
            Home::Memory { words, .. } => Some(unsafe { &*words }),
            Home::Server { .. } => None,
        }
    }

    /// Returns the pointer as it was.
    async fn ask(&self, verb: usize, value: usize) -> Result<usize> {
        let (engine, tag) = (self.team.engine(), self.last_tag.get() % i32::MAX + 1);
        self.last_tag.set(tag);
        let (mut request, mut reply) = ([verb, value, tag as usize], [0]);
        let envelope = Envelope { context: self.context, source: self.team.rank() as i32, tag: REQUEST };
        // SAFETY: each transfer ends or is dropped before its words.
        unsafe {
            let replied = engine.receiving(Envelope { source: 0, tag, ..envelope }, buffer_of(&mut reply));
            engine.sending(self.team.members().peer(0), envelope, &buffer_of(&mut request)).await?;
            replied.await?;
        }
        Ok(reply[0])
    }

    /// Moves the pointer on, and returns where it was.
    pub async fn advance(&self, len: usize) -> Result<usize> {
        match self.words() {
            Some(words) => Ok(words.pointer.fetch_add(len, SeqCst)),
            None => self.ask(ADD, len).await,
        }
    }

    pub async fn set(&self, position: usize) -> Result {
        match self.words() {
            Some(words) => words.pointer.store(position, SeqCst),
            None => _ = self.ask(SET, position).await?,
        }
        Ok(())
    }

    /// Ranks get the lock in the order in which they asked.
    pub async fn lock(&self) -> Result {
        let Some(words) = self.words() else { return self.ask(LOCK, 0).await.map(drop) };
        let turn = words.asked.fetch_add(1, SeqCst);
        until(|| words.released.load(SeqCst) == turn).await;
        Ok(())
    }

    pub async fn unlock(&self) -> Result {
        let Some(words) = self.words() else { return self.ask(UNLOCK, 0).await.map(drop) };
        if words.released.fetch_add(1, SeqCst) + 1 != words.asked.load(SeqCst) {
            let neighbours = self.team.engine().neighbours();
            neighbours.wake(self.team.members().iter().filter_map(|peer| neighbours.find(peer)));
        }
        Ok(())
    }

    /// Call it once no rank will ask again.
    pub async fn close(&self) -> Result {
        if let Home::Server { service } = &self.home
            && let Some(service) = service.take()
        {
            self.ask(STOP, 0).await?;
            self.team.engine().transfer(service).await?;
        }
        Ok(())
    }
}

async fn serve(team: Rc<Team>, context: u64) -> Result<Status> {
    let (engine, mut pointer) = (team.engine(), 0usize);
    // The first of these holds the lock.
    let mut queue = VecDeque::new();
    loop {
        let (mut request, pattern) = ([0; 3], Envelope { context, source: ANY, tag: REQUEST });
        // SAFETY: the transfer ends or is dropped before its words.
        let source = engine.receiving(pattern, unsafe { buffer_of(&mut request) }).await?.source;
        let ([verb, value, tag], mut reply) = (request, [pointer]);
        let client = (source as usize, tag as i32);
        let mut answered = [Some(client), None];
        match verb {
            ADD => pointer = pointer.wrapping_add(value),
            SET => pointer = value,
            LOCK => {
                answered[0] = queue.is_empty().then_some(client);
                queue.push_back(client);
            }
            UNLOCK => {
                queue.pop_front();
                answered[1] = queue.front().copied();
            }
            _ => {}
        }
        for (rank, tag) in answered.into_iter().flatten() {
            let envelope = Envelope { context, source: 0, tag };
            // SAFETY: as above.
            engine.sending(team.members().peer(rank), envelope, &unsafe { buffer_of(&mut reply) }).await?;
        }
        engine.flush();
        if verb == STOP {
            return Ok(Status::EMPTY);
        }
    }
}
