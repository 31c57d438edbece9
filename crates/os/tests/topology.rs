use std::fs;
use std::path::Path;
use std::process::Command;

use rampion_os::affinity::Cpus;
use rampion_os::topology::{Level, Topology};

fn texts(groups: &[Cpus]) -> Vec<String> {
    groups.iter().map(Cpus::to_string).collect()
}

#[test]
fn this_host_is_grouped_as_hwloc_says() {
    let hwloc = |arguments: &[&str]| {
        let output = Command::new("hwloc-calc").args(arguments).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    if hwloc(&["--version"]).is_none() {
        assert!(std::env::var_os("CI").is_none(), "hwloc-calc is not installed");
        return eprintln!("skipped: hwloc-calc is not installed");
    }
    let topology = Topology::allowed().unwrap();
    for (level, kind) in [(Level::Package, "package"), (Level::Core, "core"), (Level::Thread, "pu")] {
        let count: usize = hwloc(&["--number-of", kind, "all"]).unwrap().parse().unwrap();
        let group = |index| hwloc(&["--physical-output", "--intersect", "pu", &format!("{kind}:{index}")]).unwrap();
        let groups = (0..count).map(|index| Cpus::parse(&group(index)).unwrap().intersection(topology.cpus()));
        let mut theirs = texts(&groups.filter(|group| !group.is_empty()).collect::<Vec<_>>());
        let mut ours = texts(topology.groups(level));
        theirs.sort();
        ours.sort();
        assert_eq!(ours, theirs, "{kind}");
    }
}

#[test]
fn interleaved_numbers_come_out_in_the_machines_order() {
    // Two packages of two cores of two threads, numbered as many servers do it.
    let system = Path::new(env!("CARGO_TARGET_TMPDIR")).join("two-packages");
    for cpu in 0..8 {
        let directory = system.join(format!("cpu/cpu{cpu}/topology"));
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join("core_siblings_list"), ["0,2,4,6\n", "1,3,5,7\n"][cpu % 2]).unwrap();
        fs::write(directory.join("thread_siblings_list"), format!("{},{}\n", cpu % 4, cpu % 4 + 4)).unwrap();
    }
    let topology = Topology::under(&system, Cpus::parse("0-6").unwrap());
    assert_eq!(texts(topology.groups(Level::Numa)), ["0,2,4,6", "1,3,5"]);
    assert_eq!(texts(topology.groups(Level::Core)), ["0,4", "2,6", "1,5", "3"]);
    assert_eq!(texts(topology.groups(Level::Thread)), ["0", "4", "2", "6", "1", "5", "3"]);
}

#[test]
fn without_sysfs_each_cpu_is_a_core() {
    let topology = Topology::under(Path::new("/nonexistent"), Cpus::parse("0-1,64").unwrap());
    assert_eq!(texts(topology.groups(Level::L3)), ["0-1,64"]);
    assert_eq!(texts(topology.groups(Level::Core)), ["0", "1", "64"]);
}
