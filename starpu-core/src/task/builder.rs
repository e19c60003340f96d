//! A task before it is submitted.

use std::fmt;
use std::num::NonZeroU8;
use std::sync::Arc;

use smallvec::SmallVec;

use super::node::{Extras, NodeRef};
use super::values::Values;
use super::{Codelet, Mode};
use crate::data::root::Part;
use crate::runtime::Shared;
use crate::{Handle, Result, Runtime, Target};

/// A codelet with its arguments, for [`Runtime::submit`]. `name::task(..)` and [`Task::closure`] make one.
#[must_use = "a task does nothing until it is submitted"]
pub struct Task<'a> {
    pub(super) codelet: &'static Codelet,
    pub(super) values: Values,
    pub(super) args: SmallVec<Argument<'a>, 4>,
    pub(super) priority: i32,
    pub(super) request: Request,
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Clone, Copy)]
pub(super) struct Argument<'a> {
    pub runtime: &'a Shared,
    pub part: &'a Arc<Part>,
}

/// Where the user asked for a task to run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Request {
    pub target: Option<Target>,
    /// The device, counted from 1 so that it takes one byte.
    device: Option<NonZeroU8>,
}

impl Request {
    pub fn allows_device(self, index: usize) -> bool {
        self.device.is_none_or(|number| usize::from(number.get()) == index + 1)
    }
}

/// Names a submitted task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaskId {
    pub(crate) runtime: u64,
    /// Valid only in that runtime.
    pub(crate) node: NodeRef,
}

impl fmt::Debug for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TaskId({})", self.node.serial)
    }
}

impl<'a> Task<'a> {
    /// # Safety
    /// The codelet's entry points accept `values`, and the handles that [`with`](Self::with) will add. Those in
    /// `write`, `scratch` or `reduce` mode hold [`Plain`](crate::Plain) elements.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_raw<V: Send + 'static>(codelet: &'static Codelet, values: V) -> Self {
        let values = Values::new(values);
        Self { codelet, values, args: SmallVec::new(), priority: 0, request: Request::default(), extras: None }
    }

    /// # Safety
    /// As [`from_raw`](Self::from_raw).
    #[doc(hidden)]
    #[inline]
    pub unsafe fn with<K: ?Sized>(&mut self, handle: &'a Handle<'_, K>) {
        for part in &handle.parts {
            self.args.push(Argument { runtime: &handle.owner.shared, part });
        }
    }

    /// What the task runs.
    pub fn codelet(&self) -> &'static Codelet {
        self.codelet
    }

    /// Runs the task on this kind of worker and no other.
    #[inline]
    pub fn on(mut self, target: Target) -> Self {
        self.request = Request { target: Some(target), device: None };
        self
    }

    /// Runs the task on one device: the one at `index` among [`Runtime::devices`] of that target.
    pub fn on_device(mut self, target: Target, index: usize) -> Self {
        let number = NonZeroU8::MIN.saturating_add(index.try_into().unwrap_or(u8::MAX));
        self.request = Request { target: Some(target), device: Some(number) };
        self
    }

    /// Of the tasks that are ready, those with a higher priority start first. The default is 0.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Starts only after an earlier task has finished, and is cancelled if that one fails.
    pub fn after(mut self, earlier: &TaskId) -> Self {
        self.extras.get_or_insert_default().after.push(*earlier);
        self
    }

    /// Names the task in errors and traces.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.extras.get_or_insert_default().label = Some(label.into());
        self
    }

    /// Calls `callback` when the task has finished, failed or been cancelled, before anything that depends on it.
    /// The callback may submit, but not wait. It holds up a worker, so it should be short.
    pub fn on_completion(mut self, callback: impl FnOnce(&Runtime, Result<()>) + Send + 'static) -> Self {
        self.extras.get_or_insert_default().callbacks.push(Box::new(callback));
        self
    }

    #[inline]
    pub(crate) fn modes(&self) -> impl Iterator<Item = (&'a Arc<Part>, Mode)> {
        self.args.iter().zip(self.codelet.params).map(|(arg, param)| (arg.part, param.mode))
    }
}

impl fmt::Debug for Task<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", self.codelet.name)
    }
}
