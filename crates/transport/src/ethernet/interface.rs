//! The host's Ethernet interfaces.

use super::socket::{Mac, check};
use rampion_base::settings::{Interfaces, Settings};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::ffi::CStr;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

/// A roll call tries every pair of two hosts' interfaces.
const MOST_TRIED: usize = 8;
const LEAST_MTU: usize = 576;
const JUMBO_MTU: usize = 9000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub index: i32,
    pub mac: Mac,
    pub mtu: usize,
}

/// Those that the settings allow, the most promising first. They need no IP address.
pub fn usable(settings: &Settings) -> io::Result<Vec<Interface>> {
    let addresses = if_addrs::get_if_addrs()?;
    let addresses_of = |name: &str| addresses.iter().filter(|it| it.name == name).map(|it| it.ip()).collect::<Vec<_>>();
    let lists = |list: &Interfaces, name: &str| {
        addresses_of(name).into_iter().chain([Ipv4Addr::UNSPECIFIED.into()]).any(|ip| list.matches(name, ip))
    };
    let (include, exclude) = (&settings.interface_include, &settings.interface_exclude);
    let mut found = running()?;
    found.retain(|it| (include.is_empty() || lists(include, &it.name)) && !lists(exclude, &it.name));
    // The many ends of containers' links have no address.
    found.sort_by_cached_key(|it| (addresses_of(&it.name).is_empty(), Reverse(speed(&it.name))));
    found.truncate(MOST_TRIED);
    Ok(found)
}

fn speed(name: &str) -> Option<u32> {
    std::fs::read_to_string(format!("/sys/class/net/{name}/speed")).ok()?.trim().parse().ok()
}

/// All that are up and have a carrier.
pub fn running() -> io::Result<Vec<Interface>> {
    let (mut list, mut links) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only until it is freed, and an address of the packet family is a `sockaddr_ll`.
    unsafe {
        check(libc::getifaddrs(&mut list) as isize)?;
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let is_link = entry.ifa_addr.as_ref().is_some_and(|it| i32::from(it.sa_family) == libc::AF_PACKET);
            if is_link && entry.ifa_flags & libc::IFF_RUNNING as u32 != 0 {
                let link = entry.ifa_addr.cast::<libc::sockaddr_ll>().read_unaligned();
                links.push((CStr::from_ptr(entry.ifa_name).to_owned(), link));
            }
        }
        libc::freeifaddrs(list);
    }
    let describe = |(name, link): &(std::ffi::CString, libc::sockaddr_ll)| {
        let mtu = mtu(name).ok().filter(|&mtu| mtu >= LEAST_MTU && link.sll_hatype == libc::ARPHRD_ETHER)?;
        let (name, mac) = (name.to_string_lossy().into_owned(), *link.sll_addr.first_chunk()?);
        Some(Interface { name, index: link.sll_ifindex, mac, mtu: mtu.min(JUMBO_MTU) })
    };
    Ok(links.iter().filter_map(describe).collect())
}

/// Asks the kernel, since /sys may show another network namespace.
fn mtu(name: &CStr) -> io::Result<usize> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: zero is a value of every field. The call reads the name, and sets the field that is then read.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name.iter_mut().zip(name.to_bytes()).for_each(|(to, &from)| *to = from as _);
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCGIFMTU as _, &mut request) as isize)?;
        Ok(request.ifr_ifru.ifru_mtu as usize)
    }
}
