//! The default policy where there are devices.
//!
//! Ready jobs stay in one pool until a worker has room, so none waits behind a slow worker. That worker may take a job
//! if it would end it no later than another, or if the job has the slack: the chain behind it would still end before
//! all the known work does. Of those it takes the best by urgency, by its own gift for the job, and by the data to move.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::machine::{Group, Job, Machine};
use super::policies::Policy;

pub static K: std::sync::LazyLock<Vec<f64>> = std::sync::LazyLock::new(|| std::env::var("KN").unwrap_or("0.8 1 4 1 1 0.5 1 64 0.3 1 1 1 1 1 0.5".into()).split(' ').map(|v| v.parse().unwrap()).collect());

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
    /// The seconds until all known work could end: by its longest chain, or spread over all workers.
    fn horizon(&self, machine: &Machine) -> (f64, f64) {
        let total = |time: &dyn Fn(Group) -> f64| machine.backlog.iter().map(|(&group, &count)| count as f64 * time(group)).sum::<f64>();
        let work = total(&|group| machine.least_time(group));
        let speed = |site| machine.workers_at(site) as f64 * work / total(&|group| machine.time_at(group, site).unwrap_or(machine.least_time(group)));
        let running = machine.workers.iter().filter_map(|worker| Some(worker.jobs.front()?.0));
        let heads = self.ready.values().filter_map(|jobs| Some(jobs.first()?.2)).chain(running);
        (heads.map(|job| machine.critical_path(job)).fold(0.0, f64::max), work / (0..machine.sites.len()).map(speed).sum::<f64>())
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
        (0..machine.workers()).for_each(|other| free[machine.workers[other].site] = free[machine.workers[other].site].min(machine.free_at(other) - now));
        let (chain, spread) = self.horizon(machine);
let (horizon, mut best) = (chain.max(spread), None::<((i32, f64), Group, Key)>);
        for (&group, jobs) in &self.ready {
            let Some(time) = machine.time_at(group, site) else { continue };
            let rivals: Vec<_> = (0..free.len()).filter(|&other| other != site).filter_map(|other| Some((other, machine.time_at(group, other)?))).collect();
            let least = machine.least_time(group);
            let unlike = rivals.iter().filter(|rival| (rival.0 == 0) != (site == 0)).map(|rival| rival.1).reduce(f64::min);
            let (gift, is_slow) = (unlike.map_or(0.0, |theirs| (theirs / time).ln()), time > 2.0 * least);
            // How fast the others would get through this group.
            let pace: f64 = rivals.iter().map(|&(other, theirs)| machine.workers_at(other) as f64 / theirs).sum();
            // Looking at a job must cost far less than running it.
            let window = ((time / 1e-5) as usize).clamp(4, K[7] as usize);
            let from_the_end = jobs.iter().rev().zip((0..jobs.len()).rev()).take(if is_slow { window.min(jobs.len().saturating_sub(window)) } else { 0 });
            for (&entry @ (Reverse(priority), Reverse(path), job), ahead) in jobs.iter().zip(0..window).chain(from_the_end) {
                let (path, data) = (f64::from_bits(path), &machine.jobs[&job].data);
                let fetch = |at: usize| data.iter().map(|(part, _)| machine.fetch(part, at)).sum::<f64>();
                let (moving, written) = data.iter().map(|(part, writes)| (machine.fetch(part, site), *writes)).fold((0.0, 0.0), |sum, (time, writes)| (sum.0 + time, sum.1 + if writes { time } else { 0.0 }));
                let end = free[site].max(moving) + time;
if chain > K[13] * spread && free[site] > K[12] * time && path < chain - K[14] * 10.0 * time { continue; }
                let has_slack = end + K[9] * moving + K[10] * (path - least) <= K[0] * horizon;
                let is_soonest = || {
                    // Data that is used again and again is worth moving for less.
                    let reuse = data.iter().map(|(part, _)| part.root.coherence.reuse()).fold(f64::MAX, f64::min).max(1.0);
                    let end_at = |at: usize, time: f64| free[at].max(fetch(at) / if (at == 0) == (site == 0) { 1.0 } else { reuse }) + time;
                    let own = |other: usize| if (other == 0) == (site == 0) { end } else { free[site].max(moving / reuse) + time };
                    rivals.iter().all(|&(other, theirs)| own(other) <= end_at(other, theirs) + K[6] * ahead as f64 / pace)
                };
                let score = K[2] * path / horizon + K[1] * gift - (K[3] * moving + K[4] * written) / time.min(K[11] * least * 10.0) + if path > K[5] * 2.0 * horizon { K[8] * 10.0 } else { 0.0 };
                if best.is_none_or(|(rank, ..)| (priority, score) > rank) && (has_slack || is_soonest()) {
                    best = Some(((priority, score), group, entry));
                }
            }
        }
        if best.is_none() && machine.workers.iter().all(|worker| worker.jobs.is_empty()) {
            // With all workers idle, each might leave a job to another.
            let mut heads = self.ready.iter().map(|(&group, jobs)| ((0, 0.0), group, *jobs.first().expect("empty groups are dropped")));
            let end = |job, at: usize| machine.time(job, at).map_or(f64::INFINITY, |time| time + machine.transfer(job, at) / 2.0);
            best = heads.find(|head| (0..machine.workers()).all(|other| end(head.2.2, worker) <= end(head.2.2, other)));
        }
        self.declined = state.filter(|_| site == 0 && best.is_none());
        let (_, group, entry) = best?;
        self.ready.get_mut(&group)?.remove(&entry);
        if self.ready[&group].is_empty() {
            self.ready.remove(&group);
        }
        Some(entry.2)
    }
}
