//! What happens to a node once it is ready: it is queued, run, completed, and releases its successors.

use std::sync::Arc;

use super::commute::commuting;
use super::node::{Action, Ready, ReadyList, Work};
use super::{Access, failure, throttle, wait};
use crate::data::coherence::Intent;
use crate::runtime::Shared;
use crate::sched::Place;
use crate::sync::Ordering;
use crate::{Error, Result, Runtime, Target};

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
        if task.is_cancelled() {
            // It needs no worker, and may have outlasted them all.
            let result = self.check_inputs(&mut task);
            self.complete(task, result, ready);
            self.finished_elsewhere.fetch_add(1, Ordering::Release);
        } else if task.place() == Place::CPU {
            cpu(task);
        } else {
            self.devices.at(task.place()).queue.push(task);
        }
    }

    fn run_step(self: &Arc<Self>, mut node: Ready, ready: &mut ReadyList) {
        match node.header().work {
            Work::Lease => return self.let_go(node.node(), ready),
            Work::Glue(_) => {
                if let Err(cause) = self.check_inputs(&mut node).and_then(|()| run_on_host(&mut node)) {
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
    pub fn run_task(&self, task: &mut Ready) -> (bool, Result<()>) {
        if let Err(cause) = self.check_inputs(task) {
            return (false, Err(cause));
        }
        let result = run_on_host(task);
        let (header, state) = task.split();
        (
            true,
            result.map_err(|error| failure::describe(&error, header.codelet(), state.extras.as_deref(), Target::Cpu)),
        )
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
        task.finish(ready);
    }

    /// Drops the arguments that the task did not take, and calls its callbacks.
    fn run_user_epilogue(self: &Arc<Self>, task: &mut Ready, result: &Result<()>) {
        let _inside = wait::InsideTask::enter();
        let (serial, state) = (task.serial(), std::mem::take(task.split().1));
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
        for callback in state.extras.into_iter().flat_map(|extras| extras.callbacks) {
            report(Error::catch(|| {
                callback(&Runtime::borrowed(self), result.clone().map_err(Error::collected));
                Ok(())
            }));
        }
    }
}

/// Brings the arguments to the host, and calls the CPU entry point.
#[inline]
fn run_on_host(task: &mut Ready) -> Result<()> {
    let (header, state) = task.split();
    let (codelet, values) = (header.codelet(), state.values.address());
    if header.args.iter().any(|arg| arg.part.root.is_managed() || arg.access == Access::Write) {
        // SAFETY: the values and shapes are the task's own, and an estimate reads no data.
        let overwrites = codelet.estimate.map_or(0, |predict| unsafe { predict(values, &header.views()) }.overwrites);
        for (k, arg) in header.args.iter().enumerate() {
            arg.part.root.bring_home(&arg.part.rect, Intent::of(arg.access, overwrites, k))?;
        }
    }
    let (run, values) = (codelet.cpu.expect("placed on the CPU"), state.values.take());
    // SAFETY: the task holds these regions until it finishes, `submit` refused overlapping writes, and the host's
    // copies are valid. Whoever made the task vouched for the types.
    Error::catch(|| unsafe { run(values, &header.views()) })
}
