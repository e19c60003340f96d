//! Joins the planner to the real workers: it holds ready tasks until the policy gives them to one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::machine::Sites;
use super::timings::Timings;
use super::{Demand, Job, Link, Machine, Place, Planner, Policy, Site};
use crate::config::Config;
use crate::device::Device;
use crate::runtime::Shared;
use crate::task::node::{Header, Ready, ReadyList};

pub(crate) struct Scheduler {
    /// Whether the user chose a policy, which then sees every task.
    pub is_chosen: bool,
    /// Whether any task has gone to the planner, which then needs the graph's edges.
    pub is_planning: AtomicBool,
    /// The nanoseconds of CPU work that devices could have had, while they are not open.
    pub(super) missed: AtomicU64,
    /// Set once it is known that no device takes tasks that the CPU can run.
    pub(super) is_cpu_only: AtomicBool,
    state: Mutex<State>,
}

pub(super) struct State {
    pub planner: Planner,
    ready: HashMap<Job, Ready>,
    /// Tasks that are releasing their successors. The policy is asked once it can see all of those.
    releasing: usize,
}

impl Scheduler {
    pub fn new(config: &Config, policy: Option<Box<dyn Policy>>) -> Self {
        let mut machine = Machine::default();
        (machine.timings, machine.shares_loops) = (Timings::new(config.home.as_ref(), config.calibrate), true);
        machine
            .add_site(Site { place: Place::CPU, name: Config::core_name(), host_cores: None, link: None }, config.cpus);
        let (is_chosen, (is_planning, missed, is_cpu_only)) = (policy.is_some(), Default::default());
        let planner = Planner::new(machine, policy.unwrap_or_else(|| Box::new(super::lookahead::Lookahead::default())));
        Self {
            is_chosen,
            is_planning,
            missed,
            is_cpu_only,
            state: Mutex::new(State { planner, ready: HashMap::new(), releasing: 0 }),
        }
    }

    pub fn save(&self) {
        self.state.lock().planner.machine.timings.save();
    }
}

impl Shared {
    pub(super) fn planning(&self) -> MutexGuard<'_, State> {
        let mut state = self.scheduler.state.lock();
        state.planner.machine.now = self.now().as_secs_f64();
        state
    }

    /// The number of a place's site.
    pub(super) fn site(&self, machine: &mut Machine, place: Place) -> usize {
        machine.sites.iter().position(|site| site.place == place).unwrap_or_else(|| {
            let info = &self.devices.at(place).info;
            let name = format!("{place} {}", info.name).replace(char::is_control, " ");
            machine.add_site(
                Site { place, name, host_cores: info.is_cpu.then_some(self.config.cpus.max(1)), link: None },
                1,
            )
        })
    }

    /// A device's link, which is measured if it is not known.
    pub(super) fn link_in(&self, machine: &mut Machine, device: &Device) -> crate::Result<Link> {
        let site = self.site(machine, device.place);
        let site = &mut machine.sites[site];
        let link = site.link.map_or_else(|| machine.timings.link(&site.name, |bytes| device.probe(bytes)), Ok)?;
        Ok(*site.link.insert(link))
    }

    pub fn link(&self, device: &Device) -> crate::Result<Link> {
        self.link_in(&mut self.planning().planner.machine, device)
    }

    /// Tells the planner of a task that is about to join the graph.
    pub fn add_job(&self, serial: u64, (demand, sites): &(Demand, Sites), task: &Header) {
        self.scheduler.is_planning.store(true, Ordering::Relaxed);
        self.scheduler.state.lock().planner.machine.add_job(Job(serial), demand, *sites, task);
    }

    pub fn add_edges(&self, edges: &[(u64, u64)]) {
        self.scheduler.state.lock().planner.machine.add_edges(edges);
    }

    /// Takes a ready task whose place is for the policy to choose.
    pub fn plan(&self, task: Ready) {
        let (mut state, job) = (self.planning(), Job(task.serial()));
        state.ready.insert(job, task);
        state.planner.make_ready(job);
        self.assign(state);
    }

    /// Ends such a task, and plans its successors.
    pub fn finish_planned(self: &Arc<Self>, task: Ready, ready: &mut ReadyList) {
        let mut state = self.planning();
        let had_worker = state.planner.machine.finish(Job(task.serial()));
        state.releasing += usize::from(had_worker);
        drop(state);
        task.finish(ready);
        if had_worker {
            self.dispatch(ready);
            let mut state = self.planning();
            state.releasing -= 1;
            self.assign(state);
        }
    }

    fn assign(&self, mut state: MutexGuard<'_, State>) {
        let (State { planner, ready, releasing: 0 }, mut started) = (&mut *state, SmallVec::<Ready, 4>::new()) else {
            return;
        };
        let outcome = planner.assign(&mut |machine, job, worker| {
            let mut task = ready.remove(&job).expect("the planner checked that it is ready");
            task.node().edges().set_place(machine.sites[machine.workers[worker].site].place.0);
            if let Some(note) = task.note() {
                let one_at_each_site = (0..machine.workers()).filter(|&k| k == 0 || machine.workers[k].site > 0);
                let options = one_at_each_site.filter_map(|k| {
                    Some((
                        machine.sites[machine.workers[k].site].place,
                        machine.time(job, k)?,
                        machine.transfer(job, k),
                    ))
                });
                note.reason = super::place::explain("the policy chose", options).into();
            }
            started.push(task);
        });
        drop(state);
        if let Err(error) = outcome {
            self.failures.lock().notice(u64::MAX, &error);
        }
        for task in started {
            if task.place() == Place::CPU {
                self.queues.push(task)
            } else {
                self.devices.at(task.place()).queue.push(task)
            }
        }
    }

    /// Whether a device should time a task that it is about to start.
    pub fn wants_sample(&self, demand: &Demand, place: Place) -> bool {
        let machine = &mut self.scheduler.state.lock().planner.machine;
        let (class, site) = (machine.timings.class(demand), self.site(machine, place));
        machine.timings.wants_sample(class, site)
    }

    pub fn learn(&self, demand: &Demand, place: Place, seconds: f64) {
        let machine = &mut self.planning().planner.machine;
        let site = self.site(machine, place);
        machine.record(demand, site, seconds);
    }
}
