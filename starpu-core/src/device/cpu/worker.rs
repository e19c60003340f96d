//! The life of a CPU worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::loops;
use crate::Error;
use crate::runtime::Shared;
use crate::sched::queues::Local;
use crate::task::node::{Ready, ReadyList};
use crate::task::wait::InsideTask;

/// How long an idle worker looks for work before it sleeps.
pub(crate) const SEARCH: Duration = Duration::from_micros(100);
/// How long it stays awake while a library expects an outside event.
const POLLING: Duration = Duration::from_millis(10);
/// Tasks shorter than this cost more to hand over one by one than to run.
const BRIEF: Duration = Duration::from_nanos(700);
/// After such tasks a worker waits this long before it looks for more, so that they come in batches and the
/// submitter keeps its cache lines.
const LINGER: Duration = Duration::from_micros(20);
/// After this many tasks a worker looks at the common queue first, and tells a throttled submitter of its progress.
const ROUND: u64 = 64;

/// One worker's counts. Only that worker writes them.
#[derive(Default)]
pub(crate) struct Counters {
    pub ran: AtomicU64,
    /// Cancelled tasks too. It rises only after a task's successors have been released.
    pub finished: AtomicU64,
}

fn bump(counter: &AtomicU64) -> u64 {
    let count = counter.load(Ordering::Relaxed) + 1;
    counter.store(count, Ordering::Release);
    count
}

pub(crate) fn run_worker(shared: &Arc<Shared>, index: usize, local: &Local) {
    let _inside = InsideTask::enter();
    let (queues, counters) = (&shared.queues, &shared.counters[index]);
    loops::enrol(shared, Some(index), || {
        let mut ready = ReadyList::new();
        let mut lingers = false;
        while let Some(first) = search(shared, index, local, lingers) {
            let (mut next, start, before) = (Some(first), Instant::now(), counters.finished.load(Ordering::Relaxed));
            while let Some(mut task) = next.take() {
                let (ran, result) = shared.run_task(&mut task, index);
                if ran {
                    bump(&counters.ran);
                }
                shared.complete(task, result, &mut ready);
                let fair = counters.finished.load(Ordering::Relaxed).is_multiple_of(ROUND);
                // The best successor runs here next, with no trip through a queue.
                shared.dispatch_with(&mut ready, |mut successor| {
                    match &mut next {
                        None => return next = Some(successor),
                        Some(kept) if kept.header().priority < successor.header().priority => {
                            std::mem::swap(kept, &mut successor)
                        }
                        Some(_) => {}
                    }
                    queues.push_local(local, successor);
                });
                bump(&counters.finished);
                if let Some(outranked) = next.take_if(|task| fair || !queues.may_run(task.header().priority)) {
                    queues.push_local(local, outranked);
                }
                if fair {
                    shared.progress.notify();
                }
                next = next.or_else(|| queues.pop(index, local, fair));
            }
            lingers = start.elapsed().as_nanos()
                < BRIEF.as_nanos() * u128::from(counters.finished.load(Ordering::Relaxed) - before);
        }
    });
}

/// Helps with parallel loops, or sleeps, until there is a task. Gives `None` when the runtime stops.
fn search(shared: &Shared, index: usize, local: &Local, mut lingers: bool) -> Option<Ready> {
    // A worker sleeps at once if a waiting thread could have done its last job.
    let (queues, mut gives_way) = (&shared.queues, false);
    // A thread that waits for this one's work has a core of its own, and may soon bring more.
    let mut spins = shared.waiting.load(Ordering::Relaxed) > 0 && shared.queues.sleep.idle() > 0;
    'idle: loop {
        queues.sleep.start_searching();
        shared.progress.notify();
        queues.cores.settle(index);
        let mut since = Instant::now();
        loop {
            lingers = lingers
                && since.elapsed() < LINGER
                && shared.waiting.load(Ordering::Relaxed) == 0
                && shared.config.on_idle.is_none();
            if lingers {
            } else if queues.has_work() {
                if let Some(task) = queues.pop(index, local, false) {
                    queues.sleep.stop_searching(|| queues.has_work());
                    return Some(task);
                } else if let Some(was_brief) =
                    queues.loops.help(|_| true, || queues.sleep.stop_searching(|| queues.has_work()))
                {
                    gives_way = was_brief && shared.unseated.load(Ordering::Relaxed) > 0;
                    spins = true;
                    continue 'idle;
                }
            } else if shared.is_stopped() {
                return None;
            } else if shared.config.on_idle.as_ref().is_some_and(|poll| Error::catch(|| Ok(poll())).unwrap_or(false))
                && since.elapsed() < POLLING
            {
                if queues.has_work() {
                    continue;
                }
            } else if std::mem::take(&mut gives_way) || since.elapsed() > SEARCH {
                queues.cores.vacate(index);
                queues.sleep.sleep(|| queues.has_work() || shared.is_stopped());
                queues.cores.settle(index);
                since = Instant::now();
                continue;
            }
            // The submitter may need this core.
            if spins && since.elapsed() < loops::CLOSE { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}
