//! Configures UCX, and keeps it from printing. The user's own `UCX_` variables always win.

use super::sys::*;
use crate::fabric::bindings::string;
use crate::fabric::device::Wish;
use std::ffi::{CString, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, Once};

/// The last error that UCX would have printed, which says more than a status does.
static COMPLAINT: Mutex<Option<String>> = Mutex::new(None);

unsafe extern "C" {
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

impl Library {
    pub fn check(&self, call: &str, status: Status) -> Result<(), String> {
        if status == UCS_OK {
            return Ok(());
        }
        let complaint = COMPLAINT.lock().ok().and_then(|mut complaint| complaint.take());
        // SAFETY: every status has a static description.
        Err(format!("{call}: {}", complaint.unwrap_or_else(|| unsafe { string((self.ucs_status_string)(status)) })))
    }

    /// Returns a new context.
    pub fn init(&self, wish: &Wish) -> Result<Any, String> {
        static SILENCE: Once = Once::new();
        let is_set = |name: &str| std::env::var_os(format!("UCX_{name}")).is_some();
        let features = UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP;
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
}

fn preferences(wish: &Wish) -> Vec<(&'static str, String)> {
    // Exposed data must stay with its sender until it is read.
    let mut preferences = vec![("RNDV_THRESH", "64k".to_owned())];
    preferences.extend(wish.drivers.clone().or((!wish.sockets).then(|| "ib".to_owned())).map(|list| ("TLS", list)));
    if !wish.hardware {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let allowed = interfaces.iter().filter(|interface| wish.addresses.contains(&interface.ip()));
        let names: std::collections::BTreeSet<_> = allowed.map(|interface| &*interface.name).collect();
        preferences.push(("NET_DEVICES", Vec::from_iter(names).join(",")));
        // With nothing to register there is no need for a cache, or for the hooks on `munmap` that it installs.
        preferences.push(("RCACHE_ENABLE", "n".to_owned()));
    }
    preferences
}
