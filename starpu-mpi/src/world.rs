//! The ranks of a run, as one runtime.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use starpu_core::{Builder, Result, Runtime, Task};

use crate::directory::Directory;
use crate::post::Post;

/// How often transfers get a push while every worker is busy or asleep.
const HEARTBEAT: Duration = Duration::from_micros(500);

/// What one rank has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Pieces of data.
    pub messages: u64,
    /// The bytes in those.
    pub bytes: u64,
}

/// All the ranks of an MPI run. Each calls its methods, and drops its data, in the same order.
///
/// Dropping it waits for the tasks and for the other ranks, and ends MPI if it started that.
pub struct World {
    pub(crate) directory: RefCell<Directory>,
    pub(crate) post: Arc<Post>,
    runtime: Runtime,
    heartbeat: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

impl World {
    /// Starts MPI, unless the program has, and a runtime with the settings of the `STARPU_*` variables.
    ///
    /// # Errors
    /// If the runtime cannot start, MPI does not allow threads, or the process has had a world before.
    pub fn new() -> Result<Self> {
        Self::with_runtime(Runtime::builder())
    }

    /// The same, with a runtime that is set up in code.
    pub fn with_runtime(builder: Builder) -> Result<Self> {
        let (post, stops) = (Arc::new(Post::open()?), Arc::new(AtomicBool::new(false)));
        let [for_workers, for_thread] = [(); 2].map(|()| Arc::clone(&post));
        let runtime = builder.on_idle(move || for_workers.poll()).build().inspect_err(|_| post.close())?;
        let stopped = Arc::clone(&stops);
        let beat = move || {
            while !stopped.load(Ordering::Acquire) {
                thread::park_timeout(if for_thread.poll() { HEARTBEAT } else { 4 * HEARTBEAT });
            }
        };
        let heartbeat =
            Some((stops, thread::Builder::new().name("starpu-mpi".into()).spawn(beat).inspect_err(|_| post.close())?));
        let world = Self { directory: RefCell::new(Directory::new(&post)), post, runtime, heartbeat };
        world.set_cache_limit(1 << 30);
        Ok(world)
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.post.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.post.size
    }

    /// This rank's own runtime, for its statistics and for work on data of its own.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Limits the bytes of other ranks' data that a rank keeps for later tasks, in equal shares. It starts as 1 GiB.
    pub fn set_cache_limit(&self, bytes: usize) {
        let directory = &mut *self.directory.borrow_mut();
        directory.step([bytes as u64]);
        directory.limit = bytes / (self.size() - 1).max(1);
    }

    /// What this rank has sent, or will send for the tasks so far.
    pub fn traffic(&self) -> Traffic {
        self.directory.borrow().traffic
    }

    /// Adds a task, on [`Distributed`](crate::Distributed) data.
    ///
    /// # Errors
    /// If an argument is other data, or a part. On the rank that is to run it, also as [`Runtime::submit`], and what it
    /// writes is then poisoned for all.
    #[inline]
    pub fn submit(&self, task: Task<'_>) -> Result<()> {
        self.directory.borrow_mut().submit(task, |task| self.runtime.submit(task).map(drop))
    }

    /// Waits until every rank has come this far in the program.
    pub(crate) fn fence(&self) -> Result<()> {
        let directory = self.directory.borrow();
        self.post.fence(directory.mark, |peer| directory.sent(peer))
    }

    /// Waits until no task is pending on any rank.
    ///
    /// # Errors
    /// If a task has failed on any rank since the last call, or the ranks have not run the same program.
    pub fn wait_all(&self) -> Result<()> {
        let (agreed, own) = (self.fence(), self.runtime.wait_all());
        agreed.and_then(|()| self.post.agree(own))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A rank that leaves early must not be taken for one that waits.
        self.directory.get_mut().step([u64::MAX]);
        let (_, outcome) = (self.fence(), self.runtime.wait_all());
        if let Err(failure) = outcome {
            eprintln!("starpu: rank {} ended with a failure that `wait_all` did not collect: {failure}", self.rank());
        }
        if let Some((stops, thread)) = self.heartbeat.take() {
            stops.store(true, Ordering::Release);
            thread.thread().unpark();
            let _ = thread.join();
        }
        self.post.close();
    }
}
