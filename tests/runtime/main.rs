//! The runtime, on the CPU.

#[path = "../common/programs.rs"]
mod programs;

mod data;
mod failure;
mod ordering;
mod waiting;
mod watching;

use std::sync::mpsc;

use starpu::prelude::*;

fn runtime(cpus: usize) -> Runtime {
    Runtime::builder().cpus(cpus).build().unwrap()
}

/// Submits a task that holds `x`, and one worker, until the result is dropped.
fn hold<T: Send + Sync + 'static>(rt: &Runtime, x: &VectorHandle<T>) -> mpsc::Sender<()> {
    let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
    rt.submit(Task::closure(Mut(x), move |_| _ = (start.send(()), released.recv()))).unwrap();
    started.recv().unwrap();
    release
}

#[codelet]
fn add(by: u32, x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        x[i] += by;
    }
}

#[codelet]
fn copy(x: &[u32], y: &mut [u32]) {
    y.copy_from_slice(x);
}

#[test]
fn random_programs_give_the_sequential_result() {
    for cpus in [1, 2, 8] {
        let rt = Runtime::builder().cpus(cpus).max_pending_tasks([5, 100, 10_000][cpus % 3]).build().unwrap();
        (0..60).for_each(|seed| programs::check(&rt, seed, &[(Target::Cpu, 0)]));
    }
}
