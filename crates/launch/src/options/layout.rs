//! The values of `--map-by` and `--bind-to`.

use std::path::PathBuf;

use rampion_base::settings::did_you_mean;
use rampion_base::{Result, error};
use rampion_os::affinity::Cpus;
use rampion_os::topology::Level;

use crate::binding::{BindTo, Binding};
use crate::hosts::count;
use crate::hosts::rankfile::parse_slots;

/// How ranks are to be laid over hosts and cores.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub per_host: Option<u32>,
    /// Deals one rank to each host in turn, in place of filling each.
    pub by_host: bool,
    /// Set by Hydra's spellings: ranks beyond the slots start the list again, and a bare name is one slot.
    pub like_hydra: bool,
    pub no_oversubscribe: bool,
    pub no_local: bool,
    pub rankfile: Option<PathBuf>,
    pub binding: Binding,
}

fn object(word: &str, others: &[&'static str]) -> Result<Level> {
    let level = match word {
        "socket" => Some(Level::Package),
        "l1cache" => Some(Level::Core),
        "thread" | "pu" => Some(Level::Thread),
        _ => Level::ALL.into_iter().find(|level| level.name() == word),
    };
    let known = Level::ALL.map(Level::name).into_iter().chain(["socket"]).chain(others.iter().copied());
    level.ok_or_else(|| error!(Arg, "{word:?} is unknown; {}", did_you_mean(word, known)))
}

impl Layout {
    pub fn map_by(&mut self, policy: &str) -> Result {
        let mut words = policy.split(':').peekable();
        // Open MPI lets a modifier stand alone.
        match words.next_if(|word| !word.contains('=')).unwrap_or_default().to_lowercase().as_str() {
            "" | "slot" | "seq" | "rankfile" | "board" => {}
            "node" => self.by_host = true,
            "ppr" => {
                let each = count(words.next().unwrap_or_default(), "a number of ranks", 1)?;
                match words.next().unwrap_or_default().to_lowercase().as_str() {
                    "node" => self.per_host = Some(each),
                    word => {
                        (self.binding.map_by, self.binding.per_object) = (Some(object(word, &["node"])?), Some(each))
                    }
                }
            }
            word => self.binding.map_by = Some(object(word, &["slot", "node", "ppr"])?),
        }
        // Modifiers may be separated by commas too, but so are the cores of a list.
        let is_list = |word: &str| word.to_lowercase().starts_with("pe-list");
        for modifier in words.flat_map(|word| word.splitn(if is_list(word) { 1 } else { usize::MAX }, ',')) {
            let (name, value) = modifier.split_once('=').unwrap_or((modifier, ""));
            match name.to_lowercase().as_str() {
                "pe" => self.binding.cores_per_rank = Some(count(value, "a number of cores", 1)?),
                "pe-list" => self.binding.within = Some(parse_slots(value)?),
                "file" => self.rankfile = Some(value.into()),
                "hwtcpus" => self.binding.use_threads = true,
                "nooversubscribe" => self.no_oversubscribe = true,
                "nolocal" => self.no_local = true,
                "" | "oversubscribe" | "corecpus" | "span" | "inherit" | "noinherit" | "ordered" => {}
                other => {
                    let known =
                        ["pe", "pe-list", "file", "hwtcpus", "oversubscribe", "nooversubscribe", "nolocal", "span"];
                    return Err(error!(Arg, "{name:?} is not a modifier; {}", did_you_mean(other, known)));
                }
            }
        }
        Ok(())
    }

    pub fn bind_to(&mut self, policy: &str) -> Result {
        let policy = policy.to_lowercase();
        let (kind, modifiers) = policy.split_once(':').unwrap_or((&policy, ""));
        self.binding.to = match kind {
            "none" => BindTo::Nothing,
            "rr" => BindTo::Object(Level::Thread),
            "cpu-list" => BindTo::Object(Level::Core),
            "user" => {
                let list = |text: &str| Cpus::parse(&text.replace('+', ",")).filter(|cpus| !cpus.is_empty());
                let lists: Option<_> = modifiers.split(',').map(|text| Some(list(text)?.iter().collect())).collect();
                self.binding.to = BindTo::Cpus(lists.ok_or_else(|| error!(Arg, "expected CPUs as in user:0,1+2,4-7"))?);
                return Ok(());
            }
            word => BindTo::Object(object(word, &["none"])?),
        };
        for modifier in modifiers.split([':', ',']) {
            if !matches!(modifier, "" | "overload-allowed" | "overload" | "no-overload" | "if-supported" | "ordered") {
                self.binding.cores_per_rank = Some(count(modifier, "overload-allowed or a number of cores", 1)?);
            }
        }
        Ok(())
    }
}
