//! Settings, from code and from `STARPU_*` variables.

use std::env;
use std::path::PathBuf;

use crate::policy::{self, Policy};
use crate::{Error, ErrorKind, Isa, Result, Runtime, Target};

const MAX_CPUS: usize = 4096;

/// Settings for a [`Runtime`]. What is set here overrides the variable of the same meaning.
///
/// ```
/// # extern crate starpu_core as starpu;
/// let rt = starpu::Runtime::builder().cpus(2).devices(starpu::Target::Cuda, 0).build()?;
/// assert_eq!(rt.cpus(), 2);
/// # Ok::<(), starpu::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    counts: [Option<usize>; 4],
    memory_limits: [Option<usize>; 4],
    opencl_on_cpus: Option<bool>,
    cublas: Option<bool>,
    home: Option<PathBuf>,
    max_pending_tasks: Option<usize>,
    max_dropped_bytes: Option<usize>,
    images: Vec<(String, PathBuf)>,
    policy: Option<Box<dyn Policy>>,
    profiling: bool,
    trace: Option<PathBuf>,
    on_idle: Option<Poll>,
}

type Poll = Box<dyn Fn() -> bool + Send + Sync>;

/// The settings in force.
pub(crate) struct Config {
    pub cpus: usize,
    /// The most devices to use, by target.
    pub counts: [usize; 4],
    /// Bytes for data on each device, by target.
    pub memory_limits: [Option<usize>; 4],
    pub opencl_on_cpus: Option<bool>,
    pub cublas: bool,
    /// Where caches live, if anywhere.
    pub home: Option<PathBuf>,
    pub max_pending_tasks: u64,
    pub max_dropped_bytes: usize,
    /// Folders of prebuilt FPGA images, each with its device-name pattern.
    pub images: Vec<(String, PathBuf)>,
    /// 0 stores no timings, and 2 reads none.
    pub calibrate: u8,
    pub profiling: bool,
    pub trace: Option<PathBuf>,
    pub worker_stats: bool,
    pub bus_stats: bool,
    pub on_idle: Option<Poll>,
}

impl Config {
    /// What stored timings call a CPU worker.
    pub fn core_name() -> String {
        format!("cpu {:?}", Isa::current()).to_lowercase()
    }
}

/// The variable that limits the number of workers of a kind.
pub(crate) fn count_variable(target: Target) -> &'static str {
    ["STARPU_NCPU", "STARPU_NCUDA", "STARPU_NOPENCL", "STARPU_NFPGA"][target as usize]
}

impl Builder {
    /// The number of CPU workers (`STARPU_NCPU`). With 0, no task runs on the CPU.
    pub fn cpus(self, count: usize) -> Self {
        self.devices(Target::Cpu, count)
    }

    /// The most workers to use of one kind (`STARPU_NCUDA`, `STARPU_NOPENCL`, `STARPU_NFPGA`).
    pub fn devices(mut self, target: Target, count: usize) -> Self {
        self.counts[target as usize] = Some(count);
        self
    }

    /// The most bytes of data on each device of one kind (`STARPU_LIMIT_CUDA_MEM` and `STARPU_LIMIT_OPENCL_MEM`,
    /// which count MiB).
    pub fn memory_limit(mut self, target: Target, bytes: usize) -> Self {
        self.memory_limits[target as usize] = Some(bytes);
        self
    }

    /// Whether OpenCL devices that are CPUs count as workers (`STARPU_OPENCL_ON_CPUS`). Left unset, they take only
    /// tasks that nothing else can run, such as those placed with `.on(Target::OpenCl)`.
    pub fn opencl_on_cpus(mut self, allow: bool) -> Self {
        self.opencl_on_cpus = Some(allow);
        self
    }

    /// Whether hand-written CUDA versions get cuBLAS, where it is installed (`STARPU_CUBLAS`). By default they do.
    pub fn cublas(mut self, allow: bool) -> Self {
        self.cublas = Some(allow);
        self
    }

    /// The folder under which `.starpu` holds caches (`STARPU_HOME`). The default is the user's cache folder.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// `submit` waits while more tasks than this are pending. The default is 32,768.
    pub fn max_pending_tasks(mut self, tasks: usize) -> Self {
        self.max_pending_tasks = Some(tasks);
        self
    }

    /// `submit` waits while pending tasks hold more bytes of dropped handles than this. The default is 256 MiB.
    pub fn max_dropped_bytes(mut self, bytes: usize) -> Self {
        self.max_dropped_bytes = Some(bytes);
        self
    }

    /// Has FPGAs whose name matches `pattern`, in which `*` stands for any text, load prebuilt images from `folder`.
    /// The first matching pattern wins.
    pub fn fpga_images(mut self, pattern: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        self.images.push((pattern.into(), folder.into()));
        self
    }

