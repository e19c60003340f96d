//! The cost of a task, beside StarPU, OpenMP and oneTBB. The cases are those of `peers/tasks.h`.
//!
//! With arguments, only those cases run. `scaling` is ours alone: the cost against the number of handles.

#[path = "../common/mod.rs"]
mod common;
mod graphs;
mod scaling;

use std::process::Command;
use std::time::Duration;

use common::{Results, geometric_mean, measure, seconds};
use graphs::Step;
use starpu::prelude::*;

const TASKS: usize = 200_000;
const GRAPHS: [&str; 5] = ["independent", "chain", "fanout", "stencil", "cholesky"];
/// The graphs in which every task writes, so that a compiled codelet can be its body.
const WRITING: [&str; 3] = ["chain", "stencil", "cholesky"];
const OTHER_CASES: [&str; 6] = ["roundtrip", "metg", "idle", "pending", "init", "scaling"];
const STARPU: [&str; 4] = ["starpu-eager", "starpu-ws", "starpu-lws", "starpu-prio"];
const OTHERS: [&str; 4] = ["gomp", "libomp", "tbb", "tbb_flow"];

struct Run<'r> {
    rt: &'r Runtime,
    is_compiled: bool,
    steps: Vec<Step>,
    spin: u32,
    cells: Vec<VariableHandle<'static, u64>>,
    /// The sums and the cells of a serial run.
    wanted: (u64, Vec<u64>),
}

impl<'r> Run<'r> {
    fn new(rt: &'r Runtime, is_compiled: bool, graph: &str, tasks: usize, spin: u32) -> Self {
        let steps = graphs::build(graph, tasks);
        let cells =
            (0..=steps.iter().filter_map(|step| step.write).max().unwrap_or(0)).map(|_| rt.variable(0)).collect();
        let mut run = Self { rt, is_compiled, steps, spin, cells, wanted: Default::default() };
        run.serial();
        run
    }

    fn serial(&mut self) -> f64 {
        let mut cells = vec![0; self.cells.len()];
        let time = seconds(|| {
            for (id, step) in (0..).zip(&self.steps) {
                let reads = [0, 1, 2].map(|k| step.reads.get(k).map_or(0, |&at| cells[at]));
                graphs::execute(id, self.spin, &reads[..step.reads.len()], step.write.map(|at| &mut cells[at]));
            }
        });
        let sums = graphs::take_sums();
        self.wanted = (if self.is_compiled { 0 } else { sums }, cells);
        time
    }

    fn submit(&self, wait_for_each: bool) {
        for step in (0..).zip(&self.steps) {
            graphs::submit(self.rt, self.is_compiled, &self.cells, step, self.spin);
            if wait_for_each {
                self.rt.wait_all().unwrap();
            }
        }
    }

    fn verify(&self) {
        let cells = self.cells.iter().map(|cell| std::mem::take(&mut *cell.write().unwrap())).collect();
        assert_eq!((graphs::take_sums(), cells), self.wanted);
    }

    fn time(&self, wait_for_each: bool) -> f64 {
        let time = seconds(|| {
            self.submit(wait_for_each);
            self.rt.wait_all().unwrap();
        });
        self.verify();
        time
    }
}

/// The duration of the body at which `serial / (workers * wall)` first reaches 50% and 80%.
fn smallest_efficient_task(name: &str, rt: &Runtime, is_compiled: bool) {
    let (mut goals, mut last, mut spin) = (vec![80, 50], (0.0, 0.0), 16.0f64);
    while spin < 1e5 && !goals.is_empty() {
        let mut run = Run::new(rt, is_compiled, "stencil", (2e7 / spin).clamp(2000.0, 20_000.0) as usize, spin as u32);
        let serial = run.serial().min(run.serial());
        let (ns, efficiency) = (
            serial * 1e9 / run.steps.len() as f64,
            100.0 * serial / (rt.cpus() as f64 * measure(3, 0.0, || run.time(false))),
        );
        while let Some(goal) = goals.pop_if(|goal| efficiency >= f64::from(*goal)) {
            println!(
                "{name} metg{goal} {} ns",
                last.0 + (f64::from(goal) - last.1) / (efficiency - last.1) * (ns - last.0)
            );
        }
        (last, spin) = ((ns, efficiency), spin * 2f64.sqrt());
    }
    goals.iter().for_each(|goal| println!("{name} metg{goal} inf ns"));
}

