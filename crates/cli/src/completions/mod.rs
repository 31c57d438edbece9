//! `rampion completions SHELL`: a script that completes `rampion`, `mpiexec` and `mpirun`, from their tables.

use std::ffi::OsString;

use rampion_base::{Result, error};
use rampion_launch::flags::{FLAGS, Flag, spelt};

use crate::COMMANDS;

pub fn script(arguments: &[OsString]) -> Result<String> {
    match arguments {
        [shell] if shell == "bash" => Ok(bash()),
        [shell] if shell == "zsh" => Ok(zsh()),
        [shell] if shell == "fish" => Ok(fish()),
        _ => Err(error!(Arg, "completions takes bash, zsh or fish, not {arguments:?}")),
    }
}

/// Each command's names, with what it does.
fn commands() -> impl Iterator<Item = (&'static str, &'static str)> {
    COMMANDS.iter().flat_map(|command| command.words().map(|name| (name, command.uses[0].1)))
}

/// The spellings that are offered: those of `mpiexec --help`.
fn offered() -> impl Iterator<Item = (String, &'static Flag)> {
    let flags = FLAGS.iter().filter(|flag| !flag.help.is_empty());
    flags.flat_map(|flag| flag.names.split(' ').take(2).map(move |name| (spelt(name), flag)))
}

/// The names, without dashes, of all flags that take this many values.
fn taking(count: usize) -> String {
    let flags = FLAGS.iter().filter(|flag| flag.values.split_whitespace().count() == count);
    flags.flat_map(|flag| flag.names.split(' ')).collect::<Vec<_>>().join("|")
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn bash() -> String {
    include_str!("bash.in")
        .replace("@COMMANDS@", &commands().map(|(name, _)| name).collect::<Vec<_>>().join(" "))
        .replace("@FLAGS@", &offered().map(|(name, _)| name).collect::<Vec<_>>().join(" "))
        .replace("@ONE_VALUE@", &taking(1))
        .replace("@TWO_VALUES@", &taking(2))
}

fn zsh() -> String {
    let escaped = |text: &str| text.replace('[', r"\[").replace(']', r"\]").replace(':', r"\:");
    let flags = offered().map(|(name, flag)| {
        let values = flag.values.split_whitespace().map(|value| {
            let action = if value.starts_with("DIRECTOR") {
                "_files -/"
            } else if value == "FILE" {
                "_files"
            } else {
                " "
            };
            format!(":{}:{action}", escaped(value))
        });
        quoted(&format!("*{name}[{}]{}", escaped(flag.help), values.collect::<String>()))
    });
    let commands = commands().map(|(name, help)| quoted(&format!("{name}:{help}")));
    include_str!("zsh.in")
        .replace("@COMMANDS@", &commands.collect::<Vec<_>>().join("\n    "))
        .replace("@FLAGS@", &flags.collect::<Vec<_>>().join("\n    "))
}

fn fish() -> String {
    let commands = commands()
        .map(|(name, help)| format!("complete -c rampion -n __fish_use_subcommand -f -a {name} -d {}\n", quoted(help)));
    let callers = ["-c mpiexec -c mpirun", "-c rampion -n '__fish_seen_subcommand_from mpiexec mpirun'"];
    let flags = offered().flat_map(|(name, flag)| {
        let name = name.strip_prefix("--").map_or_else(|| format!("-o {}", &name[1..]), |long| format!("-l {long}"));
        let value = if flag.values.is_empty() { "" } else { " -r" };
        callers.map(|caller| format!("complete {caller} {name}{value} -d {}\n", quoted(flag.help)))
    });
    commands.chain(flags).collect()
}
