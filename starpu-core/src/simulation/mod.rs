//! Runs a task graph on a machine that you describe, in simulated time.
//!
//! The policies, the timing models, coherence and eviction are the runtime's own. Only the clock is not.
//!
//! ```
//! # extern crate starpu_core as starpu;
//! use starpu::policy::{self, Link};
//! use starpu::simulation::{Accelerator, Graph, Kernel, Platform};
//!
//! let gpu = Accelerator::new(1 << 30, Link { latency: 0.0, bandwidth: 1e9 });
//! let (platform, mut graph) = (Platform::new(4, vec![gpu]), Graph::default());
//! let x = graph.data(1_000_000);
//! for _ in 0..10 {
//!     graph.submit(Kernel { name: "step", operations: 1e9, on_cpu: 0.1, on_device: 0.002 }, &[], &[x], 0);
//! }
//! let outcome = platform.run(&graph, policy::named("lookahead")?)?;
//! assert_eq!((outcome.tasks, (outcome.seconds * 1e3).round()), (vec![0, 10], 21.0)); // one copy, and ten tasks
//! # Ok::<(), starpu::Error>(())
//! ```

mod engine;

use crate::sched::{Link, Policy};
use crate::{Result, Stats};

/// A machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Platform {
    /// The CPU workers.
    pub cpus: usize,
    /// At most 63 devices.
    pub devices: Vec<Accelerator>,
    /// Each task's time is off by up to this fraction, either way. It starts as 0.
    pub noise: f64,
    /// Whether the kernels' times are known beforehand, as they are at first. If not, they are learned.
    pub is_calibrated: bool,
}

/// A device of a [`Platform`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Accelerator {
    /// Bytes for data.
    pub memory: usize,
    /// Its link to the host, which carries both ways at once.
    pub link: Link,
    /// Divides [`Kernel::on_device`]. It starts as 1.
    pub speed: f64,
    /// How many of its first tasks are slower, and by what factor. It starts with none.
    pub slow_start: (u64, f64),
}

/// A kind of task.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// The name of its model.
    pub name: &'static str,
    /// What the compiler would count.
    pub operations: f64,
    /// Seconds on one CPU worker.
    pub on_cpu: f64,
    /// Seconds on a device.
    pub on_device: f64,
}

/// A piece of data of one [`Graph`]. It starts on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data(usize);

/// Tasks in the order of their submission.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    sizes: Vec<usize>,
    tasks: Vec<Step>,
}

#[derive(Clone, Debug)]
struct Step {
    kernel: Kernel,
    /// Each with whether it is written.
    data: Vec<(Data, bool)>,
    priority: i32,
}

/// What a run came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// When the last task ended.
    pub seconds: f64,
    /// The tasks that the CPU ran, and then those of each device.
    pub tasks: Vec<u64>,
    /// Bytes and evictions. The devices count as CUDA's.
    pub stats: Stats,
}

impl Accelerator {
    /// A device with this much memory.
    pub fn new(memory: usize, link: Link) -> Self {
        Self { memory, link, speed: 1.0, slow_start: (0, 1.0) }
    }
}

impl Graph {
    /// Adds data of so many bytes.
    pub fn data(&mut self, bytes: usize) -> Data {
        self.sizes.push(bytes);
        Data(self.sizes.len() - 1)
    }

    /// Adds a task, which reads some data and updates other data.
    pub fn submit(&mut self, kernel: Kernel, reads: &[Data], updates: &[Data], priority: i32) {
        let reads = reads.iter().filter(|data| !updates.contains(data)).map(|&data| (data, false));
        self.tasks.push(Step {
            kernel,
            data: reads.chain(updates.iter().map(|&data| (data, true))).collect(),
            priority,
        });
    }
}

impl Platform {
    /// A machine with these workers.
    pub fn new(cpus: usize, devices: Vec<Accelerator>) -> Self {
        Self { cpus, devices, noise: 0.0, is_calibrated: true }
    }

    /// Runs a graph. The same graph, platform and policy always give the same outcome.
    ///
    /// # Errors
    /// If there is no worker, a time is not positive, a task has over 32 arguments or another graph's data or does not
    /// fit its device, or the policy breaks a rule.
    pub fn run(&self, graph: &Graph, policy: impl Policy) -> Result<Outcome> {
        engine::run(self, graph, Box::new(policy))
    }
}
