//! A node of the task graph.
//!
//! # Who may touch what
//!
//! Nodes live as long as their runtime and are reused, so a pointer to one is always valid, and a [`NodeRef`] tells
//! by its serial number whether the node still stands for the same task.
//!
//! - The header is written at submission, under the graph's lock, and only read until the node is reused.
//! - The state belongs to the submitter, and then to whoever holds the node's [`Ready`].
//! - The edges synchronize themselves.

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;

use super::edges::Edges;
use super::values::Values;
use super::{Access, Codelet, Estimate, Request, TaskId, View};
use crate::data::root::Part;
use crate::sched::Place;
use crate::trace::Note;
use crate::{Error, Result, Runtime};

#[repr(C, align(64))]
#[derive(Default)]
pub(crate) struct Node {
    pub edges: Edges<NodePtr>,
    header: UnsafeCell<Header>,
    state: UnsafeCell<State>,
}

// Every pending task holds one, and a fourth cache line would be a third more memory to fill.
#[cfg(not(loom))]
const _: () = assert!(size_of::<Node>() <= 192);

/// What is fixed at submission. Anyone who knows that the node is unfinished may read it.
#[derive(Default)]
pub(crate) struct Header {
    pub work: Work,
    pub args: Args,
    pub priority: i32,
    pub request: Request,
    /// Whether a policy places it, and whether a CPU worker times it for its model.
    pub is_planned: bool,
    pub is_timed: bool,
}

/// What only the node's current holder touches.
#[derive(Default)]
pub(crate) struct State {
    pub values: Values,
    pub extras: Option<Box<Extras>>,
}

pub(crate) type Args = SmallVec<Arg, 4>;

pub(crate) struct Arg {
    pub part: Arc<Part>,
    pub access: Access,
}

impl Arg {
    #[inline]
    pub fn new(part: &Arc<Part>, access: Access) -> Self {
        Self { part: Arc::clone(part), access }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Work {
    /// A user's task.
    Task(&'static Codelet),
    /// The runtime's own arithmetic, run by whichever thread makes it ready.
    Glue(&'static Codelet),
    Action(Action),
    /// Held by the program: a guard, or a wait for a task.
    Lease,
    /// Stands for all its predecessors.
    #[default]
    Join,
}

/// A change to a part's state, made by whichever thread makes it ready.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Release,
    ClearPoison,
    Discard,
}

pub(crate) type Callback = Box<dyn FnOnce(&Runtime, Result<()>) + Send>;

/// What few tasks have.
#[derive(Default)]
pub(crate) struct Extras {
    pub after: Vec<TaskId>,
    pub label: Option<String>,
    pub callbacks: Vec<Callback>,
    pub note: Option<Note>,
}

impl Header {
    pub fn new(work: Work, args: Args) -> Self {
        Self { work, args, ..Self::default() }
    }

    pub fn codelet(&self) -> &'static Codelet {
        match self.work {
            Work::Task(codelet) | Work::Glue(codelet) => codelet,
            _ => unreachable!("only tasks are queued"),
        }
    }

    /// What the compiler or the user predicts.
    ///
    /// # Safety
    /// `values` are the task's own.
    pub unsafe fn estimate(&self, values: *mut u8) -> Option<Estimate> {
        // SAFETY: the caller's contract, and an estimate reads no data.
        self.codelet()
            .estimate
            .map(|predict| Error::catch(|| Ok(unsafe { predict(values, &self.views()) })).unwrap_or_default())
    }

    /// The arguments in host memory.
    #[inline]
    pub fn views(&self) -> SmallVec<View, 4> {
        self.args.iter().map(|arg| arg.part.view()).collect()
    }
}

/// A node of a runtime that the holder keeps alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct NodePtr(NonNull<Node>);

// SAFETY: the rules at the top of this file order all access, and values and callbacks are `Send`.
unsafe impl Send for NodePtr {}
// SAFETY: as above.
unsafe impl Sync for NodePtr {}

impl NodePtr {
    pub fn new(node: &Node) -> Self {
        Self(NonNull::from(node))
    }

    #[inline]
    pub fn edges(&self) -> &Edges<Self> {
        // SAFETY: nodes live as long as their runtime.
        unsafe { &self.0.as_ref().edges }
    }

    /// # Safety
    /// The node is not reused while the result lives: it is unfinished, or the caller holds the graph's lock.
    #[inline]
    pub unsafe fn header(&self) -> &Header {
        // SAFETY: only reuse writes the header.
        unsafe { &*self.0.as_ref().header.get() }
    }

    /// Asks for the node's cache lines ahead of writing them.
    #[inline]
    pub fn prefetch(self) {
        #[cfg(target_arch = "x86_64")]
        for line in (0..size_of::<Node>()).step_by(64) {
            // SAFETY: a prefetch has no effect that a program can see.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) self.0.addr().get() + line, options(nostack, preserves_flags, readonly))
            }
        }
    }

    /// Gives a finished or new node its next body.
    ///
    /// # Safety
    /// The caller holds the graph's lock, and the node is finished or new.
    #[inline]
    pub unsafe fn refill(self, header: Header, state: State) {
        // SAFETY: nobody else touches the body of a finished node.
        unsafe {
            *self.0.as_ref().header.get() = header;
            *self.0.as_ref().state.get() = state;
        }
    }
}

/// One use of a node. Once that has finished, the reference stays harmless.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NodeRef {
    pub node: Option<NodePtr>,
    pub serial: u64,
}

