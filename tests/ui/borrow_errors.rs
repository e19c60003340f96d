//! The borrow checker's messages come once too.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn read_only(n: usize, x: &[f32], y: &mut [f32]) {
    x[0] = 1.0;
}

fn main() {}
