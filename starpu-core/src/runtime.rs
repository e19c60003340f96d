//! The runtime, and the state that its threads share.

use std::alloc::Layout;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::config::Config;
use crate::data::region::Rect;
use crate::data::root::Root;
use crate::data::{Registered, register};
use crate::device::cpu::{Counters, run_worker};
use crate::device::{Device, DeviceInfo, Devices, Tuner};
use crate::sched::queues::Queues;
use crate::sched::signal::Signal;
use crate::sched::{Link, Policy, Scheduler};
use crate::task::commute::Exclusion;
use crate::task::failure::Failures;
use crate::task::graph::Graph;
use crate::task::throttle::Throttle;
use crate::task::wait::InsideTask;
use crate::trace::{Record, Recorder, summarize_links};
use crate::{
    Builder, Handle, MatrixHandle, Plain, Register, Result, Stats, Target, Task, TaskId, VariableHandle, VectorHandle,
};

/// Generated code keeps its arrays on the stack, and so may a user's.
const STACK: usize = 16 << 20;

/// Runs tasks on this machine's cores and devices. The result is that of running them in submission order.
///
/// Dropping it finishes the tasks that can run, brings data home and joins its threads. Handles stay readable.
///
/// ```
/// # use starpu_core::{Mut, Runtime, Task};
/// let rt = Runtime::new()?;
/// let x = rt.variable(1);
/// rt.submit(Task::closure(Mut(&x), |x| *x += 2))?;
/// rt.submit(Task::closure(Mut(&x), |x| *x *= 10))?; // runs second, since both write x
/// assert_eq!(*x.read()?, 30);
/// # Ok::<(), starpu_core::Error>(())
/// ```
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    /// False in the one that a callback is lent.
    owns_workers: bool,
}

pub(crate) struct Shared {
    /// Tells this runtime's task ids from all others, also from those of a runtime that had this address before.
    pub id: u64,
    pub config: Config,
    stopped: AtomicBool,
    pub counters: Box<[CachePadded<Counters>]>,
    pub graph: CachePadded<Mutex<Graph>>,
    /// Tasks added to the graph. Written under its lock.
    pub submitted: CachePadded<AtomicU64>,
    pub finished_elsewhere: CachePadded<AtomicU64>,
    pub throttle: CachePadded<Throttle>,
    /// The program's threads that are waiting, for whose sake workers do not linger.
    pub waiting: CachePadded<AtomicU64>,
    /// Those of them that would stand in for a worker, if one were asleep.
    pub unseated: CachePadded<AtomicU64>,
    pub progress: CachePadded<Signal>,
    pub queues: Queues,
    pub exclusion: Mutex<Exclusion>,
    pub failures: Mutex<Failures>,
    pub devices: Devices,
    pub tuner: Tuner,
    pub scheduler: Scheduler,
    pub recorder: Option<Arc<Recorder>>,
    epoch: Instant,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Runtime {
    /// Starts a runtime with the settings of the `STARPU_*` variables. Devices are opened when a task first needs one.
    ///
    /// # Errors
    /// If a variable has a bad value, or the workers cannot be started.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Sets up a runtime in code.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn start(config: Config, policy: Option<Box<dyn Policy>>) -> Result<Self> {
        let epoch = Instant::now();
        let (queues, locals) = Queues::new(config.cpus);
        let shared = Arc::new(Shared {
            id: RandomState::new().hash_one(()),
            stopped: AtomicBool::new(false),
            counters: locals.iter().map(|_| CachePadded::default()).collect(),
            tuner: Tuner::new(format!("{} x {}", Config::core_name(), config.cpus), config.home.as_ref()),
            scheduler: Scheduler::new(&config, policy),
            recorder: Recorder::new(&config, epoch)?.map(Arc::new),
            epoch,
            config,
            graph: CachePadded::default(),
            submitted: CachePadded::default(),
            finished_elsewhere: CachePadded::default(),
            throttle: CachePadded::default(),
            waiting: CachePadded::default(),
            unseated: CachePadded::default(),
            progress: CachePadded::default(),
            queues,
            exclusion: Mutex::default(),
            failures: Mutex::default(),
            devices: Devices::default(),
            threads: Mutex::default(),
        });
        let runtime = Self { shared, owns_workers: true };
        for (index, local) in locals.into_iter().enumerate() {
            runtime.shared.spawn(format!("starpu-cpu{index}"), move |shared| run_worker(shared, index, &local))?;
        }
        Ok(runtime)
    }

