//! One descriptor that is readable whenever a device may need a poll.
//!
//! A device's own descriptor speaks only while it is armed, misses its timers, and may not exist. So a timer stands
//! beside it, which goes off soon after any use of the device, and then less and less often as polls find nothing.

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(100);
/// While nothing else would announce an event.
const LONGEST_UNARMED: Duration = Duration::from_millis(2);
const LONGEST_ARMED: Duration = Duration::from_millis(100);

pub struct Waker {
    epoll: Arc<OwnedFd>,
    device: Option<OwnedFd>,
    timer: OwnedFd,
    /// The timer's latest delay, or none if the device has been used since.
    rest: Option<Duration>,
}

impl Waker {
    pub fn new(device: Option<BorrowedFd>) -> std::io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let epoll = Arc::new(epoll::create(CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &timer, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self { epoll, device: device.map(|it| it.try_clone_to_owned()).transpose()?, timer, rest: None })
    }

    pub fn source(&self) -> Arc<OwnedFd> {
        self.epoll.clone()
    }

    pub fn start(&mut self) {
        self.wake_after(None, SHORTEST);
    }

    pub fn stop(&mut self) {
        self.wake_after(None, Duration::ZERO);
    }

    /// The device is in use, so it is not armed.
    #[inline]
    pub fn stir(&mut self) {
        if self.rest.is_some() {
            self.start();
        }
    }

    /// A thorough poll has found nothing.
    pub fn rest(&mut self, armed: bool) {
        let longest = if armed { LONGEST_ARMED } else { LONGEST_UNARMED };
        let first = if armed { LONGEST_UNARMED } else { SHORTEST };
        let delay = self.rest.map_or(first, |last| (2 * last).min(longest));
        self.wake_after(Some(delay), delay);
    }

    /// The device is watched only during a rest, because a watch slows every packet that arrives. If it cannot be
    /// watched, the timer serves alone.
    fn wake_after(&mut self, rest: Option<Duration>, after: Duration) {
        let _ = match (&self.device, std::mem::replace(&mut self.rest, rest), rest) {
            (Some(device), None, Some(_)) => epoll::add(&self.epoll, device, EventData::new_u64(0), EventFlags::IN),
            (Some(device), Some(_), None) => epoll::delete(&self.epoll, device),
            _ => Ok(()),
        };
        let once = Itimerspec { it_interval: Default::default(), it_value: after.try_into().expect("it is short") };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("it is a timer");
    }
}
