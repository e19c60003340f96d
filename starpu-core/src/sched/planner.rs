//! Asks a policy which worker takes which job, and holds it to the rules.

use super::machine::{Job, Machine, Stage};
use super::policies::{Policy, Queue};
use crate::Error;

pub(crate) struct Planner {
    pub machine: Machine,
    policy: Box<dyn Policy>,
    /// Jobs that are ready, and that the policy has not been told of.
    arrivals: Vec<Job>,
}

impl Planner {
    pub fn new(machine: Machine, policy: Box<dyn Policy>) -> Self {
        Self { machine, policy, arrivals: Vec::new() }
    }

    pub fn make_ready(&mut self, job: Job) {
        self.machine.jobs.get_mut(&job).expect("it is pending").stage = Stage::Ready;
        self.machine.active += 1;
        self.arrivals.push(job);
    }

    /// Fills the workers. Calls `start` with each job and its worker, before the machine counts it as started.
    ///
    /// # Errors
    /// If the policy panics, breaks a rule, or leaves every worker idle. `eager` has then taken its place.
    pub fn assign(&mut self, start: &mut impl FnMut(&Machine, Job, usize)) -> crate::Result<()> {
        Error::catch(|| self.consult(start)).or_else(|error| {
            let ready = self.machine.jobs.iter().filter(|(_, facts)| facts.stage == Stage::Ready);
            (self.policy, self.arrivals) = (Box::new(Queue::eager()), ready.map(|(job, _)| *job).collect());
            self.consult(start).and(Err(error.context("the scheduling policy was replaced by `eager`")))
        })
    }

    fn consult(&mut self, start: &mut impl FnMut(&Machine, Job, usize)) -> crate::Result<()> {
        let machine = &mut self.machine;
        machine.refresh();
        self.arrivals.sort();
        self.arrivals.drain(..).for_each(|job| self.policy.push(job, machine));
        // Devices come first, and no worker gets a second job before each has been offered one.
        let mut open: Vec<_> = (0..machine.workers()).rev().filter(|&worker| machine.has_room(worker)).collect();
        open.sort_by_key(|&worker| machine.workers[worker].jobs.len());
        loop {
            let mut has_started = false;
            for &worker in &open {
                let Some(job) = machine.has_room(worker).then(|| self.policy.pop(worker, machine)).flatten() else {
                    continue;
                };
                if machine.jobs.get(&job).is_none_or(|facts| facts.stage != Stage::Ready)
                    || machine.time(job, worker).is_none()
                {
                    return Err(Error::invalid(format_args!(
                        "it gave worker {worker} a job that is not ready or cannot run there"
                    )));
                }
                start(machine, job, worker);
                machine.start(job, worker);
                has_started = true;
            }
            if !has_started {
                let is_stuck = machine.active > 0 && machine.workers.iter().all(|worker| worker.jobs.is_empty());
                return if is_stuck {
                    Err(Error::invalid("it left every worker idle while a job was ready"))
                } else {
                    Ok(())
                };
            }
        }
    }
}
