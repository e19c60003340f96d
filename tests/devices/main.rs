//! Device memory, transfers and failures, on each kind of device that is here.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/programs.rs"]
mod programs;

mod fpga;
mod memory;

use starpu::prelude::*;

/// The kinds of device that the default `target` list has.
fn kinds() -> impl Iterator<Item = Target> {
    common::devices().filter(|target| *target != Target::Fpga)
}

fn with_memory(target: Target, bytes: usize) -> Runtime {
    Runtime::builder().memory_limit(target, bytes).build().unwrap()
}

#[test]
fn random_programs_give_the_sequential_result_in_tiny_memories() {
    for (cpus, memory) in [(1, 2 * programs::LARGEST), (2, 5 * programs::LARGEST), (0, 1 << 20)] {
        let rt = kinds()
            .fold(Runtime::builder().cpus(cpus), |builder, target| builder.memory_limit(target, memory))
            .build()
            .unwrap();
        let mut places: Vec<_> = kinds()
            .flat_map(|target| (0..rt.devices(target).unwrap().len()).map(move |index| (target, index)))
            .collect();
        if !places.is_empty() {
            places.extend((cpus > 0).then_some((Target::Cpu, 0)));
            (0..15).for_each(|seed| programs::check(&rt, seed + 100 * cpus as u64, &places));
            assert_eq!(rt.stats().evictions() > 0, cpus > 0);
        }
    }
}
