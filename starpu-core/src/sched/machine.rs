//! What a policy knows: the workers, the pending tasks, and predictions. It is the same in real and simulated time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Place;
use super::site::{Link, Site};
use super::timings::{ClassId, Demand, Timings};
use crate::Target;
use crate::data::coherence::Intent;
use crate::data::root::Part;
use crate::task::node::Header;

/// A device takes this many tasks ahead, so that their copies overlap its kernels.
const DEPTH: usize = 3;
/// It takes more, up to a batch, while they would all end within this many seconds.
const HORIZON: f64 = 5e-4;
/// The dependencies that are kept for ranking. Older ones are dropped.
const MOST_EDGES: usize = 1 << 20;

/// A pending task. An earlier submission compares as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job(pub(crate) u64);

/// A bit for each site that can run a task.
pub(crate) type Sites = u64;

/// Jobs that are predicted alike, and can run at the same sites.
pub(super) type Group = (ClassId, Sites);

pub(super) struct Facts {
    pub group: Group,
    priority: i32,
    /// The arguments whose contents it needs.
    pub data: SmallVec<Arc<Part>, 4>,
    /// The seconds of the longest chain of tasks that waits for it.
    tail: f64,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Waiting,
    Ready,
    Started(usize),
}

pub(super) struct Worker {
    pub site: usize,
    /// Each with its predicted seconds, and whether those have been measured.
    pub jobs: VecDeque<(Job, f64, bool)>,
    until: f64,
}

/// The workers and the pending tasks, as a [`Policy`](super::Policy) sees them. Times are in seconds.
///
/// Workers are numbered from 0, the CPU's first. The methods panic on a job that has finished.
#[derive(Default)]
pub struct Machine {
    pub(crate) now: f64,
    pub(crate) sites: Vec<Site>,
    pub(super) workers: Vec<Worker>,
    pub(super) jobs: HashMap<Job, Facts>,
    pub(crate) timings: Timings,
    /// How many jobs of each group have not started.
    pub(super) backlog: BTreeMap<Group, usize>,
    /// Jobs that are ready or have started.
    pub(super) active: usize,
    /// Whether idle CPU workers join a task's parallel loops.
    pub(crate) shares_loops: bool,
    /// The worker that finished a job last.
    pub(super) latest: usize,
    /// Dependencies in the order of submission, also through nodes that are no jobs.
    edges: Vec<(u64, u64)>,
    /// The edges, the surprises and the time when the jobs were last ranked, and how often that has been.
    ranked: (usize, u64, f64),
    pub(super) rankings: u64,
}

impl Machine {
    /// The time since the runtime started.
    pub fn now(&self) -> f64 {
        self.now
    }

    /// The number of workers. It grows when devices are opened.
    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    /// A worker's kind.
    pub fn target(&self, worker: usize) -> Target {
        self.sites[self.workers[worker].site].place.target()
    }

    /// When a worker should be done with what it has been given. One that is late is taken to be as late again.
    pub fn free_at(&self, worker: usize) -> f64 {
        let Worker { jobs, until, .. } = &self.workers[worker];
        if jobs.is_empty() { self.now } else { self.now + (until - self.now).abs() }
    }

