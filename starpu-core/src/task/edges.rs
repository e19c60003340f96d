//! The dependency edges of one node: the only state that a submitter and a worker change at the same time.
//!
//! # Memory ordering
//!
//! All that a task wrote is visible to a successor by either of two routes. If the edge was added, the task's
//! [`arrive`](Edges::arrive) releases and the last arrival acquires. If it was refused, [`close`](Edges::close)
//! released, and the submitter's look at the state acquired.

use smallvec::SmallVec;

use crate::sync::{AtomicU8, AtomicU32, AtomicU64, Ordering, UnsafeCell, relax};

const LOCKED: u64 = 1;
const CLOSED: u64 = 2;
/// The task has been enqueued on its device.
const LAUNCHED: u64 = 4;
const SERIAL_SHIFT: u32 = 3;

/// What `waiting` starts at, so that it cannot reach zero while edges are still being added.
pub(crate) const BIAS: u32 = 1 << 31;

pub(crate) type Successors<N> = SmallVec<N, 3>;

pub(crate) struct Edges<N> {
    /// The serial number of the node's present use, and the flags above.
    state: AtomicU64,
    waiting: AtomicU32,
    place: AtomicU8,
    /// Whether the task may be enqueued behind a predecessor on the same device before that has completed.
    follows: AtomicU8,
    /// Parties that must let go before a lease ends.
    pub holders: AtomicU8,
    /// Set under the graph's lock, while the node is stuck, so that it never touches its data.
    pub cancelled: AtomicU8,
    successors: UnsafeCell<Successors<N>>,
}

// SAFETY: the `LOCKED` bit guards `successors`.
unsafe impl<N: Send> Sync for Edges<N> {}

impl<N> Default for Edges<N> {
    fn default() -> Self {
        Self {
            state: AtomicU64::new(CLOSED),
            waiting: AtomicU32::new(0),
            place: AtomicU8::new(0),
            follows: AtomicU8::new(0),
            holders: AtomicU8::new(0),
            cancelled: AtomicU8::new(0),
            successors: UnsafeCell::new(SmallVec::new()),
        }
    }
}

impl<N: Copy + PartialEq> Edges<N> {
    /// Starts a new use of a closed node.
    #[inline]
    pub fn open(&self, serial: u64, place: u8, follows: bool) {
        self.waiting.store(BIAS, Ordering::Relaxed);
        self.place.store(place, Ordering::Relaxed);
        self.follows.store(follows.into(), Ordering::Relaxed);
        self.holders.store(2, Ordering::Relaxed);
        self.cancelled.store(0, Ordering::Relaxed);
        self.state.store(serial << SERIAL_SHIFT, Ordering::Release);
    }

    #[inline]
    pub fn serial(&self) -> u64 {
        self.state.load(Ordering::Relaxed) >> SERIAL_SHIFT
    }

    #[inline]
    pub fn place(&self) -> u8 {
        self.place.load(Ordering::Relaxed)
    }

    pub fn set_place(&self, place: u8) {
        self.place.store(place, Ordering::Relaxed);
    }

    /// Whether this task may be enqueued right behind `earlier`.
    #[inline]
    pub fn follows(&self, earlier: &Self) -> bool {
        self.follows.load(Ordering::Relaxed) != 0 && self.place() == earlier.place()
    }

    /// Whether the use with this serial number has ended.
    #[inline]
    pub fn is_closed(&self, serial: u64) -> bool {
        let state = self.state.load(Ordering::Acquire);
        state >> SERIAL_SHIFT != serial || state & CLOSED != 0
    }

    /// Runs `change` on the successors and the state, unless the use `serial` has ended.
    #[inline]
    fn locked<R>(&self, serial: u64, change: impl FnOnce(&mut Successors<N>, &mut u64) -> R) -> Option<R> {
        let mut spins = 0;
        loop {
            let mut state = self.state.load(Ordering::Acquire);
            if state >> SERIAL_SHIFT != serial || state & CLOSED != 0 {
                return None;
            }
            let unlocked = state & !LOCKED;
            if self.state.compare_exchange(unlocked, state | LOCKED, Ordering::Acquire, Ordering::Relaxed).is_ok() {
                state = unlocked;
                // SAFETY: this thread set the `LOCKED` bit.
                let result = self.successors.with_mut(|list| change(unsafe { &mut *list }, &mut state));
                self.state.store(state, Ordering::Release);
                return Some(result);
            }
            relax(&mut spins);
        }
    }

    /// Makes `successor` wait for the use `serial`. Returns whether it now has one more arrival to expect.
    #[inline]
    pub fn add(&self, serial: u64, successor: N, its_edges: &Self) -> bool {
        let added = self.locked(serial, |list, state| {
            let needless = list.last() == Some(&successor) || *state & LAUNCHED != 0 && its_edges.follows(self);
            if !needless {
                list.push(successor);
            }
            !needless
        });
        added == Some(true)
    }

    /// Counts off `count` predecessors, or the unused rest of [`BIAS`]. Returns whether none is left.
    #[inline]
    pub fn arrive(&self, count: u32) -> bool {
        count == BIAS || self.waiting.fetch_sub(count, Ordering::AcqRel) == count
    }

    /// Ends the present use, and returns its successors. The node may be reused at once.
    #[inline]
    pub fn close(&self) -> Successors<N> {
        let successors = self.locked(self.serial(), |list, state| {
            *state |= CLOSED;
            std::mem::take(list)
        });
        successors.expect("a node is closed once")
    }

    /// Marks the task as enqueued, and takes out the successors that may follow it.
    pub fn launch(&self, may_follow: impl Fn(N) -> bool) -> Successors<N> {
        let followers = self.locked(self.serial(), |list, state| {
            *state |= LAUNCHED;
            let followers;
            (followers, *list) = list.iter().copied().partition(|&successor| may_follow(successor));
            followers
        });
        followers.unwrap_or_default()
    }

    /// A copy of the successors.
    pub fn successors(&self) -> Successors<N> {
        self.locked(self.serial(), |list, _| list.clone()).unwrap_or_default()
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    /// Two tasks finish while their successor is being submitted. It must start once, and see what both wrote.
    #[test]
    fn a_successor_starts_once_and_sees_its_predecessors_writes() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let nodes = Arc::new([(); 3].map(|()| Edges::<usize>::default()));
            let data = Arc::new([UnsafeCell::new(0), UnsafeCell::new(0)]);
            (0..3).for_each(|k| nodes[k].open(k as u64 + 1, 0, false));
            // SAFETY: loom fails the test if these accesses race.
            let run =
                |data: &[UnsafeCell<i32>; 2]| data.iter().map(|cell| cell.with_mut(|v| unsafe { *v })).sum::<i32>();
            let workers = [0, 1].map(|k| {
                let (nodes, data) = (nodes.clone(), data.clone());
                thread::spawn(move || {
                    // SAFETY: as above.
                    data[k].with_mut(|value| unsafe { *value = 1 });
                    nodes[k].close().into_iter().filter(|&next| nodes[next].arrive(1)).map(|_| run(&data)).sum::<i32>()
                })
            });
            let edges = (0..2).filter(|&k| nodes[k].add(k as u64 + 1, 2, &nodes[2])).count() as u32;
            let here = if nodes[2].arrive(BIAS - edges) { run(&data) } else { 0 };
            assert_eq!(here + workers.into_iter().map(|worker| worker.join().unwrap()).sum::<i32>(), 2);
        });
    }
}
