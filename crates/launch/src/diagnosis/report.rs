//! Words what a job's ranks are doing. Ranks that do the same fold into one entry, so a report fits on a screen.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rampion_bootstrap::stall::{Action, Want, disagreement, name_ranks};

use super::{Activity, Waiting};

const MOST_GROUPS: usize = 10;
const MOST_NOTES: usize = 3;

impl Activity {
    pub fn waiting(&self) -> Option<&Waiting> {
        if let Self::Waiting(waiting) = self { Some(waiting) } else { None }
    }

    /// What ranks must share to be folded.
    fn likeness(&self) -> (String, Vec<(&Action, &str)>, Option<&str>) {
        let state = match self {
            Self::Waiting(waiting) => {
                let wants = waiting.picture.wants.iter().map(|want| (&want.action, want.communicator.as_str()));
                return (format!("in {}", waiting.calls.join(", and in ")), wants.collect(), waiting.doubt.as_deref());
            }
            Self::Running => "running",
            Self::Sleeping => "asleep, but not in a long MPI call",
            Self::Stopped => "stopped by a signal or a debugger",
            Self::Unstarted => "yet to start MPI",
            Self::Finalized => "past MPI_Finalize",
            Self::Exited => "exited",
            Self::Unknown => "no answer from the host",
        };
        (state.to_owned(), Vec::new(), None)
    }
}

/// Indented lines, each after a line break. `host` names a rank's host, if that is worth saying.
pub fn describe<'a>(ranks: &[Activity], host: impl Fn(usize) -> Option<&'a str>) -> String {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), BTreeMap::new());
    for (rank, activity) in ranks.iter().enumerate() {
        let place = *places.entry(activity.likeness()).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(rank);
    }
    // The odd ones out are what the reader is looking for.
    if groups.len() > MOST_GROUPS {
        groups.sort_by_key(|group| (ranks[group[0]].waiting().is_some(), group.len()));
    }
    let mut lines: Vec<_> = groups.iter().take(MOST_GROUPS).flat_map(|group| entry(ranks, group, &host)).collect();
    let others: usize = groups.iter().skip(MOST_GROUPS).map(Vec::len).sum();
    lines.extend((others > 0).then(|| format!("and {others} more in other calls")));
    lines.extend(notes(ranks));
    lines.iter().map(|line| format!("\n  {}", printable(line))).collect()
}

/// Names come from the program, and must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        _ => format!("{} h", seconds / 3600),
    }
}

fn entry<'a>(ranks: &[Activity], group: &[usize], host: impl Fn(usize) -> Option<&'a str>) -> Vec<String> {
    let place = host(group[0]).filter(|name| group.iter().all(|&rank| host(rank) == Some(name)));
    let place = place.map(|name| format!(" on {name}")).unwrap_or_default();
    let heading = format!("{}{place}: {}", name_ranks(group), ranks[group[0]].likeness().0);
    let members: Vec<_> = group.iter().filter_map(|&rank| Some((rank, ranks[rank].waiting()?))).collect();
    let Some(&(_, first)) = members.first() else { return vec![heading] };
    let shortest = members.iter().map(|(_, waiting)| waiting.seconds).min().unwrap_or(0);
    let mut lines = vec![format!("{heading}, for {}", duration(shortest))];
    for index in 0..first.picture.wants.len() {
        let wants: Vec<_> = members.iter().map(|(rank, waiting)| (*rank, &waiting.picture.wants[index])).collect();
        lines.push(format!("    {}", fold(&wants, ranks.len())));
    }
    let more = members.iter().map(|(_, waiting)| waiting.picture.more_wants).max().filter(|&more| more > 0);
    lines.extend(more.map(|more| format!("    and up to {more} older operations")));
    lines.extend(first.doubt.as_ref().map(|doubt| format!("    may yet go on: {doubt}")));
    lines
}

/// One line for the like wants of several ranks.
fn fold(wants: &[(usize, &Want)], size: usize) -> String {
    let (_, Want { action, tag, communicator, .. }) = wants[0];
    let tag = match tag {
        _ if wants.iter().any(|(_, want)| want.tag != *tag) => "various tags".to_owned(),
        Some(tag) => format!("tag {tag}"),
        None => "any tag".to_owned(),
    };
    let peers = name_peers(wants, size);
    let named = peers.as_deref().unwrap_or("any rank");
    match action {
        Action::Receive => format!("receiving from {named} with {tag} on {communicator}"),
        Action::Probe => format!("probing for a message from {named} with {tag} on {communicator}"),
        Action::Send => format!("sending to {named} with {tag} on {communicator}"),
        Action::Collective(call) => {
            let awaited = peers.map(|peers| format!(", waiting for {peers}")).unwrap_or_default();
            format!("in {} on {communicator}{awaited}", call.as_deref().unwrap_or("a collective step"))
        }
    }
}