    /// The name of a job's model, which is its codelet's unless that gives another.
    pub fn name(&self, job: Job) -> &'static str {
        self.timings.classes[self.jobs[&job].group.0].demand.model.name
    }

    /// What [`Task::priority`](crate::Task::priority) set.
    pub fn priority(&self, job: Job) -> i32 {
        self.jobs[&job].priority
    }

    /// The longest chain of known tasks that starts with this one, each on its fastest worker.
    pub fn critical_path(&self, job: Job) -> f64 {
        self.jobs[&job].tail + self.least_time(self.jobs[&job].group)
    }

    /// How long a worker should take over a job, or `None` if it cannot run that.
    pub fn time(&self, job: Job, worker: usize) -> Option<f64> {
        self.time_at(self.jobs[&job].group, self.workers[worker].site)
    }

    /// How long it should take to bring a job's data to a worker.
    pub fn transfer(&self, job: Job, worker: usize) -> f64 {
        self.jobs[&job].data.iter().map(|part| self.fetch(part, self.workers[worker].site)).sum()
    }

    pub(super) fn time_at(&self, (class, sites): Group, site: usize) -> Option<f64> {
        let class = &self.timings.classes[class];
        let seconds = class.cells.get(site).filter(|_| sites >> site & 1 != 0)?.seconds;
        let cores = if site == 0 && self.shares_loops && class.demand.estimate.is_parallel() {
            self.workers_at(0) / self.active.max(1)
        } else {
            1
        };
        Some(seconds / cores.max(1) as f64)
    }

    pub(super) fn workers_at(&self, site: usize) -> usize {
        if site == 0 { self.workers.len() + 1 - self.sites.len() } else { 1 }
    }

    pub(super) fn least_time(&self, group: Group) -> f64 {
        (0..self.sites.len()).filter_map(|site| self.time_at(group, site)).fold(f64::MAX, f64::min)
    }

    pub(super) fn link(&self, place: Place) -> Link {
        self.sites.iter().find(|site| site.place == place).and_then(|site| site.link).unwrap_or(Link::NONE)
    }

    /// The seconds that it takes to bring a part to a site, by way of the host.
    pub(super) fn fetch(&self, part: &Part, site: usize) -> f64 {
        let (bytes, holder) = part.root.absent(&part.rect, self.sites[site].place);
        if bytes == 0 {
            0.0
        } else {
            self.link(holder).seconds(bytes) + self.link(self.sites[site].place).seconds(bytes)
        }
    }

    /// Adds a site, and returns its number. The CPU comes first.
    pub(crate) fn add_site(&mut self, site: Site, workers: usize) -> usize {
        self.workers.extend((0..workers).map(|_| Worker { site: self.sites.len(), jobs: VecDeque::new(), until: 0.0 }));
        self.sites.push(site);
        self.sites.len() - 1
    }

    pub(crate) fn add_job(&mut self, job: Job, demand: &Demand, sites: Sites, task: &Header) {
        let needed = (0..)
            .zip(&task.args)
            .filter(|(k, arg)| Intent::of(arg.access, demand.estimate.overwrites, *k).keeps_contents());
        let data = needed.map(|(_, arg)| Arc::clone(&arg.part)).collect();
        let group = (self.timings.class(demand), sites);
        *self.backlog.entry(group).or_default() += 1;
        self.jobs.insert(job, Facts { group, priority: task.priority, data, tail: 0.0, stage: Stage::Waiting });
    }

    pub(crate) fn add_edges(&mut self, edges: &[(u64, u64)]) {
        if self.jobs.is_empty() || self.edges.len() > MOST_EDGES {
            (self.edges, self.ranked.0) = (Vec::new(), 0);
        }
        self.edges.extend(edges);
    }

    pub(crate) fn record(&mut self, demand: &Demand, site: usize, seconds: f64) {
        let class = self.timings.class(demand);
        self.timings.record(class, &self.sites, site, seconds, self.now);
    }

    /// Updates the predictions, and the ranks if enough has changed to pay for that.
    pub(super) fn refresh(&mut self) {
        self.backlog.keys().for_each(|group| self.timings.refresh(group.0, &self.sites, self.now));
        let (edges, surprises, time) = self.ranked;
        let is_due = self.edges.len() > edges + edges / 4 || self.now - time > 5e-6 * self.edges.len() as f64;
        if !is_due || (self.edges.len(), self.timings.surprises) == (edges, surprises) {
            return;
        }
        let oldest = self.jobs.keys().min().map_or(u64::MAX, |job| job.0);
        self.edges.retain(|edge| edge.0 >= oldest);
        let weights: HashMap<_, _> = self.backlog.keys().map(|&group| (group, self.least_time(group))).collect();
        let mut tails = HashMap::<u64, f64>::new();
        for &(earlier, later) in self.edges.iter().rev() {
            let weight = self.jobs.get(&Job(later)).and_then(|facts| weights.get(&facts.group)).unwrap_or(&0.0);
            let path = weight + tails.get(&later).unwrap_or(&0.0);
            tails.entry(earlier).and_modify(|tail| *tail = tail.max(path)).or_insert(path);
        }
        self.jobs.iter_mut().for_each(|(job, facts)| facts.tail = tails.get(&job.0).copied().unwrap_or(0.0));
        (self.ranked, self.rankings) = ((self.edges.len(), self.timings.surprises, self.now), self.rankings + 1);
    }

    pub(super) fn has_room(&self, worker: usize) -> bool {
        let Worker { site, jobs, until } = &self.workers[worker];
        let is_predictable = || *site > 0 && jobs.iter().all(|job| job.2);
        jobs.is_empty()
            || is_predictable()
                && (jobs.len() < DEPTH || jobs.len() < 64 && (0.0..HORIZON).contains(&(until - self.now)))
    }

    pub(super) fn start(&mut self, job: Job, worker: usize) {
        let (seconds, site) = (self.time(job, worker).expect("it can run there"), self.workers[worker].site);
        self.workers[worker].until = self.free_at(worker).max(self.now + self.transfer(job, worker)) + seconds;
        let facts = self.jobs.get_mut(&job).expect("it is pending");
        let (group, cell) = (facts.group, &mut self.timings.classes[facts.group.0].cells[site]);
        (facts.stage, cell.tried) = (Stage::Started(worker), self.now);
        self.workers[worker].jobs.push_back((job, seconds, cell.own.is_some()));
        self.leave_backlog(group);
        self.timings.refresh(group.0, &self.sites, self.now);
    }

    fn leave_backlog(&mut self, group: Group) {
        *self.backlog.get_mut(&group).expect("it was counted") -= 1;
        if self.backlog[&group] == 0 {
            self.backlog.remove(&group);
        }
    }

    /// Forgets a job. Returns whether it had started.
    pub(crate) fn finish(&mut self, job: Job) -> bool {
        let Facts { group, stage, .. } = self.jobs.remove(&job).expect("it is pending");
        let Stage::Started(worker) = stage else {
            self.leave_backlog(group);
            return false;
        };
        let Worker { jobs, until, .. } = &mut self.workers[worker];
        jobs.retain(|running| running.0 != job);
        *until = self.now + jobs.iter().map(|running| running.1).sum::<f64>();
        (self.latest, self.active) = (worker, self.active - 1);
        true
    }
}
