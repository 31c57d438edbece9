//! Translates Open MPI's choice of components (`btl`, `pml` and `mtl`) into transports.

use super::Transport::{self, Ethernet, Ofi, Shm, Tcp, Ucx};
use super::values::split_list;
use super::{Origin, Sources, Transports, Value, did_you_mean};
use crate::{Result, error};

/// A component's name, its successor, and the libfabric provider that it stands for.
type Component = (&'static str, Option<Transport>, Option<&'static str>);

const BTL: &[Component] = &[
    ("self", None, None),
    ("sm", Some(Shm), None),
    ("vader", Some(Shm), None),
    ("smcuda", None, None),
    ("tcp", Some(Tcp), None),
    ("mx", Some(Ethernet), None),
    ("gm", Some(Ethernet), None),
    ("ofi", Some(Ofi), None),
    ("openib", Some(Ofi), Some("verbs")),
    ("usnic", Some(Ofi), Some("usnic")),
    ("ugni", Some(Ofi), Some("gni")),
    ("uct", Some(Ucx), None),
];
const PML: &[Component] =
    &[("ob1", None, None), ("cm", Some(Ofi), None), ("ucx", Some(Ucx), None), ("yalla", Some(Ucx), None)];
const MTL: &[Component] = &[
    ("ofi", Some(Ofi), None),
    ("psm", Some(Ofi), Some("psm")),
    ("psm2", Some(Ofi), Some("psm2")),
    ("mxm", Some(Ucx), None),
    ("mx", Some(Ethernet), None),
];

#[derive(Default)]
struct Choice {
    included: Vec<Component>,
    excluded: Vec<Component>,
}

impl Choice {
    fn take(sources: &mut Sources, name: &str, known: &[Component], origins: &mut Vec<Origin>) -> Result<Self> {
        let Some(given) = sources.take(&[name]) else { return Ok(Self::default()) };
        let refuse = |why: String| error!(Arg, "bad value {:?} from {}: {why}", given.value, given.origin);
        let (excluding, words) = split_list(&given.value).map_err(refuse)?;
        let mut choice = Self::default();
        for word in words {
            let names = known.iter().map(|component| component.0);
            match known.iter().find(|component| component.0.eq_ignore_ascii_case(word)) {
                Some(component) if excluding => choice.excluded.push(*component),
                Some(component) => choice.included.push(*component),
                // Excluding a component that has no successor asks for nothing.
                None if excluding && super::nearest(word, names.clone()).is_none() => {}
                None => return Err(refuse(format!("{word} is not a component; {}", did_you_mean(word, names)))),
            }
        }
        origins.push(given.origin);
        Ok(choice)
    }

    fn includes(&self, name: &str) -> bool {
        self.included.iter().any(|component| component.0 == name)
    }
}

pub(super) fn translate(sources: &mut Sources) -> Result {
    if let Some(given) = sources.take(&["MCA_plm_rsh_no_tree_spawn", "MCA_plm_ssh_no_tree_spawn"])
        && bool::parse(&given.value) == Ok(true)
    {
        sources.add_translated("RAMPION_FANOUT", "0".to_owned(), given.origin);
    }

    // Both may also name a kind of object, which is left to the default.
    if let Some(given) = sources.take(&["MCA_orte_set_default_slots", "MCA_prte_set_default_slots", "I_MPI_PERHOST"])
        && u32::parse(&given.value).is_ok()
    {
        sources.add_translated("RAMPION_SLOTS", given.value, given.origin);
    }

    let mut origins = Vec::new();
    let btl = Choice::take(sources, "MCA_btl", BTL, &mut origins)?;
    let pml = Choice::take(sources, "MCA_pml", PML, &mut origins)?;
    let mtl = Choice::take(sources, "MCA_mtl", MTL, &mut origins)?;
    let Some(origin) = origins.into_iter().min_by_key(Origin::precedence) else { return Ok(()) };

    // In Open MPI only ob1 uses the btls, and only cm the mtls. The other pmls bring their own shared memory.
    let (deciding, has_own_shm) = match (pml.includes("ob1"), pml.included.is_empty() || pml.includes("cm")) {
        (true, _) => (&btl.included, false),
        (false, true) if !mtl.included.is_empty() => (&mtl.included, true),
        _ if pml.included.is_empty() => (&btl.included, false),
        _ => (&pml.included, true),
    };
    let excluded = || btl.excluded.iter().chain(&pml.excluded).chain(&mtl.excluded);
    let (transports, providers) = if deciding.is_empty() {
        // Sites exclude the uct btl because it clashes with the ucx pml, not to avoid UCX.
        let whole = excluded().filter(|component| component.2.is_none() && component.0 != "uct");
        let banned = whole.filter_map(|component| component.1).chain((pml.included.len() == 1).then_some(Ucx));
        let providers: Vec<_> = excluded().filter_map(|component| component.2).collect();
        (Transports::except(banned), (!providers.is_empty()).then(|| format!("^{}", providers.join(","))))
    } else {
        let named = deciding.iter().filter_map(|component| component.1).chain(has_own_shm.then_some(Shm));
        let providers: Vec<_> = deciding.iter().filter_map(|component| component.2).collect();
        (Transports::only(named), (!providers.is_empty()).then(|| providers.join(",")))
    };
    if let Some(providers) = providers {
        sources.add_translated("RAMPION_OFI_PROVIDER", providers, origin.clone());
    }
    sources.add_translated("RAMPION_TRANSPORT", transports.to_string(), origin);
    Ok(())
}
