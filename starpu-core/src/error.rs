//! The one error type.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Clones are cheap, and `Debug` prints the message, so `main` may return it.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    /// Whether the program has been handed this failure.
    collected: AtomicBool,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A `STARPU_*` variable or a builder setting has a bad value.
    Setting,
    /// Data or arguments are malformed: an invalid CSR, overlapping arguments, another runtime's handle.
    Invalid,
    /// No worker can run the task.
    NoWorker,
    /// A task failed a check, panicked, returned an error or was cancelled.
    Task,
    /// The wait could never end.
    Deadlock,
    /// A driver refused a call, or a device was lost.
    Device,
    /// Memory, threads or files could not be had.
    Resource,
    /// Returned by a hand-written device version to have the compiled body run instead.
    Declined,
}

impl Error {
    /// An error with the given class and message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Arc::new(Details { kind, message: message.to_string(), collected: AtomicBool::new(false) }))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn device(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    /// Whether both are clones of one error.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Notes that the program is being handed this failure, so that the runtime need not print it.
    pub(crate) fn collected(self) -> Self {
        self.0.collected.store(true, Ordering::Relaxed);
        self
    }

    pub(crate) fn was_collected(&self) -> bool {
        self.0.collected.load(Ordering::Relaxed)
    }

    /// The same error, with `prefix` in front of its message.
    pub(crate) fn context(&self, prefix: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{prefix}: {self}"))
    }

    /// Runs `work`, and turns a panic into an error.
    #[inline]
    pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|p| Err(Self::from_panic(p)))
    }

    #[cold]
    fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let error = Self::new(ErrorKind::Task, format_args!("panicked: {}", text.unwrap_or("(no message)")));
        // A payload's own destructor may panic too.
        if let Err(second) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(second);
        }
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Resource, error)
    }
}
