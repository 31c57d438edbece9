//! Finds out, with no help from another rank and within a deadline, what this host can open.

use crate::ethernet::Station;
use crate::fabric::device::{Device, Wish};
use crate::offer::Refusal;
use crate::ofi::{self, Providers};
use crate::tcp::Site;
use crate::ucx;
use rampion_base::settings::{Settings, Transport};
use rampion_os::signals::Handlers;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

/// The kernel's drivers for devices that libfabric serves better than UCX does.
const LIBFABRIC_DRIVERS: [&str; 5] = ["efa", "hfi1", "ib_qib", "enic", "usnic_verbs"];

/// Runs a probe on a thread of its own, which is left behind if a driver hangs it. What it gives late is dropped.
pub fn within<T: Send + 'static>(
    deadline: Duration,
    look: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    rampion_os::thread::spawn_unsignalled("rampion-probe", move || drop(sender.send(look())))
        .map_err(|cause| format!("cannot start a thread to probe it: {cause}"))?;
    let late = || format!("its probe gave no answer in {} s (see RAMPION_PROBE_TIMEOUT)", deadline.as_secs());
    receiver.recv_timeout(deadline).map_err(|_| late())?
}

pub fn deadline(settings: &Settings) -> Duration {
    if settings.probe_timeout == 0 { Duration::MAX } else { Duration::from_secs(settings.probe_timeout.into()) }
}

/// The RDMA devices with an active port (InfiniBand, RoCE, Omni-Path, EFA, usNIC), and Slingshot's.
#[derive(Default)]
pub struct Hardware {
    pub names: Vec<String>,
    /// Whether any of them is one for UCX.
    suits_ucx: bool,
}

impl Hardware {
    pub fn probe(settings: &Settings) -> Self {
        within(deadline(settings), || Ok(Self::listed_in(Path::new("/sys/class")))).unwrap_or_default()
    }

