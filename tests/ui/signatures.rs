//! Signatures that a codelet cannot have.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn returns(x: &[f32]) -> f32 {
    x[0]
}

#[codelet]
fn three<A: Real, B: Real, C: Real>(a: &[A], b: &[B], c: &[C]) {}

#[codelet]
fn unbounded<T: Copy + Send + Sync + 'static>(y: &mut [T]) {}

#[codelet]
fn sized<const N: usize>(y: &mut [f32]) {}

#[codelet]
fn tuples(y: &mut [(f32, u8)]) {}

#[codelet]
fn flags(y: &mut [bool]) {}

#[codelet]
fn strings(y: &mut [String]) {}

#[codelet]
fn gaussian(y: &mut [Complex<i32>]) {}

#[codelet]
fn borrowed_view(a: &MatrixRef<f32>) {}

#[codelet]
fn text(name: &str) {}

#[codelet]
fn opaque(x: impl Copy) {}

#[codelet]
async fn later(y: &mut [f32]) {}

struct Owner;

impl Owner {
    #[codelet]
    fn method(&self, y: &mut [f32]) {}
}

fn main() {}
