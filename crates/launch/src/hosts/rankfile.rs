//! Open MPI's rank files: `rank 0=node1 slot=1:0-2`.

use std::collections::BTreeMap;
use std::path::Path;

use rampion_base::{Result, ensure, error};
use rampion_os::affinity::Cpus;

use super::{Mention, count, for_each_line, words};
use crate::binding::Slots;

/// Each rank's host and cores, in order. `listed` are the hosts that `+n0`, `+n1` and so on stand for.
pub fn read(path: &Path, listed: &[&str]) -> Result<Vec<(Mention, Vec<Slots>)>> {
    let mut ranks = BTreeMap::new();
    for_each_line(path, |line| {
        let (rank, host, slots) = parse_line(line, listed)?;
        ensure!(
            ranks.insert(rank, (host, slots)).is_none(),
            Arg,
            "rank {rank} is placed twice; give each rank one line"
        );
        Ok(())
    })?;
    let missing = (0..).find(|rank| !ranks.contains_key(rank)).unwrap_or_default();
    ensure!(
        missing > 0 && missing as usize == ranks.len(),
        Arg,
        "{} does not place rank {missing}; give each rank from 0 a line",
        path.display()
    );
    Ok(ranks.into_values().collect())
}

pub(super) fn parse_line(line: &str, listed: &[&str]) -> Result<(u32, Mention, Vec<Slots>)> {
    let refuse = || error!(Arg, "expected `rank N=HOST slot=CORES`, found {line:?}");
    let words = words(line);
    let [keyword, placement, rest @ ..] = &words[..] else { return Err(refuse()) };
    let (rank, mut host) =
        placement.split_once('=').filter(|_| keyword.eq_ignore_ascii_case("rank")).ok_or_else(refuse)?;
    if let Some(index) = host.strip_prefix("+n") {
        let found = listed.get(count(index, "a host's index", 0)? as usize);
        host = found.ok_or_else(|| {
            error!(Arg, "there is no host {host}; {} are listed by -H or a host file, from +n0", listed.len())
        })?;
    }
    let slots = match rest.join(",").to_lowercase().split_once('=') {
        None if rest.is_empty() => Vec::new(),
        Some(("slot" | "slots", lists)) => lists.split(';').map(parse_slots).collect::<Result<_>>()?,
        _ => return Err(refuse()),
    };
    Ok((count(rank, "a rank", 0)?, Mention::new(host, Some(1))?, slots))
}

/// Reads `0-2,5`, `1:0-2` or `1:*`.
pub fn parse_slots(text: &str) -> Result<Slots> {
    let (package, cores) = text.split_once(':').map_or((None, text), |(package, cores)| (Some(package), cores));
    let package = package.map(|package| count(package, "a package", 0)).transpose()?.map(|package| package as usize);
    let listed = Cpus::parse(cores).filter(|cores| !cores.is_empty()).or((cores == "*").then(Cpus::default));
    let cores = listed.ok_or_else(|| error!(Arg, "{text:?} is not a list of cores such as 0-2,5 or 1:0-2"))?;
    Ok(Slots { package, cores: cores.iter().collect() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_a_host_and_cores() {
        let (rank, host, slots) = parse_line("Rank 3 = +n1  slot = 1:0-1;0:* # last", &["a", "b"]).unwrap();
        assert_eq!((rank, host.name.as_str()), (3, "b"));
        assert_eq!(slots, [Slots { package: Some(1), cores: vec![0, 1] }, Slots { package: Some(0), cores: vec![] }]);
        for line in ["rank 0", "rank x=a", "rank 0=a slot=", "rank 0=a core=1", "rank 0=+n2", "rank 0=a slot=1 2x"] {
            assert!(parse_line(line, &["a"]).is_err(), "{line}");
        }
    }
}
