//! Three plain loops, whose generated CUDA is held to what one would write by hand.

use starpu::prelude::*;

#[codelet]
pub fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
    assert_eq!(x.len(), y.len());
    for i in parallel(0..y.len()) {
        y[i] += a * x[i];
    }
}

#[codelet]
pub fn stencil(x: MatrixRef<f32>, mut y: MatrixMut<f32>) {
    for (i, j) in parallel((1..x.rows() - 1, 1..x.cols() - 1)) {
        y[(i, j)] = 0.25 * (x[(i - 1, j)] + x[(i + 1, j)] + x[(i, j - 1)] + x[(i, j + 1)]);
    }
}

#[codelet]
pub fn product(a: MatrixRef<f32>, b: MatrixRef<f32>, mut c: MatrixMut<f32>) {
    for (i, j) in parallel((0..c.rows(), 0..c.cols())) {
        let mut sum = 0.0;
        for k in 0..a.cols() {
            sum += a[(i, k)] * b[(k, j)];
        }
        c[(i, j)] = sum;
    }
}
