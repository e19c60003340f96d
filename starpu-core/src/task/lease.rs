//! Leases: nodes that the program itself holds. A guard is one, and so is a wait for a task.

use std::marker::PhantomData;
use std::sync::Arc;

use super::node::{Arg, Header, NodePtr, NodeRef, Ready, ReadyList, State, Work};
use super::wait::{self, Goal, ThreadTag};
use super::{Access, TaskId};
use crate::data::coherence::Intent;
use crate::data::root::Part;
use crate::runtime::Shared;
use crate::sched::Place;
use crate::sync::Ordering;
use crate::{Error, Result};

/// The graph's record of a lease.
pub(crate) struct Held {
    pub node: NodePtr,
    pub thread: ThreadTag,
}

/// Keeps conflicting tasks waiting until it is dropped. Deadlock detection rests on its staying on one thread.
pub(crate) struct Lease {
    shared: Arc<Shared>,
    node: NodeRef,
    stays: PhantomData<*const ()>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shared.end_lease(self.node.serial);
    }
}

impl Shared {
    /// Takes `parts` for the program, valid on the host. With `wait` off, gives `None` if a node is in the way.
    pub fn lease(self: &Arc<Self>, parts: &[Arc<Part>], access: Access, wait: bool) -> Result<Option<Lease>> {
        let Some(lease) = self.hold(parts, access, &[], wait)? else { return Ok(None) };
        for part in parts {
            part.root.check_poison(&part.rect).map_err(Error::collected)?;
            if access != Access::Read {
                part.root.clear_memos();
            }
            part.root.bring_home(&part.rect, Intent::of(access, 0, 0))?;
        }
        Ok(Some(lease))
    }

    pub fn wait_for_task(self: &Arc<Self>, id: &TaskId) -> Result<()> {
        if id.runtime != self.id {
            return Err(Error::invalid("cannot wait for a task of another runtime"));
        }
        self.hold(&[], Access::Read, &[id.node], true)?;
        self.failures.lock().check(id.node.serial).map_err(Error::collected)
    }

    pub(super) fn hold(
        self: &Arc<Self>,
        parts: &[Arc<Part>],
        access: Access,
        after: &[NodeRef],
        wait: bool,
    ) -> Result<Option<Lease>> {
        if wait {
            wait::refuse_inside_task()?;
        }
        let mut ready = ReadyList::new();
        let mut graph = self.graph.lock();
        // A lease that is given up stays in the way of later nodes, so a hopeless one is not added at all.
        let proceeds = match wait {
            true => !graph.is_hopeless(parts, access, &mut ready),
            false => parts.iter().all(|part| graph.is_free(part, access, &mut ready)),
        };
        let lease = proceeds.then(|| {
            let header = Header::new(Work::Lease, parts.iter().map(|part| Arg::new(part, access)).collect());
            let node = graph.insert((header, State::default()), (Place::CPU, false), after, &mut ready);
            let held = Held { node: node.node.expect("just inserted"), thread: ThreadTag::current() };
            graph.leases.insert(node.serial, held);
            Lease { shared: Arc::clone(self), node, stays: PhantomData }
        });
        drop(graph);
        self.dispatch(&mut ready);
        if let Some(Lease { node: NodeRef { node: Some(node), .. }, .. }) = lease {
            self.wait_until(Goal::Lease(node), || is_granted(node))?;
        }
        if wait && !proceeds { Err(wait::deadlock()) } else { Ok(lease) }
    }

    /// Ends the program's hold on a lease, unless a scope has ended it already.
    pub(super) fn end_lease(self: &Arc<Self>, serial: u64) {
        let held = self.graph.lock().leases.remove(&serial);
        if let Some(held) = held {
            let mut ready = ReadyList::new();
            self.let_go(held.node, &mut ready);
            self.dispatch(&mut ready);
            self.progress.notify();
        }
    }

    /// Called once when a lease's predecessors have finished, and once when the program is done with it.
    pub(super) fn let_go(&self, node: NodePtr, ready: &mut ReadyList) {
        if node.edges().holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            // SAFETY: the lease's `Ready` was given up to this function, and this is the second call.
            unsafe { Ready::new(node) }.finish(ready);
        } else {
            self.progress.notify();
        }
    }
}

/// Whether a lease that the program still holds has stopped waiting.
pub(super) fn is_granted(node: NodePtr) -> bool {
    node.edges().holders.load(Ordering::Acquire) == 1
}
