//! Wakes the program's threads when what they wait for may have come about.

use std::time::{Duration, Instant};

use crate::sync::{AtomicUsize, Condvar, Mutex, Ordering, fence};

/// A waiter registers, then checks its condition. A notifier makes the condition true, then checks for waiters. The
/// two fences ensure that at least one sees the other.
#[derive(Default)]
pub(crate) struct Signal {
    waiters: AtomicUsize,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    #[inline]
    pub fn notify(&self) {
        fence(Ordering::SeqCst);
        if self.waiters.load(Ordering::Relaxed) > 0 {
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }

    /// Sleeps until `done` or for `limit`. Returns whether `done` came true.
    pub fn sleep_until(&self, limit: Duration, done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        let mut lock = self.lock.lock().expect("no panic under this lock");
        self.waiters.fetch_add(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let finished = loop {
            let finished = done();
            match limit.checked_sub(start.elapsed()) {
                Some(left) if !finished => lock = self.changed.wait_timeout(lock, left).expect("as above").0,
                _ => break finished,
            }
        };
        self.waiters.fetch_sub(1, Ordering::Relaxed);
        finished
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn a_notification_is_never_lost() {
        loom::model(|| {
            let shared = Arc::new((Signal::default(), AtomicUsize::new(0)));
            let theirs = shared.clone();
            loom::thread::spawn(move || {
                theirs.1.store(1, Ordering::Relaxed);
                theirs.0.notify();
            });
            assert!(shared.0.sleep_until(Duration::MAX, || shared.1.load(Ordering::Relaxed) == 1));
        });
    }
}
