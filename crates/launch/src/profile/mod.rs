//! `--profile`: adds up the ranks' accounts as they arrive, and writes the summary, the page and the timeline.

mod page;
mod summary;
mod totals;
mod trace;
mod units;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rampion_base::settings::Settings;
use rampion_base::{ErrorClass, OrFail, Result, ensure};
use rampion_profile::Account;

use crate::message::Plan;
use totals::Totals;
use trace::Trace;

pub struct Profile {
    totals: Totals,
    page: (PathBuf, File),
    trace: Option<(PathBuf, Trace<File>)>,
}

/// What a profile says of the job besides what its ranks recorded.
struct Subject<'a> {
    command: String,
    hosts: u32,
    host_of: &'a dyn Fn(u32) -> &'a str,
    /// Why it ended, if it failed.
    verdict: Option<&'a str>,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the profile {}", path.display())
}

impl Profile {
    /// Makes the files now, so that a job does not run for hours before its profile is refused.
    pub fn open(settings: &Settings) -> Result<Option<Self>> {
        let Some(directory) = settings.profile.as_ref().map(Path::new) else {
            ensure!(!settings.trace, Arg, "--trace needs --profile DIRECTORY, where the timeline is written");
            return Ok(None);
        };
        let create = |name| {
            let path = directory.join(name);
            let file = fs::create_dir_all(directory).and_then(|()| File::create(&path));
            file.or_fail(ErrorClass::Io, cannot_write(&path)).map(|file| (path, file))
        };
        let page = create("profile.html")?;
        let trace = settings.trace.then(|| create("trace.json")).transpose()?;
        Ok(Some(Self { totals: Totals::default(), page, trace: trace.map(|(path, file)| (path, Trace::new(file))) }))
    }

    pub fn add(&mut self, plan: &Plan, rank: u32, account: &Account) {
        self.totals.add(plan.hosts.size(), rank, account);
        if let Some((_, trace)) = &mut self.trace {
            trace.add(rank, plan.host_name(rank), account);
        }
    }

    /// Returns the summary for the terminal, and whether the files were written.
    pub fn finish(self, plan: Option<&Plan>, verdict: Option<&str>) -> (String, Result) {
        let Self { totals, page: (path, mut file), trace } = self;
        let programs = plan.iter().flat_map(|plan| &plan.programs);
        let commands = programs.map(|program| program.arguments.join(" ".as_ref()).to_string_lossy().into_owned());
        let subject = Subject {
            command: commands.collect::<Vec<_>>().join(" : "),
            hosts: plan.map_or(0, |plan| plan.hosts.count()),
            host_of: &|rank| plan.map_or("", |plan| plan.host_name(rank)),
            verdict,
        };
        let mut summary = summary::write(&totals, &subject);
        let write = || {
            file.write_all(page::write(&totals, &subject).as_bytes()).or_fail(ErrorClass::Io, cannot_write(&path))?;
            summary += &format!("\n  Page: {}", path.display());
            if let Some((path, trace)) = trace {
                trace.finish().or_fail(ErrorClass::Io, cannot_write(&path))?;
                summary += &format!("\n  Timeline, for Perfetto: {}", path.display());
            }
            Ok(())
        };
        let written = write();
        (summary, written)
    }
}

#[cfg(test)]
mod tests;
