//! A memory with its workers, as placement sees it: how fast it is before anything is measured, and its link.

use super::Place;
use super::timings::Demand;
use crate::Target;

/// The way between the host's memory and a device's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// Seconds for the shortest copy.
    pub latency: f64,
    /// Bytes a second.
    pub bandwidth: f64,
}

impl Link {
    pub(crate) const NONE: Self = Self { latency: 0.0, bandwidth: f64::INFINITY };

    /// The seconds that a copy takes.
    pub fn seconds(&self, bytes: usize) -> f64 {
        if bytes == 0 { 0.0 } else { self.latency + bytes as f64 / self.bandwidth }
    }
}

/// The CPU, or one device.
pub(crate) struct Site {
    pub place: Place,
    /// What stored timings call it.
    pub name: String,
    /// The host's cores that one of its tasks takes up, if it is the host's processor behind OpenCL.
    pub host_cores: Option<usize>,
    /// Measured when placement first needs it.
    pub link: Option<Link>,
}

impl Site {
    /// Seconds, from the compiler's estimate and the rates of a typical processor of this kind.
    pub fn guess(&self, Demand { estimate, bytes, .. }: &Demand) -> f64 {
        let on_one_core = 1e-7 + (estimate.on_one_core * 2e-10).max(bytes / 3e10);
        match (self.place.target(), self.host_cores) {
            (Target::Cpu, _) => on_one_core,
            (_, Some(cores)) => 3e-5 + 4.0 * on_one_core / cores as f64,
            (Target::Fpga, _) => 3e-5 + (estimate.operations / 5e9).max(bytes / 2e10),
            _ => 4e-6 + (estimate.span * 2e-9).max(estimate.operations / 5e12).max(bytes / 6e11),
        }
    }
}
