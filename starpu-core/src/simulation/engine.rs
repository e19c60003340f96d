//! The event loop of a simulation.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Graph, Outcome, Platform, Step};
use crate::data::region::Rect;
use crate::data::root::{Part, Root};
use crate::device::Device;
use crate::device::simulated::{self, Clocks, Held};
use crate::sched::{Demand, Job, Machine, Place, Planner, Policy, Site};
use crate::task::node::{Arg, Header, Work};
use crate::task::{Access, Codelet, Estimate, Mode, Model, Param};
use crate::{Error, Result, Stats};

static CODELET: Codelet =
    Codelet::plain("simulated", &[Param { name: "", mode: Mode::Read, on_host: false }; 32], |_, _| Ok(()));

struct Task {
    header: Header,
    demand: Demand,
    waits_for: usize,
    successors: Vec<usize>,
}

#[derive(Default)]
struct Worker {
    /// Tasks for which there is no memory yet, and how many have theirs.
    waiting: VecDeque<usize>,
    in_flight: usize,
    /// When its thread, and when its processor, is free.
    thread: f64,
    processor: f64,
}

struct Engine<'e> {
    platform: &'e Platform,
    graph: &'e Graph,
    tasks: Vec<Task>,
    workers: Vec<Worker>,
    devices: Vec<Arc<Device>>,
    clocks: Arc<Mutex<Clocks>>,
    /// By the bits of the time of its end, and the task: the worker, the seconds that it took, and its data.
    running: BTreeMap<(u64, usize), (usize, f64, Held)>,
    counts: Vec<u64>,
}

fn check(platform: &Platform, graph: &Graph) -> Result<()> {
    let is_positive = |value: f64| value > 0.0 && value.is_finite();
    let fits = |Step { kernel, data, .. }: &Step| {
        is_positive(kernel.on_cpu)
            && is_positive(kernel.on_device)
            && data.len() <= 32
            && data.iter().all(|data| data.0.0 < graph.sizes.len())
    };
    if platform.cpus + platform.devices.len() == 0
        || platform.devices.len() > Place::MAX_DEVICES
        || platform.cpus > 4096
    {
        Err(Error::invalid("a platform needs a worker, and has at most 4096 CPU workers and 63 devices"))
    } else if !(0.0..1.0).contains(&platform.noise)
        || !platform.devices.iter().all(|device| {
            [device.speed, device.link.bandwidth, device.slow_start.1].map(is_positive) == [true; 3]
                && device.link.latency >= 0.0
        })
    {
        Err(Error::invalid("speeds and bandwidths must be positive, latencies not negative, and the noise under 1"))
    } else if let Some(step) = graph.tasks.iter().find(|step| !fits(step)) {
        Err(Error::invalid(format_args!(
            "`{}` needs positive times, and at most 32 pieces of this graph's data",
            step.kernel.name
        )))
    } else {
        Ok(())
    }
}

/// The tasks, and their dependencies in order.
fn build(graph: &Graph) -> (Vec<Task>, Vec<(u64, u64)>) {
    // SAFETY: simulated devices never touch the bytes, and no handle leads to them. The address is only a name.
    let root = |(k, &bytes)| unsafe {
        Root::borrowed(std::ptr::without_provenance_mut::<u8>(k + 1), Rect::whole(bytes, 1), bytes)
    };
    let parts: Vec<_> = graph.sizes.iter().enumerate().map(|data| Part::whole(&root(data))).collect();
    // For each piece of data: its last writer, and the readers since.
    let (mut uses, mut tasks, mut edges) = (vec![(None, Vec::new()); parts.len()], Vec::<Task>::new(), Vec::new());
    for (at, Step { kernel, data, priority }) in graph.tasks.iter().enumerate() {
        let mut earlier = Vec::new();
        for &(data, writes) in data {
            let (writer, readers) = &mut uses[data.0];
            earlier.extend(*writer);
            if writes {
                earlier.append(readers);
                *writer = Some(at);
            } else {
                readers.push(at);
            }
        }
        earlier.retain(|&other| other != at);
        earlier.iter().for_each(|&other| tasks[other].successors.push(at));
        edges.extend(earlier.iter().map(|&other| (other as u64, at as u64)));
        let args = data
            .iter()
            .map(|&(data, writes)| Arg::new(&parts[data.0], if writes { Access::ReadWrite } else { Access::Read }));
        let header = Header { priority: *priority, ..Header::new(Work::Task(&CODELET), args.collect()) };
        let demand =
            Demand::new(Model { name: kernel.name, fingerprint: 0 }, Some(Estimate::of(kernel.operations)), &header);
        tasks.push(Task { header, demand, waits_for: earlier.len(), successors: Vec::new() });
    }
    (tasks, edges)
}

