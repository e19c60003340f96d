//! Dense linear algebra and statistics.

use starpu::prelude::*;

use crate::common::*;
use crate::{assert_close, table};

fn rows_of(a: &Matrix<f64>) -> Vec<f64> {
    let a = a.view();
    table(a.rows(), a.cols(), |i, j| a[(i, j)])
}

#[codelet]
fn two_mm(n: usize, m: usize, alpha: f64, a: &[f64], b: &[f64], c: &[f64], tmp: &mut [f64], d: &mut [f64]) {
    for (i, j) in parallel((0..n, 0..m)) {
        tmp[i * m + j] = 0.0;
        for k in 0..n {
            tmp[i * m + j] += alpha * a[i * n + k] * b[k * m + j];
        }
    }
    for (i, j) in parallel((0..n, 0..n)) {
        d[i * n + j] += (0..m).map(|k| tmp[i * m + k] * c[k * n + j]).sum::<f64>();
    }
}

#[test]
fn two_mm_is_the_triple_product() {
    let (a, b, c) = (doubles(25), doubles(35), doubles(36));
    let (_, d) = agree!(two_mm(val 5, val 7, val 1.5, ref a, ref b, ref c, mut vec![9.0; 35], mut vec![1.0; 25]));
    let entry = |i, j| table(5, 7, |k, l| a[i * 5 + k] * b[k * 7 + l] * c[l * 5 + j]).iter().sum::<f64>();
    assert_close(&d, &table(5, 5, |i, j| 1.0 + 1.5 * entry(i, j)));
}

#[codelet]
fn bicg(a: &[f64], p: &[f64], r: &[f64], q: &mut [f64], s: &mut [f64]) {
    let m = p.len();
    s.fill(0.0);
    for i in parallel(0..r.len()) {
        let row = &a[i * m..(i + 1) * m];
        q[i] = row.iter().zip(p).map(|(a, p)| a * p).sum();
        for (j, &a) in row.iter().enumerate() {
            s[j] += r[i] * a;
        }
    }
}

#[test]
fn bicg_multiplies_by_the_matrix_and_its_transpose() {
    let (a, p, r) = (doubles(77), doubles(7), doubles(11));
    for (_, outcome) in on_each!(bicg(ref a, ref p, ref r, mut vec![9.0; 11], mut vec![9.0; 7])) {
        let (q, s) = outcome.unwrap();
        assert_close(&q, &table(11, 1, |i, _| (0..7).map(|j| a[i * 7 + j] * p[j]).sum()));
        assert_close(&s, &table(7, 1, |j, _| (0..11).map(|i| a[i * 7 + j] * r[i]).sum()));
    }
}

#[codelet]
fn syr2k(beta: f64, a: MatrixRef<f64>, b: MatrixRef<f64>, mut c: MatrixMut<f64>) {
    for i in parallel(0..c.rows()) {
        for j in 0..=i {
            c[(i, j)] *= beta;
            for k in 0..a.cols() {
                c[(i, j)] += a[(j, k)] * b[(i, k)] + b[(j, k)] * a[(i, k)];
            }
        }
    }
}

#[test]
fn syr2k_updates_the_lower_triangle_only() {
    let (a, b, c) = (matrix(6, 4), matrix(6, 5), matrix(6, 6));
    let (got,) = agree!(syr2k(val 0.5, ref a, ref b, mut c));
    let (a, b, c) = (a.view(), b.view(), c.view());
    let abt = |i, j| (0..4).map(|k| a[(i, k)] * b[(j, k)]).sum::<f64>();
    let wanted = table(6, 6, |i, j| if j > i { c[(i, j)] } else { 0.5 * c[(i, j)] + abt(i, j) + abt(j, i) });
    assert_close(&rows_of(&got), &wanted);
}

#[codelet]
fn trmm(m: usize, n: usize, a: &[f64], b: &mut [f64]) {
    for j in parallel(0..n) {
        for i in 0..m {
            for k in i + 1..m {
                b[i * n + j] += a[k * m + i] * b[k * n + j];
            }
        }
    }
}

#[test]
fn trmm_multiplies_in_place() {
    let (a, b) = (doubles(25), doubles(35));
    let (got,) = agree!(trmm(val 5, val 7, ref a, mut b));
    let below = |i, j| (i + 1..5).map(|k| a[k * 5 + i] * b[k * 7 + j]).sum::<f64>();
    assert_close(&got, &table(5, 7, |i, j| b[i * 7 + j] + below(i, j)));
}

#[codelet]
fn correlation(mut data: MatrixMut<f64>, mut corr: MatrixMut<f64>) {
    let (n, m) = (data.rows(), data.cols());
    for j in parallel(0..m) {
        let mean = data.col(j).iter().sum::<f64>() / n as f64;
        let norm = data.col(j).iter().map(|x| (x - mean) * (x - mean)).sum::<f64>().sqrt();
        for i in 0..n {
            data[(i, j)] = (data[(i, j)] - mean) / norm;
        }
    }
    for i in parallel(0..m) {
        corr[(i, i)] = 1.0;
        for j in i + 1..m {
            corr[(i, j)] = data.col(i).iter().zip(data.col(j)).map(|(x, y)| x * y).sum();
            corr[(j, i)] = corr[(i, j)];
        }
    }
}