impl NodeRef {
    pub const NONE: Self = Self { node: None, serial: 0 };

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.node.is_none_or(|node| node.edges().is_closed(self.serial))
    }
}

impl Default for NodeRef {
    fn default() -> Self {
        Self::NONE
    }
}

/// A node that waits for nothing more, and the sole right to run and finish it.
#[must_use]
pub(crate) struct Ready(NodePtr);

impl Ready {
    /// # Safety
    /// The caller brought the node's count of predecessors to zero.
    #[inline]
    pub unsafe fn new(node: NodePtr) -> Self {
        Self(node)
    }

    #[inline]
    pub fn node(&self) -> NodePtr {
        self.0
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the node is unfinished while its `Ready` exists.
        unsafe { self.0.header() }
    }

    #[inline]
    pub fn split(&mut self) -> (&Header, &mut State) {
        // SAFETY: as above, and there is one `Ready` for a node.
        unsafe { (self.0.header(), &mut *self.0.0.as_ref().state.get()) }
    }

    /// What is being recorded of it, if anything is.
    #[inline]
    pub fn note(&mut self) -> Option<&mut Note> {
        self.split().1.extras.as_mut()?.note.as_mut()
    }

    #[inline]
    pub fn serial(&self) -> u64 {
        self.0.edges().serial()
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.edges().cancelled.load(crate::sync::Ordering::Relaxed) != 0
    }

    #[inline]
    pub fn place(&self) -> Place {
        Place(self.0.edges().place())
    }

    /// Ends the node, and adds the successors that it was the last to hold up to `ready`.
    #[inline]
    pub fn finish(self, ready: &mut ReadyList) {
        Self::release(self.0.edges().close(), ready);
    }

    /// Lets the successors that will run behind this task on its device go ahead of its completion.
    pub fn launched(&self, may_follow: impl Fn(NodePtr) -> bool, ready: &mut ReadyList) {
        Self::release(self.0.edges().launch(may_follow), ready);
    }

    #[inline]
    fn release(successors: impl IntoIterator<Item = NodePtr>, ready: &mut ReadyList) {
        for successor in successors {
            if successor.edges().arrive(1) {
                ready.push(Self(successor));
            }
        }
    }
}

pub(crate) type ReadyList = SmallVec<Ready, 8>;