pub(super) fn run(platform: &Platform, graph: &Graph, policy: Box<dyn Policy>) -> Result<Outcome> {
    check(platform, graph)?;
    let (clocks, (tasks, edges), mut machine) = (Arc::default(), build(graph), Machine::default());
    let devices: Vec<_> = (0..)
        .zip(&platform.devices)
        .map(|(k, device)| simulated::device(k, device.memory, device.link, &clocks))
        .collect();
    machine.add_site(Site { place: Place::CPU, name: "cpu".into(), host_cores: None, link: None }, platform.cpus);
    for (device, described) in devices.iter().zip(&platform.devices) {
        machine.add_site(
            Site { place: device.place, name: device.to_string(), host_cores: None, link: Some(described.link) },
            1,
        );
    }
    let (workers, counts) = ((0..machine.workers()).map(|_| Worker::default()).collect(), vec![0; machine.sites.len()]);
    let mut engine = Engine { platform, graph, tasks, workers, devices, clocks, running: BTreeMap::new(), counts };
    let (sites, mut known) =
        (u64::MAX >> (64 - machine.sites.len()) & !u64::from(platform.cpus == 0), std::collections::HashSet::new());
    for (at, Task { header, demand, .. }) in engine.tasks.iter().enumerate() {
        machine.add_job(Job(at as u64), demand, sites, header);
        if platform.is_calibrated && known.insert((demand.model, demand.shape)) {
            (0..10 * machine.sites.len())
                .for_each(|sample| machine.record(demand, sample / 10, engine.typical_time(at, sample / 10)));
        }
    }
    machine.add_edges(&edges);
    let mut planner = Planner::new(machine, policy);
    (0..engine.tasks.len())
        .filter(|&at| engine.tasks[at].waits_for == 0)
        .for_each(|at| planner.make_ready(Job(at as u64)));
    loop {
        let mut started = Ok(());
        planner.assign(&mut |machine, job, worker| {
            engine.workers[worker].waiting.push_back(job.0 as usize);
            started = started.clone().and(engine.start_waiting(worker, machine.now));
        })?;
        started?;
        let Some(((end, at), (worker, seconds, held))) = engine.running.pop_first() else { break };
        drop(held);
        let machine = &mut planner.machine;
        machine.now = f64::from_bits(end);
        machine.record(&engine.tasks[at].demand, engine.site(worker), seconds);
        machine.finish(Job(at as u64));
        engine.workers[worker].in_flight -= 1;
        engine.start_waiting(worker, machine.now)?;
        for next in std::mem::take(&mut engine.tasks[at].successors) {
            engine.tasks[next].waits_for -= 1;
            if engine.tasks[next].waits_for == 0 {
                planner.make_ready(Job(next as u64));
            }
        }
    }
    let mut stats = Stats::default();
    engine.devices.iter().for_each(|device| device.add_to(&mut stats));
    stats.tasks[..2].copy_from_slice(&[engine.counts[0], engine.counts[1..].iter().sum()]);
    Ok(Outcome { seconds: planner.machine.now, tasks: engine.counts, stats })
}

impl Engine<'_> {
    fn site(&self, worker: usize) -> usize {
        (worker + 1).saturating_sub(self.platform.cpus)
    }

    fn typical_time(&self, task: usize, site: usize) -> f64 {
        let kernel = &self.graph.tasks[task].kernel;
        if site == 0 { kernel.on_cpu } else { kernel.on_device / self.platform.devices[site - 1].speed }
    }

    fn start_waiting(&mut self, worker: usize, now: f64) -> Result<()> {
        let site = self.site(worker);
        let device = site.checked_sub(1).map(|k| &self.devices[k]);
        while let Some(&at) = self.workers[worker].waiting.front() {
            let (task, Worker { thread, in_flight, .. }) = (&self.tasks[at].header, &self.workers[worker]);
            let Some((held, thread, arrival)) = simulated::stage(device, task, &self.clocks, now.max(*thread))? else {
                return if *in_flight > 0 {
                    Ok(())
                } else {
                    Err(simulated::too_small(device.expect("the host has room"), task))
                };
            };
            // A task's luck is its own, so every policy meets the same.
            let luck = BuildHasherDefault::<DefaultHasher>::new().hash_one(at) as f64 / u64::MAX as f64;
            let slowness = site
                .checked_sub(1)
                .map(|k| self.platform.devices[k].slow_start)
                .filter(|slow| self.counts[site] < slow.0);
            let seconds = self.typical_time(at, site)
                * (1.0 + self.platform.noise * (2.0 * luck - 1.0))
                * slowness.map_or(1.0, |slow| slow.1);
            let state = &mut self.workers[worker];
            (state.thread, state.processor, state.in_flight) =
                (thread, state.processor.max(arrival) + seconds, state.in_flight + 1);
            state.waiting.pop_front();
            self.running.insert((state.processor.to_bits(), at), (worker, seconds, held));
            self.counts[site] += 1;
        }
        Ok(())
    }
}
