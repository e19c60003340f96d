//! A product in tiles, with one task for each.

use starpu::kernels::{Batch, gemm};
use starpu::prelude::*;

/// The tiles of `A`, `B` and `C` that each task takes, where the inner size is one tile.
pub fn tiles<'a, T: Scalar>(batch: Batch, [a, b, c]: [&MatrixHandle<'a, T>; 3]) -> Vec<[MatrixHandle<'a, T>; 3]> {
    let [of_a, of_b, of_c] = batch.tilings();
    let (down, across) = of_c.grid();
    let a: Vec<_> =
        (0..down).map(|i| if batch.op_a == Op::N { of_a.tile(a, i, 0) } else { of_a.tile(a, 0, i) }).collect();
    let b: Vec<_> =
        (0..across).map(|j| if batch.op_b == Op::N { of_b.tile(b, 0, j) } else { of_b.tile(b, j, 0) }).collect();
    parallel((0..across, 0..down)).map(|(j, i)| [a[i].clone(), b[j].clone(), of_c.tile(c, i, j)]).collect()
}

pub fn task<'t, T: Scalar>(batch: Batch, alpha: T, beta: T, [a, b, c]: &'t [MatrixHandle<T>; 3]) -> Task<'t> {
    gemm::task(batch.op_a, batch.op_b, alpha, a, b, beta, c)
}
