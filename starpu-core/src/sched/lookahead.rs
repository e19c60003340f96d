//! The default policy where there are devices.
//!
//! Ready jobs stay in one pool until a worker has room, so none waits behind a slow worker. That worker may take a job
//! if it would end it no later than another, or if the job has the slack: the chain behind it would still end before
//! all the known work does. Of those it takes the best by urgency, by its own gift for the job, and by the data to move.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::machine::{Group, Job, Machine};
use super::policies::Policy;

// These were fitted in simulation, on graphs of the kinds in the `simulate` example.
/// How much longer than its critical path the chain behind a job is taken to last, since it shares the workers.
const STRETCH: f64 = 1.17;
/// The weights in a job's score: of its share of the horizon, of the logarithm of the worker's gift for it, and of the
/// time to fetch its data over the time to run it.
const URGENCY: f64 = 4.88;
const GIFT: f64 = 0.445;
const FETCHING: f64 = 0.341;
/// A slow worker takes a job only for as long as the others have work: these multiples of what is ready, and of the way
/// by which the longest chain is ahead of the job's.
const READY: f64 = 3.35;
const LEAD: f64 = 0.796;
/// While one chain is this share of the horizon, a busy device takes only jobs that are within `NEAR` runs of it.
const CHAIN_BOUND: f64 = 0.899;
const NEAR: f64 = 5.35;
/// The most jobs of a group that are looked at, from each end.
const WINDOW: usize = 64;

/// The priority, and then the weighted sum.
type Score = (i32, f64);

/// The priority, the bits of the critical path, and the job: the most urgent first.
type Key = (Reverse<i32>, Reverse<u64>, Job);

#[derive(Default)]
pub(super) struct Lookahead {
    ready: BTreeMap<Group, BTreeSet<Key>>,
    /// The ranking that the keys are from.
    ranking: u64,
    /// The time and the number of active and ready jobs at which the CPU last took nothing.
    declined: Option<(f64, usize, usize)>,
}

fn key(job: Job, machine: &Machine) -> Key {
    (Reverse(machine.priority(job)), Reverse(machine.critical_path(job).to_bits()), job)
}

impl Lookahead {
    fn outlook(&self, machine: &Machine) -> Outlook {
        let total = |time: &dyn Fn(Group) -> f64| {
            machine.backlog.iter().map(|(&group, &count)| count as f64 * time(group)).sum::<f64>()
        };
        let work = total(&|group| machine.least_time(group));
        let speed = |site| {
            machine.workers_at(site) as f64 * work
                / total(&|group| machine.time_at(group, site).unwrap_or(machine.least_time(group)))
        };
        let running = machine.workers.iter().filter_map(|worker| Some(worker.jobs.front()?.0));
        let heads = self.ready.values().filter_map(|jobs| Some(jobs.first()?.2)).chain(running);
        let (chain, speed) = (
            heads.map(|job| machine.critical_path(job)).fold(0.0, f64::max),
            (0..machine.sites.len()).map(speed).sum::<f64>(),
        );
        let ready =
            self.ready.iter().map(|(&group, jobs)| jobs.len() as f64 * machine.least_time(group)).sum::<f64>() / speed;
        Outlook { chain, horizon: chain.max(work / speed), ready }
    }
}

/// Seconds from now.
struct Outlook {
    /// The longest chain of known tasks.
    chain: f64,
    /// The longer of that and of all known work, spread over all workers.
    horizon: f64,
    /// The work that is ready, spread likewise.
    ready: f64,
}

/// What one worker could do with the jobs of one group. Times count from now.
struct Offer<'o> {
    machine: &'o Machine,
    site: usize,
    /// When each site is next free.
    free: &'o [f64],
    /// A job's time here, at its best site, and at each other site.
    time: f64,
    least: f64,
    rivals: Vec<(usize, f64)>,
}

