//! Guards, deadlock errors, throttling, and the end of a runtime.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use starpu::ErrorKind::Deadlock;
use starpu::prelude::*;

use crate::{add, copy, hold, runtime};

#[test]
fn read_waits_for_the_writers_of_its_own_part_and_no_others() {
    let rt = runtime(2);
    let parts = rt.register(vec![0u32; 4]).split(2);
    let gate = hold(&rt, &parts[0]);
    rt.submit(Task::closure(Mut(&parts[1]), |x| add(5, x))).unwrap();
    assert_eq!(*parts[1].read().unwrap(), [5, 5]);
    assert!(parts[0].try_read().unwrap().is_none());
    drop(gate);
}

#[test]
fn a_wait_that_needs_the_callers_own_guard_fails_and_poisons_nothing() {
    let rt = runtime(2);
    let [x, y] = [(); 2].map(|()| rt.register(vec![1u32]));
    let (guard, second_reader) = (x.read().unwrap(), x.read().unwrap());
    let queued = rt.submit(add::task(1, &x)).unwrap();
    rt.submit(copy::task(&x, &y)).unwrap();
    for outcome in [x.write().map(drop), x.read().map(drop), y.read().map(drop), rt.wait(&queued), rt.wait_all()] {
        assert_eq!(outcome.unwrap_err().kind(), Deadlock);
    }
    assert_eq!(guard[0], 1);
    drop((guard, second_reader));
    assert_eq!(*y.read().unwrap(), [2]);
    rt.wait_all().unwrap();
}

#[test]
fn of_threads_that_wait_for_each_others_guards_exactly_one_fails() {
    let (rt, all_hold) = (runtime(1), Barrier::new(3));
    let data = [(); 3].map(|()| rt.register(vec![0u32]));
    let wait = |k: usize| {
        let _own = data[k].write().unwrap();
        all_hold.wait();
        data[(k + 1) % 3].read().is_err()
    };
    let failed =
        thread::scope(|threads| [0, 1, 2].map(|k| threads.spawn(move || wait(k))).map(|thread| thread.join().unwrap()));
    assert_eq!(failed.iter().filter(|&&failed| failed).count(), 1);
}

#[test]
fn a_guard_that_an_exited_thread_leaked_is_an_error_to_wait_for() {
    let x = runtime(1).register(vec![0u32]);
    let theirs = x.clone();
    thread::spawn(move || std::mem::forget(theirs.write())).join().unwrap();
    assert_eq!(x.read().unwrap_err().kind(), Deadlock);
}

#[test]
fn no_wait_is_allowed_inside_a_task_or_a_callback() {
    let (rt, (sender, kinds)) = (Arc::new(runtime(2)), mpsc::channel());
    let (x, inner, second) = (rt.register(vec![0u32]), Arc::clone(&rt), sender.clone());
    let body = move |()| sender.send(vec![x.read().map(drop), inner.wait_all(), inner.scope(|_| Ok(()))]);
    rt.submit(Task::closure((), body).on_completion(move |rt, _| second.send(vec![rt.wait_all()]).unwrap())).unwrap();
    assert_eq!(kinds.iter().flatten().map(|outcome| outcome.unwrap_err().kind()).collect::<Vec<_>>(), [Deadlock; 4]);
}

#[test]
fn submission_is_throttled_but_never_behind_the_callers_guard() {
    let (rt, done) = (Runtime::builder().cpus(2).max_pending_tasks(50).build().unwrap(), Arc::new(AtomicUsize::new(0)));
    let x = rt.register(vec![0u32]);
    for submitted in 0..5000 {
        let done_here = Arc::clone(&done);
        rt.submit(Task::closure(Mut(&x), move |_| _ = (thread::yield_now(), done_here.fetch_add(1, SeqCst)))).unwrap();
        assert!(submitted < done.load(SeqCst) + 100);
    }
    let guard = x.write().unwrap();
    (0..5000).for_each(|_| _ = rt.submit(add::task(1, &x)).unwrap());
    drop(guard);
    assert_eq!(*x.read().unwrap(), [5000]);
}

#[test]
fn throttling_gives_way_to_a_task_that_waits_for_the_submitter() {
    let rt = Runtime::builder().cpus(1).max_pending_tasks(10).build().unwrap();
    let x = rt.register(vec![0u32]);
    let gate = hold(&rt, &x);
    (0..15).for_each(|_| _ = rt.submit(add::task(1, &x)).unwrap());
    drop(gate);
    assert_eq!(*x.read().unwrap(), [15]);
}

#[test]
fn dropping_the_runtime_finishes_what_can_run_and_cancels_the_rest() {
    let rt = runtime(2);
    let [free, held, behind] = [(); 3].map(|()| rt.register(vec![0u32]));
    let guard = held.write().unwrap();
    rt.submit(copy::task(&held, &behind)).unwrap();
    (0..1000).for_each(|_| _ = rt.submit(Task::closure(Mut(&free), |x| add(1, x))).unwrap());
    drop(rt);
    assert_eq!(free.into_inner().unwrap(), [1000]);
    drop(guard);
    assert!(behind.read().unwrap_err().to_string().contains("cancelled") && held.read().is_ok());
}

#[test]
fn a_task_may_hold_the_last_reference_to_its_runtime() {
    let rt = Arc::new(runtime(1));
    let (x, inner) = (rt.register(vec![0u32]), Arc::clone(&rt));
    let gate = hold(&rt, &x);
    rt.submit(Task::closure(Mut(&x), move |_| drop(inner))).unwrap();
    rt.submit(add::task(1, &x)).unwrap();
    drop((rt, gate));
    assert_eq!(*x.read().unwrap(), [1]);
}

#[test]
fn a_refused_wait_is_in_nobodys_way() {
    let rt = runtime(1);
    let (x, y) = (rt.register(vec![1u32]), rt.register(vec![0u32]));
    let _guard = x.read().unwrap();
    assert_eq!(x.write().unwrap_err().kind(), Deadlock);
    rt.submit(copy::task(&x, &y)).unwrap();
    assert_eq!((x.read().unwrap()[0], y.read().unwrap()[0]), (1, 1));
}

#[test]
fn a_dropped_runtime_takes_no_more_tasks() {
    let (rt, (sender, late)) = (runtime(1), mpsc::channel());
    let x = rt.register(vec![0u32]);
    let guard = x.read().unwrap();
    rt.submit(add::task(1, &x).on_completion(move |rt, _| sender.send(rt.submit(Task::closure((), |()| {}))).unwrap()))
        .unwrap();
    drop((rt, guard));
    assert!(late.recv().unwrap().unwrap_err().to_string().contains("has been dropped"));
}
