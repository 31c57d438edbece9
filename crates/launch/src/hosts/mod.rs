//! Lists of hosts, from flags, files and batch systems.

pub mod rankfile;
pub mod scheduler;

use std::net::IpAddr;
use std::path::Path;

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};

/// The most ranks in a job, and so the most slots or hosts.
pub const MOST_RANKS: u32 = 1 << 24;

/// One mention of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    pub name: String,
    pub slots: Option<u32>,
    pub max_slots: Option<u32>,
}

impl Mention {
    pub fn new(name: &str, slots: Option<u32>) -> Result<Self> {
        let name = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
        // The name becomes an argument of ssh, which may hand it to a shell through ProxyCommand.
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
        };
        let (user, host) = name.split_once('@').map_or((None, name), |(user, host)| (Some(user), host));
        let is_valid = user.is_none_or(is_word) && (is_word(host) || host.parse::<IpAddr>().is_ok());
        ensure!(
            is_valid && name.len() <= 255,
            Arg,
            "{name:?} is not a host name; expected a name or an address, as in node1 or user@10.0.0.1"
        );
        Ok(Self { name: name.to_owned(), slots, max_slots: None })
    }

    /// Reads `NAME` or `NAME:SLOTS`.
    fn parse(word: &str) -> Result<Self> {
        match word.rsplit_once(':').filter(|_| word.parse::<IpAddr>().is_err() && !word.ends_with(']')) {
            Some((name, slots)) => Self::new(name, Some(count(slots, "a number of slots", 0)?)),
            None => Self::new(word, None),
        }
    }
}

/// Reads a number of ranks, slots or the like.
pub fn count(text: &str, what: &str, least: u32) -> Result<u32> {
    let number = text.parse().ok().filter(|number| (least..=MOST_RANKS).contains(number));
    number.ok_or_else(|| error!(Arg, "{text:?} is not {what} from {least} to {MOST_RANKS}"))
}

/// Reads `a,b:4,c`.
pub fn parse_list(list: &str) -> Result<Vec<Mention>> {
    let mentions: Vec<_> =
        list.split([',', ' ', '\n']).filter(|word| !word.is_empty()).map(Mention::parse).collect::<Result<_>>()?;
    ensure!(!mentions.is_empty(), Arg, "the list of hosts is empty; expected one such as a,b or a:4,b:4");
    Ok(mentions)
}

/// Calls `visit` with each line that is not blank, less its comment, and says where any error lies.
pub fn for_each_line(path: &Path, mut visit: impl FnMut(&str) -> Result) -> Result {
    let bytes = std::fs::read(path).or_fail(ErrorClass::Arg, format_args!("cannot read {}", path.display()))?;
    ensure!(!bytes.contains(&0), Arg, "{} is not plain text; save it as UTF-8", path.display());
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() && !line.starts_with('#') {
            visit(line).or_fail(ErrorClass::Arg, format_args!("{}, line {}", path.display(), index + 1))?;
        }
    }
    Ok(())
}

/// A line's words before any comment, with no spaces around `=` and `:`.
fn words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in line.split('#').next().unwrap_or_default().split_whitespace() {
        match words.last_mut() {
            Some(last) if last.ends_with(['=', ':']) || word.starts_with(['=', ':']) => last.push_str(word),
            _ => words.push(word.to_owned()),
        }
    }
    words
}

/// Reads a host file in Open MPI's or Hydra's syntax.
pub fn read_file(path: &Path) -> Result<Vec<Mention>> {
    let mut mentions = Vec::new();
    for_each_line(path, |line| parse_line(line).map(|mention| mentions.push(mention)))?;
    ensure!(
        !mentions.is_empty(),
        Arg,
        "{} names no hosts; give one on each line, as in `node1 slots=4`",
        path.display()
    );
    Ok(mentions)
}

fn parse_line(line: &str) -> Result<Mention> {
    let words = words(line);
    let (first, rest) = words.split_first().ok_or_else(|| error!(Arg, "expected a host name"))?;
    let mut mention = Mention::parse(first)?;
    for word in rest {
        let (key, value) = word.split_once('=').unwrap_or(("", word));
        match key.to_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "cpus" | "count" => mention.slots = Some(count(value, "a number of slots", 0)?),
            "" if rest.len() == 1 && mention.slots.is_none() && value.starts_with(|c: char| c.is_ascii_digit()) => {
                mention.slots = Some(count(value, "a number of slots", 0)?);
            }
            "max_slots" | "slots_max" => mention.max_slots = Some(count(value, "a number of slots", 0)?),
            "user" | "username" => mention.name = Mention::new(&format!("{value}@{}", mention.name), None)?.name,
            // Hydra's name for the host on the fast network. Every address of a host is tried anyway.
            "ifhn" => {}
            _ => return Err(error!(Arg, "expected one host, then slots=N, max_slots=N or user=NAME; found {word:?}")),
        }
    }
    mention.slots = mention.slots.or(mention.max_slots);
    Ok(mention)
}

/// Whether a name stands for the host called `own`. It asks no name server, so an alias is reached through ssh.
pub fn is_own(name: &str, own: &str) -> bool {
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || std::net::UdpSocket::bind((address, 0)).is_ok();
    }
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short));
    name.eq_ignore_ascii_case(own)
        || is_short_for("localhost", name)
        || is_short_for(name, own)
        || is_short_for(own, name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lines_are_read_as_people_type_them() {
        for line in
            ["a slots=4", "a:4", "a\tSLOTS = 4 # big", "a : 4", "a 4", "a\u{a0}cpu=4", "a max-slots=4", "a:4 ifhn=b"]
        {
            let mention = parse_line(line).unwrap();
            assert_eq!((mention.name.as_str(), mention.slots), ("a", Some(4)), "{line}");
        }
        assert_eq!(parse_line("fd00::1").unwrap(), Mention::new("fd00::1", None).unwrap());
        assert_eq!(parse_line("[fd00::1]:2").unwrap(), Mention::new("fd00::1", Some(2)).unwrap());
        assert_eq!(parse_line("a user=me").unwrap().name, "me@a");
        for line in
            ["a slots=x", "a slots=-1", "a b", "a slts=2", "a:", "-oProxyCommand=x", "a;b", "$(x)", "-l@a", "a,b"]
        {
            assert!(parse_line(line).is_err(), "{line}");
        }
    }

    #[test]
    fn own_host_is_known_by_its_usual_names() {
        assert!(["localhost", "127.0.0.1", "N1", "n1.lab"].iter().all(|name| is_own(name, "n1.lab")));
        assert!(is_own("n1.lab", "n1") && !is_own("n1.other", "n1.lab") && !is_own("n10", "n1"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_text_becomes_an_option_or_a_command(text in "(rank |slots?=|user=|[-a1 :=@,;$#é\\[\\]+*]){0,10}") {
            let lists = [parse_line(&text).map(|one| vec![one]), parse_list(&text), scheduler::slurm(&text, None)];
            let placed = rankfile::parse_line(&text, &[]).map(|line| vec![line.1]);
            for mention in lists.into_iter().chain([placed]).flatten().flatten() {
                prop_assert!(!mention.name.starts_with('-') && !mention.name.contains([' ', ';', '$', '*']));
            }
        }
    }
}
