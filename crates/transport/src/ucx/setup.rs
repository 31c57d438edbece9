//! Configures UCX, and keeps it from printing. The user's own `UCX_` variables always win.

use super::sys::*;
use crate::fabric::bindings::string;
use crate::fabric::device::Wish;
use crate::offer::Driver;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, Once};

/// The last error that UCX would have printed, which says more than a status does.
static COMPLAINT: Mutex<Option<String>> = Mutex::new(None);

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
    fn vsnprintf(text: *mut c_char, size: usize, format: *const c_char, arguments: Any) -> c_int;
}

unsafe extern "C" fn log(_: Any, _: c_uint, _: Any, level: c_int, _: Any, format: *const c_char, list: Any) -> c_int {
    if level < UCS_LOG_LEVEL_ERROR {
        // UCX is about to abort, and only it can say why.
        return UCS_LOG_FUNC_RC_CONTINUE;
    }
    if let (UCS_LOG_LEVEL_ERROR, Ok(mut complaint)) = (level, COMPLAINT.lock()) {
        let mut text = [0; 400];
        // SAFETY: UCX passes a format with its arguments, and the text ends with a null within its size.
        *complaint = Some(unsafe {
            vsnprintf(text.as_mut_ptr(), text.len(), format, list);
            string(text.as_ptr())
        });
    }
    UCS_LOG_FUNC_RC_STOP
}

/// As it loads, UCX rewrites `mmap` and its kin for the sake of its registration cache, unless the environment says no.
///
/// `setenv` could free the list under another thread's `getenv`. So a longer copy, which is never freed, stands in for it.
pub fn load(wish: &Wish) -> Result<Library, String> {
    if wish.hardware || is_set("MEM_EVENTS") {
        return Library::load();
    }
    // SAFETY: the environment is null, or a list of pointers that ends with a null one.
    unsafe {
        let (original, mut longer) = (environ.load(SeqCst), vec![c"UCX_MEM_EVENTS=no".as_ptr()]);
        if !original.is_null() {
            longer.extend((0..).map(|index| *original.add(index)).take_while(|entry| !entry.is_null()));
        }
        longer.push(null());
        let longer = longer.leak().as_mut_ptr();
        environ.store(longer, SeqCst);
        let library = Library::load();
        // If something has set a variable meanwhile, its list stays.
        let _ = environ.compare_exchange(longer, original, SeqCst, SeqCst);
        library
    }
}

impl Library {
    pub fn check(&self, call: &str, status: Status) -> Result<(), String> {
        if status == UCS_OK {
            return Ok(());
        }
        let complaint = take_complaint();
        // SAFETY: every status has a static description.
        Err(format!("{call}: {}", complaint.unwrap_or_else(|| unsafe { string((self.ucs_status_string)(status)) })))
    }

    /// Returns a new context.
    pub fn init(&self, wish: &Wish) -> Result<Any, String> {
        static SILENCE: Once = Once::new();
        let features = UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP;
        let parameters = ucp_params_t { field_mask: UCP_PARAM_FIELD_FEATURES, features };
        let (mut config, mut context) = (null_mut(), null_mut());
        // SAFETY: the calls are made as the header says, and the handler is never unloaded.
        unsafe {
            if !is_set("LOG_LEVEL") {
                SILENCE.call_once(|| (self.ucs_log_push_handler)(log));
            }
            self.check("ucp_config_read", (self.ucp_config_read)(null(), null(), &mut config))?;
            for (name, value) in preferences(wish).into_iter().filter(|(name, _)| !is_set(name)) {
                // A version that lacks a setting does not need it.
                let [name, value] = [name, &value].map(|text| CString::new(text).unwrap_or_default());
                (self.ucp_config_modify)(config, name.as_ptr(), value.as_ptr());
            }
            let status = (self.ucp_init_version)(API_VERSION.0, API_VERSION.1, &parameters, config, &mut context);
            (self.ucp_config_release)(config);
            self.check("ucp_init", status).map(|()| context)
        }
    }

