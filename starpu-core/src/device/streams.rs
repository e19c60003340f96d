//! Orders a device's operations across its streams, with an event only where two touch the same replica.

use smallvec::SmallVec;

use super::backend::{COMPUTE_STREAMS, DOWNLOAD, Raw, Stream};
use super::{Device, Replica};
use crate::Result;

/// Operations are numbered from 1 as they are enqueued.
type Tick = u64;

/// The last operations on each stream that touched a replica. Downloads are absent: they start after its writers
/// have completed, and end before the next one starts.
#[derive(Default)]
pub(super) struct Uses {
    reads: [Tick; DOWNLOAD],
    writes: [Tick; DOWNLOAD],
}

/// The events that end a batch of operations.
pub(super) struct Fence {
    events: SmallVec<Raw, 2>,
    tick: Tick,
}

pub(super) struct Streams<'d> {
    device: &'d Device,
    now: Tick,
    /// Every operation up to this one has completed.
    completed: Tick,
    /// `ordered[a][b]`: what stream `a` does next comes after stream `b`'s operations up to this one.
    ordered: [[Tick; DOWNLOAD]; DOWNLOAD],
    /// The streams used since the last fence.
    busy: [bool; DOWNLOAD],
    turn: usize,
}

impl<'d> Streams<'d> {
    pub fn new(device: &'d Device) -> Self {
        Self { device, now: 0, completed: 0, ordered: Default::default(), busy: Default::default(), turn: 0 }
    }

    /// The compute stream for a task: that of its latest predecessor in flight, or else the next in turn.
    pub fn choose<'r>(&mut self, touched: impl Iterator<Item = (&'r Replica, bool)>) -> Stream {
        let latest = touched.flat_map(|(replica, writes)| (0..COMPUTE_STREAMS).zip(conflicts(replica, writes)));
        match latest.max_by_key(|&(_, tick)| tick) {
            Some((stream, tick)) if tick > self.completed => stream,
            _ if self.now == self.completed => 0,
            _ => {
                self.turn = (self.turn + 1) % COMPUTE_STREAMS;
                self.turn
            }
        }
    }

    /// Prepares `stream` for an operation that reads these replicas, and writes those marked.
    pub fn begin<'r>(
        &mut self,
        stream: Stream,
        touched: impl Iterator<Item = (&'r Replica, bool)> + Clone,
    ) -> Result<()> {
        self.busy[stream] = true;
        for (replica, writes) in touched.clone() {
            for (other, tick) in conflicts(replica, writes).into_iter().enumerate() {
                if other != stream && tick > self.completed.max(self.ordered[stream][other]) {
                    self.order(stream, other)?;
                }
            }
        }
        self.now += 1;
        for (replica, writes) in touched {
            let uses = &mut *replica.uses.lock();
            *if writes { &mut uses.writes[stream] } else { &mut uses.reads[stream] } = self.now;
        }
        Ok(())
    }

    /// Has a task that is being timed run alone: call it before the task is enqueued, and again after.
    pub fn isolate(&mut self, stream: Stream, is_enqueued: bool) -> Result<()> {
        let mut others = (0..COMPUTE_STREAMS).filter(|&other| other != stream);
        others.try_for_each(|other| if is_enqueued { self.order(other, stream) } else { self.order(stream, other) })
    }

    fn order(&mut self, stream: Stream, after: Stream) -> Result<()> {
        let backend = &self.device.backend;
        let event = backend.record(after)?;
        // SAFETY: the event is live until its release, which both drivers defer while a stream waits for it.
        unsafe {
            let waited = backend.wait(stream, event);
            backend.release(event);
            waited?;
        }
        self.ordered[stream][after] = self.now;
        Ok(())
    }

    /// Marks the end of what has been enqueued. If an event cannot be had, this waits instead.
    pub fn fence(&mut self) -> Fence {
        let mut events = SmallVec::new();
        for stream in (0..DOWNLOAD).filter(|&stream| std::mem::take(&mut self.busy[stream])) {
            match self.device.backend.record(stream) {
                Ok(event) => events.push(event),
                Err(_) => drop(self.device.quiesce()),
            }
        }
        Fence { events, tick: self.now }
    }

    /// Whether the operations before the oldest fence have ended, by completing or with the loss of the device.
    pub fn has_passed(&mut self, fence: &mut Fence) -> bool {
        let backend = &self.device.backend;
        while let Some(&event) = fence.events.last() {
            // SAFETY: a fence's events are live until they are popped.
            unsafe {
                match backend.is_complete(event) {
                    Ok(false) if self.device.lost().is_none() => return false,
                    Ok(_) => {}
                    // A second failure is the operations' own, not the query's.
                    Err(_) => match self.device.quiesce().and_then(|()| backend.is_complete(event)) {
                        Ok(_) => {}
                        Err(cause) => self.device.retire(&cause),
                    },
                }
                backend.release(event);
            }
            fence.events.pop();
        }
        self.completed = fence.tick;
        true
    }
}

/// For each stream, the last operation that must precede an access.
fn conflicts(replica: &Replica, writes: bool) -> [Tick; DOWNLOAD] {
    let uses = replica.uses.lock();
    std::array::from_fn(|stream| uses.writes[stream].max(if writes { uses.reads[stream] } else { 0 }))
}
