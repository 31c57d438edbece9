use std::path::Path;

use super::*;

fn variables(text: &str) -> Sources {
    let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
    Sources::from_variables(pairs.map(|(name, value)| (name.into(), value.into())))
}

fn refusal(text: &str) -> String {
    Settings::resolve(variables(text)).unwrap_err().to_string()
}

#[test]
fn components_select_their_successors() {
    for (given, transports, provider) in [
        ("", "all", None),
        ("OMPI_MCA_btl=self,vader,tcp", "shm,tcp", None),
        ("OMPI_MCA_btl=self", "self", None),
        ("OMPI_MCA_btl=^sm", "^shm", None),
        ("OMPI_MCA_btl=mx,sm,self", "shm,ethernet", None),
        ("OMPI_MCA_btl=^openib,portals4", "all", Some("^verbs")),
        ("OMPI_MCA_btl=openib,self", "ofi", Some("verbs")),
        ("OMPI_MCA_btl=usnic,tcp,sm,self", "shm,tcp,ofi", Some("usnic")),
        ("OMPI_MCA_mtl=^ofi", "^ofi", None),
        ("OMPI_MCA_pml=cm", "shm,ofi", None),
        ("OMPI_MCA_pml=cm OMPI_MCA_mtl=mxm", "shm,ucx", None),
        ("OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider=sockets", "shm,ofi", Some("sockets")),
        ("OMPI_MCA_pml=ucx OMPI_MCA_btl=^vader,tcp,openib,uct", "shm,ucx", None),
        ("OMPI_MCA_pml=ob1", "^ucx", None),
        ("OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_mtl=ofi", "tcp", None),
        ("OMPI_MCA_btl=sm RAMPION_TRANSPORT=TCP", "tcp", None),
    ] {
        let settings = Settings::resolve(variables(given)).unwrap();
        assert_eq!(settings.transport.to_string(), transports, "{given}");
        assert_eq!(settings.ofi_provider.as_deref(), provider, "{given}");
    }
}

#[test]
fn flags_beat_variables_which_beat_files() {
    let mut sources = variables("RAMPION_TRANSPORT=shm HYDRA_IFACE=ib0");
    let file = "\u{feff}# ours\r\n\r\nbtl_tcp_if_include = eth0\r\n\tbtl_tcp_if_exclude=\"lo\" # loop\r\n";
    sources.add_parameters(Path::new("conf"), file).unwrap();
    sources.add("OMPI_MCA_btl", "tcp", Origin::Flag("--mca btl".into()));
    let settings = Settings::resolve(sources).unwrap();
    let seen: Vec<_> = settings.entries[..3].iter().map(|entry| format!("{} {}", entry.value, entry.origin)).collect();
    assert_eq!(seen, ["tcp --mca btl", "ib0 HYDRA_IFACE", "lo conf:4"]);
}

#[test]
fn slips_get_a_suggestion() {
    assert!(refusal("RAMPION_TRANSPORTS=tcp").ends_with("did you mean RAMPION_TRANSPORT?"));
    assert!(refusal("RAMPION_TRANSPORT=tpc").ends_with("did you mean tcp?"));
    assert!(refusal("OMPI_MCA_btl=vadr").ends_with("did you mean vader?"));
    assert!(refusal("RAMPION_TRANSPORT=tcp,^shm").contains("before the whole list"));
    assert!(refusal("OMPI_MCA_btl_tcp_if_include=10.0.0.0/33").contains("OMPI_MCA_btl_tcp_if_include"));
    let bad_line = Sources::default().add_parameters(Path::new("conf"), "\nbtl tcp").unwrap_err();
    assert!(bad_line.to_string().starts_with("conf:2"));
}

#[test]
fn other_names_are_listed_as_ignored() {
    let settings = Settings::resolve(variables("OMPI_MCA_btl_openib_use_eager_rdma=0 RAMPION_HOME=/x PATH=/")).unwrap();
    assert_eq!(settings.ignored.len(), 2);
}

#[test]
fn interfaces_match_by_name_or_block() {
    let list = Interfaces::parse("ib0, 10.1.0.0/16,fd00::/8").unwrap();
    let matches = |name, address: &str| list.matches(name, address.parse().unwrap());
    assert!(matches("ib0", "1.1.1.1") && matches("eth0", "10.1.255.3") && matches("eth0", "fd12::1"));
    assert!(!matches("eth0", "10.0.0.1") && !matches("ib", "fe80::1"));
}

#[test]
fn sizes_take_units() {
    assert_eq!(["7", "64K", "2 MiB"].map(|text| Bytes::parse(text).unwrap().0), [7, 65536, 2 << 20]);
    assert!(Bytes::parse("1x").is_err() && Bytes::parse("99999999999999999G").is_err());
}
