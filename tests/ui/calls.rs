//! Calls of codelets that cannot be made.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn clear(y: &mut [f32]) {
    y.fill(0.0);
}

#[codelet(target = "cpu")]
fn on_cpu(y: &mut [f32]) {}

#[codelet(target = "cpu")]
fn any_type<T: Copy + Send + Sync + 'static>(y: &mut [T]) {}

#[codelet]
fn count(total: &mut u32) {}

#[codelet(target = "cpu")]
fn pair(both: (f32, f32)) {}

#[codelet(target = "cpu")]
fn passes_a_tuple(y: &mut [f32]) {
    pair((1.0, 2.0));
    for i in parallel(0..y.len()) {}
}

#[codelet(target = "cpu")]
fn forever(table: &'static [f32]) {}

#[codelet(target = "cpu")]
fn passes_a_borrow(x: &[f32]) {
    forever(&[1.0]);
    for i in parallel(0..x.len()) {}
}

#[device]
fn helper(y: &mut [f32]) {
    clear(y);
}

#[codelet]
fn through_a_helper(y: &mut [f32]) {
    helper(y);
}

#[codelet]
fn in_a_loop(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        clear(&mut y[i..i + 1]);
    }
}

#[codelet]
fn lends_a_local(n: usize, x: &[f32], y: &mut [f32]) {
    let mut local = 0;
    count(&mut local);
}

#[codelet]
fn other_targets(n: usize, x: &[f32], y: &mut [f32]) {
    on_cpu(y);
}

#[codelet]
fn other_generics(n: usize, x: &[f32], y: &mut [f32]) {
    any_type(y);
}

#[codelet(reduce(total = sum))]
fn overwrites_a_reduction(total: &mut f32) {
    *total = 1.0;
}

fn main() {}
