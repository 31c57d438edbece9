//! PMIx, through a libpmix that is loaded at run time and never unloaded.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rampion_base::{ErrorClass, OrFail, Result, ensure, error, settings};

use super::detect::Variables;
use super::{Place, Store, survey};

/// The name of every version since PMIx 2, through which the calls and layouts below have not changed.
const SONAME: &str = "libpmix.so.2";

const RANK_WILDCARD: u32 = u32::MAX - 1;
const GLOBAL: u8 = 3;
const BOOL: u16 = 1;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;
const JOB_SIZE: &CStr = c"pmix.job.size";
const UNIV_SIZE: &CStr = c"pmix.univ.size";
const APPNUM: &CStr = c"pmix.appnum";
const COLLECT_DATA: &CStr = c"pmix.collect";
const OPTIONAL: &CStr = c"pmix.optional";

#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Proc {
    nspace: [u8; 256],
    rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct ByteObject {
    bytes: *mut u8,
    size: usize,
}

#[repr(C)]
union Data {
    flag: bool,
    uint32: u32,
    bo: ByteObject,
    /// The largest member of the real union.
    envar: [usize; 3],
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn flag(name: &CStr) -> Self {
        let mut key = [0; 512];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        Self { key, flags: 0, value: Value { kind: BOOL, data: Data { flag: true } } }
    }
}

#[derive(Debug)]
struct Calls {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Calls {
    fn load(path: &PathBuf) -> Result<Self, libloading::Error> {
        // SAFETY: the file is a libpmix, whose initialisers are harmless and whose functions have these signatures.
        // RTLD_NODELETE keeps them in memory after the handle is closed.
        unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | libc::RTLD_NODELETE)?;
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, status: c_int, call: &str) -> Result {
        // SAFETY: the function returns a static string for any status.
        ensure!(status == 0, Other, "{call} failed with {:?}", unsafe { CStr::from_ptr((self.error_string)(status)) });
        Ok(())
    }

    fn init(&self) -> Result<Proc> {
        let mut me = Proc { nspace: [0; 256], rank: 0 };
        // SAFETY: `me` is writable, and no directives are passed.
        self.check(unsafe { (self.init)(&mut me, null(), 0) }, "PMIx_Init").map(|()| me)
    }
}

/// The libraries to try, best first. The one that the server itself has loaded always suits it.
fn candidates(variables: &Variables) -> Vec<PathBuf> {
    if let Some(path) = &settings::get().pmix_library {
        return vec![path.into()];
    }
    let of_server = survey::ancestors().into_iter().find_map(|pid| {
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let line = maps.lines().find(|line| line.contains("/libpmix.so"))?;
        Some(PathBuf::from(&line[line.find('/')?..]))
    });
    let of_open_mpi = variables.get("OMPI_LIBDIR_LOC").map(|directory| PathBuf::from(directory).join(SONAME));
    [of_server, of_open_mpi, Some(SONAME.into())].into_iter().flatten().collect()
}

pub fn connect(variables: &Variables) -> Result<(Arc<dyn Store>, Place)> {
    let version = variables.get("PMIX_VERSION").map(|version| format!(" {version}")).unwrap_or_default();
    let fix = "Set RAMPION_PMIX_LIBRARY to the launcher's libpmix.so.2, or use `srun --mpi=pmi2` or Rampion's mpiexec";
    let mut refusals = Vec::new();
    let found = candidates(variables).into_iter().find_map(|path| {
        Calls::load(&path).map_err(|cause| refusals.push(cause.to_string())).ok().map(|calls| (calls, path))
    });
    let (calls, path) = found.ok_or_else(|| {
        error!(Other, "the launcher speaks PMIx{version}, but libpmix will not load: {}. {fix}", refusals.join("; "))
    })?;
    let me = calls.init().map_err(|cause| {
        error!(Other, "cannot reach the launcher's PMIx{version} server through {}: {cause}. {fix}", path.display())
    })?;
    let pmix = Pmix { calls, me, connected: Mutex::new(true) };
    let size = pmix.number(RANK_WILDCARD, JOB_SIZE)?;
    let universe_size = pmix.number(RANK_WILDCARD, UNIV_SIZE).unwrap_or(size);
    let place = Place { rank: me.rank, size, app_number: pmix.number(me.rank, APPNUM).unwrap_or(0), universe_size };
    Ok((Arc::new(pmix), place))
}

#[derive(Debug)]
struct Pmix {
    calls: Calls,
    me: Proc,
    connected: Mutex<bool>,
}

impl Pmix {
    fn value(&self, rank: u32, key: &CStr, kind: u16, directives: &[Info]) -> Result<Data> {
        let (owner, mut found) = (Proc { rank, ..self.me }, null_mut());
        let first = directives.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: every pointer is to a live local, or null with a count of 0.
        let status = unsafe { (self.calls.get)(&owner, key.as_ptr(), first, directives.len(), &mut found) };
        self.calls.check(status, &format!("PMIx_Get of {key:?}"))?;
        ensure!(!found.is_null(), Other, "PMIx_Get of {key:?} gave nothing");
        // SAFETY: on success the caller owns a value from malloc.
        let value = unsafe {
            let value = found.read();
            libc::free(found.cast());
            value
        };
        ensure!(value.kind == kind, Other, "PMIx gave {key:?} the type {}, and not {kind}", value.kind);
        Ok(value.data)
    }

