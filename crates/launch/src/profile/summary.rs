//! The few lines that `mpiexec` prints, and the sentences that the page shares with them.

use rampion_bootstrap::stall::name_ranks;

use super::Subject;
use super::totals::Totals;
use super::units::{bytes, counted, number, percent, time};
use crate::diagnosis::report::printable;

const CALLS: usize = 6;

/// What each kind of traffic is called, and what one piece of it is.
pub const KINDS: [(&str, &str); 3] =
    [("Point to point", "message"), ("One-sided", "operation"), ("Inside collectives and other calls", "transfer")];

pub fn scope(totals: &Totals, subject: &Subject) -> String {
    if totals.ranks.is_empty() {
        return "no rank started MPI".to_owned();
    }
    let (ranks, hosts) = (counted(totals.size.into(), "rank"), counted(subject.hosts.into(), "host"));
    format!("{ranks} on {hosts}, for {}", time(totals.length()))
}

/// Says which ranks' numbers are not whole.
pub fn gaps(totals: &Totals) -> Vec<String> {
    let sentence = |was_cut_short: Option<bool>, words: &str| {
        let is_meant = |rank: &u32| totals.ranks.get(rank).map(|rank| rank.was_cut_short) == was_cut_short;
        let ranks: Vec<_> = (0..totals.size).filter(is_meant).map(|rank| rank as usize).collect();
        (!ranks.is_empty()).then(|| format!("{words} {}.", name_ranks(&ranks)))
    };
    let sentences = [sentence(Some(true), "MPI_Finalize was not completed by"), sentence(None, "Nothing came from")];
    sentences.into_iter().flatten().collect()
}

pub fn write(totals: &Totals, subject: &Subject) -> String {
    let mut lines = vec![format!("profile: {}", scope(totals, subject))];
    if totals.ranks.is_empty() {
        return lines.concat();
    }
    lines.extend(gaps(totals));
    let (mean, ranks) = (totals.mean(), totals.ranks.len() as f64);
    let [outside, waiting, moving] = [mean.outside, mean.waiting, mean.moving].map(|part| percent(part, mean.total()));
    lines.push(format!("Time: {outside} outside MPI, {waiting} waiting, {moving} moving data"));

    let calls = totals.calls();
    let calls = &calls[..calls.len().min(CALLS)];
    let width = calls.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let row = |name: &str, [count, mean, share, waiting, most]: [&str; 5]| {
        format!("  {name:width$} {count:>13} {mean:>9} {share:>7} {waiting:>8}   {most}")
    };
    lines.push(row("Call", ["Calls", "Per rank", "Of run", "Waiting", "Most"]));
    for (name, call) in calls {
        let (each, (most, rank)) = (call.split.total() / ranks, call.most);
        let (share, waiting) = (percent(each, mean.total()), percent(call.split.waiting, call.split.total()));
        let most = format!("{} on rank {rank}", time(most as f64));
        lines.push(row(&printable(name), [&number(call.count), &time(each), &share, &waiting, &most]));
    }

    let describe = |(rank, split): &(u32, super::totals::Split)| {
        let host = if subject.hosts > 1 { format!(" on {}", (subject.host_of)(*rank)) } else { String::new() };
        format!("rank {rank}{host} ({})", time(split.outside))
    };
    let slowest: Vec<_> = totals.slowest(3).iter().map(describe).collect();
    lines.push(format!("Slowest outside MPI: {}; the mean is {}", slowest.join(", "), time(mean.outside)));
    for ((kind, noun), total) in KINDS.iter().zip(totals.traffic.iter().map(|traffic| traffic.total())) {
        if total.messages > 0 {
            lines.push(format!("{kind}: {} in {}", bytes(total.bytes), counted(total.messages, noun)));
        }
    }
    lines.join("\n  ")
}
