//! The system calls on a file, and what keeps this host's cache of it in step with the others'.

use crate::{Direction, Mode};
use rampion_base::{Error, ErrorClass, Result};
use rampion_os::lock::unlocked;
use rustix::fs::{AtFlags, OFlags, StatxFlags};
use rustix::io::{Errno, retry_on_intr};
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

/// The result of a system call. Its error is a number, so that it can travel between ranks.
pub type Outcome<T = ()> = rustix::io::Result<T>;

/// Says what failed, in the class that the standard has for the cause.
#[cold]
pub fn explain(cause: Errno, attempt: impl Display) -> Error {
    let class = match cause {
        Errno::NOENT => ErrorClass::NoSuchFile,
        Errno::EXIST => ErrorClass::FileExists,
        Errno::ACCESS | Errno::PERM => ErrorClass::Access,
        Errno::NOSPC => ErrorClass::NoSpace,
        Errno::DQUOT => ErrorClass::Quota,
        Errno::ROFS => ErrorClass::ReadOnly,
        Errno::BUSY | Errno::TXTBSY => ErrorClass::FileInUse,
        Errno::NAMETOOLONG | Errno::NOTDIR | Errno::ISDIR | Errno::LOOP => ErrorClass::BadFile,
        Errno::NOMEM => ErrorClass::NoMem,
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("{attempt}: {cause}"))
}

pub fn remove(path: &Path) -> Outcome {
    unlocked(|| rustix::fs::unlink(path))
}

pub fn delete(path: &Path) -> Result {
    remove(path).map_err(|cause| explain(cause, format_args!("cannot delete {path:?}")))
}

/// Makes a call of the C library, outside the lock. I/O profilers and user-space file systems intercept these.
fn system(mut call: impl FnMut() -> i64) -> Outcome<usize> {
    let last_error = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    unlocked(|| retry_on_intr(|| usize::try_from(call()).map_err(|_| last_error())))
}

pub struct Storage {
    /// Each call holds a reference, so that no thread closes the descriptor under another.
    descriptor: RefCell<Option<Rc<OwnedFd>>>,
    /// Whether all ranks see one cache. If they do, `flush` and `expire` do nothing.
    pub is_coherent: bool,
    is_dirty: Cell<bool>,
    is_stale: Cell<bool>,
}