    pub(crate) fn borrowed(shared: &Arc<Shared>) -> Self {
        Self { shared: Arc::clone(shared), owns_workers: false }
    }

    /// Takes over a `Vec`, a [`Matrix`](crate::Matrix) or a [`Csr`](crate::Csr), with no copy.
    pub fn register<D: Register<'static>>(&self, data: D) -> Handle<'static, D::Kind> {
        register(&self.shared, data.into_parts())
    }

    /// Takes over a single value.
    pub fn variable<T: Send + Sync + 'static>(&self, value: T) -> VariableHandle<'static, T> {
        // The spare capacity keeps two small variables off one cache line.
        let mut cell = Vec::with_capacity((128 / size_of::<T>().max(1)).max(1));
        cell.push(value);
        register(&self.shared, Registered::dense(Root::owned(cell, Rect::whole(1, 1), 1)))
    }

    /// A vector that reads as zeros, and takes memory only where it is used.
    pub fn temporary<T: Plain>(&self, length: usize) -> VectorHandle<'static, T> {
        register(&self.shared, Registered::dense(Root::temporary(Rect::whole(length, 1), Layout::new::<T>())))
    }

    /// A matrix that reads as zeros, and takes memory only where it is used.
    ///
    /// # Panics
    /// If the number of elements overflows `usize`.
    pub fn temporary_matrix<T: Plain>(&self, rows: usize, cols: usize) -> MatrixHandle<'static, T> {
        assert!(rows.checked_mul(cols).is_some(), "a {rows} x {cols} matrix does not fit in memory");
        register(&self.shared, Registered::dense(Root::temporary(Rect::whole(rows, cols), Layout::new::<T>())))
    }

    /// Adds a task, to run after the earlier tasks and guards that it conflicts with.
    ///
    /// It may wait for a backlog to shrink, and may run a tiny compiled task at once.
    ///
    /// # Errors
    /// If no worker can run the task, a written argument overlaps another, or a handle is another runtime's. The
    /// task's own failure comes from [`wait_all`](Self::wait_all), or from reading what it writes.
    #[inline]
    pub fn submit(&self, task: Task<'_>) -> Result<TaskId> {
        self.shared.submit(task)
    }

    /// Waits until no task is pending.
    ///
    /// # Errors
    /// The earliest submitted failure since the last call. Also if the wait could never end, or inside a task.
    pub fn wait_all(&self) -> Result<()> {
        self.shared.drain()?;
        self.shared.failures.lock().take_earliest()
    }

    /// Waits for one task.
    ///
    /// # Errors
    /// The cause, if it failed or was cancelled. Also if the wait could never end, or inside a task.
    pub fn wait(&self, task: &TaskId) -> Result<()> {
        self.shared.wait_for_task(task)
    }

    /// Counts of what has been done so far.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        let on_workers: u64 = self.shared.counters.iter().map(|counters| counters.ran.load(Ordering::Acquire)).sum();
        stats.tasks[Target::Cpu as usize] = on_workers + self.shared.graph.lock().ran_inline;
        self.shared.devices.opened().for_each(|device| device.add_to(&mut stats));
        stats
    }

    /// The number of CPU workers.
    pub fn cpus(&self) -> usize {
        self.shared.config.cpus
    }

    /// The devices of one kind, which this opens.
    ///
    /// # Errors
    /// Why there are none.
    pub fn devices(&self, target: Target) -> Result<Vec<DeviceInfo>> {
        Ok(self.opened(target)?.iter().map(|device| device.info.clone()).collect())
    }

    pub(crate) fn opened(&self, target: Target) -> Result<&[Arc<Device>]> {
        self.shared.devices.of(&self.shared, target).map_err(|why| crate::Error::new(crate::ErrorKind::NoWorker, why))
    }

    /// The link of each of those devices, as it is stored or else as it measures now.
    ///
    /// # Errors
    /// Why there are none, or why one cannot copy.
    pub fn links(&self, target: Target) -> Result<Vec<Link>> {
        self.opened(target)?.iter().map(|device| self.shared.link(device)).collect()
    }

    /// A record of each task that has run since the last call, in the order in which they ended. It is empty unless
    /// [`Builder::profiling`] is on.
    ///
    /// ```
    /// # use starpu_core::{Runtime, Task};
    /// let rt = Runtime::builder().profiling(true).build()?;
    /// let id = rt.submit(Task::closure((), |()| {}))?;
    /// rt.wait_all()?;
    /// let record = &rt.take_profile()[0];
    /// assert!(record.id == id && record.submitted <= record.started && record.started <= record.ended);
    /// # Ok::<(), starpu_core::Error>(())
    /// ```
    pub fn take_profile(&self) -> Vec<Record> {
        self.shared.recorder.as_ref().map(|recorder| recorder.take_profile()).unwrap_or_default()
    }
}

