//! Policies on real workers.

#[path = "../common/programs.rs"]
mod programs;

use std::sync::{Arc, Mutex};

use starpu::policy::{Job, Machine, NAMES, Policy, named};
use starpu::prelude::*;

use crate::{churn, common};

#[test]
fn random_programs_give_the_sequential_result_under_every_policy() {
    for name in NAMES {
        let home = tempfile::tempdir().unwrap();
        let builder = Runtime::builder().cpus(2).opencl_on_cpus(true).home(home.path()).policy(named(name).unwrap());
        let rt = builder.memory_limit(Target::OpenCl, 5 * programs::LARGEST).build().unwrap();
        (0..6).for_each(|seed| programs::check(&rt, seed, &[]));
        let places: Vec<_> =
            common::targets().filter(|target| *target != Target::Fpga).map(|target| (target, 0)).collect();
        programs::check(&rt, 7, &places);
    }
}

#[test]
fn long_tasks_are_spread_over_the_devices_by_default() {
    for target in common::devices().filter(|target| *target != Target::Fpga) {
        let (home, other) =
            (tempfile::tempdir().unwrap(), if target == Target::Cuda { Target::OpenCl } else { Target::Cuda });
        let rt = Runtime::builder().cpus(0).devices(other, 0).home(home.path()).profiling(true).build().unwrap();
        let (parts, mut wanted) = ([(); 8].map(|()| rt.register(vec![7; 4])), [7; 4]);
        for _ in 0..3 {
            parts.iter().for_each(|part| _ = rt.submit(churn::task(100_000, part)).unwrap());
            churn(100_000, &mut wanted);
        }
        assert!(parts.iter().all(|part| *part.read().unwrap() == wanted));
        let (records, devices) = (rt.take_profile(), rt.devices(target).unwrap().len());
        assert!((0..devices.min(2)).all(|device| records.iter().any(|record| record.worker == device)));
        assert!(
            devices == 1 || records.iter().any(|record| record.reason.starts_with("the policy chose from: ")),
            "{records:?}"
        );
    }
}

/// The order in which one worker runs tasks of these priorities, which all become ready at once.
fn order(policy: impl Policy, priorities: [i32; 4]) -> Vec<usize> {
    let (rt, seen) = (Runtime::builder().cpus(1).policy(policy).build().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (gate, (open, opened)) = (rt.variable(0), std::sync::mpsc::channel::<()>());
    rt.submit(Task::closure(Mut(&gate), move |_| _ = opened.recv())).unwrap();
    for (k, priority) in priorities.into_iter().enumerate() {
        let seen = Arc::clone(&seen);
        rt.submit(Task::closure(&gate, move |_| seen.lock().unwrap().push(k)).priority(priority)).unwrap();
    }
    drop(open);
    rt.wait_all().unwrap();
    seen.lock().unwrap().clone()
}

#[test]
fn each_policy_orders_as_its_name_says() {
    let by_priority = [2, 1, 3, 0];
    for (name, wanted) in
        NAMES.into_iter().zip([by_priority, [1, 2, 0, 3], by_priority, by_priority, [0, 1, 2, 3], by_priority])
    {
        assert_eq!(order(named(name).unwrap(), [-1, 1, 2, 0]), wanted, "{name}");
    }
    assert!(named("fifo").is_err_and(|error| error.to_string().contains("use one of lookahead, eager")));
}

type Pop = fn(&mut Vec<Job>) -> Option<Job>;

struct Stack(Vec<Job>, Pop);

impl Policy for Stack {
    fn push(&mut self, job: Job, _: &Machine) {
        self.0.push(job);
    }

    fn pop(&mut self, _: usize, _: &Machine) -> Option<Job> {
        self.1(&mut self.0)
    }
}

#[test]
fn a_policy_of_the_users_decides_and_a_broken_one_is_replaced() {
    assert_eq!(order(Stack(Vec::new(), Vec::pop), [0; 4]), [3, 2, 1, 0]);
    let broken: [(Pop, _); 3] = [
        (|_| None, "left every worker idle"),
        (|jobs| jobs.first().copied(), "not ready"),
        (|_| panic!("oops"), "oops"),
    ];
    for (pop, why) in broken {
        let rt = Runtime::builder().cpus(2).policy(Stack(Vec::new(), pop)).build().unwrap();
        let x = rt.variable(0);
        (0..5).for_each(|_| _ = rt.submit(Task::closure(Mut(&x), |x| *x += 1)).unwrap());
        let message = rt.wait_all().unwrap_err().to_string();
        assert!(message.contains("replaced by `eager`") && message.contains(why), "{message}");
        assert_eq!(*x.read().unwrap(), 5);
    }
}