    /// Has a policy place and order every task (`STARPU_SCHED`). [`policy::named`] gives the built-in ones.
    pub fn policy(mut self, policy: impl Policy) -> Self {
        self.policy = Some(Box::new(policy));
        self
    }

    /// Whether to keep a record of each task, for [`Runtime::take_profile`].
    pub fn profiling(mut self, keep: bool) -> Self {
        self.profiling = keep;
        self
    }

    /// Writes a trace to this file (`STARPU_TRACE`). It is whole once the runtime has been dropped.
    pub fn trace(mut self, file: impl Into<PathBuf>) -> Self {
        self.trace = Some(file.into());
        self
    }

    /// Has idle CPU workers call `poll`, for a library that waits for outside events. While it returns true, the worker
    /// stays awake for up to 10 ms. It should be short, and may not wait.
    pub fn on_idle(mut self, poll: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.on_idle = Some(Box::new(poll));
        self
    }

    /// Starts the runtime.
    ///
    /// # Errors
    /// If a setting has a bad value, or the workers cannot be started.
    pub fn build(mut self) -> Result<Runtime> {
        let names = format!("one of {}", policy::NAMES.join(", "));
        // Naming the default changes nothing.
        let named = parsed("STARPU_SCHED", &names, |name| {
            Some((name != policy::NAMES[0]).then_some(policy::named(name).ok()?))
        })?;
        let policy = self.policy.take().or(named.flatten());
        Runtime::start(self.resolve()?, policy)
    }

    pub(crate) fn resolve(self) -> Result<Config> {
        let mut counts = [None; 4];
        for target in Target::ALL {
            counts[target as usize] = self.counts[target as usize].or(number(count_variable(target))?);
        }
        let cpus = counts[0].unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        if cpus > MAX_CPUS {
            let message = format_args!("STARPU_NCPU or `cpus` is {cpus}, but the limit is {MAX_CPUS}");
            return Err(Error::new(ErrorKind::Setting, message));
        }
        let mut memory_limits = self.memory_limits;
        for (target, variable) in [(Target::Cuda, "STARPU_LIMIT_CUDA_MEM"), (Target::OpenCl, "STARPU_LIMIT_OPENCL_MEM")]
        {
            let limit = &mut memory_limits[target as usize];
            *limit = limit.or(number(variable)?.map(|mib| mib.saturating_mul(1 << 20)));
        }
        isa_limit()?;
        let home = self.home.or(path("STARPU_HOME")).map(|home| home.join(".starpu"));
        Ok(Config {
            cpus,
            counts: counts.map(|count| count.unwrap_or(usize::MAX)),
            memory_limits,
            opencl_on_cpus: self.opencl_on_cpus.or(flag("STARPU_OPENCL_ON_CPUS")?),
            cublas: self.cublas.or(flag("STARPU_CUBLAS")?).unwrap_or(true),
            home: home.or_else(|| Some(user_cache()?.join("starpu"))),
            max_pending_tasks: self.max_pending_tasks.unwrap_or(1 << 15).max(1) as u64,
            max_dropped_bytes: self.max_dropped_bytes.unwrap_or(256 << 20),
            images: self.images,
            calibrate: parsed("STARPU_CALIBRATE", "0, 1 or 2", |text| text.parse().ok().filter(|mode| *mode <= 2))?
                .unwrap_or(1),
            profiling: self.profiling,
            on_idle: self.on_idle,
            trace: self.trace.or(path("STARPU_TRACE")),
            worker_stats: flag("STARPU_WORKER_STATS")?.unwrap_or(false),
            bus_stats: flag("STARPU_BUS_STATS")?.unwrap_or(false),
        })
    }
}

pub(crate) fn isa_limit() -> Result<Option<Isa>> {
    parsed("STARPU_CPU_ISA", "baseline, avx2 or avx512", |text| Some(Isa::NAMES.iter().find(|isa| isa.0 == text)?.1))
}

fn user_cache() -> Option<PathBuf> {
    if cfg!(windows) {
        path("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        Some(env::home_dir()?.join("Library/Caches"))
    } else {
        path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))
    }
}

fn path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn parsed<T>(variable: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = path(variable) else { return Ok(None) };
    let bad = || Error::new(ErrorKind::Setting, format_args!("{variable} is {value:?}, but must be {expected}"));
    value.to_str().and_then(|text| parse(text.trim())).map(Some).ok_or_else(bad)
}

fn number(variable: &str) -> Result<Option<usize>> {
    parsed(variable, "a whole number, 0 or more", |text| text.parse().ok())
}

fn flag(variable: &str) -> Result<Option<bool>> {
    parsed(variable, "0 or 1", |text| ["0", "1"].iter().position(|&value| value == text).map(|value| value == 1))
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
