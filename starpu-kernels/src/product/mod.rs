//! The general matrix product.

mod cpu;
mod cuda;

use starpu_core::{MatrixMut, MatrixRef, Scalar, parallel};
use starpu_macros::{codelet, device};

/// What a product does to an operand first.
#[device]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Nothing.
    N,
    /// Transposes it.
    T,
    /// Transposes and conjugates it.
    C,
}

/// The inner size of a product whose operands, before `op_a` and `op_b`, and result have these shapes.
#[device]
fn inner_size(op_a: Op, op_b: Op, a: (usize, usize), b: (usize, usize), c: (usize, usize)) -> usize {
    let (m, k) = if op_a == Op::N { a } else { (a.1, a.0) };
    let (l, n) = if op_b == Op::N { b } else { (b.1, b.0) };
    assert!(m == c.0 && n == c.1 && k == l, "op(A) is {m} x {k}, op(B) is {l} x {n} and C is {} x {}", c.0, c.1);
    k
}

#[device]
fn entry<T: Scalar>(op: Op, a: MatrixRef<T>, i: usize, j: usize) -> T {
    match op {
        Op::N => a[(i, j)],
        Op::T => a[(j, i)],
        Op::C => a[(j, i)].conj(),
    }
}

/// `C = alpha op(A) op(B) + beta C`, by BLAS's rules: with `beta` 0 the old `C` is not read, and with `alpha` 0
/// neither are `A` and `B`.
///
/// A task uses matrixmultiply on the CPU, and cuBLAS on CUDA where that is installed. Each target sums in its own
/// order, so results agree to rounding, and not bit for bit.
///
/// # Panics
/// If the shapes do not fit. A task fails instead.
#[codelet(cpu = cpu::gemm, cuda = cuda::gemm, fast_math)]
pub fn gemm<T: Scalar>(op_a: Op, op_b: Op, alpha: T, a: MatrixRef<T>, b: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    let k = inner_size(op_a, op_b, (a.rows(), a.cols()), (b.rows(), b.cols()), (c.rows(), c.cols()));
    let k = if alpha == T::ZERO { 0 } else { k };
    for (i, j) in parallel((0..c.rows(), 0..c.cols())) {
        let mut sum = T::ZERO;
        for l in 0..k {
            sum += entry(op_a, a, i, l) * entry(op_b, b, l, j);
        }
        let product = if k == 0 { T::ZERO } else { alpha * sum };
        c[(i, j)] = if beta == T::ZERO { product } else { product + beta * c[(i, j)] };
    }
}
