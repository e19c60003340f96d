//! What the compiler generates for devices.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Launcher;
use crate::Result;
use crate::task::View;

/// The generated sources and kernels of one codelet.
pub struct Program {
    /// The codelet's name, and its type if it is generic. It names files.
    pub name: &'static str,
    /// A hash of the sources.
    pub fingerprint: u64,
    /// By target.
    pub sources: [&'static str; 4],
    /// Ends in a NUL. Empty if the build had no NVRTC.
    pub ptx: &'static [u8],
    /// Empty unless the build named a real architecture.
    pub cubin: &'static [u8],
    /// In the order that launches number them.
    pub kernels: &'static [Kernel],
    /// An empty FPGA kernel whose name holds a hash of the source, by which an image is known to match.
    pub stamp: &'static CStr,
    /// The message of each check, for [`fault`](crate::task::fault).
    pub sites: &'static [&'static str],
    /// Whether the compiler may fuse and reorder.
    pub fast_math: bool,
    /// See [`Codelet::report`](crate::Codelet::report).
    pub report: &'static str,
    /// See [`Codelet::fallbacks`](crate::Codelet::fallbacks).
    pub fallbacks: AtomicU64,
}

impl Program {
    /// Counts a loop whose launch check failed.
    #[cold]
    pub fn note_fallback(&self) {
        self.fallbacks.fetch_add(1, Ordering::Relaxed);
    }
}

/// One entry point of a program.
pub struct Kernel {
    /// Its name in the source.
    pub name: &'static CStr,
    /// Whether it holds a check.
    pub fallible: bool,
}

/// The host side of a codelet's device versions.
pub struct DeviceCode {
    /// By target.
    pub targets: [bool; 4],
    /// Enqueues the task.
    pub run: unsafe fn(*mut u8, &[View], &mut Launcher<'_>) -> Result<()>,
    /// What a device must have.
    pub needs: Needs,
    /// Whether it ends whatever its data holds, and so may start before its predecessors are known to have passed.
    pub always_ends: bool,
}

/// What a codelet needs, or what a device has.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// Double precision.
    pub f64: bool,
    /// Atomics on 64-bit words.
    pub atomics64: bool,
    /// Correctly rounded `f32` division and square root.
    pub exact_division: bool,
    /// `f32` denormals.
    pub denormals: bool,
    /// Threads in a group.
    pub lanes: u32,
    /// Bytes of shared memory for a group.
    pub shared_bytes: usize,
}

impl Needs {
    /// The needs of a hand-written version.
    pub const NONE: Self =
        Self { f64: false, atomics64: false, exact_division: false, denormals: false, lanes: 0, shared_bytes: 0 };

    /// The needs of a codelet that calls one with `other`.
    pub const fn and(self, other: Self) -> Self {
        Self {
            f64: self.f64 | other.f64,
            atomics64: self.atomics64 | other.atomics64,
            exact_division: self.exact_division | other.exact_division,
            denormals: self.denormals | other.denormals,
            lanes: if self.lanes > other.lanes { self.lanes } else { other.lanes },
            shared_bytes: if self.shared_bytes > other.shared_bytes { self.shared_bytes } else { other.shared_bytes },
        }
    }

    /// Says what a device with these abilities lacks.
    pub(crate) fn provide(&self, needs: &Self) -> Result<(), String> {
        let features = [
            (needs.f64 && !self.f64, "f64"),
            (needs.atomics64 && !self.atomics64, "64-bit atomics"),
            (needs.exact_division && !self.exact_division, "correctly rounded f32 division (`fast_math` does without)"),
            (needs.denormals && !self.denormals, "f32 denormals (`fast_math` does without)"),
        ];
        if let Some((_, feature)) = features.iter().find(|feature| feature.0) {
            Err(format!("has no {feature}"))
        } else if needs.lanes > self.lanes {
            Err(format!("runs groups of {} lanes, not {}", self.lanes, needs.lanes))
        } else if needs.shared_bytes > self.shared_bytes {
            Err(format!("has {} bytes of shared memory, not {}", self.shared_bytes, needs.shared_bytes))
        } else {
            Ok(())
        }
    }
}

/// An argument of a kernel.
#[derive(Clone, Copy)]
pub enum KernelArg {
    /// An allocation, and a byte offset into it.
    Data(*mut u8, u64),
    /// The first so many bytes of the array.
    Value([u8; 8], usize),
}

impl KernelArg {
    /// The start of a view.
    #[inline]
    pub fn data(view: View) -> Self {
        Self::Data(view.base, view.offset as u64)
    }

    /// A scalar, as its bytes.
    #[inline]
    pub fn value<const N: usize>(bytes: [u8; N]) -> Self {
        let mut padded = [0; 8];
        padded[..N].copy_from_slice(&bytes);
        Self::Value(padded, N)
    }
}
