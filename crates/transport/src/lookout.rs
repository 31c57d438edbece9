//! Who looks at the network: the thread that polls, or the helper thread.
//!
//! A poller that has seen network traffic lately *attends*: it asks the sockets itself, and keeps pushing an alarm
//! into the future, so the helper never wakes. When the poller stops, or decides that the network is quiet, the alarm
//! goes off and the helper watches the sockets instead. A poll then costs one load, until the helper flags news.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long a batch of frames, or anything that arrives, goes unnoticed.
const ALARM: Duration = Duration::from_micros(600);
/// Setting a timer that ends before the kernel's next tick takes a virtual machine over 10 µs. So a poller that has long
/// attended, with no pause and no frame held back, may leave arrivals unnoticed for a fraction of that time.
const LONGEST_ALARM: Duration = Duration::from_millis(10);
const ATTENDANCE_PER_ALARM: u32 = 4;
const AT_ONCE: Duration = Duration::from_nanos(1);

/// A rank that also has shared memory to poll favours the network for so long after any traffic on it,
const BUSY: Duration = Duration::from_micros(200);
/// then asks only once in so many polls,
const QUIET_STRIDE: u32 = 32;
/// and after so long leaves it to the helper.
const QUIET: Duration = Duration::from_millis(4);

/// What the helper thread shares with the pollers. It needs no lock.
pub struct Lookout {
    alarm: OwnedFd,
    shortest_alarm: Duration,
    sources: Mutex<Vec<Arc<OwnedFd>>>,
    /// Implies that the alarm is set.
    attended: AtomicBool,
    /// Some frames wait for a flush.
    withheld: AtomicBool,
    /// The next poll must be thorough.
    flagged: AtomicBool,
}

/// Why the helper has woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// The network needs a poll.
    News,
    /// It did at the last sighting too, and there has been none.
    Ignored,
    Nothing,
}

impl Lookout {
    /// For the helper: sleeps until the network may need a poll that nobody is about to make, or the timeout.
    pub fn watch(&self, timeout: Option<Duration>) -> Sighting {
        let mut sources = self.sources.lock().expect("no holder panics").clone();
        if self.attended.load(SeqCst) {
            sources.clear();
        }
        let descriptors = std::iter::once(&self.alarm).chain(sources.iter().map(|source| &**source));
        let mut watched: Vec<_> = descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
        let _ = poll(&mut watched, timeout.and_then(|timeout| timeout.try_into().ok()).as_ref());
        let mut news = watched[1..].iter().any(|source| !source.revents().is_empty()) && !self.attended.load(SeqCst);
        if !watched[0].revents().is_empty() && rustix::io::read(&self.alarm, &mut [0; 8]).is_ok() {
            self.attended.store(false, SeqCst);
            news |= self.withheld.load(SeqCst) || self.flagged.load(SeqCst);
        }
        match news {
            false => Sighting::Nothing,
            true if self.flagged.swap(true, SeqCst) => Sighting::Ignored,
            true => Sighting::News,
        }
    }

    /// Leaves the network to a poller, for as long as it keeps calling this.
    pub fn expect_polls(&self) {
        self.expect_poll_within(self.shortest_alarm);
    }

    fn expect_poll_within(&self, time: Duration) {
        self.attended.store(true, SeqCst);
        self.set_alarm(time);
    }

    /// For the helper, when it has polled and flushed: it watches again.
    pub fn take_over(&self) {
        self.attended.store(false, SeqCst);
    }

    /// Makes `watch` return, and start afresh.
    pub fn nudge(&self) {
        self.set_alarm(AT_ONCE);
    }

    fn set_alarm(&self, after: Duration) {
        let it_value = after.try_into().expect("the delay is short");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.alarm, TimerfdTimerFlags::empty(), &once).expect("the alarm is a timer");
    }

    pub(crate) fn add_source(&self, source: Arc<OwnedFd>) {
        self.sources.lock().expect("no holder panics").push(source);
        self.nudge();
    }
}

/// The pollers' side.
pub struct Attention {
    pub lookout: Arc<Lookout>,
    /// With no neighbours a poll has nothing better to do than ask the network.
    has_neighbours: bool,
    attending: bool,
    /// There has been traffic since `last_traffic` was set.
    traffic: bool,
    last_traffic: Instant,
    /// How many polls are skipped between two that ask, and how many still are.
    stride: u32,
    polls_to_skip: u32,
    last_poll: Instant,
    postpone_at: Instant,
    /// As it was last set.
    alarm: Duration,
    /// Since when polls have not paused and no frame has been left waiting.
    calm_since: Option<Instant>,
}

