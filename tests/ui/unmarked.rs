//! Names that lack `#[device]`.
#![allow(warnings)]

use starpu::prelude::*;

const SCALE: f32 = 2.0;

fn plain(v: f32) -> f32 {
    v
}

#[codelet]
fn calls_plain(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = plain(x[0]);
}

#[codelet]
fn reads_plain(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = SCALE;
}

fn main() {}
