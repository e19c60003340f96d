//! Workers: the CPU's in `cpu`, and one thread for each device.
//!
//! A device's `driver` thread takes ready tasks from its `queue`, finds them room in its `memory`, and enqueues
//! copies and kernels on its `streams` through a `backend`, many tasks ahead of their completion.

mod backend;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod driver;
mod geometry;
#[cfg(feature = "opencl")]
mod images;
mod launcher;
mod memory;
pub mod native;
#[cfg(feature = "opencl")]
mod opencl;
mod program;
mod queue;
pub(crate) mod simulated;
mod stage;
mod status;
mod stopwatch;
mod streams;
mod tuning;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use backend::DeviceInfo;
pub(crate) use backend::Span;
use backend::{Backend, DOWNLOAD, Extent, STREAMS, Stream};
pub(crate) use driver::POLL_ON_A_SPARE_CORE;
pub use geometry::Shape;
pub use launcher::Launcher;
pub(crate) use memory::{InUse, Replica};
pub use program::{DeviceCode, Kernel, KernelArg, Needs, Program};

pub(crate) use tuning::Tuner;
pub use tuning::Tuning;

use crate::config::count_variable;
use crate::data::region::Rect;
use crate::runtime::Shared;
use crate::sched::Place;
use crate::task::node::Header;
use crate::task::{Codelet, Mode};
use crate::trace::Recorder;
use crate::{Error, Result, Stats, Target};

/// What a back end found, or why it found nothing.
type Found = Result<Vec<(DeviceInfo, Box<dyn Backend>)>, String>;

/// The devices of each target, opened at first need.
#[derive(Default)]
pub(crate) struct Devices([OnceLock<Result<Vec<Arc<Device>>, String>>; 4]);

pub(crate) struct Device {
    pub place: Place,
    pub info: DeviceInfo,
    pub backend: Box<dyn Backend>,
    pub queue: queue::Queue,
    memory: memory::Memory,
    lost: OnceLock<Error>,
    /// The addresses of the programs that it could not build.
    unbuilt: parking_lot::Mutex<std::collections::HashSet<usize>>,
    counts: Counts,
    tuner: Tuner,
    recorder: Option<Arc<Recorder>>,
}

#[derive(Default)]
struct Counts {
    tasks: AtomicU64,
    from_host: AtomicU64,
    to_host: AtomicU64,
    from_peers: AtomicU64,
    evictions: AtomicU64,
}

fn add(count: &AtomicU64, more: usize) {
    count.fetch_add(more as u64, Ordering::Relaxed);
}

impl Devices {
    /// The devices of `target`, or why there are none.
    pub fn of(&self, shared: &Arc<Shared>, target: Target) -> Result<&[Arc<Device>], &str> {
        self.0[target as usize].get_or_init(|| self.open(shared, target)).as_deref().map_err(String::as_str)
    }

    fn open(&self, shared: &Arc<Shared>, target: Target) -> Result<Vec<Arc<Device>>, String> {
        let most = shared.config.counts[target as usize].min(Place::MAX_DEVICES);
        let found: Found = match target {
            Target::Cpu => Err("the CPU's workers are not devices".to_owned()),
            _ if most == 0 => Err(format!("{} is 0", count_variable(target))),
            #[cfg(feature = "cuda")]
            Target::Cuda => cuda::discover(most, shared.config.cublas),
            #[cfg(feature = "opencl")]
            Target::OpenCl | Target::Fpga => {
                let in_cuda =
                    |bus| self.of(shared, Target::Cuda).is_ok_and(|all| all.iter().any(|d| d.info.bus == Some(bus)));
                opencl::discover(&shared.config, target, most, in_cuda)
            }
            #[cfg(not(all(feature = "cuda", feature = "opencl")))]
            _ => Err(format!("starpu was built without the feature for {target}")),
        };
        let start = |(index, (mut info, backend)): (usize, (DeviceInfo, _))| {
            info.memory = info.memory.min(shared.config.memory_limits[target as usize].unwrap_or(usize::MAX));
            let device = Device::new(
                Place::new(target, index),
                info,
                backend,
                shared.config.home.as_ref(),
                shared.recorder.clone(),
            );
            let theirs = Arc::clone(&device);
            let started = shared.spawn(format!("starpu-{target}{index}"), move |shared| driver::run(shared, &theirs));
            started.map(|()| device)
        };
        // A device whose thread did not start is left out, with those after it, so that indices stay dense.
        let devices: Vec<_> = found?.into_iter().enumerate().map(start).map_while(Result::ok).collect();
        if devices.is_empty() { Err(format!("no thread could be started for {target}")) } else { Ok(devices) }
    }

