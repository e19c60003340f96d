//! What happens to a node once it is ready: it is queued, run, completed, and releases its successors.

use std::sync::Arc;

use super::commute::commuting;
use super::node::{Action, Extras, NodeRef, Ready, ReadyList, Work};
use super::{Access, failure, throttle, wait};
use crate::data::coherence::Intent;
use crate::device::cpu;
use crate::runtime::Shared;
use crate::sched::{Demand, Place};
use crate::sync::Ordering;
use crate::trace::{Note, Record};
use crate::{Error, Result, Runtime, Target, TaskId};

impl Shared {
    /// Sends ready nodes on their way, from a thread that is not a CPU worker. Call it with no lock held.
    #[inline]
    pub fn dispatch(self: &Arc<Self>, ready: &mut ReadyList) {
        if !ready.is_empty() {
            self.dispatch_with(ready, |task| self.queues.push(task));
        }
    }

    /// Runs the runtime's own nodes here, sends device tasks to their devices, and gives CPU tasks to `cpu`.
    #[inline]
    pub fn dispatch_with(self: &Arc<Self>, ready: &mut ReadyList, mut cpu: impl FnMut(Ready)) {
        while !ready.is_empty() {
            for node in std::mem::take(ready) {
                if !matches!(node.header().work, Work::Task(_)) {
                    self.run_step(node, ready);
                } else if commuting(node.header()).next().is_none() {
                    self.route(node, ready, &mut cpu);
                } else if let Some(task) = { self.exclusion.lock().admit(node) } {
                    self.route(task, ready, &mut cpu);
                }
            }
        }
    }

    #[inline]
    pub fn route(self: &Arc<Self>, mut task: Ready, ready: &mut ReadyList, cpu: &mut impl FnMut(Ready)) {
        if self.recorder.is_some()
            && let Some(note) = task.note()
        {
            note.ready = self.now();
        }
        if task.is_cancelled() {
            // It needs no worker, and may have outlasted them all.
            let result = self.check_inputs(&mut task);
            self.end_elsewhere(task, result, ready);
        } else if task.place() == Place::CPU {
            cpu(task);
        } else if task.place() == Place::LENT {
            self.lend(task, ready);
        } else if task.place() == Place::UNDECIDED {
            self.plan(task);
        } else {
            self.devices.at(task.place()).queue.push(task);
        }
    }

    /// Ends a task that no worker counts.
    pub fn end_elsewhere(self: &Arc<Self>, task: Ready, result: Result<()>, ready: &mut ReadyList) {
        self.complete(task, result, ready);
        self.finished_elsewhere.fetch_add(1, Ordering::Release);
        self.progress.notify();
    }

    fn run_step(self: &Arc<Self>, mut node: Ready, ready: &mut ReadyList) {
        match node.header().work {
            Work::Lease => return self.let_go(node.node(), ready),
            Work::Glue(_) => {
                if let Err(cause) =
                    self.check_inputs(&mut node).and_then(|()| bring_home(&mut node)).and_then(|()| call(&mut node))
                {
                    self.fail(node.serial(), &node.header().args, &cause);
                }
            }
            Work::Action(action) => {
                let part = &node.header().args[0].part;
                match action {
                    Action::Release => {
                        part.root.release();
                        self.throttle.dropped_bytes.fetch_sub(throttle::weight(part), Ordering::Relaxed);
                        self.progress.notify();
                    }
                    _ if node.is_cancelled() => {}
                    Action::ClearPoison => {
                        part.root.write_off_lost(&part.rect);
                        part.root.clear_poison(&part.rect);
                    }
                    Action::Discard => part.root.discard(&part.rect),
                }
            }
            Work::Join | Work::Task(_) => {}
        }
        node.finish(ready);
    }

    /// Runs a CPU task, and says whether it ran or was cancelled.
    #[inline]
    pub fn run_task(&self, task: &mut Ready, worker: usize) -> (bool, Result<()>) {
        if let Err(cause) = self.check_inputs(task) {
            return (false, Err(cause));
        }
        let is_watched = task.header().is_timed || self.recorder.is_some();
        let result =
            bring_home(task).and_then(|()| if is_watched { self.call_and_time(task, worker) } else { call(task) });
        let (header, state) = task.split();
        (
            true,
            result.map_err(|error| failure::describe(&error, header.codelet(), state.extras.as_deref(), Target::Cpu)),
        )
    }

