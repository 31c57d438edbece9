//! Makes a program load Rampion, whichever MPI it was built for.

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB, FileHeader64, PT_LOAD};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{NativeEndian, ReadCache, ReadRef};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::Path;

/// With an auditor, glibc sizes static TLS before it has seen the program's libraries. These are the bytes to set
/// aside for an allocator such as jemalloc, and for ThreadSanitizer.
const SPARE_TLS: usize = 16 << 10;
const SPARE_TLS_FOR_SANITIZER: usize = 2 << 20;

/// Whether Rampion's C libraries are in this folder.
pub fn holds_libraries(folder: &Path) -> bool {
    folder.join(rampion_audit::FILE_NAME).exists()
}

pub(crate) fn needs_mpi(program: &Path) -> bool {
    Linkage::read(program).is_some_and(|linkage| linkage.needs_mpi)
}

/// Adds to `env`, which is the whole environment that `program` will get. `program` is a path, not a name to search for.
pub fn environment(prefix: &Path, program: &Path, env: &mut BTreeMap<OsString, OsString>) {
    let lib = prefix.join("lib");
    prepend(env, "LD_LIBRARY_PATH", lib.as_os_str());
    let linkage = Linkage::read(program).unwrap_or_default();
    // Once the program itself has loaded an MPI library, every other request for that name gets the same one.
    if !linkage.needs_mpi || linkage.overrides_search {
        prepend(env, "LD_AUDIT", lib.join(rampion_audit::FILE_NAME).as_os_str());
        let spare = if linkage.needs_sanitizer { SPARE_TLS_FOR_SANITIZER } else { SPARE_TLS };
        // The last setting wins, so the user's own still does.
        prepend(env, "GLIBC_TUNABLES", format!("glibc.rtld.optional_static_tls={spare}").as_ref());
        // With an auditor, the clean-up that valgrind asks of glibc at exit frees what `malloc` never gave.
        env.entry("VALGRIND_OPTS".into()).or_insert_with(|| "--run-libc-freeres=no".into());
    }
}

/// Makes a POSIX shell set what [`environment`] would for any program.
pub fn shell_commands(prefix: &Path) -> String {
    let before: BTreeMap<_, _> = std::env::vars_os().collect();
    let mut env = before.clone();
    environment(prefix, Path::new(""), &mut env);
    prepend(&mut env, "PATH", prefix.join("bin").as_os_str());
    env.retain(|name, value| before.get(name) != Some(value));
    env.iter().map(|(name, value)| format!("export {}={};\n", name.display(), crate::compile::quoted(value))).collect()
}

fn prepend(env: &mut BTreeMap<OsString, OsString>, name: &str, item: &OsStr) {
    let list = env.entry(name.into()).or_default();
    if list.as_encoded_bytes().split(|byte| *byte == b':').next() != Some(item.as_encoded_bytes()) {
        *list = if list.is_empty() { item.to_owned() } else { [item, list].join(OsStr::new(":")) };
    }
}

#[derive(Default)]
struct Linkage {
    needs_mpi: bool,
    needs_sanitizer: bool,
    /// Whether the loader would look somewhere before `LD_LIBRARY_PATH`.
    overrides_search: bool,
}

impl Linkage {
    /// None for anything but a dynamic ELF file. It reads a few hundred bytes, however large the file.
    fn read(program: &Path) -> Option<Self> {
        let (data, endian) = (&ReadCache::new(File::open(program).ok()?), NativeEndian);
        let segments = FileHeader64::<NativeEndian>::parse(data).ok()?.program_headers(endian, data).ok()?;
        let entries = segments.iter().find_map(|segment| segment.dynamic(endian, data).ok()?)?;
        let values =
            |tag| entries.iter().filter(move |it| it.tag32(endian) == Some(tag)).map(move |it| it.d_val(endian));
        let strings = values(DT_STRTAB).next()?;
        let strings = segments.iter().filter(|segment| segment.p_type(endian) == PT_LOAD).find_map(|segment| {
            let within = strings.checked_sub(segment.p_vaddr(endian)).filter(|at| *at < segment.p_filesz(endian))?;
            segment.p_offset(endian).checked_add(within)
        })?;

        let overrides_search = values(DT_RPATH).next().is_some() && values(DT_RUNPATH).next().is_none();
        let mut linkage = Self { overrides_search, ..Self::default() };
        for offset in values(DT_NEEDED) {
            let name = data.read_bytes_at_until(strings.checked_add(offset)?..data.len().ok()?, 0).ok()?;
            if let Some(file) = rampion_audit::replacement(name, None) {
                linkage.needs_mpi = true;
                linkage.overrides_search |= name != file.as_bytes();
            }
            linkage.needs_sanitizer |= name.starts_with(b"libtsan") || name.starts_with(b"liblsan");
        }
        Some(linkage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_names_no_mpi_gets_the_auditor_once() {
        let mut env = BTreeMap::from([("LD_LIBRARY_PATH".into(), "/own".into())]);
        for program in ["/proc/self/exe", "/no/such/file", "/etc/passwd", "/"] {
            environment("/p".as_ref(), program.as_ref(), &mut env);
            assert_eq!(env[OsStr::new("LD_LIBRARY_PATH")], "/p/lib:/own");
            assert_eq!(env[OsStr::new("LD_AUDIT")], "/p/lib/librampion_audit.so");
        }
        assert!(Linkage::read("/proc/self/exe".as_ref()).is_some_and(|linkage| !linkage.needs_mpi));
    }
}
