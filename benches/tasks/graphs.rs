//! The graphs and the body of `peers/tasks.h`, as tasks of this runtime.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use starpu::prelude::*;

const WIDTH: usize = 8;
const READERS: usize = 16;
const TILES: usize = 48;

pub struct Step {
    pub write: Option<usize>,
    pub reads: Vec<usize>,
}

pub fn build(graph: &str, at_least: usize) -> Vec<Step> {
    let mut steps = Vec::new();
    while steps.len() < at_least {
        let to = steps.len() / WIDTH % 2 * WIDTH;
        let mut add = |write, reads: &[usize]| steps.push(Step { write, reads: reads.to_vec() });
        match graph {
            "independent" => add(None, &[]),
            "chain" => add(Some(0), &[]),
            "stencil" => {
                (0..WIDTH).for_each(|i| add(Some(to + i), &[i + WIDTH - 1, i, i + 1].map(|at| WIDTH - to + at % WIDTH)))
            }
            "fanout" => {
                add(Some(0), &[]);
                (0..READERS).for_each(|_| add(None, &[0]));
            }
            _ => {
                for (k, column) in (0..TILES).map(|k| (k, k * TILES)) {
                    add(Some(column + k), &[]);
                    (k + 1..TILES).for_each(|i| add(Some(column + i), &[column + k]));
                    for (i, j) in (k + 1..TILES).flat_map(|j| (j..TILES).map(move |i| (i, j))) {
                        add(Some(j * TILES + i), &[column + i, column + j][..if i == j { 1 } else { 2 }]);
                    }
                }
            }
        }
    }
    steps
}

#[device]
#[inline]
fn mix(v: u64, cell: u64) -> u64 {
    v.wrapping_mul(31).wrapping_add(cell)
}

#[device]
#[inline]
fn spin(mut v: u64, steps: u32) -> u64 {
    for _ in 0..=steps {
        v = (v ^ v >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    v
}

// A compiled codelet has no thread-local sum to add to. Its results reach the checksum through the cells.

#[codelet]
fn compiled0(id: u64, steps: u32, w: &mut u64) {
    *w = spin(mix(id + 1, *w), steps);
}

#[codelet]
fn compiled1(id: u64, steps: u32, a: &u64, w: &mut u64) {
    *w = spin(mix(mix(id + 1, *a), *w), steps);
}

#[codelet]
fn compiled2(id: u64, steps: u32, a: &u64, b: &u64, w: &mut u64) {
    *w = spin(mix(mix(mix(id + 1, *a), *b), *w), steps);
}

#[codelet]
fn compiled3(id: u64, steps: u32, a: &u64, b: &u64, c: &u64, w: &mut u64) {
    *w = spin(mix(mix(mix(mix(id + 1, *a), *b), *c), *w), steps);
}

#[repr(align(128))]
struct Sum(AtomicU64);

static SUMS: [Sum; 64] = [const { Sum(AtomicU64::new(0)) }; 64];

/// The body in arbitrary Rust, which also adds to its thread's sum.
#[inline(never)]
pub fn execute(id: u64, steps: u32, reads: &[u64], write: Option<&mut u64>) {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SLOT: Cell<usize> = Cell::new(NEXT.fetch_add(1, Relaxed) % SUMS.len()));
    let v = spin(reads.iter().copied().chain(write.as_deref().copied()).fold(id + 1, mix), steps);
    write.into_iter().for_each(|cell| *cell = v);
    let sum = &SUMS[SLOT.get()].0;
    sum.store(sum.load(Relaxed).wrapping_add(v), Relaxed);
}

pub fn take_sums() -> u64 {
    SUMS.iter().fold(0, |total, sum| total.wrapping_add(sum.0.swap(0, Relaxed)))
}

#[inline]
pub fn submit(rt: &Runtime, is_compiled: bool, cells: &[VariableHandle<u64>], (id, step): (u64, &Step), steps: u32) {
    let submitted = match (is_compiled, step.write.map(|w| &cells[w]), &step.reads[..]) {
        (true, Some(w), []) => rt.submit(compiled0::task(id, steps, w)),
        (true, Some(w), &[a]) => rt.submit(compiled1::task(id, steps, &cells[a], w)),
        (true, Some(w), &[a, b]) => rt.submit(compiled2::task(id, steps, &cells[a], &cells[b], w)),
        (true, Some(w), &[a, b, c]) => rt.submit(compiled3::task(id, steps, &cells[a], &cells[b], &cells[c], w)),
        (_, None, []) => rt.submit(Task::closure((), move |()| execute(id, steps, &[], None))),
        (_, None, &[a]) => rt.submit(Task::closure(&cells[a], move |a| execute(id, steps, &[*a], None))),
        (_, Some(w), []) => rt.submit(Task::closure(Mut(w), move |w| execute(id, steps, &[], Some(w)))),
        (_, Some(w), &[a]) => {
            rt.submit(Task::closure((&cells[a], Mut(w)), move |(a, w)| execute(id, steps, &[*a], Some(w))))
        }
        (_, Some(w), &[a, b]) => rt.submit(Task::closure((&cells[a], &cells[b], Mut(w)), move |(a, b, w)| {
            execute(id, steps, &[*a, *b], Some(w))
        })),
        (_, Some(w), &[a, b, c]) => rt
            .submit(Task::closure((&cells[a], &cells[b], &cells[c], Mut(w)), move |(a, b, c, w)| {
                execute(id, steps, &[*a, *b, *c], Some(w))
            })),
        _ => unreachable!("no graph has such a task"),
    };
    submitted.unwrap();
}
