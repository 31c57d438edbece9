//! What is generated from the tables of commands, flags and settings, and what a launcher without libraries says.

mod support;

use rampion_base::settings::Settings;
use rampion_launch::flags::{self, FLAGS, spelt};
use support::run;

fn flag_table(spellings: &str) -> String {
    for name in spellings.split(' ') {
        flags::find(name).unwrap();
    }
    let mut rows = Vec::<(Vec<String>, String)>::new();
    for flag in FLAGS {
        let names = flag.names.split(' ').filter(|name| spellings.split(' ').any(|known| known == *name));
        let mut names: Vec<_> = names.map(spelt).collect();
        let Some(last) = names.last_mut() else { continue };
        *last = format!("{last} {}", flag.values).trim_end().to_owned();
        assert!(!flag.meaning().is_empty(), "Flag::meaning says nothing of {last}");
        rows.push((names, flag.meaning()));
    }
    table("Flag", "Effect", rows)
}

fn setting_table(heading: &str, is_open_mpis: bool) -> String {
    let rows = Settings::default().entries.into_iter().map(|entry| {
        let aliases = entry.aliases.iter().filter(|alias| alias.starts_with("MCA_") == is_open_mpis);
        (aliases.map(|alias| alias.trim_start_matches("MCA_").to_owned()).collect(), format!("`{}`", entry.name))
    });
    table(heading, "Setting", rows.collect())
}

fn table(left: &str, right: &str, rows: Vec<(Vec<String>, String)>) -> String {
    let rows = rows.iter().filter(|(names, _)| !names.is_empty());
    let rows: String = rows.map(|(names, meaning)| format!("| `{}` | {meaning} |\n", names.join("`, `"))).collect();
    format!("| {left} | {right} |\n|---|---|\n{rows}")
}

/// Each table replaces the one in the page that has its heading.
fn assert_current(page: &str, tables: [String; 2]) {
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let old = std::fs::read_to_string(&path).unwrap();
    let new = tables.iter().fold(old.clone(), |mut text, table| {
        let start = text.find(table.lines().next().unwrap()).unwrap();
        let length: usize =
            text[start..].split_inclusive('\n').take_while(|it| it.starts_with('|')).map(str::len).sum();
        text.replace_range(start..start + length, table);
        text
    });
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, new).unwrap();
    } else {
        assert!(old == new, "docs/{page} is stale; run UPDATE_DOCS=1 cargo test -p rampion-cli --test manual");
    }
}

#[test]
fn the_tables_for_those_who_come_from_other_mpis_are_current() {
    assert_current("from-open-mpi.md", [flag_table(flags::OPEN_MPI), setting_table("Parameter", true)]);
    assert_current("from-mpich.md", [flag_table(flags::HYDRA), setting_table("Variable", false)]);
}

#[test]
fn the_manual_pages_have_every_flag_and_setting() {
    let page = |name: &str| run(&format!("rampion manual {name}")).output.replace("\\-", "-");
    let (mpiexec, rampion) = (page("mpiexec"), page("rampion"));
    for name in FLAGS.iter().flat_map(|flag| flag.names.split(' ')) {
        assert!(mpiexec.contains(&spelt(name)), "{name}");
    }
    for entry in Settings::default().entries {
        assert!(rampion.contains(entry.name), "{}", entry.name);
    }
    assert!(page("mpicc").contains("\\fB-showme:libs\\fR\nPrint the libraries\n"));
    run("rampion manual ls").fails(1, &["rampion, mpiexec or mpicc"]);
}

#[test]
fn bash_completes_commands_and_only_the_launchers_own_flags() {
    for (line, offers) in [
        ("rampion do", "doctor"),
        ("rampion mpiexec --hostf", "--hostfile"),
        ("rampion info --hostf", ""),
        ("mpiexec -H a:2 --mca btl tcp -genv A=b --tag", "--tag-output"),
        ("mpiexec -n 2 mpiexe", "mpiexec"),
        ("mpiexec --hostfile mpiexe", ""),
        ("mpiexec -n 2 ./app --tag", ""),
        ("mpiexec ./app -n : --wdi", "--wdir"),
    ] {
        let (first, last) = (line.split(' ').next().unwrap(), line.rsplit(' ').next().unwrap());
        let call = format!("PATH=$PWD/bin COMP_LINE='{line}' COMP_POINT={} _rampion {first} {last}", line.len());
        run(&format!(r#"eval "$(rampion completions bash)"; {call}; echo "${{COMPREPLY[*]}}""#)).prints(&[offers]);
    }
    run("rampion completions csh").fails(1, &["bash, zsh or fish"]);
}

#[test]
fn a_launcher_without_the_c_libraries_says_how_to_get_them() {
    for command in ["mpicc a.c", "mpifort -show", "env", "doctor true"] {
        run(&format!("rampion {command}")).fails(1, &["lacks Rampion's C libraries", "cargo xtask install"]);
    }
    let build = "cc -shared -xc /dev/null -Wl,-soname,libmpi.so.40 -o libmpi.so.40
        cc -xc - -xnone -Wl,--no-as-needed,-rpath,\"$PWD\" libmpi.so.40 -o app <<<'int main(void) {}'";
    run(&format!("{build}; mpiexec -n 2 ./app")).fails(126, &["./app needs Rampion's libmpi.so.40", "xtask install"]);
    // With this file beside it, the library counts as that of another install.
    run(&format!("{build}; touch librampion_audit.so; mpiexec -n 2 ./app")).prints(&[]);
}
