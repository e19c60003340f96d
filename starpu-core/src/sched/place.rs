//! Chooses the worker of a task when it is submitted, or leaves that to the policy.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Demand;
use super::machine::Sites;
use crate::device::Device;
use crate::runtime::Shared;
use crate::task::node::Header;
use crate::task::{Access, Estimate};
use crate::{Error, ErrorKind, Result, Target};

/// The CPU workers, or one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place(pub u8);

impl Place {
    pub const CPU: Self = Self(0);
    /// Stands for the place of a task until the policy chooses one.
    pub const UNDECIDED: Self = Self(u8::MAX);
    /// That of a loan, which needs no worker.
    pub const LENT: Self = Self(u8::MAX - 1);
    pub const MAX_DEVICES: usize = 63;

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

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if *self == Self::CPU { f.write_str("cpu") } else { write!(f, "{} {}", self.target(), self.index()) }
    }
}

/// Operations that one core does in the time of a kernel launch.
const LAUNCH: f64 = 3e4;
/// Opening a GPU takes about this many nanoseconds, so that is done once the CPU has been given as much work.
const OPENING: u64 = 200_000_000;
/// A task of fewer seconds than this gains more from following its predecessors on a device than from a policy.
const BRIEF: f64 = 2e-4;

pub(crate) enum Placement {
    /// With the reason.
    At(Place, Cow<'static, str>),
    Planned(Box<(Demand, Sites)>),
}

fn on_cpu(reason: &'static str) -> Result<Placement> {
    Ok(Placement::At(Place::CPU, reason.into()))
}

/// Lists each place with its predicted seconds to run a task, and to fetch the data.
pub(super) fn explain(how: &str, options: impl Iterator<Item = (Place, f64, f64)>) -> String {
    let time = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let options =
        options.map(|(place, run, fetch)| format!("{place} {:.1?} + {:.1?} to fetch", time(run), time(fetch)));
    format!("{how} from: {}", options.collect::<Vec<_>>().join("; "))
}

impl Shared {
    #[inline]
    pub fn place(self: &Arc<Self>, task: &Header, estimate: Option<Estimate>) -> Result<Placement> {
        let (codelet, cpu) = (task.codelet(), self.cpu_can_run(task) && !self.scheduler.is_chosen);
        let is_small = || {
            estimate.is_some_and(|estimate| estimate.on_one_core < LAUNCH)
                && task.args.iter().all(|arg| !arg.part.root.is_managed())
        };
        match task.request.target {
            _ if crate::extend::is_loan(codelet) => Ok(Placement::At(Place::LENT, "".into())),
            Some(_) if cpu => on_cpu("asked for"),
            None if cpu && codelet.device.is_none() => on_cpu("it has no code for a device"),
            None if cpu && self.scheduler.is_cpu_only.load(Ordering::Relaxed) => on_cpu("there is no device to choose"),
            None if cpu && is_small() => on_cpu("it is too small for a device"),
            _ => self.compare_places(task, estimate),
        }
    }

    fn cpu_can_run(&self, task: &Header) -> bool {
        self.config.cpus > 0
            && task.codelet().cpu.is_some()
            && task.request.target.is_none_or(|only| only == Target::Cpu)
            && task.request.allows_device(0)
    }

    /// Whether a device takes tasks that the CPU could run too.
    fn competes(&self, device: &Device) -> bool {
        !device.info.is_cpu || self.config.opencl_on_cpus == Some(true)
    }

    /// The places that can run a task, the CPU first. This opens devices.
    pub fn eligible(self: &Arc<Self>, task: &Header) -> Result<Vec<Place>> {
        let (codelet, cpu, mut reasons) = (task.codelet(), self.cpu_can_run(task), Vec::new());
        let mut places = Vec::from_iter(cpu.then_some(Place::CPU));
        for target in Target::ALL.into_iter().filter(|&target| task.request.target.is_none_or(|only| only == target)) {
            if !codelet.supports(target) {
                reasons.extend(task.request.target.map(|_| format!("its `target` list leaves out {target}")));
                continue;
            } else if target == Target::Cpu {
                reasons.push(if self.config.cpus == 0 { "STARPU_NCPU is 0" } else { "the CPU is device 0" }.to_owned());
                continue;
            }
            let Ok(devices) = self.devices.of(self, target).inspect_err(|why| reasons.push((*why).to_owned())) else {
                continue;
            };
            let asked = |device: &&Arc<Device>| task.request.allows_device(device.place.index());
            if !devices.iter().any(|device| asked(&device)) {
                reasons.push(format!("there are only {} {target} devices", devices.len()));
            }
            for device in devices
                .iter()
                .filter(asked)
                .filter(|device| !cpu || self.competes(device) && !device.failed_to_build(codelet))
            {
                match device.accepts(task) {
                    Ok(()) => places.push(device.place),
                    Err(why) => reasons.push(format!("{device} {why}")),
                }
            }
        }
        let refusal = || {
            Error::new(
                ErrorKind::NoWorker,
                format_args!("no worker can run `{}`: {}", codelet.name, reasons.join("; ")),
            )
        };
        if places.is_empty() { Err(refusal()) } else { Ok(places) }
    }

