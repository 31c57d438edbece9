//! Reads `mpiexec`'s command line.

pub mod flags;
mod layout;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flags::{Action, Flag};
pub use layout::Layout;
use rampion_base::settings::{Origin, Settings, Sources, Value, did_you_mean};
use rampion_base::{ErrorClass, OrFail, Result, ensure, error};

use crate::hosts::rankfile::parse_slots;
use crate::hosts::{self, Mention, count};

pub enum Request {
    Print(String),
    Run(Box<Options>),
}

#[derive(Default)]
pub struct Options {
    pub sections: Vec<Section>,
    pub layout: Layout,
    pub output: Output,
    pub settings: Settings,
    /// For all programs.
    pub environment: Vec<(OsString, OsString)>,
    pub directory: Option<OsString>,
    pub input_rank: Option<u32>,
    pub timeout: Option<u32>,
    pub report_bindings: bool,
    /// The flags that mean nothing here, as they were typed.
    pub ignored: Vec<String>,
}

/// One program, and the flags that are its own.
#[derive(Default)]
pub struct Section {
    pub arguments: Vec<OsString>,
    pub count: Option<u32>,
    pub hosts: Option<Vec<Mention>>,
    pub hostfile: Option<PathBuf>,
    pub directory: Option<OsString>,
    pub path: Option<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

/// What becomes of the ranks' output. In a pattern, `%r` is the rank, `%h` its host and `%s` the stream.
#[derive(Clone, Default)]
pub struct Output {
    pub tag: Option<String>,
    /// For standard output and standard error.
    pub files: [Option<String>; 2],
    /// Whether what goes to a file is shown too.
    pub copy: bool,
    /// Whether ranks in file names are padded to one width.
    pub pad: bool,
    pub merge: bool,
}

struct Parser {
    words: VecDeque<OsString>,
    options: Options,
    section: Section,
    sources: Sources,
    maps: bool,
    binds: bool,
    read_program_file: bool,
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    parse_with(arguments, Sources::from_variables(std::env::vars_os()), true)
}

fn parse_with(arguments: Vec<OsString>, sources: Sources, read_files: bool) -> Result<Request> {
    let (options, section) = (Options { input_rank: Some(0), ..Options::default() }, Section::default());
    let mut parser = Parser {
        words: arguments.into(),
        options,
        section,
        sources,
        maps: false,
        binds: false,
        read_program_file: false,
    };
    while let Some(word) = parser.words.pop_front() {
        match word.as_bytes() {
            b"--" => parser.take_program(None)?,
            [b'-', _, ..] => {
                if let Some(text) = parser.take_flag(&word)? {
                    return Ok(Request::Print(text));
                }
            }
            _ => parser.take_program(Some(word))?,
        }
    }
    let Parser { mut options, mut sources, section, maps, binds, .. } = parser;
    let is_complete = !options.sections.is_empty() && section.count.is_none();
    ensure!(is_complete, Arg, "no program to run; try mpiexec -n 4 ./program, or mpiexec --help");
    if read_files {
        sources.add_files()?;
    }
    options.settings = Settings::resolve(sources)?;
    if let Some(policy) = options.settings.map_by.as_ref().filter(|_| !maps) {
        options.layout.map_by(policy).or_fail(ErrorClass::Arg, "the setting RAMPION_MAP_BY")?;
    }
    if let Some(policy) = options.settings.bind_to.as_ref().filter(|_| !binds) {
        options.layout.bind_to(policy).or_fail(ErrorClass::Arg, "the setting RAMPION_BIND_TO")?;
    }
    Ok(Request::Run(Box::new(options)))
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut halves = word.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    (halves.next().unwrap_or_default(), halves.next())
}

impl Parser {
    fn take_program(&mut self, name: Option<OsString>) -> Result {
        self.section.arguments.extend(name);
        self.section.arguments.extend(std::iter::from_fn(|| self.words.pop_front()).take_while(|word| word != ":"));
        ensure!(
            self.section.arguments.first().is_some_and(|name| name != ":"),
            Arg,
            "a program is missing; each side of a `:` needs one, as in -n 1 ./a : -n 3 ./b"
        );
        self.options.sections.push(std::mem::take(&mut self.section));
        Ok(())
    }

    /// Returns the text to print, for a flag that asks for no job.
    fn take_flag(&mut self, word: &OsStr) -> Result<Option<String>> {
        let (name, attached) = split_at_equals(word);
        let name = name.to_string_lossy();
        let flag = flags::find(&name)?;
        match flag.action {
            Action::Help => return Ok(Some(flags::help())),
            Action::Version => return Ok(Some(format!("mpiexec (Rampion) {}\n", crate::VERSION))),
            _ => {}
        }
        ensure!(attached.is_none() || !flag.values.is_empty(), Arg, "{name} takes no value");
        let mut values: Vec<_> = attached.map(OsStr::to_owned).into_iter().collect();
        while values.len() < flag.values.split_whitespace().count() {
            // NAME=VALUE may stand for NAME VALUE.
            if let [pair] = &values[..]
                && let (name, Some(value)) = split_at_equals(pair)
            {
                values = vec![name.to_owned(), value.to_owned()];
            } else {
                values.push(self.words.pop_front().ok_or_else(|| error!(Arg, "{name} needs {}", flag.values))?);
            }
        }
        self.apply(flag, &name, &values).or_fail(ErrorClass::Arg, &name).map(|()| None)
    }

