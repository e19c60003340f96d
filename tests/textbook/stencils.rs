//! Stencils on regular grids.

use starpu::prelude::*;

use crate::common::*;
use crate::{assert_close, table};

#[codelet]
fn fdtd_2d(nx: usize, ny: usize, source: &[f64], ex: &mut [f64], ey: &mut [f64], hz: &mut [f64]) {
    for &pulse in source {
        ey[..ny].fill(pulse);
        for (i, j) in parallel((1..nx, 0..ny)) {
            ey[i * ny + j] -= 0.5 * (hz[i * ny + j] - hz[(i - 1) * ny + j]);
        }
        for (i, j) in parallel((0..nx, 1..ny)) {
            ex[i * ny + j] -= 0.5 * (hz[i * ny + j] - hz[i * ny + j - 1]);
        }
        for (i, j) in parallel((0..nx - 1, 0..ny - 1)) {
            let at = i * ny + j;
            hz[at] -= 0.7 * (ex[at + 1] - ex[at] + ey[at + ny] - ey[at]);
        }
    }
}

#[test]
fn fdtd_wave_front_moves_one_row_a_step() {
    let zero = vec![0.0; 48];
    let (_, _, hz) = agree!(fdtd_2d(val 8, val 6, ref vec![1.0, 0.5, 0.25], mut zero, mut zero, mut zero));
    assert_close(&hz[12..13], &[0.7 * 0.35 * 0.35]);
    assert!(hz[18..].iter().all(|&h| h == 0.0));
}

#[device]
fn clamped(image: MatrixRef<f64>, i: isize, j: isize) -> f64 {
    image[(i.clamp(0, image.rows() as isize - 1) as usize, j.clamp(0, image.cols() as isize - 1) as usize)]
}

#[codelet]
fn srad(lambda: f64, image: MatrixRef<f64>, mut c: MatrixMut<f64>, mut out: MatrixMut<f64>) {
    let (rows, cols) = (image.rows(), image.cols());
    let (mut sum, mut squares) = (0.0, 0.0);
    for (i, j) in parallel((0..rows, 0..cols)) {
        sum += image[(i, j)];
        squares += image[(i, j)].powi(2);
    }
    let q0 = squares * (rows * cols) as f64 / (sum * sum) - 1.0;
    for (i, j) in parallel((0..rows, 0..cols)) {
        let (v, y, x) = (image[(i, j)], i as isize, j as isize);
        let d =
            [clamped(image, y - 1, x), clamped(image, y + 1, x), clamped(image, y, x - 1), clamped(image, y, x + 1)];
        let gradient: f64 = d.iter().map(|d| (d / v - 1.0).powi(2)).sum();
        let laplacian = d.iter().sum::<f64>() / v - 4.0;
        let q = (0.5 * gradient - laplacian * laplacian / 16.0) / (1.0 + 0.25 * laplacian).powi(2);
        c[(i, j)] = (1.0 / (1.0 + (q - q0) / (q0 * (1.0 + q0)))).clamp(0.0, 1.0);
    }
    for (i, j) in parallel((0..rows, 0..cols)) {
        let (south, east, v) = ((i + 1).min(rows - 1), (j + 1).min(cols - 1), image[(i, j)]);
        let behind = image[(i.saturating_sub(1), j)] + image[(i, j.saturating_sub(1))] - 2.0 * v;
        let ahead = c[(south, j)] * (image[(south, j)] - v) + c[(i, east)] * (image[(i, east)] - v);
        out[(i, j)] = v + 0.25 * lambda * (c[(i, j)] * behind + ahead);
    }
}

#[test]
fn srad_smooths_and_keeps_the_mean() {
    let image = Matrix::from_vec(6, 7, seeded(42, |rng| 1.0 + rng.f64())).unwrap();
    let powers = |m: &Matrix<f64>, p| table(6, 7, |i, j| m.view()[(i, j)].powi(p)).iter().sum::<f64>();
    let (_, wanted) = on_each!(direct srad(val 0.5, ref image, mut image, mut image));
    for (_, outcome) in on_each!(srad(val 0.5, ref image, mut image, mut image)) {
        let (_, out) = outcome.unwrap();
        assert_close(&[powers(&out, 1), powers(&out, 2)], &[powers(&image, 1), powers(&wanted, 2)]);
        assert!(powers(&out, 2) < powers(&image, 2));
    }
}

#[codelet]
fn diffuse<'a>(n: usize, steps: usize, mut now: &'a mut [f64], mut next: &'a mut [f64]) {
    for _ in 0..steps {
        for (row, col) in parallel((1..n - 1, 1..n - 1)) {
            let at = row * n + col;
            next[at] = 0.25 * (now[at - 1] + now[at + 1] + now[at - n] + now[at + n]);
        }
        std::mem::swap(&mut now, &mut next);
    }
}

#[test]
fn jacobi_with_swapped_buffers_keeps_a_linear_field() {
    let field = table(9, 9, |i, j| (i + 2 * j) as f64);
    assert_eq!(agree!(diffuse(val 9usize, val 3usize, mut field, mut field)), (field.clone(), field));
}
