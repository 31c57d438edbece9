//! Names the frames of a rank that has crashed or is waiting, from the files on its own host.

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

/// The modules that have been read, by path.
#[derive(Default)]
pub struct Modules(HashMap<String, Option<Module>>);

fn memory_map(pid: i32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default()
}

fn path_at<'a>(mappings: &[Mapping<'a>], address: u64) -> &'a str {
    mappings.iter().find(|mapping| mapping.addresses.contains(&address)).map_or("", |found| found.path)
}

impl Modules {
    /// The functions at an address, from the innermost, each with "at" a source line or "in" a file.
    fn look_up(&mut self, mappings: &[Mapping<'_>], address: u64) -> Option<Vec<(String, String)>> {
        let path = path_at(mappings, address);
        let module = self.0.entry(path.to_owned()).or_insert_with(|| Module::read(path)).as_ref()?;
        let base = mappings.iter().find(|mapping| mapping.path == path && !module.is_fixed);
        let offset = address - base.map_or(0, |first| first.addresses.start);
        let file = Path::new(path).file_name().unwrap_or_default().display();
        let place =
            |source: Option<_>| source.map_or_else(|| format!("in {file}+{offset:#x}"), |at| format!("at {at}"));
        Some(module.functions_at(offset).into_iter().map(|(function, source)| (function, place(source))).collect())
    }

    /// Where the program made the call that a rank's stack ends in. The first frame is Rampion's.
    pub fn caller_of_mpi(&mut self, pid: i32, frames: &[u64]) -> Option<String> {
        let maps = memory_map(pid);
        let mappings: Vec<_> = maps.lines().filter_map(parse_mapping).collect();
        let (own, program) = (path_at(&mappings, *frames.first()?), mappings.first()?.path);
        // A sanitizer's stand-in for `backtrace` may come before Rampion's frames, and a language's bindings after.
        let is_library =
            |path: &str| path.contains("/libmpi") || path.contains("san.so") || path == own && own != program;
        let outside = frames.iter().filter(|&&address| !is_library(path_at(&mappings, address)));
        let mut functions = outside.flat_map(|&address| self.look_up(&mappings, address)).flatten();
        let is_ours =
            |name: &str| ["rampion", "core::", "std::"].iter().any(|it| name.trim_start_matches('<').starts_with(it));
        let (function, place) =
            functions.find(|(function, _)| !is_ours(function) && !function.ends_with("backtrace"))?;
        Some(if place.starts_with("at ") { place } else { format!("from {function} {place}") })
    }
}

/// One line for each frame, down to `main`, each after a line break.
pub fn describe(pid: i32, frames: &[u64]) -> String {
    let maps = memory_map(pid);
    let mappings: Vec<_> = maps.lines().filter_map(parse_mapping).collect();
    let (mut modules, mut lines) = (Modules::default(), Vec::new());
    for &address in frames.iter().take_while(|address| **address != 0).take(MOST_LINES) {
        let Some(functions) = modules.look_up(&mappings, address) else {
            lines.push(format!("{address:#x}"));
            continue;
        };
        lines.extend(functions.iter().map(|(function, place)| format!("{function} {place}")));
        if functions.iter().any(|(function, _)| function == "main") {
            break;
        }
    }
    lines.iter().take(MOST_LINES).enumerate().map(|(depth, line)| format!("\n    #{depth} {line}")).collect()
}