fn name_peers(wants: &[(usize, &Want)], size: usize) -> Option<String> {
    let pairs: Vec<_> = wants.iter().filter_map(|(rank, want)| Some((*rank, want.peer? as usize))).collect();
    let peers: Vec<_> = pairs.iter().map(|(_, peer)| *peer).collect::<BTreeSet<_>>().into_iter().collect();
    let offsets: BTreeSet<_> = pairs.iter().map(|(rank, peer)| (peer + size - rank) % size).collect();
    let named = match (*peers.last()?, *offsets.first()?) {
        (last, _) if last >= size => "another job".to_owned(),
        _ if peers.len() == 1 || offsets.len() > 1 => name_ranks(&peers),
        (_, 0) => "themselves".to_owned(),
        _ if size == 2 => "each other".to_owned(),
        (_, ahead) if ahead <= size / 2 => format!("their own rank + {ahead}"),
        (_, ahead) => format!("their own rank - {}", size - ahead),
    };
    let is_partial = pairs.len() < wants.len() && !matches!(wants[0].1.action, Action::Collective(_));
    Some(if is_partial { named + " or any rank" } else { named })
}

/// What points to the cause.
fn notes(ranks: &[Activity]) -> Vec<String> {
    let waiting = || ranks.iter().enumerate().filter_map(|(rank, activity)| Some((rank, activity.waiting()?)));
    let mut notes = Vec::new();
    let histories = waiting().flat_map(|(rank, it)| it.picture.histories.iter().map(move |one| (rank as u32, one)));
    notes.extend(disagreement(histories).map(|difference| format!("The {difference}.")));

    let cycle = cycle(ranks);
    if let Some(&first) = cycle.first() {
        let mut steps: Vec<_> = cycle.iter().map(usize::to_string).collect();
        if steps.len() > 8 {
            steps.splice(4..steps.len() - 2, ["...".to_owned()]);
        }
        notes.push(format!("Each of these ranks waits for the next: {} -> {first}.", steps.join(" -> ")));
        if cycle.iter().all(|&rank| first_want(ranks, rank).is_some_and(|want| want.action == Action::Send)) {
            notes
                .push("A long or synchronous send waits for its receive: use MPI_Sendrecv, or MPI_Irecv first.".into());
        }
    }

    let wants = || waiting().flat_map(|(_, it)| &it.picture.wants);
    let named: BTreeSet<_> = wants().filter_map(|want| Some(want.peer? as usize)).collect();
    let is_vague = waiting().any(|(_, it)| it.picture.wants.first().is_none_or(|want| want.peer.is_none()));
    let awaited = |&rank: &usize| ranks[rank].waiting().is_none() && (is_vague || named.contains(&rank));
    let awaited: Vec<_> = (0..ranks.len()).filter(awaited).collect();
    notes.extend((!awaited.is_empty()).then(|| format!("The waiting ranks depend on {}.", name_ranks(&awaited))));

    let misses =
        waiting().filter_map(|(rank, it)| Some(format!("Rank {rank} has {}.", it.picture.near_miss.as_ref()?)));
    notes.extend(misses.take(MOST_NOTES));
    notes
}

fn first_want(ranks: &[Activity], rank: usize) -> Option<&Want> {
    ranks.get(rank)?.waiting()?.picture.wants.first()
}

/// Ranks of which each waits for the next, from the lowest. There may be none.
fn cycle(ranks: &[Activity]) -> Vec<usize> {
    let next = |rank: &usize| Some(first_want(ranks, *rank)?.peer? as usize);
    let mut reached_from = HashMap::new();
    for start in 0..ranks.len() {
        for rank in std::iter::successors(Some(start), next) {
            match reached_from.insert(rank, start) {
                None => {}
                Some(earlier) if earlier != start => break,
                Some(_) => {
                    let round = |from| std::iter::successors(Some(from), move |at| next(at).filter(|&to| to != from));
                    return round(round(rank).min().unwrap_or(rank)).collect();
                }
            }
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rampion_bootstrap::stall::Picture;

    fn receiving(peer: usize, place: &str) -> Activity {
        let want =
            Want { action: Action::Receive, peer: Some(peer as u32), tag: Some(5), communicator: "a\x1b[2J".into() };
        let picture = Picture { wants: vec![want], ..Picture::default() };
        Activity::Waiting(Box::new(Waiting { calls: vec![place.into()], seconds: 3, picture, ..Waiting::default() }))
    }

    #[test]
    fn a_ring_of_a_thousand_is_three_lines() {
        let ranks: Vec<_> = (0..1000).map(|rank| receiving((rank + 999) % 1000, "MPI_Recv")).collect();
        let expected = "
  ranks 0-999: in MPI_Recv, for 3 s
      receiving from their own rank - 1 with tag 5 on a?[2J
  Each of these ranks waits for the next: 0 -> 999 -> 998 -> 997 -> ... -> 2 -> 1 -> 0.";
        assert_eq!(describe(&ranks, |_| None), expected);
    }

    #[test]
    fn the_straggler_survives_when_every_rank_differs() {
        let mut ranks: Vec<_> = (0..1000).map(|rank| receiving(700, &format!("MPI_Recv at a.c:{rank}"))).collect();
        ranks[700] = Activity::Running;
        let report = describe(&ranks, |_| Some("node7"));
        assert!(report.starts_with("\n  rank 700 on node7: running\n") && report.lines().count() < 25, "{report}");
        assert!(report.ends_with("and 990 more in other calls\n  The waiting ranks depend on rank 700."), "{report}");
    }
}