    fn call_and_time(&self, task: &mut Ready, worker: usize) -> Result<()> {
        let (header, state) = task.split();
        // SAFETY: the values are the task's own.
        let demand = header
            .is_timed
            .then(|| Demand::new(header.codelet().model, unsafe { header.estimate(state.values.address()) }, header));
        let (started, helped) = (self.now(), cpu::helped());
        let (result, ended) = (call(task), self.now());
        if let Some(demand) = demand.filter(|_| result.is_ok()) {
            self.learn(&demand, Place::CPU, (ended - started).as_secs_f64() + cpu::helped() - helped);
        }
        task.note().into_iter().for_each(|note| note.ran = Some((worker, started, ended)));
        result
    }

    /// Ends a task: records its failure, calls its callbacks, and adds what it held up to `ready`.
    #[inline]
    pub fn complete(self: &Arc<Self>, mut task: Ready, result: Result<()>, ready: &mut ReadyList) {
        if let Err(cause) = &result {
            self.fail(task.serial(), &task.header().args, cause);
        }
        let state = task.split().1;
        if state.extras.is_some() || state.values.needs_drop() {
            self.run_user_epilogue(&mut task, &result);
        }
        if commuting(task.header()).next().is_some() {
            let mut admitted = ReadyList::new();
            self.exclusion.lock().leave(&task, &mut admitted);
            admitted.into_iter().for_each(|next| self.route(next, ready, &mut |next| self.queues.push(next)));
        }
        if task.header().is_planned { self.finish_planned(task, ready) } else { task.finish(ready) }
    }

    /// Records the task, drops the arguments that it did not take, and calls its callbacks.
    fn run_user_epilogue(self: &Arc<Self>, task: &mut Ready, result: &Result<()>) {
        let _inside = wait::InsideTask::enter();
        let (serial, state) = (task.serial(), std::mem::take(task.split().1));
        let Extras { label, callbacks, note, .. } = state.extras.map(|extras| *extras).unwrap_or_default();
        if let (Some(recorder), Some(Note { submitted, ready, ran: Some((worker, started, ended)), reason })) =
            (&self.recorder, note)
        {
            let id = TaskId { runtime: self.id, node: NodeRef { node: Some(task.node()), serial } };
            let (name, target, failed) = (task.header().codelet().name, task.place().target(), result.is_err());
            recorder.add_task(Record {
                id,
                name,
                label,
                target,
                worker,
                reason,
                submitted,
                ready,
                started,
                ended,
                failed,
            });
        }
        let report = |outcome: Result<()>| {
            if let Err(error) = outcome {
                let name = task.header().codelet().name;
                self.failures.lock().notice(serial, &error.context(format_args!("after task `{name}`")));
            }
        };
        report(Error::catch(|| {
            drop(state.values);
            Ok(())
        }));
        for callback in callbacks {
            report(Error::catch(|| {
                callback(&Runtime::borrowed(self), result.clone().map_err(Error::collected));
                Ok(())
            }));
        }
    }
}

#[inline]
fn bring_home(task: &mut Ready) -> Result<()> {
    let (header, state) = task.split();
    if header.args.iter().any(|arg| arg.part.root.is_managed() || arg.access == Access::Write) {
        // SAFETY: the values are the task's own.
        let overwrites = unsafe { header.estimate(state.values.address()) }.map_or(0, |estimate| estimate.overwrites);
        for (k, arg) in header.args.iter().enumerate() {
            arg.part.root.bring_home(&arg.part.rect, Intent::of(arg.access, overwrites, k))?;
        }
    }
    Ok(())
}

/// Calls the CPU entry point, once the arguments are home.
#[inline]
fn call(task: &mut Ready) -> Result<()> {
    let (header, state) = task.split();
    let (run, values) = (header.codelet().cpu.expect("placed on the CPU"), state.values.take());
    // SAFETY: the task holds these regions until it finishes, `submit` refused overlapping writes, and the host's
    // copies are valid. Whoever made the task vouched for the types.
    Error::catch(|| unsafe { run(values, &header.views()) })
}
