//! A parallel loop is a list of chunks. The task's own worker runs them, and idle workers join in. Each starts on a
//! stretch of its own, so that a repeated loop finds its data in the same cache.
//!
//! The owner never runs anything else while it waits, so a short loop cannot end up behind an unrelated task.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::data::pieces;
use crate::runtime::Shared;
use crate::{Error, Result};

/// How long the threads of a loop spin for each other. A yield can take a microsecond, in which they would drift apart.
pub(super) const CLOSE: Duration = Duration::from_micros(5);

thread_local! {
    /// On a worker: its runtime.
    static CREW: Cell<*const Shared> = const { Cell::new(std::ptr::null()) };
    /// The seconds that other threads have spent on this one's loops.
    static HELPED: Cell<f64> = const { Cell::new(0.0) };
    /// The worker's number.
    static WORKER: Cell<Option<usize>> = const { Cell::new(None) };
    static SEAT: Cell<usize> = const { Cell::new(0) };
}

/// Lets the loops that `work` starts on this thread call on the workers. `index` is its own number, if it is one.
pub(crate) fn enrol<R>(shared: &Shared, index: Option<usize>, work: impl FnOnce() -> R) -> R {
    let before = (CREW.replace(shared), WORKER.replace(index));
    let result = work();
    CREW.set(before.0);
    WORKER.set(before.1);
    result
}

pub(crate) fn helped() -> f64 {
    HELPED.get()
}

/// This thread's number in the loop that it last joined. Others in that loop seldom have the same.
pub(super) fn seat() -> usize {
    SEAT.get()
}

/// Calls `work` with the runtime whose worker this thread is, if it is one.
pub(crate) fn with_runtime<R>(work: impl FnOnce(&Shared) -> R) -> Option<R> {
    // SAFETY: `enrol` keeps the runtime borrowed while the pointer is set.
    unsafe { CREW.get().as_ref() }.map(work)
}

type Body<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

struct Loop {
    /// Valid while any chunk is unfinished.
    body: *const Body<'static>,
    /// The next chunk of each stretch, and its end.
    stretches: Box<[CachePadded<(AtomicUsize, usize)>]>,
    unfinished: AtomicUsize,
    failure: Mutex<Option<Error>>,
    owner: Thread,
    owner_index: Option<usize>,
    /// Whether it is generated code that ends soon, which a waiting thread can afford to help with.
    is_brief: bool,
}

// SAFETY: the body is `Sync`.
unsafe impl Send for Loop {}
// SAFETY: as above.
unsafe impl Sync for Loop {}

/// The loops that have chunks left to claim.
#[derive(Default)]
pub(crate) struct Loops {
    open: Mutex<Vec<Arc<Loop>>>,
    count: AtomicUsize,
}

impl Loop {
    /// Claims and runs chunks until none is left. Returns how many, and whether this thread finished the loop.
    fn run_chunks(&self) -> (usize, bool) {
        // A stand-in has no number, so it and its partner go by their roles.
        let own = match (WORKER.get(), self.owner_index) {
            (Some(index), Some(_)) => index,
            (Some(index), None) => index.max(1),
            (None, owner) => owner.map_or(0, |owner| owner + 1),
        };
        SEAT.set(own);
        let (mut done, (before, after)) = (0, self.stretches.split_at(own % self.stretches.len()));
        for (next, end) in after.iter().chain(before).map(|stretch| &**stretch) {
            while let chunk = next.fetch_add(1, Ordering::Relaxed)
                && chunk < *end
            {
                done += 1;
                // SAFETY: this chunk is unfinished, so the owner is still inside `for_each_chunk`.
                if let Err(error) = Error::catch(|| unsafe { (*self.body)(chunk) }) {
                    self.failure.lock().get_or_insert(error);
                    done += self
                        .stretches
                        .iter()
                        .map(|rest| rest.1.saturating_sub(rest.0.swap(rest.1, Ordering::Relaxed)))
                        .sum::<usize>();
                }
            }
        }
        (done, done > 0 && self.unfinished.fetch_sub(done, Ordering::AcqRel) == done)
    }

