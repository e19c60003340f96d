//! Code that rustc refuses gets rustc's messages, once.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn mismatch(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = n;
}

#[codelet]
fn undefined(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = missing;
}

#[codelet]
fn no_field(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = x[0].re;
}

fn main() {}
