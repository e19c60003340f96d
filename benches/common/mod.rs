//! Runs contenders in turns, each in a process of its own, and tabulates what they print.
//!
//! A contender prints lines of `name case value unit`, as `peers/bench.h` does.

#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

/// Where `scripts/bench` builds the peers.
pub const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/peers/bin");

/// The benchmark's arguments, without the flag that cargo adds.
pub fn arguments() -> Vec<String> {
    std::env::args().skip(1).filter(|argument| argument != "--bench").collect()
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of `run`, which gives the seconds that it took, over at least so many runs and so many seconds.
pub fn measure(least_runs: usize, budget: f64, mut run: impl FnMut() -> f64) -> f64 {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < least_runs || times.len() < 1001 && start.elapsed().as_secs_f64() < budget {
        times.push(run());
    }
    median(times)
}

/// This benchmark again, as a contender.
pub fn own_process(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(arguments);
    command
}

/// A peer's program, if `scripts/bench` has built it.
pub fn peer(program: &str) -> Option<Command> {
    let path = PathBuf::from(PEERS).join(program);
    let threads = std::thread::available_parallelism().unwrap().to_string();
    path.exists().then(|| {
        let mut command = Command::new(path);
        command
            .envs(
                ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PEER_THREADS"]
                    .map(|variable| (variable, &threads)),
            )
            .envs([("STARPU_SILENT", "1"), ("MKL_THREADING_LAYER", "GNU")])
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE");
        command
    })
}

/// Figures by contender and case, in the order of their first appearance.
#[derive(Default)]
pub struct Results {
    names: Vec<String>,
    cases: Vec<(String, String)>,
    values: BTreeMap<(String, String), Vec<f64>>,
}

impl Results {
    pub fn run(&mut self, command: &mut Command) {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            if let [name, case, value, unit] = line.split(' ').collect::<Vec<_>>()[..]
                && !case.ends_with(".best")
                && !case.ends_with(".worst")
            {
                self.add(name, case.trim_end_matches(".median"), value.parse().unwrap(), unit);
            }
        }
    }

    pub fn add(&mut self, name: &str, case: &str, value: f64, unit: &str) {
        if !self.names.iter().any(|known| known == name) {
            self.names.push(name.into());
        }
        if !self.cases.iter().any(|known| known.0 == case) {
            self.cases.push((case.into(), unit.into()));
        }
        self.values.entry((name.into(), case.into())).or_default().push(value);
    }

    /// The median over the rounds.
    pub fn get(&self, name: &str, case: &str) -> Option<f64> {
        self.values.get(&(name.into(), case.into())).cloned().map(median)
    }

    /// Asserts that the contenders agree on each case named `.sum`, and drops those cases.
    pub fn check_sums(&mut self, tolerance: f64) {
        for (case, _) in self.cases.extract_if(.., |case| case.0.ends_with(".sum")).collect::<Vec<_>>() {
            let sums: Vec<_> = self.names.iter().filter_map(|name| self.get(name, &case)).collect();
            assert!(sums.iter().all(|sum| (sum - sums[0]).abs() <= tolerance * sums[0].abs()), "{case}: {sums:?}");
        }
    }

    /// Prints a Markdown table, with a row for each case.
    pub fn print(&self) {
        println!("| | {} |\n|---|{}", self.names.join(" | "), "---:|".repeat(self.names.len()));
        for (case, unit) in &self.cases {
            let cell = |name: &String| {
                self.get(name, case).map_or(String::new(), |value| {
                    format!("{value:.*}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
                })
            };
            println!("| {case}, {unit} | {} |", self.names.iter().map(cell).collect::<Vec<_>>().join(" | "));
        }
    }
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let logs: Vec<_> = values.into_iter().map(f64::ln).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

/// GFLOP/s, as `peers/blas.c` takes it. `run` makes so many products, and waits for them.
pub fn product_rate(flop: f64, mut run: impl FnMut(usize)) -> f64 {
    let calls = (1.0 + 5e8 / flop).min(100.0) as usize;
    flop * calls as f64 / measure(3, 0.06, || seconds(|| run(calls))) / 1e9
}

/// The generator of `peers/bench.h`.
pub fn uniform(state: &mut u64) -> f64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    (*state >> 11) as f64 / (1u64 << 53) as f64
}
