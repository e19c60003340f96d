//! The one trait through which the runtime knows a device.

use std::any::Any;
use std::time::Duration;

use super::{KernelArg, Program};
use crate::{Result, Target};

/// A queue of operations that run in order. Different streams overlap.
pub(crate) type Stream = usize;

pub(crate) const COMPUTE_STREAMS: usize = 4;
pub(crate) const UPLOAD: Stream = COMPUTE_STREAMS;
pub(crate) const DOWNLOAD: Stream = COMPUTE_STREAMS + 1;
pub(crate) const STREAMS: usize = COMPUTE_STREAMS + 2;

/// A driver's name for an allocation or an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Raw(pub *mut u8);

// SAFETY: drivers' objects may be used from any thread.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

/// One end of a copy: runs of bytes that start `pitch` apart.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub base: *mut u8,
    pub offset: usize,
    pub pitch: usize,
    pub on_host: bool,
}

/// The size of a copy: `runs` runs of `bytes` bytes. Neither is 0.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub bytes: usize,
    pub runs: usize,
}

/// The threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
}

/// The block size at which a kernel keeps a device busiest, and how many such blocks run at once.
#[derive(Clone, Copy)]
pub(crate) struct Occupancy {
    pub threads: u32,
    pub blocks: u32,
}

/// What a device is and can do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its kind.
    pub target: Target,
    /// The driver's name for it.
    pub name: String,
    /// The most bytes of data that the runtime keeps on it.
    pub memory: usize,
    /// Whether it is the host's own processor, through OpenCL.
    pub is_cpu: bool,
    pub(crate) largest_allocation: usize,
    pub(crate) has: super::Needs,
    /// Whether copies gain from pinned host memory, which it then needs for `on_host` too.
    pub(crate) pins: bool,
    /// The PCI bus of an NVIDIA GPU, by which CUDA and OpenCL are seen to show the same one.
    pub(crate) bus: Option<u32>,
}

/// A device's driver. Every method may be called from any thread, and only `synchronize` blocks.
pub(crate) trait Backend: Any + Send + Sync {
    /// Gives `None` if the device is out of memory.
    fn allocate(&self, bytes: usize) -> Result<Option<Raw>>;

    /// # Safety
    /// `block` is from `allocate`, and no operation uses it or will.
    unsafe fn free(&self, block: Raw);

    /// At most one end is on the host. `from` may be another device's if `can_copy_from` allows.
    ///
    /// # Safety
    /// Both ends hold `extent`, and stay valid and free of conflicting access until the copy completes.
    unsafe fn copy(&self, stream: Stream, from: Span, to: Span, extent: Extent) -> Result<()>;

    /// # Safety
    /// As for `copy`.
    unsafe fn zero(&self, stream: Stream, to: Span, extent: Extent) -> Result<()>;

    /// Builds the program, if that has not been done. Returns how long that took.
    fn prepare(&self, program: &'static Program) -> Result<Duration>;

    /// For a kernel of a program that has been built, if the driver can tell.
    fn occupancy(&self, _kernel: (&'static Program, usize)) -> Option<Occupancy> {
        None
    }

    /// # Safety
    /// `args` and `geometry` are what the kernel expects, and its data stays valid until it completes.
    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: (&'static Program, usize),
        geometry: Geometry,
        args: &[KernelArg],
    ) -> Result<()>;

    /// An event that completes with all that the stream holds now.
    fn record(&self, stream: Stream) -> Result<Raw>;

    /// # Safety
    /// `event` is from `record`, and has not been released. So too for the next two.
    unsafe fn wait(&self, stream: Stream, event: Raw) -> Result<()>;
    unsafe fn is_complete(&self, event: Raw) -> Result<bool>;
    unsafe fn release(&self, event: Raw);

    fn synchronize(&self, stream: Stream) -> Result<()>;

    /// Gives kernels direct access to host memory, which is pinned if the device `pins`.
    ///
    /// # Safety
    /// The memory stays valid until the operations before `unmap` complete.
    unsafe fn map(&self, host: *mut u8, bytes: usize, writable: bool) -> Result<Raw>;

    /// Ends a mapping, once the stream's operations complete. What they wrote is then in host memory.
    ///
    /// # Safety
    /// `block` is from `map` with these `bytes`.
    unsafe fn unmap(&self, stream: Stream, block: Raw, bytes: usize, written: bool) -> Result<()>;

    /// # Safety
    /// The memory stays valid until `unpin`.
    unsafe fn pin(&self, _host: *mut u8, _bytes: usize) -> bool {
        false
    }

    fn unpin(&self, _host: *mut u8) {}

    fn can_copy_from(&self, _other: &dyn Backend) -> bool {
        false
    }
}
