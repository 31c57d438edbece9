//! The hosts that a batch system has granted.

use std::path::Path;

use rampion_base::{ErrorClass, OrFail, Result, ensure, error};

use super::{Mention, count, for_each_line, read_file};

const MOST_HOSTS: usize = 1 << 20;

pub fn in_slurm(variable: impl Fn(&str) -> Option<String>) -> bool {
    variable("SLURM_JOB_ID").or_else(|| variable("SLURM_JOBID")).is_some()
}

/// The allocation, if the variables tell of one. Every mention has its slots.
pub fn allocation(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Vec<Mention>>> {
    let pair = |words: &[&str]| match words {
        [name, slots, ..] => Mention::new(name, Some(count(slots, "a number of slots", 0)?)),
        _ => Err(error!(Arg, "expected a host and its slots, found {:?}", words.join(" "))),
    };
    let mut mentions = Vec::new();
    if let Some(nodes) = variable("SLURM_JOB_NODELIST").or_else(|| variable("SLURM_NODELIST")) {
        let tasks = variable("SLURM_TASKS_PER_NODE").or_else(|| variable("SLURM_JOB_CPUS_PER_NODE"));
        mentions = slurm(&nodes, tasks.as_deref()).or_fail(ErrorClass::Arg, "cannot read Slurm's list of nodes")?;
    } else if let Some(path) = variable("PBS_NODEFILE") {
        mentions = read_file(Path::new(&path))?;
    } else if let Some(list) = variable("LSB_MCPU_HOSTS") {
        let pairs = list.split_whitespace().collect::<Vec<_>>().chunks(2).map(pair).collect::<Result<_>>();
        mentions = pairs.or_fail(ErrorClass::Arg, "LSB_MCPU_HOSTS")?;
    } else if let Some(path) = variable("LSB_DJOB_HOSTFILE") {
        mentions = read_file(Path::new(&path))?;
    } else if let Some(path) = variable("PE_HOSTFILE") {
        for_each_line(Path::new(&path), |line| {
            pair(&line.split_whitespace().collect::<Vec<_>>()).map(|mention| mentions.push(mention))
        })?;
    }
    mentions.iter_mut().for_each(|mention| mention.slots = mention.slots.or(Some(1)));
    Ok((!mentions.is_empty()).then_some(mentions))
}

/// Reads nodes such as `a[01-03,7],b` and their tasks, such as `4(x2),1`.
pub(super) fn slurm(nodes: &str, tasks: Option<&str>) -> Result<Vec<Mention>> {
    let (mut names, mut in_brackets) = (Vec::new(), false);
    let ends_pattern = |c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == ',' && !in_brackets
    };
    for pattern in nodes.split(ends_pattern) {
        expand("", pattern, &mut names)?;
    }
    let mut slots = Vec::new();
    for group in tasks.into_iter().flat_map(|tasks| tasks.split(',')) {
        let (each, times) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        let times = (count(times, "a number of nodes", 1)? as usize).min(names.len());
        slots.extend(std::iter::repeat_n(count(each, "a number of tasks", 0)?, times));
    }
    // Inside a step, the tasks are the step's, and may cover fewer nodes than the job has.
    let slots = slots.into_iter().map(Some).chain(std::iter::repeat(None));
    names.iter().zip(slots).map(|(name, slots)| Mention::new(name, slots)).collect()
}

fn expand(done: &str, pattern: &str, names: &mut Vec<String>) -> Result {
    ensure!(names.len() < MOST_HOSTS && done.len() < 256, Arg, "it has over {MOST_HOSTS} names, or too long a name");
    let Some((before, rest)) = pattern.split_once('[') else {
        names.push(format!("{done}{pattern}"));
        return Ok(());
    };
    let (ranges, after) = rest.split_once(']').ok_or_else(|| error!(Arg, "{pattern:?} lacks a ]"))?;
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let bounds =
            first.parse::<u64>().ok().zip(last.parse().ok()).filter(|(low, high)| low <= high && first.len() < 20);
        let (low, high) = bounds.ok_or_else(|| error!(Arg, "{range:?} is not a range such as 01-16"))?;
        for number in low..=high {
            expand(&format!("{done}{before}{number:0width$}", width = first.len()), after, names)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(variables: &[(&str, &str)]) -> String {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        let mentions = allocation(variable).unwrap().unwrap_or_default();
        mentions.iter().map(|mention| format!("{}:{} ", mention.name, mention.slots.unwrap())).collect()
    }

    #[test]
    fn each_batch_system_gives_its_hosts() {
        assert_eq!(granted(&[]), "");
        let slurm = [("SLURM_JOB_NODELIST", "a[09-10,3],r[1-2]n[5],b"), ("SLURM_TASKS_PER_NODE", "4(x2),1,2(x3)")];
        assert_eq!(granted(&slurm), "a09:4 a10:4 a3:1 r1n5:2 r2n5:2 b:2 ");
        assert_eq!(granted(&[("LSB_MCPU_HOSTS", "a 2 b 3 ")]), "a:2 b:3 ");
        let file = std::env::temp_dir().join(format!("rampion-allocation-{}", std::process::id()));
        std::fs::write(&file, "a\na\nb\n").unwrap();
        assert_eq!(granted(&[("PBS_NODEFILE", file.to_str().unwrap())]), "a:1 a:1 b:1 ");
        std::fs::write(&file, "a 2 all.q@a UNDEFINED\nb 8 all.q@b 0,0:0,1\n").unwrap();
        assert_eq!(granted(&[("PE_HOSTFILE", file.to_str().unwrap())]), "a:2 b:8 ");
        std::fs::remove_file(file).unwrap();
    }
}
