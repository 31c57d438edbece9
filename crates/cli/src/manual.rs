//! `rampion manual PAGE`: the manual pages, in roff, from the tables of commands, flags and settings.

use std::ffi::OsString;

use rampion_base::settings::Settings;
use rampion_base::{Result, error};
use rampion_foreign::{Language, QUESTIONS};
use rampion_launch::flags::{FLAGS, Flag, SYNOPSIS, spelt};

pub fn page(arguments: &[OsString]) -> Result<String> {
    match arguments {
        [name] if name == "rampion" => Ok(rampion()),
        [name] if name == "mpiexec" => Ok(mpiexec()),
        [name] if name == "mpicc" => Ok(wrappers()),
        _ => Err(error!(Arg, "manual takes rampion, mpiexec or mpicc, not {arguments:?}")),
    }
}

fn rampion() -> String {
    let settings = Settings::default().entries.into_iter().map(|entry| {
        let default = if entry.default.is_empty() { String::new() } else { format!(" Default: `{}`.", entry.default) };
        (entry.name.to_owned(), format!("{}{default}", entry.help))
    });
    Page::new("rampion", "an implementation of MPI 5.0", "COMMAND [ARGUMENTS]")
        .list("COMMANDS", crate::uses())
        .list("ENVIRONMENT", settings)
        .end()
}

fn mpiexec() -> String {
    let flags = |are_main: bool| {
        FLAGS.iter().filter(move |flag| flag.help.is_empty() != are_main).map(|flag: &Flag| {
            let names: Vec<_> = flag.names.split(' ').map(spelt).collect();
            (format!("{} {}", names.join(", "), flag.values), flag.meaning())
        })
    };
    let description = "Starts the ranks of a job on this host, on the hosts named, or on those of a batch allocation. \
        Programs that were built for Open MPI or MPICH run on Rampion as they are. A flag takes one dash or two.";
    let status = "0 if every rank succeeds. Otherwise that of the first failure: a rank's own status, the code given \
        to MPI_Abort, or 128 plus the number of a fatal signal. 124 after `--timeout`, 126 or 127 if the program \
        cannot be run, and 1 for a bad flag, a lost host or a deadlock.";
    Page::new("mpiexec, mpirun", "run an MPI job", SYNOPSIS)
        .text("DESCRIPTION", description)
        .list("OPTIONS", flags(true))
        .list("MORE OPTIONS OF OPEN MPI AND HYDRA", flags(false))
        .text("ENVIRONMENT", "Ranks get the launcher's environment. `rampion`(1) lists the settings.")
        .text("EXIT STATUS", status)
        .end()
}

fn wrappers() -> String {
    let questions = QUESTIONS.iter().map(|(names, printed)| {
        (names.split(' ').map(|name| format!("-{name}")).collect::<Vec<_>>().join(", "), format!("Print {printed}"))
    });
    let variables = [Language::C, Language::Cxx, Language::Fortran].map(|language| {
        let (wrapper, endings, default) = language.names();
        (format!("RAMPION_{}", endings[0]), format!("The compiler that `{wrapper}` runs. Default: `{default}`."))
    });
    let description = "Runs the system's compiler with Rampion's headers and libraries added. The program is built for \
        the standard ABI of MPI 5.0. Arguments other than those below go to the compiler.";
    Page::new("mpicc, mpicxx, mpic++, mpiCC, mpifort, mpif90, mpif77", "compile and link an MPI program", "[ARGUMENTS]")
        .text("DESCRIPTION", description)
        .list("OPTIONS", questions)
        .list("ENVIRONMENT", variables)
        .end()
}

struct Page {
    name: &'static str,
    roff: String,
}

impl Page {
    /// The first of `names` is the page's own.
    fn new(names: &'static str, purpose: &str, synopsis: &str) -> Self {
        let name = names.split(',').next().unwrap_or_default();
        let roff = format!(".TH {} 1 \"\" \"Rampion {}\"\n.nh\n.ad l\n", name.to_uppercase(), rampion_launch::VERSION);
        Self { name, roff }
            .text("NAME", &format!("{names} - {purpose}"))
            .text("SYNOPSIS", &format!("`{name}` {synopsis}"))
    }

    fn text(mut self, title: &str, text: &str) -> Self {
        self.roff += &format!(".SH {title}\n{}\n", roff(text));
        self
    }

    fn list(mut self, title: &str, items: impl IntoIterator<Item = (String, impl AsRef<str>)>) -> Self {
        self.roff += &format!(".SH {title}\n");
        for (term, meaning) in items {
            self.roff += &format!(".TP\n\\fB{}\\fR\n{}\n", roff(term.trim_end()), roff(meaning.as_ref()));
        }
        self
    }

    fn end(self) -> String {
        let others = ["mpicc", "mpiexec", "rampion"].into_iter().filter(|other| *other != self.name);
        let others = others.map(|other| format!("`{other}`(1)")).collect::<Vec<_>>().join(", ");
        self.text("SEE ALSO", &others).roff
    }
}

/// One line of text, with what is between backticks in bold.
fn roff(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('^', "\\(ha").replace('~', "\\(ti");
    let guard = if text.starts_with(['.', '\'']) { "\\&" } else { "" };
    let parts = text.split('`').enumerate();
    guard.to_owned()
        + &parts
            .map(|(at, part)| if at % 2 == 1 { format!("\\fB{part}\\fR") } else { part.to_owned() })
            .collect::<String>()
}