impl Storage {
    pub fn open(path: &Path, mode: Mode, permissions: u32, is_coherent: bool) -> Outcome<Self> {
        let mut flags = match (mode.read, mode.write) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            _ => OFlags::RDONLY,
        };
        flags.set(OFlags::CREATE, mode.create);
        flags.set(OFlags::EXCL, mode.create && mode.exclusive);
        let permissions = rustix::fs::Mode::from_bits_truncate(permissions);
        let descriptor = unlocked(|| retry_on_intr(|| rustix::fs::open(path, flags | OFlags::CLOEXEC, permissions)))?;
        if rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&descriptor)?.st_mode).is_dir() {
            return Err(Errno::ISDIR);
        }
        let descriptor = RefCell::new(Some(Rc::new(descriptor)));
        Ok(Self { descriptor, is_coherent, is_dirty: Cell::new(false), is_stale: Cell::new(false) })
    }

    /// Linux's NFS client rounds a write out to whole pages from its cache, which would undo other hosts' writes,
    /// unless part of the file is locked. So this locks a byte that no file has, chosen at random.
    pub fn keep_writes_exact(&self) -> Outcome {
        let descriptor = self.descriptor()?;
        if self.is_coherent || rustix::fs::fstatfs(&descriptor)?.f_type != rustix::fs::NFS_SUPER_MAGIC {
            return Ok(());
        }
        let unique = RandomState::new().hash_one(());
        let (l_type, l_whence, l_start) = (libc::F_WRLCK as _, libc::SEEK_SET as _, (1 << 62) | (unique >> 3) as i64);
        let lock = libc::flock { l_type, l_whence, l_start, l_len: 1, l_pid: 0 };
        // SAFETY: this command reads one `flock`.
        self.call(|file| unsafe { libc::fcntl(file, libc::F_OFD_SETLK, &raw const lock) }.into()).map(drop)
    }

    fn descriptor(&self) -> Outcome<Rc<OwnedFd>> {
        self.descriptor.borrow().clone().ok_or(Errno::BADF)
    }

    fn call(&self, call: impl Fn(i32) -> i64) -> Outcome<usize> {
        let descriptor = self.descriptor()?;
        let number = descriptor.as_raw_fd();
        system(|| call(number))
    }

    /// Moves `len` bytes, and returns how many. They are fewer only at the end of the file.
    ///
    /// # Safety
    /// `memory` is valid for `len` bytes, and writable if the file is read.
    pub unsafe fn transfer(&self, direction: Direction, offset: usize, memory: *mut u8, len: usize) -> Outcome<usize> {
        match direction {
            Direction::Read => self.refresh()?,
            Direction::Write => self.is_dirty.set(true),
        }
        let mut done = 0;
        while done < len {
            let (at, rest, offset) = (memory.wrapping_add(done).cast(), len - done, (offset + done) as i64);
            // SAFETY: these are the last `rest` of the caller's bytes.
            let moved = self.call(|file| unsafe {
                match direction {
                    Direction::Read => libc::pread(file, at, rest, offset) as i64,
                    Direction::Write => libc::pwrite(file, at, rest, offset) as i64,
                }
            })?;
            match (moved, direction) {
                (0, Direction::Read) => break,
                (0, Direction::Write) => return Err(Errno::NOSPC),
                _ => done += moved,
            }
        }
        // Another thread may have flushed meanwhile.
        self.is_dirty.set(self.is_dirty.get() || direction == Direction::Write);
        Ok(done)
    }

    pub fn size(&self) -> Outcome<usize> {
        self.refresh()?;
        // SAFETY: it takes no pointer. No other call uses the descriptor's position.
        self.call(|file| unsafe { libc::lseek(file, 0, libc::SEEK_END) })
    }

    pub fn resize(&self, size: usize) -> Outcome {
        self.is_dirty.set(true);
        // SAFETY: it takes no pointer.
        self.call(|file| unsafe { libc::ftruncate(file, size as i64) }.into()).map(drop)
    }

    pub fn allocate(&self, size: usize) -> Outcome {
        if size == 0 {
            return Ok(());
        }
        self.is_dirty.set(true);
        // SAFETY: it takes no pointer.
        match self.call(|file| unsafe { libc::posix_fallocate(file, 0, size as i64) }.into())? {
            0 => Ok(()),
            cause => Err(Errno::from_raw_os_error(cause as i32)),
        }
    }

    /// Takes this rank's writes to the storage device.
    pub fn persist(&self) -> Outcome {
        if !self.is_dirty.replace(false) {
            return Ok(());
        }
        // SAFETY: it takes no pointer.
        match self.call(|file| unsafe { libc::fdatasync(file) }.into()) {
            // A device such as /dev/null has nothing to synchronise.
            Ok(_) | Err(Errno::INVAL) => Ok(()),
            Err(cause) => Err(cause),
        }
    }

    /// Takes this rank's writes to where other hosts can see them.
    pub fn flush(&self) -> Outcome {
        if self.is_coherent { Ok(()) } else { self.persist() }
    }

    /// Makes the next read see what other hosts have flushed.
    pub fn expire(&self) {
        self.is_stale.set(!self.is_coherent);
    }

    fn refresh(&self) -> Outcome {
        if self.is_stale.get() {
            // Only clean pages can be dropped.
            self.flush()?;
            // SAFETY: it takes no pointer.
            self.call(|file| unsafe { libc::posix_fadvise(file, 0, 0, libc::POSIX_FADV_DONTNEED) }.into())?;
            let (descriptor, flags) = (self.descriptor()?, AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC);
            let descriptor = &*descriptor;
            unlocked(|| rustix::fs::statx(descriptor, "", flags, StatxFlags::SIZE | StatxFlags::MTIME))?;
            self.is_stale.set(false);
        }
        Ok(())
    }

    /// A network file system may report a full disk only now.
    pub fn close(&self) -> Outcome {
        let flushed = self.flush();
        let Some(descriptor) = self.descriptor.take().and_then(Rc::into_inner) else { return flushed };
        let number = Cell::new(Some(descriptor.into_raw_fd()));
        // SAFETY: the descriptor was ours. Linux releases it even if the call is interrupted, so it is closed once.
        let closed = system(|| number.take().map_or(0, |number| unsafe { libc::close(number) }.into()));
        flushed.and(closed.map(drop))
    }
}
