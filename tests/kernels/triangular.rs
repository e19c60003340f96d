//! The kernels of a Cholesky factorization.

use starpu::kernels::{Side, potrf, syrk, trsm};
use starpu::prelude::*;

use crate::{assert_close, product, random};

/// The lower triangle of `x`, with `above` above it.
fn lower<T: Real>(x: &Matrix<T>, above: f64) -> Matrix<T> {
    Matrix::from_fn(x.rows(), x.cols(), |i, j| if i >= j { x[(i, j)] } else { T::from_f64(above) })
}

fn factor<T: Real>(n: usize) -> Matrix<T> {
    let mut l = lower(&random(n, n, 0), 0.0);
    (0..n).for_each(|i| l[(i, i)] += T::from_f64(5.0));
    l
}

fn kernels_agree<T: Real>(n: usize) {
    let l = factor::<T>(n);
    let a = lower(&product((Op::N, Op::T), T::ONE, &l, &l, T::ZERO, &l), 7.0);
    for (target, got) in on_each!(potrf(mut a)) {
        assert_close(&got.unwrap().0, &lower(&l, 7.0), (target, n));
    }
    for (side, op) in [Side::Left, Side::Right].into_iter().flat_map(|side| [(side, Op::N), (side, Op::T)]) {
        let x = if side == Side::Left { random(n, 35, 0) } else { random(35, n, 0) };
        let b = match side {
            Side::Left => product((op, Op::N), T::ONE, &l, &x, T::ZERO, &x),
            Side::Right => product((Op::N, op), T::ONE, &x, &l, T::ZERO, &x),
        };
        for (target, got) in on_each!(trsm(val side, val op, ref lower(&l, f64::NAN), mut b)) {
            assert_close(&got.unwrap().0, &x, (target, n, side, op));
        }
    }
    let (x, alpha) = (random::<T>(n, 5, 2), T::from_f64(-2.0));
    let mut nans = lower(&Matrix::from_fn(n, n, |_, _| T::NAN), 7.0);
    for beta in [T::ZERO, T::from_f64(0.5)] {
        for (target, got) in on_each!(syrk(val alpha, ref x, val beta, mut nans)) {
            assert_close(&got.unwrap().0, &lower(&product((Op::N, Op::T), alpha, &x, &x, beta, &l), 7.0), (target, n));
        }
        nans = lower(&l, 7.0);
    }
}

#[test]
fn each_kernel_is_right_and_keeps_to_the_lower_triangle() {
    [0, 1, 70].into_iter().for_each(kernels_agree::<f64>);
    kernels_agree::<f32>(33);
}

#[test]
fn a_matrix_that_is_not_positive_definite_is_an_error() {
    for bad in [0.0, -1.0, f64::NAN] {
        let a = Matrix::from_fn(40, 40, |i, j| {
            if i != j {
                0.0
            } else if i == 37 {
                bad
            } else {
                1.0
            }
        });
        fails!(["not positive definite: the pivot of column 37 is"] potrf(mut a));
    }
}

#[test]
fn shapes_that_do_not_fit_are_shown() {
    let (square, wide) = (factor::<f64>(2), random::<f64>(2, 3, 0));
    fails!(["A is 2 x 3, but must be square"] potrf(mut wide));
    fails!(["L is 2 x 2 and B is 2 x 3, which needs 3 x 3"] trsm(val Side::Right, val Op::N, ref square, mut wide));
    fails!(["A is 2 x 2 and C is 2 x 3"] syrk(val 1.0, ref square, val 1.0, mut wide));
}
