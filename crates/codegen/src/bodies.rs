//! Finds the functions that are built, by reading the signatures under `rampion-capi`'s `src/calls`.

use crate::spec::{self, FUNCTIONS, Function};
use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// A `pub fn` at the top level of a file.
pub(crate) struct Body {
    pub path: String,
    /// Each parameter's name and type.
    pub parameters: Vec<(String, String)>,
    pub fallible: bool,
    pub inline: bool,
}

impl Body {
    fn takes_form(&self) -> bool {
        self.parameters.iter().any(|(name, _)| name == "form")
    }

    /// Of a collective's forms, only the blocking one is worth the code.
    pub fn is_inline_in(&self, function: &Function) -> bool {
        self.inline && !(self.takes_form() && form_of(function.name).0 != "Blocking")
    }
}

pub struct Bodies(HashMap<String, Body>);

impl Bodies {
    /// Also asks Cargo to run the build script again when the folder changes.
    pub fn read(calls: &Path) -> Self {
        println!("cargo::rerun-if-changed={}", calls.display());
        let mut bodies = Self(HashMap::new());
        bodies.read_module(calls, "crate::calls");
        bodies
    }

    fn read_module(&mut self, folder: &Path, module: &str) {
        for entry in fs::read_dir(folder).expect("the folder of calls is readable") {
            let path = entry.expect("the folder of calls is readable").path();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let module = if stem == "mod" { module.to_owned() } else { format!("{module}::{stem}") };
            if path.is_dir() {
                self.read_module(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.read_source(&fs::read_to_string(&path).expect("sources are UTF-8"), &module);
            }
        }
    }

    fn read_source(&mut self, source: &str, module: &str) {
        for (at, keywords) in source.match_indices("\npub fn ").chain(source.match_indices("\npub unsafe fn ")) {
            let signature = &source[at + keywords.len()..];
            let signature = signature.split_once('{').map_or(signature, |(signature, _)| signature);
            let Some((name, rest)) = signature.split_once('(') else { continue };
            let name = name.split('<').next().unwrap_or(name);
            let (list, result) = split_list(rest);
            let parameters = list.iter().filter_map(|parameter| parameter.split_once(':'));
            let parameters = parameters.map(|(name, wanted)| {
                (
                    name.trim().trim_start_matches("mut ").trim_start_matches("r#").trim_start_matches('_').to_owned(),
                    wanted.trim().to_owned(),
                )
            });
            let mut attributes = source[..at].lines().rev().take_while(|line| line.starts_with(['#', '/']));
            let body = Body {
                path: format!("{module}::{name}"),
                parameters: parameters.collect(),
                fallible: result.trim_start().starts_with("-> Result"),
                inline: attributes.any(|line| matches!(line, "#[inline]" | "#[inline(always)]")),
            };
            let earlier = self.0.insert(name.to_owned(), body);
            let is_mpi = FUNCTIONS.iter().any(|function| function.name.eq_ignore_ascii_case(name));
            assert!(earlier.is_none() || !is_mpi, "two files under src/calls define `{name}`");
        }
    }

    /// The body that serves `function`, and the function whose parameter names it uses.
    pub(crate) fn of(&self, function: &'static Function) -> Option<(&Body, &'static Function)> {
        let own = |function: &'static Function| Some((self.0.get(&function.name.to_lowercase())?, function));
        let in_any_form = || {
            let body = self.0.get(&form_of(function.name).1.to_lowercase())?;
            body.takes_form().then_some((body, function))
        };
        own(function).or_else(in_any_form).or_else(|| own(spec::function(function.synonym?)))
    }
}

/// A collective's form, and the name of its blocking form.
pub(crate) fn form_of(name: &str) -> (&'static str, &str) {
    match (name.strip_suffix("_init"), name.strip_prefix('I')) {
        (Some(blocking), _) => ("Persistent", blocking),
        (_, Some(blocking)) => ("Nonblocking", blocking),
        _ => ("Blocking", name),
    }
}

/// Splits `a, b<c, d>) rest` into its items and the rest.
fn split_list(text: &str) -> (Vec<&str>, &str) {
    let (mut items, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match character {
            ',' | ')' if depth == 0 => {
                items.push(&text[start..at]);
                start = at + 1;
                if character == ')' {
                    break;
                }
            }
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth -= 1,
            _ => {}
        }
    }
    (items, &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_are_read_as_rustfmt_writes_them() {
        let mut bodies = Bodies(HashMap::new());
        let source = "\n#[inline]\n/// Why.\npub fn send(\n    mut buf: Pair<A, B>,\n    comm: &Comm,\n) -> Result<(A, B)> {\n}\n\
                      \npub fn wtime() -> f64 {\n}\n    pub fn recv() {}\n";
        bodies.read_source(source, "p2p");
        let (send, _) = bodies.of(spec::function("Send")).unwrap();
        assert_eq!(send.parameters, [("buf".into(), "Pair<A, B>".into()), ("comm".into(), "&Comm".into())]);
        assert!(send.fallible && send.inline && send.path == "p2p::send");
        let (wtime, _) = bodies.of(spec::function("Wtime")).unwrap();
        assert!(wtime.parameters.is_empty() && !wtime.fallible && !wtime.inline);
        assert!(bodies.of(spec::function("Recv")).is_none());
    }
}
