//! Keeps a fast submitter from filling memory with pending tasks and with the data that they hold.

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use super::wait::InsideTask;
use crate::data::root::Part;
use crate::runtime::Shared;

/// How long a throttled submitter waits with no task finishing, before it suspects that they wait for it.
const STALL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Throttle {
    /// The weight of dropped handles that pending tasks still hold.
    pub dropped_bytes: AtomicUsize,
    /// The count of submitted tasks up to which the limit cannot have been reached. It spares most submissions a
    /// look at the workers' counters.
    clear_until: AtomicU64,
    /// Stalls since the backlog was last within the limits. Each raises them by their base value.
    stalls: AtomicU32,
}

/// The bytes that a dropped root counts as: its data, up to a size that cannot overflow the total, and its records.
pub(super) fn weight(whole: &Part) -> usize {
    whole.bytes().min(1 << (usize::BITS - 24)) + 1024
}

impl Shared {
    #[inline]
    pub(super) fn throttle(&self) {
        let Throttle { dropped_bytes, clear_until, .. } = &*self.throttle;
        if self.submitted.load(Ordering::Relaxed) >= clear_until.load(Ordering::Relaxed)
            || dropped_bytes.load(Ordering::Relaxed) > self.config.max_dropped_bytes
        {
            self.wait_for_room();
        }
    }

    /// Whether the backlog is within `quarters` quarters of the limits.
    fn is_within(&self, quarters: u64) -> bool {
        let bytes = self.throttle.dropped_bytes.load(Ordering::Relaxed) as u64;
        self.pending().saturating_mul(4) < self.config.max_pending_tasks.saturating_mul(quarters)
            && bytes.saturating_mul(4) <= (self.config.max_dropped_bytes as u64).saturating_mul(quarters)
    }

    fn wait_for_room(&self) {
        let Throttle { clear_until, stalls, .. } = &*self.throttle;
        self.queues.cores.visit();
        if self.is_within(4) {
            stalls.store(0, Ordering::Relaxed);
            let room = self.config.max_pending_tasks.saturating_sub(self.pending());
            return clear_until.store(self.submitted.load(Ordering::Relaxed).saturating_add(room), Ordering::Relaxed);
        }
        let stalled = stalls.load(Ordering::Relaxed);
        let raised = 4 * u64::from(stalled);
        if InsideTask::now() || self.is_within(raised + 4) {
            return;
        }
        // With every worker idle, what is pending waits for a guard, perhaps the caller's.
        let may_go = || self.is_within(raised + 2) || self.queues.is_idle() && self.devices.is_idle();
        loop {
            let before = self.finished();
            if self.progress.sleep_until(STALL * (1 << stalled.min(16)), may_go) {
                return;
            }
            // Arbitrary Rust in a task may be waiting for something that the caller does after submitting.
            if self.finished() == before {
                return stalls.store(stalled + 1, Ordering::Relaxed);
            }
        }
    }
}
