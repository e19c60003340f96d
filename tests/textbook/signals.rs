//! Transforms and clustering.

use starpu::prelude::*;

use crate::common::*;
use crate::{assert_close, table};

#[codelet]
fn fft(input: &[Complex<f64>], twiddles: &[Complex<f64>], x: &mut [Complex<f64>]) {
    let n = x.len();
    for i in parallel(0..n) {
        x[i] = input[i.reverse_bits() >> (usize::BITS - n.trailing_zeros())];
    }
    let mut half = 1;
    while half < n {
        let blocks = n / (2 * half);
        for (block, k) in parallel((0..blocks, 0..half)) {
            let at = block * 2 * half + k;
            let (even, odd) = (x[at], twiddles[k * blocks] * x[at + half]);
            x[at] = even + odd;
            x[at + half] = even - odd;
        }
        half *= 2;
    }
}

#[test]
fn fft_is_the_discrete_fourier_transform() {
    let input = seeded(32, |rng| Complex::new(rng.f64(), rng.f64()));
    let angles = table(32, 1, |k, _| -std::f64::consts::TAU * k as f64 / 32.0);
    let roots: Vec<_> = angles.iter().map(|a| Complex::new(a.cos(), a.sin())).collect();
    let (x,) = agree!(fft(ref input, ref roots, mut input));
    for k in 0..32 {
        let wanted: Complex<f64> = (0..32).map(|j| input[j] * roots[j * k % 32]).sum();
        assert_close(&[x[k].re, x[k].im], &[wanted.re, wanted.im]);
    }
}

#[device]
fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

#[codelet]
fn kmeans(dims: usize, points: &[f64], centres: &mut [f64], counts: &mut [u32], labels: &mut [u32]) {
    let k = counts.len();
    for p in parallel(0..labels.len()) {
        let point = &points[p * dims..][..dims];
        let mut nearest = (f64::INFINITY, 0);
        for c in 0..k {
            let distance = squared_distance(point, &centres[c * dims..][..dims]);
            if distance < nearest.0 {
                nearest = (distance, c);
            }
        }
        labels[p] = nearest.1 as u32;
        counts[nearest.1] += 1;
    }
    centres.fill(0.0);
    for (p, d) in parallel((0..labels.len(), 0..dims)) {
        let c = labels[p] as usize;
        centres[c * dims + d] += points[p * dims + d] / f64::from(counts[c]);
    }
}

#[test]
fn kmeans_moves_centres_to_their_clusters() {
    let (points, start) = (table(10, 2, |p, d| (p % 2 * 100 + p / 2 + d) as f64), vec![20.0, 20.0, 80.0, 80.0]);
    for (_, outcome) in on_each!(kmeans(val 2, ref points, mut start, mut vec![0u32; 2], mut vec![9u32; 10])) {
        let (centres, counts, labels) = outcome.unwrap();
        assert_close(&centres, &[2.0, 3.0, 102.0, 103.0]);
        assert_eq!((counts, labels), (vec![5, 5], [0, 1].repeat(5)));
    }
}
