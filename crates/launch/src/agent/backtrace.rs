//! Names the frames of a rank that has crashed, from the files on its own host.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use addr2line::Loader;

const MOST_LINES: usize = 20;

struct Mapping<'a> {
    addresses: Range<u64>,
    path: &'a str,
}

fn parse_mapping(line: &str) -> Option<Mapping<'_>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
    Some(Mapping { addresses: start?..end?, path: &line[line.find('/')?..] })
}

/// Whether an ELF file's addresses are absolute, as in a program built without `-pie`.
fn is_fixed(path: &str) -> bool {
    const EXECUTABLE: u16 = 2;
    let mut header = [0; 18];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header[16..] == EXECUTABLE.to_ne_bytes()
}

/// One line for each frame, down to `main`, each after a line break.
pub fn describe(pid: i32, frames: &[u64]) -> String {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mappings: Vec<_> = maps.lines().filter_map(parse_mapping).collect();
    let (mut loaders, mut lines) = (HashMap::new(), Vec::new());
    for &address in frames.iter().take_while(|address| **address != 0) {
        let Some(&Mapping { path, .. }) = mappings.iter().find(|mapping| mapping.addresses.contains(&address)) else {
            lines.push(format!("{address:#x}"));
            continue;
        };
        let base = mappings.iter().find(|mapping| mapping.path == path && !is_fixed(path));
        let offset = address - base.map_or(0, |first| first.addresses.start);
        let file = Path::new(path).file_name().unwrap_or_default().display();
        let loader = loaders.entry(path).or_insert_with(|| Loader::new(path).ok());
        let mut named = loader.as_ref().map(|loader| functions_at(loader, offset)).unwrap_or_default();
        if named.is_empty() {
            named.push(("??".to_owned(), None));
        }
        let reached_main = named.iter().any(|(function, _)| function == "main");
        lines.extend(named.into_iter().map(|(function, source)| match source {
            Some(source) => format!("{function} at {source}"),
            None => format!("{function} in {file}+{offset:#x}"),
        }));
        if reached_main || lines.len() >= MOST_LINES {
            break;
        }
    }
    lines.iter().take(MOST_LINES).enumerate().map(|(depth, line)| format!("\n    #{depth} {line}")).collect()
}

/// The function that holds an address, after those inlined into it, each with its source line if that is known.
fn functions_at(loader: &Loader, offset: u64) -> Vec<(String, Option<String>)> {
    let mut found = Vec::new();
    if let Ok(mut frames) = loader.find_frames(offset) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
            let source = frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
            found.extend(name.map(|name| (name.into_owned(), source)));
        }
    }
    if found.is_empty() {
        found.extend(loader.find_symbol(offset).map(|name| (addr2line::demangle_auto(name.into(), None).into(), None)));
    }
    found
}
