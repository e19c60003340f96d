//! Times a device's copies and tasks from the host, by when their events are seen to pass.

use std::collections::VecDeque;
use std::time::Instant;

use super::Device;
use super::backend::{DOWNLOAD, Extent, Raw, Span, UPLOAD};
use crate::Result;
use crate::trace::Transfer;

/// Finds when each watched task started: once it was enqueued, its data was there, and the task before had ended.
pub(super) struct Stopwatch {
    /// The copies in flight: their event, their task, their bytes and when they were enqueued.
    uploads: VecDeque<(Raw, u64, usize, Instant)>,
    /// The tasks whose copies have ended, and when.
    arrivals: VecDeque<(u64, Instant)>,
    last_upload: Instant,
    last_end: Instant,
}

impl Stopwatch {
    pub fn new() -> Self {
        Self {
            uploads: VecDeque::new(),
            arrivals: VecDeque::new(),
            last_upload: Instant::now(),
            last_end: Instant::now(),
        }
    }

    /// Watches the copies that have been enqueued for a task since `since`.
    pub fn watch_upload(&mut self, device: &Device, task: u64, bytes: usize, since: Instant) {
        self.uploads.extend(device.backend.record(UPLOAD).map(|event| (event, task, bytes, since)));
    }

    /// Notes the copies that have ended. Those of `finished` have, whatever their event says.
    pub fn poll(&mut self, device: &Device, finished: Option<u64>) {
        // SAFETY: an event is live until it is popped.
        let has_ended = |event| unsafe { device.backend.is_complete(event) }.unwrap_or(true);
        while let Some((event, task, bytes, since)) =
            self.uploads.pop_front_if(|upload| Some(upload.1) == finished || has_ended(upload.0))
        {
            // SAFETY: as above.
            unsafe { device.backend.release(event) };
            device.note_transfer(true, bytes, since.max(self.last_upload));
            self.last_upload = Instant::now();
            self.arrivals.push_back((task, self.last_upload));
        }
    }

    /// Notes that a batch of tasks has ended. Returns when the one before did.
    pub fn lap(&mut self) -> Instant {
        std::mem::replace(&mut self.last_end, Instant::now())
    }

    /// The start and the end of a task of the last batch, which could not start before `earliest`.
    pub fn span(&mut self, device: &Device, task: u64, earliest: Instant) -> (Instant, Instant) {
        self.poll(device, Some(task));
        let arrival = self.arrivals.pop_front_if(|arrival| arrival.0 == task).map_or(earliest, |arrival| arrival.1);
        (earliest.max(arrival).min(self.last_end), self.last_end)
    }
}

impl Device {
    /// Adds a copy that has just ended to the trace.
    pub(super) fn note_transfer(&self, is_upload: bool, bytes: usize, started: Instant) {
        if let Some(recorder) = &self.recorder {
            let (started, ended) = (started - recorder.epoch, recorder.epoch.elapsed());
            recorder.add_transfer(Transfer { device: self.place, is_upload, bytes, started, ended });
        }
    }

    /// The seconds that a copy of so many bytes to the device takes, from pinned memory where that helps.
    pub fn probe(&self, bytes: usize) -> Result<f64> {
        let block = self.backend.allocate(bytes)?.ok_or_else(|| super::stage::out_of_memory(self, bytes))?;
        let mut source = vec![1u8; bytes];
        let span = |base, on_host| Span { base, offset: 0, pitch: 0, on_host };
        let (from, to) = (span(source.as_mut_ptr(), true), span(block.0, false));
        // SAFETY: both ends hold `bytes` and are nobody else's. They are let go only once the device is quiet.
        unsafe {
            let is_pinned = bytes > 1 << 16 && self.backend.pin(from.base, bytes);
            let copy = || {
                self.backend
                    .copy(DOWNLOAD, from, to, Extent { bytes, runs: 1 })
                    .and_then(|()| self.backend.synchronize(DOWNLOAD))
            };
            let seconds =
                copy().map(|()| Instant::now()).and_then(|start| copy().map(|()| start.elapsed().as_secs_f64()));
            let seconds = seconds.inspect_err(|_| drop(self.quiesce()));
            is_pinned.then(|| self.backend.unpin(from.base));
            self.backend.free(block);
            seconds
        }
    }
}
