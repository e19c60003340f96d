//! The kernels of a Cholesky factorization. Each reads and writes only the lower triangle of its square matrix.

mod cpu;

use starpu_core::{MatrixMut, MatrixRef, Real, groups, lanes, parallel};
use starpu_macros::{codelet, device};

#[cfg(feature = "cuda")]
use crate::cublas;
use crate::product::{Op, update};

/// On which side of the unknown a triangular matrix stands.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// `op(L) X = B`
    Left,
    /// `X op(L) = B`
    Right,
}

#[device]
fn check_square(a: (usize, usize)) {
    assert!(a.0 == a.1, "A is {} x {}, but must be square", a.0, a.1);
}

#[device]
fn check_pivot<T: Real>(pivot: T, column: usize) {
    assert!(pivot > T::ZERO, "the matrix is not positive definite: the pivot of column {column} is {pivot}");
}

#[device]
pub fn check_solve(side: Side, l: (usize, usize), b: (usize, usize)) {
    let n = if side == Side::Left { b.0 } else { b.1 };
    assert!(l.0 == n && l.1 == n, "L is {} x {} and B is {} x {}, which needs {n} x {n}", l.0, l.1, b.0, b.1);
}

#[device]
pub fn check_rank_update(a: (usize, usize), c: (usize, usize)) {
    assert!(c.0 == a.0 && c.1 == a.0, "A is {} x {} and C is {} x {}", a.0, a.1, c.0, c.1);
}

fn solving(_: Side, _: Op, l: (usize, usize), b: (usize, usize)) -> f64 {
    2.0 * l.0 as f64 * b.0 as f64 * b.1 as f64
}

fn updating<T>(_: T, a: (usize, usize), _: T, c: (usize, usize)) -> f64 {
    (size_of::<T>() / 4) as f64 * c.0 as f64 * c.1 as f64 * a.1 as f64
}

/// Replaces a symmetric `A` by the lower triangular `L` for which `A = L L^T`. It fails unless `A` is positive definite.
#[codelet(cpu = cpu::potrf, direct, fast_math)]
pub fn potrf<T: Real>(mut a: MatrixMut<T>) {
    const BLOCK: usize = 32;
    check_square((a.rows(), a.cols()));
    let n = a.rows();
    for start in (0..n).step_by(BLOCK) {
        let end = start + BLOCK.min(n - start);
        for _ in groups(0..1) {
            for k in start..end {
                let pivot = a[(k, k)];
                check_pivot(pivot, k);
                for i in lanes(k..end) {
                    a[(i, k)] /= pivot.sqrt();
                }
                for (i, j) in lanes((k + 1..end, k + 1..end)) {
                    if i >= j {
                        let product = a[(i, k)] * a[(j, k)];
                        a[(i, j)] -= product;
                    }
                }
            }
        }
        for i in parallel(end..n) {
            for j in start..end {
                a[(i, j)] = (a[(i, j)] - (start..j).map(|l| a[(i, l)] * a[(j, l)]).sum()) / a[(j, j)];
            }
        }
        for (i, j) in parallel((end..n, end..n)) {
            if i >= j {
                a[(i, j)] = a[(i, j)] - (start..end).map(|l| a[(i, l)] * a[(j, l)]).sum();
            }
        }
    }
}

/// Replaces `B` by the `X` that solves `op(L) X = B` or `X op(L) = B`, where `L` is lower triangular.
#[codelet(cpu = cpu::trsm, cuda = cublas::trsm, cost = solving, direct, fast_math)]
pub fn trsm<T: Real>(side: Side, op: Op, l: MatrixRef<T>, mut b: MatrixMut<T>) {
    check_solve(side, (l.rows(), l.cols()), (b.rows(), b.cols()));
    let (n, forwards) = (l.rows(), (side == Side::Left) == (op == Op::N));
    let nth = |step: usize| if forwards { step } else { n - 1 - step };
    let factor = |step: usize, earlier: usize| if forwards { l[(step, earlier)] } else { l[(nth(earlier), nth(step))] };
    if side == Side::Left {
        for j in parallel(0..b.cols()) {
            for step in 0..n {
                let known: T = (0..step).map(|k| factor(step, k) * b[(nth(k), j)]).sum();
                b[(nth(step), j)] = (b[(nth(step), j)] - known) / factor(step, step);
            }
        }
    } else {
        for i in parallel(0..b.rows()) {
            for step in 0..n {
                let known: T = (0..step).map(|k| factor(step, k) * b[(i, nth(k))]).sum();
                b[(i, nth(step))] = (b[(i, nth(step))] - known) / factor(step, step);
            }
        }
    }
}

/// `C = alpha A A^T + beta C` for a symmetric `C`, by the rules of [`gemm`](fn@crate::gemm).
#[codelet(cpu = cpu::syrk, cuda = cublas::syrk, cost = updating, direct, fast_math)]
pub fn syrk<T: Real>(alpha: T, a: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    check_rank_update((a.rows(), a.cols()), (c.rows(), c.cols()));
    let (k, alpha) = if alpha == T::ZERO || a.cols() == 0 { (0, T::ZERO) } else { (a.cols(), alpha) };
    for (i, j) in parallel((0..c.rows(), 0..c.cols())) {
        if i >= j {
            update(alpha, (0..k).map(|l| a[(i, l)] * a[(j, l)]).sum(), beta, &mut c[(i, j)]);
        }
    }
}
