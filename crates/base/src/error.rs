//! The one error type: an MPI error class and a sentence that names the cause.

use std::fmt;

macro_rules! classes {
    ($($name:ident => $meaning:literal,)*) => {
        /// MPI's error classes. Each ABI gives them its own numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ErrorClass {
            $(#[doc = $meaning] $name,)*
        }

        impl ErrorClass {
            /// Every class, in the order of its discriminant.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// A few words for `MPI_Error_string`.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$name => $meaning,)*
                }
            }
        }
    };
}

classes! {
    Buffer => "invalid buffer",
    Count => "invalid count",
    Type => "invalid datatype",
    Tag => "invalid tag",
    Comm => "invalid communicator",
    Rank => "invalid rank",
    Request => "invalid request",
    Root => "invalid root",
    Group => "invalid group",
    Op => "invalid reduction operation",
    Topology => "invalid topology",
    Dims => "invalid dimensions",
    Arg => "invalid argument",
    Unknown => "unknown error",
    Truncate => "message truncated",
    Other => "other error",
    Intern => "internal error",
    Pending => "request still pending",
    InStatus => "the error is in a status",
    Access => "permission denied",
    Amode => "invalid file access mode",
    Assert => "invalid assertion",
    BadFile => "invalid file name",
    Base => "invalid base address",
    Conversion => "data conversion failed",
    Disp => "invalid displacement",
    DupDatarep => "data representation already defined",
    FileExists => "file exists",
    FileInUse => "file in use",
    File => "invalid file",
    InfoKey => "invalid info key",
    InfoNokey => "no such info key",
    InfoValue => "invalid info value",
    Info => "invalid info object",
    Io => "I/O error",
    Keyval => "invalid attribute key",
    Locktype => "invalid lock type",
    Name => "no such service name",
    NoMem => "out of memory",
    NotSame => "arguments differ between ranks",
    NoSpace => "no space left",
    NoSuchFile => "no such file",
    Port => "invalid port",
    Quota => "quota exceeded",
    ReadOnly => "read-only file",
    RmaAttach => "memory cannot be attached",
    RmaConflict => "conflicting window accesses",
    RmaRange => "access outside the window",
    RmaShared => "memory cannot be shared",
    RmaSync => "wrong window synchronisation",
    Service => "invalid service name",
    Size => "invalid size",
    Spawn => "processes could not be started",
    UnsupportedDatarep => "unsupported data representation",
    UnsupportedOperation => "unsupported operation",
    Win => "invalid window",
    RmaFlavor => "wrong kind of window",
    ProcAborted => "a process aborted",
    ValueTooLarge => "value too large",
    Session => "invalid session",
    Errhandler => "invalid error handler",
    Abi => "ABI mismatch",
    ProcFailed => "a process failed",
    ProcFailedPending => "a possible sender failed",
    Revoked => "communicator revoked",
}

/// A failure. It is one pointer wide, so that a `Result` travels in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    class: ErrorClass,
    message: String,
}

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { class, message: message.to_string() }))
    }

    pub fn class(&self) -> ErrorClass {
        self.0.class
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Says what was being attempted when a lower layer failed.
pub trait OrFail<T> {
    fn or_fail(self, class: ErrorClass, attempt: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> OrFail<T> for Result<T, E> {
    fn or_fail(self, class: ErrorClass, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::new(class, format_args!("{attempt}: {cause}")))
    }
}

/// Makes an [`Error`]: `error!(Rank, "dest is {dest}, but the communicator has {size} ranks")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorClass::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error!($class, $($message)+));
        }
    };
}
