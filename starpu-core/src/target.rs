//! Kinds of worker.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A kind of worker that a task can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// The host's cores.
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
    /// An OpenCL GPU or CPU device.
    OpenCl,
    /// An OpenCL accelerator device.
    Fpga,
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 4] = [Self::Cpu, Self::Cuda, Self::OpenCl, Self::Fpga];

    /// The name used in `#[codelet(target = "..")]`.
    pub fn name(self) -> &'static str {
        ["cpu", "cuda", "opencl", "fpga"][self as usize]
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|target| target.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::invalid(format_args!("`{name}` is not a target: use cpu, cuda, opencl or fpga")))
    }
}
