//! The thread of one device.
//!
//! It enqueues tasks as they become ready, and lets their successors on the same device follow at once. Tasks
//! complete in batches, one fence for each, and always in the order in which they were enqueued. That order is what
//! lets a follower learn, when it completes, that it ran on a failed task's output.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::UPLOAD;
use super::launcher::{Launched, Launcher};
use super::stage::{self, Staged};
use super::status::{SLOTS, Status};
use super::stopwatch::Stopwatch;
use super::streams::{Fence, Streams};
use super::{Device, add};
use crate::data::coherence::Intent;
use crate::data::root::Part;
use crate::runtime::Shared;
use crate::sched::{Demand, Place};
use crate::task::node::{Ready, ReadyList};
use crate::task::wait::InsideTask;
use crate::task::{Access, failure};
use crate::{Error, ErrorKind, Result};

/// A batch ends at this many tasks, or at this many bytes and operations, so that results are not held back.
const BATCH_TASKS: usize = 64;
const BATCH_WEIGHT: f64 = 4e6;
/// The thread polls for this long after its last event, and then sleeps for a sixteenth of the time so far.
const POLL: Duration = Duration::from_micros(200);
/// Waking from a sleep can cost more than a GPU's kernel takes.
pub(crate) const POLL_ON_A_SPARE_CORE: Duration = Duration::from_millis(20);

/// A task between its start and its completion.
struct Flight {
    task: Ready,
    /// Its own failure, if the host has seen one.
    result: Result<()>,
    /// Whether it got past the check of its inputs.
    started: bool,
    overwrites: u64,
    staged: Staged,
    launched: Launched,
    /// When it was enqueued, if it is being watched, and what its time is a sample of.
    watched: Option<Instant>,
    sample: Option<Demand>,
}

struct Driver<'a> {
    shared: &'a Arc<Shared>,
    device: &'a Arc<Device>,
    streams: Streams<'a>,
    status: Status,
    flights: VecDeque<Flight>,
    /// Each with its number of flights. The flights after the last form the open batch.
    batches: VecDeque<(Fence, usize)>,
    open: (usize, f64),
    ready: ReadyList,
    stopwatch: Stopwatch,
}

pub(super) fn run(shared: &Arc<Shared>, device: &Arc<Device>) {
    let _inside = InsideTask::enter();
    let (flights, batches, open, ready) = Default::default();
    let (streams, status) = (Streams::new(device), Status::new(device));
    Driver { shared, device, streams, status, flights, batches, open, ready, stopwatch: Stopwatch::new() }.serve();
    device.vacate();
}

