//! Keeps the threads of a runtime off each other's cores.
//!
//! Linux often puts a woken thread on its waker's core although another is idle, in virtual machines above all, and
//! takes milliseconds to move it. No thread stays pinned.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const NOWHERE: usize = usize::MAX;

pub(crate) struct Cores {
    /// Where each worker that is awake was last seen, and then the program's own thread.
    threads: Box<[AtomicUsize]>,
    /// The cores that the process may use.
    count: usize,
}

impl Cores {
    pub fn new(workers: usize) -> Self {
        let count = system::allowed().unwrap_or(0);
        Self { threads: (0..=workers).map(|_| NOWHERE.into()).collect(), count }
    }

    #[inline]
    fn publish(&self, thread: usize, core: usize) {
        if self.threads[thread].load(Relaxed) != core {
            self.threads[thread].store(core, Relaxed);
        }
    }

    /// Notes that a thread of the program's is at work here.
    #[inline]
    pub fn visit(&self) {
        self.publish(self.threads.len() - 1, system::current());
    }

    pub fn vacate(&self, worker: usize) {
        self.publish(worker, NOWHERE);
    }

    /// Moves a worker to a core of its own, if it shares one and another is free.
    pub fn settle(&self, worker: usize) {
        let (here, program) = (system::current(), self.threads.len() - 1);
        let others = |end: usize| {
            (0..end)
                .filter(move |&other| other != worker)
                .map(|other| self.threads[other].load(Relaxed))
                .filter(|&core| core != NOWHERE)
        };
        // With every core in use, the program's is the one to share, since it is about to wait.
        let awake = others(program).count() + 1;
        let avoided = others(if awake < self.count { program + 1 } else { program });
        if awake <= self.count && avoided.clone().any(|core| core == here) {
            system::avoid(avoided);
        }
        self.publish(worker, system::current());
    }
}

#[cfg(target_os = "linux")]
mod system {
    const SIZE: usize = size_of::<libc::cpu_set_t>();

    #[inline]
    pub fn current() -> usize {
        // SAFETY: it takes nothing, and only reads. Its -1 becomes `NOWHERE`.
        unsafe { libc::sched_getcpu() as usize }
    }

    fn affinity() -> Option<libc::cpu_set_t> {
        // SAFETY: zeros are an empty set, and it has the size that is given.
        unsafe {
            let mut set = std::mem::zeroed();
            (libc::sched_getaffinity(0, SIZE, &mut set) == 0).then_some(set)
        }
    }

    pub fn allowed() -> Option<usize> {
        // SAFETY: it only reads the set.
        affinity().map(|set| unsafe { libc::CPU_COUNT(&set) } as usize)
    }

    /// Moves this thread off these cores, and then lets it go anywhere again.
    pub fn avoid(cores: impl Iterator<Item = usize>) {
        let Some(allowed) = affinity() else { return };
        let mut others = allowed;
        // SAFETY: the sets have the size that is given, and each core is within them.
        unsafe {
            cores.filter(|&core| core < 8 * SIZE).for_each(|core| libc::CPU_CLR(core, &mut others));
            if libc::sched_setaffinity(0, SIZE, &others) == 0 {
                libc::sched_setaffinity(0, SIZE, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current() -> usize {
        super::NOWHERE
    }

    pub fn allowed() -> Option<usize> {
        None
    }

    pub fn avoid(_: impl Iterator<Item = usize>) {}
}
