//! What a job is told about the choice of transports.

use crate::offer::{Party, Refusal};
use rampion_base::settings::Transport;
use std::collections::BTreeSet;

const NAMES_SHOWN: usize = 6;

/// Parties that can open the same transports, for the same reasons.
fn alike(parties: &[Party]) -> Vec<Vec<&Party>> {
    fn likeness(party: &Party) -> impl PartialEq {
        (&party.offer.refusals, &party.offer.drivers)
    }
    let mut groups = Vec::<Vec<&Party>>::new();
    for party in parties {
        match groups.iter_mut().find(|group| likeness(group[0]) == likeness(party)) {
            Some(group) => group.push(party),
            None => groups.push(vec![party]),
        }
    }
    groups
}

fn names<'a>(parties: impl IntoIterator<Item = &'a &'a Party>) -> String {
    let hosts: BTreeSet<_> = parties.into_iter().map(|party| (party.host, &*party.name)).collect();
    let shown: Vec<_> = hosts.iter().take(NAMES_SHOWN).map(|(_, name)| *name).collect();
    match hosts.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Such as `ofi (verbs;ofi_rxm)`.
fn describe(party: &Party, transport: Transport) -> String {
    match &*party.offer.driver(transport).name {
        "" => transport.name().to_owned(),
        driver => format!("{} ({driver})", transport.name()),
    }
}

/// The transport within each host and between each pair of hosts, and why the others were passed over.
pub fn report(parties: &[Party]) -> String {
    let (groups, mut report) = (alike(parties), "transports:".to_owned());
    let mut add = |place: String, one: &Party, other: &Party| {
        let best = one.best_to(other).ok();
        let passed_over = one.passed_over(other, best, "\n    not ");
        let name = match best {
            None => "none".to_owned(),
            // Within a host it prefers its shared memory to the transports that it has for other hosts.
            Some(Transport::Ucx) if one.host == other.host => "ucx".to_owned(),
            Some(best) => describe(one, best),
        };
        let bulk = if one.is_braided_with(other) { ", with bulk data by tcp" } else { "" };
        report += &format!("\n  {place}: {name}{bulk}{passed_over}");
    };
    for (index, group) in groups.iter().enumerate() {
        if let Some(shared) = group.iter().find(|party| party.ranks > 1) {
            add(format!("within {}", names(group.iter().filter(|party| party.ranks > 1))), shared, shared);
        }
        if let Some(other) = group.iter().find(|party| party.host != group[0].host) {
            add(format!("between {}", names(group)), group[0], other);
        }
        for others in &groups[index + 1..] {
            let other = others.iter().find(|party| party.host != group[0].host).unwrap_or(&others[0]);
            add(format!("from {} to {}", names(group), names(others)), group[0], other);
        }
    }
    report
}

/// Two lines, if a host has fast hardware and talks through sockets although the user did not ask for that.
pub fn fall(parties: &[Party]) -> Option<String> {
    let equipped = parties.iter().find(|party| !party.offer.hardware.is_empty())?;
    fall_to_tcp(equipped, parties).or_else(|| parties.iter().find_map(|other| fall_within_fabric(equipped, other)))
}

fn fall_within_fabric(equipped: &Party, other: &Party) -> Option<String> {
    let fabric = equipped.best_to(other).ok().filter(|_| other.host != equipped.host)?;
    let (fallen, reason) =
        [equipped, other].into_iter().find_map(|it| Some((it, it.offer.driver(fabric).fall.as_ref()?)))?;
    Some(format!(
        "{} has {}, but reaches {} by {}, which only wraps sockets (on {}, {reason}).\n\
         Run with --explain for details, or set {} to accept this.",
        equipped.name,
        equipped.offer.hardware.join(", "),
        other.name,
        describe(fallen, fabric),
        fallen.name,
        if fabric == Transport::Ucx { "UCX_TLS" } else { "RAMPION_OFI_PROVIDER" },
    ))
}