    fn apply(&mut self, flag: &Flag, name: &str, values: &[OsString]) -> Result {
        let raw = values.first().cloned().unwrap_or_default();
        let text = &*raw.to_string_lossy();
        let Self { options, section, .. } = self;
        let (layout, output) = (&mut options.layout, &mut options.output);
        layout.like_hydra |= matches!(name.trim_start_matches('-'), "hosts" | "hostlist" | "f" | "ppn" | "perhost");
        self.maps |= matches!(flag.action, Action::MapBy | Action::Mapping(_) | Action::PerHost);
        self.binds |= matches!(flag.action, Action::BindTo | Action::Binding(_));
        match flag.action {
            Action::Count => section.count = Some(count(text, "a number of ranks", 1)?),
            Action::Hosts => section.hosts.get_or_insert_default().extend(hosts::parse_list(text)?),
            Action::HostFile => section.hostfile = Some(raw.clone().into()),
            Action::RankFile => layout.rankfile = Some(raw.clone().into()),
            Action::PerHost => layout.per_host = Some(count(text, "a number of ranks", 1)?),
            Action::MapBy => layout.map_by(text)?,
            Action::Mapping(policy) => layout.map_by(&policy.replace("{}", text))?,
            Action::RankBy if text.eq_ignore_ascii_case("node") => layout.by_host = true,
            Action::BindTo => layout.bind_to(text)?,
            Action::Binding(policy) => layout.bind_to(policy)?,
            Action::CpuSet => layout.binding.within = Some(parse_slots(text)?),
            Action::Export => {
                let (variable, value) = split_at_equals(&raw);
                let for_all = options.sections.is_empty();
                // A bare name still matters for a variable that is otherwise kept to this host, such as DISPLAY.
                if let Some(value) = value.map(OsStr::to_owned).or_else(|| std::env::var_os(variable)) {
                    self.set_variable(name, variable, &value, for_all)?;
                }
            }
            Action::GlobalVariable => self.set_variable(name, &raw, &values[1], true)?,
            Action::Variable => self.set_variable(name, &raw, &values[1], false)?,
            Action::Directory => section.directory = Some(raw.clone()),
            Action::GlobalDirectory => options.directory = Some(raw.clone()),
            Action::Path => section.path = Some(raw.clone()),
            Action::Parameter => {
                let origin = Origin::Flag(format!("{name} {text}"));
                self.sources.add(&format!("OMPI_MCA_{text}"), &values[1].to_string_lossy(), origin);
            }
            Action::Setting(setting) => {
                self.sources.add(setting, if values.is_empty() { "1" } else { text }, Origin::Flag(name.to_owned()));
            }
            Action::Timeout => options.timeout = Some(u32::parse(text).map_err(|why| error!(Arg, "{text:?}: {why}"))?),
            Action::ReportBindings => options.report_bindings = true,
            Action::Tag(pattern) => output.tag = Some(pattern.to_owned()),
            Action::TagPattern => output.tag = Some(text.to_owned()),
            Action::OutputDirectory => {
                let directory = text.strip_suffix(":nocopy");
                output.write_to(directory.unwrap_or(text), "/1/rank.%r/%s");
                output.copy = directory.is_none();
            }
            Action::OutputPattern => output.files[0] = Some(text.to_owned()),
            Action::ErrorPattern => output.files[1] = Some(text.to_owned()),
            Action::OutputOptions => output.apply(text)?,
            Action::MergeErrors => output.merge = true,
            Action::Input if text == "none" => options.input_rank = None,
            Action::Input => options.input_rank = Some(count(text, "none or a rank", 0)?),
            Action::ProgramFile => self.read_programs(Path::new(&raw))?,
            Action::Ignored | Action::RankBy => options.ignored.push(format!("{name} {text}").trim_end().to_owned()),
            Action::Needless | Action::Help | Action::Version => {}
        }
        Ok(())
    }

    fn set_variable(&mut self, flag: &str, name: &OsStr, value: &OsStr, for_all: bool) -> Result {
        ensure!(!name.is_empty(), Arg, "the variable has no name; expected NAME=VALUE");
        if let Some(name) = name.to_str().filter(|name| for_all && Sources::reads(name)) {
            self.sources.add(name, &value.to_string_lossy(), Origin::Flag(format!("{flag} {name}")));
        }
        let environment = if for_all { &mut self.options.environment } else { &mut self.section.environment };
        environment.push((name.to_owned(), value.to_owned()));
        Ok(())
    }

    fn read_programs(&mut self, path: &Path) -> Result {
        ensure!(!std::mem::replace(&mut self.read_program_file, true), Arg, "only one file of programs may be read");
        hosts::for_each_line(path, |line| {
            let words = shlex::split(line).ok_or_else(|| error!(Arg, "a quotation is not closed"))?;
            self.words.extend(words.into_iter().chain([":".to_owned()]).map(OsString::from));
            Ok(())
        })
    }
}

impl Output {
    fn write_to(&mut self, path: &str, pattern: &str) {
        let pattern = Some(path.replace('%', "%%") + pattern);
        (self.files, self.copy, self.pad) = ([pattern.clone(), pattern], true, true);
    }

    /// Reads the value of Open MPI 5's `--output`.
    fn apply(&mut self, options: &str) -> Result {
        for option in options.split([',', ':']) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match name.to_lowercase().as_str() {
                "tag" | "tag-detailed" | "tag-fullname" => self.tag = Some("[1,%r]<%s>: ".to_owned()),
                "rank" => self.tag = Some("[%r] ".to_owned()),
                "merge" | "merge-stderr-to-stdout" => self.merge = true,
                "dir" | "directory" => self.write_to(value, "/1/rank.%r/%s"),
                "file" | "filename" => self.write_to(value, ".%r.%s"),
                "nocopy" => self.copy = false,
                "" | "copy" | "raw" => {}
                other => {
                    let known = ["tag", "rank", "merge", "dir", "file", "nocopy"];
                    return Err(error!(Arg, "{name:?} is unknown; {}", did_you_mean(other, known)));
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests;
