//! The submitting side of the task graph. One lock guards it, which gives all submissions one order.

use std::collections::{HashMap, VecDeque};

use super::edges::BIAS;
use super::lease::Held;
use super::node::{Header, Node, NodePtr, NodeRef, Ready, ReadyList, State, Work};
use super::wait::Waiter;
use crate::sched::Place;

#[derive(Default)]
pub(crate) struct Graph {
    serial: u64,
    /// Every node, least recently issued first. The front one is reused if it has finished.
    nodes: VecDeque<NodePtr>,
    misses: usize,
    blocks: Vec<Block>,
    /// The guards and waits that the program holds, by serial number.
    pub(super) leases: HashMap<u64, Held>,
    /// The threads that wait while holding a lease.
    pub(super) waiters: Vec<Waiter>,
    /// Tasks that ran inside `submit`.
    pub ran_inline: u64,
    /// New dependencies, as serial numbers, while the planner or a trace wants them.
    pub(super) edges: Option<Vec<(u64, u64)>>,
    /// Whether histories remember finished nodes, so that a trace has the same dependencies however the timing falls.
    pub(super) is_traced: bool,
}

/// Owns nodes that are shared by pointer.
struct Block(*mut [Node]);

// SAFETY: see `NodePtr`.
unsafe impl Send for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it came from a `Box`, and the runtime that held the pointers to its nodes is gone.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

/// A node that is still being given its predecessors, and so cannot become ready.
#[must_use]
pub(crate) struct Open {
    node: NodePtr,
    serial: u64,
    edges: u32,
}

impl Open {
    #[inline]
    pub fn reference(&self) -> NodeRef {
        NodeRef { node: Some(self.node), serial: self.serial }
    }

    #[inline]
    fn wait_for(&mut self, earlier: NodeRef) {
        if let Some(node) = earlier.node {
            self.edges += u32::from(node.edges().add(earlier.serial, self.node, self.node.edges()));
        }
    }

    /// Whether the count of predecessors is far from its limit.
    pub fn has_room(&self) -> bool {
        self.edges < BIAS / 2
    }

    #[inline]
    pub fn seal(self) -> Option<Ready> {
        // SAFETY: this is the last arrival.
        self.node.edges().arrive(BIAS - self.edges).then(|| unsafe { Ready::new(self.node) })
    }

    /// Seals a join, and finishes it at once if it has nothing to wait for.
    pub fn seal_join(self, ready: &mut ReadyList) -> NodeRef {
        let join = self.reference();
        if let Some(done) = self.seal() {
            done.finish(ready);
        }
        join
    }
}

impl Graph {
    /// Makes a node wait for an earlier one.
    #[inline]
    pub(super) fn link(&mut self, earlier: NodeRef, later: &mut Open) {
        later.wait_for(earlier);
        if let Some(edges) = self.edges.as_mut().filter(|_| earlier.serial != 0) {
            edges.push((earlier.serial, later.serial));
        }
    }

    /// The serial number that the next node gets.
    pub(super) fn coming_serial(&self) -> u64 {
        self.serial + 1
    }

    #[inline]
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    #[inline]
    fn open(&mut self, header: Header, state: State, place: Place, follows: bool) -> Open {
        let (node, serial) = (self.spare_node(), self.next_serial());
        // SAFETY: `&mut self` is the lock, and the node is finished or new.
        unsafe { node.refill(header, state) };
        node.edges().open(serial, place.0, follows);
        Open { node, serial, edges: 0 }
    }

    pub(super) fn open_join(&mut self) -> Open {
        self.open(Header::new(Work::Join, Default::default()), State::default(), Place::CPU, false)
    }

    /// Adds a node after all that it conflicts with, and after `earlier`. If that is nothing, it joins `ready`.
    #[inline]
    pub fn insert(
        &mut self,
        body: (Header, State),
        place: (Place, bool),
        earlier: &[NodeRef],
        ready: &mut ReadyList,
    ) -> NodeRef {
        // Only `submit` passes edges on, so without one they must not pile up.
        self.edges.iter_mut().filter(|edges| edges.len() > 1 << 16).for_each(Vec::clear);
        let open = self.add(body, place, earlier, ready);
        let reference = open.reference();
        ready.extend(open.seal());
        reference
    }

    /// The same, but the caller seals the node.
    #[inline]
    pub(super) fn add(
        &mut self,
        (header, state): (Header, State),
        (place, follows): (Place, bool),
        earlier: &[NodeRef],
        ready: &mut ReadyList,
    ) -> Open {
        let mut open = self.open(header, state, place, follows);
        let node = open.node;
        // SAFETY: an open node is unfinished.
        for arg in &unsafe { node.header() }.args {
            self.record(&mut open, &arg.part, arg.access, ready);
        }
        earlier.iter().for_each(|&earlier| self.link(earlier, &mut open));
        open
    }

    /// Tasks finish roughly in order, so the oldest node is nearly always free. Unfinished ones go to the back. The
    /// pool grows only when misses outnumber hits by half its size, which keeps it near the number of pending tasks.
    #[inline]
    fn spare_node(&mut self) -> NodePtr {
        let is_free = |node: &NodePtr| node.edges().is_closed(node.edges().serial());
        if !self.nodes.front().is_some_and(is_free) {
            let patience = (self.nodes.len() / 2).saturating_sub(self.misses);
            match self.nodes.iter().take(patience).position(is_free) {
                Some(skipped) => {
                    self.misses += skipped;
                    self.nodes.rotate_left(skipped);
                }
                None => self.grow(),
            }
        }
        self.misses = self.misses.saturating_sub(1);
        let node = self.nodes.pop_front().expect("the front one is free");
        self.nodes.push_back(node);
        if let Some(soon) = self.nodes.get(6) {
            soon.prefetch();
        }
        node
    }

    #[cold]
    fn grow(&mut self) {
        let block =
            Box::into_raw((0..(self.nodes.len() / 8).max(64)).map(|_| Node::default()).collect::<Box<[Node]>>());
        self.blocks.push(Block(block));
        // SAFETY: the block was just made, and lives as long as the graph.
        unsafe { &*block }.iter().rev().for_each(|node| self.nodes.push_front(NodePtr::new(node)));
        self.misses = 0;
    }

    /// Every node that has not finished, with its header.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = (NodeRef, &Header)> {
        let uses = self.nodes.iter().map(|node| (node, NodeRef { node: Some(*node), serial: node.edges().serial() }));
        // SAFETY: the borrow of the graph is its lock.
        uses.filter(|(_, using)| !using.is_finished()).map(|(node, using)| (using, unsafe { node.header() }))
    }
}
