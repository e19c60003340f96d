//! The ready tasks of one device.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::sched::ranked::Ranked;
use crate::sched::signal::Signal;
use crate::task::node::Ready;

#[derive(Default)]
pub(crate) struct Queue {
    tasks: Mutex<Ranked>,
    queued: AtomicUsize,
    /// Tasks pushed and not yet done with.
    load: AtomicUsize,
    closed: AtomicBool,
    arrival: Signal,
}

impl Queue {
    pub fn push(&self, task: Ready) {
        self.load.fetch_add(1, Ordering::SeqCst);
        let mut tasks = self.tasks.lock();
        tasks.push(task);
        self.queued.fetch_add(1, Ordering::Release);
        drop(tasks);
        self.arrival.notify();
    }

    pub fn has_task(&self) -> bool {
        self.queued.load(Ordering::Acquire) > 0
    }

    pub fn pop(&self) -> Option<Ready> {
        self.has_task().then(|| self.tasks.lock().pop())?.inspect(|_| _ = self.queued.fetch_sub(1, Ordering::Relaxed))
    }

    /// The tasks that are queued or in flight.
    pub fn len(&self) -> usize {
        self.load.load(Ordering::SeqCst)
    }

    pub fn done_with(&self, tasks: usize) {
        self.load.fetch_sub(tasks, Ordering::SeqCst);
    }

    /// Sleeps until a task arrives or the queue closes, or for `limit`.
    pub fn sleep(&self, limit: Duration) {
        self.arrival.sleep_until(limit, || self.has_task() || self.is_closed());
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.arrival.notify();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }
}