#[test]
fn correlation_of_affine_images_is_one_or_minus_one() {
    let (x, slopes) = (doubles(9), [1.0f64, -2.0, 3.0]);
    let data = Matrix::from_vec(9, 3, table(3, 9, |j, i| slopes[j] * x[i] + j as f64)).unwrap();
    let (_, corr) = agree!(correlation(mut data, mut matrix(3, 3)));
    assert_close(&rows_of(&corr), &table(3, 3, |i, j| (slopes[i] * slopes[j]).signum()));
}

#[codelet]
fn doitgen(nr: usize, nq: usize, np: usize, c4: &[f64], a: &mut [f64]) {
    for (r, q) in parallel((0..nr, 0..nq)) {
        let base = (r * nq + q) * np;
        let mut sum = [0.0; 16];
        for p in 0..np {
            for s in 0..np {
                sum[p] += a[base + s] * c4[s * np + p];
            }
        }
        a[base..base + np].copy_from_slice(&sum[..np]);
    }
}

#[test]
fn doitgen_transforms_each_fibre() {
    let (c, a) = (doubles(25), doubles(60));
    let (got,) = agree!(doitgen(val 3, val 4, val 5, ref c, mut a));
    assert_close(&got, &table(12, 5, |f, p| (0..5).map(|s| a[f * 5 + s] * c[s * 5 + p]).sum()));
}

#[codelet]
fn cholesky(n: usize, a: &mut [f64]) {
    for j in 0..n {
        let squares: f64 = a[j * n..j * n + j].iter().map(|x| x * x).sum();
        a[j * n + j] = (a[j * n + j] - squares).sqrt();
        for i in parallel(j + 1..n) {
            let mut s = a[i * n + j];
            for k in 0..j {
                s -= a[i * n + k] * a[j * n + k];
            }
            a[i * n + j] = s / a[j * n + j];
        }
    }
}

#[test]
fn cholesky_factor_rebuilds_the_matrix() {
    let a = table(7, 7, |i, j| 1.0 / (1 + i + j) as f64 + f64::from(i == j));
    let (l,) = agree!(cholesky(val 7, mut a));
    assert_close(&table(7, 7, |i, j| (0..=i.min(j)).map(|k| l[i * 7 + k] * l[j * 7 + k]).sum()), &a);
}

#[codelet]
fn gram_schmidt(mut a: MatrixMut<f64>, mut r: MatrixMut<f64>) {
    for k in 0..a.cols() {
        r[(k, k)] = a.col(k).iter().fold(0.0, |s, x| s + x * x).sqrt();
        for i in parallel(0..a.rows()) {
            a[(i, k)] /= r[(k, k)];
        }
        for j in parallel(k + 1..a.cols()) {
            r[(k, j)] = a.col(k).iter().zip(a.col(j).iter()).map(|(&q, &x)| q * x).sum();
            for i in 0..a.rows() {
                a[(i, j)] -= a[(i, k)] * r[(k, j)];
            }
        }
    }
}

#[test]
fn gram_schmidt_gives_a_qr_factorisation() {
    let (q, r) = agree!(gram_schmidt(mut matrix(8, 5), mut matrix(5, 5)));
    let (q, r) = (q.view(), r.view());
    assert_close(&table(8, 5, |i, j| (0..=j).map(|k| q[(i, k)] * r[(k, j)]).sum()), &rows_of(&matrix(8, 5)));
    let gram = table(5, 5, |i, j| (0..8).map(|k| q[(k, i)] * q[(k, j)]).sum());
    assert_close(&gram, &table(5, 5, |i, j| f64::from(i == j)));
}

#[codelet]
fn durbin(r: &[f64], y: &mut [f64]) {
    let (mut alpha, mut beta) = (-r[0], 1.0);
    y[0] = alpha;
    for k in 1..r.len() {
        beta *= 1.0 - alpha * alpha;
        let sum: f64 = r[..k].iter().rev().zip(&y[..k]).map(|(r, y)| r * y).sum();
        alpha = -(r[k] + sum) / beta;
        for i in parallel(0..k.div_ceil(2)) {
            let (low, high) = (y[i], y[k - 1 - i]);
            y[i] = low + alpha * high;
            y[k - 1 - i] = high + alpha * low;
        }
        y[k] = alpha;
    }
}

#[test]
fn durbin_solves_the_yule_walker_equations() {
    let t = table(9, 1, |i, _| 1.0 / (1 + i) as f64);
    let (y,) = agree!(durbin(ref t[1..].to_vec(), mut vec![0.0; 8]));
    assert_close(&table(8, 1, |i, _| (0..8).map(|j| -t[i.abs_diff(j)] * y[j]).sum()), &t[1..]);
}
