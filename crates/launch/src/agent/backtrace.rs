//! Names the frames of a rank that has crashed, from the files on its own host.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use addr2line::Loader;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectKind, ObjectSymbol, ReadCache};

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

/// A program or library.
struct Module {
    /// Whether its addresses are absolute, as in a program built without `-pie`.
    is_fixed: bool,
    symbols: Vec<(Range<u64>, String)>,
    debug: Option<Loader>,
}

impl Module {
    fn read(path: &str) -> Option<Self> {
        let data = ReadCache::new(File::open(path).ok()?);
        let file = ElfFile64::<NativeEndian, _>::parse(&data).ok()?;
        let symbols = file.symbols().chain(file.dynamic_symbols()).filter_map(|symbol| {
            Some((symbol.address()..symbol.address().checked_add(symbol.size())?, symbol.name().ok()?.to_owned()))
        });
        let is_fixed = file.kind() == ObjectKind::Executable;
        Some(Self { is_fixed, symbols: symbols.collect(), debug: Loader::new(path).ok() })
    }

    /// The function that holds an address, after those inlined into it, each with its source line if that is known.
    fn functions_at(&self, offset: u64) -> Vec<(String, Option<String>)> {
        let symbol = || {
            let (_, name) = self.symbols.iter().find(|(addresses, _)| addresses.contains(&offset))?;
            Some(addr2line::demangle_auto(name.into(), None).into_owned())
        };
        let mut found = Vec::new();
        if let Some(mut frames) = self.debug.as_ref().and_then(|debug| debug.find_frames(offset).ok()) {
            while let Ok(Some(frame)) = frames.next() {
                let name = frame.function.as_ref().and_then(|function| function.demangle().ok());
                let name = name.map(String::from).or_else(symbol);
                let source = frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
                found.push((name.unwrap_or("??".into()), source));
            }
        }
        if found.is_empty() {
            found.push((symbol().unwrap_or("??".into()), None));
        }
        found
    }
}

/// One line for each frame, down to `main`, each after a line break.
pub fn describe(pid: i32, frames: &[u64]) -> String {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mappings: Vec<_> = maps.lines().filter_map(parse_mapping).collect();
    let (mut modules, mut lines) = (HashMap::new(), Vec::new());
    for &address in frames.iter().take_while(|address| **address != 0).take(MOST_LINES) {
        let path = mappings.iter().find(|mapping| mapping.addresses.contains(&address)).map_or("", |found| found.path);
        let Some(module) = modules.entry(path).or_insert_with(|| Module::read(path)) else {
            lines.push(format!("{address:#x}"));
            continue;
        };
        let base = mappings.iter().find(|mapping| mapping.path == path && !module.is_fixed);
        let offset = address - base.map_or(0, |first| first.addresses.start);
        let (file, functions) =
            (Path::new(path).file_name().unwrap_or_default().display(), module.functions_at(offset));
        lines.extend(functions.iter().map(|(function, source)| match source {
            Some(source) => format!("{function} at {source}"),
            None => format!("{function} in {file}+{offset:#x}"),
        }));
        if functions.iter().any(|(function, _)| function == "main") {
            break;
        }
    }
    lines.iter().take(MOST_LINES).enumerate().map(|(depth, line)| format!("\n    #{depth} {line}")).collect()
}
