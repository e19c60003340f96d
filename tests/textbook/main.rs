//! Textbook kernels, after PolyBench and Rodinia, on every target against the direct call and the mathematics.

#![allow(clippy::needless_range_loop, clippy::too_many_arguments, reason = "kernels are written this way")]

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

mod algebra;
mod discrete;
mod neighbours;
mod signals;
mod stencils;

#[track_caller]
fn assert_close(got: &[f64], wanted: &[f64]) {
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!((got - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()), "item {at} is {got}, not {wanted}");
    }
}

/// The values of `f` over a grid, row by row.
fn table<T>(rows: usize, cols: usize, f: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * cols).map(|at| f(at / cols, at % cols)).collect()
}
