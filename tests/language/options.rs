//! The options of the attribute, and plain CPU code.

use std::collections::HashMap;

use starpu::native::{Cuda, DeviceData, OpenCl, cudarc, decline};
use starpu::prelude::*;

use crate::common::*;

#[codelet]
fn squares(n: usize, y: &mut [u32]) {
    for i in parallel(0..n) {
        y[i] = (i * i) as u32;
    }
}

#[test]
fn what_a_launch_wholly_overwrites_is_not_copied_in() {
    for (target, n) in
        devices().filter(|target| *target != Target::Fpga).flat_map(|target| [(target, 100), (target, 99)])
    {
        let rt = Runtime::new().unwrap();
        let y = rt.register(vec![7; 100]);
        rt.submit(squares::task(n, &y).on(target)).unwrap();
        assert_eq!(y.read().unwrap()[98..], [98 * 98, if n == 100 { 99 * 99 } else { 7 }]);
        assert_eq!(rt.stats().bytes_in(target), if n == 100 { 0 } else { 400 });
    }
}

#[codelet(write(y), scratch(tmp))]
fn sparse_write(x: &[i32], tmp: &mut [i32], y: &mut [i32]) {
    for i in parallel(0..x.len()) {
        tmp[i] += x[i];
    }
    for i in parallel(0..x.len()) {
        y[2 * i] = tmp[x.len() - 1 - i];
    }
}

#[test]
fn write_and_scratch_arguments_start_as_zeros() {
    for (target, outputs) in on_each!(sparse_write(ref vec![1, 2], mut vec![9; 2], mut vec![9; 5])) {
        assert_eq!(outputs.unwrap(), (vec![9; 2], vec![2, 0, 1, 0, 0]), "on {target}");
    }
}

#[codelet(fast_math)]
fn loosely(x: &[f32], y: &mut [f32]) {
    for i in parallel(0..y.len()) {
        y[i] += x[i] * x[i];
    }
}

#[test]
fn only_fast_math_fuses() {
    for (target, y) in on_each!(loosely(ref vec![3.0f32], mut vec![1.0f32])) {
        assert_eq!(y.unwrap(), (vec![10.0],), "on {target}");
    }
    assert!(!loosely::codelet().source(Target::OpenCl).unwrap().contains("FP_CONTRACT OFF"));
    assert!(squares::codelet().source(Target::OpenCl).unwrap().contains("FP_CONTRACT OFF"));
    match loosely::codelet().ptx() {
        Some(ptx) => assert!(ptx.contains("fma.rn.f32")),
        None => assert_eq!(starpu::BUILD_NVRTC, None),
    }
}

fn mark_on_cpu(_: bool, y: &mut [u8]) {
    y.fill(1);
}

unsafe fn mark_on_cuda(cuda: &Cuda<'_>, declines: bool, y: DeviceData<[u8]>) -> starpu::Result<()> {
    if declines {
        return Err(decline());
    }
    // SAFETY: this writes the task's own bytes, on its stream.
    unsafe { cudarc::driver::sys::cuMemsetD8Async(y.address(), 2, y.len(), cuda.stream()) }.result().unwrap();
    Ok(())
}

unsafe fn mark_on_opencl(cl: &OpenCl<'_>, declines: bool, y: DeviceData<[u8]>) -> starpu::Result<()> {
    if declines {
        return Err(decline());
    }
    let mut buffer = std::mem::ManuallyDrop::new(starpu::native::opencl3::memory::Buffer::<u8>::new(y.buffer()));
    // SAFETY: this writes the task's own bytes, on its queue.
    unsafe { cl.queue().enqueue_fill_buffer(&mut buffer, &[3], y.offset(), y.len(), &[]) }.unwrap();
    Ok(())
}

#[codelet(cpu = mark_on_cpu, cuda = mark_on_cuda, opencl = mark_on_opencl)]
fn mark(_declines: bool, y: &mut [u8]) {
    y.fill(9);
}

#[test]
fn each_target_runs_its_hand_written_version_unless_that_declines() {
    for declines in [false, true] {
        for (target, y) in on_each!(mark(val declines, mut vec![0u8; 3])) {
            assert_eq!(y.unwrap().0, [if declines && target != Target::Cpu { 9 } else { target as u8 + 1 }; 3]);
        }
    }
}

#[codelet(target = "cpu")]
fn count_words<K: From<String> + Eq + std::hash::Hash>(
    text: String,
    separator: &'static str,
    counts: &mut HashMap<K, usize>,
) -> Result<(), String> {
    if text.is_empty() {
        return Err("there is no text".into());
    }
    text.split(separator).for_each(|word| *counts.entry(word.to_owned().into()).or_default() += 1);
    Ok(())
}

#[test]
fn plain_cpu_code_holds_any_rust_and_may_return_an_error() {
    let counts = RT.variable(HashMap::<String, usize>::new());
    RT.submit(count_words::task("a b a".into(), " ", &counts)).unwrap();
    assert_eq!(counts.read().unwrap()["a"], 2);
    RT.submit(count_words::task(String::new(), " ", &counts)).unwrap();
    assert_eq!(counts.read().unwrap_err().to_string(), "task `count_words` failed on cpu: there is no text");
}

#[codelet(tune(STEP = [1, 4], (FIRST, SECOND) = [(0, 1), (1, 0)]))]
fn count_in_steps(y: &mut [u32], variant: &mut usize) {
    const STEP: usize = 1;
    const FIRST: usize = 0;
    const SECOND: usize = 1;
    for chunk in parallel(0..y.len() / STEP) {
        let ones = [1; STEP];
        for k in 0..STEP {
            y[chunk * STEP + k] += ones[k] * (FIRST + SECOND) as u32;
        }
    }
    *variant = STEP + FIRST;
}

#[test]
fn each_tuned_variant_is_tried_and_the_winner_is_remembered() {
    for target in targets().filter(|target| *target != Target::Fpga) {
        let home = tempfile::tempdir().unwrap();
        let variants = |tasks: u32| {
            let rt = Runtime::builder().home(home.path()).build().unwrap();
            let (y, variant) = (rt.register(vec![0; 8]), rt.variable(0));
            let run = |_| {
                rt.submit(count_in_steps::task(&y, &variant).on_device(target, 0)).map(|_| *variant.read().unwrap())
            };
            let variants = (0..tasks).map(run).collect::<Result<Vec<_>, _>>().unwrap();
            assert_eq!(*y.read().unwrap(), [tasks; 8]);
            variants
        };
        let first = variants(18);
        assert_eq!(first[..8], [1, 1, 2, 2, 4, 4, 5, 5]);
        assert_eq!(variants(3), [first[17]; 3]);
    }
}
