//! On a CUDA device: the cost of a task, transfers and their overlap with kernels, each beside the same done by hand
//! through cudarc. Then generated loops beside hand-written ones, and the library's kernels beside NVIDIA's.
//!
//! Arguments choose among the parts: `launches`, `transfers`, `loops` and `library`.

#[path = "../common/mod.rs"]
mod common;
mod library;
mod loops;
#[path = "../common/matrices.rs"]
mod matrices;

use std::sync::Arc;

use common::{arguments, median, seconds};
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, sys};
use starpu::prelude::*;

#[codelet]
fn bump(x: &mut [u32]) {
    for i in parallel(0..x.len()) {
        x[i] += 1;
    }
}

#[codelet]
fn touch(x: &mut [u32]) {
    x[0] += 1;
}

#[codelet]
fn churn(rounds: u32, x: &[u32], y: &mut [u32]) {
    for i in parallel(0..y.len()) {
        y[i] = (0..rounds).fold(x[i], |v, _| (v ^ v >> 13).wrapping_mul(0x9e37_79b9));
    }
}

/// `bump` for one element a thread.
const BUMP: &std::ffi::CStr = c".version 7.0\n.target sm_75\n.address_size 64
.visible .entry bump(.param .u64 x) { .reg .u32 %r<2>; .reg .u64 %a<2>;
    ld.param.u64 %a0, [x]; mov.u32 %r0, %tid.x; mad.wide.u32 %a1, %r0, 4, %a0;
    ld.global.u32 %r1, [%a1]; add.u32 %r1, %r1, 1; st.global.u32 [%a1], %r1; ret; }";

struct Bench {
    rt: Runtime,
    stream: Arc<CudaStream>,
}

impl Bench {
    fn submit(&self, task: Task<'_>) {
        self.rt.submit(task.on(Target::Cuda)).unwrap();
    }

    fn as_tasks(&self, submit: impl FnOnce()) -> f64 {
        seconds(|| {
            submit();
            self.rt.wait_all().unwrap();
        })
    }

    fn by_hand(&self, enqueue: impl FnOnce()) -> f64 {
        seconds(|| {
            enqueue();
            self.stream.synchronize().unwrap();
        })
    }

    /// Runs both in turns, after a warm-up, and prints `figure` of their median times, which it returns.
    fn compare(
        &self,
        case: &str,
        unit: &str,
        figure: impl Fn(f64) -> f64,
        mut both: impl FnMut(&Self) -> [f64; 2],
    ) -> [f64; 2] {
        both(self);
        let rounds = [(); 7].map(|()| both(self));
        let [ours, theirs] = [0, 1].map(|side| median(rounds.map(|times| times[side]).into()));
        println!("| {case}, {unit} | {:.2} | {:.2} | {:.2} |", figure(ours), figure(theirs), theirs / ours);
        [ours, theirs]
    }

    fn launches(&self) {
        let (ours, theirs) = (self.rt.register(vec![0u32; 256]), self.stream.alloc_zeros::<u32>(256).unwrap());
        let (mut module, mut kernel, address) =
            (std::ptr::null_mut(), std::ptr::null_mut(), theirs.device_ptr(&self.stream).0);
        // SAFETY: the PTX is valid, and the kernel takes one pointer to 256 elements.
        let mut launch = unsafe {
            sys::cuModuleLoadData(&mut module, BUMP.as_ptr().cast()).result().unwrap();
            sys::cuModuleGetFunction(&mut kernel, module, c"bump".as_ptr()).result().unwrap();
            let (stream, mut params) = (self.stream.cu_stream(), [(&raw const address).cast_mut().cast()]);
            move || {
                sys::cuLaunchKernel(kernel, 1, 1, 1, 256, 1, 1, 0, stream, params.as_mut_ptr(), std::ptr::null_mut())
                    .result()
                    .unwrap()
            }
        };
        self.compare(
            "a chain of small tasks",
            "µs each",
            |time| time * 1e6 / 20_000.0,
            |this| {
                [
                    this.as_tasks(|| (0..20_000).for_each(|_| this.submit(bump::task(&ours)))),
                    this.by_hand(|| (0..20_000).for_each(|_| launch())),
                ]
            },
        );
        self.compare(
            "a task and a wait",
            "µs",
            |time| time * 1e6 / 1000.0,
            |this| {
                [
                    (0..1000).map(|_| this.as_tasks(|| this.submit(bump::task(&ours)))).sum(),
                    (0..1000).map(|_| this.by_hand(launch)).sum(),
                ]
            },
        );
        assert_eq!(*ours.read().unwrap(), self.stream.clone_dtoh(&theirs).unwrap());
    }

