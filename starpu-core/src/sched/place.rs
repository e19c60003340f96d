//! Chooses the worker of a task when it is submitted.

use std::sync::Arc;

use crate::device::Device;
use crate::runtime::Shared;
use crate::task::node::Header;
use crate::task::{Estimate, Request};
use crate::{Error, ErrorKind, Result, Target};

/// The CPU workers, or one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place(pub u8);

impl Place {
    pub const CPU: Self = Self(0);
    pub const MAX_DEVICES: usize = 64;

    pub fn new(target: Target, index: usize) -> Self {
        Self((target as usize * Self::MAX_DEVICES + index) as u8)
    }

    pub fn target(self) -> Target {
        Target::ALL[self.0 as usize / Self::MAX_DEVICES]
    }

    pub fn index(self) -> usize {
        self.0 as usize % Self::MAX_DEVICES
    }
}

/// Operations that one core does in the time of a kernel launch.
const LAUNCH: f64 = 1e5;
/// Operations that one core does in the time that a byte crosses the bus.
const BYTE: f64 = 1.0;

impl Shared {
    #[inline]
    pub fn place(self: &Arc<Self>, task: &Header, estimate: Option<Estimate>) -> Result<Place> {
        let (codelet, Request { target, device }) = (task.codelet(), task.request);
        let cpu = self.config.cpus > 0 && codelet.cpu.is_some() && device.is_none_or(|index| index == 0);
        let on_cpu = estimate.map_or(0.0, |estimate| estimate.operations / self.config.cpus as f64);
        match target {
            Some(Target::Cpu) if cpu => Ok(Place::CPU),
            None if cpu && (codelet.device.is_none() || on_cpu < LAUNCH) => Ok(Place::CPU),
            _ => self.compare_places(task, (cpu && target.is_none()).then_some(on_cpu)),
        }
    }

    fn compare_places(self: &Arc<Self>, task: &Header, on_cpu: Option<f64>) -> Result<Place> {
        let codelet = task.codelet();
        let mut reasons = Vec::new();
        let mut eligible: Vec<&Arc<Device>> = Vec::new();
        for target in Target::ALL.into_iter().filter(|&target| task.request.target.is_none_or(|only| only == target)) {
            if !codelet.supports(target) {
                reasons.extend(task.request.target.map(|_| format!("its `target` list leaves out {target}")));
            } else if target == Target::Cpu {
                reasons.push(if self.config.cpus == 0 { "STARPU_NCPU is 0" } else { "the CPU is device 0" }.to_owned());
            } else {
                match self.devices.of(self, target) {
                    Err(why) => reasons.push(why.to_owned()),
                    Ok(devices) => {
                        let asked = |device: &&Arc<Device>| {
                            task.request.device.is_none_or(|k| usize::from(k) == device.place.index())
                        };
                        if !devices.iter().any(|device| asked(&device)) {
                            reasons.push(format!("there are only {} {target} devices", devices.len()));
                        }
                        for device in devices.iter().filter(asked) {
                            match device.accepts(task) {
                                Ok(()) => eligible.push(device),
                                Err(why) => reasons.push(format!("{device} {why}")),
                            }
                        }
                    }
                }
            }
        }
        if on_cpu.is_some() {
            eligible.retain(|device| {
                !device.failed_to_build(codelet) && (!device.info.is_cpu || self.config.opencl_on_cpus == Some(true))
            });
        }
        let cost = |device: &Device| {
            let absent = task.args.iter().filter(|arg| arg.part.root.coherence.last_place() != device.place);
            LAUNCH + absent.map(|arg| arg.part.bytes() as f64 * BYTE).sum::<f64>() + device.queue.len() as f64
        };
        match (eligible.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b))), on_cpu) {
            (Some(device), _) if on_cpu.is_none_or(|on_cpu| cost(device) < on_cpu) => {
                task.args.iter().for_each(|arg| arg.part.root.coherence.set_last_place(device.place));
                Ok(device.place)
            }
            (_, Some(_)) => Ok(Place::CPU),
            _ => Err(Error::new(
                ErrorKind::NoWorker,
                format_args!("no worker can run `{}`: {}", codelet.name, reasons.join("; ")),
            )),
        }
    }
}