    fn has_chunks(&self) -> bool {
        self.stretches.iter().any(|stretch| stretch.0.load(Ordering::Relaxed) < stretch.1)
    }
}

impl Loops {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.count.load(Ordering::Acquire) > 0
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Loop>>)) -> Option<Arc<Loop>> {
        let mut open = self.open.lock();
        change(&mut open);
        open.retain(|entry| entry.has_chunks());
        self.count.store(open.len(), Ordering::Release);
        open.first().cloned()
    }

    pub fn has_brief(&self) -> bool {
        self.open.lock().iter().all(|open| open.is_brief) && self.is_open()
    }

    /// Works on an open loop that `accepts` takes, by whether it is brief. Returns that, if there was one.
    pub fn help(&self, accepts: impl Fn(bool) -> bool, starting: impl FnOnce()) -> Option<bool> {
        // Helpers go round the open loops.
        let open = self.is_open().then(|| {
            self.change(|open| {
                let turn = open.len().min(1);
                open.rotate_left(turn)
            })
        })?;
        let open = open.filter(|open| accepts(open.is_brief))?;
        starting();
        if open.run_chunks().1 {
            open.owner.unpark();
        }
        Some(open.is_brief)
    }
}

/// How many threads a loop started here could use at this moment: this one, and the idle workers.
pub fn available_workers() -> usize {
    with_runtime(|shared| shared.config.cpus.min(1 + shared.queues.sleep.idle())).unwrap_or(1)
}

/// Calls `body` with each number in `0..chunks`. Inside a CPU task, idle workers take a share: this is how a
/// hand-written version runs in parallel. Anywhere else the calls are made in order.
///
/// # Errors
/// The error of a call that fails. No chunk starts after that.
pub fn for_each_chunk(chunks: usize, body: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    run_chunks(chunks, false, &body)
}

pub(super) fn run_chunks(chunks: usize, is_brief: bool, body: &Body<'_>) -> Result<()> {
    let is_shared = |shared: &Shared| chunks > 1 && shared.config.cpus > 1;
    let shared =
        with_runtime(|shared| is_shared(shared).then(|| share(shared, chunks.min(usize::MAX / 2), is_brief, body)));
    shared.flatten().unwrap_or_else(|| (0..chunks).try_for_each(body))
}

fn share(Shared { queues, config, .. }: &Shared, chunks: usize, is_brief: bool, body: &Body<'_>) -> Result<()> {
    let stretch = |chunks: std::ops::Range<usize>| (AtomicUsize::new(chunks.start), chunks.end).into();
    let shared = Arc::new(Loop {
        // SAFETY: only the lifetime changes, and this function returns only when every chunk has finished.
        body: unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
        stretches: pieces(chunks, config.cpus.min(chunks)).map(stretch).collect(),
        unfinished: AtomicUsize::new(chunks),
        failure: Mutex::new(None),
        owner: thread::current(),
        owner_index: WORKER.get(),
        is_brief,
    });
    queues.loops.change(|open| open.push(Arc::clone(&shared)));
    queues.sleep.notify();
    let (start, (own, _)) = (Instant::now(), shared.run_chunks());
    HELPED.set(HELPED.get() + start.elapsed().as_secs_f64() * (chunks - own) as f64 / own.max(1) as f64);
    queues.loops.change(|_| {});
    let since = Instant::now();
    while shared.unfinished.load(Ordering::Acquire) > 0 {
        match since.elapsed() {
            waited if waited < CLOSE => std::hint::spin_loop(),
            waited if waited < 2 * super::SEARCH => thread::yield_now(),
            _ => thread::park(),
        }
    }
    shared.failure.lock().take().map_or(Ok(()), Err)
}
