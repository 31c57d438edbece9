//! What a tool may hear of. No event is raised on a message's path.

use crate::Comm;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    CommCreated,
    CommFreed,
}

static LISTENER: OnceLock<fn(Event, &Comm)> = OnceLock::new();

impl Event {
    /// A process has one listener, which is called under the lock and may let go of it.
    pub fn listen(listener: fn(Self, &Comm)) {
        LISTENER.get_or_init(|| listener);
    }

    pub(crate) fn raise(self, comm: &Comm) {
        LISTENER.get().inspect(|listener| listener(self, comm));
    }
}