impl Shared {
    /// Starts a thread that is joined when the runtime stops.
    pub fn spawn(self: &Arc<Self>, name: String, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> Result<()> {
        let shared = Arc::clone(self);
        let thread = thread::Builder::new().name(name).stack_size(STACK).spawn(move || work(&shared));
        self.threads.lock().push(thread.map_err(|error| crate::Error::from(error).context("cannot start a worker"))?);
        Ok(())
    }

    /// The time since the start.
    #[inline]
    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    /// Whether a thread can poll without holding up a CPU task.
    pub fn has_spare_core(&self) -> bool {
        self.queues.sleep.idle() >= self.config.cpus.min(2)
    }

    pub fn finished(&self) -> u64 {
        let on_workers: u64 = self.counters.iter().map(|counters| counters.finished.load(Ordering::Acquire)).sum();
        on_workers + self.finished_elsewhere.load(Ordering::Acquire)
    }

    /// Tasks submitted and not finished. It errs on the high side.
    pub fn pending(&self) -> u64 {
        let finished = self.finished();
        self.submitted.load(Ordering::Acquire) - finished
    }

    fn stop(self: &Arc<Self>) {
        if self.drain().is_err() {
            self.finish_or_cancel(|_| true);
        }
        self.stopped.store(true, Ordering::Release);
        self.queues.sleep.wake_up_to(usize::MAX);
        self.devices.opened().for_each(|device| device.queue.close());
        let threads = std::mem::take(&mut *self.threads.lock());
        for thread in threads {
            // Tasks' panics are caught, and any other has been printed.
            let _ = thread.join();
        }
        self.scheduler.save();
        self.recorder.iter().for_each(|recorder| recorder.finish(self.config.cpus));
        self.config.bus_stats.then(|| summarize_links(&self.devices));
        if let Some(failure) = self.failures.lock().unseen() {
            eprintln!("starpu: the runtime ended with a failure that nobody collected: {failure}");
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.owns_workers && InsideTask::now() {
            // A task held the last reference. It cannot wait for itself, so another thread does.
            let shared = Arc::clone(&self.shared);
            let _ = thread::Builder::new().spawn(move || shared.stop());
        } else if self.owns_workers {
            self.shared.stop();
        }
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("cpus", &self.cpus()).finish_non_exhaustive()
    }
}
