//! The trait of a scheduling policy, and the policies that StarPU's users know.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::lookahead::Lookahead;
use super::machine::{Job, Machine, Sites};
use crate::data::region::Rect;
use crate::{Error, Result};

/// Decides which worker runs which task. [`Builder::policy`](crate::Builder::policy) installs one.
///
/// No policy changes a result. One that panics, hands out a job wrongly, or leaves all workers idle while it holds a
/// job, is replaced by `eager`, and `wait_all` says so. Its methods run under a lock, and must not call the runtime.
///
/// ```
/// # extern crate starpu_core as starpu;
/// use starpu::policy::{Job, Machine, Policy};
///
/// /// Runs the longest job first.
/// struct Longest(Vec<Job>);
///
/// impl Policy for Longest {
///     fn push(&mut self, job: Job, _: &Machine) {
///         self.0.push(job);
///     }
///
///     fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
///         let times = self.0.iter().enumerate().filter_map(|(k, &job)| Some((k, machine.time(job, worker)?)));
///         let (longest, _) = times.max_by(|a, b| a.1.total_cmp(&b.1))?;
///         Some(self.0.swap_remove(longest))
///     }
/// }
///
/// let rt = starpu::Runtime::builder().policy(Longest(Vec::new())).build()?;
/// let x = rt.variable(1);
/// rt.submit(starpu::Task::closure(starpu::Mut(&x), |x| *x += 1))?;
/// assert_eq!(*x.read()?, 2);
/// # Ok::<(), starpu::Error>(())
/// ```
pub trait Policy: Send + 'static {
    /// Takes a job that has become ready.
    fn push(&mut self, job: Job, machine: &Machine);

    /// Gives a job to a worker that has room for one. After `None` it is asked again when anything changes.
    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job>;
}

impl Policy for Box<dyn Policy> {
    fn push(&mut self, job: Job, machine: &Machine) {
        (**self).push(job, machine);
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        (**self).pop(worker, machine)
    }
}

/// The names of the policies that are built in. The first is the default.
pub const NAMES: [&str; 6] = ["lookahead", "eager", "prio", "lws", "dmda", "dmdas"];

/// A built-in policy.
///
/// # Errors
/// If the name is not one of [`NAMES`].
pub fn named(name: &str) -> Result<Box<dyn Policy>> {
    Ok(match name {
        "lookahead" => Box::new(Lookahead::default()),
        "eager" => Box::new(Queue::eager()),
        "prio" => Box::new(Queue::default()),
        "lws" => Box::new(Stealing::default()),
        "dmda" | "dmdas" => Box::new(EarliestEnd { is_sorted: name == "dmdas", ..EarliestEnd::default() }),
        _ => return Err(Error::invalid(format_args!("`{name}` is not a policy: use one of {}", NAMES.join(", ")))),
    })
}

/// A job's priority, and then the number of its arrival.
type Turn = (Reverse<i32>, u64);

/// One queue for all workers, by priority and then by arrival.
#[derive(Default)]
pub(super) struct Queue {
    /// Whether a priority counts only by whether it is above 0.
    is_coarse: bool,
    arrivals: u64,
    /// Apart by where they can run, so that no worker looks through what it cannot take.
    jobs: BTreeMap<Sites, BTreeSet<(Reverse<i32>, u64, Job)>>,
}

impl Queue {
    pub fn eager() -> Self {
        Self { is_coarse: true, ..Self::default() }
    }
}

impl Policy for Queue {
    fn push(&mut self, job: Job, machine: &Machine) {
        let priority = if self.is_coarse { machine.priority(job).clamp(0, 1) } else { machine.priority(job) };
        self.arrivals += 1;
        self.jobs.entry(machine.jobs[&job].group.1).or_default().insert((Reverse(priority), self.arrivals, job));
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        let fitting = self
            .jobs
            .iter_mut()
            .filter(|(sites, jobs)| *sites >> machine.workers[worker].site & 1 != 0 && !jobs.is_empty());
        Some(fitting.min_by_key(|(_, jobs)| jobs.first().copied())?.1.pop_first()?.2)
    }
}

/// A job goes to the worker that released it, and an idle worker steals from its nearest neighbours.
#[derive(Default)]
struct Stealing(BTreeMap<usize, Queue>);

impl Policy for Stealing {
    fn push(&mut self, job: Job, machine: &Machine) {
        self.0.entry(machine.latest).or_default().push(job, machine);
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        let onwards = self.0.range_mut(worker..).find_map(|(_, queue)| queue.pop(worker, machine));
        onwards.or_else(|| self.0.range_mut(..worker).find_map(|(_, queue)| queue.pop(worker, machine)))
    }
}

/// Jobs in their order, each with its seconds.
type TimedJobs = BTreeMap<Turn, (Job, f64)>;

/// A job goes at once to the worker with the least `end + transfer`.
#[derive(Default)]
struct EarliestEnd {
    is_sorted: bool,
    arrivals: u64,
    /// By worker: its jobs, and the sum of their seconds.
    queues: Vec<(TimedJobs, f64)>,
    /// The parts that queued jobs will bring to each site, and for how many.
    expected: HashMap<(usize, Rect, usize), usize>,
}

impl EarliestEnd {
    fn parts(job: Job, worker: usize, machine: &Machine) -> impl Iterator<Item = (usize, Rect, usize)> {
        let site = machine.workers[worker].site;
        machine.jobs[&job].data.iter().map(move |part| (Arc::as_ptr(&part.root).addr(), part.rect, site))
    }
}

impl Policy for EarliestEnd {
    fn push(&mut self, job: Job, machine: &Machine) {
        self.queues.resize_with(machine.workers(), Default::default);
        let mut transfers = vec![None; machine.sites.len()];
        let costs = (0..machine.workers()).filter_map(|worker| {
            let (time, site) = (machine.time(job, worker)?, machine.workers[worker].site);
            let absent = Self::parts(job, worker, machine)
                .zip(&machine.jobs[&job].data)
                .filter(|(key, _)| !self.expected.contains_key(key));
            let transfer: f64 =
                *transfers[site].get_or_insert_with(|| absent.map(|(_, part)| machine.fetch(part, site)).sum());
            let end = (machine.free_at(worker) + self.queues[worker].1).max(machine.now() + transfer) + time;
            Some((end + transfer, worker, time))
        });
        let (_, worker, time) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("some worker can run it");
        Self::parts(job, worker, machine).for_each(|key| *self.expected.entry(key).or_default() += 1);
        self.arrivals += 1;
        self.queues[worker]
            .0
            .insert((Reverse(if self.is_sorted { machine.priority(job) } else { 0 }), self.arrivals), (job, time));
        self.queues[worker].1 += time;
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        let (jobs, load) = self.queues.get_mut(worker)?;
        // Within the highest priority, `dmdas` takes the job whose data is nearest.
        let top = jobs.keys().next()?.0;
        let equals = jobs.iter().take_while(|(key, _)| key.0 == top).take(if self.is_sorted { 64 } else { 1 });
        let (&key, _) =
            equals.map(|(key, (job, _))| (key, machine.transfer(*job, worker))).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let (job, time) = jobs.remove(&key)?;
        *load -= time;
        for key in Self::parts(job, worker, machine) {
            *self.expected.entry(key).or_default() -= 1;
            if self.expected[&key] == 0 {
                self.expected.remove(&key);
            }
        }
        Some(job)
    }
}