impl Offer<'_> {
    fn fetch(&self, job: Job, site: usize) -> f64 {
        self.machine.jobs[&job].data.iter().map(|part| self.machine.fetch(part, site)).sum()
    }

    /// Whether one is the CPU and the other a device.
    fn is_unlike(&self, other: usize) -> bool {
        (other == 0) != (self.site == 0)
    }

    /// Whether no other site would end a job sooner, which has so many of its group ahead of it.
    fn is_soonest(&self, job: Job, ahead: usize) -> bool {
        let pace: f64 = self.rivals.iter().map(|&(other, time)| self.machine.workers_at(other) as f64 / time).sum();
        // Data that is used again and again is worth moving for less.
        let reuse = self.machine.jobs[&job]
            .data
            .iter()
            .map(|part| part.root.coherence.reuse())
            .fold(f64::MAX, f64::min)
            .max(1.0);
        // Each site has one figure, whoever asks, so some site always finds that it is the soonest.
        let start = |site: usize| self.free[site].max(self.fetch(job, site) / reuse);
        let end = start(self.site) + self.time;
        self.rivals.iter().all(|&(other, time)| end <= start(other) + time + ahead as f64 / pace)
    }

    /// The best job that the worker may take, if its score is above `to_beat`.
    fn best(
        &self,
        jobs: &BTreeSet<Key>,
        &Outlook { chain, horizon, ready }: &Outlook,
        mut to_beat: Option<Score>,
    ) -> Option<(Score, Key)> {
        let (&Self { time, least, .. }, free) = (self, self.free[self.site]);
        let gift = self
            .rivals
            .iter()
            .filter(|rival| self.is_unlike(rival.0))
            .map(|rival| (rival.1 / time).ln())
            .reduce(f64::min)
            .unwrap_or(0.0);
        // Looking at jobs must cost far less than running one. A slow worker also looks among the least urgent.
        let window = ((time / 1e-5) as usize).clamp(4, WINDOW);
        let last = jobs.iter().rev().zip((window..jobs.len()).rev()).take(if time > 2.0 * least { window } else { 0 });
        let mut best = None;
        for (&key @ (Reverse(priority), Reverse(path), job), ahead) in jobs.iter().zip(0..window).chain(last) {
            let (path, fetch) = (f64::from_bits(path), self.fetch(job, self.site));
            let score = (priority, URGENCY * path / horizon + GIFT * gift - FETCHING * fetch / time.min(4.0 * least));
            let is_in_the_way = chain > CHAIN_BOUND * horizon && free > time / 2.0 && path < chain - NEAR * time;
            let has_slack = free.max(fetch) + time + STRETCH * (path - least) <= horizon
                && time - least <= READY * ready + LEAD * (chain - path);
            if to_beat.is_none_or(|other| score > other) && !is_in_the_way && (has_slack || self.is_soonest(job, ahead))
            {
                (to_beat, best) = (Some(score), Some((score, key)));
            }
        }
        best
    }
}

impl Policy for Lookahead {
    fn push(&mut self, job: Job, machine: &Machine) {
        self.ready.entry(machine.jobs[&job].group).or_default().insert(key(job, machine));
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        let (site, now) = (machine.workers[worker].site, machine.now);
        let state = Some((now, machine.active, self.ready.values().map(BTreeSet::len).sum()));
        if self.ready.is_empty() || site == 0 && self.declined == state {
            return None;
        } else if std::mem::replace(&mut self.ranking, machine.rankings) != machine.rankings {
            self.ready.values_mut().for_each(|jobs| *jobs = jobs.iter().map(|old| key(old.2, machine)).collect());
        }
        let mut free = vec![f64::INFINITY; machine.sites.len()];
        for (other, at) in machine.workers.iter().map(|worker| worker.site).enumerate() {
            free[at] = free[at].min(machine.free_at(other) - now);
        }
        let (outlook, mut best) = (self.outlook(machine), None::<(Score, Key)>);
        for (&group, jobs) in &self.ready {
            let Some(time) = machine.time_at(group, site) else { continue };
            let rivals = (0..free.len())
                .filter(|&other| other != site)
                .filter_map(|other| Some((other, machine.time_at(group, other)?)));
            let offer =
                Offer { machine, site, free: &free, time, least: machine.least_time(group), rivals: rivals.collect() };
            best = offer.best(jobs, &outlook, best.map(|best| best.0)).or(best);
        }
        self.declined = state.filter(|_| site == 0 && best.is_none());
        let (_, key) = best?;
        let group = machine.jobs[&key.2].group;
        self.ready.get_mut(&group)?.remove(&key);
        self.ready.retain(|_, jobs| !jobs.is_empty());
        Some(key.2)
    }
}
