//! Where a process is on the network.

use rampion_base::settings::Settings;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr};

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Each is one more descriptor while a connection is being made.
pub const MAX_ADDRESSES: usize = 64;

/// A network stack and its usable addresses. A host's ranks normally have the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// Equal between processes that share a loopback interface.
    pub stack: [u8; 16],
    /// Without loopback ones.
    pub addresses: Vec<IpAddr>,
}

impl Site {
    pub fn probe(settings: &Settings) -> Result<Self, String> {
        let interfaces = if_addrs::get_if_addrs().map_err(|cause| format!("cannot list the interfaces: {cause}"))?;
        let up = interfaces.iter().filter(|interface| interface.is_loopback() || interface.is_oper_up());
        let up: Vec<_> = up.map(|interface| (&*interface.name, interface.ip())).collect();
        Ok(Self { stack: network_stack(), addresses: usable(&up, settings)? })
    }

    pub fn shares_stack_with(&self, other: &Self) -> bool {
        self.stack == other.stack
    }

    /// The addresses at which this site may find `other`. One that both have, as on Docker's bridge, leads back here.
    pub fn routes_to<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = IpAddr> + 'a {
        let candidates = if self.shares_stack_with(other) { &[LOOPBACK] } else { &other.addresses[..] };
        candidates.iter().copied().filter(|address| !self.addresses.contains(address))
    }
}

/// Equal between processes that share a loopback interface.
pub fn network_stack() -> [u8; 16] {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let namespace = std::fs::read_link("/proc/self/ns/net").ok();
    let stack = blake3::hash(format!("{:?}", (rampion_bootstrap::host_name(), boot, namespace)).as_bytes());
    std::array::from_fn(|index| stack.as_bytes()[index])
}

fn usable(up: &[(&str, IpAddr)], settings: &Settings) -> Result<Vec<IpAddr>, String> {
    let (include, exclude) = (&settings.interface_include, &settings.interface_exclude);
    let included: Vec<_> = up.iter().filter(|(name, ip)| include.is_empty() || include.matches(name, *ip)).collect();
    if included.is_empty() && !include.is_empty() {
        let present: Vec<_> = up.iter().map(|(name, ip)| format!("{name} {ip}")).collect();
        return Err(format!("RAMPION_INTERFACE_INCLUDE matches none of the interfaces ({})", present.join(", ")));
    }
    let allowed = included.into_iter().filter(|(name, ip)| !ip.is_loopback() && !exclude.matches(name, *ip));
    let mut addresses: Vec<_> = allowed.map(|(_, ip)| *ip).collect();
    addresses.sort();
    addresses.dedup();
    match addresses.len() {
        ..=MAX_ADDRESSES => Ok(addresses),
        count => Err(format!("{count} addresses are more than {MAX_ADDRESSES}; set RAMPION_INTERFACE_INCLUDE")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rampion_base::settings::Value;

    fn chosen(include: &str, exclude: &str) -> Result<String, String> {
        let up = [("lo", "127.0.0.1"), ("eth0", "10.0.0.5"), ("eth0", "fd00::5"), ("docker0", "172.17.0.1")];
        let (interface_include, interface_exclude) = (Value::parse(include)?, Value::parse(exclude)?);
        let settings = Settings { interface_include, interface_exclude, ..Settings::default() };
        usable(&up.map(|(name, ip)| (name, ip.parse().unwrap())), &settings).map(|all| format!("{all:?}"))
    }

    #[test]
    fn interfaces_are_chosen_by_name_or_block() {
        assert_eq!(chosen("", "").unwrap(), "[10.0.0.5, 172.17.0.1, fd00::5]");
        assert_eq!(chosen("eth0", "fd00::/8").unwrap(), "[10.0.0.5]");
        assert_eq!(chosen("172.16.0.0/12", "").unwrap(), "[172.17.0.1]");
        assert_eq!(chosen("", "lo,docker0").unwrap(), "[10.0.0.5, fd00::5]");
        assert_eq!(chosen("lo", "").unwrap(), "[]");
        assert!(chosen("eht0", "").unwrap_err().contains("eth0 10.0.0.5"));
    }

    #[test]
    fn an_address_that_both_hosts_have_is_not_dialled() {
        let site = |last| Site { stack: [last; 16], addresses: vec![[10, 0, 0, last].into(), [172, 17, 0, 1].into()] };
        assert!(site(1).routes_to(&site(2)).eq([IpAddr::from([10, 0, 0, 2])]));
        assert!(site(1).routes_to(&site(1)).eq([LOOPBACK]));
    }
}