    /// Returns the seconds that a pinned upload of 256 MiB takes.
    fn transfers(&self) -> f64 {
        const N: usize = 64 << 20;
        let (ours, mut device) = (self.rt.register(vec![1u32; N]), self.stream.alloc_zeros::<u32>(N).unwrap());
        // SAFETY: it is filled before it is read.
        let mut pinned = unsafe { self.stream.context().alloc_pinned::<u32>(N) }.unwrap();
        pinned.as_mut_slice().unwrap().fill(1);
        let rate = |time| (4 * N) as f64 / time / 1e9;
        let [_, upload] = self.compare("upload of 256 MiB", "GB/s", rate, |this| {
            drop(ours.write().unwrap());
            [
                this.as_tasks(|| this.submit(touch::task(&ours))),
                this.by_hand(|| this.stream.memcpy_htod(&pinned, &mut device).unwrap()),
            ]
        });
        self.compare("download of 256 MiB", "GB/s", rate, |this| {
            this.as_tasks(|| this.submit(touch::task(&ours)));
            [
                seconds(|| drop(ours.read().unwrap())),
                this.by_hand(|| this.stream.memcpy_dtoh(&device, &mut pinned).unwrap()),
            ]
        });
        assert_eq!(ours.read().unwrap()[..2], [17, 1]);
        upload
    }

    /// 1 GiB goes up in 32 parts, each through a kernel. With perfect overlap that takes the longer of the two.
    fn pipeline(&self, upload: f64) {
        let (x, y) = (self.rt.register(vec![1u32; 256 << 20]), self.rt.temporary::<u32>(256 << 20));
        let parts: Vec<_> = x.split(32).into_iter().zip(y.split(32)).collect();
        let run = |this: &Self| this.as_tasks(|| parts.iter().for_each(|(x, y)| this.submit(churn::task(400, x, y))));
        x.pin();
        self.compare(
            "a pipeline of 1 GiB, beside the longer of its copies and its kernels",
            "ms",
            |time| time * 1e3,
            |this| {
                drop(x.write().unwrap());
                [run(this), run(this).max(4.0 * upload)]
            },
        );
        let mut wanted = [0];
        churn(400, &[1], &mut wanted);
        assert!(y.read().unwrap().iter().all(|&y| y == wanted[0]));
    }
}

fn main() {
    let rt = Runtime::builder().devices(Target::Cuda, 1).build().unwrap();
    match rt.devices(Target::Cuda) {
        Ok(devices) => println!("{}", devices[0].name),
        Err(why) => return println!("SKIPPED: {why}"),
    }
    let context = CudaContext::new(0).unwrap();
    // SAFETY: everything by hand is on one stream.
    unsafe { context.disable_event_tracking() };
    let mut bench = Bench { rt, stream: context.new_stream().unwrap() };
    let wants = |part: &str| arguments().is_empty() || arguments().iter().any(|argument| argument == part);
    println!("| | ours | by hand | ratio of speeds |\n|---|---:|---:|---:|");
    wants("launches").then(|| bench.launches());
    wants("transfers").then(|| bench.pipeline(bench.transfers()));
    wants("loops").then(|| bench.loops());
    wants("library").then(|| bench.library());
}
