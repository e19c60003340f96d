//! The general matrix product.

pub mod cpu;

use starpu_core::{MatrixMut, MatrixRef, Scalar, groups, lanes, parallel};
use starpu_macros::{codelet, device};

#[cfg(feature = "cuda")]
use crate::cublas;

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

/// A shape, after `op`.
#[device]
pub fn shape_after(op: Op, shape: (usize, usize)) -> (usize, usize) {
    if op == Op::N { shape } else { (shape.1, shape.0) }
}

/// The inner size of a product whose operands, before `op_a` and `op_b`, and result have these shapes.
#[device]
pub fn inner_size(op_a: Op, op_b: Op, a: (usize, usize), b: (usize, usize), c: (usize, usize)) -> usize {
    let ((m, k), (l, n)) = (shape_after(op_a, a), shape_after(op_b, b));
    assert!(m == c.0 && n == c.1 && k == l, "op(A) is {m} x {k}, op(B) is {l} x {n} and C is {} x {}", c.0, c.1);
    k
}

/// An element of `a` as it is stored, conjugated if `op` says so, or zero outside it.
#[device]
fn stored<T: Scalar>(op: Op, a: MatrixRef<T>, i: usize, j: usize) -> T {
    let value = if i < a.rows() && j < a.cols() { a[(i, j)] } else { T::ZERO };
    if op == Op::C { value.conj() } else { value }
}

/// `*c = alpha sum + beta *c`, by BLAS's rules.
#[device]
pub fn update<T: Scalar>(alpha: T, sum: T, beta: T, c: &mut T) {
    *c = if beta == T::ZERO { alpha * sum } else { alpha * sum + beta * *c };
}

/// The operations in a product, for placement.
fn operations<T>(op_a: Op, _: Op, _: T, a: (usize, usize), _: (usize, usize), _: T, c: (usize, usize)) -> f64 {
    (size_of::<T>() / 2) as f64 * c.0 as f64 * c.1 as f64 * shape_after(op_a, a).1 as f64
}

/// `C = alpha op(A) op(B) + beta C`, by BLAS's rules: with `beta` 0 the old `C` is not read, and with `alpha` 0
/// neither are `A` and `B`.
///
/// ```
/// # use starpu_core::{Matrix, Runtime};
/// # use starpu_kernels::{Op, gemm};
/// let rt = Runtime::new()?;
/// let (a, c) = (rt.register(Matrix::from_vec(1, 2, vec![3.0, 4.0])?), rt.temporary_matrix(1, 1));
/// rt.submit(gemm::task(Op::N, Op::T, 1.0, &a, &a, 0.0, &c))?;
/// assert_eq!(c.read()?[(0, 0)], 25.0);
/// # Ok::<(), starpu_core::Error>(())
/// ```
#[codelet(
    cpu = cpu::gemm, cuda = cublas::gemm,
    cost = operations, direct, fast_math,
    tune((DOWN, ACROSS, ROWS, COLS, DEPTH) = [(16, 4, 4, 4, 8), (16, 16, 8, 8, 8), (1, 1, 4, 4, 1)])
)]
pub fn gemm<T: Scalar>(op_a: Op, op_b: Op, alpha: T, a: MatrixRef<T>, b: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    // A group has DOWN x ACROSS lanes, each of which sums ROWS x COLS elements, DEPTH steps at a time.
    const DOWN: usize = 16;
    const ACROSS: usize = 4;
    const ROWS: usize = 4;
    const COLS: usize = 4;
    const DEPTH: usize = 8;
    const LANES: usize = DOWN * ACROSS;
    const HEIGHT: usize = DOWN * ROWS;
    const WIDTH: usize = ACROSS * COLS;
    // A lane's rows lie in runs of one wide load, so that neighbours read neighbouring banks.
    const RUN: usize = 4;
    let (m, n) = (c.rows(), c.cols());
    let k = inner_size(op_a, op_b, (a.rows(), a.cols()), (b.rows(), b.cols()), (m, n));
    let (k, alpha) = if alpha == T::ZERO || k == 0 { (0, T::ZERO) } else { (k, alpha) };
    if LANES == 1 {
        return gemm_by_threads(op_a, op_b, k, alpha, a, b, beta, c);
    }
    for (down, across) in groups((0..m.div_ceil(HEIGHT), 0..n.div_ceil(WIDTH))) {
        let (top, side) = (down * HEIGHT, across * WIDTH);
        let mut sums = [[[T::ZERO; ROWS]; COLS]; LANES];
        let (mut left, mut right) = ([[T::ZERO; HEIGHT + 4]; DEPTH], [[T::ZERO; WIDTH + 4]; DEPTH]);
        // The next tiles are on their way from memory while these are multiplied.
        let mut next_left = [[T::ZERO; HEIGHT * DEPTH / LANES]; LANES];
        let mut next_right = [[T::ZERO; WIDTH * DEPTH / LANES]; LANES];
        for round in 0..k.div_ceil(DEPTH) + 1 {
            for t in lanes(0..LANES) {
                for s in 0..HEIGHT * DEPTH / LANES {
                    let (e, l) = (s * LANES + t, round * DEPTH);
                    next_left[t][s] = match op_a {
                        Op::N => stored(op_a, a, top + e % HEIGHT, l + e / HEIGHT),
                        _ => stored(op_a, a, l + e % DEPTH, top + e / DEPTH),
                    };
                }
                for s in 0..WIDTH * DEPTH / LANES {
                    let (e, l) = (s * LANES + t, round * DEPTH);
                    next_right[t][s] = match op_b {
                        Op::N => stored(op_b, b, l + e % DEPTH, side + e / DEPTH),
                        _ => stored(op_b, b, side + e % WIDTH, l + e / WIDTH),
                    };
                }
                for l in 0..DEPTH {
                    for v in 0..COLS {
                        let factor = right[l][v / 4 * 4 * ACROSS + t / DOWN * 4 + v % 4];
                        for u in 0..ROWS {
                            sums[t][v][u] += left[l][u / RUN * RUN * DOWN + t % DOWN * RUN + u % RUN] * factor;
                        }
                    }
                }
            }
            for t in lanes(0..LANES) {
                for s in 0..HEIGHT * DEPTH / LANES {
                    let e = s * LANES + t;
                    match op_a {
                        Op::N => left[e / HEIGHT][e % HEIGHT] = next_left[t][s],
                        _ => left[e % DEPTH][e / DEPTH] = next_left[t][s],
                    }
                }
                for s in 0..WIDTH * DEPTH / LANES {
                    let e = s * LANES + t;
                    match op_b {
                        Op::N => right[e % DEPTH][e / DEPTH] = next_right[t][s],
                        _ => right[e / WIDTH][e % WIDTH] = next_right[t][s],
                    }
                }
            }
        }
        for t in lanes(0..LANES) {
            for v in 0..COLS {
                for u in 0..ROWS {
                    let i = top + u / RUN * RUN * DOWN + t % DOWN * RUN + u % RUN;
                    let j = side + v / 4 * 4 * ACROSS + t / DOWN * 4 + v % 4;
                    if i < m && j < n {
                        update(alpha, sums[t][v][u], beta, &mut c[(i, j)]);
                    }
                }
            }
        }
    }
}

