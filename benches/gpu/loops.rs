//! Generated loops beside `peers/loops.cu`, which is compiled with the same arithmetic.

#[path = "../common/loops.rs"]
mod codelets;

use std::cell::LazyCell;
use std::ffi::CString;
use std::ptr::null_mut;

use codelets::{axpy, product, stencil};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::{DevicePtr, sys};
use starpu::prelude::*;

use crate::Bench;
use crate::library::assert_close;

#[codelet]
fn dot(x: &[f32], y: &[f32], total: &mut f32) {
    assert_eq!(x.len(), y.len());
    for i in parallel(0..x.len()) {
        *total += x[i] * y[i];
    }
}

#[codelet]
fn histogram(x: &[f32], bins: &mut [u32]) {
    assert_eq!(bins.len(), 256);
    for i in parallel(0..x.len()) {
        bins[((x[i] * 256.0) as u32).min(255) as usize] += 1;
    }
}

/// The launches in one timing.
const CALLS: u32 = 50;

impl Bench {
    pub fn loops(&self) {
        let Some(nvrtc) = starpu_nvrtc::find().unwrap() else {
            return println!("SKIPPED the loops: there is no NVRTC");
        };
        let compiled =
            starpu_nvrtc::Nvrtc::open(&nvrtc).unwrap().compile(include_str!("../peers/loops.cu"), "compute_75", false);
        let mut module = null_mut();
        // SAFETY: the PTX is NVRTC's.
        unsafe { sys::cuModuleLoadData(&mut module, compiled.unwrap().ptx.as_ptr().cast()) }.result().unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let values: Vec<_> = std::iter::repeat_with(|| rng.f32()).take(8192 * 8192 + 2).collect();
        for name in ["axpy", "stencil", "product", "dot", "histogram"] {
            let sides = if name == "product" { [320, 992, 2048] } else { [320, 3008, 8192] };
            sides.into_iter().for_each(|n| self.one_loop(module, name, n, [0, 1, 2].map(|k| &values[k..k + n * n])));
        }
    }

    fn one_loop(&self, module: sys::CUmodule, name: &str, n: usize, host: [&[f32]; 3]) {
        let raw = host.map(|values| self.stream.clone_htod(values).unwrap());
        let raw_bins = self.stream.alloc_zeros::<u32>(256).unwrap();
        let [x, y, z] = host.map(|values| LazyCell::new(|| self.rt.register(values.to_vec())));
        let [a, b, c] =
            host.map(|values| LazyCell::new(|| self.rt.register(Matrix::from_vec(n, n, values.to_vec()).unwrap())));
        let (total, bins) = (self.rt.variable(host[2][0]), self.rt.register(vec![0u32; 256]));
        let task = || match name {
            "axpy" => axpy::task(2.0, &x, &z),
            "stencil" => stencil::task(&a, &c),
            "product" => product::task(&a, &b, &c),
            "dot" => dot::task(&x, &y, &total),
            _ => histogram::task(&x, &bins),
        };
        let (side, mut kernel, stream) = (n as u32, null_mut(), self.stream.cu_stream());
        let resident = 8 * self.stream.context().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap() as u32;
        let [bx, by, tx, ty] = match name {
            "axpy" => [side * side / 1024, 1, 256, 1],
            "stencil" | "product" => [side / 32, side / 8, 32, 8],
            _ => [resident.min(side * side / 1024), 1, 256, 1],
        };
        let [first, second, third] = raw.each_ref().map(|array| array.device_ptr(&self.stream).0);
        let words = [first, second, third, raw_bins.device_ptr(&self.stream).0, side.into()];
        let mut params = words.each_ref().map(|word| std::ptr::from_ref(word).cast_mut().cast());
        // SAFETY: each kernel takes three arrays of `n` x `n`, 256 bins, and `n`.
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
            |time| time * 1e6 / f64::from(CALLS),
            |this| {
                [
                    this.as_tasks(|| (0..CALLS).for_each(|_| this.submit(task()))),
                    this.by_hand(|| (0..CALLS).for_each(&mut launch)),
                ]
            },
        );
        let theirs = self.stream.clone_dtoh(&raw[2]).unwrap();
        match name {
            "axpy" => assert!(*z.read().unwrap() == theirs),
            "stencil" | "product" => {
                let ours = c.read().unwrap();
                assert!(theirs.chunks(n).enumerate().all(|(j, column)| ours.view().col(j) == column));
            }
            // The hand-written one adds small parts to a large total.
            "dot" => assert_close(&[*total.read().unwrap()], &theirs[..1], 0.05),
            _ => assert_eq!(*bins.read().unwrap(), self.stream.clone_dtoh(&raw_bins).unwrap()),
        }
    }
}
