//! `starpu::kernels`.

#[macro_use]
#[path = "../common/mod.rs"]
mod common;

macro_rules! for_each_type {
    ($test:ident) => {
        [$test::<f32>, $test::<f64>, $test::<Complex<f32>>, $test::<Complex<f64>>].iter().for_each(|test| test())
    };
}

mod matrix_market;
mod products;
mod sparse;
mod triangular;
mod vectors;

use starpu::ScalarKind;
use starpu::prelude::*;

const OPS: [Op; 3] = [Op::N, Op::T, Op::C];

fn numbers<T: Scalar>(length: usize) -> Vec<T> {
    common::seeded(length, |rng| T::from_parts(rng.f64() - 0.5, rng.f64() - 0.5))
}

fn random<T: Scalar>(rows: usize, cols: usize, padding: usize) -> Matrix<T> {
    Matrix::from_padded(rows, cols, rows + padding, numbers((rows + padding) * cols)).unwrap()
}

/// `alpha op(A) op(B) + beta C`, by a plain loop.
fn product<T: Scalar>(ops: (Op, Op), alpha: T, a: &Matrix<T>, b: &Matrix<T>, beta: T, c: &Matrix<T>) -> Matrix<T> {
    let after = |op, x: &Matrix<T>| match op {
        Op::N => x.clone(),
        _ => Matrix::from_fn(x.cols(), x.rows(), |i, j| if op == Op::C { x[(j, i)].conj() } else { x[(j, i)] }),
    };
    let (rows, b) = (after(Op::T, &after(ops.0, a)), after(ops.1, b));
    Matrix::from_fn(c.rows(), c.cols(), |i, j| {
        let (x, y, mut sum, mut l) = (rows.view().col(i), b.view().col(j), T::ZERO, 0);
        // An iterator is many times slower in a debug build.
        while l < x.len() {
            sum += x[l] * y[l];
            l += 1;
        }
        alpha * sum + beta * c[(i, j)]
    })
}

#[track_caller]
fn assert_close<T: Scalar>(got: &Matrix<T>, wanted: &Matrix<T>, case: impl std::fmt::Debug) {
    let size = |value: T| value.real().hypot(value.imag());
    let tolerance = if matches!(T::KIND, ScalarKind::F32 | ScalarKind::C32) { 1e-4 } else { 1e-12 };
    assert_eq!((got.rows(), got.cols()), (wanted.rows(), wanted.cols()));
    for at in parallel((0..got.rows(), 0..got.cols())) {
        let is_close = size(got[at] - wanted[at]) <= tolerance * (1.0 + size(wanted[at]));
        assert!(is_close, "{:?}, {case:?}: {at:?} is {}, not {}", T::KIND, got[at], wanted[at]);
    }
}
