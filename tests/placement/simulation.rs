//! The default policy and the timing models, in simulated time.

use starpu::Target;
use starpu::policy::named;
use starpu::simulation::{Graph, Kernel, Outcome, Platform};

use crate::graphs::{self, TILE, Tasks, mirage};

fn run(platform: &Platform, tasks: &Tasks, policy: &str) -> Outcome {
    platform.run(&tasks.graph(policy != "lookahead"), named(policy).unwrap()).unwrap()
}

#[test]
fn with_no_priorities_the_default_keeps_up_with_dmdas() {
    // The policy was not fitted to these sizes or this seed.
    for (k, tasks) in [graphs::cholesky(18), graphs::product(10), graphs::stencil(50, 20), graphs::random(120, 1200, 7)]
        .iter()
        .enumerate()
    {
        let mut platforms = [mirage(9, 3), mirage(64, 8), mirage(9, 3), mirage(9, 3)];
        platforms[2].noise = 0.3;
        platforms[3].devices.iter_mut().for_each(|device| device.memory = tasks.tiles * TILE / 4);
        for (j, platform) in platforms.iter().enumerate() {
            let (ours, theirs) = (run(platform, tasks, "lookahead").seconds, run(platform, tasks, "dmdas").seconds);
            assert!(
                tasks.bound(platform) < 1.3 * ours && ours <= 1.001 * theirs,
                "graph {k} on platform {j}: {ours} against {theirs}"
            );
        }
    }
}

#[test]
fn a_first_run_is_nearly_as_good_as_a_calibrated_one() {
    let (mut platform, tasks) = (mirage(9, 3), graphs::cholesky(32));
    let calibrated = run(&platform, &tasks, "lookahead").seconds;
    platform.is_calibrated = false;
    let first = run(&platform, &tasks, "lookahead").seconds;
    assert!(first <= 1.15 * calibrated, "{first} against {calibrated}");
}

#[test]
fn load_evens_out_after_a_device_starts_500_times_slower() {
    let mut platform = mirage(0, 2);
    (platform.is_calibrated, platform.devices[1].slow_start) = (false, (2, 500.0));
    let mut graph = Graph::default();
    let parts: Vec<_> = (0..50).map(|_| graph.data(1000)).collect();
    let kernel = Kernel { name: "step", operations: 5e9, on_cpu: 1.0, on_device: 1e-3 };
    (0..40_000).for_each(|k| graph.submit(kernel, &[], &[parts[k % 50]], 0));
    let tasks = platform.run(&graph, named("lookahead").unwrap()).unwrap().tasks;
    assert!(tasks[2] > 17_000, "{tasks:?}");
}

#[test]
fn data_moves_once_unless_it_is_evicted() {
    let (mut platform, tasks) = (mirage(0, 1), graphs::product(4));
    let stats = run(&platform, &tasks, "eager").stats;
    assert_eq!((stats.bytes_in(Target::Cuda), stats.evictions(), stats.tasks(Target::Cuda)), (48 * TILE as u64, 0, 64));
    platform.devices[0].memory = 3 * TILE;
    let stats = run(&platform, &tasks, "eager").stats;
    assert!(stats.evictions() > 48 && stats.bytes_out(Target::Cuda) >= 15 * TILE as u64);
    platform.devices[0].memory = 2 * TILE;
    let refusal =
        |platform: &Platform| platform.run(&tasks.graph(false), named("eager").unwrap()).unwrap_err().to_string();
    assert!(refusal(&platform).contains("cannot allocate") && refusal(&mirage(0, 0)).contains("needs a worker"));
}
