//! Submission: checking a task, and running it at once or adding it to the graph.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::SmallVec;

use super::graph::Graph;
use super::node::{Action, Arg, Args, Header, NodeRef, ReadyList, State, Work};
use super::wait::InsideTask;
use super::{Access, Codelet, Estimate, Mode, Task, TaskId, View};
use crate::data::region::Rect;
use crate::data::root::{Part, Root};
use crate::device::cpu;
use crate::runtime::Shared;
use crate::sched::{Place, Placement};
use crate::trace::Note;
use crate::{Error, Result, Target};

/// A compiled task of at most this many operations takes less time to run than to hand to a worker.
const TINY: f64 = 2500.0;
/// Up to this many, a parallel one ends sooner if its submitter leads it than if a worker does.
const BRIEF: f64 = 300_000.0;

impl Shared {
    #[inline]
    pub fn submit(self: &Arc<Self>, mut task: Task<'_>) -> Result<TaskId> {
        let private = self.check(&task)?;
        let mut estimate = None;
        if let Some(predict) = task.codelet.estimate {
            let views: SmallVec<View, 4> = task.args.iter().map(|arg| arg.part.view()).collect();
            // SAFETY: the values and shapes are the task's own, and an estimate reads no data.
            let predicted = unsafe { predict(task.values.address(), &views) };
            let is_watched = self.scheduler.is_chosen || self.recorder.is_some();
            let on_cpu = !is_watched && self.config.cpus > 0 && matches!(task.request.target, None | Some(Target::Cpu));
            if task.codelet.compiled && predicted.bounded && on_cpu && !private && task.extras.is_none() {
                let id = match predicted.on_one_core {
                    ..=TINY => self.run_inline(&mut task, &views),
                    ..=BRIEF if predicted.is_parallel() => self.run_brief(&mut task, &views),
                    _ => None,
                };
                if let Some(id) = id {
                    return Ok(id);
                }
            }
            estimate = Some(predicted);
        }
        self.enqueue(task, estimate, private)
    }

    /// Refuses other runtimes' handles and overlapping writes. Returns whether any argument needs more than a plain
    /// read or update.
    #[inline]
    fn check(&self, task: &Task<'_>) -> Result<bool> {
        let mut special = false;
        for (k, (arg, param)) in task.args.iter().zip(task.codelet.params).enumerate() {
            if !std::ptr::eq(arg.runtime, self) {
                return Err(refuse(task, format_args!("{} belongs to another runtime", name(task, k))));
            }
            if let Mode::Read = param.mode {
                continue;
            }
            special |= !matches!(param.mode, Mode::ReadWrite | Mode::Commute);
            if let Some(other) = (0..task.args.len()).find(|&j| j != k && task.args[j].part.overlaps(arg.part)) {
                return Err(refuse(
                    task,
                    format_args!("{} is written, and overlaps {}", name(task, k), name(task, other)),
                ));
            }
        }
        if task.extras.iter().flat_map(|extras| &extras.after).any(|id| id.runtime != self.id) {
            return Err(refuse(task, format_args!("it comes after a task of another runtime")));
        }
        Ok(special)
    }

    /// Runs a tiny compiled task under the graph's lock, if nothing is in its way. It leaves no trace in the graph.
    #[inline]
    fn run_inline(self: &Arc<Self>, task: &mut Task<'_>, views: &[View]) -> Option<TaskId> {
        let run = task.codelet.cpu?;
        let mut ready = ReadyList::new();
        let mut graph = self.graph.lock();
        let free = task.modes().all(|(part, mode)| {
            let access = if let Mode::Read = mode { Access::Read } else { Access::ReadWrite };
            graph.is_free(part, access, &mut ready) && part.root.is_ordinary()
        });
        let id = free.then(|| {
            let serial = graph.next_serial();
            graph.ran_inline += 1;
            // SAFETY: no unfinished node conflicts with the task, and none can be added while the lock is held.
            if let Err(error) = unsafe { run(task.values.take(), views) } {
                let args: Args = task.modes().map(|(part, mode)| Arg::new(part, mode.access())).collect();
                self.fail(serial, &args, &super::failure::describe(&error, task.codelet, None, Target::Cpu));
            }
            TaskId { runtime: self.id, node: NodeRef { node: None, serial } }
        });
        drop(graph);
        self.dispatch(&mut ready);
        id
    }

    /// Runs a brief parallel task in a sleeping worker's place, if nothing else is pending.
    fn run_brief(self: &Arc<Self>, task: &mut Task<'_>, views: &[View]) -> Option<TaskId> {
        let (sleep, has_work) = (&self.queues.sleep, || self.queues.has_work());
        if self.pending() > 0 || InsideTask::now() || !sleep.stand_in() {
            return None;
        }
        self.queues.cores.visit();
        sleep.stop_searching(has_work);
        let id = cpu::enrol(self, None, || self.run_inline(task, views));
        sleep.start_searching();
        self.stand_down();
        id
    }