    /// One of the facts that a server gives every rank at the start.
    fn number(&self, rank: u32, key: &CStr) -> Result<u32> {
        let data = self.value(rank, key, UINT32, &[Info::flag(OPTIONAL)])?;
        // SAFETY: `value` checked the type.
        Ok(unsafe { data.uint32 })
    }

    fn connect_if(&self, wanted: bool) -> Result {
        let mut connected = self.connected.lock().unwrap_or_else(PoisonError::into_inner);
        match (*connected, wanted) {
            (false, true) => drop(self.calls.init()?),
            // SAFETY: the library is initialised, and no directives are passed.
            (true, false) => self.calls.check(unsafe { (self.calls.finalize)(null(), 0) }, "PMIx_Finalize")?,
            _ => (),
        }
        *connected = wanted;
        Ok(())
    }
}

fn full_key(key: &str) -> Result<CString> {
    CString::new(format!("rampion.{key}")).or_fail(ErrorClass::Intern, "a PMIx key is unfit")
}

impl Store for Pmix {
    fn put(&self, key: &str, bytes: &[u8]) -> Result {
        let bo = ByteObject { bytes: bytes.as_ptr().cast_mut(), size: bytes.len() };
        let (key, value) = (full_key(key)?, Value { kind: BYTE_OBJECT, data: Data { bo } });
        // SAFETY: the library copies the key and the bytes, and changes neither.
        self.calls.check(unsafe { (self.calls.put)(GLOBAL, key.as_ptr(), &value) }, "PMIx_Put")?;
        // SAFETY: it takes no arguments.
        self.calls.check(unsafe { (self.calls.commit)() }, "PMIx_Commit")
    }

    fn fence(&self) -> Result {
        let everyone = Proc { rank: RANK_WILDCARD, ..self.me };
        // SAFETY: both arrays have one element, which outlives the call.
        self.calls.check(unsafe { (self.calls.fence)(&everyone, 1, &Info::flag(COLLECT_DATA), 1) }, "PMIx_Fence")
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let data = self.value(rank, &full_key(key)?, BYTE_OBJECT, &[])?;
        // SAFETY: `value` checked the type. The bytes are from malloc and now ours, or null if there are none.
        unsafe {
            let ByteObject { bytes, size } = data.bo;
            let copy = if bytes.is_null() { Vec::new() } else { std::slice::from_raw_parts(bytes, size).to_vec() };
            libc::free(bytes.cast());
            Ok(copy)
        }
    }

    fn abort(&self, status: u8) {
        if self.connect_if(true).is_ok() {
            // SAFETY: the message is a C string, and no processes means the whole job.
            unsafe { (self.calls.abort)(status.into(), c"".as_ptr(), null(), 0) };
        }
    }

    fn set_active(&self, active: bool) {
        // Without its server the job is over, and the launcher will say why.
        let _ = self.connect_if(active);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    #[ignore = "needs libpmix-dev and pkg-config"]
    fn layouts_and_constants_match_the_header() {
        let numbers = [
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("offsetof(pmix_byte_object_t, size)", offset_of!(ByteObject, size)),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
            ("sizeof(pmix_data_type_t)", size_of_val(&BOOL)),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL)),
            ("sizeof(pmix_status_t)", size_of::<c_int>()),
            ("PMIX_RANK_WILDCARD", RANK_WILDCARD as usize),
            ("PMIX_GLOBAL", GLOBAL.into()),
            ("PMIX_BOOL", BOOL.into()),
            ("PMIX_UINT32", UINT32.into()),
            ("PMIX_BYTE_OBJECT", BYTE_OBJECT.into()),
        ];
        let keys = [
            ("PMIX_JOB_SIZE", JOB_SIZE),
            ("PMIX_UNIV_SIZE", UNIV_SIZE),
            ("PMIX_APPNUM", APPNUM),
            ("PMIX_COLLECT_DATA", COLLECT_DATA),
            ("PMIX_OPTIONAL", OPTIONAL),
        ];
        let numbers = numbers.map(|(theirs, ours)| format!("({theirs}) == {ours}"));
        let keys = keys.map(|(theirs, ours)| format!("!__builtin_strcmp({theirs}, {ours:?})"));

        let mut compiler = Command::new("sh")
            .args(["-c", "cc $(pkg-config --cflags pmix) -include stddef.h -include pmix.h -fsyntax-only -xc -"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        for claim in numbers.iter().chain(&keys) {
            writeln!(compiler.stdin.as_ref().unwrap(), "_Static_assert({claim}, {claim:?});").unwrap();
        }
        assert!(compiler.wait().unwrap().success());
    }
}
