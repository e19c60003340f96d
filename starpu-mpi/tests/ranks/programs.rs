//! Random programs, against a model that every rank runs in order.

use starpu::prelude::*;
use starpu_mpi::World;

#[codelet]
fn update(seed: u32, from: &[u32], to: &mut [u32]) {
    for i in parallel(0..to.len()) {
        to[i] = to[i].rotate_left(5) ^ from[i % from.len()].wrapping_mul(seed | 1);
    }
}

#[codelet]
fn update_both(seed: u32, a: &mut [u32], b: &mut [u32]) {
    update(seed, a, b);
    update(!seed, b, a);
}

#[codelet(write(to))]
fn restart(seed: u32, from: &[u32], to: &mut [u32]) {
    to[0] = from[0] ^ seed;
}

#[codelet(reduce(to = sum))]
fn add(seed: u32, from: &[u32], to: &mut [u32]) {
    for i in parallel(0..to.len()) {
        to[i] += (from[i % from.len()] ^ seed) >> 31;
    }
}

#[codelet(reduce(to = min))]
fn lower(seed: u32, from: &[u32], to: &mut [u32]) {
    for i in parallel(0..to.len()) {
        to[i] = to[i].min(from[i % from.len()] | seed);
    }
}

pub fn give_the_sequential_result(world: &World) {
    // Data that is on a device travels too.
    let named = std::env::var("STARPU_TEST_TARGETS").unwrap_or("cpu".into());
    let targets: Vec<Target> = named.split(',').map(|name| name.parse().unwrap()).collect();
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        world.set_cache_limit([0, 20_000, 1 << 30][seed as usize % 3]);
        let mut model: Vec<Vec<u32>> =
            (0..8).map(|k| (0..[1, 7, 600, 5000][k % 4]).map(|_| rng.u32(..) >> 1).collect()).collect();
        let data: Vec<_> =
            model.iter().map(|start| world.vector(rng.usize(..world.size()), start.len(), |i| start[i])).collect();
        for _ in 0..200 {
            let (i, j, value, kind) = (rng.usize(..8), rng.usize(..8), rng.u32(..), rng.u8(..24));
            let Ok([from, to]) = model.get_disjoint_mut([i, j]) else { continue };
            let (x, y) = (&data[i], &data[j]);
            let task = match kind {
                0 => {
                    assert_eq!(*y.read().unwrap(), **to, "seed {seed}");
                    continue;
                }
                1 => {
                    to[0] = value;
                    y.write().unwrap().into_iter().for_each(|mut y| y[0] = value);
                    continue;
                }
                2 => (to.fill(0), restart(value, from, to), restart::task(value, x, y)).2,
                3..6 => (update_both(value, from, to), update_both::task(value, x, y)).1,
                6..12 if !to.contains(&u32::MAX) => (add(value, from, to), add::task(value, x, y)).1,
                12..14 => (lower(value, from, to), lower::task(value, x, y)).1,
                _ => (update(value, from, to), update::task(value, x, y)).1,
            };
            world.submit(task.on(targets[rng.usize(..targets.len())])).unwrap();
        }
        data.iter().zip(&model).for_each(|(data, model)| assert_eq!(*data.read().unwrap(), **model, "seed {seed}"));
        world.wait_all().unwrap();
    }
}
