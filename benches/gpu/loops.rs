//! Generated loops beside `peers/loops.cu`, which is compiled with the same arithmetic.

#[path = "../common/loops.rs"]
mod codelets;

use std::ffi::CString;
use std::ptr::null_mut;

use codelets::{axpy, product, stencil};
use cudarc::driver::{DevicePtr, sys};
use starpu::prelude::*;

use crate::Bench;

impl Bench {
    pub fn loops(&mut self) {
        let Some(nvrtc) = starpu_nvrtc::find().unwrap() else {
            return println!("SKIPPED the loops: there is no NVRTC");
        };
        let compiled =
            starpu_nvrtc::Nvrtc::open(&nvrtc).unwrap().compile(include_str!("../peers/loops.cu"), "compute_75", false);
        let mut module = null_mut();
        // SAFETY: the PTX is NVRTC's.
        unsafe { sys::cuModuleLoadData(&mut module, compiled.unwrap().ptx.as_ptr().cast()) }.result().unwrap();
        for (name, n) in [("axpy", 8192), ("stencil", 8192), ("product", 2048)] {
            let mut rng = fastrand::Rng::with_seed(1);
            let host = [(); 3].map(|()| Matrix::from_fn(n, n, |_, _| rng.f32()));
            let raw = host.each_ref().map(|matrix| self.stream.clone_htod(matrix.as_slice()).unwrap());
            let [x, y] = [0, 2].map(|k| self.rt.register(host[k].as_slice().to_vec()));
            let [a, b, c] = host.map(|matrix| self.rt.register(matrix));
            let task = || match name {
                "axpy" => axpy::task(2.0, &x, &y),
                "stencil" => stencil::task(&a, &c),
                _ => product::task(&a, &b, &c),
            };
            let (side, mut kernel, stream) = (n as u32, null_mut(), self.stream.cu_stream());
            let [bx, by, tx, ty] =
                if name == "axpy" { [side * side / 256, 1, 256, 1] } else { [side / 32, side / 8, 32, 8] };
            let [first, second, third] = raw.each_ref().map(|array| array.device_ptr(&self.stream).0);
            let words = [first, second, third, side.into()];
            let mut params = words.each_ref().map(|word| std::ptr::from_ref(word).cast_mut().cast());
            // SAFETY: each kernel takes three arrays of `n` x `n`, and `n`.
            let mut launch = unsafe {
                sys::cuModuleGetFunction(&mut kernel, module, CString::new(name).unwrap().as_ptr()).result().unwrap();
                |_| {
                    sys::cuLaunchKernel(kernel, bx, by, 1, tx, ty, 1, 0, stream, params.as_mut_ptr(), null_mut())
                        .result()
                        .unwrap()
                }
            };
            self.compare(
                &format!("{name} on {n} x {n}"),
                "µs",
                |time| time * 1e6 / 20.0,
                |this| {
                    [
                        this.as_tasks(|| (0..20).for_each(|_| this.submit(task()))),
                        this.by_hand(|| (0..20).for_each(&mut launch)),
                    ]
                },
            );
            let ours = if name == "axpy" { y.into_inner().unwrap() } else { c.into_inner().unwrap().into_vec() };
            assert!(ours == self.stream.clone_dtoh(&raw[2]).unwrap());
        }
    }
}