fn processor_seconds() -> f64 {
    let threads = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    threads.map(|counts| counts.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn resident_bytes() -> f64 {
    std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<f64>().unwrap() * 4096.0
}

fn contend(name: &str, case: &str) {
    if case == "init" {
        let time =
            seconds(|| _ = Runtime::new().unwrap().submit(Task::closure((), |()| graphs::execute(0, 0, &[], None))));
        assert_ne!(graphs::take_sums(), 0);
        return println!("{name} init {} ms", time * 1e3);
    }
    let (rt, is_compiled) = (Runtime::new().unwrap(), name == "compiled");
    match case {
        "metg" => smallest_efficient_task(name, &rt, is_compiled),
        "scaling" => scaling::run(name, &rt, is_compiled),
        "idle" => {
            Run::new(&rt, is_compiled, "independent", 1000, 0).time(false);
            std::thread::sleep(Duration::from_millis(300));
            let before = processor_seconds();
            let wall = seconds(|| std::thread::sleep(Duration::from_secs(1)));
            println!("{name} idle {} %core", 100.0 * (processor_seconds() - before) / wall);
        }
        "pending" => {
            // The chain waits behind a guard, where the peers' waits behind its first task.
            let run = Run::new(&rt, is_compiled, "chain", TASKS, 0);
            let (guard, before) = (run.cells[0].write().unwrap(), resident_bytes());
            run.submit(false);
            println!("{name} pending {} bytes/task", (resident_bytes() - before) / TASKS as f64);
            drop(guard);
            rt.wait_all().unwrap();
            run.verify();
        }
        _ => {
            let one_by_one = case == "roundtrip";
            let run = Run::new(&rt, is_compiled, if one_by_one { "independent" } else { case }, TASKS, 0);
            println!(
                "{name} {case} {} ns/task",
                measure(if one_by_one { 1 } else { 3 }, 0.4, || run.time(one_by_one)) * 1e9 / run.steps.len() as f64
            );
        }
    }
}

fn contenders(case: &str) -> Vec<Command> {
    let is_compiled = WRITING.contains(&case) || ["metg", "scaling"].contains(&case);
    let ours = is_compiled
        .then_some("compiled")
        .into_iter()
        .chain(["closures"])
        .map(|name| common::own_process(&["contend", name, case]));
    let peers = STARPU.iter().chain(&OTHERS).filter(|_| case != "scaling").filter_map(|name| {
        let (program, policy) = name.split_once('-').unwrap_or((name, ""));
        let mut command = common::peer(&format!("tasks_{program}"))?;
        command.args([name, case]).env("STARPU_SCHED", policy).env("STARPU_NOPENCL", "0");
        Some(command)
    });
    ours.chain(peers).collect()
}

fn compare(results: &Results, ours: &str, graphs: &[&str]) -> Option<()> {
    let ratio = |peers: &[&str]| {
        let of_graph = |graph: &&str| {
            Some(
                peers.iter().filter_map(|peer| results.get(peer, graph)).reduce(f64::min)?
                    / results.get(ours, graph)?,
            )
        };
        graphs.iter().map(of_graph).collect::<Option<Vec<_>>>().map(geometric_mean)
    };
    println!(
        "{ours}: {:.1} times cheaper than StarPU, {:.2} times than the best other peer on each graph",
        ratio(&STARPU)?,
        ratio(&OTHERS)?
    );
    Some(())
}

fn main() {
    let arguments = common::arguments();
    if let [first, name, case] = &arguments[..]
        && first == "contend"
    {
        return contend(name, case);
    }
    let mut results = Results::default();
    for _round in 0..3 {
        for case in GRAPHS
            .iter()
            .chain(&OTHER_CASES)
            .filter(|case| arguments.is_empty() || arguments.iter().any(|wanted| wanted == *case))
        {
            contenders(case).iter_mut().for_each(|contender| results.run(contender));
        }
    }
    results.print();
    compare(&results, "compiled", &WRITING);
    compare(&results, "closures", &GRAPHS);
}
