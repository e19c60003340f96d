//! Makes each call into the stand-in CUDA driver fail in turn. The fault is global, so this is one test.

mod common;

use std::ffi::{c_int, c_long};

use starpu::ErrorKind;
use starpu::native::cudarc::driver::sys;
use starpu::policy::{Job, Machine, Policy};
use starpu::prelude::*;

#[codelet]
fn gather(index: &[u32], mut a: MatrixMut<u32>, total: &mut u32) {
    let mut sum = 0;
    for (i, j) in parallel((0..a.rows(), 0..a.cols())) {
        a[(i, j)] += index[index[i] as usize];
        sum += a[(i, j)];
    }
    if sum > 0 {
        for _ in parallel(0..1) {
            *total += sum;
        }
    }
}

/// Runs a program on two small devices. Gives each output that is not poisoned, and whether anything failed.
fn program() -> ([Option<u32>; 4], bool) {
    let rt = Runtime::builder().cpus(1).devices(Target::OpenCl, 0).memory_limit(Target::Cuda, 1024).build().unwrap();
    let (index, a, totals) = (
        rt.register(vec![1u32, 0, 2, 3]),
        rt.register(Matrix::from_fn(8, 8, |i, j| (i + j) as u32)),
        [(); 3].map(|()| rt.variable(0)),
    );
    let (tiles, mut failed) = (a.tiles(4, 4), false);
    a.pin();
    for step in 0..6 {
        let (tile, total) = (&tiles[(step % 2, step / 2 % 2)], &totals[step % 3]);
        if rt.submit(gather::task(&index, tile, total).on_device(Target::Cuda, step / 2 % 2)).is_err() {
            failed = true;
            rt.submit(gather::task(&index, tile, total).on(Target::Cpu)).unwrap();
        }
    }
    if let Err(error) = rt.wait_all() {
        assert!(
            matches!(error.kind(), ErrorKind::Device | ErrorKind::Resource)
                && error.to_string().contains("CUDA fixture")
                || error.to_string().contains("CUDA_ERROR"),
            "{error}"
        );
        failed = true;
    }
    // What a device only read is never lost, and the runtime goes on.
    let (fresh, total) = (rt.register(Matrix::zeros(4, 1)), rt.variable(0));
    rt.submit(gather::task(&index, &fresh, &total).on(Target::Cpu)).unwrap();
    assert_eq!(*total.read().unwrap(), 6);
    drop(rt);
    let [first, second, third] = totals.map(|total| total.into_inner().ok());
    ([first, second, third, a.read().ok().map(|a| (0..8).flat_map(|j| a.col(j)).sum())], failed)
}

#[test]
fn a_failed_call_is_an_error_or_is_recovered_from_and_never_a_wrong_result() {
    // SAFETY: the library is there, and these are the fixture's own signatures.
    let hooks = common::devices().any(|target| target == Target::Cuda).then(|| unsafe {
        let fail = sys::culib().get::<extern "C" fn(c_long, c_int) -> c_long>(b"fixtureFail").ok()?;
        Some((
            *fail,
            *sys::culib().get::<extern "C" fn() -> c_long>(b"fixtureLiveObjects").ok()?,
            *sys::culib().get::<extern "C" fn()>(b"fixtureRevive").ok()?,
        ))
    });
    let Some((fail, live_objects, revive)) = hooks.flatten() else {
        assert!(std::env::var_os("FIXTURE_SEED").is_none(), "the CUDA fixture is required");
        return common::skip("injected driver faults", "the CUDA fixture is not loaded");
    };
    a_device_that_cannot_build_changes_no_answer(|nth| _ = fail(nth, 0));
    let (wanted, _) = program();
    let (idle, calls) = (live_objects(), (fail(0, 0), program(), fail(0, 0)).2);
    for for_good in [0, 1] {
        let mut failures = 0;
        for nth in 1..=calls {
            fail(nth, for_good);
            let (got, failed) = program();
            fail(0, 0);
            revive();
            assert!(got.iter().zip(wanted).all(|(got, wanted)| got.is_none() || *got == wanted), "call {nth}: {got:?}");
            assert!(failed || for_good == 1 || got == wanted, "call {nth} lost data silently");
            assert_eq!(live_objects(), idle, "call {nth} leaked");
            failures += i64::from(failed);
        }
        assert!(failures > 10 && failures < calls, "{failures} of {calls}");
    }
}

/// Chooses the device for every task, whatever the predictions.
struct OnCuda(Vec<Job>);

impl Policy for OnCuda {
    fn push(&mut self, job: Job, _: &Machine) {
        self.0.push(job);
    }

    fn pop(&mut self, worker: usize, machine: &Machine) -> Option<Job> {
        self.0.pop_if(|_| machine.target(worker) == Target::Cuda)
    }
}

/// With no `.on(..)`, a task that its device cannot start runs on the CPU.
fn a_device_that_cannot_build_changes_no_answer(fail: impl Fn(c_long)) {
    let on_cpu = |nth| {
        let builder = Runtime::builder().devices(Target::Cuda, 1).devices(Target::OpenCl, 0);
        let rt = builder.policy(OnCuda(Vec::new())).build().unwrap();
        let x = rt.temporary(1);
        rt.links(Target::Cuda).unwrap();
        fail(nth);
        rt.submit(count_up::task(&x)).and_then(|_| rt.wait_all()).unwrap();
        fail(0);
        assert_eq!(x.read().unwrap()[0], 1_000_000);
        rt.stats().tasks(Target::Cpu)
    };
    assert!(on_cpu(0) == 0 && (1..16).map(on_cpu).sum::<u64>() > 0);
}

#[codelet]
fn count_up(x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        (0..1_000_000).for_each(|_| x[i] += 1);
    }
}