/// The product for a device that is a CPU, with vectors and caches in the place of lanes and shared memory. Each
/// thread sums a tile in registers, over `k` steps.
#[codelet(target = "cuda,opencl", fast_math)]
#[expect(clippy::too_many_arguments, reason = "they are `gemm`'s")]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
fn gemm_by_threads<T: Scalar>(
    op_a: Op,
    op_b: Op,
    k: usize,
    alpha: T,
    a: MatrixRef<T>,
    b: MatrixRef<T>,
    beta: T,
    mut c: MatrixMut<T>,
) {
    const ROWS: usize = 32;
    const COLS: usize = 4;
    let (m, n) = (c.rows(), c.cols());
    for (across, down) in parallel((0..n.div_ceil(COLS), 0..m.div_ceil(ROWS))) {
        let (top, side, mut sums) = (down * ROWS, across * COLS, [[T::ZERO; ROWS]; COLS]);
        if op_a == Op::N
            && op_b == Op::N
            && top + ROWS <= a.rows()
            && side + COLS <= b.cols()
            && k <= a.cols()
            && k <= b.rows()
        {
            for l in 0..k {
                for v in 0..COLS {
                    for u in 0..ROWS {
                        sums[v][u] += a[(top + u, l)] * b[(l, side + v)];
                    }
                }
            }
        } else {
            for l in 0..k {
                let mut column = [T::ZERO; ROWS];
                for u in 0..ROWS.min(m - top) {
                    let (i, j) = shape_after(op_a, (top + u, l));
                    column[u] = stored(op_a, a, i, j);
                }
                for v in 0..COLS {
                    let (i, j) = shape_after(op_b, (l, side + v));
                    let factor = stored(op_b, b, i, j);
                    for u in 0..ROWS {
                        sums[v][u] += column[u] * factor;
                    }
                }
            }
        }
        for v in 0..COLS.min(n - side) {
            for u in 0..ROWS.min(m - top) {
                update(alpha, sums[v][u], beta, &mut c[(top + u, side + v)]);
            }
        }
    }
}

/// `y = alpha op(A) x + beta y`, by the rules of [`gemm`](fn@gemm).
#[codelet(cpu = cpu::gemv, cuda = cublas::gemv, direct, fast_math)]
pub fn gemv<T: Scalar>(op: Op, alpha: T, a: MatrixRef<T>, x: &[T], beta: T, y: &mut [T]) {
    let k = inner_size(op, Op::N, (a.rows(), a.cols()), (x.len(), 1), (y.len(), 1));
    let (k, alpha) = if alpha == T::ZERO || k == 0 { (0, T::ZERO) } else { (k, alpha) };
    if op == Op::N {
        for i in parallel(0..y.len()) {
            update(alpha, (0..k).map(|l| a[(i, l)] * x[l]).sum(), beta, &mut y[i]);
        }
    } else {
        for j in groups(0..y.len()) {
            let mut sum = T::ZERO;
            for t in lanes(0..64) {
                sum += (t..k).step_by(64).map(|l| stored(op, a, l, j) * x[l]).sum::<T>();
            }
            update(alpha, sum, beta, &mut y[j]);
        }
    }
}
