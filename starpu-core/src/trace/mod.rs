//! What happened when: records for the program, a trace file, and summaries at exit. It exists only if one is wanted.

mod chrome;
mod summary;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Config;
use crate::sched::Place;
use crate::{Error, Result, Target, TaskId};

/// Events go to the writer in batches of this many, and a few batches may wait for it.
const BATCH: usize = 1024;

/// When and where one task ran, from [`Runtime::take_profile`](crate::Runtime::take_profile). Times count from the
/// start of the runtime. A device's are as its thread saw them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// What `submit` returned.
    pub id: TaskId,
    /// The codelet.
    pub name: &'static str,
    /// What [`Task::label`](crate::Task::label) set.
    pub label: Option<String>,
    /// The kind of worker.
    pub target: Target,
    /// The CPU worker or the device, among those of its kind.
    pub worker: usize,
    /// Why it ran there.
    pub reason: Cow<'static, str>,
    /// When it was submitted.
    pub submitted: Duration,
    /// When nothing was left for it to wait for.
    pub ready: Duration,
    /// When it started, with its data in place.
    pub started: Duration,
    /// When it ended.
    pub ended: Duration,
    /// Whether it failed.
    pub failed: bool,
}

/// What is known of a pending task.
#[derive(Default)]
pub(crate) struct Note {
    pub submitted: Duration,
    pub ready: Duration,
    /// The worker, the start and the end, once it has run.
    pub ran: Option<(usize, Duration, Duration)>,
    pub reason: Cow<'static, str>,
}

pub(crate) struct Transfer {
    pub device: Place,
    pub is_upload: bool,
    pub bytes: usize,
    pub started: Duration,
    pub ended: Duration,
}

/// Events for the trace. Each task comes after its edges, and after the tasks that those name.
#[derive(Default)]
struct Batch {
    edges: Vec<(u64, u64)>,
    tasks: Vec<Record>,
    transfers: Vec<Transfer>,
}

#[derive(Default)]
struct Log {
    profile: Option<Vec<Record>>,
    /// The tasks and the busy time of each worker.
    totals: Option<BTreeMap<(Target, usize), (u64, Duration)>>,
    batch: Batch,
    writer: Option<(SyncSender<Batch>, JoinHandle<Result<()>>)>,
}

pub(crate) struct Recorder {
    pub epoch: Instant,
    log: Mutex<Log>,
}

impl Recorder {
    pub fn new(config: &Config, epoch: Instant) -> Result<Option<Self>> {
        let mut log = Log {
            profile: config.profiling.then(Vec::new),
            totals: config.worker_stats.then(BTreeMap::new),
            ..Log::default()
        };
        if let Some(path) = &config.trace {
            let ((sender, batches), named) = (sync_channel(4), format!("cannot write the trace {}", path.display()));
            let writer =
                chrome::Writer::create(path, config.cpus).map_err(|error| Error::from(error).context(&named))?;
            let write = move || writer.write_all(batches).map_err(|error| Error::from(error).context(named));
            log.writer = Some((sender, std::thread::Builder::new().name("starpu-trace".into()).spawn(write)?));
        }
        Ok((log.profile.is_some() || log.totals.is_some() || log.writer.is_some())
            .then(|| Self { epoch, log: Mutex::new(log) }))
    }

    /// Changes the batch, if there is a trace.
    fn trace(log: &mut Log, add: impl FnOnce(&mut Batch)) {
        let Log { batch, writer: Some((sender, _)), .. } = log else { return };
        add(batch);
        if batch.tasks.len() + batch.transfers.len() + batch.edges.len() / 8 >= BATCH {
            let fresh = Batch {
                tasks: Vec::with_capacity(BATCH),
                edges: Vec::with_capacity(batch.edges.len()),
                transfers: Vec::new(),
            };
            // A writer that has failed says why at the end.
            let _ = sender.send(std::mem::replace(batch, fresh));
        }
    }

    pub fn add_edges(&self, edges: &[(u64, u64)]) {
        Self::trace(&mut self.log.lock(), |batch| batch.edges.extend(edges));
    }

    pub fn add_transfer(&self, transfer: Transfer) {
        Self::trace(&mut self.log.lock(), |batch| batch.transfers.push(transfer));
    }

    pub fn add_task(&self, record: Record) {
        let log = &mut *self.log.lock();
        if let Some(totals) = &mut log.totals {
            let (tasks, busy) = totals.entry((record.target, record.worker)).or_default();
            (*tasks, *busy) = (*tasks + 1, *busy + (record.ended - record.started));
        }
        log.profile.iter_mut().for_each(|profile| profile.push(record.clone()));
        Self::trace(log, |batch| batch.tasks.push(record));
    }

    pub fn take_profile(&self) -> Vec<Record> {
        self.log.lock().profile.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Ends the trace, and prints the workers' summary if that was asked for.
    pub fn finish(&self, cpus: usize) {
        let Log { totals, batch, writer, .. } = std::mem::take(&mut *self.log.lock());
        totals.into_iter().for_each(|totals| summary::workers(totals, cpus, self.epoch.elapsed()));
        if let Some((sender, writer)) = writer {
            drop((sender.send(batch), sender));
            if let Ok(Err(error)) = writer.join() {
                eprintln!("starpu: {error}");
            }
        }
    }
}

pub(crate) use summary::links as summarize_links;
