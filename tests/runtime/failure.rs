//! Poison and cancellation.

use std::sync::mpsc;

use starpu::ErrorKind;
use starpu::prelude::*;

use crate::{add, copy, hold, runtime};

fn panics<'a>(x: &'a VectorHandle<u32>, message: &'static str) -> Task<'a> {
    Task::closure(Mut(x), move |_| -> () { panic!("{message}") })
}

#[test]
fn a_panic_poisons_only_what_the_task_writes() {
    let rt = runtime(2);
    let [v, downstream, apart] = [4, 2, 2].map(|length| rt.register(vec![1u32; length]));
    let halves = v.split(2);
    rt.submit(panics(&halves[0], "first").label("my label")).unwrap();
    rt.submit(copy::task(&halves[0], &downstream)).unwrap();
    rt.submit(add::task(1, &halves[1])).unwrap();
    rt.submit(copy::task(&halves[1], &apart)).unwrap();

    let cause = "task `closure` (my label) failed on cpu: panicked: first";
    assert_eq!(rt.wait_all().unwrap_err().to_string(), cause);
    rt.wait_all().unwrap();
    assert_eq!(*apart.read().unwrap(), [2, 2]);
    for poisoned in [&v, &halves[0], &downstream] {
        assert_eq!(
            [poisoned.read().unwrap_err(), poisoned.write().unwrap_err()].map(|error| error.to_string()),
            [cause; 2]
        );
    }
    assert_eq!(rt.stats().tasks(Target::Cpu), 3);
    v.clear_poison();
    rt.submit(add::task(1, &v)).unwrap();
    assert_eq!(*v.read().unwrap(), [2, 2, 3, 3]);
    assert!(downstream.into_inner().is_err());
}

#[test]
fn wait_all_returns_the_earliest_submitted_failure() {
    let rt = runtime(2);
    let [slow, quick] = [(); 2].map(|()| rt.register(vec![0u32]));
    let gate = hold(&rt, &slow);
    rt.submit(panics(&slow, "earlier")).unwrap();
    assert!(rt.wait(&rt.submit(panics(&quick, "later")).unwrap()).is_err());
    drop(gate);
    assert!(rt.wait_all().unwrap_err().to_string().ends_with("earlier"));
}

#[test]
fn a_task_after_a_failed_one_is_cancelled_however_late_it_comes() {
    let rt = runtime(1);
    let [x, y, z] = [1, 2, 1].map(|length| rt.register(vec![0u32; length]));
    // This one is tiny, and fails inside `submit`.
    let failed = rt.submit(copy::task(&x, &y)).unwrap();
    assert_eq!(rt.wait_all().unwrap_err().kind(), ErrorKind::Task);
    (0..1000).for_each(|_| _ = rt.submit(Task::closure((), |()| {})).unwrap());
    let (sender, outcome) = mpsc::channel();
    let doomed = rt
        .submit(add::task(1, &z).after(&failed).on_completion(move |_, result| sender.send(result).unwrap()))
        .unwrap();
    for error in [rt.wait(&doomed), outcome.recv().unwrap(), z.read().map(drop), rt.wait_all()] {
        assert!(error.unwrap_err().to_string().contains("`copy`"));
    }
}

#[test]
fn a_panic_in_a_callback_or_a_parallel_chunk_is_an_error() {
    let rt = runtime(2);
    rt.submit(Task::closure((), |()| {}).on_completion(|_, _| panic!("in a callback"))).unwrap();
    assert!(rt.wait_all().unwrap_err().to_string().ends_with("in a callback"));
    rt.submit(Task::closure((), |()| {
        starpu::for_each_chunk(1000, |chunk| if chunk == 500 { panic!("in a chunk") } else { Ok(()) })
    }))
    .unwrap();
    assert!(rt.wait_all().unwrap_err().to_string().ends_with("in a chunk"));
}

#[test]
fn a_task_that_no_worker_can_run_is_refused_with_the_reason() {
    let rt =
        Target::ALL.into_iter().fold(Runtime::builder(), |builder, target| builder.devices(target, 0)).build().unwrap();
    let x = rt.register(vec![0u32]);
    let reasons = [
        (add::task(1, &x), "STARPU_NCPU is 0; STARPU_NCUDA is 0; STARPU_NOPENCL is 0"),
        (add::task(1, &x).on(Target::Cuda), "STARPU_NCUDA is 0"),
        (add::task(1, &x).on(Target::Fpga), "its `target` list leaves out fpga"),
    ];
    for (task, reason) in reasons {
        let error = rt.submit(task).unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::NoWorker, format!("no worker can run `add`: {reason}"))
        );
    }
    assert_eq!(*x.read().unwrap(), [0]);
}