impl Driver<'_> {
    fn serve(mut self) {
        let queue = &self.device.queue;
        let mut last_event = Instant::now();
        while !(queue.is_closed() && queue.len() == 0) {
            let full = self.flights.len() >= SLOTS;
            if !full && let Some(task) = queue.pop() {
                self.start(task);
                let is_watched = self.flights.back().is_some_and(|last| last.watched.is_some());
                if !is_watched && self.open.0 < BATCH_TASKS && self.open.1 < BATCH_WEIGHT && queue.has_task() {
                    continue;
                }
                self.close_batch();
                last_event = Instant::now();
            }
            self.close_batch();
            if self.complete_batches() {
                last_event = Instant::now();
            } else if full || !queue.has_task() {
                match self.pause(last_event) {
                    Some(_) if self.flights.is_empty() => queue.sleep(Duration::from_secs(3600)),
                    Some(nap) if full => std::thread::sleep(nap),
                    Some(nap) => queue.sleep(nap),
                    None => {}
                }
            }
        }
    }

    fn start(&mut self, mut task: Ready) {
        let checked = self.shared.check_inputs(&mut task);
        let (staged, launched) = Default::default();
        let mut flight = Flight {
            task,
            started: checked.is_ok(),
            result: checked,
            overwrites: 0,
            staged,
            launched,
            watched: None,
            sample: None,
        };
        if flight.started {
            flight.result = self.attempt(&mut flight);
        }
        match &flight.result {
            Ok(()) if flight.task.header().codelet().params.iter().all(|param| !param.on_host) => {
                let node = flight.task.node();
                flight.task.launched(|next| next.edges().follows(node.edges()), &mut self.ready);
                self.shared.dispatch(&mut self.ready);
            }
            Err(error) if flight.started && error.kind() != ErrorKind::Task => {
                // Whatever it followed must complete before it can run anywhere else.
                let lost = self.device.quiesce().is_err();
                if !flight.launched.any
                    && let Some(place) = self.other_place(&flight, lost)
                {
                    self.complete_all();
                    self.stopwatch.span(self.device, flight.task.serial(), Instant::now());
                    flight.task.node().edges().set_place(place.0);
                    self.shared.route(flight.task, &mut self.ready, &mut |task| self.shared.queues.push(task));
                    return self.device.queue.done_with(1);
                }
            }
            _ => {}
        }
        self.flights.push_back(flight);
        self.open.0 += 1;
    }

    /// Where a task can go that this device could not start.
    fn other_place(&self, flight: &Flight, lost: bool) -> Option<Place> {
        Some(self.shared.eligible(flight.task.header()).ok()?[0]).filter(|&place| lost || place == Place::CPU)
    }

    /// Enqueues a task. If there is no memory for its frames, that is tried again with nothing in flight.
    fn attempt(&mut self, flight: &mut Flight) -> Result<()> {
        self.device.lost().cloned().map_or(Ok(()), Err)?;
        // OpenCL does not allow two mappings of the same memory at once.
        let shares_memory = |part: &Part| {
            self.flights
                .iter()
                .flat_map(|earlier| stage::streamed(earlier.task.header()))
                .any(|other| other.overlaps(part))
        };
        if stage::streamed(flight.task.header()).any(shares_memory) {
            self.complete_all();
        }
        let result = self.enqueue(flight);
        let result = result.and(flight.staged.unmap(self.device, flight.launched.stream, flight.task.header()));
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Resource)
            && !flight.launched.any
            && !self.flights.is_empty()
        {
            self.complete_all();
            return self.attempt(flight);
        }
        result
    }

    fn enqueue(&mut self, flight: &mut Flight) -> Result<()> {
        let Flight { task, staged, launched, overwrites, watched, sample, .. } = flight;
        let (serial, (header, state)) = (task.serial(), task.split());
        let (codelet, values) = (header.codelet(), state.values.address());
        // SAFETY: the values are the task's own.
        let estimate = unsafe { header.estimate(values) };
        let demand = Demand::new(codelet.model, estimate, header);
        *sample =
            Some(demand).filter(|demand| header.is_planned || self.shared.wants_sample(demand, self.device.place));
        let (estimate, is_watched) = (estimate.unwrap_or_default(), sample.is_some() || self.shared.recorder.is_some());
        *overwrites = estimate.overwrites;
        if is_watched {
            self.close_batch();
        }
        let mut exact = false;
        while let Some(bytes) = staged.reserve(self.device, header, exact)? {
            if !self.flights.is_empty() {
                self.complete_oldest();
            } else if self.device.has_other_replica(&staged.replicas) {
                std::thread::yield_now();
            } else if std::mem::replace(&mut exact, true) {
                return Err(stage::out_of_memory(self.device, bytes));
            }
        }
        launched.stream = self.streams.choose(staged.touched(header));
        let since = is_watched.then(Instant::now);
        let (views, moved) = staged.fill(self.device, &mut self.streams, header, estimate.overwrites)?;
        self.streams.begin(launched.stream, staged.touched(header))?;
        if let Some(since) = since.filter(|_| moved > 0) {
            self.stopwatch.watch_upload(self.device, serial, moved, since);
        }
        // A task that cannot be kept apart from the others still runs, and is no sample.
        *sample = sample.filter(|_| self.flights.is_empty() || self.streams.isolate(launched.stream, false).is_ok());
        *watched = is_watched.then(Instant::now);
        self.open.1 += moved as f64 + estimate.operations / 16.0;

        let run = codelet.device.expect("built for this target").run;
        let mut launcher = Launcher { device: self.device, status: &mut self.status, launched };
        // SAFETY: the views are valid on the device for the task's stream, until the task completes.
        let result = Error::catch(|| unsafe { run(values, &views, &mut launcher) });
        for (replica, arg) in staged.replicas.iter().zip(&header.args) {
            if let Some(replica) = replica.as_ref().filter(|_| arg.access != Access::Read && launched.any) {
                arg.part.root.written(replica, &arg.part.rect);
            }
        }
        *watched = watched.map(|start| start + launched.building);
        *sample = sample.filter(|_| result.is_ok() && self.streams.isolate(launched.stream, true).is_ok());
        result
    }

    fn close_batch(&mut self) {
        let (flights, _) = std::mem::take(&mut self.open);
        if flights > 0 {
            // With no status there is no knowing whether a result is right.
            if let Err(cause) = self.status.request().or_else(|_| self.status.request()) {
                let _ = self.device.quiesce();
                self.device.retire(&cause);
            }
            self.batches.push_back((self.streams.fence(), flights));
        }
    }

    /// Completes the batches whose fences have passed. Returns whether there were any.
    fn complete_batches(&mut self) -> bool {
        let before = self.batches.len();
        self.stopwatch.poll(self.device, None);
        while let Some((fence, flights)) = self.batches.front_mut()
            && self.streams.has_passed(fence)
        {
            let flights = *flights;
            self.batches.pop_front();
            let last_end = self.stopwatch.lap();
            for _ in 0..flights {
                let flight = self.flights.pop_front().expect("a batch counts its flights");
                self.complete(flight, last_end);
            }
            self.device.queue.done_with(flights);
            self.shared.progress.notify();
        }
        self.batches.len() < before
    }

    fn complete_oldest(&mut self) {
        self.close_batch();
        let since = Instant::now();
        while !self.complete_batches() {
            self.pause(since).into_iter().for_each(std::thread::sleep);
        }
    }

    fn complete_all(&mut self) {
        while !self.flights.is_empty() {
            self.complete_oldest();
        }
    }

    /// `last_end` is when the batch before this task's ended.
    fn complete(&mut self, mut flight: Flight, last_end: Instant) {
        let mut result = self.shared.check_inputs(&mut flight.task);
        if flight.started {
            let own = self.outcome(&flight);
            if result.is_ok() {
                add(&self.device.counts.tasks, 1);
                let (header, state) = flight.task.split();
                let target = self.device.info.target;
                result =
                    own.map_err(|error| failure::describe(&error, header.codelet(), state.extras.as_deref(), target));
            }
        } else {
            result = flight.result.clone();
        }
        let (start, end) = self.stopwatch.span(
            self.device,
            flight.task.serial(),
            flight.watched.map_or(last_end, |enqueued| enqueued.max(last_end)),
        );
        if let Some(demand) = flight.sample.filter(|_| result.is_ok() && start < end) {
            self.shared.learn(&demand, self.device.place, (end - start).as_secs_f64());
        }
        if let (Some(recorder), Some(note), true) = (&self.shared.recorder, flight.task.note(), flight.started) {
            note.ran = Some((self.device.place.index(), start - recorder.epoch, end - recorder.epoch));
        }
        if result.is_err() && flight.launched.any {
            self.wipe_unwritten(&flight);
        }
        let Flight { task, staged, .. } = flight;
        let args = task.header().args.iter().zip(task.header().codelet().params);
        let passing = staged.replicas.iter().zip(args).filter(|(_, (_, param))| param.on_host);
        let passing: Vec<_> =
            passing.filter_map(|(replica, (arg, _))| Some((replica.as_ref()?.share(), arg))).collect();
        drop(staged);
        // If this fails the copy stays, and a later use of the data reports why.
        passing.into_iter().for_each(|(replica, arg)| drop(arg.part.root.evict(&replica)));
        self.shared.complete(task, result, &mut self.ready);
        self.shared.dispatch(&mut self.ready);
        self.shared.finished_elsewhere.fetch_add(1, std::sync::atomic::Ordering::Release);
    }

    /// A failed check comes first, since the host side may have gone on to fail because of it.
    fn outcome(&mut self, flight: &Flight) -> Result<()> {
        self.device.lost().cloned().map_or(Ok(()), Err)?;
        let Launched { stream, slot, ref programs, .. } = flight.launched;
        if let Some(slot) = slot
            && let Err(error) = self.status.outcome(stream, slot, programs)
        {
            if let Err(cause) = self.status.reset(stream, slot).or_else(|_| self.status.reset(stream, slot)) {
                self.device.retire(&cause);
            }
            return Err(error);
        }
        flight.result.clone()
    }

    /// What a failed task was to overwrite was never copied in, and must not show the block's earlier contents.
    fn wipe_unwritten(&mut self, flight: &Flight) {
        for (k, (replica, arg)) in flight.staged.replicas.iter().zip(&flight.task.header().args).enumerate() {
            if let Some(replica) =
                replica.as_ref().filter(|_| Intent::of(arg.access, flight.overwrites, k) == Intent::Overwrite)
            {
                let rect = &arg.part.rect;
                // SAFETY: nothing else is in flight between the two waits, and the task still holds the region.
                let wiped = self
                    .device
                    .quiesce()
                    .and_then(|()| unsafe { self.device.zero(UPLOAD, replica.span(rect), rect, replica.element) });
                if let Err(cause) = wiped.and_then(|()| self.device.quiesce()) {
                    self.device.retire(&cause);
                }
            }
        }
    }

    /// Yields while the last event is recent. After that, says how long to sleep.
    fn pause(&self, last_event: Instant) -> Option<Duration> {
        let has_core = !self.flights.is_empty() && !self.device.info.is_cpu && self.shared.has_spare_core();
        let (waited, polls_for) = (last_event.elapsed(), if has_core { POLL_ON_A_SPARE_CORE } else { POLL });
        if waited < polls_for {
            std::thread::yield_now();
        }
        (waited >= polls_for).then(|| (waited / 16).min(Duration::from_millis(2)))
    }
}
