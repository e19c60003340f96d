//! Stored timings.

use std::fs;
use std::path::Path;

use starpu::policy::Timing;
use starpu::prelude::*;

use crate::{churn, common};

fn work(home: &Path, target: Target, rounds: u32) -> Runtime {
    let rt = Runtime::builder().home(home).build().unwrap();
    let x = rt.register(vec![1; 64]);
    for _ in 0..3 {
        rt.submit(churn::task(rounds, &x).on(target)).and_then(|_| rt.wait_all()).unwrap();
    }
    rt
}

fn stored(home: &Path, name: &str) -> starpu::Result<Vec<Timing>> {
    Runtime::builder().home(home).stored_timings().unwrap().into_iter().find(|model| model.0 == name).unwrap().1
}

#[test]
fn each_target_and_each_scalar_has_a_timing_and_overlapping_runs_keep_each_others() {
    let (home, targets) = (tempfile::tempdir().unwrap(), common::targets().filter(|target| *target != Target::Fpga));
    let runtimes: Vec<_> =
        targets.flat_map(|target| [30_000, 60_000].map(|rounds| work(home.path(), target, rounds))).collect();
    let count = runtimes.len();
    drop(runtimes);
    let timings = stored(home.path(), "busy_work").unwrap();
    assert_eq!(timings.len(), count);
    let operations = |rounds: f64| {
        timings.iter().filter(|timing| (64.0 * rounds..64.0 * rounds * 8.0).contains(&timing.operations)).count()
    };
    assert!(operations(30_000.0) > 0 && operations(60_000.0) > 0 && timings.iter().all(|timing| timing.bytes == 256.0));
}

#[test]
fn a_damaged_file_is_written_afresh_and_a_blocked_folder_costs_nothing() {
    let home = tempfile::tempdir().unwrap();
    drop(work(home.path(), Target::Cpu, 30_000));
    let file = home.path().join(".starpu/timings/busy_work.tsv");
    let whole = fs::read_to_string(&file).unwrap();
    fs::write(&file, format!("\u{feff}{}", whole.replace('\n', "\r\n"))).unwrap();
    assert_eq!(stored(home.path(), "busy_work").unwrap().len(), 1);
    let zeroed = format!("{}\t0\nend\n", whole.rsplit_once('\t').unwrap().0);
    for damaged in [&whole[..whole.len() - 9], "", &zeroed] {
        fs::write(&file, damaged).unwrap();
        assert!(stored(home.path(), "busy_work").is_err());
        drop(work(home.path(), Target::Cpu, 30_000));
        assert_eq!(stored(home.path(), "busy_work").unwrap().len(), 1);
    }
    assert_eq!(work(&file, Target::Cpu, 30_000).stats().tasks(Target::Cpu), 3);
}

#[test]
fn a_link_is_measured_once_and_again_when_it_is_stale() {
    for target in common::devices() {
        let home = tempfile::tempdir().unwrap();
        let links = || Runtime::builder().home(home.path()).build().unwrap().links(target).unwrap();
        assert!(links().iter().all(|link| link.latency > 0.0 && link.bandwidth.is_finite()));
        let first = stored(home.path(), "links").unwrap();
        links();
        assert_eq!(stored(home.path(), "links").unwrap(), first);
        let file = home.path().join(".starpu/timings/links.tsv");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(&first[0].date.to_string(), "1000")).unwrap();
        links();
        assert!(stored(home.path(), "links").unwrap().iter().all(|timing| timing.date > 1000));
    }
}

fn by_length(_: u32, x: (usize, usize)) -> f64 {
    1e9 * x.0 as f64
}

#[codelet(cost = by_length)]
fn costed(by: u32, x: &mut [u32]) {
    x[0] += by;
}

#[test]
fn a_codelet_may_give_its_own_cost() {
    let home = tempfile::tempdir().unwrap();
    let rt = Runtime::builder().home(home.path()).build().unwrap();
    rt.submit(costed::task(1, &rt.register(vec![0; 5])).on(Target::Cpu)).unwrap();
    drop(rt);
    assert_eq!(stored(home.path(), "costed").unwrap()[0].operations, 5e9);
}