    pub fn at(&self, place: Place) -> &Arc<Device> {
        let devices = self.0[place.target() as usize].get().and_then(|found| found.as_ref().ok());
        &devices.expect("a place names an open device")[place.index()]
    }

    pub fn opened(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.0.iter().filter_map(|found| found.get()?.as_ref().ok()).flatten()
    }

    pub fn are_all_tried(&self, targets: &[Target]) -> bool {
        targets.iter().all(|&target| self.0[target as usize].get().is_some())
    }

    pub fn has_busy_gpu(&self) -> bool {
        self.opened().any(|device| !device.info.is_cpu && device.queue.len() > 0)
    }

    pub fn is_idle(&self) -> bool {
        self.opened().all(|device| device.queue.len() == 0)
    }
}

/// Whether a task may be enqueued behind its predecessors on the same device, before they complete.
pub(crate) fn may_follow(codelet: &Codelet) -> bool {
    codelet.device.is_some_and(|code| code.always_ends)
        && codelet.params.iter().all(|param| !param.on_host && !matches!(param.mode, Mode::Commute | Mode::Write))
}

impl Device {
    fn new(
        place: Place,
        info: DeviceInfo,
        backend: Box<dyn Backend>,
        home: Option<&PathBuf>,
        recorder: Option<Arc<Recorder>>,
    ) -> Arc<Self> {
        let ((queue, memory, lost, unbuilt, counts), tuner) =
            (Default::default(), Tuner::new(format!("{} {}", info.target, info.name), home));
        Arc::new(Self { place, info, backend, queue, memory, lost, unbuilt, counts, tuner, recorder })
    }

    /// Whether the device can run the task, or what it lacks.
    pub fn accepts(&self, task: &Header) -> Result<(), String> {
        if let Some(cause) = self.lost() {
            return Err(format!("is retired ({cause})"));
        }
        let codelet = task.codelet();
        self.info.has.provide(&codelet.device.expect("built for this target").needs)?;
        let mut total = 0usize;
        for (k, (arg, param)) in task.args.iter().zip(codelet.params).enumerate() {
            let same =
                |other: &crate::task::node::Arg| other.part.overlaps(&arg.part) && other.part.rect == arg.part.rect;
            let bytes = memory::rounded(arg.part.bytes());
            if bytes > self.info.largest_allocation {
                return Err(format!(
                    "allocates at most {} bytes, and `{}` has {bytes}",
                    self.info.largest_allocation, param.name
                ));
            } else if !stage::is_streamed(task, k) && !task.args[..k].iter().any(same) {
                total = total.saturating_add(bytes);
            }
        }
        if total > self.info.memory {
            return Err(format!("has {} bytes of memory, and the task needs {total}", self.info.memory));
        }
        Ok(())
    }

    /// Returns how long building the program took.
    fn prepare(&self, program: &'static Program) -> Result<std::time::Duration> {
        self.backend
            .prepare(program)
            .inspect_err(|_| _ = self.unbuilt.lock().insert(std::ptr::from_ref(program).addr()))
    }

    /// Whether building the codelet here has failed, so that only a task with nowhere else to go should try again.
    pub fn failed_to_build(&self, codelet: &Codelet) -> bool {
        codelet.program.is_some_and(|program| self.unbuilt.lock().contains(&std::ptr::from_ref(program).addr()))
    }

    /// Why the device was retired, if it was.
    pub fn lost(&self) -> Option<&Error> {
        self.lost.get()
    }

    pub fn can_copy_from(&self, other: &Self) -> bool {
        self.backend.can_copy_from(&*other.backend)
    }

    /// Waits until nothing is in flight. A device that twice cannot do that is lost.
    pub fn quiesce(&self) -> Result<()> {
        let drain = || (0..STREAMS).try_for_each(|stream| self.backend.synchronize(stream));
        if self.lost().is_none()
            && let Err(cause) = drain().or_else(|_| drain())
        {
            self.retire(&cause);
        }
        self.lost().cloned().map_or(Ok(()), Err)
    }

