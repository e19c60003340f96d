//! Waiting, and knowing when a wait could never end.
//!
//! Tasks depend only on earlier tasks, so they alone cannot deadlock. Only a guard can hold one up for good: the
//! waiter's own, one whose thread has exited, or one whose thread waits for something that those hold up.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Access;
use super::graph::Graph;
use super::lease::is_granted;
use super::node::{Action, Header, NodePtr, NodeRef, ReadyList, Work};
use crate::data::coherence::Intent;
use crate::data::root::Part;
use crate::device::POLL_ON_A_SPARE_CORE;
use crate::device::cpu::SEARCH;
use crate::runtime::Shared;
use crate::sync::{Ordering, relax};
use crate::{Error, ErrorKind, Result};

/// How often a waiter looks again for a deadlock, which a submission or a thread's exit can bring about.
const RECHECK: Duration = Duration::from_millis(100);

thread_local! {
    static INSIDE_TASK: Cell<bool> = const { Cell::new(false) };
    static ALIVE: Arc<()> = Arc::new(());
}

/// While this lives, its thread runs tasks or callbacks, and may not wait.
pub(crate) struct InsideTask(bool);

impl InsideTask {
    pub fn enter() -> Self {
        Self(INSIDE_TASK.replace(true))
    }

    pub fn now() -> bool {
        INSIDE_TASK.get()
    }
}

impl Drop for InsideTask {
    fn drop(&mut self) {
        INSIDE_TASK.set(self.0);
    }
}

pub(crate) fn refuse_inside_task() -> Result<()> {
    let why = "cannot wait inside a task or a callback: submit another task that takes the data";
    if InsideTask::now() { Err(Error::new(ErrorKind::Deadlock, why)) } else { Ok(()) }
}

/// Names a thread, and knows whether it has exited.
#[derive(Clone)]
pub(crate) struct ThreadTag(Weak<()>);

impl ThreadTag {
    pub fn current() -> Self {
        Self(ALIVE.try_with(Arc::downgrade).unwrap_or_default())
    }

    fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// What a thread waits for.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    Lease(NodePtr),
    AllTasks,
}

pub(crate) struct Waiter {
    thread: ThreadTag,
    goal: Goal,
}

/// The nodes that cannot become ready while a certain thread waits.
#[derive(Default)]
struct Stuck {
    nodes: HashSet<NodePtr>,
    /// The guards that hold them up.
    guards: Vec<NodePtr>,
    has_task: bool,
}

impl Stuck {
    fn blocks(&self, goal: Goal) -> bool {
        match goal {
            Goal::Lease(node) => self.nodes.contains(&node),
            Goal::AllTasks => self.has_task,
        }
    }
}

pub(super) fn deadlock() -> Error {
    let why = "this wait could never end: it needs data that a guard holds, and that guard's thread is this one, waits \
               for this one, or has exited. Drop the guard first";
    Error::new(ErrorKind::Deadlock, why)
}

impl Graph {
    /// Whether an access would have to wait for something that the calling thread holds up.
    pub(super) fn is_hopeless(&mut self, parts: &[Arc<Part>], access: Access, ready: &mut ReadyList) -> bool {
        if self.leases.is_empty() || parts.iter().all(|part| self.is_free(part, access, ready)) {
            return false;
        }
        let Stuck { nodes, guards, .. } = self.stuck_behind(&ThreadTag::current());
        // SAFETY: the borrow of the graph is its lock.
        let mut earlier = nodes.iter().chain(&guards).flat_map(|node| &unsafe { node.header() }.args);
        earlier.any(|arg| {
            (access, arg.access) != (Access::Read, Access::Read) && parts.iter().any(|part| part.overlaps(&arg.part))
        })
    }

    fn stuck_behind(&self, me: &ThreadTag) -> Stuck {
        let mut stuck = Stuck::default();
        let mut others: Vec<_> = self.leases.values().filter(|held| is_granted(held.node)).collect();
        loop {
            let is_blocked = |thread: &ThreadTag| {
                let mut waits = self.waiters.iter().filter(|waiter| waiter.thread.is(thread));
                thread.is(me) || thread.0.strong_count() == 0 || waits.any(|waiter| stuck.blocks(waiter.goal))
            };
            let mut frontier: Vec<_> = others.extract_if(.., |held| is_blocked(&held.thread)).map(|h| h.node).collect();
            if frontier.is_empty() {
                return stuck;
            }
            stuck.guards.extend(&frontier);
            while let Some(node) = frontier.pop() {
                for successor in node.edges().successors() {
                    if stuck.nodes.insert(successor) {
                        // SAFETY: the borrow of the graph is its lock.
                        stuck.has_task |= matches!(unsafe { successor.header() }.work, Work::Task(_));
                        frontier.push(successor);
                    }
                }
            }
        }
    }
}

