//! The ready tasks of the CPU workers.
//!
//! A task of priority 0 goes to the queue of the worker that released it, where its data is warm, or else to a
//! common queue. Idle workers steal. Tasks with other priorities share one heap.

use std::sync::atomic::{AtomicI64, Ordering};

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::cores::Cores;
use super::ranked::Ranked;
use super::sleep::Sleep;
use crate::device::cpu::Loops;
use crate::task::node::Ready;

const EMPTY: i64 = i64::MIN;

pub(crate) type Local = Worker<Ready>;

pub(crate) struct Queues {
    common: Injector<Ready>,
    stealers: Box<[Stealer<Ready>]>,
    ranked: CachePadded<Mutex<Ranked>>,
    /// The highest priority in `ranked`.
    top: CachePadded<AtomicI64>,
    pub loops: CachePadded<Loops>,
    pub sleep: CachePadded<Sleep>,
    pub cores: Cores,
}

impl Queues {
    pub fn new(workers: usize) -> (Self, Vec<Local>) {
        let locals: Vec<Local> = (0..workers).map(|_| Worker::new_fifo()).collect();
        let queues = Self {
            common: Injector::new(),
            stealers: locals.iter().map(Worker::stealer).collect(),
            ranked: CachePadded::default(),
            top: AtomicI64::new(EMPTY).into(),
            loops: CachePadded::default(),
            sleep: CachePadded::default(),
            cores: Cores::new(workers),
        };
        (queues, locals)
    }

    #[inline]
    pub fn push(&self, task: Ready) {
        if task.header().priority == 0 {
            self.common.push(task)
        } else {
            self.push_ranked(task)
        }
        self.sleep.notify();
    }

    #[inline]
    pub fn push_local(&self, local: &Local, task: Ready) {
        if task.header().priority == 0 {
            local.push(task)
        } else {
            self.push_ranked(task)
        }
        self.sleep.notify();
    }

    fn push_ranked(&self, task: Ready) {
        let mut ranked = self.ranked.lock();
        ranked.push(task);
        self.top.store(ranked.top().map_or(EMPTY, i64::from), Ordering::Release);
    }

    fn pop_ranked(&self, above: i64) -> Option<Ready> {
        if self.top.load(Ordering::Acquire) <= above {
            return None;
        }
        let mut ranked = self.ranked.lock();
        let task = ranked.top().filter(|&top| i64::from(top) > above).and_then(|_| ranked.pop());
        self.top.store(ranked.top().map_or(EMPTY, i64::from), Ordering::Release);
        task
    }

    /// Whether no queued task should start before one of this priority.
    #[inline]
    pub fn may_run(&self, priority: i32) -> bool {
        priority >= 0 && i64::from(priority) >= self.top.load(Ordering::Acquire)
    }

    /// The next task for worker `index`. With `fair` set, the common queue comes before its own.
    #[inline]
    pub fn pop(&self, index: usize, local: &Local, fair: bool) -> Option<Ready> {
        self.pop_ranked(0)
            .or_else(|| if fair { self.common.steal().success() } else { None })
            .or_else(|| local.pop())
            .or_else(|| self.steal(index, local))
            .or_else(|| self.pop_ranked(EMPTY))
    }

    fn steal(&self, index: usize, local: &Local) -> Option<Ready> {
        loop {
            let others = self.stealers[index + 1..].iter().chain(&self.stealers[..index]);
            let from_others =
                || others.filter(|other| !other.is_empty()).map(|o| o.steal_batch_and_pop(local)).collect();
            match self.common.steal_batch_and_pop(local).or_else(from_others) {
                Steal::Success(task) => {
                    // The rest of the batch was invisible for a moment, in which another worker may have dozed off.
                    if !local.is_empty() {
                        self.sleep.notify();
                    }
                    return Some(task);
                }
                Steal::Empty => return None,
                Steal::Retry => {}
            }
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.common.is_empty()
            || self.top.load(Ordering::Acquire) != EMPTY
            || self.loops.is_open()
            || self.stealers.iter().any(|stealer| !stealer.is_empty())
    }

    /// Whether no worker has anything to do.
    pub fn is_idle(&self) -> bool {
        !self.has_work() && self.sleep.idle() == self.stealers.len()
    }
}
