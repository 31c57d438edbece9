//! Published names. Each is a file in a folder that only its user may enter, since a port's name is a secret.

use crate::Process;
use rampion_base::{Error, ErrorClass, OrFail, Result, ensure, error, settings};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

/// This process's own: each file, and the port that it names.
#[derive(Default)]
pub struct Names(RefCell<BTreeMap<PathBuf, String>>);

/// Any text is a service name, so the file is named by a hash.
fn file_of(service: &str, class: ErrorClass) -> Result<PathBuf> {
    let in_home = || Some(std::env::home_dir()?.join(".rampion/names"));
    let folder = settings::get().names.as_ref().map(PathBuf::from).or_else(in_home);
    let folder = folder.ok_or_else(|| Error::new(class, "there is no home folder for names; set RAMPION_NAMES"))?;
    let attempt = format!("cannot keep names in {} (see RAMPION_NAMES)", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).or_fail(class, &attempt)?;
    let found = folder.metadata().or_fail(class, &attempt)?;
    if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
        return Err(Error::new(class, format_args!("{attempt}: it must be yours, with mode 700")));
    }
    Ok(std::path::absolute(folder).or_fail(class, attempt)?.join(blake3::hash(service.as_bytes()).to_hex().as_str()))
}

impl Process {
    /// The name replaces any earlier one, which a job that crashed may have left.
    pub fn publish_name(&self, service: &str, port: &str) -> Result {
        let file = file_of(service, ErrorClass::Service)?;
        let draft = file.with_extension(super::random_word()?.to_string());
        let written = fs::write(&draft, port).and_then(|()| fs::rename(&draft, &file));
        written.or_fail(ErrorClass::Service, format_args!("cannot write {}", file.display()))?;
        self.names.0.borrow_mut().insert(file, port.to_owned());
        Ok(())
    }

    pub fn lookup_name(&self, service: &str) -> Result<String> {
        let file = file_of(service, ErrorClass::Name)?;
        match fs::read_to_string(&file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                let folder = file.with_file_name("");
                Err(error!(Name, "service_name is {service:?}, which is not published in {}", folder.display()))
            }
            read => read.or_fail(ErrorClass::Name, format_args!("cannot read {}", file.display())),
        }
    }

    pub fn unpublish_name(&self, service: &str, port: &str) -> Result {
        let file = file_of(service, ErrorClass::Service)?;
        let is_published = fs::read_to_string(&file).is_ok_and(|published| published == port);
        let was_ours = self.names.0.borrow().get(&file).is_some_and(|ours| ours == port);
        ensure!(is_published || was_ours, Service, "service_name is {service:?}, which is not published for that port");
        self.names.0.borrow_mut().remove(&file);
        // Another process may have taken the name since.
        let removed = if is_published { fs::remove_file(&file) } else { Ok(()) };
        removed.or_fail(ErrorClass::Service, format_args!("cannot remove {}", file.display()))
    }

    pub(crate) fn unpublish_names(&self) {
        for (file, port) in self.names.0.take() {
            if fs::read_to_string(&file).is_ok_and(|published| published == port) {
                // One that stays only names a port that is closed.
                let _ = fs::remove_file(file);
            }
        }
    }
}
