//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with Rampion's header and library added.

use crate::modules;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The wrapper's name, the endings of the variables that choose the compiler, and the default.
    pub fn names(self) -> (&'static str, &'static [&'static str], &'static str) {
        match self {
            Self::C => ("mpicc", &["CC"], "cc"),
            Self::Cxx => ("mpicxx", &["CXX"], "c++"),
            Self::Fortran => ("mpifort", &["FC", "F90", "F77"], "gfortran"),
        }
    }
}

/// What a language needs beyond what C does.
#[derive(Default)]
pub(crate) struct Additions {
    pub folder: Option<PathBuf>,
    pub flag: Option<&'static str>,
    pub library: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq)]
enum Action {
    Run(Vec<OsString>),
    Print(Vec<OsString>),
    Version,
}

/// Becomes the compiler, or answers one of the `-show` questions. `args` lacks the wrapper's own name.
pub fn compile(prefix: &Path, language: Language, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let (wrapper, endings, default) = language.names();
    let variables =
        ["RAMPION", "OMPI", "MPICH"].iter().flat_map(|owner| endings.iter().map(move |end| format!("{owner}_{end}")));
    let mut chosen = variables.filter_map(|variable| std::env::var(variable).ok());
    let compiler = chosen.find(|command| !command.trim().is_empty()).unwrap_or(default.to_owned());
    let cannot_run = |error: io::Error| {
        eprintln!("{wrapper}: cannot run {compiler}: {error}; set RAMPION_{} to a compiler", endings[0]);
        ExitCode::from(127)
    };
    let additions = match (language == Language::Fortran).then(|| modules::additions(prefix, &compiler)).transpose() {
        Ok(additions) => additions.unwrap_or_default(),
        Err(error) => return cannot_run(error),
    };
    let line = match plan(prefix, &compiler, additions, args.into_iter().collect()) {
        Action::Run(command) => return cannot_run(Command::new(&command[0]).args(&command[1..]).exec()),
        Action::Print(words) => words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "),
        Action::Version => format!("{wrapper}: Rampion {} (MPI 5.0)", env!("CARGO_PKG_VERSION")),
    };
    if writeln!(io::stdout(), "{line}").is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The flags that make a wrapper print and not compile: their names, separated by spaces, and what they print.
pub const QUESTIONS: &[(&str, &str)] = &[
    ("show showme link-info", "the whole command"),
    ("compile-info", "the command without the libraries"),
    ("showme:compile show-compile-info", "the flags for compiling"),
    ("showme:link show-link-info", "the flags for linking"),
    ("showme:command", "the compiler"),
    ("showme:incdirs", "the folders of headers and modules"),
    ("showme:libdirs", "the folder of libraries"),
    ("showme:libs", "the libraries"),
    ("showme:version", "the version"),
];

/// `--showme:link`, `-link_info` and the like, each in one spelling.
fn question(argument: &OsStr) -> Option<String> {
    let name = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-').replace('_', "-");
    let is_known = QUESTIONS.iter().any(|(names, _)| names.split(' ').any(|known| known == name));
    (is_known || name.starts_with("showme:")).then_some(name)
}

fn plan(prefix: &Path, compiler: &str, additions: Additions, mut args: Vec<OsString>) -> Action {
    let asked = args.iter().find_map(|argument| question(argument));
    args.retain(|argument| question(argument).is_none());
    let (include, lib) = (prefix.join("include").into_os_string(), prefix.join("lib").into_os_string());
    let flag = |name: &str, path: &OsStr| [name.as_ref(), path].join(OsStr::new(""));
    let compiler: Vec<OsString> = compiler.split_whitespace().map(Into::into).collect();
    let folders: Vec<_> = [include].into_iter().chain(additions.folder.map(PathBuf::into_os_string)).collect();
    let compile: Vec<_> =
        folders.iter().map(|folder| flag("-I", folder)).chain(additions.flag.map(Into::into)).collect();
    let libraries: Vec<OsString> = additions.library.into_iter().chain(["mpi_abi"]).map(Into::into).collect();
    // A RUNPATH, unlike an RPATH, yields to the LD_LIBRARY_PATH of whichever install launches the program.
    let mut link = vec![flag("-L", &lib), flag("-Wl,-rpath,", &lib), "-Wl,--enable-new-dtags".into()];
    link.extend(libraries.iter().map(|library| flag("-l", library)));

    let has = |flags: &[&str]| args.iter().any(|argument| flags.iter().any(|flag| argument == flag));
    let stops_early = has(&["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"]);
    // With a library and no input, `cc -v` would try to link.
    let has_input =
        has(&["-"]) || args.iter().any(|it| !matches!(it.as_encoded_bytes(), [b'-', second, ..] if *second != b'l'));
    let whole = |links: bool| [&compiler[..], &compile, &args, if links { &link } else { &[] }].concat();
    Action::Print(match asked.as_deref() {
        None => return Action::Run(whole(has_input && !stops_early)),
        Some("showme:version") => return Action::Version,
        Some("showme:compile" | "show-compile-info") => compile,
        Some("showme:link" | "show-link-info") => link,
        Some("showme:command") => compiler,
        Some("showme:incdirs") => folders,
        Some("showme:libdirs") => vec![lib],
        Some("showme:libs") => libraries,
        Some("compile-info") => whole(false),
        Some(_) => whole(!stops_early),
    })
}

/// A word that a shell reads back as it is.
pub(crate) fn quoted(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=@_%".contains(c));
    if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: &str = "-L/p/lib -Wl,-rpath,/p/lib -Wl,--enable-new-dtags -lmpi_abi";

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(Into::into).collect()
    }

    fn planned(line: &str) -> Action {
        plan("/p".as_ref(), "ccache gcc", Additions::default(), words(line))
    }

    #[test]
    fn the_library_is_added_only_to_a_link() {
        assert_eq!(planned("a.c -o a"), Action::Run(words(&format!("ccache gcc -I/p/include a.c -o a {LINK}"))));
        assert_eq!(planned("-c a.c"), Action::Run(words("ccache gcc -I/p/include -c a.c")));
        assert_eq!(planned("-v"), Action::Run(words("ccache gcc -I/p/include -v")));
    }

    #[test]
    fn both_peers_questions_are_answered() {
        assert_eq!(planned("--showme:compile"), Action::Print(words("-I/p/include")));
        assert_eq!(planned("-showme:link"), Action::Print(words(LINK)));
        assert_eq!(planned("-compile_info"), Action::Print(words("ccache gcc -I/p/include")));
        assert_eq!(planned("-link-info"), Action::Print(words(&format!("ccache gcc -I/p/include {LINK}"))));
        assert_eq!(planned("-show"), planned("-link-info"));
        assert_eq!(planned("--showme:version"), Action::Version);
    }

    #[test]
    fn printed_words_stay_text() {
        assert_eq!(quoted("-DX=$(it's)".as_ref()), r"'-DX=$(it'\''s)'");
    }
}