impl Attention {
    /// A `crowded` rank is often off its core for longer than the usual alarm.
    pub fn new(has_neighbours: bool, crowded: bool) -> rustix::io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let lookout = Arc::new(Lookout {
            alarm: rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?,
            shortest_alarm: if crowded { LONGEST_ALARM } else { ALARM },
            sources: Mutex::default(),
            attended: AtomicBool::new(false),
            withheld: AtomicBool::new(false),
            flagged: AtomicBool::new(false),
        });
        let now = Instant::now();
        let (last_traffic, postpone_at) = (now, now);
        Ok(Self {
            lookout,
            has_neighbours,
            attending: false,
            traffic: false,
            last_traffic,
            stride: 0,
            polls_to_skip: 0,
            last_poll: now,
            postpone_at,
            alarm: ALARM,
            calm_since: None,
        })
    }

    /// Whether this poll should ask the network.
    #[inline]
    pub fn is_due(&mut self) -> bool {
        self.polls_to_skip = self.polls_to_skip.checked_sub(1).unwrap_or(self.stride);
        (self.attending && self.polls_to_skip == 0) || self.lookout.flagged.load(Relaxed)
    }

    #[inline]
    pub fn asks_at_every_poll(&self) -> bool {
        self.attending && self.stride == 0
    }

    /// Returns whether the helper has flagged news since the last call.
    pub fn take_flag(&mut self) -> bool {
        let flagged = self.lookout.flagged.load(Relaxed) && self.lookout.flagged.swap(false, SeqCst);
        if flagged {
            self.note_traffic();
        }
        flagged
    }

    #[inline]
    pub fn note_traffic(&mut self) {
        (self.attending, self.traffic, self.stride, self.polls_to_skip) = (true, true, 0, 0);
    }

    /// Whether the next poll will take its time for that of the last traffic.
    #[inline]
    pub fn has_new_traffic(&self) -> bool {
        self.traffic
    }

    /// Sending never postpones the alarm, or a program that only sends would keep its batches for ever.
    #[inline]
    pub fn note_send(&mut self, withheld: bool) {
        self.note_traffic();
        if withheld && !self.lookout.withheld.load(Relaxed) {
            self.lookout.withheld.store(true, SeqCst);
            if !self.lookout.attended.load(SeqCst) {
                self.lookout.expect_polls();
            }
        }
    }

    /// A frame, or part of one, depends on a later poll.
    #[inline]
    pub fn note_delay(&mut self) {
        self.calm_since = None;
        if std::mem::replace(&mut self.alarm, self.lookout.shortest_alarm) > self.lookout.shortest_alarm {
            self.lookout.expect_polls();
            self.postpone_at = self.last_traffic;
        }
    }

    #[inline]
    pub fn note_flush(&self) {
        self.lookout.withheld.store(false, Relaxed);
    }

    /// Call it after a flush and before asking the network, whenever the clock has been read.
    #[inline]
    pub fn note_poll(&mut self, now: Instant) {
        if std::mem::take(&mut self.traffic) {
            self.last_traffic = now;
        }
        if self.has_neighbours {
            let quiet_for = now - self.last_traffic;
            if quiet_for > QUIET {
                return self.hand_over();
            }
            self.stride = if quiet_for > BUSY { QUIET_STRIDE } else { 0 };
        }
        let pause = now - std::mem::replace(&mut self.last_poll, now);
        let has_lapsed = pause > self.lookout.shortest_alarm || !self.lookout.attended.load(Relaxed);
        if self.attending && (now >= self.postpone_at || has_lapsed) {
            let since = *self.calm_since.insert(self.calm_since.filter(|_| !has_lapsed).unwrap_or(now));
            self.alarm = ((now - since) / ATTENDANCE_PER_ALARM).clamp(self.lookout.shortest_alarm, LONGEST_ALARM);
            self.lookout.expect_poll_within(self.alarm);
            self.postpone_at = now + self.alarm / 2;
        }
    }

    pub fn hand_over(&mut self) {
        if std::mem::take(&mut self.attending) {
            self.lookout.nudge();
        }
    }
}

#[test]
fn the_alarm_lengthens_with_calm_attendance_and_a_delayed_frame_or_a_pause_shortens_it() {
    let (mut attention, mut now) = (Attention::new(false, false).unwrap(), Instant::now());
    let mut attend = |attention: &mut Attention, (polls, micros_apart)| {
        for _ in 0..polls {
            now += Duration::from_micros(micros_apart);
            attention.note_traffic();
            attention.note_poll(now);
        }
        attention.alarm
    };
    let (brief, long, computing) = ((20, 100), (500, 100), (1, 2000));
    assert_eq!([brief, long].map(|spell| attend(&mut attention, spell)), [ALARM, LONGEST_ALARM]);
    attention.note_delay();
    assert_eq!([(0, 0), brief, long].map(|spell| attend(&mut attention, spell)), [ALARM, ALARM, LONGEST_ALARM]);
    attention.lookout.take_over();
    assert_eq!([brief, long, computing].map(|spell| attend(&mut attention, spell)), [ALARM, LONGEST_ALARM, ALARM]);
}
