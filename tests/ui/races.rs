//! Parallel loops whose iterations may meet, or that are wrongly nested.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn smooth(y: &mut [f32]) {
    for i in parallel(1..y.len()) {
        y[i] = y[i - 1];
    }
}

#[codelet]
fn scatter(to: &[u32], x: &[f32], y: &mut [f32]) {
    for i in parallel(0..x.len()) {
        y[to[i] as usize] = x[i];
    }
}

#[codelet]
fn chosen(a: &[f32], b: &[f32], y: &mut [f32]) {
    for i in parallel(0..y.len()) {
        let from = if i % 2 == 0 { a } else { b };
        y[i] = from[i];
    }
}

#[codelet]
fn two_writes(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        y[i] = x[0];
        y[i + 1] = x[1];
    }
}

#[codelet]
fn shared_variable(n: usize, x: &[f32], y: &mut [f32]) {
    let mut last = 0.0;
    for i in parallel(0..n) {
        last = x[i];
    }
    y[0] = last;
}

#[codelet]
fn running_total(n: usize, x: &[f32], y: &mut [f32]) {
    let mut total = 0.0;
    for i in parallel(0..n) {
        total += x[i];
        y[i] = total;
    }
}

#[codelet]
fn leaves(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        if x[i] > 0.0 {
            break;
        }
    }
}

#[codelet]
fn returns(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        return;
    }
}

#[codelet]
fn stray_lanes(n: usize, x: &[f32], y: &mut [f32]) {
    for i in lanes(0..32) {}
}

#[codelet]
fn inner_groups(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        for g in groups(0..n) {}
    }
}

#[codelet]
fn parallel_in_groups(n: usize, x: &[f32], y: &mut [f32]) {
    for g in groups(0..n) {
        for i in parallel(0..n) {}
    }
}

#[codelet]
fn large_tile(n: usize, x: &[f32], y: &mut [f32]) {
    for g in groups(0..n) {
        let mut tile = [0.0f32; 16000];
        for l in lanes(0..32) {
            tile[l] = x[l];
        }
        for l in lanes(0..32) {
            y[g * 32 + l] = tile[31 - l];
        }
    }
}

fn main() {}
