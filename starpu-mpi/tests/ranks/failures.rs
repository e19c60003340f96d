//! Whatever goes wrong on one rank, every rank gets an error, and none hangs.

use starpu::prelude::*;
use starpu_mpi::{Distributed, World};

#[codelet(target = "cpu")]
fn copy(from: &[u32], to: &mut [u32]) {
    to.copy_from_slice(from);
}

/// A large vector for each rank, so that a send lasts until it is received.
fn vectors(world: &World) -> Vec<Distributed<'_, [u32]>> {
    (0..world.size()).map(|rank| world.vector(rank, 100_000, |_| rank as u32)).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: starpu::Result<T>, why: &str) {
    let message = outcome.map(drop).unwrap_err().to_string();
    assert!(message.contains(why), "{message}");
}

pub fn poison_reaches_every_rank(world: &World) {
    let (x, apart) = (vectors(world), world.variable(0, 5));
    world.submit(Task::closure(Mut(&x[0]), |_| Err("no input"))).unwrap();
    x.windows(2).for_each(|pair| world.submit(copy::task(&pair[0], &pair[1])).unwrap());
    assert_fails(x[x.len() - 1].read(), "no input");
    assert_fails(world.wait_all(), "no input");
    assert_eq!(*apart.read().unwrap(), 5);

    // A failure on which nothing depends is heard of too, and the world goes on.
    world.submit(Task::closure(Mut(&apart), |_| Err("again"))).unwrap();
    assert_fails(world.wait_all(), "again");
    x[0].clear_poison().and_then(|()| x[0].discard()).unwrap();
    assert_eq!(x[0].read().unwrap()[0], 0);
    world.wait_all().unwrap();
}

pub fn a_refused_task_poisons(world: &World) {
    let x = vectors(world);
    assert_fails(world.submit(copy::task(&x[0].slice(..5), &x[1].slice(..5))), "must be the whole");
    assert_fails(world.submit(copy::task(&world.runtime().register(vec![0]), &x[1])), "that the world made");
    assert_eq!(world.submit(copy::task(&x[0], &x[1]).on(Target::Cuda)).is_err(), world.rank() == 1);
    assert_fails(x[1].read(), "no worker can run");
    assert_fails(world.wait_all(), "no worker can run");
}

pub fn different_tasks_are_found_out(world: &World) {
    let (x, other) = (vectors(world), world.vector(0, 100_000, |_| 9));
    world.submit(copy::task(if world.rank() == 1 { &other } else { &x[0] }, &x[1])).unwrap();
    assert_fails(world.wait_all(), "the ranks run different programs");
    assert_fails(x[1].read(), "the ranks run different programs");
}

pub fn a_missing_task_is_found_out(world: &World) {
    let x = vectors(world);
    if world.rank() == 1 {
        world.submit(copy::task(&x[0], &x[1])).unwrap();
        // Even a wait that the world knows nothing of ends.
        assert_fails((*x[1]).read(), "the ranks run different programs");
    }
    assert_fails(world.wait_all(), "the ranks run different programs");
}

pub fn an_early_exit_is_found_out(world: &World) {
    let x = vectors(world);
    if world.rank() != 1 {
        [(0, 1), (1, 2), (2, 0)].into_iter().for_each(|(from, to)| world.submit(copy::task(&x[from], &x[to])).unwrap());
        assert_fails(world.wait_all(), "the ranks run different programs");
    }
}