impl Shared {
    /// Sleeps until `done`, which `progress` announces.
    pub(super) fn wait_until(&self, goal: Goal, done: impl Fn() -> bool) -> Result<()> {
        if done() {
            return Ok(());
        }
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let result = if self.poll_until(&done) { Ok(()) } else { self.sleep_until(goal, &done) };
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// Polls for about as long as sleeping and waking would take, or for longer while a GPU works on its own. In a
    /// sleeping worker's place, it helps with brief loops for as long as they come.
    fn poll_until(&self, done: &impl Fn() -> bool) -> bool {
        let (queues, mut since, mut spins, mut stands_in) = (&self.queues, Instant::now(), 0, false);
        self.unseated.fetch_add(1, Ordering::Relaxed);
        queues.cores.visit();
        while !done() {
            if !stands_in && queues.sleep.stand_in() {
                self.unseated.fetch_sub(1, Ordering::Relaxed);
                stands_in = true;
            }
            if stands_in
                && queues
                    .loops
                    .help(|is_brief| is_brief, || queues.sleep.stop_searching(|| queues.has_work()))
                    .is_some()
            {
                queues.sleep.start_searching();
                (since, spins) = (Instant::now(), 0);
            } else if stands_in
                && spins > 2
                && queues.sleep.searchers() == 1
                && queues.has_work()
                && !queues.loops.has_brief()
            {
                break;
            } else if spins >= 64 {
                let limit = if self.devices.has_busy_gpu() && self.has_spare_core() {
                    POLL_ON_A_SPARE_CORE
                } else if stands_in {
                    SEARCH
                } else {
                    Duration::ZERO
                };
                if since.elapsed() >= limit {
                    break;
                }
            }
            relax(&mut spins);
        }
        if !stands_in {
            self.unseated.fetch_sub(1, Ordering::Relaxed);
        } else {
            self.stand_down();
        }
        done()
    }

    pub(super) fn stand_down(&self) {
        self.queues.sleep.stand_down(|| self.queues.has_work());
        self.is_stopped().then(|| self.queues.sleep.wake_up_to(usize::MAX));
    }

    fn sleep_until(&self, goal: Goal, done: &impl Fn() -> bool) -> Result<()> {
        let me = ThreadTag::current();
        self.graph.lock().waiters.push(Waiter { thread: me.clone(), goal });
        loop {
            let mut graph = self.graph.lock();
            let finished = done();
            if finished || graph.stuck_behind(&me).blocks(goal) {
                graph.waiters.retain(|waiter| !waiter.thread.is(&me));
                return if finished { Ok(()) } else { Err(deadlock()) };
            }
            drop(graph);
            self.progress.sleep_until(RECHECK, done);
        }
    }

    /// Waits until no task is pending.
    pub fn drain(&self) -> Result<()> {
        refuse_inside_task()?;
        self.wait_until(Goal::AllTasks, || self.pending() == 0)
    }

    /// Waits for the nodes that `select` picks. Those that a guard of the caller's holds up are cancelled instead,
    /// and never touch their data.
    pub fn finish_or_cancel(self: &Arc<Self>, select: impl Fn(&Header) -> bool) {
        loop {
            let graph = self.graph.lock();
            let stuck = graph.stuck_behind(&ThreadTag::current());
            let mut running: Vec<NodeRef> = Vec::new();
            for (using, header) in graph.unfinished().filter(|(_, header)| select(header)) {
                let node = using.node.expect("unfinished");
                if matches!(header.work, Work::Join | Work::Lease | Work::Action(Action::Release)) {
                } else if stuck.nodes.contains(&node) {
                    node.edges().cancelled.store(1, Ordering::Relaxed);
                } else if node.edges().cancelled.load(Ordering::Relaxed) == 0 {
                    running.push(using);
                }
            }
            drop(graph);
            if running.is_empty() {
                return;
            }
            // If this wait fails, more nodes have become stuck, and the next round cancels them.
            let _ = self.hold(&[], Access::Read, &running, true);
        }
    }

    /// Ends all use of borrowed roots, and leaves their contents in the borrowed memory.
    pub fn give_back(self: &Arc<Self>, parts: &[Arc<Part>]) -> Result<()> {
        let roots: HashSet<_> = parts.iter().map(|part| Arc::as_ptr(&part.root)).collect();
        let uses = |header: &Header| header.args.iter().any(|arg| roots.contains(&Arc::as_ptr(&arg.part.root)));
        // A guard cannot outlive its scope, so any that is left was leaked.
        let graph = self.graph.lock();
        // SAFETY: the graph's lock is held.
        let leaked = graph.leases.iter().filter(|(_, held)| uses(unsafe { held.node.header() }));
        let leaked: Vec<u64> = leaked.map(|(&serial, _)| serial).collect();
        drop(graph);
        leaked.into_iter().for_each(|serial| self.end_lease(serial));

        let mut result = self.hold(parts, Access::ReadWrite, &[], true).map(drop);
        if result.is_err() {
            self.finish_or_cancel(uses);
        }
        for part in parts {
            let home = part.root.bring_home(&part.rect, Intent::Read);
            result = result.and(part.root.check_poison(&part.rect).map_err(Error::collected)).and(home);
            part.root.forget();
        }
        result
    }
}
