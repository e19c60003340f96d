//! The tables that `STARPU_WORKER_STATS` and `STARPU_BUS_STATS` print at exit.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::device::Devices;
use crate::{Stats, Target};

pub(super) fn workers(mut totals: BTreeMap<(Target, usize), (u64, Duration)>, cpus: usize, elapsed: Duration) {
    (0..cpus).for_each(|worker| _ = totals.entry((Target::Cpu, worker)).or_default());
    eprintln!("starpu: workers, over {elapsed:.1?}\n  {:<12}{:>12}{:>12}{:>8}", "worker", "tasks", "busy", "share");
    for ((target, worker), (tasks, busy)) in totals {
        eprintln!(
            "  {:<12}{tasks:>12}{busy:>12.1?}{:>7.1}%",
            format!("{target} {worker}"),
            100.0 * busy.div_duration_f64(elapsed)
        );
    }
}

pub(crate) fn links(devices: &Devices) {
    eprintln!("starpu: links\n  {:<12}{:>14}{:>14}{:>12}", "device", "MB in", "MB out", "evictions");
    for device in devices.opened() {
        let (mut stats, target) = (Stats::default(), device.place.target());
        device.add_to(&mut stats);
        let [into, out] = [stats.bytes_in(target), stats.bytes_out(target)].map(|bytes| bytes as f64 / 1e6);
        eprintln!("  {:<12}{into:>14.3}{out:>14.3}{:>12}", device.place.to_string(), stats.evictions());
    }
}
