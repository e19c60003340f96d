//! Puts idle workers to sleep, and wakes one when work appears.
//!
//! A worker is busy, searching or asleep. While one searches, new work wakes nobody: the searcher will find it, and
//! then wakes the next if more is left. So a stream of tasks costs no system calls.
//!
//! A thread that waits for tasks may *stand in* for a sleeper, and then counts as that worker. It has a core already,
//! so a short loop gets its help sooner than a sleeper's, and no more threads run than there are workers.
//!
//! Whoever adds work publishes it, then reads the counts. A worker that stops searching changes the counts, then
//! looks for work. A `SeqCst` fence stands between the two steps on each side, so one of them sees the other.

use crate::sync::{AtomicU64, Condvar, Mutex, Ordering, fence};

const SEARCHING: u64 = 1;
const ASLEEP: u64 = 1 << 32;

#[derive(Default)]
pub(crate) struct Sleep {
    /// The number of sleepers times `ASLEEP`, plus the number of searchers.
    counts: AtomicU64,
    /// Wake-ups that no sleeper has taken yet. Their takers already count as searching.
    tickets: Mutex<usize>,
    wake: Condvar,
}

impl Sleep {
    /// Workers that are not running anything.
    #[inline]
    pub fn idle(&self) -> usize {
        let counts = self.counts.load(Ordering::SeqCst);
        (counts / ASLEEP + counts % ASLEEP) as usize
    }

    #[inline]
    pub fn start_searching(&self) {
        self.counts.fetch_add(SEARCHING, Ordering::SeqCst);
    }

    /// A searcher has taken some work.
    #[inline]
    pub fn stop_searching(&self, more_work: impl Fn() -> bool) {
        let counts = self.counts.fetch_sub(SEARCHING, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        if counts % ASLEEP == 1 && counts >= ASLEEP && more_work() {
            self.wake_one();
        }
    }

    /// Work has been published.
    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        let counts = self.counts.load(Ordering::Relaxed);
        if counts >= ASLEEP && counts.is_multiple_of(ASLEEP) {
            self.wake_one();
        }
    }

    fn wake_one(&self) {
        self.wake_up_to(1);
    }

    /// Turns up to `count` sleepers into searchers.
    pub fn wake_up_to(&self, count: usize) {
        let mut tickets = self.tickets.lock().expect("no panic under this lock");

        let woken = (self.counts.load(Ordering::Relaxed) / ASLEEP).min(count as u64);
        self.counts.fetch_sub(woken * (ASLEEP - SEARCHING), Ordering::SeqCst);
        *tickets += woken as usize;
        drop(tickets);
        (0..woken).for_each(|_| self.wake.notify_one());
    }

    #[inline]
    pub fn searchers(&self) -> u64 {
        self.counts.load(Ordering::SeqCst) % ASLEEP
    }

    /// Has the caller search in a sleeper's place, if there is one.
    pub fn stand_in(&self) -> bool {
        let has_sleeper = || self.counts.load(Ordering::Relaxed) >= ASLEEP;
        let lock = || self.tickets.lock().expect("no panic under this lock");
        let Some(_tickets) = has_sleeper().then(lock).filter(|_| has_sleeper()) else { return false };
        self.counts.fetch_sub(ASLEEP - SEARCHING, Ordering::SeqCst);

        true
    }

    /// A searching stand-in gives its place back.
    pub fn stand_down(&self, has_work: impl Fn() -> bool) {
        self.counts.fetch_add(ASLEEP - SEARCHING, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        if has_work() {
            self.notify();
        }
    }

    /// A searcher sleeps, unless there is work. It returns as a searcher.
    pub fn sleep(&self, has_work: impl Fn() -> bool) {
        let mut tickets = self.tickets.lock().expect("no panic under this lock");
        self.counts.fetch_add(ASLEEP - SEARCHING, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        if has_work() {
            self.counts.fetch_sub(ASLEEP - SEARCHING, Ordering::SeqCst);
            return;
        }
        while *tickets == 0 {
            tickets = self.wake.wait(tickets).expect("as above");
        }
        *tickets -= 1;
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;

    use super::*;

    /// Each worker takes one item and never comes back, as if its task blocked. Both items must still be taken.
    #[test]
    fn work_is_never_left_while_a_worker_sleeps() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let shared = Arc::new((Sleep::default(), AtomicU64::new(0)));
            let workers = [shared.clone(), shared.clone()].map(|shared| {
                loom::thread::spawn(move || {
                    let (sleep, items) = &*shared;
                    let has_work = || items.load(Ordering::Relaxed) > 0;
                    sleep.start_searching();
                    while items.try_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1)).is_err() {
                        sleep.sleep(has_work);
                    }
                    sleep.stop_searching(has_work);
                })
            });
            let stands_in = shared.0.stand_in();
            for _ in 0..2 {
                shared.1.fetch_add(1, Ordering::Relaxed);
                shared.0.notify();
            }
            if stands_in {
                shared.0.stand_down(|| shared.1.load(Ordering::Relaxed) > 0);
            }
            workers.into_iter().for_each(|worker| worker.join().unwrap());
            assert_eq!(shared.1.load(Ordering::Relaxed), 0);
        });
    }
}
