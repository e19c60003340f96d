//! Whether the cost of a task grows with the data that the runtime tracks, and memory with the tasks that it has run.

use starpu::prelude::*;

use crate::common::{measure, seconds};

const TASKS: usize = 400_000;

#[codelet]
fn bump(x: &mut [u64]) {
    x[0] += 1;
}

#[codelet]
fn bump_tile(mut x: MatrixMut<u64>) {
    x[(0, 0)] += 1;
}

#[codelet]
fn look(x: &[u64]) {
    assert!(x[0] < u64::MAX);
}

pub fn run(name: &str, rt: &Runtime, is_compiled: bool) {
    let submit = |task| _ = rt.submit(task).unwrap();
    let report = |case: &str, count: usize, each: &dyn Fn(usize)| {
        let all = || {
            (0..count).cycle().take(TASKS).for_each(each);
            rt.wait_all().unwrap();
        };
        println!("{name} {case}-{count} {} ns/task", measure(5, 0.2, || seconds(all)) * 1e9 / TASKS as f64);
    };
    let update = |x| if is_compiled { bump::task(x) } else { Task::closure(Mut(x), bump) };
    let handles: Vec<_> = (0..100_000).map(|_| rt.register(vec![0; 16])).collect();
    for count in [1000, 100_000] {
        report("handles", count, &|k| submit(update(&handles[k])));

        let tiles = rt.register(Matrix::zeros(8 * 100, 2 * count / 100)).tiles(8, 2);
        let tiles: Vec<_> = tiles.iter().collect();
        report("tiles", count, &|k| {
            _ = rt
                .submit(if is_compiled { bump_tile::task(tiles[k]) } else { Task::closure(Mut(tiles[k]), bump_tile) })
                .unwrap()
        });

        let x = &handles[0];
        report("readers", count, &|k| {
            submit(if k == 0 {
                update(x)
            } else if is_compiled {
                look::task(x)
            } else {
                Task::closure(x, look)
            })
        });
    }
    let mut resident = Vec::new();
    for _ in 0..10 {
        handles[..64].iter().cycle().take(5_000_000).for_each(|x| submit(update(x)));
        resident.push(crate::resident_bytes() / 1e6);
    }
    println!("{name} resident-after-5M-tasks {} MB\n{name} resident-after-50M-tasks {} MB", resident[0], resident[9]);
}
