//! Two ranks of one worker each: a remote dependency beside StarPU-MPI's, Cholesky beside one process with two workers,
//! and the cost of a task that is none of a rank's business.

#[path = "../../examples/common/cholesky.rs"]
mod cholesky;
#[path = "../../benches/common/mod.rs"]
mod common;
#[path = "../tests/common/mod.rs"]
mod launch;

use common::{Results, measure, seconds};
use starpu::prelude::*;
use starpu_mpi::World;

const HOPS: usize = 4000;
const N: usize = 4096;

#[codelet(target = "cpu")]
fn hop(from: &u64, to: &mut u64) {
    *to = *from + 1;
}

fn dependency(world: &World) -> f64 {
    let cells = [0, 1].map(|owner| world.variable(owner, 0));
    let chain = || {
        (0..HOPS)
            .try_for_each(|k| world.submit(hop::task(&cells[k % 2], &cells[1 - k % 2])))
            .and_then(|()| world.wait_all())
    };
    let time = measure(3, 0.0, || world.wait_all().map(|()| seconds(|| chain().unwrap())).unwrap());
    assert_eq!(*cells[0].read().unwrap(), 3 * HOPS as u64);
    time / HOPS as f64
}

/// Rank 1 owns all the tiles, and rank 0 is timed.
fn bystander(world: &World) -> f64 {
    let tiles = Matrix::from_fn(40, 40, |_, _| world.matrix(1, 1, 1, |_, _| 1.0f64));
    let steps = || parallel((0..39, 0..39, 0..39)).map(|(i, j, _)| cholesky::Step::Gemm(39, i, j));
    let time = || seconds(|| steps().for_each(|step| world.submit(step.task(|i, j| &tiles[(i, j)])).unwrap()));
    measure(5, 0.0, || world.wait_all().map(|()| time()).unwrap()) / steps().count() as f64
}

fn factor(world: &World) -> f64 {
    measure(3, 0.0, || {
        let a = world.block_cyclic(N, N, 256, |i, j| cholesky::element(N, i, j));
        let submit = |step: cholesky::Step, priority| world.submit(step.task(|i, j| &a[(i, j)]).priority(priority));
        world.wait_all().unwrap();
        seconds(|| cholesky::each_step(a.grid().0, submit).and_then(|()| world.wait_all()).unwrap())
    })
}

fn main() {
    if let [name] = &common::arguments()[..] {
        let world = World::new().unwrap();
        let report = |case, value: f64, unit| (world.rank() == 0).then(|| println!("{name} {case} {value} {unit}"));
        if world.size() == 2 {
            report("dependency", dependency(&world) * 1e6, "µs");
            report("bystander", bystander(&world) * 1e9, "ns");
        }
        report("cholesky", (N as f64).powi(3) / 3e9 / factor(&world), "GFLOP/s");
        return;
    }
    let (mut results, own) = (Results::default(), std::env::current_exe().unwrap());
    let peer = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/peers/bin/mpi_starpu");
    for _ in 0..3 {
        for (name, ranks, program) in [("two-ranks", 2, &own), ("one-process", 1, &own), ("StarPU-MPI", 2, &peer)] {
            let mut command = launch::mpirun(ranks, "vader", program);
            // StarPU would bind both ranks' workers to the first core.
            command.arg(name).env("STARPU_NCPU", (2 / ranks).to_string()).envs([
                ("STARPU_SILENT", "1"),
                ("STARPU_WORKERS_NOBIND", "1"),
                ("STARPU_NOPENCL", "0"),
            ]);
            program.exists().then(|| results.run(&mut command));
        }
    }
    results.print();
}
