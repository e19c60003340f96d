//! What the examples share: the usual options, timing, and checking.

#![allow(dead_code, reason = "each example uses its own part")]

use std::time::Instant;

use starpu::prelude::*;
use starpu::{Error, ErrorKind, Result};

/// The options of every example.
#[derive(clap::Args)]
pub struct Common {
    /// Run the tasks on cpu, cuda or opencl. Unset, the runtime chooses.
    #[arg(long)]
    pub target: Option<Target>,
    /// Use sizes that finish in seconds on an OpenCL CPU device.
    #[arg(long)]
    pub quick: bool,
}

impl Common {
    /// Submits a task, to the target if there is one.
    pub fn submit(&self, rt: &Runtime, task: Task<'_>) -> Result<TaskId> {
        rt.submit(if let Some(target) = self.target { task.on(target) } else { task })
    }

    /// The size that was given, or else the default for this run.
    pub fn size(&self, given: Option<usize>, full: usize, quick: usize) -> usize {
        given.unwrap_or(if self.quick { quick } else { full })
    }
}

/// The seconds that `work` and the tasks that it submits take.
pub fn time(rt: &Runtime, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    rt.wait_all()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The least of so many timings.
pub fn best_of(runs: usize, rt: &Runtime, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..runs).try_fold(f64::INFINITY, |best, _| Ok(best.min(time(rt, &mut work)?)))
}

/// Fails with `problem` unless the result `is_right`.
pub fn check(is_right: bool, problem: impl std::fmt::Display) -> Result<()> {
    if is_right { Ok(()) } else { Err(Error::new(ErrorKind::Task, format_args!("wrong result: {problem}"))) }
}

/// Says where the tasks so far have run.
pub fn places(rt: &Runtime) -> String {
    let stats = rt.stats();
    let used = Target::ALL.into_iter().filter(|&target| stats.tasks(target) > 0);
    used.map(|target| format!("{} on {target}", stats.tasks(target))).collect::<Vec<_>>().join(", ")
}

/// A progress bar on standard error, which shows only on a terminal.
pub fn progress(steps: usize) -> indicatif::ProgressBar {
    indicatif::ProgressBar::new(steps as u64).with_finish(indicatif::ProgressFinish::AndClear)
}

/// The seconds that a direct call takes.
pub fn time_direct(call: impl FnOnce()) -> f64 {
    let start = Instant::now();
    call();
    start.elapsed().as_secs_f64()
}

/// Prints the time as a task beside that of the direct call.
pub fn report(rt: &Runtime, what: &str, seconds: f64, direct: f64) {
    println!("{what}: {:.3} ms as tasks ({}), {:.3} ms by direct call", seconds * 1e3, places(rt), direct * 1e3);
}

/// A new file, if a path is given, and otherwise nowhere.
pub fn create(path: Option<&std::path::Path>) -> Result<Box<dyn std::io::Write>> {
    let Some(path) = path else { return Ok(Box::new(std::io::sink())) };
    let named = |error| Error::new(ErrorKind::Resource, format_args!("cannot create {}: {error}", path.display()));
    Ok(Box::new(std::fs::File::create(path).map_err(named)?))
}

pub fn widen<T: Scalar>(value: T) -> Complex<f64> {
    Complex::new(value.real(), value.imag())
}

/// One entry of `op(A) op(B)`, by a plain loop in `f64`.
pub fn entry<T: Scalar>(a: (Op, MatrixRef<T>), b: (Op, MatrixRef<T>), i: usize, j: usize) -> Complex<f64> {
    let at = |(op, x): (Op, MatrixRef<T>), i, j| match op {
        Op::N => widen(x[(i, j)]),
        Op::T => widen(x[(j, i)]),
        Op::C => widen(x[(j, i)]).conj(),
    };
    (0..if a.0 == Op::N { a.1.cols() } else { a.1.rows() }).map(|l| at(a, i, l) * at(b, l, j)).sum()
}

/// Two corners of a matrix and so many other places, each with what should be there.
pub fn samples<V>(
    rng: &mut fastrand::Rng,
    (rows, cols): (usize, usize),
    count: usize,
    wanted: impl Fn(usize, usize) -> V,
) -> Vec<((usize, usize), V)> {
    let places = (0..count).map(|_| (rng.usize(..rows), rng.usize(..cols))).chain([(0, 0), (rows - 1, cols - 1)]);
    places.map(|(i, j)| ((i, j), wanted(i, j))).collect()
}

/// The parser of a size that cannot be 0.
pub fn positive() -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(1..=1 << 20)
}
