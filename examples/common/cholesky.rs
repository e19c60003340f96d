//! The task loop of a tiled Cholesky factorization, and its check.
#![allow(dead_code, reason = "each program uses its own part")]

use starpu::kernels::{Side, gemm, potrf, syrk, trsm};
use starpu::prelude::*;

/// One task, on the tiles with these indices. Each writes the last tile that it names.
#[derive(Clone, Copy)]
pub enum Step {
    /// `(k, k)`
    Potrf(usize),
    /// `(k, k)` and `(i, k)`
    Trsm(usize, usize),
    /// `(i, k)` and `(i, i)`
    Syrk(usize, usize),
    /// `(i, k)`, `(j, k)` and `(i, j)`
    Gemm(usize, usize, usize),
}

/// Calls `submit` with each step on a grid of `side` x `side` tiles, and its priority: the earlier the column that it
/// writes, the higher, and the diagonal first.
pub fn each_step(side: usize, mut submit: impl FnMut(Step, i32) -> starpu::Result<()>) -> starpu::Result<()> {
    let urgency = |k: usize, i: usize, j: usize| (3 * side - k - i - j) as i32;
    for k in 0..side {
        submit(Step::Potrf(k), urgency(k, k, k))?;
        for i in k + 1..side {
            submit(Step::Trsm(k, i), urgency(k, i, k))?;
        }
        for j in k + 1..side {
            submit(Step::Syrk(k, j), urgency(k, j, j))?;
            for i in j + 1..side {
                submit(Step::Gemm(k, i, j), urgency(k, i, j))?;
            }
        }
    }
    Ok(())
}

impl Step {
    pub fn task<'t, T: Real>(self, tile: impl Fn(usize, usize) -> &'t MatrixHandle<'t, T>) -> Task<'t> {
        match self {
            Self::Potrf(k) => potrf::task(tile(k, k)),
            Self::Trsm(k, i) => trsm::task(Side::Right, Op::T, tile(k, k), tile(i, k)),
            Self::Syrk(k, i) => syrk::task(-T::ONE, tile(i, k), T::ONE, tile(i, i)),
            Self::Gemm(k, i, j) => gemm::task(Op::N, Op::T, -T::ONE, tile(i, k), tile(j, k), T::ONE, tile(i, j)),
        }
    }
}

/// An element of a symmetric positive definite matrix of side `n`.
pub fn element(n: usize, i: usize, j: usize) -> f64 {
    let noise = fastrand::Rng::with_seed((i.max(j) * n + i.min(j)) as u64).f64() - 0.5;
    if i == j { noise + n as f64 } else { noise }
}

/// `|A - L L^T| / |A|`, where `L` is the lower triangle of `factor`.
pub fn residual(rt: &Runtime, factor: MatrixRef<f64>) -> starpu::Result<f64> {
    let n = factor.rows();
    let l = rt.register(Matrix::from_fn(n, n, |i, j| if i >= j { factor[(i, j)] } else { 0.0 }));
    let a = rt.register(Matrix::from_fn(n, n, |i, j| element(n, i, j)));
    let norm = || a.read().map(|a| (0..n).flat_map(|j| a.col(j)).map(|x| x * x).sum::<f64>().sqrt());
    let whole = norm()?;
    rt.submit(gemm::task(Op::N, Op::T, -1.0, &l, &l, 1.0, &a))?;
    Ok(norm()? / whole)
}
