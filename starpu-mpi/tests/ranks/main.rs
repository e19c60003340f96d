//! Each case is a program, which this starts again under mpirun. A failed assertion on any rank fails it.

#[path = "../../../examples/common/cholesky.rs"]
mod cholesky;
#[path = "../common/mod.rs"]
mod common;
mod failures;
mod programs;

use std::collections::HashSet;

use cholesky::Step;
use starpu::prelude::*;
use starpu_mpi::World;

/// Its name, its program, and the numbers of ranks and the transports to run it with.
type Case = (&'static str, fn(&World), &'static [usize], &'static [&'static str]);

const CASES: &[Case] = &[
    ("random programs", programs::give_the_sequential_result, &[1, 2, 3, 4], &["vader", "tcp"]),
    ("scatter and gather", scatter_and_gather_are_inverses, &[1, 3, 4], &["vader"]),
    ("cholesky's traffic", each_tile_goes_to_each_rank_once, &[2, 4], &["vader"]),
    ("memory", a_rank_holds_its_share_and_its_cache, &[4], &["vader"]),
    ("over 2 GiB", a_huge_message_arrives_whole, &[2], &["vader"]),
    ("a failed task", failures::poison_reaches_every_rank, &[1, 3], &["vader", "tcp"]),
    ("a refused task", failures::a_refused_task_poisons, &[2], &["vader"]),
    ("different tasks", failures::different_tasks_are_found_out, &[2, 3], &["vader"]),
    ("a missing task", failures::a_missing_task_is_found_out, &[2, 3], &["tcp"]),
    ("an early exit", failures::an_early_exit_is_found_out, &[3], &["vader"]),
];

fn scatter_and_gather_are_inverses(world: &World) {
    let (source, last) = (Matrix::from_fn(70, 45, |i, j| (100 * i + j) as u32), world.size() - 1);
    world.set_cache_limit(0);
    let dealt = world.scatter(last, (world.rank() == last).then(|| source.view()), (70, 45), 32).unwrap();
    assert_eq!((dealt.grid(), dealt[(2, 1)].read().unwrap()[(5, 12)]), ((3, 2), 6944));
    assert_eq!(dealt.gather(0).unwrap(), (world.rank() == 0).then_some(source));
}

fn each_tile_goes_to_each_rank_once(world: &World) {
    let (a, mut wanted) = (world.block_cyclic(200, 200, 20, |i, j| cholesky::element(200, i, j)), HashSet::new());
    world.set_cache_limit(world.size() * 200 * 20 * 8);
    let submit = |step: Step, _| {
        let (reads, written) = match step {
            Step::Potrf(k) => (vec![], (k, k)),
            Step::Trsm(k, i) => (vec![(k, k)], (i, k)),
            Step::Syrk(k, i) => (vec![(i, k)], (i, i)),
            Step::Gemm(k, i, j) => (vec![(i, k), (j, k)], (i, j)),
        };
        let to = a[written].owner();
        wanted.extend(
            reads
                .into_iter()
                .filter(|&tile| a[tile].owner() == world.rank() && to != world.rank())
                .map(|tile| (tile, to)),
        );
        world.submit(step.task(|i, j| &a[(i, j)]))
    };
    cholesky::each_step(10, submit).unwrap();
    assert_eq!(world.traffic().messages, wanted.len() as u64);
    let factor = a.gather(0).unwrap();
    assert!(factor.is_none_or(|factor| cholesky::residual(world.runtime(), factor.view()).unwrap() < 1e-14));
}

fn a_rank_holds_its_share_and_its_cache(world: &World) {
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
    };
    let (before, tile) = (peak(), 8 << 20);
    world.set_cache_limit(3 * tile);
    let (a, total) = (world.block_cyclic(8192, 8192, 1024, |_, _| 1.0f64), world.variable(0, 0.0));
    for (at, rank) in parallel((0..8, 0..8)).flat_map(|at| (0..4).map(move |rank| (at, rank))) {
        let sum = world.variable(rank, 0.0);
        world.submit(Task::closure((&*a[at], Mut(&sum)), |(tile, sum)| *sum = tile[(1023, 1023)])).unwrap();
        world.submit(Task::closure((&*sum, Mut(&total)), |(sum, total)| *total += *sum)).unwrap();
    }
    assert_eq!(*total.read().unwrap(), 256.0);
    // The matrix is 64 tiles, and every rank has seen them all.
    assert!(peak() - before < (16 + 3 + 5) * tile, "{} tiles", (peak() - before) / tile);
}

fn a_huge_message_arrives_whole(world: &World) {
    let length = (1 << 28) + 12_345;
    let (x, y) = (world.vector(0, length, |_| 0u64), world.variable(1, [0; 3]));
    x.write().unwrap().into_iter().for_each(|mut x| (x[0], x[1 << 27], x[length - 1]) = (1, 2, 3));
    world.submit(Task::closure((&*x, Mut(&y)), move |(x, y)| *y = [x[0], x[1 << 27], x[length - 1]])).unwrap();
    assert_eq!(*y.read().unwrap(), [1, 2, 3]);
}

fn main() {
    if let Some(name) = std::env::args().skip_while(|argument| argument != "--case").nth(1) {
        let world = World::with_runtime(Runtime::builder().cpus(2)).unwrap();
        assert!(World::new().is_err_and(|error| error.to_string().contains("one `World`")));
        return CASES.iter().find(|case| case.0 == name).unwrap().1(&world);
    }
    for (name, _, sizes, transports) in CASES {
        for (&ranks, transport) in
            sizes.iter().flat_map(|ranks| transports.iter().map(move |transport| (ranks, transport)))
        {
            let output = common::mpirun(ranks, transport, std::env::current_exe().unwrap())
                .args(["--case", name])
                // Otherwise glibc keeps some freed tiles for each thread, and they count as the rank's.
                .env("MALLOC_MMAP_THRESHOLD_", "1048576")
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{name}, on {ranks} ranks over {transport}:\n{}",
                String::from_utf8_lossy(&output.stderr)
            );
            println!("{name}, on {ranks} ranks over {transport}: ok");
        }
    }
}
