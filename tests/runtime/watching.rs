//! Profiles, and data on loan.

use std::sync::mpsc;

use starpu::extend::Use;
use starpu::prelude::*;
use starpu::{Error, ErrorKind};

use crate::{add, runtime};

#[test]
fn a_profile_has_each_task_that_ran_with_its_times_in_order() {
    let rt = Runtime::builder().cpus(2).profiling(true).build().unwrap();
    let x = rt.register(vec![0; 4]);
    let first = rt.submit(add::task(1, &x).label("first")).unwrap();
    rt.submit(Task::closure(Mut(&x), |_| Err("no"))).unwrap();
    rt.submit(add::task(1, &x)).unwrap();
    assert!(rt.wait_all().is_err());
    let [a, b] = &rt.take_profile()[..] else { panic!("the cancelled task has no record") };
    assert_eq!(
        (a.id, a.name, a.label.as_deref(), a.target, a.failed, b.failed),
        (first, "add", Some("first"), Target::Cpu, false, true)
    );
    assert!([a.submitted, a.ready, a.started, a.ended, b.ready, b.started, b.ended].is_sorted());
    assert!(rt.take_profile().is_empty() && runtime(1).take_profile().is_empty());
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error_at_the_start() {
    let error = Runtime::builder().trace("no/such/folder.json").build().unwrap_err();
    assert!(error.to_string().contains("cannot write the trace no/such/folder.json"));
}

#[test]
fn a_loan_holds_tasks_up_and_can_fail_like_one() {
    let (rt, (give, take)) = (runtime(1), mpsc::channel());
    let x = rt.register(vec![1u32; 3]);
    let borrow = |usage| {
        let give = give.clone();
        x.lend(usage, None, move |loan| give.send(loan).unwrap()).unwrap();
        take.recv().unwrap()
    };
    let loan = borrow(Use::Read).unwrap();
    rt.submit(add::task(1, &x)).unwrap();
    assert!(x.try_read().unwrap().is_none() && loan.bytes().len() == 12);
    drop(loan);
    borrow(Use::Update).unwrap().fail(Error::new(ErrorKind::Task, "the line dropped"));
    assert!(borrow(Use::Read).is_err_and(|error| error.to_string() == "the line dropped") && rt.wait_all().is_err());
    drop(borrow(Use::Replace).unwrap());
    assert_eq!(*x.read().unwrap(), [2; 3]);
    assert!(rt.temporary_matrix::<u8>(4, 4).sub(..2, ..).lend(Use::Read, None, drop).is_err());
}
