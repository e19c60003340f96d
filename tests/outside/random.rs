//! Random codelets against rustc. `STARPU_TEST_SEEDS=200..5200` picks others than the usual.

use std::process::Command;

use crate::{Crate, TARGET, common, generator, nvrtc_folder, succeeded};

const CODELETS_A_CRATE: usize = 50;

#[test]
fn random_codelets_give_what_rustc_gives() {
    let _shared = TARGET.read();
    let seeds = std::env::var("STARPU_TEST_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    let targets: Vec<_> =
        common::targets().filter(|target| *target != starpu::Target::Fpga).map(starpu::Target::name).collect();
    let check = |seeds: &[u64]| {
        let codelets: String = seeds.iter().map(|&seed| generator::codelet(seed)).collect();
        let cases: String = seeds.iter().map(|seed| format!("({seed}, c{seed}, c{seed}::task),")).collect();
        let source = format!("{}const CASES: &[Case] = &[{cases}];\n{codelets}", include_str!("random_main.rs"));
        let user = Crate::new(&format!("random{}", seeds[0]), 2024, &source);
        let program = user.build(nvrtc_folder()).get_program().to_owned();
        for isa in ["baseline", "avx2"] {
            succeeded(Command::new(&program).arg("cpu").env("STARPU_CPU_ISA", isa).output().unwrap());
        }
        let report = succeeded(Command::new(program).args(&targets).output().unwrap());
        // A run that fails tests only that every target fails too, so most must finish.
        let finished = report.matches("finished").count();
        assert!(finished > 2 * seeds.len(), "only {finished} runs finished");
    };
    // PoCL compiles one kernel at a time in each process.
    std::thread::scope(|threads| {
        for half in seeds.chunks(seeds.len().div_ceil(2)) {
            threads.spawn(|| half.chunks(CODELETS_A_CRATE).for_each(check));
        }
    });
}