    /// What a context runs on, and whether that is sockets. Only its printed summary tells.
    ///
    /// # Safety
    /// The context is open.
    pub unsafe fn driver(&self, context: Any, wish: &Wish) -> (Driver, bool) {
        let mut summary = vec![0; 64 << 10];
        // SAFETY: the stream is closed while its memory lives, and never reaches the null at the end of that.
        let summary = unsafe {
            let stream = libc::fmemopen(summary.as_mut_ptr().cast(), summary.len() - 1, c"w".as_ptr());
            if !stream.is_null() {
                (self.ucp_context_print_info)(context, stream);
                libc::fclose(stream);
            }
            string(summary.as_ptr())
        };
        let name = furthest_reaching(&summary);
        let (wraps_sockets, is_chosen) = (name == "tcp", is_set("TLS") || is_set("NET_DEVICES"));
        (Driver { name, fall: (wraps_sockets && !is_chosen).then(|| wish.fall(take_complaint())) }, wraps_sockets)
    }
}

fn take_complaint() -> Option<String> {
    COMPLAINT.lock().ok()?.take()
}

fn is_set(name: &str) -> bool {
    std::env::var_os(format!("UCX_{name}")).is_some()
}

/// Of the transports in a context's summary: those for RDMA, or else TCP, or else all.
fn furthest_reaching(summary: &str) -> String {
    let resources = summary.lines().filter(|line| line.trim_start_matches(['#', ' ']).starts_with("resource "));
    let all: BTreeSet<_> = resources.filter_map(|line| Some(line.split_once('/')?.0.rsplit_once(' ')?.1)).collect();
    let is_rdma = |name: &&str| ["rc_", "dc_", "ud_", "srd", "ugni"].iter().any(|kind| name.starts_with(kind));
    match Vec::from_iter(all.iter().copied().filter(is_rdma)) {
        rdma if !rdma.is_empty() => rdma.join(", "),
        _ if all.contains("tcp") => "tcp".to_owned(),
        _ => Vec::from_iter(all).join(", "),
    }
}

fn preferences(wish: &Wish) -> Vec<(&'static str, String)> {
    // Exposed data must stay with its sender until it is read.
    let mut preferences = vec![("RNDV_THRESH", "64k".to_owned())];
    preferences.extend(wish.drivers.clone().or((!wish.sockets).then(|| "ib".to_owned())).map(|list| ("TLS", list)));
    if !wish.hardware {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let allowed = interfaces.iter().filter(|interface| wish.addresses.contains(&interface.ip()));
        let names: BTreeSet<_> = allowed.map(|interface| &*interface.name).collect();
        preferences.push(("NET_DEVICES", Vec::from_iter(names).join(",")));
        // With nothing to register there is no need for a cache.
        preferences.push(("RCACHE_ENABLE", "n".to_owned()));
        // Left to itself, UCX then has the kernel gather short packets, and cuts longer ones at 8 KiB.
        preferences.push(("ZCOPY_THRESH", "8000".to_owned()));
        if std::env::var("UCX_TLS").ok().or(wish.drivers.clone()).is_none_or(|list| list.contains("tcp")) {
            preferences.push(("BCOPY_THRESH", "0".to_owned()));
        }
    }
    preferences
}

#[test]
fn a_summary_gives_the_transports_that_reach_other_hosts() {
    let of = |resources: &[&str]| {
        let lines = resources.iter().map(|it| format!("#      resource 0  :  md 0  dev 0  flags -- {it}\n"));
        furthest_reaching(&format!("#\n#            md 0  :  mlx5_0\n{}# memory: 1/2 MB\n", String::from_iter(lines)))
    };
    assert_eq!(of(&["tcp/eth0", "ud_mlx5/mlx5_0:1", "rc_mlx5/mlx5_0:1", "rc_mlx5/mlx5_1:1"]), "rc_mlx5, ud_mlx5");
    assert_eq!(of(&["self/memory", "tcp/eth0", "tcp/lo", "cma/memory"]), "tcp");
    assert_eq!([of(&["posix/memory", "cma/memory"]), of(&[])], ["cma, posix", ""]);
}