    fn listed_in(classes: &Path) -> Self {
        let list = |directory: &Path| std::fs::read_dir(directory).into_iter().flatten().flatten();
        let is_active = |port: std::fs::DirEntry| {
            std::fs::read_to_string(port.path().join("state")).is_ok_and(|state| state.trim().ends_with(" ACTIVE"))
        };
        let rdma = list(&classes.join("infiniband")).filter(|device| list(&device.path().join("ports")).any(is_active));
        let rdma: Vec<_> = rdma.collect();
        let suits_ucx = rdma.iter().any(|device| {
            let driver = std::fs::read_link(device.path().join("device/driver")).unwrap_or_default();
            !LIBFABRIC_DRIVERS.iter().any(|name| driver.ends_with(name))
        });
        let devices = rdma.into_iter().chain(list(&classes.join("cxi")));
        let mut names: Vec<_> = devices.map(|device| device.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        Self { names, suits_ucx }
    }
}

/// Why a transport is not even probed. A library is loaded only if the hardware or the user calls for it.
pub fn refusal(transport: Transport, settings: &Settings, hardware: &Hardware) -> Option<Refusal> {
    let (named, providers) = (settings.transport.names(transport), Providers::parse(settings.ofi_provider.as_deref()));
    let picked = !providers.included.is_empty() && settings.transport.allows(Transport::Ofi);
    let (bare, because) = (hardware.names.is_empty(), |reason: &str| Some(Refusal::Failed(reason.to_owned())));
    match transport {
        _ if !settings.transport.allows(transport) => Some(Refusal::Excluded),
        Transport::Ofi if bare && providers.need_hardware() => {
            because(&format!("no RDMA device is up, and {} needs one", providers.included.join(" or ")))
        }
        Transport::Ofi if bare && !named && !picked => because("no RDMA device is up"),
        Transport::Ucx if !named && bare => because("no RDMA device is up"),
        Transport::Ucx if !named && picked => because("a libfabric provider was named"),
        Transport::Ucx if !named && !hardware.suits_ucx => because("libfabric suits these devices better"),
        Transport::Ethernet if !named && settings.ethernet_ranks == 0 => because("used only when named"),
        Transport::Ethernet if !named && !bare => because("used only when named, as an RDMA device is up"),
        Transport::Shm | Transport::Tcp | Transport::Ethernet | Transport::Ofi | Transport::Ucx => None,
    }
}

pub fn open_device(fabric: Transport, wish: &Wish) -> Result<Box<dyn Device>, String> {
    if fabric == Transport::Ucx { ucx::open(wish) } else { ofi::open(wish) }
}

/// Opens libfabric's or UCX's device as the settings ask. If it need not be `public`, sockets stay on loopback.
pub fn device(
    fabric: Transport,
    settings: &'static Settings,
    hardware: &Hardware,
    public: bool,
) -> Result<Box<dyn Device>, String> {
    let drivers = settings.ofi_provider.clone().filter(|_| fabric == Transport::Ofi);
    let sockets = settings.transport.names(fabric) || !Providers::parse(drivers.as_deref()).included.is_empty();
    let mut wish = Wish { drivers, hardware: !hardware.names.is_empty(), sockets, addresses: Vec::new() };
    // Both libraries, or ones that they load, install handlers for crashes and interrupts.
    let _program = Handlers::save();
    within(deadline(settings), move || {
        wish.addresses = if public { Site::probe(settings)?.addresses } else { Vec::new() };
        if wish.addresses.iter().any(IpAddr::is_ipv4) {
            wish.addresses.retain(IpAddr::is_ipv4);
        } else if wish.addresses.is_empty() {
            wish.addresses.push(Ipv4Addr::LOCALHOST.into());
        }
        open_device(fabric, &wish)
    })
}

/// Each frame passes the filters of all `neighbours`, so on a full host TCP is quicker.
pub fn station(settings: &'static Settings, job_key: [u8; 32], rank: u32, neighbours: u32) -> Result<Station, String> {
    let most = settings.ethernet_ranks;
    if neighbours > most && !settings.transport.names(Transport::Ethernet) {
        return Err(format!("used only when named, on a host with more ranks than RAMPION_ETHERNET_RANKS, {most}"));
    }
    within(deadline(settings), move || Station::probe(settings, &job_key, rank))
}

/// What a job on several hosts would find of a transport on this one: what it runs on, or why it is refused.
pub fn survey(transport: Transport, settings: &'static Settings) -> Result<String, String> {
    let hardware = Hardware::probe(settings);
    if let Some(refusal) = refusal(transport, settings, &hardware) {
        return Err(refusal.to_string());
    }
    match transport {
        Transport::Tcp => within(deadline(settings), || Site::probe(settings)).map(|site| {
            let addresses: Vec<_> = site.addresses.iter().map(IpAddr::to_string).collect();
            addresses.join(", ")
        }),
        Transport::Ofi | Transport::Ucx => {
            device(transport, settings, &hardware, true).map(|it| it.facts().driver.name.clone())
        }
        Transport::Ethernet => station(settings, [0; 32], 0, 1).map(|it| it.interface_names()),
        Transport::Shm => Ok(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rampion_base::settings::Value;

    #[test]
    fn only_hardware_that_is_up_counts() {
        let classes = std::env::temp_dir().join(format!("rampion-classes-{}", std::process::id()));
        let add = |device: &str, driver: &str, state: &str| {
            let device = classes.join("infiniband").join(device);
            ["ports/1", "device"].iter().for_each(|it| std::fs::create_dir_all(device.join(it)).unwrap());
            std::fs::write(device.join("ports/1/state"), state).unwrap();
            std::os::unix::fs::symlink(format!("../drivers/{driver}"), device.join("device/driver")).unwrap();
            let found = Hardware::listed_in(&classes);
            (found.names.join(" "), found.suits_ucx)
        };
        let found = [
            add("mlx5_0", "mlx5_core", "1: DOWN\n"),
            add("rdmap0s6", "efa", "4: ACTIVE\n"),
            add("mlx5_1", "mlx5_core", "4: ACTIVE\n"),
        ];
        std::fs::remove_dir_all(&classes).unwrap();
        assert_eq!(found, [("".into(), false), ("rdmap0s6".into(), false), ("mlx5_1 rdmap0s6".into(), true)]);
    }

    #[test]
    fn a_library_is_loaded_only_for_hardware_or_by_name() {
        let probed = |transports: &str, provider: &str, device: &str| {
            let (transport, ofi_provider) = (Value::parse(transports).unwrap(), Value::parse(provider).unwrap());
            let settings = Settings { transport, ofi_provider, ..Settings::default() };
            let names = device.split_whitespace().map(str::to_owned).collect();
            let hardware = Hardware { names, suits_ucx: device == "mlx5_0" };
            let fabrics = [Transport::Ucx, Transport::Ofi].into_iter();
            Vec::from_iter(fabrics.filter(|&it| refusal(it, &settings, &hardware).is_none()).map(Transport::name))
                .join(" ")
        };
        for (transports, provider, device, expected) in [
            ("all", "", "", ""),
            ("all", "^verbs", "", ""),
            ("ofi,tcp", "usnic", "", ""),
            ("all", "sockets", "", "ofi"),
            ("ofi,ucx", "", "", "ucx ofi"),
            ("all", "", "mlx5_0", "ucx ofi"),
            ("all", "verbs", "mlx5_0", "ofi"),
            ("^ofi", "verbs", "mlx5_0", "ucx"),
            ("all", "", "cxi0", "ofi"),
            ("shm,tcp", "tcp", "mlx5_0", ""),
        ] {
            assert_eq!(probed(transports, provider, device), expected, "{transports} {provider} {device}");
        }
    }
}