    fn retire(&self, cause: &Error) {
        self.lost.get_or_init(|| cause.context(format_args!("{self} was lost")));
    }

    /// Copies a rectangle of elements of `element` bytes.
    ///
    /// # Safety
    /// As [`Backend::copy`].
    unsafe fn copy(&self, stream: Stream, from: Span, to: Span, rect: &Rect, element: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        for_each_extent([from, to], rect, element, |[from, to], extent| unsafe {
            self.backend.copy(stream, from, to, extent)
        })
    }

    /// # Safety
    /// As [`Backend::zero`].
    unsafe fn zero(&self, stream: Stream, to: Span, rect: &Rect, element: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        for_each_extent([to], rect, element, |[to], extent| unsafe { self.backend.zero(stream, to, extent) })
    }

    /// Copies rectangles of replicas to the host, and waits. The caller has marked them as in transit.
    pub fn download<'a>(jobs: impl Iterator<Item = (&'a Replica, Rect, Span)> + Clone) -> Result<()> {
        let started = std::time::Instant::now();
        let enqueued = jobs.clone().try_for_each(|(replica, rect, to)| {
            // SAFETY: the replica is in use and its writer has completed. Nobody touches the host's copy in transit.
            unsafe { replica.device.copy(DOWNLOAD, replica.span(&rect), to, &rect, replica.element) }
        });
        let result =
            enqueued.and_then(|()| jobs.clone().try_for_each(|job| job.0.device.backend.synchronize(DOWNLOAD)));
        if let Some((first, ..)) = jobs.clone().next() {
            first.device.note_transfer(false, jobs.clone().map(|job| job.1.area() * first.element).sum(), started);
        }
        for (replica, rect, _) in jobs {
            match result {
                Ok(()) => add(&replica.device.counts.to_host, rect.area() * replica.element),
                Err(_) => drop(replica.device.quiesce()),
            }
        }
        result
    }

    pub fn add_to(&self, stats: &mut Stats) {
        let Counts { tasks, from_host, to_host, from_peers, evictions } = &self.counts;
        let [tasks, from_host, to_host, from_peers, evictions] =
            [tasks, from_host, to_host, from_peers, evictions].map(|count| count.load(Ordering::Relaxed));
        let (here, host) = (self.place.target() as usize, Target::Cpu as usize);
        stats.tasks[here] += tasks;
        stats.bytes_in[here] += from_host + from_peers;
        stats.bytes_out[here] += to_host + from_peers;
        stats.bytes_in[host] += to_host;
        stats.bytes_out[host] += from_host;
        stats.evictions += evictions;
    }
}

/// Expresses a rectangle as the fewest extents that drivers take: one, unless a pitch needs more than 31 bits.
fn for_each_extent<const N: usize>(
    ends: [Span; N],
    rect: &Rect,
    element: usize,
    mut each: impl FnMut([Span; N], Extent) -> Result<()>,
) -> Result<()> {
    let (bytes, runs) = (rect.rows * element, rect.cols);
    if bytes == 0 || runs == 0 {
        Ok(())
    } else if runs == 1 || ends.iter().all(|end| end.pitch == bytes) {
        each(ends, Extent { bytes: bytes * runs, runs: 1 })
    } else if ends.iter().all(|end| i32::try_from(end.pitch).is_ok()) {
        each(ends, Extent { bytes, runs })
    } else {
        let run = |k: usize| ends.map(|end| Span { offset: end.offset + k * end.pitch, ..end });
        (0..runs).try_for_each(|k| each(run(k), Extent { bytes, runs: 1 }))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} device {} ({})", self.place.target(), self.place.index(), self.info.name)
    }
}

/// The devices that opened. If none did, the first reason, or `none` if there was nothing to open.
fn usable(opened: impl Iterator<Item = Result<(DeviceInfo, Box<dyn Backend>)>>, none: &str) -> Found {
    let (devices, failures): (Vec<_>, Vec<_>) = opened.partition(Result::is_ok);
    match failures.into_iter().find_map(Result::err) {
        _ if !devices.is_empty() => Ok(devices.into_iter().flatten().collect()),
        Some(error) => Err(error.to_string()),
        None => Err(none.to_owned()),
    }
}
