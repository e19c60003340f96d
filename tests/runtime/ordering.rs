//! What runs when, and where.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

use starpu::prelude::*;

use crate::{add, hold, runtime};

#[test]
fn ready_tasks_start_by_priority_and_then_in_submission_order() {
    let (rt, (sender, order)) = (runtime(1), mpsc::channel());
    let gate = hold(&rt, &rt.register(vec![0]));
    for (k, priority) in [0, -1, 5, 0, 2, 5, -7].into_iter().enumerate() {
        let sender = sender.clone();
        rt.submit(Task::closure((), move |()| sender.send(k)).priority(priority)).unwrap();
    }
    drop((gate, sender));
    assert_eq!(order.iter().collect::<Vec<_>>(), [2, 5, 4, 0, 3, 1, 6]);
}

#[test]
fn readers_and_disjoint_writers_run_at_once() {
    let (rt, all_here) = (runtime(4), Arc::new(Barrier::new(4)));
    let (x, y) = (rt.register(vec![0u32; 4]), rt.register(vec![0u32; 4]));
    for part in &y.split(4) {
        let all_here = Arc::clone(&all_here);
        rt.submit(Task::closure((&x, Mut(part)), move |(_, y)| y[0] = all_here.wait().is_leader().into())).unwrap();
    }
    assert_eq!(y.read().unwrap().iter().sum::<u32>(), 1);
}

#[test]
fn one_large_task_uses_every_idle_core() {
    let (rt, threads) = (runtime(4), Arc::new((Barrier::new(4), Mutex::new(HashSet::new()))));
    let seen = Arc::clone(&threads);
    let chunk = move |_| {
        seen.1.lock().unwrap().insert(thread::current().id());
        seen.0.wait();
        Ok(())
    };
    rt.submit(Task::closure((), move |()| starpu::for_each_chunk(4, chunk))).unwrap();
    rt.wait_all().unwrap();
    assert_eq!(threads.1.lock().unwrap().len(), 4);
}

#[test]
fn only_a_tiny_compiled_task_runs_inside_submit() {
    let rt = runtime(1);
    let (gate, [small, large, by_closure]) =
        (hold(&rt, &rt.register(vec![0])), [4, 100_000, 4].map(|length| rt.register(vec![0u32; length])));
    rt.submit(add::task(1, &small)).unwrap();
    rt.submit(add::task(1, &large).on(Target::Cpu)).unwrap();
    rt.submit(Task::closure(Mut(&by_closure), |x| add(1, x))).unwrap();
    assert_eq!([&small, &large, &by_closure].map(|x| x.try_read().unwrap().map(|x| x[0])), [Some(1), None, None]);
    drop(gate);
}

#[codelet(target = "cpu", commute(log))]
fn append(entry: u32, busy: Arc<AtomicBool>, _input: &[u32], log: &mut Vec<u32>) {
    assert!(!busy.swap(true, SeqCst));
    thread::yield_now();
    log.push(entry);
    busy.store(false, SeqCst);
}

#[test]
fn commuting_tasks_exclude_each_other_but_need_not_keep_their_order() {
    let (rt, busy) = (runtime(4), Arc::new(AtomicBool::new(false)));
    let (late, ready, log) = (rt.register(vec![0u32]), rt.register(vec![0u32]), rt.variable(Vec::new()));
    let gate = hold(&rt, &late);
    rt.submit(append::task(0, Arc::clone(&busy), &late, &log)).unwrap();
    let others: Vec<_> =
        (1..2000).map(|entry| rt.submit(append::task(entry, Arc::clone(&busy), &ready, &log)).unwrap()).collect();
    others.iter().for_each(|other| rt.wait(other).unwrap());
    drop(gate);
    let log = log.into_inner().unwrap();
    assert_eq!((log.len(), log[1999]), (2000, 0));
}

#[codelet(target = "cpu", reduce(total = sum, least = min, product = product))]
fn gather(both_here: Arc<Barrier>, value: f32, total: &mut f32, least: &mut [f32], product: &mut i32) {
    both_here.wait();
    *total += value;
    least[0] = least[0].min(value);
    *product *= 3;
}

#[test]
fn reducing_tasks_run_at_once_and_merge_in_submission_order() {
    let (rt, both_here) = (runtime(2), Arc::new(Barrier::new(2)));
    let (total, least, product) = (rt.variable(1e8f32), rt.register(vec![7.0f32; 2]), rt.variable(2));
    for value in [-1e8, 1.0] {
        rt.submit(gather::task(Arc::clone(&both_here), value, &total, &least, &product)).unwrap();
    }
    assert_eq!(
        (*total.read().unwrap(), least.into_inner().unwrap(), *product.read().unwrap()),
        (1.0, vec![-1e8, 7.0], 18)
    );
}

#[test]
fn after_orders_tasks_that_share_no_data() {
    let (rt, (sender, order)) = (runtime(2), mpsc::channel());
    let (x, second) = (rt.register(vec![0u32]), sender.clone());
    let gate = hold(&rt, &x);
    let first = rt.submit(Task::closure(&x, move |_| sender.send(1))).unwrap();
    rt.submit(Task::closure((), move |()| second.send(2)).after(&first).priority(9)).unwrap();
    rt.wait(&rt.submit(Task::closure((), |()| {})).unwrap()).unwrap();
    drop(gate);
    assert_eq!(order.iter().collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn callbacks_may_submit_and_wait_all_waits_for_that_too() {
    fn count_down(rt: &Runtime, x: VectorHandle<'static, u32>, left: u32) {
        let next = x.clone();
        rt.submit(add::task(1, &x).on_completion(move |rt, _| {
            if left > 1 {
                count_down(rt, next, left - 1)
            }
        }))
        .unwrap();
    }
    let rt = runtime(2);
    let x = rt.register(vec![0u32]);
    count_down(&rt, x.clone(), 10_000);
    rt.wait_all().unwrap();
    assert_eq!(x.try_read().unwrap().unwrap()[0], 10_000);
}

#[test]
fn many_threads_submit_with_priorities_and_each_keeps_its_order() {
    let rt = Runtime::builder().cpus(3).max_pending_tasks(64).build().unwrap();
    let log = rt.variable(Vec::new());
    thread::scope(|threads| {
        for id in 0..6 {
            let (rt, log) = (&rt, &log);
            threads.spawn(move || {
                (0..2000).for_each(|k| {
                    _ = rt.submit(Task::closure(Mut(log), move |log| log.push((id, k))).priority(k % 5 - 2)).unwrap()
                })
            });
        }
    });
    let log = log.into_inner().unwrap();
    assert!((0..6).all(|id| log.iter().filter(|entry| entry.0 == id).map(|entry| entry.1).eq(0..2000)));
}

#[test]
fn many_readers_of_a_whole_alternate_with_many_writers_of_its_parts() {
    const N: usize = 10_000;
    let rt = runtime(2);
    let (x, y) = (rt.temporary::<u32>(N), rt.temporary::<u32>(N));
    let guard = x.write().unwrap();
    for (from, to) in [(&x, &y), (&y, &x), (&x, &y)] {
        for part in to.split(N) {
            let at = part.offset();
            rt.submit(Task::closure((from, Mut(&part)), move |(from, to)| to[0] = from[(at + 1) % N] + at as u32))
                .unwrap();
        }
    }
    drop(guard);
    assert_eq!(y.read().unwrap()[..3], [3, 6, 9]);
}