fn fall_to_tcp(equipped: &Party, parties: &[Party]) -> Option<String> {
    let by_tcp = |other: &&Party| other.host != equipped.host && equipped.best_to(other) == Ok(Transport::Tcp);
    let other = parties.iter().find(by_tcp)?;
    let wanted = |&fabric: &Transport| equipped.offer.refusal(fabric) != Some(&Refusal::Excluded);
    let fabrics = [Transport::Ucx, Transport::Ofi].into_iter().filter(wanted);
    let reasons: Vec<_> = fabrics
        .filter_map(|fabric| Some(format!("{}: {}", fabric.name(), equipped.obstacle(other, fabric)?)))
        .collect();
    (!reasons.is_empty()).then(|| {
        format!(
            "{} has {}, but reaches {} by TCP, which is slower ({}).\n\
             Run with --explain for details, or with --transport shm,tcp to accept this.",
            equipped.name,
            equipped.offer.hardware.join(", "),
            other.name,
            reasons.join("; ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offer::{Driver, Offer, Offers};
    use crate::tcp::Site;
    use rampion_bootstrap::HostMap;
    use rampion_bootstrap::table::{Draft, Table};

    /// Two ranks on each host, with shared memory and TCP unless `change` says otherwise.
    fn job(hosts: u8, change: impl Fn(u8, &mut Offer)) -> Vec<Party> {
        let offer = |host: u8| {
            let refusals =
                Transport::ALL.map(|it| (it > Transport::Tcp).then(|| Refusal::Failed("no device".to_owned())));
            let site = Site { stack: [host; 16], addresses: vec![[10, 0, 0, host].into()] };
            let mut offer = Offer { refusals, site, ..Offer::default() };
            change(host, &mut offer);
            [1, 2].map(|contact| offer.encode(&Transport::ALL.map(|_| vec![contact])))
        };
        let names = (0..hosts).map(|host| format!("n{host}")).collect();
        let runs: Vec<_> = (0..hosts.into()).map(|host| (host, 2)).collect();
        let map = HostMap::from_runs(names, &runs, 2 * u32::from(hosts)).unwrap();
        let mut draft = Draft::default();
        (0..).zip((0..hosts).flat_map(offer)).for_each(|(rank, entry)| draft.add(rank / 2, rank, entry));
        Offers::decode(Table::of(draft).unwrap(), &map).unwrap().parties
    }

    #[test]
    fn hosts_that_are_alike_share_their_lines() {
        let parties = job(200, |_, _| {});
        assert_eq!(
            report(&parties),
            "transports:
  within n0, n1, n2, n3, n4, n5 and 194 more: shm
    not ucx, ofi, ethernet: no device
    not tcp: slower
  between n0, n1, n2, n3, n4, n5 and 194 more: tcp
    not shm: only within a host
    not ucx, ofi, ethernet: no device"
        );
        assert_eq!((parties.len(), fall(&parties)), (200, None));
    }

    #[test]
    fn a_pair_with_nothing_in_common_is_told_why() {
        let broken = Some(Refusal::Failed("no sockets".to_owned()));
        let parties = job(3, |host, offer| match host {
            1 => offer.refusals[Transport::Tcp as usize] = broken.clone(),
            2 => offer.site.addresses.clear(),
            _ => {}
        });
        let why = |one: usize, other: usize| parties[one].best_to(&parties[other]).unwrap_err().to_string();
        assert!(
            why(0, 1).starts_with("no transport joins n0 and n1:") && why(0, 1).ends_with("tcp: on n1, no sockets")
        );
        assert!([why(0, 2), why(2, 0)].iter().all(|why| why.contains("tcp: n2 has no address that n0 could reach")));
        assert!(report(&parties).contains("from n0, n2 to n1: none"));
    }

    #[test]
    fn unused_hardware_is_reported_unless_the_user_chose_so() {
        let equip = |offer: &mut Offer| offer.hardware = vec!["mlx5_0".to_owned()];
        let warning = fall(&job(2, |_, offer| equip(offer))).unwrap();
        assert!(warning.starts_with("n0 has mlx5_0, but reaches n1 by TCP") && warning.lines().count() == 2);
        assert_eq!(fall(&job(1, |_, offer| equip(offer))), None);
        let chosen = job(2, |_, offer| {
            equip(offer);
            offer.refusals[Transport::Ofi as usize..].fill(Some(Refusal::Excluded));
        });
        assert_eq!(fall(&chosen), None);
    }

    #[test]
    fn a_fabric_that_has_fallen_to_sockets_on_any_host_is_reported() {
        let with_fall_on = |fallen: u8, hardware: &[&str]| {
            fall(&job(3, |host, offer| {
                let (name, fall) = if host == fallen { ("tcp", Some("it is broken")) } else { ("rc_verbs", None) };
                offer.drivers[Transport::Ucx as usize] = Driver { name: name.into(), fall: fall.map(Into::into) };
                offer.refusals[Transport::Ucx as usize] = None;
                offer.hardware = hardware.iter().map(ToString::to_string).collect();
            }))
        };
        let warning = with_fall_on(2, &["mlx5_0"]).unwrap();
        let expected = "n0 has mlx5_0, but reaches n2 by ucx (tcp), which only wraps sockets (on n2, it is broken).";
        assert_eq!(warning.lines().next(), Some(expected));
        assert!(with_fall_on(0, &["mlx5_0"]).unwrap().contains("(on n0, it is broken)"));
        assert_eq!((with_fall_on(9, &["mlx5_0"]), with_fall_on(2, &[])), (None, None));
    }
}