    fn enqueue(self: &Arc<Self>, mut task: Task<'_>, estimate: Option<Estimate>, special: bool) -> Result<TaskId> {
        if self.is_stopped() {
            return Err(refuse(&task, format_args!("the runtime has been dropped")));
        }
        let args = task.modes().map(|(part, mode)| Arg::new(part, mode.access())).collect();
        let mut header =
            Header { priority: task.priority, request: task.request, ..Header::new(Work::Task(task.codelet), args) };
        let (place, reason, job) = match self.place(&header, estimate)? {
            Placement::At(place, reason) => (place, reason, None),
            Placement::Planned(job) => (Place::UNDECIDED, "".into(), Some(job)),
        };
        (header.is_planned, header.is_timed) =
            (job.is_some(), job.is_some() || self.is_worth_timing(task.codelet, estimate));
        self.throttle();
        if self.recorder.is_some() {
            task.extras.get_or_insert_default().note = Some(Note { submitted: self.now(), reason, ..Note::default() });
        }

        let after: SmallVec<NodeRef, 2> = task.extras.iter().flat_map(|e| &e.after).map(|id| id.node).collect();
        let follows =
            place != Place::CPU && job.is_none() && after.is_empty() && crate::device::may_follow(task.codelet);
        let mut ready = ReadyList::new();
        let mut graph = self.graph.lock();
        let is_planning = job.is_some() || self.scheduler.is_planning.load(Ordering::Relaxed);
        if is_planning || self.recorder.is_some() {
            graph.edges.get_or_insert_default();
            graph.is_traced = self.recorder.is_some();
        }
        let copies = if special { graph.make_private(&mut header, &mut ready) } else { Vec::new() };
        self.submitted.store(self.submitted.load(Ordering::Relaxed) + 1, Ordering::Release);
        job.inspect(|job| self.add_job(graph.coming_serial(), job, &header));
        let state = State { values: task.values, extras: task.extras };
        let open = graph.add((header, state), (place, follows), &after, &mut ready);
        if let Some(edges) = graph.edges.as_mut().filter(|edges| !edges.is_empty()) {
            self.recorder.iter().for_each(|recorder| recorder.add_edges(edges));
            is_planning.then(|| self.add_edges(edges));
            edges.clear();
        }
        let node = open.reference();
        if let Some(node) = open.seal() {
            ready.push(node);
        }
        for (copy, handle, mode) in &copies {
            if let Mode::Reduce(reducer) = mode {
                let args = [Arg::new(copy, Access::Read), Arg::new(handle, Access::ReadWrite)];
                graph.step(Work::Glue(&reducer.merge), args, &mut ready);
            }
        }
        drop(graph);
        self.dispatch(&mut ready);
        copies.iter().for_each(|(copy, ..)| self.release(copy));
        Ok(TaskId { runtime: self.id, node })
    }

    /// Timings matter where a device could take the task instead. Short tasks are only sampled.
    #[inline]
    fn is_worth_timing(&self, codelet: &Codelet, estimate: Option<Estimate>) -> bool {
        let is_sampled = || self.submitted.load(Ordering::Relaxed).is_multiple_of(61);
        codelet.device.is_some()
            && estimate
                .is_none_or(|estimate| estimate.on_one_core > BRIEF || estimate.on_one_core > TINY && is_sampled())
    }

    /// Applies `action` to `part` after the tasks so far, and before those to come.
    pub fn act(self: &Arc<Self>, action: Action, part: &Arc<Part>) {
        let mut ready = ReadyList::new();
        self.graph.lock().step(Work::Action(action), [Arg::new(part, Access::ReadWrite)], &mut ready);
        self.dispatch(&mut ready);
    }

    /// Frees a root once the tasks that use it have finished.
    pub fn release(self: &Arc<Self>, whole: &Arc<Part>) {
        self.throttle.dropped_bytes.fetch_add(super::throttle::weight(whole), Ordering::Relaxed);
        self.act(Action::Release, whole);
    }
}

impl Graph {
    /// Adds one of the runtime's own nodes.
    fn step(&mut self, work: Work, args: impl IntoIterator<Item = Arg>, ready: &mut ReadyList) {
        let header = Header::new(work, args.into_iter().collect());
        self.insert((header, State::default()), (Place::CPU, false), &[], ready);
    }

    /// Puts temporaries in place of `scratch` and `reduce` arguments. Returns each with the part that it replaced.
    fn make_private(&mut self, header: &mut Header, ready: &mut ReadyList) -> Vec<(Arc<Part>, Arc<Part>, Mode)> {
        let params = header.codelet().params;
        let private =
            header.args.iter_mut().zip(params).filter(|(_, p)| matches!(p.mode, Mode::Scratch | Mode::Reduce(_)));
        let replace = |(arg, param): (&mut Arg, &super::Param)| {
            let shape = Rect::whole(arg.part.rect.rows, arg.part.rect.cols);
            let copy = Part::whole(&Root::temporary(shape, arg.part.root.element_layout()));
            if let Mode::Reduce(super::Reducer { start: Some(start), .. }) = param.mode {
                self.step(Work::Glue(start), [Arg::new(&copy, Access::ReadWrite)], ready);
            }
            let handle = std::mem::replace(arg, Arg::new(&copy, Access::ReadWrite)).part;
            (copy, handle, param.mode)
        };
        private.map(replace).collect()
    }
}

fn name(task: &Task<'_>, k: usize) -> String {
    match task.codelet.params[k].name {
        "" => format!("argument {}", k + 1),
        name => format!("argument `{name}`"),
    }
}

#[cold]
fn refuse(task: &Task<'_>, why: std::fmt::Arguments<'_>) -> Error {
    Error::invalid(format_args!("cannot submit `{}`: {why}", task.codelet.name))
}
