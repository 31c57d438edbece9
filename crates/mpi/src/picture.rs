//! Puts what a stalled rank has under way in the program's terms, for reports of deadlock and for `rampion ps`.

use crate::{ANY, Comm, Process};
use hashbrown::HashMap;
use rampion_bootstrap::stall::{Action, Picture, Want};
use rampion_engine::{Envelope, Pending};
use std::rc::Rc;

const MOST_WANTS: usize = 3;

impl Comm {
    /// How reports name it.
    pub(crate) fn label(&self) -> String {
        let name = self.name();
        if name.is_empty() { format!("an unnamed communicator of {}", self.size()) } else { name }
    }

    fn world_rank(&self, source: i32) -> Option<u32> {
        let rank = usize::try_from(source).ok().filter(|&rank| rank < self.addressees().len())?;
        Some(self.addressees().peer(rank).0)
    }
}

impl Process {
    pub(crate) fn picture(&self, pending: Pending) -> Picture {
        let comms = self.live_comms();
        let by_context: HashMap<_, _> = comms.iter().map(|comm| (comm.context().id(), comm)).collect();
        let sought = || pending.probe.iter().chain(&pending.receives);
        let want = |action, peer: Option<u32>, envelope: &Envelope| {
            let comm = by_context.get(&envelope.context)?;
            let (peer, tag) = (peer.or(comm.world_rank(envelope.source)), Some(envelope.tag).filter(|&tag| tag != ANY));
            Some(Want { action, peer, tag, communicator: comm.label() })
        };
        let busy: Vec<_> = comms.iter().filter(|comm| comm.team().has_open_call()).collect();
        let mut wants: Vec<_> = busy.iter().map(|comm| collective_want(comm, &pending)).collect();
        wants.extend(pending.probe.iter().filter_map(|pattern| want(Action::Probe, None, pattern)));
        wants.extend(pending.sends.iter().filter_map(|(to, envelope)| want(Action::Send, Some(to.0), envelope)));
        wants.extend(pending.receives.iter().filter_map(|pattern| want(Action::Receive, None, pattern)));
        let more_wants = pending.omitted + wants.len().saturating_sub(MOST_WANTS);
        wants.truncate(MOST_WANTS);

        let nearness = |wanted: &Envelope, came: &Envelope| {
            near_miss((by_context.get(&wanted.context)?, wanted), (by_context.get(&came.context)?, came))
        };
        Picture {
            wants,
            more_wants,
            near_miss: sought().find_map(|wanted| pending.unreceived.iter().find_map(|came| nearness(wanted, came))),
            histories: busy.iter().take(MOST_WANTS).map(|comm| comm.history()).collect(),
        }
    }
}

fn collective_want(comm: &Rc<Comm>, pending: &Pending) -> Want {
    let team = comm.team();
    let sender = |pattern: &Envelope| Some(team.carrying(pattern.context)?.targets().peer(pattern.source as usize));
    let receiver = || pending.sends.iter().find(|(_, sent)| team.carrying(sent.context).is_some()).map(|(to, _)| *to);
    let peer = pending.receives.iter().find_map(sender).or_else(receiver).map(|peer| peer.0);
    let latest = comm.history().calls.pop().filter(|_| team.latest_call_is_stamped());
    let action = Action::Collective(latest.map(|(number, call)| format!("collective {number} ({call})")));
    Want { action, peer, tag: None, communicator: comm.label() }
}

/// Describes a message that differs in just one way from what is wanted.
fn near_miss((comm, wanted): (&Comm, &Envelope), (other, came): (&Comm, &Envelope)) -> Option<String> {
    let (sender, awaited) = (other.world_rank(came.source)?, comm.world_rank(wanted.source));
    let difference = match (
        wanted.context == came.context,
        awaited.is_none_or(|awaited| awaited == sender),
        wanted.tag == ANY || wanted.tag == came.tag,
    ) {
        (true, true, false) => format!("with tag {}, but wants tag {}", came.tag, wanted.tag),
        (true, false, true) => format!("with tag {}, but wants one from rank {}", came.tag, awaited?),
        (false, true, true) => format!("on {}, but wants one on {}", other.label(), comm.label()),
        _ => return None,
    };
    Some(format!("an unreceived message from rank {sender} {difference}"))
}