    /// Whether opening the devices would cost more than the CPU's work so far, with this task.
    fn is_too_early(&self, demand: &Demand) -> bool {
        if self.config.opencl_on_cpus == Some(true) || self.devices.opened().any(|device| self.competes(device)) {
            return false;
        }
        let nanoseconds = (demand.estimate.on_one_core * 0.2 / self.config.cpus as f64).min(OPENING as f64) as u64;
        self.scheduler.missed.load(Ordering::Relaxed) < OPENING
            && self.scheduler.missed.fetch_add(nanoseconds, Ordering::Relaxed) + nanoseconds < OPENING
    }

    fn compare_places(self: &Arc<Self>, task: &Header, estimate: Option<Estimate>) -> Result<Placement> {
        let (demand, is_chosen) = (|| Demand::new(task.codelet().model, estimate, task), self.scheduler.is_chosen);
        if !is_chosen && self.cpu_can_run(task) && self.is_too_early(&demand()) {
            return on_cpu("there has been too little work to open a device");
        }
        let places = self.eligible(task)?;
        let placement = match places[..] {
            [only] if !is_chosen => {
                if self.devices.are_all_tried(&[Target::Cuda, Target::OpenCl])
                    && self.devices.opened().all(|device| !self.competes(device))
                    && !task.codelet().supports(Target::Fpga)
                {
                    self.scheduler.is_cpu_only.store(true, Ordering::Relaxed);
                }
                Placement::At(
                    only,
                    if task.request.target.is_some() { "asked for" } else { "nothing else can run it" }.into(),
                )
            }
            _ => self.choose(task, demand(), &places),
        };
        for arg in &task.args {
            let place = if let Placement::At(place, _) = placement { Some(place) } else { None };
            arg.part.root.coherence.expect(
                place,
                arg.access != Access::Read,
                arg.part.bytes() as f32 / arg.part.root.bytes().max(1) as f32,
            );
        }
        Ok(placement)
    }

    /// Places a brief task by where the tasks before it leave its data, and leaves any other to the policy.
    fn choose(&self, task: &Header, demand: Demand, places: &[Place]) -> Placement {
        let machine = &mut self.planning().planner.machine;
        // A link that cannot be measured counts as free, and the task then meets the cause.
        places
            .iter()
            .filter(|&&place| place != Place::CPU)
            .for_each(|&place| drop(self.link_in(machine, self.devices.at(place))));
        let sites = places.iter().map(|&place| self.site(machine, place)).filter(|&site| site < Sites::BITS as usize);
        let (sites, class) = (sites.fold(0, |sites, site| sites | 1 << site), machine.timings.class(&demand));
        machine.timings.refresh(class, &machine.sites, machine.now);
        if sites == 0 {
            return Placement::At(places[0], "a policy sees only 63 devices".into());
        }
        // Between devices of one kind, the timings of a small task differ by little but noise.
        let first = self.site(machine, places[0]);
        let is_small = task.request.target.is_some()
            && demand.estimate.operations > 0.0
            && machine.sites[first].guess(&demand) <= BRIEF;
        if self.scheduler.is_chosen || !is_small && machine.least_time((class, sites)) > BRIEF {
            return Placement::Planned(Box::new((demand, sites)));
        }
        // A chain waits for its own tasks wherever it goes, so it does not leave its device for another of the kind.
        let mut written = task.args.iter().filter(|arg| arg.access != Access::Read).map(|arg| &arg.part);
        let chain = written
            .find(|part| part.bytes() == part.root.bytes())
            .map(|part| part.root.coherence.expected_writer())
            .filter(|&place| {
                machine
                    .sites
                    .iter()
                    .enumerate()
                    .any(|(k, site)| site.place == place && machine.time_at((class, sites), k).is_some())
            });
        let is_rival = |place: Place| chain.is_some_and(|chain| place != chain && place.target() == chain.target());
        let options =
            (0..machine.sites.len()).filter(|&site| !is_rival(machine.sites[site].place)).filter_map(|site| {
                let place = machine.sites[site].place;
                let fetch = task.args.iter().map(|arg| {
                    let (coherence, bytes) = (&arg.part.root.coherence, arg.part.bytes());
                    let way = |from: Place| machine.link(from).seconds(bytes) + machine.link(place).seconds(bytes);
                    coherence.expected_source(place).map_or(0.0, way) / coherence.reuse().max(1.0)
                });
                Some((place, machine.time_at((class, sites), site)?, fetch.sum::<f64>()))
            });
        // Like devices share out what is queued for them.
        let least =
            places.iter().filter(|&&place| place != Place::CPU).map(|&place| self.devices.at(place).queue.len()).min();
        let queued = |place| {
            if place == Place::CPU { 0 } else { self.devices.at(place).queue.len().saturating_sub(least.unwrap_or(0)) }
        };
        let cost = |&(place, run, fetch): &(Place, f64, f64)| run * (1.0 + queued(place) as f64 / 64.0) + fetch;
        let (place, ..) = options.clone().min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there is a site");
        let reason = if self.recorder.is_some() { explain("the quickest", options).into() } else { "".into() };
        let site = self.site(machine, place);
        machine.timings.classes[class].cells[site].tried = machine.now;
        Placement::At(place, reason)
    }
}
