//! A chain of small tasks on OpenCL, beside the same kernel enqueued by hand, and through StarPU.

mod common;

use common::{measure, seconds};
use starpu::native::opencl3::{
    command_queue::CommandQueue, context::Context, device, kernel::Kernel, memory, program::Program, types,
};
use starpu::prelude::*;

const TASKS: usize = 5000;
const LENGTH: usize = 256;

#[codelet]
fn bump(x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        x[i] += 1;
    }
}

/// Times `chain`, which runs `TASKS` bumps, and returns how many it ran in all.
fn time(name: &str, chain: impl Fn()) -> u32 {
    let mut chains = 1;
    chain();
    let median = measure(5, 0.5, || {
        chains += 1;
        seconds(&chain)
    });
    println!("{name} chain {} us/task", median * 1e6 / TASKS as f64);
    (chains * TASKS) as u32
}

fn as_tasks() {
    let rt = Runtime::new().unwrap();
    let x = rt.register(vec![0; LENGTH]);
    let bumps = time("starpu-rs", || {
        (0..TASKS).for_each(|_| _ = rt.submit(bump::task(&x).on(Target::OpenCl)).unwrap());
        rt.wait_all().unwrap();
    });
    assert_eq!(*x.read().unwrap(), [bumps; LENGTH]);
}

fn by_hand() {
    let device = device::Device::new(device::get_all_devices(device::CL_DEVICE_TYPE_ALL).unwrap()[0]);
    let (context, mut host) = (Context::from_device(&device).unwrap(), [0u32; LENGTH]);
    let source = "__kernel void bump(__global uint *x) { x[get_global_id(0)] += 1; }";
    let kernel = Kernel::create(&Program::create_and_build_from_source(&context, source, "").unwrap(), "bump").unwrap();
    // SAFETY: the buffer has `LENGTH` elements, as the launch and the copies take it to.
    unsafe {
        let queue = CommandQueue::create(&context, device.id(), 0).unwrap();
        let x = memory::Buffer::<u32>::create(&context, memory::CL_MEM_COPY_HOST_PTR, LENGTH, host.as_mut_ptr().cast())
            .unwrap();
        let bumps = time("by-hand", || {
            for _ in 0..TASKS {
                kernel.set_arg(0, &x).unwrap();
                queue.enqueue_nd_range_kernel(kernel.get(), 1, std::ptr::null(), &LENGTH, &LENGTH, &[]).unwrap();
            }
            queue.finish().unwrap();
        });
        queue.enqueue_read_buffer(&x, types::CL_BLOCKING, 0, &mut host, &[]).unwrap();
        assert_eq!(host, [bumps; LENGTH]);
    }
}

fn main() {
    match common::arguments().first().map(String::as_str) {
        Some("tasks") => return as_tasks(),
        Some("by-hand") => return by_hand(),
        _ => {}
    }
    let mut results = common::Results::default();
    for _round in 0..5 {
        ["tasks", "by-hand"].into_iter().for_each(|way| results.run(&mut common::own_process(&[way])));
        if let Some(mut starpu) = common::peer("opencl_starpu") {
            results.run(starpu.envs([("STARPU_NCPU", "0"), ("STARPU_NOPENCL", "1"), ("STARPU_OPENCL_ON_CPUS", "1")]));
        }
    }
    results.print();
}
