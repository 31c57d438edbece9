//! The Debian package. The install has a folder of its own, because its libraries have the names of other MPIs'.

use super::{DESCRIPTION, SUMMARY, VERSION, copy_tree, glibc};
use crate::install::{COMPLETIONS, LAUNCHERS, WRAPPERS, copy, vacant, write};
use crate::{output, run};
use anyhow::Result;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

const HOME: &str = "usr/lib/rampion";

/// Debian's groups of alternatives, their commands with the leading one first, and our priority. Open MPI's is 50, and
/// MPICH's 40. Our launcher runs their programs, so it takes over. Our wrappers do not: a program that they built could
/// not use Debian's libraries that are built on MPI, such as HDF5.
const ALTERNATIVES: [(&str, &[&str], u32); 2] = [("mpirun", LAUNCHERS, 60), ("mpi", WRAPPERS, 30)];

pub fn pack(tree: &Path, work: &Path, packages: &Path) -> Result<()> {
    let (usr, share) = (work.join("usr"), tree.join("share"));
    copy_tree(tree, &work.join(HOME))?;
    for command in LAUNCHERS.iter().chain(WRAPPERS).chain(&["rampion"]) {
        let name = if *command == "rampion" { "rampion".to_owned() } else { format!("{command}.rampion") };
        symlink("../lib/rampion/bin/rampion", vacant(&usr.join("bin").join(&name))?)?;
        let page = usr.join(format!("share/man/man1/{name}.1"));
        copy(&share.join(format!("man/man1/{command}.1")), &page)?;
        run(Command::new("gzip").arg("-9n").arg(page))?;
    }
    for place in COMPLETIONS.map(|(_, place)| place.replace("{}", "rampion")) {
        let debians = place.replace("site-functions", "vendor-completions");
        copy(&share.join(place), &usr.join("share").join(debians))?;
    }
    copy(&share.join("doc/rampion/LICENSE"), &usr.join("share/doc/rampion/copyright"))?;

    let architecture = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
    let size = output(Command::new("du").arg("-sk").arg(&usr))?;
    let size = size.split_whitespace().next().unwrap_or_default();
    let description: String = DESCRIPTION.lines().map(|line| format!(" {line}\n")).collect();
    let control = format!(
        "Package: rampion\nVersion: {VERSION}\nArchitecture: {architecture}\nMaintainer: The Rampion developers\n\
         Installed-Size: {size}\nDepends: libc6 (>= 2.{}), libgcc-s1 | libgcc1\n\
         Suggests: gcc, g++, gfortran, openssh-client\nSection: net\nPriority: optional\n\
         Description: {SUMMARY}\n{description}",
        glibc::MINOR
    );
    write(&work.join("DEBIAN/control"), &control)?;
    let scripts = [
        ("postinst", "configure|abort-remove|abort-deconfigure", ALTERNATIVES.map(register)),
        ("prerm", "remove|deconfigure", ALTERNATIVES.map(unregister)),
    ];
    for (name, occasions, commands) in scripts {
        let script = work.join("DEBIAN").join(name);
        write(&script, &format!("#!/bin/sh\nset -e\ncase $1 in {occasions})\n{}\nesac\n", commands.join("\n")))?;
        run(Command::new("chmod").arg("u+x").arg(script))?;
    }
    run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(work))?;
    output(Command::new("dpkg-deb").args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).args([work, packages]))
        .map(drop)
}

fn register((group, commands, priority): (&str, &[&str], u32)) -> String {
    let link = |folder: &str, command: &str, name: &str, end: &str| {
        format!("{folder}/{command}{end} {name}{end} {folder}/{command}.rampion{end}")
    };
    let mut followers: Vec<_> = commands[1..].iter().map(|command| link("/usr/bin", command, command, "")).collect();
    followers.extend(commands.iter().map(|command| link("/usr/share/man/man1", command, command, ".1.gz")));
    let followers: String = followers.iter().map(|link| format!(" \\\n        --slave {link}")).collect();
    format!("    update-alternatives --install {} {priority}{followers}", link("/usr/bin", commands[0], group, ""))
}

fn unregister((group, commands, _): (&str, &[&str], u32)) -> String {
    format!("    update-alternatives --remove {group} /usr/bin/{}.rampion", commands[0])
}
